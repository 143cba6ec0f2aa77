//! Refuses a removal that would leave a CapacityBuffer short of room, which scale-up would only add
//! back.

use std::cmp::Reverse;

use super::context::Context;
use crate::model::{CapacityCause, Pod, Why};
use crate::plan::drainability::Drainability;
use crate::plan::state::{ClusterState, NodeTemplate};
use crate::scheduling::{Checkpoint, ClusterSnapshot, FirstFitCursor, FirstFitIndex, Slot};

pub(super) struct BufferGuard<'a> {
    /// A copy of the simulated cluster. Evicted pods go to the emptiest nodes here, as the scheduler
    /// will send them, which is where a buffer has its room.
    cluster: ClusterSnapshot<'a>,
    open: Vec<Slot>,
    buffers: Vec<(String, Vec<&'a Pod>)>,
}

impl Clone for BufferGuard<'_> {
    fn clone(&self) -> Self {
        Self {
            cluster: self.cluster.fork(),
            open: self.open.clone(),
            buffers: self.buffers.clone(),
        }
    }
}

/// A removal that is in force in the guard, and can still be taken back.
pub(super) struct Pending {
    before: Checkpoint,
    open: Vec<Slot>,
}

impl<'a> BufferGuard<'a> {
    /// Nothing where no buffer has any room.
    pub fn new(context: &Context<'_, 'a>, cluster: &ClusterSnapshot<'a>) -> Option<Self> {
        let buffers = &context.reserved.kept.buffers;
        if buffers.iter().all(|(_, pods)| pods.is_empty()) {
            return None;
        }
        let nodes = context.state.nodes.keys();
        let open = nodes.filter_map(|node| context.schedulable_slot(node)).collect();
        Some(Self { cluster: cluster.fork(), open, buffers: buffers.clone() })
    }

    /// For a move's new node.
    pub fn add_node(&mut self, template: &'a NodeTemplate, zone: Option<usize>) {
        self.open.push(template.add_node(zone, &mut self.cluster));
    }

    /// Counts the node out and its pods in, unless a buffer would then have less room.
    pub fn remove_node(&mut self, state: &ClusterState, slot: Slot) -> Result<Pending, Why> {
        let with_room = self.count_room();
        let pending = Pending { before: self.cluster.checkpoint(), open: self.open.clone() };
        self.open.retain(|other| *other != slot);
        // An earlier removal may have sent other pods here than it did in the simulated cluster.
        let mut moved = self.cluster.clear(slot);
        moved.retain(|pod| state.drainability(pod) == Drainability::Moved);
        moved.sort_by_key(|pod| Reverse((pod.shape.requests.milli_cpu, pod.shape.requests.memory)));
        for pod in moved {
            let state = self.cluster.pre_filter(pod);
            if let Some(slot) = self.cluster.least_allocated(&state, self.open.iter().copied()) {
                self.cluster.place(pod, slot);
            }
        }
        let hurt =
            self.count_room().into_iter().zip(with_room).position(|(after, before)| after < before);
        let Some(hurt) = hurt else { return Ok(pending) };
        self.take_back(pending);
        Err(CapacityCause::BufferNode { buffer: self.buffers[hurt].0.clone() }.into())
    }

    pub fn take_back(&mut self, pending: Pending) {
        self.cluster.roll_back(pending.before);
        self.open = pending.open;
    }

    /// By buffer: how many of its pods fit.
    fn count_room(&mut self) -> Vec<usize> {
        let (before, mut nodes) =
            (self.cluster.checkpoint(), self.open.iter().copied().collect::<FirstFitIndex>());
        let mut counts = Vec::new();
        for (_, pods) in &self.buffers {
            let (mut cursor, mut count) = (FirstFitCursor::default(), 0);
            for &pod in pods {
                let Some(slot) =
                    cursor.find(&self.cluster, &self.cluster.pre_filter(pod), &mut nodes)
                else {
                    break;
                };
                self.cluster.place(pod, slot);
                count += 1;
            }
            counts.push(count);
        }
        self.cluster.roll_back(before);
        counts
    }
}
