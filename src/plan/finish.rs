//! Turns the planner's notes into actions and findings.

use super::census::{Census, GroupView, NodeView};
use super::{
    BackoffFinding, GroupAction, GroupFinding, MarkAction, NodeFinding, NodeRemoval, NodeStage, Plan, ScheduleFinding,
};
use crate::model::{Change, DELETION_TAINT, GroupState, Reason, Stored, Target, Why};

pub(crate) fn into_plan(mut census: Census) -> Plan {
    census.plan.unconfirmed_timers = super::marks::unconfirmed_timers(&census);
    for view in &mut census.groups {
        view.state.shrink_to_fit();
    }
    let Census { mut plan, groups, nodes, now, snapshot, .. } = census;
    for view in &nodes {
        plan.mark_actions.extend(mark_action(view));
        plan.nodes.push(NodeFinding {
            name: view.node.name.clone(),
            group: view.group.map(|g| groups[g].id().to_owned()),
            standing: view.standing,
            why: view.verdict.clone().unwrap_or_else(|| Why::new(Reason::Unmanaged, "it belongs to no group")),
            unneeded_since: view.unneeded_since(),
        });
    }
    for view in &groups {
        let has_marked_nodes =
            view.members.iter().any(|i| nodes[*i].unneeded_since().is_some() || nodes[*i].is_draining());
        if view.hold.is_none() {
            plan.group_actions.extend(group_actions(view, has_marked_nodes));
        }
        let removal = plan.removals.iter().find(|removal| removal.group == view.id());
        plan.groups.push(GroupFinding {
            name: view.id().to_owned(),
            min: Some(view.group.min),
            max: Some(view.group.max),
            size: Some(view.group.target_size),
            planned_size: Some(removal.map_or(view.size, NodeRemoval::size_after)),
            nodes: view.counts,
            scale_up: view.state.scale_up,
            trial: view.state.trial,
            backoff: view.state.backoff.as_ref().filter(|backoff| now < backoff.until()).map(|backoff| {
                BackoffFinding { until: backoff.until(), code: backoff.code.clone(), message: backoff.message.clone() }
            }),
            scale_up_blocked: view.growth_block().cloned(),
            scale_down_blocked: view.shrink_block().or(view.shrink_wait.as_ref()).cloned(),
            error: None,
            hourly_price: view.settings.hourly_price,
            headroom: view.headroom.clone(),
            schedule: (!view.terms.open.is_empty()).then(|| ScheduleFinding {
                windows: view.terms.open.clone(),
                min: view.terms.min.size,
                max: view.terms.max.size,
                allows_drains: view.terms.drain_ban.is_none(),
            }),
        });
    }
    for problem in &snapshot.inventory.unreadable {
        let Target::Group(name) = &problem.target else { continue };
        let why = Some(problem.why.clone());
        plan.groups.push(GroupFinding {
            name: name.clone(),
            scale_up_blocked: why.clone(),
            scale_down_blocked: why,
            ..GroupFinding::default()
        });
    }
    plan.groups.sort_by(|a, b| a.name.cmp(&b.name));
    plan
}

/// Draining nodes are written by their drain.
fn mark_action(view: &NodeView) -> Option<MarkAction> {
    let marks = view.marks.as_ref().filter(|_| !view.is_draining())?;
    let node = view.node;
    let is_tainted = node.has_taint(DELETION_TAINT);
    if *marks == node.marks() && !is_tainted && !matches!(node.state, Stored::Garbled(_)) {
        return None;
    }
    Some(MarkAction {
        node: node.name.clone(),
        before: if is_tainted { NodeStage::Draining } else { NodeStage::of(&node.marks()) },
        marks: marks.clone(),
        why: view.marks_why.clone().or(view.verdict.clone())?,
    })
}

fn group_actions(view: &GroupView, has_marked_nodes: bool) -> Vec<GroupAction> {
    // The last node's shape rides along with other writes and never causes one.
    let mut state = view.state.clone();
    if view.last_node.is_some() {
        state.last_node.clone_from(&view.last_node);
        state.shrink_to_fit();
    }
    let action = |change, why| GroupAction {
        group: view.id().to_owned(),
        size: view.group.target_size,
        change,
        state: state.clone(),
        why,
        pods: Vec::new(),
    };
    let is_stored = match &view.group.state {
        Stored::Valid(stored) => *stored == view.state,
        // A group whose nodes have marks always has state, so that its loss can be told from a first run.
        Stored::Absent => view.state == GroupState::default() && !has_marked_nodes,
        Stored::Garbled(_) | Stored::Newer(_) => false,
    };
    let mut actions = Vec::new();
    if !view.leftover_marks.is_empty() {
        let why = Why::new(Reason::LeftoverMark, "the size was not lowered for these marks");
        actions.push(action(Change::Unmark { instances: view.leftover_marks.clone() }, why));
    }
    match view.change.clone() {
        Some((change, why)) => actions.push(GroupAction { pods: view.triggering_pods.clone(), ..action(change, why) }),
        None if is_stored => {}
        None => {
            let why = view
                .state_why
                .clone()
                .unwrap_or_else(|| Why::new(Reason::StateUpdated, "bringing what is remembered up to date"));
            actions.push(action(Change::Remember, why));
        }
    }
    actions
}
