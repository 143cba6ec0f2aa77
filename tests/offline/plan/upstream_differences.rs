//! Small departures from Cluster Autoscaler that no other test holds.

use autoscale::kube::wire;
use autoscale::model::*;
use serde_json::{Value, json};

use crate::support::builder::*;

#[test]
fn a_refusal_counts_in_any_case_and_volume_names_are_trimmed() {
    let annotated = |key: &str, value: &str| json!({ "annotations": { format!("cluster-autoscaler.kubernetes.io/{key}"): value } });
    let traits = |metadata: Value| {
        let pod = json!({ "metadata": metadata, "spec": { "volumes": [{ "name": "scratch", "emptyDir": {} }] } });
        serde_json::from_value::<wire::Pod>(pod)
            .unwrap()
            .into_model(&wire::Shapes::default())
            .unwrap()
            .shape
            .eviction
            .clone()
    };
    assert_eq!(traits(annotated("safe-to-evict", "False")).safe_to_evict, Some(SafeToEvict::No));
    assert_eq!(traits(annotated("safe-to-evict", "True")).safe_to_evict, None);
    assert_eq!(
        traits(annotated("safe-to-evict-local-volumes", "cache, scratch")).local_volume,
        None
    );
    let node: wire::Node =
        serde_json::from_value(json!({ "metadata": annotated("scale-down-disabled", "True") }))
            .unwrap();
    assert!(node.into_model().scale_down_disabled);
}

#[test]
fn a_pod_whose_daemon_set_is_missing_keeps_no_node() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 1, SMALL);
    let owner = Some(Owner { kind: "DaemonSet".into(), name: "logs".into() });
    cluster.running("web-1", PodShape { role: Role::Daemon, owner, ..pod("logs", "cpu=10m") });
    cluster.0.workloads.controllers.clear();
    assert_eq!(cluster.plan(AT_ONCE).drained(), ["web-1"]);
}

#[test]
fn a_new_node_is_not_labelled_as_a_template() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL);
    cluster.pending(
        1,
        pod_for(("cluster-autoscaler.kubernetes.io/template-node", "true"), "shop", "cpu=1"),
    );
    assert_eq!(cluster.plan("").refusal("web").reason, Reason::NodeSelector);
}

#[test]
fn a_drain_is_given_up_after_the_eviction_time_that_is_set() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 2, SMALL);
    cluster.running("web-1", pod("busy", "cpu=3"));
    cluster.running("web-2", pod("small", "cpu=100m"));
    cluster.pass(AT_ONCE);
    cluster.wait(5);
    assert_eq!(cluster.plan("max-pod-eviction-time: 6m").drained(), ["web-2"]);
    assert_eq!(cluster.plan("max-pod-eviction-time: 4m").problems(), [Reason::DrainTimedOut]);
}
