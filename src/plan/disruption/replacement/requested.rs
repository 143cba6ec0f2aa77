//! `remove`: drains the nodes that a person has named, where the other nodes have the room. For the
//! rest, the proposer looks for a move that buys it.

use super::candidates;
use crate::model::{Lever, LeverCause, RemovalCause, ReplaceReason, Span, Why};
use crate::plan::disruption::context::Context;
use crate::plan::disruption::methods::Command;
use crate::plan::disruption::simulator::{MoveTrial, RemovalSimulator};
use crate::plan::state::{Decision, NodeId};
use crate::scheduling::ClusterSnapshot;

/// Returns the drains that can start. Every other requested node that no move has is decided.
pub(in crate::plan::disruption) fn drain_requested<'a>(
    context: &mut Context<'_, 'a>,
    simulator: &mut RemovalSimulator<'a>,
    cluster: &mut ClusterSnapshot<'a>,
) -> Vec<Command> {
    let state = context.state;
    let mut commands = Vec::new();
    for (id, node) in state.nodes.iter_enumerated() {
        let Some(lever) = state.removal_request(node) else { continue };
        if context.decision(id).is_some() || context.is_in_move(id) {
            continue;
        }
        match try_drain(context, id, lever, simulator, cluster) {
            Ok(command) => commands.push(command),
            Err(why) => context.decide(id, Decision::Keep(why)),
        }
    }
    commands
}

fn try_drain<'a>(
    context: &Context<'_, 'a>,
    id: NodeId,
    lever: &Lever,
    simulator: &mut RemovalSimulator<'a>,
    cluster: &mut ClusterSnapshot<'a>,
) -> Result<Command, Why> {
    let node = &context.state.nodes[id];
    let candidate = candidates::check(context, id)?;
    simulator.check_pdbs(node)?;
    context.resource_limiter().check_removal(node.node)?;
    let trial = MoveTrial {
        old_nodes: &[id],
        group: None,
        missing: 0,
        is_begun: false,
        waives_headroom: false,
    };
    *simulator = simulator.with_move(context, &trial, cluster)?;
    simulator.spend_pdbs(node)?;
    Ok(Command {
        candidate,
        cause: RemovalCause::Replaced(ReplaceReason::Requested),
        why: LeverCause::Set(lever.clone()).into(),
        unneeded_time: Span::ZERO,
        is_urgent: true,
    })
}
