//! What a new node is expected to look like.

use autoscale::diagnose::explain::{Case, Shell};
use autoscale::diagnose::unstick::{Installation, Scope, examine};
use autoscale::model::*;

use crate::support::builder::*;

const DRIVER_ZONE: &str = "topology.disk.example.com/zone";
const DRIVER_NODE: &str = "disk.example.com/owner";

fn full_group(nodes: u32) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", nodes, SMALL);
    cluster.fill("web");
    cluster
}

fn label(
    cluster: &mut SnapshotBuilder,
    nodes: std::ops::RangeInclusive<u32>,
    key: &str,
    value: &str,
) {
    for number in nodes {
        cluster
            .node(&format!("web-{number}"))
            .labels
            .insert(key.into(), value.replace('N', &number.to_string()));
    }
}

fn grows_for(cluster: &SnapshotBuilder, shape: PodShape) -> bool {
    let mut cluster = cluster.clone();
    cluster.pending(1, shape);
    !cluster.plan("").growth().is_empty()
}

/// Lets the group remember its nodes, and takes them away.
fn empty(cluster: &mut SnapshotBuilder) {
    cluster.0.workloads.pods.clear();
    cluster.pass("");
    cluster.store("web", "lastNode", cluster.plan(AT_ONCE).0.removals[0].last_node.clone());
    cluster.0.nodes.clear();
    let group = cluster.group("web");
    group.instances.clear();
    group.target_size = 0;
}

#[test]
fn a_label_that_differs_on_every_node_gets_a_fresh_value() {
    for (nodes, value) in [(3, "id-N"), (1, "web-N")] {
        let mut cluster = full_group(nodes);
        label(&mut cluster, 1..=nodes, DRIVER_NODE, value);
        let tied = pod_for((DRIVER_NODE, &value.replace('N', &nodes.to_string())), "db", "cpu=1");
        let exists =
            Requirement { key: DRIVER_NODE.into(), operator: Operator::Exists, values: Vec::new() };
        let rules = Rules { node_selector: Selector(vec![exists]), ..Rules::default() };
        let anywhere = PodShape { rules: rules.into(), ..pod("db", "cpu=1") };
        for _ in ["with nodes", "from zero"] {
            assert_eq!(
                (grows_for(&cluster, tied.clone()), grows_for(&cluster, anywhere.clone())),
                (false, true)
            );
            if !cluster.0.nodes.is_empty() {
                empty(&mut cluster);
            }
        }
    }
}

#[test]
fn two_nodes_in_two_zones_do_not_make_the_zone_a_label_of_one_node() {
    let mut cluster = full_group(2);
    label(&mut cluster, 1..=2, ZONE_LABEL, "zone-N");
    label(&mut cluster, 1..=2, DRIVER_ZONE, "zone-N");
    assert!(grows_for(&cluster, pod_for((DRIVER_ZONE, "zone-1"), "db", "cpu=1")));
    assert!(grows_for(&cluster, pod_for((DRIVER_ZONE, "zone-2"), "db", "cpu=1")));
}

#[test]
fn a_label_belongs_to_the_group_if_most_nodes_have_it() {
    for (having, expected) in
        [(1..=4, true), (2..=5, true), (1..=3, true), (4..=5, false), (5..=5, false)]
    {
        let mut cluster = full_group(5);
        label(&mut cluster, having.clone(), "disk", "fast");
        assert_eq!(
            grows_for(&cluster, pod_for(("disk", "fast"), "db", "cpu=1")),
            expected,
            "{having:?}"
        );
    }
}

#[test]
fn nodes_that_have_only_just_joined_do_not_count_against_a_label() {
    let mut cluster = full_group(5);
    label(&mut cluster, 1..=1, "disk", "fast");
    let now = cluster.0.now;
    for node in &mut cluster.0.nodes[1..] {
        node.created = now;
    }
    cluster.pending(1, pod_for(("disk", "fast"), "db", "cpu=1"));
    cluster.0.workloads.pods.last_mut().unwrap().created = now;
    assert_eq!(cluster.plan("").growth(), "web +1");
}

#[test]
fn one_odd_node_decides_no_value_size_or_device() {
    let mut cluster = full_group(4);
    label(&mut cluster, 1..=3, "tier", "usual");
    label(&mut cluster, 4..=4, "tier", "odd");
    cluster.node("web-4").allocatable = resources("cpu=2,memory=4Gi,pods=110,example.com/dongle=1");
    assert!(grows_for(&cluster, pod_for(("tier", "usual"), "db", "cpu=3")));
    assert!(!grows_for(&cluster, pod_for(("tier", "odd"), "db", "cpu=1")));
    assert!(!grows_for(&cluster, pod("db", "cpu=1,example.com/dongle=1")));
}

#[test]
fn a_node_of_an_older_revision_does_not_outrank_the_definition() {
    let mut cluster = full_group(1);
    label(&mut cluster, 1..=1, "disk", "fast");
    cluster.group("web").template_spec.capacity = resources("cpu=16,memory=64Gi");
    assert!(
        !grows_for(&cluster, pod("big", "cpu=8")),
        "a current node is better evidence than an annotation"
    );
    cluster.group("web").instances[0].outdated = true;
    assert!(grows_for(&cluster, pod_for(("disk", "fast"), "big", "cpu=8")));
    cluster.group("web").template_spec.capacity = resources("cpu=2,memory=8Gi");
    assert!(!grows_for(&cluster, pod("big", "cpu=3")));
}

#[test]
fn a_daemon_set_counts_with_what_its_pods_request_in_any_group() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("small", 0, SMALL);
    cluster.add_group("large", 0, "cpu=8,memory=32Gi");
    cluster
        .0
        .workloads
        .daemon_sets
        .push(Pod { shape: daemon("agent", "").into(), ..Pod::default() });
    cluster.pending(1, pod("shop", "cpu=3500m"));
    assert_eq!(cluster.plan("").growth(), "small +1");
    cluster.add_unmanaged_node("control-plane", "cpu=2,memory=8Gi");
    cluster.running("control-plane", daemon("agent", "cpu=1"));
    assert_eq!(cluster.plan("").growth(), "large +1");
}

#[test]
fn a_taint_is_remembered_if_several_nodes_had_it() {
    for (nodes, tainted, grows) in [(3, 3, false), (4, 3, false), (1, 1, true), (3, 2, true)] {
        let mut cluster = full_group(nodes);
        for node in &mut cluster.0.nodes[..tainted] {
            node.taints.push("dedicated=db:NoSchedule".parse().unwrap());
        }
        empty(&mut cluster);
        assert_eq!(grows_for(&cluster, pod("shop", "cpu=1")), grows, "{tainted} of {nodes}");
    }
}

#[test]
fn a_shared_taint_is_still_remembered_once_the_group_has_shrunk_one_node_at_a_time() {
    let mut cluster = full_group(2);
    for node in &mut cluster.0.nodes {
        node.taints.push("dedicated=db:NoSchedule".parse().unwrap());
    }
    cluster.0.workloads.pods.clear();
    cluster.store("web", "lastNode", cluster.plan(AT_ONCE).0.removals[0].last_node.clone());
    cluster.0.nodes.pop();
    let group = cluster.group("web");
    group.instances.pop();
    group.target_size = 1;
    empty(&mut cluster);
    assert!(!grows_for(&cluster, pod("shop", "cpu=1")));
}

#[test]
fn an_expendable_daemon_gives_up_its_room_but_meets_affinity() {
    let agent = PodShape { priority: -1000, ..daemon("agent", "cpu=2") };
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL);
    cluster.0.workloads.daemon_sets.push(Pod { shape: agent.clone().into(), ..Pod::default() });
    assert!(grows_for(&cluster, pod("shop", "cpu=3")));
    assert!(grows_for(&cluster, beside("agent", pod("shop", "cpu=1"))));
    assert!(
        !grows_for(&cluster, beside("agent", pod("shop", "cpu=3"))),
        "it would have to preempt its partner"
    );

    cluster.add_node("web");
    cluster.running("web-1", agent);
    cluster.pending(1, beside("agent", pod("shop", "cpu=1")));
    assert_eq!(cluster.plan("").pods(), [(1, Reason::FitsExistingNode)]);
}

#[test]
fn a_young_node_that_is_cordoned_or_has_a_start_up_taint_is_still_starting() {
    let hindrances: [fn(&mut Node); 3] = [
        |node| node.cordoned = true,
        |node| node.taints.push("node.cluster.x-k8s.io/uninitialized:NoSchedule".parse().unwrap()),
        |node| node.taints.push("example.com/preparing:NoSchedule".parse().unwrap()),
    ];
    for hinder in hindrances {
        let mut cluster = SnapshotBuilder::new();
        cluster.add_group("web", 1, SMALL).template_spec.startup_taints =
            vec!["example.com/preparing".into()];
        cluster.add_group("other", 0, SMALL);
        cluster.node("web-1").created = cluster.ago(8);
        hinder(cluster.node("web-1"));
        cluster.pending(1, pod("shop", "cpu=3"));
        assert_eq!(cluster.plan("").pods(), [(1, Reason::NodeOnItsWay)]);
        cluster.wait(7);
        assert_eq!(cluster.plan("").pods(), [(1, Reason::PendingPods)]);
    }
}

#[test]
fn a_taint_on_nodes_that_are_starting_or_cordoned_is_not_the_groups() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 2, SMALL);
    cluster.add_group("other", 0, "cpu=8,memory=32Gi");
    let now = cluster.0.now;
    for node in &mut cluster.0.nodes {
        node.created = now;
        node.taints.push("agent.example.com/not-ready:NoSchedule".parse().unwrap());
    }
    cluster.pending(2, pod("shop", "cpu=3"));
    assert_eq!(cluster.plan("").pods(), [(2, Reason::NodeOnItsWay)]);
    cluster.wait(60);
    for node in &mut cluster.0.nodes {
        node.cordoned = true;
    }
    cluster.group("other").max = 0;
    assert_eq!(cluster.plan("").growth(), "web +2");
}

#[test]
fn two_nodes_that_differ_in_an_ordinary_label_do_not_make_it_a_label_of_one_node() {
    let mut cluster = full_group(2);
    label(&mut cluster, 1..=2, "capacity-type", "type-N");
    assert!(grows_for(&cluster, pod_for(("capacity-type", "type-2"), "shop", "cpu=1")));
}

#[test]
fn unstick_makes_a_named_group_forget_a_taint_that_keeps_it_at_zero() {
    let mut cluster = full_group(2);
    for node in &mut cluster.0.nodes {
        node.taints.push("interrupted:NoSchedule".parse().unwrap());
    }
    empty(&mut cluster);
    cluster.pending(1, pod("shop", "cpu=1"));
    let (settings, verdict) = (settings(""), cluster.plan(""));
    assert!(verdict.refusal("web").message().contains("which the group's last nodes had"));
    let shell = Shell::new("autoscale", Vec::new(), Vec::new(), &settings);
    let case = Case { snapshot: &cluster.0, settings: &settings, plan: &verdict.0, shell: &shell };
    for (groups, grows) in [(vec![], false), (vec!["web".to_owned()], true)] {
        let findings =
            examine(case, &Installation::default(), &Scope { groups, ..Scope::default() }).unwrap();
        assert_eq!(
            findings.iter().any(|it| it.repair.as_deref() == Some("scale it up from 0 to 1")),
            grows
        );
    }
}
