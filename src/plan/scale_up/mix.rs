//! Searches for the cheapest set of nodes that holds some pods, going by resources alone.
//!
//! This is bin packing with priced bins, so the search is a heuristic: it fills one node after
//! another with the most value for its price, then takes a few nodes apart again and again and keeps
//! each refill that is no dearer. Its effort is counted rather than timed, and its seed is fixed.

use super::limits::Limits;

/// How many times a pod may be weighed for a place: a few milliseconds' worth.
const EFFORT: u64 = 400_000;
const FRESH_STARTS: usize = 8;
const REFILLS_PER_POD: usize = 40;
const REFILLS_PER_CLASS: usize = 150;
const MOST_NODES_REFILLED: usize = 4;

/// Pods that are alike.
pub(crate) struct Class {
    pub count: u32,
    /// One amount for each resource in play.
    pub needs: Vec<f64>,
    pub most_per_node: u32,
}

/// A group's new nodes.
pub(crate) struct Product {
    pub group: usize,
    pub price: f64,
    pub free: Vec<f64>,
    pub stock: u32,
    /// By class.
    pub takes: Vec<bool>,
}

/// One node to buy.
#[derive(Clone)]
pub(crate) struct Load {
    pub product: usize,
    /// By class.
    pub pods: Vec<u32>,
}

/// Nodes, and what they leave over.
#[derive(Clone)]
struct Basket {
    loads: Vec<Load>,
    /// By class.
    unplaced: Vec<u32>,
    /// By product.
    stock: Vec<u32>,
    limits: Limits,
}

struct Search<'s> {
    classes: &'s [Class],
    products: &'s [Product],
    /// By class: the least that one pod's share of a node can cost.
    worth: Vec<f64>,
    random: fastrand::Rng,
    effort: u64,
}

/// Of two products that do equally well, the earlier is bought.
pub(crate) fn cheapest(classes: &[Class], products: &[Product], limits: &Limits) -> Vec<Load> {
    let worth = classes.iter().enumerate().map(|(c, class)| {
        let takers = products.iter().filter(|product| product.takes[c]);
        takers.map(|product| product.nonzero_price() * largest_share(class, &product.free)).fold(f64::MAX, f64::min)
    });
    let mut search =
        Search { classes, products, worth: worth.collect(), random: fastrand::Rng::with_seed(0), effort: 0 };
    let nothing = Basket {
        loads: Vec::new(),
        unplaced: classes.iter().map(|class| class.count).collect(),
        stock: products.iter().map(|product| product.stock).collect(),
        limits: limits.clone(),
    };
    let mut best = search.solve(&nothing, EFFORT / 2);
    // A mix can be far from the best packing of one group, so each group that could win is tried alone.
    for product in 0..products.len() {
        let (left_out, cost, _) = search.score(&best);
        if search.effort < EFFORT && search.least_cost_alone(product).is_some_and(|least| left_out > 0 || least < cost)
        {
            let mut alone = nothing.clone();
            alone.stock.iter_mut().enumerate().filter(|(p, _)| *p != product).for_each(|(_, stock)| *stock = 0);
            let basket = search.solve(&alone, EFFORT);
            if search.score(&basket) < search.score(&best) {
                best = basket;
            }
        }
    }
    best.loads
}

impl Search<'_> {
    /// Stops early once the effort of the whole search has reached `most_effort`.
    fn solve(&mut self, nothing: &Basket, most_effort: u64) -> Basket {
        let mut best = self.complete(nothing.clone(), 0.0);
        let mut current = best.clone();
        let pods: usize = nothing.unplaced.iter().map(|count| *count as usize).sum();
        for attempt in 0..(REFILLS_PER_POD * pods).min(REFILLS_PER_CLASS * self.classes.len()) {
            if self.effort > most_effort {
                break;
            }
            let is_fresh = attempt % REFILLS_PER_CLASS < FRESH_STARTS && self.effort < most_effort / 2;
            let start = if is_fresh { nothing.clone() } else { self.take_apart(current.clone()) };
            let whim = self.random.f64();
            let basket = self.complete(start, whim);
            if self.score(&basket) < self.score(&best) {
                best = basket.clone();
            }
            if self.promise(&basket) <= self.promise(&current) {
                current = basket;
            }
        }
        best
    }

    /// Lower is better: pods left out, then cost, then how late the products come in the list.
    fn score(&self, basket: &Basket) -> (u32, i64, usize) {
        (basket.unplaced.iter().sum(), self.cost(basket), basket.loads.iter().map(|load| load.product).sum())
    }

    /// Lower is better. At equal cost, full nodes beside a nearly empty one are closer to saving it.
    fn promise(&self, basket: &Basket) -> (f64, i64, f64) {
        let worth = |pods: &[u32]| pods.iter().zip(&self.worth).map(|(n, worth)| f64::from(*n) * worth).sum::<f64>();
        let unevenness =
            basket.loads.iter().map(|load| worth(&load.pods).powi(2) / self.products[load.product].nonzero_price());
        (worth(&basket.unplaced), self.cost(basket), -unevenness.sum::<f64>())
    }

    fn cost(&self, basket: &Basket) -> i64 {
        basket.loads.iter().map(|load| self.products[load.product].cost(1.0)).fold(0, i64::saturating_add)
    }

    /// With no room wasted. Nothing if the product cannot take every pod.
    fn least_cost_alone(&self, product: usize) -> Option<i64> {
        let product = Some(&self.products[product]).filter(|product| product.takes.iter().all(|takes| *takes))?;
        let needed = |r: usize| self.classes.iter().map(|class| f64::from(class.count) * class.needs[r]).sum::<f64>();
        let nodes =
            product.free.iter().enumerate().map(|(r, free)| needed(r) / free.max(1.0)).fold(0.0, f64::max).ceil();
        (self.products.len() > 1 && nodes <= product.stock.into()).then(|| product.cost(nodes))
    }

    fn take_apart(&mut self, mut basket: Basket) -> Basket {
        self.effort += (basket.loads.len() * self.classes.len()) as u64;
        for _ in 0..self.random.usize(1..=MOST_NODES_REFILLED).min(basket.loads.len()) {
            // The last nodes took the leftovers, and have the most to gain.
            let last = basket.loads.len() - 1;
            let load = basket.loads.remove(if self.random.u8(..3) == 0 { last } else { self.random.usize(..=last) });
            basket.unplaced.iter_mut().zip(load.pods).for_each(|(unplaced, count)| *unplaced += count);
            basket.stock[load.product] += 1;
            basket.limits.give_back(self.products[load.product].group);
        }
        basket
    }

    /// Adds nodes until no pod or no node is left. `whim`, from 0 to 1, is how far values are distorted.
    fn complete(&mut self, mut basket: Basket, whim: f64) -> Basket {
        let mut distorted = |value: f64| value * (1.0 + whim * (self.random.f64() - 0.5));
        let values: Vec<f64> = self.worth.iter().map(|worth| distorted(*worth)).collect();
        let prices: Vec<f64> = self.products.iter().map(|product| distorted(product.nonzero_price())).collect();
        loop {
            let is_on_sale =
                |p: &usize| basket.stock[*p] > 0 && basket.limits.obstacle(self.products[*p].group).is_none();
            let on_sale: Vec<usize> = (0..self.products.len()).filter(is_on_sale).collect();
            let bargains = on_sale.into_iter().map(|product| {
                let pods = self.fill(product, &basket.unplaced, &values, whim);
                let value: f64 = pods.iter().zip(&values).map(|(count, value)| f64::from(*count) * value).sum();
                (prices[product] / value, Load { product, pods })
            });
            let best = bargains.filter(|(rate, _)| rate.is_finite()).min_by(|a, b| a.0.total_cmp(&b.0));
            let Some((_, load)) = best else { return basket };
            while basket.add(&load, self.products[load.product].group) {}
        }
    }

    /// Takes the pod worth most for what it uses of the room that is left, so a scarce resource weighs more.
    fn fill(&mut self, product: usize, unplaced: &[u32], values: &[f64], whim: f64) -> Vec<u32> {
        let (classes, product) = (self.classes, &self.products[product]);
        let (mut free, mut pods) = (product.free.clone(), vec![0; classes.len()]);
        let mut open: Vec<usize> = (0..classes.len()).filter(|c| product.takes[*c]).collect();
        loop {
            self.effort += open.len() as u64;
            open.retain(|&c| {
                pods[c] < unplaced[c].min(classes[c].most_per_node)
                    && classes[c].needs.iter().zip(&free).all(|(need, free)| need <= free)
            });
            let rates = open.iter().map(|&c| (values[c] / shares(&classes[c], &free).sum::<f64>(), c));
            let Some((_, best)) = rates.max_by(|a, b| a.0.total_cmp(&b.0)) else { return pods };
            // Some fillings are out of the reach of any greedy rule.
            let c = if self.random.f64() < whim - 0.4 { open[self.random.usize(..open.len())] } else { best };
            pods[c] += 1;
            free.iter_mut().zip(&classes[c].needs).for_each(|(free, need)| *free -= need);
        }
    }
}

impl Basket {
    /// Whether there were pods, stock and room under the limits for one more such node.
    fn add(&mut self, load: &Load, group: usize) -> bool {
        let has_pods = self.unplaced.iter().zip(&load.pods).all(|(unplaced, count)| count <= unplaced);
        let is_added = has_pods && self.stock[load.product] > 0 && self.limits.take(group);
        if is_added {
            self.unplaced.iter_mut().zip(&load.pods).for_each(|(unplaced, count)| *unplaced -= count);
            self.stock[load.product] -= 1;
            self.loads.push(load.clone());
        }
        is_added
    }
}

impl Product {
    /// In millionths, so that equal costs compare as equal.
    fn cost(&self, nodes: f64) -> i64 {
        ((self.price * 1e6).round() * nodes) as i64
    }

    /// Keeps ratios finite for nodes that are stated to cost nothing.
    fn nonzero_price(&self) -> f64 {
        self.price.max(1e-9)
    }
}

fn shares<'c>(class: &'c Class, free: &'c [f64]) -> impl Iterator<Item = f64> + 'c {
    class.needs.iter().zip(free).filter(|(need, _)| **need > 0.0).map(|(need, free)| need / free.max(1.0))
}

fn largest_share(class: &Class, free: &[f64]) -> f64 {
    shares(class, free).fold(1.0 / f64::from(class.most_per_node), f64::max)
}
