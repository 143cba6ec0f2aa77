//! Estimates again in another order where the outcome shows that the order mattered.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::{Estimator, NewNodes, Packing};
use crate::plan::demand::PodEquivalenceGroup;
use crate::plan::state::GroupId;
use crate::scheduling::{ClusterSnapshot, Slot};

type GroupZones = BTreeSet<(GroupId, Option<usize>)>;

impl<'a> Estimator<'_, 'a> {
    /// Returns the attempt that needs no retry.
    pub(super) fn estimate_with_retries(&self, cluster: &mut ClusterSnapshot<'a>) -> Self {
        let start = cluster.checkpoint();
        let first_new = self.placements.new_nodes.len();
        // The groups and zones whose first node is there from the start, as spread rules will count
        // its zone.
        let mut seeded = GroupZones::new();
        let mut is_by_priority = false;
        loop {
            let mut attempt = self.clone();
            attempt.add_first_nodes(&seeded, cluster);
            if is_by_priority {
                attempt.estimate_by_priority(cluster);
            } else {
                attempt.estimate(cluster);
            }
            let used: GroupZones = attempt.placements.new_nodes[first_new..]
                .iter()
                .map(|node| (node.group, node.zone))
                .collect();
            if !is_by_priority && self.has_priority_inversion(&attempt) {
                is_by_priority = true;
                seeded.clear();
            } else if used.len() > 1
                && !used.is_subset(&seeded)
                && self.has_uneven_spread(&attempt, cluster)
            {
                seeded.extend(used);
            } else {
                if !seeded.is_empty() {
                    attempt.drop_unused_nodes(first_new);
                }
                return attempt;
            }
            cluster.roll_back(start);
        }
    }

    fn add_first_nodes(&mut self, zones: &GroupZones, cluster: &mut ClusterSnapshot<'a>) {
        if zones.is_empty() {
            return;
        }
        let (mut packing, mut limits) = (Packing::default(), self.limits.clone());
        for group in &self.groups {
            let mut source = NewNodes::of(group);
            for (_, zone) in zones.iter().filter(|(g, _)| *g == group.group) {
                packing.nodes.extend(source.add_in(*zone, &mut limits, cluster));
            }
        }
        self.accept(packing, limits, cluster);
        self.placements.schedule(self.pods, cluster);
    }

    fn drop_unused_nodes(&mut self, first_new: usize) {
        let used: FxHashSet<Slot> = self.placements.placed.iter().flatten().copied().collect();
        for node in
            self.placements.new_nodes.extract_if(first_new.., |node| !used.contains(&node.slot))
        {
            self.limits.give_back(node.group, 1);
        }
    }

    /// Pods of one priority get all they can before the next are looked at.
    fn estimate_by_priority(&mut self, cluster: &mut ClusterSnapshot<'a>) {
        let unplaced = std::mem::replace(&mut self.placements.unplaced, vec![0; self.pods.len()]);
        let priority = |pod_group: &PodEquivalenceGroup| pod_group.sample().shape.priority;
        let mut admitted = 0;
        while let Some(first) = self.pods.get(admitted) {
            let rest = &self.pods[admitted..];
            let length = if self.groups.iter().any(|group| group.may_add(&self.limits)) {
                rest.iter().take_while(|other| priority(other) == priority(first)).count()
            } else {
                // Only the room on the nodes is left, and that is given out by priority anyway.
                rest.len()
            };
            let tier = admitted..admitted + length;
            admitted = tier.end;
            self.placements.unplaced[tier.clone()].copy_from_slice(&unplaced[tier]);
            self.placements.schedule(self.pods, cluster);
            self.estimate(cluster);
        }
    }

    /// Whether a limit keeps a pod waiting while a less important one was served.
    fn has_priority_inversion(&self, attempt: &Self) -> bool {
        let priority = |pod_group: usize| self.pods[pod_group].sample().shape.priority;
        let Some(lowest) = self.served_by(attempt).next_back().map(priority) else { return false };
        let limited =
            || self.groups.iter().filter(|group| attempt.limits.exceeded(group.group).is_some());
        let mut waiting = attempt
            .placements
            .next_pods(self.pods)
            .take_while(|(pod_group, _)| priority(*pod_group) > lowest);
        waiting.any(|(pod_group, _)| limited().any(|group| group.takes(pod_group)))
    }

    /// Whether pods were placed that their spread rule would refuse, now that all zones are there.
    fn has_uneven_spread(&self, attempt: &Self, cluster: &ClusterSnapshot<'a>) -> bool {
        self.served_by(attempt)
            .any(|pod_group| cluster.is_spread_unevenly(self.pods[pod_group].sample()))
    }

    /// The pod groups of which the attempt placed a pod, the most important first.
    fn served_by(&self, attempt: &Self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.pods.len()).filter(|pod_group| {
            attempt.placements.unplaced[*pod_group] < self.placements.unplaced[*pod_group]
        })
    }
}
