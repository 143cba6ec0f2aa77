//! Adds nodes for the virtual pods of headroom, with what the pending pods have left of every
//! limit.

use rustc_hash::{FxHashMap, FxHashSet};

use super::pending::PendingOutcome;
use super::{ExpanderChain, Limits, Placements, PlannedGroups, provision};
use crate::model::{BudgetCause, GroupCause, Problem, Reason, Target, Why, Workloads};
use crate::plan::HeadroomFinding;
use crate::plan::demand::{Demand, PodEquivalenceGroup};
use crate::plan::headroom::{GroupHeadroom, SpareCapacity};
use crate::plan::state::{ClusterState, GroupId};
use crate::scheduling::{ClusterSnapshot, FirstFitIndex};

/// Bounds the virtual pods that are in memory at once.
const NODES_AT_ONCE: u32 = 100;

#[derive(Default)]
pub(super) struct HeadroomOutcome<'a> {
    pub added: FxHashMap<GroupId, AddedHeadroom>,
    pub findings: FxHashMap<GroupId, HeadroomFinding>,
    pub awaited_groups: FxHashSet<GroupId>,
    pub spare: Option<SpareCapacity<'a>>,
    pub problems: Vec<Problem>,
}

pub(super) struct AddedHeadroom {
    pub nodes: u32,
    pub description: String,
}

pub(super) fn fill<'a>(
    state: &'a ClusterState<'a>,
    demand: &Demand<'a>,
    pending: &PendingOutcome<'a>,
    groups: &mut PlannedGroups<'a>,
    cluster: &ClusterSnapshot<'a>,
) -> HeadroomOutcome<'a> {
    let mut outcome = HeadroomOutcome::default();
    let new_nodes = |g: GroupId| {
        let nodes = pending.upcoming_nodes.iter().chain(&pending.new_nodes);
        nodes.filter(|node| node.group == g).map(|node| node.slot).collect()
    };
    let Some(mut spare) = SpareCapacity::measure(state, &demand.headroom, cluster, new_nodes)
    else {
        return outcome;
    };
    let claimed =
        |g: GroupId| pending.upcoming_nodes.iter().filter(|node| node.group == g).count() as u32;
    for headroom in &mut spare.groups {
        headroom.expect_nodes(groups.upcoming(headroom.group) - claimed(headroom.group));
    }
    let mut yields = yield_to_pending_pods(state, pending, &mut spare.groups, &mut groups.limits);
    let awaits_idle_nodes = state.groups.keys().any(|g| {
        groups.upcoming(g) > claimed(g) && spare.of(g).is_none_or(GroupHeadroom::awaits_a_node_over)
    });

    for headroom in &mut spare.groups {
        let g = headroom.group;
        if headroom.shortfall() > 0 {
            outcome.awaited_groups.insert(g);
        }
        let mut obstacle = yields.remove(&g);
        if let Err(why) = headroom.check_fits_new_node() {
            outcome
                .problems
                .push(why.clone().about(Target::Group(state.groups[g].id().to_owned())));
            obstacle.get_or_insert(why);
        }
        if headroom.template.node.cordoned {
            obstacle.get_or_insert(GroupCause::HeadroomWouldBeCordoned.into());
        }
        if pending.deferred_pods_need_room {
            obstacle.get_or_insert(BudgetCause::Headroom.into());
        }
        // A trial node is added alone.
        let is_on_trial =
            pending.triggers.get(&g).is_some_and(|trigger| trigger.trial_after.is_some());
        if obstacle.is_none() && !is_on_trial {
            // Pods that are placed on its upcoming nodes may land on unclaimed ones of another
            // group instead.
            let in_doubt = if awaits_idle_nodes { headroom.pods_on(claimed(g)) } else { 0 };
            let before = groups.size(g);
            obstacle = add_nodes(state, headroom, in_doubt, &pending.expander, groups).err();
            if groups.size(g) > before {
                outcome.added.insert(
                    g,
                    AddedHeadroom {
                        nodes: groups.size(g) - before,
                        description: headroom.describe(),
                    },
                );
            }
        }
        outcome.findings.insert(g, headroom.finding(obstacle));
    }
    outcome.spare = Some(spare);
    outcome
}

/// Provisions nodes until no more than `tolerated` virtual pods lack room, or says what stops that.
fn add_nodes(
    state: &ClusterState,
    headroom: &mut GroupHeadroom,
    tolerated: u32,
    expander: &ExpanderChain,
    groups: &mut PlannedGroups,
) -> Result<(), Why> {
    let g = headroom.group;
    loop {
        let lacking =
            headroom.shortfall().saturating_sub(headroom.upcoming).saturating_sub(tolerated);
        if lacking == 0 {
            return Ok(());
        }
        let room = groups.room(g).min(groups.left_in_this_pass(g)).min(NODES_AT_ONCE);
        let count = lacking.min(headroom.pods_on(room.max(1)));
        let pods = [PodEquivalenceGroup::of(vec![&headroom.virtual_pod; count as usize])];
        // Virtual pods have no rules about other pods, so the rest of the cluster has no bearing on
        // them.
        let no_workloads = Workloads::default();
        let mut cluster = ClusterSnapshot::new(&no_workloads, headroom.template.all_pods());
        let options =
            groups.options(&pods, &mut cluster, |other| if other == g { room } else { 0 });
        let unplaced = Placements::new(&pods, FirstFitIndex::default());
        let provisioned =
            provision(&pods, &options, &groups.limits, expander, &unplaced, &mut cluster);

        let nodes = provisioned.placements.new_nodes.len() as u32;
        if nodes == 0 {
            return Err(groups.obstacle(g).unwrap_or(
                GroupCause::MaxNodesPerScaleUp(state.settings.max_nodes_per_scaleup).into(),
            ));
        }
        groups.limits = provisioned.limits;
        groups.add_nodes(g, nodes);
        headroom.expect_nodes(nodes);
    }
}

/// Real pods come first. Spare nodes are given up where that frees enough of a limit to serve them,
/// and none is added with the room that they will need once their group's backoff is over. Returns
/// who must give way.
fn yield_to_pending_pods(
    state: &ClusterState,
    pending: &PendingOutcome,
    headroom: &mut [GroupHeadroom],
    limits: &mut Limits,
) -> FxHashMap<GroupId, Why> {
    let mut yields = FxHashMap::default();
    let mut left = limits.clone();
    for (g, pods) in held_back(pending, &[Reason::ClusterLimit, Reason::Quota]) {
        // Each pod may need a node of its own.
        let mut served = 0;
        while served < pods && make_room(state, g, headroom, &mut left) {
            served += 1;
        }
        for other in headroom.iter() {
            if served > 0
                && let Some(limit) = limits.exceeded_and_shared(g, other.group)
            {
                yields.insert(other.group, GroupCause::HeadroomYields(limit.clone()).into());
            }
        }
    }
    for (g, pods) in held_back(pending, &[Reason::Backoff]) {
        for _ in 0..pods {
            limits.take(g);
        }
    }
    yields
}

/// Each group that would take some pending pods but for one of these reasons, with their number.
fn held_back(pending: &PendingOutcome, reasons: &[Reason]) -> Vec<(GroupId, usize)> {
    let mut held_back = Vec::new();
    for unserved in &pending.unserved {
        let hindered = unserved.answers.iter().filter(|(_, why)| reasons.contains(&why.reason));
        held_back.extend(hindered.map(|(g, _)| (*g, unserved.pods.len())));
    }
    held_back
}

/// Gives up spare nodes until one node of the group fits the limits, or none if that cannot be
/// reached.
fn make_room(
    state: &ClusterState,
    g: GroupId,
    headroom: &mut [GroupHeadroom],
    limits: &mut Limits,
) -> bool {
    let mut trial = limits.clone();
    let mut given = vec![0; headroom.len()];
    while !trial.take(g) {
        let can_give = |i: &usize| {
            let donor = &headroom[*i];
            let most = donor.whole_nodes().min(state.groups[donor.group].nodes_above_minimum);
            donor.yielded_nodes + given[*i] < most
                && trial.exceeded_and_shared(g, donor.group).is_some()
        };
        let Some(donor) = (0..headroom.len()).find(can_give) else { return false };
        trial.give_back(headroom[donor].group, 1);
        given[donor] += 1;
    }
    for (donor, given) in headroom.iter_mut().zip(given) {
        donor.yielded_nodes += given;
    }
    *limits = trial;
    true
}
