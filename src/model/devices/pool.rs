//! Devices, in the pools that their ResourceSlices make up.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Amount;
use crate::model::{NodeAffinity, Taint, is_default};

/// Words in the names of drivers whose devices are what a node is bought for.
const ACCELERATORS: [&str; 8] =
    ["gpu", "tpu", "npu", "neuron", "gaudi", "habana", "fpga", "accelerator"];

pub type Amounts = BTreeMap<String, Amount>;
/// By counter set, then counter.
pub type Counters = BTreeMap<String, Amounts>;

/// The newest generation of a pool.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DevicePool {
    pub driver: String,
    pub name: String,
    /// In the order in which the scheduler tries them.
    pub devices: Vec<Device>,
    #[serde(skip_serializing_if = "is_default")]
    pub counters: Counters,
    /// With one, none of its devices can be allocated.
    #[serde(skip_serializing_if = "is_default")]
    pub fault: Option<PoolFault>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PoolFault {
    /// Its driver is still publishing its slices.
    Incomplete,
    Invalid(String),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Device {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// A name without a domain is in the driver's.
    #[serde(skip_serializing_if = "is_default")]
    pub attributes: BTreeMap<String, DeviceAttribute>,
    #[serde(skip_serializing_if = "is_default")]
    pub capacity: BTreeMap<String, DeviceCapacity>,
    #[serde(skip_serializing_if = "is_default")]
    pub consumes_counters: Counters,
    /// Only those that keep claims away.
    #[serde(skip_serializing_if = "is_default")]
    pub taints: Vec<Taint>,
    #[serde(skip_serializing_if = "is_default")]
    pub allow_multiple_allocations: bool,
    /// The scheduler tries its pool last.
    #[serde(skip_serializing_if = "is_default")]
    pub has_binding_conditions: bool,
    /// In a network pool: the nodes that reach it, if not all do.
    #[serde(skip_serializing_if = "is_default")]
    pub nodes: Option<NodeAffinity>,
    /// In a network pool: a claim on it can be used only on the node that it was allocated for.
    #[serde(skip_serializing_if = "is_default")]
    pub binds_to_node: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DeviceAttribute {
    Int(i64),
    Bool(bool),
    String(String),
    Version(String),
    /// A list, or a type that was added after this release.
    Unknown,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceCapacity {
    pub value: Amount,
    #[serde(skip_serializing_if = "is_default")]
    pub policy: Option<Box<RequestPolicy>>,
}

/// Which amounts of a shared device's capacity a claim may have.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RequestPolicy {
    #[serde(skip_serializing_if = "is_default")]
    pub default: Option<Amount>,
    /// In ascending order.
    #[serde(skip_serializing_if = "is_default")]
    pub valid_values: Vec<Amount>,
    #[serde(skip_serializing_if = "is_default")]
    pub min: Option<Amount>,
    #[serde(skip_serializing_if = "is_default")]
    pub max: Option<Amount>,
    #[serde(skip_serializing_if = "is_default")]
    pub step: Option<Amount>,
}

/// How many whole devices are in use, and how many there are. Partitions count as parts of one.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct DeviceUsage {
    pub used: f64,
    pub total: f64,
}

impl DeviceUsage {
    pub fn add(&mut self, other: Self) {
        self.used += other.used;
        self.total += other.total;
    }

    pub fn share(self) -> Option<f64> {
        (self.total > 0.0).then(|| self.used / self.total)
    }
}

pub fn is_accelerator(driver: &str) -> bool {
    driver.split(['.', '-']).any(|word| ACCELERATORS.contains(&word) || word.contains("gpu"))
}

impl DevicePool {
    pub fn is_usable(&self) -> bool {
        self.fault.is_none() && !self.devices.is_empty()
    }

    /// `share` tells how much of the device at a position is in use, from 0 to 1.
    pub fn usage(&self, share: impl Fn(usize) -> f64) -> DeviceUsage {
        let mut usage = DeviceUsage::default();
        let mut partitions: Vec<&Device> = Vec::new();
        for (position, device) in self.devices.iter().enumerate() {
            if device.consumes_counters.is_empty() {
                usage.add(DeviceUsage { used: share(position), total: 1.0 });
            } else if share(position) > 0.0 {
                partitions.push(device);
            }
        }
        for (set, counters) in &self.counters {
            let shares = counters.iter().map(|(counter, all)| {
                let drawn = partitions.iter().map(|device| device.draws(set, counter));
                drawn.sum::<Amount>().share_of(*all)
            });
            usage.add(DeviceUsage { used: shares.fold(0.0, f64::max), total: 1.0 });
        }
        usage
    }
}

impl Device {
    /// `name` has its domain.
    pub fn attribute(&self, driver: &str, name: &str) -> Option<&DeviceAttribute> {
        let in_drivers_domain =
            || self.attributes.get(name.strip_prefix(driver)?.strip_prefix('/')?);
        self.attributes.get(name).or_else(in_drivers_domain)
    }

    pub fn draws(&self, set: &str, counter: &str) -> Amount {
        let counters = self.consumes_counters.get(set);
        counters.and_then(|counters| counters.get(counter)).copied().unwrap_or_default()
    }
}

impl DeviceCapacity {
    /// What a claim that asks for so much would use up. Nothing if the policy forbids it.
    pub fn consumed_by(&self, requested: Option<Amount>) -> Option<Amount> {
        let Some(policy) = &self.policy else { return Some(requested.unwrap_or(self.value)) };
        let Some(requested) = requested else { return Some(policy.default.unwrap_or(self.value)) };
        if !policy.valid_values.is_empty() {
            return policy.valid_values.iter().copied().find(|valid| *valid >= requested);
        }
        let min = policy.min.unwrap_or_default();
        let mut amount = requested.max(min);
        // The scheduler counts steps in whole units.
        if let Some(step) = policy.step.map(Amount::rounded_up).filter(|step| *step > 0) {
            let short = (min.rounded_up() - amount.rounded_up()).rem_euclid(step);
            amount = Amount::whole(amount.rounded_up() + short);
        }
        policy.max.is_none_or(|max| amount <= max).then_some(amount)
    }
}

impl fmt::Display for PoolFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Incomplete => f.write_str("lacks some of its ResourceSlices"),
            Self::Invalid(cause) => write!(f, "is invalid: {cause}"),
        }
    }
}
