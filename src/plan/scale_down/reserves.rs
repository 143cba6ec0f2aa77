//! Refuses a removal that would leave some group short of headroom, which would only be bought back.

use crate::model::{Pod, Price, Reason, Why};
use crate::plan::NodeReadiness;
use crate::plan::census::{Census, NodeView};
use crate::plan::headroom::{Journal, Reserve};
use crate::scheduling::Slot;

#[derive(Clone)]
pub(crate) struct Reserves<'s, 'a> {
    kept: Vec<Kept<'s, 'a>>,
    /// By group.
    prices: Vec<Option<Price>>,
}

#[derive(Clone)]
struct Kept<'s, 'a> {
    group: usize,
    name: &'s str,
    reserve: Reserve<'a>,
    /// Nodes above the maximum in force. Headroom does not keep them.
    excess: u32,
}

impl<'s, 'a> Reserves<'s, 'a> {
    pub fn new(census: &Census<'s>, by_group: Vec<Option<Reserve<'a>>>) -> Self {
        let kept = census.groups.iter().zip(by_group).enumerate().filter_map(|(group, (view, reserve))| {
            Some(Kept {
                group,
                name: view.id(),
                reserve: reserve?,
                excess: view.size.saturating_sub(view.terms.max.size),
            })
        });
        Self { kept: kept.collect(), prices: census.groups.iter().map(|view| view.settings.hourly_price).collect() }
    }

    pub fn is_kept_in(&self, group: usize) -> bool {
        self.kept.iter().any(|kept| kept.group == group)
    }

    /// Counts the node out and its pods, which the trial has `moved`, in. A node that is down is no room,
    /// and may go whatever its pods then take.
    pub fn charge(&mut self, view: &NodeView, moved: &[(&'a Pod, Slot)]) -> Result<(), Why> {
        let Some((slot, group)) = view.slot.zip(view.group).filter(|_| view.standing == NodeReadiness::Ready) else {
            return Ok(());
        };
        let before: Vec<u32> = self.kept.iter().map(|kept| kept.reserve.shortfall()).collect();
        let mut journals: Vec<Journal> = vec![Journal::new(); self.kept.len()];
        let mut is_left_lean = false;
        for (Kept { reserve, .. }, journal) in
            self.kept.iter_mut().zip(&mut journals).filter(|(kept, _)| kept.group == group)
        {
            reserve.close(slot, journal);
            is_left_lean = !reserve.has_a_node_over();
        }
        for (kept, journal) in self.kept.iter_mut().zip(&mut journals).filter(|(kept, _)| kept.group != group) {
            // The scheduler favours spare room over the trial's seats. Let that be only where the node bought
            // back is no dearer, and this group will not be the next to buy one back.
            let is_dearer = self.prices[kept.group].zip(self.prices[group]).is_some_and(|(other, own)| other > own);
            for (pod, seat) in moved {
                if kept.reserve.covers(*seat) || ((is_dearer || is_left_lean) && kept.reserve.attracts(pod)) {
                    kept.reserve.take_in(pod, journal);
                }
            }
        }
        let is_hurt = |(kept, before): &(&Kept, u32)| {
            kept.reserve.shortfall() > *before && !(kept.group == group && kept.excess > 0)
        };
        if let Some(hurt) = self.kept.iter().zip(before).position(|pair| is_hurt(&pair)) {
            self.kept.iter_mut().zip(journals).for_each(|(kept, journal)| kept.reserve.roll_back(journal));
            let Kept { name, reserve, .. } = &self.kept[hurt];
            return Err(Why::new(Reason::Headroom, format!("without it {name} would lack {}", reserve.describe())));
        }
        self.kept
            .iter_mut()
            .filter(|kept| kept.group == group)
            .for_each(|kept| kept.excess = kept.excess.saturating_sub(1));
        Ok(())
    }
}
