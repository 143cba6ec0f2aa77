//! Writes that got no answer, and reach the server after the pass has moved on.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::capi::{DELETE_MACHINE, Group, group};
use crate::support::proxy::Fault;
use crate::support::stage::{AT_ONCE, Stage};

/// `web-1` is busy and the provider's own choice, and `web-2` is to go.
fn one_empty_node() -> Stage {
    let stage = Stage::new();
    stage.capi.add(group("web", 2));
    stage.bare_pod("web-1", "anchor", "3", json!({}));
    stage.await_pods(1, 0);
    stage
}

/// Runs a pass whose first patch of that path is held back, and returns that patch.
fn run_holding_back(stage: &Stage, path: &'static str) -> Value {
    let held = Arc::new(Mutex::new(None));
    let slot = held.clone();
    stage.proxy.meddle(move |request| {
        let mut slot = slot.lock().unwrap();
        (slot.is_none() && request.is("PATCH", path)).then(|| {
            *slot = serde_json::from_slice(&request.body).ok();
            Fault::LoseRequest
        })
    });
    stage.run(AT_ONCE).exits(0);
    held.lock().unwrap().clone().unwrap()
}

fn leave_a_mark(stage: &Stage) {
    let leftover = json!({ "metadata": { "annotations": { DELETE_MACHINE: "autoscale 2026-01-05T08:00:00Z" } } });
    stage.kube.patch(&stage.capi.collection("Machine"), "web-2", leftover).unwrap();
}

/// The server's answer to a patch of the group that arrives only now.
fn deliver(stage: &Stage, patch: &Value) -> u16 {
    stage.kube.request("PATCH", &format!("{}/web", stage.capi.collection("MachineDeployment")), Some(patch)).unwrap().0
}

#[test]
fn a_late_request_to_lift_a_mark_cannot_change_the_victim() {
    let stage = one_empty_node();
    let machines = stage.capi.collection("Machine");
    leave_a_mark(&stage);

    let lift = run_holding_back(&stage, "/machines/web-2");
    assert_eq!((&lift["metadata"]["annotations"][DELETE_MACHINE], stage.capi.size("web")), (&Value::Null, 1));
    assert_eq!(stage.kube.request("PATCH", &format!("{machines}/web-2"), Some(&lift)).unwrap().0, 409);
    stage.capi.reconcile();
    assert_eq!(stage.capi.ledger().deleted, ["web-2"]);
}

#[test]
fn a_node_whose_mark_may_still_land_takes_no_pods() {
    let stage = one_empty_node();
    let mark = run_holding_back(&stage, "/machines/web-2");
    assert!(stage.marks("web-2").contains(&"deletion-taint"));

    stage.kube.patch(&stage.capi.collection("Machine"), "web-2", mark).unwrap();
    stage.proxy.advance(4);
    stage.run(AT_ONCE).cleanly();
    stage.capi.reconcile();
    assert_eq!(stage.capi.ledger().deleted, ["web-2"]);
}

#[test]
fn a_lowering_that_is_still_on_its_way_cannot_land_once_its_mark_is_lifted() {
    let stage = one_empty_node();
    stage.run("").cleanly();
    leave_a_mark(&stage);
    let read = stage.kube.get(&stage.capi.collection("MachineDeployment"), "web").unwrap();
    let revision = &read["metadata"]["resourceVersion"];

    stage.run("").exits(0);
    assert_eq!(stage.capi.marked_machines(), [""; 0]);
    assert_eq!(
        deliver(&stage, &json!({ "metadata": { "resourceVersion": revision }, "spec": { "replicas": 1 } })),
        409
    );
}

#[test]
fn an_undo_that_was_given_up_on_cannot_land_even_if_nothing_else_has_changed() {
    let stage = Stage::new();
    stage.capi.add(Group { stock: 1, ..group("web", 2) });
    stage.proxy.advance(16);
    stage.proxy.refuse("PATCH", "/machines/", 403);
    stage.run("--scale-down-enabled=false").exits(0);
    stage.bare_pod("web-1", "anchor", "3", json!({}));
    stage.await_pods(1, 0);

    let lowering = run_holding_back(&stage, "/machinedeployments/web");
    assert_eq!((&lowering["spec"]["replicas"], stage.capi.marked_machines().len()), (&json!(1), 0));
    assert_eq!(deliver(&stage, &lowering), 409);
}
