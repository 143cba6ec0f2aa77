//! Jobs whose cloud delivers only some of their nodes, played by the binary.

use serde_json::{Value, json};

use crate::support::commands::json;

/// `a` has stock for five of the eight nodes.
fn play(kind: &str, max_of_b: u32) -> Value {
    let scenario = format!(
        "
duration: 30m
settings: {{enable-provisioning-requests: true}}
groups:
  - {{name: a, max: 8, node: {{cpu: 8, memory: 64Gi}}}}
  - {{name: b, max: {max_of_b}, node: {{cpu: 8, memory: 64Gi}}}}
workloads: [{{name: train, kind: {kind}, replicas: 8, requests: {{cpu: 8}}}}]
faults: [{{kind: out-of-stock, group: a, nodes: 5}}]
"
    );
    json("simulate -", scenario)["minutes"].take()
}

#[test]
fn a_partial_delivery_is_given_back_and_another_group_is_asked() {
    for kind in ["provisioning-request", "gang"] {
        let minutes = play(kind, 8);
        assert_eq!(minutes[14]["readyNodes"], json!({ "a": 5, "b": 0 }));
        assert_eq!(
            (&minutes[19]["readyNodes"], &minutes[30]["readyNodes"]),
            (&json!({ "a": 0, "b": 8 }), &json!({ "a": 0, "b": 8 }))
        );
        assert_eq!(minutes[30]["pendingPods"], 0);
    }
}

#[test]
fn it_is_added_to_where_no_group_can_take_the_whole() {
    assert_eq!(play("provisioning-request", 3)[30]["readyNodes"], json!({ "a": 5, "b": 3 }));
}

#[test]
fn it_is_given_back_even_with_nowhere_else_to_go() {
    for kind in ["provisioning-request", "gang"] {
        assert_eq!(play(kind, 2)[19]["readyNodes"], json!({ "a": 0, "b": 0 }));
    }
}

#[test]
fn a_gang_that_does_not_fit_leaves_the_room_to_other_pods() {
    let scenario = "
duration: 3m
groups: [{name: a, min: 1, max: 1, node: {cpu: 4, memory: 16Gi}}]
workloads:
  - {name: train, kind: gang, replicas: 2, requests: {cpu: 4}}
  - {name: web, replicas: 1, requests: {cpu: 4}}
";
    assert_eq!(json("simulate -", scenario)["minutes"][2]["pendingPods"], 2);
}
