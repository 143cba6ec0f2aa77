//! Removes ready nodes at or below the utilization threshold whose pods fit elsewhere.

use super::{Candidate, Command, Context, Method};
use crate::model::{NodeCause, RemovalCause};

pub(super) struct Underutilized;

impl Method for Underutilized {
    fn applies_to(&self, candidate: &Candidate) -> bool {
        candidate.is_ready && candidate.pods_to_move > 0
    }

    fn command(&self, context: &Context, candidate: Candidate) -> Command {
        Command {
            cause: RemovalCause::Underutilized,
            why: NodeCause::Underutilized {
                utilization: candidate.utilization.clone(),
                pods: candidate.pods_to_move,
            }
            .into(),
            unneeded_time: context.state.groups[candidate.group].settings.unneeded_time,
            is_urgent: false,
            candidate,
        }
    }
}
