//! A pass that goes on removing nodes in further rounds.

use autoscale::model::{Reason, Span};
use autoscale::report::{ActionKind, Outcome, PassStatus, Report, Value};
use autoscale::simulate::Scenario;

use super::rig::{Rig, removed, shrinking};

fn sizes(report: &Report) -> Vec<(Value, Value)> {
    let removals = report.actions.iter().filter(|action| action.kind == ActionKind::RemoveNodes);
    removals.map(|action| (action.before, action.after)).collect()
}

#[tokio::test]
async fn the_report_the_counters_and_the_events_have_each_removal_once() {
    let scenario = shrinking(26, None);
    let rig = Rig::new(&scenario).await;
    let report = rig.pass().await;
    let steps = [(26, 16), (16, 6), (6, 1)].map(|(from, to)| (Value::Size(from), Value::Size(to)));
    assert_eq!(sizes(&report), steps);
    assert_eq!((report.groups[0].size, report.groups[0].planned_size), (Some(26), Some(1)));
    assert_eq!(rig.record.borrow().as_ref().unwrap().tally.removed_empty, 25);
    let events = rig.events.borrow();
    assert_eq!(events.iter().filter(|event| event.reason == "ScaleDownEmpty").count(), 3);
    assert_eq!(events.iter().filter(|event| event.message.starts_with("removed from")).count(), 25);
}

#[tokio::test]
async fn a_drain_that_spans_rounds_is_one_action() {
    let scenario = shrinking(3, Some("30s"));
    let rig = Rig::new(&scenario).await;
    let report = rig.pass().await;
    let drains = report.actions.iter().filter(|action| action.kind == ActionKind::DrainNode);
    let drains: Vec<_> =
        drains.map(|it| (it.result == Some(Outcome::Done), it.evicted.len())).collect();
    assert_eq!(drains, [(true, 1), (false, 1)]);
    assert_eq!(sizes(&report), [(3, 2), (2, 1)].map(|(a, b)| (Value::Size(a), Value::Size(b))));
    assert_eq!(rig.record.borrow().as_ref().unwrap().tally.evicted, 2);
}

#[tokio::test]
async fn a_pass_that_uses_up_its_time_has_not_failed() {
    let scenario = shrinking(100, None);
    let report = Rig::new(&scenario).await.pass().await;
    assert_eq!((report.status, &report.errors, removed(&report)), (PassStatus::Ran, &vec![], 70));
}

#[tokio::test]
async fn there_is_one_round_if_no_node_waits_for_another() {
    let scenario = shrinking(11, None);
    let rig = Rig::new(&scenario).await;
    assert_eq!((removed(&rig.pass().await), rig.turns.get()), (10, 1));
}

#[tokio::test]
async fn the_cooldown_after_a_deletion_holds_between_rounds() {
    for (delay, expected) in [(Span::seconds(10), 30), (Span::minutes(1), 10)] {
        let scenario = shrinking(100, None);
        let mut rig = Rig::new(&scenario).await;
        rig.settings.scale_down_delay_after_delete = delay;
        assert_eq!((removed(&rig.pass().await), rig.turns.get()), (expected, expected / 10));
    }
}

#[tokio::test]
async fn the_pass_ends_when_another_takes_the_lock_between_rounds() {
    let scenario = shrinking(100, None);
    let mut rig = Rig::new(&scenario).await;
    rig.most_turns = 2;
    let report = rig.pass().await;
    assert_eq!((report.status, &report.errors, removed(&report)), (PassStatus::Ran, &vec![], 20));
}

#[tokio::test]
async fn a_pass_that_is_asked_to_finish_early_starts_no_further_round() {
    let scenario = shrinking(100, None);
    let rig = Rig::new(&scenario).await;
    let report = rig.pass_until(Span::seconds(11)).await;
    assert_eq!((&report.errors, rig.turns.get()), (&vec![], 2));
}

const TWO_GROUPS: &str = "
duration: 1h
settings: {scale-down-unneeded-time: 0s, scale-down-delay-after-failure: 0s}
groups:
  - {name: batch, size: 1, max: 9, node: {cpu: 16, memory: 16Gi}}
  - {name: web, size: 40, max: 40, node: {cpu: 4, memory: 16Gi}}
";

#[tokio::test]
async fn a_removal_that_fails_is_not_tried_again_in_the_same_pass() {
    let text = format!("{TWO_GROUPS}faults: [{{kind: refuses-writes, group: batch}}]");
    let scenario = Scenario::parse(&text, "the scenario").unwrap();
    let rig = Rig::new(&scenario).await;
    let report = rig.pass().await;
    assert!(report.errors.iter().any(|error| error.why.reason == Reason::ActionFailed));
    assert_eq!((removed(&report), rig.turns.get()), (9, 1));
}

#[tokio::test]
async fn a_group_that_cannot_be_read_is_one_error_and_slows_no_other() {
    let text = format!("{TWO_GROUPS}faults: [{{kind: unreadable, group: batch}}]");
    let scenario = Scenario::parse(&text, "the scenario").unwrap();
    let rig = Rig::new(&scenario).await;
    let report = rig.pass().await;
    assert_eq!((removed(&report), report.errors.len()), (40, 1));
    assert_eq!(rig.events.borrow().iter().filter(|event| event.is_warning).count(), 1);
}

#[tokio::test]
async fn pods_that_turn_pending_meanwhile_are_served_and_end_the_shrinking() {
    let mut scenario = Scenario::parse(
        &format!(
            "{TWO_GROUPS}workloads: [{{name: job, replicas: {{4s: 2}}, requests: {{cpu: 9}}}}]"
        ),
        "the scenario",
    )
    .unwrap();
    scenario.groups[0].min = 1;
    let report = Rig::new(&scenario).await.pass().await;
    let resizes = report.actions.iter().map(|action| action.kind);
    let resizes: Vec<_> = resizes
        .filter(|kind| matches!(kind, ActionKind::ScaleUp | ActionKind::RemoveNodes))
        .collect();
    assert_eq!(resizes, [ActionKind::RemoveNodes, ActionKind::ScaleUp]);
}
