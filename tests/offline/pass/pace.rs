//! How fast a cluster shrinks in `simulate`, with default flags and a pass every minute.
//!
//! `PACE=full` plays the sizes that docs/scaling.md states.

use autoscale::report::ActionKind;
use autoscale::settings::Layers;
use autoscale::simulate::{Scenario, play};

/// From the pass that starts the first removal to the one that makes the last, both included.
async fn minutes_to_remove(nodes: usize, kind: &str, stop_time: Option<&str>) -> usize {
    // Each node gets one pod, and one node can hold them all.
    let (pods, stop_time) = stop_time.map_or((0, "5s"), |time| (nodes + 1, time));
    let size = nodes + 1;
    let duration = 12 + if pods == 0 { nodes / 10 } else { nodes };
    let text = format!(
        "duration: {duration}m
groups: [{{name: web, kind: {kind}, min: 1, size: {size}, max: {size}, node: {{cpu: 64, memory: 64Gi, pods: 250}}}}]
workloads: [{{name: shop, replicas: {pods}, requests: {{cpu: 100m}}, stop-time: {stop_time}}}]"
    );
    let scenario = Scenario::parse(&text, "the scenario").unwrap();
    let timeline = play(&scenario, &scenario.settings(Layers::default()).unwrap()).await;
    assert!(timeline.minutes.iter().all(|minute| minute.errors.is_empty()));
    assert_eq!(timeline.summary.pods_that_waited, 0);
    assert_eq!(timeline.minutes.last().unwrap().ready_nodes["web"], 1);
    let busy: Vec<i64> = (timeline.minutes.iter())
        .filter(|minute| minute.actions.iter().any(|action| action.kind == ActionKind::DrainNode))
        .map(|minute| minute.minute)
        .collect();
    (busy[busy.len() - 1] - busy[0] + 1) as usize
}

#[tokio::test]
async fn a_cluster_shrinks_at_the_published_pace() {
    let (empty, busy, expected) = match std::env::var("PACE").as_deref() {
        Ok("full") => (500, 200, [8, 50, 51, 134]),
        _ => (100, 12, [2, 10, 4, 9]),
    };
    let minutes = [
        minutes_to_remove(empty, "machine-deployment", None).await,
        minutes_to_remove(empty, "scale-set", None).await,
        minutes_to_remove(busy, "machine-deployment", Some("5s")).await,
        minutes_to_remove(busy, "machine-deployment", Some("30s")).await,
    ];
    assert_eq!(minutes, expected);
}
