//! Spare capacity, counted in virtual pods that the scheduler's filters admit. Scale-up fills it,
//! and scale-down keeps it.
//!
//! Free cores alone would not do: twenty nodes with a little left on each have no room for any pod.

mod group;
mod virtual_pod;

pub use group::GroupHeadroom;

use super::demand::HeadroomDemand;
use super::state::{ClusterState, GroupId, StateNode};
use crate::model::{Marks, NodeCause, Pod, Resources, Role, Why};
use crate::scheduling::{self, ClusterSnapshot, Slot};

pub struct SpareCapacity<'a> {
    /// A copy of the simulated cluster. Scale-down packs evicted pods tightly in its own. Here they
    /// go to the emptiest nodes, as the scheduler will send them, or a drain would use up room that
    /// was counted as spare.
    cluster: ClusterSnapshot<'a>,
    pub groups: Vec<GroupHeadroom<'a>>,
}

impl Clone for SpareCapacity<'_> {
    fn clone(&self) -> Self {
        Self { cluster: self.cluster.fork(), groups: self.groups.clone() }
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
        Some(Self { cluster, groups })
    }

    pub fn of(&self, group: GroupId) -> Option<&GroupHeadroom<'a>> {
        self.groups.iter().find(|headroom| headroom.group == group)
    }

    /// Counts a ready node out and its pods in, unless some group would then lack headroom that
    /// `is_kept` asks for. `moved` is where scale-down has placed the pods.
    pub fn remove_node(
        &mut self,
        state: &ClusterState,
        (group, slot): (GroupId, Slot),
        moved: &[(&'a Pod, Slot)],
        is_kept: impl Fn(GroupId) -> bool,
    ) -> Result<(), Why> {
        let checkpoint = self.cluster.checkpoint();
        let before: Vec<(u32, Resources)> =
            self.groups.iter().map(|it| (it.shortfall(), it.used.clone())).collect();
        let changed = self.move_pods(state, group, slot, moved);
        let is_hurt = |i: &usize| {
            self.groups[*i].shortfall() > before[*i].0 && is_kept(self.groups[*i].group)
        };
        let Some(hurt) = (0..self.groups.len()).find(is_hurt) else { return Ok(()) };

        self.cluster.roll_back(checkpoint);
        for (i, slot) in changed {
            self.groups[i].recount(slot, &self.cluster);
        }
        for (headroom, (_, used)) in self.groups.iter_mut().zip(before) {
            headroom.used = used;
        }
        let hurt = &self.groups[hurt];
        Err(NodeCause::Headroom {
            group: state.groups[hurt.group].id().to_owned(),
            headroom: hurt.describe(),
        }
        .into())
    }

    /// Returns the nodes whose room has changed, each with the position of its group.
    fn move_pods(
        &mut self,
        state: &ClusterState,
        group: GroupId,
        slot: Slot,
        moved: &[(&'a Pod, Slot)],
    ) -> Vec<(usize, Slot)> {
        let mut changed = Vec::new();
        let mut pods = self.cluster.clear(slot);
        pods.retain(|pod| pod.shape.role == Role::Workload);
        // Asked first, as a pod may repel its own copy once that is placed.
        let attracted: Vec<Vec<bool>> = self
            .groups
            .iter()
            .map(|other| {
                moved
                    .iter()
                    .map(|(pod, _)| other.group != group && other.attracts(pod, &self.cluster))
                    .collect()
            })
            .collect();
        let mut is_left_lean = false;
        if let Some(i) = self.groups.iter().position(|headroom| headroom.group == group) {
            let own = &mut self.groups[i];
            // Its pods are taken to stay in the group, whose spare room attracts them.
            if own.covers(slot) {
                own.count_out(slot, &pods);
                changed.push((i, slot));
                for pod in pods {
                    changed.extend(own.take_in(pod, &mut self.cluster).map(|slot| (i, slot)));
                }
            }
            is_left_lean = !own.has_a_node_over();
        }

        let price = |group: GroupId| state.groups[group].settings.hourly_price;
        for (i, other) in
            self.groups.iter_mut().enumerate().filter(|(_, other)| other.group != group)
        {
            // The scheduler favours spare room over the nodes that scale-down chose. That is let
            // pass only where the node that replaces the room costs no more, and this group will
            // not be the next to add one.
            let costs_more =
                price(other.group).zip(price(group)).is_some_and(|(other, own)| other > own);
            for (&(pod, destination), &is_attracted) in moved.iter().zip(&attracted[i]) {
                if other.covers(destination) || ((costs_more || is_left_lean) && is_attracted) {
                    changed.extend(other.take_in(pod, &mut self.cluster).map(|slot| (i, slot)));
                }
            }
        }
        changed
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
