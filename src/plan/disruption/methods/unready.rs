//! Removes nodes that are not ready.

use super::{Candidate, Command, Context, Method};
use crate::model::{NodeCause, RemovalCause, Span};
use crate::plan::state::GroupStatus;

/// Listed twice, as every node without pods to move goes before any that has some.
pub(super) struct Unready {
    pub with_pods: bool,
}

impl Method for Unready {
    fn applies_to(&self, candidate: &Candidate) -> bool {
        !candidate.is_ready && (candidate.pods_to_move > 0) == self.with_pods
    }

    /// The pods of a stopped machine do not run, whatever they request.
    fn accepts_utilization(&self, candidate: &Candidate, group: &GroupStatus) -> bool {
        candidate.utilization.share <= candidate.utilization.threshold
            || (candidate.is_stopped && !group.settings.removes_only_empty_nodes())
    }

    fn command(&self, context: &Context, candidate: Candidate) -> Command {
        let unneeded_time = if candidate.is_stopped {
            Span::ZERO
        } else {
            context.state.groups[candidate.group].settings.unready_time
        };
        Command {
            candidate,
            cause: RemovalCause::Unready,
            why: NodeCause::Unready.into(),
            unneeded_time,
            is_urgent: false,
        }
    }
}
