//! Expanders, and balancing between similar groups.

use std::collections::BTreeSet;

use autoscale::model::{PodShape, Reason, ZONE_LABEL};

use crate::support::builder::*;

/// Six pods: `snug` wastes least, `roomy` needs the fewest nodes, and `capped` cannot take them
/// all.
fn three_sizes() -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("capped", 0, "cpu=6,memory=32Gi").max = 1;
    cluster.add_group("roomy", 0, "cpu=32,memory=128Gi");
    cluster.add_group("snug", 0, "cpu=4,memory=8Gi");
    cluster.pending(6, pod("web", "cpu=2,memory=4Gi"));
    cluster
}

#[test]
fn each_expander_picks_by_its_own_measure() {
    let cluster = three_sizes();
    assert_eq!(cluster.plan("").growth(), "snug +3");
    assert_eq!(cluster.plan("expander: most-pods,least-nodes").growth(), "roomy +1");
    assert_eq!(cluster.plan("expander: most-pods,least-waste").growth(), "snug +3");
    // Both `capped` and `roomy` need one node, and what `capped` leaves over is served in the same
    // pass.
    assert_eq!(cluster.plan("expander: least-nodes,least-waste").growth(), "capped +1, roomy +1");
}

#[test]
fn the_highest_matching_priority_wins_and_the_rest_overflows_in_the_same_pass() {
    let mut cluster = three_sizes();
    for (priorities, growth) in [
        ("{50: [oom], 10: ['.*']}", "roomy +1"),
        ("{-5: ['^roomy$']}", "roomy +1"),
        ("{50: [cap], 20: [roomy], 10: ['.*']}", "capped +1, roomy +1"),
        ("{50: [nothing]}", "snug +3"),
    ] {
        cluster.0.workloads.priorities = Some(priorities.into());
        let verdict = cluster.plan("expander: priority,least-waste");
        assert_eq!(
            (verdict.growth().as_str(), verdict.problems()),
            (growth, vec![]),
            "{priorities}"
        );
    }
}

#[test]
fn missing_or_bad_priorities_are_reported_and_stop_nothing() {
    let mut cluster = three_sizes();
    for priorities in [None, Some("high: [roomy]"), Some("50: ['(']")] {
        cluster.0.workloads.priorities = priorities.map(Into::into);
        let verdict = cluster.plan("expander: priority,least-waste");
        assert_eq!(
            (verdict.growth().as_str(), verdict.problems()),
            ("snug +3", vec![Reason::InvalidConfiguration])
        );
    }
}

#[test]
fn random_is_the_same_for_one_snapshot_and_varies_between_passes() {
    let (mut cluster, mut seen) = (three_sizes(), BTreeSet::new());
    cluster.group("capped").max = 20;
    for _ in 0..40 {
        cluster.wait(1);
        let growth = cluster.plan("expander: random").growth();
        assert_eq!(cluster.plan("expander: random").growth(), growth);
        seen.insert(growth);
    }
    assert_eq!(Vec::from_iter(seen), ["capped +2", "roomy +1", "snug +3"]);
}

#[test]
fn one_pass_serves_pods_that_need_different_groups() {
    let mut cluster = three_sizes();
    cluster.pending(1, pod_for(("group", "capped"), "pinned", "cpu=5"));
    cluster.pending(2, pod("large", "cpu=30"));
    assert_eq!(cluster.plan("").growth(), "capped +1, roomy +2, snug +3");
}

/// One group for each zone. `a` has two full nodes, and seven more nodes are needed.
fn three_zones() -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    for (name, size) in [("a", 2), ("b", 0), ("c", 0)] {
        cluster.add_group(name, size, SMALL);
        cluster.label(name, "group", name);
        cluster.label(name, ZONE_LABEL, name);
    }
    for node in ["a-1", "a-2"] {
        cluster.running(node, pod("old", "cpu=4"));
    }
    cluster.pending(7, pod("web", "cpu=3"));
    cluster
}

const BALANCED: &str = "balance-similar-node-groups: true\nbalancing-ignore-label: group\n";

#[test]
fn new_nodes_go_to_the_smallest_of_similar_groups() {
    let mut cluster = three_zones();
    assert_eq!(cluster.plan("").growth(), "a +7");
    assert_eq!(cluster.plan(BALANCED).growth(), "a +1, b +3, c +3");
    cluster.group("c").max = 1;
    assert_eq!(cluster.plan(BALANCED).growth(), "a +2, b +4, c +1");
}

#[test]
fn a_label_that_differs_makes_groups_dissimilar_unless_it_is_ignored() {
    let mut cluster = three_zones();
    assert_eq!(cluster.plan("balance-similar-node-groups: true").growth(), "a +7");
    for group in ["a", "c"] {
        cluster.label(group, "tier", "web");
    }
    assert_eq!(
        cluster.plan("balance-similar-node-groups: true\nbalancing-label: tier").growth(),
        "a +2, c +5"
    );
    for group in ["a", "b"] {
        cluster.label(group, "agentpool", "web");
    }
    assert_eq!(cluster.plan("balance-similar-node-groups: true").growth(), "a +2, b +5");
}

#[test]
fn sizes_may_differ_by_their_ratios() {
    let with_b = |node: &str, reserved: &str, settings: &str| {
        let mut cluster = three_zones();
        cluster.group("b").template_spec.capacity = resources(node);
        cluster.group("b").template_spec.reserved = resources(reserved);
        cluster.plan(&format!("{BALANCED}{settings}")).growth()
    };
    let (all, without_b) = ("a +1, b +3, c +3", "a +2, c +5");
    assert_eq!(with_b("cpu=4,memory=16500Mi", "", ""), all);
    assert_eq!(with_b("cpu=4,memory=17000Mi", "", ""), without_b);
    assert_eq!(with_b("cpu=4,memory=17000Mi", "", "memory-difference-ratio: 0.05"), all);
    assert_eq!(with_b(SMALL, "cpu=400m", "max-free-difference-ratio: 0.2"), without_b);
    assert_eq!(with_b(SMALL, "cpu=400m", "max-allocatable-difference-ratio: 0.2"), without_b);
    assert_eq!(
        with_b(
            SMALL,
            "cpu=400m",
            "max-free-difference-ratio: 0.2\nmax-allocatable-difference-ratio: 0.2"
        ),
        all
    );
}

#[test]
fn a_similar_group_that_refuses_some_of_the_pods_gets_no_share() {
    let mut cluster = three_zones();
    cluster.group("b").template_spec.taints =
        Some(vec!["dedicated=db:NoSchedule".parse().unwrap()]);
    assert_eq!(cluster.plan(BALANCED).growth(), "a +2, c +5");
}

#[test]
fn a_second_pass_with_nothing_arrived_buys_nothing() {
    for seed in 0..300 {
        let (mut random, mut cluster) = (fastrand::Rng::with_seed(seed), SnapshotBuilder::new());
        for g in 0..random.u8(1..=3) {
            let node = format!("cpu={},memory={}Gi", 4 << random.u8(..3), 16 << random.u8(..3));
            cluster.add_group(&format!("g{g}"), 0, &node).max = random.u32(5..50);
        }
        for p in 0..random.u8(1..=4) {
            let requests =
                format!("cpu={}m,memory={}Gi", random.u32(1..=12) * 250, random.u8(1..=12));
            cluster.pending(
                random.usize(1..=10),
                PodShape { priority: random.i32(0..3), ..pod(&format!("p{p}"), &requests) },
            );
        }
        let settings =
            format!("expander: {}", ["least-waste", "most-pods", "least-nodes"][random.usize(..3)]);
        assert_ne!(cluster.pass(&settings).growth(), "");
        cluster.wait(1);
        assert_eq!(cluster.plan(&settings).growth(), "", "seed {seed}");
    }
}

#[test]
fn balancing_stays_within_a_priority() {
    let mut cluster = SnapshotBuilder::new();
    for name in ["high", "low"] {
        cluster.add_group(name, 1, SMALL);
        cluster.fill(name);
    }
    cluster.0.workloads.priorities = Some("{50: [high], 10: [low]}".into());
    cluster.pending(4, pod("shop", "cpu=3"));
    let balancing = "balance-similar-node-groups: true\nbalancing-ignore-label: group\n";
    assert_eq!(
        cluster.plan(&format!("{balancing}expander: priority,least-waste")).growth(),
        "high +4"
    );
    assert_eq!(cluster.plan(balancing).growth(), "high +2, low +2");
}

#[test]
fn a_twin_at_zero_is_balanced_though_only_its_definition_is_known() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("a", 2, SMALL);
    for node in &mut cluster.0.nodes {
        node.labels.insert(autoscale::model::INSTANCE_TYPE_LABEL.into(), "m5.xlarge".into());
        node.capacity.memory -= 600 << 20;
        node.allocatable = resources("cpu=3800m,memory=14Gi,ephemeral-storage=80Gi,pods=58");
    }
    cluster.fill("a");
    cluster.add_group("b", 0, SMALL);
    cluster.pending(4, pod("shop", "cpu=3"));
    let balancing = "balance-similar-node-groups: true\nbalancing-ignore-label: group\n";
    assert_eq!(cluster.plan(balancing).growth(), "a +1, b +3");
    cluster.label("b", "tier", "other");
    assert!(!cluster.plan(balancing).growth().contains(','));
}

#[test]
fn pods_that_must_share_a_host_get_one_that_holds_them_all() {
    let leader_and_followers = |cluster: &mut SnapshotBuilder| {
        cluster.pending(1, pod("db", "cpu=2"));
        cluster.pending(2, beside("db", pod("cache", "cpu=2")));
    };
    for add_pods in [
        |cluster: &mut SnapshotBuilder| cluster.pending(3, beside("db", pod("db", "cpu=2"))),
        leader_and_followers,
    ] {
        let mut cluster = SnapshotBuilder::new();
        cluster.add_group("small", 0, SMALL);
        cluster.add_group("large", 0, "cpu=8,memory=32Gi");
        add_pods(&mut cluster);
        let verdict = cluster.plan("");
        assert_eq!(
            (verdict.growth().as_str(), verdict.pods()),
            ("large +1", vec![(3, Reason::PendingPods)])
        );
    }
}

#[test]
fn priorities_may_be_quoted_and_a_flaw_spoils_only_its_entry() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("a", 0, SMALL);
    cluster.add_group("b", 0, SMALL);
    cluster.pending(1, pod("shop", "cpu=3"));
    for (text, flaw) in [
        ("\"10\":\n- a\n\"50\":\n- b\n", None),
        ("10: [a]\n50: b\n50: [c]\n20:\n", None),
        ("10: [a]\n50: [b]\nhigh: [a]", Some("make it a whole number")),
        ("10: [a]\n50: ['*b', b]", Some(".* matches any text")),
        ("10: [a]\n50: [{a: b}, b]", Some("put it in quotes")),
    ] {
        cluster.0.workloads.priorities = Some(text.into());
        let verdict = cluster.plan("expander: priority");
        assert_eq!(
            (verdict.growth().as_str(), verdict.problems().len()),
            ("b +1", flaw.iter().count()),
            "{text}"
        );
        assert!(
            flaw.is_none_or(|flaw| verdict.0.problems[0].why.message().contains(flaw)),
            "{:?}",
            verdict.0.problems
        );
    }
}

#[test]
fn priorities_that_could_not_be_read_put_the_choice_off_but_not_for_ever() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("a", 0, SMALL);
    cluster.add_group("b", 0, SMALL);
    cluster.0.workloads.priorities_error = Some("the request timed out".into());
    cluster.pending(1, pod("shop", "cpu=3"));
    cluster.0.workloads.pods[0].created = cluster.0.now;
    for growth in ["", "a +1"] {
        let verdict = cluster.plan("expander: priority");
        assert_eq!(
            (verdict.growth().as_str(), verdict.problems()),
            (growth, vec![Reason::IncompleteView])
        );
        cluster.wait(5);
    }
}

#[test]
fn silent_groups_do_not_take_turns_for_ever_while_the_waiting_pods_are_replaced() {
    let choice = |minutes_since_first_failure| {
        let mut cluster = SnapshotBuilder::new();
        for name in ["first", "second", "third"] {
            cluster.add_group(name, 0, SMALL);
        }
        for (name, minutes) in [("first", minutes_since_first_failure), ("second", 1)] {
            let backoff = serde_json::json!({
                "failedAt": cluster.ago(minutes), "length": "5m", "code": "timeout", "message": "",
            });
            cluster.store(name, "backoff", backoff);
        }
        cluster.pending(1, pod("shop", "cpu=3"));
        cluster.0.workloads.pods[0].created = cluster.0.now;
        cluster.plan("").growth()
    };
    assert_eq!(choice(17), "third +1");
    assert_eq!(choice(60), "first +1", "that failure was for other pods");
}
