//! Records a drain that left a pod pending, so that scale-down and scale-up do not flap.
//!
//! The simulation packs a node's pods as it likes. The scheduler takes them in any order, and may
//! give a small pod the only room that a large one had. Once that has happened to a workload, its
//! pods are evicted only where no order can strand them.

use std::collections::BTreeSet;

use super::Placements;
use crate::model::{GroupCause, PastDrain, Pod, Span};
use crate::plan::demand::PodEquivalenceGroup;
use crate::plan::state::{ByGroup, ClusterState, NextState};

/// How long after a node has been emptied a controller may still be replacing its pods.
const REPLACED_WITHIN: Span = Span::seconds(15);

/// `placements` has the pods that fit existing nodes.
pub(super) fn record(
    state: &ClusterState,
    pods: &[PodEquivalenceGroup],
    placements: &Placements,
    stored: &mut ByGroup<NextState>,
) {
    // Which pods of a pod group were placed is arbitrary, so all of them count.
    let short =
        || placements.next_pods(pods).flat_map(|(pod_group, _)| &pods[pod_group].pods).copied();
    for (group, stored) in state.groups.iter().zip(stored).filter(|(group, _)| !group.is_held()) {
        let under_way = PastDrain::of(
            state.members(group).filter_map(|member| member.node.removal()),
            state.now,
        );
        let mut workloads = BTreeSet::new();
        for drain in under_way.iter().chain(stored.state.anti_flapping.last_drain()) {
            let in_time = short()
                .filter(|pod| (drain.from..=drain.to + REPLACED_WITHIN).contains(&pod.created));
            workloads.extend(
                in_time.map(Pod::workload).filter(|workload| drain.workloads.contains(workload)),
            );
        }
        let workloads = stored.state.anti_flapping.strand(workloads, state.now);
        if !workloads.is_empty() {
            stored.why = Some(GroupCause::DrainLeftPodsPending { workloads }.into());
        }
    }
}
