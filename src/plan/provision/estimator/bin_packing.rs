//! Searches for the cheapest set of nodes that holds some pods, going by resources alone.
//!
//! This is bin packing with priced bins, so the search is a heuristic: it fills one node after
//! another with the most value for its price, then takes a few nodes apart again and again and
//! keeps each refill that costs no more. Its effort is counted rather than timed, and its seed is
//! fixed.

use super::shortlist::FEW_GROUPS;
use crate::plan::provision::Limits;
use crate::plan::state::GroupId;

/// How many times a pod may be weighed for a place: a few milliseconds' worth.
const EFFORT: u64 = 400_000;
const FRESH_STARTS: usize = 8;
const REFILLS_PER_POD: usize = 40;
const REFILLS_PER_CLASS: usize = 150;
const MOST_NODES_REFILLED: usize = 4;

/// Pods that are alike.
pub struct PodClass {
    pub count: u32,
    /// One amount for each resource in play.
    pub needs: Vec<f64>,
    pub most_per_node: u32,
}

/// A group's new nodes.
pub struct BinType {
    pub group: GroupId,
    pub price: f64,
    pub free: Vec<f64>,
    pub available: u32,
    /// By class.
    pub takes: Vec<bool>,
}

/// One node to add.
#[derive(Clone)]
pub struct Bin {
    pub bin_type: usize,
    /// By class.
    pub pods: Vec<u32>,
}

/// Nodes, and what they leave over.
#[derive(Clone)]
struct Solution {
    bins: Vec<Bin>,
    /// By class.
    unplaced: Vec<u32>,
    /// By bin type.
    available: Vec<u32>,
    limits: Limits,
}

struct Search<'s> {
    classes: &'s [PodClass],
    bin_types: &'s [BinType],
    /// By class: the least that one pod's share of a node can cost.
    worth: Vec<f64>,
    /// Bin types that hold the same pods. Only the cheapest of each set is filled.
    alike: Vec<Vec<usize>>,
    random: fastrand::Rng,
    effort: u64,
}

/// Of two bin types that do equally well, the earlier is chosen.
pub fn cheapest(classes: &[PodClass], bin_types: &[BinType], limits: &Limits) -> Vec<Bin> {
    let worth = classes.iter().enumerate().map(|(c, class)| {
        let takers = bin_types.iter().filter(|bin_type| bin_type.takes[c]);
        takers
            .map(|bin_type| bin_type.nonzero_price() * largest_share(class, &bin_type.free))
            .fold(f64::MAX, f64::min)
    });
    let mut search = Search {
        classes,
        bin_types,
        worth: worth.collect(),
        alike: alike(bin_types),
        random: fastrand::Rng::with_seed(0),
        effort: 0,
    };
    let nothing = Solution {
        bins: Vec::new(),
        unplaced: classes.iter().map(|class| class.count).collect(),
        available: bin_types.iter().map(|bin_type| bin_type.available).collect(),
        limits: limits.clone(),
    };
    let mut best = search.solve(&nothing, EFFORT / 2);
    // A mix can be far from the best packing of one group, so each group that could win is tried
    // alone.
    for bin_type in 0..bin_types.len() {
        let (left_out, cost, _) = search.score(&best);
        if search.effort < EFFORT
            && search.least_cost_alone(bin_type).is_some_and(|least| left_out > 0 || least < cost)
        {
            let mut alone = nothing.clone();
            alone.available.fill(0);
            alone.available[bin_type] = nothing.available[bin_type];
            let solution = search.solve(&alone, EFFORT);
            if search.score(&solution) < search.score(&best) {
                best = solution;
            }
        }
    }
    best.bins
}

/// A few bin types are all filled, as chance then finds more ways to fill them.
fn alike(bin_types: &[BinType]) -> Vec<Vec<usize>> {
    let mut sets: Vec<Vec<usize>> = Vec::new();
    for (position, bin_type) in bin_types.iter().enumerate() {
        let is_alike = |set: &&mut Vec<usize>| {
            let other = &bin_types[set[0]];
            bin_types.len() > FEW_GROUPS
                && (&other.free, &other.takes) == (&bin_type.free, &bin_type.takes)
        };
        match sets.iter_mut().find(is_alike) {
            Some(set) => set.push(position),
            None => sets.push(vec![position]),
        }
    }
    sets
}

impl Search<'_> {
    /// Stops early once the effort of the whole search has reached `most_effort`.
    fn solve(&mut self, nothing: &Solution, most_effort: u64) -> Solution {
        let mut best = self.complete(nothing.clone(), 0.0);
        let mut current = best.clone();
        let pods: usize = nothing.unplaced.iter().map(|count| *count as usize).sum();
        for attempt in 0..(REFILLS_PER_POD * pods).min(REFILLS_PER_CLASS * self.classes.len()) {
            if self.effort > most_effort {
                break;
            }
            let is_fresh =
                attempt % REFILLS_PER_CLASS < FRESH_STARTS && self.effort < most_effort / 2;
            let start = if is_fresh { nothing.clone() } else { self.take_apart(current.clone()) };
            let noise = self.random.f64();
            let solution = self.complete(start, noise);
            if self.score(&solution) < self.score(&best) {
                best = solution.clone();
            }
            if self.potential(&solution) <= self.potential(&current) {
                current = solution;
            }
        }
        best
    }

    /// Lower is better: pods left out, then cost, then how late the bin types come in the list.
    fn score(&self, solution: &Solution) -> (u32, i64, usize) {
        (
            solution.unplaced.iter().sum(),
            self.cost(solution),
            solution.bins.iter().map(|bin| bin.bin_type).sum(),
        )
    }

    /// Lower is better. At equal cost, full nodes beside a nearly empty one are closer to saving
    /// it.
    fn potential(&self, solution: &Solution) -> (f64, i64, f64) {
        let worth = |pods: &[u32]| {
            pods.iter().zip(&self.worth).map(|(n, worth)| f64::from(*n) * worth).sum::<f64>()
        };
        let unevenness = solution
            .bins
            .iter()
            .map(|bin| worth(&bin.pods).powi(2) / self.bin_types[bin.bin_type].nonzero_price());
        (worth(&solution.unplaced), self.cost(solution), -unevenness.sum::<f64>())
    }

    fn cost(&self, solution: &Solution) -> i64 {
        solution
            .bins
            .iter()
            .map(|bin| self.bin_types[bin.bin_type].cost(1.0))
            .fold(0, i64::saturating_add)
    }

    /// With no room wasted. Nothing if the bin type cannot take every pod.
    fn least_cost_alone(&self, bin_type: usize) -> Option<i64> {
        let bin_type = &self.bin_types[bin_type];
        if bin_type.takes.contains(&false) {
            return None;
        }
        let needed = |r: usize| {
            self.classes.iter().map(|class| f64::from(class.count) * class.needs[r]).sum::<f64>()
        };
        let nodes = bin_type
            .free
            .iter()
            .enumerate()
            .map(|(r, free)| needed(r) / free.max(1.0))
            .fold(0.0, f64::max)
            .ceil();
        (self.bin_types.len() > 1 && nodes <= bin_type.available.into())
            .then(|| bin_type.cost(nodes))
    }

    fn take_apart(&mut self, mut solution: Solution) -> Solution {
        self.effort += (solution.bins.len() * self.classes.len()) as u64;
        for _ in 0..self.random.usize(1..=MOST_NODES_REFILLED).min(solution.bins.len()) {
            // The last nodes took the leftovers, and have the most to gain.
            let last = solution.bins.len() - 1;
            let bin = solution.bins.remove(if self.random.u8(..3) == 0 {
                last
            } else {
                self.random.usize(..=last)
            });
            for (unplaced, count) in solution.unplaced.iter_mut().zip(bin.pods) {
                *unplaced += count;
            }
            solution.available[bin.bin_type] += 1;
            solution.limits.give_back(self.bin_types[bin.bin_type].group, 1);
        }
        solution
    }

    /// Adds nodes until no pod or no node is left. `noise`, from 0 to 1, is how far values are
    /// distorted.
    fn complete(&mut self, mut solution: Solution, noise: f64) -> Solution {
        let mut distorted = |value: f64| value * (1.0 + noise * (self.random.f64() - 0.5));
        let values: Vec<f64> = self.worth.iter().map(|worth| distorted(*worth)).collect();
        let prices: Vec<f64> =
            self.bin_types.iter().map(|bin_type| distorted(bin_type.nonzero_price())).collect();
        loop {
            let is_available = |p: &usize| {
                solution.available[*p] > 0
                    && solution.limits.exceeded(self.bin_types[*p].group).is_none()
            };
            let cheapest = |set: &Vec<usize>| {
                let available = set.iter().copied().filter(is_available);
                available.min_by(|a, b| prices[*a].total_cmp(&prices[*b]))
            };
            let available: Vec<usize> = self.alike.iter().filter_map(cheapest).collect();
            let rates = available.into_iter().map(|bin_type| {
                let pods = self.fill(bin_type, &solution.unplaced, &values, noise);
                let value: f64 =
                    pods.iter().zip(&values).map(|(count, value)| f64::from(*count) * value).sum();
                (prices[bin_type] / value, Bin { bin_type, pods })
            });
            let best =
                rates.filter(|(rate, _)| rate.is_finite()).min_by(|a, b| a.0.total_cmp(&b.0));
            let Some((_, bin)) = best else { return solution };
            while solution.add(&bin, self.bin_types[bin.bin_type].group) {}
        }
    }

    /// Takes the pod worth most for what it uses of the room that is left, so a scarce resource
    /// weighs more.
    fn fill(&mut self, bin_type: usize, unplaced: &[u32], values: &[f64], noise: f64) -> Vec<u32> {
        let (classes, bin_type) = (self.classes, &self.bin_types[bin_type]);
        let (mut free, mut pods) = (bin_type.free.clone(), vec![0; classes.len()]);
        let mut open: Vec<usize> = (0..classes.len()).filter(|c| bin_type.takes[*c]).collect();
        loop {
            self.effort += open.len() as u64;
            open.retain(|&c| {
                pods[c] < unplaced[c].min(classes[c].most_per_node)
                    && classes[c].needs.iter().zip(&free).all(|(need, free)| need <= free)
            });
            let rates =
                open.iter().map(|&c| (values[c] / shares(&classes[c], &free).sum::<f64>(), c));
            let Some((_, best)) = rates.max_by(|a, b| a.0.total_cmp(&b.0)) else { return pods };
            // Some fillings are out of the reach of any greedy rule.
            let c = if self.random.f64() < noise - 0.4 {
                open[self.random.usize(..open.len())]
            } else {
                best
            };
            pods[c] += 1;
            for (free, need) in free.iter_mut().zip(&classes[c].needs) {
                *free -= need;
            }
        }
    }
}

impl Solution {
    /// Whether there were pods, nodes and room under the limits for one more such node.
    fn add(&mut self, bin: &Bin, group: GroupId) -> bool {
        let has_pods =
            self.unplaced.iter().zip(&bin.pods).all(|(unplaced, count)| count <= unplaced);
        let is_added = has_pods && self.available[bin.bin_type] > 0 && self.limits.take(group);
        if is_added {
            for (unplaced, count) in self.unplaced.iter_mut().zip(&bin.pods) {
                *unplaced -= count;
            }
            self.available[bin.bin_type] -= 1;
            self.bins.push(bin.clone());
        }
        is_added
    }
}

impl BinType {
    /// In millionths, so that equal costs compare as equal.
    fn cost(&self, nodes: f64) -> i64 {
        ((self.price * 1e6).round() * nodes) as i64
    }

    /// Keeps ratios finite for nodes that are stated to cost nothing.
    fn nonzero_price(&self) -> f64 {
        self.price.max(1e-9)
    }
}

fn shares<'c>(class: &'c PodClass, free: &'c [f64]) -> impl Iterator<Item = f64> + 'c {
    class
        .needs
        .iter()
        .zip(free)
        .filter(|(need, _)| **need > 0.0)
        .map(|(need, free)| need / free.max(1.0))
}

fn largest_share(class: &PodClass, free: &[f64]) -> f64 {
    shares(class, free).fold(1.0 / f64::from(class.most_per_node), f64::max)
}
