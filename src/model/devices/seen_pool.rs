//! A node's pool as the group's next node will have it, in a form short enough to store.
//!
//! Devices differ in few ways, so each property is stored as its distinct values, and each device's
//! position among them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Amounts, Counters, Device, DeviceAttribute, DevicePool, DeviceSpec};
use crate::model::is_default;

/// Endings of the names of attributes that stand for one piece of hardware.
const IDENTITIES: [&str; 7] = ["uuid", "guid", "serial", "serialnumber", "mac", "ipv4", "ipv6"];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SeenPool {
    pub driver: String,
    count: u32,
    #[serde(skip_serializing_if = "is_default")]
    attributes: BTreeMap<String, Column<Option<DeviceAttribute>>>,
    /// The devices without their attributes and counters.
    kinds: Column<Device>,
    /// The counter sets that each device draws on.
    #[serde(skip_serializing_if = "is_default")]
    counter_sets: Column<Vec<String>>,
    /// What it draws on each of them.
    #[serde(skip_serializing_if = "is_default")]
    draws: Column<Vec<Amounts>>,
    #[serde(skip_serializing_if = "is_default")]
    counters: Counters,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Column<T> {
    /// Empty if every device has the default.
    values: Vec<T>,
    /// By device: a position in `values`. Empty if there is only one value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    each: Vec<usize>,
}

impl<T: Clone + Default + PartialEq> Column<T> {
    fn of(cells: impl Iterator<Item = T>) -> Self {
        let mut column = Self::default();
        for cell in cells {
            let known = column.values.iter().position(|value| *value == cell);
            column.each.push(known.unwrap_or(column.values.len()));
            column.values.extend(known.is_none().then_some(cell));
        }
        if column.values.len() == 1 {
            column.each.clear();
            column.values.retain(|value| !is_default(value));
        }
        column
    }

    fn get(&self, device: usize) -> T {
        self.values.get(self.each.get(device).copied().unwrap_or(0)).cloned().unwrap_or_default()
    }
}

impl SeenPool {
    /// Leaves out what belongs to this node alone: names, taints and serial numbers.
    pub fn of(pool: &DevicePool) -> Self {
        let all = &pool.devices[..pool.devices.len().min(DeviceSpec::MOST_DEVICES as usize)];
        let names: BTreeSet<&String> = all.iter().flat_map(|it| it.attributes.keys()).collect();
        let column = |name: &String| {
            let mut column = Column::of(all.iter().map(|it| it.attributes.get(name).cloned()));
            if IDENTITIES.iter().any(|ending| name.to_ascii_lowercase().ends_with(ending)) {
                hide_identities(&mut column.values);
            }
            (name.clone(), column)
        };
        let kind = |device: &Device| Device {
            capacity: device.capacity.clone(),
            allow_multiple_allocations: device.allow_multiple_allocations,
            has_binding_conditions: device.has_binding_conditions,
            ..Device::default()
        };
        let counters = || all.iter().map(|device| &device.consumes_counters);
        Self {
            driver: pool.driver.clone(),
            count: all.len() as u32,
            attributes: names.into_iter().map(column).collect(),
            kinds: Column::of(all.iter().map(kind)),
            counter_sets: Column::of(counters().map(|sets| sets.keys().cloned().collect())),
            draws: Column::of(counters().map(|sets| sets.values().cloned().collect())),
            counters: pool.counters.clone(),
        }
    }

    pub fn to_pool(&self) -> DevicePool {
        let device = |position: usize| {
            let attributes = self.attributes.iter();
            let sets = self.counter_sets.get(position).into_iter();
            Device {
                attributes: attributes
                    .filter_map(|(name, column)| Some((name.clone(), column.get(position)?)))
                    .collect(),
                consumes_counters: sets.zip(self.draws.get(position)).collect(),
                ..self.kinds.get(position)
            }
        };
        DevicePool {
            driver: self.driver.clone(),
            devices: (0..self.count.min(DeviceSpec::MOST_DEVICES) as usize).map(device).collect(),
            counters: self.counters.clone(),
            ..DevicePool::default()
        }
    }
}

/// A pod that asks for one serial number must buy no node. Devices that had the same value still
/// do, as constraints go by that.
fn hide_identities(values: &mut [Option<DeviceAttribute>]) {
    for (serial, value) in values.iter_mut().enumerate() {
        if let Some(DeviceAttribute::String(text)) = value {
            *text = format!("?{serial}");
        }
    }
}
