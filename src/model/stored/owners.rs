//! Which installation each group belongs to. There is one list for the whole cluster.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Format;

/// Past this, a claim forgets those of its installation's groups that it no longer finds.
const MOST_GROUPS: usize = 2000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Owners {
    /// By group id: the installation's namespace.
    pub groups: BTreeMap<String, String>,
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

    pub fn has_installation(&self, namespace: &str) -> bool {
        self.groups.values().any(|owner| owner == namespace)
    }
}
