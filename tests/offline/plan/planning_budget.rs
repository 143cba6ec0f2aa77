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
