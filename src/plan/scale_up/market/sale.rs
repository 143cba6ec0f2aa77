//! Who has been given which seat so far.

use crate::model::Pod;
use crate::plan::scale_up::demand::Demand;
use crate::plan::seating::{FirstFitCursor, depends_on_neighbours};
use crate::scheduling::{ClusterSnapshot, FirstFitIndex, Slot};

#[derive(Clone)]
pub(crate) struct Sale {
    /// By batch: the seats of its first pods.
    pub seated: Vec<Vec<Slot>>,
    /// By batch: how many of its pods are still looking.
    pub(crate) waiting: Vec<usize>,
    /// Every node that pods may be put on.
    pub seats: FirstFitIndex,
    pub nodes: Vec<NewNode>,
}

#[derive(Clone, Copy)]
pub(crate) struct NewNode {
    pub slot: Slot,
    pub group: usize,
    pub(crate) zone: Option<usize>,
}

impl Sale {
    pub fn new(demand: &Demand, seats: FirstFitIndex) -> Self {
        let waiting = demand.batches.iter().map(|batch| batch.pods.len()).collect();
        Self { seated: vec![Vec::new(); demand.batches.len()], waiting, seats, nodes: Vec::new() }
    }

    /// The batch's remaining pods get no new node in this pass.
    pub fn dismiss(&mut self, batch: usize) {
        self.waiting[batch] = 0;
    }

    pub fn is_looking(&self, batch: usize) -> bool {
        self.waiting[batch] > 0
    }

    /// Each batch that is still looking, with its first such pod.
    pub fn next_pods<'s>(&self, demand: &Demand<'s>) -> impl Iterator<Item = (usize, &'s Pod)> {
        (0..self.waiting.len()).filter_map(|batch| Some((batch, *self.looking(demand, batch).first()?)))
    }

    /// Every pod of each batch that is still looking. Which of them got a seat is arbitrary.
    pub fn short_of_seats<'s>(&self, demand: &Demand<'s>) -> impl Iterator<Item = &'s Pod> + Clone {
        let short = demand.batches.iter().zip(&self.waiting).filter(|(_, waiting)| **waiting > 0);
        short.flat_map(|(batch, _)| &batch.pods).copied()
    }

    pub fn seat_everywhere<'s: 'a, 'a>(&mut self, demand: &Demand<'s>, layout: &mut ClusterSnapshot<'a>) {
        self.seat_batches(demand, 0..self.waiting.len(), layout);
        self.seat_the_sociable(demand, layout);
    }

    /// Pods with affinity or spread rules may fit a node that refused them before others were placed.
    pub(crate) fn seat_the_sociable<'s: 'a, 'a>(&mut self, demand: &Demand<'s>, layout: &mut ClusterSnapshot<'a>) {
        let sociable =
            |batch: &usize| self.waiting[*batch] > 0 && depends_on_neighbours(demand.batches[*batch].sample());
        let sociable: Vec<usize> = (0..self.waiting.len()).filter(sociable).collect();
        while self.seat_batches(demand, sociable.iter().copied(), layout) {}
    }

    /// Whether any pod found a seat.
    fn seat_batches<'s: 'a, 'a>(
        &mut self,
        demand: &Demand<'s>,
        batches: impl Iterator<Item = usize>,
        layout: &mut ClusterSnapshot<'a>,
    ) -> bool {
        let (mut usher, mut has_seated) = (FirstFitCursor::default(), false);
        for batch in batches.take(if self.seats.is_empty() { 0 } else { usize::MAX }) {
            for &pod in self.looking(demand, batch) {
                let Some(slot) = usher.find(layout, &layout.query(pod), &mut self.seats) else { break };
                layout.place(pod, slot);
                self.note(batch, slot);
                has_seated = true;
            }
        }
        has_seated
    }

    pub(crate) fn looking<'d, 's>(&self, demand: &'d Demand<'s>, batch: usize) -> &'d [&'s Pod] {
        &demand.batches[batch].pods[self.seated[batch].len()..][..self.waiting[batch]]
    }

    pub(crate) fn note(&mut self, batch: usize, slot: Slot) {
        self.seated[batch].push(slot);
        self.waiting[batch] -= 1;
    }

    pub(crate) fn still_looking(&self) -> usize {
        self.waiting.iter().sum()
    }
}
