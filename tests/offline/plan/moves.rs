//! `--replace-nodes`: which moves are found, and how each goes on from pass to pass.

use std::sync::Arc;

use autoscale::model::*;
use autoscale::plan::state::backoff_policy;
use autoscale::plan::{Overrides, Subject, Trace, plan_with};

use crate::support::builder::*;

const LARGE: &str = "cpu=32,memory=128Gi";
const NO_MOVE: [&str; 0] = [];

fn on(reasons: &str) -> String {
    format!("{AT_ONCE}replace-nodes: {reasons}\n")
}

/// One small pod keeps a node at 1.54, and a node at 0.06 would do.
fn wasteful() -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("large", 1, LARGE);
    cluster.add_group("small", 0, SMALL);
    cluster.price("large", "1.54");
    cluster.price("small", "0.06");
    cluster.running("large-1", pod("web", "cpu=1"));
    cluster
}

/// Full nodes that are 31 days old.
fn expired(nodes: u32) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("a", nodes, SMALL).min = nodes;
    cluster.fill("a");
    let created = cluster.ago(31 * 1440);
    for node in &mut cluster.0.nodes {
        node.created = created;
    }
    cluster
}

fn with_spot(priorities: &str) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("regular", 1, SMALL);
    cluster.add_group("spot", 0, SMALL);
    cluster.fill("regular");
    cluster.0.workloads.priorities = Some(priorities.into());
    cluster
}

fn why_not(cluster: &SnapshotBuilder, yaml: &str, node: &str) -> Reason {
    let mut trace = Trace::of(Subject::Node(node.into()));
    let plan = plan_with(&cluster.0, &settings(yaml), &Overrides::default(), &mut trace);
    assert_eq!(plan.moves, []);
    trace.not_replaced.unwrap().reason
}

fn shape(cluster: &mut SnapshotBuilder) -> &mut PodShape {
    Arc::make_mut(&mut cluster.0.workloads.pods[0].shape)
}

#[test]
fn nothing_is_replaced_by_default() {
    let plan = wasteful().plan(AT_ONCE);
    assert_eq!((plan.moves(), plan.growth()), (vec![], String::new()));
}

#[test]
fn the_new_node_comes_first_and_the_old_one_is_drained_once_that_is_ready() {
    let (mut cluster, yaml) = (wasteful(), on("cheaper"));
    let plan = cluster.pass(&yaml);
    assert_eq!((plan.growth(), plan.drained()), ("small +1".into(), vec![]));
    assert_eq!(plan.0.moves[0].hourly_saving, Some("1.48".parse().unwrap()));
    assert_eq!(cluster.state("small").moves.open().len(), 1);
    assert_eq!(cluster.state("small").cooldowns.last_scale_up(), None);

    cluster.wait(1);
    let plan = cluster.pass(&yaml);
    assert_eq!(
        (plan.moves(), plan.growth()),
        (vec!["provisioning large-1 -> 1 small".into()], String::new())
    );
    let old = cluster.node("large-1");
    assert!(old.has_taint(CANDIDATE_TAINT) && !old.has_taint(DELETION_TAINT) && !old.cordoned);

    cluster.wait(1);
    cluster.join("small").condition = NodeCondition::Unready;
    assert_eq!(cluster.pass(&yaml).drained(), NO_MOVE);
    cluster.node("small-1").condition = NodeCondition::Ready;
    let plan = cluster.pass(&yaml);
    assert_eq!((plan.drained(), plan.node("small-1").reason), (vec!["large-1"], Reason::Replacing));

    cluster.group("large").instances[0].phase = InstancePhase::Deleting;
    assert_eq!(cluster.pass(&yaml).moves(), ["finished large-1 -> 1 small"]);
    assert_eq!(cluster.state("small").moves.open(), []);
}

#[test]
fn a_cheaper_move_waits_until_it_has_been_worthwhile_for_the_unneeded_time() {
    let (mut cluster, yaml) = (wasteful(), "replace-nodes: cheaper");
    assert_eq!(cluster.pass(yaml).moves(), ["waiting large-1 -> 1 small"]);
    cluster.wait(9);
    let plan = cluster.pass(yaml);
    assert_eq!(plan.0.group_actions, [], "a running timer needs no write");

    let mut interrupted = cluster.clone();
    interrupted.running("large-1", pod("burst", "cpu=30"));
    assert_eq!(interrupted.pass(yaml).moves(), NO_MOVE);
    interrupted.0.workloads.pods.pop();
    interrupted.wait(1);
    assert_eq!(interrupted.pass(yaml).growth(), "");

    cluster.wait(1);
    assert_eq!(cluster.pass(yaml).growth(), "small +1");
}

#[test]
fn one_node_gives_way_to_several_and_several_to_one() {
    let mut cluster = wasteful();
    for _ in 0..2 {
        cluster.running("large-1", pod("api", "cpu=4"));
    }
    assert_eq!(cluster.plan(&on("cheaper")).moves(), ["beginning large-1 -> 3 small"]);

    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("large", 0, "cpu=16,memory=64Gi");
    cluster.add_group("small", 4, SMALL);
    cluster.price("large", "0.7");
    cluster.price("small", "0.2");
    cluster.fill("small");
    assert_eq!(
        cluster.plan(&on("cheaper")).moves(),
        ["beginning small-1 small-2 small-3 small-4 -> 1 large"]
    );
}

#[test]
fn a_node_above_the_threshold_goes_without_a_purchase_where_the_others_have_room() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("a", 4, SMALL);
    cluster.price("a", "0.2");
    for node in ["a-1", "a-2", "a-3", "a-4"].repeat(3) {
        cluster.running(node, pod("web", "cpu=900m"));
    }
    let plan = cluster.pass(&on("cheaper"));
    assert_eq!((plan.moves(), plan.growth()), (vec!["beginning a-1".into()], String::new()));
    assert_eq!(cluster.pass(&on("cheaper")).drained(), ["a-1"]);
}

#[test]
fn the_saving_is_weighed_against_the_old_cost_and_the_pods() {
    let mut cluster = with_spot("");
    cluster.price("regular", "1");
    cluster.price("spot", "0.92");
    assert_eq!(why_not(&cluster, &on("cheaper"), "regular-1"), Reason::NoSaving);
    assert_eq!(cluster.plan(&(on("cheaper") + "replace-min-saving: 5%")).growth(), "spot +1");

    // Beside costly pods, 20% of a cheap node does not pay for evicting a hundred.
    cluster.price("spot", "0.8");
    cluster.add_group("gpu", 1, LARGE).min = 1;
    cluster.price("gpu", "30");
    cluster.fill("gpu");
    cluster.group("gpu").options.replace_nodes = Some(ReplaceReasons::default());
    cluster.node("gpu-1").cordoned = true;
    for _ in 0..100 {
        cluster.running("regular-1", pod("tiny", ""));
    }
    assert_eq!(why_not(&cluster, &on("cheaper"), "regular-1"), Reason::NoSaving);
}

#[test]
fn an_unknown_price_is_never_a_low_one() {
    let mut cluster = wasteful();
    cluster.group("small").options.hourly_price = None;
    assert_eq!(why_not(&cluster, &on("cheaper"), "large-1"), Reason::NoSaving);
    cluster.group("large").options.hourly_price = None;
    assert_eq!(why_not(&cluster, &on("cheaper"), "large-1"), Reason::NoPrice);
    assert_eq!(cluster.plan(&on("cheaper")).problems(), [Reason::InvalidConfiguration]);
}

#[test]
fn all_that_keeps_a_node_keeps_it_from_a_move() {
    type Change = fn(&mut SnapshotBuilder);
    let cases: [(Reason, &str, Change); 13] = [
        (Reason::ScaleDownDisabled, "scale-down-enabled: false", |_| {}),
        (Reason::ScaleDownDisabled, "", |it| it.node("large-1").scale_down_disabled = true),
        (Reason::NotEmpty, "scale-down-utilization-threshold: 0", |_| {}),
        (Reason::NotSafeToEvict, "", |it| shape(it).eviction.safe_to_evict = Some(SafeToEvict::No)),
        (Reason::DisruptionBudget, "", |it| _ = it.budget("web", 0)),
        (Reason::DoNotDisrupt, "", |it| it.node("large-1").do_not_disrupt = true),
        (Reason::DoNotDisrupt, "", |it| {
            shape(it).eviction.do_not_disrupt = Some(DoNotDisrupt::Until(it.ago(-1)))
        }),
        (
            Reason::Schedule,
            "groups: [{match: large, schedules: [{from: '11:00', to: '13:00', drain: false}]}]",
            |_| {},
        ),
        (Reason::AtMinimum, "", |it| it.group("large").min = 1),
        (Reason::NodeTooYoung, "", |it| it.node("large-1").created = it.ago(14)),
        (Reason::ProtectedPeer, "", |it| it.group("large").instances[0].anonymous = true),
        (Reason::NotReplaced, "groups: [{match: large, replace-nodes: none}]", |_| {}),
        (Reason::WorkloadRollout, "", |it| {
            it.0.workloads.controllers[0].deployment = Some("web".into());
            let mut next = it.0.workloads.controllers[0].clone();
            next.owner.name = "web-next".into();
            it.0.workloads.controllers.push(next);
        }),
    ];
    for (reason, yaml, change) in cases {
        let mut cluster = wasteful();
        change(&mut cluster);
        assert_eq!(why_not(&cluster, &(on("cheaper") + yaml), "large-1"), reason, "{yaml}");
    }

    let mut cluster = wasteful();
    shape(&mut cluster).eviction.do_not_disrupt = Some(DoNotDisrupt::Until(cluster.0.now));
    let only_there =
        format!("{AT_ONCE}groups: [{{match: large, replace-nodes: [cheaper, expired]}}]");
    assert_eq!(cluster.plan(&only_there).growth(), "small +1");
}

#[test]
fn a_move_must_work_wherever_the_scheduler_puts_the_first_pods() {
    // Packed tightly, the small pod goes to `other` and the large one to one new node. The scheduler
    // would send the small pod to the new node, and strand the large one.
    let mut cluster = wasteful();
    cluster.running("large-1", pod("api", "cpu=4"));
    cluster.add_unmanaged_node("other", SMALL);
    cluster.running("other", pod("db", "cpu=3"));
    assert_eq!(cluster.plan(&on("cheaper")).moves(), ["beginning large-1 -> 2 small"]);
}

#[test]
fn work_goes_back_to_a_higher_priority_once_that_can_deliver() {
    let (mut cluster, yaml) =
        (with_spot("20: [spot]\n10: [regular]"), on("preferred") + "expander: priority");
    let (now, policy) = (cluster.0.now, backoff_policy(&settings("")));
    cluster.state("spot").provisioning.back_off("timeout", "no stock", now, policy);
    let plan = cluster.plan(&yaml);
    assert_eq!(
        (plan.moves(), plan.0.moves[0].why.reason),
        (vec!["blocked regular-1 -> 1 spot".into()], Reason::Backoff)
    );
    cluster.wait(5);
    assert_eq!(cluster.plan(&yaml).moves(), ["beginning regular-1 -> 1 spot"]);
    assert_eq!(cluster.plan(&on("preferred")).problems(), [Reason::InvalidConfiguration]);
}

#[test]
fn a_cheaper_move_never_goes_to_a_lower_priority() {
    let mut cluster = with_spot("20: [regular]\n10: [spot]");
    cluster.price("regular", "1");
    cluster.price("spot", "0.3");
    let yaml = on("cheaper,preferred") + "expander: priority";
    assert_eq!(cluster.plan(&yaml).moves(), NO_MOVE);
    cluster.0.workloads.priorities = None;
    cluster.0.workloads.priorities_error = Some("forbidden".into());
    assert_eq!(cluster.plan(&yaml).moves(), NO_MOVE);
    assert_eq!(cluster.plan(&on("cheaper")).growth(), "spot +1");
}

#[test]
fn a_full_node_expires_at_its_groups_minimum_and_within_the_budget() {
    let cluster = expired(12);
    let begun = |budget: &str| cluster.plan(&(on("expired") + budget)).growth();
    assert_eq!(
        ["", "replace-budget: 3", "replace-budget: 50%", "replace-budget: 0"].map(begun),
        ["a +2", "a +3", "a +6", ""]
    );
    assert_eq!(begun("max-node-age: 745h"), "");

    let mut cluster = expired(1);
    cluster.pass(&on("expired"));
    cluster.wait(2);
    assert_eq!(cluster.pass(&on("expired")).growth(), "");
    cluster.join("a");
    assert_eq!(cluster.pass(&on("expired")).drained(), ["a-1"]);
}

#[test]
fn a_maximum_or_a_limit_that_leaves_no_room_is_named() {
    let mut cluster = expired(2);
    let limited = cluster.plan(&(on("expired") + "max-nodes-total: 2"));
    assert_eq!(
        (limited.growth(), limited.0.moves[0].why.reason),
        (String::new(), Reason::ClusterLimit)
    );
    cluster.group("a").max = 2;
    let plan = cluster.plan(&on("expired"));
    assert_eq!(plan.moves(), ["blocked a-1 -> 1 a", "blocked a-2 -> 1 a"]);
    assert_eq!(
        plan.0.moves[0].why.message(),
        "a cannot add the 1 node that must come first: the group is at its maximum of 2"
    );
}

#[test]
fn pending_pods_come_before_a_move() {
    let mut cluster = expired(2);
    cluster.pending(1, pod("new", "cpu=4"));
    let plan = cluster.plan(&(on("expired") + "max-nodes-total: 3"));
    assert_eq!((plan.growth(), plan.0.group_actions[0].moves.len()), ("a +1".into(), 0));

    // They also take a move's new node, and the move is then given up.
    let mut cluster = expired(1);
    cluster.pass(&on("expired"));
    cluster.wait(2);
    cluster.join("a");
    cluster.pending(1, pod("new", "cpu=4"));
    let plan = cluster.pass(&on("expired"));
    assert_eq!((plan.moves(), plan.drained()), (vec!["failed a-1 -> 1 a".into()], vec![]));
    assert_eq!(plan.pods(), [(1, Reason::FitsExistingNode)]);
}

#[test]
fn a_node_that_does_not_come_is_taken_back_and_each_try_waits_longer() {
    let (mut cluster, yaml) = (wasteful(), on("cheaper"));
    let untouched = cluster.node("large-1").clone();
    let mut tries = Vec::new();
    for minute in 0..200 {
        let plan = cluster.pass(&yaml);
        assert_eq!(plan.drained(), NO_MOVE);
        if plan.growth() == "small +1" {
            tries.push(minute);
        }
        if plan.problems().contains(&Reason::MoveFailed) {
            assert_eq!(
                (cluster.group("small").target_size, &*cluster.node("large-1")),
                (0, &untouched)
            );
        }
        cluster.wait(1);
    }
    assert_eq!(tries, [0, 30, 75, 150]);
}

#[test]
fn a_scale_up_that_never_reached_the_cloud_is_repeated_at_once_but_only_once() {
    let (mut cluster, yaml) = (wasteful(), on("cheaper"));
    let mut tries = Vec::new();
    for minute in 0..20 {
        if cluster.pass(&yaml).growth() == "small +1" {
            tries.push(minute);
            cluster.group("small").target_size = 0;
        }
        cluster.wait(1);
    }
    assert_eq!(tries, [0, 2, 18]);
}

#[test]
fn a_drain_that_is_called_off_again_and_again_ends_the_move() {
    let (mut cluster, yaml) = (expired(1), on("expired"));
    cluster.pass(&yaml);
    cluster.wait(1);
    cluster.join("a");
    let mut drains = 0;
    for _ in 0..50 {
        drains += cluster.pass(&yaml).drained().iter().filter(|node| **node == "a-1").count();
        *cluster.node("a-1") = cluster.node("a-1").with_marks(&Marks::default());
        cluster.node("a-2").scale_down_disabled = true;
        cluster.wait(1);
    }
    assert_eq!(drains, 3);
}

#[test]
fn a_drain_is_tried_by_a_second_pass_before_it_times_out() {
    let (mut cluster, yaml) = (wasteful(), on("cheaper"));
    cluster.pass(&yaml);
    cluster.wait(1);
    cluster.join("small");
    assert_eq!(cluster.pass(&yaml).drained(), ["large-1"]);
    let began = cluster.0.now;
    cluster.wait(5);
    cluster.0.last_pass.as_mut().unwrap().at = began;
    assert_eq!(cluster.pass(&yaml).moves(), ["draining large-1 -> 1 small"]);
    cluster.wait(1);
    assert_eq!(cluster.plan(&yaml).moves(), ["failed large-1 -> 1 small"]);
}

#[test]
fn a_budget_that_is_spent_when_the_new_node_is_ready_is_waited_for_a_while() {
    let (mut cluster, yaml) = (wasteful(), on("cheaper"));
    cluster.pass(&yaml);
    cluster.wait(1);
    cluster.join("small");
    cluster.budget("web", 0);
    assert_eq!(cluster.pass(&yaml).moves(), ["held large-1 -> 1 small"]);
    let mut refilled = cluster.clone();
    refilled.0.workloads.budgets[0].disruptions_allowed = 1;
    assert_eq!(refilled.pass(&yaml).drained(), ["large-1"]);
    cluster.wait(16);
    assert_eq!(cluster.pass(&yaml).moves(), ["failed large-1 -> 1 small"]);
}

#[test]
fn switching_the_reason_off_withdraws_an_open_move() {
    let mut cluster = wasteful();
    cluster.pass(&on("cheaper"));
    cluster.pass(&on("cheaper"));
    let plan = cluster.pass(AT_ONCE);
    assert_eq!(
        (plan.moves(), plan.problems()),
        (vec!["withdrawn large-1 -> 1 small".into()], vec![])
    );
    assert_eq!(cluster.node("large-1").taints, []);
}

#[test]
fn an_expired_node_takes_no_new_pods_while_its_jobs_finish() {
    let (mut cluster, yaml) = (expired(1), on("expired"));
    shape(&mut cluster).requests = resources("cpu=1");
    shape(&mut cluster).eviction.safe_to_evict = Some(SafeToEvict::OnCompletion);
    let plan = cluster.pass(&yaml);
    assert_eq!((plan.growth(), plan.drained()), (String::new(), vec![]));
    assert!(cluster.node("a-1").has_taint(CLOSED_TAINT));
    assert_eq!(cluster.pass(&yaml).0.mark_actions, []);

    // A new job gets a new node. With none to be had, it comes first.
    cluster.pending(1, pod("job", "cpu=1"));
    assert_eq!(cluster.plan(&yaml).growth(), "a +1");
    let mut at_maximum = cluster.clone();
    at_maximum.group("a").max = 1;
    assert_eq!(at_maximum.pass(&yaml).returned_to_service(), ["a-1"]);

    cluster.0.workloads.pods.clear();
    assert_eq!(cluster.pass(&yaml).growth(), "a +1");
    assert!(cluster.node("a-1").has_taint(CLOSED_TAINT));
}

#[test]
fn a_closed_node_whose_state_is_lost_is_opened() {
    let mut cluster = expired(1);
    cluster.node("a-1").taints.push(Taint::new(CLOSED_TAINT, "1", Effect::NoSchedule));
    cluster.pass("");
    assert_eq!(cluster.node("a-1").taints, []);
}

#[test]
fn a_cheaper_move_uses_no_room_of_a_lower_priority() {
    let mut cluster = SnapshotBuilder::new();
    for (name, price, cpu) in [("regular", "1", "cpu=500m"), ("spot", "0.3", "cpu=3")] {
        cluster.add_group(name, 1, SMALL);
        cluster.price(name, price);
        cluster.running(&format!("{name}-1"), pod(name, cpu));
    }
    cluster.node("regular-1").scale_down_disabled = true;
    cluster.0.workloads.priorities = Some("20: [spot]\n10: [regular]".into());
    assert_eq!(cluster.plan(&on("cheaper")).moves(), ["beginning spot-1"]);
    assert_eq!(cluster.plan(&(on("cheaper") + "expander: priority")).moves(), NO_MOVE);
}

#[test]
fn a_running_gang_is_not_moved_unless_its_pods_allow_it() {
    let mut cluster = wasteful();
    let gang =
        Gang { kind: GangKind::Volcano, name: "train".into(), replica: String::new(), size: None };
    shape(&mut cluster).gang = Some(Box::new(gang));
    assert_eq!(why_not(&cluster, &on("cheaper"), "large-1"), Reason::GangRunning);
    shape(&mut cluster).eviction.safe_to_evict = Some(SafeToEvict::Yes);
    assert_eq!(cluster.plan(&on("cheaper")).growth(), "small +1");
}
