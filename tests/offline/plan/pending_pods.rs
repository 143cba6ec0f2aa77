//! Which pods buy a node, and which nodes count as room for them.

use autoscale::model::*;

use crate::support::builder::*;

fn one_group(size: u32) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", size, SMALL);
    cluster
}

#[test]
fn expendable_pods_buy_no_node_and_hold_no_room() {
    let filler = || PodShape { priority: -11, ..pod("filler", "cpu=4") };
    let mut cluster = one_group(1);
    cluster.running("web-1", filler());
    cluster.pending(1, filler());
    assert_eq!(cluster.plan(AT_ONCE).drained(), ["web-1"]);
    assert_eq!(cluster.plan("expendable-pods-priority-cutoff: -11").growth(), "web +1");
    cluster.pending(1, pod("web", "cpu=4"));
    assert_eq!(cluster.plan("").pods(), [(1, Reason::Expendable), (1, Reason::FitsExistingNode)]);
}

#[test]
fn a_nominated_pod_holds_its_place_and_keeps_its_node() {
    let mut cluster = one_group(1);
    cluster.add_pod(Placement::Nominated("web-1".into()), pod("urgent", "cpu=1"));
    let verdict = cluster.plan(AT_ONCE);
    assert_eq!(
        (verdict.growth().as_str(), verdict.node("web-1").reason),
        ("", Reason::AwaitedByPod)
    );
    cluster.pending(1, pod("web", "cpu=3500m"));
    assert_eq!(cluster.plan("").growth(), "web +1");
}

#[test]
fn gated_unjudged_and_terminating_pods_are_not_pending() {
    let mut cluster = one_group(0);
    cluster.add_pod(Placement::Held, pod("gated", "cpu=3"));
    cluster.add_pod(Placement::Unjudged, pod("fresh", "cpu=3"));
    cluster.add_pod(Placement::Unschedulable, pod("stopping", "cpu=3")).deletion_timestamp =
        Some(cluster.0.now);
    assert_eq!(cluster.plan("").growth(), "");
    assert_eq!(cluster.plan("bypassed-scheduler-names: default-scheduler").growth(), "web +1");
}

#[test]
fn pods_of_other_schedulers_buy_nothing_but_still_take_room() {
    let foreign = || PodShape { scheduler: Some("volcano".into()), ..pod("batch", "cpu=3") };
    let mut cluster = one_group(1);
    cluster.running("web-1", foreign());
    cluster.pending(2, foreign());
    cluster.pending(1, pod("web", "cpu=3"));
    assert_eq!(cluster.plan("").growth(), "web +3");
    assert_eq!(cluster.plan("allowed-scheduler-names: default-scheduler").growth(), "web +1");
}

#[test]
fn a_pod_waits_for_the_longer_of_the_flag_and_its_own_delay() {
    let mut cluster = one_group(0);
    let shape = PodShape { scale_up_delay: Some(Span::minutes(5)), ..pod("patient", "cpu=3") };
    cluster.add_pod(Placement::Unschedulable, shape).created = cluster.ago(3);
    cluster.add_pod(Placement::Unschedulable, pod("plain", "cpu=3")).created = cluster.ago(3);
    assert_eq!(cluster.plan("").pods(), [(1, Reason::PendingPods), (1, Reason::TooYoung)]);
    cluster.wait(3);
    assert_eq!(cluster.plan("").growth(), "web +2");
    assert_eq!(cluster.plan("new-pod-scale-up-delay: 10m").growth(), "");
}

/// A node that was bought for one pod has just turned ready.
fn just_arrived(node: &str, requests: &str) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, node);
    cluster.pending(1, pod("web", requests));
    assert_eq!(cluster.pass("").growth(), "web +1");
    cluster.wait(3);
    cluster.add_node("web").created = cluster.ago(1);
    cluster
}

#[test]
fn a_node_with_a_startup_taint_is_still_on_its_way() {
    for (key, settings) in [
        ("startup-taint.cluster-autoscaler.kubernetes.io/cni", ""),
        ("ignore-taint.cluster-autoscaler.kubernetes.io/cni", ""),
        ("cilium.io/not-ready", "startup-taint: cilium.io/not-ready"),
        ("cilium.io/not-ready", "ignore-taint: cilium.io/not-ready"),
        ("cilium.io/not-ready", "startup-taint-prefix: cilium.io/"),
    ] {
        let mut cluster = just_arrived(SMALL, "cpu=3");
        cluster.node("web-1").taints.push(Taint::new(key, "", Effect::NoSchedule));
        let verdict = cluster.plan(&format!("{AT_ONCE}{settings}"));
        assert_eq!(verdict.pods(), [(1, Reason::NodeOnItsWay)], "{key} {settings}");
        assert_eq!(verdict.node("web-1").reason, Reason::Starting);
    }
}

#[test]
fn new_nodes_are_not_expected_to_have_a_status_taint() {
    for (key, settings, growth) in [
        ("status-taint.cluster-autoscaler.kubernetes.io/busy", "", "web +1"),
        ("example.com/busy", "status-taint: example.com/busy", "web +1"),
        ("example.com/busy", "", ""),
    ] {
        let mut cluster = one_group(1);
        cluster.node("web-1").taints.push(Taint::new(key, "", Effect::NoSchedule));
        cluster.pending(1, pod("web", "cpu=3"));
        let verdict = cluster.plan(settings);
        assert_eq!(
            (verdict.growth().as_str(), verdict.group("web").nodes.ready),
            (growth, 1),
            "{key} {settings}"
        );
    }
}

#[test]
fn a_young_node_that_lacks_its_gpu_is_waited_for_with_no_label_needed() {
    let mut cluster = just_arrived("cpu=4,memory=16Gi,nvidia.com/gpu=1", "nvidia.com/gpu=1");
    cluster.node("web-1").allocatable.set("nvidia.com/gpu", 0);
    cluster.node("web-1").capacity.set("nvidia.com/gpu", 0);
    let verdict = cluster.pass(AT_ONCE);
    assert_eq!((verdict.pods(), verdict.drained()), (vec![(1, Reason::NodeOnItsWay)], vec![]));
    cluster.wait(5);
    assert_eq!(cluster.plan("").group("web").nodes.starting, 1);
    assert_eq!(cluster.plan("max-node-startup-time: 5m").group("web").nodes.starting, 0);
}

#[test]
fn nodes_left_behind_by_deleted_machines_do_not_complete_a_scale_up() {
    let mut cluster = one_group(3);
    cluster.pass(AT_ONCE);
    for node in &mut cluster.0.nodes {
        let Stored::Valid(NodeState { removal: Some(removal), .. }) = &mut node.state else {
            panic!("not drained")
        };
        removal.phase = RemovalPhase::Deleting;
    }
    cluster.group("web").target_size = 0;
    cluster.group("web").instances = Vec::new();
    cluster.pending(3, pod("web", "cpu=3"));
    let growths = [(); 3].map(|()| (cluster.pass("").growth(), cluster.wait(1)).0);
    assert_eq!(growths, ["web +3", "", ""]);
}

#[test]
fn a_node_with_a_stranded_deletion_taint_is_not_taken_for_one_on_its_way() {
    let mut cluster = one_group(1);
    let since = cluster.ago(30).unix().to_string();
    cluster.node("web-1").taints.push(Taint::new(DELETION_TAINT, since, Effect::NoSchedule));
    cluster.pending(1, pod("web", "cpu=3"));
    let verdict = cluster.plan("");
    assert_eq!(
        (verdict.returned_to_service(), verdict.pods()),
        (vec!["web-1"], vec![(1, Reason::FitsExistingNode)])
    );
    // Cluster Autoscaler's cordon cannot be told from a person's, so it stays and a node is bought.
    cluster.node("web-1").cordoned = true;
    assert_eq!(cluster.plan("").growth(), "web +1");
}

#[test]
fn a_group_known_only_by_a_cordoned_unready_node_grows_on_request() {
    let mut cluster = one_group(1);
    cluster.group("web").template_spec.capacity = Resources::default();
    cluster.node("web-1").cordoned = true;
    cluster.node("web-1").condition = NodeCondition::Unready;
    cluster.pending(1, pod("web", "cpu=3"));
    assert_eq!(cluster.plan("").refusal("web").reason, Reason::Taint);
    assert_eq!(cluster.plan("scale-from-unschedulable: true").growth(), "web +1");
}

#[test]
fn the_last_nodes_shape_is_trusted_until_it_expires() {
    let mut cluster = one_group(0);
    cluster.group("web").template_spec.capacity = Resources::default();
    let size = resources("cpu=4,memory=16Gi,pods=110");
    let seen = SeenNode {
        seen: cluster.ago(120),
        capacity: size.clone(),
        allocatable: size,
        ..SeenNode::default()
    };
    cluster.store("web", "lastNode", seen);
    cluster.pending(1, pod("web", "cpu=3"));
    assert_eq!(cluster.plan("").growth(), "web +1");
    assert_eq!(
        cluster.plan("node-info-cache-expire-time: 1h").refusal("web").reason,
        Reason::NoNodeShape
    );
}

#[test]
fn a_pod_made_this_very_second_buys_a_node() {
    let mut cluster = one_group(0);
    cluster.add_pod(Placement::Unschedulable, pod("web", "cpu=3")).created = cluster.0.now;
    assert_eq!(cluster.plan("").growth(), "web +1");
}

#[test]
fn a_daemon_set_that_does_not_run_yet_is_counted_on_a_new_node() {
    let mut cluster = one_group(1);
    cluster.running("web-1", pod("old", "cpu=4"));
    cluster.pending(2, pod("web", "cpu=2"));
    assert_eq!(cluster.plan("").growth(), "web +1");
    let shape = PodShape { role: Role::Daemon, ..pod("agent", "cpu=100m") }.into();
    cluster.0.workloads.daemon_sets.push(Pod { shape, ..Pod::default() });
    assert_eq!(cluster.plan("").growth(), "web +2");
}

#[test]
fn one_failed_gpu_driver_does_not_stop_the_group_from_growing() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("gpu", 2, "cpu=4,memory=16Gi,nvidia.com/gpu=1");
    let (created, broken) = (cluster.ago(60), cluster.node("gpu-2"));
    broken.created = created;
    broken.capacity.extended = [].into();
    broken.allocatable.extended = [].into();
    cluster.running("gpu-1", pod("train", "nvidia.com/gpu=1"));
    cluster.add_pod(Placement::Unschedulable, pod("train", "nvidia.com/gpu=1")).created =
        cluster.0.now;
    assert_eq!(cluster.plan("").growth(), "gpu +1");

    cluster.0.nodes.remove(0);
    cluster.group("gpu").instances.remove(0);
    cluster.group("gpu").target_size = 1;
    let remembered = cluster
        .plan("")
        .0
        .group_actions
        .remove(0)
        .state
        .template_cache
        .last_node()
        .unwrap()
        .clone();
    assert_eq!(remembered.allocatable.gpu(), Some(("nvidia.com/gpu", 1)));
}

#[test]
fn a_working_node_is_not_waited_for_because_another_has_a_device() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 2, SMALL);
    cluster.node("web-1").allocatable.set("example.com/dongle", 1);
    cluster.node("web-2").created = cluster.ago(5);
    for node in ["web-1", "web-2"] {
        cluster.running(node, pod("shop", "cpu=4"));
    }
    cluster.pending(1, pod("shop", "cpu=4"));
    assert_eq!(cluster.plan("").growth(), "web +1");
}

#[test]
fn a_zone_that_starts_at_zero_gets_its_share_in_the_same_pass() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("a", 1, SMALL).max = 4;
    cluster.add_group("b", 0, SMALL);
    for zone in ["a", "b"] {
        cluster.label(zone, ZONE_LABEL, zone);
    }
    cluster.running("a-1", pod("old", "cpu=4"));
    cluster.pending(16, spread_over_zones(pod("shop", "cpu=1")));
    assert_eq!([(); 2].map(|()| cluster.pass("").growth()), ["a +2, b +2", ""]);
}

#[test]
fn each_young_pod_is_told_its_own_time() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL);
    cluster.pending(2, pod("shop", "cpu=1"));
    cluster.0.workloads.pods[0].created = cluster.ago(4);
    cluster.0.workloads.pods[1].created = cluster.ago(1);
    let plan = cluster.plan("new-pod-scale-up-delay: 5m").0;
    let causes: Vec<&Cause> = plan.pods.iter().map(|finding| finding.why.cause()).collect();
    let until =
        |minutes| Cause::PendingPod(PendingPodCause::TooYoung { until: cluster.ago(minutes) });
    assert_eq!(causes, [&until(-1), &until(-4)]);
}
