//! ResourceSlices and DeviceTaintRules, and the pools that they make up.

use std::collections::{BTreeMap, BTreeSet};

use super::{Metadata, NodeSelector, Quantity, non_empty, or_default};
use crate::model::{
    self, Amount, Counters, DeviceAttribute, DeviceCapacity, DeviceObjects, DevicePool,
    DriverTaint, Effect, NodeAffinity, PoolFault, RequestPolicy, only_node,
};

messages! {
    pub struct ResourceSlice {
        metadata: Metadata = [message, required, tag = "1"],
        spec: SliceSpec = [message, required, tag = "2"],
    }

    struct SliceSpec {
        driver: String = [string, tag = "1"],
        pool: Pool = [message, required, tag = "2"],
        node_name: String = [string, tag = "3"],
        node_selector: Option<NodeSelector> = [message, optional, tag = "4"],
        all_nodes: bool = [bool, tag = "5"],
        #[serde(deserialize_with = "or_default")]
        devices: Vec<Device> = [message, repeated, tag = "6"],
        shared_counters: Vec<CounterSet> = [message, repeated, tag = "8"],
    }

    struct Pool {
        name: String = [string, tag = "1"],
        generation: i64 = [int64, tag = "2"],
        resource_slice_count: i64 = [int64, tag = "3"],
    }

    struct Device {
        name: String = [string, tag = "1"],
        attributes: BTreeMap<String, Attribute> = [btree_map = "string, message", tag = "2"],
        capacity: BTreeMap<String, Capacity> = [btree_map = "string, message", tag = "3"],
        consumes_counters: Vec<CounterSet> = [message, repeated, tag = "4"],
        node_name: String = [string, tag = "5"],
        node_selector: Option<NodeSelector> = [message, optional, tag = "6"],
        all_nodes: bool = [bool, tag = "7"],
        taints: Vec<Taint> = [message, repeated, tag = "8"],
        binds_to_node: bool = [bool, tag = "9"],
        binding_conditions: Vec<String> = [string, repeated, tag = "10"],
        allow_multiple_allocations: bool = [bool, tag = "12"],
    }

    struct Attribute {
        int: Option<i64> = [int64, optional, tag = "2"],
        bool: Option<bool> = [bool, optional, tag = "3"],
        string: Option<String> = [string, optional, tag = "4"],
        version: Option<String> = [string, optional, tag = "5"],
    }

    struct Capacity {
        value: Quantity = [message, required, tag = "1"],
        request_policy: Option<Policy> = [message, optional, tag = "2"],
    }

    struct Policy {
        #[serde(rename = "default")]
        usual: Option<Quantity> = [message, optional, tag = "1"],
        valid_values: Vec<Quantity> = [message, repeated, tag = "3"],
        valid_range: ValidRange = [message, required, tag = "4"],
    }

    struct ValidRange {
        min: Option<Quantity> = [message, optional, tag = "1"],
        max: Option<Quantity> = [message, optional, tag = "2"],
        step: Option<Quantity> = [message, optional, tag = "3"],
    }

    struct CounterSet {
        // So it is called in what a device consumes.
        #[serde(alias = "counterSet")]
        name: String = [string, tag = "1"],
        #[serde(deserialize_with = "or_default")]
        counters: BTreeMap<String, Counter> = [btree_map = "string, message", tag = "2"],
    }

    struct Counter {
        value: Quantity = [message, required, tag = "1"],
    }

    struct Taint {
        key: String = [string, tag = "1"],
        value: String = [string, tag = "2"],
        effect: String = [string, tag = "3"],
    }

    pub struct DeviceTaintRule {
        spec: RuleSpec = [message, required, tag = "2"],
    }

    struct RuleSpec {
        device_selector: Option<RuleSelector> = [message, optional, tag = "1"],
        taint: Taint = [message, required, tag = "2"],
    }

    struct RuleSelector {
        driver: Option<String> = [string, optional, tag = "2"],
        pool: Option<String> = [string, optional, tag = "3"],
        device: Option<String> = [string, optional, tag = "4"],
    }
}

/// Puts the slices together. A fault in one makes its pool unusable, and no other.
pub fn pools(mut slices: Vec<ResourceSlice>, rules: Vec<DeviceTaintRule>) -> DeviceObjects {
    let rules: Vec<(RuleSelector, model::Taint)> = rules
        .into_iter()
        .filter_map(|rule| rule.spec.device_selector.zip(rule.spec.taint.into_model()))
        .collect();
    slices.sort_unstable_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
    let mut by_pool: BTreeMap<(String, String), Vec<SliceSpec>> = BTreeMap::new();
    for ResourceSlice { spec, .. } in slices {
        by_pool.entry((spec.driver.clone(), spec.pool.name.clone())).or_default().push(spec);
    }
    let mut objects = DeviceObjects::default();
    for ((driver, name), mut slices) in by_pool {
        let newest = slices.iter().map(|slice| slice.pool.generation).max();
        slices.retain(|slice| Some(slice.pool.generation) == newest);
        let node = sole_node(&slices);
        let mut pool = DevicePool { driver, name, ..DevicePool::default() };
        let is_complete =
            slices.iter().all(|it| it.pool.resource_slice_count == slices.len() as i64);
        let invalid = fill(&mut pool, slices, node.is_some()).err().map(PoolFault::Invalid);
        pool.fault = if is_complete { invalid } else { Some(PoolFault::Incomplete) };
        for (selector, taint) in &rules {
            selector.apply(taint, &mut pool);
        }
        match node {
            Some(node) => objects.local_pools.entry(node).or_default().push(pool),
            None => objects.network_pools.push(pool),
        }
    }
    let general = rules.into_iter().filter(|(it, _)| it.pool.is_none() && it.device.is_none());
    objects.taint_rules =
        general.map(|(it, taint)| DriverTaint { driver: it.driver, taint }).collect();
    objects
}

/// The one node that all the pool's devices are on.
fn sole_node(slices: &[SliceSpec]) -> Option<String> {
    let mut names = BTreeSet::new();
    for slice in slices {
        if slice.node_name.is_empty() {
            names.extend(slice.devices.iter().map(|device| &device.node_name));
        } else {
            names.insert(&slice.node_name);
        }
    }
    names.first().filter(|_| names.len() == 1).and_then(|name| non_empty((*name).clone()))
}

fn fill(pool: &mut DevicePool, slices: Vec<SliceSpec>, is_local: bool) -> Result<(), String> {
    for slice in slices {
        for set in slice.shared_counters {
            let (name, counters) = set.into_model()?;
            if pool.counters.insert(name.clone(), counters).is_some() {
                return Err(format!("it has two counter sets named {name}"));
            }
        }
        let of_slice = reach(&slice.node_name, slice.node_selector, slice.all_nodes);
        for mut device in slice.devices {
            let of_device = reach(&device.node_name, device.node_selector.take(), device.all_nodes);
            let is_on_a_node = !slice.node_name.is_empty() || !device.node_name.is_empty();
            let binds_to_node = device.binds_to_node || is_on_a_node;
            let mut device = device.into_model()?;
            if !is_local {
                device.binds_to_node = binds_to_node;
                device.nodes = match of_slice.clone().or(of_device) {
                    Some(Reach::All) => None,
                    Some(Reach::Only(nodes)) => Some(nodes),
                    None => Some(NodeAffinity::default()),
                };
            }
            pool.devices.push(device);
        }
    }
    check(pool)
}

#[derive(Clone)]
enum Reach {
    All,
    Only(NodeAffinity),
}

fn reach(node: &str, selector: Option<NodeSelector>, all_nodes: bool) -> Option<Reach> {
    match selector {
        _ if !node.is_empty() => Some(Reach::Only(only_node(node))),
        Some(selector) => Some(Reach::Only(selector.into_model())),
        None => all_nodes.then_some(Reach::All),
    }
}

fn check(pool: &DevicePool) -> Result<(), String> {
    let mut names = BTreeSet::new();
    for model::Device { name, consumes_counters, .. } in &pool.devices {
        if !names.insert(name) {
            return Err(format!("it has two devices named {name}"));
        }
        for (set, drawn) in consumes_counters {
            let known = pool.counters.get(set);
            if !known.is_some_and(|known| drawn.keys().all(|counter| known.contains_key(counter))) {
                return Err(format!("the device {name} draws on a counter that {set} lacks"));
            }
        }
    }
    Ok(())
}

impl RuleSelector {
    fn apply(&self, taint: &model::Taint, pool: &mut DevicePool) {
        let allows =
            |wanted: &Option<String>, name: &String| wanted.as_ref().is_none_or(|it| it == name);
        if allows(&self.driver, &pool.driver) && allows(&self.pool, &pool.name) {
            for device in pool.devices.iter_mut().filter(|it| allows(&self.device, &it.name)) {
                device.taints.push(taint.clone());
            }
        }
    }
}

impl Device {
    fn into_model(self) -> Result<model::Device, String> {
        let unreadable = |error: String| format!("the device {}: {error}", self.name);
        let capacity = self.capacity.into_iter().map(|(name, it)| Ok((name, it.into_model()?)));
        let counters = self.consumes_counters.into_iter().map(CounterSet::into_model);
        Ok(model::Device {
            attributes: self
                .attributes
                .into_iter()
                .map(|(name, it)| (name, it.into_model()))
                .collect(),
            capacity: capacity.collect::<Result<_, _>>().map_err(unreadable)?,
            consumes_counters: counters.collect::<Result<Counters, _>>().map_err(unreadable)?,
            taints: self.taints.into_iter().filter_map(Taint::into_model).collect(),
            allow_multiple_allocations: self.allow_multiple_allocations,
            has_binding_conditions: !self.binding_conditions.is_empty(),
            name: self.name,
            ..model::Device::default()
        })
    }
}

impl Attribute {
    fn into_model(self) -> DeviceAttribute {
        (self.int.map(DeviceAttribute::Int))
            .or(self.bool.map(DeviceAttribute::Bool))
            .or(self.string.map(DeviceAttribute::String))
            .or(self.version.map(DeviceAttribute::Version))
            .unwrap_or(DeviceAttribute::Unknown)
    }
}

impl Capacity {
    fn into_model(self) -> Result<DeviceCapacity, String> {
        let policy = self.request_policy.map(Policy::into_model).transpose()?;
        Ok(DeviceCapacity { value: self.value.text.parse()?, policy: policy.map(Box::new) })
    }
}

impl Policy {
    fn into_model(self) -> Result<RequestPolicy, String> {
        let amount = |quantity: Quantity| quantity.text.parse::<Amount>();
        let optional = |quantity: Option<Quantity>| quantity.map(amount).transpose();
        Ok(RequestPolicy {
            default: optional(self.usual)?,
            valid_values: self.valid_values.into_iter().map(amount).collect::<Result<_, _>>()?,
            min: optional(self.valid_range.min)?,
            max: optional(self.valid_range.max)?,
            step: optional(self.valid_range.step)?,
        })
    }
}

impl CounterSet {
    fn into_model(self) -> Result<(String, model::Amounts), String> {
        let counters =
            self.counters.into_iter().map(|(name, it)| Ok((name, it.value.text.parse()?)));
        Ok((self.name, counters.collect::<Result<_, String>>()?))
    }
}

impl Taint {
    /// The scheduler passes over any other effect.
    fn into_model(self) -> Option<model::Taint> {
        let effect = self.effect.parse().ok().filter(|it| *it != Effect::PreferNoSchedule)?;
        Some(model::Taint::new(self.key, self.value, effect))
    }
}
