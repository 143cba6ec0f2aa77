//! A pass that goes on removing nodes, while Cluster API's controllers act on each removal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::capi::{Group, group};
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::kube::{LEASES, PODS};
use crate::support::kubelet::SLOW_TO_STOP;
use crate::support::proxy::Fault;
use crate::support::run::{Run, Running, signal};
use crate::support::{items, kubelet, name, wait_until};

const TWO_AT_A_TIME: &str = "--max-scale-down-parallelism=2 --timeout=10m";

fn with_empty_nodes(count: u64) -> TestCluster {
    let cluster = TestCluster::new();
    cluster.capi.add(Group { max: count, ..group("web", count) });
    cluster
}

/// Plays the kubelets and Cluster API's controllers until the run is over.
fn finish(cluster: &TestCluster, running: Running) -> Run {
    let run = running.finish(|| {
        kubelet::tick(&cluster.kube);
        cluster.capi.reconcile();
    });
    Run { requests: cluster.proxy.take_requests(), ..run }
}

fn removals(run: &Run) -> Vec<String> {
    run.actions().into_iter().filter(|action| action.starts_with("remove-nodes")).collect()
}

/// The most nodes that were tainted for deletion, and not yet taken off the group's size.
fn most_at_once(run: &Run, first_size: u64) -> u64 {
    let (mut tainted, mut size, mut most) = (BTreeSet::new(), first_size, 0);
    for write in run.writes().into_iter().filter(|write| write.method == "PATCH") {
        let spec = write.json()["spec"].take();
        if items(&spec["taints"]).iter().any(|it| it["key"] == "ToBeDeletedByClusterAutoscaler") {
            tainted.insert(write.path.clone());
        }
        size = spec["replicas"].as_u64().unwrap_or(size);
        most = most.max(tainted.len() as u64 - (first_size - size));
    }
    most
}

#[test]
fn one_pass_removes_several_batches_and_never_more_than_the_parallelism_at_once() {
    let cluster = with_empty_nodes(5);
    let flags = format!("{AT_ONCE} {TWO_AT_A_TIME}");
    let run = finish(&cluster, Running::start(&mut cluster.command(&flags))).cleanly();
    assert_eq!(
        removals(&run),
        ["5->3", "3->1", "1->0"].map(|it| format!("remove-nodes web {it} done"))
    );
    assert_eq!(most_at_once(&run, 5), 2);
    assert_eq!(cluster.events("ScaleDownEmpty").len(), 3);
}

#[test]
fn no_round_removes_the_node_that_the_pass_runs_on() {
    let cluster = with_empty_nodes(4);
    cluster.bare_pod("web-1", "this-pass", "", json!({}));
    cluster.await_pods(1, 0);
    let mut command = cluster.command(&format!("{AT_ONCE} {TWO_AT_A_TIME}"));
    command.envs([("POD_NAMESPACE", "default"), ("POD_NAME", "this-pass")]);
    finish(&cluster, Running::start(&mut command)).cleanly();
    cluster.capi.reconcile();
    // The other is kept as room for the next pass's pod.
    assert_eq!(cluster.node_names(), ["web-1", "web-4"]);
    assert!(cluster.marks("web-1").contains(&"deletion-taint"));
}

#[test]
fn no_further_drain_starts_until_the_scheduler_has_tried_the_pods_of_the_last() {
    let cluster = with_empty_nodes(3);
    // No scheduler has this name, so the test binds the first pods and nobody their replacements.
    cluster.deploy("shop", 3, "100m", json!({ "spec": { "schedulerName": "slow" } }));
    wait_until("the pods exist", || cluster.kube.list(PODS).len() == 3);
    for (pod, node) in cluster.kube.list(PODS).iter().zip(cluster.node_names()) {
        let binding = json!({ "metadata": { "name": name(pod) }, "target": { "name": node } });
        cluster.kube.create(&format!("{PODS}/{}/binding", name(pod)), binding);
    }
    cluster.await_pods(3, 0);

    let run = finish(&cluster, Running::start(&mut cluster.command(AT_ONCE))).cleanly();
    assert_eq!(removals(&run), ["remove-nodes web 3->2 done"]);
    assert_eq!(run.node_reason("web-2"), "parallelism-limit");
}

#[test]
fn a_round_that_is_cut_off_before_its_plan_fails_nothing() {
    let cluster = with_empty_nodes(3);
    let (has_removed, is_reading) = (AtomicBool::new(false), Arc::new(AtomicBool::new(false)));
    let flag = is_reading.clone();
    cluster.proxy.intercept(move |request| {
        has_removed.fetch_or(request.is("PATCH", "/machines/"), Ordering::SeqCst);
        (request.is("GET", "/poddisruptionbudgets") && has_removed.load(Ordering::SeqCst))
            .then(|| flag.store(true, Ordering::SeqCst))
            .map(|()| Fault::Hang)
    });
    let running = Running::start(&mut cluster.command(&format!("{AT_ONCE} {TWO_AT_A_TIME}")));
    wait_until("the second round reads", || {
        cluster.capi.reconcile();
        is_reading.load(Ordering::SeqCst)
    });
    signal(running.id(), "TERM");
    assert_eq!(removals(&cluster.finish(running).cleanly()), ["remove-nodes web 3->1 done"]);
    let lease = cluster.kube.get(LEASES, "autoscale").unwrap();
    assert!(lease["spec"]["holderIdentity"].is_null());
    assert!(lease["metadata"]["annotations"]["autoscale/last-failure"].is_null());
}

#[test]
fn a_command_that_waits_for_the_lock_gets_it_between_rounds() {
    // Enough for many rounds, as the first gap may close before the command has started.
    let cluster = with_empty_nodes(10);
    let flags = format!("{AT_ONCE} --max-scale-down-parallelism=1 --timeout=10m");
    let plan = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&plan, cluster.run(&format!("{flags} --dry-run")).stdout).unwrap();
    let pass = Running::start(&mut cluster.command(&flags));
    wait_until("the pass has begun", || !cluster.marks("web-1").is_empty());

    let apply = format!("apply {} --timeout=10m", plan.path().display());
    let run = finish(&cluster, Running::start(&mut cluster.command(&apply)));
    // Only with the lock does it find that.
    assert_eq!(run.report["cause"]["reason"], "plan-stale", "{}", run.stdout);
    assert_ne!(cluster.capi.size("web"), 0);
    signal(pass.id(), "TERM");
    cluster.finish(pass);
}

#[test]
fn apply_makes_no_further_round() {
    let cluster = with_empty_nodes(3);
    let flags = format!("{AT_ONCE} {TWO_AT_A_TIME}");
    let plan = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&plan, cluster.run(&format!("{flags} --dry-run")).stdout).unwrap();
    let apply = format!("apply {} --timeout=10m", plan.path().display());
    let run = finish(&cluster, Running::start(&mut cluster.command(&apply))).cleanly();
    assert_eq!(removals(&run), ["remove-nodes web 3->1 done"]);
}

/// Too slow for every run. `PACE=empty:500` or `PACE=30:12` says how many nodes are to go, and
/// whether they are empty or have a pod that takes so many seconds to stop. Passes start a minute
/// apart, and the flags are the defaults but for the timers.
#[test]
#[ignore = "takes minutes; see docs/testing.md"]
fn pace() {
    let pace = std::env::var("PACE").expect("PACE is like empty:500 or 30:12");
    let (stop_seconds, count) = pace.split_once(':').unwrap();
    let (stop_seconds, count) = (stop_seconds.parse::<u64>().ok(), count.parse::<u64>().unwrap());
    let cluster = TestCluster::new();
    cluster.capi.add(Group { min: 1, max: count + 1, ..group("web", count + 1) });
    if stop_seconds.is_some() {
        let slow = json!({
            "metadata": {
                "labels": { SLOW_TO_STOP: "yes" },
                "annotations": { "cluster-autoscaler.kubernetes.io/safe-to-evict": "true" },
            },
            "spec": { "terminationGracePeriodSeconds": 120 },
        });
        for node in cluster.node_names() {
            cluster.bare_pod(&node, &node, "10m", slow.clone());
        }
        cluster.await_pods(count as usize + 1, 0);
    }

    let flags = format!("{AT_ONCE} --node-delete-delay-after-taint=5s");
    let stop_time = Duration::from_secs(stop_seconds.unwrap_or(0));
    let mut stopping = BTreeMap::new();
    let mut play = || {
        for pod in cluster.kube.list(PODS) {
            let is_deleted = !pod["metadata"]["deletionTimestamp"].is_null();
            if is_deleted
                && stopping.entry(name(&pod).to_owned()).or_insert_with(Instant::now).elapsed()
                    >= stop_time
            {
                cluster.kube.delete(PODS, name(&pod));
            }
        }
        cluster.capi.reconcile();
    };
    for minute in 1.. {
        let began = Instant::now();
        let run = Running::start(&mut cluster.command(&flags)).finish(&mut play).cleanly();
        let size = cluster.capi.size("web");
        println!("pass {minute}: {:.0?}, size {size}, {:?}", began.elapsed(), removals(&run));
        if size == 1 {
            break;
        }
        while began.elapsed() < Duration::from_secs(60) {
            play();
            std::thread::sleep(Duration::from_millis(500));
        }
    }
    assert_eq!(cluster.capi.ledger().killed_pods, [""; 0]);
}
