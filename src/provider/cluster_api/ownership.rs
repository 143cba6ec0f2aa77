//! Finds the groups that are not this cluster's, and the nodes that have lost their Machine.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use super::groups::{Found, metadata_of, readable};
use super::linking::NodeIndex;
use super::objects::Scalable;
use super::read::Scope;
use crate::model::{Node, Problem, Reason};

impl Found<'_> {
    /// A management cluster holds the Machines of many clusters. Seen from this one, the others'
    /// would all look unregistered, and be deleted.
    pub fn exclude_other_clusters(&mut self, scopes: &[Scope], nodes: &[Node]) {
        type ClusterId<'a> = (&'a str, &'a str);
        let index = NodeIndex::new(nodes);
        let (mut ours, mut joined_somewhere): (BTreeSet<ClusterId>, BTreeSet<ClusterId>) =
            Default::default();
        for scope in scopes {
            for machine in readable(&scope.machines) {
                let cluster =
                    (machine.metadata.namespace.as_str(), machine.spec.cluster_name.as_str());
                if !ours.contains(&cluster) && !index.of_machine(machine).is_empty() {
                    ours.insert(cluster);
                }
                if machine.status.node_ref.is_some()
                    && machine.metadata.deletion_timestamp.is_none()
                {
                    joined_somewhere.insert(cluster);
                }
            }
            for pool in readable(&scope.pools) {
                let cluster = (pool.metadata.namespace.as_str(), pool.cluster_name());
                if pool.spec.provider_ids.iter().any(|id| !index.with_id(id).is_empty()) {
                    ours.insert(cluster);
                }
                if !pool.status.node_refs.is_empty() {
                    joined_somewhere.insert(cluster);
                }
            }
        }
        let cluster_of = |object: &'_ Scalable| {
            (object.metadata.namespace.clone(), object.cluster_name().to_owned())
        };
        let candidates: BTreeSet<_> =
            self.groups.iter().map(|(_, source)| cluster_of(source.object)).collect();
        let is_ours = |(namespace, name): &(String, String)| {
            let cluster = (namespace.as_str(), name.as_str());
            // With no node to go by, the name decides, or else being the only one.
            let is_likely = candidates.iter().all(|(_, other)| other == name)
                || ours.iter().any(|(_, other)| other == name);
            ours.contains(&cluster)
                || (!joined_somewhere.contains(&cluster)
                    && is_likely
                    && (candidates.len() == 1 || !ours.is_empty()))
        };
        let verdicts: BTreeMap<_, bool> =
            candidates.iter().map(|cluster| (cluster.clone(), is_ours(cluster))).collect();
        for (group, source) in
            self.groups.extract_if(.., |(_, source)| !verdicts[&cluster_of(source.object)])
        {
            let (namespace, name) = cluster_of(source.object);
            let message = format!(
                "no node of this cluster belongs to the group's Cluster {namespace}/{name}, so the group is left alone; check --kubeconfig, or select this cluster's groups with --node-group-auto-discovery=clusterapi:namespace=NAME,clusterName=NAME"
            );
            self.unreadable.push(Problem::group(&group.id, Reason::OtherCluster, message));
        }
        self.report_missing_machines(scopes, nodes);
    }

    fn report_missing_machines(&mut self, scopes: &[Scope], nodes: &[Node]) {
        let members: FxHashSet<&str> = self
            .groups
            .iter()
            .flat_map(|(group, _)| &group.instances)
            .filter_map(|instance| instance.node.as_deref())
            .collect();
        for node in nodes
            .iter()
            .filter(|node| !members.contains(node.name.as_str()) && !node.is_handed_over())
        {
            let Some((namespace, name)) =
                node.machine.as_deref().and_then(|machine| machine.split_once('/'))
            else {
                continue;
            };
            let scope = scopes
                .iter()
                .find(|scope| scope.namespace.as_deref().is_none_or(|scope| scope == namespace));
            let Some(Ok(machines)) = scope.map(|scope| &*scope.machines) else { continue };
            let mut metadata =
                machines.iter().map(|entry| metadata_of(entry, |machine| &machine.metadata));
            if !metadata.any(|machine| machine.name == name && machine.namespace == namespace) {
                let message = format!(
                    "the node's Machine {namespace}/{name} does not exist, so autoscale cannot remove the node; if the machine is gone, run: kubectl delete node {}",
                    node.name
                );
                self.problems.push(Problem::node(&node.name, Reason::MachineMissing, message));
            }
        }
    }
}
