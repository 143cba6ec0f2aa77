//! `--expander=price`: buys a mix of groups where that is cheaper than going group by group.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::{Market, Packing, Sale, Stock};
use crate::model::{PODS, Price, Spread};
use crate::plan::scale_up::expander::Chooser;
use crate::plan::scale_up::limits::Limits;
use crate::plan::scale_up::mix::{self, Class, Load, Product};
use crate::plan::seating::is_solitary;
use crate::scheduling::{ClusterSnapshot, Slot};

/// With more sizes of pod than this, near sizes are searched as one.
const MOST_CLASSES: usize = 24;
/// How many sizes are told apart between one amount and its double, ever more coarsely.
const STEPS_PER_DOUBLING: [f64; 6] = [1e9, 8.0, 4.0, 2.0, 1.0, 0.5];

/// The nodes that the search would buy.
#[derive(Default)]
struct Mix {
    loads: Vec<Load>,
    /// By class: its batches.
    members: Vec<Vec<usize>>,
}

/// What is bought before the rest is sold group by group.
enum Opening {
    Nothing,
    Mix(Mix),
    /// From these supplies in turn.
    InStep(Vec<usize>),
}

/// Lower is better: pods left pending, by falling priority, and then cost.
type Score = (Vec<usize>, Price);

impl<'s: 'a, 'a> Market<'_, 's, 'a> {
    /// Sells all that these supplies can. Going group by group is tried too, so the mix is never dearer.
    pub(crate) fn sell_cheapest(
        &mut self,
        contenders: &[usize],
        sale: &mut Sale,
        layout: &mut ClusterSnapshot<'a>,
        chooser: &Chooser,
        limits: &mut Limits,
    ) {
        let start = layout.checkpoint();
        let attempt = |opening: &Opening, layout: &mut ClusterSnapshot<'a>| {
            layout.roll_back(start);
            let (mut market, mut sale, mut limits) = (self.clone(), sale.clone(), limits.clone());
            match opening {
                Opening::Nothing => {}
                Opening::Mix(mix) => market.buy_mix(mix, contenders, &mut sale, layout, chooser, &mut limits),
                Opening::InStep(sellers) => {
                    while market.buy(sellers, &self.supplies[sellers[0]].batches, &mut sale, layout, &mut limits) > 0 {}
                }
            }
            while let Some(winner) = chooser.choose(market.offers(contenders, &sale, layout, &limits)) {
                market.buy_from(winner.supply, &mut sale, layout, chooser, &mut limits);
            }
            (market.score(&sale, chooser), (market, sale, limits))
        };
        // Of equals the later wins, and the last need not be made again.
        let mut openings = vec![Opening::Mix(self.search(contenders, sale, chooser, limits))];
        openings.extend(self.kinds_over_zones(contenders, sale, chooser).into_iter().map(Opening::InStep));
        let scored = openings.iter().rev().map(|opening| (attempt(opening, layout).0, opening));
        let best = scored.min_by(|a, b| a.0.cmp(&b.0));
        let (plain_score, plain) = attempt(&Opening::Nothing, layout);
        let better = best.filter(|(score, _)| *score < plain_score);
        (*self, *sale, *limits) = better.map_or(plain, |(_, opening)| attempt(opening, layout).1);
    }

    /// Supplies of one size and price, where some pod must be spread: alone, each could take only a few.
    fn kinds_over_zones(&self, contenders: &[usize], sale: &Sale, chooser: &Chooser) -> Vec<Vec<usize>> {
        if !sale.next_pods(self.demand).any(|(_, pod)| pod.shape.rules.spread.iter().any(Spread::is_wider_than_a_host))
        {
            return Vec::new();
        }
        let mut kinds: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        // A zone that the rule shuts for now has made no offer.
        for (position, supply) in self.supplies.iter().enumerate() {
            kinds
                .entry((chooser.price(supply.group), supply.template.node.capacity.milli_cpu))
                .or_default()
                .push(position);
        }
        kinds.into_values().filter(|kind| kind.len() > 1 && kind.iter().any(|it| contenders.contains(it))).collect()
    }

    fn score(&self, sale: &Sale, chooser: &Chooser) -> Score {
        let mut pending: BTreeMap<Reverse<i32>, usize> = BTreeMap::new();
        for (batch, waiting) in self.demand.batches.iter().zip(&sale.waiting) {
            *pending.entry(Reverse(batch.sample().shape.priority)).or_default() += waiting;
        }
        (pending.into_values().collect(), sale.nodes.iter().filter_map(|node| chooser.price(node.group)).sum())
    }

    fn search(&self, contenders: &[usize], sale: &Sale, chooser: &Chooser, limits: &Limits) -> Mix {
        let supplies = || contenders.iter().map(|supply| &self.supplies[*supply]);
        let sample = |batch: usize| self.demand.batches[batch].sample();
        let is_wanted = |batch: &usize| sale.waiting[*batch] > 0 && supplies().any(|supply| supply.takes[*batch]);
        let batches: Vec<usize> = (0..sale.waiting.len()).filter(is_wanted).collect();
        let requested = batches.iter().flat_map(|batch| sample(*batch).shape.requests.iter().map(|(name, _)| name));
        let resources: BTreeSet<&str> = requested.chain([PODS]).collect();
        let needs = |batch: usize| {
            resources
                .iter()
                .map(move |name| if *name == PODS { 1.0 } else { sample(batch).shape.requests.get(name) as f64 })
        };
        let classify = |steps: f64| {
            let (mut positions, mut members) = (FxHashMap::default(), Vec::<Vec<usize>>::new());
            for &batch in &batches {
                let size = needs(batch).map(|need| ((need + 1.0).log2() * steps) as i64);
                let takers = supplies().map(|supply| i64::from(supply.takes[batch]));
                let key: Vec<i64> = size.chain(takers).chain([i64::from(is_solitary(sample(batch)))]).collect();
                let position = *positions.entry(key).or_insert(members.len());
                members.resize(members.len().max(position + 1), Vec::new());
                members.get_mut(position).filter(|_| position < MOST_CLASSES)?.push(batch);
            }
            Some(members)
        };
        let Some(members) = STEPS_PER_DOUBLING.into_iter().find_map(classify) else { return Mix::default() };

        let classes = members.iter().map(|batches| {
            let count: usize = batches.iter().map(|batch| sale.waiting[*batch]).sum();
            let mut total = vec![0.0; resources.len()];
            for &batch in batches {
                total.iter_mut().zip(needs(batch)).for_each(|(sum, need)| *sum += need * sale.waiting[batch] as f64);
            }
            Class {
                count: count as u32,
                needs: total.into_iter().map(|sum| sum / count as f64).collect(),
                most_per_node: if is_solitary(sample(batches[0])) { batches.len() as u32 } else { u32::MAX },
            }
        });
        let products = supplies().map(|supply| {
            let free = supply.template.free();
            Product {
                group: supply.group,
                price: chooser.price(supply.group).unwrap_or_default().as_f64(),
                free: resources.iter().map(|name| free.get(name) as f64).collect(),
                stock: supply.room,
                takes: members.iter().map(|batches| supply.takes[batches[0]]).collect(),
            }
        });
        let loads = mix::cheapest(&classes.collect::<Vec<_>>(), &products.collect::<Vec<_>>(), limits);
        Mix { loads, members }
    }

    /// Tries the mix under all of the scheduler's rules. A pod that its planned node refuses stays pending.
    fn buy_mix(
        &mut self,
        mix: &Mix,
        contenders: &[usize],
        sale: &mut Sale,
        layout: &mut ClusterSnapshot<'a>,
        chooser: &Chooser,
        limits: &mut Limits,
    ) {
        if mix.loads.is_empty() {
            return;
        }
        let mut packing = Packing::default();
        let mut stock: Vec<Stock> = self.supplies.iter().map(Stock::new).collect();
        let sellers: Vec<Vec<usize>> =
            contenders.iter().map(|supply| self.with_similar(*supply, sale, chooser)).collect();
        // Batches take turns within their class, so that solitary pods of one batch land on different nodes.
        let mut queues: Vec<Vec<(usize, usize)>> = mix
            .members
            .iter()
            .map(|batches| {
                let mut turns: Vec<_> = batches
                    .iter()
                    .flat_map(|batch| (0..sale.waiting[*batch]).map(move |turn| (turn, *batch)))
                    .collect();
                turns.sort_unstable_by(|a, b| b.cmp(a));
                turns
            })
            .collect();
        let mut seated = vec![0; sale.waiting.len()];
        for load in &mix.loads {
            let has_room = |seller: &&usize| stock[**seller].opened < stock[**seller].supply.room;
            let smallest = sellers[load.product].iter().filter(has_room).min_by_key(|seller| stock[**seller].size());
            let Some(&seller) = smallest else { continue };
            let mut opened: Option<Slot> = None;
            for (queue, count) in queues.iter_mut().zip(&load.pods) {
                for (_, batch) in queue.drain(queue.len().saturating_sub(*count as usize)..).rev() {
                    let pod = sale.looking(self.demand, batch)[seated[batch]];
                    let seat = match opened {
                        Some(slot) => layout.fits(&layout.query(pod), slot).then_some(slot),
                        None => stock[seller]
                            .open_for(pod, layout, limits)
                            .inspect(|node| packing.nodes.push(*node))
                            .map(|node| node.slot),
                    };
                    let Some(slot) = seat else { continue };
                    layout.place(pod, slot);
                    packing.pods.push((batch, slot));
                    (opened, seated[batch]) = (Some(slot), seated[batch] + 1);
                }
            }
        }
        self.accept(packing, sale, layout);
        sale.seat_everywhere(self.demand, layout);
    }
}
