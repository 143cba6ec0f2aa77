//! What a plan asks to be done.

use crate::model::{Change, GroupCause, GroupState, Marks, PodRef, SeenNode, Why};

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
    pub why: Why,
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
    Draining,
}

impl NodeStage {
    pub fn of(marks: &Marks) -> Self {
        match (&marks.state.removal, marks.state.unneeded_since) {
            (Some(_), _) => Self::Draining,
            (None, Some(_)) => Self::Unneeded,
            (None, None) => Self::InService,
        }
    }
}
