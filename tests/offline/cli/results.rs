//! Detailed exit codes, and the settings that a dry run lists.

use serde_json::{Value, json};

use super::bad_config_map::dump_with;
use crate::support::builder::{SMALL, SnapshotBuilder};
use crate::support::commands::{SNAPSHOT, each, fixture, json, run, text};
use autoscale::report::{ActionKind, Report};

/// A snapshot with one group, no pod and no node that may go.
fn calm_snapshot() -> String {
    let mut recording = fixture(SNAPSHOT);
    recording["clusterSettings"] = json!({});
    recording["settings"] = json!({"scale-down-enabled": "false"});
    recording["installation"] = json!({});
    let snapshot = &mut recording["snapshot"];
    snapshot["workloads"]["pods"] = json!([]);
    let inventory = &mut snapshot["inventory"];
    inventory["unreadable"] = json!([]);
    let groups = inventory["groups"].as_array_mut().unwrap();
    groups.retain(|group| group["id"].as_str().unwrap().ends_with("web"));
    // Its nodes have arrived, and that is all that there is to note.
    groups[0]["state"] =
        json!({"valid": {"scaleUp": {"from": 2, "to": 3, "at": "2026-03-02T07:30:00Z"}}});
    for node in snapshot["nodes"].as_array_mut().unwrap() {
        node.as_object_mut().unwrap().retain(|key, _| key != "state" && key != "taints");
    }
    recording.to_string()
}

#[test]
fn bookkeeping_alone_is_no_change() {
    let outcome = run("--from - --detailed-exit-code -o json", calm_snapshot());
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(each(&report["actions"], "kind"), ["remember"]);
    assert_eq!(outcome.code, Some(0));
    // A pipeline that skipped a timer would never get to remove its node.
    let timers = run("--from - --detailed-exit-code --scale-down-enabled", calm_snapshot());
    assert!(timers.code == Some(3) && timers.stdout.contains("mark-unneeded"), "{}", timers.stdout);
}

#[test]
fn a_workload_that_cannot_be_placed_is_a_problem() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("snapshot.json");
    std::fs::write(&path, calm_snapshot()).unwrap();
    let code = |words: &str, cpu: &str, replicas: u32| {
        let containers = json!([{"name": "a", "resources": {"requests": {"cpu": cpu}}}]);
        let spec = json!({"replicas": replicas, "template": {"spec": {"containers": containers}}});
        let app = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec});
        run(&format!("{words} --from {} --with -", path.display()), app.to_string()).code
    };
    const DETAILED: &str = "--detailed-exit-code";
    assert_eq!(code(DETAILED, "1", 1), Some(0));
    assert_eq!(code(DETAILED, "3", 4), Some(3));
    assert_eq!(code(DETAILED, "64", 1), Some(4));
    // The group grows to its maximum, and that is not enough.
    assert_eq!(code(DETAILED, "3", 40), Some(4));
    assert_eq!(code("status --detailed-exit-code", "64", 1), Some(4));
    assert_eq!(code("", "64", 1), Some(0));
}

#[test]
fn only_settings_that_differ_from_the_clusters_are_listed() {
    let dump = dump_with("scale-down-unneeded-time: 5m\nmax-nodes-total: 9");
    let same = "--scale-down-unneeded-time=300s --expander=least-waste";
    assert!(!text(&format!("--from - {same}"), &dump).contains("Settings that differ"));

    let flags = format!("--from - {same} --max-nodes-total=0");
    let snapshot = text(&format!("snapshot {flags}"), &dump);
    for (words, input) in [(flags.as_str(), &dump), ("--from -", &snapshot)] {
        let basis = &json(words, input)["basis"];
        assert_eq!(basis["differingSettings"], json!({"max-nodes-total": "0"}));
        // `apply` still gets all three, whatever becomes of the ConfigMap.
        assert_eq!(basis["settings"].as_object().unwrap().len(), 3);
        assert!(
            text(words, input)
                .contains("Settings that differ from the cluster's\n  max-nodes-total  0\n\n")
        );
    }
}

#[test]
fn the_timer_of_a_move_is_a_change() {
    let mut cluster = SnapshotBuilder::new();
    for (name, nodes, price) in [("dear", 1, "1"), ("cheap", 0, "0.1")] {
        cluster.add_group(name, nodes, SMALL);
        cluster.price(name, price);
    }
    cluster.fill("dear");
    let report = Report::of_dry_run(cluster.0.now, cluster.plan("replace-nodes: cheaper").0);
    assert!(report.actions.iter().all(|action| action.kind == ActionKind::Remember));
    assert_eq!(report.exit_code(true), 3);
}
