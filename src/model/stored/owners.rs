//! Which installation each group belongs to. There is one list for the whole cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Format;

/// Past this, a claim forgets those of its installation's groups that it no longer finds.
const MOST_GROUPS: usize = 2000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Owners {
    /// By group id: the installation's namespace.
    pub groups: BTreeMap<String, String>,
    /// The installations that work without a ConfigMap, such as pipelines. Any other that lacks one
    /// has been uninstalled.
    #[serde(default, rename = "withoutSettings", skip_serializing_if = "BTreeSet::is_empty")]
    pub without_settings: BTreeSet<String>,
}

impl Format for Owners {
    const ANNOTATION: &'static str = "autoscale/owners";
    const VERSION: u64 = 1;
}

impl Owners {
    /// Takes those of `found` that have no owner.
    pub fn claim(&mut self, found: &[&str], namespace: &str) {
        for id in found {
            self.groups.entry((*id).to_owned()).or_insert_with(|| namespace.to_owned());
        }
        if self.groups.len() > MOST_GROUPS {
            self.groups.retain(|id, owner| owner != namespace || found.contains(&id.as_str()));
        }
    }

    pub fn give_up(&mut self, namespace: &str) {
        self.groups.retain(|_, owner| owner != namespace);
        self.without_settings.remove(namespace);
    }

    pub fn note_settings(&mut self, namespace: &str, has_settings: bool) {
        if has_settings {
            self.without_settings.remove(namespace);
        } else {
            self.without_settings.insert(namespace.to_owned());
        }
        self.without_settings.retain(|it| self.groups.values().any(|owner| owner == it));
    }

    pub fn works_without_settings(&self, namespace: &str) -> bool {
        self.without_settings.contains(namespace) && self.has_installation(namespace)
    }

    /// The namespaces of all owners but this one.
    pub fn others(&self, namespace: &str) -> BTreeSet<&str> {
        self.groups.values().map(String::as_str).filter(|owner| *owner != namespace).collect()
    }

    pub fn has_installation(&self, namespace: &str) -> bool {
        self.groups.values().any(|owner| owner == namespace)
    }
}
