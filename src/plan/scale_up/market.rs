//! Packs pending pods onto new nodes, group after group, until no group can take any more.

mod cheapest;
mod hand_out;
mod purchase;
mod sale;
mod stock;

use std::cmp::Reverse;

use super::demand::Demand;
use super::expander::{Chooser, Offer};
use super::limits::Limits;
use super::similar;
use crate::model::{NodeTemplateSpec, Pod};
use crate::plan::census::{Census, GroupView};
use crate::plan::headroom::bulk;
use crate::plan::seating::FirstFitCursor;
use crate::plan::template::{Template, Templates};
use crate::scheduling::{ClusterSnapshot, FilterFailure, FirstFitIndex, Slot};
use crate::settings::Settings;
pub(crate) use sale::{NewNode, Sale};
use stock::{Stock, Zone};
pub(crate) use stock::{could_ever_take, try_new_node, zone_choices};

/// The groups that can add nodes.
#[derive(Clone)]
pub(crate) struct Market<'d, 's, 'a> {
    demand: &'d Demand<'s>,
    settings: &'s Settings,
    supplies: Vec<Supply<'a>>,
}

#[derive(Clone)]
struct Supply<'a> {
    group: usize,
    template: &'a Template,
    definition: &'a NodeTemplateSpec,
    size: u32,
    room: u32,
    /// Where its new nodes may land.
    zones: Vec<Zone>,
    /// The batches that an empty node could take, in packing order.
    batches: Vec<usize>,
    /// The same, by batch.
    takes: Vec<bool>,
}

/// The result of one packing. It stays in the layout until rolled back.
#[derive(Default)]
struct Packing {
    nodes: Vec<NewNode>,
    /// Each pod's batch and seat.
    pods: Vec<(usize, Slot)>,
}

impl<'d, 's: 'a, 'a> Market<'d, 's, 'a> {
    pub fn new(
        census: &Census<'s>,
        templates: &'a Templates,
        demand: &'d Demand<'s>,
        layout: &mut ClusterSnapshot<'a>,
        room: impl Fn(&GroupView) -> u32,
    ) -> Self {
        let open = census
            .groups
            .iter()
            .zip(templates)
            .enumerate()
            .filter(|(_, (view, _))| room(view) > 0 && !demand.batches.is_empty());
        let supplies = open.filter_map(|(group, (view, template))| {
            let template = template.as_ref().ok()?;
            let takes = could_ever_take(template, demand, layout);
            let mut batches: Vec<usize> = (0..takes.len()).filter(|batch| takes[*batch]).collect();
            // Where not all pods can be served, the scheduler serves the important ones first.
            // Nodes on their way count, so that pods are packed onto them as they were when those were bought.
            let most_nodes = view.upcoming.saturating_add(super::room_to_grow(view));
            let is_scarce = (most_nodes as usize) < batches.iter().map(|batch| demand.batches[*batch].pods.len()).sum();
            batches.sort_by_cached_key(|batch| {
                let shape = &demand.batches[*batch].sample().shape;
                Reverse((
                    is_scarce.then_some(shape.priority),
                    bulk(&shape.requests, &template.node.allocatable).to_bits(),
                ))
            });
            let zones = Zone::all_of(template);
            Some(Supply {
                group,
                template,
                definition: &view.group.definition,
                size: view.size,
                room: room(view),
                zones,
                batches,
                takes,
            })
        });
        Self { demand, settings: census.settings, supplies: supplies.collect() }
    }

    /// Takes batches off the groups' lists. `is_barred` gets a group and a batch.
    pub fn without(mut self, is_barred: impl Fn(usize, usize) -> bool) -> Self {
        for Supply { group, takes, batches, .. } in &mut self.supplies {
            batches.retain(|batch| {
                takes[*batch] = !is_barred(*group, *batch);
                takes[*batch]
            });
        }
        self
    }

    /// Each round, every group makes its best offer for the pods that are left, and one is taken.
    fn sell(&mut self, sale: &mut Sale, layout: &mut ClusterSnapshot<'a>, chooser: &Chooser, limits: &mut Limits) {
        let everyone: Vec<usize> = (0..self.supplies.len()).collect();
        // A group with no rival and no price to weigh need not make an offer first.
        if matches!(self.supplies.as_slice(), [only] if chooser.price(only.group).is_none()) {
            while self.buy_from(0, sale, layout, chooser, limits) > 0 {}
            return;
        }
        loop {
            let offers = self.offers(&everyone, sale, layout, limits);
            match (chooser.price_contenders(&offers).as_slice(), chooser.choose(offers)) {
                (_, None) => return,
                ([], Some(winner)) => _ = self.buy_from(winner.supply, sale, layout, chooser, limits),
                (contenders, _) => self.sell_cheapest(contenders, sale, layout, chooser, limits),
            }
        }
    }

    fn offers(&self, supplies: &[usize], sale: &Sale, layout: &mut ClusterSnapshot<'a>, limits: &Limits) -> Vec<Offer> {
        supplies.iter().filter_map(|supply| self.offer(*supply, sale, layout, limits)).collect()
    }

    /// Returns how many nodes were bought.
    fn buy_from(
        &mut self,
        winner: usize,
        sale: &mut Sale,
        layout: &mut ClusterSnapshot<'a>,
        chooser: &Chooser,
        limits: &mut Limits,
    ) -> usize {
        let sellers = self.with_similar(winner, sale, chooser);
        self.buy(&sellers, &self.supplies[winner].batches.clone(), sale, layout, limits)
    }

    fn buy(
        &mut self,
        sellers: &[usize],
        batches: &[usize],
        sale: &mut Sale,
        layout: &mut ClusterSnapshot<'a>,
        limits: &mut Limits,
    ) -> usize {
        let packing = self.pack(sellers, batches, sale, layout, limits);
        let bought = packing.nodes.len();
        // With nothing new in the layout, no pod would find a seat that it lacked before.
        if bought > 0 {
            self.accept(packing, sale, layout);
        }
        bought
    }

    fn offer(&self, supply: usize, sale: &Sale, layout: &mut ClusterSnapshot<'a>, limits: &Limits) -> Option<Offer> {
        let seller = &self.supplies[supply];
        let before = layout.checkpoint();
        let packing = self.pack(&[supply], &seller.batches, sale, layout, &mut limits.clone());
        let stranded = self.count_stranded(seller, &packing, sale, layout);
        layout.roll_back(before);
        let pods = packing.pods.iter().map(|(batch, _)| self.demand.batches[*batch].sample());
        Some(Offer { stranded, ..Offer::new(supply, seller.group, &seller.template.node, packing.nodes.len(), pods)? })
    }

    /// The pods that must be near those of this packing, and for which it leaves no room there.
    fn count_stranded(
        &self,
        seller: &Supply<'a>,
        packing: &Packing,
        sale: &Sale,
        layout: &mut ClusterSnapshot<'a>,
    ) -> usize {
        let mut stranded = 0;
        for &batch in &seller.batches {
            let pod: &Pod = self.demand.batches[batch].sample();
            if pod.shape.rules.affinity.is_empty() {
                continue;
            }
            let placed = || packing.pods.iter().map(|(batch, _)| *batch);
            if !placed().any(|other| layout.attracts(self.demand.batches[other].sample(), pod)) {
                continue;
            }
            // Its partner may have been packed after it.
            let mut left = sale.waiting[batch] - placed().filter(|other| *other == batch).count();
            for node in &packing.nodes {
                while left > 0 && layout.fits(&layout.query(pod), node.slot) {
                    layout.place(pod, node.slot);
                    left -= 1;
                }
            }
            let before = layout.checkpoint();
            let mut zones = zone_choices(seller.template).into_iter();
            if zones
                .all(|zone| matches!(try_new_node(seller.template, zone, pod, layout), Err(FilterFailure::Affinity(_))))
            {
                stranded += left;
            }
            layout.roll_back(before);
        }
        stranded
    }

    fn with_similar(&self, winner: usize, sale: &Sale, chooser: &Chooser) -> Vec<usize> {
        let leader = &self.supplies[winner];
        let failed_them_at = |supply: &Supply| {
            let waiting = leader.batches.iter().filter_map(|batch| sale.looking(self.demand, *batch).first());
            chooser.failed_at(supply.group, waiting.map(|pod| pod.created).min()?)
        };
        let is_similar = |other: &Supply| {
            similar::are_similar(
                (leader.template, leader.definition),
                (other.template, other.definition),
                self.settings,
            ) && chooser.priority(leader.group) == chooser.priority(other.group)
                && failed_them_at(other) <= failed_them_at(leader)
                && chooser.price(leader.group) == chooser.price(other.group)
                && leader.batches.iter().all(|batch| sale.waiting[*batch] == 0 || other.takes[*batch])
        };
        let others =
            (0..self.supplies.len()).filter(|other| self.settings.balance_similar_node_groups && *other != winner);
        std::iter::once(winner).chain(others.filter(|other| is_similar(&self.supplies[*other]))).collect()
    }

    /// First fit, opening a node whenever a pod fits none of those opened so far.
    fn pack(
        &self,
        sellers: &[usize],
        batches: &[usize],
        sale: &Sale,
        layout: &mut ClusterSnapshot<'a>,
        limits: &mut Limits,
    ) -> Packing {
        let mut packing = Packing::default();
        let (mut seats, mut usher) = (FirstFitIndex::default(), FirstFitCursor::default());
        let mut stock: Vec<Stock> = sellers.iter().map(|seller| Stock::new(&self.supplies[*seller])).collect();
        for &batch in batches {
            for &pod in sale.looking(self.demand, batch) {
                let query = layout.query(pod);
                // Under zone spread most tries end so, and need no search.
                if stock.iter().all(|stock| stock.is_crowded(&query, layout)) {
                    break;
                }
                let seat = usher.find(layout, &query, &mut seats).or_else(|| {
                    stock.sort_by_key(Stock::size);
                    let node = stock
                        .iter_mut()
                        .filter(|stock| stock.supply.takes[batch])
                        .find_map(|stock| stock.open_for(pod, layout, limits))?;
                    seats.push(node.slot);
                    packing.nodes.push(node);
                    Some(node.slot)
                });
                let Some(slot) = seat else { break };
                layout.place(pod, slot);
                packing.pods.push((batch, slot));
            }
        }
        packing
    }

    fn accept(&mut self, packing: Packing, sale: &mut Sale, layout: &mut ClusterSnapshot<'a>) {
        for node in packing.nodes {
            if let Some(supply) = self.supplies.iter_mut().find(|supply| supply.group == node.group) {
                (supply.size, supply.room) = (supply.size + 1, supply.room - 1);
                supply.zones[node.zone.unwrap_or(0)].gain(node.slot);
            }
            sale.seats.push(node.slot);
            sale.nodes.push(node);
        }
        packing.pods.into_iter().for_each(|(batch, slot)| sale.note(batch, slot));
        sale.seat_the_sociable(self.demand, layout);
    }
}
