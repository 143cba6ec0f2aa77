//! Resolves the taints, cordons and timers that earlier passes left on nodes.

use super::{ClusterState, GroupStatus, StateNode};
use crate::model::{
    CANDIDATE_TAINT, CLOCK_SLACK, CLOSED_TAINT, DELETION_TAINT, Node, NodeCause, Problem, Reason,
    Snapshot, Span, StateFault, Stored, Target, Timestamp, Why,
};
use crate::plan::NodeReadiness;

pub(super) fn resolve(state: &mut ClusterState) {
    let (snapshot, settings, now) = (state.snapshot, state.settings, state.now);
    let unbroken_since = snapshot.unbroken_since(settings.max_pass_gap);
    for node in state.nodes.iter_mut().filter(|node| node.decision.is_none()) {
        let group = node.group.map(|g| &state.groups[g]);
        if let Stored::Newer(version) = node.node.state {
            node.leave_alone(NodeCause::StateTooNew { version });
        } else if node.is_leaving() {
            node.leave_alone(NodeCause::MachineDeleting);
        } else if let Some(why) = group.filter(|it| it.is_foreign).and_then(|it| it.holds.first()) {
            node.leave_to_others(why.clone());
        } else if group.is_none() && snapshot.levers.ownership.may_be_foreign(node.node) {
            node.leave_to_others(NodeCause::Unmanaged);
        } else if let Some(why) = group.and_then(|group| group.holds.first()) {
            cancel_drain_or_leave_alone(node, why.clone());
        } else if let Some(group) = group {
            state.problems.extend(drop_damaged_state(node, now));
            state.problems.extend(resolve_removal(node, group));
            let is_void = last_confirmed(snapshot, node.node)
                .is_some_and(|time| now - time > settings.max_pass_gap);
            let watched_since = if is_void { now } else { unbroken_since };
            resolve_timer(node, now, watched_since, settings.node_deletion_candidate_ttl);
        } else if !snapshot.inventory.unreadable.is_empty() {
            cancel_drain_or_leave_alone(node, NodeCause::NoReadableGroup.into());
        } else if node.node.state == Stored::Absent && !node.node.has_taint(CLOSED_TAINT) {
            node.leave_alone(NodeCause::Unmanaged);
        } else {
            node.keep(NodeCause::Unmanaged);
        }

        if state.overrides.cancel_drains
            && node.node.has_reversible_drain()
            && !node.is_left_alone()
            && let Some(removal) = node.node.removal()
        {
            node.keep(NodeCause::AbandonedDrain { since: removal.since });
        } else if state.overrides.cancel_drains
            && !node.is_left_alone()
            && node.node.replacing().is_some()
        {
            node.keep(NodeCause::AbandonedMove);
        }
    }
}

/// When a pass last found the node unneeded, if its timer has run on since without that.
pub fn last_confirmed(snapshot: &Snapshot, node: &Node) -> Option<Timestamp> {
    let confirmed = snapshot.last_pass.as_ref()?.unconfirmed.last_confirmed(&node.name)?;
    // A later timer is a new one.
    (node.state.valid()?.unneeded_since? <= confirmed).then_some(confirmed)
}

/// Nothing can be done with its group, so a drain is pointless. A node that was already handed to
/// the provider may still vanish, and keeps its taint.
fn cancel_drain_or_leave_alone(node: &mut StateNode, why: Why) {
    let has_marks_to_lift = node.node.has_reversible_drain() || node.node.replacing().is_some();
    if has_marks_to_lift && why.reason != Reason::StateTooNew {
        node.keep(why);
    } else {
        node.leave_alone(why);
    }
}

/// Drops garbled or future-dated state: timers start again and a drain is cancelled.
fn drop_damaged_state(node: &mut StateNode, now: Timestamp) -> Option<Problem> {
    let fault = match &node.node.state {
        Stored::Garbled(error) => StateFault::Garbled(error.clone()),
        Stored::Valid(state) => {
            let removal_dates =
                state.removal.iter().flat_map(|removal| [removal.since, removal.progress_at]);
            StateFault::FutureDate(
                removal_dates.chain(state.unneeded_since).find(|date| *date > now + CLOCK_SLACK)?,
            )
        }
        _ => return None,
    };
    let why = Why::from(NodeCause::StateDamaged(fault));
    node.keep(why.clone());
    Some(why.about(Target::Node(node.name().to_owned())))
}

/// A removal goes on only where the node has both our record of it and the deletion taint.
fn resolve_removal(node: &mut StateNode, group: &GroupStatus) -> Option<Problem> {
    match (node.node.removal(), node.node.has_taint(DELETION_TAINT)) {
        (None, false) => {}
        (Some(_), false) => node.keep(NodeCause::TaintRemoved),
        // The request may have gone out and be unrecorded; asking again could cost a second node.
        (Some(_), true) if node.node.is_handed_over() && node.is_anonymous() => {
            node.keep(NodeCause::RemovalInterrupted)
        }
        (Some(_), true) => {}
        (None, true) if group.group.surplus() > 0 => {
            node.readiness = NodeReadiness::Leaving;
            node.leave_alone(NodeCause::TaintedWhileScalingDown);
        }
        (None, true) => {
            node.keep(NodeCause::LeftoverTaint);
            if node.node.cordoned {
                let name = node.name().to_owned();
                return Some(
                    Why::from(NodeCause::LeftoverCordon { node: name.clone() })
                        .about(Target::Node(name)),
                );
            }
        }
    }
    None
}

/// A timer says "unneeded in every pass since", which means nothing across a time when no pass
/// judged the node.
fn resolve_timer(node: &mut StateNode, now: Timestamp, watched_since: Timestamp, ttl: Span) {
    if node.decision.is_some() || node.is_draining() {
        return;
    }
    // The soft taint of a move is no timer.
    if node.node.replacing().is_some() {
        return;
    }
    let soft_taint = node.node.taints.iter().find(|taint| taint.key == CANDIDATE_TAINT);
    let inherited = soft_taint.and_then(|taint| taint.value.parse().ok()).map(Timestamp::from_unix);
    let is_within_ttl = |since: &Timestamp| *since <= now && now - *since < ttl;
    let own = node.unneeded_since().filter(|since| *since >= watched_since || is_within_ttl(since));
    node.marks.state.unneeded_since = own.or(inherited.filter(is_within_ttl));
}
