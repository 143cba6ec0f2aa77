//! What is remembered on a pod that has been taken out of its ReplicaSet, so that the ReplicaSet
//! starts a successor.

use serde::{Deserialize, Serialize};

use crate::model::{Format, Timestamp};

/// A ReplicaSet selects its pods by this label. Services and Deployments do not.
pub const TEMPLATE_HASH_LABEL: &str = "pod-template-hash";

/// Written in the same request that removes the label.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    pub since: Timestamp,
    pub deployment: String,
    pub deployment_uid: String,
    pub replica_set: String,
    /// The label's value, to put back.
    pub template_hash: String,
}

impl Format for Release {
    const ANNOTATION: &'static str = "autoscale/surge";
    const VERSION: u64 = 1;
}
