//! Nodes with GPUs, partitions of GPUs, shared network cards and devices on the network.

use serde_json::{Value, json};

use super::Mode;
use crate::oracle::random::Random;
use crate::oracle::sample::{DEVICE_CLASSES, SLICES, Sample, TAINT_RULES};
use crate::support::kube::NODES;
use crate::support::merged;

pub const GPU: &str = "gpu.example.com";
pub const NIC: &str = "nic.example.com";
pub const FABRIC: &str = "fabric.example.com";
pub const MODELS: [&str; 3] = ["T4", "A100", "H100"];
pub const ROOT: &str = "resource.kubernetes.io/pcieRoot";
pub const EXTENDED: &str = "example.com/gpu";
const NODE_COUNT: usize = 8;

/// A device that a claim may be given by hand.
pub struct Published {
    pub driver: &'static str,
    pub pool: String,
    pub device: String,
    pub node: Option<String>,
    pub is_shared: bool,
}

pub fn add(random: &Random, mode: Mode, sample: &mut Sample) -> Vec<Published> {
    add_classes(sample);
    let mut published = Vec::new();
    let most_per_slice = if mode == Mode::Sharing { 1 } else { 3 };
    for serial in 0..NODE_COUNT {
        let node = format!("node-{serial}");
        let capacity = json!({ "cpu": "64", "memory": "256Gi", "pods": "110", EXTENDED: if mode == Mode::DevicePlugin { random.sometimes(3, "1") } else { Value::Null } });
        let labels = json!({ "rack": format!("r{}", serial % 3) });
        sample.add(NODES, json!({ "metadata": { "name": node, "labels": labels }, "status": { "capacity": capacity } }));
        let mut slices = match random.number(0..=5) {
            0 => Vec::new(),
            _ if mode == Mode::Sharing => random.repeat(1..=4, || json!({ "driver": GPU })),
            1 | 2 => vec![partitions(random)],
            _ => random.repeat(1..=2, || json!({ "driver": GPU })),
        };
        let (model, mut index) = (random.pick(&MODELS), 0..);
        for slice in slices.iter_mut().filter(|slice| slice["devices"].is_null()) {
            slice["devices"] = random
                .repeat(1..=most_per_slice, || gpu(random, model, index.next().unwrap()))
                .into();
        }
        publish(random, &node, json!({ "nodeName": node }), slices, sample, &mut published);
        if random.one_in(2) {
            let slice = |index| json!({ "driver": NIC, "devices": [nic(random, mode, index)] });
            let slices = (0..random.number(1..=2)).map(slice).collect();
            publish(random, &node, json!({ "nodeName": node }), slices, sample, &mut published);
        }
    }
    add_fabric(random, sample, &mut published);
    for serial in 0..random.number(1..=2) {
        let selector = json!({
            "driver": GPU,
            "pool": random.mostly(3, format!("node-{}", random.number(0..=7))),
            "device": format!("gpu-{}", random.number(0..=2)),
        });
        let spec = json!({ "deviceSelector": selector, "taint": taint(random) });
        sample.add(
            TAINT_RULES,
            json!({ "metadata": { "name": format!("rule-{serial}") }, "spec": spec }),
        );
    }
    published
}

fn add_classes(sample: &mut Sample) {
    let of_type =
        |kind| format!("device.driver == '{GPU}' && device.attributes['{GPU}'].type == '{kind}'");
    for (name, expression, resource) in [
        ("gpu", of_type("gpu"), Some(EXTENDED)),
        ("partition", of_type("partition"), None),
        ("nic", format!("device.driver == '{NIC}'"), None),
        ("fabric", format!("'{FABRIC}' in device.attributes"), None),
    ] {
        let spec = json!({ "selectors": [{ "cel": { "expression": expression } }], "extendedResourceName": resource });
        sample.add(DEVICE_CLASSES, json!({ "metadata": { "name": name }, "spec": spec }));
    }
}

/// One pool, sometimes beside a slice of an older generation.
fn publish(
    random: &Random,
    pool: &str,
    reach: Value,
    slices: Vec<Value>,
    sample: &mut Sample,
    published: &mut Vec<Published>,
) {
    let count = slices.len();
    for (position, slice) in slices.into_iter().enumerate() {
        let driver = [GPU, NIC, FABRIC].into_iter().find(|it| slice["driver"] == *it).unwrap();
        let spec = merged(
            merged(slice, reach.clone()),
            json!({ "pool": { "name": pool, "generation": 2, "resourceSliceCount": count } }),
        );
        published.extend(spec["devices"].as_array().unwrap().iter().map(|device| Published {
            driver,
            pool: pool.to_owned(),
            device: device["name"].as_str().unwrap().to_owned(),
            is_shared: device["allowMultipleAllocations"] == true,
            node: reach["nodeName"].as_str().map(str::to_owned),
        }));
        let name = format!("{pool}-{driver}-{position}");
        if driver == GPU && random.one_in(4) {
            let old = json!({ "pool": { "generation": 1, "resourceSliceCount": 1 }, "devices": [gpu(random, "H100", 9)] });
            sample.add(SLICES, json!({ "metadata": { "name": format!("{name}-old") }, "spec": merged(spec.clone(), old) }));
        }
        sample.add(SLICES, json!({ "metadata": { "name": name }, "spec": spec }));
    }
}

fn taint(random: &Random) -> Value {
    json!({ "key": random.pick(&["hot", "worn"]), "value": random.pick(&["a", "b"]), "effect": random.pick(&["NoSchedule", "NoExecute"]) })
}

fn gpu(random: &Random, model: &str, index: u64) -> Value {
    json!({
        "name": format!("gpu-{index}"),
        "attributes": {
            "type": { "string": "gpu" },
            "model": { "string": model },
            "index": { "int": index },
            "ecc": { "bool": random.one_in(2) },
            "nvlink": random.sometimes(2, json!({ "int": random.number(0..=1) })),
            format!("{GPU}/driverVersion"): { "version": random.pick(&["535.1.0", "550.0.0-rc.1", "550.0.0", "570.2.1+build5"]) },
            ROOT: random.mostly(6, json!({ "string": format!("pci{}", random.number(0..=1)) })),
        },
        "capacity": { "memory": { "value": random.pick(&["16Gi", "40Gi", "40960Mi", "80Gi", "85e9"]) } },
        "taints": [random.sometimes(6, taint(random))],
    })
}

/// Each GPU whole, in halves and in quarters, which overlap.
fn partitions(random: &Random) -> Value {
    let (mut sets, mut devices) = (Vec::new(), Vec::new());
    for parent in 0..random.number(1..=2) {
        let set = format!("set-{parent}");
        let counters = |first: u64, length: u64| {
            let quarters = (first..first + length)
                .map(|it| (format!("quarter-{it}"), json!({ "value": "1" })));
            let memory = ("memory".to_owned(), json!({ "value": format!("{}Gi", 10 * length) }));
            quarters.chain([memory]).collect::<Value>()
        };
        sets.push(json!({ "name": set, "counters": counters(0, 4) }));
        let mut whole = gpu(random, "A100", parent);
        whole["consumesCounters"] = json!([{ "counterSet": set, "counters": counters(0, 4) }]);
        whole["taints"] = Value::Null;
        devices.push(whole);
        for (first, length) in [(0, 2), (2, 2), (0, 1), (1, 1), (3, 1)] {
            devices.push(json!({
                "name": format!("part-{parent}-{first}-{length}"),
                "attributes": { "type": { "string": "partition" }, "parent": { "int": parent }, "size": { "int": length } },
                "capacity": { "memory": { "value": format!("{}Gi", 10 * length) } },
                "consumesCounters": [{ "counterSet": set, "counters": counters(first, length) }],
            }));
        }
    }
    json!({ "driver": GPU, "sharedCounters": sets, "devices": devices })
}

fn nic(random: &Random, mode: Mode, index: u64) -> Value {
    let is_shared = mode == Mode::Sharing;
    let policy = random.pick(&[
        Value::Null,
        json!({ "default": "2G", "validValues": ["2G", "4G", "8G"] }),
        json!({ "default": "1G", "validRange": { "min": "1G", "max": "7G", "step": "3G" } }),
        json!({ "default": "3G", "validRange": { "min": "3G" } }),
    ]);
    json!({
        "name": format!("nic-{index}"),
        "allowMultipleAllocations": is_shared,
        "attributes": { "ifName": { "string": format!("eth{index}") }, ROOT: { "string": format!("pci{}", random.number(0..=1)) } },
        "capacity": { "bandwidth": { "value": "10G", "requestPolicy": is_shared.then_some(policy) } },
    })
}

fn add_fabric(random: &Random, sample: &mut Sample, published: &mut Vec<Published>) {
    let rack = || {
        let term = json!({ "key": "rack", "operator": "In", "values": [format!("r{}", random.number(0..=2))] });
        json!({ "nodeSelector": { "nodeSelectorTerms": [{ "matchExpressions": [term] }] } })
    };
    let link = |index: usize| {
        let waits = random.one_in(4);
        json!({
            "name": format!("link-{index}"),
            "attributes": { "speed": { "int": random.pick(&[100, 400]) } },
            "bindsToNode": random.sometimes(4, true),
            "bindingConditions": waits.then_some(["Attached"]),
            "bindingFailureConditions": waits.then_some(["Failed"]),
        })
    };
    let slice = |devices: Value| vec![json!({ "driver": FABRIC, "devices": devices })];
    publish(random, "rack", rack(), slice((0..2).map(link).collect()), sample, published);
    if random.one_in(2) {
        publish(
            random,
            "all",
            json!({ "allNodes": true }),
            slice(json!([link(0)])),
            sample,
            published,
        );
    }
    let reaches = [rack(), json!({ "nodeName": "node-1" }), json!({ "nodeName": "node-5" })];
    let own = reaches.into_iter().enumerate().map(|(index, reach)| merged(link(index), reach));
    publish(
        random,
        "each",
        json!({ "perDeviceNodeSelection": true }),
        slice(own.collect()),
        sample,
        published,
    );
}
