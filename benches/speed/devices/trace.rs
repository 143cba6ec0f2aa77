//! Replays Alibaba's "openb" trace of a GPU cluster through `simulate`.
//!
//! The trace is in `data/csv` of `hkust-adsl/kubernetes-scheduler-simulator` (Apache-2.0). See Weng
//! and others, "Beware of Fragmentation: Scheduling GPU-Sharing Workloads with Fragmentation
//! Gradient Descent", USENIX ATC 2023.

use std::collections::BTreeMap;
use std::path::Path;

use autoscale::settings::Layers;
use autoscale::simulate::{Scenario, play};
use serde_json::{Value, json};

use super::DRIVER;

const NODES: &str = "openb_node_list_all_node.csv";
const PODS: &str = "openb_pod_list_gpuspec33.csv";
/// Nearly all pods come after this day.
const FIRST_SECOND: i64 = 115 * 24 * 3600;
/// A GPU's capacity, of which pods may ask for a part.
const WHOLE_GPU: i64 = 1000;
const VARIANTS: [(&str, &str, &str); 3] = [
    ("a pass every minute", "0s", "10m"),
    ("with `--watch=55s`", "55s", "10m"),
    ("with `--watch=55s`, unneeded for 1 hour", "55s", "1h"),
];

type Row = BTreeMap<String, String>;

pub fn replay_and_print(folder: &Path, hours: i64) {
    let (groups, workloads) =
        (groups(&rows(&folder.join(NODES))), workloads(&rows(&folder.join(PODS)), hours));
    println!(
        "Alibaba's openb trace (Weng and others, USENIX ATC 2023), {hours} hours from day 115.\n"
    );
    println!("| Replay | Pods | Waited | Mean wait | Longest wait | Node-hours |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (name, watch, unneeded_time) in VARIANTS {
        let scenario = json!({
            "duration": format!("{hours}h"),
            "settings": { "watch": watch, "scale-down-unneeded-time": unneeded_time },
            "groups": groups,
            "workloads": workloads,
        });
        let scenario = Scenario::parse(&scenario.to_string(), "the trace").unwrap();
        let settings = scenario.settings(Layers::default()).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let summary = runtime.block_on(play(&scenario, &settings)).summary;
        assert!(summary.pods > 0 && summary.node_hours > 0.0, "{summary}");
        println!(
            "| {name} | {} | {} | {:.0} s | {} s | {:.0} |",
            summary.pods,
            summary.pods_that_waited,
            summary.mean_wait_seconds,
            summary.longest_wait_seconds,
            summary.node_hours
        );
    }
}

/// The files quote nothing.
fn rows(path: &Path) -> Vec<Row> {
    let text =
        std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let mut lines = text.lines().map(|line| line.split(',').map(str::to_owned));
    let header: Vec<String> = lines.next().unwrap().collect();
    lines.map(|cells| header.iter().cloned().zip(cells).collect()).collect()
}

fn number(row: &Row, column: &str) -> i64 {
    row[column].parse().unwrap()
}

fn size(row: &Row) -> Value {
    json!({ "cpu": format!("{}m", row["cpu_milli"]), "memory": format!("{}Mi", row["memory_mib"]) })
}

/// A group for each shape of node, from zero to as many as the real cluster had.
fn groups(nodes: &[Row]) -> Vec<Value> {
    let mut shapes: BTreeMap<[&String; 4], Vec<&Row>> = BTreeMap::new();
    for node in nodes {
        shapes
            .entry(["model", "gpu", "cpu_milli", "memory_mib"].map(|it| &node[it]))
            .or_default()
            .push(node);
    }
    let group = |(serial, nodes): (usize, Vec<&Row>)| {
        let gpus = json!({
            "driver": DRIVER,
            "count": number(nodes[0], "gpu"),
            "attributes": { "model": nodes[0]["model"] },
            "capacity": { "share": WHOLE_GPU },
            "allow-multiple-allocations": true,
        });
        let devices = if gpus["count"] == 0 { Vec::new() } else { vec![gpus] };
        json!({ "name": format!("shape-{serial}"), "max": nodes.len(), "node": size(nodes[0]), "devices": devices })
    };
    shapes.into_values().enumerate().map(group).collect()
}

/// A workload for each shape of pod, with as many replicas as the trace has such pods at each time.
/// A pod therefore ends when it did in the trace, however long it has waited here.
fn workloads(pods: &[Row], hours: i64) -> Vec<Value> {
    let mut shapes: BTreeMap<[&String; 5], (&Row, BTreeMap<i64, i64>)> = BTreeMap::new();
    for pod in pods {
        let [start, end] =
            ["creation_time", "deletion_time"].map(|it| number(pod, it) - FIRST_SECOND);
        if end > start.max(0) && start < hours * 3600 {
            let shape =
                ["cpu_milli", "memory_mib", "num_gpu", "gpu_milli", "gpu_spec"].map(|it| &pod[it]);
            let (_, changes) = shapes.entry(shape).or_insert((pod, BTreeMap::new()));
            *changes.entry(start.max(0)).or_default() += 1;
            *changes.entry(end).or_default() -= 1;
        }
    }
    let workload = |(serial, (pod, changes)): (usize, (&Row, BTreeMap<i64, i64>))| {
        let mut replicas = 0;
        let counts = changes.into_iter().map(|(second, change)| {
            replicas += change;
            (format!("{second}s"), replicas)
        });
        json!({
            "name": format!("job-{serial}"),
            "replicas": counts.collect::<Value>(),
            "requests": size(pod),
            "devices": Vec::from_iter(request(pod)),
            "safe-to-evict": false,
        })
    };
    shapes.into_values().enumerate().map(workload).collect()
}

fn request(pod: &Row) -> Option<Value> {
    let count = Some(number(pod, "num_gpu")).filter(|count| *count > 0)?;
    let share = if count == 1 { number(pod, "gpu_milli") } else { WHOLE_GPU };
    let models: Vec<&str> = pod["gpu_spec"].split('|').filter(|model| !model.is_empty()).collect();
    let selector =
        (!models.is_empty()).then(|| format!("device.attributes['{DRIVER}'].model in {models:?}"));
    Some(
        json!({ "driver": DRIVER, "count": count, "capacity": { "share": share }, "selector": selector }),
    )
}
