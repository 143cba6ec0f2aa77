//! Notices a new node that refuses the pods it came for, so that its group is not asked for another
//! like it.
//!
//! A template may promise a label that nodes lack, or say nothing of a taint that they have.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::takers::PodsByConstraints;
use super::{Placements, PlannedGroups};
use crate::model::{
    GroupCause, Pod, Problem, Reason, Role, Target, TemplateMismatch, Timestamp, Why,
};
use crate::plan::demand::PodEquivalenceGroup;
use crate::plan::state::{ByGroup, ClusterState, EQUIPPED_WITHIN, GroupStatus, NextState, NodeId};
use crate::scheduling::{ClusterSnapshot, FilterFailure, Slot};

#[derive(Default)]
pub(super) struct Mismatches<'a> {
    /// Nodes that refuse these pods for now, and are young enough to gain what they lack.
    pub expected_pods: FxHashMap<NodeId, &'a Pod>,
    pub problems: Vec<Problem>,
}

struct RecentNode {
    id: NodeId,
    slot: Slot,
    created: Timestamp,
}

/// `placements` has the pods that fit existing nodes.
pub(super) fn record<'a>(
    state: &'a ClusterState<'a>,
    pods: &[PodEquivalenceGroup<'a>],
    placements: &Placements,
    groups: &mut PlannedGroups,
    stored: &mut ByGroup<NextState>,
    cluster: &mut ClusterSnapshot<'a>,
) -> Mismatches<'a> {
    let mut mismatches = Mismatches::default();
    let by_constraints = PodsByConstraints::new(pods);
    for (g, group) in state.groups.iter_enumerated().filter(|(_, group)| !group.is_held()) {
        let Ok(template) = &state.templates[g] else { continue };
        let recent = recent_nodes(state, group);
        let Some(newest) = recent.first() else { continue };

        let mut waiting: Vec<(usize, &Pod)> =
            placements.next_pods(pods).filter(|(_, pod)| pod.created < newest.created).collect();
        if waiting.is_empty() {
            continue;
        }
        let fits_template = by_constraints.could_ever_take(template, cluster);
        waiting.retain(|(pod_group, _)| fits_template[*pod_group]);

        if state.now - newest.created < EQUIPPED_WITHIN {
            for node in recent.iter().take_while(|node| state.now - node.created < EQUIPPED_WITHIN)
            {
                let is_refused = |(_, pod): &&(usize, &'a Pod)| {
                    pod.created < node.created && own_failure(pod, node.slot, cluster).is_some()
                };
                if let Some((_, pod)) = waiting.iter().find(is_refused) {
                    groups.expect_node(g);
                    mismatches.expected_pods.insert(node.id, pod);
                }
            }
            continue;
        }
        let stored = &mut stored[g];
        if stored
            .state
            .anti_flapping
            .mismatch()
            .is_some_and(|known| known.node_created >= newest.created)
        {
            continue;
        }
        // One odd node among good ones says nothing of the next, nor does one zone of the others.
        let refused_by_all = |(pod_group, pod): (usize, &'a Pod)| {
            let witnesses = &recent[..recent.partition_point(|node| node.created > pod.created)];
            let failure = lasting_failure(pod, witnesses.first()?.slot, cluster)?;
            let all_agree =
                witnesses.iter().all(|node| lasting_failure(pod, node.slot, cluster).is_some());
            (all_agree && witnesses.len() >= template.zones.len())
                .then_some((pod_group, pod, failure))
        };
        let refused: Vec<(usize, &Pod, FilterFailure)> =
            waiting.into_iter().filter_map(refused_by_all).collect();
        let Some((_, pod, failure)) = refused.first() else { continue };
        let node = state.nodes[newest.id].name().to_owned();
        let why =
            Why::from(GroupCause::TemplateMismatch { node, pod: pod.id(), failure: failure.why() });
        // Each pod without a controller is a workload of its own.
        let all = refused.iter().flat_map(|(pod_group, ..)| &pods[*pod_group].pods);
        let workloads = all.map(|pod| pod.workload()).collect();
        stored.state.anti_flapping.mismatched(
            group.group,
            newest.created,
            workloads,
            why.message(),
        );
        stored.why = Some(why.clone());
        mismatches.problems.push(why.about(Target::Group(group.id().to_owned())));
    }
    mismatches
}

/// Why the group adds no node for this pod, whatever its template says.
pub(super) fn wait(stored: &NextState, pod: &Pod, now: Timestamp) -> Option<Why> {
    stored.state.anti_flapping.mismatch().filter(|mismatch| mismatch.is_about(pod))?.in_force(now)
}

/// The group's schedulable nodes of the last day, newest first.
fn recent_nodes(state: &ClusterState, group: &GroupStatus) -> Vec<RecentNode> {
    let mut recent = Vec::new();
    for &id in &group.members {
        let created = state.nodes[id].node.created;
        if let Some(slot) = state.nodes[id].schedulable_slot()
            && state.now - created < TemplateMismatch::LONGEST_WAIT
        {
            recent.push(RecentNode { id, slot, created });
        }
    }
    recent.sort_by_key(|node| Reverse(node.created));
    recent
}

/// Also a volume that cannot be used from the node, which other pods on it would hide.
fn lasting_failure<'a>(
    pod: &'a Pod,
    slot: Slot,
    cluster: &ClusterSnapshot<'a>,
) -> Option<FilterFailure<'a>> {
    own_failure(pod, slot, cluster).or_else(|| {
        let failure = cluster.check_volumes(&cluster.pre_filter(pod), slot).err()?;
        matches!(failure, FilterFailure::VolumeAffinity { .. } | FilterFailure::VolumeZone { .. })
            .then_some(failure)
    })
}

/// A filter failure that lies in the node itself, and not in the workloads on it or around it.
fn own_failure<'a>(
    pod: &'a Pod,
    slot: Slot,
    cluster: &ClusterSnapshot<'a>,
) -> Option<FilterFailure<'a>> {
    let failure = cluster.check(&cluster.pre_filter(pod), slot).err()?;
    let lies_in_node = match (&failure, failure.reason()) {
        (FilterFailure::Insufficient { resource, .. }, _) => {
            cluster.node(slot).allocatable.get(resource) == 0 || is_empty(slot, cluster)
        }
        (_, Reason::NodeSelector | Reason::Taint) => true,
        (_, Reason::Volume | Reason::VolumeLimit | Reason::Device) => is_empty(slot, cluster),
        _ => false,
    };
    lies_in_node.then_some(failure)
}

fn is_empty(slot: Slot, cluster: &ClusterSnapshot) -> bool {
    cluster.pods(slot).iter().all(|pod| pod.shape.role != Role::Workload)
}
