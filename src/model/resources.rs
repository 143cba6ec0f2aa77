//! Amounts of CPU, memory and the rest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{is_default, quantity};

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
pub const PODS: &str = "pods";
const WHOLE_GPUS: [&str; 6] = [
    "nvidia.com/gpu",
    "amd.com/gpu",
    "habana.ai/gaudi",
    "gpu.intel.com/xe",
    "gpu.intel.com/i915",
    "microsoft.com/directx",
];
/// Partitions of a GPU, such as `nvidia.com/mig-1g.10gb` and `amd.com/cpx_nps4`.
const GPU_PARTITION_PREFIXES: [&str; 5] =
    ["nvidia.com/mig-", "amd.com/spx_", "amd.com/dpx_", "amd.com/qpx_", "amd.com/cpx_"];

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Resources {
    pub milli_cpu: i64,
    pub memory: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub ephemeral_storage: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub pods: i64,
    /// Never holds a zero.
    #[serde(skip_serializing_if = "is_default")]
    pub extended: BTreeMap<String, i64>,
}

impl Resources {
    pub fn get(&self, name: &str) -> i64 {
        match name {
            CPU => self.milli_cpu,
            MEMORY => self.memory,
            EPHEMERAL_STORAGE => self.ephemeral_storage,
            PODS => self.pods,
            _ => self.extended.get(name).copied().unwrap_or(0),
        }
    }

    pub fn set(&mut self, name: &str, amount: i64) {
        let amount = amount.clamp(0, quantity::CEILING);
        match name {
            CPU => self.milli_cpu = amount,
            MEMORY => self.memory = amount,
            EPHEMERAL_STORAGE => self.ephemeral_storage = amount,
            PODS => self.pods = amount,
            _ if amount == 0 => drop(self.extended.remove(name)),
            _ => drop(self.extended.insert(name.to_owned(), amount)),
        }
    }

    /// Sets a resource from a Kubernetes quantity.
    pub fn set_quantity(&mut self, name: &str, text: &str) -> Result<(), String> {
        let amount = if name == CPU { quantity::parse_millis(text) } else { quantity::parse(text) };
        self.set(name, amount?);
        Ok(())
    }

    /// Every resource above zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        [
            (CPU, self.milli_cpu),
            (MEMORY, self.memory),
            (EPHEMERAL_STORAGE, self.ephemeral_storage),
            (PODS, self.pods),
        ]
        .into_iter()
        .chain(self.extended.iter().map(|(name, amount)| (name.as_str(), *amount)))
        .filter(|(_, amount)| *amount > 0)
    }

    pub fn add(&mut self, other: &Self) {
        for (name, amount) in other.iter() {
            self.set(name, self.get(name).saturating_add(amount));
        }
    }

    /// Stops at zero.
    pub fn subtract(&mut self, other: &Self) {
        for (name, amount) in other.iter() {
            self.set(name, self.get(name).saturating_sub(amount));
        }
    }

    /// Takes the larger of the two for each resource.
    pub fn raise_to(&mut self, other: &Self) {
        for (name, amount) in other.iter() {
            self.set(name, self.get(name).max(amount));
        }
    }

    /// How many pods with these requests fit in these resources, one pod slot each.
    pub fn holds(&self, requests: &Self) -> u32 {
        let pods =
            requests.iter().map(|(name, size)| self.get(name) / size).fold(self.pods, i64::min);
        pods.try_into().unwrap_or(u32::MAX)
    }

    /// How much of a node these requests fill, summed over the resources.
    pub fn share_of(&self, allocatable: &Self) -> f64 {
        self.iter().map(|(name, amount)| amount as f64 / allocatable.get(name).max(1) as f64).sum()
    }

    /// Every resource that stands for a GPU or a part of one.
    pub fn gpus(&self) -> impl Iterator<Item = (&str, i64)> {
        self.extended
            .iter()
            .map(|(name, amount)| (name.as_str(), *amount))
            .filter(|(name, _)| is_gpu(name))
    }

    /// The resource that best counts GPUs: whole ones if there are any.
    pub fn gpu(&self) -> Option<(&str, i64)> {
        self.gpus().min_by_key(|(name, _)| !WHOLE_GPUS.contains(name))
    }
}

fn is_gpu(resource: &str) -> bool {
    let name = resource.rsplit('/').next().unwrap_or_default();
    WHOLE_GPUS.contains(&resource)
        || GPU_PARTITION_PREFIXES.iter().any(|prefix| resource.starts_with(prefix))
        || name.contains("gpu")
}
