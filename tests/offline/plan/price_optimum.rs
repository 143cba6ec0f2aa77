//! Holds `--expander=price` against an exact solver. `PRICE_CASES` sets how many cases are
//! generated.

#[path = "../../shared/optimum.rs"]
mod optimum;

use std::collections::BTreeSet;

use autoscale::model::Reason;
use autoscale::plan::CostFinding;

use crate::support::builder::*;
use optimum::{Case, Size};

impl Case {
    fn snapshot(&self) -> SnapshotBuilder {
        let size = |[cpu, memory]: Size| format!("cpu={cpu}m,memory={memory}Mi");
        let mut cluster = SnapshotBuilder::new();
        for (g, (node, price)) in self.groups.iter().enumerate() {
            let group = cluster.add_group(&format!("g{g}"), 0, &size(*node));
            group.options.set("hourlyprice", &(*price as f64 / 1000.0).to_string()).unwrap();
            group.max = 100;
            let welcome =
                self.pods.iter().enumerate().filter(|(_, (_, _, allowed))| allowed >> g & 1 == 1);
            group
                .template_spec
                .labels
                .extend(welcome.map(|(p, _)| (format!("takes-p{p}"), "yes".into())));
        }
        for (p, (requests, count, _)) in self.pods.iter().enumerate() {
            cluster.pending(
                (*count).into(),
                pod_for((&format!("takes-p{p}"), "yes"), &format!("p{p}"), &size(*requests)),
            );
        }
        cluster
    }
}

/// In thousandths, or nothing if a pod is left pending.
fn cost(verdict: &Verdict) -> Option<i64> {
    let cost = CostFinding::of(&verdict.0.groups).unwrap().change.as_f64();
    verdict
        .pods()
        .iter()
        .all(|(_, reason)| *reason == Reason::PendingPods)
        .then_some((cost * 1000.0).round() as i64)
}

#[test]
fn the_solver_finds_a_packing_that_first_fit_misses() {
    let pods = [(4000, 2), (3000, 4)].map(|(cpu, count)| ([cpu, 1], count, u8::MAX)).to_vec();
    assert_eq!(Case { groups: vec![([10_000, 100], 7)], pods }.exact(&[0]), Some(14));
}

#[test]
fn the_mix_is_near_the_optimum_never_above_one_group_and_bought_once() {
    let cases: u64 = std::env::var("PRICE_CASES").map_or(60, |text| text.parse().unwrap());
    let (mut excesses, mut waste_excess, mut single_excess) = (Vec::new(), 0.0, 0.0);
    let mut faults = Vec::new();
    // The named seeds have packings that a plain greedy search misses.
    let seeds: BTreeSet<u64> = (0..cases).chain([70, 119, 181, 472, 724]).collect();
    let cases = seeds.len();
    for seed in seeds {
        let case = Case::generate(seed);
        let all: Vec<usize> = (0..case.groups.len()).collect();
        let optimum = case.exact(&all).unwrap();
        let best_single = all.iter().filter_map(|g| case.exact(&[*g])).min().unwrap();
        let excess = |cost: i64| 100.0 * (cost - optimum) as f64 / optimum as f64;

        let mut cluster = case.snapshot();
        waste_excess += excess(cost(&cluster.plan("")).unwrap());
        let bought = cost(&cluster.pass("expander: price")).unwrap();
        if !(optimum..=best_single).contains(&bought) {
            faults.push(format!("seed {seed}: {bought} is not from {optimum} to {best_single}"));
        }
        cluster.wait(1);
        let again = cluster.plan("expander: price").growth();
        if !again.is_empty() {
            faults.push(format!("seed {seed}: the next pass buys {again}"));
        }
        excesses.push(excess(bought));
        single_excess += excess(best_single);
    }
    let mean = excesses.iter().sum::<f64>() / cases as f64;
    println!(
        "{cases} cases, above the optimum: price {mean:.2}% (optimal in {}, worst {:.1}%), best single group {:.1}%, least-waste {:.1}%",
        excesses.iter().filter(|excess| **excess == 0.0).count(),
        excesses.iter().copied().fold(0.0, f64::max),
        single_excess / cases as f64,
        waste_excess / cases as f64,
    );
    assert!(mean <= 2.0 && faults.is_empty(), "{faults:#?}");
}
