//! Draining through the real eviction API.

use serde_json::{Value, json};

use crate::support::capi::group;
use crate::support::kube::{DAEMON_SETS, NODES, PODS};
use crate::support::kubelet::SLOW_TO_STOP;
use crate::support::run::{Run, Running};
use crate::support::stage::{AT_ONCE, Stage, bound_pod, pod};
use crate::support::{merged, name, wait_until};

/// Leaves a pass little time to wait for pods.
const BRIEF: &str = "--scale-down-unneeded-time=0s --scale-down-delay-after-add=0s --timeout=8s";

/// `web-1` is busy, and `web-2` holds one small pod made from this template.
fn one_pod_to_move(template: Value) -> Stage {
    let stage = Stage::new();
    stage.capi.add(group("web", 2));
    stage.deploy_on("web-1", "busy", "2500m", json!({}));
    stage.deploy_on("web-2", "small", "100m", template);
    stage.await_pods(2, 0);
    stage
}

fn evictions(run: &Run) -> Vec<Value> {
    let real = run.requests.iter().filter(|request| !request.path.contains("dryRun"));
    real.filter(|request| request.is("POST", "/eviction")).map(|request| request.json()).collect()
}

fn evicted_apps(run: &Run) -> Vec<String> {
    evictions(run).iter().map(|eviction| name(eviction).split('-').next().unwrap().to_owned()).collect()
}

#[test]
fn a_node_is_timed_then_tainted_then_drained_then_deleted() {
    let stage = one_pod_to_move(json!({ "spec": { "terminationGracePeriodSeconds": 900 } }));
    let uid = stage.kube.list(&format!("{PODS}?labelSelector=app=small"))[0]["metadata"]["uid"].clone();
    assert_eq!(stage.run("").cleanly().actions(), ["mark-unneeded web-2 done"]);
    assert_eq!(stage.marks("web-2"), ["soft-taint", "state"]);
    stage.proxy.advance(8);
    assert_eq!(stage.run("").cleanly().actions(), [""; 0]);

    stage.proxy.advance(2);
    let run = stage.run("").cleanly();
    assert_eq!(run.actions(), ["drain-node web-2 done", "remove-nodes web 2->1 done"]);
    assert_eq!(
        evictions(&run)[0]["deleteOptions"],
        json!({ "gracePeriodSeconds": 600, "preconditions": { "uid": uid } })
    );
    assert!(run.writes().iter().all(|request| request.method != "DELETE"));
    assert_eq!(stage.marks("web-2"), ["cordon", "deletion-taint", "soft-taint", "state"]);
    assert_eq!(stage.capi.marked_machines(), ["web-2"]);
}

#[test]
fn a_drain_goes_on_across_passes() {
    let stage = one_pod_to_move(json!({ "metadata": { "labels": { SLOW_TO_STOP: "yes" } } }));
    assert_eq!(stage.run(BRIEF).cleanly().actions(), ["drain-node web-2 in-progress", "remove-nodes web 2->1 skipped"]);
    assert_eq!(stage.capi.size("web"), 2);

    stage.kube.delete_all(&format!("{PODS}?fieldSelector=spec.nodeName=web-2"));
    stage.await_pods(2, 0);
    let run = stage.run("").cleanly();
    assert_eq!(run.actions(), ["drain-node web-2 done", "remove-nodes web 2->1 done"]);
    assert_eq!(evictions(&run).len(), 0);
}

#[test]
fn a_drain_that_a_budget_forbids_is_never_started() {
    let stage = one_pod_to_move(json!({}));
    stage.budget("small", 0);

    let run = stage.run(AT_ONCE).cleanly();
    assert_eq!((run.actions().len(), run.node_reason("web-2")), (0, "disruption-budget"));
}

#[test]
fn a_drain_that_a_budget_stalls_is_given_up_and_the_node_returned() {
    let stage = one_pod_to_move(json!({}));
    stage.budget("small", 1);
    let kube = stage.kube.clone();
    stage.proxy.before("POST", "/eviction", move || {
        kube.patch(crate::support::kube::BUDGETS, "small", json!({ "spec": { "maxUnavailable": 0 } }));
    });
    let run = stage.run(BRIEF).cleanly();
    assert_eq!(run.actions()[0], "drain-node web-2 in-progress");
    assert!(run.stdout.contains("disruption budget"), "{}", run.stdout);
    assert!(!run.stdout.contains("throttled"), "{}", run.stdout);

    stage.proxy.advance(3);
    let run = stage.run(BRIEF).exits(0);
    assert_eq!((run.errors(), stage.marks("web-2")), (vec!["drain-timed-out web-2".into()], vec![]));
    assert_eq!(stage.events("ScaleDownFailed").len(), 1);
}

#[test]
fn a_pod_that_lands_just_before_the_taint_keeps_the_node() {
    let stage = Stage::new();
    stage.capi.add(group("web", 1));
    let kube = stage.kube.clone();
    stage
        .proxy
        .before("PATCH", "/nodes/web-1", move || drop(kube.create(PODS, bound_pod("web-1", "late", "", json!({})))));

    let run = stage.run(AT_ONCE).cleanly();
    assert_eq!(run.actions(), ["drain-node web-1 skipped", "remove-nodes web 1->0 skipped"]);
    assert_eq!((evictions(&run).len(), stage.marks("web-1"), stage.capi.size("web")), (0, vec![], 1));
}

#[test]
fn a_pending_pod_calls_a_drain_off_and_a_persons_cordon_stays() {
    let stage = Stage::new();
    stage.capi.add(group("web", 2));
    stage.cordon("web-2", true);
    for node in ["web-1", "web-2"] {
        stage.kube.annotate(NODES, node, "delay-deletion.cluster-autoscaler.kubernetes.io/backup", "running");
    }
    stage.run(AT_ONCE).cleanly();
    assert_eq!((stage.capi.size("web"), stage.marks("web-1")), (2, vec!["cordon", "deletion-taint", "state"]));

    stage.deploy("shop", 1, "3", json!({}));
    stage.await_pods(0, 1);
    stage.run("--scale-down-enabled=false").cleanly();
    assert_eq!((stage.capi.size("web"), stage.marks("web-1"), stage.marks("web-2")), (2, vec![], vec!["cordon"]));
    stage.await_pods(1, 0);
}

#[test]
fn a_delay_annotation_holds_the_deletion_only_until_its_timeout() {
    let stage = Stage::new();
    stage.capi.add(group("web", 1));
    stage.kube.annotate(NODES, "web-1", "delay-deletion.cluster-autoscaler.kubernetes.io/backup", "running");
    assert_eq!(stage.run(AT_ONCE).cleanly().actions()[0], "drain-node web-1 in-progress");
    stage.proxy.advance(3);
    let patient = stage.run(&format!("{AT_ONCE} --node-deletion-delay-timeout=10m")).cleanly();
    assert_eq!(patient.actions()[0], "drain-node web-1 in-progress");
    assert_eq!(stage.run(AT_ONCE).cleanly().actions(), ["drain-node web-1 done", "remove-nodes web 1->0 done"]);
}

#[test]
fn empty_nodes_of_one_group_go_in_one_write_and_never_below_the_minimum() {
    let stage = Stage::new();
    stage.capi.add(crate::support::capi::Group { min: 1, ..group("web", 4) });

    let run = stage.run(AT_ONCE).cleanly();
    let sizes: Vec<u64> =
        run.writes().iter().filter_map(|request| request.json()["spec"]["replicas"].as_u64()).collect();
    assert_eq!(sizes, [1]);
    assert_eq!(stage.capi.marked_machines(), ["web-1", "web-2", "web-3"]);
}

#[test]
fn bands_are_evicted_lowest_first_and_daemon_sets_last() {
    let stage = one_pod_to_move(json!({}));
    let important = json!({ "spec": { "priorityClassName": "system-cluster-critical" } });
    stage.deploy_on("web-2", "important", "100m", important);
    stage.daemon_set("logs", "10m");
    stage.await_pods(5, 0);

    let run = stage.run(&format!("{AT_ONCE} --drain-priority-config=1000:20,0:10")).cleanly();
    assert_eq!(evicted_apps(&run), ["small", "important", "logs"]);
    let graces: Vec<Value> =
        evictions(&run).iter().map(|eviction| eviction["deleteOptions"]["gracePeriodSeconds"].clone()).collect();
    assert_eq!(graces, [10, 20, 10]);
}

#[test]
fn daemon_set_pods_of_an_empty_node_are_evicted_only_on_request() {
    let stage = Stage::new();
    stage.capi.add(group("web", 1));
    stage.daemon_set("logs", "10m");
    stage.daemon_set("storage", "10m");
    stage.await_pods(2, 0);
    let storage = &stage.kube.list(&format!("{PODS}?labelSelector=app=storage"))[0];
    stage.kube.annotate(PODS, name(storage), "cluster-autoscaler.kubernetes.io/enable-ds-eviction", "true");

    assert_eq!(evicted_apps(&stage.run(AT_ONCE).cleanly()), ["storage"]);
}

#[test]
fn daemon_set_pods_of_an_empty_node_are_all_evicted_under_the_flag() {
    let stage = Stage::new();
    stage.capi.add(group("web", 1));
    stage.daemon_set("logs", "10m");
    stage.await_pods(1, 0);

    let run = stage.run(&format!("{AT_ONCE} --daemonset-eviction-for-empty-nodes")).cleanly();
    assert_eq!(evicted_apps(&run), ["logs"]);
}

#[test]
fn each_kind_of_pod_that_must_not_be_evicted_keeps_its_node() {
    let stage = Stage::new();
    stage.capi.add(group("web", 6));
    let annotated = |value: &str| json!({ "metadata": { "annotations": { "cluster-autoscaler.kubernetes.io/safe-to-evict": value } } });
    let scratch = json!({ "spec": { "volumes": [{ "name": "scratch", "emptyDir": {} }] } });
    let safe_scratch = json!({ "metadata": { "annotations": { "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "cache, scratch" } } });
    stage.bare_pod("web-1", "bare", "", json!({}));
    stage.deploy_on("web-2", "pinned", "", annotated("false"));
    stage.deploy_on("web-3", "finishing", "", annotated("on-completion"));
    stage.deploy_on("web-4", "local", "", scratch.clone());
    stage.deploy_on("web-5", "clingy", "", json!({ "spec": { "tolerations": [{ "operator": "Exists" }] } }));
    stage.deploy_on("web-6", "safe", "", merged(scratch, safe_scratch));
    stage.await_pods(6, 0);

    let run = stage.run(&format!("{AT_ONCE} --dry-run")).cleanly();
    assert_eq!(
        ["web-1", "web-2", "web-3", "web-4", "web-5", "web-6"].map(|node| run.node_reason(node)),
        ["no-controller", "not-safe-to-evict", "awaiting-completion", "local-storage", "would-return", "underutilized"]
    );
}

#[test]
fn the_pass_taints_the_node_it_runs_on_and_leaves_the_deletion_to_the_next() {
    let stage = Stage::new();
    stage.capi.add(crate::support::capi::Group { min: 1, ..group("web", 2) });
    stage.bare_pod("web-1", "this-pass", "50m", json!({}));
    stage.await_pods(1, 0);
    let mut command = stage.command(AT_ONCE);
    command.envs([("POD_NAMESPACE", "default"), ("POD_NAME", "this-pass")]);

    let run = stage.finish(Running::start(&mut command)).cleanly();
    assert_eq!((run.actions(), evictions(&run).len()), (vec!["drain-node web-1 done".into()], 0));
    stage.kube.delete(PODS, "this-pass");
    stage.await_pods(0, 0);
    assert_eq!(stage.run("").cleanly().actions(), ["drain-node web-1 done", "remove-nodes web 2->1 done"]);
}

#[test]
fn a_daemon_set_pod_that_asks_to_be_evicted_is_waited_for_and_its_replacement_is_not() {
    let stage = Stage::new();
    stage.capi.add(group("web", 1));
    let asking = json!({
        "metadata": {
            "labels": { SLOW_TO_STOP: "yes" },
            "annotations": { "cluster-autoscaler.kubernetes.io/enable-ds-eviction": "true" },
        },
        "spec": { "terminationGracePeriodSeconds": 120, "tolerations": [{ "operator": "Exists" }] },
    });
    let spec = json!({ "selector": { "matchLabels": { "app": "storage" } }, "template": merged(pod("storage", "10m"), asking) });
    stage.kube.create(DAEMON_SETS, json!({ "metadata": { "name": "storage" }, "spec": spec }));
    stage.await_pods(1, 0);

    let run = stage.run(BRIEF).cleanly();
    assert_eq!(run.actions(), ["drain-node web-1 in-progress", "remove-nodes web 1->0 skipped"]);
    assert_eq!(evicted_apps(&run), ["storage"]);

    stage.kube.delete_all(PODS);
    stage.await_pods(1, 0);
    assert_eq!(stage.run("").cleanly().actions(), ["drain-node web-1 done", "remove-nodes web 1->0 done"]);
}

#[test]
fn a_pod_in_a_namespace_that_is_being_deleted_is_waited_for() {
    const NAMESPACES: &str = "/api/v1/namespaces";
    let stage = Stage::new();
    stage.capi.add(group("web", 2));
    stage.bare_pod("web-1", "anchor", "3", json!({}));
    let pods = format!("{NAMESPACES}/closing/pods");
    stage.kube.create(NAMESPACES, json!({ "metadata": { "name": "closing" } }));
    stage
        .kube
        .request(
            "POST",
            &format!("{NAMESPACES}/closing/serviceaccounts"),
            Some(&json!({ "metadata": { "name": "default" } })),
        )
        .unwrap();
    let safe = json!({ "metadata": { "annotations": { "cluster-autoscaler.kubernetes.io/safe-to-evict": "true" } } });
    stage.kube.create(&pods, bound_pod("web-2", "last", "100m", safe));
    stage.await_pods(2, 0);
    stage.kube.delete(NAMESPACES, "closing");
    wait_until("admission knows of the deletion", || {
        let probe = bound_pod("web-2", "probe", "", json!({}));
        stage.kube.request("POST", &format!("{pods}?dryRun=All"), Some(&probe)).unwrap().0 == 403
    });

    let run = stage.run(BRIEF);
    // No namespace controller runs here.
    stage.kube.delete_all(&pods);
    let finalized = json!({ "metadata": { "name": "closing" }, "spec": { "finalizers": [] } });
    stage.kube.request("PUT", &format!("{NAMESPACES}/closing/finalize"), Some(&finalized)).unwrap();
    let run = run.cleanly();
    assert_eq!(run.actions()[0], "drain-node web-2 in-progress");
    assert!(run.stdout.contains("to be deleted with its namespace"), "{}", run.stdout);

    stage.await_pods(1, 0);
    assert_eq!(stage.run("").cleanly().actions(), ["drain-node web-2 done", "remove-nodes web 2->1 done"]);
}

#[test]
fn when_one_pod_may_not_be_evicted_its_neighbours_stay_too() {
    for (status, result) in [(403, "failed"), (500, "in-progress")] {
        let stage = one_pod_to_move(json!({}));
        stage.deploy_on("web-2", "guarded", "100m", json!({}));
        stage.await_pods(3, 0);
        stage.proxy.refuse("POST", "/pods/guarded", status);

        let run = stage.run(BRIEF);
        assert_eq!(run.actions()[0], format!("drain-node web-2 {result}"));
        assert!(evicted_apps(&run).iter().all(|app| app == "guarded"), "{:?}", evicted_apps(&run));
        let small = stage.kube.list(&format!("{PODS}?labelSelector=app=small"));
        assert_eq!((small.len(), &small[0]["spec"]["nodeName"]), (1, &json!("web-2")), "a dry run evicts nothing");
    }
}
