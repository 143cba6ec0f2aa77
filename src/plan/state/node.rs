//! A node with its pods, its group and what earlier passes left on it.

use super::{GroupId, is_ready};
use crate::model::{
    DELETION_TAINT, Instance, Marks, Node, NodeCondition, Pod, StartupGap, Timestamp, Utilization,
    Why,
};
use crate::plan::NodeReadiness;
use crate::scheduling::Slot;
use crate::settings::Settings;

pub struct StateNode<'a> {
    pub node: &'a Node,
    pub group: Option<GroupId>,
    pub instance: Option<&'a Instance>,
    pub readiness: NodeReadiness,
    pub startup_gap: Option<StartupGap>,
    /// Why storage ties it down.
    pub storage_hold: Option<Why>,
    pub pods: Vec<&'a Pod>,
    pub utilization: Utilization,
    /// A pod for which the scheduler is making room on it.
    pub nominated_pod: Option<&'a Pod>,
    /// Our marks on it that still hold.
    pub marks: Marks,
    /// Another installation may be at work on it and on its pods.
    pub is_foreign: bool,
    /// Set where scale-down has no say.
    pub decision: Option<Decision>,
    /// Its place in the simulated cluster. A starting or leaving node has none.
    pub slot: Option<Slot>,
}

/// What becomes of a node in this pass.
#[derive(Debug, Clone)]
pub enum Decision {
    /// It gets no write.
    LeaveAlone(Why),
    /// It stays, with none of our marks.
    Keep(Why),
    /// The cluster could not be read or planned in full, so its timer neither starts nor stops.
    Unjudged {
        marks: Marks,
        why: Why,
    },
    /// Its timer runs.
    Unneeded {
        marks: Marks,
        cause: Why,
        wait: Why,
    },
    /// It is to be replaced, and is not drained yet.
    Replacing {
        marks: Marks,
        why: Why,
    },
    Drain {
        marks: Marks,
        why: Why,
    },
}

impl Decision {
    pub fn why(&self) -> &Why {
        match self {
            Self::LeaveAlone(why)
            | Self::Keep(why)
            | Self::Unjudged { why, .. }
            | Self::Replacing { why, .. }
            | Self::Drain { why, .. } => why,
            Self::Unneeded { wait, .. } => wait,
        }
    }

    /// The marks that the node is to have, if any.
    pub fn marks(&self) -> Option<&Marks> {
        match self {
            Self::LeaveAlone(_) | Self::Keep(_) => None,
            Self::Unjudged { marks, .. }
            | Self::Unneeded { marks, .. }
            | Self::Replacing { marks, .. }
            | Self::Drain { marks, .. } => Some(marks),
        }
    }
}

impl<'a> StateNode<'a> {
    pub(super) fn new(node: &'a Node, settings: &Settings) -> Self {
        let readiness = match node.condition {
            NodeCondition::Terminating => NodeReadiness::Leaving,
            NodeCondition::Suspended => NodeReadiness::Suspended,
            _ if is_ready(node, settings) => NodeReadiness::Ready,
            _ => NodeReadiness::Unready,
        };
        // Only an open move, or a job that is finishing, gives the node this mark again.
        let mut marks = node.marks();
        marks.state.replacing = None;
        // It is added again to the marks that need it.
        marks.state.group = None;
        Self {
            node,
            group: None,
            instance: None,
            readiness,
            startup_gap: None,
            storage_hold: None,
            pods: Vec::new(),
            nominated_pod: None,
            marks,
            utilization: Utilization::default(),
            is_foreign: false,
            decision: None,
            slot: None,
        }
    }

    pub fn name(&self) -> &'a str {
        &self.node.name
    }

    pub fn is_ready(&self) -> bool {
        self.readiness == NodeReadiness::Ready
    }

    pub fn is_leaving(&self) -> bool {
        self.readiness == NodeReadiness::Leaving
    }

    pub fn is_outdated(&self) -> bool {
        self.instance.is_some_and(|instance| instance.outdated)
    }

    /// Whether the provider cannot be told to delete this very node.
    pub fn is_anonymous(&self) -> bool {
        self.instance.is_some_and(|instance| instance.anonymous)
    }

    /// Whether an earlier pass began a drain that still holds.
    pub fn is_draining(&self) -> bool {
        self.marks.state.removal.is_some()
    }

    pub fn unneeded_since(&self) -> Option<Timestamp> {
        self.marks.state.unneeded_since
    }

    /// Its slot, if pods can be planned onto it.
    pub fn schedulable_slot(&self) -> Option<Slot> {
        if self.is_draining() { None } else { self.slot_without_drain() }
    }

    /// Its slot, if pods could be planned onto it were its drain cancelled.
    pub fn slot_without_drain(&self) -> Option<Slot> {
        let stays_closed = if self.is_left_alone() {
            self.node.cordoned || self.node.has_taint(DELETION_TAINT)
        } else {
            self.node.has_foreign_cordon()
        };
        if self.is_ready() && !stays_closed { self.slot } else { None }
    }

    pub(super) fn is_left_alone(&self) -> bool {
        matches!(self.decision, Some(Decision::LeaveAlone(_)))
    }

    pub(super) fn keep(&mut self, why: impl Into<Why>) {
        let why = why.into();
        self.marks = Marks::default();
        self.decision = Some(if self.is_left_alone() {
            Decision::LeaveAlone(why)
        } else {
            Decision::Keep(why)
        });
    }

    pub(super) fn leave_to_others(&mut self, why: impl Into<Why>) {
        self.is_foreign = true;
        self.leave_alone(why);
    }

    pub(super) fn leave_alone(&mut self, why: impl Into<Why>) {
        self.marks = Marks::default();
        self.decision = Some(Decision::LeaveAlone(why.into()));
    }
}
