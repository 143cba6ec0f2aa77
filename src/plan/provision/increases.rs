//! Turns the planned sizes into one increase for each group, with what it is for.

use rustc_hash::FxHashMap;

use super::PlannedGroups;
use super::capacity::AddedCapacity;
use super::headroom::AddedHeadroom;
use crate::model::{GroupCause, PodRef, ScaleUpCause, ScaleUpPurpose, Why};
use crate::plan::state::{ByGroup, ClusterState, GroupId, NextState};

pub struct Increase {
    pub to: u32,
    pub why: Why,
    pub pods: Vec<PodRef>,
}

/// The pending pods that a group scales up for.
#[derive(Default)]
pub(super) struct Trigger {
    pub pods: Vec<PodRef>,
    /// The new node is a trial, since these groups timed out.
    pub trial_after: Option<Vec<String>>,
}

pub(super) fn list(
    state: &ClusterState,
    mut triggers: FxHashMap<GroupId, Trigger>,
    mut capacity: FxHashMap<GroupId, AddedCapacity>,
    headroom: &FxHashMap<GroupId, AddedHeadroom>,
    groups: &mut PlannedGroups,
    stored: &mut ByGroup<NextState>,
) -> FxHashMap<GroupId, Increase> {
    let mut increases = FxHashMap::default();
    for (g, group) in state.groups.iter_enumerated() {
        let Trigger { mut pods, trial_after } = triggers.remove(&g).unwrap_or_default();
        let capacity = capacity.remove(&g).unwrap_or_default();
        let is_for_pods = !pods.is_empty() || !capacity.pods.is_empty();
        if !groups.scales_up(g) || (state.overrides.scale_up_only_for_pods && !is_for_pods) {
            continue;
        }
        let provisioning = &mut stored[g].state.provisioning;
        if trial_after.is_some() {
            provisioning.start_trial();
        } else {
            provisioning.end_trial();
        }
        // This increase restarts the timer of the open scale-up, which can then no longer time the
        // shortage.
        if provisioning.request().is_some()
            && let Some(shortage) = group.unrecorded_shortage
        {
            provisioning.start_shortage(shortage);
        }

        let mut purposes = Vec::new();
        let nodes = groups.size(g)
            - group.group.target_size
            - capacity.nodes
            - headroom.get(&g).map_or(0, |added| added.nodes);
        if let Some(timed_out) = trial_after {
            purposes.push(ScaleUpPurpose::Trial { timed_out });
        } else if nodes > 0 && pods.is_empty() {
            purposes.push(ScaleUpPurpose::Minimum(group.limits.min.clone()));
        } else if nodes > 0 {
            purposes.push(ScaleUpPurpose::PendingPods { nodes, pods: pods.len() });
        }
        purposes.extend(capacity.purposes);
        pods.extend(capacity.pods);
        if let Some(added) = headroom.get(&g) {
            purposes.push(ScaleUpPurpose::Headroom {
                nodes: added.nodes,
                headroom: added.description.clone(),
            });
        }
        let spans_zones =
            state.templates[g].as_ref().is_ok_and(|template| !template.zones.is_empty());
        let deleting = groups.cover_deleting(g);
        let why = GroupCause::ScaleUp(ScaleUpCause { purposes, spans_zones, deleting }).into();
        increases.insert(g, Increase { to: groups.size(g), why, pods });
    }
    increases
}
