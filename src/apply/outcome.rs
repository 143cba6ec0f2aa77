//! What came of each action of a plan.

use super::groups::WriteError;
use crate::model::{PodRef, Problem};
use crate::plan::{Drain, GroupAction, MarkAction, NodeRemoval, Restore, StatusAction};
use crate::runtime::failure::{Failure, FailureKind};

/// What came of a whole plan.
pub struct Results {
    pub actions: Vec<Applied>,
    /// Faults that were found on the way, other than failed actions.
    pub problems: Vec<Problem>,
}

/// An action that was tried.
pub struct Applied {
    pub action: PlannedAction,
    pub outcome: Outcome,
    /// The pods that a drain evicted in this pass.
    pub evicted: Vec<PodRef>,
    /// The drain is in progress, and has a pod that is stopping.
    pub has_stopping_pods: bool,
    /// The request that kept the action from being done.
    pub failure: Option<Failure>,
}

pub enum PlannedAction {
    Group(Box<GroupAction>),
    Mark(MarkAction),
    Drain(Drain),
    /// Once done, it names only the nodes that were removed.
    Removal(Box<NodeRemoval>),
    Restore(Box<Restore>),
    Status(Box<StatusAction>),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Done,
    /// The next pass continues it.
    InProgress(String),
    /// The facts changed, the server was busy or the pass ran out of time.
    Skipped(String),
    Failed(String),
}

impl Outcome {
    pub(super) fn with_note(mut self, note: &str) -> Self {
        if let Self::InProgress(message) | Self::Skipped(message) | Self::Failed(message) =
            &mut self
        {
            *message += &format!("; {note}");
        }
        self
    }
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        match failure.kind {
            FailureKind::NotSent | FailureKind::Throttled => Self::Skipped(failure.message),
            _ => Self::Failed(failure.message),
        }
    }
}

impl PlannedAction {
    pub(super) fn of_group(action: &GroupAction) -> Self {
        Self::Group(Box::new(action.clone()))
    }

    pub(super) fn with(self, outcome: Outcome) -> Applied {
        Applied {
            action: self,
            outcome,
            evicted: Vec::new(),
            has_stopping_pods: false,
            failure: None,
        }
    }

    /// Gives the action the outcome of its write.
    pub(super) fn ended(self, result: Result<(), WriteError>) -> Applied {
        match result {
            Ok(()) => self.with(Outcome::Done),
            Err(WriteError::Stale(what_moved)) => self.with(Outcome::Skipped(what_moved)),
            Err(WriteError::Failed(failure)) => {
                Applied { failure: Some(failure.clone()), ..self.with(failure.into()) }
            }
        }
    }
}
