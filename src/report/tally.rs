//! Counts what a pass did into the totals that outlive it.

use super::{ActionKind, Outcome, Report, Value};
use crate::model::{Reason, Tally};

/// `tally` with this pass counted in.
pub fn count(mut tally: Tally, report: &Report) -> Tally {
    let add = |counter: &mut u64, amount: usize| *counter = counter.saturating_add(amount as u64);
    for action in &report.actions {
        add(&mut tally.evicted, action.evicted.len());
        let change = match (action.before, action.after) {
            (Value::Size(before), Value::Size(after)) => before.abs_diff(after) as usize,
            _ => 0,
        };
        match (action.kind, &action.result, action.why.reason) {
            (ActionKind::ScaleUp, Some(Outcome::Done), _) => add(&mut tally.added, change),
            (ActionKind::ScaleUp, Some(Outcome::Failed(_)), _) => add(&mut tally.scale_ups_refused, 1),
            (ActionKind::UndoScaleUp | ActionKind::ReplaceInstances, Some(Outcome::Done), _) => {
                add(&mut tally.taken_back, action.instances.len());
            }
            (ActionKind::RemoveNodes, Some(Outcome::Done), Reason::Empty) => add(&mut tally.removed_empty, change),
            (ActionKind::RemoveNodes, Some(Outcome::Done), Reason::Unready) => add(&mut tally.removed_unready, change),
            (ActionKind::RemoveNodes, Some(Outcome::Done), _) => add(&mut tally.removed_underutilized, change),
            _ => {}
        }
    }
    let errors = |reason| report.errors.iter().filter(|problem| problem.why.reason == reason).count();
    add(&mut tally.scale_ups_timed_out, errors(Reason::ScaleUpTimedOut));
    add(&mut tally.scale_ups_failed, errors(Reason::InstancesFailed));
    tally
}
