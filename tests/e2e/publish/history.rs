//! What passes record, and what `history` makes of it.

use serde_json::{Value, json};

use crate::support::capi::{Group, group};
use crate::support::cluster::{AT_ONCE, TestCluster, only_in};
use crate::support::commands::save;
use crate::support::items;
use crate::support::kube::CONFIG_MAPS;
use crate::support::proxy::Fault;

const HISTORY: &str = "autoscale-history";

/// Like `scale-up pending-pods`.
fn entries(cluster: &TestCluster, flags: &str) -> Vec<String> {
    let history = cluster.run(&format!("history {flags}")).exits(0);
    assert_eq!(history.writes().len(), 0);
    let describe = |it: &Value| format!("{} {}", it["kind"], it["reason"]).replace('"', "");
    items(&history.report["entries"]).iter().map(describe).collect()
}

#[test]
fn the_history_says_what_was_done_for_whom_and_at_what_cost() {
    let cluster = TestCluster::with_work_to_do(2);
    let missing = cluster.run("history").exits(0).report;
    assert!(missing["warnings"][0].as_str().unwrap().contains("does not exist"), "{missing}");
    cluster.store_settings("groups: [{match: grows, hourly-price: 0.25}]");
    let metrics = save(&cluster, "history.prom", "");
    cluster.run(&format!("--metrics-file={metrics}")).cleanly();
    assert!(
        std::fs::read_to_string(metrics).unwrap().contains("\nautoscale_history_entries_total 1\n")
    );
    cluster.capi.reconcile();
    cluster.await_pods(2, 0);
    cluster.proxy.advance(120);
    cluster.run(AT_ONCE).cleanly();
    cluster.capi.reconcile();

    assert_eq!(
        entries(&cluster, "--since 12h"),
        ["scale-up pending-pods", "drain-node empty", "remove-nodes empty"]
    );
    for flags in ["--since 1h", "node/shrinks-1", "group shrinks --since 7d"] {
        assert_eq!(entries(&cluster, flags), ["drain-node empty", "remove-nodes empty"], "{flags}");
    }
    assert_eq!(entries(&cluster, "--until 1h"), ["scale-up pending-pods"]);
    let history = cluster.run("history").report;
    let [up, _, down] = items(&history["entries"]) else { panic!("{history}") };
    assert_eq!(up["workloads"], json!([{ "name": "default/Deployment/shop", "pods": 2 }]));
    assert_eq!(up["resize"], json!({ "before": 0, "after": 2, "hourlyCostChange": 0.5 }));
    assert_eq!(down["resize"], json!({ "before": 1, "after": 0, "hourlyCostChange": null }));

    let idle = cluster.run("").cleanly();
    assert!(!idle.requests.iter().any(|request| request.path.contains(HISTORY)));
    cluster.store_settings("no-such-setting: 1");
    assert_eq!(entries(&cluster, "").len(), 3);
    for (flags, cause) in [
        ("--since soon", "like 12h"),
        ("--since 1h --until 2h", "later than"),
        ("pod/a", "group/NAME"),
    ] {
        let refused = cluster.run(&format!("history {flags}")).exits(2);
        assert!(refused.stderr.contains(cause), "{}", refused.stderr);
    }
}

#[test]
fn timeouts_are_recorded_and_what_lasts_is_recorded_once_an_hour() {
    let cluster = TestCluster::new();
    cluster.capi.add(Group { stock: 0, ..group("web", 0) });
    cluster.deploy("shop", 1, "3", only_in("web"));
    cluster.await_pods(0, 1);
    cluster.run("").cleanly();
    cluster.capi.reconcile();
    cluster.proxy.advance(16);
    cluster.run("").exits(0);
    let recorded = entries(&cluster, "group/web");
    assert_eq!(
        recorded,
        ["scale-up pending-pods", "failure scale-up-timed-out", "undo-scale-up scale-up-timed-out"]
    );
    assert_eq!(entries(&cluster, "").last().unwrap(), "unserved no-group-fits");

    cluster.proxy.refuse("GET", "/pods", 403);
    let writes = [1, 1, 1, 60].map(|minutes| {
        cluster.proxy.advance(minutes);
        cluster.run("").exits(1).requests.iter().filter(|it| it.path.contains(HISTORY)).count()
    });
    assert_eq!(writes, [2, 0, 0, 2]);
    assert_eq!(entries(&cluster, "").last().unwrap(), "failure pass-failed");
}

#[test]
fn a_history_that_is_forbidden_damaged_or_newer_changes_no_result() {
    let cluster = TestCluster::with_work_to_do(1);
    let mut size = 0;
    let mut scale_up = || {
        size += 1;
        cluster.scale("shop", size);
        cluster.await_pods(0, size as usize);
        let run = cluster.run("--detailed-exit-code").exits(3);
        assert_eq!((run.errors().len(), cluster.capi.size("grows")), (0, size.into()));
        run.stderr
    };
    cluster.proxy.intercept(|request| request.path.contains(HISTORY).then_some(Fault::Refuse(403)));
    assert!(scale_up().contains("the history misses entries"));
    cluster.proxy.stop_intercepting();

    let today = format!("{}.jsonl.gz", jiff::Timestamp::now().strftime("%Y-%m-%d"));
    let metadata = json!({ "name": HISTORY, "annotations": { "autoscale/history": "{" } });
    cluster
        .kube
        .create(CONFIG_MAPS, json!({ "metadata": metadata, "binaryData": { today: "AAAA" } }));
    scale_up();
    assert_eq!(entries(&cluster, ""), ["scale-up pending-pods"]);

    cluster.kube.annotate(CONFIG_MAPS, HISTORY, "autoscale/history", r#"{"version":2}"#);
    let newer = cluster.kube.get(CONFIG_MAPS, HISTORY);
    assert!(scale_up().contains("format version 2"));
    assert_eq!(cluster.kube.get(CONFIG_MAPS, HISTORY), newer);
    assert!(cluster.run("history").exits(1).stderr.contains("upgrade autoscale"));
}
