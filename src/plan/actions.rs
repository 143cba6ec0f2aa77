//! What a plan asks to be done.

use super::CapacityFinding;
use crate::model::{
    Change, GroupCause, GroupState, Marks, Move, NodeGroup, PodRef, Release, SeenNode, Span,
    StatusUpdate, Timestamp, Why,
};

/// A write to a group that removes no node.
#[derive(Debug, Clone, PartialEq)]
pub struct GroupAction {
    pub group: String,
    pub size: u32,
    pub change: Change,
    /// What to store whether or not the change goes through.
    pub state: GroupState,
    pub why: Why,
    /// The pods that a scale-up is for.
    pub pods: Vec<PodRef>,
    /// The moves that it begins. They are stored only together with the change.
    pub moves: Vec<Move>,
}

impl GroupAction {
    /// What to store in the write that makes the change.
    pub fn state_to_store(&self, group: &NodeGroup, now: Timestamp) -> GroupState {
        self.state.recording_moves(&self.moves, &self.change, group, now)
    }
}

/// Starts or clears a node's timer, or returns it to service.
#[derive(Debug, Clone, PartialEq)]
pub struct MarkAction {
    pub node: String,
    pub before: NodeStage,
    pub marks: Marks,
    pub why: Why,
}

/// Starts or continues a drain.
#[derive(Debug, Clone, PartialEq)]
pub struct Drain {
    pub node: String,
    pub group: String,
    pub before: NodeStage,
    pub marks: Marks,
    /// The pods known to be there. Any other that turns up has no place planned and ends the drain.
    pub pods: Vec<PodRef>,
    /// No pod is evicted until each of these has a ready successor.
    pub surges: Vec<Surge>,
    /// The drain goes on if the node is not ready.
    pub removes_unready: bool,
    pub why: Why,
}

/// A Deployment's only replica on a node that is being drained.
#[derive(Debug, Clone, PartialEq)]
pub struct Surge {
    pub pod: PodRef,
    pub successor: Successor,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Successor {
    /// The pod is to be released from its ReplicaSet, which then starts one.
    ToAskFor(Release),
    Awaited,
    Ready {
        pod: PodRef,
        node: String,
    },
}

/// Ends the surge of a pod whose node is not being drained.
#[derive(Debug, Clone, PartialEq)]
pub struct Restore {
    pub pod: PodRef,
    pub node: String,
    pub release: Release,
    /// With its ReplicaSet deleted there is nowhere to go back to, so it is evicted with this grace
    /// period.
    pub eviction: Option<Span>,
    pub why: Why,
}

/// Writes the status of a ProvisioningRequest or a CapacityBuffer.
#[derive(Debug, Clone, PartialEq)]
pub struct StatusAction {
    pub update: StatusUpdate,
    pub finding: CapacityFinding,
}

/// Removes, in one write, those of these nodes that turn out drained.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeRemoval {
    pub group: String,
    pub size: u32,
    /// The part of the size that deleting machines fill. It goes first.
    pub held_by_deleting: u32,
    pub nodes: Vec<String>,
    pub provider_picks: bool,
    pub last_node: Option<SeenNode>,
    pub why: Why,
}

impl NodeRemoval {
    pub fn size_after(&self) -> u32 {
        self.size.saturating_sub(self.held_by_deleting + self.nodes.len() as u32)
    }

    pub fn retain(&mut self, goes: impl FnMut(&String) -> bool) {
        self.nodes.retain(goes);
        let (reason, provider_picks) = (self.why.reason, self.provider_picks);
        self.why =
            GroupCause::RemoveNodes { reason, nodes: self.nodes.clone(), provider_picks }.into();
    }
}

/// How far a node is on the way out.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum NodeStage {
    InService,
    Unneeded,
    /// It is to be replaced, and is not drained yet.
    Replacing,
    Draining,
}

impl NodeStage {
    pub fn of(marks: &Marks) -> Self {
        match (&marks.state.removal, marks.state.unneeded_since) {
            (Some(_), _) => Self::Draining,
            (None, _) if marks.state.replacing.is_some() => Self::Replacing,
            (None, Some(_)) => Self::Unneeded,
            (None, None) => Self::InService,
        }
    }
}
