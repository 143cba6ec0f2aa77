//! `--shadow`, where the test plays the other autoscaler.

use serde_json::{Value, json};

use crate::support::capi::group;
use crate::support::cluster::{TestCluster, only_in};
use crate::support::commands::{paste, save};
use crate::support::items;
use crate::support::kube::{CONFIG_MAPS, LEASES, NODES};
use crate::support::run::Run;

pub fn start_shadow(cluster: &TestCluster) {
    cluster.kube.delete(LEASES, "autoscale-shadow");
    cluster.store_settings("shadow: true");
}

/// Fails if the run wrote anything but the shadow's own records.
#[track_caller]
pub fn harmless(run: Run) -> Run {
    for write in run.writes() {
        let name = match write.method.as_str() {
            "POST" => write.json()["metadata"]["name"].as_str().unwrap_or_default().to_owned(),
            _ => write.path.rsplit('/').next().unwrap().to_owned(),
        };
        assert!(
            ["autoscale-shadow", "autoscale-history"].contains(&name.as_str()),
            "{}",
            write.path
        );
    }
    run
}

/// Like `only-other web`.
pub fn differences(entries: &Value) -> Vec<String> {
    let describe = |it: &Value| {
        let group = it["group"].as_str().unwrap().rsplit('/').next().unwrap();
        format!("{} {group}", it["reason"].as_str().unwrap())
    };
    items(entries).iter().map(describe).collect()
}

fn pass(cluster: &TestCluster, minutes_later: u64) -> Value {
    cluster.proxy.advance(minutes_later);
    harmless(cluster.run("").cleanly()).report["shadow"].take()
}

fn resize(cluster: &TestCluster, group: &str, size: u32) {
    cluster.capi.patch(group, json!({ "spec": { "replicas": size } }));
}

#[test]
fn a_shadow_keeps_its_own_timers_and_never_goes_live() {
    let cluster = TestCluster::with_work_to_do(1);
    start_shadow(&cluster);
    cluster.hold_lease("cluster-autoscaler");
    let found = |minutes| differences(&pass(&cluster, minutes)["differences"]);
    assert_eq!(found(0), [""; 0]);
    cluster.kube.delete(LEASES, "cluster-autoscaler");
    assert_eq!(found(3), ["only-autoscale grows"]);
    cluster.scale("shop", 0);
    cluster.await_pods(0, 0);
    assert_eq!(found(8), [""; 0], "the node is due, and the other gets its fair time");
    assert_eq!([found(5), found(1), found(1)], [["only-autoscale shrinks"]; 3]);
    let history = cluster.run("history").report;
    assert_eq!(
        differences(&history["entries"]),
        ["only-autoscale grows", "only-autoscale shrinks"]
    );
    assert_eq!(history["entries"][0]["workloads"][0]["name"], "default/Deployment/shop");

    let metrics = save(&cluster, "shadow.prom", "");
    let text = harmless(cluster.run(&format!("--metrics-file={metrics} -o text"))).stdout;
    assert!(text.starts_with("Shadow: ") && text.contains("2 differences so far"), "{text}");
    let page = std::fs::read_to_string(metrics).unwrap();
    assert!(
        page.contains("autoscale_shadow_differences_total{kind=\"only-autoscale\"} 2\n"),
        "{page}"
    );
    assert!(
        page.lines().all(|line| line.starts_with('#') || line.starts_with("autoscale_shadow_"))
    );

    assert_eq!(found(20), [""; 0], "timers start again after a gap");
    assert_eq!((cluster.capi.size("grows"), cluster.marks("shrinks-1")), (0, vec![]));
}

#[test]
fn a_shadow_judges_what_the_other_did_between_two_passes() {
    let cluster = TestCluster::new();
    for name in ["a", "b"] {
        cluster.capi.add(group(name, 0));
    }
    start_shadow(&cluster);
    pass(&cluster, 0);

    // The pod already runs on its new node when the shadow next looks.
    cluster.deploy("first", 1, "3", only_in("a"));
    resize(&cluster, "a", 1);
    cluster.capi.reconcile();
    cluster.await_pods(1, 0);
    assert_eq!(
        pass(&cluster, 0),
        json!({ "differences": [], "totals": { "agreements": 1, "differences": {} } })
    );

    let found = || differences(&pass(&cluster, 0)["differences"]);
    cluster.deploy("anywhere", 1, "3", json!({}));
    cluster.await_pods(1, 1);
    resize(&cluster, "b", 1);
    assert_eq!(found(), ["other-group b"]);
    cluster.capi.reconcile();
    cluster.scale("first", 2);
    cluster.await_pods(2, 1);
    resize(&cluster, "a", 3);
    assert_eq!(found(), ["other-size a"]);
    resize(&cluster, "b", 2);
    assert_eq!([found(), found()], [vec!["only-other b"], vec![]]);

    let taint =
        json!({ "key": "ToBeDeletedByClusterAutoscaler", "value": "1", "effect": "NoSchedule" });
    cluster.kube.patch(NODES, "a-1", json!({ "spec": { "taints": [taint] } })).unwrap();
    assert_eq!([found(), found()], [vec!["only-other a"], vec![]]);
    let removal = cluster.run("history node/a-1").stdout;
    assert!(removal.contains("would have kept (utilized)"), "{removal}");
}

#[test]
fn under_the_setting_a_watch_changes_nothing_and_other_commands_refuse() {
    let cluster = TestCluster::with_work_to_do(1);
    start_shadow(&cluster);
    let plan = save(&cluster, "plan.json", &cluster.run("--dry-run").cleanly().stdout);
    cluster.capi.patch(
        "shrinks",
        json!({ "metadata": { "annotations": { "autoscale/group-state": "{" } } }),
    );
    for command in [&format!("apply {plan}"), "unstick --yes"] {
        let refused = cluster.run(command).exits(1);
        assert!(refused.stderr.contains("--shadow=false"), "{}", refused.stderr);
        assert_eq!(refused.writes().len(), 0);
    }

    // As the admin, since only the watch component lets the service account watch.
    let script = "autoscale --watch=20s -o jsonl & until kubectl -n kube-system get cm autoscale-shadow >&2; do sleep 0.2; done
                  kubectl scale deployment shop --replicas=2 >&2; wait $!";
    let watched = paste(&cluster, &script.into()).stdout;
    let last: Value = watched.lines().last().unwrap().parse().unwrap();
    assert!(watched.lines().count() > 1 && last["shadow"].is_object(), "{watched}");
    assert_eq!((&last["actions"][0]["after"], cluster.capi.size("grows")), (&json!(2), 0));

    let damage = json!({ "binaryData": { "shadow.json.gz": "AAAA" } });
    cluster.kube.patch(CONFIG_MAPS, "autoscale-shadow", damage).unwrap();
    assert_eq!(harmless(cluster.run("")).errors(), ["state-damaged cluster"]);
    harmless(cluster.run("").cleanly());
}
