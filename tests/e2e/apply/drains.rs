//! Draining through the real eviction API.

use serde_json::{Value, json};

use crate::support::capi::group;
use crate::support::cluster::{AT_ONCE, TestCluster, bound_pod, pod};
use crate::support::kube::{DAEMON_SETS, NODES, PODS};
use crate::support::kubelet::SLOW_TO_STOP;
use crate::support::run::{Run, Running};
use crate::support::{merged, name, wait_until};

/// Leaves a pass little time to wait for pods.
const BRIEF: &str = "--scale-down-unneeded-time=0s --scale-down-delay-after-add=0s --timeout=8s";

/// `web-1` is busy, and `web-2` holds one small pod made from this template.
fn one_pod_to_move(template: Value) -> TestCluster {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 2));
    cluster.deploy_on("web-1", "busy", "2500m", json!({}));
    cluster.deploy_on("web-2", "small", "100m", template);
    cluster.await_pods(2, 0);
    cluster
}

fn evictions(run: &Run) -> Vec<Value> {
    let real = run.requests.iter().filter(|request| !request.path.contains("dryRun"));
    real.filter(|request| request.is("POST", "/eviction")).map(|request| request.json()).collect()
}

fn evicted_apps(run: &Run) -> Vec<String> {
    evictions(run)
        .iter()
        .map(|eviction| name(eviction).split('-').next().unwrap().to_owned())
        .collect()
}

#[test]
fn a_node_is_timed_then_tainted_then_drained_then_deleted() {
    let cluster = one_pod_to_move(json!({ "spec": { "terminationGracePeriodSeconds": 900 } }));
    let uid =
        cluster.kube.list(&format!("{PODS}?labelSelector=app=small"))[0]["metadata"]["uid"].clone();
    assert_eq!(cluster.run("").cleanly().actions(), ["mark-unneeded web-2 done"]);
    assert_eq!(cluster.marks("web-2"), ["soft-taint", "state"]);
    cluster.proxy.advance(8);
    assert_eq!(cluster.run("").cleanly().actions(), [""; 0]);

    cluster.proxy.advance(2);
    let run = cluster.run("").cleanly();
    assert_eq!(run.actions(), ["drain-node web-2 done", "remove-nodes web 2->1 done"]);
    assert_eq!(
        evictions(&run)[0]["deleteOptions"],
        json!({ "gracePeriodSeconds": 600, "preconditions": { "uid": uid } })
    );
    assert!(run.writes().iter().all(|request| request.method != "DELETE"));
    assert_eq!(cluster.marks("web-2"), ["cordon", "deletion-taint", "soft-taint", "state"]);
    assert_eq!(cluster.capi.marked_machines(), ["web-2"]);
}

#[test]
fn a_drain_goes_on_across_passes() {
    let cluster = one_pod_to_move(json!({ "metadata": { "labels": { SLOW_TO_STOP: "yes" } } }));
    assert_eq!(
        cluster.run(BRIEF).cleanly().actions(),
        ["drain-node web-2 in-progress", "remove-nodes web 2->1 skipped"]
    );
    assert_eq!(cluster.capi.size("web"), 2);

    cluster.kube.delete_all(&format!("{PODS}?fieldSelector=spec.nodeName=web-2"));
    cluster.await_pods(2, 0);
    let run = cluster.run("").cleanly();
    assert_eq!(run.actions(), ["drain-node web-2 done", "remove-nodes web 2->1 done"]);
    assert_eq!(evictions(&run).len(), 0);
}

#[test]
fn a_drain_that_a_budget_forbids_is_never_started() {
    let cluster = one_pod_to_move(json!({}));
    cluster.budget("small", 0);

    let run = cluster.run(AT_ONCE).cleanly();
    assert_eq!((run.actions().len(), run.node_reason("web-2")), (0, "disruption-budget"));
}

#[test]
fn a_drain_that_a_budget_stalls_is_given_up_and_the_node_returned() {
    let cluster = one_pod_to_move(json!({}));
    cluster.budget("small", 1);
    let kube = cluster.kube.clone();
    cluster.proxy.before("POST", "/eviction", move || {
        kube.patch(
            crate::support::kube::BUDGETS,
            "small",
            json!({ "spec": { "maxUnavailable": 0 } }),
        );
    });
    let run = cluster.run(BRIEF).cleanly();
    assert_eq!(run.actions()[0], "drain-node web-2 in-progress");
    assert!(run.stdout.contains("disruption budget"), "{}", run.stdout);
    assert!(!run.stdout.contains("throttled"), "{}", run.stdout);

    cluster.proxy.advance(3);
    let run = cluster.run(BRIEF).exits(0);
    assert_eq!(
        (run.errors(), cluster.marks("web-2")),
        (vec!["drain-timed-out web-2".into()], vec![])
    );
    assert_eq!(cluster.events("ScaleDownFailed").len(), 1);
}

#[test]
fn a_pod_that_lands_just_before_the_taint_keeps_the_node() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 1));
    let kube = cluster.kube.clone();
    cluster.proxy.before("PATCH", "/nodes/web-1", move || {
        drop(kube.create(PODS, bound_pod("web-1", "late", "", json!({}))))
    });

    let run = cluster.run(AT_ONCE).cleanly();
    assert_eq!(run.actions(), ["drain-node web-1 skipped", "remove-nodes web 1->0 skipped"]);
    assert_eq!(
        (evictions(&run).len(), cluster.marks("web-1"), cluster.capi.size("web")),
        (0, vec![], 1)
    );
}

#[test]
fn a_pending_pod_calls_a_drain_off_and_a_persons_cordon_stays() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 2));
    cluster.cordon("web-2", true);
    for node in ["web-1", "web-2"] {
        cluster.kube.annotate(
            NODES,
            node,
            "delay-deletion.cluster-autoscaler.kubernetes.io/backup",
            "running",
        );
    }
    cluster.run(AT_ONCE).cleanly();
    assert_eq!(
        (cluster.capi.size("web"), cluster.marks("web-1")),
        (2, vec!["cordon", "deletion-taint", "state"])
    );

    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);
    cluster.run("--scale-down-enabled=false").cleanly();
    assert_eq!(
        (cluster.capi.size("web"), cluster.marks("web-1"), cluster.marks("web-2")),
        (2, vec![], vec!["cordon"])
    );
    cluster.await_pods(1, 0);
}

#[test]
fn a_delay_annotation_holds_the_deletion_only_until_its_timeout() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 1));
    cluster.kube.annotate(
        NODES,
        "web-1",
        "delay-deletion.cluster-autoscaler.kubernetes.io/backup",
        "running",
    );
    assert_eq!(cluster.run(AT_ONCE).cleanly().actions()[0], "drain-node web-1 in-progress");
    cluster.proxy.advance(3);
    let patient = cluster.run(&format!("{AT_ONCE} --node-deletion-delay-timeout=10m")).cleanly();
    assert_eq!(patient.actions()[0], "drain-node web-1 in-progress");
    assert_eq!(
        cluster.run(AT_ONCE).cleanly().actions(),
        ["drain-node web-1 done", "remove-nodes web 1->0 done"]
    );
}

#[test]
fn empty_nodes_of_one_group_go_in_one_write_and_never_below_the_minimum() {
    let cluster = TestCluster::new();
    cluster.capi.add(crate::support::capi::Group { min: 1, ..group("web", 4) });

    let run = cluster.run(AT_ONCE).cleanly();
    let sizes: Vec<u64> = run
        .writes()
        .iter()
        .filter_map(|request| request.json()["spec"]["replicas"].as_u64())
        .collect();
    assert_eq!(sizes, [1]);
    assert_eq!(cluster.capi.marked_machines(), ["web-1", "web-2", "web-3"]);
}

#[test]
fn bands_are_evicted_lowest_first_and_daemon_sets_last() {
    let cluster = one_pod_to_move(json!({}));
    let important = json!({ "spec": { "priorityClassName": "system-cluster-critical" } });
    cluster.deploy_on("web-2", "important", "100m", important);
    cluster.daemon_set("logs", "10m");
    cluster.await_pods(5, 0);

    let run = cluster.run(&format!("{AT_ONCE} --drain-priority-config=1000:20,0:10")).cleanly();
    assert_eq!(evicted_apps(&run), ["small", "important", "logs"]);
    let graces: Vec<Value> = evictions(&run)
        .iter()
        .map(|eviction| eviction["deleteOptions"]["gracePeriodSeconds"].clone())
        .collect();
    assert_eq!(graces, [10, 20, 10]);
}

#[test]
fn daemon_set_pods_of_an_empty_node_are_evicted_only_on_request() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 1));
    cluster.daemon_set("logs", "10m");
    cluster.daemon_set("storage", "10m");
    cluster.await_pods(2, 0);
    let storage = &cluster.kube.list(&format!("{PODS}?labelSelector=app=storage"))[0];
    cluster.kube.annotate(
        PODS,
        name(storage),
        "cluster-autoscaler.kubernetes.io/enable-ds-eviction",
        "true",
    );

    assert_eq!(evicted_apps(&cluster.run(AT_ONCE).cleanly()), ["storage"]);
}

#[test]
fn daemon_set_pods_of_an_empty_node_are_all_evicted_under_the_flag() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 1));
    cluster.daemon_set("logs", "10m");
    cluster.await_pods(1, 0);

    let run = cluster.run(&format!("{AT_ONCE} --daemonset-eviction-for-empty-nodes")).cleanly();
    assert_eq!(evicted_apps(&run), ["logs"]);
}

#[test]
fn each_kind_of_pod_that_must_not_be_evicted_keeps_its_node() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 6));
    let annotated = |value: &str| json!({ "metadata": { "annotations": { "cluster-autoscaler.kubernetes.io/safe-to-evict": value } } });
    let scratch = json!({ "spec": { "volumes": [{ "name": "scratch", "emptyDir": {} }] } });
    let safe_scratch = json!({ "metadata": { "annotations": { "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "cache, scratch" } } });
    cluster.bare_pod("web-1", "bare", "", json!({}));
    cluster.deploy_on("web-2", "pinned", "", annotated("false"));
    cluster.deploy_on("web-3", "finishing", "", annotated("on-completion"));
    cluster.deploy_on("web-4", "local", "", scratch.clone());
    cluster.deploy_on(
        "web-5",
        "clingy",
        "",
        json!({ "spec": { "tolerations": [{ "operator": "Exists" }] } }),
    );
    cluster.deploy_on("web-6", "safe", "", merged(scratch, safe_scratch));
    cluster.await_pods(6, 0);

    let run = cluster.run(&format!("{AT_ONCE} --dry-run")).cleanly();
    assert_eq!(
        ["web-1", "web-2", "web-3", "web-4", "web-5", "web-6"].map(|node| run.node_reason(node)),
        [
            "no-controller",
            "not-safe-to-evict",
            "awaiting-completion",
            "local-storage",
            "would-return",
            "underutilized"
        ]
    );
}

#[test]
fn the_pass_taints_the_node_it_runs_on_and_leaves_the_deletion_to_the_next() {
    let cluster = TestCluster::new();
    cluster.capi.add(crate::support::capi::Group { min: 1, ..group("web", 2) });
    cluster.bare_pod("web-1", "this-pass", "50m", json!({}));
    cluster.await_pods(1, 0);
    let mut command = cluster.command(AT_ONCE);
    command.envs([("POD_NAMESPACE", "default"), ("POD_NAME", "this-pass")]);

    let run = cluster.finish(Running::start(&mut command)).cleanly();
    assert_eq!((run.actions(), evictions(&run).len()), (vec!["drain-node web-1 done".into()], 0));
    cluster.kube.delete(PODS, "this-pass");
    cluster.await_pods(0, 0);
    assert_eq!(
        cluster.run("").cleanly().actions(),
        ["drain-node web-1 done", "remove-nodes web 2->1 done"]
    );
}

#[test]
fn a_daemon_set_pod_that_asks_to_be_evicted_is_waited_for_and_its_replacement_is_not() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 1));
    let asking = json!({
        "metadata": {
            "labels": { SLOW_TO_STOP: "yes" },
            "annotations": { "cluster-autoscaler.kubernetes.io/enable-ds-eviction": "true" },
        },
        "spec": { "terminationGracePeriodSeconds": 120, "tolerations": [{ "operator": "Exists" }] },
    });
    let spec = json!({ "selector": { "matchLabels": { "app": "storage" } }, "template": merged(pod("storage", "10m"), asking) });
    cluster.kube.create(DAEMON_SETS, json!({ "metadata": { "name": "storage" }, "spec": spec }));
    cluster.await_pods(1, 0);

    let run = cluster.run(BRIEF).cleanly();
    assert_eq!(run.actions(), ["drain-node web-1 in-progress", "remove-nodes web 1->0 skipped"]);
    assert_eq!(evicted_apps(&run), ["storage"]);

    cluster.kube.delete_all(PODS);
    cluster.await_pods(1, 0);
    assert_eq!(
        cluster.run("").cleanly().actions(),
        ["drain-node web-1 done", "remove-nodes web 1->0 done"]
    );
}

#[test]
fn a_pod_in_a_namespace_that_is_being_deleted_is_waited_for() {
    const NAMESPACES: &str = "/api/v1/namespaces";
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 2));
    cluster.bare_pod("web-1", "anchor", "3", json!({}));
    let pods = format!("{NAMESPACES}/closing/pods");
    cluster.kube.create(NAMESPACES, json!({ "metadata": { "name": "closing" } }));
    cluster
        .kube
        .request(
            "POST",
            &format!("{NAMESPACES}/closing/serviceaccounts"),
            Some(&json!({ "metadata": { "name": "default" } })),
        )
        .unwrap();
    let safe = json!({ "metadata": { "annotations": { "cluster-autoscaler.kubernetes.io/safe-to-evict": "true" } } });
    cluster.kube.create(&pods, bound_pod("web-2", "last", "100m", safe));
    cluster.await_pods(2, 0);
    cluster.kube.delete(NAMESPACES, "closing");
    wait_until("admission knows of the deletion", || {
        let probe = bound_pod("web-2", "probe", "", json!({}));
        cluster.kube.request("POST", &format!("{pods}?dryRun=All"), Some(&probe)).unwrap().0 == 403
    });

    let run = cluster.run(BRIEF);
    // No namespace controller runs here.
    cluster.kube.delete_all(&pods);
    let finalized = json!({ "metadata": { "name": "closing" }, "spec": { "finalizers": [] } });
    cluster
        .kube
        .request("PUT", &format!("{NAMESPACES}/closing/finalize"), Some(&finalized))
        .unwrap();
    let run = run.cleanly();
    assert_eq!(run.actions()[0], "drain-node web-2 in-progress");
    assert!(run.stdout.contains("to be deleted with its namespace"), "{}", run.stdout);

    cluster.await_pods(1, 0);
    assert_eq!(
        cluster.run("").cleanly().actions(),
        ["drain-node web-2 done", "remove-nodes web 2->1 done"]
    );
}

#[test]
fn when_one_pod_may_not_be_evicted_its_neighbours_stay_too() {
    for (status, result) in [(403, "failed"), (500, "in-progress")] {
        let cluster = one_pod_to_move(json!({}));
        cluster.deploy_on("web-2", "guarded", "100m", json!({}));
        cluster.await_pods(3, 0);
        cluster.proxy.refuse("POST", "/pods/guarded", status);

        let run = cluster.run(BRIEF);
        assert_eq!(run.actions()[0], format!("drain-node web-2 {result}"));
        assert!(evicted_apps(&run).iter().all(|app| app == "guarded"), "{:?}", evicted_apps(&run));
        let small = cluster.kube.list(&format!("{PODS}?labelSelector=app=small"));
        assert_eq!(
            (small.len(), &small[0]["spec"]["nodeName"]),
            (1, &json!("web-2")),
            "a dry run evicts nothing"
        );
    }
}
