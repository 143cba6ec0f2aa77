//! Adds a group's new nodes to the layout.

use std::borrow::Cow;

use super::{NewNode, Supply};
use crate::model::Pod;
use crate::plan::scale_up::demand::Demand;
use crate::plan::scale_up::limits::Limits;
use crate::plan::template::Template;
use crate::scheduling::{ClusterSnapshot, FilterFailure, Origin, PreFilterState, Slot};

/// A group's share of one zone.
#[derive(Clone, Copy, Default)]
pub(crate) struct Zone {
    size: u32,
    /// The last of its new nodes.
    newest: Option<Slot>,
}

impl Zone {
    /// One for each of [`zone_choices`].
    pub fn all_of(template: &Template) -> Vec<Self> {
        let size = |zone: Option<usize>| zone.map_or(0, |zone| template.zones[zone].1);
        zone_choices(template).into_iter().map(|zone| Self { size: size(zone), newest: None }).collect()
    }

    pub fn gain(&mut self, slot: Slot) {
        *self = Self { size: self.size + 1, newest: Some(slot) };
    }
}

/// A supply as one packing draws on it.
pub(crate) struct Stock<'m, 'a> {
    pub supply: &'m Supply<'a>,
    pub opened: u32,
    zones: Vec<Zone>,
}

impl<'m, 'a> Stock<'m, 'a> {
    pub fn new(supply: &'m Supply<'a>) -> Self {
        Self { supply, opened: 0, zones: supply.zones.clone() }
    }

    pub fn size(&self) -> u32 {
        self.supply.size + self.opened
    }

    /// Whether a spread rule is sure to keep the pod off all its new nodes, opened or not.
    pub fn is_crowded(&self, query: &PreFilterState<'a>, layout: &ClusterSnapshot<'a>) -> bool {
        self.zones.iter().all(|zone| zone.newest.is_some_and(|slot| layout.is_crowded_around(query, slot)))
    }

    pub fn open_for(&mut self, pod: &'a Pod, layout: &mut ClusterSnapshot<'a>, limits: &mut Limits) -> Option<NewNode> {
        let template = self.has_more(limits).then_some(self.supply.template)?;
        // Providers fill the emptiest zone first.
        let mut zones = zone_choices(template);
        zones.sort_by_key(|zone| self.zones[zone.unwrap_or(0)].size);
        let (slot, zone) =
            zones.into_iter().find_map(|zone| Some((try_new_node(template, zone, pod, layout).ok()?, zone)))?;
        Some(self.count_in(slot, zone, limits))
    }

    pub fn open_in(
        &mut self,
        zone: Option<usize>,
        layout: &mut ClusterSnapshot<'a>,
        limits: &mut Limits,
    ) -> Option<NewNode> {
        self.has_more(limits).then(|| self.count_in(add_new_node(self.supply.template, zone, layout), zone, limits))
    }

    fn has_more(&self, limits: &Limits) -> bool {
        self.opened < self.supply.room && limits.obstacle(self.supply.group).is_none()
    }

    fn count_in(&mut self, slot: Slot, zone: Option<usize>, limits: &mut Limits) -> NewNode {
        limits.take(self.supply.group);
        self.opened += 1;
        self.zones[zone.unwrap_or(0)].gain(slot);
        NewNode { slot, group: self.supply.group, zone }
    }
}

pub(crate) fn zone_choices(template: &Template) -> Vec<Option<usize>> {
    if template.zones.is_empty() { vec![None] } else { (0..template.zones.len()).map(Some).collect() }
}

/// Adds a node if the pod would fit it, and otherwise leaves the layout as it was.
pub(crate) fn try_new_node<'a>(
    template: &'a Template,
    zone: Option<usize>,
    pod: &'a Pod,
    layout: &mut ClusterSnapshot<'a>,
) -> Result<Slot, FilterFailure<'a>> {
    let before = layout.checkpoint();
    let slot = add_new_node(template, zone, layout);
    layout.check(&layout.query(pod), slot).map(|()| slot).inspect_err(|_| layout.roll_back(before))
}

fn add_new_node<'a>(template: &'a Template, zone: Option<usize>, layout: &mut ClusterSnapshot<'a>) -> Slot {
    let node = template.instantiate(layout.node_count(), zone.map(|zone| template.zones[zone].0.as_str()));
    let slot = layout.add_node(Cow::Owned(node), Origin::Imagined);
    template.residents.iter().for_each(|pod| layout.place(pod, slot));
    template.expendable.iter().for_each(|pod| layout.note_expendable(pod, slot));
    slot
}

/// By batch: whether an empty node takes it now, or might once other pods have been placed.
pub(crate) fn could_ever_take<'s: 'a, 'a>(
    template: &'a Template,
    demand: &Demand<'s>,
    layout: &mut ClusterSnapshot<'a>,
) -> Vec<bool> {
    let mut takes = vec![false; demand.batches.len()];
    for zone in zone_choices(template) {
        let before = layout.checkpoint();
        let slot = add_new_node(template, zone, layout);
        for (takes, batch) in takes.iter_mut().zip(&demand.batches).filter(|(takes, _)| !**takes) {
            let answer = layout.check(&layout.query(batch.sample()), slot);
            *takes = matches!(answer, Ok(()) | Err(FilterFailure::Skew { .. } | FilterFailure::Affinity(_)));
        }
        layout.roll_back(before);
    }
    takes
}
