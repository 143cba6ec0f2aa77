//! Resolves the marks that earlier runs left on nodes, before anything is planned on top of them.

use super::NodeReadiness;
use super::census::{Census, GroupView, NodeView};
use crate::model::{
    CANDIDATE_TAINT, CLOCK_SLACK, DELETION_TAINT, Format, Node, NodeState, Problem, Reason, Snapshot, Span, Stored,
    Timestamp, UnconfirmedTimers, Why,
};

pub(crate) fn settle(census: &mut Census) {
    let unbroken_since = census.snapshot.unbroken_since(census.settings.max_pass_gap);
    let some_group_is_unread = !census.snapshot.inventory.unreadable.is_empty();
    for view in census.nodes.iter_mut().filter(|view| view.verdict.is_none()) {
        let group = view.group.map(|g| &census.groups[g]);
        if let Stored::Newer(version) = view.node.state {
            view.leave_alone(Reason::StateTooNew, format!("its state has format version {version}; upgrade autoscale"));
        } else if view.standing == NodeReadiness::Leaving {
            view.leave_alone(Reason::Leaving, "its machine is being deleted");
        } else if let Some(why) = group.and_then(|group| group.hold.clone()) {
            stand_by(view, why);
        } else if let Some(group) = group {
            census.plan.problems.extend(repair(view, census.now));
            settle_removal(view, group, &mut census.plan.problems);
            let confirmed = last_confirmed(census.snapshot, view.node);
            let is_void = confirmed.is_some_and(|time| census.now - time > census.settings.max_pass_gap);
            let watched_since = if is_void { census.now } else { unbroken_since };
            settle_timer(view, census.now, watched_since, census.settings.node_deletion_candidate_ttl);
        } else if some_group_is_unread {
            stand_by(view, Why::new(Reason::GroupUnreadable, "it belongs to no group that could be read"));
        } else if view.node.state == Stored::Absent {
            view.leave_alone(Reason::Unmanaged, "it belongs to no group");
        } else {
            view.keep(Why::new(Reason::Unmanaged, "it belongs to no group"));
        }
    }
}

/// Nothing can be done with its group, so a drain is pointless. A node that was already handed to
/// the provider may still vanish and keeps its taint.
fn stand_by(view: &mut NodeView, why: Why) {
    match view.node.has_reversible_drain() && why.reason != Reason::StateTooNew {
        true => view.keep(why),
        false => view.leave_alone(why.reason, why.message),
    }
}

/// Garbled or future-dated state is dropped: timers start again and a drain is called off.
fn repair(view: &mut NodeView, now: Timestamp) -> Option<Problem> {
    let fault = match &view.node.state {
        Stored::Garbled(error) => format!("is unreadable ({error})"),
        Stored::Valid(state) => {
            let removal_dates = state.removal.iter().flat_map(|removal| [removal.since, removal.progress_at]);
            let date = removal_dates.chain(state.unneeded_since).find(|date| *date > now + CLOCK_SLACK)?;
            format!("is dated in the future ({date})")
        }
        _ => return None,
    };
    let why =
        Why::new(Reason::StateDamaged, format!("the annotation {} {fault}; it is cleared", NodeState::ANNOTATION));
    view.keep(why.clone());
    Some(Problem::node(&view.node.name, why.reason, why.message))
}

fn settle_removal(view: &mut NodeView, group: &GroupView, problems: &mut Vec<Problem>) {
    let node = view.node;
    match (node.removal(), node.has_taint(DELETION_TAINT)) {
        (None, false) => {}
        (Some(_), false) => view.keep(Why::new(Reason::Interrupted, "someone took its deletion taint off")),
        // The request may have gone out and be unrecorded; asking again could cost a second node.
        (Some(_), true) if node.is_handed_over() && view.instance.is_some_and(|instance| instance.anonymous) => {
            view.keep(Why::new(Reason::LeftoverMark, "its removal was cut short"));
        }
        (Some(_), true) => {}
        (None, true) if group.group.surplus() > 0 => {
            view.standing = NodeReadiness::Leaving;
            view.leave_alone(Reason::Leaving, "it has the deletion taint and its group is shrinking");
        }
        (None, true) => {
            view.keep(Why::new(Reason::LeftoverMark, "it has the deletion taint, and no removal is under way"));
            if node.cordoned {
                let message = format!(
                    "its deletion taint was left over, and nothing says who cordoned it; if nobody did, run: kubectl uncordon {}",
                    node.name
                );
                problems.push(Problem::node(&node.name, Reason::LeftoverMark, message));
            }
        }
    }
}

/// When a pass last found the node unneeded, if its timer has run on since without that.
fn last_confirmed(snapshot: &Snapshot, node: &Node) -> Option<Timestamp> {
    let confirmed = snapshot.last_pass.as_ref()?.unconfirmed.last_confirmed(&node.name)?;
    // A later timer is a new one.
    (node.state.valid()?.unneeded_since? <= confirmed).then_some(confirmed)
}

/// The stored timers that this pass did not find right. Its write to clear one may fail, or be left out.
pub(crate) fn unconfirmed_timers(census: &Census) -> UnconfirmedTimers {
    let mut timers = UnconfirmedTimers::default();
    let last_pass = census.snapshot.last_pass.as_ref().map(|last| last.at.min(census.now));
    for view in &census.nodes {
        let Some(stored) = view.node.state.valid().and_then(|state| state.unneeded_since) else { continue };
        let was_judged = view.verdict.as_ref().is_some_and(|why| why.reason != Reason::IncompleteView);
        if view.standing != NodeReadiness::Leaving && !(was_judged && view.unneeded_since() == Some(stored)) {
            let confirmed = last_confirmed(census.snapshot, view.node).or(last_pass).unwrap_or(stored);
            timers.insert(&view.node.name, confirmed.max(stored));
        }
    }
    timers
}

/// A timer says "unneeded in every pass since", which means nothing across a time when no pass judged the node.
fn settle_timer(view: &mut NodeView, now: Timestamp, unbroken_since: Timestamp, ttl: Span) {
    let Some(marks) = view.marks.as_mut().filter(|marks| marks.state.removal.is_none() && view.verdict.is_none())
    else {
        return;
    };
    let soft_taint = view.node.taints.iter().find(|taint| taint.key == CANDIDATE_TAINT);
    let inherited = soft_taint.and_then(|taint| taint.value.parse().ok()).map(Timestamp::from_unix);
    let is_within_ttl = |since: &Timestamp| *since <= now && now - *since < ttl;
    let own = marks.state.unneeded_since.filter(|since| *since >= unbroken_since || is_within_ttl(since));
    marks.state.unneeded_since = own.or(inherited.filter(is_within_ttl));
}
