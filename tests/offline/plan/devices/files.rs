//! Devices in dumps, snapshots, manifests, settings and scenarios, through the binary.

use serde_json::{Value, json};

use crate::support::commands::{each, fixture, json, run, text};

const DUMP: &str = "tests/fixtures/operator/devices.yaml";
const SNAPSHOT: &str = "tests/fixtures/formats/snapshot-v1-devices.json";
const SCENARIO: &str = "tests/fixtures/formats/scenario-v1-devices.yaml";

fn sizes(report: &Value) -> Vec<&Value> {
    each(&report["actions"], "after")
}

#[test]
fn a_dump_and_a_saved_snapshot_of_it_give_the_same_plan() {
    for source in [DUMP, SNAPSHOT] {
        assert_eq!(sizes(&json(&format!("--from {source}"), "")), [&json!(2)], "{source}");
    }
    let (saved, again) = (fixture(SNAPSHOT), json(&format!("snapshot --from {SNAPSHOT}"), ""));
    for part in ["workloads", "inventory"] {
        assert_eq!(again["snapshot"][part], saved["snapshot"][part]);
    }
}

#[test]
fn explain_says_what_a_claim_lacks() {
    let answer = text(&format!("explain pod/ml/picky --from {DUMP}"), "");
    assert!(answer.contains("needs 1 device of class gpu"), "{answer}");
}

#[test]
fn manifests_bring_their_templates_and_claims() {
    let manifests = |entry: &str| {
        format!(
            "
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {{name: pair}}
spec: {{spec: {{devices: {{requests: [{{name: gpu, exactly: {{deviceClassName: gpu, count: 2}}}}]}}}}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {{name: pair}}
spec: {{devices: {{requests: [{{name: gpu, exactly: {{deviceClassName: gpu, count: 2}}}}]}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: tune}}
spec: {{replicas: 3, template: {{spec: {{containers: [{{name: main}}], resourceClaims: [{{name: gpu, {entry}}}]}}}}}}
"
        )
    };
    let extra_nodes = |entry| {
        let report = json(&format!("--from {DUMP} --with -"), manifests(entry));
        report["whatIf"]["extraNodes"]
            .as_object()
            .unwrap()
            .values()
            .filter_map(Value::as_u64)
            .sum::<u64>()
    };
    let entries =
        ["resourceClaimTemplateName: pair", "resourceClaimName: pair", "resourceClaimName: other"];
    assert_eq!(entries.map(extra_nodes), [3, 1, 0]);

    let old = manifests(entries[0]).replace("k8s.io/v1", "k8s.io/v1beta1");
    assert!(
        run(&format!("--from {DUMP} --with -"), old)
            .refusal()
            .contains("write it as resource.k8s.io/v1")
    );
}

#[test]
fn a_simulated_group_grows_for_the_claims_that_it_can_meet_and_shrinks_again() {
    let timeline = json(&format!("simulate {SCENARIO}"), "");
    let minutes = &timeline["minutes"];
    assert_eq!(minutes[4]["pendingPods"], 9, "the drivers have not started");
    assert_eq!(
        (&minutes[10]["readyNodes"], &minutes[10]["pendingPods"]),
        (&json!({ "a100": 2, "t4": 1 }), &json!(0))
    );
    assert_eq!(minutes[60]["readyNodes"], json!({ "a100": 1, "t4": 0 }));
    assert_eq!(minutes[60]["pendingPods"], 0);
}

#[test]
fn mistakes_in_described_devices_are_refused() {
    let scenario = |devices: &str, request: &str| {
        format!(
            "{{duration: 5m, groups: [{{name: a, max: 1, node: {{cpu: 1, memory: 1Gi}}, devices: [{devices}]}}], workloads: [{{name: w, replicas: 1, devices: [{request}]}}]}}"
        )
    };
    let cases = [
        ("{driver: d, count: 4000000000}", "", "from 1 to 1024"),
        ("{driver: d, count: 1, attributes: {cuda: 8.5}}", "", "the attribute cuda"),
        ("{driver: d, count: 1, attributes: {cuda: {version: '8'}}}", "", "the attribute cuda"),
        ("{driver: d, count: 1, capacity: {memory: lots}}", "", "not a quantity"),
        ("{driver: d, count: 1}", "{driver: e}", "no group has devices"),
        ("{driver: d, count: 1}", "{driver: d, count: 33}", "from 1 to 32"),
    ];
    for (devices, request, words) in cases {
        let refusal = run("simulate -", scenario(devices, request)).refusal();
        assert!(refusal.contains(words), "{refusal}");
    }
}
