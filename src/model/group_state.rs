//! What is remembered on a node group.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Change, Format, Labels, NodeGroup, Removal, RemovalMethod, Resources, Span, Taint, Timestamp, is_default};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupState {
    #[serde(skip_serializing_if = "is_default")]
    pub scale_up: Option<ScaleUpRequest>,
    /// The open scale-up is one node that tests whether the group delivers.
    #[serde(skip_serializing_if = "is_default")]
    pub trial: bool,
    /// Stops growth.
    #[serde(skip_serializing_if = "is_default")]
    pub backoff: Option<Backoff>,
    /// Stops removal, after the provider removed something other than what we asked for.
    #[serde(skip_serializing_if = "is_default")]
    pub removal_backoff: Option<Backoff>,
    #[serde(skip_serializing_if = "is_default")]
    pub last_scale_up: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub last_deletion: Option<Timestamp>,
    /// The last drain or deletion that failed.
    #[serde(skip_serializing_if = "is_default")]
    pub last_failure: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub last_drain: Option<PastDrain>,
    /// Workloads of which a drain left a pod pending, and when that was seen.
    #[serde(skip_serializing_if = "is_default")]
    pub stranded: BTreeMap<String, Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub letdown: Option<TemplateMismatch>,
    /// Instances the provider was asked to remove and has not yet begun to.
    #[serde(skip_serializing_if = "is_default")]
    pub removing: BTreeMap<String, Timestamp>,
    /// The group's other nodes when the provider was left to pick a victim, to name a wrong one.
    #[serde(skip_serializing_if = "is_default")]
    pub bystanders: Vec<String>,
    /// Instances that were meant to go when the provider picked another.
    #[serde(skip_serializing_if = "is_default")]
    pub passed_over: BTreeSet<String>,
    /// Instances without a Node whose age says nothing, and when that was first seen.
    #[serde(skip_serializing_if = "is_default")]
    pub missing: BTreeMap<String, Timestamp>,
    /// Since when more are missing than `missing` can name.
    #[serde(skip_serializing_if = "is_default")]
    pub more_missing_since: Option<Timestamp>,
    /// Instances that are no longer waited for.
    #[serde(skip_serializing_if = "is_default")]
    pub overdue: BTreeSet<String>,
    /// When the newest was made of the overdue instances that `overdue` has no room to name.
    #[serde(skip_serializing_if = "is_default")]
    pub more_overdue_until: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub shortage: Option<Shortage>,
    #[serde(skip_serializing_if = "is_default")]
    pub shortfall: Option<Shortfall>,
    /// Removing dead instances took the group below its minimum, so growing it back is on us.
    #[serde(skip_serializing_if = "is_default")]
    pub restore_minimum: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub last_node: Option<SeenNode>,
    /// Means nothing. Changing it moves the group's revision, so that a write still on its way fails.
    #[serde(skip_serializing_if = "is_default")]
    pub fence: u32,
}

impl Format for GroupState {
    const ANNOTATION: &'static str = "autoscale/group-state";
    const VERSION: u64 = 1;
}

/// Beyond this the names would crowd the annotation, and a wrong victim goes unnamed.
const MOST_BYSTANDERS: usize = 200;

/// The most that one list names, for the same reason.
pub const MOST_WORKLOADS: usize = 200;

/// The most instances that `missing`, `overdue` or `passed_over` names.
pub const MOST_INSTANCES_NAMED: usize = 100;

/// Kubernetes allows 256 KiB for all annotations of an object. A removal adds its own lists to this.
const MOST_BYTES: usize = 96 * 1024;

impl GroupState {
    /// Forgets the lists that only refine decisions, until the state fits its annotation.
    pub fn shrink_to_fit(&mut self) {
        let steps: [fn(&mut Self); 5] = [
            |state| state.bystanders.clear(),
            |state| state.last_drain = None,
            |state| state.stranded.clear(),
            |state| state.letdown = None,
            |state| state.last_node = None,
        ];
        for forget in steps {
            if self.encode().len() <= MOST_BYTES {
                return;
            }
            forget(self);
        }
    }

    /// This state, made to differ from what the group has stored: the API server skips a write that does not.
    pub fn fenced(&self, group: &NodeGroup) -> Self {
        Self { fence: group.state.valid().map_or(0, |stored| stored.fence).wrapping_add(1), ..self.clone() }
    }

    /// The state that must be stored together with the change, so that a later pass can follow it up.
    pub fn recording(&self, change: &Change, group: &NodeGroup, now: Timestamp) -> Self {
        let mut state = self.clone();
        match change {
            Change::Remember | Change::Unmark { .. } => {}
            Change::Grow { to } => {
                let from = self.scale_up.map_or(group.target_size, |open| open.from.min(group.target_size));
                state.scale_up = Some(ScaleUpRequest { from, to: *to, at: now });
                state.last_scale_up = Some(now);
                state.shortage = state.shortage.map(|shortage| Shortage { size: *to, ..shortage });
            }
            // The size stays, and the controller makes new machines by itself.
            Change::Replace { .. } if group.removal_method == RemovalMethod::MarkAndLower => {}
            Change::Replace { instances } | Change::Shrink { instances, .. } => {
                state.removing.extend(instances.iter().map(|id| (id.clone(), now)));
                // What is left of the gap may be a newer request, which is not overdue.
                let left =
                    if instances.is_empty() { group.target_size } else { group.target_without(instances.len() as u32) };
                let cancelled = left.saturating_sub(change.size_after(group.target_size));
                state.shortfall = state
                    .shortfall
                    .map(|known| Shortfall { count: known.count.saturating_sub(cancelled), ..known })
                    .filter(|known| known.count > 0);
                state.restore_minimum |=
                    matches!(change, Change::Replace { .. }) || change.size_after(group.target_size) < group.min;
                let provider_picks =
                    group.live().any(|instance| instance.anonymous && instances.contains(&instance.id));
                if provider_picks && group.instances.len() <= MOST_BYSTANDERS {
                    let others = group.live().filter(|instance| !instances.contains(&instance.id));
                    state.bystanders = others.filter_map(|instance| instance.node.clone()).collect();
                }
            }
        }
        state
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScaleUpRequest {
    pub from: u32,
    pub to: u32,
    /// The time of the latest increase.
    pub at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backoff {
    pub failed_at: Timestamp,
    pub length: Span,
    pub code: String,
    pub message: String,
}

impl Backoff {
    /// The code of a failure that the provider did not report: nodes just did not arrive.
    pub const TIMEOUT: &str = "timeout";

    pub fn until(&self) -> Timestamp {
        self.failed_at + self.length
    }
}

/// The drains of nodes that went together, from the first taint to the deletion.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PastDrain {
    pub from: Timestamp,
    pub to: Timestamp,
    pub workloads: BTreeSet<String>,
}

impl PastDrain {
    /// Nothing if none of them had a pod to move.
    pub fn of<'r>(removals: impl Iterator<Item = &'r Removal> + Clone, now: Timestamp) -> Option<Self> {
        let moving = removals.filter(|removal| !removal.workloads.is_empty());
        let workloads: BTreeSet<&String> = moving.clone().flat_map(|removal| &removal.workloads).collect();
        let workloads = workloads.into_iter().take(MOST_WORKLOADS).cloned().collect();
        Some(Self { from: moving.map(|removal| removal.since).min()?, to: now, workloads })
    }
}

/// A new node that refused pods it was expected to fit. For a while those pods buy no other.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TemplateMismatch {
    pub node_created: Timestamp,
    pub length: Span,
    /// The digest of the group's definition and taints at the time. Another definition voids this record.
    pub definition: String,
    pub workloads: BTreeSet<String>,
    pub message: String,
}

impl TemplateMismatch {
    pub fn holds_for(&self, group: &NodeGroup) -> bool {
        self.definition == group.definition.digest_with_taints()
    }

    pub fn until(&self) -> Timestamp {
        self.node_created + self.length
    }
}

/// The part of a group's size for which the provider lists no instance at all.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Shortfall {
    pub count: u32,
    pub since: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub overdue: bool,
}

/// Nodes that a group has lacked without a break, whichever machines were meant to become them.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Shortage {
    /// Each node that has joined since counts against it.
    pub count: u32,
    pub since: Timestamp,
    /// The group's size. Lowering it ends the shortage.
    pub size: u32,
}

/// The last real node's shape, for growing the group from zero.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SeenNode {
    /// The digest of the group's definition at the time. Another definition voids this record.
    pub definition: String,
    pub seen: Timestamp,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub labels: Labels,
    /// The keys of labels whose value differs on every node.
    #[serde(skip_serializing_if = "is_default")]
    pub per_node_labels: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub taints: Vec<Taint>,
    /// Several nodes had each of `taints`. Records without this mark may hold one node's own.
    #[serde(skip_serializing_if = "is_default")]
    pub taints_are_shared: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub volume_limits: BTreeMap<String, u32>,
    /// What its static pods requested.
    #[serde(skip_serializing_if = "is_default")]
    pub static_pods: Vec<Resources>,
}
