//! What one device must meet to be given to a request.

use std::collections::BTreeMap;

use super::{Alternative, DeviceId, Fault, Goal, Grant, Pick, Search};
use crate::model::{Amount, AttributeRelation, DeviceAttribute};

impl<'a> Search<'_, 'a> {
    pub(super) fn is_tainted_for(&self, goal: Goal, id: DeviceId) -> bool {
        let taints = &self.inventory.devices[id].device.taints;
        taints.iter().any(|taint| taint.repels(&goal.alternative.exact.tolerations))
    }

    pub(super) fn selects(
        &self,
        alternative: &Alternative<'a>,
        id: DeviceId,
    ) -> Result<bool, Fault<'a>> {
        let (driver, device) =
            (&self.inventory.pool_of(id).driver, self.inventory.devices[id].device);
        alternative.selects(driver, device, self.steps).map_err(Fault::Selector)
    }

    pub(super) fn grants<'p>(&'p self, picks: &'p [Pick]) -> impl Iterator<Item = &'p Grant> {
        self.earlier.iter().chain(picks.iter().map(|pick| &pick.grant))
    }

    pub(super) fn is_taken(&self, id: DeviceId, picks: &[Pick]) -> bool {
        self.inventory.devices[id].owners > 0
            || self.grants(picks).any(|grant| grant.device == id && grant.share.is_none())
    }

    /// Admin access takes a device that is in use, but not twice for one claim.
    pub(super) fn is_free_for(&self, goal: Goal, id: DeviceId, picks: &[Pick]) -> bool {
        if !goal.alternative.exact.admin_access {
            return !self.is_taken(id, picks);
        }
        !picks
            .iter()
            .any(|it| it.claim == goal.claim && it.grant.device == id && it.grant.share.is_none())
    }

    /// What the request would have of each capacity of a shared device. Nothing if any device has
    /// too little.
    pub(super) fn share_for(
        &self,
        alternative: &Alternative,
        id: DeviceId,
        picks: &[Pick],
    ) -> Option<Vec<Amount>> {
        let (entry, requested) = (&self.inventory.devices[id], &alternative.exact.capacity);
        if !requested.keys().all(|name| entry.device.capacity.contains_key(name)) {
            return None;
        }
        let mut share = Vec::new();
        if requested.is_empty() && !entry.device.allow_multiple_allocations && entry.shares == 0 {
            return Some(share);
        }
        for (position, (name, capacity)) in entry.device.capacity.iter().enumerate() {
            let amount = capacity.consumed_by(requested.get(name).copied())?;
            let others = self.grants(picks).filter(|grant| grant.device == id);
            let others = others.filter_map(|grant| grant.share.as_ref()).chain([&entry.consumed]);
            if amount + others.filter_map(|it| it.get(position)).copied().sum() > capacity.value {
                return None;
            }
            share.push(amount);
        }
        Some(share)
    }

    pub(super) fn has_counters_for(&self, id: DeviceId, drawn: &[DeviceId]) -> bool {
        let entries = &self.inventory.devices;
        let pool = &self.inventory.pools[entries[id].pool];
        let in_use = pool.devices.clone().filter(|&other| {
            entries[other].owners + entries[other].shares > 0
                || self.earlier.iter().any(|grant| grant.device == other)
        });
        let drawn = drawn.iter().copied().filter(|other| pool.devices.contains(other));
        let mut totals: BTreeMap<(&String, &String), Amount> = BTreeMap::new();
        for other in in_use.chain(drawn).chain([id]) {
            for (set, counters) in &entries[other].device.consumes_counters {
                for (counter, amount) in counters {
                    let total = totals.entry((set, counter)).or_default();
                    *total = *total + *amount;
                }
            }
        }
        totals.into_iter().all(|((set, counter), total)| {
            let available = pool.pool.counters.get(set).and_then(|counters| counters.get(counter));
            available.is_some_and(|available| total <= *available)
        })
    }

    pub(super) fn meets_constraints(&self, goal: Goal, id: DeviceId, picks: &[Pick]) -> bool {
        self.claims[goal.claim].spec.constraints.iter().all(|constraint| {
            let covers = |it: &Alternative| constraint.covers(it.request, &it.exact.name);
            let value_of = |id: DeviceId| {
                let device = self.inventory.devices[id].device;
                let value =
                    device.attribute(&self.inventory.pool_of(id).driver, &constraint.attribute);
                value.filter(|value| **value != DeviceAttribute::Unknown)
            };
            if !covers(goal.alternative) {
                return true;
            }
            let Some(value) = value_of(id) else { return false };
            let must_match = constraint.relation == AttributeRelation::Match;
            let mut others =
                picks.iter().filter(|it| it.claim == goal.claim && covers(it.alternative));
            others.all(|other| (value_of(other.grant.device) == Some(value)) == must_match)
        })
    }
}
