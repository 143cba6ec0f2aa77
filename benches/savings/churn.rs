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
    let any_saving = json!({ "replace-min-saving": "0", "replace-min-node-age": "0s", "replace-budget": "100%" });
    println!("Alibaba's openb trace (Weng and others, USENIX ATC 2023), ten days laid over one.\n");
    println!(
        "| Days | Pods | Policy | Cost | Saving | Evictions | Evictions added |\n|---|--:|---|--:|--:|--:|--:|"
    );
    for (first, end) in LOADS {
        let workloads: Vec<Value> = (first..end).flat_map(|day| workloads(&trace, day)).collect();
        let run = |reasons: &str, mut settings: Value| {
            settings["expander"] = json!("price");
            settings["replace-nodes"] = json!(reasons);
            play(&json!({ "duration": "24h", "settings": settings, "groups": groups(), "workloads": workloads }).to_string())
        };
        let off = run("none", json!({}));
        let mut at_once = any_saving.clone();
        at_once["scale-down-unneeded-time"] = json!("0s");
        at_once["scale-down-delay-after-add"] = json!("0s");
        let policies = [
            ("defaults", run("cheaper", json!({}))),
            ("any saving", run("cheaper", any_saving.clone())),
            ("any saving, at once", run("cheaper", at_once)),
        ];
        for (name, summary) in
            [("off", &off)].into_iter().chain(policies.iter().map(|(name, it)| (*name, it)))
        {
            let (cost, evictions) = (summary.cost.unwrap(), summary.evictions);
            let (saving, added) =
                (off.cost.unwrap() - cost, evictions as i64 - off.evictions as i64);
            println!(
                "| {first} to {} | {} | {name} | {cost:.0} | {saving:.0} | {evictions} | {added} |",
                end - 1,
                workloads.len()
            );
        }
    }
    println!();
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
