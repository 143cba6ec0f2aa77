//! Each kind of group that `simulate` has.

use autoscale::kube::Cluster;
use autoscale::model::Span;
use autoscale::runtime::clock::Clock;
use autoscale::simulate::{self, Scenario};
use serde_json::json;

use super::{Subject, check, runtime};

fn check_kind(kind: &str) {
    let node = json!({ "cpu": "4", "memory": "16Gi" });
    let scenario = json!({
        "duration": "1h",
        "groups": [
            { "name": "web", "kind": kind, "size": 3, "max": 10, "node": node },
            { "name": "broken", "max": 10, "node": node },
        ],
        "faults": [{ "kind": "unreadable", "group": "broken" }],
    });
    let scenario = Scenario::parse(&scenario.to_string(), "the scenario").unwrap();
    let world = simulate::idle_world(&scenario);
    let runtime = runtime();
    let nodes = || runtime.block_on(world.nodes()).unwrap();
    // A replacement is created in one step, and joins in the next.
    let settle = || {
        for _ in 0..2 {
            runtime.block_on(world.sleep(Span::minutes(10)));
        }
    };
    check(&Subject {
        runtime: &runtime,
        provider: &world,
        nodes: &nodes,
        settle: &settle,
        has_hints: false,
    });
}

#[test]
fn machine_deployment() {
    check_kind("machine-deployment");
}

#[test]
fn machine_pool() {
    check_kind("machine-pool");
}

#[test]
fn scale_set() {
    check_kind("scale-set");
}
