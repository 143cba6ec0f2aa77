//! Dynamic resource allocation: the devices that drivers publish, and the claims on them.

mod amount;
mod claim;
mod device_spec;
mod pool;
mod seen_pool;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use amount::Amount;
pub use claim::*;
pub use device_spec::DeviceSpec;
pub use pool::*;
pub use seen_pool::SeenPool;

use super::{NodeAffinity, NodeTerm, Pod, Requirement, Taint, Timestamp, Workloads, is_default};

/// Completes "the pod uses ...", where the objects of the API have not been read.
pub const UNREAD_CLAIM: &str = "a dynamic resource claim";

/// The objects of `resource.k8s.io`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceObjects {
    pub classes: BTreeMap<String, DeviceClass>,
    /// By node: the pools that no other node reaches, by driver and name.
    pub local_pools: BTreeMap<String, Vec<DevicePool>>,
    /// All other pools, by driver and name.
    #[serde(skip_serializing_if = "is_default")]
    pub network_pools: Vec<DevicePool>,
    /// By namespace, then name.
    pub claims: BTreeMap<String, BTreeMap<String, ResourceClaim>>,
    /// By namespace, then name.
    pub templates: BTreeMap<String, BTreeMap<String, ClaimSpec>>,
    /// The rules that a new node's devices will meet too. The pools already have all rules' taints.
    #[serde(skip_serializing_if = "is_default")]
    pub taint_rules: Vec<DriverTaint>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceClass {
    /// CEL expressions.
    pub selectors: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub extended_resource: Option<String>,
    pub created: Timestamp,
}

/// A DeviceTaintRule that names no pool and no device.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DriverTaint {
    /// Absent for every driver.
    pub driver: Option<String>,
    pub taint: Taint,
}

/// Selects the node of this name.
pub fn only_node(name: &str) -> NodeAffinity {
    let name = vec![Requirement::equals("metadata.name", name)];
    NodeAffinity(vec![NodeTerm { name, ..NodeTerm::default() }])
}

impl DeviceObjects {
    pub fn claim(&self, namespace: &str, name: &str) -> Option<&ResourceClaim> {
        self.claims.get(namespace)?.get(name)
    }

    pub fn template(&self, namespace: &str, name: &str) -> Option<&ClaimSpec> {
        self.templates.get(namespace)?.get(name)
    }
}

impl Workloads {
    /// The node's own pools.
    pub fn pools_of(&self, node: &str) -> &[DevicePool] {
        let pools = self.devices.as_ref().and_then(|devices| devices.local_pools.get(node));
        pools.map_or(&[], Vec::as_slice)
    }

    /// A rule of the pod's that cannot be simulated in this cluster.
    pub fn unmodelled_rule<'p>(&self, pod: &'p Pod) -> Option<&'p str> {
        if self.devices.is_none() && !pod.shape.resource_claims.is_empty() {
            return Some(UNREAD_CLAIM);
        }
        pod.shape.rules.unmodelled.as_deref()
    }
}
