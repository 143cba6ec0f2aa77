//! Groups that accept a scale-up and never deliver.

use autoscale::model::*;
use autoscale::report::{ActionKind, Value};
use autoscale::settings::Layers;
use autoscale::simulate::{Scenario, Timeline, play};

use crate::support::builder::*;

/// Twelve pods that need a node each. `least-waste` likes `well` least.
async fn behind(silent: usize, min: u32, more: &str) -> Timeline {
    let mut text = format!(
        "{more}\nworkloads: [{{name: shop, replicas: {{1m: 12}}, requests: {{cpu: 3}}}}]\ngroups:\n"
    );
    for number in 0..silent {
        text += &format!(
            "- {{name: silent-{number:03}, min: {min}, size: 0, max: 20, node: {{cpu: 4, memory: 16Gi}}}}\n"
        );
    }
    text += "- {name: well, max: 20, node: {cpu: 5, memory: 16Gi}}\nfaults:\n";
    for number in 0..silent {
        text += &format!("- {{kind: out-of-stock, group: silent-{number:03}}}\n");
    }
    let scenario = Scenario::parse(&text, "test").unwrap();
    play(&scenario, &scenario.settings(Layers::default()).unwrap()).await
}

fn longest_wait_minutes(timeline: &Timeline) -> i64 {
    assert_eq!(timeline.minutes.last().unwrap().pending_pods, 0);
    timeline.summary.longest_wait_seconds / 60
}

#[tokio::test]
async fn pods_get_past_silent_groups_with_one_trial_node_in_each_which_is_then_taken_back() {
    for (silent, minutes) in [(1, 17), (3, 19), (13, 34), (20, 34), (40, 49)] {
        let timeline = behind(silent, 0, "duration: 70m").await;
        assert_eq!(longest_wait_minutes(&timeline), minutes, "behind {silent}");

        let mut sizes = std::collections::BTreeMap::new();
        for (minute, action) in timeline
            .minutes
            .iter()
            .flat_map(|it| it.actions.iter().map(|action| (it.minute, action)))
        {
            let (Target::Group(group), Value::Size(size)) = (&action.target, &action.after) else {
                continue;
            };
            let is_trial = minute > 1 && group != "well" && action.kind == ActionKind::ScaleUp;
            assert!(!is_trial || *size == 1, "{action:?}");
            sizes.insert(group.as_str(), *size);
        }
        sizes.retain(|_, size| *size > 0);
        assert_eq!(sizes, [("well", 12)].into());
    }
}

#[tokio::test]
async fn silent_groups_that_keep_refilling_their_minimum_hold_no_pod() {
    let timeline =
        behind(3, 5, "duration: 60m\nsettings: {enforce-node-group-min-size: true}").await;
    assert!(longest_wait_minutes(&timeline) <= 25);
}

#[test]
fn every_group_gets_its_turn_though_a_limit_allows_one_trial_at_a_time() {
    let mut cluster = SnapshotBuilder::new();
    let names: Vec<String> = (10..26).map(|number| format!("g{number}")).collect();
    for name in &names {
        cluster.add_group(name, 0, SMALL);
    }
    cluster.pending(1, pod("web", "cpu=3"));
    let mut tried = Vec::new();
    while tried.len() <= names.len() {
        tried.extend(
            cluster.pass("max-nodes-total: 1").growth().strip_suffix(" +1").map(str::to_owned),
        );
        cluster.wait(4);
    }
    assert_eq!(tried, [&names[..], &names[..1]].concat());
}

#[test]
fn a_group_that_fails_aloud_starts_no_trials() {
    let mut cluster = SnapshotBuilder::new();
    for name in ["a", "b", "c"] {
        cluster.add_group(name, 0, SMALL);
    }
    cluster.pending(3, pod("web", "cpu=3"));
    for (code, growth) in [("QuotaExceeded", "b +3"), (Backoff::TIMEOUT, "b +1, c +1")] {
        let backoff = Backoff {
            failed_at: cluster.ago(1),
            length: Span::minutes(5),
            code: code.into(),
            message: "".into(),
        };
        cluster.store("a", "backoff", backoff);
        let verdict = cluster.plan("");
        assert_eq!(
            (verdict.growth().as_str(), verdict.group("b").trial),
            (growth, code == Backoff::TIMEOUT)
        );
        assert!(verdict.0.pods.iter().all(|pods| pods.is_served()));
    }
}

#[tokio::test]
async fn groups_with_stock_for_only_their_trial_node_cost_one_more_timeout_in_all() {
    let mut text =
        "duration: 45m\nworkloads: [{name: shop, replicas: {1m: 12}, requests: {cpu: 3}}]\ngroups:\n".to_owned();
    let mut faults = "faults:\n".to_owned();
    for number in 0..4 {
        text += &format!("- {{name: scarce-{number}, max: 20, node: {{cpu: 4, memory: 16Gi}}}}\n");
        faults += &format!("- {{kind: out-of-stock, group: scarce-{number}, nodes: 1}}\n");
    }
    text += "- {name: well, max: 20, node: {cpu: 5, memory: 16Gi}}\n";
    let scenario = Scenario::parse(&(text + &faults), "test").unwrap();
    let timeline = play(&scenario, &scenario.settings(Layers::default()).unwrap()).await;
    assert_eq!(longest_wait_minutes(&timeline), 36);
}
