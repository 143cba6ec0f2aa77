//! The ways in which a node can be disrupted. To add one, write a [`Method`] in a file here and
//! list it in [`METHODS`].

mod empty;
mod underutilized;
mod unready;

use super::attempt::Attempt;
use super::context::Context;
use super::eligibility::Candidate;
use crate::model::{RemovalCause, Span, Why};
use crate::plan::state::{GroupStatus, NodeId};

/// Earlier methods have the first claim on the room elsewhere, on the groups' minimums and on the
/// budgets.
pub(super) const METHODS: [&dyn Method; 4] = [
    &unready::Unready { with_pods: false },
    &empty::Empty,
    &unready::Unready { with_pods: true },
    &underutilized::Underutilized,
];

pub(super) trait Method {
    /// Whether the candidate is this method's kind. The first method that says so gets it.
    fn applies_to(&self, candidate: &Candidate) -> bool;

    /// Whether a node that is this full is worth a closer look.
    fn accepts_utilization(&self, candidate: &Candidate, _group: &GroupStatus) -> bool {
        candidate.utilization.share <= candidate.utilization.threshold
    }

    /// Describes the removal of a candidate that can go.
    fn command(&self, context: &Context, candidate: Candidate) -> Command;

    /// By default each candidate is tried alone, with those before it already gone.
    fn propose(
        &self,
        candidates: &[Candidate],
        attempt: &mut Attempt,
    ) -> Vec<Result<Command, Unremovable>> {
        let propose = |candidate: &Candidate| match attempt.try_remove(candidate) {
            Ok(()) => Ok(self.command(attempt.context, candidate.clone())),
            Err(why) => Err(Unremovable { node: candidate.node, why }),
        };
        candidates.iter().map(propose).collect()
    }
}

/// A removal that a method proposes.
pub(super) struct Command {
    pub candidate: Candidate,
    pub cause: RemovalCause,
    pub why: Why,
    /// How long the node must have been unneeded.
    pub unneeded_time: Span,
    /// Pending pods wait for it, so the delays after a scale-up and after a deletion do not apply.
    pub is_urgent: bool,
}

pub(super) struct Unremovable {
    pub node: NodeId,
    pub why: Why,
}

/// The position in [`METHODS`] of the candidate's method. The last one takes what the others leave.
pub(super) fn rank(candidate: &Candidate) -> usize {
    METHODS.iter().position(|method| method.applies_to(candidate)).unwrap_or(METHODS.len() - 1)
}

pub(super) fn of(candidate: &Candidate) -> &'static dyn Method {
    METHODS[rank(candidate)]
}
