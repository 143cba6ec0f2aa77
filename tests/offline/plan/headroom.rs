//! Spare room is bought, kept and refilled, and never at a real pod's expense.

use autoscale::model::*;

use crate::support::builder::*;

fn with(headroom: &str, more: &str) -> String {
    format!(
        "{AT_ONCE}max-drain-parallelism: 10\ngroups: [{{match: web, headroom: {headroom}}}]\n{more}"
    )
}

/// A `web` node for each number, with so many one-core pods on it.
fn loaded(pods: &[usize]) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL);
    for count in pods {
        let node = cluster.add_node("web").name.clone();
        for _ in 0..*count {
            cluster.running(&node, pod("web", "cpu=1,memory=1Gi"));
        }
    }
    cluster
}

#[test]
fn each_form_buys_what_is_lacking_and_buys_it_once() {
    for (headroom, growth) in [
        ("{nodes: 2}", "web +2"),
        ("{percent: 25}", "web +1"),
        ("{percent: 5}", ""),
        ("{pods: 5, cpu: 2, memory: 8Gi}", "web +3"),
        ("{pods: 1, cpu: 1}", ""),
        ("{nodes: 0}", ""),
    ] {
        let mut cluster = loaded(&[4, 4, 4, 3]);
        assert_eq!(cluster.pass(&with(headroom, "")).growth(), growth, "{headroom}");
        cluster.wait(1);
        assert_eq!(cluster.pass(&with(headroom, "")).growth(), "", "{headroom}");
    }
}

#[test]
fn a_group_at_zero_gets_its_headroom() {
    let verdict = loaded(&[]).plan(&with("{nodes: 1}", ""));
    assert_eq!(
        (verdict.growth().as_str(), verdict.0.group_actions[0].why.reason),
        ("web +1", Reason::Headroom)
    );
}

#[test]
fn room_in_pieces_too_small_for_a_pod_is_no_room() {
    let cluster = loaded(&[3, 3, 3, 3]);
    assert_eq!(cluster.plan(&with("{nodes: 1}", "")).growth(), "");
    assert_eq!(cluster.plan(&with("{pods: 2, cpu: 2}", "")).growth(), "web +1");
}

#[test]
fn cordoned_tainted_and_unready_nodes_are_no_room() {
    let mut cluster = loaded(&[4, 0, 0, 0]);
    cluster.node("web-4").taints.push("maintenance:NoSchedule".parse().unwrap());
    cluster.node("web-2").cordoned = true;
    cluster.node("web-3").condition = NodeCondition::Unready;
    assert_eq!(cluster.plan(&with("{nodes: 1}", "")).growth(), "web +1");
}

#[test]
fn scale_down_keeps_the_headroom_and_removes_the_rest() {
    let verdict = loaded(&[4, 0, 0, 0]).plan(&with("{nodes: 2}", ""));
    assert_eq!(
        (verdict.drained(), verdict.node("web-4").reason),
        (vec!["web-2"], Reason::Headroom)
    );
    // The pods of a drained node use up spare room too.
    assert_eq!(loaded(&[2, 2, 2, 2]).plan(&with("{nodes: 1}", "")).drained().len(), 1);
    assert_eq!(loaded(&[2, 2, 2, 2]).plan(&with("{nodes: 0}", "")).drained().len(), 2);
}

#[test]
fn what_pending_pods_will_use_is_refilled_in_the_same_pass() {
    let mut cluster = loaded(&[4, 0]);
    cluster.pending(6, pod("web", "cpu=1,memory=1Gi"));
    assert_eq!(cluster.plan("").growth(), "web +1");
    assert_eq!(cluster.plan(&with("{nodes: 1}", "")).growth(), "web +2");
}

#[test]
fn headroom_stops_at_the_maximum_and_says_so() {
    let mut cluster = loaded(&[4]);
    cluster.group("web").max = 2;
    let verdict = cluster.plan(&with("{nodes: 3}", ""));
    let blocked = verdict.group("web").headroom.clone().unwrap().blocked.unwrap();
    assert_eq!((verdict.growth().as_str(), blocked.reason), ("web +1", Reason::AtMaximum));
}

fn with_batch_pods(mut cluster: SnapshotBuilder, node: &str, count: usize) -> SnapshotBuilder {
    cluster.add_group("batch", 0, node);
    cluster.pending(count, pod_for(("group", "batch"), "job", "cpu=4"));
    cluster
}

/// With the usual timers.
const LIMITED: &str = "cores-total: '0:12'\ngroups: [{match: web, headroom: {nodes: 2}}]";

#[test]
fn real_pods_get_a_shared_limit_first() {
    assert_eq!(with_batch_pods(loaded(&[4]), SMALL, 1).plan(LIMITED).growth(), "batch +1, web +1");
    assert_eq!(with_batch_pods(loaded(&[4]), SMALL, 2).plan(LIMITED).growth(), "batch +2");
}

#[test]
fn as_many_spare_nodes_as_real_pods_need_give_way_at_once_and_none_in_vain() {
    let drained = |node: &str, pods: usize| {
        let mut cluster = with_batch_pods(loaded(&[4, 0, 0]), node, pods);
        cluster.store("web", "lastScaleUp", cluster.ago(1));
        cluster.plan(LIMITED).drained().len()
    };
    assert_eq!([0, 1, 2, 9].map(|pods| drained(SMALL, pods)), [0, 1, 2, 2]);
    assert_eq!([8, 32].map(|cores| drained(&format!("cpu={cores},memory=16Gi"), 1)), [2, 0]);
}

#[test]
fn headroom_leaves_the_room_that_pods_will_need_after_a_backoff() {
    let mut cluster = with_batch_pods(loaded(&[4]), SMALL, 1);
    let backoff = Backoff {
        failed_at: cluster.ago(1),
        length: Span::minutes(5),
        code: "x".into(),
        message: "x".into(),
    };
    cluster.store("batch", "backoff", backoff);
    assert_eq!(cluster.plan(LIMITED).growth(), "web +1");
}

#[test]
fn a_percentage_stays_one_however_lopsided_the_pods_are() {
    let mut cluster = loaded(&[0; 6]);
    for node in (1..=6).map(|n| format!("web-{n}")) {
        cluster.running(&node, pod("cache", "cpu=100m,memory=14Gi"));
        cluster.running(&node, pod("solver", "cpu=3,memory=100Mi"));
    }
    assert_eq!(cluster.plan(&with("{percent: 15}", "")).growth(), "web +1");
}

#[test]
fn a_drain_spends_another_groups_headroom_only_where_that_can_neither_cost_more_nor_loop() {
    let is_drained = |entries: &str, empty_nodes: u32| {
        let mut cluster = loaded(&[0]);
        cluster.add_group("other", 2 + empty_nodes, SMALL).min = 1;
        cluster.running("other-1", pod("small", "cpu=1"));
        cluster.running("other-2", pod("small", "cpu=1"));
        for n in 3..3 + empty_nodes {
            cluster.node(&format!("other-{n}")).scale_down_disabled = true;
        }
        let web = "{match: web, headroom: {nodes: 1}, hourly-price: 1}";
        cluster.plan(&format!("{AT_ONCE}groups: [{web}, {{match: other, {entries}}}]")).drained()
            == ["other-1"]
    };
    assert!(is_drained("hourly-price: 1", 0) && !is_drained("hourly-price: 0.1", 0));
    let own_headroom = "headroom: {pods: 1, cpu: 1}";
    assert!(is_drained(own_headroom, 1) && !is_drained(own_headroom, 0));
}

#[test]
fn a_pod_that_avoids_its_like_in_a_zone_still_counts_against_more_expensive_headroom() {
    let mut cluster = loaded(&[0]);
    cluster.add_group("other", 2, SMALL);
    for group in ["web", "other"] {
        cluster.label(group, ZONE_LABEL, "east");
    }
    let mut database = beside("database", pod("database", "cpu=1"));
    let rules = std::sync::Arc::make_mut(&mut database.rules);
    rules.anti_affinity = std::mem::take(&mut rules.affinity);
    rules.anti_affinity[0].topology_key = ZONE_LABEL.into();
    cluster.running("other-1", database);
    cluster.node("other-2").scale_down_disabled = true;
    let web = "{match: web, headroom: {nodes: 1}, hourly-price: 1}";
    let other = "{match: other, headroom: {pods: 1, cpu: 1}, hourly-price: 0.1}";
    let plan = cluster.plan(&format!("{AT_ONCE}groups: [{web}, {other}]"));
    assert_eq!(plan.node("other-1").reason, Reason::Headroom);
}

#[test]
fn a_drain_does_not_count_on_a_node_that_the_pods_rules_forbid() {
    let mut cluster = loaded(&[0, 0, 0]);
    let mut database = pod("database", "cpu=900m");
    std::sync::Arc::make_mut(&mut database.rules).host_ports.push(HostPort {
        port: 5432,
        protocol: "TCP".into(),
        address: None,
    });
    cluster.running("web-2", pod("api", "cpu=1800m"));
    for node in ["web-1", "web-2"] {
        cluster.running(node, database.clone());
    }
    for node in ["web-1", "web-3"] {
        cluster.node(node).scale_down_disabled = true;
    }
    let verdict = cluster.plan(&with("{nodes: 1}", "scale-down-utilization-threshold: 0.8"));
    assert_eq!(verdict.node("web-2").reason, Reason::Headroom);
}

#[test]
fn headroom_keeps_no_node_above_a_schedules_max() {
    let settings = format!(
        "{AT_ONCE}groups: [{{match: web, headroom: {{nodes: 3}}, schedules: [{{max: 1}}]}}]"
    );
    assert_eq!(loaded(&[0, 0, 0]).plan(&settings).drained().len(), 2);
}

#[test]
fn headroom_that_no_node_can_hold_is_an_error_and_buys_nothing() {
    let verdict = loaded(&[4]).plan(&with("{pods: 1, cpu: 64}", ""));
    assert_eq!(
        (verdict.growth().as_str(), verdict.problems()),
        ("", vec![Reason::InvalidConfiguration])
    );
}

#[test]
fn headroom_keeps_no_node_for_a_pod_that_could_not_use_it() {
    let is_drained = |moved: PodShape| {
        let mut cluster = loaded(&[0]);
        cluster.add_group("other", 2, "cpu=16,memory=64Gi").min = 1;
        cluster.running("other-1", moved);
        cluster.running("other-2", pod("large", "cpu=9"));
        let groups = "[{match: web, headroom: {nodes: 1}, hourly-price: 1}, {match: other, hourly-price: 0.1}]";
        cluster.plan(&format!("{AT_ONCE}groups: {groups}")).drained() == ["other-1"]
    };
    assert!(
        !is_drained(pod("small", "cpu=1")),
        "it could land on the spare node, which costs more"
    );
    assert!(is_drained(pod_for(("group", "other"), "selective", "cpu=1")));
    assert!(is_drained(pod("too-large", "cpu=6")));
}

#[test]
fn no_headroom_is_added_for_a_pod_that_may_land_on_another_groups_unclaimed_upcoming_node() {
    let growth = |other: &str, upcoming: u32| {
        let mut cluster = loaded(&[]);
        cluster.group("web").target_size = 1;
        cluster.add_group(other, 0, SMALL).target_size = upcoming;
        cluster.pending(1, pod("shop", "cpu=3"));
        cluster.plan(&with("{nodes: 1}", "")).growth()
    };
    // Whichever group is tried first.
    for other in ["batch", "workers"] {
        assert_eq!(growth(other, 0), "web +1", "{other}");
        assert_eq!(growth(other, 1), "", "{other}");
    }
}
