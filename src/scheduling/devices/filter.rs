//! Whether a node can give a pod its devices.

use std::borrow::Cow;

use super::Devices;
use super::catalogue::Spec;
use super::cel::SelectorError;
use super::claims::Allocation;
use super::failure::{DeviceFailure, Fault};
use super::inventory::{DeviceId, Grant};
use super::needs::{DeviceNeeds, OpenClaim};
use super::search::{Pick, Search};
use crate::model::{DevicePool, Node};
use crate::scheduling::{Slot, Steps};

impl<'a> Devices<'a> {
    pub fn check(
        &self,
        needs: &DeviceNeeds<'a>,
        node: &Node,
        slot: Slot,
        steps: &Steps,
    ) -> Result<(), DeviceFailure<'a>> {
        if let Some(claim) =
            needs.allocated.iter().find(|it| !it.allocation.is_reached_by(node, slot))
        {
            return Err(Fault::AllocatedElsewhere.of(claim.name));
        }
        let claims = self.open_claims(needs, node, slot, steps)?;
        self.search(&claims, node, slot, &[], steps).map(drop)
    }

    /// How many copies of a pod that passes [`Self::check`] get devices, up to `most`.
    pub fn count_fitting(
        &self,
        mut needs: DeviceNeeds<'a>,
        node: &Node,
        slot: Slot,
        most: u32,
        steps: &Steps,
    ) -> u32 {
        let mut taken: Vec<Grant> = Vec::new();
        for count in 0..most {
            let Ok(allocations) = self.allocate(&needs, node, slot, &taken, steps) else {
                return count;
            };
            if allocations.is_empty() {
                break;
            }
            taken.extend(allocations.into_iter().flat_map(|(_, allocation)| allocation.grants));
            needs.open.retain(|claim| claim.id.is_none());
        }
        most
    }

    /// The scheduler gives up on a pod when a selector fails on any node that it tries, however
    /// well the pod fits another. `would_try` is asked about the nodes where one does.
    pub fn check_selectors(
        &self,
        needs: &DeviceNeeds<'a>,
        would_try: impl Fn(Slot) -> bool,
        steps: &Steps,
    ) -> Result<(), DeviceFailure<'a>> {
        for claim in &needs.open {
            let failing =
                claim.spec.failing_pools.get_or_init(|| self.failing_pools(&claim.spec, steps));
            let Some((_, error)) = failing.first() else { continue };
            steps.take(self.nodes.len() as u64 / 8);
            let has_failing = |slot: &Slot| {
                let is_failing = |pool| failing.binary_search_by_key(&pool, |it| it.0).is_ok();
                self.pools_near(*slot).any(is_failing)
            };
            if (0..self.nodes.len()).filter(has_failing).any(&would_try) {
                return Err(Fault::Selector(error.clone()).of(claim.name));
            }
        }
        Ok(())
    }

    /// Whether a node that refuses a pod's own claims does so until some pod is taken off it.
    pub fn are_all_local(&self) -> bool {
        self.network_pools == 0
    }

    pub(super) fn reaches_pools(&self, slot: Slot) -> bool {
        self.pools_near(slot).next().is_some()
    }

    /// Devices for each claim that has none.
    pub(super) fn allocate(
        &self,
        needs: &DeviceNeeds<'a>,
        node: &Node,
        slot: Slot,
        earlier: &[Grant],
        steps: &Steps,
    ) -> Result<Vec<(OpenClaim<'a>, Allocation<'a>)>, DeviceFailure<'a>> {
        let claims = self.open_claims(needs, node, slot, steps)?;
        let mut allocations: Vec<_> =
            claims.iter().map(|claim| (claim.clone(), Allocation::default())).collect();
        for (claim, grant, is_admin) in self.search(&claims, node, slot, earlier, steps)? {
            let (entry, allocation) =
                (&self.inventory.devices[grant.device], &mut allocations[claim].1);
            if entry.pool >= self.network_pools || entry.device.binds_to_node {
                allocation.slot = Some(slot);
            }
            allocation.nodes.extend(&entry.device.nodes);
            allocation.grants.extend((!is_admin).then_some(grant));
        }
        Ok(allocations)
    }

    fn open_claims<'n>(
        &self,
        needs: &'n DeviceNeeds<'a>,
        node: &Node,
        slot: Slot,
        steps: &Steps,
    ) -> Result<Cow<'n, [OpenClaim<'a>]>, DeviceFailure<'a>> {
        let extended = self.extended_claims(needs, node, slot, steps)?;
        Ok(if extended.is_empty() {
            Cow::Borrowed(&needs.open)
        } else {
            Cow::Owned([&needs.open[..], &extended].concat())
        })
    }

    /// Each device with the position of its claim, and whether it is for admin access.
    fn search(
        &self,
        claims: &[OpenClaim<'a>],
        node: &Node,
        slot: Slot,
        earlier: &[Grant],
        steps: &Steps,
    ) -> Result<Vec<(usize, Grant, bool)>, DeviceFailure<'a>> {
        if claims.is_empty() {
            return Ok(Vec::new());
        }
        let (devices, broken_pool) = self.devices_reached_by(node, slot, steps);
        let inventory = &self.inventory;
        let picks =
            Search { inventory, devices: &devices, broken_pool, earlier, claims, steps }.run()?;
        let plain = |pick: Pick| (pick.claim, pick.grant, pick.alternative.exact.admin_access);
        Ok(picks.into_iter().map(plain).collect())
    }

    fn pools_near(&self, slot: Slot) -> impl Iterator<Item = usize> {
        (0..self.network_pools).chain(self.nodes[slot].pools.clone())
    }

    /// The usable devices in the scheduler's order, and a pool whose devices are not usable.
    fn devices_reached_by(
        &self,
        node: &Node,
        slot: Slot,
        steps: &Steps,
    ) -> (Vec<DeviceId>, Option<&'a DevicePool>) {
        let (mut devices, mut broken_pool, mut pools) = (Vec::new(), None, 0);
        for position in self.pools_near(slot) {
            let (entry, before) = (&self.inventory.pools[position], devices.len());
            let is_local = position >= self.network_pools;
            if is_local {
                devices.extend(entry.devices.clone());
            } else {
                steps.take(entry.devices.len() as u64 / 4);
                devices.extend(entry.devices.clone().filter(|id| {
                    let nodes = self.inventory.devices[*id].device.nodes.as_ref();
                    nodes.is_none_or(|nodes| nodes.matches(&node.name, &node.labels))
                }));
            }
            if entry.pool.fault.is_some() && (is_local || devices.len() > before) {
                broken_pool = Some(entry.pool);
                devices.truncate(before);
            }
            pools += usize::from(devices.len() > before);
        }
        if pools > 1 {
            devices.sort_by_key(|id| {
                let entry = &self.inventory.pools[self.inventory.devices[*id].pool];
                (entry.is_tried_last, &entry.pool.driver, &entry.pool.name)
            });
        }
        (devices, broken_pool)
    }

    fn failing_pools(&self, spec: &Spec<'a>, steps: &Steps) -> Vec<(usize, SelectorError)> {
        let mut failing = Vec::new();
        for (position, entry) in self.inventory.pools[..self.real_pools].iter().enumerate() {
            let pool = entry.pool;
            steps.take(pool.devices.len() as u64);
            let error = spec.requests.iter().flatten().find_map(|alternative| {
                let mut devices = pool.devices.iter().filter(|_| pool.is_usable());
                devices.find_map(|device| alternative.evaluate(&pool.driver, device, steps).err())
            });
            failing.extend(error.map(|error| (position, error)));
        }
        failing
    }
}
