//! Holds the cost at which the moves end against an exact solver.

use serde_json::{Value, json};

use crate::optimum::{Case, Size};
use crate::play;

const VARIANTS: [(&str, &str, &str); 4] = [
    ("off", "none", "10%"),
    ("`cheaper`", "cheaper", "10%"),
    ("`cheaper`, `--replace-min-saving=5%`", "cheaper", "5%"),
    ("`cheaper`, `--replace-min-saving=0`", "cheaper", "0"),
];

pub fn measure_and_print(cases: u64) {
    println!(
        "| Settled cost of {cases} clusters, above the optimum | Mean | Median | Worst | Optimal | Evictions |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for (name, reasons, min_saving) in VARIANTS {
        let (mut excesses, mut evictions) = (Vec::new(), 0);
        for seed in 0..cases {
            let case = Case::generate(seed);
            let optimum = case.exact(&Vec::from_iter(0..case.groups.len())).unwrap() as f64;
            let settings = json!({ "replace-nodes": reasons, "replace-min-saving": min_saving });
            let summary = play(&scenario(&case, settings).to_string());
            let cost = (summary.final_hourly_cost.unwrap().as_f64() * 1000.0).round();
            assert!(cost >= optimum, "seed {seed}: a pod has no node");
            excesses.push(100.0 * (cost - optimum) / optimum);
            evictions += summary.evictions;
        }
        let mean = excesses.iter().sum::<f64>() / cases as f64;
        let optimal = excesses.iter().filter(|excess| **excess == 0.0).count();
        excesses.sort_by(f64::total_cmp);
        let (median, worst) = (excesses[excesses.len() / 2], excesses[excesses.len() - 1]);
        println!("| {name} | {mean:.1}% | {median:.1}% | {worst:.0}% | {optimal} | {evictions} |");
    }
    println!();
}

/// The workloads come half an hour apart, and the default expander, which knows no prices, buys
/// their nodes.
fn scenario(case: &Case, settings: Value) -> Value {
    let size =
        |[cpu, memory]: Size| json!({ "cpu": format!("{cpu}m"), "memory": format!("{memory}Mi") });
    let groups = case.groups.iter().enumerate().map(|(g, (node, price))| {
        let welcome = case.pods.iter().enumerate().filter(|(_, (_, _, allowed))| allowed >> g & 1 == 1);
        let labels: Value = welcome.map(|(p, _)| (format!("takes-p{p}"), "yes")).collect();
        let options = json!({ "hourly-price": (*price as f64 / 1000.0).to_string() });
        json!({ "name": format!("g{g}"), "max": 100, "node": size(*node), "labels": labels, "options": options })
    });
    let workloads = case.pods.iter().enumerate().map(|(p, (requests, count, _))| {
        json!({
            "name": format!("p{p}"),
            "replicas": { format!("{}m", 30 * p): count },
            "requests": size(*requests),
            "node-selector": { format!("takes-p{p}"): "yes" },
        })
    });
    json!({ "duration": "12h", "settings": settings, "groups": Vec::from_iter(groups), "workloads": Vec::from_iter(workloads) })
}
