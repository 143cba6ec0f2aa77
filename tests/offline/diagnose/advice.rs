//! The commands that `explain` prints, from a dump and from a snapshot of it.

use serde_json::{Value, json};

use crate::support::commands::{
    DUMP, MANIFEST, SNAPSHOT, each, fixture, group, json, read, run, text,
};
use crate::support::{binary, finish};

fn commands(answer: &Value) -> Vec<&str> {
    answer["blockers"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|blocker| blocker["command"].as_str())
        .collect()
}

/// The snapshot is read with no `CAPI_GROUP` set.
#[track_caller]
fn assert_advised(question: &str, dump: &str, api_group: &str, command: &str) {
    let ask = |words: &[&str], input: &str, api_group: &str| {
        finish(
            binary().env("CAPI_GROUP", api_group).args(words).args(["--from=-", "-o", "json"]),
            input,
        )
        .stdout()
    };
    let snapshot = ask(&["snapshot"], dump, api_group);
    for (input, api_group) in [(dump, api_group), (&snapshot, "")] {
        let answer = serde_json::from_str(&ask(&["explain", question], input, api_group)).unwrap();
        assert!(commands(&answer).contains(&command), "{command} is not in {answer}");
    }
}

#[test]
fn each_kind_of_pause_gets_the_command_that_lifts_it() {
    let patch = r#"--type=merge -p '{"spec":{"paused":false}}'"#;
    let (cluster, state) = ("name: prod, namespace: fleet", "autoscale/group-state:");
    for (old, new, command) in [
        (
            cluster,
            format!("{cluster}, annotations: {{cluster.x-k8s.io/paused: ''}}"),
            "annotate cluster prod cluster.x-k8s.io/paused-".into(),
        ),
        ("spec: {}}", "spec: {paused: true}}".into(), format!("patch cluster prod {patch}")),
        (
            state,
            format!("cluster.x-k8s.io/paused: ''\n        {state}"),
            "annotate machineset web cluster.x-k8s.io/paused-".into(),
        ),
        (
            "replicas: 3}",
            "replicas: 3, paused: true}".into(),
            format!("patch machineset web {patch}"),
        ),
    ] {
        assert_advised(
            "group/web",
            &read(DUMP).replace(old, &new),
            "",
            &format!("kubectl -n fleet {command}"),
        );
    }
}

#[test]
fn a_group_without_a_size_is_told_to_set_one() {
    assert_advised(
        "group/gpu",
        &read(DUMP),
        "",
        "kubectl -n fleet scale machineset gpu --replicas=NUMBER_OF_MACHINES",
    );
}

#[test]
fn annotations_are_named_under_the_api_group_in_use() {
    let dump = read(DUMP)
        .replace("cluster.x-k8s.io", "capi.test")
        .replace(r#"max-size: "6""#, r#"max-size: "3""#);
    let key = "capi.test/cluster-api-autoscaler-node-group-max-size";
    assert_advised(
        "group/web",
        &dump,
        "capi.test",
        &format!("kubectl -n fleet annotate machineset web --overwrite {key}=4"),
    );
}

#[test]
fn the_mark_to_take_off_is_the_one_that_someone_else_set() {
    let mut snapshot = fixture(SNAPSHOT);
    snapshot["snapshot"]["inventory"]["clusterApiGroup"] = json!("capi.test");
    let machines = &mut group(&mut snapshot, "web")["instances"];
    machines[0]["mark"] = json!("ours");
    machines[1]["mark"] = json!("foreign");
    let answer = json("explain node/web-3 --from -", snapshot.to_string());
    assert!(
        commands(&answer)
            .contains(&"kubectl -n fleet annotate machine web-2 capi.test/delete-machine-"),
        "{answer}"
    );
}

#[test]
fn only_the_annotation_is_to_be_taken_off_a_node_that_the_flag_keeps_too() {
    let mut snapshot = fixture(SNAPSHOT);
    snapshot["snapshot"]["nodes"][2]["scaleDownDisabled"] = json!(true);
    let answer =
        json("explain node/web-3 --from - --scale-down-enabled=false", snapshot.to_string());
    assert_eq!(
        commands(&answer),
        ["kubectl annotate node web-3 cluster-autoscaler.kubernetes.io/scale-down-disabled-"]
    );
}

#[test]
fn a_snapshot_of_an_azure_group_keeps_its_names_and_gives_its_az_command() {
    let mut snapshot = fixture(SNAPSHOT);
    let web = group(&mut snapshot, "web");
    let name = json!({ "subscription": "sub", "resourceGroup": "my nodes", "cluster": null, "name": "web" });
    let lost = json!({ "id": "web_7", "handle": "7", "node": null, "created": "2026-03-01T00:00:00Z", "joined": "yes" });
    web["id"] = json!("web");
    web["azureName"] = name.clone();
    web["target"] = json!(4);
    web["state"]["valid"]["missing"] = json!({ "web_7": "2026-03-02T08:00:00Z" });
    web["instances"].as_array_mut().unwrap().push(lost.clone());

    let rewritten = json("snapshot --from -", snapshot.to_string());
    let groups = rewritten["snapshot"]["inventory"]["groups"].as_array().unwrap();
    let web = groups.iter().find(|group| group["id"] == "web").unwrap();
    assert_eq!(
        (&web["azureName"], web["instances"].as_array().unwrap().last()),
        (&name, Some(&lost))
    );

    let shown = json("unstick --from - --scale-down-unready-enabled=false", snapshot.to_string())
        .to_string();
    let command =
        "az vmss delete-instances --instance-ids 7 --subscription sub -g 'my nodes' -n web";
    assert!(shown.contains(command), "{shown}");
}

/// The dump with more objects, each in one line of YAML.
fn dump_with(objects: &[String]) -> String {
    objects.iter().fold(read(DUMP), |dump, object| format!("{dump}  - {object}\n"))
}

fn pending_pod(name: &str, owner: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, namespace: shop, uid: {name}, \
         creationTimestamp: '2026-03-02T08:50:00Z', ownerReferences: [{owner}]}}, spec: {{{spec}}}, \
         status: {{phase: Pending, conditions: [{{type: PodScheduled, status: 'False', reason: Unschedulable}}]}}}}"
    )
}

fn cpu(amount: u32) -> String {
    format!("containers: [{{resources: {{requests: {{cpu: '{amount}'}}}}}}]")
}

/// Asks about a pending pod with this spec.
fn ask_about(spec: &str) -> (Value, String) {
    let dump = dump_with(&[pending_pod("new", "", spec)]);
    (json("explain pod/new --from -", &dump), text("explain pod/new --from -", &dump))
}

/// The groups that the answer about a pod has advice for.
fn advised_groups(answer: &Value) -> Vec<&str> {
    let groups = answer["pod"]["groups"].as_array().unwrap().iter();
    let advised = groups.filter(|group| group["remedy"].is_string());
    advised.map(|it| it["target"]["name"].as_str().unwrap().rsplit('/').next().unwrap()).collect()
}

#[test]
fn a_missing_claim_leads_although_every_group_objects_to_something_else() {
    let volume = "volumes: [{name: data, persistentVolumeClaim: {claimName: gone}}]";
    let (answer, shown) = ask_about(&format!("{volume}, {}", cpu(6)));
    assert!(shown.lines().next().unwrap().contains("Claim gone does not exist"), "{shown}");
    assert_eq!(answer["reason"], "no-group-fits");
    assert_eq!(commands(&answer), ["kubectl -n shop get persistentvolumeclaims"]);
    assert_eq!(advised_groups(&answer), [""; 0]);
}

#[test]
fn a_mistyped_selector_leads_with_the_label_that_was_meant() {
    let affinity = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
        {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [btach]}]}]}}}";
    for (rule, meant) in [
        ("nodeSelector: {pool: btach}", "batch"),
        ("nodeSelector: {pol: batch}", "pool"),
        (affinity, "batch"),
    ] {
        let (answer, shown) = ask_about(&format!("{rule}, {}", cpu(1)));
        let headline = shown.lines().next().unwrap();
        assert!(headline.contains(&format!("did you mean {meant}?")), "{shown}");
        // It could not be read, so it may have the label.
        assert_eq!(advised_groups(&answer), ["gpu"]);
    }
}

#[test]
fn a_label_that_only_a_new_node_has_is_no_mistake() {
    let (answer, _) = ask_about(&format!("nodeSelector: {{pool: batch}}, {}", cpu(10)));
    assert_eq!(answer["blockers"], json!([]));
    // The nodes of `web` and `spot` would be too small even with the label.
    assert_eq!(advised_groups(&answer), ["batch", "gpu"]);
}

#[test]
fn groups_with_the_same_answer_share_a_line_of_text_and_keep_their_own_in_json() {
    let (answer, shown) = ask_about(&format!("nodeSelector: {{pool: batch}}, {}", cpu(1)));
    let merged = "MachineSet/fleet/spot, MachineSet/fleet/web: the pod needs the node label";
    assert!(shown.contains(merged), "{shown}");
    assert_eq!(answer["pod"]["groups"].as_array().unwrap().len(), 4);
}

#[test]
fn a_deployment_gets_one_answer_for_each_fate_of_its_pods() {
    let deployment = "ownerReferences: [{kind: Deployment, name: cart, controller: true}]";
    let owner = "{kind: ReplicaSet, name: cart-new, controller: true}";
    let dump = dump_with(&[
        format!(
            "{{apiVersion: apps/v1, kind: ReplicaSet, metadata: {{name: cart-new, namespace: shop, {deployment}}}}}"
        ),
        pending_pod("cart-2", owner, &cpu(64)),
        pending_pod("cart-3", owner, &cpu(64)),
    ])
    .replace("{name: cart, namespace: shop}", &format!("{{name: cart, namespace: shop, {deployment}}}"));

    for question in ["deployment/shop/cart", "deploy cart", "deployments.apps/shop/cart"] {
        let answer = json(&format!("explain {question} --from -"), &dump);
        assert_eq!(answer["target"], json!({ "kind": "deployment", "name": "shop/cart" }));
        assert_eq!(answer["reason"], "no-group-fits");
        assert_eq!(
            each(&answer["workload"]["answers"], "pods"),
            [&json!(["shop/cart-2", "shop/cart-3"]), &json!(["shop/cart-1"])]
        );
    }
    let shown = text("explain deploy/cart --from -", &dump);
    assert!(shown.contains("pod/shop/cart-2 and 1 other pod: no node group"), "{shown}");
}

#[test]
fn a_workload_without_pending_pods_says_so_and_one_that_is_missing_too() {
    let dump = dump_with(&[
        "{apiVersion: batch/v1, kind: Job, metadata: {name: import, namespace: shop}}".into(),
    ]);
    let database = json("explain sts/shop/db --from -", &dump);
    assert_eq!(database["reason"], "scheduled");
    assert_eq!(each(&database["blockers"], "reason"), ["local-storage"]);
    assert_eq!(json("explain job/import --from -", &dump)["reason"], "not-pending");

    let missing = run("explain job/shop/imprt --from -", &dump);
    assert_eq!(missing.code, Some(1));
    assert!(missing.stderr.contains("did you mean shop/import?"), "{}", missing.stderr);
    assert!(run("explain sts/db -n shop", "").refusal().contains("statefulset/NAMESPACE/db"));
}

#[test]
fn a_suggested_command_has_each_flag_once_and_the_same_price_list() {
    let prices = "--azure-retail-prices=true --azure-retail-prices-url=http://127.0.0.1/prices";
    let shown = text(&format!("status --from {DUMP} --planning-budget=1 {prices}"), "");
    let command = shown.lines().find(|line| line.contains("--planning-budget=0"));
    let command = command.unwrap_or_else(|| panic!("{shown}"));
    assert!(command.contains(prices) && !command.contains("--planning-budget=1"), "{command}");

    let secret = "--azure-retail-prices-url=http://me:hush@127.0.0.1/prices";
    assert!(
        !text(&format!("status --from {DUMP} --planning-budget=1 {secret}"), "").contains("hush")
    );
}

#[test]
fn a_workload_that_is_only_in_a_manifest_is_explained_too() {
    let answer = json(&format!("explain job/shop/import --from {DUMP} --with {MANIFEST}"), "");
    assert_eq!(answer["reason"], "no-group-fits");
    assert_eq!(answer["workload"]["answers"][0]["pods"], json!(["shop/import+1", "shop/import+2"]));
}
