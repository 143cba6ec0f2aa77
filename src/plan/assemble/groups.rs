//! The writes to a group, and the finding about it.

use crate::model::{Change, GroupCause, GroupState, MoveCause, Stored, Why};
use crate::plan::disruption::BegunMoves;
use crate::plan::provision::Increase;
use crate::plan::state::{ClusterState, GroupStatus, NextState};
use crate::plan::{BackoffFinding, GroupAction, GroupFinding, ScheduleFinding};

pub(super) fn actions(
    group: &GroupStatus,
    next: &NextState,
    increase: Option<Increase>,
    begun: Option<BegunMoves>,
    has_marked_nodes: bool,
) -> Vec<GroupAction> {
    // The last node's shape rides along with other writes and never causes one.
    let mut state = next.state.clone();
    if let Some(node) = &group.last_node {
        state.template_cache.remember(node.clone());
        state.shrink_to_fit();
    }
    let action = |change, why| GroupAction {
        group: group.id().to_owned(),
        size: group.group.target_size,
        change,
        state: state.clone(),
        why,
        pods: Vec::new(),
        moves: Vec::new(),
    };
    let is_stored = match &group.group.state {
        Stored::Valid(stored) => *stored == next.state,
        // A group whose nodes have marks always has state, so that its loss can be told from a
        // first run.
        Stored::Absent => next.state == GroupState::default() && !has_marked_nodes,
        Stored::Garbled(_) | Stored::Newer(_) => false,
    };

    let mut actions = Vec::new();
    if !group.leftover_marks.is_empty() {
        actions.push(action(
            Change::Unmark { instances: group.leftover_marks.clone() },
            GroupCause::LeftoverMarks.into(),
        ));
    }
    if let Some(Increase { to, why, pods }) = increase {
        actions.push(GroupAction { pods, ..action(Change::Increase { to }, why) });
    } else if let Some((change, why)) = group.undo.clone() {
        actions.push(action(change, why));
    } else if let Some(begun) = begun {
        let change = match begun.new_nodes() {
            0 => Change::Remember,
            nodes => Change::Increase { to: group.group.target_size + nodes },
        };
        let why = MoveCause::Begin(begun.summaries).into();
        actions.push(GroupAction { moves: begun.moves, ..action(change, why) });
    } else if !is_stored {
        actions.push(action(
            Change::Remember,
            next.why.clone().unwrap_or(GroupCause::StateUpdated.into()),
        ));
    }
    actions
}

/// Leaves out what scale-up and scale-down add.
pub(super) fn finding(
    state: &ClusterState,
    group: &GroupStatus,
    stored: &GroupState,
) -> GroupFinding {
    let (limits, now) = (&group.limits, state.now);
    let own = state.snapshot.levers.unexpired(now).filter(|lever| lever.is_about_group(group.id()));
    let removals = state
        .members(group)
        .filter(|node| !node.is_leaving())
        .filter_map(|node| state.removal_request(node));
    let backoff = stored.provisioning.backoff().filter(|backoff| now < backoff.until());
    GroupFinding {
        name: group.id().to_owned(),
        min: Some(group.group.min),
        max: Some(group.group.max),
        size: Some(group.group.target_size),
        nodes: group.counts,
        scale_up: stored.provisioning.request(),
        trial: stored.provisioning.is_trial(),
        backoff: backoff.map(|backoff| BackoffFinding {
            until: backoff.until(),
            code: backoff.code.clone(),
            message: backoff.message.clone(),
        }),
        scale_up_blocked: group.scale_up_block().cloned(),
        hourly_price: group.settings.hourly_price,
        levers: own.chain(removals).cloned().collect(),
        minimum_cut_short: limits.cut_short.clone(),
        schedule: (!limits.open_windows.is_empty()).then(|| ScheduleFinding {
            windows: limits.open_windows.clone(),
            min: limits.min.size,
            max: limits.max.size,
            allows_drains: limits.drain_ban.is_none(),
        }),
        ..GroupFinding::default()
    }
}

pub(super) fn unreadable_finding(name: &str, why: &Why) -> GroupFinding {
    GroupFinding {
        name: name.to_owned(),
        scale_up_blocked: Some(why.clone()),
        scale_down_blocked: Some(why.clone()),
        ..GroupFinding::default()
    }
}
