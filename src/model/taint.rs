//! Taints and tolerations.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Timestamp, is_default};

/// Cluster Autoscaler's two taints, kept under their names because other tools watch for them.
pub const DELETION_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
pub const CANDIDATE_TAINT: &str = "DeletionCandidateOfClusterAutoscaler";
/// Keeps new pods off a node that must go, while its jobs finish.
pub const CLOSED_TAINT: &str = "autoscale/closed";
/// What a cordon means to the scheduler.
pub const UNSCHEDULABLE_TAINT: &str = "node.kubernetes.io/unschedulable";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl FromStr for Effect {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "NoSchedule" => Ok(Self::NoSchedule),
            "PreferNoSchedule" => Ok(Self::PreferNoSchedule),
            "NoExecute" => Ok(Self::NoExecute),
            _ => Err(format!("{text:?} is not NoSchedule, PreferNoSchedule or NoExecute")),
        }
    }
}

/// Serializes as the API's own taint, so a node's other taints are written back unchanged.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    pub key: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
    pub effect: Effect,
    #[serde(default, skip_serializing_if = "is_default")]
    pub time_added: Option<Timestamp>,
}

impl Taint {
    pub fn new(key: impl Into<String>, value: impl Into<String>, effect: Effect) -> Self {
        Self { key: key.into(), value: value.into(), effect, time_added: None }
    }

    /// Whether it keeps off a pod with these tolerations.
    pub fn repels(&self, tolerations: &[Toleration]) -> bool {
        self.effect != Effect::PreferNoSchedule
            && !tolerates(tolerations, &self.key, &self.value, self.effect)
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}

impl FromStr for Taint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("{text:?} is not a taint; write it like key=value:NoSchedule");
        let (pair, effect) = text.rsplit_once(':').ok_or_else(invalid)?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        if key.is_empty() {
            return Err(invalid());
        }
        Ok(Self::new(key, value, effect.parse()?))
    }
}

/// An absent part matches anything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Toleration {
    #[serde(skip_serializing_if = "is_default")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub value: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub effect: Option<Effect>,
}

pub fn tolerates(tolerations: &[Toleration], key: &str, value: &str, effect: Effect) -> bool {
    tolerations.iter().any(|toleration| {
        toleration.key.as_deref().is_none_or(|tolerated| tolerated == key)
            && toleration.value.as_deref().is_none_or(|tolerated| tolerated == value)
            && toleration.effect.is_none_or(|tolerated| tolerated == effect)
    })
}
