//! First fit, adding a node to the smallest group whenever a pod fits none of those added so far.

use super::queue::{BLOCK, PackingOrder};
use super::{Estimator, GroupOption, NewNodes};
use crate::model::Pod;
use crate::plan::demand::PodEquivalenceGroup;
use crate::plan::provision::{Limits, NewNode};
use crate::scheduling::{ClusterSnapshot, FirstFitCursor, FirstFitIndex, Room, Slot};

/// With more nodes that have room than this, only the most of each resource is kept.
const MOST_GAPS: usize = 16;

/// The result of one packing. It stays in the simulated cluster until rolled back.
#[derive(Default)]
pub(super) struct Packing {
    pub nodes: Vec<NewNode>,
    /// Each pod's pod group and node.
    pub pods: Vec<(usize, Slot)>,
}

struct Packer<'r, 'a> {
    sources: Vec<NewNodes<'r, 'a>>,
    limits: &'r mut Limits,
    nodes: FirstFitIndex,
    cursor: FirstFitCursor<'a>,
    packing: Packing,
    /// A spread rule keeps pods with these constraints off every new node, until another is placed.
    crowded: Option<usize>,
}

impl<'a> Estimator<'_, 'a> {
    pub(super) fn pack(
        &self,
        groups: &[usize],
        order: &PackingOrder,
        limits: &mut Limits,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Packing {
        let groups = || groups.iter().map(|group| &self.groups[*group]);
        let open = groups().filter(|group| group.may_add(limits));
        let first = open.filter_map(|group| self.first_to_fit(group, order, cluster)).min();
        let Some(first) = first else { return Packing::default() };
        let mut packer = Packer {
            sources: groups().map(NewNodes::of).collect(),
            limits,
            nodes: FirstFitIndex::default(),
            cursor: FirstFitCursor::default(),
            packing: Packing::default(),
            crowded: None,
        };
        let (mut gaps, mut pods_in_gaps) = (vec![Room::BOUNDLESS], 0);
        for (block, summary) in order.blocks.iter().enumerate().skip(first / BLOCK) {
            if packer.packing.pods.len() > pods_in_gaps {
                (gaps, pods_in_gaps) =
                    (packer.gaps(&order.least, cluster), packer.packing.pods.len());
            }
            if gaps.is_empty() || cluster.steps.are_used_up() {
                break;
            }
            let may_fit = |size: &Room| gaps.iter().any(|gap| gap.covers(size));
            let is_crowded = packer.crowded.is_some() && packer.crowded == summary.constraints;
            if is_crowded || !may_fit(&summary.least) {
                continue;
            }
            let end = order.pod_groups.len().min((block + 1) * BLOCK);
            let positions = first.max(block * BLOCK)..end;
            cluster.steps.take(positions.len() as u64 / 8);
            for &pod_group in &order.pod_groups[positions] {
                if self.placements.unplaced[pod_group] > 0 && may_fit(&self.pods[pod_group].size) {
                    let pods = self.placements.unplaced_of(self.pods, pod_group);
                    packer.place(pod_group, &self.pods[pod_group], pods, cluster);
                }
            }
        }
        packer.packing
    }

    /// The position of the first unplaced pod that fits a new node. One node serves to try them all.
    fn first_to_fit(
        &self,
        group: &GroupOption<'a>,
        order: &PackingOrder,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Option<usize> {
        let is_wanted = |it: &usize| self.placements.unplaced[*it] > 0 && group.takes(*it);
        let start = order.pod_groups.iter().position(is_wanted);
        cluster.steps.take(start.unwrap_or(order.pod_groups.len()) as u64 / 8);
        let start = start?;
        let in_zone = |zone: Option<usize>| {
            let before = cluster.checkpoint();
            let slot = group.template.add_node(zone, cluster);
            // The group takes each of the pods by size, so a refusal is about their constraints.
            let mut refused: Option<usize> = None;
            let mut position = start;
            while let Some(&pod_group) = order.pod_groups.get(position) {
                if refused.is_some() && refused == order.blocks[position / BLOCK].constraints {
                    position = (position + 1).next_multiple_of(BLOCK);
                    continue;
                }
                let constraints = self.pods[pod_group].constraints;
                if is_wanted(&pod_group) && (refused.is_none() || refused != constraints) {
                    let pod = self.placements.unplaced_of(self.pods, pod_group)[0];
                    if cluster.fits(&cluster.pre_filter(pod), slot) {
                        break;
                    }
                    refused = constraints;
                }
                position += 1;
            }
            cluster.roll_back(before);
            position
        };
        let first = group.template.zone_choices().into_iter().map(in_zone).min()?;
        (first < order.pod_groups.len()).then_some(first)
    }
}

impl<'a> Packer<'_, 'a> {
    /// Places the pods until one finds no node.
    fn place(
        &mut self,
        position: usize,
        pod_group: &PodEquivalenceGroup<'a>,
        pods: &[&'a Pod],
        cluster: &mut ClusterSnapshot<'a>,
    ) {
        if self.crowded.is_some() && self.crowded == pod_group.constraints {
            return;
        }
        for &pod in pods {
            let state = cluster.pre_filter(pod);
            // Under zone spread most tries end so, and need no search.
            if self.sources.iter().all(|source| source.is_crowded(&state, cluster)) {
                self.crowded = pod_group.constraints;
                return;
            }
            let found = self.cursor.find(cluster, &state, &mut self.nodes);
            let Some(slot) = found.or_else(|| self.add_node_for(pod, position, cluster)) else {
                return;
            };
            cluster.place(pod, slot);
            self.packing.pods.push((position, slot));
            self.crowded = None;
        }
    }

    fn add_node_for(
        &mut self,
        pod: &'a Pod,
        pod_group: usize,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Option<Slot> {
        self.sources.sort_by_key(NewNodes::group_size);
        let mut takers = self.sources.iter_mut().filter(|source| source.group.takes(pod_group));
        let node = takers.find_map(|source| source.add_for(pod, self.limits, cluster))?;
        self.nodes.push(node.slot);
        self.packing.nodes.push(node);
        Some(node.slot)
    }

    /// A pod that none of these covers finds no node. `least` is what every pod needs.
    fn gaps(&self, least: &Room, cluster: &ClusterSnapshot) -> Vec<Room> {
        if self.sources.iter().any(|source| source.may_add(self.limits)) {
            return vec![Room::BOUNDLESS];
        }
        let rooms = self.packing.nodes.iter().map(|node| cluster.room(node.slot));
        let gaps: Vec<Room> = rooms.filter(|room| room.covers(least)).collect();
        if gaps.len() > MOST_GAPS {
            vec![gaps.into_iter().fold(Room::NONE, Room::max)]
        } else {
            gaps
        }
    }
}
