//! What the planner and the simulator ask about devices, besides whether a pod fits.

use std::rc::Rc;

use super::catalogue::Catalogue;
use super::claims::Allocation;
use crate::model::{
    ClaimAllocation, DeviceObjects, DevicePool, DeviceUsage, Node, NodeAffinity, Pod, Resources,
    is_accelerator, only_node,
};
use crate::scheduling::{ClusterSnapshot, Slot, Steps};

impl<'a> ClusterSnapshot<'a> {
    /// Of the node's own GPUs and other accelerators.
    pub fn accelerator_usage(&self, slot: Slot) -> DeviceUsage {
        let mut usage = DeviceUsage::default();
        let Some(devices) = &self.devices else { return usage };
        for pool in devices.nodes[slot].pools.clone() {
            if is_accelerator(&devices.inventory.pools[pool].pool.driver) {
                usage.add(devices.inventory.usage(pool));
            }
        }
        usage
    }

    /// Through a claim, or through an extended resource that a class serves.
    pub(in crate::scheduling) fn wants_devices(&self, pod: &Pod) -> bool {
        let is_served = |resource: &String| {
            self.devices.as_ref().is_some_and(|it| it.catalogue.class_serving(resource).is_some())
        };
        !pod.shape.resource_claims.is_empty() || pod.shape.requests.extended.keys().any(is_served)
    }

    /// The fewest devices that the pod's unallocated claims can do with.
    pub fn devices_wanted(&self, pod: &'a Pod) -> u64 {
        self.device_needs(pod).map_or(0, |needs| needs.fewest_devices())
    }

    /// What a placed pod was given for the claims that exist only in the simulation, by its names
    /// for them.
    pub fn simulated_claims(&self, pod: &Pod, slot: Slot) -> Vec<(&'a str, ClaimAllocation)> {
        let Some(devices) = &self.devices else { return Vec::new() };
        let holding = devices.nodes[slot].holdings.iter().rfind(|it| std::ptr::eq(it.pod, pod));
        let describe = |(name, allocation): &(&'a str, Rc<Allocation>)| {
            let given = allocation.grants.iter().map(|grant| devices.inventory.describe(grant));
            let nodes = reach(allocation, self.node(slot));
            (*name, ClaimAllocation { devices: given.collect(), nodes })
        };
        holding.iter().flat_map(|holding| &holding.own).map(describe).collect()
    }
}

/// Where several selectors apply, the node itself stands for them.
fn reach(allocation: &Allocation, node: &Node) -> Option<NodeAffinity> {
    match (allocation.slot, allocation.nodes.as_slice()) {
        (None, []) => None,
        (None, [only]) => Some((*only).clone()),
        _ => Some(only_node(&node.name)),
    }
}

/// How much of each extended resource the classes can give out of these pools.
pub fn served_resources(objects: &DeviceObjects, pools: &[DevicePool]) -> Resources {
    let (catalogue, steps) = (Catalogue::new(objects), Steps::unlimited());
    let mut served = Resources::default();
    for resource in objects.classes.values().filter_map(|class| class.extended_resource.as_ref()) {
        let class = catalogue.class_serving(resource);
        let Some(Ok(spec)) = class.map(|class| catalogue.extended_spec(class, 1, &steps)) else {
            continue;
        };
        let request = &spec.requests[0][0];
        let devices = pools.iter().flat_map(|pool| pool.devices.iter().map(move |it| (pool, it)));
        let matching =
            devices.filter(|(pool, it)| request.evaluate(&pool.driver, it, &steps) == Ok(true));
        served.set(resource, matching.count() as i64);
    }
    served
}
