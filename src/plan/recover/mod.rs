//! Picks up where earlier passes left each group.

pub(crate) mod arrivals;
pub(crate) mod memory;
pub(crate) mod removals;
pub(crate) mod shortage;
pub(crate) mod undo;

use super::census::{Census, GroupView, NodeView};
use super::local_storage::LocalStorage;
use super::{NodeReadiness, backoff};
use crate::model::{Placement, Problem, Reason, Timestamp, Why};
use crate::settings::Settings;

/// One group, with what is needed to judge it.
struct Recovery<'r, 'a> {
    view: &'r mut GroupView<'a>,
    nodes: &'r mut [NodeView<'a>],
    problems: &'r mut Vec<Problem>,
    settings: &'a Settings,
    now: Timestamp,
    /// Some list is incomplete, so nothing may be removed.
    is_half_blind: bool,
    oldest_pending_pod: Option<Timestamp>,
    storage: &'r LocalStorage<'a>,
}

pub(crate) fn groups(census: &mut Census) {
    let pending = census.snapshot.workloads.pods.iter().filter(|pod| pod.placement == Placement::Unschedulable);
    let oldest_pending_pod = pending.map(|pod| pod.created).min();
    for view in &mut census.groups {
        let mut recovery = Recovery {
            view,
            nodes: &mut census.nodes,
            problems: &mut census.plan.problems,
            settings: census.settings,
            now: census.now,
            is_half_blind: !census.snapshot.workloads.gaps.is_empty(),
            oldest_pending_pod,
            storage: &census.storage,
        };
        recovery.check_memory();
        if recovery.view.hold.is_some() {
            recovery.count_nodes();
            recovery.watch_arrivals();
            continue;
        }
        recovery.follow_removals();
        recovery.count_nodes();
        let overdue = recovery.follow_arrivals();
        recovery.take_back(overdue);

        let view = recovery.view;
        view.growth_hold = view.growth_hold.take().or(backoff::in_force(view.state.backoff.as_ref(), census.now));
        view.shrink_hold =
            view.shrink_hold.take().or(backoff::in_force(view.state.removal_backoff.as_ref(), census.now));
    }
}

impl Recovery<'_, '_> {
    fn report(&mut self, reason: Reason, message: impl Into<String>) {
        self.problems.push(Problem::group(self.view.id(), reason, message));
    }

    /// Reports a fault that is also the reason for a change of state.
    fn report_and_remember(&mut self, reason: Reason, message: String) {
        self.view.state_why = Some(Why::new(reason, message.clone()));
        self.report(reason, message);
    }

    fn count_nodes(&mut self) {
        let counts = &mut self.view.counts;
        for &i in &self.view.members {
            *match self.nodes[i].standing {
                NodeReadiness::Ready => &mut counts.ready,
                NodeReadiness::Starting => &mut counts.starting,
                NodeReadiness::Unready => &mut counts.unready,
                NodeReadiness::Suspended => &mut counts.suspended,
                NodeReadiness::Leaving => &mut counts.leaving,
            } += 1;
        }
    }
}
