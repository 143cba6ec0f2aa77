//! Whole moves and surges, played by the binary.

use serde_json::{Value, json};

use crate::support::commands::{json, read};

fn summary(flags: &str, scenario: &str) -> Value {
    json(&format!("simulate - {flags}"), scenario)["summary"].take()
}

#[test]
fn work_returns_to_spot_after_an_outage_and_each_pod_moves_once() {
    let scenario = read("docs/examples/spot-outage.yaml").replace("72h", "5h");
    let (without, with) = (summary("--replace-nodes=none", &scenario), summary("", &scenario));
    assert_eq!((&without["finalHourlyCost"], &with["finalHourlyCost"]), (&json!(1.9), &json!(0.6)));
    assert_eq!((&with["evictions"], &with["moves"]), (&json!(30), &json!(10)));
}

const ONLY_REPLICA: &str = "
duration: 2h
settings: {replace-nodes: expired, max-node-age: 1450m}
groups: [{name: web, min: 1, max: 2, node: {cpu: 4, memory: 16Gi}}]
workloads: [{name: cart, replicas: 1, requests: {cpu: 3}, start-time: 3m}]
";

#[test]
fn an_only_replica_is_never_down_with_a_surge() {
    let counts = |flags| {
        let summary = summary(flags, ONLY_REPLICA);
        ["moves", "evictions", "outages"].map(|key| summary[key].as_u64().unwrap())
    };
    assert_eq!((counts(""), counts("--drain-surge")), ([1, 1, 1], [1, 1, 0]));
    // Its successor is given up on before it is ready, and the pod runs on.
    assert_eq!(counts("--drain-surge --drain-surge-timeout=1m"), [0, 0, 0]);
}

#[test]
fn no_node_is_bought_for_a_successor_that_its_spread_would_keep_pending() {
    let scenario = "
duration: 10m
settings: {drain-surge: true, replace-nodes: expired, max-node-age: 1h}
groups:
  - {name: a, max: 3, size: 1, zones: [a], node: {cpu: 4, memory: 16Gi}}
  - {name: b, min: 1, max: 1, zones: [b], node: {cpu: 1, memory: 16Gi}, options: {replace-nodes: none}}
workloads: [{name: shop, replicas: 1, requests: {cpu: 3}, spread-over-zones: true}]
";
    assert_eq!(summary("", scenario)["nodeHours"], 0.33);
}
