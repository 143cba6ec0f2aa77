//! The writes to nodes, their drains and removals, and the findings about them.

use super::surges;
use crate::model::{
    CLOSED_TAINT, DELETION_TAINT, GroupCause, MOST_INSTANCES_PER_CHANGE, Marks, Reason,
    RemovalPhase, Stored, Timestamp, UnconfirmedTimers,
};
use crate::plan::disruption::ScaleDown;
use crate::plan::drainability::Drainability;
use crate::plan::state::{ByNode, ClusterState, Decision, GroupId, StateNode, last_confirmed};
use crate::plan::{Drain, MarkAction, NodeFinding, NodeRemoval, NodeStage};

pub(super) fn finding(state: &ClusterState, node: &StateNode, decision: &Decision) -> NodeFinding {
    NodeFinding {
        name: node.name().to_owned(),
        group: node.group.map(|g| state.groups[g].id().to_owned()),
        standing: node.readiness,
        why: decision.why().clone(),
        unneeded_since: unneeded_since(decision),
        age_seconds: (state.now - node.node.created).as_seconds().max(0),
        hourly_price: node.group.and_then(|g| state.groups[g].settings.hourly_price),
        utilization: (node.utilization.share * 1000.0).round() / 1000.0,
    }
}

pub(super) fn has_timer_or_drain(decision: &Decision) -> bool {
    decision.marks().is_some_and(|marks| NodeStage::of(marks) != NodeStage::InService)
}

/// Names the group in marks that keep pods off the node, so that no installation has to guess
/// whose they are.
fn with_group(state: &ClusterState, node: &StateNode, mut marks: Marks) -> Marks {
    let keeps_pods_off = marks.state.removal.is_some() || marks.state.replacing.is_some();
    let group =
        node.group.filter(|_| keeps_pods_off && state.snapshot.levers.ownership.is_shared());
    marks.state.group = group.map(|g| state.groups[g].id().to_owned());
    marks
}

/// A node that is being drained is written by its drain.
pub(super) fn mark_action(
    state: &ClusterState,
    node: &StateNode,
    decision: &Decision,
) -> Option<MarkAction> {
    let (marks, why) = match decision {
        Decision::LeaveAlone(_) | Decision::Drain { .. } => return None,
        Decision::Keep(why) => (Marks::default(), why),
        Decision::Unjudged { marks, why }
        | Decision::Replacing { marks, why }
        | Decision::Unneeded { marks, cause: why, .. } => (marks.clone(), why),
    };
    let marks = with_group(state, node, marks);
    let node = node.node;
    let is_tainted = node.has_taint(DELETION_TAINT);
    let is_closed = marks.state.replacing.is_some_and(|it| it.closed);
    let is_as_wanted = marks == node.marks() && is_closed == node.has_taint(CLOSED_TAINT);
    if is_as_wanted && !is_tainted && !matches!(node.state, Stored::Garbled(_)) {
        return None;
    }
    let before = if is_tainted { NodeStage::Draining } else { NodeStage::of(&node.marks()) };
    Some(MarkAction { node: node.name.clone(), before, marks, why: why.clone() })
}

/// `size` is the group's size before the removal.
pub(super) fn drains_and_removal(
    state: &ClusterState,
    g: GroupId,
    size: u32,
    scale_down: &ScaleDown,
) -> (Vec<Drain>, Option<NodeRemoval>) {
    let group = &state.groups[g];
    let (mut drains, mut nodes, mut reasons) = (Vec::new(), Vec::new(), Vec::new());
    let mut provider_picks = false;
    for &id in &group.members {
        let Decision::Drain { marks, why } = &scale_down.decisions[id] else { continue };
        let node = &state.nodes[id];
        let before = NodeStage::of(&node.node.marks());
        // The next pass cannot land on a tainted node, and deletes it from elsewhere.
        let hosts_this_pass = before != NodeStage::Draining
            && node.pods.iter().any(|pod| state.drainability(pod) == Drainability::Own);
        let is_surging =
            marks.state.removal.as_ref().is_some_and(|it| it.phase == RemovalPhase::Surging);
        if scale_down.deletion_waits[g].is_none()
            && !is_surging
            && !hosts_this_pass
            && nodes.len() < MOST_INSTANCES_PER_CHANGE
        {
            nodes.push(node.name().to_owned());
            provider_picks |= node.is_anonymous();
            reasons.extend(marks.state.removal.as_ref().map(|removal| removal.cause.reason()));
        }
        let to_evict = node.pods.iter().filter(|pod| state.drainability(pod).needs_eviction());
        drains.push(Drain {
            node: node.name().to_owned(),
            group: group.id().to_owned(),
            before,
            marks: with_group(state, node, marks.clone()),
            pods: to_evict.map(|pod| pod.reference()).collect(),
            surges: surges::of_drain(state, node),
            removes_unready: state.may_remove_unready(node, group),
            why: why.clone(),
        });
    }
    let removal = reasons.into_iter().max().map(|reason| NodeRemoval {
        group: group.id().to_owned(),
        size,
        held_by_deleting: group.group.held_by_deleting(),
        why: GroupCause::RemoveNodes { reason, nodes: nodes.clone(), provider_picks }.into(),
        nodes,
        provider_picks,
        last_node: group.last_node.clone(),
    });
    (drains, removal)
}

/// The stored timers that this pass did not find right. Its write to clear one may fail, or be left
/// out.
pub(super) fn unconfirmed_timers(
    state: &ClusterState,
    decisions: &ByNode<Decision>,
) -> UnconfirmedTimers {
    let mut timers = UnconfirmedTimers::default();
    let last_pass = state.snapshot.last_pass.as_ref().map(|last| last.at.min(state.now));
    for (node, decision) in state.nodes.iter().zip(decisions) {
        let Some(stored) = node.node.state.valid().and_then(|state| state.unneeded_since) else {
            continue;
        };
        let is_confirmed =
            !matches!(decision.why().reason, Reason::IncompleteView | Reason::PlanningBudget)
                && unneeded_since(decision) == Some(stored);
        if !node.is_leaving() && !is_confirmed {
            let confirmed =
                last_confirmed(state.snapshot, node.node).or(last_pass).unwrap_or(stored);
            timers.insert(node.name(), confirmed.max(stored));
        }
    }
    timers
}

fn unneeded_since(decision: &Decision) -> Option<Timestamp> {
    decision.marks()?.state.unneeded_since
}
