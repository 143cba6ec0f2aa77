//! Follows up, group by group, the scale-ups and deletions that earlier passes left open.

mod deletions;
mod foreign_scale_up;
mod machine;
mod remove_unregistered;
mod scale_ups;
mod shortage;
mod stored_state;
mod unregistered;

use super::local_storage::LocalStorage;
use super::{ByNode, ClusterState, GroupStatus, StateNode};
use crate::model::{Placement, Problem, Snapshot, Target, Timestamp, Why};
use crate::plan::{NodeReadiness, Overrides};
use crate::settings::Settings;
use machine::Machine;

/// One group, with what is needed to judge it.
struct Recovery<'r, 'a> {
    status: &'r mut GroupStatus<'a>,
    nodes: &'r mut ByNode<StateNode<'a>>,
    problems: &'r mut Vec<Problem>,
    /// Every instance of the group, those that are being deleted included.
    machines: Vec<Machine<'a>>,
    snapshot: &'a Snapshot,
    settings: &'a Settings,
    overrides: &'a Overrides,
    storage: &'r LocalStorage<'a>,
    now: Timestamp,
}

pub(super) fn follow_up<'a>(state: &mut ClusterState<'a>, storage: &LocalStorage<'a>) {
    let pending = state
        .snapshot
        .workloads
        .pods
        .iter()
        .filter(|pod| pod.placement == Placement::Unschedulable);
    let oldest_pending_pod = pending.map(|pod| pod.created).min();
    for status in &mut state.groups {
        let mut recovery = Recovery {
            machines: status.group.instances.iter().map(Machine::new).collect(),
            status,
            nodes: &mut state.nodes,
            problems: &mut state.problems,
            snapshot: state.snapshot,
            settings: state.settings,
            overrides: state.overrides,
            storage,
            now: state.now,
        };
        recovery.check_stored_state(oldest_pending_pod);
        if recovery.status.is_held() {
            recovery.count_nodes();
            recovery.count_upcoming_without_timers();
            continue;
        }
        recovery.apply_lifts();
        recovery.date_foreign_scale_up();
        recovery.follow_deletions();
        recovery.count_nodes();
        let long_unregistered = recovery.follow_scale_ups();
        recovery.remove_unregistered(long_unregistered);
        recovery.block_while_backed_off();
    }
    // A group is often paused because its nodes do not come, so no pod waits for them.
    for status in state.groups.iter_mut().filter(|status| status.is_scale_up_paused) {
        status.upcoming = 0;
    }
}

impl<'a> Recovery<'_, 'a> {
    fn members(&self) -> impl Iterator<Item = &StateNode<'a>> {
        self.status.members.iter().map(|id| &self.nodes[*id])
    }

    fn report(&mut self, why: impl Into<Why>) {
        self.problems.push(why.into().about(Target::Group(self.status.id().to_owned())));
    }

    /// Reports a fault that is also the reason for a change of the stored state.
    fn report_and_store(&mut self, why: impl Into<Why>) {
        let why = why.into();
        self.status.stored.why = Some(why.clone());
        self.report(why);
    }

    fn count_nodes(&mut self) {
        let counts = &mut self.status.counts;
        for &id in &self.status.members {
            match self.nodes[id].readiness {
                NodeReadiness::Ready => counts.ready += 1,
                NodeReadiness::Starting => counts.starting += 1,
                NodeReadiness::Unready => counts.unready += 1,
                NodeReadiness::Suspended => counts.suspended += 1,
                NodeReadiness::Leaving => counts.leaving += 1,
            }
        }
    }

    fn block_while_backed_off(&mut self) {
        let state = &self.status.stored.state;
        if let Some(why) =
            state.provisioning.backoff().and_then(|backoff| backoff.in_force(self.now))
        {
            self.status.scale_up_blocks.add(why);
        }
        if let Some(why) = state.deletion.backoff().and_then(|backoff| backoff.in_force(self.now)) {
            self.status.scale_down_blocks.add(why);
        }
    }
}
