//! A timed-out scale-up is undone.

use serde_json::json;

use crate::support::capi::{Group, Kind, group};
use crate::support::stage::Stage;

/// `a` was asked for five nodes sixteen minutes ago and got two. `b` could serve the rest.
fn asked_for_five_and_got_two(kind: Kind) -> Stage {
    let stage = Stage::new();
    stage.capi.add(Group { kind, stock: 2, ..group("a", 0) });
    stage.capi.add(Group { kind, ..group("b", 0) });
    stage.deploy("shop", 5, "3", json!({}));
    stage.await_pods(0, 5);
    assert_eq!(stage.run("").cleanly().actions(), ["scale-up a 0->5 done"]);
    stage.capi.reconcile();
    stage.await_pods(2, 3);
    stage.proxy.advance(13);
    assert_eq!(stage.run("").cleanly().actions(), [""; 0], "they are still in time");
    stage.proxy.advance(3);
    stage
}

#[test]
fn the_stuck_machines_go_and_their_pods_are_offered_to_another_group_at_once() {
    let stage = asked_for_five_and_got_two(Kind::Deployment);

    let run = stage.run("").exits(0);
    assert_eq!(run.actions(), ["undo-scale-up a 5->2 done", "scale-up b 0->3 done"]);
    assert_eq!(stage.capi.marked_machines(), ["a-3", "a-4", "a-5"]);
    let state = stage.capi.state("a");
    assert!(state["scaleUp"].is_null());
    assert_eq!((&state["backoff"]["code"], &state["backoff"]["length"]), (&json!("timeout"), &json!("5m")));
    assert_eq!(stage.events("ScaleUpTimedOut").len(), 1);

    assert_eq!(stage.run("").cleanly().actions(), [""; 0], "nothing is taken back twice");
    stage.capi.reconcile();
    stage.await_pods(5, 0);
    assert_eq!(stage.capi.ledger().deleted, ["a-3", "a-4", "a-5"]);
}

#[test]
fn it_is_taken_back_even_if_the_pods_have_gone() {
    let stage = asked_for_five_and_got_two(Kind::Set);
    stage.scale("shop", 2);
    stage.await_pods(2, 0);

    assert_eq!(stage.run("").exits(0).actions(), ["undo-scale-up a 5->2 done"]);
}

#[test]
fn a_pool_without_machines_is_lowered_to_the_nodes_it_lists() {
    let stage = asked_for_five_and_got_two(Kind::PoolWithoutMachines);

    assert_eq!(stage.run("").exits(0).actions(), ["undo-scale-up a 5->2 done", "scale-up b 0->3 done"]);
    stage.capi.reconcile();
    assert_eq!(stage.capi.ledger().deleted, [""; 0]);
}

#[test]
fn an_undo_that_fails_is_a_warning_and_still_closes_the_request_and_backs_off() {
    let stage = asked_for_five_and_got_two(Kind::Deployment);
    stage.proxy.refuse("PATCH", "/machines/", 403);

    let run = stage.run("").exits(0);
    assert_eq!(run.actions(), ["undo-scale-up a 5->2 failed", "scale-up b 0->3 done"]);
    assert!(run.stderr.contains("WARN") && run.stderr.contains("undo-failed"), "{}", run.stderr);
    assert_eq!(stage.events("FailedToRevertScaleUp").len(), 1);
    let state = stage.capi.state("a");
    assert_eq!(
        (stage.capi.size("a"), state["scaleUp"].is_null(), &state["backoff"]["code"]),
        (5, true, &json!("timeout"))
    );

    stage.proxy.behave();
    assert_eq!(stage.run("").exits(0).actions(), ["undo-scale-up a 5->2 done"], "a later pass finishes it");
}

#[test]
fn a_machine_that_joins_at_the_last_moment_is_not_taken_back() {
    let stage = asked_for_five_and_got_two(Kind::Deployment);
    let (kube, machines) = (stage.kube.clone(), stage.capi.collection("Machine"));
    let machine = stage.capi.machine("a-3");
    stage.proxy.before("PATCH", format!("/machines/{machine}").leak(), move || {
        kube.patch(&machines, &format!("{machine}/status"), json!({ "status": { "nodeRef": { "name": "a-3" } } }));
    });

    stage.run("").exits(0);
    assert_eq!(stage.capi.size("a"), 5);
    assert!(!stage.capi.marked_machines().contains(&"a-3".to_owned()));
}

#[test]
fn a_machine_that_never_joins_a_group_at_its_minimum_is_replaced() {
    let stage = Stage::new();
    stage.capi.add(Group { min: 3, stock: 2, ..group("web", 3) });
    stage.proxy.advance(16);

    assert_eq!(stage.run("").exits(0).actions(), ["replace-instances web 3->3 done"]);
    stage.capi.reconcile();
    let second_failure = stage.run("").exits(0);
    assert!(second_failure.report["groups"][0]["backoff"]["until"].is_string());
    stage.capi.set_stock("web", 3);
    stage.capi.reconcile();
    assert_eq!((stage.node_names().len(), stage.capi.size("web")), (3, 3));
}

#[test]
fn a_machine_whose_node_was_deleted_is_named_and_removed_while_scaling_goes_on() {
    let stage = Stage::new();
    stage.capi.add(group("web", 3));
    stage.kube.delete(crate::support::kube::NODES, "web-2");
    stage.deploy("shop", 3, "3", json!({}));
    stage.await_pods(2, 1);
    assert_eq!(stage.run("").cleanly().actions(), [""; 0], "its Node may come back");

    stage.proxy.advance(14);
    stage.run("").cleanly();
    stage.proxy.advance(2);
    let run = stage.run("").exits(0);
    assert_eq!(run.actions(), ["undo-scale-up web 3->2 done"]);
    assert_eq!(run.report["actions"][0]["instances"], json!([stage.capi.machine("web-2")]));
    stage.capi.reconcile();
    assert_eq!(stage.run("").cleanly().actions(), ["scale-up web 2->3 done"]);
}
