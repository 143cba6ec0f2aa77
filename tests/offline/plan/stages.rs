//! Each stage by itself, and the ways in which others may steer or call the planner.

use autoscale::model::*;
use autoscale::plan::demand::{self, PodEquivalenceGroup};
use autoscale::plan::provision::{self, Placements};
use autoscale::plan::state::{ClusterState, Decision};
use autoscale::plan::{
    GroupOverrides, Lift, Overrides, Subject, Trace, disruption, plan, plan_with,
};
use autoscale::scheduling::FirstFitIndex;

use crate::support::builder::*;

/// One full node, one empty node, and two pending pods that fit only the group `big`.
fn mixed() -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("big", 0, "cpu=16,memory=64Gi");
    cluster.add_group("web", 2, SMALL);
    cluster.running("web-1", pod("shop", "cpu=4"));
    cluster.pending(2, pod("solver", "cpu=10"));
    cluster
}

fn back_off(cluster: &mut SnapshotBuilder, group: &str) {
    let backoff = Backoff {
        failed_at: cluster.ago(1),
        length: Span::minutes(5),
        code: "x".into(),
        message: "no stock".into(),
    };
    cluster.store(group, "backoff", backoff);
}

#[test]
fn each_stage_returns_its_own_result() {
    let (snapshot, settings, overrides) = (mixed().0, settings(AT_ONCE), Overrides::default());
    let state = ClusterState::build(&snapshot, &settings, &overrides);
    assert_eq!(state.groups.iter().map(|group| group.counts.ready).collect::<Vec<_>>(), [0, 2]);

    let mut cluster = state.cluster_snapshot();
    let demand = demand::collect(&state, &cluster);
    assert_eq!(demand.pods.iter().map(|pods| pods.pods.len()).collect::<Vec<_>>(), [2]);

    let scale_up = provision::plan(&state, &demand, &mut cluster, &mut Trace::default());
    let increases: Vec<_> = scale_up
        .increases
        .iter()
        .map(|(g, increase)| (state.groups[*g].id(), increase.to))
        .collect();
    assert_eq!(increases, [("big", 2)]);

    let scale_down =
        disruption::plan(&state, &scale_up.reservations, &mut cluster, &mut Trace::default());
    assert!(matches!(
        scale_down.decisions.raw.as_slice(),
        [Decision::Keep(_), Decision::Drain { .. }]
    ));
}

#[test]
fn a_later_stage_can_provision_for_running_pods_within_what_scale_up_has_left() {
    let new_nodes = |flags: &str| {
        let (snapshot, settings, overrides) = (mixed().0, settings(flags), Overrides::default());
        let state = ClusterState::build(&snapshot, &settings, &overrides);
        let mut cluster = state.cluster_snapshot();
        let reserved = provision::plan(
            &state,
            &demand::collect(&state, &cluster),
            &mut cluster,
            &mut Trace::default(),
        )
        .reservations;

        let pods =
            [PodEquivalenceGroup::of(state.nodes[state.node_id("web-1").unwrap()].pods.clone())];
        let options = reserved.groups.options(&pods, &mut cluster, |g| reserved.groups.room(g));
        let unplaced = Placements::new(&pods, FirstFitIndex::default());
        let found = provision::provision(
            &pods,
            &options,
            &reserved.groups.limits,
            &reserved.expander,
            &unplaced,
            &mut cluster,
        );
        found
            .placements
            .new_nodes
            .iter()
            .map(|node| state.groups[node.group].id().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(new_nodes(""), ["web"]);
    assert_eq!(new_nodes("max-nodes-total: 4"), [""; 0]);
}

#[test]
fn a_pod_whose_rules_were_not_indexed_fits_nowhere() {
    let mut cluster = mixed();
    cluster.label("web", ZONE_LABEL, "a");
    let (settings, overrides) = (settings(""), Overrides::default());
    let late = |shape| Pod { shape: std::sync::Arc::new(shape), ..Pod::default() };
    let (plain, spread) =
        (late(pod("late", "cpu=1")), late(spread_over_zones(pod("late", "cpu=1"))));
    let state = ClusterState::build(&cluster.0, &settings, &overrides);
    let (simulated, empty) =
        (state.cluster_snapshot(), state.nodes[state.node_id("web-2").unwrap()].slot.unwrap());
    let answer = |pod| {
        simulated.check(&simulated.pre_filter(pod), empty).map_err(|failure| failure.reason())
    };
    assert_eq!([answer(&plain), answer(&spread)], [Ok(()), Err(Reason::NotSimulated)]);
}

#[test]
fn a_trace_has_every_reason_and_leaves_the_plan_as_it_is() {
    let mut cluster = mixed();
    cluster.node("web-1").scale_down_disabled = true;
    let settings = settings("");
    let subjects = [
        Subject::Node("web-1".into()),
        Subject::Node("web-2".into()),
        Subject::Pod { namespace: "default".into(), name: "solver-2".into() },
        Subject::Group("big".into()),
    ];
    let [full, _, pod, group] = subjects.map(|subject| {
        let mut trace = Trace::of(subject);
        assert_eq!(
            plan_with(&cluster.0, &settings, &Overrides::default(), &mut trace),
            plan(&cluster.0, &settings)
        );
        trace
    });
    let reasons: Vec<Reason> = full.unremovable_reasons.iter().map(|why| why.reason).collect();
    assert_eq!(
        reasons,
        [Reason::ScaleDownDisabled, Reason::Utilized, Reason::Unneeded, Reason::Cooldown]
    );
    let answers: Vec<Reason> =
        pod.group_verdicts.iter().map(|verdict| verdict.why.reason).collect();
    assert_eq!(answers, [Reason::Fits, Reason::InsufficientResource]);
    assert_eq!(group.new_node.unwrap().unwrap().capacity.milli_cpu, 16_000);
}

#[test]
fn an_override_lifts_a_backoff_in_the_same_write_as_the_scale_up() {
    let mut cluster = mixed();
    back_off(&mut cluster, "big");
    assert_eq!(cluster.plan("").growth(), "");
    let lift = GroupOverrides {
        lift: Lift { scale_up_backoff: true, ..Lift::default() },
        ..GroupOverrides::default()
    };
    let overrides = Overrides { groups: [("big".into(), lift)].into(), ..Overrides::default() };
    let action =
        &plan_with(&cluster.0, &settings(""), &overrides, &mut Trace::default()).group_actions[0];
    assert_eq!(
        (&action.change, action.state.provisioning.backoff()),
        (&Change::Increase { to: 2 }, None)
    );
}

#[test]
fn a_reason_gives_people_a_wait_and_programs_a_timestamp() {
    let mut cluster = mixed();
    back_off(&mut cluster, "big");
    let why = cluster.plan("").0.groups[0].scale_up_blocked.clone().unwrap();
    assert_eq!(why.message_at(cluster.0.now), "the group is in backoff for another 4m: no stock");
    let published = serde_json::json!({ "reason": "backoff", "message": "the group is in backoff until 2026-01-05T12:04:00Z: no stock" });
    assert_eq!(serde_json::json!(why), published);
}
