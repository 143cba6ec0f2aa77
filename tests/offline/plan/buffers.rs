//! CapacityBuffers: their counts, their room and their status.

use autoscale::model::*;

use crate::support::builder::*;

const CONTROLLER: &str = "capacity-buffer-controller-enabled: true\n";
const INJECTION: &str = "capacity-buffer-pod-injection-enabled: true\n";

fn on() -> String {
    [AT_ONCE, CONTROLLER, INJECTION].concat()
}

/// A buffer of three pods of 2 CPUs, for a workload with 15 replicas.
fn cluster(nodes: u32) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("a", nodes, SMALL);
    let pod = Pod { shape: pod("web", "cpu=2").into(), ..Pod::default() };
    let source = Some(BufferSource { pod, template: None, replicas: Some(15) });
    let (object, strategy) = (cluster.object("spare"), ACTIVE_CAPACITY.into());
    let buffer =
        CapacityBuffer { object, strategy, replicas: Some(3), source, ..Default::default() };
    cluster.0.workloads.capacity.buffers.push(buffer);
    cluster
}

fn buffer(cluster: &mut SnapshotBuilder) -> &mut CapacityBuffer {
    &mut cluster.0.workloads.capacity.buffers[0]
}

#[test]
fn a_buffer_gets_nodes_once_and_keeps_only_those_that_it_needs() {
    let mut empty = cluster(0);
    assert_eq!(empty.pass(&on()).growth(), "a +2");
    assert!(
        ["ReadyForProvisioning", "Provisioning"]
            .iter()
            .all(|kind| buffer(&mut empty).object.holds(kind).is_some())
    );
    let plan = empty.pass(&on());
    assert_eq!((plan.growth(), plan.0.statuses.len()), (String::new(), 0));

    let plan = cluster(3).plan(&on());
    assert_eq!((plan.drained(), plan.node("a-2").reason), (vec!["a-1"], Reason::CapacityBuffer));
}

#[test]
fn a_drain_whose_pods_the_scheduler_would_put_in_the_buffers_room_is_not_made() {
    let mut cluster = cluster(3);
    buffer(&mut cluster).replicas = Some(2);
    cluster.running("a-1", pod("small", "cpu=1"));
    cluster.running("a-2", pod("large", "cpu=3"));
    cluster.node("a-3").scale_down_disabled = true;
    assert_eq!(cluster.plan(AT_ONCE).drained(), ["a-1"]);
    assert_eq!(cluster.plan(&on()).node("a-1").reason, Reason::CapacityBuffer);
}

#[test]
fn the_count_is_the_larger_of_replicas_and_percentage_within_limits_and_quotas() {
    let count = |replicas, percentage, limit: Option<i64>, quota: Option<i64>| {
        let mut cluster = cluster(0);
        let cpu = |cores: Option<i64>| {
            cores.map(|cores| ("cpu".to_owned(), cores * 1000)).into_iter().collect()
        };
        let it = buffer(&mut cluster);
        (it.replicas, it.percentage, it.limits) = (replicas, percentage, cpu(limit));
        let left = cpu(quota);
        cluster.0.workloads.capacity.quotas.push(ResourceQuota {
            namespace: "default".into(),
            name: "team".into(),
            left,
        });
        assert_eq!(cluster.pass(CONTROLLER).growth(), "");
        let it = buffer(&mut cluster);
        assert_eq!(it.object.holds("LimitedByQuotas").is_some(), quota.is_some());
        assert_eq!(it.object.holds("ReadyForProvisioning").is_some(), it.status.replicas.is_some());
        it.status.replicas
    };
    assert_eq!(count(Some(3), Some(10), None, None), Some(3));
    assert_eq!(count(Some(3), Some(30), None, None), Some(5));
    assert_eq!(count(Some(3), Some(30), Some(9), None), Some(4));
    assert_eq!(count(None, None, Some(9), None), Some(4));
    assert_eq!(count(Some(3), None, None, Some(5)), Some(2));
    assert_eq!(count(None, None, None, None), None);
}

#[test]
fn injection_alone_goes_by_the_status_that_another_controller_wrote() {
    let mut cluster = cluster(0);
    assert_eq!(cluster.plan(INJECTION).growth(), "");
    let (now, it) = (cluster.0.now, buffer(&mut cluster));
    it.object.set("ReadyForProvisioning", true, "AttributesSetSuccessfully", String::new(), now);
    (it.status.replicas, it.pod_of_status) = (Some(5), it.source.take().map(|source| source.pod));
    assert_eq!(cluster.plan(INJECTION).growth(), "a +3");
}

#[test]
fn pending_pods_come_first_and_a_huge_buffer_gets_what_the_maximum_allows() {
    let mut huge = cluster(0);
    buffer(&mut huge).replicas = Some(i32::MAX.into());
    let plan = huge.plan(&on());
    assert_eq!(
        (plan.growth(), plan.0.capacity[0].why.reason),
        ("a +20".into(), Reason::NoGroupFits)
    );

    let mut limited = cluster(2);
    limited.add_group("large", 0, "cpu=16,memory=64Gi");
    limited.pending(1, pod("big", "cpu=8"));
    assert_eq!(limited.plan(&(on() + "max-nodes-total: 2")).drained(), ["a-1", "a-2"]);
}

#[test]
fn a_move_does_not_count_on_the_room_of_one_of_its_own_old_nodes() {
    let mut cluster = cluster(2);
    buffer(&mut cluster).replicas = Some(2);
    cluster.price("a", "1");
    cluster.running("a-1", pod("api", "cpu=4"));
    let plan = cluster.plan(&(on() + "replace-nodes: cheaper"));
    assert_eq!((plan.moves(), plan.drained()), (vec![], vec![]));
}
