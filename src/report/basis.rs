//! What a dry run adds to its report.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Price, is_default};
use crate::settings::Document;

/// What a plan was made on, so that `apply` can tell whether it still holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Basis {
    /// The UID of the namespace `kube-system`; null where it could not be read.
    pub cluster_uid: Option<String>,
    /// The value of `--namespace`.
    pub namespace: String,
    /// Those that shape the plan and did not come from the cluster's ConfigMap.
    pub settings: Document,
    /// Those of them whose value is not what the ConfigMap, or else the default, makes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub differing_settings: Document,
    /// By name, for the nodes that the actions are about.
    pub node_uids: BTreeMap<String, String>,
}

/// What the workloads of `--with` would need.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WhatIf {
    pub workloads: Vec<AddedWorkload>,
    /// By group: the nodes added beyond those that would be added anyway.
    pub extra_nodes: BTreeMap<String, u32>,
    /// Over the groups that have a price.
    pub extra_hourly_cost: Option<Price>,
    /// What was assumed or left out.
    pub notes: Vec<String>,
}

impl WhatIf {
    pub fn leaves_pods_unplaced(&self) -> bool {
        self.workloads.iter().any(|workload| workload.unplaced > 0)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AddedWorkload {
    /// `Kind/namespace/name`.
    pub name: String,
    pub pods: usize,
    /// On nodes that exist or are on their way.
    pub on_present_nodes: usize,
    pub on_new_nodes: usize,
    /// `pendingPods` says why.
    pub unplaced: usize,
}
