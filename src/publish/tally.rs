//! Counts what a pass did into the totals that outlive it.

use crate::model::{PassSummary, Reason, RemovalCause, Tally, Target};
use crate::plan::{MoveStage, NodeStage};
use crate::report::{Action, ActionKind, Outcome, Report, Value};

/// Adds what one round did. An error that the `earlier` rounds of its pass had is counted already.
pub fn count_round(mut tally: Tally, report: &Report, earlier: Option<&Report>) -> Tally {
    let before = tally;
    let add = |counter: &mut u64, amount: usize| *counter = counter.saturating_add(amount as u64);
    for action in &report.actions {
        add(&mut tally.evicted, action.evicted.len());
        let change = match (action.before, action.after) {
            (Value::Size(before), Value::Size(after)) => before.abs_diff(after) as usize,
            _ => 0,
        };
        match (action.kind, &action.result) {
            (ActionKind::ScaleUp, Some(Outcome::Done)) => add(&mut tally.added, change),
            (ActionKind::ScaleUp, Some(Outcome::Failed(_))) => add(&mut tally.scale_ups_refused, 1),
            (ActionKind::UndoScaleUp | ActionKind::ReplaceInstances, Some(Outcome::Done)) => {
                add(&mut tally.taken_back, action.instances.len());
            }
            (ActionKind::RemoveNodes, Some(Outcome::Done)) => {
                for node in &action.nodes {
                    match cause_of_removal(node, report) {
                        Some(RemovalCause::Empty) => add(&mut tally.removed_empty, 1),
                        Some(RemovalCause::Unready) => add(&mut tally.removed_unready, 1),
                        Some(RemovalCause::Replaced(_)) => add(&mut tally.removed_replaced, 1),
                        Some(RemovalCause::Underutilized) | None => {
                            add(&mut tally.removed_underutilized, 1)
                        }
                    }
                }
            }
            _ => {}
        }
    }
    let ended = |stage| report.ended_moves().filter(|it| it.stage == stage).count();
    add(&mut tally.moves_finished, ended(MoveStage::Finished));
    add(&mut tally.moves_failed, ended(MoveStage::Failed));
    let errors = |reason| {
        let of_reason = report.errors.iter().filter(|problem| problem.why.reason == reason);
        of_reason.filter(|problem| !earlier.is_some_and(|it| it.has_told(problem))).count()
    };
    add(&mut tally.scale_ups_timed_out, errors(Reason::ScaleUpTimedOut));
    add(&mut tally.scale_ups_failed, errors(Reason::InstancesFailed));

    let so_far = earlier.and(tally.last_pass).unwrap_or_default();
    let removed = |it: &Tally| {
        [it.removed_empty, it.removed_underutilized, it.removed_unready, it.removed_replaced]
            .into_iter()
            .fold(0, u64::saturating_add)
    };
    let is_new_drain = |action: &&Action| {
        action.kind == ActionKind::DrainNode
            && action.before != Value::Stage(NodeStage::Draining)
            && matches!(action.result, Some(Outcome::Done | Outcome::InProgress(_)))
    };
    let new_errors =
        report.errors.iter().filter(|problem| !earlier.is_some_and(|it| it.has_told(problem)));
    let with = |so_far: u32, more: u64| so_far.saturating_add(more.try_into().unwrap_or(u32::MAX));
    tally.last_pass = Some(PassSummary {
        nodes_added: with(so_far.nodes_added, tally.added - before.added),
        machines_taken_back: with(so_far.machines_taken_back, tally.taken_back - before.taken_back),
        drains_started: with(
            so_far.drains_started,
            report.actions.iter().filter(is_new_drain).count() as u64,
        ),
        pods_evicted: with(so_far.pods_evicted, tally.evicted - before.evicted),
        nodes_removed: with(so_far.nodes_removed, removed(&tally) - removed(&before)),
        errors: with(so_far.errors, new_errors.count() as u64),
    });
    tally
}

/// One removal may take nodes that go for different causes. Each has its drain in the same report.
fn cause_of_removal(node: &str, report: &Report) -> Option<RemovalCause> {
    let own = report
        .actions
        .iter()
        .filter(|action| matches!(&action.target, Target::Node(name) if name == node));
    own.filter_map(|action| action.removal_cause).next()
}
