//! `--scale-down-unready-enabled=false` keeps unready nodes.

use serde_json::json;

use crate::support::capi::{Group, Kind, group};
use crate::support::kube::NODES;
use crate::support::kubelet::set_ready;
use crate::support::stage::{Stage, only_in};

const KEEP: &str = "--scale-down-unready-enabled=false --scale-down-unready-time=0s --max-pass-gap=1000h";

/// `web-1` is down, and too old to be still starting.
fn one_node_down(kind: Kind) -> Stage {
    let stage = Stage::new();
    stage.capi.add(Group { kind, ..group("web", 2) });
    set_ready(&stage.kube, "web-1", false);
    stage.deploy("shop", 1, "3", json!({}));
    stage.await_pods(1, 0);
    stage.proxy.advance(20);
    stage
}

#[test]
fn by_default_an_unready_node_goes_after_its_time() {
    let stage = one_node_down(Kind::Deployment);
    assert_eq!(stage.run("").cleanly().actions(), ["mark-unneeded web-1 done"]);
    stage.proxy.advance(12);
    assert_eq!(stage.run("").cleanly().node_reason("web-1"), "unneeded");
    stage.proxy.advance(9);
    assert_eq!(stage.run("").cleanly().actions(), ["drain-node web-1 done", "remove-nodes web 2->1 done"]);
}

#[test]
fn a_zero_or_negative_time_means_at_once() {
    let stage = one_node_down(Kind::Deployment);
    for time in ["0", "0s", "-1m"] {
        let run = stage.run(&format!("--dry-run --scale-down-unready-time={time}")).cleanly();
        assert_eq!(run.actions(), ["drain-node web-1", "remove-nodes web 2->1"]);
    }
}

#[test]
fn it_stays_however_long_it_is_down() {
    let stage = one_node_down(Kind::Deployment);
    for _ in 0..3 {
        let run = stage.run(KEEP).cleanly();
        assert_eq!((run.actions().len(), run.node_reason("web-1")), (0, "unready-kept"));
        stage.proxy.advance(10 * 24 * 60);
    }
}

#[test]
fn losing_its_node_object_does_not_make_it_an_unregistered_machine() {
    let stage = one_node_down(Kind::Deployment);
    stage.kube.delete(NODES, "web-1");
    for _ in 0..3 {
        assert_eq!(stage.run(&format!("{KEEP} --force-delete-unregistered-nodes")).exits(0).actions(), [""; 0]);
        stage.proxy.advance(60);
    }
    assert_eq!(stage.run(KEEP).errors(), ["unready-kept web"]);
    assert_eq!(stage.capi.size("web"), 2);
}

#[test]
fn an_undo_passes_it_by() {
    let stage = one_node_down(Kind::Deployment);
    stage.capi.set_stock("web", 2);
    stage.deploy("batch", 1, "3", only_in("web"));
    stage.await_pods(1, 1);
    assert_eq!(stage.run(KEEP).cleanly().actions(), ["scale-up web 2->3 done"]);
    stage.capi.reconcile();
    stage.proxy.advance(16);

    assert_eq!(stage.run(KEEP).exits(0).actions(), ["undo-scale-up web 3->2 done"]);
    stage.capi.reconcile();
    assert_eq!(stage.capi.ledger().deleted, ["web-3"]);
}

#[test]
fn a_pool_that_picks_its_own_victim_is_not_lowered_while_it_has_one() {
    let stage = one_node_down(Kind::PoolWithoutMachines);
    stage.capi.set_stock("web", 2);
    stage.capi.patch("web", json!({ "spec": { "replicas": 3 } }));
    stage.scale("shop", 0);
    stage.await_pods(0, 0);
    for _ in 0..3 {
        stage.run(&format!("{KEEP} --scale-down-unneeded-time=0s")).exits(0);
        stage.proxy.advance(20);
    }
    assert_eq!(stage.capi.size("web"), 3);
}

#[test]
fn a_node_that_goes_down_during_its_drain_is_kept() {
    let stage = Stage::new();
    stage.capi.add(group("web", 1));
    let kube = stage.kube.clone();
    stage.proxy.before("GET", "spec.nodeName", move || set_ready(&kube, "web-1", false));

    let run = stage.run(&format!("{KEEP} --scale-down-unneeded-time=0s")).cleanly();
    assert_eq!(run.actions(), ["drain-node web-1 skipped", "remove-nodes web 1->0 skipped"]);
    assert_eq!((stage.capi.size("web"), stage.marks("web-1")), (1, vec![]));
}
