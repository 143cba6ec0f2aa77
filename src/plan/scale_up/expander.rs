//! Chooses between the groups' offers.

use super::priorities;
use crate::model::{CPU, MEMORY, Node, Pod, Price, Problem, Reason, Timestamp, digest};
use crate::plan::census::Census;
use crate::settings::Expander;

/// A GPU costs more than the rest of its machine, so an idle one outweighs idle CPU and memory together.
const GPU_WEIGHT: f64 = 2.0;

/// Scores closer than this are a tie: they are sums of floating-point shares.
const TIE: f64 = 1e-9;

/// What one group would do for the pods that are left.
#[derive(Clone)]
pub(crate) struct Offer {
    pub supply: usize,
    pub group: usize,
    pub nodes: usize,
    pub pods: usize,
    /// Pods that its placements leave with no node that their affinity allows.
    pub stranded: usize,
    /// The unused share of the new CPU plus that of the new memory.
    pub waste: f64,
    /// The unused share of the new GPUs.
    pub idle_gpus: f64,
    pub oldest_pod: Timestamp,
}

impl Offer {
    pub fn new<'p>(
        supply: usize,
        group: usize,
        node: &Node,
        nodes: usize,
        pods: impl Iterator<Item = &'p Pod> + Clone,
    ) -> Option<Self> {
        let unused = |resource: &str| {
            let requested: f64 = pods.clone().map(|pod| pod.shape.requests.get(resource) as f64).sum();
            1.0 - requested / (node.capacity.get(resource).max(1) as f64 * nodes as f64)
        };
        let oldest_pod = pods.clone().map(|pod| pod.created).min()?;
        // GPUs that come through dynamic resource allocation show only in a label.
        let by_label = if node.gpu_type().is_some() { 1.0 } else { 0.0 };
        let idle_gpus = node.capacity.gpus().map(|(gpu, _)| unused(gpu)).reduce(f64::min).unwrap_or(by_label);
        let waste = unused(CPU) + unused(MEMORY);
        Some(Self { supply, group, nodes, pods: pods.count(), stranded: 0, waste, idle_gpus, oldest_pod })
    }
}

pub(crate) struct Chooser {
    chain: Vec<Expander>,
    /// By group.
    traits: Vec<Traits>,
}

struct Traits {
    priority: Option<i64>,
    price: Option<Price>,
    /// Stands in for chance, so that a snapshot always gives the same plan.
    lot: u32,
    failed_at: Option<Timestamp>,
}

impl Chooser {
    pub fn new(census: &mut Census, is_needed: bool) -> Self {
        let chain = census.settings.expander.0.clone();
        let mut priorities = vec![None; census.groups.len()];
        if is_needed && chain.contains(&Expander::Priority) {
            priorities = priorities::by_group(census);
        }
        if is_needed
            && chain.contains(&Expander::Price)
            && census.groups.iter().all(|view| view.settings.hourly_price.is_none())
        {
            let message =
                "--expander=price has no effect, as no group has a price; set hourly-price in the setting groups";
            census.plan.problems.push(Problem::cluster(Reason::InvalidConfiguration, message));
        }
        let traits = census.groups.iter().zip(priorities).map(|(view, priority)| Traits {
            priority,
            price: view.settings.hourly_price,
            lot: fastrand::Rng::with_seed(digest(&format!("{} {}", view.id(), census.now))).u32(..),
            failed_at: view.state.backoff.as_ref().map(|backoff| backoff.failed_at),
        });
        Self { chain, traits: traits.collect() }
    }

    /// Ties that outlast the chain go to a group without idle GPUs, and then to the first by name.
    pub fn choose(&self, offers: Vec<Offer>) -> Option<Offer> {
        let mut left = self.narrow(offers, &self.chain);
        keep_lowest(&mut left, |offer| offer.idle_gpus);
        left.into_iter().next()
    }

    /// The supplies with a price that are still in the running where the chain comes to `price`, in the
    /// order in which the rest of the chain likes them.
    pub fn price_contenders(&self, offers: &[Offer]) -> Vec<usize> {
        let Some(position) = self.chain.iter().position(|expander| *expander == Expander::Price) else {
            return Vec::new();
        };
        let mut left = self.narrow(offers.to_vec(), &self.chain[..position]);
        left.retain(|offer| self.price(offer.group).is_some());
        let next = || {
            let favourite = self.narrow(left.clone(), &self.chain[position + 1..]).first()?.supply;
            left.retain(|offer| offer.supply != favourite);
            Some(favourite)
        };
        std::iter::from_fn(next).collect()
    }

    /// When the group last failed, if a pod of this age was already waiting.
    pub fn failed_at(&self, group: usize, oldest_pod: Timestamp) -> Option<Timestamp> {
        self.traits[group].failed_at.filter(|at| *at >= oldest_pod)
    }

    /// Only where priorities are compared.
    pub fn priority(&self, group: usize) -> Option<i64> {
        self.traits[group].priority
    }

    pub fn goes_by_price(&self) -> bool {
        self.chain.contains(&Expander::Price)
    }

    /// Only where prices are compared.
    pub fn price(&self, group: usize) -> Option<Price> {
        self.traits[group].price.filter(|_| self.goes_by_price())
    }

    fn narrow(&self, mut offers: Vec<Offer>, chain: &[Expander]) -> Vec<Offer> {
        // A group that has already failed these pods waits until every other has had its turn.
        keep_lowest(&mut offers, |offer| {
            self.failed_at(offer.group, offer.oldest_pod).map_or(-1.0, |at| at.unix() as f64)
        });
        keep_lowest(&mut offers, |offer| offer.stranded as f64);
        for expander in chain {
            if *expander == Expander::Price {
                // Costs compare only for the same pods.
                keep_lowest(&mut offers, |offer| self.price(offer.group).map_or(0.0, |_| -(offer.pods as f64)));
            }
            keep_lowest(&mut offers, |offer| match expander {
                Expander::LeastWaste => offer.waste + GPU_WEIGHT * offer.idle_gpus,
                Expander::MostPods => -(offer.pods as f64),
                Expander::LeastNodes => offer.nodes as f64,
                Expander::Priority => self.traits[offer.group].priority.map_or(f64::MAX, |priority| -(priority as f64)),
                Expander::Price => {
                    self.price(offer.group).map_or(f64::MAX, |price| price.times(offer.nodes as i64).as_f64())
                }
                Expander::Random => self.traits[offer.group].lot.into(),
            });
        }
        offers
    }
}

fn keep_lowest(offers: &mut Vec<Offer>, score: impl Fn(&Offer) -> f64) {
    let lowest = offers.iter().map(&score).fold(f64::INFINITY, f64::min);
    offers.retain(|offer| score(offer) <= lowest + TIE);
}
