//! Weighs savings against evictions on a load that never rests.
//!
//! The load is Alibaba's "openb" trace, in `data/csv` of `hkust-adsl/kubernetes-scheduler-simulator`
//! (Apache-2.0). See Weng and others, "Beware of Fragmentation: Scheduling GPU-Sharing Workloads
//! with Fragmentation Gradient Descent", USENIX ATC 2023.

use std::path::Path;

use serde_json::{Value, json};

use crate::play;

const PODS: &str = "openb_pod_list_gpuspec33.csv";
const DAY: i64 = 24 * 3600;
/// Each load lays ten days of the trace over each other. Nearly all pods come after day 114.
const LOADS: [(i64, i64); 3] = [(118, 128), (128, 138), (138, 148)];
/// CPUs, GiB and a made-up hourly price. Large nodes are no bargain, as in the clouds.
const GROUPS: [(u32, u32, &str); 7] = [
    (16, 64, "0.77"),
    (32, 64, "1.36"),
    (32, 128, "1.54"),
    (32, 256, "2.02"),
    (64, 256, "3.07"),
    (96, 384, "4.61"),
    (128, 1024, "8.06"),
];

pub fn measure_and_print(folder: &Path) {
    let path = folder.join(PODS);
    let trace = std::fs::read_to_string(&path)
        .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let loads = LOADS
        .map(|(first, end)| Vec::from_iter((first..end).flat_map(|day| workloads(&trace, day))));
    let pods: usize = loads.iter().map(Vec::len).sum();
    println!(
        "Alibaba's openb trace (Weng and others, USENIX ATC 2023), {pods} pods in three loads.\n"
    );
    println!(
        "| Policy | Cost | Saving | Evictions | Cost and evictions of each load |\n|---|--:|--:|--:|---|"
    );
    let mut cost_without = None;
    for (name, settings) in policies() {
        let summaries = loads.each_ref().map(|workloads| {
            play(&json!({ "duration": "24h", "settings": settings, "groups": groups(), "workloads": workloads }).to_string())
        });
        let cost: f64 = summaries.iter().map(|it| it.cost.unwrap()).sum();
        let evictions: u64 = summaries.iter().map(|it| it.evictions).sum();
        let saving = *cost_without.get_or_insert(cost) - cost;
        let each = summaries.map(|it| format!("{:.0} and {}", it.cost.unwrap(), it.evictions));
        println!("| {name} | {cost:.0} | {saving:.0} | {evictions} | {} |", each.join("; "));
    }
    println!();
}

/// The first replaces no node.
fn policies() -> [(&'static str, Value); 4] {
    let defaults = json!({ "expander": "price", "replace-nodes": "cheaper" });
    let mut any_saving = defaults.clone();
    for (key, value) in [("min-saving", "0"), ("min-node-age", "0s"), ("budget", "100%")] {
        any_saving[format!("replace-{key}")] = json!(value);
    }
    let mut at_once = any_saving.clone();
    for key in ["scale-down-unneeded-time", "scale-down-delay-after-add"] {
        at_once[key] = json!("0s");
    }
    [
        ("off", json!({ "expander": "price" })),
        ("defaults", defaults),
        ("any saving, after the usual timers", any_saving),
        ("any saving, at once", at_once),
    ]
}

fn groups() -> Vec<Value> {
    let group = |(cpus, gibibytes, price)| {
        let node = json!({ "cpu": cpus, "memory": format!("{gibibytes}Gi") });
        json!({ "name": format!("c{cpus}-m{gibibytes}"), "max": 1000, "node": node, "options": { "hourly-price": price } })
    };
    GROUPS.map(group).into()
}

/// One for each pod that lives on that day. GPUs are left out, and an evicted pod ends when it did
/// in the trace.
fn workloads(trace: &str, day: i64) -> Vec<Value> {
    // The file quotes nothing.
    let mut rows = trace.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let header = rows.next().unwrap();
    let workload = |row: Vec<&str>| {
        let cell = |column: &str| row[header.iter().position(|it| *it == column).unwrap()];
        let [start, end] = ["creation_time", "deletion_time"]
            .map(|it| cell(it).parse::<i64>().unwrap() - day * DAY);
        (end > start.max(0) && start < DAY).then(|| {
            json!({
                "name": format!("{}-{day}", cell("name")),
                "replicas": { format!("{}s", start.max(0)): 1, format!("{end}s"): 0 },
                "requests": { "cpu": format!("{}m", cell("cpu_milli")), "memory": format!("{}Mi", cell("memory_mib")) },
            })
        })
    };
    rows.filter_map(workload).collect()
}
