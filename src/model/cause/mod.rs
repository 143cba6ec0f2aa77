//! The planner's reasons with their data. Each knows its reason code and its sentence.

mod capacity;
mod diagnosis;
mod eviction;
mod group;
mod lever;
mod node;
mod pending_pod;
mod planning_budget;
mod recovery;
mod replacement;

pub use capacity::*;
pub use diagnosis::*;
pub use eviction::*;
pub use group::*;
pub use lever::*;
pub use node::*;
pub use pending_pod::*;
pub use planning_budget::*;
pub use recovery::*;
pub use replacement::*;

use super::{Fact, Reason, TimeStyle};

#[derive(Debug, Clone, PartialEq)]
pub enum Cause {
    Node(NodeCause),
    /// A pod, as `namespace/name`, keeps its node from being drained.
    Eviction {
        pod: String,
        blocker: EvictionBlocker,
    },
    PendingPod(PendingPodCause),
    Group(GroupCause),
    Recovery(RecoveryCause),
    Move(MoveCause),
    Lever(LeverCause),
    Capacity(CapacityCause),
    Budget(BudgetCause),
    Diagnosis(DiagnosisCause),
    /// In the words of a provider, a server, a parser or the scheduler's filters.
    Reported {
        reason: Reason,
        message: String,
        fact: Option<Fact>,
    },
}

impl Cause {
    pub(super) fn reason(&self) -> Reason {
        match self {
            Self::Node(cause) => cause.reason(),
            Self::Eviction { blocker, .. } => blocker.reason(),
            Self::PendingPod(cause) => cause.reason(),
            Self::Group(cause) => cause.reason(),
            Self::Recovery(cause) => cause.reason(),
            Self::Move(cause) => cause.reason(),
            Self::Lever(cause) => cause.reason(),
            Self::Capacity(cause) => cause.reason(),
            Self::Budget(_) => Reason::PlanningBudget,
            Self::Diagnosis(cause) => cause.reason(),
            Self::Reported { reason, .. } => *reason,
        }
    }

    pub(super) fn describe(&self, time: TimeStyle) -> String {
        match self {
            Self::Node(cause) => cause.describe(time),
            Self::Eviction { pod, blocker } => format!("pod {pod} {}", blocker.describe(time)),
            Self::PendingPod(cause) => cause.describe(time),
            Self::Group(cause) => cause.describe(time),
            Self::Recovery(cause) => cause.describe(time),
            Self::Move(cause) => cause.describe(time),
            Self::Lever(cause) => cause.describe(time),
            Self::Capacity(cause) => cause.describe(time),
            Self::Budget(cause) => cause.describe(),
            Self::Diagnosis(cause) => cause.describe(time),
            Self::Reported { message, .. } => message.clone(),
        }
    }
}

impl From<NodeCause> for Cause {
    fn from(cause: NodeCause) -> Self {
        Self::Node(cause)
    }
}

impl From<PendingPodCause> for Cause {
    fn from(cause: PendingPodCause) -> Self {
        Self::PendingPod(cause)
    }
}

impl From<GroupCause> for Cause {
    fn from(cause: GroupCause) -> Self {
        Self::Group(cause)
    }
}

impl From<RecoveryCause> for Cause {
    fn from(cause: RecoveryCause) -> Self {
        Self::Recovery(cause)
    }
}

impl From<MoveCause> for Cause {
    fn from(cause: MoveCause) -> Self {
        Self::Move(cause)
    }
}

impl From<LeverCause> for Cause {
    fn from(cause: LeverCause) -> Self {
        Self::Lever(cause)
    }
}

impl From<CapacityCause> for Cause {
    fn from(cause: CapacityCause) -> Self {
        Self::Capacity(cause)
    }
}

impl From<BudgetCause> for Cause {
    fn from(cause: BudgetCause) -> Self {
        Self::Budget(cause)
    }
}

impl From<DiagnosisCause> for Cause {
    fn from(cause: DiagnosisCause) -> Self {
        Self::Diagnosis(cause)
    }
}
