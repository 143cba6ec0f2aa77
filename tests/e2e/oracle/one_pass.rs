//! Every group reaches its final size in one pass, and the scheduler then binds every pod.

use autoscale::model::{HOSTNAME_LABEL, ZONE_LABEL};
use serde_json::{Value, json};

use super::closed_loop::{REQUIRED, add_group, settle, spread_over};
use super::nodes::ZONES;
use crate::support::cluster::TestCluster;
use crate::support::merged;

const ONLY_GROW: &str = "--scale-down-enabled=false";

/// One group in each zone, with one node and one DaemonSet pod on it.
fn three_zones() -> TestCluster {
    let cluster = TestCluster::new();
    for zone in ZONES {
        add_group(&cluster, zone, zone, 1, None);
    }
    cluster.daemon_set("agent", "100m");
    cluster.await_pods(3, 0);
    cluster
}

fn requiring(kind: &str, key: &str, app: &str) -> Value {
    let term = json!({ "topologyKey": key, "labelSelector": { "matchLabels": { "app": app } } });
    json!({ "spec": { "affinity": { kind: { REQUIRED: [term] } } } })
}

fn over_zones(app: &str) -> Value {
    json!({ "spec": { "topologySpreadConstraints": [spread_over(ZONE_LABEL, app, 1)] } })
}

#[track_caller]
fn one_pass_gives(cluster: &TestCluster, pods: u64, sizes: [u64; 3]) {
    settle(cluster, pods);
    cluster.run(ONLY_GROW).cleanly();
    assert_eq!(ZONES.map(|zone| cluster.capi.size(zone)), sizes);
    assert_eq!(
        cluster.run(ONLY_GROW).cleanly().actions(),
        [""; 0],
        "the nodes on their way are counted"
    );
    cluster.capi.reconcile();
    assert_eq!(settle(cluster, pods), 0);
    assert_eq!(cluster.run(ONLY_GROW).cleanly().actions(), [""; 0]);
}

#[test]
fn under_zone_spread() {
    let cluster = three_zones();
    cluster.deploy("shop", 12, "3", over_zones("shop"));
    one_pass_gives(&cluster, 12, [4, 4, 4]);
}

#[test]
fn under_zone_spread_with_one_pod_to_a_host() {
    let cluster = three_zones();
    for app in ["shop", "search"] {
        cluster.deploy(
            app,
            9,
            "500m",
            merged(over_zones(app), requiring("podAntiAffinity", HOSTNAME_LABEL, app)),
        );
    }
    one_pass_gives(&cluster, 18, [3, 3, 3]);
}

#[test]
fn when_pods_must_follow_others_that_are_pending_too() {
    let cluster = three_zones();
    let in_west = json!({ "spec": { "nodeSelector": { ZONE_LABEL: "west" } } });
    cluster.bare_pod("west-1", "lodger", "3", json!({}));
    // The followers are the larger, so they are tried before there is anything to follow.
    cluster.deploy("db", 1, "2", in_west);
    cluster.deploy("api", 3, "3", requiring("podAffinity", ZONE_LABEL, "db"));
    one_pass_gives(&cluster, 5, [1, 1, 5]);
}
