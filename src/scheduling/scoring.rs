//! Which of the nodes that fit a pod the scheduler is likely to choose.

use super::{ClusterSnapshot, PreFilterState, Room, Slot};

impl<'a> ClusterSnapshot<'a> {
    /// The node that the pod leaves with the largest share of its CPU and memory free, as by the
    /// default profile's `LeastAllocated` score.
    pub fn least_allocated(
        &self,
        state: &PreFilterState<'a>,
        slots: impl Iterator<Item = Slot>,
    ) -> Option<Slot> {
        let mut best: Option<(f64, Slot)> = None;
        let mut seen = 0;
        for slot in slots {
            seen += 1;
            let mut left: Room = self.free[slot];
            if !left.covers(&state.demand) {
                continue;
            }
            left.adjust(&state.demand, -1);
            let score = left.share_of(&self.node(slot).allocatable);
            if best.is_none_or(|(highest, _)| score > highest) && self.fits(state, slot) {
                best = Some((score, slot));
            }
        }
        self.steps.take(seen / 8);
        best.map(|(_, slot)| slot)
    }
}
