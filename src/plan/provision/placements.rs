//! Which pods have been placed on which node so far. Pods are given by the position of their
//! equivalence group.

use crate::model::Pod;
use crate::plan::demand::PodEquivalenceGroup;
use crate::plan::state::GroupId;
use crate::scheduling::{
    ClusterSnapshot, FirstFitCursor, FirstFitIndex, Slot, depends_on_other_pods,
};

#[derive(Clone)]
pub struct Placements {
    /// By pod group: the nodes of its first pods.
    pub placed: Vec<Vec<Slot>>,
    /// By pod group: how many of its pods still need a node.
    pub unplaced: Vec<usize>,
    /// Every node that pods may be put on.
    pub nodes: FirstFitIndex,
    /// Those of them that do not exist yet.
    pub new_nodes: Vec<NewNode>,
}

#[derive(Clone, Copy)]
pub struct NewNode {
    pub slot: Slot,
    pub group: GroupId,
    pub zone: Option<usize>,
}

impl Placements {
    /// No pod is placed yet.
    pub fn new(pods: &[PodEquivalenceGroup], nodes: FirstFitIndex) -> Self {
        let unplaced = pods.iter().map(|pod_group| pod_group.pods.len()).collect();
        Self { placed: vec![Vec::new(); pods.len()], unplaced, nodes, new_nodes: Vec::new() }
    }

    pub fn count_unplaced(&self) -> usize {
        self.unplaced.iter().sum()
    }

    pub(super) fn unplaced_of<'p, 'a>(
        &self,
        pods: &'p [PodEquivalenceGroup<'a>],
        pod_group: usize,
    ) -> &'p [&'a Pod] {
        &pods[pod_group].pods[self.placed[pod_group].len()..][..self.unplaced[pod_group]]
    }

    /// Each pod group that still needs a node, with its first such pod.
    pub(super) fn next_pods<'a>(
        &self,
        pods: &[PodEquivalenceGroup<'a>],
    ) -> impl Iterator<Item = (usize, &'a Pod)> {
        (0..pods.len())
            .filter_map(|pod_group| Some((pod_group, *self.unplaced_of(pods, pod_group).first()?)))
    }

    pub(super) fn record(&mut self, pod_group: usize, slot: Slot) {
        self.placed[pod_group].push(slot);
        self.unplaced[pod_group] -= 1;
    }

    /// The pod group's remaining pods get no new node in this pass.
    pub(super) fn postpone(&mut self, pod_group: usize) {
        self.unplaced[pod_group] = 0;
    }

    /// Places every pod that fits one of `nodes`.
    pub(super) fn schedule<'a>(
        &mut self,
        pods: &[PodEquivalenceGroup<'a>],
        cluster: &mut ClusterSnapshot<'a>,
    ) {
        self.schedule_some(pods, 0..pods.len(), cluster);
        self.retry_topology_constrained(pods, cluster);
    }

    /// Pods with affinity or spread rules may fit a node that refused them before others were
    /// placed.
    pub(super) fn retry_topology_constrained<'a>(
        &mut self,
        pods: &[PodEquivalenceGroup<'a>],
        cluster: &mut ClusterSnapshot<'a>,
    ) {
        let constrained = self.next_pods(pods).filter(|(_, pod)| depends_on_other_pods(pod));
        let constrained: Vec<usize> = constrained.map(|(pod_group, _)| pod_group).collect();
        while self.schedule_some(pods, constrained.iter().copied(), cluster) {}
    }

    /// Returns whether any pod was placed.
    fn schedule_some<'a>(
        &mut self,
        pods: &[PodEquivalenceGroup<'a>],
        pod_groups: impl Iterator<Item = usize>,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> bool {
        if self.nodes.is_empty() {
            return false;
        }
        let mut cursor = FirstFitCursor::default();
        let mut has_placed = false;
        // No node has taken a pod of this group, and none has been placed since.
        let mut refused: Option<&PodEquivalenceGroup> = None;
        for pod_group in pod_groups {
            let next = &pods[pod_group];
            if cluster.steps.are_used_up() {
                break;
            }
            if refused.is_some_and(|it| next.has_constraints_of(it) && next.size.covers(&it.size)) {
                continue;
            }
            for &pod in self.unplaced_of(pods, pod_group) {
                let Some(slot) = cursor.find(cluster, &cluster.pre_filter(pod), &mut self.nodes)
                else {
                    refused = Some(next);
                    break;
                };
                refused = None;
                cluster.place(pod, slot);
                self.record(pod_group, slot);
                has_placed = true;
            }
        }
        has_placed
    }
}
