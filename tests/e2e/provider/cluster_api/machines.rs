//! What happens to Machines between passes: deletions that wait, health checks, errors, and other
//! writers.

use serde_json::json;

use crate::support::capi::{Group, Kind, group};
use crate::support::cluster::{AT_ONCE, TestCluster, only_in};
use crate::support::kube::BUDGETS;
use crate::support::wait_until;

#[test]
fn a_group_grows_past_a_deleted_machine_whose_drain_waits_for_a_pending_pod() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 2));
    cluster.deploy("shop", 2, "3", json!({}));
    cluster.await_pods(2, 0);
    cluster.budget("shop", 1);
    cluster.scale("shop", 3);
    cluster.await_pods(2, 1);
    let await_budget = |allowed: u32| {
        wait_until("the budget has counted the pods", || {
            cluster.kube.get(BUDGETS, "shop").unwrap()["status"]["disruptionsAllowed"] == allowed
        });
    };
    await_budget(0);
    cluster.kube.delete(&cluster.capi.collection("Machine"), &cluster.capi.machine("web-1"));
    cluster.capi.reconcile();
    assert_eq!(cluster.capi.ledger().created, ["web-1", "web-2"], "it holds its replica");

    assert_eq!(cluster.run("").exits(0).actions(), ["scale-up web 2->3 done"]);
    cluster.capi.reconcile();
    cluster.await_pods(3, 0);
    await_budget(1);
    cluster.capi.reconcile();
    cluster.await_pods(3, 0);
    assert_eq!(cluster.run("").cleanly().actions(), [""; 0]);
    assert_eq!(cluster.node_names(), ["web-2", "web-3", "web-4"]);
}

#[test]
fn pods_go_to_a_healthy_group_though_a_health_check_keeps_renewing_the_stuck_machine() {
    let cluster = TestCluster::new();
    for group in [Group { stock: 0, ..group("a", 1) }, group("b", 0)] {
        cluster.capi.add(group);
    }
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);
    // The API server dates Machines by real time, so the passes start in the past and the last
    // Machine is new.
    cluster.proxy.shift(-20);
    for stuck in ["a-1", "a-2"] {
        assert_eq!(cluster.run("").exits(0).actions(), [""; 0], "{stuck} may still come");
        cluster.proxy.advance(10);
        cluster.capi.fail_health_check(stuck);
        cluster.capi.reconcile();
    }
    assert_eq!(cluster.capi.ledger().deleted, ["a-1", "a-2"]);

    cluster.run("").exits(0);
    cluster.capi.reconcile();
    assert_eq!(cluster.node_names(), ["b-1"]);
    cluster.await_pods(1, 0);
}

/// `a` was asked for a node, and its provider has given this error. `b` could serve the pod.
fn failing_with(kind: Kind, error: &'static str) -> TestCluster {
    let cluster = TestCluster::new();
    cluster.capi.add(Group { kind, stock: 0, error: Some(error), ..group("a", 0) });
    cluster.capi.add(Group { kind, ..group("b", 0) });
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up a 0->1 done"]);
    cluster.capi.reconcile();
    cluster
}

#[test]
fn a_lack_of_capacity_sends_the_pods_to_another_group_at_once() {
    for kind in [Kind::Deployment, Kind::PoolWithMachines] {
        let cluster = failing_with(kind, "InsufficientInstanceCapacity");
        assert!(
            cluster.run("status").exits(0).report["attention"]
                .to_string()
                .contains("InsufficientInstanceCapacity")
        );
        assert_eq!(
            cluster.run("").exits(0).actions(),
            ["undo-scale-up a 1->0 done", "scale-up b 0->1 done"]
        );
        cluster.capi.reconcile();
        cluster.await_pods(1, 0);
    }
}

#[test]
fn another_error_of_the_provider_is_shown_while_the_machine_is_awaited() {
    let cluster = failing_with(Kind::Deployment, "InvalidAMIID.NotFound");
    for command in ["", "status", "explain group/a"] {
        assert!(
            cluster.run(command).exits(0).stdout.contains("InvalidAMIID.NotFound"),
            "{command}"
        );
    }
    assert_eq!((cluster.capi.size("a"), cluster.capi.size("b")), (1, 0));
}

#[test]
fn marks_that_cluster_api_has_yet_to_act_on_cost_no_other_node_its_timer() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 3));
    // With the cooldown, the pass does not wait for the controllers.
    let one = "--max-scale-down-parallelism=1 --scale-down-delay-after-delete=1m";
    assert_eq!(cluster.run(&format!("{AT_ONCE} {one}")).cleanly().actions().len(), 4);
    assert_eq!(cluster.capi.marked_machines(), ["web-1"]);

    assert_eq!(cluster.run("").cleanly().actions(), [""; 0]);
    assert_eq!(cluster.marks("web-2"), ["soft-taint", "state"]);
}

#[test]
fn a_tool_that_puts_the_size_back_is_named() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 0));
    cluster.deploy("shop", 1, "3", only_in("web"));
    cluster.await_pods(0, 1);
    cluster.run("").cleanly();
    let groups = cluster.capi.collection("MachineDeployment");
    cluster
        .kube
        .patch(&groups, "web?fieldManager=gitops", json!({ "spec": { "replicas": 0 } }))
        .unwrap();

    let attention = cluster.run("status").exits(0).report["attention"].to_string();
    assert!(
        attention.contains("gitops set the group's size to 0 after the scale-up from 0 to 1"),
        "{attention}"
    );
    let run = cluster.run("").exits(0);
    assert_eq!(
        (run.errors(), run.actions()),
        (vec!["other-owner web".into()], vec!["scale-up web 0->1 done".into()])
    );
    cluster.run("").cleanly();
}
