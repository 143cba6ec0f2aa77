//! Groups and nodes of another installation.

use autoscale::model::*;
use serde_json::{Value, json};

use crate::support::builder::*;
use crate::support::commands::run;

/// `web-1` is being drained, and `web` has a pending pod that only a new node fits.
fn at_work() -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 1, SMALL);
    cluster.add_group("batch", 0, SMALL);
    assert_eq!(cluster.pass(AT_ONCE).drained(), ["web-1"]);
    cluster.pending(1, pod_for(("group", "batch"), "job", "cpu=3"));
    cluster
}

fn writes(plan: &Verdict) -> usize {
    plan.0.group_actions.len()
        + plan.0.mark_actions.len()
        + plan.0.drains.len()
        + plan.0.removals.len()
}

#[test]
fn a_run_in_a_namespace_with_no_installation_writes_nothing() {
    let mut cluster = at_work();
    cluster.0.levers.ownership.presumed_owner = Some("kube-system".into());
    let plan = cluster.plan(AT_ONCE);
    assert_eq!((writes(&plan), plan.problems()), (0, vec![Reason::OtherInstallation; 2]));
    assert!(plan.0.problems[0].why.message().contains("autoscale adopt group/web"));
}

#[test]
fn each_installation_scales_its_own_groups_and_leaves_the_others_drains() {
    let mut cluster = at_work();
    let mut owners = Owners::default();
    owners.claim(&["web"], "kube-system");
    owners.claim(&["web", "batch"], "scaling");
    cluster.0.levers.ownership = Ownership::seen_from("scaling", owners);
    let plan = cluster.plan(AT_ONCE);
    assert_eq!((plan.growth().as_str(), writes(&plan)), ("batch +1", 1));

    // The same where its discovery leaves the other's group out.
    cluster.0.inventory.groups.remove(0);
    let plan = cluster.plan(AT_ONCE);
    assert_eq!((plan.growth().as_str(), writes(&plan), plan.problems()), ("batch +1", 1, vec![]));
}

#[test]
fn a_list_of_owners_from_a_later_release_holds_every_group() {
    let mut cluster = at_work();
    cluster.0.levers.ownership.newer_version = Some(2);
    assert_eq!(writes(&cluster.plan(AT_ONCE)), 0);
}

#[test]
fn our_drain_is_cancelled_when_its_group_is_gone_and_anothers_is_not() {
    let seen_from = |namespace| {
        let mut owners = Owners::default();
        owners.claim(&["web"], "kube-system");
        owners.claim(&["long-gone"], "scaling");
        Ownership::seen_from(namespace, owners)
    };
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 1, SMALL);
    cluster.add_group("batch", 0, SMALL);
    cluster.0.levers.ownership = seen_from("kube-system");
    assert_eq!(cluster.pass(AT_ONCE).drained(), ["web-1"]);
    cluster.0.inventory.groups.remove(0);

    let cancelled = cluster.plan(AT_ONCE).0.mark_actions;
    assert_eq!((cancelled[0].node.as_str(), &cancelled[0].marks), ("web-1", &Marks::default()));
    cluster.0.levers.ownership = seen_from("scaling");
    assert_eq!(writes(&cluster.plan(AT_ONCE)), 0);
}

/// A dump with these ConfigMaps called `autoscale`, in which `kube-system` owns the only group.
fn dump(maps: &[(&str, &str)], without_settings: &[&str]) -> String {
    let groups = json!({ "MachineDeployment/fleet/web": "kube-system" });
    let owners = json!({ "version": 1, "groups": groups, "withoutSettings": without_settings });
    let mut items = vec![
        json!({ "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {
            "name": "autoscale-owners", "namespace": "kube-system",
            "annotations": { "autoscale/owners": owners.to_string() },
        } }),
        json!({ "apiVersion": "v1", "kind": "Node", "metadata": {
            "name": "n1", "uid": "n1", "creationTimestamp": "2026-02-01T00:00:00Z",
        }, "status": { "conditions": [{ "type": "Ready", "status": "True" }] } }),
        json!({ "apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "MachineDeployment", "metadata": {
            "name": "web", "namespace": "fleet", "annotations": {
                "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size": "0",
                "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": "5",
            },
        }, "spec": { "clusterName": "c", "replicas": 0 } }),
    ];
    items.extend(maps.iter().map(|(namespace, key)| {
        let metadata = json!({ "name": "autoscale", "namespace": namespace });
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": { *key: "" } })
    }));
    json!({ "apiVersion": "v1", "kind": "List", "items": items }).to_string()
}

#[test]
fn after_a_move_both_namespaces_fail_and_say_to_adopt() {
    let moved = dump(&[("scaling", "config.yaml")], &[]);
    for namespace in ["scaling", "kube-system"] {
        let plan = run(&format!("--from - -n {namespace}"), &moved);
        assert_eq!(plan.code, Some(1), "{namespace}: {}", plan.stdout);
        assert!(plan.stdout.contains("autoscale adopt"), "{}", plan.stdout);
    }
    let status = run("status --from - -n scaling -o json", &moved).stdout;
    let status: Value = serde_json::from_str(&status).unwrap();
    let findings = status["attention"].as_array().unwrap();
    let first = findings.iter().find(|it| it["reason"] == "other-installation").unwrap();
    assert_eq!(first["severity"], "critical");
    assert_eq!(first["command"], "autoscale adopt --namespace=scaling --all");
}

#[test]
fn a_claim_holds_beside_a_strangers_config_map_and_a_pipelines_beside_an_installation() {
    for dump in
        [dump(&[("shop", "hpa")], &[]), dump(&[("scaling", "config.yaml")], &["kube-system"])]
    {
        let plan = run("--from - -o json", &dump);
        assert_eq!(plan.code, Some(0), "{}", plan.stdout);
        assert!(!plan.stdout.contains("other-installation"), "{}", plan.stdout);
    }
}
