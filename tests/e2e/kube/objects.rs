//! The fields, conditions and annotations of pods and nodes that Cluster Autoscaler reads.

use serde_json::json;

use crate::support::capi::group;
use crate::support::cluster::{AT_ONCE, TestCluster, pod};
use crate::support::kube::{NODES, PODS};
use crate::support::merged;

const PREFIX: &str = "cluster-autoscaler.kubernetes.io";

#[test]
fn gated_delayed_and_nominated_pods_buy_no_node() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 1));
    let create = |name: &str, cpu: &str, overrides| {
        cluster.kube.create(
            PODS,
            merged(merged(pod(name, cpu), json!({ "metadata": { "name": name } })), overrides),
        );
    };
    // No scheduler of this name runs, so the nomination stays as it is written.
    create("nominee", "3", json!({ "spec": { "schedulerName": "absent" } }));
    let refused = json!({ "type": "PodScheduled", "status": "False", "reason": "Unschedulable" });
    cluster.kube.patch(
        PODS,
        "nominee/status",
        json!({ "status": { "nominatedNodeName": "web-1", "conditions": [refused] } }),
    );
    create(
        "gated",
        "3",
        json!({ "spec": { "schedulingGates": [{ "name": "example.com/hold" }] } }),
    );
    let delay = json!({ format!("{PREFIX}/pod-scale-up-delay"): "10m" });
    create(
        "patient",
        "3",
        json!({ "metadata": { "annotations": delay }, "spec": { "schedulerName": "absent" } }),
    );
    cluster.kube.patch(PODS, "patient/status", json!({ "status": { "conditions": [refused] } }));

    let run = cluster.run(AT_ONCE).cleanly();
    assert_eq!((run.actions(), run.node_reason("web-1")), (vec![], "awaited-by-pod"));
    cluster.proxy.advance(11);
    assert_eq!(cluster.run(AT_ONCE).cleanly().actions(), ["scale-up web 1->2 done"]);
}

#[test]
fn conditions_and_annotations_decide_what_a_node_is_and_holds() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 7));
    for (node, condition) in
        [("web-1", "DiskPressure"), ("web-2", "NetworkUnavailable"), ("web-3", "Suspended")]
    {
        let conditions = [condition, "Ready"].map(|kind| json!({ "type": kind, "status": "True" }));
        cluster.kube.patch(
            NODES,
            &format!("{node}/status"),
            json!({ "status": { "conditions": conditions } }),
        );
    }
    cluster.kube.annotate(NODES, "web-4", &format!("{PREFIX}/scale-down-disabled"), "true");
    let annotated =
        |key: &str| json!({ "metadata": { "annotations": { format!("{PREFIX}/{key}"): "true" } } });
    cluster.bare_pod("web-5", "agent", "100m", annotated("daemonset-pod"));
    cluster.bare_pod("web-6", "finished", "4", json!({ "spec": { "restartPolicy": "Never" } }));
    cluster.kube.patch(PODS, "finished/status", json!({ "status": { "phase": "Succeeded" } }));
    cluster.bare_pod("web-7", "loose", "100m", annotated("safe-to-evict"));
    cluster.proxy.advance(20);

    let flags = format!("{AT_ONCE} --dry-run --scale-down-unready-enabled=false");
    let run = cluster.run(&flags).cleanly();
    assert_eq!(
        [1, 2, 3, 4, 5, 6].map(|n| run.node_reason(&format!("web-{n}"))),
        ["unready-kept", "unready-kept", "suspended", "scale-down-disabled", "empty", "empty"]
    );
    assert_eq!(run.node_reason("web-7"), "underutilized");
}

#[test]
fn the_grace_period_has_its_cap_and_daemon_sets_can_be_spared() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 2));
    cluster.deploy_on("web-1", "large", "3", json!({}));
    let in_memory = json!([{ "name": "cache", "emptyDir": { "medium": "Memory" } }]);
    cluster.deploy_on("web-2", "small", "100m", json!({ "spec": { "volumes": in_memory } }));
    cluster.daemon_set("logs", "10m");
    cluster.await_pods(4, 0);

    let flags = format!(
        "{AT_ONCE} --max-graceful-termination-sec=7 --daemonset-eviction-for-occupied-nodes=false"
    );
    let run = cluster.run(&flags).cleanly();
    let evictions = run.requests.iter().filter(|request| request.is("POST", "/eviction"));
    assert_eq!(
        evictions
            .map(|request| request.json()["deleteOptions"]["gracePeriodSeconds"].take())
            .collect::<Vec<_>>(),
        [7]
    );
    assert_eq!(cluster.capi.size("web"), 1);
}
