//! What one pass makes of the requests of earlier ones.

use autoscale::model::*;

use crate::support::builder::*;

#[test]
fn taking_back_an_old_shortfall_leaves_a_newer_request_in_time() {
    let mut cluster = SnapshotBuilder::new();
    let group = cluster.add_group("web", 0, SMALL);
    group.min = 2;
    group.target_size = 2;
    cluster.store(
        "web",
        "shortfall",
        Placeholders { count: 2, since: cluster.ago(60), timed_out: true },
    );
    cluster.pending(2, pod("shop", "cpu=3"));

    let sizes = [(); 4].map(|()| {
        cluster.pass("");
        cluster.wait(1);
        cluster.group("web").target_size
    });
    assert_eq!(sizes, [4, 2, 2, 2]);
}

#[test]
fn a_group_whose_machines_were_all_stopped_does_not_stand_still() {
    let mut cluster = SnapshotBuilder::new();
    let group = cluster.add_group("spot", 5, SMALL);
    group.removal_method = RemovalMethod::DeleteById;
    for instance in &mut group.instances {
        instance.phase =
            InstancePhase::Failed { code: "Deallocated".into(), message: "it was evicted".into() };
    }
    assert_eq!(cluster.plan("").drained().len(), 5);
}

#[test]
fn machines_of_a_group_that_a_later_release_owns_are_waited_for_while_they_are_young() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("other", 0, SMALL);
    let (created, group) = (Some(cluster.0.now), cluster.add_group("web", 0, SMALL));
    group.instances.push(Instance {
        id: "booting".into(),
        created,
        joined: Joined::Never,
        ..Instance::default()
    });
    group.target_size = 1;
    group.state = Stored::Newer(99);
    cluster.pending(1, pod("shop", "cpu=3"));
    assert_eq!(cluster.plan("").pods(), [(1, Reason::NodeOnItsWay)]);
    cluster.wait(15);
    assert_eq!(cluster.plan("").growth(), "other +1");
}

#[test]
fn a_node_whose_removal_may_have_been_requested_takes_no_pod_until_the_request_would_show() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 1, SMALL).removal_method = RemovalMethod::DeleteById;
    assert_eq!(cluster.pass(AT_ONCE).drained(), ["web-1"]);
    // The pass died between announcing the deletion and recording it on the group.
    let mut marks = cluster.node("web-1").marks();
    marks.state.removal.as_mut().unwrap().phase = RemovalPhase::Deleting;
    *cluster.node("web-1") = cluster.node("web-1").with_marks(&marks);
    cluster.state("web").deletion.abandon();
    cluster.node("web-1").scale_down_disabled = true;

    cluster.wait(1);
    let verdict = cluster.plan(AT_ONCE);
    assert_eq!(
        (verdict.node("web-1").reason, verdict.returned_to_service()),
        (Reason::Settling, vec![])
    );
    cluster.wait(1);
    assert_eq!(cluster.plan(AT_ONCE).returned_to_service(), ["web-1"]);
}

#[test]
fn no_node_goes_while_a_lower_size_would_only_cancel_a_machine_that_is_owed() {
    for (method, drained) in
        [(RemovalMethod::MarkAndLower, vec![]), (RemovalMethod::DeleteById, vec!["web-1"])]
    {
        let mut cluster = SnapshotBuilder::new();
        let group = cluster.add_group("web", 1, SMALL);
        group.target_size = 2;
        group.removal_method = method;
        assert_eq!(cluster.plan(AT_ONCE).drained(), drained, "{method:?}");
    }
}
