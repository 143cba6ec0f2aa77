//! The objects around pods that decide whether they may be evicted.

use serde::{Deserialize, Serialize};

use super::{Owner, Selector};

/// A PodDisruptionBudget.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pdb {
    pub namespace: String,
    pub name: String,
    /// An absent selector matches no pod.
    pub selector: Option<Selector>,
    pub disruptions_allowed: i32,
    /// The eviction API lets an unready pod go without charging the budget.
    pub unready_pods_are_free: bool,
}

/// A ReplicaSet, ReplicationController, StatefulSet or Job that exists.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Controller {
    pub namespace: String,
    #[serde(flatten)]
    pub owner: Owner,
    /// Kept for the two kinds that `--min-replica-count` is about.
    pub replicas: Option<i32>,
}
