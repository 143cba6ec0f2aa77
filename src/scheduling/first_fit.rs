//! An ordered list of nodes, in which the first that fits a pod is found without visiting the full
//! ones.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::room::Room;
use super::{ClusterSnapshot, PreFilterState, Slot};

/// So many neighbours share one leaf of the tree.
const BLOCK: usize = 8;

#[derive(Clone, Default)]
pub struct FirstFitIndex {
    /// By position. A closed node keeps its place.
    slots: Vec<Option<Slot>>,
    positions: FxHashMap<Slot, usize>,
    closed: usize,
    /// A binary tree over the blocks, with its root at 1. No node below an entry has more room than
    /// it says. Placing a pod keeps that true, so an entry is only tightened when a search finds it
    /// too high.
    most_room: Vec<Room>,
}

impl FirstFitIndex {
    pub fn push(&mut self, slot: Slot) {
        self.positions.insert(slot, self.slots.len());
        self.slots.push(Some(slot));
        if self.slots.len() > self.blocks() * BLOCK {
            self.most_room = vec![Room::BOUNDLESS; (self.most_room.len() * 2).max(2)];
        }
        self.reopen(slot);
    }

    /// Whether it was open.
    pub fn close(&mut self, slot: Slot) -> bool {
        let was_open =
            self.positions.get(&slot).and_then(|position| self.slots[*position].take()).is_some();
        self.closed += usize::from(was_open);
        was_open
    }

    /// Also to be called for an open node that pods have been taken off.
    pub fn reopen(&mut self, slot: Slot) {
        let Some(&position) = self.positions.get(&slot) else { return };
        self.closed -= usize::from(self.slots[position].replace(slot).is_none());
        let mut entry = self.blocks() + position / BLOCK;
        while entry > 0 {
            self.most_room[entry] = Room::BOUNDLESS;
            entry /= 2;
        }
    }

    /// The open nodes.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Slot> {
        self.slots.iter().flatten().copied()
    }

    pub fn len(&self) -> usize {
        self.slots.len() - self.closed
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The position that the next node gets.
    pub fn end(&self) -> usize {
        self.slots.len()
    }

    /// The position and slot of the first node among these positions that fits.
    pub fn first_fit<'a>(
        &mut self,
        cluster: &ClusterSnapshot<'a>,
        state: &PreFilterState<'a>,
        among: Range<usize>,
    ) -> Option<(usize, Slot)> {
        // The node is usually close by.
        let end = among.end.min(self.end());
        let near = end.min((among.start + 1).next_multiple_of(BLOCK));
        self.scan(cluster, state, among.start..near)
            .or_else(|| self.descend(cluster, state, &(near..end), 1, 0..self.blocks() * BLOCK))
    }

    fn blocks(&self) -> usize {
        self.most_room.len() / 2
    }

    fn scan<'a>(
        &self,
        cluster: &ClusterSnapshot<'a>,
        state: &PreFilterState<'a>,
        mut among: Range<usize>,
    ) -> Option<(usize, Slot)> {
        among.find_map(|position| {
            Some((position, self.slots[position].filter(|slot| cluster.fits(state, *slot))?))
        })
    }

    /// `span` is the positions below `entry`.
    fn descend<'a>(
        &mut self,
        cluster: &ClusterSnapshot<'a>,
        state: &PreFilterState<'a>,
        among: &Range<usize>,
        entry: usize,
        span: Range<usize>,
    ) -> Option<(usize, Slot)> {
        let shared = span.start.max(among.start)..span.end.min(among.end);
        if shared.is_empty() || !self.most_room[entry].covers(&state.demand) {
            return None;
        }
        if span.len() == BLOCK {
            return self.scan(cluster, state, shared).or_else(|| {
                let open = self.slots[span.start..].iter().take(BLOCK).flatten();
                self.most_room[entry] =
                    open.map(|slot| cluster.free[*slot].usable()).fold(Room::NONE, Room::max);
                None
            });
        }
        let (middle, left, right) = (span.start.midpoint(span.end), 2 * entry, 2 * entry + 1);
        let found = self
            .descend(cluster, state, among, left, span.start..middle)
            .or_else(|| self.descend(cluster, state, among, right, middle..span.end));
        let on_the_right = if middle < self.end() { self.most_room[right] } else { Room::NONE };
        self.most_room[entry] = self.most_room[left].max(on_the_right);
        found
    }
}

impl FromIterator<Slot> for FirstFitIndex {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        let mut index = Self::default();
        for slot in slots {
            index.push(slot);
        }
        index
    }
}

#[cfg(test)]
mod tests {
    use std::borrow::Cow;
    use std::sync::Arc;

    use super::*;
    use crate::model::{Node, Pod, PodShape, Resources, Workloads};
    use crate::scheduling::Origin;

    #[test]
    fn it_finds_what_trying_every_seat_finds() {
        let (mut random, workloads) = (fastrand::Rng::with_seed(1), Workloads::default());
        let mut size = |most| Resources {
            milli_cpu: random.i64(0..most),
            memory: random.i64(0..most),
            pods: 9,
            ..<_>::default()
        };
        let pod = |requests| Pod {
            shape: Arc::new(PodShape { requests, ..PodShape::default() }),
            ..Pod::default()
        };
        let pods: Vec<Pod> = (0..5000).map(|_| pod(size(8))).collect();
        let nodes: Vec<Node> =
            (0..200).map(|_| Node { allocatable: size(30), ..Node::default() }).collect();
        let (mut cluster, mut index) =
            (ClusterSnapshot::new(&workloads, &pods), FirstFitIndex::default());
        let (mut is_open, mut outcomes) = (Vec::new(), [0, 0]);
        for pod in &pods {
            match (random.u8(..20), random.usize(..=is_open.len())) {
                (0, _) if is_open.len() < nodes.len() => {
                    index
                        .push(cluster.add_node(Cow::Borrowed(&nodes[is_open.len()]), Origin::Real));
                    is_open.push(true);
                }
                (1, slot) if slot < is_open.len() => {
                    assert_eq!(index.close(slot), std::mem::take(&mut is_open[slot]))
                }
                (2 | 3, slot) if slot < is_open.len() => {
                    cluster.clear(slot);
                    index.reopen(slot);
                    is_open[slot] = true;
                }
                _ => {}
            }
            let (state, among) =
                (cluster.pre_filter(pod), random.usize(..=is_open.len() / 2)..random.usize(..400));
            let expected = among
                .clone()
                .find(|slot| is_open.get(*slot) == Some(&true) && cluster.fits(&state, *slot));
            assert_eq!(index.first_fit(&cluster, &state, among), expected.map(|slot| (slot, slot)));
            assert_eq!(index.len(), is_open.iter().filter(|is_open| **is_open).count());
            if let Some(slot) = expected {
                cluster.place(pod, slot);
            }
            outcomes[usize::from(expected.is_some())] += 1;
        }
        assert!(outcomes.iter().all(|count| *count > 500), "{outcomes:?}");
    }
}
