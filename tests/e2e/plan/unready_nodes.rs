//! `--scale-down-unready-enabled=false` keeps unready nodes.

use serde_json::json;

use crate::support::capi::{Group, Kind, group};
use crate::support::cluster::{TestCluster, only_in};
use crate::support::kube::NODES;
use crate::support::kubelet::set_ready;

const KEEP: &str =
    "--scale-down-unready-enabled=false --scale-down-unready-time=0s --max-pass-gap=1000h";

/// `web-1` is down, and too old to be still starting.
fn one_node_down(kind: Kind) -> TestCluster {
    let cluster = TestCluster::new();
    cluster.capi.add(Group { kind, ..group("web", 2) });
    set_ready(&cluster.kube, "web-1", false);
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(1, 0);
    cluster.proxy.advance(20);
    cluster
}

#[test]
fn by_default_an_unready_node_goes_after_its_time() {
    let cluster = one_node_down(Kind::Deployment);
    assert_eq!(cluster.run("").cleanly().actions(), ["mark-unneeded web-1 done"]);
    cluster.proxy.advance(12);
    assert_eq!(cluster.run("").cleanly().node_reason("web-1"), "unneeded");
    cluster.proxy.advance(9);
    assert_eq!(
        cluster.run("").cleanly().actions(),
        ["drain-node web-1 done", "remove-nodes web 2->1 done"]
    );
}

#[test]
fn a_zero_or_negative_time_means_at_once() {
    let cluster = one_node_down(Kind::Deployment);
    for time in ["0", "0s", "-1m"] {
        let run = cluster.run(&format!("--dry-run --scale-down-unready-time={time}")).cleanly();
        assert_eq!(run.actions(), ["drain-node web-1", "remove-nodes web 2->1"]);
    }
}

#[test]
fn it_stays_however_long_it_is_down() {
    let cluster = one_node_down(Kind::Deployment);
    for _ in 0..3 {
        let run = cluster.run(KEEP).cleanly();
        assert_eq!((run.actions().len(), run.node_reason("web-1")), (0, "unready-kept"));
        cluster.proxy.advance(10 * 24 * 60);
    }
}

#[test]
fn losing_its_node_object_does_not_make_it_an_unregistered_machine() {
    let cluster = one_node_down(Kind::Deployment);
    cluster.kube.delete(NODES, "web-1");
    for _ in 0..3 {
        assert_eq!(
            cluster.run(&format!("{KEEP} --force-delete-unregistered-nodes")).exits(0).actions(),
            [""; 0]
        );
        cluster.proxy.advance(60);
    }
    assert_eq!(cluster.run(KEEP).errors(), ["unready-kept web"]);
    assert_eq!(cluster.capi.size("web"), 2);
}

#[test]
fn an_undo_passes_it_by() {
    let cluster = one_node_down(Kind::Deployment);
    cluster.capi.set_stock("web", 2);
    cluster.deploy("batch", 1, "3", only_in("web"));
    cluster.await_pods(1, 1);
    assert_eq!(cluster.run(KEEP).cleanly().actions(), ["scale-up web 2->3 done"]);
    cluster.capi.reconcile();
    cluster.proxy.advance(16);

    assert_eq!(cluster.run(KEEP).exits(0).actions(), ["undo-scale-up web 3->2 done"]);
    cluster.capi.reconcile();
    assert_eq!(cluster.capi.ledger().deleted, ["web-3"]);
}

#[test]
fn a_pool_that_picks_its_own_victim_is_not_lowered_while_it_has_one() {
    let cluster = one_node_down(Kind::PoolWithoutMachines);
    cluster.capi.set_stock("web", 2);
    cluster.capi.patch("web", json!({ "spec": { "replicas": 3 } }));
    cluster.scale("shop", 0);
    cluster.await_pods(0, 0);
    for _ in 0..3 {
        cluster.run(&format!("{KEEP} --scale-down-unneeded-time=0s")).exits(0);
        cluster.proxy.advance(20);
    }
    assert_eq!(cluster.capi.size("web"), 3);
}

#[test]
fn a_node_that_goes_down_during_its_drain_is_kept() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 1));
    let kube = cluster.kube.clone();
    cluster.proxy.before("GET", "spec.nodeName", move || set_ready(&kube, "web-1", false));

    let run = cluster.run(&format!("{KEEP} --scale-down-unneeded-time=0s")).cleanly();
    assert_eq!(run.actions(), ["drain-node web-1 skipped", "remove-nodes web 1->0 skipped"]);
    assert_eq!((cluster.capi.size("web"), cluster.marks("web-1")), (1, vec![]));
}
