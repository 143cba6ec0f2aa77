//! Learns from a drain that left a pod pending, so that shrinking and growing do not take turns.
//!
//! A trial packs a node's pods as it likes. The scheduler takes them in any order, and may give a small
//! pod the only room that a large one had. Once that has happened to a workload, its pods leave a node
//! only where no order can strand them.

use std::collections::BTreeSet;

use super::census::Census;
use crate::model::{Period, Pod, Reason, RemovalCause, Span, Why, listed};

/// How long after a node has been emptied a controller may still be replacing its pods.
const REPLACED_WITHIN: Span = Span::seconds(15);
const REMEMBERED_FOR: Span = Span::minutes(24 * 60);
/// More would crowd the annotation.
const MOST_WORKLOADS: usize = 50;

/// `unseated` are the pending pods that no node has room for.
pub(super) fn notice<'p>(census: &mut Census, unseated: impl Iterator<Item = &'p Pod> + Clone) {
    let now = census.now;
    for view in census.groups.iter_mut().filter(|view| view.hold.is_none()) {
        let removals = view.members.iter().filter_map(|i| census.nodes[*i].node.removal());
        let under_way = removals.filter(|removal| removal.cause == RemovalCause::Underutilized);
        let drains: Vec<Period> =
            under_way.map(|removal| Period { from: removal.since, to: now }).chain(view.state.last_drain).collect();
        if drains.is_empty() {
            continue;
        }
        let is_replacement = |pod: &&Pod| {
            pod.shape.owner.is_some()
                && drains.iter().any(|drain| (drain.from..=drain.to + REPLACED_WITHIN).contains(&pod.created))
        };
        let workloads: BTreeSet<String> = unseated.clone().filter(is_replacement).map(Pod::workload).collect();
        let known = &mut view.state.stranded;
        let room = MOST_WORKLOADS.saturating_sub(known.len());
        let fresh: Vec<String> = workloads.into_iter().filter(|name| !known.contains_key(name)).take(room).collect();
        if !fresh.is_empty() {
            let message = format!("a drain left a pod of {} pending", listed(&fresh));
            view.state_why = Some(Why::new(Reason::NoSureRoom, message));
            known.extend(fresh.into_iter().map(|workload| (workload, now)));
        }
    }
}

/// A lesson that still keeps a node is never forgotten: the same drain would end the same way.
pub(super) fn forget_old(census: &mut Census) {
    let mut verdicts = census.nodes.iter().filter_map(|view| view.verdict.as_ref());
    if !verdicts.any(|why| why.reason == Reason::NoSureRoom) {
        for view in &mut census.groups {
            view.state.stranded.retain(|_, since| census.now - *since < REMEMBERED_FOR);
        }
    }
}

/// The workloads that any group remembers.
#[derive(Clone)]
pub(super) struct Stranded(BTreeSet<String>);

impl Stranded {
    pub fn recall(census: &Census) -> Self {
        Self(census.groups.iter().flat_map(|view| view.state.stranded.keys()).cloned().collect())
    }

    pub fn includes(&self, pod: &Pod) -> bool {
        !self.0.is_empty() && self.0.contains(&pod.workload())
    }
}
