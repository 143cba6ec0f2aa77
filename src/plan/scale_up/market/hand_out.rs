//! Seats pods on nodes that are already on their way. A pod left over here gets a node bought a second
//! time, so several ways of packing are tried.

use super::{Market, Sale};
use crate::plan::scale_up::expander::Chooser;
use crate::plan::scale_up::limits::Limits;
use crate::scheduling::ClusterSnapshot;

type Way<'w, 'a> = &'w dyn Fn(&mut ClusterSnapshot<'a>) -> Option<Sale>;

impl<'s: 'a, 'a> Market<'_, 's, 'a> {
    /// `replay` makes the purchase again as if none of these nodes had been bought.
    pub fn hand_out(
        &self,
        sale: Sale,
        layout: &mut ClusterSnapshot<'a>,
        chooser: &Chooser,
        replay: impl Fn(&Sale, &mut ClusterSnapshot<'a>) -> Sale,
    ) -> Sale {
        if self.supplies.is_empty() {
            return sale;
        }
        let ways: [Way<'_, 'a>; 3] = [
            &|layout| Some(self.purchase(&sale, layout, chooser, &mut Limits::default())),
            &|layout| (self.supplies.len() > 1).then(|| self.clone().serve_the_choosy_first(sale.clone(), layout)),
            // The search for the cheapest mix need not find the same packing when it has less to choose from.
            &|layout| chooser.goes_by_price().then(|| replay(&sale, layout)).filter(|sale| self.has_all_nodes_of(sale)),
        ];
        let (start, mut best) = (layout.checkpoint(), (usize::MAX, 0));
        for (position, way) in ways.iter().enumerate() {
            match way(layout) {
                Some(sale) if sale.still_looking() == 0 => return sale,
                Some(sale) => best = best.min((sale.still_looking(), position)),
                None => {}
            }
            layout.roll_back(start);
        }
        ways[best.1](layout).unwrap_or_else(|| sale.clone())
    }

    fn has_all_nodes_of(&self, sale: &Sale) -> bool {
        let usable = self.supplies.iter().map(|supply| {
            sale.nodes.iter().filter(|node| node.group == supply.group).take(supply.room as usize).count()
        });
        usable.sum::<usize>() == sale.nodes.len()
    }

    fn serve_the_choosy_first(mut self, mut sale: Sale, layout: &mut ClusterSnapshot<'a>) -> Sale {
        let sellers: Vec<usize> = (0..self.supplies.len()).collect();
        let mut batches: Vec<usize> = (0..self.demand.batches.len()).collect();
        batches.sort_by_cached_key(|batch| self.supplies.iter().filter(|supply| supply.takes[*batch]).count());
        while self.buy(&sellers, &batches, &mut sale, layout, &mut Limits::default()) > 0 {}
        sale
    }
}
