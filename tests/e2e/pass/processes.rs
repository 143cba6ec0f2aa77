//! Real processes that overlap, freeze, are told to stop, or have the wrong time.

use std::fs::File;
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::support::capi::{Group, Kind, group};
use crate::support::cluster::{AT_ONCE, TestCluster, only_in};
use crate::support::kube::{LEASES, NODES, PODS};
use crate::support::proxy::Fault;
use crate::support::run::{Run, Running, signal};
use crate::support::{kubelet, wait_until};

fn holder(cluster: &TestCluster) -> Value {
    cluster.kube.get(LEASES, "autoscale").unwrap()["spec"]["holderIdentity"].clone()
}

fn hand_lease_to(cluster: &TestCluster, holder: &str, renewed: SystemTime) {
    let renewed = humantime::format_rfc3339_micros(renewed).to_string();
    let spec =
        json!({ "holderIdentity": holder, "leaseDurationSeconds": 600, "renewTime": renewed });
    cluster.kube.patch(LEASES, "autoscale", json!({ "spec": spec })).unwrap();
}

#[test]
fn eight_passes_at_once_act_as_one() {
    const PASSES: usize = 8;
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 0));
    cluster.capi.add(Group { kind: Kind::PoolWithoutMachines, min: 1, ..group("pool", 2) });
    cluster.deploy("shop", 2, "3", only_in("web"));
    cluster.await_pods(0, 2);

    // First with no Lease, then with one that was released.
    for expected in [
        vec!["scale-up web 0->2 done", "drain-node pool-1 done", "remove-nodes pool 2->1 done"],
        vec![],
    ] {
        // None may try for the Lease until all have seen it free.
        let arrived = AtomicUsize::new(0);
        cluster.proxy.intercept(move |request| {
            if request.method != "GET" && request.path.contains("/leases") {
                arrived.fetch_add(1, Ordering::SeqCst);
                wait_until("all have read the Lease", || arrived.load(Ordering::SeqCst) >= PASSES);
            }
            None
        });
        let flags = format!("{AT_ONCE} --timeout=5m --leader-elect-lease-duration=5m");
        let all: Vec<Running> =
            (0..PASSES).map(|_| Running::start(&mut cluster.command(&flags))).collect();
        let runs: Vec<Run> =
            all.into_iter().map(|running| cluster.finish(running).cleanly()).collect();

        assert_eq!(runs.iter().filter(|run| run.report["status"] == "ran").count(), 1);
        assert_eq!(
            runs.iter().filter(|run| run.report["cause"]["reason"] == "locked").count(),
            PASSES - 1
        );
        assert_eq!(runs.iter().flat_map(Run::actions).collect::<Vec<_>>(), expected);
        assert_eq!(
            (cluster.capi.size("web"), cluster.capi.size("pool"), holder(&cluster)),
            (2, 1, Value::Null)
        );
    }
}

#[test]
fn a_holder_that_wakes_after_its_lease_changes_nothing() {
    for successor in [Some("successor"), None] {
        let cluster = TestCluster::new();
        cluster.capi.add(group("web", 1));
        let (has_arrived, arrival) = mpsc::channel();
        let (may_go_on, leave) = mpsc::channel::<()>();
        cluster.proxy.before("GET", "/machines", move || {
            has_arrived.send(()).unwrap();
            leave.recv().unwrap();
        });
        let running = Running::start(
            &mut cluster
                .command(&format!("{AT_ONCE} --timeout=5m --leader-elect-lease-duration=2s")),
        );
        arrival.recv().unwrap();
        signal(running.id(), "STOP");
        // The process goes by its own clocks here, so this wait has to be real.
        std::thread::sleep(Duration::from_millis(2100));
        if let Some(successor) = successor {
            hand_lease_to(&cluster, successor, cluster.proxy.now());
        }
        signal(running.id(), "CONT");
        // Time enough to renew the Lease, if it wrongly would.
        std::thread::sleep(Duration::from_millis(300));
        may_go_on.send(()).unwrap();

        let run = cluster.finish(running);
        let writes: Vec<&str> = run.writes().iter().map(|write| write.path.as_str()).collect();
        assert!(writes.iter().all(|path| path.contains("/leases")), "{writes:?}");
        assert!(run.stdout.contains("no longer holds the lock"), "{}", run.stdout);
        assert_eq!((cluster.capi.size("web"), holder(&cluster)), (1, json!(successor)));
    }
}

#[test]
fn sigterm_in_a_drain_frees_the_lock_and_the_next_pass_finishes() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 2));
    cluster.bare_pod("web-1", "anchor", "3", json!({}));
    cluster.deploy_on(
        "web-2",
        "shop",
        "500m",
        json!({ "metadata": { "labels": { kubelet::SLOW_TO_STOP: "yes" } } }),
    );
    cluster.await_pods(2, 0);

    let running = Running::start(&mut cluster.command(AT_ONCE));
    let stopping = || {
        cluster
            .kube
            .list(PODS)
            .into_iter()
            .find(|pod| !pod["metadata"]["deletionTimestamp"].is_null())
    };
    wait_until("the pod is evicted", || stopping().is_some());
    signal(running.id(), "TERM");
    let run = cluster.finish(running).exits(0);
    assert_eq!(run.actions()[0], "drain-node web-2 in-progress");
    assert!(run.stderr.contains("told to stop"), "{}", run.stderr);
    assert_eq!((cluster.capi.size("web"), holder(&cluster)), (2, Value::Null));

    cluster.kube.delete(PODS, crate::support::name(&stopping().unwrap()));
    cluster.await_pods(2, 0);
    cluster.run(AT_ONCE).cleanly();
    cluster.capi.reconcile();
    assert_eq!(
        (cluster.capi.ledger().deleted, cluster.capi.ledger().killed_pods),
        (vec!["web-2".to_owned()], vec![])
    );
}

#[test]
fn sigterm_ends_a_pass_that_waits_for_a_server() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 1));
    let waiting = Arc::new(AtomicUsize::new(0));
    let count = waiting.clone();
    cluster.proxy.intercept(move |request| {
        request
            .is("GET", "/pods")
            .then(|| count.fetch_add(1, Ordering::SeqCst))
            .map(|_| Fault::Hang)
    });
    let running = Running::start(&mut cluster.command(&format!("{AT_ONCE} --timeout=1h")));
    wait_until("the pass lists pods", || waiting.load(Ordering::SeqCst) > 0);
    signal(running.id(), "TERM");

    let run = cluster.finish(running).exits(1);
    assert!(
        run.report["cause"]["message"].as_str().unwrap().contains("told to stop"),
        "{}",
        run.stdout
    );
    assert_eq!((cluster.capi.size("web"), holder(&cluster)), (1, Value::Null));
}

#[test]
fn a_local_clock_that_is_an_hour_off_changes_no_decision() {
    for minutes in [-60, 60] {
        let cluster = TestCluster::new();
        cluster.proxy.shift(minutes);
        cluster.capi.add(group("web", 1));
        assert_eq!(cluster.run("").cleanly().actions(), ["mark-unneeded web-1 done"]);
        let state =
            cluster.kube.get(NODES, "web-1").unwrap()["metadata"]["annotations"]["autoscale/node-state"].clone();
        let state: Value = serde_json::from_str(state.as_str().unwrap()).unwrap();
        let since = humantime::parse_rfc3339(state["unneededSince"].as_str().unwrap()).unwrap();
        assert!(
            cluster.proxy.now().duration_since(since).unwrap() < Duration::from_secs(1800),
            "{state}"
        );

        hand_lease_to(&cluster, "other", cluster.proxy.now() - Duration::from_secs(5 * 60));
        assert_eq!(cluster.run("").cleanly().report["cause"]["reason"], "locked");
        cluster.proxy.advance(6);
        assert_eq!(cluster.run("").cleanly().node_reason("web-1"), "unneeded");
        cluster.proxy.advance(5);
        cluster.run("").cleanly();
        assert_eq!(cluster.capi.size("web"), 0);
    }
}

#[test]
fn closed_or_full_outputs_cause_no_panic() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 1));
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    for format in ["text", "json", "yaml"] {
        let mut command = cluster.command(&format!("{AT_ONCE} --v=5 --output={format}"));
        assert_eq!(
            command.stdout(closed()).stderr(closed()).status().unwrap().code(),
            Some(0),
            "{format}"
        );
    }
    assert_eq!((cluster.capi.size("web"), holder(&cluster)), (0, Value::Null));

    let output = cluster.command("").stdout(File::create("/dev/full").unwrap()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write the result"));
}
