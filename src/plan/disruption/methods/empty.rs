//! Removes ready nodes that have no pod to move.

use super::{Candidate, Command, Context, Method};
use crate::model::{NodeCause, RemovalCause, Span};

pub(super) struct Empty;

impl Method for Empty {
    fn applies_to(&self, candidate: &Candidate) -> bool {
        candidate.is_ready && candidate.pods_to_move == 0
    }

    fn command(&self, context: &Context, candidate: Candidate) -> Command {
        // Headroom that uses up a limit which pending pods need goes at once, as does a partial delivery.
        let headroom = context.reserved.spare.as_ref().and_then(|spare| spare.of(candidate.group));
        let given_back = context.reserved.kept.given_back.get(&candidate.node).cloned();
        let is_urgent =
            given_back.is_some() || headroom.is_some_and(|headroom| headroom.yielded_nodes > 0);
        let unneeded_time = if is_urgent {
            Span::ZERO
        } else {
            context.state.groups[candidate.group].settings.unneeded_time
        };
        Command {
            candidate,
            cause: RemovalCause::Empty,
            why: given_back.unwrap_or(NodeCause::Empty.into()),
            unneeded_time,
            is_urgent,
        }
    }
}
