//! Builds the simulated cluster in which pods are tried on nodes.

use std::borrow::Cow;

use super::{ClusterState, Decision, StateNode};
use crate::model::{DELETION_TAINT, Marks, Node, Placement};
use crate::plan::NodeReadiness;
use crate::plan::drainability::is_expendable;
use crate::scheduling::{ClusterSnapshot, Origin};

/// Leaving nodes are left out. So are starting nodes, since an upcoming node stands in for each.
pub(super) fn assign_slots(state: &mut ClusterState) {
    let is_simulated = |node: &&mut StateNode| {
        !matches!(node.readiness, NodeReadiness::Starting | NodeReadiness::Leaving)
    };
    for (slot, node) in state.nodes.iter_mut().filter(is_simulated).enumerate() {
        node.slot = Some(slot);
    }
    for pod in &state.snapshot.workloads.pods {
        if let Placement::Nominated(name) = &pod.placement
            && let Some(id) = state.node_id(name)
            && state.nodes[id].slot.is_some()
            && !state.is_own_pod(pod)
            && !is_expendable(pod, state.settings)
        {
            state.nodes[id].nominated_pod = Some(pod);
        }
    }
}

impl ClusterState<'_> {
    /// Returns the nodes with their bound and nominated pods. Our own pod is left out, as any node
    /// will do for it.
    pub fn cluster_snapshot(&self) -> ClusterSnapshot<'_> {
        let workloads = &self.snapshot.workloads;
        let daemon_pods = self.templates.iter().flatten().flat_map(|template| template.all_pods());
        let mut cluster = ClusterSnapshot::new(
            workloads,
            workloads.pods.iter().chain(daemon_pods).chain(self.capacity.virtual_pods()),
        );
        for node in self.nodes.iter().filter(|node| node.slot.is_some()) {
            cluster.add_node(node.after_this_pass(), Origin::Real);
        }
        for pod in workloads.pods.iter().filter(|pod| !self.is_own_pod(pod)) {
            let (Placement::Bound(name) | Placement::Nominated(name)) = &pod.placement else {
                continue;
            };
            let Some(slot) = self.node_id(name).and_then(|id| self.nodes[id].slot) else {
                continue;
            };
            if is_expendable(pod, self.settings) {
                cluster.note_expendable(pod, slot);
            } else {
                cluster.place(pod, slot);
            }
        }
        cluster
    }
}

impl<'a> StateNode<'a> {
    /// A node that is returned to service takes pods again.
    fn after_this_pass(&self) -> Cow<'a, Node> {
        let has_drain_marks = self.node.removal().is_some() || self.node.has_taint(DELETION_TAINT);
        if has_drain_marks && matches!(self.decision, Some(Decision::Keep(_))) {
            Cow::Owned(self.node.with_marks(&Marks::default()))
        } else {
            Cow::Borrowed(self.node)
        }
    }
}
