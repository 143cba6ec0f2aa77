//! `apply PLAN`.

use serde_json::{Value, json};

use crate::support::capi::{Group, group};
use crate::support::commands::{save, shell};
use crate::support::kube::NODES;
use crate::support::run::Running;
use crate::support::stage::{AT_ONCE, Stage, only_in};
use crate::support::{items, kubelet};

/// The `apply` command for a plan made now.
fn saved(stage: &Stage) -> String {
    format!("apply {}", save(stage, "plan.json", &stage.run(&format!("--dry-run {AT_ONCE}")).cleanly().stdout))
}

#[track_caller]
fn assert_refused(stage: &Stage, apply: &str, what_moved: &str) {
    let run = stage.run(apply).exits(1);
    assert!(run.stderr.contains(what_moved), "{}", run.stderr);
    assert!(run.writes().iter().all(|write| write.path.contains("/leases")), "{:?}", run.writes());
}

#[test]
fn a_plan_is_carried_out_under_its_own_settings_and_only_once() {
    let stage = Stage::with_work_to_do(2);
    let apply = saved(&stage);
    assert_eq!(stage.run(&format!("{apply} --dry-run")).cleanly().writes().len(), 0);

    let done = ["scale-up grows 0->2 done", "drain-node shrinks-1 done", "remove-nodes shrinks 1->0 done"];
    assert_eq!(stage.run(&apply).cleanly().actions(), done);
    assert_refused(&stage, &apply, "the group's size is now 2");
}

#[test]
fn what_nobody_reviewed_is_left_out() {
    let stage = Stage::with_work_to_do(2);
    let apply = saved(&stage);
    [group("late", 0), group("idle", 1)].into_iter().for_each(|group| stage.capi.add(group));
    stage.deploy("late", 1, "3", only_in("late"));
    stage.await_pods(0, 3);

    let run = stage.run(&apply).cleanly();
    assert_eq!(["grows", "shrinks", "late", "idle"].map(|group| stage.capi.size(group)), [2, 0, 0, 1]);
    let planned: Vec<&Value> = items(&run.report["groups"]).iter().map(|group| &group["plannedSize"]).collect();
    assert_eq!(planned, [2, 1, 0, 0]);
    assert_eq!(stage.marks("idle-1"), [""; 0]);
}

#[test]
fn a_stale_plan_changes_nothing_and_says_what_moved() {
    let stage = Stage::with_work_to_do(2);
    let apply = saved(&stage);
    stage.scale("shop", 3);
    stage.await_pods(0, 3);
    assert_refused(&stage, &apply, "it would now be 0 -> 3");

    let apply = saved(&stage);
    stage.scale("shop", 0);
    stage.await_pods(0, 0);
    assert_refused(&stage, &apply, "is no longer pending");

    let apply = saved(&stage);
    let node = stage.kube.get(NODES, "shrinks-1").unwrap();
    stage.kube.delete(NODES, "shrinks-1");
    let metadata = json!({ "labels": node["metadata"]["labels"], "annotations": node["metadata"]["annotations"] });
    kubelet::register(&stage.kube, "shrinks-1", json!({ "metadata": metadata, "spec": node["spec"] }));
    assert_refused(&stage, &apply, "another node has taken its name");

    let apply = saved(&stage);
    stage.bare_pod("shrinks-1", "newcomer", "100m", json!({}));
    stage.await_pods(1, 0);
    assert_refused(&stage, &apply, "default/newcomer");
}

#[test]
fn an_edited_plan_can_do_nothing_that_the_planner_would_not() {
    let stage = Stage::with_work_to_do(2);
    let mut plan = stage.run("--dry-run").report;
    plan["actions"][0]["after"] = json!(9);
    assert_refused(
        &stage,
        &format!("apply {}", save(&stage, "plan.json", &plan.to_string())),
        "it would now be 0 -> 2",
    );
}

#[test]
fn another_cluster_and_a_live_cluster_autoscaler_are_refused() {
    let stage = Stage::with_work_to_do(2);
    let mut plan = stage.run("--dry-run").report;
    plan["basis"]["clusterUid"] = json!("elsewhere");
    assert_refused(&stage, &format!("apply {}", save(&stage, "other.json", &plan.to_string())), "another cluster");

    let apply = saved(&stage);
    stage.hold_lease("cluster-autoscaler");
    assert_refused(&stage, &apply, "--ignore-cluster-autoscaler");
}

#[test]
fn the_scripts_of_the_example_pipeline_plan_and_apply() {
    let stage = Stage::with_work_to_do(2);
    let workflow: Value =
        serde_saphyr::from_str(&std::fs::read_to_string("jobs/examples/plan-then-apply.yaml").unwrap()).unwrap();
    let runner = tempfile::tempdir().unwrap();
    let read = |name: &str| std::fs::read_to_string(runner.path().join(name)).unwrap();
    let run_job = |job: &str| {
        let step = items(&workflow["jobs"][job]["steps"]).iter().find(|step| step["id"] == job).unwrap();
        let mut command = shell(&stage, step["run"].as_str().unwrap());
        command.env("CREDENTIALS", std::fs::read_to_string(stage.plane.directory.join("admin.kubeconfig")).unwrap());
        command.current_dir(&runner).envs([
            ("RUNNER_TEMP", "."),
            ("GITHUB_OUTPUT", "output"),
            ("GITHUB_STEP_SUMMARY", "summary"),
        ]);
        stage.finish(Running::start(&mut command))
    };

    run_job("plan").exits(0);
    assert_eq!((read("output").as_str(), stage.capi.size("grows")), ("changes=true\n", 0));
    assert!(read("summary").contains("2 more nodes for 2 pending pods"));
    run_job("apply").exits(0);
    assert_eq!(stage.capi.size("grows"), 2);
    run_job("apply").exits(1);
    run_job("plan").exits(0);
    assert!(read("output").ends_with("changes=false\n"));
}

#[test]
fn an_approved_action_that_is_refused_fails_the_command() {
    let stage = Stage::with_work_to_do(2);
    let apply = saved(&stage);
    stage.proxy.refuse("PATCH", "/machinedeployments/grows", 403);
    let run = stage.run(&apply).exits(1);
    assert!(run.stderr.contains("not all of the plan was carried out: scale-up"), "{}", run.stderr);
}

#[test]
fn an_undo_that_nobody_reviewed_is_not_left_for_the_next_pass_to_finish() {
    let stage = Stage::new();
    stage.capi.add(Group { stock: 0, ..group("web", 0) });
    let plan = save(&stage, "plan.json", &stage.run("--dry-run --max-node-provision-time=0s").cleanly().stdout);
    stage.capi.patch("web", json!({ "spec": { "replicas": 2 } }));
    stage.capi.reconcile();

    stage.run(&format!("apply {plan}")).exits(0);
    assert_eq!((stage.run("").cleanly().actions(), stage.capi.size("web")), (vec![], 2));
}
