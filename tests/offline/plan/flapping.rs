//! Growing and shrinking never undo each other for long.

use autoscale::model::*;

use crate::support::builder::*;

/// `web-1` holds a large pod and a small one. Only `web-2` has room for the large one, and not for
/// both.
fn tight() -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 3, "cpu=8,memory=32Gi");
    for (node, name, cpu) in
        [("web-1", "db", 3), ("web-1", "api", 1), ("web-2", "old", 5), ("web-3", "old", 7)]
    {
        cluster.running(node, pod(name, &format!("cpu={cpu}")));
    }
    cluster
}

fn remember_stranding(cluster: &mut SnapshotBuilder) {
    let now = cluster.0.now;
    cluster.state("web").anti_flapping.strand(["default/ReplicaSet/db".into()].into(), now);
}

#[test]
fn a_pod_that_a_drain_left_pending_is_remembered_and_an_unrelated_one_is_not() {
    let mut cluster = tight();
    let workloads =
        ["db", "older", "newer", "seated"].map(|name| format!("default/ReplicaSet/{name}")).into();
    cluster.store(
        "web",
        "lastDrain",
        PastDrain { from: cluster.ago(2), to: cluster.ago(1), workloads },
    );
    for (name, cpu, age) in
        [("db", 6, 1), ("older", 6, 3), ("newer", 6, 0), ("seated", 1, 1), ("unmoved", 6, 1)]
    {
        cluster.add_pod(Placement::Unschedulable, pod(name, &format!("cpu={cpu}"))).created =
            cluster.ago(age);
    }
    cluster.pass("");
    assert_eq!(
        cluster.state("web").anti_flapping.stranded().collect::<Vec<_>>(),
        ["default/ReplicaSet/db"]
    );
}

#[test]
fn a_pod_that_turns_pending_and_cancels_the_drain_is_remembered() {
    let mut cluster = tight();
    assert_eq!(cluster.pass(AT_ONCE).drained(), ["web-1"]);
    let (now, pods) = (cluster.0.now, &mut cluster.0.workloads.pods);
    pods[0].placement = Placement::Unschedulable;
    pods[0].created = now;
    pods[1].placement = Placement::Bound("web-2".into());
    cluster.wait(1);
    assert_eq!(cluster.pass(AT_ONCE).returned_to_service(), ["web-1"]);
    assert!(
        cluster
            .state("web")
            .anti_flapping
            .stranded()
            .any(|workload| workload == "default/ReplicaSet/db")
    );
}

#[test]
fn its_node_then_goes_only_when_no_order_of_scheduling_can_strand_it() {
    let mut cluster = tight();
    remember_stranding(&mut cluster);
    let now = cluster.0.now;
    cluster.state("web").anti_flapping.strand(["default/Job/long-gone".into()].into(), now);
    for _ in 0..3 {
        assert_eq!(cluster.pass(AT_ONCE).node("web-1").reason, Reason::NoSureRoom);
        cluster.wait(24 * 60);
    }
    assert_eq!(cluster.state("web").anti_flapping.stranded().count(), 1);
    cluster.node("web-2").allocatable.milli_cpu = 9000;
    assert_eq!(cluster.pass(AT_ONCE).drained(), ["web-1"]);
    assert!(
        cluster.state("web").anti_flapping.stranded().next().is_none(),
        "an old lesson that keeps no node is forgotten"
    );
}

#[test]
fn a_node_with_a_remembered_pod_is_drained_alone() {
    let mut cluster = tight();
    cluster.add_unmanaged_node("spare", "cpu=64,memory=256Gi");
    let eager = format!("{AT_ONCE}max-drain-parallelism: 3\nscale-down-utilization-threshold: 0.9");
    assert_eq!(cluster.plan(&eager).drained().len(), 3);
    remember_stranding(&mut cluster);
    for _ in 0..2 {
        assert_eq!(cluster.pass(&eager).drained(), ["web-1"]);
    }
}

/// The definition promises a label that the node, which came for the pod just now, lacks.
fn template_mismatch() -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 1, SMALL).template_spec.labels.insert("disk".into(), "ssd".into());
    cluster.node("web-1").created = cluster.0.now;
    cluster.pending(1, pod_for(("disk", "ssd"), "db", "cpu=1"));
    cluster
}

#[test]
fn a_new_node_that_refuses_its_pod_gets_time_and_is_then_reported_rather_than_bought_again() {
    let mut cluster = template_mismatch();
    let verdict = cluster.pass(AT_ONCE);
    assert_eq!((verdict.pods(), verdict.drained()), (vec![(1, Reason::NodeOnItsWay)], vec![]));
    cluster.wait(5);
    let verdict = cluster.pass("");
    assert_eq!(
        (verdict.growth(), verdict.problems()),
        (String::new(), vec![Reason::NewNodeRefused])
    );
    assert!(
        verdict.refusal("web").message().contains("web-1 was expected to fit pod default/db-1")
    );

    cluster.pending(2, pod("shop", "cpu=4"));
    cluster
        .add_group("other", 0, "cpu=2,memory=8Gi")
        .template_spec
        .labels
        .insert("disk".into(), "ssd".into());
    assert_eq!(
        cluster.plan("").growth(),
        "other +1, web +1",
        "other groups and other pods are not held up"
    );
}

#[test]
fn each_such_node_doubles_the_wait_and_a_new_definition_ends_it() {
    let (mut cluster, mut purchases) = (template_mismatch(), Vec::new());
    for minute in (0..240).step_by(5) {
        if !cluster.pass("scale-down-enabled: false").growth().is_empty() {
            purchases.push(minute);
            let (now, node) = (cluster.0.now, cluster.add_node("web"));
            node.created = now;
            node.labels.remove("disk");
        }
        cluster.wait(5);
    }
    assert_eq!(purchases, [30, 90, 210]);
    for node in &mut cluster.0.nodes {
        node.cordoned = true;
    }
    assert_eq!(cluster.plan("").growth(), "");
    let definition = cluster.group("web").template_spec.clone();
    let taints = Some(vec![Taint::new("spot", "", Effect::PreferNoSchedule)]);
    for mended in [
        NodeTemplateSpec { digest: "mended".into(), ..definition.clone() },
        NodeTemplateSpec { taints, ..definition },
    ] {
        cluster.group("web").template_spec = mended;
        assert_eq!(cluster.plan("").growth(), "web +1");
    }
}

#[test]
fn a_small_pod_on_such_a_node_hides_nothing_and_neither_do_many_workloads() {
    let mut cluster = template_mismatch();
    cluster.running("web-1", pod("squatter", "cpu=10m"));
    for n in 0..MOST_WORKLOADS {
        cluster.pending(1, pod_for(("disk", "ssd"), &format!("job{n}"), "cpu=1"));
    }
    cluster.wait(5);
    let verdict = cluster.plan("");
    assert_eq!(
        (verdict.growth(), verdict.problems()),
        (String::new(), vec![Reason::NewNodeRefused])
    );
}

#[test]
fn every_pod_without_a_controller_is_remembered_as_refused() {
    let mut cluster = template_mismatch();
    cluster.pending(1, pod_for(("disk", "ssd"), "db", "cpu=1"));
    for pod in &mut cluster.0.workloads.pods {
        std::sync::Arc::make_mut(&mut pod.shape).owner = None;
    }
    cluster.wait(5);
    assert_eq!(cluster.pass("").problems(), [Reason::NewNodeRefused]);
    cluster.0.workloads.pods.remove(0);
    assert_eq!(cluster.plan("").growth(), "");
}

#[test]
fn one_odd_node_among_good_ones_or_an_old_one_shuts_no_group() {
    let mut cluster = template_mismatch();
    cluster.wait(24 * 60);
    assert_eq!((cluster.plan("").growth(), cluster.plan("").problems()), ("web +1".into(), vec![]));

    let mut cluster = template_mismatch();
    cluster.add_node("web").created = cluster.ago(1);
    cluster.running("web-2", pod_for(("disk", "ssd"), "db", "cpu=4"));
    cluster.wait(5);
    assert_eq!((cluster.plan("").growth(), cluster.plan("").problems()), ("web +1".into(), vec![]));
}

#[test]
fn nodes_that_are_still_on_their_way_count_all_the_same() {
    let mut cluster = template_mismatch();
    cluster.add_group("other", 0, SMALL).template_spec.labels.insert("disk".into(), "ssd".into());
    cluster.group("web").target_size = 2;
    cluster.wait(5);
    assert_eq!(cluster.plan("").pods(), [(1, Reason::NodeOnItsWay)]);
}

/// Nodes with a timer are tried first. In that order, the small pod takes room that `web-4`'s pods
/// need.
#[test]
fn timers_are_not_cancelled_by_the_change_of_order_that_they_cause() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 4, "cpu=10,memory=32Gi");
    for (node, millis) in
        [("web-1", 500), ("web-2", 4500), ("web-3", 7000), ("web-4", 3000), ("web-4", 5000)]
    {
        cluster.running(node, pod(&format!("app{millis}"), &format!("cpu={millis}m")));
    }
    let settings = "scale-down-utilization-threshold: 0.9";
    let first = cluster.pass(settings).0;
    let mut timed: Vec<&str> =
        first.mark_actions.iter().map(|action| action.node.as_str()).collect();
    timed.sort();
    assert_eq!(timed, ["web-1", "web-4"]);
    for _ in 0..3 {
        cluster.wait(1);
        assert_eq!(cluster.pass(settings).returned_to_service(), [""; 0]);
    }
}
