//! How each ProvisioningRequest, gang and CapacityBuffer stands.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{CapacityKind, Target, Why};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CapacityFinding {
    pub kind: CapacityKind,
    /// `namespace/name`.
    pub name: String,
    pub stage: CapacityStage,
    /// How many it asks room for.
    pub pods: u64,
    #[serde(flatten)]
    pub why: Why,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CapacityStage {
    /// Not all its pods can get a node now.
    Waiting,
    /// Its nodes are being added, or are on their way.
    Provisioning,
    /// Ready nodes have room for it.
    Provisioned,
    /// Its booking has been used, or has expired.
    Ended,
    /// It is invalid, or was not provisioned in time.
    Failed,
}

impl CapacityFinding {
    pub fn target(&self) -> Target {
        let name = self.name.clone();
        match self.kind {
            CapacityKind::ProvisioningRequest => Target::ProvisioningRequest(name),
            CapacityKind::CapacityBuffer => Target::CapacityBuffer(name),
            CapacityKind::Gang => Target::Gang(name),
        }
    }
}

impl fmt::Display for CapacityStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
