//! `apply PLAN`.

use serde_json::{Value, json};

use crate::support::capi::{Group, group};
use crate::support::cluster::{AT_ONCE, TestCluster, only_in};
use crate::support::commands::{save, shell};
use crate::support::kube::NODES;
use crate::support::run::Running;
use crate::support::{items, kubelet};

/// The `apply` command for a plan made now.
fn saved(cluster: &TestCluster) -> String {
    format!(
        "apply {}",
        save(cluster, "plan.json", &cluster.run(&format!("--dry-run {AT_ONCE}")).cleanly().stdout)
    )
}

#[track_caller]
fn assert_refused(cluster: &TestCluster, apply: &str, what_moved: &str) {
    let run = cluster.run(apply).exits(1);
    assert!(run.stderr.contains(what_moved), "{}", run.stderr);
    assert!(run.writes().iter().all(|write| write.path.contains("/leases")), "{:?}", run.writes());
}

#[test]
fn a_plan_is_carried_out_under_its_own_settings_and_only_once() {
    let cluster = TestCluster::with_work_to_do(2);
    let apply = saved(&cluster);
    assert_eq!(cluster.run(&format!("{apply} --dry-run")).cleanly().writes().len(), 0);

    let done =
        ["scale-up grows 0->2 done", "drain-node shrinks-1 done", "remove-nodes shrinks 1->0 done"];
    assert_eq!(cluster.run(&apply).cleanly().actions(), done);
    assert_refused(&cluster, &apply, "the group's size is now 2");
}

#[test]
fn what_nobody_reviewed_is_left_out() {
    let cluster = TestCluster::with_work_to_do(2);
    let apply = saved(&cluster);
    for group in [group("late", 0), group("idle", 1)] {
        cluster.capi.add(group);
    }
    cluster.deploy("late", 1, "3", only_in("late"));
    cluster.await_pods(0, 3);

    let run = cluster.run(&apply).cleanly();
    assert_eq!(
        ["grows", "shrinks", "late", "idle"].map(|group| cluster.capi.size(group)),
        [2, 0, 0, 1]
    );
    let planned: Vec<&Value> =
        items(&run.report["groups"]).iter().map(|group| &group["plannedSize"]).collect();
    assert_eq!(planned, [2, 1, 0, 0]);
    assert_eq!(cluster.marks("idle-1"), [""; 0]);
}

#[test]
fn a_stale_plan_changes_nothing_and_says_what_moved() {
    let cluster = TestCluster::with_work_to_do(2);
    let apply = saved(&cluster);
    cluster.scale("shop", 3);
    cluster.await_pods(0, 3);
    assert_refused(&cluster, &apply, "it would now be 0 -> 3");

    let apply = saved(&cluster);
    cluster.scale("shop", 0);
    cluster.await_pods(0, 0);
    assert_refused(&cluster, &apply, "is no longer pending");

    let apply = saved(&cluster);
    let node = cluster.kube.get(NODES, "shrinks-1").unwrap();
    cluster.kube.delete(NODES, "shrinks-1");
    let metadata = json!({ "labels": node["metadata"]["labels"], "annotations": node["metadata"]["annotations"] });
    kubelet::register(
        &cluster.kube,
        "shrinks-1",
        json!({ "metadata": metadata, "spec": node["spec"] }),
    );
    assert_refused(&cluster, &apply, "another node has taken the node's name");

    let apply = saved(&cluster);
    cluster.bare_pod("shrinks-1", "newcomer", "100m", json!({}));
    cluster.await_pods(1, 0);
    assert_refused(&cluster, &apply, "default/newcomer");
}

#[test]
fn an_edited_plan_can_do_nothing_that_the_planner_would_not() {
    let cluster = TestCluster::with_work_to_do(2);
    let mut plan = cluster.run("--dry-run").report;
    plan["actions"][0]["after"] = json!(9);
    assert_refused(
        &cluster,
        &format!("apply {}", save(&cluster, "plan.json", &plan.to_string())),
        "it would now be 0 -> 2",
    );
}

#[test]
fn another_cluster_and_a_live_cluster_autoscaler_are_refused() {
    let cluster = TestCluster::with_work_to_do(2);
    let mut plan = cluster.run("--dry-run").report;
    plan["basis"]["clusterUid"] = json!("elsewhere");
    assert_refused(
        &cluster,
        &format!("apply {}", save(&cluster, "other.json", &plan.to_string())),
        "another cluster",
    );

    let apply = saved(&cluster);
    cluster.hold_lease("cluster-autoscaler");
    assert_refused(&cluster, &apply, "--ignore-cluster-autoscaler");
}

#[test]
fn the_scripts_of_the_example_pipeline_plan_and_apply() {
    let cluster = TestCluster::with_work_to_do(2);
    let workflow: Value = serde_saphyr::from_str(
        &std::fs::read_to_string("jobs/examples/plan-then-apply.yaml").unwrap(),
    )
    .unwrap();
    let runner = tempfile::tempdir().unwrap();
    let read = |name: &str| std::fs::read_to_string(runner.path().join(name)).unwrap();
    let run_job = |job: &str| {
        let step =
            items(&workflow["jobs"][job]["steps"]).iter().find(|step| step["id"] == job).unwrap();
        let mut command = shell(&cluster, step["run"].as_str().unwrap());
        command.env(
            "CREDENTIALS",
            std::fs::read_to_string(cluster.plane.directory.join("admin.kubeconfig")).unwrap(),
        );
        command.current_dir(&runner).envs([
            ("RUNNER_TEMP", "."),
            ("GITHUB_OUTPUT", "output"),
            ("GITHUB_STEP_SUMMARY", "summary"),
        ]);
        cluster.finish(Running::start(&mut command))
    };

    run_job("plan").exits(0);
    assert_eq!((read("output").as_str(), cluster.capi.size("grows")), ("changes=true\n", 0));
    assert!(read("summary").contains("2 more nodes for 2 pending pods"));
    run_job("apply").exits(0);
    assert_eq!(cluster.capi.size("grows"), 2);
    run_job("apply").exits(1);
    run_job("plan").exits(0);
    assert!(read("output").ends_with("changes=false\n"));
}

#[test]
fn an_approved_action_that_is_refused_fails_the_command() {
    let cluster = TestCluster::with_work_to_do(2);
    let apply = saved(&cluster);
    cluster.proxy.refuse("PATCH", "/machinedeployments/grows", 403);
    let run = cluster.run(&apply).exits(1);
    assert!(run.stderr.contains("not all of the plan was carried out: scale-up"), "{}", run.stderr);
}

#[test]
fn an_undo_that_nobody_reviewed_is_not_left_for_the_next_pass_to_finish() {
    let cluster = TestCluster::new();
    cluster.capi.add(Group { stock: 0, ..group("web", 0) });
    let plan = save(
        &cluster,
        "plan.json",
        &cluster.run("--dry-run --max-node-provision-time=0s").cleanly().stdout,
    );
    cluster.capi.patch("web", json!({ "spec": { "replicas": 2 } }));
    cluster.capi.reconcile();

    cluster.run(&format!("apply {plan}")).exits(0);
    assert_eq!((cluster.run("").cleanly().actions(), cluster.capi.size("web")), (vec![], 2));
}
