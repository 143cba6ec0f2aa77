//! Everything the planner sees.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    CapacityObjects, Controller, Deployment, DeviceObjects, Labels, Node, NodeGroup, PassRecord,
    Pdb, Pod, Problem, ProviderData, Span, Storage, Timestamp, is_default,
};

/// Where [`Workloads::priorities`] comes from.
pub const PRIORITY_CONFIG_MAP: &str = "cluster-autoscaler-priority-expander";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Snapshot {
    /// The API server's time.
    pub now: Timestamp,
    pub last_pass: Option<PassRecord>,
    #[serde(skip_serializing_if = "is_default")]
    pub levers: super::Levers,
    pub inventory: Inventory,
    pub nodes: Vec<Node>,
    pub workloads: Workloads,
}

/// What a provider found.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Inventory {
    pub groups: Vec<NodeGroup>,
    /// Groups, or whole lists of groups, that could not be read.
    #[serde(with = "super::fact::in_problems")]
    pub unreadable: Vec<Problem>,
    /// Faults that leave the group usable.
    pub problems: Vec<Problem>,
    /// Groups that are left out because their maximum is 0.
    #[serde(skip_serializing_if = "is_default")]
    pub switched_off: Vec<String>,
    /// Read only in a pass that wants to scale a group up.
    #[serde(skip_serializing_if = "is_default")]
    pub quotas: Vec<Quota>,
    #[serde(flatten)]
    pub provider_data: ProviderData,
}

/// A limit of the cloud's that several groups may draw on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Quota {
    /// Completes "one more node would break ...".
    pub description: String,
    pub left: i64,
    /// By group: what one node uses up.
    pub costs: BTreeMap<String, i64>,
}

/// Pods and the objects that bear on them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Workloads {
    pub pods: Vec<Pod>,
    /// The pod that each DaemonSet would start on a new node.
    pub daemon_sets: Vec<Pod>,
    pub controllers: Vec<Controller>,
    #[serde(skip_serializing_if = "is_default")]
    pub deployments: Vec<Deployment>,
    pub budgets: Vec<Pdb>,
    pub namespaces: BTreeMap<String, Labels>,
    /// For the pod it is placing, the scheduler of Kubernetes 1.34 takes a namespace selector that
    /// goes only by absence to select every namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub has_lax_namespace_selectors: bool,
    pub storage: Storage,
    /// Absent where they cannot be read, or no device can be claimed.
    #[serde(skip_serializing_if = "is_default")]
    pub devices: Option<DeviceObjects>,
    #[serde(skip_serializing_if = "is_default")]
    pub capacity: CapacityObjects,
    /// The text of the priority expander's ConfigMap.
    pub priorities: Option<String>,
    /// Why that ConfigMap could not be read, if it may well exist.
    #[serde(skip_serializing_if = "is_default")]
    pub priorities_error: Option<String>,
    /// `namespace/name` of the pod this pass runs in.
    pub own_pod: Option<String>,
    /// Lists that could not be read. With any gap, nothing is removed.
    pub gaps: Vec<Problem>,
}

/// How far two API servers' clocks may differ before a stored time counts as being in the future.
pub const CLOCK_SLACK: Span = Span::seconds(10);

impl Snapshot {
    /// Since when nodes have been watched without a gap, this pass included.
    pub fn unbroken_since(&self, max_gap: Span) -> Timestamp {
        match &self.last_pass {
            Some(last) if last.at <= self.now + CLOCK_SLACK && self.now - last.at <= max_gap => {
                last.unbroken_since.min(self.now)
            }
            _ => self.now,
        }
    }
}
