//! `--watch` and `-o jsonl` on the command line, with no cluster.

use serde_json::Value;

use crate::support::commands::{DUMP, MANIFEST, PLAN, json, run, text};
use crate::support::{binary, finish};

#[test]
fn it_is_refused_where_there_is_nothing_to_watch() {
    for (words, cause) in [
        ("status --watch=1m".to_owned(), "status runs once"),
        ("--watch=1m unstick".to_owned(), "unstick runs once"),
        (format!("apply {PLAN} --watch=1m"), "apply runs once"),
        (format!("--from {DUMP} --watch=1m"), "nothing to watch"),
        (format!("--with {MANIFEST} --watch=1m"), "nothing to watch"),
        ("--watch".to_owned(), "--watch=DURATION"),
        ("--watch=-1s".to_owned(), "from 0s to 24h"),
        ("--watch=25h".to_owned(), "from 0s to 24h"),
    ] {
        let message = run(&words, "").refusal();
        assert!(message.contains(cause), "{words}: {message}");
    }
}

#[test]
fn as_a_variable_it_leaves_other_commands_alone() {
    for words in [&["status", "--from", DUMP][..], &["--from", DUMP]] {
        let outcome = finish(binary().env("AUTOSCALE_WATCH", "1h").args(words), "");
        assert_eq!(outcome.stdout, text(&words.join(" "), ""));
    }
}

#[test]
fn with_no_server_it_prints_its_one_pass_and_fails() {
    // Nothing listens on a port that has just been given back.
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let outcome = run(&format!("--kubernetes=http://{address} --watch=2s -o jsonl"), "");
    assert_eq!(outcome.code, Some(1));
    assert_eq!(serde_json::from_str::<Value>(&outcome.stdout).unwrap()["status"], "failed");
}

#[test]
fn jsonl_is_the_same_document_on_one_line() {
    for words in [format!("--from {DUMP}"), format!("status --from {DUMP}")] {
        let line = text(&format!("{words} -o jsonl"), "");
        assert_eq!(line.find('\n'), Some(line.len() - 1));
        assert_eq!(serde_json::from_str::<Value>(&line).unwrap(), json(&words, ""));
    }
}

const SCENARIO: &str = "
duration: 10m
groups: [{name: web, max: 5, boot-time: 89s, node: {cpu: 4, memory: 16Gi}}]
workloads: [{name: shop, replicas: {30s: 2}, requests: {cpu: 3}}]
";

#[test]
fn simulate_serves_a_pod_at_once_while_a_job_watches() {
    let wait = |flags: &str, more: &str| {
        let timeline = json(&format!("simulate - {flags}"), format!("{SCENARIO}{more}"));
        timeline["summary"]["longestWaitSeconds"].as_u64().unwrap()
    };
    assert_eq!(wait("", ""), 120);
    assert_eq!(wait("--watch=55s", ""), 90);
    assert_eq!(wait("", "settings: {watch: 55s}"), 90);
    assert_eq!(wait("--watch=20s", ""), 120);
    assert_eq!(wait("--watch=55s", "faults: [{kind: missed-passes, from: 20s, until: 1m}]"), 120);
}

#[test]
fn simulate_ends_a_drain_early_for_a_new_pod() {
    // The first pass evicts a pod at 5 s, and would wait for it beyond the new pod's arrival.
    let scenario = "
duration: 3m
settings: {scale-down-unneeded-time: 0s, watch: 55s}
groups:
  - {name: idle, size: 2, max: 2, node: {cpu: 4, memory: 16Gi}}
  - {name: big, max: 1, boot-time: 61s, node: {cpu: 16, memory: 16Gi}}
workloads:
  - {name: slow, replicas: 2, requests: {cpu: 100m}, stop-time: 30s}
  - {name: shop, replicas: {8s: 1}, requests: {cpu: 10}}
";
    assert_eq!(json("simulate -", scenario)["summary"]["longestWaitSeconds"], 62);
}
