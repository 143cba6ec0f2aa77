//! What is remembered on a Node.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::{Format, Reason, ReplaceReason, Timestamp, is_default};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeState {
    #[serde(skip_serializing_if = "is_default")]
    pub unneeded_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub removal: Option<Removal>,
    #[serde(skip_serializing_if = "is_default")]
    pub replacing: Option<Replacing>,
    /// Where installations share the cluster: the group of a node that is drained or replaced. It
    /// tells whose marks these are once the group cannot be found.
    #[serde(skip_serializing_if = "is_default")]
    pub group: Option<String>,
}

/// The node is to be replaced, and is not being drained yet.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Replacing {
    pub since: Timestamp,
    /// It takes no new pods while its jobs finish.
    #[serde(default, skip_serializing_if = "is_default")]
    pub closed: bool,
}

impl Format for NodeState {
    const ANNOTATION: &'static str = "autoscale/node-state";
    const VERSION: u64 = 1;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Removal {
    pub since: Timestamp,
    pub cause: RemovalCause,
    pub phase: RemovalPhase,
    /// The cordon is ours, so we may lift it.
    pub cordoned: bool,
    /// Pods still to evict when last counted.
    pub pods_left: u32,
    /// When that count last fell, or the phase last changed.
    pub progress_at: Timestamp,
    /// Those whose pods are moved off a ready node, to tell their replacements from other pending
    /// pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workloads: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RemovalCause {
    Empty,
    Underutilized,
    Unready,
    #[serde(untagged)]
    Replaced(ReplaceReason),
}

impl RemovalCause {
    pub fn reason(self) -> Reason {
        match self {
            Self::Empty => Reason::Empty,
            Self::Underutilized => Reason::Underutilized,
            Self::Unready => Reason::Unready,
            Self::Replaced(reason) => reason.reason(),
        }
    }

    pub fn is_replacement(self) -> bool {
        matches!(self, Self::Replaced(_))
    }

    /// Whether a person asked for it.
    pub fn is_requested(self) -> bool {
        self == Self::Replaced(ReplaceReason::Requested)
    }

    /// Whether the node was ready, and may have had pods to move, when its drain began.
    pub fn is_of_working_node(self) -> bool {
        matches!(self, Self::Underutilized | Self::Replaced(_))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RemovalPhase {
    /// No pod is evicted until some pods have a ready successor.
    Surging,
    Draining,
    /// Drained, and waiting for a `delay-deletion` annotation to go.
    Delayed,
    /// Written just before the provider is asked: from here on the machine may vanish.
    Deleting,
}
