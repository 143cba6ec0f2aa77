//! What `unstick` may and may not do, whatever the freeze.

use serde_json::json;

use crate::support::capi::{Group, group};
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::commands::findings;
use crate::support::kube::LEASES;

#[test]
fn without_a_terminal_or_a_yes_it_only_shows_its_findings() {
    let cluster = TestCluster::with_work_to_do(2);
    cluster.hold_lease("cluster-autoscaler");
    cluster.proxy.advance(6);
    let run = cluster.run("unstick").exits(2);
    assert_eq!(
        (findings(&run.report["findings"]), run.writes().len()),
        (vec!["critical pending-pods grows".into()], 0)
    );
    assert!(run.stderr.contains("pass --yes or --dry-run"), "{}", run.stderr);
    cluster.run("unstick --dry-run --detailed-exit-code").exits(3);
}

#[test]
fn it_leaves_removals_timers_and_headroom_to_the_passes_and_is_no_pass_itself() {
    let cluster = TestCluster::with_work_to_do(2);
    cluster.store_settings("groups:\n  - {match: shrinks, headroom: {nodes: 3}}\n");
    cluster.capi.add(group("idle", 1));
    cluster.run(&format!("unstick --yes {AT_ONCE}")).exits(0);

    assert_eq!(["grows", "shrinks", "idle"].map(|group| cluster.capi.size(group)), [2, 1, 1]);
    assert_eq!(cluster.marks("idle-1"), [""; 0]);
    let lease = cluster.kube.get(LEASES, "autoscale").unwrap();
    assert!(
        lease["metadata"]["annotations"].is_null() && lease["spec"]["holderIdentity"].is_null(),
        "{lease}"
    );
}

#[test]
fn with_a_group_named_only_that_group_changes_and_it_takes_the_pods() {
    let cluster = TestCluster::new();
    let groups = [group("a", 0), group("b", 0), Group { stock: 0, ..group("dead", 1) }];
    for group in groups {
        cluster.capi.add(group);
    }
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);
    cluster.proxy.advance(16);

    let run = cluster.run("unstick --yes --group b").exits(0);
    assert_eq!(findings(&run.report["findings"]), ["critical pending-pods b done"]);
    assert_eq!(["a", "b", "dead"].map(|group| cluster.capi.size(group)), [0, 1, 1]);
    assert!(
        cluster.run("unstick --yes --group deed").exits(2).stderr.contains("did you mean dead?")
    );
}

#[test]
fn it_waits_for_a_running_pass_and_never_takes_its_lock() {
    let cluster = TestCluster::with_work_to_do(2);
    cluster.hold_lease("autoscale");
    let run = cluster.run("unstick --yes --timeout=8s").exits(1);
    assert!(
        run.stderr.contains("another pass (someone)") && run.writes().is_empty(),
        "{}",
        run.stderr
    );

    let (kube, looks) = (cluster.kube.clone(), std::sync::atomic::AtomicU32::new(0));
    cluster.proxy.intercept(move |request| {
        if request.is("GET", "/leases/autoscale")
            && looks.fetch_add(1, std::sync::atomic::Ordering::SeqCst) == 3
        {
            kube.delete(LEASES, "autoscale");
        }
        None
    });
    cluster.run("unstick --yes").exits(0);
    assert_eq!(cluster.capi.size("grows"), 2);
}

#[test]
fn new_pods_are_left_to_a_cluster_autoscaler_that_is_live_or_cannot_be_seen() {
    let cluster = TestCluster::with_work_to_do(2);
    cluster.proxy.refuse("GET", "/leases/cluster-autoscaler", 403);
    assert_eq!(cluster.run("unstick --yes").exits(0).writes().len(), 0);

    cluster.proxy.stop_intercepting();
    cluster.hold_lease("cluster-autoscaler");
    let run = cluster.run("unstick --yes").exits(0);
    assert_eq!(
        (findings(&run.report["findings"]), run.writes().len()),
        (vec!["note pending-pods grows".into()], 0)
    );
    cluster.run("unstick --yes --ignore-cluster-autoscaler").exits(0);
    assert_eq!(cluster.capi.size("grows"), 2);
}
