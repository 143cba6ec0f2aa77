//! `--drain-surge`, with the real Deployment, ReplicaSet and disruption controllers.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::capi::group;
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::kube::{BUDGETS, DEPLOYMENTS, PODS};
use crate::support::kubelet::{self, NEVER_READY};
use crate::support::{items, name, wait_until};

/// `web-2` runs the only replica of `cart`, and `web-1` has room for it and stays.
pub fn add_only_replica(cluster: &TestCluster, template: Value) {
    cluster.capi.add(group("web", 2));
    cluster.bare_pod("web-1", "anchor", "3", json!({}));
    cluster.deploy_on("web-2", "cart", "500m", template);
    cluster.await_pods(2, 0);
    kubelet::run(&cluster.kube, &carts(cluster)[0], true);
}

pub fn carts(cluster: &TestCluster) -> Vec<Value> {
    cluster.kube.list(&format!("{PODS}?labelSelector=app=cart"))
}

fn flags() -> String {
    format!("{AT_ONCE} --drain-surge --max-pass-gap=1000h")
}

#[test]
fn the_only_replica_is_evicted_once_its_successor_is_ready_under_either_kind_of_budget() {
    for limit in ["maxUnavailable", "minAvailable"] {
        let cluster = TestCluster::with_optional_features();
        add_only_replica(&cluster, json!({}));
        cluster.budget("cart", 0);
        if limit == "minAvailable" {
            let spec = json!({ "spec": { "maxUnavailable": null, "minAvailable": 1 } });
            cluster.kube.patch(BUDGETS, "cart", spec);
            wait_until("the budget has its status", || {
                cluster.kube.get(BUDGETS, "cart").unwrap()["status"]["observedGeneration"] == 2
            });
        }
        assert_eq!(cluster.run(AT_ONCE).cleanly().node_reason("web-2"), "disruption-budget");
        let deployment = cluster.kube.get(DEPLOYMENTS, "cart").unwrap();

        let ready_at_eviction = Arc::new(Mutex::new(Vec::new()));
        let (kube, seen) = (cluster.kube.clone(), ready_at_eviction.clone());
        cluster.proxy.intercept(move |request| {
            if request.is("POST", "/eviction")
                && request.json()["deleteOptions"]["dryRun"].is_null()
            {
                let pods = kube.list(&format!("{PODS}?labelSelector=app=cart"));
                let is_ready = |pod: &&Value| pod["status"]["conditions"][1]["status"] == "True";
                seen.lock().unwrap().push(pods.iter().filter(is_ready).count());
            }
            None
        });
        wait_until("the node is removed", || {
            cluster.run(&flags()).cleanly();
            kubelet::tick(&cluster.kube);
            cluster.capi.size("web") == 1
        });
        cluster.capi.reconcile();
        cluster.await_pods(2, 0);
        let seen = ready_at_eviction.lock().unwrap();
        assert!(!seen.is_empty() && seen.iter().all(|ready| *ready == 2), "{limit}: {seen:?}");
        assert_eq!(cluster.capi.ledger().killed_pods, [""; 0]);
        // An HPA or a GitOps tool has nothing to fight over.
        let after = cluster.kube.get(DEPLOYMENTS, "cart").unwrap();
        assert_eq!(after["metadata"]["generation"], deployment["metadata"]["generation"]);
        assert_eq!(cluster.events("Surging").len(), 1);
    }
}

#[test]
fn a_successor_that_never_gets_ready_leaves_the_old_pod_as_it_was() {
    let cluster = TestCluster::with_optional_features();
    add_only_replica(&cluster, json!({ "metadata": { "labels": { NEVER_READY: "" } } }));
    cluster.budget("cart", 0);
    let before = carts(&cluster).remove(0);
    cluster.run(&flags()).cleanly();
    cluster.await_pods(3, 0);
    assert_eq!(cluster.run(&flags()).cleanly().node_reason("web-2"), "awaiting-successor");

    cluster.proxy.advance(11);
    assert_eq!(cluster.run(&flags()).errors(), ["drain-timed-out web-2"]);
    cluster.await_pods(2, 0);
    let after = carts(&cluster).remove(0);
    assert_eq!(name(&after), name(&before));
    for field in ["labels", "annotations", "ownerReferences"] {
        assert_eq!(after["metadata"][field], before["metadata"][field]);
    }
    assert!(!cluster.marks("web-2").contains(&"deletion-taint"));
    cluster.proxy.advance(5);
    cluster.run(&flags());
    assert_eq!(carts(&cluster).len(), 1, "the next try waits");
}

#[test]
fn a_surge_is_seen_to_its_end_after_the_flag_is_switched_off() {
    let cluster = TestCluster::with_optional_features();
    add_only_replica(&cluster, json!({ "metadata": { "labels": { NEVER_READY: "" } } }));
    cluster.budget("cart", 0);
    cluster.run(&flags()).cleanly();
    cluster.await_pods(3, 0);
    assert_eq!(cluster.run(AT_ONCE).node_reason("web-2"), "awaiting-successor");
    cluster.proxy.advance(11);
    cluster.run(AT_ONCE);
    cluster.await_pods(2, 0);
    assert_eq!(items(&carts(&cluster)[0]["metadata"]["ownerReferences"])[0]["kind"], "ReplicaSet");
}

#[test]
fn a_deployment_that_is_recreated_is_refused_by_name() {
    let cluster = TestCluster::with_optional_features();
    add_only_replica(&cluster, json!({}));
    let strategy = json!({ "type": "Recreate", "rollingUpdate": null });
    cluster.kube.patch(DEPLOYMENTS, "cart", json!({ "spec": { "strategy": strategy } }));
    wait_until("the controller has seen it", || {
        let deployment = cluster.kube.get(DEPLOYMENTS, "cart").unwrap();
        deployment["status"]["observedGeneration"] == deployment["metadata"]["generation"]
    });
    let run = cluster.run(&flags()).cleanly();
    assert_eq!(run.actions(), [""; 0]);
    assert!(run.stdout.contains("Recreate"), "{}", run.stdout);
}

#[test]
fn without_its_rights_nothing_is_drained_and_the_cause_is_named() {
    let cluster = TestCluster::new();
    add_only_replica(&cluster, json!({}));
    let run = cluster.run(&flags());
    assert_eq!((run.actions(), run.errors()), (vec![], vec!["incomplete-view cluster".into()]));
    assert!(run.stdout.contains("deployments"), "{}", run.stdout);
}
