//! Finds nodes for one pod after another, going on from the last node while the pods are of one
//! kind.

use super::devices::ClaimTrait;
use super::pod_traits::are_alike_but_for_devices;
use super::{ClusterSnapshot, FirstFitIndex, Kind, PreFilterState, Slot, depends_on_other_pods};
use crate::model::Pod;

#[derive(Default)]
pub struct FirstFitCursor<'a> {
    last: Option<(&'a Pod, Kind)>,
    last_claims: Vec<ClaimTrait>,
    start: usize,
    /// Every node before `start` has refused the last pod.
    has_tried_all: bool,
}

impl<'a> FirstFitCursor<'a> {
    /// Pods may have been placed since the last call, but none taken away.
    pub fn find(
        &mut self,
        cluster: &ClusterSnapshot<'a>,
        state: &PreFilterState<'a>,
        nodes: &mut FirstFitIndex,
    ) -> Option<Slot> {
        let (pod, claims) = (state.pod, cluster.claim_traits(&state.devices));
        let has_same_claims = claims == self.last_claims;
        if !has_same_claims || !self.last.is_some_and(|it| are_alike_but_for_devices(it.0, pod)) {
            self.last_claims = claims;
            let kind = cluster.kind_of(pod);
            let is_same_kind = has_same_claims && self.last.is_some_and(|(_, last)| last == kind);
            self.last = Some((pod, kind));
            self.has_tried_all = !is_same_kind;
            if !is_same_kind {
                self.start = 0;
            }
        }
        let mut found = nodes.first_fit(cluster, state, self.start..usize::MAX);
        if found.is_none() && (!self.has_tried_all || depends_on_other_pods(pod)) {
            found = nodes.first_fit(cluster, state, 0..self.start);
            self.has_tried_all = true;
        }
        self.start = found.map_or(nodes.end(), |(position, _)| position);
        found.map(|(_, slot)| slot)
    }
}
