//! `unstick` on each kind of freeze, beside a live Cluster Autoscaler.

use serde_json::{Value, json};

use crate::support::capi::{GROUP_STATE, Group, Kind, group};
use crate::support::commands::{findings, paste};
use crate::support::kube::{LEASES, NODES};
use crate::support::run::Run;
use crate::support::stage::{AT_ONCE, Stage, only_in, pod};
use crate::support::{items, merged};

const CRON_JOBS: &str = "/apis/batch/v1/namespaces/kube-system/cronjobs";
const JOBS: &str = "/apis/batch/v1/namespaces/kube-system/jobs";

/// Also checks what holds for every freeze: the dry run foretells the repairs, each leaves an Event,
/// no pod is evicted, no node goes, and nothing is repaired twice.
#[track_caller]
fn unstick(stage: &Stage, expected: &[&str]) -> Run {
    stage.hold_lease("cluster-autoscaler");
    let nodes = stage.node_names();
    let repairs = |run: &Run| -> Vec<Value> {
        items(&run.report["findings"]).iter().map(|it| it["repair"].clone()).filter(Value::is_string).collect()
    };
    let dry = stage.run("unstick --dry-run").exits(0);
    assert_eq!(dry.writes().len(), 0);

    let run = stage.run("unstick --yes").exits(0);
    assert_eq!(findings(&run.report["findings"]), expected, "{}", run.stdout);
    assert_eq!(repairs(&run), repairs(&dry));
    assert_eq!(stage.events("Unstuck").len(), repairs(&run).len());
    assert!(!run.requests.iter().any(|request| request.method != "GET" && request.path.contains("/pods")));
    assert_eq!(repairs(&stage.run("unstick --dry-run").exits(0)), [""; 0]);

    stage.capi.reconcile();
    assert!(nodes.iter().all(|node| stage.node_names().contains(node)));
    assert_eq!(stage.capi.ledger().killed_pods, [""; 0]);
    run
}

fn deletion_taint(stage: &Stage) -> Value {
    let now = jiff::Timestamp::try_from(stage.proxy.now()).unwrap().as_second().to_string();
    json!([{ "key": "ToBeDeletedByClusterAutoscaler", "value": now, "effect": "NoSchedule" }])
}

#[test]
fn an_unreadable_group_gets_its_command_and_a_healthy_one_serves_the_pods() {
    let stage = Stage::with_work_to_do(2);
    stage.capi.add(group("broken", 1));
    stage.capi.patch("broken", json!({ "spec": { "replicas": null } }));
    stage.proxy.advance(10);

    let run = unstick(&stage, &["critical group-unreadable broken", "critical pending-pods grows done"]);
    stage.await_pods(2, 0);
    let command = run.report["findings"][0]["command"].as_str().unwrap();
    paste(&stage, &command.replace("NUMBER_OF_MACHINES", "1").into());
    assert_eq!(stage.run("unstick --dry-run").report["findings"], json!([]));
}

#[test]
fn a_scale_up_of_ours_that_never_arrived_is_taken_back_and_its_pods_go_elsewhere() {
    let stage = Stage::new();
    [Group { stock: 1, ..group("a", 0) }, group("b", 0)].into_iter().for_each(|group| stage.capi.add(group));
    stage.deploy("shop", 3, "3", json!({}));
    stage.await_pods(0, 3);
    stage.run("").cleanly();
    stage.capi.reconcile();
    stage.await_pods(1, 2);
    stage.proxy.advance(16);

    unstick(&stage, &["critical scale-up-timed-out a done", "critical pending-pods b done"]);
    assert_eq!(stage.capi.ledger().deleted, ["a-2", "a-3"]);
    stage.await_pods(3, 0);
}

/// Cluster Autoscaler asked `a` for two nodes that never come, and left no record of it.
fn foreign_scale_up(kind: Kind) -> Stage {
    let stage = Stage::new();
    [Group { kind, stock: 1, ..group("a", 3) }, group("b", 0)].into_iter().for_each(|group| stage.capi.add(group));
    stage.deploy("shop", 3, "3", json!({}));
    stage.await_pods(1, 2);
    stage
}

#[test]
fn machines_of_a_foreign_scale_up_that_never_joined_are_deleted() {
    let stage = foreign_scale_up(Kind::Deployment);
    unstick(&stage, &["note node-on-its-way a"]);
    stage.proxy.advance(16);

    unstick(&stage, &["critical instances-unregistered a done", "critical pending-pods b done"]);
    assert_eq!(stage.capi.ledger().deleted, ["a-2", "a-3"]);
    stage.await_pods(3, 0);
}

#[test]
fn a_foreign_scale_up_with_no_machine_to_show_for_it_is_dated_by_its_pods() {
    let stage = foreign_scale_up(Kind::PoolWithoutMachines);
    unstick(&stage, &["note node-on-its-way a"]);
    stage.proxy.advance(16);

    unstick(&stage, &["critical scale-up-timed-out a done", "critical pending-pods b done"]);
    assert_eq!((stage.capi.size("a"), stage.capi.size("b")), (1, 2));
}

#[test]
fn the_printed_command_gives_up_on_machines_that_are_still_in_time() {
    let stage = foreign_scale_up(Kind::Deployment);
    let waiting = unstick(&stage, &["note node-on-its-way a"]);
    paste(&stage, &format!("{} --yes", waiting.report["findings"][0]["command"].as_str().unwrap()).into());
    assert_eq!((stage.capi.size("a"), stage.capi.size("b")), (1, 0));
}

#[test]
fn a_machine_that_once_joined_is_left_to_a_person() {
    let stage = Stage::new();
    stage.capi.add(group("web", 2));
    stage.kube.delete(NODES, "web-2");
    stage.run("").cleanly();
    stage.proxy.advance(60);

    let run = unstick(&stage, &["warning instances-unregistered web done", "warning unready-kept web"]);
    assert_eq!(stage.capi.ledger().deleted, [""; 0]);
    assert_eq!(
        run.report["findings"][1]["command"],
        format!("kubectl -n default delete machine {}", stage.capi.machine("web-2"))
    );
}

#[test]
fn a_stranded_taint_is_lifted_once_no_drain_can_be_behind_it_and_a_foreign_cordon_stays() {
    let stage = Stage::new();
    stage.capi.add(group("web", 2));
    stage.kube.patch(NODES, "web-1", json!({ "spec": { "taints": deletion_taint(&stage) } }));
    stage.kube.patch(NODES, "web-2", json!({ "spec": { "taints": deletion_taint(&stage), "unschedulable": true } }));
    unstick(&stage, &["note draining web-1", "note draining web-2"]);
    stage.proxy.advance(13);

    let expected =
        ["warning leftover-mark web-1 done", "warning leftover-mark web-2 done", "warning leftover-mark web-2"];
    let run = unstick(&stage, &expected);
    assert_eq!((stage.marks("web-1"), stage.marks("web-2")), (vec![], vec!["cordon"]));
    paste(&stage, &run.report["findings"][2]["command"]);
    assert_eq!(stage.marks("web-2"), [""; 0]);
}

/// A pass has tainted and cordoned `web-2`, and its one pod cannot be evicted.
fn drain_that_cannot_end() -> Stage {
    let stage = Stage::new();
    stage.capi.add(group("web", 2));
    stage.deploy_on("web-1", "busy", "2500m", json!({}));
    stage.deploy_on("web-2", "small", "100m", json!({}));
    stage.await_pods(2, 0);
    stage.proxy.refuse("POST", "/eviction", 429);
    stage.run(&format!("{AT_ONCE} --timeout=8s")).exits(0);
    stage.proxy.behave();
    assert_eq!(stage.marks("web-2"), ["cordon", "deletion-taint", "state"]);
    stage
}

#[test]
fn a_drain_that_makes_no_progress_is_called_off() {
    let stage = drain_that_cannot_end();
    stage.proxy.advance(3);
    unstick(&stage, &["warning drain-timed-out web-2 done"]);
    assert_eq!(stage.marks("web-2"), [""; 0]);
}

#[test]
fn a_drain_that_no_pass_carries_on_is_called_off() {
    let stage = drain_that_cannot_end();
    stage.proxy.advance(30);
    unstick(&stage, &["warning leftover-mark web-2 done"]);
    assert_eq!(stage.marks("web-2"), [""; 0]);
}

#[test]
fn a_backoff_is_lifted_where_pods_have_no_other_group() {
    let stage = Stage::new();
    stage.capi.add(Group { stock: 0, ..group("web", 0) });
    stage.deploy("shop", 1, "3", only_in("web"));
    stage.await_pods(0, 1);
    stage.run("").cleanly();
    stage.capi.reconcile();
    stage.proxy.advance(16);
    assert_eq!(stage.run("").actions(), ["undo-scale-up web 1->0 done"]);
    stage.capi.reconcile();
    stage.capi.set_stock("web", 1);

    unstick(&stage, &["critical pending-pods web done", "warning backoff web done"]);
    stage.await_pods(1, 0);
}

#[test]
fn the_lock_of_a_dead_pass_is_freed() {
    let stage = Stage::new();
    stage.capi.add(group("web", 0));
    stage.hold_lease("autoscale");
    unstick(&stage, &[]);
    stage.proxy.advance(3);
    assert_eq!(stage.run("--ignore-cluster-autoscaler").report["cause"]["reason"], "locked");

    unstick(&stage, &["critical lock-holder-dead cluster done"]);
    assert_eq!(stage.run("--ignore-cluster-autoscaler").report["status"], "ran");
}

#[test]
fn damaged_state_is_rebuilt_and_newer_state_is_left_alone() {
    let stage = Stage::new();
    [group("web", 1), group("newer", 0)].into_iter().for_each(|group| stage.capi.add(group));
    stage.run("").cleanly();
    stage.capi.annotate("web", GROUP_STATE, "{oops");
    stage.capi.annotate("newer", GROUP_STATE, r#"{"version":99}"#);
    stage.kube.annotate(NODES, "web-1", "autoscale/node-state", "[]");
    stage.kube.annotate(LEASES, "autoscale", "autoscale/last-pass", "?");

    let damaged = ["cluster", "web", "web-1"].map(|name| format!("warning state-damaged {name} done"));
    unstick(&stage, &["critical state-too-new newer", &damaged[0], &damaged[1], &damaged[2]]);
    assert_eq!(stage.capi.state("newer"), json!({ "version": 99 }));
    assert_eq!(stage.run("--ignore-cluster-autoscaler").errors(), ["state-too-new newer"]);
}

#[test]
fn a_suspended_and_wedged_cron_job_is_mended_with_the_rights_of_the_unstick_job() {
    let stage = Stage::new();
    stage.capi.add(group("web", 0));
    let cron = stage.kube.patch(CRON_JOBS, "autoscale", json!({ "spec": { "suspend": true } })).unwrap();
    let owner =
        json!({ "apiVersion": "batch/v1", "kind": "CronJob", "name": "autoscale", "uid": cron["metadata"]["uid"] });
    let template = merged(pod("job", ""), json!({ "spec": { "restartPolicy": "Never" } }));
    for (name, owners) in [("autoscale-1", json!([owner])), ("stranger", json!([]))] {
        let spec = json!({ "suspend": true, "template": template });
        stage.kube.create(JOBS, json!({ "metadata": { "name": name, "ownerReferences": owners }, "spec": spec }));
    }
    stage.proxy.advance(6);

    let refused = stage.run("unstick --yes").exits(1);
    let first = &refused.report["findings"][0];
    assert_eq!((&first["result"]["status"], stage.events("UnstickFailed").len()), (&json!("failed"), 2));
    assert!(first["command"].as_str().unwrap().starts_with("kubectl -n kube-system patch cronjob autoscale"));

    stage.plane.kubectl(&["apply", "--filename", "jobs/unstick/rbac.yaml"]);
    let as_job = "--as=system:serviceaccount:kube-system:autoscale";
    paste(&stage, &format!("until kubectl {as_job} -n kube-system auth can-i delete jobs; do :; done").into());
    unstick(&stage, &["critical cron-job-wedged cluster done", "note cron-job-suspended cluster"]);
    stage.kube.delete(LEASES, "cluster-autoscaler");
    let alone = stage.run("unstick --yes").exits(0);
    assert_eq!(findings(&alone.report["findings"]), ["critical cron-job-suspended cluster done"]);
    stage.plane.kubectl(&["delete", "--filename", "jobs/unstick/rbac.yaml"]);
    assert_eq!(stage.kube.get(CRON_JOBS, "autoscale").unwrap()["spec"]["suspend"], false);
    assert_eq!(stage.kube.list(JOBS).iter().map(crate::support::name).collect::<Vec<_>>(), ["stranger"]);
}
