//! Holds `--expander=price` against an exact solver. `PRICE_CASES` sets how many cases are
//! generated.

use std::collections::{BTreeSet, HashMap};

use autoscale::model::Reason;
use autoscale::plan::CostFinding;

use crate::support::builder::*;

/// Millicores and MiB.
type Size = [i64; 2];

struct Case {
    /// Each with its price in thousandths.
    groups: Vec<(Size, i64)>,
    /// Each with its count, and the groups it may run in as bits.
    pods: Vec<(Size, u8, u8)>,
}

impl Case {
    /// Prices follow size as a cloud's do, give or take a quarter. The last group fits every pod.
    fn generate(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut groups: Vec<(Size, i64)> = Vec::new();
        for left in (0..random.usize(2..=5)).rev() {
            let cores = 2 << random.i64(if left == 0 { 2..=3 } else { 0..=3 });
            let gibibytes = cores * (2 << random.i64(0..=2));
            groups.push((
                [cores * 1000, gibibytes * 1024],
                (cores * 32 + gibibytes * 4) * random.i64(75..=125) / 100,
            ));
        }
        let last = 1 << (groups.len() - 1);
        let pods = (0..random.usize(2..=4)).map(|_| {
            let size = [random.i64(2..=40) * 100, random.i64(1..=48) * 256];
            (
                size,
                random.u8(1..=8),
                if random.u8(..4) == 0 { random.u8(..) | last } else { u8::MAX },
            )
        });
        Self { pods: pods.collect(), groups }
    }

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

    /// The least that all pods can cost in these groups, by trying every way of filling each next
    /// node.
    fn exact(&self, groups: &[usize]) -> Option<i64> {
        let counts: Vec<u8> = self.pods.iter().map(|(_, count, _)| *count).collect();
        let fillings = groups.iter().flat_map(|g| {
            let (room, price) = self.groups[*g];
            self.fillings(*g, 0, room).into_iter().map(move |filling| (filling, price))
        });
        cheapest(counts, &fillings.collect::<Vec<_>>(), &mut HashMap::new())
    }

    /// By pod size from `p` on, how many go on one node. The last size always takes all that it
    /// can.
    fn fillings(&self, g: usize, p: usize, room: Size) -> Vec<Vec<u8>> {
        let Some(&([cpu, memory], count, allowed)) = self.pods.get(p) else {
            return vec![Vec::new()];
        };
        let most = (room[0] / cpu).min(room[1] / memory).min(i64::from(count * (allowed >> g & 1)));
        let fewest = if p + 1 == self.pods.len() { most } else { 0 };
        let with = |n: i64| {
            let rest = self.fillings(g, p + 1, [room[0] - n * cpu, room[1] - n * memory]);
            rest.into_iter().map(move |rest| [vec![n as u8], rest].concat())
        };
        (fewest..=most).flat_map(with).collect()
    }
}

fn cheapest(
    left: Vec<u8>,
    fillings: &[(Vec<u8>, i64)],
    known: &mut HashMap<Vec<u8>, Option<i64>>,
) -> Option<i64> {
    let Some(first) = left.iter().position(|count| *count > 0) else { return Some(0) };
    if let Some(cost) = known.get(&left) {
        return *cost;
    }
    // Some node holds the first pod that is left.
    let costs =
        fillings.iter().filter(|(filling, _)| filling[first] > 0).filter_map(|(filling, price)| {
            let rest = left
                .iter()
                .zip(filling)
                .map(|(count, taken)| count.saturating_sub(*taken))
                .collect();
            Some(price + cheapest(rest, fillings, known)?)
        });
    let cost = costs.min();
    known.insert(left, cost);
    cost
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
