//! Writes that got no answer, and reach the server after the pass has moved on.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::capi::{DELETE_MACHINE, Group, group};
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::proxy::Fault;

/// `web-1` is busy and the provider's own choice, and `web-2` is to go.
fn one_empty_node() -> TestCluster {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 2));
    cluster.bare_pod("web-1", "anchor", "3", json!({}));
    cluster.await_pods(1, 0);
    cluster
}

/// Runs a pass whose first patch of that path is held back, and returns that patch.
fn run_holding_back(cluster: &TestCluster, path: String) -> Value {
    let held = Arc::new(Mutex::new(None));
    let slot = held.clone();
    cluster.proxy.intercept(move |request| {
        let mut slot = slot.lock().unwrap();
        (slot.is_none() && request.is("PATCH", &path)).then(|| {
            *slot = serde_json::from_slice(&request.body).ok();
            Fault::LoseRequest
        })
    });
    cluster.run(AT_ONCE).exits(0);
    held.lock().unwrap().clone().unwrap()
}

fn leave_a_mark(cluster: &TestCluster) {
    let leftover = json!({ "metadata": { "annotations": { DELETE_MACHINE: "autoscale 2026-01-05T08:00:00Z" } } });
    cluster
        .kube
        .patch(&cluster.capi.collection("Machine"), &cluster.capi.machine("web-2"), leftover)
        .unwrap();
}

/// The server's answer to a patch of the group that arrives only now.
fn deliver(cluster: &TestCluster, patch: &Value) -> u16 {
    cluster
        .kube
        .request(
            "PATCH",
            &format!("{}/web", cluster.capi.collection("MachineDeployment")),
            Some(patch),
        )
        .unwrap()
        .0
}

#[test]
fn a_late_request_to_lift_a_mark_cannot_change_the_victim() {
    let cluster = one_empty_node();
    let machine = cluster.capi.machine("web-2");
    let machines = cluster.capi.collection("Machine");
    leave_a_mark(&cluster);

    let lift = run_holding_back(&cluster, format!("/machines/{machine}"));
    assert_eq!(
        (&lift["metadata"]["annotations"][DELETE_MACHINE], cluster.capi.size("web")),
        (&Value::Null, 1)
    );
    assert_eq!(
        cluster.kube.request("PATCH", &format!("{machines}/{machine}"), Some(&lift)).unwrap().0,
        409
    );
    cluster.capi.reconcile();
    assert_eq!(cluster.capi.ledger().deleted, ["web-2"]);
}

#[test]
fn a_node_whose_mark_may_still_land_takes_no_pods() {
    let cluster = one_empty_node();
    let machine = cluster.capi.machine("web-2");
    let mark = run_holding_back(&cluster, format!("/machines/{machine}"));
    assert!(cluster.marks("web-2").contains(&"deletion-taint"));

    cluster.kube.patch(&cluster.capi.collection("Machine"), &machine, mark).unwrap();
    cluster.proxy.advance(4);
    cluster.run(AT_ONCE).cleanly();
    cluster.capi.reconcile();
    assert_eq!(cluster.capi.ledger().deleted, ["web-2"]);
}

#[test]
fn a_lowering_that_is_still_on_its_way_cannot_land_once_its_mark_is_lifted() {
    let cluster = one_empty_node();
    cluster.run("").cleanly();
    leave_a_mark(&cluster);
    let read = cluster.kube.get(&cluster.capi.collection("MachineDeployment"), "web").unwrap();
    let revision = &read["metadata"]["resourceVersion"];

    cluster.run("").exits(0);
    assert_eq!(cluster.capi.marked_machines(), [""; 0]);
    assert_eq!(
        deliver(
            &cluster,
            &json!({ "metadata": { "resourceVersion": revision }, "spec": { "replicas": 1 } })
        ),
        409
    );
}

#[test]
fn an_undo_that_was_given_up_on_cannot_land_even_if_nothing_else_has_changed() {
    let cluster = TestCluster::new();
    cluster.capi.add(Group { stock: 1, ..group("web", 2) });
    cluster.proxy.advance(16);
    cluster.proxy.refuse("PATCH", "/machines/", 403);
    cluster.run("--scale-down-enabled=false").exits(0);
    cluster.bare_pod("web-1", "anchor", "3", json!({}));
    cluster.await_pods(1, 0);

    let lowering = run_holding_back(&cluster, "/machinedeployments/web".into());
    assert_eq!(
        (&lowering["spec"]["replicas"], cluster.capi.marked_machines().len()),
        (&json!(1), 0)
    );
    assert_eq!(deliver(&cluster, &lowering), 409);
}

/// The taint's write may have landed a moment ago, long after the time that it carries.
#[test]
fn a_resumed_drain_waits_for_the_scheduler_however_old_its_taint_looks() {
    let cluster = one_empty_node();
    let flags = format!("{AT_ONCE} --node-delete-delay-after-taint=2m");
    // Only the taint's own write lands, as when a pass has died.
    let node_writes = AtomicUsize::new(0);
    cluster.proxy.intercept(move |request| {
        (request.is("PATCH", "/nodes/web-2") && node_writes.fetch_add(1, Ordering::SeqCst) > 0)
            .then_some(Fault::Refuse(403))
    });
    assert_eq!(cluster.run(&flags).cleanly().actions()[0], "drain-node web-2 in-progress");
    cluster.proxy.stop_intercepting();
    cluster.proxy.advance(4);

    let started = Instant::now();
    cluster.run(&flags).cleanly();
    assert!(started.elapsed() >= Duration::from_secs(5), "it did not wait");
    assert_eq!(cluster.capi.size("web"), 1);
}
