//! ProvisioningRequests: all or nothing, honest conditions, and bookings.

use autoscale::model::*;

use crate::support::builder::*;

const GPU: &str = "cpu=8,memory=64Gi,nvidia.com/gpu=8";
const WORKER: &str = "cpu=4,nvidia.com/gpu=8";

fn on() -> String {
    format!("{AT_ONCE}enable-provisioning-requests: true\n")
}

fn request<'c>(
    cluster: &'c mut SnapshotBuilder,
    name: &str,
    count: i64,
) -> &'c mut ProvisioningRequest {
    let pod = Some(Pod { shape: pod("worker", WORKER).into(), ..Pod::default() });
    let pod_sets = vec![PodSet { count, template: "worker".into(), pod }];
    let request = ProvisioningRequest {
        object: cluster.object(name),
        class: ATOMIC_CLASS.into(),
        pod_sets,
        ..Default::default()
    };
    cluster.0.workloads.capacity.requests.push(request);
    cluster.0.workloads.capacity.requests.last_mut().unwrap()
}

/// The first request's last condition, like `Provisioned=False CapacityIsNotFound`.
fn condition(cluster: &SnapshotBuilder) -> String {
    let last = cluster.0.workloads.capacity.requests[0].object.conditions.last().unwrap();
    format!("{}={} {}", last.r#type, last.status, last.reason)
}

fn with_group(nodes: u32, max: u32) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("a", nodes, GPU).max = max;
    cluster
}

fn consumer(request: &str) -> PodShape {
    PodShape { consumes: Some(request.into()), ..pod("worker", WORKER) }
}

#[test]
fn provisioned_is_true_only_once_every_node_is_ready() {
    let mut cluster = with_group(0, 8);
    request(&mut cluster, "train", 3);
    assert_eq!(cluster.plan(AT_ONCE).0.capacity, []);
    assert_eq!(cluster.pass(&on()).growth(), "a +3");
    for _ in 0..3 {
        cluster.wait(1);
        let plan = cluster.pass(&on());
        assert_eq!(
            (plan.growth(), plan.drained(), plan.0.statuses.len()),
            (String::new(), vec![], 0)
        );
        assert_eq!(condition(&cluster), "Provisioned=False NodesAreOnTheirWay");
        cluster.join("a");
    }
    cluster.pass(&on());
    assert_eq!(condition(&cluster), "Provisioned=True CapacityIsProvisioned");
}

#[test]
fn a_request_gets_all_its_nodes_over_several_groups_or_none() {
    let mut cluster = with_group(0, 5);
    request(&mut cluster, "train", 8);
    let plan = cluster.pass(&on());
    assert_eq!(
        (plan.growth(), condition(&cluster)),
        (String::new(), "Provisioned=False CapacityIsNotFound".into())
    );
    assert_eq!(
        plan.0.capacity[0].why.message(),
        "only 5 of the 8 pods of ProvisioningRequest default/train could get a node, so none is added for it; a: the group is at its maximum of 5"
    );
    cluster.add_group("b", 0, GPU).max = 5;
    assert_eq!(cluster.plan(&on()).growth(), "a +5, b +3");
    assert_eq!(cluster.plan(&(on() + "max-nodes-total: 7")).growth(), "");
    let costs = [("a".into(), 1), ("b".into(), 1)].into();
    cluster.0.inventory.quotas.push(Quota { description: "the quota".into(), left: 7, costs });
    assert_eq!(cluster.plan(&on()).growth(), "");
}

#[test]
fn the_older_of_two_requests_is_served_whole_and_one_that_cannot_fit_holds_up_none() {
    let mut cluster = with_group(0, 10);
    for (name, count) in [("huge", 11), ("old", 6), ("new", 6), ("small", 4)] {
        request(&mut cluster, name, count);
        cluster.wait(1);
    }
    for growth in ["a +10", ""] {
        let plan = cluster.pass(&on());
        let stages: Vec<String> = plan.0.capacity.iter().map(|it| it.stage.to_string()).collect();
        assert_eq!(
            (plan.growth().as_str(), stages.join(" ").as_str()),
            (growth, "waiting provisioning waiting provisioning")
        );
    }
}

#[test]
fn booked_room_is_safe_until_it_is_used_or_expires() {
    let mut cluster = with_group(2, 2);
    cluster.add_group("cheap", 0, GPU).max = 1;
    cluster.price("a", "30");
    cluster.price("cheap", "10");
    request(&mut cluster, "train", 2);
    let yaml = on() + "replace-nodes: cheaper";
    cluster.pass(&yaml);
    cluster.wait(9);
    request(&mut cluster, "later", 2).class = CHECK_CAPACITY_CLASS.into();
    cluster.running("a-1", consumer("train"));
    let plan = cluster.pass(&yaml);
    assert_eq!((plan.drained(), plan.node("a-2").reason), (vec![], Reason::ProvisioningRequest));
    assert!(plan.moves().iter().all(|it| !it.contains("a-2")));
    assert_eq!(plan.0.capacity[1].why.message(), "ready nodes have room for only 0 of 2 pods");

    let mut used = cluster.clone();
    used.running("a-2", consumer("train"));
    used.pass(&on());
    assert_eq!(condition(&used), "BookingExpired=True CapacityBookingConsumed");
    cluster.wait(1);
    assert_eq!(cluster.pass(&on()).drained(), ["a-2"]);
    assert_eq!(condition(&cluster), "BookingExpired=True CapacityReservationTimeExpired");
}

#[test]
fn a_consumer_buys_nothing_by_itself() {
    let mut cluster = with_group(0, 8);
    cluster.pending(2, consumer("train"));
    assert_eq!(cluster.plan(AT_ONCE).growth(), "a +2");
    let plan = cluster.plan(&on());
    assert!(plan.growth().is_empty() && plan.0.pods[0].is_unserved());
    request(&mut cluster, "train", 2);
    let plan = cluster.plan(&on());
    assert_eq!(
        (plan.growth(), plan.pods()),
        ("a +2".into(), vec![(2, Reason::ProvisioningRequest)])
    );
}

#[test]
fn check_capacity_buys_nothing_and_fails_at_once_with_no_retry() {
    let check = |count, no_retry| {
        let mut cluster = with_group(2, 8);
        let it = request(&mut cluster, "check", count);
        (it.class, it.no_retry) = (CHECK_CAPACITY_CLASS.into(), no_retry);
        assert_eq!(cluster.pass(&on()).growth(), "");
        condition(&cluster)
    };
    assert_eq!(check(2, false), "Provisioned=True CapacityIsFound");
    assert_eq!(check(3, false), "Provisioned=False CapacityIsNotFound");
    assert_eq!(check(3, true), "Failed=True CapacityIsNotFound");
}

#[test]
fn a_request_of_another_class_or_instance_is_left_alone() {
    let mut cluster = with_group(0, 8);
    request(&mut cluster, "gke", 1).class = "queued-provisioning.gke.io".into();
    let other = request(&mut cluster, "other", 1);
    (other.class, other.processor_instance) = (CHECK_CAPACITY_CLASS.into(), Some("second".into()));
    assert_eq!(cluster.plan(&on()).0.statuses, []);
    assert_eq!(
        cluster.plan(&(on() + "check-capacity-processor-instance: second")).0.statuses.len(),
        1
    );
}

#[test]
fn a_bad_request_spoils_only_itself_and_says_why() {
    type Change = fn(&mut ProvisioningRequest);
    let cases: [(&str, &str, Change); 6] = [
        ("Failed=True Expired", "not provisioned in time", |it| {
            it.valid_until_seconds = Some("120".into())
        }),
        ("Failed=True FailedToCreatePods", "ValidUntilSeconds is \"soon\"", |it| {
            it.valid_until_seconds = Some("soon".into())
        }),
        ("Failed=True FailedToCreatePods", "PodTemplate worker does not exist", |it| {
            it.pod_sets[0].pod = None
        }),
        ("Failed=True FailedToCreatePods", "a count of at least 1", |it| it.pod_sets[0].count = -1),
        ("Failed=True FailedToCreatePods", "2147483647 pods are more than", |it| {
            it.pod_sets[0].count = i32::MAX.into()
        }),
        ("Provisioned=False CapacityIsNotFound", "100000 pods are more than", |it| {
            it.pod_sets[0].count = 100_000
        }),
    ];
    for (expected, cause, change) in cases {
        let mut cluster = with_group(0, 8);
        change(request(&mut cluster, "bad", 1));
        cluster.wait(2);
        request(&mut cluster, "good", 2);
        let plan = cluster.pass(&on());
        assert_eq!((plan.growth().as_str(), condition(&cluster).as_str()), ("a +2", expected));
        assert!(plan.0.capacity[0].why.message().contains(cause), "{:?}", plan.0.capacity[0]);
    }
}

#[test]
fn nothing_is_declared_provisioned_on_an_incomplete_view() {
    let mut cluster = with_group(1, 1);
    request(&mut cluster, "train", 1);
    cluster.0.workloads.gaps.push(Problem::cluster(Reason::IncompleteView, "no DaemonSets"));
    assert_eq!(cluster.plan(&on()).0.statuses, []);
}

#[test]
fn a_new_node_that_refuses_the_pods_does_not_bring_another_in_every_pass() {
    let mut cluster = with_group(0, 8);
    request(&mut cluster, "train", 1);
    cluster.pass(&on());
    cluster.wait(1);
    cluster.join("a").taints.push(Taint::new("surprise", "", Effect::NoSchedule));
    cluster.group("a").template_spec.taints = Some(Vec::new());
    assert_eq!(cluster.pass("enable-provisioning-requests: true").growth(), "");
}

#[test]
fn no_drain_sends_its_pods_into_booked_room() {
    let mut cluster = with_group(1, 1);
    cluster.add_group("web", 2, "cpu=8,memory=16Gi");
    cluster.running("web-1", pod("db", "cpu=5"));
    cluster.running("web-2", pod("web", "cpu=3"));
    let set = &mut request(&mut cluster, "train", 1).pod_sets[0];
    set.pod = Some(Pod { shape: pod("worker", "cpu=8").into(), ..Pod::default() });
    let plan = cluster.plan(&on());
    assert_eq!((plan.drained(), plan.node("web-2").reason), (vec![], Reason::ProvisioningRequest));
}

#[test]
fn a_gang_buys_nothing_for_its_pods_that_consume_a_request() {
    let mut cluster = with_group(2, 9);
    request(&mut cluster, "train", 2);
    cluster.pass(&on());
    let gang =
        Gang { kind: GangKind::Kueue, name: "train".into(), replica: String::new(), size: Some(3) };
    let gang = Some(Box::new(gang));
    cluster.pending(2, PodShape { gang: gang.clone(), ..consumer("train") });
    cluster.pending(1, PodShape { gang, ..pod("launcher", "cpu=1") });
    assert_eq!(cluster.plan(&on()).growth(), "");
}

#[test]
fn many_pod_sets_that_fit_one_by_one_starve_no_other_request() {
    let mut cluster = with_group(0, 50);
    let small = Some(Pod { shape: pod("tiny", "").into(), ..Pod::default() });
    request(&mut cluster, "flood", 1).pod_sets =
        vec![PodSet { count: 5000, template: "tiny".into(), pod: small }; 30];
    cluster.wait(1);
    request(&mut cluster, "train", 2);
    assert_eq!(cluster.plan(&on()).growth(), "a +2");
}
