//! Finds the few nodes that a pod is pinned to by name or hostname, without visiting the others.

use rustc_hash::FxHashMap;

use super::{ClusterSnapshot, Slot};
use crate::model::{HOSTNAME_LABEL, NodeTerm, Operator, Requirement, Rules, digest};

/// Positions in a list of nodes, by a digest of each node's name and of its hostname.
#[derive(Clone, Default)]
pub(super) struct NodesByName {
    positions: FxHashMap<u64, Vec<usize>>,
    nodes_seen: usize,
}

impl NodesByName {
    /// Returns, in ascending order, every position in `slots` that could meet the rules. Returns
    /// nothing if the rules name no nodes.
    pub fn candidates(
        &mut self,
        rules: &Rules,
        slots: &[Slot],
        cluster: &ClusterSnapshot,
    ) -> Option<Vec<usize>> {
        let names = required_names(rules)?;
        cluster.steps.take((slots.len() - self.nodes_seen + names.len()) as u64);
        for (position, &slot) in slots.iter().enumerate().skip(self.nodes_seen) {
            let node = cluster.node(slot);
            for name in node.labels.get(HOSTNAME_LABEL).into_iter().chain([&node.name]) {
                self.positions.entry(digest(name)).or_default().push(position);
            }
        }
        self.nodes_seen = slots.len();
        let known = names.iter().filter_map(|name| self.positions.get(&digest(name)));
        let mut candidates: Vec<usize> = known.flatten().copied().collect();
        candidates.sort_unstable();
        candidates.dedup();
        Some(candidates)
    }
}

fn required_names(rules: &Rules) -> Option<Vec<&String>> {
    if let Some(requirement) = rules.node_selector.0.iter().find(|it| lists_hostnames(it)) {
        return Some(requirement.values.iter().collect());
    }
    let mut names = Vec::new();
    for NodeTerm { labels, name } in &rules.node_affinity.as_ref()?.0 {
        let by_hostname = labels.0.iter().find(|it| lists_hostnames(it));
        let by_name = name.iter().find(|it| it.operator == Operator::In);
        names.extend(&by_hostname.or(by_name)?.values);
    }
    Some(names)
}

fn lists_hostnames(requirement: &Requirement) -> bool {
    requirement.key == HOSTNAME_LABEL && requirement.operator == Operator::In
}
