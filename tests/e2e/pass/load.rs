//! What a pass asks of the API server stays bounded as the cluster grows.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use serde_json::json;

use crate::support::capi::{Group, group};
use crate::support::cluster::TestCluster;
use crate::support::run::Run;

/// Sorted, and without the Lease's renewals, which go by time.
fn requests(run: &Run) -> Vec<String> {
    let mut all: Vec<String> =
        run.requests.iter().map(|request| format!("{} {}", request.method, request.path)).collect();
    all.sort();
    all.dedup_by(|a, b| a == b && a.starts_with("PATCH") && a.contains("/leases/"));
    all
}

/// How many such requests come at once. The first is held until the bound is reached, and the rest
/// behind it.
fn count_first_wave(
    cluster: &TestCluster,
    method: &'static str,
    path: &'static str,
    bound: usize,
) -> Arc<Mutex<Option<usize>>> {
    let (arrivals, first_wave) =
        (Arc::new((Mutex::new(0), Condvar::new())), Arc::new(Mutex::new(None)));
    let wave = first_wave.clone();
    cluster.proxy.intercept(move |request| {
        let (count, arrived) = &*arrivals;
        request.is(method, path).then_some(())?;
        *count.lock().unwrap() += 1;
        arrived.notify_all();
        wave.lock().unwrap().get_or_insert_with(|| {
            let wait_for = |count, wanted, time| {
                arrived.wait_timeout_while(count, time, |n| *n < wanted).unwrap().0
            };
            let full = wait_for(count.lock().unwrap(), bound, Duration::from_secs(30));
            *wait_for(full, bound + 1, Duration::from_millis(300))
        });
        None
    });
    first_wave
}

#[test]
fn an_idle_pass_writes_only_the_lease_and_the_status_and_asks_the_same_of_a_larger_cluster() {
    let cluster = TestCluster::new();
    cluster.capi.add(Group { max: 20, ..group("web", 1) });
    cluster.deploy("shop", 3, "1200m", json!({}));
    let idle_pass = |pods| {
        cluster.await_pods(pods, 0);
        cluster.run("").cleanly();
        cluster.run("").cleanly()
    };
    let small = idle_pass(3);
    let mut written: Vec<&str> =
        small.writes().iter().map(|write| write.path.rsplit('/').next().unwrap()).collect();
    written.sort_unstable();
    written.dedup();
    assert_eq!(written, ["autoscale", "cluster-autoscaler-status"]);

    cluster.capi.patch("web", json!({ "spec": { "replicas": 12 } }));
    cluster.capi.reconcile();
    cluster.scale("shop", 36);
    assert_eq!(requests(&idle_pass(36)), requests(&small));
}

#[test]
fn infrastructure_templates_are_read_a_few_at_a_time() {
    const BOUND: usize = 8;
    let cluster = TestCluster::new();
    for name in ["a", "b", "c", "d", "e", "f", "g", "h", "i"] {
        cluster.capi.add(group(name, 0));
    }
    let first_wave = count_first_wave(&cluster, "GET", "/testmachinetemplates/", BOUND);

    cluster.run("--dry-run").cleanly();
    assert_eq!(*first_wave.lock().unwrap(), Some(BOUND));
}

#[test]
fn many_pending_pods_get_few_events() {
    let cluster = TestCluster::new();
    cluster.capi.add(Group { max: 40, ..group("web", 0) });
    cluster.deploy("shop", 40, "1", json!({}));
    cluster.deploy("giant", 40, "64", json!({}));
    cluster.await_pods(0, 80);
    let on_pods = || {
        let run = cluster.run("").cleanly();
        let events = run.requests.iter().filter(|request| request.is("POST", "/events"));
        events.filter(|event| event.json()["involvedObject"]["kind"] == "Pod").count()
    };
    // The scale-up, then each pod that no group can take, once.
    assert_eq!([(); 4].map(|()| on_pods()), [25, 25, 15, 0]);
}

#[test]
fn independent_writes_go_side_by_side_within_a_bound() {
    const BOUND: usize = 16;
    let cluster = TestCluster::new();
    cluster.capi.add(Group { max: 40, ..group("web", 24) });
    let first_wave = count_first_wave(&cluster, "PATCH", "/nodes/", BOUND);

    let run = cluster.run("").cleanly();
    assert_eq!((run.actions().len(), *first_wave.lock().unwrap()), (24, Some(BOUND)));
}
