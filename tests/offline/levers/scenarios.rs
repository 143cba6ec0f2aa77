//! Levers in `simulate`.

use crate::support::autoscale;
use crate::support::commands::json;

fn scenario(lever: &str) -> String {
    format!(
        "
duration: 20m
groups: [{{name: web, min: 1, max: 5, node: {{cpu: 4, memory: 16Gi}}, options: {{hourly-price: 1}}}}]
workloads: [{{name: cart, replicas: {{0m: 1, 10m: 2}}, requests: {{cpu: 3}}}}]
levers: [{lever}]
"
    )
}

#[test]
fn each_lever_changes_the_outcome() {
    let outcome = |lever| {
        let summary = json("simulate -", scenario(lever))["summary"].take();
        (summary["finalHourlyCost"].as_f64().unwrap(), summary["evictions"].as_u64().unwrap())
    };
    assert_eq!(outcome(""), (2.0, 0));
    assert_eq!(outcome("{kind: pause, from: 5m, until: 1h}"), (1.0, 0));
    assert_eq!(outcome("{kind: scale, group: web, min: 4, until: 1h}"), (4.0, 0));
    assert_eq!(outcome("{kind: remove, node: web-1, until: 1h}"), (2.0, 1));
}

#[test]
fn a_bad_lever_is_refused() {
    for (lever, cause) in [
        ("{kind: pause, group: wbe, until: 1h}", "there is no group"),
        ("{kind: remove, node: db-1, until: 1h}", "there is no group"),
        ("{kind: scale, group: web, until: 1h}", "scale takes group and min"),
        ("{kind: pause, from: 1h, until: 1h}", "until must be after from"),
    ] {
        let message = autoscale(&["simulate", "-"], scenario(lever)).refusal();
        assert!(message.contains("lever 1") && message.contains(cause), "{message}");
    }
}
