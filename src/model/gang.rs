//! Pods that are of no use unless enough of them run.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::is_default;

/// A pod's mark.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gang {
    pub kind: GangKind,
    pub name: String,
    /// Tells apart the gangs that one entry of a Workload stands for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replica: String,
    /// Where the pod itself states it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub size: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GangKind {
    Kueue,
    Coscheduling,
    Volcano,
    /// `spec.workloadRef`, of Kubernetes 1.35.
    Workload,
    /// `spec.schedulingGroup`, of Kubernetes 1.36.
    PodGroup,
}

impl GangKind {
    /// kube-scheduler itself applies rules to these, which only their object tells.
    pub fn is_native(self) -> bool {
        matches!(self, Self::Workload | Self::PodGroup)
    }

    /// Its key among the sizes that were read from objects.
    pub fn key(self, namespace: &str, name: &str) -> String {
        format!("{self}/{namespace}/{name}")
    }
}

impl fmt::Display for GangKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
