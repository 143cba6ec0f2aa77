//! A timed-out scale-up is undone.

use serde_json::json;

use crate::support::capi::{Group, Kind, group};
use crate::support::cluster::TestCluster;

/// `a` was asked for five nodes sixteen minutes ago and got two. `b` could serve the rest.
fn asked_for_five_and_got_two(kind: Kind) -> TestCluster {
    let cluster = TestCluster::new();
    cluster.capi.add(Group { kind, stock: 2, ..group("a", 0) });
    cluster.capi.add(Group { kind, ..group("b", 0) });
    cluster.deploy("shop", 5, "3", json!({}));
    cluster.await_pods(0, 5);
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up a 0->5 done"]);
    cluster.capi.reconcile();
    cluster.await_pods(2, 3);
    cluster.proxy.advance(13);
    assert_eq!(cluster.run("").cleanly().actions(), [""; 0], "they are still in time");
    cluster.proxy.advance(3);
    cluster
}

#[test]
fn the_stuck_machines_go_and_their_pods_are_offered_to_another_group_at_once() {
    let cluster = asked_for_five_and_got_two(Kind::Deployment);

    let run = cluster.run("").exits(0);
    assert_eq!(run.actions(), ["undo-scale-up a 5->2 done", "scale-up b 0->3 done"]);
    assert_eq!(cluster.capi.marked_machines(), ["a-3", "a-4", "a-5"]);
    let state = cluster.capi.state("a");
    assert!(state["scaleUp"].is_null());
    assert_eq!(
        (&state["backoff"]["code"], &state["backoff"]["length"]),
        (&json!("timeout"), &json!("5m"))
    );
    assert_eq!(cluster.events("ScaleUpTimedOut").len(), 1);

    assert_eq!(cluster.run("").cleanly().actions(), [""; 0], "nothing is taken back twice");
    cluster.capi.reconcile();
    cluster.await_pods(5, 0);
    assert_eq!(cluster.capi.ledger().deleted, ["a-3", "a-4", "a-5"]);
}

#[test]
fn it_is_taken_back_even_if_the_pods_have_gone() {
    let cluster = asked_for_five_and_got_two(Kind::Set);
    cluster.scale("shop", 2);
    cluster.await_pods(2, 0);

    assert_eq!(cluster.run("").exits(0).actions(), ["undo-scale-up a 5->2 done"]);
}

#[test]
fn a_pool_without_machines_is_lowered_to_the_nodes_it_lists() {
    let cluster = asked_for_five_and_got_two(Kind::PoolWithoutMachines);

    assert_eq!(
        cluster.run("").exits(0).actions(),
        ["undo-scale-up a 5->2 done", "scale-up b 0->3 done"]
    );
    cluster.capi.reconcile();
    assert_eq!(cluster.capi.ledger().deleted, [""; 0]);
}

#[test]
fn an_undo_that_fails_is_a_warning_and_still_closes_the_request_and_backs_off() {
    let cluster = asked_for_five_and_got_two(Kind::Deployment);
    cluster.proxy.refuse("PATCH", "/machines/", 403);

    let run = cluster.run("").exits(0);
    assert_eq!(run.actions(), ["undo-scale-up a 5->2 failed", "scale-up b 0->3 done"]);
    assert!(run.stderr.contains("WARN") && run.stderr.contains("undo-failed"), "{}", run.stderr);
    assert_eq!(cluster.events("FailedToRevertScaleUp").len(), 1);
    let state = cluster.capi.state("a");
    assert_eq!(
        (cluster.capi.size("a"), state["scaleUp"].is_null(), &state["backoff"]["code"]),
        (5, true, &json!("timeout"))
    );

    cluster.proxy.stop_intercepting();
    assert_eq!(
        cluster.run("").exits(0).actions(),
        ["undo-scale-up a 5->2 done"],
        "a later pass finishes it"
    );
}

#[test]
fn a_machine_that_joins_at_the_last_moment_is_not_taken_back() {
    let cluster = asked_for_five_and_got_two(Kind::Deployment);
    let (kube, machines) = (cluster.kube.clone(), cluster.capi.collection("Machine"));
    let machine = cluster.capi.machine("a-3");
    cluster.proxy.before("PATCH", format!("/machines/{machine}").leak(), move || {
        kube.patch(
            &machines,
            &format!("{machine}/status"),
            json!({ "status": { "nodeRef": { "name": "a-3" } } }),
        );
    });

    cluster.run("").exits(0);
    assert_eq!(cluster.capi.size("a"), 5);
    assert!(!cluster.capi.marked_machines().contains(&"a-3".to_owned()));
}

#[test]
fn a_machine_that_never_joins_a_group_at_its_minimum_is_replaced() {
    let cluster = TestCluster::new();
    cluster.capi.add(Group { min: 3, stock: 2, ..group("web", 3) });
    cluster.proxy.advance(16);

    assert_eq!(cluster.run("").exits(0).actions(), ["replace-instances web 3->3 done"]);
    cluster.capi.reconcile();
    let second_failure = cluster.run("").exits(0);
    assert!(second_failure.report["groups"][0]["backoff"]["until"].is_string());
    cluster.capi.set_stock("web", 3);
    cluster.capi.reconcile();
    assert_eq!((cluster.node_names().len(), cluster.capi.size("web")), (3, 3));
}

#[test]
fn a_machine_whose_node_was_deleted_is_named_and_removed_while_scaling_goes_on() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 3));
    cluster.kube.delete(crate::support::kube::NODES, "web-2");
    cluster.deploy("shop", 3, "3", json!({}));
    cluster.await_pods(2, 1);
    assert_eq!(cluster.run("").cleanly().actions(), [""; 0], "its Node may come back");

    cluster.proxy.advance(14);
    cluster.run("").cleanly();
    cluster.proxy.advance(2);
    let run = cluster.run("").exits(0);
    assert_eq!(run.actions(), ["undo-scale-up web 3->2 done"]);
    assert_eq!(run.report["actions"][0]["instances"], json!([cluster.capi.machine("web-2")]));
    cluster.capi.reconcile();
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up web 2->3 done"]);
}
