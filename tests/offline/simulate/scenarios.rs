//! Each file in `tests/scenarios` is played by the binary and compared with the `.snap` beside it.
//! `INSTA_UPDATE=always` rewrites those.

use std::fs;

use autoscale::settings::Layers;
use autoscale::simulate::{Scenario, play};
use serde_json::Value;

use crate::support::autoscale;

fn assert_golden(name: &str, text: String) {
    insta::with_settings!({ snapshot_path => "../../scenarios", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text);
    });
}

#[test]
fn the_tour_plays_as_recorded() {
    assert_golden("tour", autoscale(&["simulate"], "").stdout());
}

#[test]
fn each_scenario_plays_as_recorded() {
    let paths = fs::read_dir("tests/scenarios").unwrap().map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "yaml")) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        assert_golden(name, autoscale(&["simulate", path.to_str().unwrap()], "").stdout());
    }
}

const SMALL: &str = "
duration: 10m
groups: [{name: web, max: 5, boot-time: 90s, node: {cpu: 4, memory: 16Gi}, options: {hourly-price: 6}}]
workloads: [{name: shop, replicas: {30s: 2}, requests: {cpu: 3}}]
";

fn summary(scenario: &str) -> Value {
    serde_json::from_str::<Value>(&autoscale(&["simulate", "-", "-o", "json"], scenario).stdout())
        .unwrap()["summary"]
        .take()
}

#[test]
fn the_summary_adds_up() {
    // The pods wait 30 s for the pass and 90 s for the two nodes, which then run until the tenth
    // minute.
    let expected = serde_json::json!({
        "pods": 2, "podsThatWaited": 2, "meanWaitSeconds": 120.0, "longestWaitSeconds": 120, "nodeHours": 0.3, "cost": 1.8,
        "finalHourlyCost": 12.0, "evictions": 0, "outages": 0, "moves": 0, "hourlySaving": 0.0,
    });
    assert_eq!(summary(SMALL), expected);
    assert_eq!(summary(&format!("{SMALL}pass-interval: 10s"))["longestWaitSeconds"], 90);
}

#[test]
fn a_bad_scenario_is_refused_with_its_cause() {
    for (from, to, cause) in [
        ("duration: 10m", "duraton: 10m", "did you mean duration?"),
        ("duration: 10m", "duration: 10", "like 90s"),
        ("duration: 10m", "duration: 10m\nversion: 2", "upgrade autoscale"),
        ("duration: 10m", "duration: 10m\npass-interval: 15s", "multiple of 10s"),
        ("duration: 10m", "duration: 10m\nstart: Monday", "is not a time"),
        (
            "duration: 10m",
            "duration: 10m\nfaults: [{kind: unreadable, group: wbe}]",
            "did you mean web?",
        ),
        ("duration: 10m", "duration: 10m\nsettings: {expnder: price}", "did you mean expander?"),
        ("max: 5", "max: 5, min: 6", "min 6 is above max 5"),
        ("memory: 16Gi", "memory: 16GB", "16GB"),
        ("hourly-price: 6", "hourly-price: -6", "is not a price"),
        ("hourly-price: 6", "scale-down-utilization-threshold: 50", "from 0 to 1"),
    ] {
        let message = autoscale(&["simulate", "-"], SMALL.replace(from, to)).refusal();
        assert!(message.contains(cause), "{to}: {message}");
    }
}

#[tokio::test]
async fn the_working_day_gives_the_published_figures() {
    let day = fs::read_to_string("docs/examples/working-day.yaml").unwrap();
    let variant = |dropped: &[&str], more: &str| {
        let lines = day
            .lines()
            .filter(|line| !dropped.iter().any(|key| line.trim_start().starts_with(key)));
        format!("{}\n{more}", lines.collect::<Vec<_>>().join("\n"))
    };
    let mut table =
        "\n| | Pods that waited | Mean wait | Longest wait | Node-hours |\n|---|---|---|---|---|\n"
            .to_owned();
    for (name, text) in [
        ("A pass every 10 s", variant(&["headroom:", "schedules:"], "pass-interval: 10s")),
        ("A pass every minute", variant(&["headroom:", "schedules:"], "")),
        ("with the schedule", variant(&["headroom:"], "")),
        ("with the headroom", variant(&["schedules:"], "")),
        ("with both", variant(&[], "")),
    ] {
        let scenario = Scenario::parse(&text, name).unwrap();
        let summary = play(&scenario, &scenario.settings(Layers::default()).unwrap()).await.summary;
        table += &format!(
            "| {name} | {} of {} | {:.0} s | {} s | {:.0} |\n",
            summary.pods_that_waited,
            summary.pods,
            summary.mean_wait_seconds,
            summary.longest_wait_seconds,
            summary.node_hours
        );
    }
    crate::repository::docs::check_blocks("docs/capacity.md", &[("working day", table + "\n")]);
}

#[test]
fn a_version_1_scenario_opens_whole() {
    let timeline = autoscale(&["simulate", "tests/fixtures/formats/scenario-v1.yaml"], "").stdout();
    for part in [
        "Every key",
        "A remark",
        "min 3, max 4, headroom 1 node, no drains",
        "scale-up batch 0 -> ",
        "no pass runs",
    ] {
        assert!(timeline.contains(part), "{part} is not in {timeline}");
    }
}
