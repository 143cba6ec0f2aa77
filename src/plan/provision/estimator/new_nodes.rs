//! Adds one group's new nodes to the simulated cluster during one packing.

use super::GroupOption;
use super::group_option::Zone;
use crate::model::Pod;
use crate::plan::provision::{Limits, NewNode};
use crate::scheduling::{ClusterSnapshot, PreFilterState, Slot};

pub(super) struct NewNodes<'r, 'a> {
    pub group: &'r GroupOption<'a>,
    added: u32,
    zones: Vec<Zone>,
}

impl<'r, 'a> NewNodes<'r, 'a> {
    pub fn of(group: &'r GroupOption<'a>) -> Self {
        Self { group, added: 0, zones: group.zones.clone() }
    }

    pub fn group_size(&self) -> u32 {
        self.group.size + self.added
    }

    pub fn has_room(&self) -> bool {
        self.added < self.group.room
    }

    /// Whether a spread rule is sure to keep the pod off all its new nodes, added or not.
    pub fn is_crowded(&self, state: &PreFilterState<'a>, cluster: &ClusterSnapshot<'a>) -> bool {
        self.zones
            .iter()
            .all(|zone| zone.newest.is_some_and(|slot| cluster.is_crowded_around(state, slot)))
    }

    /// Adds a node that the pod fits, if the group may.
    pub fn add_for(
        &mut self,
        pod: &'a Pod,
        limits: &mut Limits,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Option<NewNode> {
        if !self.may_add(limits) {
            return None;
        }
        // Providers fill the emptiest zone first.
        let mut zones = self.group.template.zone_choices();
        zones.sort_by_key(|zone| self.zones[zone.unwrap_or(0)].size);
        for zone in zones {
            if let Ok(slot) = self.group.template.add_node_for(pod, zone, cluster) {
                return Some(self.count_in(slot, zone, limits));
            }
        }
        None
    }

    /// Adds a node in this zone, if the group may.
    pub fn add_in(
        &mut self,
        zone: Option<usize>,
        limits: &mut Limits,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Option<NewNode> {
        if !self.may_add(limits) {
            return None;
        }
        Some(self.count_in(self.group.template.add_node(zone, cluster), zone, limits))
    }

    pub fn may_add(&self, limits: &Limits) -> bool {
        self.has_room() && limits.exceeded(self.group.group).is_none()
    }

    fn count_in(&mut self, slot: Slot, zone: Option<usize>, limits: &mut Limits) -> NewNode {
        limits.take(self.group.group);
        self.added += 1;
        self.zones[zone.unwrap_or(0)].gain(slot);
        NewNode { slot, group: self.group.group, zone }
    }
}
