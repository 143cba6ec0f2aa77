//! Nodes, and the marks we put on them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    CANDIDATE_TAINT, CLOSED_TAINT, DELETION_TAINT, Effect, HOSTNAME_LABEL, Labels, NodeState,
    Removal, RemovalPhase, Replacing, Resources, Stored, Taint, Timestamp, is_default,
};

/// The kubelet's default.
pub const DEFAULT_POD_LIMIT: u32 = 110;
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const GPU_LABELS: [&str; 2] = ["cluster-api/accelerator", "kubernetes.azure.com/accelerator"];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Node {
    pub name: String,
    pub uid: String,
    /// What a write is conditional on.
    #[serde(rename = "revision")]
    pub resource_version: String,
    pub created: Timestamp,
    #[serde(skip_serializing_if = "is_default")]
    pub provider_id: Option<String>,
    /// `namespace/name` of the Machine that Cluster API says is behind it.
    #[serde(skip_serializing_if = "is_default")]
    pub machine: Option<String>,
    /// Such as `v1.34.1`.
    #[serde(skip_serializing_if = "is_default")]
    pub kubelet_version: String,
    pub labels: Labels,
    #[serde(skip_serializing_if = "is_default")]
    pub taints: Vec<Taint>,
    #[serde(skip_serializing_if = "is_default")]
    pub cordoned: bool,
    pub capacity: Resources,
    pub allocatable: Resources,
    /// How many volumes each CSI driver can attach.
    #[serde(skip_serializing_if = "is_default")]
    pub volume_limits: BTreeMap<String, u32>,
    pub condition: NodeCondition,
    #[serde(skip_serializing_if = "is_default")]
    pub scale_down_disabled: bool,
    /// It is annotated so that it is never replaced.
    #[serde(skip_serializing_if = "is_default")]
    pub do_not_disrupt: bool,
    /// An annotation that asks us to wait between the drain and the deletion.
    #[serde(skip_serializing_if = "is_default")]
    pub deletion_delayed_by: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub state: Stored<NodeState>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeCondition {
    Ready,
    #[default]
    Unready,
    Suspended,
    /// The Node object is being deleted.
    Terminating,
}

/// Everything of ours on a node. The taints and the cordon follow from it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Marks {
    pub state: NodeState,
    pub soft_taint: bool,
}

impl Node {
    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    /// Whether this is its name or its hostname.
    pub fn is_called(&self, name: &str) -> bool {
        self.name == name
            || self.labels.get(HOSTNAME_LABEL).is_some_and(|hostname| hostname == name)
    }

    /// Someone else has cordoned it.
    pub fn has_foreign_cordon(&self) -> bool {
        self.cordoned && !self.removal().is_some_and(|removal| removal.cordoned)
    }

    /// The accelerator label's value, if it has one.
    pub fn gpu_type(&self) -> Option<&str> {
        GPU_LABELS.iter().find_map(|label| self.labels.get(*label)).map(String::as_str)
    }

    pub fn removal(&self) -> Option<&Removal> {
        self.state.valid()?.removal.as_ref()
    }

    pub fn replacing(&self) -> Option<Replacing> {
        self.state.valid()?.replacing
    }

    /// The provider may have been asked to remove it.
    pub fn is_handed_over(&self) -> bool {
        self.removal().is_some_and(|removal| removal.phase == RemovalPhase::Deleting)
    }

    pub fn has_reversible_drain(&self) -> bool {
        self.removal().is_some() && !self.is_handed_over()
    }

    pub fn marks(&self) -> Marks {
        Marks {
            state: self.state.valid().cloned().unwrap_or_default(),
            soft_taint: self.has_taint(CANDIDATE_TAINT),
        }
    }

    /// This node as it looks with exactly these marks. Other people's taints and cordon stay.
    pub fn with_marks(&self, marks: &Marks) -> Self {
        let mut node = self.clone();
        let removal = marks.state.removal.as_ref();
        node.set_taint(DELETION_TAINT, Effect::NoSchedule, removal.map(|removal| removal.since));
        let replacing = marks.state.replacing;
        let since = marks.state.unneeded_since.or(replacing.map(|it| it.since));
        node.set_taint(
            CANDIDATE_TAINT,
            Effect::PreferNoSchedule,
            if marks.soft_taint { since } else { None },
        );
        let closed = replacing.filter(|it| it.closed);
        node.set_taint(CLOSED_TAINT, Effect::NoSchedule, closed.map(|it| it.since));
        let is_ours = |removal: Option<&Removal>| removal.is_some_and(|removal| removal.cordoned);
        node.cordoned = is_ours(removal) || (self.cordoned && !is_ours(self.removal()));
        node.state = if is_default(&marks.state) {
            Stored::Absent
        } else {
            Stored::Valid(marks.state.clone())
        };
        node
    }

    fn set_taint(&mut self, key: &str, effect: Effect, since: Option<Timestamp>) {
        match since {
            None => self.taints.retain(|taint| taint.key != key),
            Some(_) if self.has_taint(key) => {}
            Some(since) => self.taints.push(Taint::new(key, since.unix().to_string(), effect)),
        }
    }
}
