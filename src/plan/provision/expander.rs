//! `--expander`: chooses between the groups' expansion options.

use std::cmp::Reverse;

use super::priorities;
use crate::model::{
    Backoff, CPU, MEMORY, Node, Pod, Price, Problem, Reason, Span, Timestamp, digest,
};
use crate::plan::state::{ByGroup, ClusterState, GroupId};
use crate::settings::{Expander, Settings};

/// A GPU costs more than the rest of its machine, so an idle one outweighs idle CPU and memory
/// together.
const GPU_WEIGHT: f64 = 2.0;

/// Scores closer than this are a tie: they are sums of floating-point shares.
const TIE: f64 = 1e-9;

/// What one group would do for the pods that are left.
#[derive(Clone)]
pub(super) struct ExpansionOption {
    /// Among the group options.
    pub position: usize,
    pub group: GroupId,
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

impl ExpansionOption {
    pub fn new<'p>(
        position: usize,
        group: GroupId,
        node: &Node,
        nodes: usize,
        pods: impl Iterator<Item = &'p Pod> + Clone,
    ) -> Option<Self> {
        let unused = |resource: &str| {
            let requested: f64 =
                pods.clone().map(|pod| pod.shape.requests.get(resource) as f64).sum();
            1.0 - requested / (node.capacity.get(resource).max(1) as f64 * nodes as f64)
        };
        let oldest_pod = pods.clone().map(|pod| pod.created).min()?;
        // Where a group's devices are not known, its GPUs show only in a label.
        let by_label = if node.gpu_type().is_some() { 1.0 } else { 0.0 };
        let idle_gpus =
            node.capacity.gpus().map(|(gpu, _)| unused(gpu)).reduce(f64::min).unwrap_or(by_label);
        let waste = unused(CPU) + unused(MEMORY);
        Some(Self {
            position,
            group,
            nodes,
            pods: pods.count(),
            stranded: 0,
            waste,
            idle_gpus,
            oldest_pod,
        })
    }

    /// Stands for a group that was not packed. Only its priority, price and failures count.
    pub fn worst(position: usize, group: GroupId, oldest_pod: Timestamp) -> Self {
        let nodes = u16::MAX.into();
        Self {
            position,
            group,
            nodes,
            pods: 0,
            stranded: 0,
            waste: 2.0,
            idle_gpus: 1.0,
            oldest_pod,
        }
    }
}

pub struct ExpanderChain<'a> {
    pub(super) settings: &'a Settings,
    traits: ByGroup<GroupTraits>,
}

struct GroupTraits {
    priority: Option<i64>,
    price: Option<Price>,
    /// Stands in for chance, so that a snapshot always gives the same plan.
    random: u32,
    failure: Option<Failure>,
}

#[derive(Clone, Copy)]
struct Failure {
    at: Timestamp,
    /// Until then, one group after another has timed out in its place.
    unmet_until: Timestamp,
}

/// From one group's failure until a pass has asked the next.
const TIME_TO_FALL_BACK: Span = Span::minutes(5);

/// Pods may be replaced while they wait, as the job's own is every minute. So a failure also counts
/// for those that came during the timeouts that followed it.
fn last_failures(state: &ClusterState) -> ByGroup<Option<Failure>> {
    let groups = state.groups.iter_enumerated();
    let mut backoffs: Vec<(GroupId, &Backoff)> = groups
        .filter_map(|(g, group)| Some((g, group.stored.state.provisioning.backoff()?)))
        .collect();
    backoffs.sort_by_key(|(_, backoff)| Reverse(backoff.failed_at));
    let mut failures: ByGroup<Option<Failure>> = vec![None; state.groups.len()].into();
    // The next timeout after the failure at hand, and how long it took.
    let mut next: Option<(Failure, Span)> = None;
    for (g, backoff) in backoffs {
        let at = backoff.failed_at;
        let in_its_place = next.filter(|(next, took)| next.at <= at + TIME_TO_FALL_BACK + *took);
        let unmet_until =
            in_its_place.map_or(at, |(next, _)| next.unmet_until.max(next.at + TIME_TO_FALL_BACK));
        let failure = Failure { at, unmet_until };
        failures[g] = Some(failure);
        if backoff.code == Backoff::TIMEOUT {
            next = Some((failure, state.groups[g].settings.provision_time));
        }
    }
    failures
}

impl<'a> ExpanderChain<'a> {
    /// Also returns the flaws in the expanders' settings.
    pub(super) fn new(state: &ClusterState<'a>) -> (Self, Vec<Problem>) {
        let chain = &state.settings.expander.0;
        let mut problems = Vec::new();
        let mut priorities: ByGroup<Option<i64>> = vec![None; state.groups.len()].into();
        if chain.contains(&Expander::Priority) {
            priorities = priorities::by_group(state, &mut problems);
        }
        if chain.contains(&Expander::Price)
            && state.groups.iter().all(|group| group.settings.hourly_price.is_none())
        {
            let message = "--expander=price has no effect, as no group has a price; set hourly-price in the setting groups, or on Azure pass --azure-retail-prices";
            problems.push(Problem::cluster(Reason::InvalidConfiguration, message));
        }
        let failures = last_failures(state);
        let traits = state.groups.iter_enumerated().map(|(g, group)| GroupTraits {
            priority: priorities[g],
            price: group.settings.hourly_price,
            random: fastrand::Rng::with_seed(digest(&format!("{} {}", group.id(), state.now)))
                .u32(..),
            failure: failures[g],
        });
        (Self { settings: state.settings, traits: traits.collect() }, problems)
    }

    fn chain(&self) -> &[Expander] {
        &self.settings.expander.0
    }

    /// Ties that outlast the chain go to a group without idle GPUs, and then to the first by name.
    pub(super) fn choose(&self, options: Vec<ExpansionOption>) -> Option<ExpansionOption> {
        let mut left = self.narrow(options, self.chain());
        keep_lowest(&mut left, |option| option.idle_gpus);
        left.into_iter().next()
    }

    /// The options' positions, in the order in which they would be chosen.
    pub(super) fn rank(&self, mut options: Vec<ExpansionOption>) -> Vec<usize> {
        let mut ranked = Vec::new();
        while let Some(best) = self.choose(options.clone()) {
            options.retain(|option| option.position != best.position);
            ranked.push(best.position);
        }
        ranked
    }

    /// The positions of the options with a price that are still in the running where the chain
    /// comes to `price`, in the order in which the rest of the chain likes them.
    pub(super) fn price_contenders(&self, options: &[ExpansionOption]) -> Vec<usize> {
        let Some(position) = self.chain().iter().position(|expander| *expander == Expander::Price)
        else {
            return Vec::new();
        };
        let mut left = self.narrow(options.to_vec(), &self.chain()[..position]);
        left.retain(|option| self.price(option.group).is_some());
        let mut contenders = Vec::new();
        while let Some(favourite) = self.narrow(left.clone(), &self.chain()[position + 1..]).first()
        {
            left.retain(|option| option.position != favourite.position);
            contenders.push(favourite.position);
        }
        contenders
    }

    /// When the group last failed, if a pod of this age was already waiting.
    pub(super) fn failed_at(&self, group: GroupId, oldest_pod: Timestamp) -> Option<Timestamp> {
        let failure = self.traits[group].failure?;
        (failure.unmet_until >= oldest_pod).then_some(failure.at)
    }

    /// Only where priorities are compared.
    pub fn priority(&self, group: GroupId) -> Option<i64> {
        self.traits[group].priority
    }

    pub(super) fn goes_by_price(&self) -> bool {
        self.chain().contains(&Expander::Price)
    }

    /// Only where prices are compared.
    pub(super) fn price(&self, group: GroupId) -> Option<Price> {
        if self.goes_by_price() { self.traits[group].price } else { None }
    }

    fn narrow(
        &self,
        mut options: Vec<ExpansionOption>,
        chain: &[Expander],
    ) -> Vec<ExpansionOption> {
        // A group that has already failed these pods waits until every other has had its turn.
        keep_lowest(&mut options, |option| {
            self.failed_at(option.group, option.oldest_pod).map_or(-1.0, |at| at.unix() as f64)
        });
        keep_lowest(&mut options, |option| option.stranded as f64);
        for expander in chain {
            if *expander == Expander::Price {
                // Costs compare only for the same pods.
                keep_lowest(&mut options, |option| {
                    self.price(option.group).map_or(0.0, |_| -(option.pods as f64))
                });
            }
            keep_lowest(&mut options, |option| match expander {
                Expander::LeastWaste => option.waste + GPU_WEIGHT * option.idle_gpus,
                Expander::MostPods => -(option.pods as f64),
                Expander::LeastNodes => option.nodes as f64,
                Expander::Priority => self.traits[option.group]
                    .priority
                    .map_or(f64::MAX, |priority| -(priority as f64)),
                Expander::Price => self
                    .price(option.group)
                    .map_or(f64::MAX, |price| price.times(option.nodes as i64).as_f64()),
                Expander::Random => self.traits[option.group].random.into(),
            });
        }
        options
    }
}

fn keep_lowest(options: &mut Vec<ExpansionOption>, score: impl Fn(&ExpansionOption) -> f64) {
    let lowest = options.iter().map(&score).fold(f64::INFINITY, f64::min);
    options.retain(|option| score(option) <= lowest + TIE);
}
