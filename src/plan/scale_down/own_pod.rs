//! Keeps room for the job's own pod. Without room it would preempt a workload every minute, and without
//! a node no pass would follow.

use crate::model::{Pod, Reason, Why};
use crate::plan::census::{Census, NodeView};
use crate::scheduling::{self, ClusterSnapshot, FirstFitIndex, Slot};

#[derive(Clone, Copy)]
pub(crate) enum OwnPod<'a> {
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
    pub fn find_room(census: &Census<'a>, layout: &ClusterSnapshot<'a>, seats: &mut FirstFitIndex) -> Self {
        let Some(pod) = census.own_pod else { return Self::Absent };
        let host = pod.node().and_then(|name| census.nodes[census.node_index[name]].slot);
        match (seats.first_fit(layout, &layout.query(pod), 0..usize::MAX), host) {
            (Some((_, slot)), _) => Self::HasRoom(pod, slot),
            (None, Some(slot)) if layout.pods(slot).iter().any(|other| other.uid == pod.uid) => Self::Placed(pod, slot),
            (None, _) => Self::Preempts(pod),
        }
    }

    /// How it stands once the node's pods have moved and its seat is closed.
    pub fn without(
        self,
        view: &NodeView,
        layout: &ClusterSnapshot<'a>,
        seats: &mut FirstFitIndex,
    ) -> Result<Self, Why> {
        let refuse = |pod: &Pod| {
            Why::new(Reason::OwnPod, format!("without it no node would have room for autoscale's own pod {}", pod.id()))
        };
        match self {
            Self::Absent => Ok(self),
            Self::Placed(_, slot) if view.slot != Some(slot) => Ok(self),
            Self::HasRoom(pod, slot) if view.slot != Some(slot) && layout.fits(&layout.query(pod), slot) => Ok(self),
            Self::HasRoom(pod, _) | Self::Placed(pod, _) => {
                let found = seats.first_fit(layout, &layout.query(pod), 0..usize::MAX);
                found.map(|(_, slot)| Self::HasRoom(pod, slot)).ok_or_else(|| refuse(pod))
            }
            Self::Preempts(pod) => {
                let is_host = pod.node() == Some(&view.node.name);
                let has_another =
                    || seats.iter().any(|slot| scheduling::admits(layout.node(slot), &pod.shape.rules).is_ok());
                if is_host && !has_another() { Err(refuse(pod)) } else { Ok(self) }
            }
        }
    }
}
