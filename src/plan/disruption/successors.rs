//! How long a drain waits for the successors of `--drain-surge`.

use crate::model::{NodeCause, Pod, Timestamp, Why};
use crate::plan::state::{ClusterState, StateNode};

/// Returns whether the drain that began at `since` still waits for a successor, or why it must end.
pub(super) fn check(state: &ClusterState, node: &StateNode, since: Timestamp) -> Result<bool, Why> {
    let mut waits = false;
    for pod in without_successor(state, node) {
        if state.drain_rules.replicas_wanted(pod).unwrap_or(0) == 0 {
            return Err(NodeCause::SuccessorNotWanted { pod: pod.id() }.into());
        }
        let waited = state.now - since;
        if waited > state.settings.drain_surge_timeout {
            return Err(NodeCause::SuccessorTimedOut { pod: pod.id(), waited }.into());
        }
        waits = true;
    }
    Ok(waits)
}

/// Names the pods that the node's drain waits for.
pub(super) fn wait(state: &ClusterState, node: &StateNode) -> Option<Why> {
    let until = node.node.removal()?.since + state.settings.drain_surge_timeout;
    let pods: Vec<String> = without_successor(state, node).map(Pod::id).collect();
    (!pods.is_empty()).then(|| NodeCause::AwaitsSuccessors { pods, until }.into())
}

fn without_successor<'a>(
    state: &ClusterState,
    node: &StateNode<'a>,
) -> impl Iterator<Item = &'a Pod> {
    let rules = &state.drain_rules;
    node.pods.iter().copied().filter(|pod| {
        rules.gets_successor(pod)
            && (pod.shape.eviction.release.is_none() || rules.successor_of(pod).is_none())
    })
}
