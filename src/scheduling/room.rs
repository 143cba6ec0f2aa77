//! Resource arithmetic on one node.

use super::FilterFailure;
use crate::model::{CPU, EPHEMERAL_STORAGE, MEMORY, Node, PODS, Pod, Resources, quantity};

const NAMES: [&str; 4] = [CPU, MEMORY, EPHEMERAL_STORAGE, PODS];

/// The four resources that every node has. Negative when a node is overcommitted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Room([i64; 4]);

impl Room {
    pub const NONE: Self = Self([i64::MIN; 4]);
    pub const BOUNDLESS: Self = Self([i64::MAX; 4]);

    pub fn offered_by(node: &Node) -> Self {
        // Just under the ceiling, so that a request that was cut to it fits nowhere.
        Self(NAMES.map(|name| node.allocatable.get(name).min(quantity::CEILING - 1)))
    }

    pub fn needed_by(pod: &Pod) -> Self {
        let requests = &pod.shape.requests;
        Self([requests.milli_cpu, requests.memory, requests.ephemeral_storage, 1])
    }

    pub fn adjust(&mut self, other: &Self, sign: i64) {
        for (amount, change) in self.0.iter_mut().zip(other.0) {
            *amount = amount.wrapping_add(change.wrapping_mul(sign));
        }
    }

    /// With no pod slot left, its other resources are of no use.
    pub fn usable(self) -> Self {
        let [.., pods] = self.0;
        if pods > 0 { self } else { Self::NONE }
    }

    /// The larger of each resource.
    pub fn max(self, other: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i].max(other.0[i])))
    }

    /// The smaller of each resource.
    pub fn min(self, other: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i].min(other.0[i])))
    }

    /// How many times the demand fits, with the fraction.
    pub fn times(&self, demand: &Self) -> f64 {
        let needed = self.0.iter().zip(demand.0).filter(|(_, needed)| *needed > 0);
        needed.map(|(free, needed)| *free as f64 / needed as f64).fold(f64::MAX, f64::min)
    }

    /// Its share of the CPU plus its share of the memory.
    pub(super) fn share_of(&self, allocatable: &Resources) -> f64 {
        let [milli_cpu, memory, ..] = self.0;
        milli_cpu as f64 / allocatable.milli_cpu.max(1) as f64
            + memory as f64 / allocatable.memory.max(1) as f64
    }

    pub fn covers(&self, demand: &Self) -> bool {
        self.first_lack(demand).is_none()
    }

    pub fn check(&self, demand: &Self) -> Result<(), FilterFailure<'static>> {
        match self.first_lack(demand) {
            Some(i) => Err(FilterFailure::Insufficient {
                resource: NAMES[i],
                requested: demand.0[i],
                free: self.0[i],
            }),
            None => Ok(()),
        }
    }

    fn first_lack(&self, demand: &Self) -> Option<usize> {
        (0..NAMES.len()).find(|&i| demand.0[i] > self.0[i] && demand.0[i] > 0)
    }
}

pub(super) fn free(node: &Node, present: &[&Pod], resource: &str) -> i64 {
    let offered = node.allocatable.get(resource).min(quantity::CEILING - 1);
    present.iter().fold(offered, |free, pod| free.saturating_sub(need(pod, resource)))
}

pub(super) fn need(pod: &Pod, resource: &str) -> i64 {
    if resource == PODS { 1 } else { pod.shape.requests.get(resource) }
}
