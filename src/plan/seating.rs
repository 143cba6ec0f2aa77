//! Builds the layout that trials run on, and finds seats in it.

use std::borrow::Cow;

use super::census::{Census, NodeView};
use super::template::Templates;
use super::{NodeReadiness, drain_rules};
use crate::model::{HOSTNAME_LABEL, Marks, Placement, Pod};
use crate::scheduling::{ClusterSnapshot, FirstFitIndex, Kind, Origin, PreFilterState, Slot};

/// Starting nodes are left out, as each is stood in for by an upcoming one, and so are leaving nodes.
pub(crate) fn lay_out<'s: 'a, 'a>(census: &mut Census<'s>, templates: &'a Templates) -> ClusterSnapshot<'a> {
    let (workloads, settings) = (&census.snapshot.workloads, census.settings);
    let residents =
        templates.iter().flatten().flat_map(|template| template.residents.iter().chain(&template.expendable));
    let mut layout = ClusterSnapshot::new(workloads, workloads.pods.iter().chain(residents));
    for view in census
        .nodes
        .iter_mut()
        .filter(|view| !matches!(view.standing, NodeReadiness::Starting | NodeReadiness::Leaving))
    {
        let node = match view.is_released() {
            true => Cow::Owned(view.node.with_marks(&Marks::default())),
            false => Cow::Borrowed(view.node),
        };
        view.slot = Some(layout.add_node(node, Origin::Real));
    }
    for pod in workloads.pods.iter().filter(|pod| !drain_rules::is_own(pod, workloads, settings)) {
        let (Placement::Bound(name) | Placement::Nominated(name)) = &pod.placement else { continue };
        let Some(view) = census.node_index.get(name.as_str()).map(|i| &mut census.nodes[*i]) else { continue };
        let Some(slot) = view.slot else { continue };
        if drain_rules::is_expendable(pod, settings) {
            layout.note_expendable(pod, slot);
            continue;
        }
        layout.place(pod, slot);
        if pod.node().is_none() {
            view.awaited_by = Some(pod);
        }
    }
    layout
}

impl NodeView<'_> {
    /// It has the deletion taint now and will not have after this pass.
    fn is_released(&self) -> bool {
        self.marks.is_some()
            && !self.is_draining()
            && (self.node.removal().is_some() || self.node.has_taint(crate::model::DELETION_TAINT))
    }

    /// Its slot, if pods can be planned onto it.
    pub fn open_slot(&self) -> Option<Slot> {
        let is_open = self.standing == NodeReadiness::Ready && !self.is_draining();
        let stays_cordoned =
            self.node.cordoned && !(self.is_released() && self.node.removal().is_some_and(|removal| removal.cordoned));
        let stays_tainted = self.marks.is_none() && self.node.has_taint(crate::model::DELETION_TAINT);
        self.slot.filter(|_| is_open && !stays_cordoned && !stays_tainted)
    }
}

/// Finds seats for one pod after another, going on from the last seat while the pods are of one kind.
#[derive(Default)]
pub(crate) struct FirstFitCursor<'a> {
    last: Option<(&'a Pod, Kind)>,
    start: usize,
    /// Every seat before `start` has refused the last pod.
    has_tried_all: bool,
}

impl<'a> FirstFitCursor<'a> {
    /// Pods may have been placed since the last call, but none taken away.
    pub fn find(
        &mut self,
        layout: &ClusterSnapshot<'a>,
        query: &PreFilterState<'a>,
        seats: &mut FirstFitIndex,
    ) -> Option<Slot> {
        let pod = query.pod;
        if !self.last.is_some_and(|(last, _)| are_alike(last, pod)) {
            let kind = layout.kind_of(pod);
            let is_akin = self.last.replace((pod, kind)).is_some_and(|(_, last)| last == kind);
            (self.start, self.has_tried_all) = if is_akin { (self.start, false) } else { (0, true) };
        }
        let found = seats.first_fit(layout, query, self.start..usize::MAX).or_else(|| {
            let is_worth_it = !std::mem::replace(&mut self.has_tried_all, true) || depends_on_neighbours(pod);
            seats.first_fit(layout, query, 0..if is_worth_it { self.start } else { 0 })
        });
        self.start = found.map_or(seats.end(), |(position, _)| position);
        found.map(|(_, slot)| slot)
    }
}

/// Whether placing other pods can turn a refusal of this one into a fit.
pub(crate) fn depends_on_neighbours(pod: &Pod) -> bool {
    !pod.shape.rules.spread.is_empty() || !pod.shape.rules.affinity.is_empty()
}

/// Whether every node gives both pods the same answer.
pub(crate) fn are_alike(a: &Pod, b: &Pod) -> bool {
    std::sync::Arc::ptr_eq(&a.shape, &b.shape) && a.claims == b.claims
}

/// Whether two such pods never share a node.
pub(crate) fn is_solitary(pod: &Pod) -> bool {
    let shape = &pod.shape;
    let shuns_its_like = shape.rules.anti_affinity.iter().any(|term| {
        term.topology_key == HOSTNAME_LABEL
            && term.pods.selector.as_ref().is_some_and(|selector| selector.matches(&shape.labels))
    });
    shuns_its_like || !shape.rules.host_ports.is_empty()
}
