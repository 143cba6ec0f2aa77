//! `scale`.

use autoscale::model::*;

use super::{NONE, minimum, pause, set};
use crate::support::builder::*;

#[test]
fn the_minimum_holds_from_its_start_to_its_end() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL);
    let start = cluster.ago(-10);
    set(&mut cluster, minimum("web", 2)).start = Some(start);
    let early = cluster.pass(AT_ONCE);
    assert_eq!((early.growth().as_str(), early.group("web").levers.len()), ("", 1));

    cluster.wait(10);
    let plan = cluster.pass(AT_ONCE);
    assert_eq!(
        (plan.growth().as_str(), plan.0.group_actions[0].why.reason),
        ("web +2", Reason::RequestedMinimum)
    );
    cluster.join("web");
    cluster.join("web");
    cluster.wait(49);
    let plan = cluster.pass(AT_ONCE);
    assert_eq!(plan.drained(), NONE);
    assert_eq!(plan.node("web-1").reason, Reason::RequestedMinimum);
    cluster.wait(1);
    assert_eq!(cluster.pass(AT_ONCE).drained(), ["web-1", "web-2"]);
}

#[test]
fn the_groups_maximum_cuts_a_lever_or_a_schedule_short_and_says_so() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL).max = 3;
    let outcome = |cluster: &SnapshotBuilder, yaml| {
        let plan = cluster.plan(yaml);
        (plan.growth(), plan.group("web").minimum_cut_short.as_ref().map(Why::message))
    };
    assert_eq!(
        outcome(&cluster, "groups: [{match: web, schedules: [{min: 3}]}]"),
        ("web +3".into(), None)
    );
    let (growth, note) = outcome(&cluster, "groups: [{match: web, schedules: [{min: 5}]}]");
    assert_eq!(growth, "web +3");
    assert!(note.unwrap().contains("maximum of 3 cuts short the minimum of 5 that the schedule"));

    set(&mut cluster, minimum("web", 14));
    let (growth, note) = outcome(&cluster, "groups: [{match: web, schedules: [{max: 1}]}]");
    assert_eq!(growth, "web +3", "it outranks a schedule's maximum");
    assert!(note.unwrap().contains("minimum of 14 that alice asks for"));
}

#[test]
fn a_pause_outranks_it() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL);
    set(&mut cluster, minimum("web", 2));
    set(&mut cluster, pause(None, Direction::Up));
    assert_eq!(cluster.plan("").growth(), "");
}
