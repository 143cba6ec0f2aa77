//! Every device of the simulated cluster, and how much of it is taken.

use std::ops::Range;

use crate::model::{AllocatedDevice, Amount, Device, DevicePool, DeviceUsage};

/// A position in [`Inventory::devices`].
pub(super) type DeviceId = usize;

#[derive(Clone, Default)]
pub(super) struct Inventory<'a> {
    pub pools: Vec<PoolEntry<'a>>,
    pub devices: Vec<DeviceEntry<'a>>,
}

#[derive(Clone)]
pub(super) struct PoolEntry<'a> {
    pub pool: &'a DevicePool,
    pub devices: Range<DeviceId>,
    pub is_tried_last: bool,
}

#[derive(Clone)]
pub(super) struct DeviceEntry<'a> {
    pub device: &'a Device,
    /// A position in [`Inventory::pools`].
    pub pool: usize,
    /// How many claims have it to themselves. More than one is a fault of the cluster's.
    pub owners: i32,
    pub shares: i32,
    /// By capacity: what the shares have together. Empty until there is one.
    pub consumed: Vec<Amount>,
}

/// A device, or a share of one, that a claim has.
#[derive(Clone)]
pub(super) struct Grant {
    pub device: DeviceId,
    /// By capacity.
    pub share: Option<Vec<Amount>>,
}

impl<'a> Inventory<'a> {
    /// Returns their positions.
    pub fn add(&mut self, pools: &'a [DevicePool]) -> Range<usize> {
        let first_pool = self.pools.len();
        for pool in pools {
            let (position, first) = (self.pools.len(), self.devices.len());
            self.devices.extend(pool.devices.iter().map(|device| DeviceEntry {
                device,
                pool: position,
                owners: 0,
                shares: 0,
                consumed: Vec::new(),
            }));
            let is_tried_last = pool.devices.iter().any(|device| device.has_binding_conditions);
            self.pools.push(PoolEntry { pool, devices: first..self.devices.len(), is_tried_last });
        }
        first_pool..self.pools.len()
    }

    pub fn truncate(&mut self, pools: usize) {
        self.pools.truncate(pools);
        self.devices.truncate(self.pools.last().map_or(0, |pool| pool.devices.end));
    }

    pub fn pool_of(&self, device: DeviceId) -> &'a DevicePool {
        self.pools[self.devices[device].pool].pool
    }

    /// Takes the devices, or with a negative sign gives them back.
    pub fn count(&mut self, grants: &[Grant], sign: i32) {
        for grant in grants {
            let entry = &mut self.devices[grant.device];
            let Some(share) = &grant.share else {
                entry.owners += sign;
                continue;
            };
            entry.shares += sign;
            entry.consumed.resize(share.len(), Amount::ZERO);
            for (total, amount) in entry.consumed.iter_mut().zip(share) {
                *total = if sign > 0 { *total + *amount } else { *total - *amount };
            }
        }
    }

    /// Nothing for a device that the pool no longer has.
    pub fn grant_of(&self, pool: usize, allocated: &AllocatedDevice) -> Option<Grant> {
        let mut ids = self.pools[pool].devices.clone();
        let device = ids.find(|id| self.devices[*id].device.name == allocated.device)?;
        let names = self.devices[device].device.capacity.keys();
        let share = allocated
            .share
            .as_ref()
            .map(|share| names.map(|name| share.get(name).copied().unwrap_or_default()).collect());
        Some(Grant { device, share })
    }

    pub fn describe(&self, grant: &Grant) -> AllocatedDevice {
        let (pool, device) = (self.pool_of(grant.device), self.devices[grant.device].device);
        let named =
            |share: &Vec<Amount>| device.capacity.keys().cloned().zip(share.clone()).collect();
        AllocatedDevice {
            driver: pool.driver.clone(),
            pool: pool.name.clone(),
            device: device.name.clone(),
            share: grant.share.as_ref().map(named),
        }
    }

    pub fn usage(&self, pool: usize) -> DeviceUsage {
        let PoolEntry { pool, devices, .. } = &self.pools[pool];
        pool.usage(|position| {
            let entry = &self.devices[devices.start + position];
            let consumed = entry.consumed.iter().zip(entry.device.capacity.values());
            let shares = consumed.map(|(amount, capacity)| amount.share_of(capacity.value));
            if entry.owners > 0 { 1.0 } else { shares.fold(0.0, f64::max) }
        })
    }
}
