//! Finds nodes for one pod after another, going on from the last node while the pods are of one
//! kind.

use super::{
    ClusterSnapshot, FirstFitIndex, Kind, PreFilterState, Slot, are_equivalent,
    depends_on_other_pods,
};
use crate::model::Pod;

#[derive(Default)]
pub struct FirstFitCursor<'a> {
    last: Option<(&'a Pod, Kind)>,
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
        let pod = state.pod;
        if !self.last.is_some_and(|(last, _)| are_equivalent(last, pod)) {
            let kind = cluster.kind_of(pod);
            let is_same_kind = self.last.is_some_and(|(_, last)| last == kind);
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
