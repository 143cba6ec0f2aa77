//! Stage 4: which nodes are unneeded, and which of them are drained now.

mod attempt;
mod budget;
mod buffers;
mod context;
mod eligibility;
mod headroom;
mod methods;
mod order;
mod own_pod;
mod reasons;
mod replacement;
mod resume;
mod simulator;
mod stranded;
mod successors;
mod timers;
mod victims;

use super::Trace;
use super::provision::Reservations;
use super::state::{ByGroup, ByNode, ClusterState, Decision, NextState};
use crate::model::{Problem, Why};
use crate::scheduling::ClusterSnapshot;
use context::Context;
pub use replacement::{BegunMoves, MovePlan};
use simulator::RemovalSimulator;

pub struct ScaleDown {
    pub decisions: ByNode<Decision>,
    /// Why a group's drained nodes are not deleted yet.
    pub deletion_waits: ByGroup<Option<Why>>,
    pub stored: ByGroup<NextState>,
    pub moves: MovePlan,
    pub problems: Vec<Problem>,
}

pub fn plan<'a>(
    state: &'a ClusterState<'a>,
    reserved: &Reservations<'a>,
    cluster: &mut ClusterSnapshot<'a>,
    trace: &mut Trace,
) -> ScaleDown {
    let mut context = Context::new(state, reserved);
    if let Some(node) = trace.node(state) {
        trace.unremovable_reasons = reasons::all_for(&context, node, cluster);
    }
    let open_moves = replacement::claim_nodes(&mut context);
    // The nodes that could go, each judged by itself.
    let candidates = eligibility::find_candidates(&mut context);
    let ordered = order::arrange(&context, &candidates, None);
    let mut simulator = RemovalSimulator::new(&context, &ordered, cluster);
    // Drains that are under way have the first claim on the room elsewhere, and open moves the next.
    let mut problems = resume::drains(&mut context, &mut simulator, cluster);
    let (mut commands, open_moves) =
        replacement::follow_up(&mut context, open_moves, &mut simulator, cluster);
    // Then the nodes that a person wants gone.
    commands.extend(replacement::drain_requested(&mut context, &mut simulator, cluster));

    // Each method proposes commands for the candidates that can go together.
    let proposed = attempt::propose(&mut context, &candidates, ordered, simulator, cluster);
    commands.extend(proposed.commands);
    problems.extend(attempt::untried(&context));
    // Timers and budgets say which of those start now.
    budget::admit(&mut context, commands);
    // New moves get the room and the limits that are left.
    let mut moves = replacement::record(&mut context, open_moves);
    replacement::propose(&mut context, proposed.remainder, &mut moves, cluster, trace);
    stranded::forget_old(&mut context);
    context.finish(moves, problems)
}
