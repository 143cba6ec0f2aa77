//! The shape of a group's last real node, for scaling the group up from zero.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{Labels, Resources, SeenPool, Taint, Timestamp, is_default};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TemplateCache {
    #[serde(skip_serializing_if = "is_default")]
    last_node: Option<SeenNode>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SeenNode {
    /// The digest of the group's template spec at the time. Another spec voids this record.
    pub definition: String,
    pub seen: Timestamp,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub labels: Labels,
    /// The keys of labels whose value differs on every node.
    #[serde(skip_serializing_if = "is_default")]
    pub per_node_labels: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub taints: Vec<Taint>,
    /// Several nodes had each of `taints`. Records without this mark may hold one node's own.
    #[serde(skip_serializing_if = "is_default")]
    pub taints_are_shared: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub volume_limits: BTreeMap<String, u32>,
    /// What its static pods requested.
    #[serde(skip_serializing_if = "is_default")]
    pub static_pods: Vec<Resources>,
    /// Its own pools, by driver.
    #[serde(skip_serializing_if = "is_default")]
    pub devices: Vec<Arc<SeenPool>>,
}

impl TemplateCache {
    pub fn last_node(&self) -> Option<&SeenNode> {
        self.last_node.as_ref()
    }

    pub fn remember(&mut self, node: SeenNode) {
        self.last_node = Some(node);
    }

    pub fn forget_taints(&mut self) {
        if let Some(node) = &mut self.last_node {
            node.taints.clear();
        }
    }

    /// Carries the record over to a new form of the same template spec's digest.
    pub fn migrate_digest(&mut self, new: String) {
        if let Some(node) = &mut self.last_node {
            node.definition = new;
        }
    }

    pub(super) fn forget(&mut self) {
        self.last_node = None;
    }
}
