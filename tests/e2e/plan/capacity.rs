//! Headroom, schedules and prices, set in the ConfigMap and judged by the real scheduler.

use serde_json::json;

use crate::support::capi::{Group, group};
use crate::support::cluster::{AT_ONCE, TestCluster};

#[test]
fn a_burst_lands_on_the_headroom_which_is_refilled_and_then_kept() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 0));
    cluster.store_settings("groups: [{match: web$, headroom: {pods: 2, cpu: 3}}]");
    assert_eq!(cluster.run(AT_ONCE).cleanly().actions(), ["scale-up web 0->2 done"]);
    cluster.capi.reconcile();
    assert_eq!(cluster.run(AT_ONCE).cleanly().node_reason("web-1"), "headroom");

    cluster.deploy("shop", 2, "3", json!({}));
    cluster.await_pods(2, 0);
    assert_eq!(cluster.run(AT_ONCE).cleanly().actions(), ["scale-up web 2->4 done"]);
    cluster.capi.reconcile();

    cluster.scale("shop", 0);
    cluster.await_pods(0, 0);
    assert_eq!(
        cluster.run(AT_ONCE).cleanly().actions().last().unwrap(),
        "remove-nodes web 4->2 done"
    );
    cluster.capi.reconcile();
    assert_eq!(cluster.run(AT_ONCE).cleanly().actions(), [""; 0]);
}

#[test]
fn a_schedule_goes_by_the_api_servers_clock() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 1));
    let now = jiff::Timestamp::try_from(cluster.proxy.now()).unwrap();
    let [from, to] = [60, 120].map(|minutes| {
        (now + jiff::SignedDuration::from_mins(minutes)).strftime("%H:%M").to_string()
    });
    cluster.store_settings(&format!(
        "groups: [{{match: web, schedules: [{{from: '{from}', to: '{to}', min: 3}}]}}]"
    ));
    assert_eq!(cluster.run("").cleanly().actions(), ["mark-unneeded web-1 done"]);

    cluster.proxy.advance(90);
    assert_eq!(
        cluster.run(AT_ONCE).cleanly().actions(),
        ["scale-up web 1->3 done", "return-to-service web-1 done"]
    );
    cluster.capi.reconcile();
    assert_eq!(cluster.run(AT_ONCE).cleanly().node_reason("web-3"), "schedule");

    cluster.proxy.advance(60);
    assert_eq!(
        cluster.run(AT_ONCE).cleanly().actions().last().unwrap(),
        "remove-nodes web 3->0 done"
    );
}

#[test]
fn the_cheapest_mix_is_bought_at_the_annotated_prices_and_holds_every_pod() {
    let cluster = TestCluster::new();
    let large = json!({ "status": { "capacity": { "cpu": "16", "memory": "64Gi" } } });
    cluster.capi.add(Group { node: large, ..group("large", 0) });
    cluster
        .capi
        .set_template_status("large", json!({ "capacity": { "cpu": "16", "memory": "64Gi" } }));
    cluster.capi.add(group("small", 0));
    for (name, price) in [("large", "0.7"), ("small", "0.2")] {
        cluster.capi.annotate(name, "cluster.x-k8s.io/autoscaling-options-hourlyprice", price);
    }
    cluster.deploy("shop", 10, "2", json!({}));
    cluster.await_pods(0, 10);

    let run = cluster.run("--expander=price").cleanly();
    assert_eq!(run.actions(), ["scale-up large 0->1 done", "scale-up small 0->1 done"]);
    assert_eq!(cluster.run("--expander=price").cleanly().actions(), [""; 0]);
    cluster.capi.reconcile();
    cluster.await_pods(10, 0);
}
