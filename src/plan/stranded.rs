//! Learns from a drain that left a pod pending, so that shrinking and growing do not take turns.
//!
//! A trial packs a node's pods as it likes. The scheduler takes them in any order, and may give a small
//! pod the only room that a large one had. Once that has happened to a workload, its pods leave a node
//! only where no order can strand them.

use std::collections::BTreeSet;

use super::census::Census;
use crate::model::{MOST_WORKLOADS, PastDrain, Pod, Reason, Span, Why, listed};

/// How long after a node has been emptied a controller may still be replacing its pods.
const REPLACED_WITHIN: Span = Span::seconds(15);
const REMEMBERED_FOR: Span = Span::minutes(24 * 60);

/// `unseated` are the pending pods that no node has room for.
pub(crate) fn notice<'p>(census: &mut Census, unseated: impl Iterator<Item = &'p Pod> + Clone) {
    let now = census.now;
    for view in census.groups.iter_mut().filter(|view| view.hold.is_none()) {
        let under_way = PastDrain::of(view.members.iter().filter_map(|i| census.nodes[*i].node.removal()), now);
        let mut workloads = BTreeSet::new();
        for drain in under_way.iter().chain(&view.state.last_drain) {
            let in_time =
                unseated.clone().filter(|pod| (drain.from..=drain.to + REPLACED_WITHIN).contains(&pod.created));
            workloads.extend(in_time.map(Pod::workload).filter(|workload| drain.workloads.contains(workload)));
        }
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
pub(crate) fn forget_old(census: &mut Census) {
    let kept =
        census.nodes.iter().filter(|view| view.verdict.as_ref().is_some_and(|why| why.reason == Reason::NoSureRoom));
    let in_use: BTreeSet<String> = kept.flat_map(|view| &view.pods).map(|pod| pod.workload()).collect();
    for view in &mut census.groups {
        view.state.stranded.retain(|workload, since| census.now - *since < REMEMBERED_FOR || in_use.contains(workload));
    }
}

/// The workloads that any group remembers.
#[derive(Clone)]
pub(crate) struct Stranded(BTreeSet<String>);

impl Stranded {
    pub fn recall(census: &Census) -> Self {
        Self(census.groups.iter().flat_map(|view| view.state.stranded.keys()).cloned().collect())
    }

    pub fn includes(&self, pod: &Pod) -> bool {
        !self.0.is_empty() && self.0.contains(&pod.workload())
    }
}
