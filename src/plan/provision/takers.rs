//! Which pods a group's empty node could take.

use rustc_hash::FxHashMap;

use crate::plan::demand::PodEquivalenceGroup;
use crate::plan::state::NodeTemplate;
use crate::scheduling::{ClusterSnapshot, FilterFailure};

/// The filters run once for all pod groups that differ only in size.
pub(super) struct PodsByConstraints<'r, 'a> {
    pods: &'r [PodEquivalenceGroup<'a>],
    /// Positions in `pods`. No list is empty.
    members: Vec<Vec<usize>>,
}

impl<'r, 'a> PodsByConstraints<'r, 'a> {
    pub fn new(pods: &'r [PodEquivalenceGroup<'a>]) -> Self {
        let mut members: Vec<Vec<usize>> = Vec::new();
        let mut lists: FxHashMap<usize, usize> = FxHashMap::default();
        for (position, pod_group) in pods.iter().enumerate() {
            let next = members.len();
            let list = pod_group.constraints.map_or(next, |id| *lists.entry(id).or_insert(next));
            match members.get_mut(list) {
                Some(list) => list.push(position),
                None => members.push(vec![position]),
            }
        }
        Self { pods, members }
    }

    /// By pod group: whether an empty node takes such a pod now, or might once other pods have been
    /// placed.
    pub fn could_ever_take(
        &self,
        template: &'a NodeTemplate,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Vec<bool> {
        let mut takes = vec![false; self.pods.len()];
        for zone in template.zone_choices() {
            let before = cluster.checkpoint();
            let slot = template.add_node(zone, cluster);
            for members in &self.members {
                let pod = self.pods[members[0]].sample();
                let answer = cluster.check(&cluster.pre_filter(pod).without_size(), slot);
                if let Ok(()) | Err(FilterFailure::Skew { .. } | FilterFailure::Affinity(_)) =
                    answer
                {
                    let room = cluster.room_open_to(pod, slot);
                    for &pod_group in members {
                        takes[pod_group] |= room.covers(&self.pods[pod_group].size);
                    }
                }
            }
            cluster.roll_back(before);
        }
        takes
    }
}
