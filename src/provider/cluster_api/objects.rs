//! The fields of Cluster API's objects that we read. One struct serves both API versions.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::conditions::{Condition, not_true};
use crate::kube::wire::{self, LabelSelector, Metadata, Quantities, or_default};
use crate::runtime::failure::{Failure, FailureKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Deployment,
    Pool,
    Set,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Deployment, Self::Pool, Self::Set];

    pub fn name(self) -> &'static str {
        match self {
            Self::Deployment => "MachineDeployment",
            Self::Pool => "MachinePool",
            Self::Set => "MachineSet",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Deployment => "machinedeployments",
            Self::Pool => "machinepools",
            Self::Set => "machinesets",
        }
    }
}

/// A group's id, `Kind/namespace/name`, taken apart.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct GroupKey {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for GroupKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.kind.name(), self.namespace, self.name)
    }
}

impl FromStr for GroupKey {
    type Err = Failure;

    fn from_str(id: &str) -> Result<Self, Failure> {
        let parse = || {
            let (kind, namespaced_name) = id.split_once('/')?;
            let (namespace, name) = namespaced_name.split_once('/')?;
            let kind = Kind::ALL.into_iter().find(|known| known.name() == kind)?;
            Some(Self { kind, namespace: namespace.to_owned(), name: name.to_owned() })
        };
        parse().ok_or_else(|| {
            Failure::new(
                FailureKind::Refused,
                format!("{id:?} is not the id of a Cluster API group"),
            )
        })
    }
}

/// A MachineDeployment, MachinePool or MachineSet.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "ScalableWithManagers")]
pub(super) struct Scalable {
    pub metadata: Metadata,
    /// Who set `spec.replicas` to its present value. A `kubectl` dump does not say.
    pub size_managers: Vec<FieldManager>,
    pub spec: ScalableSpec,
    pub status: ScalableStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ScalableWithManagers {
    metadata: MetadataWithManagers,
    spec: ScalableSpec,
    status: ScalableStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MetadataWithManagers {
    #[serde(flatten)]
    common: Metadata,
    #[serde(deserialize_with = "or_default")]
    managed_fields: Vec<FieldManager>,
}

/// An entry of `metadata.managedFields`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct FieldManager {
    pub manager: String,
    pub operation: String,
    fields_v1: ManagedFields,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ManagedFields {
    #[serde(rename = "f:spec")]
    spec: BTreeMap<String, IgnoredAny>,
}

impl From<ScalableWithManagers> for Scalable {
    fn from(ScalableWithManagers { metadata, spec, status }: ScalableWithManagers) -> Self {
        let mut size_managers = metadata.managed_fields;
        size_managers.retain(|entry| entry.fields_v1.spec.contains_key("f:replicas"));
        Self { metadata: metadata.common, size_managers, spec, status }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ScalableSpec {
    cluster_name: String,
    pub replicas: Option<i64>,
    pub paused: bool,
    pub selector: Option<LabelSelector>,
    #[serde(rename = "providerIDList", deserialize_with = "or_default")]
    pub provider_ids: Vec<String>,
    pub template: MachineTemplate,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ScalableStatus {
    pub replicas: i64,
    pub node_refs: Vec<Reference>,
    #[serde(deserialize_with = "not_true")]
    conditions: Vec<Condition>,
    v1beta2: OtherVersion,
    deprecated: Deprecated,
}

impl ScalableStatus {
    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.conditions
            .iter()
            .chain(&self.v1beta2.conditions)
            .chain(&self.deprecated.v1beta1.conditions)
    }
}

impl Scalable {
    pub fn cluster_name(&self) -> &str {
        let label = self.metadata.labels.iter().find(|(key, _)| key.ends_with("/cluster-name"));
        match label {
            Some((_, name)) if self.spec.cluster_name.is_empty() => name,
            _ => &self.spec.cluster_name,
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct MachineTemplate {
    pub metadata: Metadata,
    pub spec: MachineSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Machine {
    pub metadata: Metadata,
    pub spec: MachineSpec,
    pub status: MachineStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct MachineSpec {
    pub cluster_name: String,
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    pub infrastructure_ref: Reference,
    pub bootstrap: Bootstrap,
    pub version: Option<String>,
    pub failure_domain: Option<String>,
    pub taints: Vec<MachineTaint>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Bootstrap {
    config_ref: Option<Reference>,
    data_secret_name: Option<String>,
}

impl Bootstrap {
    /// What configures the kubelet. Beside a reference, the Secret's name is only a controller's
    /// output.
    pub fn source(&self) -> String {
        match &self.config_ref {
            Some(reference) => format!("{}/{}", reference.kind, reference.name),
            None => self.data_secret_name.clone().unwrap_or_default(),
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct MachineTaint {
    #[serde(flatten)]
    pub taint: wire::Taint,
    propagation: String,
}

impl MachineTaint {
    /// Cluster API puts it on a new node once, for something else to take off.
    pub fn is_initial(&self) -> bool {
        self.propagation == "OnInitialization"
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct MachineStatus {
    pub node_ref: Option<Reference>,
    pub addresses: Vec<Address>,
    failure_reason: Option<String>,
    failure_message: Option<String>,
    #[serde(deserialize_with = "not_true")]
    conditions: Vec<Condition>,
    v1beta2: OtherVersion,
    deprecated: Deprecated,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Address {
    pub address: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Deprecated {
    v1beta1: OtherVersion,
}

/// Each API version carries the other's status in a field of its own.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OtherVersion {
    failure_reason: Option<String>,
    failure_message: Option<String>,
    #[serde(deserialize_with = "not_true")]
    conditions: Vec<Condition>,
}

impl MachineStatus {
    /// The code and message of a failure that the provider calls final.
    pub fn failure(&self) -> Option<(String, String)> {
        let old = &self.deprecated.v1beta1;
        let places = [
            (&self.failure_reason, &self.failure_message),
            (&old.failure_reason, &old.failure_message),
        ];
        let (reason, message) =
            places.into_iter().find(|(reason, message)| reason.is_some() || message.is_some())?;
        Some((
            reason.clone().unwrap_or_else(|| "Failed".into()),
            message.clone().unwrap_or_default(),
        ))
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.conditions
            .iter()
            .chain(&self.v1beta2.conditions)
            .chain(&self.deprecated.v1beta1.conditions)
    }
}

/// v1beta1 gives `apiVersion`, v1beta2 `apiGroup`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Reference {
    pub api_version: String,
    pub api_group: String,
    pub kind: String,
    pub name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Cluster {
    pub metadata: Metadata,
    pub spec: ClusterSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ClusterSpec {
    pub paused: bool,
    pub topology: Topology,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Topology {
    pub workers: Workers,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Workers {
    pub machine_deployments: Vec<Worker>,
    pub machine_pools: Vec<Worker>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Worker {
    pub name: String,
    pub replicas: Option<i64>,
}

/// An infrastructure provider's template, pool or machine.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Infrastructure {
    pub metadata: Metadata,
    pub status: InfrastructureStatus,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct InfrastructureStatus {
    pub capacity: Quantities,
    pub node_info: NodeInfo,
    /// Set on a pool that has a Machine for each of its machines.
    pub infrastructure_machine_kind: String,
    #[serde(deserialize_with = "not_true")]
    pub conditions: Vec<Condition>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct NodeInfo {
    pub architecture: String,
    pub operating_system: String,
}
