//! Threshold 0 means "only empty nodes".

use serde_json::json;

use crate::support::capi::group;
use crate::support::cluster::{AT_ONCE, TestCluster};

#[test]
fn a_node_with_only_daemon_and_mirror_pods_goes_and_one_with_any_other_pod_stays() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 4));
    cluster.daemon_set("logs", "500m");
    cluster.bare_pod(
        "web-1",
        "proxy",
        "100m",
        json!({ "metadata": { "annotations": { "kubernetes.io/config.mirror": "x" } } }),
    );
    cluster.deploy_on("web-2", "requests-nothing", "", json!({}));
    let is_safe = json!({ "metadata": { "annotations": { "cluster-autoscaler.kubernetes.io/safe-to-evict": "true" } } });
    cluster.bare_pod("web-3", "safe-to-evict", "", is_safe);
    cluster.deploy_on("web-4", "tiny", "1m", json!({}));
    cluster.await_pods(4 + 4, 0);

    let recipe = format!(
        "{AT_ONCE} --scale-down-utilization-threshold=0 --ignore-daemonsets-utilization=true"
    );
    assert_eq!(
        cluster.run(&recipe).cleanly().actions(),
        ["drain-node web-1 done", "remove-nodes web 4->3 done"]
    );
    cluster.capi.reconcile();

    let run = cluster.run(&recipe).cleanly();
    assert_eq!(run.actions(), [""; 0]);
    assert_eq!(
        ["web-2", "web-3", "web-4"].map(|node| run.node_reason(node)),
        ["not-empty", "not-empty", "utilized"]
    );
}

#[test]
fn daemon_sets_count_unless_they_are_ignored() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 1));
    cluster.daemon_set("logs", "500m");
    cluster.await_pods(1, 0);

    let run = cluster.run(&format!("{AT_ONCE} --scale-down-utilization-threshold=0")).cleanly();
    assert_eq!((run.actions().len(), run.node_reason("web-1")), (0, "utilized"));
}
