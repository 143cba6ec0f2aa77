//! `--replace-nodes`: moves, in which working nodes give way to others.
//!
//! A move is found and stored with its scale-up. Later passes wait until the new nodes are ready,
//! simulate it again, and drain the old nodes like any others.
//!
//! Every chain of moves ends. `preferred` moves only up in priority. `cheaper` never moves down,
//! and lowers the cost. `expired` does one of the two, or stays in its group. A `requested`
//! move is about one node, and ends with it.

mod admission;
mod candidates;
mod closing;
mod economy;
mod follow_up;
mod open_moves;
mod proposer;
mod requested;
mod search;

use rustc_hash::FxHashMap;

pub(super) use follow_up::follow_up;
pub(super) use open_moves::{claim_nodes, record};
pub(super) use proposer::propose;
pub(super) use requested::drain_requested;

use crate::model::{Marks, Move, MoveSummary, NodeState, Problem, Reason, Replacing, Why};
use crate::plan::MoveFinding;
use crate::plan::state::{ClusterState, Decision, GroupId, NodeId};

#[derive(Default)]
pub struct MovePlan {
    /// By the group that stores them.
    pub begun: FxHashMap<GroupId, BegunMoves>,
    pub findings: Vec<MoveFinding>,
    pub(super) problems: Vec<Problem>,
}

/// The moves that begin with one write.
#[derive(Default)]
pub struct BegunMoves {
    pub moves: Vec<Move>,
    pub summaries: Vec<MoveSummary>,
}

impl BegunMoves {
    pub fn new_nodes(&self) -> u32 {
        self.moves.iter().map(|it| it.new_nodes).sum()
    }
}

/// Marks an old node, so that the pods of other drains do not land there.
pub(super) fn waiting(state: &ClusterState, node: NodeId, why: Why) -> Decision {
    let closed = state.nodes[node].node.replacing().is_some_and(|it| it.closed);
    Decision::Replacing { marks: marks(state, node, closed), why }
}

fn marks(state: &ClusterState, node: NodeId, closed: bool) -> Marks {
    let since = state.nodes[node].node.replacing().map_or(state.now, |it| it.since.min(state.now));
    Marks {
        state: NodeState { replacing: Some(Replacing { since, closed }), ..NodeState::default() },
        soft_taint: state.settings.max_bulk_soft_taint_count > 0,
    }
}

/// Whether what keeps a node is likely to end by itself soon.
fn is_passing(why: &Why) -> bool {
    matches!(
        why.reason,
        Reason::IncompleteView
            | Reason::GroupUnreadable
            | Reason::Paused
            | Reason::Rollout
            | Reason::WorkloadRollout
            | Reason::Settling
            | Reason::Throttled
            | Reason::Schedule
            | Reason::DisruptionBudget
            | Reason::AwaitedByPod
            | Reason::ProvisioningRequest
            | Reason::AwaitingCompletion
            | Reason::LeftoverMark
    )
}

/// `--replace-budget` in nodes.
fn budget(state: &ClusterState) -> u32 {
    let nodes = state.groups.iter().map(|group| group.counts.registered()).sum();
    state.settings.replace_budget.of(nodes)
}
