//! ResourceClaims, and how pods refer to them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Amounts;
use crate::model::{NodeAffinity, Pod, Toleration, is_default};

/// One entry of a pod's `resourceClaims`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PodClaim {
    pub name: String,
    pub source: ClaimSource,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ClaimSource {
    /// A claim that outlives the pod, and that other pods may share.
    Claim(String),
    /// Each pod gets a claim of its own from this template.
    Template(String),
}

/// The claims that were made for one pod, by its status.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GeneratedClaims {
    /// By the name of the pod's entry. Nothing where the entry turned out to need no claim.
    #[serde(skip_serializing_if = "is_default")]
    pub from_templates: BTreeMap<String, Option<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub for_extended_resources: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceClaim {
    pub spec: ClaimSpec,
    #[serde(skip_serializing_if = "is_default")]
    pub allocation: Option<ClaimAllocation>,
    /// The UIDs of its users.
    #[serde(skip_serializing_if = "is_default")]
    pub reserved_for: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub is_deleting: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    pub requests: Vec<DeviceRequest>,
    #[serde(skip_serializing_if = "is_default")]
    pub constraints: Vec<DeviceConstraint>,
    /// Why it cannot be understood. Completes "the claim ...".
    #[serde(skip_serializing_if = "is_default")]
    pub fault: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceRequest {
    pub name: String,
    /// Those of `firstAvailable`, or the one of `exactly`.
    pub alternatives: Vec<ExactRequest>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExactRequest {
    /// Empty for `exactly`.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    pub class: String,
    /// CEL expressions.
    #[serde(skip_serializing_if = "is_default")]
    pub selectors: Vec<String>,
    pub count: DeviceCount,
    #[serde(skip_serializing_if = "is_default")]
    pub admin_access: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub tolerations: Vec<Toleration>,
    #[serde(skip_serializing_if = "is_default")]
    pub capacity: Amounts,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DeviceCount {
    Exactly(u64),
    All,
}

impl Default for DeviceCount {
    fn default() -> Self {
        Self::Exactly(1)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeviceConstraint {
    /// Each as `request` or `request/alternative`. Empty for all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requests: Vec<String>,
    pub attribute: String,
    pub relation: AttributeRelation,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AttributeRelation {
    Match,
    Distinct,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimAllocation {
    /// Without those of admin access, which uses nothing up.
    pub devices: Vec<AllocatedDevice>,
    /// Where the claim can be used, if not everywhere.
    #[serde(skip_serializing_if = "is_default")]
    pub nodes: Option<NodeAffinity>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AllocatedDevice {
    pub driver: String,
    pub pool: String,
    pub device: String,
    /// What it has of a shared device. Absent if it has the device to itself.
    #[serde(skip_serializing_if = "is_default")]
    pub share: Option<Amounts>,
}

impl DeviceConstraint {
    pub fn covers(&self, request: &str, alternative: &str) -> bool {
        let names_it = |name: &String| match name.split_once('/') {
            Some(both) => both == (request, alternative),
            None => name == request,
        };
        self.requests.is_empty() || self.requests.iter().any(names_it)
    }
}

impl Pod {
    /// The ResourceClaims that it names, or that were made for it.
    pub fn resource_claim_names(&self) -> impl Iterator<Item = &String> {
        let named = self.shape.resource_claims.iter().filter_map(|claim| match &claim.source {
            ClaimSource::Claim(name) => Some(name),
            ClaimSource::Template(_) => None,
        });
        let generated = self.generated_claims.iter().flat_map(|generated| {
            generated.from_templates.values().flatten().chain(&generated.for_extended_resources)
        });
        named.chain(generated)
    }
}
