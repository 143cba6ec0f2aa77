//! The writes to pods that `--drain-surge` needs.

use crate::model::{NodeCause, Pod};
use crate::plan::state::{ClusterState, Decision, StateNode};
use crate::plan::{Restore, Successor, Surge};

pub(super) fn of_drain(state: &ClusterState, node: &StateNode) -> Vec<Surge> {
    let rules = &state.drain_rules;
    let surge = |pod: &&Pod| {
        let successor = match rules.release_of(pod, state.now) {
            Some(release) => Successor::ToAskFor(release),
            None => match rules.successor_of(pod) {
                Some(ready) => Successor::Ready {
                    pod: ready.reference(),
                    node: ready.node().unwrap_or_default().to_owned(),
                },
                None => Successor::Awaited,
            },
        };
        Surge { pod: pod.reference(), successor }
    };
    node.pods.iter().filter(|pod| rules.gets_successor(pod)).map(surge).collect()
}

/// Whatever ended the drain, and whether or not the flag is still on.
pub(super) fn restores(
    state: &ClusterState,
    node: &StateNode,
    decision: &Decision,
) -> Vec<Restore> {
    if matches!(decision, Decision::Drain { .. }) {
        return Vec::new();
    }
    let is_complete = state.snapshot.workloads.gaps.is_empty();
    let restore = |pod: &&Pod| {
        let release = pod.shape.eviction.release.as_deref()?.clone();
        let is_orphan = state.drain_rules.replicas_wanted(pod).is_none();
        if pod.deletion_timestamp.is_some() || (is_orphan && !is_complete) {
            return None;
        }
        let cause = if is_orphan {
            NodeCause::EvictsOrphan { pod: pod.id() }
        } else {
            NodeCause::RestoresPod { pod: pod.id() }
        };
        Some(Restore {
            pod: pod.reference(),
            node: node.name().to_owned(),
            release,
            eviction: is_orphan.then(|| pod.shape.grace()),
            why: cause.into(),
        })
    };
    node.pods.iter().filter_map(restore).collect()
}
