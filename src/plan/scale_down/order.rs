//! The order in which candidates are tried, which decides who goes when not all can.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::candidates::Candidate;
use crate::model::{Timestamp, ZONE_LABEL};
use crate::plan::census::{Census, NodeView};

/// Empty nodes first, then the dearest, the emptiest, and those of the fullest zone. Timers that began at
/// `overlooked` are taken as not running.
pub(crate) fn arrange(census: &Census, candidates: &[Candidate], overlooked: Option<Timestamp>) -> Vec<Candidate> {
    let mut candidates = candidates.to_vec();
    let class = |candidate: &Candidate| {
        // A running timer keeps its place in the queue, or two nodes could take turns resetting each other.
        let since = census.nodes[candidate.node].unneeded_since().filter(|since| Some(*since) != overlooked);
        // An unknown price is never taken as a low one.
        let price = census.groups[candidate.group].settings.hourly_price;
        let tenths_used = (candidate.utilization.share * 10.0) as u32;
        // One that must wait anyway would book the room that another could use now.
        let must_wait = candidate.postponed.is_some();
        (
            must_wait,
            candidate.moved > 0,
            candidate.is_ready,
            Reverse(since.map(Reverse)),
            price.map(Reverse),
            tenths_used,
        )
    };
    candidates.sort_by_key(|candidate| (class(candidate), candidate.utilization.share.to_bits()));

    let mut zones = Zones::count(census);
    let mut ranked: Vec<_> =
        candidates.into_iter().map(|candidate| (zones.take(&census.nodes[candidate.node]), candidate)).collect();
    ranked.sort_by_key(|(zone_size, candidate)| (class(candidate), Reverse(*zone_size)));
    ranked.into_iter().map(|(_, candidate)| candidate).collect()
}

/// How many managed nodes each zone has: within each group that spans zones, and over all the others.
struct Zones<'a> {
    spans_zones: Vec<bool>,
    sizes: FxHashMap<(Option<usize>, &'a str), u32>,
}

impl<'a> Zones<'a> {
    fn count(census: &Census<'a>) -> Self {
        let spans_zones = census.groups.iter().map(|group| {
            let mut zones = group.members.iter().filter_map(|i| census.nodes[*i].node.labels.get(ZONE_LABEL));
            zones.next().is_some_and(|first| zones.any(|zone| zone != first))
        });
        let mut zones = Self { spans_zones: spans_zones.collect(), sizes: FxHashMap::default() };
        for view in census.nodes.iter().filter(|view| view.is_staying()) {
            zones.size_of(view).into_iter().for_each(|size| *size += 1);
        }
        zones
    }

    /// The size of the node's zone, with the candidates before it gone.
    fn take(&mut self, view: &NodeView<'a>) -> u32 {
        self.size_of(view).map_or(0, |size| std::mem::replace(size, size.saturating_sub(1)))
    }

    fn size_of(&mut self, view: &NodeView<'a>) -> Option<&mut u32> {
        let (group, zone) = (view.group?, view.node.labels.get(ZONE_LABEL)?);
        Some(self.sizes.entry((self.spans_zones[group].then_some(group), zone)).or_default())
    }
}
