//! Misjudged fits that have hurt users, played through with the binary.

use std::collections::BTreeSet;
use std::ops::Deref;

use autoscale::model::{HOSTNAME_LABEL, ZONE_LABEL};
use serde_json::{Value, json};

use super::closed_loop::{add_group, spread_over};
use super::sample::{CAPACITIES, CLAIMS, CLASSES, CSI_DRIVERS, CSI_NODES, VOLUMES};
use super::storage::{
    AZURE, azure_disk, azure_uri, bound_claim, claim, class, csi, csi_node, mount, volume,
};
use crate::support::capi::{Group, group};
use crate::support::cluster::{AT_ONCE, TestCluster, pod};
use crate::support::kube::{DAEMON_SETS, NODES, PODS};
use crate::support::{etcd, items, merged, name, wait_until};

/// Takes the storage objects away afterwards, which other tests do not expect.
struct ClusterWithStorage(TestCluster);

impl Deref for ClusterWithStorage {
    type Target = TestCluster;

    fn deref(&self) -> &TestCluster {
        &self.0
    }
}

impl Drop for ClusterWithStorage {
    fn drop(&mut self) {
        let kinds = "persistentvolumes persistentvolumeclaims storageclasses csinodes csidrivers csistoragecapacities";
        for kind in kinds.split(' ') {
            etcd::delete_all(&self.plane, kind);
        }
    }
}

fn with_claim(name: &str) -> Value {
    json!({ "spec": { "volumes": [merged(mount(name), json!({ "name": "data" }))] } })
}

#[test]
fn a_new_node_offers_its_allocatable_less_its_daemon_sets() {
    let cluster = TestCluster::new();
    let reserving =
        json!({ "status": { "allocatable": { "cpu": "3500m", "memory": "15Gi", "pods": "110" } } });
    cluster.capi.add(Group { node: reserving, ..group("running", 1) });
    cluster.capi.add(group("at-zero", 0));
    let mut template = pod("agent", "");
    template["spec"]["containers"][0]["resources"] = json!({ "limits": { "cpu": "1200m" } });
    let spec = json!({ "selector": { "matchLabels": { "app": "agent" } }, "template": template });
    cluster.kube.create(DAEMON_SETS, json!({ "metadata": { "name": "agent" }, "spec": spec }));
    // The node has room for either, so the agent must be first.
    cluster.await_pods(1, 0);
    cluster.deploy("big", 1, "3", json!({}));
    cluster.await_pods(1, 1);

    let run = cluster.run("--scale-down-enabled=false").cleanly();
    assert_eq!(run.actions(), [""; 0]);
    let answers: Vec<&Value> = items(&run.report["pendingPods"][0]["groups"])
        .iter()
        .map(|group| &group["message"])
        .collect();
    assert_eq!(
        answers,
        ["the pod needs 3 cpu and 2800m is free", "the pod needs 3 cpu and 2300m is free"]
    );

    cluster.capi.add(Group {
        node: json!({ "status": { "capacity": { "cpu": "8" } } }),
        ..group("large", 0)
    });
    cluster
        .capi
        .set_template_status("large", json!({ "capacity": { "cpu": "8", "memory": "16Gi" } }));
    assert_eq!(
        cluster.run("--scale-down-enabled=false").cleanly().actions(),
        ["scale-up large 0->1 done"]
    );
    cluster.capi.reconcile();
    cluster.await_pods(3, 0);
}

/// A pending pod whose disk is in the west, by this topology key.
fn deploy_with_western_disk(cluster: &TestCluster, name: &str, key: &str) {
    let term =
        json!({ "matchExpressions": [{ "key": key, "operator": "In", "values": ["west"] }] });
    let affinity =
        json!({ "spec": { "nodeAffinity": { "required": { "nodeSelectorTerms": [term] } } } });
    cluster.kube.create(VOLUMES, merged(volume(name, csi(AZURE, name)), affinity));
    cluster.kube.create(CLAIMS, bound_claim(name));
    cluster.deploy(name, 1, "3", with_claim(name));
}

#[test]
fn only_the_group_in_the_zone_of_the_disk_grows_from_zero() {
    const DRIVERS_ZONE: &str = "topology.disk.csi.azure.com/zone";
    let cluster = ClusterWithStorage(TestCluster::new());
    for (zone, size) in [("east", 1), ("north", 0), ("west", 0)] {
        add_group(&cluster, zone, zone, size, None);
    }
    // The disk driver labels each node that it starts on. No group's definition says so.
    let start_driver = |node, zone| {
        cluster
            .kube
            .patch(NODES, node, json!({ "metadata": { "labels": { DRIVERS_ZONE: zone } } }))
            .unwrap();
    };
    start_driver("east-1", "east");
    deploy_with_western_disk(&cluster, "by-zone", ZONE_LABEL);
    deploy_with_western_disk(&cluster, "by-driver", DRIVERS_ZONE);
    cluster.await_pods(0, 2);

    assert_eq!(
        cluster.run("--scale-down-enabled=false").cleanly().actions(),
        ["scale-up west 0->2 done"]
    );
    // Dates are whole seconds, and no real node joins in the second in which its pod was created.
    std::thread::sleep(std::time::Duration::from_secs(1));
    cluster.capi.reconcile();
    assert_eq!(
        cluster.run("--scale-down-enabled=false").cleanly().actions(),
        [""; 0],
        "the driver is still starting"
    );
    for node in ["west-1", "west-2"] {
        start_driver(node, "west");
    }
    cluster.await_pods(2, 0);
}

#[test]
fn a_group_that_spans_zones_cannot_promise_the_zone_of_the_disk() {
    let cluster = ClusterWithStorage(TestCluster::new());
    cluster.capi.add(group("web", 2));
    for (node, zone) in [("web-1", "east"), ("web-2", "west")] {
        cluster
            .kube
            .patch(NODES, node, json!({ "metadata": { "labels": { ZONE_LABEL: zone } } }))
            .unwrap();
    }
    cluster.bare_pod("web-2", "lodger", "3", json!({}));
    deploy_with_western_disk(&cluster, "db", ZONE_LABEL);
    cluster.await_pods(1, 1);

    let run = cluster.run("--scale-down-enabled=false").cleanly();
    assert_eq!(run.actions(), ["scale-up web 2->3 done"]);
    assert!(run.stdout.contains("the zone of a new node cannot be guaranteed"), "{}", run.stdout);
}

/// Three idle nodes, each with one replica of a Deployment that spreads over hosts.
fn spread_over_three_hosts(taints_policy: &str) -> TestCluster {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 3));
    let rule = merged(
        spread_over(HOSTNAME_LABEL, "shop", 1),
        json!({ "nodeTaintsPolicy": taints_policy }),
    );
    cluster.deploy("shop", 3, "100m", json!({ "spec": { "topologySpreadConstraints": [rule] } }));
    wait_until("each node runs one replica", || {
        cluster.await_pods(3, 0);
        // The scheduler may start before it has heard of every node.
        let (pods, mut hosts) = (cluster.kube.list(PODS), BTreeSet::new());
        let crowding = pods.iter().filter(|pod| !hosts.insert(pod["spec"]["nodeName"].as_str()));
        crowding.map(|pod| cluster.kube.delete(PODS, name(pod))).count() == 0
    });
    cluster
}

#[test]
fn a_node_that_would_still_count_for_spread_while_draining_stays() {
    let cluster = spread_over_three_hosts("Ignore");
    let run = cluster.run(AT_ONCE).cleanly();
    assert_eq!(run.actions(), [""; 0]);
    for finding in items(&run.report["nodes"]) {
        assert_eq!(finding["reason"], "no-room-elsewhere");
        assert!(
            finding["message"]
                .as_str()
                .unwrap()
                .ends_with("against 0 in the emptiest, and maxSkew is 1")
        );
    }
}

#[test]
fn a_node_goes_when_spread_honours_its_taint_and_is_not_bought_back() {
    let cluster = spread_over_three_hosts("Honor");
    for nodes_left in [2, 1] {
        cluster.run(AT_ONCE).cleanly();
        cluster.await_pods(3, 0);
        cluster.capi.reconcile();
        assert_eq!(cluster.node_names().len(), nodes_left);
    }
    assert_eq!(cluster.run(AT_ONCE).cleanly().actions(), [""; 0]);
    assert_eq!(
        (cluster.capi.ledger().created.len(), cluster.capi.ledger().killed_pods),
        (3, vec![])
    );
}

#[test]
fn a_node_whose_attachments_are_used_up_is_full() {
    let cluster = ClusterWithStorage(TestCluster::new());
    cluster.capi.add(group("web", 1));
    cluster.kube.create(CSI_NODES, csi_node("web-1", &[(AZURE, Some(2))]));
    let disks = [
        ("old", azure_disk("old")),
        ("new", csi(AZURE, &azure_uri("new"))),
        ("third", csi(AZURE, "third")),
    ];
    for (name, source) in disks {
        cluster.kube.create(VOLUMES, volume(name, source));
        cluster.kube.create(CLAIMS, bound_claim(name));
    }
    for name in ["old", "new"] {
        cluster.bare_pod("web-1", name, "100m", with_claim(name));
    }
    cluster.await_pods(2, 0);
    cluster.deploy("third", 1, "100m", with_claim("third"));
    cluster.await_pods(2, 1);

    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up web 1->2 done"]);
    cluster.capi.reconcile();
    cluster.kube.create(CSI_NODES, csi_node("web-2", &[(AZURE, Some(2))]));
    cluster.await_pods(3, 0);
}

#[test]
fn a_node_that_does_not_exist_yet_needs_no_capacity_record() {
    const DRIVER: &str = "local.example.com";
    let cluster = ClusterWithStorage(TestCluster::new());
    let publish = |node: &str, capacity: &str| {
        let nodes = json!({ "matchLabels": { HOSTNAME_LABEL: node } });
        let record = json!({ "metadata": { "name": node }, "storageClassName": "local", "nodeTopology": nodes, "capacity": capacity });
        cluster.kube.create(CAPACITIES, record);
    };
    cluster.capi.add(group("web", 1));
    cluster.kube.create(
        CSI_DRIVERS,
        json!({ "metadata": { "name": DRIVER }, "spec": { "storageCapacity": true } }),
    );
    cluster.kube.create(CLASSES, class("local", DRIVER));
    publish("web-1", "500Mi");
    cluster.kube.create(CLAIMS, claim("data", "local"));
    cluster.deploy("db", 1, "100m", with_claim("data"));
    cluster.await_pods(0, 1);

    assert_eq!(
        cluster.run("--scale-down-enabled=false").cleanly().actions(),
        ["scale-up web 1->2 done"]
    );
    cluster.capi.reconcile();
    publish("web-2", "100Gi");
    wait_until("the scheduler asks for the volume on the new node", || {
        cluster.kube.get(CLAIMS, "data").unwrap()["metadata"]["annotations"]["volume.kubernetes.io/selected-node"]
            == "web-2"
    });
}
