//! Health gates, backoff, and machines that never became nodes.

use autoscale::model::*;

use crate::support::builder::*;

/// `sick` has ten full nodes, of which some are down. Each group has a pending pod of its own.
fn outage(down: usize, healthy_nodes: u32) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("sick", 10, SMALL);
    cluster.add_group("well", healthy_nodes, SMALL);
    for node in &mut cluster.0.nodes[..down] {
        node.condition = NodeCondition::Unready;
    }
    for n in down..cluster.0.nodes.len() {
        cluster.running(&cluster.0.nodes[n].name.clone(), pod("old", "cpu=4"));
    }
    for group in ["sick", "well"] {
        cluster.pending(1, pod_for(("group", group), group, "cpu=3"));
    }
    cluster
}

const UNREADY_AT_ONCE: &str = "scale-down-unready-time: 0s\nscale-down-delay-after-add: 0s\n";

#[test]
fn a_group_with_many_unready_nodes_does_not_grow_but_sheds_them() {
    assert_eq!(outage(4, 10).plan("").growth(), "sick +1, well +1");
    let verdict = outage(5, 10).plan(UNREADY_AT_ONCE);
    assert_eq!(
        (verdict.growth().as_str(), verdict.refusal("sick").reason),
        ("well +1", Reason::Unhealthy)
    );
    assert_eq!(verdict.drained().len(), 5);
    for lenient in ["ok-total-unready-count: 5", "max-total-unready-percentage: 50"] {
        assert_eq!(outage(5, 10).plan(lenient).growth(), "sick +1, well +1");
    }
}

#[test]
fn in_a_wide_outage_only_the_groups_it_has_hit_stand_still() {
    let verdict = outage(9, 2).plan(UNREADY_AT_ONCE);
    assert_eq!((verdict.growth().as_str(), verdict.drained()), ("well +1", vec![]));
    assert_eq!(verdict.problems(), [Reason::Unhealthy]);
}

#[test]
fn unready_nodes_that_are_not_ours_stop_nothing() {
    let mut cluster = outage(0, 1);
    for n in 0..50 {
        cluster.add_unmanaged_node(&format!("edge-{n}"), SMALL).condition = NodeCondition::Unready;
    }
    let verdict = cluster.plan("");
    assert_eq!((verdict.growth().as_str(), verdict.problems()), ("sick +1, well +1", vec![]));
}

#[test]
fn suspended_nodes_are_neither_ready_nor_unready() {
    let mut cluster = outage(9, 2);
    for node in &mut cluster.0.nodes[..9] {
        node.condition = NodeCondition::Suspended;
    }
    let verdict = cluster.plan(UNREADY_AT_ONCE);
    assert_eq!((verdict.growth().as_str(), verdict.drained()), ("sick +1, well +1", vec![]));
}

#[test]
fn a_cluster_with_no_ready_node_grows_unless_that_is_turned_off() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL);
    cluster.pending(1, pod("web", "cpu=3"));
    assert_eq!(cluster.plan("").growth(), "web +1");
    assert_eq!(cluster.plan("scale-up-from-zero: false").growth(), "");
}

/// Each scale-up over so many minutes, with its minute, in a cloud where no node ever arrives.
fn futile_attempts(
    cluster: &mut SnapshotBuilder,
    minutes: i64,
    settings: &str,
) -> Vec<(i64, String)> {
    let attempts =
        (0..minutes).map(|minute| (minute, (cluster.pass(settings).growth(), cluster.wait(1)).0));
    attempts.filter(|(_, growth)| !growth.is_empty()).collect()
}

#[test]
fn the_rest_doubles_up_to_its_limit_and_is_forgotten_in_time() {
    let minutes = |attempts: Vec<(i64, String)>| {
        attempts.into_iter().map(|(minute, _)| minute).collect::<Vec<_>>()
    };
    let settings = "max-node-provision-time: 1m\ninitial-node-group-backoff-duration: 2m\n\
        max-node-group-backoff-duration: 7m\nnode-group-backoff-reset-timeout: 20m";
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL);
    cluster.pending(1, pod("web", "cpu=3"));
    assert_eq!(minutes(futile_attempts(&mut cluster, 27, settings)), [0, 3, 8, 16, 24]);
    cluster.wait(20);
    assert_eq!(minutes(futile_attempts(&mut cluster, 5, settings)), [0, 3]);
}

#[test]
fn every_group_gets_its_turn_before_a_failed_one_is_tried_again() {
    let mut cluster = SnapshotBuilder::new();
    for name in ["a", "b", "c"] {
        cluster.add_group(name, 0, SMALL);
    }
    cluster.0.workloads.priorities = Some("{3: [a], 2: [b], 1: [c]}".into());
    cluster.pending(1, pod("web", "cpu=3"));
    let expected =
        [(0, "a +1"), (15, "b +1, c +1"), (30, "a +1")].map(|(minute, text)| (minute, text.into()));
    assert_eq!(futile_attempts(&mut cluster, 45, "expander: priority"), expected);
}

#[test]
fn a_dead_machine_at_the_minimum_is_replaced_unless_its_removal_is_forced() {
    let failed = InstancePhase::Failed { code: "NoCapacity".into(), message: "sold out".into() };
    for (phase, force) in [
        (InstancePhase::Live, "force-delete-unregistered-nodes"),
        (failed, "force-delete-failed-nodes"),
    ] {
        let mut cluster = SnapshotBuilder::new();
        let created = Some(cluster.ago(60));
        let group = cluster.add_group("web", 1, SMALL);
        group.instances.push(Instance {
            id: "dud".into(),
            created,
            phase,
            joined: Joined::Never,
            ..Instance::default()
        });
        group.min = 2;
        group.target_size = 2;
        let change = |settings: &str| cluster.plan(settings).0.group_actions[0].change.clone();
        assert_eq!(change(""), Change::Replace { instances: vec!["dud".into()] });
        assert_eq!(
            change(&format!("{force}: true")),
            Change::Decrease { to: 1, instances: vec!["dud".into()] }
        );
    }
}

#[test]
fn balancing_sends_no_pod_back_to_a_group_that_failed_it() {
    let mut cluster = SnapshotBuilder::new();
    for name in ["a", "b"] {
        cluster.add_group(name, 0, SMALL);
    }
    cluster.add_group("c", 1, SMALL);
    cluster.running("c-1", pod("old", "cpu=4"));
    cluster.pending(1, pod("web", "cpu=3"));
    let attempts = futile_attempts(
        &mut cluster,
        35,
        "balance-similar-node-groups: true\nbalancing-ignore-label: group",
    );
    assert_eq!(
        attempts,
        [(0, "a +1"), (15, "b +1, c +1"), (30, "a +1")].map(|(minute, text)| (minute, text.into()))
    );
}

#[test]
fn a_failing_groups_next_try_starts_no_cooldown_in_the_others() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("big", 0, "cpu=16,memory=64Gi");
    cluster.add_group("web", 1, SMALL);
    cluster.pending(1, pod("large", "cpu=12"));
    assert_eq!(cluster.plan("scale-down-unneeded-time: 0s").node("web-1").reason, Reason::Cooldown);

    let (failed_at, length) = (cluster.ago(6), Span::minutes(5));
    cluster.store(
        "big",
        "backoff",
        Backoff { failed_at, length, code: "timeout".into(), message: String::new() },
    );
    let verdict = cluster.plan("scale-down-unneeded-time: 0s");
    assert_eq!((verdict.growth(), verdict.drained()), ("big +1".into(), vec!["web-1"]));
}
