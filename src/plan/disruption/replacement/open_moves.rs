//! Reads the moves that earlier passes began, and stores what has become of them.

use super::MovePlan;
use crate::model::{Move, MoveCause, MoveSummary, Reason, ReplaceReason, Span, Target, Why};
use crate::plan::disruption::context::Context;
use crate::plan::state::{ClusterState, Decision, GroupId, NodeId};
use crate::plan::{MoveFinding, MoveStage};

/// New nodes are not paid for longer than this while no drain can start.
const LONGEST_HOLD: Span = Span::minutes(15);

pub(in crate::plan::disruption) struct OpenMove {
    /// The group that stores it.
    pub(super) group: GroupId,
    pub(super) record: Move,
    /// Those that are still there.
    pub(super) old_nodes: Vec<NodeId>,
    /// How many of its new nodes are not ready.
    pub(super) missing: u32,
}

/// How a move stands after this pass.
pub(in crate::plan::disruption) enum Progress {
    AwaitsNewNodes(Why),
    /// This node has a command. The budgets say whether its drain starts.
    Due(NodeId),
    Draining(NodeId),
    Held(Why),
    Finished,
    Cancelled(Ending, Why),
}

/// What a move that is given up leaves behind.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::plan::disruption) enum Ending {
    /// Nothing went wrong.
    Withdrawn,
    PurchaseLost,
    PurchaseFailed,
    NodesFailed,
}

impl OpenMove {
    pub(super) fn summary(&self, state: &ClusterState) -> MoveSummary {
        summary(&self.record, state.groups[self.group].id())
    }
}

pub(super) fn summary(record: &Move, group: &str) -> MoveSummary {
    MoveSummary {
        reason: record.reason,
        nodes: record.nodes.iter().map(|node| node.name.clone()).collect(),
        new_nodes: (record.new_nodes > 0).then(|| (group.to_owned(), record.new_nodes)),
        hourly_saving: record.hourly_saving,
    }
}

/// Takes the open moves out of the stored state, and keeps their nodes from the other methods.
pub(in crate::plan::disruption) fn claim_nodes(context: &mut Context) -> Vec<OpenMove> {
    let state = context.state;
    let mut open = Vec::new();
    for g in state.groups.keys() {
        let moves = &mut context.stored[g].state.moves;
        moves.forget_old_failures(state.now, |name| state.node_id(name).is_some());
        for record in moves.take_open() {
            let found = record.nodes.iter().filter_map(|old| {
                let id = state.node_id(&old.name)?;
                (state.nodes[id].node.uid == old.uid && !state.nodes[id].is_leaving()).then_some(id)
            });
            let old_nodes: Vec<NodeId> = found.collect();
            // A group that could not be read may have had a move for the same node.
            if old_nodes.iter().any(|id| context.is_in_move(*id)) {
                continue;
            }
            context.old_nodes.extend(&old_nodes);
            open.push(OpenMove { group: g, record, old_nodes, missing: 0 });
        }
    }
    for it in open.iter_mut().filter(|it| it.record.new_nodes > 0 && !it.old_nodes.is_empty()) {
        claim_new_nodes(context, it);
    }
    open
}

/// The group's nodes since the scale-up are alike, so each move takes the next that are ready.
fn claim_new_nodes(context: &mut Context, it: &mut OpenMove) {
    let (state, record) = (context.state, &it.record);
    let is_new = |id: &NodeId| {
        let node = &state.nodes[*id];
        node.node.created >= record.since && !node.is_leaving() && !context.old_nodes.contains(id)
    };
    let mut arrived: Vec<NodeId> =
        state.groups[it.group].members.iter().copied().filter(is_new).collect();
    arrived.sort_by_key(|id| (!state.nodes[*id].is_ready(), state.nodes[*id].node.created));
    it.missing = record.new_nodes;
    let old_nodes = it.summary(state).nodes;
    for id in arrived.into_iter().skip(record.after as usize).take(record.new_nodes as usize) {
        it.missing -= u32::from(state.nodes[id].is_ready());
        if context.decision(id).is_none() && !context.is_draining(id) {
            context.new_nodes.insert(id);
            context.decide(
                id,
                Decision::Keep(MoveCause::NewNode { old_nodes: old_nodes.clone() }.into()),
            );
        }
    }
}

/// Stores the moves that go on, and the failures of those that do not. The budgets have spoken.
pub(in crate::plan::disruption) fn record(
    context: &mut Context,
    moves: Vec<(OpenMove, Progress)>,
) -> MovePlan {
    let mut plan = MovePlan::default();
    let state = context.state;
    let is_any_draining =
        moves.iter().flat_map(|(it, _)| &it.old_nodes).any(|id| context.is_draining(*id));
    let why_of = |context: &Context, id: NodeId| match context.decision(id) {
        Some(decision) => decision.why().clone(),
        None => MoveCause::AwaitsTurn.into(),
    };
    for (mut it, progress) in moves {
        let held_since = it.record.held_since.take();
        let (stage, why) = match progress {
            Progress::AwaitsNewNodes(why) => (MoveStage::Provisioning, why),
            Progress::Draining(id) => (MoveStage::Draining, why_of(context, id)),
            Progress::Due(id) if context.is_draining(id) => {
                it.record.drains = it.record.drains.saturating_add(1);
                (MoveStage::Draining, why_of(context, id))
            }
            Progress::Due(id) => (MoveStage::Held, why_of(context, id)),
            Progress::Held(why) => (MoveStage::Held, why),
            Progress::Finished => {
                (MoveStage::Finished, MoveCause::Finished(it.summary(state)).into())
            }
            Progress::Cancelled(ending, failure) => give_up(context, &it, ending, failure),
        };
        // A move that waits for other drains is not stuck.
        if stage == MoveStage::Held && !is_any_draining && why.reason != Reason::ParallelismLimit {
            it.record.held_since = held_since.or(Some(state.now));
        }
        if stage == MoveStage::Failed {
            let target = match it.old_nodes.first() {
                Some(id) => Target::Node(state.nodes[*id].name().to_owned()),
                None => Target::Group(state.groups[it.group].id().to_owned()),
            };
            plan.problems.push(why.clone().about(target));
        }
        let stored = &mut context.stored[it.group];
        if stage.is_over() {
            stored.why.get_or_insert(why.clone());
        } else {
            stored.state.moves.begin(std::slice::from_ref(&it.record));
        }
        if it.record.new_nodes > 0 && stage == MoveStage::Draining {
            stored.state.moves.purchase_arrived(it.record.since);
        }
        // Nothing is written to a group that is held, so the same end would be told in every pass.
        if !(stage.is_over() && state.groups[it.group].is_held()) {
            let finding = MoveFinding::new(stage, it.summary(state), it.record.pods, why);
            let stored_on = Some(state.groups[it.group].id().to_owned());
            plan.findings.push(MoveFinding { since: Some(it.record.since), stored_on, ..finding });
        }
    }
    plan
}

/// Says why the move is given up, if its next drain has been held up for too long.
pub(super) fn check_not_stuck(state: &ClusterState, record: &Move, wait: &Why) -> Result<(), Why> {
    let waited = record.held_since.map_or(Span::ZERO, |since| state.now - since);
    if waited > LONGEST_HOLD {
        return Err(MoveCause::HeldTooLong { waited, wait: wait.clone() }.into());
    }
    Ok(())
}

fn give_up(context: &mut Context, it: &OpenMove, ending: Ending, failure: Why) -> (MoveStage, Why) {
    let state = context.state;
    let moves = &mut context.stored[it.group].state.moves;
    match ending {
        Ending::Withdrawn => {}
        Ending::PurchaseLost => moves.purchase_lost(&failure.message(), state.now),
        Ending::PurchaseFailed => moves.purchase_failed(&failure.message(), state.now),
        Ending::NodesFailed => {
            for &id in &it.old_nodes {
                context.note_failure(it.group, state.nodes[id].name(), &failure);
            }
        }
    }
    match ending {
        Ending::Withdrawn => (MoveStage::Withdrawn, failure),
        _ => (
            MoveStage::Failed,
            MoveCause::Failed { nodes: it.summary(state).nodes, failure }.into(),
        ),
    }
}

/// Whether the new nodes make up for the headroom that their group loses.
pub(super) fn waives_headroom(
    state: &ClusterState,
    reason: ReplaceReason,
    old_nodes: &[NodeId],
    (g, new_nodes): (GroupId, u32),
) -> bool {
    let own = old_nodes.iter().filter(|id| state.nodes[**id].group == Some(g)).count() as u32;
    own == 0
        || (matches!(reason, ReplaceReason::Expired | ReplaceReason::Requested)
            && own == old_nodes.len() as u32
            && own <= new_nodes)
}
