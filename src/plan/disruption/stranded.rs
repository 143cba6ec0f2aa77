//! The workloads of which a drain has left a pod pending. Scale-up records them, and scale-down
//! takes care with them.

use std::collections::BTreeSet;

use super::context::Context;
use crate::model::{Pod, Reason, Span};

const REMEMBERED_FOR: Span = Span::minutes(24 * 60);

/// The workloads that any group remembers.
#[derive(Clone)]
pub(super) struct UnsafeToMove(BTreeSet<String>);

impl UnsafeToMove {
    pub fn recall(context: &Context) -> Self {
        Self(
            context
                .stored
                .iter()
                .flat_map(|stored| stored.state.anti_flapping.stranded())
                .cloned()
                .collect(),
        )
    }

    pub fn includes(&self, pod: &Pod) -> bool {
        !self.0.is_empty() && self.0.contains(&pod.workload())
    }
}

/// A record that still keeps a node is never forgotten: the same drain would end the same way.
pub(super) fn forget_old(context: &mut Context) {
    let state = context.state;
    let mut in_use = BTreeSet::new();
    for (id, node) in state.nodes.iter_enumerated() {
        if context.decision(id).is_some_and(|decision| decision.why().reason == Reason::NoSureRoom)
        {
            in_use.extend(node.pods.iter().map(|pod| pod.workload()));
        }
    }
    // A move that was ruled out by such a record shows in no decision.
    let has_records =
        || context.stored.iter().any(|it| it.state.anti_flapping.stranded().next().is_some());
    if state.replaces_nodes() && has_records() {
        in_use.extend(state.snapshot.workloads.pods.iter().map(Pod::workload));
    }
    for stored in &mut context.stored {
        stored.state.anti_flapping.forget_stranded(|workload, since| {
            state.now - since >= REMEMBERED_FOR && !in_use.contains(workload)
        });
    }
}
