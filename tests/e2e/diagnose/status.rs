//! `status`, and the rights that the looking commands need.

use serde_json::json;

use crate::support::capi::group;
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::commands::{findings, offline, save};
use crate::support::control_plane::GUEST_TOKEN;
use crate::support::wait_until;

#[test]
fn it_follows_a_cluster_through_a_pass() {
    let cluster = TestCluster::with_work_to_do(2);
    cluster.store_settings("groups:\n  - {match: ., hourly-price: 0.5}\n");
    let before = cluster.run(&format!("status {AT_ONCE}")).exits(0);
    assert_eq!((before.writes().len(), &before.report["lastPass"]), (0, &json!(null)));
    assert_eq!(before.report["nextActions"][0]["kind"], "scale-up");

    let pass = cluster.run(AT_ONCE).cleanly();
    let after = cluster.run("status --detailed-exit-code").exits(0).report;
    assert_eq!((&after["lastPass"], &after["cost"]["before"]), (&pass.report["time"], &json!(1.0)));
    assert_eq!(
        (&after["groups"][0]["nodes"]["awaited"], &after["removals"][0]["name"]),
        (&json!(2), &json!("shrinks-1"))
    );
    assert_eq!(after["pendingPods"][0]["reason"], "node-on-its-way");

    cluster.proxy.advance(6);
    let silent = cluster.run("status --detailed-exit-code").exits(4).report;
    assert_eq!(findings(&silent["attention"])[0], "critical no-recent-pass cluster");
}

#[test]
fn the_gravest_comes_first_and_a_snapshot_tells_the_same() {
    let cluster = TestCluster::with_work_to_do(2);
    cluster.capi.add(group("broken", 0));
    cluster.capi.patch("broken", json!({ "spec": { "replicas": null } }));
    cluster.capi.patch("shrinks", json!({ "spec": { "paused": true } }));
    cluster.hold_lease("cluster-autoscaler");

    let live = cluster.run("status").exits(0).report;
    let expected =
        ["critical group-unreadable broken", "warning paused shrinks", "note pending-pods grows"];
    assert_eq!(
        (findings(&live["attention"]), &live["clusterAutoscaler"]),
        (expected.map(String::from).to_vec(), &json!("someone"))
    );
    let file = save(&cluster, "snapshot.json", &cluster.run("snapshot").stdout);
    let replayed = offline(&format!("status --from {file} --node-delete-delay-after-taint=0s"))
        .exits(0)
        .report;
    assert_eq!(
        (&replayed["attention"], &replayed["groups"]),
        (&live["attention"], &live["groups"])
    );
}

#[test]
fn the_read_only_rules_are_enough_to_look_and_no_more() {
    let cluster: TestCluster = TestCluster::with_work_to_do(2);
    let rules = std::fs::read_to_string("jobs/read-only-rbac.yaml").unwrap();
    let rules = save(
        &cluster,
        "reader.yaml",
        &rules.replace("Group, name: autoscale-readers", "User, name: guest"),
    );
    cluster.plane.kubectl(&["apply", "--filename", &rules]);
    let reader = format!(
        "--kubeconfig={}",
        cluster.plane.kubeconfig("guest", &cluster.proxy.url(), GUEST_TOKEN).display()
    );
    let run = |words: &str| cluster.run(&format!("{words} {reader}"));
    wait_until("the rules are in force", || run("--dry-run").errors().is_empty());

    let looks =
        ["--dry-run", "status", "explain node/shrinks-1", "snapshot", "unstick --dry-run"].map(run);
    let pass = run("");
    cluster.plane.kubectl(&["delete", "--filename", &rules]);
    wait_until("the rules are gone", || run("--dry-run").code == Some(1));
    for look in looks.map(|look| look.exits(0)) {
        assert!(
            !look.stdout.contains("forbidden") && look.stderr.is_empty(),
            "{}{}",
            look.stdout,
            look.stderr
        );
    }
    pass.exits(1);
}
