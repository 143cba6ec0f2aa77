//! What a pass does when there is more to plan than `--planning-budget` allows.

use autoscale::model::*;

use crate::support::builder::*;

fn with_priority(priority: i32, shape: PodShape) -> PodShape {
    PodShape { priority, ..shape }
}

fn outcome(verdict: &Verdict, workload: &str) -> Vec<Reason> {
    let has_it = |pods: &[String]| pods.iter().any(|pod| pod.contains(workload));
    verdict.0.pods.iter().filter(|it| has_it(&it.pods)).map(|it| it.why.reason).collect()
}

#[test]
fn the_most_important_pods_are_served_and_the_pass_says_what_it_left_out() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL).max = 1000;
    cluster.pending(400, pod("batch", "cpu=4"));
    cluster.pending(5, with_priority(100, pod("shop", "cpu=4")));
    cluster.pending(200, with_priority(900, pod("giant", "cpu=64")));

    let verdict = cluster.plan("planning-budget: 8000");
    assert_eq!(verdict.growth(), "web +10");
    assert_eq!(outcome(&verdict, "shop"), [Reason::PendingPods]);
    assert_eq!(outcome(&verdict, "batch"), [Reason::PendingPods, Reason::PlanningBudget]);
    assert_eq!(verdict.problems(), [Reason::PlanningBudget]);
    assert_eq!(cluster.plan("planning-budget: 1").growth(), "web +1");
    assert_eq!(cluster.plan("planning-budget: 0").growth(), "web +405");
}

#[test]
fn at_no_budget_is_a_node_added_or_removed_that_a_whole_plan_would_keep_as_it_is() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 12, SMALL).target_size = 16;
    cluster.pending(64, pod("shop", "cpu=1"));
    let mut cut = 0;
    for budget in (1..3000).step_by(37) {
        let verdict = cluster.plan(&format!("{AT_ONCE}planning-budget: {budget}"));
        assert_eq!((verdict.growth(), verdict.drained()), (String::new(), vec![]), "{budget}");
        cut += usize::from(verdict.problems().contains(&Reason::PlanningBudget));
    }
    assert!((5..75).contains(&cut), "{cut}");
}

#[test]
fn headroom_waits_for_pods_that_were_left_out() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL);
    cluster.pending(8, pod("shop", "cpu=4"));
    let verdict = cluster.plan("planning-budget: 1\ngroups: [{match: web, headroom: {nodes: 2}}]");
    assert_eq!(verdict.growth(), "web +1");
    let blocked = verdict.group("web").headroom.clone().unwrap().blocked;
    assert_eq!(blocked.unwrap().reason, Reason::PlanningBudget);
}

#[test]
fn scale_down_acts_on_the_nodes_that_it_has_tried_and_keeps_the_timers_of_the_rest() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 6, SMALL);
    for serial in 1..=6 {
        cluster.running(&format!("web-{serial}"), pod("shop", "cpu=100m"));
    }
    let first = cluster.pass("");
    let timers = |verdict: &Verdict| {
        verdict.0.nodes.iter().filter(|node| node.unneeded_since.is_some()).count()
    };
    assert_eq!(timers(&first), 5);

    cluster.wait(11);
    let verdict = cluster.plan("planning-budget: 1\nmax-drain-parallelism: 5");
    assert_eq!((verdict.drained().len(), timers(&verdict)), (1, 5));
    let untried = verdict.0.nodes.iter().filter(|node| node.why.reason == Reason::PlanningBudget);
    assert_eq!(untried.count(), 5);
    assert_eq!(verdict.problems(), [Reason::PlanningBudget]);
    assert_ne!(verdict.0.unconfirmed_timers, UnconfirmedTimers::default());
}

#[test]
fn an_important_pod_gets_its_draining_node_back_though_no_group_can_grow_for_it() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("big", 1, "cpu=32,memory=64Gi").max = 1;
    cluster.add_group("web", 1, SMALL).max = 1000;
    cluster.fill("web");
    cluster.running("big-1", daemon("logs", "cpu=10m"));
    assert_eq!(cluster.pass(AT_ONCE).drained(), ["big-1"]);
    cluster.pending(100, pod("batch", "cpu=4"));
    cluster.pending(1, with_priority(1000, pod("giant", "cpu=30")));
    let verdict = cluster.plan("planning-budget: 1000");
    assert_eq!(verdict.problems(), [Reason::PlanningBudget]);
    assert_eq!(verdict.returned_to_service(), ["big-1"]);
}

#[test]
fn important_pods_that_never_get_a_node_do_not_keep_the_others_waiting() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 20, SMALL).max = 100;
    cluster.fill("web");
    for serial in 0..20 {
        let lonely = beside("nobody", pod(&format!("lonely{serial}"), "cpu=1"));
        cluster.pending(1, with_priority(10, lonely));
    }
    cluster.pending(1, pod("shop", "cpu=3"));
    let is_served = (0..200).any(|_| {
        cluster.wait(1);
        let verdict = cluster.plan("planning-budget: 20");
        assert_eq!(verdict.problems(), [Reason::PlanningBudget]);
        verdict.growth() == "web +1"
    });
    assert!(is_served);
}

#[test]
fn pods_that_nothing_takes_hold_back_removals_only_while_they_are_new() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 1, SMALL);
    for serial in 0..100 {
        cluster.pending(1, pod(&format!("giant{serial}"), &format!("cpu={}", 64 + serial)));
    }
    cluster.0.workloads.pods[0].created = cluster.0.now;
    let settings = format!("{AT_ONCE}planning-budget: 20");
    assert_eq!(cluster.plan(&settings).node("web-1").reason, Reason::PlanningBudget);
    cluster.wait(5);
    let verdict = cluster.plan(&settings);
    assert_eq!(
        (verdict.problems(), verdict.drained()),
        (vec![Reason::PlanningBudget], vec!["web-1"])
    );
}

#[test]
fn nodes_that_can_never_go_do_not_keep_the_others_from_being_tried() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 8, SMALL);
    for serial in 1..=7 {
        let name = format!("web-{serial}");
        cluster.running(&name, pod_for((HOSTNAME_LABEL, &name), "pinned", "cpu=100m"));
    }
    cluster.running("web-8", pod("shop", "cpu=1"));
    let is_found = (0..60).any(|_| {
        cluster.wait(1);
        let verdict = cluster.plan("planning-budget: 1");
        assert_eq!(verdict.problems(), [Reason::PlanningBudget]);
        verdict.node("web-8").reason == Reason::Unneeded
    });
    assert!(is_found);
}
