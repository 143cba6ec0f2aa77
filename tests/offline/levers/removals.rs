//! `remove`.

use std::sync::Arc;

use autoscale::model::*;

use super::{NONE, pause, removal, set};
use crate::support::builder::*;

/// Two nodes that no pass would remove, the first of them requested.
fn requested(cpu_of_first: &str) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 2, SMALL);
    cluster.running("web-1", pod("shop", cpu_of_first));
    cluster.running("web-2", pod("db", "cpu=2500m"));
    set(&mut cluster, removal("web-1"));
    cluster
}

#[test]
fn a_node_whose_pods_fit_elsewhere_is_drained_at_once() {
    let mut cluster = requested("cpu=1");
    let now = cluster.0.now;
    cluster.state("web").cooldowns.scaled_up(now);
    let plan = cluster.pass("");
    assert_eq!((plan.drained(), plan.growth().as_str()), (vec!["web-1"], ""));
    assert_eq!(
        (&plan.0.removals[0].nodes[..], plan.0.removals[0].why.reason),
        (&["web-1".to_owned()][..], Reason::Requested)
    );
    assert_eq!(cluster.pass("").drained(), ["web-1"], "a later pass goes on");
}

#[test]
fn room_is_bought_first_and_only_once() {
    let mut cluster = requested("cpu=3");
    let plan = cluster.pass("");
    assert_eq!((plan.growth().as_str(), plan.drained()), ("web +1", vec![]));
    cluster.wait(1);
    let plan = cluster.pass("");
    assert_eq!((plan.growth().as_str(), plan.drained()), ("", vec![]));
    cluster.join("web");
    assert_eq!(cluster.pass("").drained(), ["web-1"]);
    cluster.group("web").instances[0].phase = InstancePhase::Deleting;
    assert_eq!(cluster.pass("").moves(), ["finished web-1 -> 1 web"]);
}

#[test]
fn a_group_at_its_minimum_gets_a_new_node_first_and_one_at_its_maximum_borrows_from_another() {
    let mut cluster = requested("cpu=1");
    cluster.group("web").min = 2;
    let plan = cluster.plan("");
    assert_eq!((plan.growth().as_str(), plan.drained()), ("web +1", vec![]));

    let mut cluster = requested("cpu=3");
    cluster.group("web").max = 2;
    let plan = cluster.plan("");
    assert_eq!(
        (plan.moves(), plan.0.moves[0].why.reason),
        (vec!["blocked web-1 -> 1 web".into()], Reason::AtMaximum)
    );
    cluster.add_group("other", 0, SMALL);
    assert_eq!(cluster.plan("").growth(), "other +1");
}

#[test]
fn what_protects_a_node_or_its_pods_holds_and_nothing_is_bought() {
    type Protect = fn(&mut SnapshotBuilder);
    let cases: [(Reason, Protect); 6] = [
        (Reason::DisruptionBudget, |it| _ = it.budget("shop", 0)),
        (Reason::ScaleDownDisabled, |it| it.node("web-1").scale_down_disabled = true),
        (Reason::DoNotDisrupt, |it| it.node("web-1").do_not_disrupt = true),
        (Reason::Paused, |it| _ = set(it, pause(None, Direction::Down))),
        (Reason::ProtectedPeer, |it| it.group("web").instances[0].anonymous = true),
        (Reason::NotSafeToEvict, |it| {
            Arc::make_mut(&mut it.0.workloads.pods[0].shape).eviction.safe_to_evict =
                Some(SafeToEvict::No)
        }),
    ];
    for (reason, protect) in cases {
        for cpu in ["cpu=1", "cpu=3"] {
            let mut cluster = requested(cpu);
            protect(&mut cluster);
            let plan = cluster.plan("");
            assert_eq!(
                (plan.node("web-1").reason, plan.drained(), plan.growth().as_str()),
                (reason, vec![], "")
            );
            assert_eq!(plan.moves(), ["blocked web-1"]);
        }
    }
}

#[test]
fn an_unready_or_cordoned_node_goes_whatever_keeps_such_nodes() {
    let yaml = "scale-down-unready-enabled: false\nscale-down-utilization-threshold: 0";
    let mut cluster = requested("cpu=1");
    let node = cluster.node("web-1");
    (node.condition, node.cordoned) = (NodeCondition::Unready, true);
    for _ in 0..2 {
        assert_eq!(cluster.pass(yaml).drained(), ["web-1"]);
    }
}

#[test]
fn a_later_node_of_the_same_name_stays() {
    let mut cluster = requested("cpu=1");
    cluster.node("web-1").uid = "another".into();
    assert_eq!(cluster.plan("").drained(), NONE);
}

#[test]
fn a_request_that_is_lifted_ends_its_drain_or_its_move() {
    let mut cluster = requested("cpu=1");
    cluster.pass("");
    cluster.0.levers = Levers::default();
    let plan = cluster.pass("");
    assert_eq!((plan.drained(), plan.returned_to_service()), (vec![], vec!["web-1"]));

    let mut cluster = requested("cpu=3");
    cluster.pass("");
    cluster.join("web");
    cluster.0.levers = Levers::default();
    let plan = cluster.pass("");
    assert_eq!((plan.drained(), plan.moves()), (vec![], vec!["withdrawn web-1 -> 1 web".into()]));
}

#[test]
fn no_pod_is_planned_onto_the_node_and_none_gets_it_back() {
    let mut cluster = requested("cpu=1");
    cluster.budget("shop", 0);
    let yaml = format!("{AT_ONCE}scale-down-utilization-threshold: 0.9");
    assert_eq!(cluster.plan(&yaml).node("web-2").reason, Reason::NoRoomElsewhere);

    let mut cluster = requested("cpu=1");
    cluster.pass("");
    cluster.pending(1, pod("new", "cpu=3"));
    let plan = cluster.pass("");
    assert_eq!((plan.drained(), plan.growth().as_str()), (vec!["web-1"], "web +1"));
}

#[test]
fn two_requested_nodes_do_not_count_on_the_same_room() {
    let mut cluster = requested("cpu=1");
    cluster.add_node("web");
    cluster.running("web-3", pod("cache", "cpu=1"));
    set(&mut cluster, removal("web-3"));
    assert_eq!(cluster.plan("max-drain-parallelism: 5").drained(), ["web-1"]);
}

#[test]
fn the_node_takes_no_new_pods_while_its_jobs_finish() {
    let mut cluster = requested("cpu=1");
    Arc::make_mut(&mut cluster.0.workloads.pods[0].shape).eviction.safe_to_evict =
        Some(SafeToEvict::OnCompletion);
    for _ in 0..2 {
        assert_eq!(cluster.pass("").drained(), NONE);
        assert!(cluster.node("web-1").has_taint(CLOSED_TAINT));
    }
    cluster.0.workloads.pods.remove(0);
    assert_eq!(cluster.pass("").drained(), ["web-1"]);
}

#[test]
fn a_pause_keeps_a_replacement_waiting_for_its_new_node() {
    let mut cluster = requested("cpu=3");
    assert_eq!(cluster.pass("").growth(), "web +1");
    set(&mut cluster, pause(None, Direction::Both));
    cluster.wait(1);
    let plan = cluster.plan("");
    let open = &plan.0.moves[0];
    assert_eq!(
        (open.stage, open.why.reason),
        (autoscale::plan::MoveStage::Provisioning, Reason::Paused)
    );
}
