//! Keeps room for the job's own pod. Without room it would preempt a workload every minute, and
//! without a node no pass would follow.

use crate::model::{NodeCause, Pod, Why};
use crate::plan::state::{ClusterState, StateNode};
use crate::scheduling::{self, ClusterSnapshot, FirstFitIndex, Slot};

#[derive(Clone, Copy)]
pub(super) enum OwnPod<'a> {
    /// The job runs outside the cluster.
    Absent,
    /// This node has room for it. Any other would do, so where it runs now resets no timer.
    HasRoom(&'a Pod, Slot),
    /// Scale-up has left it its room on this node, since there is no other.
    Placed(&'a Pod, Slot),
    /// No node has room, so it must preempt for now.
    Preempts(&'a Pod),
}

impl<'a> OwnPod<'a> {
    pub fn find_room(
        state: &ClusterState<'a>,
        cluster: &ClusterSnapshot<'a>,
        nodes: &mut FirstFitIndex,
    ) -> Self {
        let Some(pod) = state.own_pod else { return Self::Absent };
        if let Some((_, slot)) = nodes.first_fit(cluster, &cluster.pre_filter(pod), 0..usize::MAX) {
            return Self::HasRoom(pod, slot);
        }
        match state.slot_of(pod) {
            Some(slot) if cluster.pods(slot).iter().any(|other| other.uid == pod.uid) => {
                Self::Placed(pod, slot)
            }
            _ => Self::Preempts(pod),
        }
    }

    /// How it stands once the node's pods have moved and `nodes` no longer has the node.
    pub fn without(
        self,
        node: &StateNode,
        cluster: &ClusterSnapshot<'a>,
        nodes: &mut FirstFitIndex,
    ) -> Result<Self, Why> {
        let refuse = |pod: &Pod| Err(NodeCause::OwnPod { pod: pod.id() }.into());
        match self {
            Self::Absent => Ok(self),
            Self::Placed(_, slot) if node.slot != Some(slot) => Ok(self),
            Self::HasRoom(pod, slot)
                if node.slot != Some(slot) && cluster.fits(&cluster.pre_filter(pod), slot) =>
            {
                Ok(self)
            }
            Self::HasRoom(pod, _) | Self::Placed(pod, _) => {
                match nodes.first_fit(cluster, &cluster.pre_filter(pod), 0..usize::MAX) {
                    Some((_, slot)) => Ok(Self::HasRoom(pod, slot)),
                    None => refuse(pod),
                }
            }
            Self::Preempts(pod) => {
                let is_host = pod.node() == Some(node.name());
                let has_another = || {
                    nodes.iter().any(|slot| {
                        scheduling::admits(cluster.node(slot), &pod.shape.rules).is_ok()
                    })
                };
                if is_host && !has_another() { refuse(pod) } else { Ok(self) }
            }
        }
    }
}
