//! Makes one report of a pass's rounds.

use super::{Action, ActionKind, Outcome, Report, Value};
use crate::model::{Problem, Reason, Target};
use crate::plan::NodeStage;

impl Report {
    /// Puts the actions and errors of the `earlier` rounds before those of this one, which says how
    /// groups, nodes and pods stand.
    pub fn including(mut self, earlier: &Self) -> Self {
        for group in self.groups.iter_mut().filter(|group| group.size.is_some()) {
            let then = earlier.groups.iter().find(|then| then.name == group.name);
            group.size = then.and_then(|then| then.size).or(group.size);
        }

        // Whether the pass has failed depends on all its rounds.
        let verdict = self.cause.take().map(|cause| cause.about(Target::Cluster));
        self.errors.retain(|error| Some(error) != verdict.as_ref() && !earlier.has_told(error));
        self.errors.splice(0..0, earlier.errors.iter().cloned());

        self.moves.splice(0..0, earlier.ended_moves().cloned());

        let later = std::mem::replace(&mut self.actions, earlier.actions.clone());
        for action in later {
            add(&mut self.actions, action);
        }
        self.concluded()
    }

    /// Whether it has this error, though perhaps with other times or counts in its message.
    pub fn has_told(&self, error: &Problem) -> bool {
        let is_lasting = error.why.reason != Reason::ActionFailed;
        self.errors.iter().any(|told| {
            told == error
                || (is_lasting
                    && told.target == error.target
                    && told.why.reason == error.why.reason)
        })
    }
}

/// Work that spans rounds stays one action, with its latest result.
fn add(actions: &mut Vec<Action>, action: Action) {
    let resumes_drain =
        action.kind == ActionKind::DrainNode && action.before == Value::Stage(NodeStage::Draining);
    if resumes_drain
        && let Some(begun) = actions.iter_mut().rfind(|it| it.is_counterpart_of(&action))
    {
        begun.result = action.result;
        begun.failure = action.failure;
        begun.evicted.extend(action.evicted);
        return;
    }
    if action.kind == ActionKind::RemoveNodes {
        let is_put_off = |it: &Action| matches!(it.result, Some(Outcome::Skipped(_)));
        actions.retain(|it| !(it.is_counterpart_of(&action) && is_put_off(it)));
    }
    actions.push(action);
}
