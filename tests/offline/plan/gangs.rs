//! Pending pods that are marked as one gang get nodes all together or not at all.

use autoscale::model::*;

use crate::support::builder::*;

fn member(kind: GangKind, size: Option<u32>) -> PodShape {
    let gang = Gang { kind, name: "train".into(), replica: String::new(), size };
    PodShape { gang: Some(Box::new(gang)), ..pod("worker", "cpu=4") }
}

/// So many pods of a gang, whose object gives it this size.
fn cluster(max: u32, pods: usize, kind: GangKind, size: Option<u32>) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("a", 0, SMALL).max = max;
    cluster.pending(pods, member(kind, None));
    cluster
        .0
        .workloads
        .capacity
        .gang_sizes
        .extend(size.map(|size| (kind.key("default", "train"), size)));
    cluster
}

#[test]
fn a_gang_of_eight_gets_eight_nodes_or_none() {
    for kind in [GangKind::Coscheduling, GangKind::Volcano, GangKind::Workload, GangKind::PodGroup]
    {
        let plan = cluster(5, 8, kind, Some(8)).plan("");
        assert_eq!((plan.growth(), plan.pods()), (String::new(), vec![(8, Reason::NoGroupFits)]));
        let mut cluster = cluster(8, 8, kind, Some(8));
        let plan = cluster.pass("");
        assert_eq!((plan.growth(), plan.0.group_actions[0].pods.len()), ("a +8".into(), 8));
        assert_eq!(cluster.pass("").pods(), [(8, Reason::NodeOnItsWay)]);
    }
}

#[test]
fn other_pods_are_served_beside_a_gang_that_does_not_fit() {
    let mut cluster = cluster(5, 0, GangKind::Kueue, None);
    cluster.pending(8, member(GangKind::Kueue, Some(8)));
    cluster.pending(1, pod("web", "cpu=4"));
    assert_eq!(cluster.plan("").growth(), "a +1");
}

#[test]
fn pods_beyond_the_minimum_get_what_is_left_and_running_ones_count() {
    let mut cluster = cluster(5, 8, GangKind::Coscheduling, Some(4));
    let plan = cluster.plan("");
    assert_eq!(
        (plan.growth(), plan.pods()),
        ("a +5".into(), vec![(3, Reason::NoGroupFits), (5, Reason::PendingPods)])
    );

    cluster.0.workloads.capacity.gang_sizes.values_mut().for_each(|size| *size = 8);
    cluster.add_unmanaged_node("big", "cpu=12");
    for pod in &mut cluster.0.workloads.pods[..3] {
        pod.placement = Placement::Bound("big".into());
    }
    assert_eq!(cluster.plan("").growth(), "a +5");
}

#[test]
fn a_gang_waits_until_enough_of_its_pods_exist() {
    let mut cluster = cluster(8, 5, GangKind::Coscheduling, Some(8));
    let plan = cluster.plan("");
    assert!(plan.growth().is_empty() && plan.0.pods[0].is_unserved());
    assert_eq!(plan.pods(), [(5, Reason::GangIncomplete)]);
    // The scheduler holds these back while it waits for the rest.
    for _ in 0..3 {
        cluster.add_pod(Placement::Unjudged, member(GangKind::Coscheduling, None));
    }
    assert_eq!(cluster.plan("").growth(), "a +8");
}

#[test]
fn without_a_size_pods_are_served_one_by_one_unless_the_scheduler_has_rules_of_its_own() {
    assert_eq!(cluster(5, 8, GangKind::Volcano, None).plan("").growth(), "a +5");
    let plan = cluster(8, 8, GangKind::PodGroup, None).plan("");
    assert_eq!((plan.growth(), plan.pods()), (String::new(), vec![(8, Reason::NotSimulated)]));
}
