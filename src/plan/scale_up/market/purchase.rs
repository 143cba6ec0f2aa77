//! Sells, and sells again in another order where the outcome shows that the order mattered.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::{Market, Packing, Sale, Stock};
use crate::plan::scale_up::expander::Chooser;
use crate::plan::scale_up::limits::Limits;
use crate::scheduling::{ClusterSnapshot, Slot};

#[derive(Default)]
struct Approach {
    /// Groups and zones whose first node is there from the start, as spread rules will count its zone.
    pioneers: BTreeSet<(usize, Option<usize>)>,
    /// Pods of one priority get all they can before the next are looked at.
    is_by_priority: bool,
}

impl<'s: 'a, 'a> Market<'_, 's, 'a> {
    pub fn purchase(
        &self,
        before: &Sale,
        layout: &mut ClusterSnapshot<'a>,
        chooser: &Chooser,
        limits: &mut Limits,
    ) -> Sale {
        let (start, mut approach) = (layout.checkpoint(), Approach::default());
        loop {
            let (mut market, mut sale, mut left) = (self.clone(), before.clone(), limits.clone());
            market.open(&approach.pioneers, &mut sale, layout, &mut left);
            match approach.is_by_priority {
                true => market.sell_by_priority(&mut sale, layout, chooser, &mut left),
                false => market.sell(&mut sale, layout, chooser, &mut left),
            }
            let used: BTreeSet<_> =
                sale.nodes[before.nodes.len()..].iter().map(|node| (node.group, node.zone)).collect();
            if !approach.is_by_priority && self.has_jumped_the_queue(before, &sale, &left) {
                approach = Approach { is_by_priority: true, ..Approach::default() };
            } else if used.len() > 1 && !used.is_subset(&approach.pioneers) && self.is_lopsided(before, &sale, layout) {
                approach.pioneers.extend(used);
            } else {
                if !approach.pioneers.is_empty() {
                    let taken: FxHashSet<Slot> = sale.seated.iter().flatten().copied().collect();
                    let unused = sale.nodes.extract_if(before.nodes.len().., |node| !taken.contains(&node.slot));
                    unused.for_each(|node| left.give_back(node.group));
                }
                *limits = left;
                return sale;
            }
            layout.roll_back(start);
        }
    }

    fn open(
        &mut self,
        pioneers: &BTreeSet<(usize, Option<usize>)>,
        sale: &mut Sale,
        layout: &mut ClusterSnapshot<'a>,
        limits: &mut Limits,
    ) {
        if pioneers.is_empty() {
            return;
        }
        let mut packing = Packing::default();
        for supply in &self.supplies {
            let mut stock = Stock::new(supply);
            let zones = pioneers.iter().filter(|(group, _)| *group == supply.group);
            packing.nodes.extend(zones.filter_map(|(_, zone)| stock.open_in(*zone, layout, limits)));
        }
        self.accept(packing, sale, layout);
        sale.seat_everywhere(self.demand, layout);
    }

    fn sell_by_priority(
        &mut self,
        sale: &mut Sale,
        layout: &mut ClusterSnapshot<'a>,
        chooser: &Chooser,
        limits: &mut Limits,
    ) {
        let (demand, mut admitted) = (self.demand, 0);
        let everyone = std::mem::replace(&mut sale.waiting, vec![0; demand.batches.len()]);
        for tier in demand.batches.chunk_by(|a, b| a.sample().shape.priority == b.sample().shape.priority) {
            let tier = admitted..admitted + tier.len();
            admitted = tier.end;
            sale.waiting[tier.clone()].copy_from_slice(&everyone[tier]);
            sale.seat_everywhere(demand, layout);
            self.sell(sale, layout, chooser, limits);
        }
    }

    /// Whether a limit keeps a pod waiting while a less important one was served.
    fn has_jumped_the_queue(&self, before: &Sale, after: &Sale, limits: &Limits) -> bool {
        let priority = |batch: usize| self.demand.batches[batch].sample().shape.priority;
        let Some(lowest) = served(before, after).next_back().map(priority) else { return false };
        let limited = || self.supplies.iter().filter(|supply| limits.obstacle(supply.group).is_some());
        let mut waiting = after.next_pods(self.demand).take_while(|(batch, _)| priority(*batch) > lowest);
        waiting.any(|(batch, _)| limited().any(|supply| supply.takes[batch]))
    }

    /// Whether pods were seated that their spread rule would refuse, now that all zones are there.
    fn is_lopsided(&self, before: &Sale, after: &Sale, layout: &ClusterSnapshot<'a>) -> bool {
        served(before, after).any(|batch| layout.is_spread_unevenly(self.demand.batches[batch].sample()))
    }
}

/// The batches that gained a seat, the most important first.
fn served(before: &Sale, after: &Sale) -> impl DoubleEndedIterator<Item = usize> {
    (0..after.waiting.len()).filter(|batch| after.waiting[*batch] < before.waiting[*batch])
}
