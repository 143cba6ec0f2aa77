//! Claims, volumes and storage classes, as far as they bear on scheduling.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Disk, Labels, NodeAffinity, Selector, is_default};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Storage {
    /// By namespace, then name.
    pub claims: BTreeMap<String, BTreeMap<String, Pvc>>,
    pub volumes: BTreeMap<String, Volume>,
    pub classes: BTreeMap<String, StorageClass>,
    /// Drivers that publish how much they can still provision.
    pub capacity_drivers: BTreeSet<String>,
    pub capacities: Vec<StorageCapacity>,
    /// The volumes attached to each node, whether or not a pod still uses them.
    pub attachments: BTreeMap<String, Vec<String>>,
}

impl Storage {
    pub fn claim(&self, namespace: &str, name: &str) -> Option<&Pvc> {
        self.claims.get(namespace)?.get(name)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pvc {
    pub uid: String,
    pub class: String,
    /// The UID of its controlling owner.
    pub owner: Option<String>,
    pub attributes_class: String,
    pub binding: Binding,
    pub size: i64,
    pub access_modes: Vec<String>,
    pub block: bool,
    pub selector: Selector,
    /// The node that the scheduler has already asked for the volume on.
    pub selected_node: Option<String>,
    /// It is annotated as safe to lose with its node.
    #[serde(skip_serializing_if = "is_default")]
    pub safe_to_evict: bool,
}

impl Pvc {
    pub fn is_single_pod(&self) -> bool {
        self.access_modes.iter().any(|mode| mode == "ReadWriteOncePod")
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Binding {
    #[default]
    Unbound,
    Bound(String),
    /// Being deleted, lost, or promised a volume that is not bound yet.
    Unusable,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub labels: Labels,
    pub node_affinity: Option<NodeAffinity>,
    pub disk: Option<Disk>,
    /// Its source is one of the built-in kinds that a CSI driver has taken over.
    pub migrated: bool,
    pub attributes_class: String,
    pub class: String,
    pub size: i64,
    pub access_modes: Vec<String>,
    pub block: bool,
    pub available: bool,
    /// `namespace/name` of the claim it is bound to or reserved for.
    pub claim: Option<String>,
    /// Tells that claim from a later one of the same name.
    pub claim_uid: Option<String>,
    /// Its source is a `local` or `hostPath` one.
    #[serde(skip_serializing_if = "is_default")]
    pub local: bool,
    /// It is annotated as safe to lose with its node.
    #[serde(skip_serializing_if = "is_default")]
    pub safe_to_evict: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StorageClass {
    /// The CSI driver that makes its volumes; absent when they are made by hand.
    pub driver: Option<String>,
    pub waits_for_pod: bool,
    pub allowed_topologies: Option<NodeAffinity>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StorageCapacity {
    pub class: String,
    /// An absent selector matches no node.
    pub nodes: Option<Selector>,
    pub largest_volume: i64,
}
