//! Packs pods onto new nodes, group after group, until no group can take any more.

mod bin_packing;
mod cheapest;
mod group_option;
mod new_nodes;
mod packer;
mod queue;
mod retries;
mod shortlist;
mod similar;

pub use group_option::GroupOption;
pub(super) use queue::Queue;
pub(super) use shortlist::FEW_GROUPS;

use super::expander::ExpansionOption;
use super::{ExpanderChain, Limits, Placements};
use crate::model::DeviceUsage;
use crate::plan::demand::PodEquivalenceGroup;
use crate::scheduling::{ClusterSnapshot, FilterFailure};
use new_nodes::NewNodes;
use packer::Packing;
use queue::PackingOrder;
use shortlist::Ranking;

#[derive(Clone)]
pub struct Provisioned {
    /// The placements that were given, with the new nodes and the pods on them.
    pub placements: Placements,
    /// What is left of the limits.
    pub limits: Limits,
}

/// Chooses new nodes for the pods that `placements` leaves unplaced, from these groups and within
/// these limits.
///
/// It decides nothing by itself. The nodes and their pods stay in `cluster`, which the caller may
/// roll back.
pub fn provision<'a>(
    pods: &[PodEquivalenceGroup<'a>],
    groups: &[GroupOption<'a>],
    limits: &Limits,
    expander: &ExpanderChain<'a>,
    placements: &Placements,
    cluster: &mut ClusterSnapshot<'a>,
) -> Provisioned {
    let start = Estimator {
        pods,
        expander,
        groups: groups.to_vec(),
        placements: placements.clone(),
        limits: limits.clone(),
    };
    let Estimator { placements, limits, .. } = start.estimate_with_retries(cluster);
    Provisioned { placements, limits }
}

/// Packs onto all groups at once, beginning with the pods that the fewest of them take.
pub(super) fn pack_most_constrained_first<'a>(
    pods: &[PodEquivalenceGroup<'a>],
    groups: &[GroupOption<'a>],
    expander: &ExpanderChain<'a>,
    placements: &Placements,
    cluster: &mut ClusterSnapshot<'a>,
) -> Placements {
    let all: Vec<usize> = (0..groups.len()).collect();
    let mut order: Vec<usize> = (0..pods.len()).collect();
    order.sort_by_cached_key(|pod_group| {
        groups.iter().filter(|group| group.takes(*pod_group)).count()
    });
    let order = PackingOrder::new(order, pods);
    let mut estimator = Estimator {
        pods,
        expander,
        groups: groups.to_vec(),
        placements: placements.clone(),
        limits: Limits::default(),
    };
    while estimator.expand(&all, &order, cluster) {}
    estimator.placements
}

/// One attempt. Group options and pod groups are given by their positions.
#[derive(Clone)]
struct Estimator<'r, 'a> {
    pods: &'r [PodEquivalenceGroup<'a>],
    expander: &'r ExpanderChain<'a>,
    groups: Vec<GroupOption<'a>>,
    placements: Placements,
    limits: Limits,
}

impl<'a> Estimator<'_, 'a> {
    /// In each round, every group's expansion option for the pods that are left is worked out, and
    /// one is taken.
    fn estimate(&mut self, cluster: &mut ClusterSnapshot<'a>) {
        // A lone group with no price to weigh has nothing to be compared with.
        if matches!(self.groups.as_slice(), [only] if self.expander.price(only.group).is_none()) {
            while self.expand_with_similar(0, cluster) {}
            return;
        }
        let all: Vec<usize> = (0..self.groups.len()).collect();
        let mut ranking = Ranking::default();
        loop {
            let mut priced = Vec::new();
            if self.expander.goes_by_price() {
                priced = self.expander.price_contenders(&self.rough_options(&all, cluster));
            }
            if !priced.is_empty() {
                self.expand_cheapest(&priced, cluster);
            } else if let Some(best) = self.best_option(&all, &mut ranking, cluster) {
                self.expand_with_similar(best.position, cluster);
            } else {
                return;
            }
        }
    }

    /// Returns whether any node was added.
    fn expand_with_similar(&mut self, group: usize, cluster: &mut ClusterSnapshot<'a>) -> bool {
        let queue = self.groups[group].queue.clone();
        let order = queue.order(self.pods, &self.placements.unplaced);
        self.expand(&self.with_similar(group), &order, cluster)
    }

    /// Returns whether any node was added.
    fn expand(
        &mut self,
        groups: &[usize],
        order: &PackingOrder,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> bool {
        let mut limits = self.limits.clone();
        let packing = self.pack(groups, order, &mut limits, cluster);
        // With no new node, no pod would find room that it lacked before.
        if packing.nodes.is_empty() {
            return false;
        }
        self.accept(packing, limits, cluster);
        true
    }

    fn expansion_options(
        &self,
        groups: &[usize],
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Vec<ExpansionOption> {
        if self.placements.count_unplaced() == 0 {
            return Vec::new();
        }
        groups.iter().filter_map(|group| self.expansion_option(*group, cluster)).collect()
    }

    fn expansion_option(
        &self,
        position: usize,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Option<ExpansionOption> {
        let group = &self.groups[position];
        if !group.may_add(&self.limits) {
            return None;
        }
        let before = cluster.checkpoint();
        let order = group.queue.order(self.pods, &self.placements.unplaced);
        let packing = self.pack(&[position], &order, &mut self.limits.clone(), cluster);
        let stranded = self.count_stranded(group, &order, &packing, cluster);
        let mut claimed = DeviceUsage::default();
        for node in &packing.nodes {
            claimed.add(cluster.accelerator_usage(node.slot));
        }
        cluster.roll_back(before);
        let pods = packing.pods.iter().map(|(pod_group, _)| self.pods[*pod_group].sample());
        let option = ExpansionOption::new(
            position,
            group.group,
            &group.template.node,
            packing.nodes.len(),
            pods,
        )?;
        let idle_gpus =
            claimed.share().map_or(option.idle_gpus, |it| option.idle_gpus.min(1.0 - it));
        Some(ExpansionOption { stranded, idle_gpus, ..option })
    }

    /// Counts the pods that must be near those of this packing, and for which it leaves no room
    /// there.
    fn count_stranded(
        &self,
        group: &GroupOption<'a>,
        order: &PackingOrder,
        packing: &Packing,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> usize {
        let mut stranded = 0;
        let packed: Vec<&[(usize, _)]> = packing.pods.chunk_by(|a, b| a.0 == b.0).collect();
        for &pod_group in &order.with_affinity {
            let pod = self.pods[pod_group].sample();
            let mut left = self.placements.unplaced[pod_group];
            if left == 0 || cluster.steps.are_used_up() {
                continue;
            }
            cluster.steps.take(packed.len() as u64);
            // Its partner may have been packed after it.
            left -= packed.iter().find(|run| run[0].0 == pod_group).map_or(0, |run| run.len());
            if left == 0
                || !packed.iter().any(|run| cluster.attracts(self.pods[run[0].0].sample(), pod))
            {
                continue;
            }
            for node in &packing.nodes {
                while left > 0 && cluster.fits(&cluster.pre_filter(pod), node.slot) {
                    cluster.place(pod, node.slot);
                    left -= 1;
                }
            }
            if let Err(failures) = group.template.check(pod, cluster)
                && failures.iter().all(|failure| matches!(failure, FilterFailure::Affinity(_)))
            {
                stranded += left;
            }
        }
        stranded
    }

    /// The group, followed by those that `--balance-similar-node-groups` lets share its new nodes.
    fn with_similar(&self, position: usize) -> Vec<usize> {
        let (expander, leader) = (self.expander, &self.groups[position]);
        if !expander.settings.balance_similar_node_groups {
            return vec![position];
        }
        let order = &leader.queue.order(self.pods, &self.placements.unplaced).pod_groups;
        let waiting = order
            .iter()
            .filter_map(|pod_group| self.placements.unplaced_of(self.pods, *pod_group).first());
        let oldest_pod = waiting.map(|pod| pod.created).min();
        let failed_them_at = |group: &GroupOption| expander.failed_at(group.group, oldest_pod?);
        let is_similar = |other: &GroupOption| {
            similar::are_similar(
                (leader.template, leader.spec),
                (other.template, other.spec),
                expander.settings,
            ) && expander.priority(leader.group) == expander.priority(other.group)
                && failed_them_at(other) <= failed_them_at(leader)
                && expander.price(leader.group) == expander.price(other.group)
                && order.iter().all(|pod_group| {
                    self.placements.unplaced[*pod_group] == 0 || other.takes(*pod_group)
                })
        };
        let others = (0..self.groups.len())
            .filter(|other| *other != position && is_similar(&self.groups[*other]));
        std::iter::once(position).chain(others).collect()
    }

    /// `limits` is what the packing has left.
    fn accept(&mut self, packing: Packing, limits: Limits, cluster: &mut ClusterSnapshot<'a>) {
        self.limits = limits;
        for node in packing.nodes {
            if let Some(group) = self.groups.iter_mut().find(|group| group.group == node.group) {
                group.gain(node);
            }
            self.placements.nodes.push(node.slot);
            self.placements.new_nodes.push(node);
        }
        for (pod_group, slot) in packing.pods {
            self.placements.record(pod_group, slot);
        }
        self.placements.retry_topology_constrained(self.pods, cluster);
    }
}
