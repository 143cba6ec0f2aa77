//! Whether a node may be replaced, judged by itself.

use crate::model::{MoveCause, ReplaceReason, Why};
use crate::plan::disruption::context::Context;
use crate::plan::disruption::eligibility::{self, Aim, Candidate};
use crate::plan::disruption::reasons::UnremovableReasons;
use crate::plan::disruption::simulator::RemovalSimulator;
use crate::plan::disruption::victims;
use crate::plan::state::{ClusterState, NodeId};
use crate::plan::validation;

/// Checks all that keeps a node, and what keeps one from a move besides.
pub(super) fn check(context: &Context, id: NodeId) -> Result<Candidate, Why> {
    let (state, node) = (context.state, &context.state.nodes[id]);
    let candidate = eligibility::check(context, id, Aim::Replace, &mut UnremovableReasons::First)?;
    if !node.is_ready() {
        return Err(MoveCause::NotReady.into());
    }
    if node.is_anonymous() {
        return Err(MoveCause::ProviderPicks.into());
    }
    if node.node.has_foreign_cordon() {
        return Err(MoveCause::Cordoned.into());
    }
    validation::check_may_disrupt(node.node, node.pods.iter().copied(), state.now)?;
    victims::check(state, node, &state.groups[candidate.group], &[])?;
    let in_rollout = node.pods.iter().find_map(|pod| state.drain_rules.rollout(pod));
    in_rollout.map_or(Ok(candidate), Err)
}

/// The same, for a move that has not begun. The node may still have a job to finish.
pub(super) fn check_new(
    context: &Context,
    simulator: &RemovalSimulator,
    id: NodeId,
) -> Result<Candidate, Why> {
    let (state, node) = (context.state, &context.state.nodes[id]);
    let candidate = check(context, id)?;
    let until = node.node.created + state.groups[candidate.group].settings.replace_min_node_age;
    if state.now < until {
        return Err(MoveCause::TooYoung { until }.into());
    }
    context.check_retry(context.last_failure(node.name()))?;
    simulator.check_pdbs(node)?;
    Ok(candidate)
}

pub(super) fn is_on(state: &ClusterState, node: NodeId, reason: ReplaceReason) -> bool {
    state.nodes[node].group.is_some_and(|g| state.groups[g].settings.replace_nodes.has(reason))
}

pub(super) fn is_expired(state: &ClusterState, id: NodeId) -> bool {
    let node = &state.nodes[id];
    is_on(state, id, ReplaceReason::Expired)
        && node
            .group
            .is_some_and(|g| state.now - node.node.created > state.groups[g].settings.max_node_age)
}
