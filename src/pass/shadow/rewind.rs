//! Takes the other autoscaler's latest scale-ups back out of a snapshot. It looks more often than we
//! do, so we usually first see a pending pod when its node has been asked for already.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Memory;
use crate::model::{Instance, Placement, Role, Snapshot};

/// Returns nothing if no group has grown.
pub(super) fn without_growth(snapshot: &Snapshot, earlier: &Memory) -> Option<Snapshot> {
    if !snapshot.inventory.groups.iter().any(|group| earlier.change_of(group) > 0) {
        return None;
    }
    let mut rewound = snapshot.clone();
    let mut new_nodes = BTreeSet::new();
    for group in &mut rewound.inventory.groups {
        let Some(seen) = earlier.groups.get(&group.id).filter(|it| it.size < group.target_size)
        else {
            continue;
        };
        group.target_size = seen.size;
        let is_unseen =
            |it: &&Instance| it.node.as_ref().is_none_or(|node| !earlier.nodes.contains_key(node));
        let mut unseen: Vec<&Instance> = group.live().filter(is_unseen).collect();
        unseen.sort_by_key(|instance| Reverse((instance.created, instance.node.is_none())));
        unseen.truncate(group.surplus() as usize);
        new_nodes.extend(unseen.iter().filter_map(|instance| instance.node.clone()));
        let added: BTreeSet<String> = unseen.iter().map(|instance| instance.id.clone()).collect();
        group.instances.retain(|instance| !added.contains(&instance.id));
    }
    rewound.nodes.retain(|node| !new_nodes.contains(&node.name));
    rewound.workloads.pods.retain_mut(|pod| {
        if !pod.node().is_some_and(|node| new_nodes.contains(node)) {
            return true;
        }
        pod.placement = Placement::Unschedulable;
        pod.shape.role == Role::Workload
    });
    Some(rewound)
}
