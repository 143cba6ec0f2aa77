//! How each move stands.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Cause, MoveSummary, Price, ReplaceReason, Target, Timestamp, Why};

/// Old nodes that give way to new ones, or to the room on other nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MoveFinding {
    pub kind: ReplaceReason,
    pub stage: MoveStage,
    /// The old nodes.
    pub nodes: Vec<String>,
    /// The group that gets new nodes, if any does.
    pub group: Option<String>,
    pub new_nodes: u32,
    /// How many pods move.
    pub pods: u32,
    /// Null unless every price is known. Negative where the new nodes cost more.
    pub hourly_saving: Option<Price>,
    /// When it began.
    pub since: Option<Timestamp>,
    /// What it waits for, or how it ended.
    #[serde(flatten)]
    pub why: Why,
    /// The group whose stored state has it.
    #[serde(skip)]
    pub stored_on: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MoveStage {
    /// It cannot be made, for example because a maximum leaves no room for its new nodes.
    Blocked,
    /// It can be made, and waits for its timer or its turn.
    Waiting,
    /// This pass stores it, and asks for its new nodes.
    Beginning,
    /// Its new nodes are not ready yet.
    Provisioning,
    /// Its next drain cannot start yet.
    Held,
    Draining,
    Finished,
    /// The settings or the prices no longer call for it.
    Withdrawn,
    /// It went wrong, and the next try waits.
    Failed,
}

impl MoveStage {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Finished | Self::Withdrawn | Self::Failed)
    }
}

impl fmt::Display for MoveStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl MoveFinding {
    /// What its reason is about.
    pub fn target(&self) -> Target {
        match (self.why.cause(), &self.group) {
            (Cause::Eviction { pod, .. }, _) => Target::Pod(pod.clone()),
            (_, Some(group)) => Target::Group(group.clone()),
            _ => Target::Node(self.nodes.first().cloned().unwrap_or_default()),
        }
    }

    pub(in crate::plan) fn new(
        stage: MoveStage,
        summary: MoveSummary,
        pods: u32,
        why: Why,
    ) -> Self {
        let MoveSummary { reason, nodes, new_nodes, hourly_saving } = summary;
        let (group, new_nodes) = new_nodes.map_or((None, 0), |(group, nodes)| (Some(group), nodes));
        Self {
            kind: reason,
            stage,
            nodes,
            group,
            new_nodes,
            pods,
            hourly_saving,
            since: None,
            why,
            stored_on: None,
        }
    }
}
