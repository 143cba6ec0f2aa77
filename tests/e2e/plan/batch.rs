//! ProvisioningRequests, gangs and CapacityBuffers, under their published definitions.

use serde_json::json;

use crate::support::capi::{Group, group};
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::commands::{offline, save};
use crate::support::optional::{BUFFERS, REQUESTS, WITH_BUFFERS};

const ATOMIC: &str = "best-effort-atomic-scale-up";
const NOTHING: [&str; 0] = [];

fn with_requests() -> String {
    format!("{AT_ONCE} --enable-provisioning-requests --max-pass-gap=1000h")
}

fn last_condition(cluster: &TestCluster, request: &str) -> String {
    cluster.conditions(REQUESTS, request).pop().unwrap()
}

#[test]
fn a_request_is_provisioned_once_its_nodes_are_ready_and_its_pods_use_the_booking() {
    let cluster = TestCluster::with_optional_features();
    for name in ["a", "b"] {
        cluster.capi.add(Group { max: 2, ..group(name, 0) });
    }
    // Only a Pod gets its requests from its limits. In a PodTemplate they stay empty.
    let container =
        json!({ "name": "main", "image": "none", "resources": { "limits": { "cpu": "3" } } });
    cluster.add_template("worker", "", json!({ "spec": { "containers": [container] } }));
    cluster.add_request("train", ATOMIC, "worker", 3);
    cluster.run(&with_requests()).cleanly();
    assert_eq!(cluster.capi.size("a") + cluster.capi.size("b"), 3);
    assert_eq!(cluster.run(&with_requests()).cleanly().actions(), NOTHING);
    assert_eq!(last_condition(&cluster, "train"), "Provisioned=False NodesAreOnTheirWay");

    cluster.capi.reconcile();
    cluster.run(&with_requests()).cleanly();
    assert_eq!(
        cluster.conditions(REQUESTS, "train"),
        ["Accepted=True Accepted", "Provisioned=True CapacityIsProvisioned"]
    );
    cluster.proxy.advance(5);
    assert_eq!(cluster.run(&with_requests()).cleanly().node_reason("a-1"), "provisioning-request");

    let annotations = json!({
        "autoscaling.x-k8s.io/consume-provisioning-request": "train",
        "autoscaling.x-k8s.io/provisioning-class-name": format!("{ATOMIC}.autoscaling.x-k8s.io"),
    });
    cluster.deploy("worker", 4, "3", json!({ "metadata": { "annotations": annotations } }));
    cluster.await_pods(3, 1);
    assert_eq!(cluster.run(&with_requests()).cleanly().actions(), ["update-status train done"]);
    assert_eq!(last_condition(&cluster, "train"), "BookingExpired=True CapacityBookingConsumed");
}

#[test]
fn a_partial_delivery_is_given_back_and_tried_elsewhere() {
    let cluster = TestCluster::with_optional_features();
    cluster.add_priced(Group { stock: 2, ..group("short", 0) }, 4, "0.1");
    cluster.add_priced(Group { stock: 3, ..group("other", 0) }, 4, "0.2");
    cluster.add_template("worker", "3", json!({}));
    cluster.add_request("train", ATOMIC, "worker", 3);
    let flags = "--enable-provisioning-requests --expander=price --max-pass-gap=1000h";
    assert_eq!(
        cluster.run(flags).cleanly().actions(),
        ["scale-up short 0->3 done", "update-status train done"]
    );
    cluster.capi.reconcile();
    cluster.run(flags).cleanly();
    assert_eq!(last_condition(&cluster, "train"), "Provisioned=False NodesAreOnTheirWay");

    cluster.proxy.advance(16);
    for _ in 0..3 {
        cluster.run(flags).exits(0);
        cluster.capi.reconcile();
    }
    assert_eq!(last_condition(&cluster, "train"), "Provisioned=True CapacityIsProvisioned");
    assert_eq!(cluster.capi.size("short") + cluster.capi.size("other"), 3);
}

#[test]
fn a_request_that_cannot_be_served_says_why_and_spoils_no_other() {
    let cluster = TestCluster::with_optional_features();
    cluster.capi.add(group("web", 1));
    cluster.add_template("worker", "3", json!({}));
    cluster.add_template("giant", "300", json!({}));
    cluster.add_request("fits", "check-capacity", "worker", 1);
    cluster.add_request("many", ATOMIC, "worker", 16_384);
    cluster.add_request("giant", ATOMIC, "giant", 1);
    cluster.add_request("dangling", ATOMIC, "nothing", 1);
    cluster.add_request("foreign", "queued-provisioning", "worker", 1);
    cluster.proxy.advance(3);
    cluster.run(&with_requests()).exits(0);
    assert_eq!(cluster.capi.size("web"), 1);
    assert_eq!(last_condition(&cluster, "fits"), "Provisioned=True CapacityIsFound");
    assert_eq!(cluster.conditions(REQUESTS, "foreign"), NOTHING);
    for (request, cause) in [("many", "16384"), ("giant", "cpu"), ("dangling", "nothing")] {
        let status = cluster.kube.get(REQUESTS, request).unwrap()["status"].to_string();
        assert!(status.contains(cause), "{status}");
    }
    let again = cluster.run(&with_requests()).exits(0);
    assert!(again.writes().iter().all(|write| !write.path.contains("provisioningrequests")));
}

#[test]
fn a_gang_gets_all_its_nodes_or_none() {
    let cluster = TestCluster::new();
    cluster.capi.add(Group { max: 2, ..group("a", 0) });
    let metadata = json!({
        "labels": { "kueue.x-k8s.io/pod-group-name": "train" },
        "annotations": { "kueue.x-k8s.io/pod-group-total-count": "3" },
    });
    cluster.deploy("worker", 3, "3", json!({ "metadata": metadata }));
    cluster.await_pods(0, 3);
    assert_eq!(cluster.run("").exits(0).actions(), NOTHING);
    cluster.capi.add(group("b", 0));
    cluster.run("").cleanly();
    cluster.capi.reconcile();
    cluster.await_pods(3, 0);
}

#[test]
fn a_buffer_keeps_room_for_a_share_of_its_deployment_and_has_its_status_written() {
    let cluster = TestCluster::with_optional_features();
    cluster.capi.add(group("web", 2));
    cluster.deploy("shop", 2, "3", json!({}));
    cluster.await_pods(2, 0);
    let shop = json!({ "apiGroup": "apps", "kind": "Deployment", "name": "shop" });
    cluster.add_buffer("half", json!({ "scalableRef": shop, "percentage": 50 }));
    cluster
        .add_buffer("dangling", json!({ "podTemplateRef": { "name": "nothing" }, "replicas": 1 }));
    let flags = format!("{AT_ONCE} {WITH_BUFFERS}");
    cluster.run(&flags).exits(0);
    cluster.capi.reconcile();
    assert_eq!(cluster.run(&flags).exits(0).node_reason("web-3"), "capacity-buffer");
    assert_eq!(cluster.kube.get(BUFFERS, "half").unwrap()["status"]["replicas"], 1);
    assert!(cluster.conditions(BUFFERS, "half")[0].starts_with("ReadyForProvisioning=True"));
    assert!(cluster.conditions(BUFFERS, "dangling")[0].starts_with("ReadyForProvisioning=False"));

    cluster.scale("shop", 3);
    cluster.await_pods(3, 0);
    cluster.kube.delete_all(BUFFERS);
    assert_eq!(cluster.run(&flags).cleanly().actions(), NOTHING);
}

#[test]
fn a_snapshot_holds_requests_buffers_and_deployments_and_gives_the_same_plan() {
    let cluster = TestCluster::with_optional_features();
    cluster.capi.add(group("web", 1));
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(1, 0);
    cluster.add_template("worker", "3", json!({}));
    cluster.add_request("train", ATOMIC, "worker", 2);
    cluster.add_buffer("spare", json!({ "podTemplateRef": { "name": "worker" }, "replicas": 1 }));
    let flags = format!("--enable-provisioning-requests {WITH_BUFFERS} --drain-surge");
    let planned = cluster.run(&format!("{flags} --dry-run")).cleanly().actions();
    assert_eq!(planned[0], "scale-up web 1->4");
    let snapshot = cluster.run(&format!("snapshot {flags}")).exits(0).stdout;
    std::fs::write("/tmp/snapshot-capacity.json", &snapshot).unwrap();
    let path = save(&cluster, "snapshot.json", &snapshot);
    assert_eq!(offline(&format!("--from {path}")).cleanly().actions(), planned);
}
