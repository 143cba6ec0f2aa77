//! An ordered list of nodes, in which the first that fits a pod is found without visiting the full
//! ones.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::room::Room;
use super::subsets::Audience;
use super::{ClusterSnapshot, PreFilterState, Slot};

/// So many neighbours share one leaf of the tree.
pub(super) const BLOCK: usize = 8;

#[derive(Clone, Default)]
pub(super) struct RoomTree {
    /// By position. A closed node keeps its place.
    slots: Vec<Option<Slot>>,
    positions: FxHashMap<Slot, usize>,
    closed: usize,
    /// A binary tree over the blocks, with its root at 1. No node below an entry has more room than
    /// it says. Placing a pod keeps that true, so an entry is only tightened when a search finds it
    /// too high.
    most_room: Vec<Room>,
}

struct Search<'s, 'a> {
    cluster: &'s ClusterSnapshot<'a>,
    state: &'s PreFilterState<'a>,
    among: Range<usize>,
    audience: Option<Audience>,
    misses: usize,
}

impl RoomTree {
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

    /// The position that the next node gets.
    pub fn end(&self) -> usize {
        self.slots.len()
    }

    pub fn is_open(&self, slot: Slot) -> bool {
        self.positions.get(&slot).is_some_and(|position| self.slots[*position].is_some())
    }

    /// The position and slot of the first node among these positions that fits, and how many nodes
    /// were visited in vain. A list that only one `audience` searches closes the nodes that are not
    /// open to it.
    pub fn first_fit<'a>(
        &mut self,
        cluster: &ClusterSnapshot<'a>,
        state: &PreFilterState<'a>,
        among: Range<usize>,
        audience: Option<Audience>,
    ) -> (Option<(usize, Slot)>, usize) {
        let among = among.start..among.end.min(self.end());
        let mut search = Search { cluster, state, among, audience, misses: 0 };
        (self.descend(&mut search, 1, 0..self.blocks() * BLOCK), search.misses)
    }

    /// The first that fits, by trying each node.
    pub fn scan<'a>(
        &self,
        cluster: &ClusterSnapshot<'a>,
        state: &PreFilterState<'a>,
        mut among: Range<usize>,
    ) -> Option<(usize, Slot)> {
        among.find_map(|position| {
            Some((position, self.slots[position].filter(|slot| cluster.fits(state, *slot))?))
        })
    }

    fn blocks(&self) -> usize {
        self.most_room.len() / 2
    }

    /// `span` is the positions below `entry`.
    fn descend(
        &mut self,
        search: &mut Search,
        entry: usize,
        span: Range<usize>,
    ) -> Option<(usize, Slot)> {
        let shared = span.start.max(search.among.start)..span.end.min(search.among.end);
        if shared.is_empty() || !self.most_room[entry].covers(&search.state.demand) {
            return None;
        }
        if span.len() == BLOCK {
            let found = self.scan(search.cluster, search.state, shared);
            if found.is_none() {
                search.misses += BLOCK;
                self.tighten(search, entry, span.start);
            }
            return found;
        }
        let (middle, left, right) = (span.start.midpoint(span.end), 2 * entry, 2 * entry + 1);
        let found = self
            .descend(search, left, span.start..middle)
            .or_else(|| self.descend(search, right, middle..span.end));
        let on_the_right = if middle < self.end() { self.most_room[right] } else { Room::NONE };
        self.most_room[entry] = self.most_room[left].max(on_the_right);
        found
    }

    /// Brings the leaf of the block that begins at `start` up to date.
    fn tighten(&mut self, search: &Search, entry: usize, start: usize) {
        self.most_room[entry] = Room::NONE;
        for place in self.slots[start..].iter_mut().take(BLOCK) {
            let Some(slot) = *place else { continue };
            if let Some(audience) = search.audience
                && !search.cluster.is_open_to(audience, search.state, slot)
            {
                *place = None;
                self.closed += 1;
            } else {
                self.most_room[entry] =
                    self.most_room[entry].max(search.cluster.room(slot).usable());
            }
        }
    }
}
