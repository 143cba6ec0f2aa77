//! What scripts rely on: dry runs, exit codes, sources of settings, the two Leases, and refusals.

use serde_json::json;

use crate::support::capi::group;
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::control_plane::GUEST_TOKEN;
use crate::support::kube::{CONFIG_MAPS, LEASES};
use crate::support::run::Running;

#[test]
fn a_dry_run_writes_nothing_and_prints_what_the_pass_then_does() {
    let cluster = TestCluster::with_work_to_do(1);
    let dry = cluster.run(&format!("{AT_ONCE} --dry-run --detailed-exit-code")).exits(3);
    assert_eq!(dry.writes().len(), 0);
    assert_eq!(
        dry.actions(),
        ["scale-up grows 0->1", "drain-node shrinks-1", "remove-nodes shrinks 1->0"]
    );

    let done: Vec<String> = dry.actions().iter().map(|action| format!("{action} done")).collect();
    assert_eq!(cluster.run(AT_ONCE).cleanly().actions(), done);
    cluster.run("--dry-run --detailed-exit-code").exits(0);
}

#[test]
fn text_and_yaml_tell_the_same_plan() {
    let cluster = TestCluster::with_work_to_do(1);
    let yaml: serde_json::Value =
        serde_saphyr::from_str(&cluster.run("--dry-run -o yaml").exits(0).stdout).unwrap();
    assert_eq!(yaml["actions"], cluster.run("--dry-run").report["actions"]);

    let text = cluster.run("--dry-run -o text").exits(0).stdout;
    assert!(
        text.contains("MachineDeployment/default/grows")
            && text.contains("1 more node for 1 pending pod"),
        "{text}"
    );
    assert!(!text.contains('\x1b'), "a pipe gets no colour");
}

#[test]
fn flags_outrank_variables_which_outrank_the_file_which_outranks_the_config_map() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 0));
    cluster.deploy("shop", 5, "3", json!({}));
    cluster.await_pods(0, 5);
    cluster.store_settings("max-nodes-total: 1\n");
    let file = cluster.plane.directory.join("settings.yaml");
    std::fs::write(&file, "max-nodes-total: 2\n").unwrap();
    let config = format!("--dry-run --config={}", file.display());
    let with_variable = |flags: &str| {
        cluster.finish(Running::start(cluster.command(flags).env("AUTOSCALE_MAX_NODES_TOTAL", "3")))
    };

    assert_eq!(cluster.run("--dry-run").actions(), ["scale-up web 0->1"]);
    assert_eq!(cluster.run(&config).actions(), ["scale-up web 0->2"]);
    assert_eq!(with_variable(&config).actions(), ["scale-up web 0->3"]);
    assert_eq!(
        with_variable(&format!("{config} --max-nodes-total 4")).actions(),
        ["scale-up web 0->4"]
    );
}

#[test]
fn bad_settings_in_the_cluster_end_the_pass_before_any_write() {
    let cluster = TestCluster::with_work_to_do(1);
    for (text, complaint) in [
        ("scale-down-unready-enabld: false", "did you mean scale-down-unready-enabled?"),
        (
            "scale-down-unneeded-time: 10",
            "scale-down-unneeded-time in ConfigMap kube-system/autoscale",
        ),
        ("kubeconfig: /tmp/other", "never taken from the cluster"),
    ] {
        cluster.store_settings(text);
        let run = cluster.run(AT_ONCE).exits(2);
        assert!(run.stderr.contains(complaint), "{}", run.stderr);
        assert_eq!(run.writes().len(), 0);
    }
}

#[test]
fn a_pass_stands_back_for_another_until_its_lease_lapses() {
    let cluster = TestCluster::with_work_to_do(1);
    cluster.hold_lease_for("autoscale", 100);
    let run = cluster.run("").exits(0);
    assert_eq!(
        (&run.report["status"], &run.report["cause"]["reason"]),
        (&json!("stood-back"), &json!("locked"))
    );
    assert_eq!(run.writes().len(), 0);

    cluster.proxy.advance(2);
    assert_eq!(cluster.run("").cleanly().report["status"], "ran");
    assert!(
        cluster.kube.get(LEASES, "autoscale").unwrap()["spec"]["holderIdentity"].is_null(),
        "it is released"
    );
}

#[test]
fn beside_a_live_cluster_autoscaler_only_dry_runs_and_the_override_work() {
    let cluster = TestCluster::with_work_to_do(1);
    cluster.hold_lease("cluster-autoscaler");
    let run = cluster.run("").exits(0);
    assert_eq!(run.writes().len(), 0);
    assert!(
        run.report["cause"]["message"].as_str().unwrap().contains("--ignore-cluster-autoscaler")
    );

    assert_eq!(cluster.run("--dry-run").cleanly().actions()[0], "scale-up grows 0->1");
    assert_eq!(
        cluster.run("--ignore-cluster-autoscaler").cleanly().actions()[0],
        "scale-up grows 0->1 done"
    );
}

#[test]
fn after_a_long_gap_between_passes_timers_start_again() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 1));
    cluster.run("").cleanly();
    cluster.proxy.advance(16);
    assert_eq!(cluster.run("").cleanly().node_reason("web-1"), "unneeded");
    cluster.proxy.advance(10);
    assert_eq!(cluster.run("").cleanly().node_reason("web-1"), "empty");
}

#[test]
fn refused_credentials_and_permissions_get_one_message_with_the_remedy() {
    let cluster = TestCluster::with_work_to_do(1);
    for (token, complaint) in [
        (GUEST_TOKEN, "grant that permission"),
        ("expired-token", "the credentials are wrong or have expired"),
    ] {
        let path = cluster.plane.kubeconfig("other", &cluster.plane.url, token);
        let run = cluster.run(&format!("-o text --kubeconfig={}", path.display())).exits(1);
        assert_eq!((run.stdout.as_str(), run.stderr.lines().count()), ("", 1), "{}", run.stderr);
        assert!(run.stderr.contains(complaint) && !run.stderr.contains(token), "{}", run.stderr);
    }
}

#[test]
fn a_list_that_is_refused_allows_growth_and_no_removal() {
    let cluster = TestCluster::with_work_to_do(1);
    cluster.proxy.refuse("GET", "/poddisruptionbudgets", 403);

    let run = cluster.run(AT_ONCE).exits(0);
    assert_eq!(
        (run.actions(), run.errors()),
        (vec!["scale-up grows 0->1 done".into()], vec!["incomplete-view cluster".into()])
    );
}

#[test]
fn the_priority_config_map_is_read_under_the_shipped_rules() {
    let cluster = TestCluster::new();
    for group in [group("a", 0), group("spot", 0)] {
        cluster.capi.add(group);
    }
    let priorities = json!({ "priorities": "10:\n  - .*\n50:\n  - spot\n" });
    cluster.kube.create(
        CONFIG_MAPS,
        json!({ "metadata": { "name": "cluster-autoscaler-priority-expander" }, "data": priorities }),
    );
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);

    assert_eq!(
        cluster.run("--expander=priority,least-waste").cleanly().actions(),
        ["scale-up spot 0->1 done"]
    );
}
