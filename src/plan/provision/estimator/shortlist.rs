//! Finds the best expansion option among many groups without packing every pod onto each of them in
//! every round.
//!
//! The groups are ranked by what they do for a sample of the pods. Only the first few are packed in
//! full, and the expanders choose among those.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Estimator, GroupOption};
use crate::model::{Timestamp, ZONE_LABEL};
use crate::plan::demand::PodEquivalenceGroup;
use crate::plan::provision::Placements;
use crate::plan::provision::expander::ExpansionOption;
use crate::scheduling::{ClusterSnapshot, FirstFitIndex};

/// Up to so many groups, or so many pods times groups, every group is packed in full.
pub(in crate::plan::provision) const FEW_GROUPS: usize = 32;
const FEW_PAIRS: usize = 20_000;
const SHORTLIST: usize = 12;
const SAMPLE: usize = 256;
const FEWEST_ROUNDS_PER_RANKING: usize = 8;

#[derive(Default)]
pub(super) struct Ranking {
    /// Groups that would pack alike, the best first. In each set, the expanders' favourite is first.
    sets: Vec<Vec<usize>>,
    round: usize,
    /// It is made again once the pods have become that few, or in that round.
    holds_above_pods: usize,
    holds_until_round: usize,
}

impl<'a> Estimator<'_, 'a> {
    /// `ranking` is kept from round to round.
    pub(super) fn best_option(
        &self,
        groups: &[usize],
        ranking: &mut Ranking,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Option<ExpansionOption> {
        let mut options = Vec::new();
        if self.is_large(groups) {
            self.update(ranking, groups, cluster);
            options = self.shortlist(ranking, cluster);
        }
        // Groups of one set may still differ in a label that some pod's rule is about.
        if options.is_empty() {
            options = self.expansion_options(groups, cluster);
        }
        self.expander.choose(options)
    }

    /// Like [`Self::expansion_options`], but with estimated figures where that is much quicker.
    pub(super) fn rough_options(
        &self,
        groups: &[usize],
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Vec<ExpansionOption> {
        if self.is_large(groups) {
            self.options_from_sample(groups, cluster)
        } else {
            self.expansion_options(groups, cluster)
        }
    }

    fn is_large(&self, groups: &[usize]) -> bool {
        groups.len() > FEW_GROUPS && groups.len() * self.placements.count_unplaced() > FEW_PAIRS
    }

    fn shortlist(
        &self,
        ranking: &Ranking,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Vec<ExpansionOption> {
        let mut options = Vec::new();
        for set in &ranking.sets {
            let mut open = set.iter().copied().filter(|it| self.groups[*it].may_add(&self.limits));
            let Some(first) = open.next() else { continue };
            let Some(option) = self.expansion_option(first, cluster) else { continue };
            // A group that has used part of its room must not hide those that have more.
            let room = self.groups[first].room;
            if option.nodes == room as usize
                && let Some(roomier) = open.find(|other| self.groups[*other].room > room)
            {
                options.extend(self.expansion_option(roomier, cluster));
            }
            options.push(option);
            let packed: usize = options.iter().map(|option| option.pods).sum();
            if options.len() >= shortlist_length(packed) {
                break;
            }
        }
        options.sort_by_key(|option| option.position);
        options
    }

    fn update(&self, ranking: &mut Ranking, groups: &[usize], cluster: &mut ClusterSnapshot<'a>) {
        let pods = self.placements.count_unplaced();
        ranking.round += 1;
        if pods <= ranking.holds_above_pods || ranking.round >= ranking.holds_until_round {
            ranking.sets = self.rank(groups, cluster);
            ranking.holds_above_pods = pods - pods / 4;
            ranking.holds_until_round =
                ranking.round + FEWEST_ROUNDS_PER_RANKING.max(ranking.round);
        }
    }

    fn rank(&self, groups: &[usize], cluster: &mut ClusterSnapshot<'a>) -> Vec<Vec<usize>> {
        let created = self.placements.next_pods(self.pods).map(|(_, pod)| pod.created);
        let oldest_pod = created.min().unwrap_or_default();
        let unknown = |it: &usize| ExpansionOption::worst(*it, self.groups[*it].group, oldest_pod);
        let mut sets: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
        for set in self.alike(groups, oldest_pod) {
            let set = self.expander.rank(set.iter().map(unknown).collect());
            sets.insert(set[0], set);
        }
        let mut firsts: Vec<usize> = sets.keys().copied().collect();
        firsts.sort_unstable();
        let mut options: Vec<ExpansionOption> = firsts.iter().map(unknown).collect();
        if firsts.len() > SHORTLIST {
            for option in self.options_from_sample(&firsts, cluster) {
                let place = firsts.partition_point(|first| *first < option.position);
                options[place] = option;
            }
        }
        self.expander.rank(options).iter().filter_map(|first| sets.remove(first)).collect()
    }

    /// Sorts the groups that may add a node into sets with the same machines, pods and standing.
    fn alike(&self, groups: &[usize], oldest_pod: Timestamp) -> Vec<Vec<usize>> {
        let zones_matter = self.placements.next_pods(self.pods).any(|(_, pod)| {
            let rules = &pod.shape.rules;
            !(rules.spread.is_empty()
                && rules.affinity.is_empty()
                && rules.anti_affinity.is_empty())
        });
        let pods = self.placements.count_unplaced();
        #[expect(clippy::mutable_key_type, reason = "a queue is compared without its cached order")]
        let mut sets: FxHashMap<_, Vec<usize>> = FxHashMap::default();
        for &position in groups {
            let group = &self.groups[position];
            let template = group.template;
            let zones: Vec<&String> = template.zones.iter().map(|(zone, _)| zone).collect();
            let key = (
                &*group.queue,
                (template.free(), &template.node.capacity, &template.devices),
                zones_matter.then_some((template.node.labels.get(ZONE_LABEL), zones)),
                (group.room as usize).min(pods).next_power_of_two(),
                self.expander.priority(group.group),
                self.expander.failed_at(group.group, oldest_pod).map(Timestamp::unix),
            );
            if group.may_add(&self.limits) {
                sets.entry(key).or_default().push(position);
            }
        }
        sets.into_values().collect()
    }

    /// Packs every so-manyth pod onto as many times fewer nodes. A group that takes none of those is
    /// packed in full.
    fn options_from_sample(
        &self,
        groups: &[usize],
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Vec<ExpansionOption> {
        let stride = self.placements.count_unplaced().div_ceil(SAMPLE).max(1);
        let (mut pods, mut origins, mut passed) = (Vec::new(), Vec::new(), 0_usize);
        for (pod_group, _) in self.placements.next_pods(self.pods) {
            let unplaced = self.placements.unplaced_of(self.pods, pod_group);
            let skipped = passed.next_multiple_of(stride) - passed;
            passed += unplaced.len();
            if skipped < unplaced.len() {
                let chosen = unplaced[skipped..].iter().step_by(stride).copied().collect();
                let constraints = self.pods[pod_group].constraints;
                pods.push(PodEquivalenceGroup { constraints, ..PodEquivalenceGroup::of(chosen) });
                origins.push(pod_group);
            }
        }
        let scaled_down = |position: &usize| {
            let group = &self.groups[*position];
            let takes = origins.iter().map(|pod_group| group.takes(*pod_group)).collect();
            GroupOption {
                room: group.room.div_ceil(stride as u32),
                queue: Rc::new(group.queue.of(takes)),
                ..group.clone()
            }
        };
        let sample = Estimator {
            pods: &pods,
            expander: self.expander,
            groups: groups.iter().map(scaled_down).collect(),
            placements: Placements::new(&pods, FirstFitIndex::default()),
            limits: self.limits.clone(),
        };
        let option = |(in_sample, &position): (usize, &usize)| {
            let Some(option) = sample.expansion_option(in_sample, cluster) else {
                return self.expansion_option(position, cluster);
            };
            let nodes = (option.nodes * stride).min(self.groups[position].room as usize);
            let pods = option.pods * nodes / option.nodes;
            Some(ExpansionOption { position, nodes, pods, ..option })
        };
        groups.iter().enumerate().filter_map(option).collect()
    }
}

/// The fewer pods the packings so far have placed, the more of them are worth making.
fn shortlist_length(packed: usize) -> usize {
    match packed {
        0..SAMPLE => usize::MAX,
        SAMPLE..FEW_PAIRS => SHORTLIST,
        _ => SHORTLIST / 3,
    }
}
