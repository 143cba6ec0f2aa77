//! Decides, for each open move, whether it waits, drains its next node or is given up.

use super::open_moves::{Ending, OpenMove, Progress, check_not_stuck, waives_headroom};
use super::{budget, candidates, is_passing, waiting};
use crate::model::{MoveCause, Price, RemovalCause, ReplaceReason, Span, Why};
use crate::plan::disruption::context::Context;
use crate::plan::disruption::eligibility::Candidate;
use crate::plan::disruption::methods::Command;
use crate::plan::disruption::reasons::UnremovableReasons;
use crate::plan::disruption::simulator::{MoveTrial, RemovalSimulator};
use crate::plan::disruption::timers;
use crate::plan::state::{Decision, NodeId};
use crate::scheduling::ClusterSnapshot;

/// A drain may be called off for a passing cause, or be counted by a pass that was killed before
/// it started the drain.
const SPARE_DRAINS: u32 = 2;

/// Returns the drains that are due. Every other old node is decided.
pub(in crate::plan::disruption) fn follow_up<'a>(
    context: &mut Context<'_, 'a>,
    mut moves: Vec<OpenMove>,
    simulator: &mut RemovalSimulator<'a>,
    cluster: &mut ClusterSnapshot<'a>,
) -> (Vec<Command>, Vec<(OpenMove, Progress)>) {
    let state = context.state;
    // The move that has come furthest has the first claim on the room.
    moves.sort_by_key(|it| (it.record.drains == 0, it.missing > 0));
    let draining = context.old_nodes.iter().filter(|id| context.is_draining(**id)).count();
    // A budget of 0 begins no move, and lets those that are open end.
    let mut drains_left = (budget(state).max(1) as usize).saturating_sub(draining);
    let (mut commands, mut followed) = (Vec::new(), Vec::new());
    for it in moves {
        let mut progress = match judge(context, &it, simulator, cluster) {
            Ok(command) if drains_left > 0 => {
                drains_left -= 1;
                let node = command.candidate.node;
                commands.push(command);
                Progress::Due(node)
            }
            Ok(_) => Progress::Held(MoveCause::AwaitsTurn.into()),
            Err(progress) => progress,
        };
        if let Progress::Held(wait) = &progress
            && let Err(why) = check_not_stuck(state, &it.record, wait)
        {
            progress = Progress::Cancelled(Ending::NodesFailed, why);
        }
        for id in undecided(context, &it) {
            let decision = match &progress {
                Progress::Due(due) if *due == id => continue,
                Progress::Cancelled(_, why) => Decision::Keep(why.clone()),
                Progress::AwaitsNewNodes(why) | Progress::Held(why) => {
                    waiting(state, id, why.clone())
                }
                _ => waiting(state, id, MoveCause::AwaitsTurn.into()),
            };
            context.decide(id, decision);
        }
        followed.push((it, progress));
    }
    (commands, followed)
}

fn undecided(context: &Context, it: &OpenMove) -> Vec<NodeId> {
    it.old_nodes.iter().copied().filter(|id| context.decision(*id).is_none()).collect()
}

/// Returns the command for the move's next node, or why there is none.
fn judge<'a>(
    context: &Context<'_, 'a>,
    it: &OpenMove,
    simulator: &mut RemovalSimulator<'a>,
    cluster: &mut ClusterSnapshot<'a>,
) -> Result<Command, Progress> {
    let (state, record) = (context.state, &it.record);
    if it.old_nodes.is_empty() {
        return Err(Progress::Finished);
    }
    let draining = it.old_nodes.iter().copied().find(|id| context.is_draining(*id));
    let waiting_nodes = undecided(context, it);
    let has_begun_draining =
        record.drains > 0 || draining.is_some() || it.old_nodes.len() < record.nodes.len();
    let missing = if has_begun_draining { 0 } else { it.missing };
    let purchase = (record.new_nodes > 0).then_some((it.group, record.new_nodes));
    let trial = MoveTrial {
        old_nodes: &waiting_nodes,
        group: purchase.map(|(g, _)| g),
        missing,
        is_begun: true,
        waives_headroom: purchase
            .is_some_and(|new| waives_headroom(state, record.reason, &it.old_nodes, new)),
    };
    let before = cluster.checkpoint();
    let simulated = simulator.with_move(context, &trial, cluster);
    let verdict = match draining {
        Some(id) => Err(Progress::Draining(id)),
        None => check_old_nodes(context, it, missing, has_begun_draining),
    };
    // A move that goes on keeps its room from scale-down.
    match (&verdict, simulated) {
        (Err(Progress::Cancelled(..)), _) => cluster.roll_back(before),
        (_, Ok(with_move)) => *simulator = with_move,
        (Ok(_), Err(why)) => return Err(held_or_failed(why)),
        (Err(_), Err(_)) => {}
    }

    let candidate = verdict?;
    let node = &state.nodes[candidate.node];
    let command = Command {
        candidate,
        cause: RemovalCause::Replaced(record.reason),
        why: MoveCause::Begin(vec![it.summary(state)]).into(),
        unneeded_time: Span::ZERO,
        is_urgent: record.reason == ReplaceReason::Requested,
    };
    timers::check_due(context, &command, state.now, &mut UnremovableReasons::First)
        .map_err(Progress::Held)?;
    context.resource_limiter().check_removal(node.node).map_err(held_or_failed)?;
    simulator.spend_pdbs(node).map_err(held_or_failed)?;
    Ok(command)
}

/// Returns the next node to drain, if the new nodes are there and every old one may still go.
fn check_old_nodes(
    context: &Context,
    it: &OpenMove,
    missing: u32,
    has_begun_draining: bool,
) -> Result<Candidate, Progress> {
    let (state, record) = (context.state, &it.record);
    if let Some(why) = state.groups[it.group].holds.first() {
        return Err(Progress::AwaitsNewNodes(why.clone()));
    }
    let mut checked = Vec::new();
    for &id in &it.old_nodes {
        if state.nodes[id].group.is_some() && !candidates::is_on(state, id, record.reason) {
            let why = MoveCause::NoLongerWanted(record.reason).into();
            return Err(Progress::Cancelled(Ending::Withdrawn, why));
        }
        checked.push(match context.decision(id) {
            Some(decision) => Err(decision.why().clone()),
            None => candidates::check(context, id),
        });
    }
    let mut obstacles = checked.iter().filter_map(|candidate| candidate.as_ref().err());
    if let Some(why) = obstacles.find(|why| !is_passing(why)) {
        return Err(Progress::Cancelled(Ending::NodesFailed, why.clone()));
    }
    if missing > 0 {
        return Err(await_new_nodes(context, it));
    }
    if record.reason == ReplaceReason::Cheaper && !has_begun_draining && !still_saves(context, it) {
        return Err(Progress::Cancelled(Ending::Withdrawn, MoveCause::NoLongerCheaper.into()));
    }
    let gone = (record.nodes.len() - it.old_nodes.len()) as u32;
    if record.drains > gone + SPARE_DRAINS {
        let why = MoveCause::DrainsCalledOff { drains: record.drains }.into();
        return Err(Progress::Cancelled(Ending::NodesFailed, why));
    }
    let all: Vec<Candidate> =
        checked.into_iter().collect::<Result<_, _>>().map_err(Progress::Held)?;
    all.into_iter().next().ok_or(Progress::Finished)
}

/// Nodes that do not come are taken back like those of any scale-up.
fn await_new_nodes(context: &Context, it: &OpenMove) -> Progress {
    let (state, record) = (context.state, &it.record);
    let (group, name) = (&state.groups[it.group], state.groups[it.group].id().to_owned());
    // A pause hides the group's upcoming nodes, which may still come.
    if let Some(pause) = group.scale_up_block().filter(|_| group.is_scale_up_paused) {
        return Progress::AwaitsNewNodes(pause.clone());
    }
    let waited = state.now - record.since;
    let backoff = group.stored.state.provisioning.backoff();
    let failure = backoff.filter(|backoff| backoff.failed_at >= record.since);
    let is_in_time = waited <= group.settings.provision_time + group.settings.startup_time;
    if group.upcoming > 0 && is_in_time {
        return Progress::AwaitsNewNodes(
            MoveCause::AwaitsNewNodes { group: name, nodes: it.missing }.into(),
        );
    }
    let is_lost = failure.is_none() && waited < group.settings.provision_time;
    let failure = failure.map(|backoff| backoff.message.clone());
    Progress::Cancelled(
        if is_lost { Ending::PurchaseLost } else { Ending::PurchaseFailed },
        MoveCause::NotDelivered { group: name, failure }.into(),
    )
}

/// A price that is unknown for the moment does not undo what was known.
fn still_saves(context: &Context, it: &OpenMove) -> bool {
    let state = context.state;
    let old: Option<Price> = it.old_nodes.iter().map(|id| state.price_of(*id)).sum();
    let price = state.groups[it.group].settings.hourly_price;
    old.zip(price).is_none_or(|(old, price)| price.times(it.record.new_nodes.into()) < old)
}

fn held_or_failed(why: Why) -> Progress {
    if is_passing(&why) {
        Progress::Held(why)
    } else {
        Progress::Cancelled(Ending::NodesFailed, why)
    }
}
