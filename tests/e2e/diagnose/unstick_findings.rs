//! `unstick` on each kind of freeze, beside a live Cluster Autoscaler.

use serde_json::{Value, json};

use crate::support::capi::{GROUP_STATE, Group, Kind, group};
use crate::support::cluster::{AT_ONCE, TestCluster, only_in, pod};
use crate::support::commands::{findings, paste};
use crate::support::kube::{LEASES, NODES};
use crate::support::run::Run;
use crate::support::{items, merged};

const CRON_JOBS: &str = "/apis/batch/v1/namespaces/kube-system/cronjobs";
const JOBS: &str = "/apis/batch/v1/namespaces/kube-system/jobs";

/// Also checks what holds for every freeze: the dry run foretells the repairs, each leaves an
/// Event, no pod is evicted, no node goes, and nothing is repaired twice.
#[track_caller]
fn unstick(cluster: &TestCluster, expected: &[&str]) -> Run {
    cluster.hold_lease("cluster-autoscaler");
    let nodes = cluster.node_names();
    let repairs = |run: &Run| -> Vec<Value> {
        items(&run.report["findings"])
            .iter()
            .map(|it| it["repair"].clone())
            .filter(Value::is_string)
            .collect()
    };
    let dry = cluster.run("unstick --dry-run").exits(0);
    assert_eq!(dry.writes().len(), 0);

    let run = cluster.run("unstick --yes").exits(0);
    assert_eq!(findings(&run.report["findings"]), expected, "{}", run.stdout);
    assert_eq!(repairs(&run), repairs(&dry));
    assert_eq!(cluster.events("Unstuck").len(), repairs(&run).len());
    assert!(
        !run.requests
            .iter()
            .any(|request| request.method != "GET" && request.path.contains("/pods"))
    );
    assert_eq!(repairs(&cluster.run("unstick --dry-run").exits(0)), [""; 0]);

    cluster.capi.reconcile();
    assert!(nodes.iter().all(|node| cluster.node_names().contains(node)));
    assert_eq!(cluster.capi.ledger().killed_pods, [""; 0]);
    run
}

fn deletion_taint(cluster: &TestCluster) -> Value {
    let now = jiff::Timestamp::try_from(cluster.proxy.now()).unwrap().as_second().to_string();
    json!([{ "key": "ToBeDeletedByClusterAutoscaler", "value": now, "effect": "NoSchedule" }])
}

#[test]
fn an_unreadable_group_gets_its_command_and_a_healthy_one_serves_the_pods() {
    let cluster = TestCluster::with_work_to_do(2);
    cluster.capi.add(group("broken", 1));
    cluster.capi.patch("broken", json!({ "spec": { "replicas": null } }));
    cluster.proxy.advance(10);

    let run = unstick(
        &cluster,
        &["critical group-unreadable broken", "critical pending-pods grows done"],
    );
    cluster.await_pods(2, 0);
    let command = run.report["findings"][0]["command"].as_str().unwrap();
    paste(&cluster, &command.replace("NUMBER_OF_MACHINES", "1").into());
    assert_eq!(cluster.run("unstick --dry-run").report["findings"], json!([]));
}

#[test]
fn a_scale_up_of_ours_that_never_arrived_is_taken_back_and_its_pods_go_elsewhere() {
    let cluster = TestCluster::new();
    for group in [Group { stock: 1, ..group("a", 0) }, group("b", 0)] {
        cluster.capi.add(group);
    }
    cluster.deploy("shop", 3, "3", json!({}));
    cluster.await_pods(0, 3);
    cluster.run("").cleanly();
    cluster.capi.reconcile();
    cluster.await_pods(1, 2);
    cluster.proxy.advance(16);

    unstick(&cluster, &["critical scale-up-timed-out a done", "critical pending-pods b done"]);
    assert_eq!(cluster.capi.ledger().deleted, ["a-2", "a-3"]);
    cluster.await_pods(3, 0);
}

/// Cluster Autoscaler asked `a` for two nodes that never come, and left no record of it.
fn foreign_scale_up(kind: Kind) -> TestCluster {
    let cluster = TestCluster::new();
    for group in [Group { kind, stock: 1, ..group("a", 3) }, group("b", 0)] {
        cluster.capi.add(group);
    }
    cluster.deploy("shop", 3, "3", json!({}));
    cluster.await_pods(1, 2);
    cluster
}

#[test]
fn machines_of_a_foreign_scale_up_that_never_joined_are_deleted() {
    let cluster = foreign_scale_up(Kind::Deployment);
    unstick(&cluster, &["note node-on-its-way a"]);
    cluster.proxy.advance(16);

    unstick(&cluster, &["critical instances-unregistered a done", "critical pending-pods b done"]);
    assert_eq!(cluster.capi.ledger().deleted, ["a-2", "a-3"]);
    cluster.await_pods(3, 0);
}

#[test]
fn a_foreign_scale_up_with_no_machine_to_show_for_it_is_dated_by_its_pods() {
    let cluster = foreign_scale_up(Kind::PoolWithoutMachines);
    unstick(&cluster, &["note node-on-its-way a"]);
    cluster.proxy.advance(16);

    unstick(&cluster, &["critical scale-up-timed-out a done", "critical pending-pods b done"]);
    assert_eq!((cluster.capi.size("a"), cluster.capi.size("b")), (1, 2));
}

#[test]
fn the_printed_command_gives_up_on_machines_that_are_still_in_time() {
    let cluster = foreign_scale_up(Kind::Deployment);
    let waiting = unstick(&cluster, &["note node-on-its-way a"]);
    paste(
        &cluster,
        &format!("{} --yes", waiting.report["findings"][0]["command"].as_str().unwrap()).into(),
    );
    assert_eq!((cluster.capi.size("a"), cluster.capi.size("b")), (1, 0));
}

#[test]
fn a_machine_that_once_joined_is_left_to_a_person() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 2));
    cluster.kube.delete(NODES, "web-2");
    cluster.run("").cleanly();
    cluster.proxy.advance(60);

    let run =
        unstick(&cluster, &["warning instances-unregistered web done", "warning unready-kept web"]);
    assert_eq!(cluster.capi.ledger().deleted, [""; 0]);
    assert_eq!(
        run.report["findings"][1]["command"],
        format!("kubectl -n default delete machine {}", cluster.capi.machine("web-2"))
    );
}

#[test]
fn a_stranded_taint_is_lifted_once_no_drain_can_be_behind_it_and_a_foreign_cordon_stays() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 2));
    cluster.kube.patch(NODES, "web-1", json!({ "spec": { "taints": deletion_taint(&cluster) } }));
    cluster.kube.patch(
        NODES,
        "web-2",
        json!({ "spec": { "taints": deletion_taint(&cluster), "unschedulable": true } }),
    );
    unstick(&cluster, &["note draining web-1", "note draining web-2"]);
    cluster.proxy.advance(13);

    let expected = [
        "warning leftover-mark web-1 done",
        "warning leftover-mark web-2 done",
        "warning leftover-mark web-2",
    ];
    let run = unstick(&cluster, &expected);
    assert_eq!((cluster.marks("web-1"), cluster.marks("web-2")), (vec![], vec!["cordon"]));
    paste(&cluster, &run.report["findings"][2]["command"]);
    assert_eq!(cluster.marks("web-2"), [""; 0]);
}

/// A pass has tainted and cordoned `web-2`, and its one pod cannot be evicted.
fn drain_that_cannot_end() -> TestCluster {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 2));
    cluster.deploy_on("web-1", "busy", "2500m", json!({}));
    cluster.deploy_on("web-2", "small", "100m", json!({}));
    cluster.await_pods(2, 0);
    cluster.proxy.refuse("POST", "/eviction", 429);
    cluster.run(&format!("{AT_ONCE} --timeout=8s")).exits(0);
    cluster.proxy.stop_intercepting();
    assert_eq!(cluster.marks("web-2"), ["cordon", "deletion-taint", "state"]);
    cluster
}

#[test]
fn a_drain_that_makes_no_progress_is_called_off() {
    let cluster = drain_that_cannot_end();
    cluster.proxy.advance(3);
    unstick(&cluster, &["warning drain-timed-out web-2 done"]);
    assert_eq!(cluster.marks("web-2"), [""; 0]);
}

#[test]
fn a_drain_that_no_pass_carries_on_is_called_off() {
    let cluster = drain_that_cannot_end();
    cluster.proxy.advance(30);
    unstick(&cluster, &["warning leftover-mark web-2 done"]);
    assert_eq!(cluster.marks("web-2"), [""; 0]);
}

#[test]
fn a_backoff_is_lifted_where_pods_have_no_other_group() {
    let cluster = TestCluster::new();
    cluster.capi.add(Group { stock: 0, ..group("web", 0) });
    cluster.deploy("shop", 1, "3", only_in("web"));
    cluster.await_pods(0, 1);
    cluster.run("").cleanly();
    cluster.capi.reconcile();
    cluster.proxy.advance(16);
    assert_eq!(cluster.run("").actions(), ["undo-scale-up web 1->0 done"]);
    cluster.capi.reconcile();
    cluster.capi.set_stock("web", 1);

    unstick(&cluster, &["critical pending-pods web done", "warning backoff web done"]);
    cluster.await_pods(1, 0);
}

#[test]
fn the_lock_of_a_dead_pass_is_freed() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 0));
    cluster.hold_lease("autoscale");
    unstick(&cluster, &[]);
    cluster.proxy.advance(3);
    assert_eq!(cluster.run("--ignore-cluster-autoscaler").report["cause"]["reason"], "locked");

    unstick(&cluster, &["critical lock-holder-dead cluster done"]);
    assert_eq!(cluster.run("--ignore-cluster-autoscaler").report["status"], "ran");
}

#[test]
fn damaged_state_is_rebuilt_and_newer_state_is_left_alone() {
    let cluster = TestCluster::new();
    for group in [group("web", 1), group("newer", 0)] {
        cluster.capi.add(group);
    }
    cluster.run("").cleanly();
    cluster.capi.annotate("web", GROUP_STATE, "{oops");
    cluster.capi.annotate("newer", GROUP_STATE, r#"{"version":99}"#);
    cluster.kube.annotate(NODES, "web-1", "autoscale/node-state", "[]");
    cluster.kube.annotate(LEASES, "autoscale", "autoscale/last-pass", "?");

    let damaged =
        ["cluster", "web", "web-1"].map(|name| format!("warning state-damaged {name} done"));
    unstick(&cluster, &["critical state-too-new newer", &damaged[0], &damaged[1], &damaged[2]]);
    assert_eq!(cluster.capi.state("newer"), json!({ "version": 99 }));
    assert_eq!(cluster.run("--ignore-cluster-autoscaler").errors(), ["state-too-new newer"]);
}

#[test]
fn a_suspended_and_wedged_cron_job_is_mended_with_the_rights_of_the_unstick_job() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 0));
    let cron =
        cluster.kube.patch(CRON_JOBS, "autoscale", json!({ "spec": { "suspend": true } })).unwrap();
    let owner = json!({ "apiVersion": "batch/v1", "kind": "CronJob", "name": "autoscale", "uid": cron["metadata"]["uid"] });
    let template = merged(pod("job", ""), json!({ "spec": { "restartPolicy": "Never" } }));
    for (name, owners) in [("autoscale-1", json!([owner])), ("stranger", json!([]))] {
        let spec = json!({ "suspend": true, "template": template });
        cluster.kube.create(
            JOBS,
            json!({ "metadata": { "name": name, "ownerReferences": owners }, "spec": spec }),
        );
    }
    cluster.proxy.advance(6);

    let refused = cluster.run("unstick --yes").exits(1);
    let first = &refused.report["findings"][0];
    assert_eq!(
        (&first["result"]["status"], cluster.events("UnstickFailed").len()),
        (&json!("failed"), 2)
    );
    assert!(
        first["command"]
            .as_str()
            .unwrap()
            .starts_with("kubectl -n kube-system patch cronjob autoscale")
    );

    cluster.plane.kubectl(&["apply", "--filename", "jobs/unstick/rbac.yaml"]);
    let as_job = "--as=system:serviceaccount:kube-system:autoscale";
    paste(
        &cluster,
        &format!("until kubectl {as_job} -n kube-system auth can-i delete jobs; do :; done").into(),
    );
    unstick(
        &cluster,
        &["critical cron-job-wedged cluster done", "note cron-job-suspended cluster"],
    );
    cluster.kube.delete(LEASES, "cluster-autoscaler");
    let alone = cluster.run("unstick --yes").exits(0);
    assert_eq!(findings(&alone.report["findings"]), ["critical cron-job-suspended cluster done"]);
    cluster.plane.kubectl(&["delete", "--filename", "jobs/unstick/rbac.yaml"]);
    assert_eq!(cluster.kube.get(CRON_JOBS, "autoscale").unwrap()["spec"]["suspend"], false);
    assert_eq!(
        cluster.kube.list(JOBS).iter().map(crate::support::name).collect::<Vec<_>>(),
        ["stranger"]
    );
}
