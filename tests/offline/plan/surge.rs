//! `--drain-surge`: which pods get a successor, and what becomes of a drain that waits for one.

use std::sync::Arc;

use autoscale::model::*;
use autoscale::plan::Successor;

use crate::support::builder::*;

fn on() -> String {
    format!("{AT_ONCE}drain-surge: true")
}

/// `a-1` runs an only replica whose budget allows nothing, and `other` has room for it.
fn cluster() -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("a", 1, SMALL);
    cluster.add_unmanaged_node("other", SMALL);
    cluster.only_replica("a-1", pod("cart", "cpu=1"));
    cluster.budget("cart", 0);
    cluster
}

/// The drain has begun, and the successor runs on `other` and is not ready.
fn surging() -> SnapshotBuilder {
    let mut cluster = cluster();
    let plan = cluster.pass(&on());
    let Successor::ToAskFor(release) = plan.0.drains[0].surges[0].successor.clone() else {
        panic!()
    };
    assert_eq!(plan.0.removals, []);
    let shape = cluster.0.workloads.pods[0].shape.clone();
    cluster.add_pod(Placement::Bound("other".into()), shape).health = PodHealth::Unready;
    let released = Arc::make_mut(&mut cluster.0.workloads.pods[0].shape);
    released.labels.remove(TEMPLATE_HASH_LABEL);
    released.eviction.release = Some(Box::new(release));
    cluster
}

#[test]
fn a_budget_that_allows_nothing_pins_the_node_only_without_the_flag() {
    let mut cluster = cluster();
    assert_eq!(cluster.plan(AT_ONCE).node("a-1").reason, Reason::DisruptionBudget);
    assert_eq!(cluster.plan(&on()).drained(), ["a-1"]);
    cluster.0.workloads.budgets[0].is_short = true;
    assert_eq!(cluster.plan(&on()).node("a-1").reason, Reason::DisruptionBudget);
}

#[test]
fn the_drain_waits_for_the_successor_beyond_the_eviction_time() {
    let mut cluster = surging();
    cluster.wait(9);
    let plan = cluster.pass(&on());
    assert_eq!(
        (plan.node("a-1").reason, &plan.0.drains[0].surges[0].successor),
        (Reason::AwaitingSuccessor, &Successor::Awaited)
    );
    assert_eq!((plan.0.removals.len(), plan.0.restores.len()), (0, 0));

    cluster.wait(5);
    cluster.0.workloads.pods[1].health = PodHealth::Ready;
    let plan = cluster.pass(&on());
    assert!(matches!(plan.0.drains[0].surges[0].successor, Successor::Ready { .. }));
    assert_eq!(plan.0.removals.len(), 1);
}

#[test]
fn a_successor_that_never_gets_ready_ends_the_drain_and_the_next_try_waits() {
    let mut cluster = surging();
    cluster.wait(11);
    let plan = cluster.pass(&on());
    assert_eq!(
        (plan.problems(), plan.returned_to_service()),
        (vec![Reason::DrainTimedOut], vec!["a-1"])
    );
    assert_eq!(plan.0.restores[0].eviction, None);

    cluster.0.workloads.pods.swap_remove(0);
    let restored = &mut cluster.0.workloads.pods[0];
    (restored.placement, restored.health) = (Placement::Bound("a-1".into()), PodHealth::Ready);
    cluster.wait(59);
    assert_eq!(cluster.pass(&on()).node("a-1").reason, Reason::Backoff);
    cluster.wait(1);
    assert_eq!(cluster.pass(&on()).drained(), ["a-1"]);
}

#[test]
fn a_released_pod_is_put_back_whatever_ended_its_drain() {
    let mut cluster = surging();
    *cluster.node("a-1") = cluster.node("a-1").with_marks(&Marks::default());
    for yaml in [on(), AT_ONCE.into(), "scale-down-enabled: false".into()] {
        let plan = cluster.plan(&yaml);
        assert_eq!((plan.0.restores.len(), plan.drained()), (1, vec![]));
    }
    // With its ReplicaSet deleted, nothing would ever stop it.
    cluster.0.workloads.controllers.clear();
    assert_eq!(cluster.plan(&on()).0.restores[0].eviction, Some(Span::seconds(30)));
    cluster.0.workloads.gaps.push(Problem::cluster(Reason::IncompleteView, "no ReplicaSets"));
    assert_eq!(cluster.plan(&on()).0.restores, []);
}

#[test]
fn where_two_copies_cannot_run_the_cause_is_named() {
    type Change = fn(&mut Workloads);
    let cases: [(&str, Change); 5] = [
        ("strategy is Recreate", |it| it.deployments[0].strategy = Strategy::Recreate),
        ("maxSurge is 0", |it| it.deployments[0].strategy = Strategy::NoSurge),
        ("was not read", |it| it.deployments.clear()),
        ("its volume data is ReadWriteOnce", |it| {
            it.pods[0].claims.push("data".into());
            let claim = Pvc { access_modes: vec!["ReadWriteOnce".into()], ..Pvc::default() };
            it.storage.claims.entry("default".into()).or_default().insert("data".into(), claim);
        }),
        ("no other node takes a copy while this one runs", |it| {
            let shape = Arc::make_mut(&mut it.pods[0].shape);
            let mut term = beside("cart", shape.clone()).rules.affinity[0].clone();
            term.topology_key = ZONE_LABEL.into();
            Arc::make_mut(&mut shape.rules).anti_affinity.push(term);
        }),
    ];
    for (cause, change) in cases {
        let mut cluster = cluster();
        for node in &mut cluster.0.nodes {
            node.labels.insert(ZONE_LABEL.into(), "one".into());
        }
        change(&mut cluster.0.workloads);
        let plan = cluster.plan(&on());
        let why = plan.node("a-1");
        assert!(why.reason == Reason::CannotSurge && why.message().contains(cause), "{why:?}");
    }
}

#[test]
fn a_pod_that_is_down_already_or_may_be_is_evicted_as_usual() {
    let mut may_be_down = cluster();
    may_be_down.0.workloads.deployments[0].strategy = Strategy::Recreate;
    Arc::make_mut(&mut may_be_down.0.workloads.pods[0].shape).eviction.safe_to_evict =
        Some(SafeToEvict::Yes);
    let mut is_down = cluster();
    is_down.0.workloads.pods[0].health = PodHealth::Unready;
    for mut cluster in [may_be_down, is_down] {
        cluster.0.workloads.budgets.clear();
        assert_eq!(cluster.plan(&on()).0.drains[0].surges, []);
    }
}
