//! Times the planner on 1,000 nodes, with `cheaper` off and on.

use std::time::Instant;

use autoscale::input::parse_yaml;
use autoscale::kube::Cluster;
use autoscale::model::{Snapshot, Span};
use autoscale::plan::plan;
use autoscale::provider::Provider;
use autoscale::runtime::clock::Clock;
use autoscale::settings::{Layers, Source};
use autoscale::simulate::{Scenario, idle_world};
use serde_json::{Value, json};

const RUNS: usize = 21;
/// The millicores of the 30 pods on each node of 16 CPUs, and what the other sizes cost for a CPU.
/// The nodes that run cost 0.05 for one.
const CLUSTERS: [(&str, u32, f64); 4] = [
    ("full, nothing to save", 520, 0.05),
    ("70% used, nodes can go", 370, 0.05),
    ("full, every node can be cheaper", 520, 0.03),
    ("full, other sizes nearly pay off", 490, 0.047),
];

pub fn measure_and_print() {
    println!(
        "| Planning 1,000 nodes with 30,000 pods | Off | `cheaper` | Ratio | Moves listed |\n|---|--:|--:|--:|--:|"
    );
    for (name, millicores, price) in CLUSTERS {
        let snapshot = snapshot(millicores, price);
        let [(off, _), (on, moves)] = ["none", "cheaper"].map(|reasons| time(&snapshot, reasons));
        println!("| {name} | {off:.1} ms | {on:.1} ms | {:.1}x | {moves} |", on / off);
    }
    println!();
}

fn snapshot(millicores: u32, price: f64) -> Snapshot {
    let group = |name: String, cpus: u32, size: u32, price: f64| {
        let node = json!({ "cpu": cpus, "memory": format!("{}Gi", cpus * 4) });
        let options = json!({ "hourly-price": format!("{:.3}", f64::from(cpus) * price) });
        json!({ "name": name, "max": 2000, "size": size, "node": node, "options": options })
    };
    let running = (0..4).map(|serial| group(format!("running-{serial}"), 16, 250, 0.05));
    let others = [2, 4, 8, 16, 32, 64].map(|cpus| group(format!("other-{cpus}"), cpus, 0, price));
    let workloads = (0..600).map(|serial| {
        let requests =
            json!({ "cpu": format!("{}m", millicores - 10 + serial % 21), "memory": "1Gi" });
        json!({ "name": format!("app-{serial}"), "replicas": 50, "requests": requests })
    });
    let groups: Vec<Value> = running.chain(others).collect();
    let scenario =
        json!({ "duration": "1m", "groups": groups, "workloads": Vec::from_iter(workloads) });
    let scenario = Scenario::parse(&scenario.to_string(), "the benchmark").unwrap();
    let world = idle_world(&scenario);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        world.sleep(Span::seconds(10)).await;
        let nodes = world.nodes().await.unwrap();
        let (workloads, _) = world.workloads().await.unwrap();
        assert_eq!(workloads.pods.iter().filter(|pod| pod.node().is_some()).count(), 30_000);
        let inventory = world.observe(&nodes).await.unwrap();
        Snapshot {
            now: world.now() + Span::minutes(60),
            inventory,
            nodes,
            workloads,
            ..Snapshot::default()
        }
    })
}

/// The fastest run in milliseconds, since the planner waits for nothing and only the machine's other
/// work slows it. Also how many moves it lists.
fn time(snapshot: &Snapshot, reasons: &str) -> (f64, usize) {
    let mut layers = Layers::default();
    for document in parse_yaml(&format!("replace-nodes: {reasons}")).unwrap() {
        layers.add_document(document, &Source::File("the benchmark".into())).unwrap();
    }
    let settings = layers.settings().unwrap();
    let runs = (0..RUNS).map(|_| {
        let start = Instant::now();
        let moves = plan(snapshot, &settings).moves.len();
        (start.elapsed().as_secs_f64() * 1e3, moves)
    });
    runs.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
}
