//! The objects that ask for room ahead of any pod: ProvisioningRequests and CapacityBuffers.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{PODS, Pod, Problem, Resources, Timestamp, is_default};

pub const ATOMIC_CLASS: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";
pub const CHECK_CAPACITY_CLASS: &str = "check-capacity.autoscaling.x-k8s.io";
pub const ACTIVE_CAPACITY: &str = "buffer.x-k8s.io/active-capacity";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CapacityObjects {
    #[serde(skip_serializing_if = "is_default")]
    pub requests: Vec<ProvisioningRequest>,
    #[serde(skip_serializing_if = "is_default")]
    pub buffers: Vec<CapacityBuffer>,
    /// Read only for buffers.
    #[serde(skip_serializing_if = "is_default")]
    pub quotas: Vec<ResourceQuota>,
    /// How many pods must run together, by [`super::GangKind::key`].
    #[serde(skip_serializing_if = "is_default")]
    pub gang_sizes: BTreeMap<String, u32>,
    /// Faults that leave the view complete, such as an API that is not installed.
    #[serde(skip_serializing_if = "is_default")]
    pub problems: Vec<Problem>,
}

/// What requests and buffers have in common.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CapacityObject {
    pub namespace: String,
    pub name: String,
    /// What a write is conditional on.
    pub revision: String,
    pub created: Timestamp,
    pub conditions: Vec<Condition>,
    /// Why its spec cannot be read.
    #[serde(skip_serializing_if = "is_default")]
    pub fault: Option<String>,
}

/// As in the API, so that other controllers' conditions are written back unchanged.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Timestamp,
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProvisioningRequest {
    #[serde(flatten)]
    pub object: CapacityObject,
    pub class: String,
    pub pod_sets: Vec<PodSet>,
    /// The parameters that are honoured, as written.
    pub valid_until_seconds: Option<String>,
    pub no_retry: bool,
    pub processor_instance: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodSet {
    pub count: i64,
    pub template: String,
    /// Absent if there is no such PodTemplate.
    pub pod: Option<Pod>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CapacityBuffer {
    #[serde(flatten)]
    pub object: CapacityObject,
    pub strategy: String,
    pub replicas: Option<i64>,
    pub percentage: Option<i64>,
    /// By resource, where 0 is a limit too.
    pub limits: BTreeMap<String, i64>,
    /// What its spec refers to. Absent if `object.fault` says why that cannot be had.
    pub source: Option<BufferSource>,
    pub status: BufferStatus,
    /// The pod of the template that its status names, for a status that another controller keeps.
    pub pod_of_status: Option<Pod>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BufferSource {
    pub pod: Pod,
    /// The PodTemplate's name and generation.
    pub template: Option<(String, i64)>,
    /// Those of the workload.
    pub replicas: Option<i64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BufferStatus {
    pub replicas: Option<i64>,
    pub template: Option<String>,
    pub template_generation: Option<i64>,
    pub strategy: Option<String>,
}

/// What a namespace may still request.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResourceQuota {
    pub namespace: String,
    pub name: String,
    pub left: BTreeMap<String, i64>,
}

/// A new status for a request or a buffer.
#[derive(Debug, Clone, PartialEq)]
pub struct StatusUpdate {
    /// With all the conditions that it is to have.
    pub object: CapacityObject,
    /// Present for a buffer.
    pub buffer: Option<BufferStatus>,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum CapacityKind {
    ProvisioningRequest,
    Gang,
    CapacityBuffer,
}

impl CapacityObject {
    /// `namespace/name`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// The condition of this type, if it is true.
    pub fn holds(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|it| it.r#type == kind && it.status == "True")
    }

    /// Its time changes only with its status.
    pub fn set(&mut self, kind: &str, holds: bool, reason: &str, message: String, now: Timestamp) {
        let status = if holds { "True" } else { "False" };
        let position =
            self.conditions.iter().position(|it| it.r#type == kind).unwrap_or_else(|| {
                self.conditions.push(Condition { r#type: kind.to_owned(), ..Condition::default() });
                self.conditions.len() - 1
            });
        let condition = &mut self.conditions[position];
        if condition.status != status {
            condition.last_transition_time = now;
        }
        (condition.status, condition.reason, condition.message) =
            (status.into(), reason.into(), message);
    }
}

/// How many pods with these requests fit in these amounts. A resource that is not named is no limit.
pub fn pods_within(amounts: &BTreeMap<String, i64>, requests: &Resources) -> Option<i64> {
    let per_pod = |name: &str| if name == PODS { 1 } else { requests.get(name) };
    amounts.iter().filter_map(|(name, amount)| amount.max(&0).checked_div(per_pod(name))).min()
}

impl fmt::Display for CapacityKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ProvisioningRequest => "ProvisioningRequest",
            Self::Gang => "gang",
            Self::CapacityBuffer => "CapacityBuffer",
        })
    }
}
