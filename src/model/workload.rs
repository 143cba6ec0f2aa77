//! The objects around pods that decide whether they may be evicted.

use serde::{Deserialize, Serialize};

use super::{Owner, Selector, is_default};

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
    /// It has fewer healthy pods than it wants, so one more would still allow no disruption.
    #[serde(skip_serializing_if = "is_default")]
    pub is_short: bool,
}

/// A ReplicaSet, ReplicationController, StatefulSet or Job that exists.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Controller {
    pub namespace: String,
    #[serde(flatten)]
    pub owner: Owner,
    /// Kept for the two kinds that `--min-replica-count` is about.
    pub replicas: Option<i32>,
    /// The Deployment that controls a ReplicaSet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deployment: Option<String>,
}

/// Read only for `--drain-surge`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Deployment {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub replicas: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub strategy: Strategy,
}

/// Whether a Deployment's own updates run an old and a new pod side by side.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    #[default]
    Surges,
    Recreate,
    /// A rolling update with a `maxSurge` of 0.
    NoSurge,
}
