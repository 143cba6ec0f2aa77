//! An AKS upgrade that stopped half-way, which the pool's own versions do not show.

use serde_json::json;

use super::cluster::{AzureCluster, assert_says, finding};
use super::stand_in::{NODE_IMAGE, World, pool};
use crate::support::cluster::AT_ONCE;
use crate::support::kube::NODES;

/// An empty node, and a pod that only another node could take.
fn failed_pool() -> AzureCluster {
    let cluster = AzureCluster::with([pool("web", 2)]);
    let is_new = json!({ "key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["web-000000", "web-000001"] });
    let terms = json!({ "nodeSelectorTerms": [{ "matchExpressions": [is_new] }] });
    let affinity =
        json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": terms } });
    cluster.deploy("shop", 1, "3", json!({ "spec": { "affinity": affinity } }));
    cluster.await_pods(0, 1);
    cluster.cloud.world().pool("web").state = "Failed";
    cluster.cloud.world().pool("web").error = Some("ZonalAllocationFailed");
    cluster
}

#[track_caller]
fn assert_held(cluster: &AzureCluster, sign: &str) {
    let run = cluster.run(AT_ONCE).exits(0);
    assert_eq!((run.actions().len(), run.errors()), (0, vec!["rollout web".to_owned()]), "{sign}");
    assert_eq!(finding(&run, "web")["scaleUpBlocked"]["reason"], "rollout");
    assert_says(&run, sign);
    assert_says(&run, "drains and reimages the nodes that are behind: az aks nodepool update");
    assert_eq!(cluster.cloud.take_writes(), [""; 0]);
}

#[test]
fn an_upgrade_that_stopped_half_way_is_neither_shrunk_nor_taken_up_again() {
    let cluster = failed_pool();
    type Edit = fn(&mut World);
    let signs: [(&str, Edit); 5] = [
        ("UpgradeFailed", |world| world.pool("web").error = Some("UpgradeFailed")),
        ("the operation was aborted", |world| world.pool("web").state = "Canceled"),
        ("runs v1.34.1, not 1.35.1", |world| {
            world.pool("web").properties["orchestratorVersion"] = "1.35".into()
        }),
        ("runs the image", |world| {
            world.pool("web").node_image = "AKSUbuntu-2204gen2containerd-202602.13.0"
        }),
        ("more VMs than its count", |world| world.pool("web").properties["count"] = 1.into()),
    ];
    for (sign, show) in signs {
        let before = cluster.cloud.world().pool("web").clone();
        show(&mut cluster.cloud.world());
        assert_held(&cluster, sign);
        *cluster.cloud.world().pool("web") = before;
    }
    let label = json!({ "metadata": { "labels": { "kubernetes.azure.com/upgrade-status": "Quarantined" } } });
    cluster.kube.patch(NODES, "web-000001", label).unwrap();
    assert_held(&cluster, "web-000001 has the label");
}

#[test]
fn a_pool_that_only_failed_to_scale_scales_up_again_even_with_nodes_patched_in_place() {
    let cluster = failed_pool();
    let patched =
        json!({ "kubernetes.azure.com/node-image-version": format!("{NODE_IMAGE}-2026.02.03") });
    cluster.kube.patch(NODES, "web-000001", json!({ "metadata": { "labels": patched } })).unwrap();
    assert_eq!(cluster.run("").cleanly().actions()[0], "scale-up web 2->3 done");
}

#[test]
fn no_node_is_drained_while_the_cluster_is_being_upgraded() {
    let cluster = AzureCluster::with([pool("web", 1)]);
    cluster.cloud.world().cluster = json!({ "provisioningState": "Upgrading" });
    cluster.run(AT_ONCE).cleanly();
    assert!(!cluster.marks("web-000000").contains(&"deletion-taint"));

    cluster.cloud.world().cluster = json!({});
    cluster.run(AT_ONCE).cleanly();
    assert_eq!(cluster.cloud.take_writes().len(), 1);
}
