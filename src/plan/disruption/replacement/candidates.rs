//! Whether a node may be replaced, judged by itself.

use crate::model::{EvictionBlocker, MoveCause, Pod, ReplaceReason, Retry, Why};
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
    // A node that is broken or cordoned is just what people ask to have removed.
    let is_requested = context.is_requested(id);
    if !node.is_ready() && !is_requested {
        return Err(MoveCause::NotReady.into());
    }
    if node.is_anonymous() {
        return Err(MoveCause::ProviderPicks.into());
    }
    if node.node.has_foreign_cordon() && !is_requested {
        return Err(MoveCause::Cordoned.into());
    }
    validation::check_may_disrupt(node.node, node.pods.iter().copied(), state.now)?;
    victims::check(state, node, &state.groups[candidate.group], &[])?;
    let wait = node
        .pods
        .iter()
        .find_map(|pod| state.drain_rules.rollout(pod).or_else(|| running_gang(pod)));
    wait.filter(|_| !is_requested).map_or(Ok(candidate), Err)
}

/// A gang that is moved node by node starts again for each of them.
fn running_gang(pod: &Pod) -> Option<Why> {
    let gang = pod.shape.gang.as_ref().filter(|gang| gang.size != Some(1))?;
    let is_kept = pod.deletion_timestamp.is_none() && pod.shape.eviction.safe_to_evict.is_none();
    is_kept.then(|| EvictionBlocker::InGang { gang: gang.name.clone() }.of(pod))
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
    let request = state.removal_request(node);
    if state.now < until && request.is_none() {
        return Err(MoveCause::TooYoung { until }.into());
    }
    // A new request is a new try.
    let is_since_request =
        |failure: &&Retry| request.is_none_or(|it| failure.failed_at >= it.set_at);
    context.check_retry(context.last_failure(node.name()).filter(is_since_request))?;
    simulator.check_pdbs(node)?;
    Ok(candidate)
}

pub(super) fn is_on(state: &ClusterState, node: NodeId, reason: ReplaceReason) -> bool {
    if reason == ReplaceReason::Requested {
        return state.removal_request(&state.nodes[node]).is_some();
    }
    state.nodes[node].group.is_some_and(|g| state.groups[g].settings.replace_nodes.has(reason))
}

pub(super) fn is_expired(state: &ClusterState, id: NodeId) -> bool {
    let node = &state.nodes[id];
    is_on(state, id, ReplaceReason::Expired)
        && node
            .group
            .is_some_and(|g| state.now - node.node.created > state.groups[g].settings.max_node_age)
}
