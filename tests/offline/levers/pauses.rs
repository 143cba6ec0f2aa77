//! `pause`.

use autoscale::model::*;

use super::{NONE, pause, set};
use crate::support::builder::*;

/// `grows` has a pending pod, and `shrinks` an empty node.
fn busy() -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("grows", 0, SMALL);
    cluster.add_group("shrinks", 1, SMALL);
    cluster.pending(1, pod_for(("group", "grows"), "shop", "cpu=3"));
    cluster
}

#[test]
fn a_pause_stops_its_group_in_its_direction_until_it_expires() {
    for (group, direction, grows, shrinks) in [
        (None, Direction::Both, false, false),
        (None, Direction::Up, false, true),
        (None, Direction::Down, true, false),
        (Some("grows"), Direction::Both, false, true),
        (Some("shrinks"), Direction::Both, true, false),
        (Some("rows"), Direction::Both, true, true),
    ] {
        let mut cluster = busy();
        set(&mut cluster, pause(group, direction));
        let effects = |cluster: &SnapshotBuilder| {
            let plan = cluster.plan(AT_ONCE);
            (!plan.growth().is_empty(), !plan.drained().is_empty())
        };
        cluster.wait(59);
        assert_eq!(effects(&cluster), (grows, shrinks), "{group:?} {direction}");
        cluster.wait(1);
        assert_eq!(effects(&cluster), (true, true));
    }
}

#[test]
fn pods_that_waited_for_the_paused_group_go_elsewhere_at_once() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("a", 0, SMALL);
    cluster.pending(1, pod("shop", "cpu=3"));
    assert_eq!(cluster.pass("").growth(), "a +1");
    cluster.add_group("b", 0, SMALL);
    assert_eq!(cluster.pass("").growth(), "");
    set(&mut cluster, pause(Some("a"), Direction::Up));
    assert_eq!(cluster.pass("").growth(), "b +1");
    assert_eq!(cluster.pass("").growth(), "");
}

#[test]
fn a_pause_cancels_a_drain_and_says_who_set_it() {
    let mut cluster = busy();
    assert_eq!(cluster.pass(AT_ONCE).drained(), ["shrinks-1"]);
    set(&mut cluster, pause(Some("shrinks"), Direction::Down));
    let plan = cluster.pass(AT_ONCE);
    assert_eq!((plan.drained(), plan.returned_to_service()), (vec![], vec!["shrinks-1"]));
    assert_eq!(
        plan.node("shrinks-1").message_at(cluster.0.now),
        "scale-down of shrinks is paused for another 1h, by alice: a test"
    );
}

#[test]
fn a_paused_group_keeps_its_dead_machines() {
    for (direction, min) in [(Direction::Down, 0), (Direction::Up, 1)] {
        let mut cluster = SnapshotBuilder::new();
        let group = cluster.add_group("a", 0, SMALL);
        (group.min, group.target_size) = (min, 1);
        cluster.add_machine("a", "dead").phase =
            InstancePhase::Failed { code: "Broken".into(), message: String::new() };
        assert_eq!(cluster.plan("").changes().len(), 1);
        set(&mut cluster, pause(None, direction));
        assert_eq!(cluster.plan("").changes().len(), 0, "{direction}");
    }
}

#[test]
fn levers_that_cannot_be_understood_pause_everything_aloud() {
    for list in [Stored::Garbled("noise".into()), Stored::Newer(2)] {
        let mut cluster = busy();
        cluster.0.levers.list = list;
        let plan = cluster.plan(AT_ONCE);
        assert_eq!((plan.growth().as_str(), plan.problems()), ("", vec![Reason::LeversUnreadable]));
        assert_eq!(plan.drained(), NONE);
    }
}
