//! Spare capacity, counted in virtual pods that the scheduler's filters admit. Scale-up fills it,
//! and scale-down keeps it.
//!
//! Free cores alone would not do: twenty nodes with a little left on each have no room for any pod.

mod group;
mod removal;
mod virtual_pod;

pub use group::GroupHeadroom;

use super::demand::HeadroomDemand;
use super::state::{ClusterState, GroupId, StateNode};
use crate::model::Marks;
use crate::scheduling::{self, ClusterSnapshot, Slot};

pub struct SpareCapacity<'a> {
    /// A copy of the simulated cluster. Scale-down packs evicted pods tightly in its own. Here they
    /// go to the emptiest nodes, as the scheduler will send them, or a drain would use up room that
    /// was counted as spare.
    cluster: ClusterSnapshot<'a>,
    pub groups: Vec<GroupHeadroom<'a>>,
    shortcuts: removal::Shortcuts,
}

impl Clone for SpareCapacity<'_> {
    fn clone(&self) -> Self {
        Self {
            cluster: self.cluster.fork(),
            groups: self.groups.clone(),
            shortcuts: self.shortcuts.clone(),
        }
    }
}

impl<'a> SpareCapacity<'a> {
    /// `new_nodes` gives a group's upcoming and new nodes that pending pods have been placed on.
    pub fn measure(
        state: &ClusterState<'a>,
        demands: &[HeadroomDemand<'a>],
        cluster: &ClusterSnapshot<'a>,
        new_nodes: impl Fn(GroupId) -> Vec<Slot>,
    ) -> Option<Self> {
        if demands.is_empty() {
            return None;
        }
        let mut cluster = cluster.fork();
        let mut groups = Vec::new();
        for demand in demands {
            let mut existing = Vec::new();
            for node in state.members(&state.groups[demand.group]) {
                if let Some(slot) = open_node(node, &mut cluster)
                    && scheduling::admits(cluster.node(slot), &demand.rules).is_ok()
                {
                    existing.push(slot);
                }
            }
            groups.push(GroupHeadroom::measure(
                demand,
                &existing,
                &new_nodes(demand.group),
                &cluster,
            ));
        }
        Some(Self { cluster, groups, shortcuts: removal::Shortcuts::default() })
    }

    pub fn of(&self, group: GroupId) -> Option<&GroupHeadroom<'a>> {
        self.groups.iter().find(|headroom| headroom.group == group)
    }
}

/// Prepares a node that can count as room, and returns its slot. A drain that can still be
/// cancelled counts as cancelled, which is cheaper than a new node. Terminating pods count as gone,
/// so that a rolling update adds no node.
fn open_node(node: &StateNode, cluster: &mut ClusterSnapshot) -> Option<Slot> {
    let slot = node.slot_without_drain()?;
    if node.is_draining() {
        if !node.node.has_reversible_drain() {
            return None;
        }
        cluster.replace_node(slot, node.node.with_marks(&Marks::default()));
    }
    cluster.remove_terminating(slot);
    Some(slot)
}
