//! Places pending pods on the nodes that exist.

use rustc_hash::FxHashMap;

use super::takers::PodsByConstraints;
use super::{Placements, PlannedGroups};
use crate::model::{Marks, NodeCause, Why};
use crate::plan::demand::PodEquivalenceGroup;
use crate::plan::state::{ClusterState, NodeId};
use crate::scheduling::{ClusterSnapshot, FirstFitIndex, Slot};

/// Also adds the job's own pod to `pods` if it needs a new node.
///
/// That pod preempts a workload every minute unless some node has room for it. If the pending pods
/// leave it none, it needs a new node. If it can have none, it keeps its place, and its victim
/// needs one.
pub(super) fn filter_out_schedulable<'a>(
    state: &'a ClusterState<'a>,
    pods: &mut Vec<PodEquivalenceGroup<'a>>,
    groups: &PlannedGroups,
    cluster: &mut ClusterSnapshot<'a>,
) -> Placements {
    let start = cluster.checkpoint();
    let mut placements = schedule(state, pods, cluster);
    let Some(own) = state.own_pod else { return placements };
    if placements.nodes.first_fit(cluster, &cluster.pre_filter(own), 0..usize::MAX).is_some() {
        return placements;
    }
    cluster.roll_back(start);
    let alone = [PodEquivalenceGroup::of(vec![own])];
    let can_have_node = state.templates.iter_enumerated().any(|(g, template)| {
        let can_add = groups.upcoming(g) > 0 || groups.obstacle(g).is_none();
        can_add
            && template.as_ref().is_ok_and(|template| {
                PodsByConstraints::new(&alone).could_ever_take(template, cluster)[0]
            })
    });
    if can_have_node {
        pods.extend(alone);
    } else if let Some(slot) = state.slot_of(own) {
        cluster.place(own, slot);
    }
    schedule(state, pods, cluster)
}

/// Cancels the drains of nodes that unplaced pods fit. Such a node is back sooner than a new one
/// arrives.
pub(super) fn cancel_drains<'a>(
    state: &ClusterState,
    pods: &[PodEquivalenceGroup<'a>],
    placements: &mut Placements,
    cluster: &mut ClusterSnapshot<'a>,
) -> FxHashMap<NodeId, Why> {
    let mut cancelled = FxHashMap::default();
    for (id, slot) in reversible_drains(state) {
        let before = cluster.checkpoint();
        cluster.replace_node(slot, state.nodes[id].node.with_marks(&Marks::default()));
        let fitting = placements
            .next_pods(pods)
            .find(|(_, pod)| cluster.fits(&cluster.pre_filter(pod), slot));
        if let Some((_, pod)) = fitting {
            cancelled.insert(id, NodeCause::NeededByPod { pod: pod.id() }.into());
            placements.nodes.push(slot);
            placements.schedule(pods, cluster);
        } else {
            cluster.roll_back(before);
        }
    }
    cancelled
}

/// By pod group: whether such a pod fits a node whose drain could be cancelled.
pub(super) fn fit_draining_nodes<'a>(
    state: &ClusterState,
    pods: &[PodEquivalenceGroup<'a>],
    cluster: &mut ClusterSnapshot<'a>,
) -> Vec<bool> {
    let mut fits = vec![false; pods.len()];
    for (id, slot) in reversible_drains(state) {
        let before = cluster.checkpoint();
        cluster.replace_node(slot, state.nodes[id].node.with_marks(&Marks::default()));
        for (fits, pod_group) in fits.iter_mut().zip(pods) {
            *fits |= cluster.fits(&cluster.pre_filter(pod_group.sample()), slot);
        }
        cluster.roll_back(before);
    }
    fits
}

fn reversible_drains(state: &ClusterState) -> impl Iterator<Item = (NodeId, Slot)> {
    let nodes = state.nodes.iter_enumerated();
    nodes
        .filter(|(_, node)| node.is_draining() && node.node.has_reversible_drain())
        // A person wants that node gone, so the pods get another.
        .filter(|(_, node)| state.removal_request(node).is_none())
        .filter_map(|(id, node)| Some((id, node.slot_without_drain()?)))
}

fn schedule<'a>(
    state: &ClusterState,
    pods: &[PodEquivalenceGroup<'a>],
    cluster: &mut ClusterSnapshot<'a>,
) -> Placements {
    // Nodes whose timer is running come last, so that a pod does not needlessly reset it.
    let open = state
        .nodes
        .iter()
        .filter_map(|node| Some((node.unneeded_since().is_some(), node.schedulable_slot()?)));
    let mut open: Vec<_> = open.collect();
    open.sort_unstable();
    let mut placements =
        Placements::new(pods, open.into_iter().map(|(_, slot)| slot).collect::<FirstFitIndex>());
    placements.schedule(pods, cluster);
    placements
}
