//! Which nodes go, when, and how many at a time.

use autoscale::model::*;

use crate::support::builder::*;

/// A `web` node for each pod, beside a large node that is not ours and has room for all.
fn one_pod_each(pods: impl IntoIterator<Item = PodShape>) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL);
    cluster.add_unmanaged_node("spare", "cpu=64,memory=256Gi,nvidia.com/gpu=8");
    for shape in pods {
        let node = cluster.add_node("web").name.clone();
        cluster.running(&node, shape);
    }
    cluster
}

fn at_once(settings: &str) -> String {
    format!("{AT_ONCE}max-drain-parallelism: 10\n{settings}")
}

#[test]
fn the_busier_of_cpu_and_memory_counts_and_the_threshold_itself_is_low_enough() {
    let cluster = one_pod_each(
        ["cpu=2,memory=8Gi", "cpu=2001m", "memory=9Gi"].map(|requests| pod("web", requests)),
    );
    assert_eq!(cluster.plan(&at_once("")).drained(), ["web-1"]);
    assert_eq!(cluster.plan(&at_once("scale-down-utilization-threshold: 0.6")).drained().len(), 3);
    assert_eq!(
        cluster.plan(&at_once("scale-down-enabled: false")).node("web-1").reason,
        Reason::ScaleDownDisabled
    );
}

#[test]
fn daemon_and_mirror_pods_count_unless_they_are_ignored() {
    let cluster = one_pod_each(
        [Role::Daemon, Role::Mirror].map(|role| PodShape { role, ..pod("agent", "cpu=3") }),
    );
    assert_eq!(cluster.plan(&at_once("")).drained(), [""; 0]);
    assert_eq!(cluster.plan(&at_once("ignore-daemonsets-utilization: true")).drained(), ["web-1"]);
    assert_eq!(cluster.plan(&at_once("ignore-mirror-pods-utilization: true")).drained(), ["web-2"]);
}

#[test]
fn a_gpu_node_is_judged_by_its_gpus_alone() {
    let mut cluster = one_pod_each(
        ["cpu=4,nvidia.com/gpu=1", "nvidia.com/gpu=3"].map(|requests| pod("train", requests)),
    );
    for node in ["web-1", "web-2"] {
        cluster.node(node).allocatable.set("nvidia.com/gpu", 4);
    }
    assert_eq!(cluster.plan(&at_once("")).drained(), ["web-1"]);
    assert_eq!(
        cluster.plan(&at_once("scale-down-gpu-utilization-threshold: 0.2")).drained(),
        [""; 0]
    );
}

#[test]
fn pods_long_past_their_deadline_do_not_keep_a_dead_node() {
    let mut cluster = one_pod_each([pod("database", "cpu=4")]);
    cluster.node("web-1").condition = NodeCondition::Unready;
    cluster.0.workloads.pods[0].deletion_timestamp = Some(cluster.ago(5));
    assert_eq!(cluster.pass("").node("web-1").reason, Reason::Unneeded);
    cluster.wait(19);
    assert_eq!(cluster.pass("").drained(), [""; 0]);
    cluster.wait(1);
    assert_eq!(cluster.pass("").drained(), ["web-1"]);
}

#[test]
fn room_elsewhere_is_promised_only_once() {
    let mut cluster = one_pod_each([(); 3].map(|()| pod("web", "cpu=2")));
    cluster.0.nodes.remove(0);
    let verdict = cluster.plan(&at_once(""));
    assert_eq!(
        (verdict.drained().len(), verdict.node("web-3").reason),
        (1, Reason::NoRoomElsewhere)
    );
}

#[test]
fn a_budget_is_spent_across_nodes() {
    let mut cluster = one_pod_each([(); 3].map(|()| pod("web", "cpu=1")));
    let selector = Some(Selector::from_labels([("app".into(), "web".into())]));
    let budget =
        Pdb { namespace: "default".into(), name: "web".into(), selector, ..Pdb::default() };
    cluster.0.workloads.budgets.push(Pdb { disruptions_allowed: 2, ..budget });
    let verdict = cluster.plan(&at_once(""));
    assert_eq!(
        (verdict.drained().len(), verdict.node("web-3").reason),
        (2, Reason::DisruptionBudget)
    );
}

#[test]
fn each_drain_rule_has_its_switch() {
    let plain = || pod("web", "cpu=1");
    let on_disk =
        EvictionTraits { local_volume: Some("cache".into()), ..EvictionTraits::default() };
    let custom = Some(Owner { kind: "Rollout".into(), name: "web".into() });
    let system = || PodShape { namespace: "kube-system".into(), ..plain() };
    for (shape, reason, switch) in [
        (
            PodShape { eviction: on_disk, ..plain() },
            Reason::LocalStorage,
            "skip-nodes-with-local-storage: false",
        ),
        (
            PodShape { owner: custom, ..plain() },
            Reason::NoController,
            "skip-nodes-with-custom-controller-pods: false",
        ),
        (system(), Reason::SystemPod, "skip-nodes-with-system-pods: false"),
        (system(), Reason::SystemPod, "blocking-system-pod-distruption-timeout: 5m"),
    ] {
        let mut cluster = one_pod_each([shape]);
        cluster.0.workloads.pods[0].created = cluster.ago(10);
        assert_eq!(cluster.plan(&at_once("")).node("web-1").reason, reason);
        assert_eq!(cluster.plan(&at_once(switch)).drained(), ["web-1"], "{switch}");
    }
    let cluster = one_pod_each([plain()]);
    assert_eq!(
        cluster.plan(&at_once("min-replica-count: 3")).node("web-1").reason,
        Reason::TooFewReplicas
    );
    assert_eq!(cluster.plan(&at_once("min-replica-count: 2")).drained(), ["web-1"]);
}

#[test]
fn an_old_system_pod_that_is_not_safe_to_evict_still_keeps_its_node() {
    let eviction =
        EvictionTraits { safe_to_evict: Some(SafeToEvict::No), ..EvictionTraits::default() };
    let cluster = one_pod_each([PodShape {
        namespace: "kube-system".into(),
        eviction,
        ..pod("dns", "cpu=1")
    }]);
    assert_eq!(cluster.plan(&at_once("")).node("web-1").reason, Reason::NotSafeToEvict);
}

#[test]
fn empty_nodes_go_first_and_removals_under_way_count_against_the_limits() {
    let mut cluster = one_pod_each([(); 3].map(|()| pod("web", "cpu=1")));
    for _ in 0..2 {
        cluster.add_node("web");
    }
    assert_eq!(
        cluster.plan(&format!("{AT_ONCE}max-scale-down-parallelism: 2")).drained(),
        ["web-4", "web-5"]
    );
    for _ in 0..2 {
        let verdict = cluster.pass(AT_ONCE);
        assert_eq!(verdict.drained(), ["web-1", "web-4", "web-5"]);
        assert_eq!(verdict.node("web-2").reason, Reason::ParallelismLimit);
        cluster.wait(1);
    }
}

#[test]
fn the_cordon_can_be_left_out() {
    for (settings, is_cordoned) in [("", true), ("cordon-node-before-terminating: false", false)] {
        let mut cluster = one_pod_each([pod("web", "cpu=1")]);
        cluster.pass(&at_once(settings));
        let node = cluster.node("web-1");
        assert_eq!((node.has_taint(DELETION_TAINT), node.cordoned), (true, is_cordoned));
    }
}

#[test]
fn soft_taints_are_rationed_and_every_timer_runs_regardless() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 5, SMALL);
    let tainted = [2, 2, 0].map(|most| {
        cluster.pass(&format!("max-bulk-soft-taint-count: {most}"));
        assert!(cluster.0.nodes.iter().all(|node| node.marks().state.unneeded_since.is_some()));
        cluster.0.nodes.iter().filter(|node| node.has_taint(CANDIDATE_TAINT)).count()
    });
    assert_eq!(tainted, [2, 4, 0]);
}

#[test]
fn one_pass_as_needed_starts_the_timer_again() {
    let mut cluster = one_pod_each([pod("web", "cpu=1")]);
    cluster.pass("");
    cluster.wait(9);
    cluster.running("web-1", pod("burst", "cpu=2"));
    assert_eq!(cluster.pass("").returned_to_service(), ["web-1"]);
    cluster.0.workloads.pods.pop();
    cluster.wait(2);
    assert_eq!(cluster.pass("").node("web-1").reason, Reason::Unneeded);
}

#[test]
fn cluster_autoscalers_soft_taint_is_trusted_as_a_timer_only_on_request() {
    let mut cluster = one_pod_each([pod("web", "cpu=1")]);
    let since = cluster.ago(15).unix().to_string();
    cluster.node("web-1").taints.push(Taint::new(CANDIDATE_TAINT, since, Effect::PreferNoSchedule));
    let drained = ["0s", "12m", "1h"]
        .map(|ttl| cluster.plan(&format!("node-deletion-candidate-ttl: {ttl}")).drained().len());
    assert_eq!(drained, [0, 0, 1]);
}

#[test]
fn cooldowns_are_global_unless_made_local_but_a_failure_holds_only_its_own_group() {
    let drained = |remember: fn(&mut Cooldowns, Timestamp), settings: &str| {
        let mut cluster = SnapshotBuilder::new();
        for name in ["a", "b"] {
            cluster.add_group(name, 1, SMALL);
        }
        let time = cluster.ago(2);
        remember(&mut cluster.state("a").cooldowns, time);
        cluster.plan(&format!("scale-down-unneeded-time: 0s\n{settings}")).drained().join(" ")
    };
    assert_eq!(drained(Cooldowns::scaled_up, ""), "");
    assert_eq!(drained(Cooldowns::scaled_up, "scale-down-delay-after-add: 2m"), "a-1 b-1");
    assert_eq!(drained(Cooldowns::scaled_up, "scale-down-delay-type-local: true"), "b-1");
    assert_eq!(drained(Cooldowns::deleted_nodes, ""), "a-1 b-1");
    assert_eq!(drained(Cooldowns::deleted_nodes, "scale-down-delay-after-delete: 5m"), "");
    assert_eq!(drained(Cooldowns::scale_down_failed, ""), "b-1");
    assert_eq!(
        drained(Cooldowns::scale_down_failed, "scale-down-delay-after-failure: 1m"),
        "a-1 b-1"
    );
}

#[test]
fn a_drain_that_the_eviction_api_would_refuse_is_never_started() {
    let eviction =
        EvictionTraits { safe_to_evict: Some(SafeToEvict::Yes), ..EvictionTraits::default() };
    for allowed in [vec![0], vec![1, 1]] {
        let mut cluster =
            one_pod_each([PodShape { eviction: eviction.clone(), ..pod("web", "cpu=1") }]);
        let budget = Pdb {
            namespace: "default".into(),
            selector: Some(Selector::default()),
            ..Pdb::default()
        };
        cluster
            .0
            .workloads
            .budgets
            .extend(allowed.iter().map(|n| Pdb { disruptions_allowed: *n, ..budget.clone() }));
        assert_eq!(
            cluster.plan(&at_once("")).node("web-1").reason,
            Reason::DisruptionBudget,
            "{allowed:?}"
        );
    }
}

#[test]
fn a_pod_that_would_be_scheduled_straight_back_keeps_its_node() {
    let rules = Rules { tolerations: vec![Toleration::default()], ..Rules::default() };
    let cluster = one_pod_each([PodShape { rules: rules.into(), ..pod("web", "cpu=1") }]);
    assert_eq!(cluster.plan(&at_once("")).node("web-1").reason, Reason::WouldReturn);
}

#[test]
fn expendable_pods_are_evicted_rather_than_left_to_die_with_the_node() {
    let cluster = one_pod_each([PodShape { priority: -100, ..pod("filler", "cpu=4") }]);
    assert_eq!(cluster.plan(&at_once("")).0.drains[0].pods.len(), 1);
}

#[test]
fn timers_run_on_during_a_local_cooldown() {
    let mut cluster = one_pod_each([pod("web", "cpu=1")]);
    cluster.store("web", "lastScaleUp", cluster.0.now);
    let drained = [(); 2].map(|()| {
        (cluster.pass("scale-down-delay-type-local: true").drained().len(), cluster.wait(10)).0
    });
    assert_eq!(drained, [0, 1]);
}

#[test]
fn where_only_empty_nodes_may_go_a_pool_that_picks_its_own_victim_must_be_all_empty() {
    for settings in [
        "scale-down-utilization-threshold: 0",
        "groups: [{match: web, schedules: [{drain: false}]}]",
    ] {
        let mut cluster = one_pod_each([pod("web", "cpu=3")]);
        cluster.add_node("web");
        for instance in &mut cluster.group("web").instances {
            instance.anonymous = true;
        }
        assert_eq!(cluster.plan(&at_once("")).drained(), ["web-2"]);
        assert_eq!(cluster.plan(&at_once(settings)).node("web-2").reason, Reason::ProtectedPeer);
        cluster.0.workloads.pods.clear();
        assert_eq!(cluster.plan(&at_once(settings)).drained(), ["web-1", "web-2"]);
    }
}
