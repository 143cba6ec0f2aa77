//! Finds a node for every pending pod: one that exists, one that is upcoming, or a new one.

use rustc_hash::{FxHashMap, FxHashSet};

use super::increases::Trigger;
use super::served::{self, NodeSource};
use super::trials::Trials;
use super::unserved::{self, Unserved};
use super::upcoming::Upcoming;
use super::verdicts::Verdicts;
use super::{
    ExpanderChain, NewNode, Placements, PlannedGroups, existing, provision, stranded,
    template_mismatch,
};
use crate::model::{PendingPodCause, Pod, Problem, Span, Why};
use crate::plan::PodFinding;
use crate::plan::demand::PodEquivalenceGroup;
use crate::plan::state::{ByGroup, ClusterState, GroupId, NextState, NodeId};
use crate::scheduling::{ClusterSnapshot, Slot};
use crate::settings::Expander;

/// A failed read must not send pods to the wrong group, nor keep them waiting for ever.
const WAIT_FOR_PRIORITIES: Span = Span::minutes(5);

pub(super) struct PendingOutcome<'a> {
    /// The nodes on their way that pods were placed on.
    pub upcoming_nodes: Vec<NewNode>,
    pub new_nodes: Vec<NewNode>,
    pub triggers: FxHashMap<GroupId, Trigger>,
    pub served: Vec<PodFinding>,
    pub unserved: Vec<Unserved<'a>>,
    /// The planning budget left out pods that any node may be needed for.
    pub deferred_pods_need_room: bool,
    pub expected_pods: FxHashMap<NodeId, &'a Pod>,
    pub cancelled_drains: FxHashMap<NodeId, Why>,
    pub awaited_groups: FxHashSet<GroupId>,
    pub expander: ExpanderChain<'a>,
    pub stored: ByGroup<NextState>,
    pub problems: Vec<Problem>,
}

impl PendingOutcome<'_> {
    /// Whether some pod gets a node that the scheduler cannot use yet.
    pub fn gains_nodes(&self) -> bool {
        !(self.upcoming_nodes.is_empty()
            && self.new_nodes.is_empty()
            && self.cancelled_drains.is_empty())
    }
}

/// Returns nothing if the cluster's steps ran out.
pub(super) fn serve<'a>(
    state: &'a ClusterState<'a>,
    pods: &[PodEquivalenceGroup<'a>],
    groups: &mut PlannedGroups<'a>,
    cluster: &mut ClusterSnapshot<'a>,
) -> Option<PendingOutcome<'a>> {
    // Existing nodes.
    let mut pods = pods.to_vec();
    let placements = existing::filter_out_schedulable(state, &mut pods, groups, cluster);
    let (expander, mut problems) = ExpanderChain::new(state);
    // Flaws in the expanders' settings matter only when a group is to be chosen.
    if pods.is_empty() {
        problems.clear();
    }

    // The pods that are left show which earlier drains and scale-ups went wrong.
    let mut stored: ByGroup<NextState> =
        state.groups.iter().map(|group| group.stored.clone()).collect();
    stranded::record(state, &pods, &placements, &mut stored);
    let mismatches =
        template_mismatch::record(state, &pods, &placements, groups, &mut stored, cluster);
    problems.extend(mismatches.problems);
    let trials = Trials::review(state, &pods, groups, &stored, cluster);

    // Upcoming nodes, and nodes that are being drained.
    let mut placements = Upcoming { pods: &pods, groups, expander: &expander, trials: &trials }
        .schedule_on_upcoming(placements, cluster);
    let upcoming_nodes = placements.new_nodes.clone();
    let cancelled_drains = existing::cancel_drains(state, &pods, &mut placements, cluster);

    // New nodes.
    let mut waits = postpone(state, &pods, &mut placements);
    let mut options = groups.options(&pods, cluster, |g| groups.room(g));
    for option in &mut options {
        if !trials.has_history() && stored[option.group].state.anti_flapping.mismatch().is_none() {
            continue;
        }
        option.exclude(|g, pod_group| {
            trials.needs_trial(g, pod_group)
                || template_mismatch::wait(&stored[g], pods[pod_group].sample(), state.now)
                    .is_some()
        });
    }
    let provisioned = provision(&pods, &options, &groups.limits, &expander, &placements, cluster);
    if cluster.steps.are_used_up() {
        return None;
    }
    let placements = provisioned.placements;
    groups.limits = provisioned.limits;
    let new_nodes = placements.new_nodes[upcoming_nodes.len()..].to_vec();
    let sources = add_nodes(&upcoming_nodes, &new_nodes, groups);
    let served = served::list(state, &pods, &placements, &sources);

    // Trial nodes, for the pods on which a group has timed out.
    let started = trials.start(&placements, &upcoming_nodes, &expander, groups, cluster);
    waits.extend(started.waits);

    let mut expected_pods = served.expected_pods;
    expected_pods.extend(mismatches.expected_pods);
    let verdicts = Verdicts { state, groups, stored: &stored };
    Some(PendingOutcome {
        unserved: unserved::list(&pods, &placements, &waits, &verdicts, cluster),
        deferred_pods_need_room: false,
        upcoming_nodes,
        new_nodes,
        triggers: served.triggers.into_iter().chain(started.triggers).collect(),
        served: served.findings,
        expected_pods,
        cancelled_drains,
        awaited_groups: served.awaited_groups,
        expander,
        stored,
        problems,
    })
}

/// Sets aside the pods that may not have a new node yet. Returns why, by pod group.
fn postpone(
    state: &ClusterState,
    pods: &[PodEquivalenceGroup],
    placements: &mut Placements,
) -> FxHashMap<usize, Why> {
    let lacks_priorities = state.snapshot.workloads.priorities_error.is_some()
        && state.settings.expander.0.contains(&Expander::Priority)
        && state.groups.len() > 1;
    let mut waits = FxHashMap::default();
    for (position, pod_group) in pods.iter().enumerate() {
        // The job's pod is new every minute, so its wait would never end.
        let is_own = state.own_pod.is_some_and(|own| own.uid == pod_group.sample().uid);
        let wait_ends = pod_group.sample().created + WAIT_FOR_PRIORITIES;
        let cause = if let Some(until) = pod_group.too_young_until {
            PendingPodCause::TooYoung { until }
        } else if lacks_priorities && state.now < wait_ends && !is_own {
            PendingPodCause::PrioritiesUnreadable { until: wait_ends }
        } else {
            continue;
        };
        placements.postpone(position);
        waits.insert(position, cause.into());
    }
    waits
}

/// Raises the groups' sizes for the new nodes, and says where each node that does not exist yet
/// comes from.
fn add_nodes(
    upcoming: &[NewNode],
    new: &[NewNode],
    groups: &mut PlannedGroups,
) -> FxHashMap<Slot, NodeSource> {
    let mut sources: FxHashMap<Slot, NodeSource> =
        upcoming.iter().map(|node| (node.slot, NodeSource::Upcoming(node.group))).collect();
    for node in new {
        // --max-nodes-per-scaleup only delays a node: another group would be a worse choice for
        // good.
        if groups.left_in_this_pass(node.group) > 0 {
            groups.add_nodes(node.group, 1);
            sources.insert(node.slot, NodeSource::New(node.group));
        } else {
            sources.insert(node.slot, NodeSource::LaterPass(node.group));
        }
    }
    sources
}
