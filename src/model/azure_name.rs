//! Naming an Azure group in a command for a person.

use serde::{Deserialize, Serialize};

use super::{command_line, is_default};

/// What the Azure CLI calls a scale set or, where a cluster is named, an agent pool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AzureName {
    pub subscription: String,
    pub resource_group: String,
    pub cluster: Option<String>,
    pub name: String,
    /// A Flexible scale set has no instance view.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_flexible: bool,
}

impl AzureName {
    /// `words` are the verb and its own flags.
    pub fn az(&self, words: &[&str]) -> String {
        let program = if self.cluster.is_some() { "az aks nodepool" } else { "az vmss" };
        let place = ["--subscription", &self.subscription, "-g", &self.resource_group, "-n", &self.name];
        let cluster = self.cluster.iter().flat_map(|name| ["--cluster-name", name]);
        command_line(program, words.iter().copied().chain(place).chain(cluster))
    }
}
