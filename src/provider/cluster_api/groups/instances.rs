//! A group's machines, each with its Node.

use rustc_hash::FxHashSet;

use super::Assembler;
use crate::model::{DeletionMark, Instance, InstancePhase, Joined, Node, Reason, Why, listed};
use crate::provider::cluster_api::linking::id_key;
use crate::provider::cluster_api::objects::{Machine, Scalable};
use crate::provider::cluster_api::write::MARK_PREFIX;
use crate::provider::cluster_api::{causes, conditions};

impl Assembler<'_, '_> {
    pub(super) fn instance(&self, machine: &Machine, faults: &mut Vec<Why>) -> Instance {
        let metadata = &machine.metadata;
        let node = only_node(&metadata.name, &self.nodes.of_machine(machine), faults);
        let joined = if machine.status.node_ref.is_some() || node.is_some() {
            Joined::Yes
        } else {
            Joined::Never
        };
        let phase = match machine.status.failure() {
            _ if metadata.deletion_timestamp.is_some() => InstancePhase::Deleting,
            Some((code, message)) if joined == Joined::Never => {
                InstancePhase::Failed { code, message }
            }
            _ => InstancePhase::Live,
        };
        let mark = metadata.annotation(&self.options.key("delete-machine"));
        let mut instance = Instance {
            id: metadata.name.clone(),
            revision: metadata.resource_version.clone(),
            node_name: if node.is_none() {
                machine.status.node_ref.as_ref().map(|it| it.name.clone())
            } else {
                None
            },
            node,
            created: Some(metadata.created()),
            phase,
            joined,
            anonymous: false,
            mark: mark.map(|value| {
                if value.starts_with(MARK_PREFIX) {
                    DeletionMark::Ours
                } else {
                    DeletionMark::Foreign
                }
            }),
            ..Instance::default()
        };
        if joined == Joined::Never
            && instance.phase == InstancePhase::Live
            && let Some(found) = conditions::mirrored_error(machine.status.conditions())
        {
            causes::record(&mut instance, found);
        }
        instance
    }

    /// A pool's own list says which machines it has, with or without a Machine for each.
    pub(super) fn match_pool_list(
        &self,
        pool: &Scalable,
        machines: &[&Machine],
        instances: &mut Vec<Instance>,
        faults: &mut Vec<Why>,
    ) {
        let mut known: FxHashSet<String> = machines
            .iter()
            .filter_map(|machine| machine.spec.provider_id.as_deref())
            .map(id_key)
            .collect();
        let linked: FxHashSet<String> =
            instances.iter().filter_map(|instance| instance.node.clone()).collect();
        // A Machine with no id yet may be the very machine behind a listed id that has no Node.
        let mut unnamed = machines
            .iter()
            .filter(|machine| {
                machine.spec.provider_id.is_none() && machine.status.node_ref.is_none()
            })
            .count();
        for id in pool.spec.provider_ids.iter().filter(|id| known.insert(id_key(id))) {
            match only_node(id, &self.nodes.with_id(id), faults) {
                Some(node) if linked.contains(&node) => {}
                None if unnamed > 0 => unnamed -= 1,
                node => instances.push(Instance {
                    id: id.clone(),
                    node,
                    anonymous: true,
                    ..Instance::default()
                }),
            }
        }
        // The pool's references are in no stated order, so they only say that some machine lost its
        // Node.
        if pool.status.node_refs.len()
            > instances.iter().filter(|instance| instance.node.is_some()).count()
        {
            for instance in instances.iter_mut().filter(|instance| instance.anonymous) {
                instance.joined = Joined::Yes;
            }
        }
    }
}

fn only_node(machine: &str, nodes: &[&Node], faults: &mut Vec<Why>) -> Option<String> {
    if nodes.len() > 1 {
        let names = listed(nodes.iter().map(|node| &node.name));
        faults.push(Why::new(
            Reason::InvalidConfiguration,
            format!(
                "the nodes {names} all claim machine {machine}; no node is removed until the stale Node is deleted"
            ),
        ));
    }
    nodes.iter().max_by_key(|node| node.created).map(|node| node.name.clone())
}
