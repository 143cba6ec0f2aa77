//! Headroom, schedules and prices, set in the ConfigMap and judged by the real scheduler.

use serde_json::json;

use crate::support::capi::{Group, group};
use crate::support::stage::{AT_ONCE, Stage};

#[test]
fn a_burst_lands_on_the_headroom_which_is_refilled_and_then_kept() {
    let stage = Stage::new();
    stage.capi.add(group("web", 0));
    stage.store_settings("groups: [{match: web$, headroom: {pods: 2, cpu: 3}}]");
    assert_eq!(stage.run(AT_ONCE).cleanly().actions(), ["scale-up web 0->2 done"]);
    stage.capi.reconcile();
    assert_eq!(stage.run(AT_ONCE).cleanly().node_reason("web-1"), "headroom");

    stage.deploy("shop", 2, "3", json!({}));
    stage.await_pods(2, 0);
    assert_eq!(stage.run(AT_ONCE).cleanly().actions(), ["scale-up web 2->4 done"]);
    stage.capi.reconcile();

    stage.scale("shop", 0);
    stage.await_pods(0, 0);
    assert_eq!(stage.run(AT_ONCE).cleanly().actions().last().unwrap(), "remove-nodes web 4->2 done");
    stage.capi.reconcile();
    assert_eq!(stage.run(AT_ONCE).cleanly().actions(), [""; 0]);
}

#[test]
fn a_schedule_goes_by_the_api_servers_clock() {
    let stage = Stage::new();
    stage.capi.add(group("web", 1));
    let now = jiff::Timestamp::try_from(stage.proxy.now()).unwrap();
    let [from, to] =
        [60, 120].map(|minutes| (now + jiff::SignedDuration::from_mins(minutes)).strftime("%H:%M").to_string());
    stage.store_settings(&format!("groups: [{{match: web, schedules: [{{from: '{from}', to: '{to}', min: 3}}]}}]"));
    assert_eq!(stage.run("").cleanly().actions(), ["mark-unneeded web-1 done"]);

    stage.proxy.advance(90);
    assert_eq!(stage.run(AT_ONCE).cleanly().actions(), ["scale-up web 1->3 done", "return-to-service web-1 done"]);
    stage.capi.reconcile();
    assert_eq!(stage.run(AT_ONCE).cleanly().node_reason("web-3"), "schedule");

    stage.proxy.advance(60);
    assert_eq!(stage.run(AT_ONCE).cleanly().actions().last().unwrap(), "remove-nodes web 3->0 done");
}

#[test]
fn the_cheapest_mix_is_bought_at_the_annotated_prices_and_holds_every_pod() {
    let stage = Stage::new();
    let large = json!({ "status": { "capacity": { "cpu": "16", "memory": "64Gi" } } });
    stage.capi.add(Group { node: large, ..group("large", 0) });
    stage.capi.set_template_status("large", json!({ "capacity": { "cpu": "16", "memory": "64Gi" } }));
    stage.capi.add(group("small", 0));
    for (name, price) in [("large", "0.7"), ("small", "0.2")] {
        stage.capi.annotate(name, "cluster.x-k8s.io/autoscaling-options-hourlyprice", price);
    }
    stage.deploy("shop", 10, "2", json!({}));
    stage.await_pods(0, 10);

    let run = stage.run("--expander=price").cleanly();
    assert_eq!(run.actions(), ["scale-up large 0->1 done", "scale-up small 0->1 done"]);
    assert_eq!(stage.run("--expander=price").cleanly().actions(), [""; 0]);
    stage.capi.reconcile();
    stage.await_pods(10, 0);
}
