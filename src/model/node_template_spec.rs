//! What a group's own configuration says about the nodes that it makes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{DeviceSpec, Labels, Resources, SeenNode, Taint, is_default};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTemplateSpec {
    /// Changes whenever new nodes could differ from old ones.
    pub digest: String,
    pub capacity: Resources,
    /// What the kubelet keeps from pods.
    #[serde(skip_serializing_if = "is_default")]
    pub reserved: Resources,
    /// Labels it states. They outrank those of real nodes.
    pub labels: Labels,
    /// Likely labels. Those of real nodes outrank them.
    #[serde(skip_serializing_if = "is_default")]
    pub guessed_labels: Labels,
    /// Absent when the configuration says nothing about taints.
    pub taints: Option<Vec<Taint>>,
    /// The keys of taints that a node has only while it starts.
    #[serde(skip_serializing_if = "is_default")]
    pub startup_taints: Vec<String>,
    /// The zones that the provider spreads new nodes over, when there are several.
    #[serde(skip_serializing_if = "is_default")]
    pub zones: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub volume_limits: BTreeMap<String, u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub devices: Vec<DeviceSpec>,
    /// What to set so that the group can scale up from zero, when the capacity is unknown.
    #[serde(skip_serializing_if = "is_default")]
    pub remedy: String,
}

impl NodeTemplateSpec {
    /// Whether new nodes are still made as that one was.
    pub fn has_made(&self, node: &SeenNode) -> bool {
        node.definition == self.digest
    }

    /// The plain digest may leave taints out, so that the last node's shape outlives a change of
    /// them.
    pub fn digest_with_taints(&self) -> String {
        let taints: Vec<String> = self.taints.iter().flatten().map(ToString::to_string).collect();
        format!("{:016x}", super::digest(&format!("{} {}", self.digest, taints.join(","))))
    }

    pub fn has_size(&self) -> bool {
        self.capacity.milli_cpu > 0 && self.capacity.memory > 0
    }
}
