//! Limits on the whole cluster, and each group's bounds.

use autoscale::model::*;

use crate::support::builder::*;

/// One full node of ours, one that is not ours, and pods for ten more.
fn crowded() -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 1, SMALL);
    cluster.add_unmanaged_node("control", SMALL).cordoned = true;
    cluster.running("web-1", pod("old", "cpu=4"));
    cluster.pending(10, pod("web", "cpu=3"));
    cluster
}

#[test]
fn maxima_count_unmanaged_nodes_and_nodes_on_their_way() {
    for limit in ["max-nodes-total: 5", "cores-total: '0:23'", "memory-total: '0:80'"] {
        let mut cluster = crowded();
        let verdict = cluster.pass(limit);
        assert_eq!(verdict.growth(), "web +3", "{limit}");
        assert!(
            verdict.refusal("web").message().contains(limit.split(':').next().unwrap()),
            "{limit}"
        );
        cluster.wait(1);
        assert_eq!(cluster.plan(limit).growth(), "", "{limit}");
    }
}

#[test]
fn a_virtual_kubelet_counts_for_no_cores() {
    let mut cluster = crowded();
    let node = cluster.add_unmanaged_node("virtual", "cpu=10000,memory=4Ti");
    node.labels.insert("type".into(), "virtual-kubelet".into());
    node.cordoned = true;
    assert_eq!(cluster.plan("cores-total: '0:20'").growth(), "web +3");
}

#[test]
fn gpus_are_limited_by_type() {
    let mut cluster = SnapshotBuilder::new();
    for name in ["a100", "t4"] {
        cluster.add_group(name, 0, "cpu=4,memory=16Gi,nvidia.com/gpu=2");
        cluster.label(name, "cluster-api/accelerator", name);
    }
    cluster.pending(10, pod("train", "cpu=1,nvidia.com/gpu=1"));
    assert_eq!(cluster.plan("gpu-total: ['a100:0:5']").growth(), "a100 +2, t4 +3");
}

#[test]
fn one_pass_adds_at_most_its_share_and_the_next_goes_on() {
    let mut cluster = crowded();
    let growths = [(); 4].map(|()| cluster.pass("max-nodes-per-scaleup: 4").growth());
    assert_eq!(growths, ["web +4", "web +4", "web +2", ""]);
}

#[test]
fn the_most_important_pods_get_the_last_nodes() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL).max = 1;
    cluster.pending(1, pod("large", "cpu=4"));
    cluster.pending(2, autoscale::model::PodShape { priority: 100, ..pod("urgent", "cpu=2") });
    let verdict = cluster.plan("");
    assert_eq!(verdict.pods(), [(2, Reason::PendingPods), (1, Reason::NoGroupFits)]);
    assert_eq!(verdict.refusal("web").reason, Reason::AtMaximum);
}

#[test]
fn minima_stop_removal_and_buy_nothing() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 5, SMALL);
    assert_eq!(cluster.plan(&format!("{AT_ONCE}cores-total: '12:100'")).drained().len(), 2);
    assert_eq!(cluster.plan(&format!("{AT_ONCE}memory-total: '60:1000'")).drained().len(), 1);
    let verdict = cluster.plan(&format!("{AT_ONCE}cores-total: '40:100'"));
    assert_eq!((verdict.growth(), verdict.drained()), (String::new(), vec![]));
}

#[test]
fn a_group_below_its_minimum_grows_on_request_and_pods_count_on_those_nodes() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL).min = 3;
    assert_eq!(cluster.plan("").growth(), "");
    cluster.pending(1, pod("web", "cpu=3"));
    assert_eq!(cluster.plan("").growth(), "web +1");
    assert_eq!(cluster.plan("enforce-node-group-min-size: true").growth(), "web +3");
}

#[test]
fn being_above_the_maximum_removes_no_busy_node() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 2, SMALL).max = 1;
    for node in ["web-1", "web-2"] {
        cluster.running(node, pod("web", "cpu=3"));
    }
    let verdict = cluster.plan(AT_ONCE);
    assert_eq!((verdict.drained(), verdict.group("web").planned_size), (vec![], Some(2)));
}

#[test]
fn the_pace_sends_no_pod_to_a_worse_group_and_binds_a_minimum_too() {
    let mut cluster = crowded();
    cluster.add_group("huge", 0, "cpu=64,memory=1Ti");
    let verdict = cluster.plan("max-nodes-per-scaleup: 4");
    assert_eq!(verdict.growth(), "web +4");
    assert_eq!(verdict.pods(), [(4, Reason::PendingPods), (6, Reason::ClusterLimit)]);

    cluster.0.workloads.pods.clear();
    cluster.group("web").min = 9;
    assert_eq!(
        cluster.plan("max-nodes-per-scaleup: 4\nenforce-node-group-min-size: true").growth(),
        "web +4"
    );
}

#[test]
fn a_minimum_comes_before_pods_and_one_that_a_limit_blocks_is_reported() {
    let mut cluster = crowded();
    cluster.add_group("tiny", 0, "cpu=1,memory=1Gi");
    let verdict =
        cluster.plan("max-nodes-total: 4\ngroups: [{match: tiny, schedules: [{min: 3}]}]");
    assert_eq!(
        (verdict.growth(), verdict.problems()),
        ("tiny +2".into(), vec![Reason::ClusterLimit])
    );
}

#[test]
fn the_most_important_pods_get_the_last_nodes_whatever_their_group() {
    let mut cluster = SnapshotBuilder::new();
    for name in ["a", "b"] {
        cluster.add_group(name, 0, SMALL);
    }
    cluster.pending(2, pod_for(("group", "a"), "low", "cpu=4"));
    cluster.pending(1, PodShape { priority: 1000, ..pod_for(("group", "b"), "urgent", "cpu=2") });
    assert_eq!(cluster.plan("max-nodes-total: 1").growth(), "b +1");
    assert_eq!(cluster.plan("max-nodes-total: 2").growth(), "a +1, b +1");
}

#[test]
fn a_gpu_counts_before_its_driver_has_started() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("a100", 0, "cpu=4,memory=16Gi,nvidia.com/gpu=1");
    cluster.label("a100", "cluster-api/accelerator", "a100");
    let (now, node) = (cluster.0.now, cluster.add_node("a100"));
    node.created = now;
    node.capacity.extended = [].into();
    node.allocatable.extended = [].into();
    cluster.pending(2, pod("train", "nvidia.com/gpu=1"));
    assert_eq!(
        ["0:1", "0:2"].map(|gpus| cluster.plan(&format!("gpu-total: ['a100:{gpus}']")).growth()),
        ["", "a100 +1"]
    );
}

#[test]
fn a_size_counts_even_when_all_its_nodes_look_as_if_they_were_leaving() {
    let mut cluster = crowded();
    let pool = cluster.add_group("pool", 2, SMALL);
    pool.target_size = 1;
    pool.max = 1;
    for name in ["pool-1", "pool-2"] {
        cluster.node(name).taints.push(Taint::new(DELETION_TAINT, "", Effect::NoSchedule));
    }
    assert_eq!(cluster.plan("max-nodes-total: 4").growth(), "web +1");
}
