//! Matches machines to Nodes.

use rustc_hash::FxHashMap;

use super::objects::Machine;
use crate::model::Node;

pub(super) struct NodeIndex<'a> {
    by_id: FxHashMap<String, Vec<&'a Node>>,
    by_machine: FxHashMap<&'a str, &'a Node>,
    by_name: FxHashMap<&'a str, &'a Node>,
}

/// Providers and cloud controllers write the same id with different prefixes, so only its last
/// segment counts. A scale set's last segment is just an ordinal, so there the whole path does.
pub(super) fn id_key(provider_id: &str) -> String {
    let id = provider_id.to_lowercase();
    match id.strip_prefix("azure:") {
        Some(path) if path.contains("/virtualmachinescalesets/") => {
            path.trim_start_matches('/').to_owned()
        }
        _ => id.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned(),
    }
}

impl<'a> NodeIndex<'a> {
    pub fn new(nodes: &'a [Node]) -> Self {
        let mut by_id: FxHashMap<String, Vec<&Node>> = FxHashMap::default();
        for node in nodes {
            if let Some(id) = &node.provider_id {
                by_id.entry(id_key(id)).or_default().push(node);
            }
        }
        Self {
            by_id,
            by_machine: nodes
                .iter()
                .filter_map(|node| Some((node.machine.as_deref()?, node)))
                .collect(),
            by_name: nodes.iter().map(|node| (node.name.as_str(), node)).collect(),
        }
    }

    /// More than one means that the id is ambiguous.
    pub fn with_id(&self, provider_id: &str) -> Vec<&'a Node> {
        let alike = self.by_id.get(&id_key(provider_id)).cloned().unwrap_or_default();
        let is_exact = |node: &&Node| {
            node.provider_id.as_deref().is_some_and(|id| id.eq_ignore_ascii_case(provider_id))
        };
        if alike.iter().any(is_exact) {
            alike.into_iter().filter(is_exact).collect()
        } else {
            alike
        }
    }

    pub fn of_machine(&self, machine: &Machine) -> Vec<&'a Node> {
        let id = machine.spec.provider_id.as_deref().filter(|id| !id.is_empty());
        let reference = machine.status.node_ref.as_ref().map(|reference| reference.name.as_str());
        let mut found = id.map(|id| self.with_id(id)).unwrap_or_default();
        // Cluster API's own reference settles which of several it is, and rules out a look-alike
        // id.
        found.retain(|node| {
            node.provider_id.as_deref() == id || reference.is_none_or(|name| node.name == name)
        });
        if let Some(named) = found.iter().find(|node| Some(node.name.as_str()) == reference) {
            return vec![named];
        }
        if !found.is_empty() {
            return found;
        }
        let metadata = &machine.metadata;
        let annotated =
            self.by_machine.get(format!("{}/{}", metadata.namespace, metadata.name).as_str());
        // A node whose cloud controller has not given it an id has joined all the same.
        let names = reference
            .into_iter()
            .chain([metadata.name.as_str()])
            .chain(machine.status.addresses.iter().map(|address| address.address.as_str()));
        let mut named = names.filter_map(|name| self.by_name.get(name)).filter(|node| {
            node.provider_id.is_none() || (id.is_none() && reference == Some(&node.name))
        });
        annotated.or_else(|| named.next()).copied().into_iter().collect()
    }
}
