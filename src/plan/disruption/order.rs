//! The order in which candidates are tried, which decides who goes when not all can.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::context::Context;
use super::eligibility::Candidate;
use super::methods;
use crate::model::{Timestamp, ZONE_LABEL};
use crate::plan::state::{ByGroup, GroupId, StateNode};

/// Sorts by method, then the longest unneeded first, the most expensive, the least used, and those
/// of the fullest zone. Timers that began at `ignored_timer` are taken as not running.
pub(super) fn arrange(
    context: &Context,
    candidates: &[Candidate],
    ignored_timer: Option<Timestamp>,
) -> Vec<Candidate> {
    let class = |candidate: &Candidate| {
        // One that must wait anyway would book the room that another could use now.
        let must_wait = candidate.postponed.is_some();
        // A running timer keeps its place in the queue, or two nodes could take turns resetting
        // each other.
        let since =
            context.unneeded_since(candidate.node).filter(|since| Some(*since) != ignored_timer);
        // An unknown price is never taken as a low one.
        let price = context.state.groups[candidate.group].settings.hourly_price;
        let tenths_used = (candidate.utilization.share * 10.0) as u32;
        (
            must_wait,
            methods::rank(candidate),
            Reverse(since.map(Reverse)),
            price.map(Reverse),
            tenths_used,
        )
    };
    let mut candidates = candidates.to_vec();
    candidates
        .sort_by_cached_key(|candidate| (class(candidate), candidate.utilization.share.to_bits()));

    let mut zones = Zones::count(context);
    let with_zone_size =
        |candidate: Candidate| (zones.take(&context.state.nodes[candidate.node]), candidate);
    let mut ranked: Vec<(u32, Candidate)> = candidates.into_iter().map(with_zone_size).collect();
    ranked.sort_by_cached_key(|(zone_size, candidate)| (class(candidate), Reverse(*zone_size)));
    ranked.into_iter().map(|(_, candidate)| candidate).collect()
}

/// Starts each method's candidates that have no timer at another one in every pass.
pub(super) fn take_turns(context: &Context, mut ordered: Vec<Candidate>) -> Vec<Candidate> {
    let has_timer = |candidate: &Candidate| context.unneeded_since(candidate.node).is_some();
    let class = |candidate: &Candidate| {
        (candidate.postponed.is_some(), methods::rank(candidate), has_timer(candidate))
    };
    for candidates in ordered.chunk_by_mut(|a, b| class(a) == class(b)) {
        if !has_timer(&candidates[0]) {
            candidates.rotate_left(context.state.take_turns(0..candidates.len()));
        }
    }
    ordered
}

/// How many managed nodes each zone has: within each group that spans zones, and over all the
/// others.
struct Zones<'a> {
    spans_zones: ByGroup<bool>,
    sizes: FxHashMap<(Option<GroupId>, &'a str), u32>,
}

impl<'a> Zones<'a> {
    fn count(context: &Context<'_, 'a>) -> Self {
        let state = context.state;
        let spans_zones = state.groups.iter().map(|group| {
            let mut zones =
                state.members(group).filter_map(|member| member.node.labels.get(ZONE_LABEL));
            zones.next().is_some_and(|first| zones.any(|zone| zone != first))
        });
        let mut zones = Self { spans_zones: spans_zones.collect(), sizes: FxHashMap::default() };
        for node in context.staying_nodes() {
            if let Some(size) = zones.size_of(&state.nodes[node]) {
                *size += 1;
            }
        }
        zones
    }

    /// Returns the size of the node's zone, with the candidates before it gone.
    fn take(&mut self, node: &StateNode<'a>) -> u32 {
        self.size_of(node).map_or(0, |size| std::mem::replace(size, size.saturating_sub(1)))
    }

    fn size_of(&mut self, node: &StateNode<'a>) -> Option<&mut u32> {
        let (group, zone) = (node.group?, node.node.labels.get(ZONE_LABEL)?);
        Some(self.sizes.entry((self.spans_zones[group].then_some(group), zone)).or_default())
    }
}
