//! Groups that count their deleting machines, and health checks that replace machines.

use autoscale::model::*;

use crate::support::builder::*;

/// `web` has so many nodes, and the first is being deleted.
fn with_deleting(nodes: u32) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    let group = cluster.add_group("web", nodes, SMALL);
    group.deleting_holds_replica = true;
    group.deleting_outlasts_size = true;
    group.instances[0].phase = InstancePhase::Deleting;
    cluster
}

#[test]
fn a_deleting_machine_is_not_awaited_or_taken_back_and_the_group_grows_past_it() {
    let mut cluster = with_deleting(2);
    cluster.fill("web");
    for _ in 0..40 {
        let verdict = cluster.pass("");
        assert_eq!(
            (verdict.changes(), verdict.problems(), verdict.group("web").nodes.awaited),
            (vec![], vec![], 0)
        );
        cluster.wait(1);
    }
    cluster.pending(1, pod("shop", "cpu=3"));
    assert_eq!(cluster.pass("").changes(), [&Change::Increase { to: 3 }]);
    assert_eq!(cluster.plan("").pods(), [(1, Reason::NodeOnItsWay)]);
}

#[test]
fn after_a_scale_down_the_size_must_first_cover_the_machine_that_is_still_deleting() {
    let mut cluster = with_deleting(2);
    cluster.group("web").target_size = 1;
    cluster.fill("web");
    cluster.pending(1, pod("shop", "cpu=3"));
    assert_eq!(cluster.plan("").changes(), [&Change::Increase { to: 3 }]);
    assert_eq!(cluster.plan("max-nodes-total: 2").refusal("web").reason, Reason::ClusterLimit);
    cluster.group("web").max = 2;
    assert!(cluster.plan("").refusal("web").message().contains("1 machine being deleted"));
    cluster.group("web").deleting_outlasts_size = false;
    assert_eq!(cluster.plan("").changes(), [&Change::Increase { to: 2 }]);
}

#[test]
fn a_machine_that_never_finishes_deleting_does_not_stop_scale_down() {
    let mut cluster = with_deleting(3);
    cluster.running("web-2", pod("old", "cpu=4"));
    let verdict = cluster.plan(AT_ONCE);
    assert_eq!((verdict.drained(), verdict.group("web").planned_size), (vec!["web-3"], Some(1)));
    cluster.group("web").min = 2;
    assert_eq!(cluster.plan(AT_ONCE).node("web-3").reason, Reason::AtMinimum);
}

#[test]
fn taking_a_machine_back_lowers_the_size_far_enough_to_reach_it() {
    let mut cluster = with_deleting(2);
    cluster.fill("web");
    cluster.add_machine("web", "dud");
    cluster.group("web").target_size = 3;
    cluster.wait(15);
    assert_eq!(
        cluster.plan("").changes(),
        [&Change::Decrease { to: 1, instances: vec!["dud".into()] }]
    );
}

/// The minute in which `well` grows, while a health check replaces `web`'s machine every ten
/// minutes.
fn minute_of_fallback(min: u32, deletion_minutes: i64) -> Option<i64> {
    let mut cluster = SnapshotBuilder::new();
    let web = cluster.add_group("web", 0, SMALL);
    web.deleting_holds_replica = true;
    web.min = min;
    web.max = 1;
    web.target_size = 1;
    cluster.add_group("well", 0, "cpu=8,memory=32Gi").max =
        if deletion_minutes > 0 { 0 } else { 5 };
    cluster.pending(1, pod("shop", "cpu=3"));
    (0..60).find(|minute| {
        if minute % 10 == 0 {
            for machine in &mut cluster.group("web").instances {
                machine.phase = InstancePhase::Deleting;
            }
        }
        if *minute == 0 || (*minute >= 10 && minute % 10 == deletion_minutes) {
            cluster.group("web").instances.clear();
            cluster.add_machine("web", &format!("web-{minute}"));
        }
        let verdict = cluster.pass("");
        cluster.wait(1);
        let has_given_up = verdict.problems().contains(&Reason::InstancesUnregistered);
        has_given_up && (deletion_minutes > 0 || verdict.growth() == "well +1")
    })
}

#[test]
fn the_shortage_is_timed_and_not_each_machine_of_a_health_check() {
    assert_eq!(minute_of_fallback(0, 0), Some(15));
    assert_eq!(minute_of_fallback(1, 0), Some(15), "at the minimum");
    assert_eq!(minute_of_fallback(0, 2), Some(15), "with a gap between two machines");
}

#[test]
fn a_scale_up_beside_a_machine_that_never_joined_and_never_goes_gets_its_full_time() {
    let mut cluster = with_deleting(1);
    cluster.0.nodes.clear();
    cluster.group("web").instances.clear();
    cluster.add_machine("web", "stuck");
    cluster.pass("");
    cluster.group("web").instances[0].phase = InstancePhase::Deleting;
    cluster.wait(20);
    cluster.pending(1, pod("shop", "cpu=3"));
    assert_eq!(cluster.pass("").changes(), [&Change::Increase { to: 2 }]);
    cluster.add_machine("web", "new");
    let timed_out = (1..60).find(|_| {
        cluster.wait(1);
        !cluster.pass("").problems().is_empty()
    });
    assert_eq!(timed_out, Some(15));
}

#[test]
fn machines_beyond_a_size_that_someone_has_lowered_are_no_shortage() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 1, SMALL);
    cluster.fill("web");
    cluster.pending(1, pod("shop", "cpu=3"));
    assert_eq!(cluster.pass("").growth(), "web +1");
    cluster.add_machine("web", "surplus");
    cluster.wait(10);
    cluster.group("web").target_size = 1;
    assert_eq!(cluster.pass("").changes(), [&Change::Increase { to: 2 }]);
    assert_eq!(cluster.state("web").provisioning.shortage(), None);
}

#[test]
fn a_trickle_of_new_pods_does_not_put_the_timeout_off() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("pool", 0, SMALL);
    let timed_out = (0..60).find(|minute| {
        if minute % 10 == 0 {
            cluster.pending(1, pod("shop", "cpu=3"));
        }
        let problems = cluster.pass("").problems();
        cluster.wait(1);
        problems.contains(&Reason::ScaleUpTimedOut)
    });
    assert_eq!(timed_out, Some(15));
}

#[test]
fn a_group_that_is_always_growing_has_no_shortage_while_its_nodes_arrive() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL).max = 100;
    for minute in 0..40 {
        if minute >= 3 {
            let now = cluster.0.now;
            let node = cluster.add_node("web");
            node.created = now;
            let name = node.name.clone();
            cluster.0.workloads.pods[minute - 3].placement = Placement::Bound(name);
        }
        cluster.pending(1, pod("shop", "cpu=3"));
        let verdict = cluster.pass("");
        assert_eq!(
            (verdict.growth().as_str(), verdict.problems()),
            ("web +1", vec![]),
            "minute {minute}"
        );
        cluster.wait(1);
    }
}

#[test]
fn the_providers_error_is_shown_while_the_machine_is_awaited_and_when_it_is_given_up() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL).target_size = 1;
    let error =
        CloudError { code: "InstanceProvisionFailed".into(), message: "no such image".into() };
    cluster.add_machine("web", "dud").provisioning_error = Some(error);
    cluster.pending(1, pod("shop", "cpu=3"));
    let verdict = cluster.pass("");
    assert_eq!(verdict.problems(), [Reason::ProvisioningError]);
    assert!(verdict.0.pods[0].why.message().contains("InstanceProvisionFailed: no such image"));
    cluster.wait(15);
    assert!(
        cluster.plan("").group("web").backoff.as_ref().unwrap().message.contains("no such image")
    );
}

#[test]
fn our_own_marks_that_the_provider_has_yet_to_act_on_stop_no_timer() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 3, SMALL);
    cluster.pass("");
    let (now, group) = (cluster.0.now, cluster.group("web"));
    group.instances[0].mark = Some(DeletionMark::Ours);
    group.target_size = 2;
    cluster.store("web", "removing", serde_json::json!({ "web-1": now }));
    cluster.wait(1);
    let verdict = cluster.plan("");
    assert_eq!(
        (verdict.node("web-2").reason, verdict.returned_to_service()),
        (Reason::Unneeded, vec![])
    );
}

#[test]
fn many_machines_that_were_only_just_removed_get_a_little_time_before_the_group_grows_past_them() {
    let mut cluster = with_deleting(11);
    let group = cluster.group("web");
    for machine in &mut group.instances[..10] {
        machine.phase = InstancePhase::Deleting;
    }
    group.target_size = 1;
    cluster.store("web", "lastDeletion", cluster.ago(1));
    cluster.fill("web");
    cluster.pending(1, pod("shop", "cpu=3"));
    assert_eq!(cluster.pass("").changes(), [&Change::Increase { to: 2 }]);
    cluster.wait(1);
    assert_eq!(cluster.pass("").pods(), [(1, Reason::NodeOnItsWay)]);
    cluster.wait(1);
    assert_eq!(cluster.pass("").changes(), [&Change::Increase { to: 12 }]);
}

#[test]
fn in_a_pool_a_machine_that_a_scale_down_removed_does_not_take_the_next_scale_up() {
    let mut cluster = with_deleting(2);
    let pool = cluster.group("web");
    pool.deleting_outlasts_size = false;
    pool.target_size = 1;
    cluster.fill("web");
    cluster.pending(1, pod("shop", "cpu=3"));
    assert_eq!(cluster.pass("").growth(), "web +1");
    assert_eq!(cluster.pass("").pods(), [(1, Reason::NodeOnItsWay)]);
}

#[test]
fn a_pool_that_picks_its_victims_is_not_lowered_past_a_deleting_machine() {
    let mut cluster = with_deleting(3);
    for instance in &mut cluster.group("web").instances {
        instance.anonymous = true;
    }
    cluster.running("web-2", pod("old", "cpu=4"));
    let verdict = cluster.plan(AT_ONCE);
    assert_eq!((verdict.node("web-3").reason, verdict.0.removals.len()), (Reason::Settling, 0));
}
