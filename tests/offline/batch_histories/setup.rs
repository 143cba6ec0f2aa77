//! The groups, the demand and the cloud's faults that a seed stands for.

use fastrand::Rng;
use serde_json::{Value, json};

pub const STORM_MINUTES: i64 = 90;
/// Of every node. Where a seed has devices, a node has as many of those, and CPUs to spare. Each pod
/// then claims one for each of its CPUs, so that the judge can count CPUs either way.
pub const NODE_CPUS: i64 = 8;
const DRIVER: &str = "gpu.example.com";
const KINDS: [&str; 4] = ["provisioning-request", "gang", "capacity-buffer", "deployment"];

pub struct Setup {
    pub scenario: Value,
    /// What all groups can hold.
    pub most_nodes: i64,
    pub demands: Vec<Demand>,
}

/// A workload as it is once the storm is over.
pub struct Demand {
    pub name: String,
    pub kind: &'static str,
    pub replicas: i64,
}

impl Setup {
    /// All pods of a seed have one size, so that the judge needs no packing of its own.
    pub fn from_seed(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let maxima: Vec<i64> = (0..rng.usize(1..=3)).map(|_| rng.i64(2..=7)).collect();
        let mut groups: Vec<Value> =
            maxima.iter().enumerate().map(|(g, max)| group(rng, g, *max)).collect();
        let faults: Vec<Value> = (0..rng.usize(0..=3)).map(|_| fault(rng, maxima.len())).collect();
        let cpus = rng.choice([8, 8, 4]).unwrap();
        let (mut workloads, mut demands) = (Vec::new(), Vec::new());
        for w in 0..rng.usize(1..=4) {
            let (name, kind) = (format!("w{w}"), rng.choice(KINDS).unwrap());
            // A job ends before it is submitted again with another size.
            let [start, end, again] =
                [0..25, 25..55, 60..STORM_MINUTES - 1].map(|range| format!("{}m", rng.i64(range)));
            let replicas = rng.i64(0..=7);
            workloads.push(json!({
                "name": name,
                "kind": kind,
                "replicas": { start: rng.i64(1..=8), end: 0, again: replicas },
                "requests": { "cpu": cpus },
                "safe-to-evict": kind == "deployment",
            }));
            demands.push(Demand { name, kind, replicas });
        }
        if seed % 2 == 1 {
            for group in &mut groups {
                group["node"]["cpu"] = json!(8 * NODE_CPUS);
                group["devices"] = json!([{ "driver": DRIVER, "count": NODE_CPUS, "attributes": { "model": "large" } }]);
                group["driver-time"] = json!(format!("{}s", rng.u32(0..=100)));
            }
            let selector = format!("device.attributes['{DRIVER}'].model == 'large'");
            for workload in &mut workloads {
                workload["devices"] =
                    json!([{ "driver": DRIVER, "count": cpus, "selector": selector }]);
            }
        }
        let settings = json!({
            "enable-provisioning-requests": true,
            "capacity-buffer-controller-enabled": true,
            "capacity-buffer-pod-injection-enabled": true,
            "expander": rng.choice(["least-waste", "price"]),
            "replace-nodes": rng.choice(["none", "cheaper"]),
            "max-node-provision-time": rng.choice(["6m", "15m"]),
            "scale-down-unneeded-time": rng.choice(["0s", "3m", "10m"]),
        });
        let scenario = json!({ "duration": "24h", "settings": settings, "groups": groups, "workloads": workloads, "faults": faults });
        Self { scenario, most_nodes: maxima.iter().sum(), demands }
    }

    pub fn pods_per_node(&self) -> i64 {
        NODE_CPUS / self.scenario["workloads"][0]["requests"]["cpu"].as_i64().unwrap()
    }
}

fn group(rng: &mut Rng, g: usize, max: i64) -> Value {
    json!({
        "name": format!("g{g}"),
        "kind": rng.choice(["machine-deployment", "scale-set"]),
        "max": max,
        "node": { "cpu": NODE_CPUS, "memory": "32Gi" },
        "boot-time": format!("{}s", rng.u32(20..=240)),
        "options": { "hourly-price": rng.u32(1..=3).to_string() },
    })
}

fn fault(rng: &mut Rng, groups: usize) -> Value {
    let from = rng.i64(0..STORM_MINUTES - 10);
    json!({
        "kind": rng.choice(["out-of-stock", "out-of-stock", "refuses-writes", "unreadable"]),
        "group": format!("g{}", rng.usize(..groups)),
        "from": format!("{from}m"),
        "until": format!("{}m", rng.i64(from + 5..STORM_MINUTES)),
        "nodes": rng.u32(0..=3),
    })
}
