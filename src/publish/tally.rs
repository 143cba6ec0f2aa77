//! Counts what a pass did into the totals that outlive it.

use crate::model::{Reason, RemovalCause, Tally, Target};
use crate::plan::MoveStage;
use crate::report::{ActionKind, Outcome, Report, Value};

/// Adds what one round did. An error that the `earlier` rounds of its pass had is counted already.
pub fn count_round(mut tally: Tally, report: &Report, earlier: Option<&Report>) -> Tally {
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
