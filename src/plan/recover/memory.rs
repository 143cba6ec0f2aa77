//! Decides how far a group's remembered state can be trusted. Damage may only ever cause a delay.

use std::collections::BTreeMap;

use super::Recovery;
use crate::model::{Backoff, CLOCK_SLACK, Format, GroupState, Reason, Stored, Why};
use crate::plan::backoff;

impl Recovery<'_, '_> {
    pub(crate) fn check_memory(&mut self) {
        let members = || self.view.members.iter().map(|i| self.nodes[*i].node);
        let newer_node = members().find(|node| matches!(node.state, Stored::Newer(_)));
        // State is written to a group before any of its nodes gets a timer.
        let nodes_remember = members().any(|node| node.state.valid().is_some());
        match (&self.view.group.state, newer_node) {
            (Stored::Newer(version), _) => self.stand_back(format!("its state has format version {version}")),
            (_, Some(node)) => {
                self.stand_back(format!("the state of its node {} has a newer format version", node.name))
            }
            _ if self.view.hold.is_some() => {}
            (Stored::Garbled(error), _) => self.rebuild(&format!("is unreadable ({error})")),
            (Stored::Absent, _) if nodes_remember => self.rebuild("has been erased"),
            (Stored::Absent, _) => {}
            (Stored::Valid(_), _) => {
                self.pull_back_future_dates();
                self.forget_old_failures();
            }
        }
    }

    fn stand_back(&mut self, fact: String) {
        let message = format!("{fact}, so the group is left untouched; upgrade autoscale");
        self.view.hold = Some(Why::new(Reason::StateTooNew, &message));
        self.report(Reason::StateTooNew, message);
    }

    /// The youngest machine says when the group last grew; what is on its way shows in its size.
    fn rebuild(&mut self, fault: &str) {
        let group = self.view.group;
        let youngest = group.instances.iter().filter_map(|instance| instance.created);
        let youngest = youngest.chain(self.view.members.iter().map(|i| self.nodes[*i].node.created)).max();
        let last_scale_up =
            if group.placeholders() > 0 { Some(self.now) } else { youngest.map(|time| time.min(self.now)) };
        self.view.state = GroupState { last_scale_up, ..GroupState::default() };
        let message = format!("the annotation {} {fault}; it is rebuilt from what can be seen", GroupState::ANNOTATION);
        self.report_and_remember(Reason::StateDamaged, message);
    }

    fn pull_back_future_dates(&mut self) {
        let state = &mut self.view.state;
        let dates = [
            &mut state.last_scale_up,
            &mut state.last_deletion,
            &mut state.last_failure,
            &mut state.more_missing_since,
            &mut state.more_overdue_until,
        ]
        .into_iter()
        .flatten()
        .chain(state.scale_up.iter_mut().map(|request| &mut request.at))
        .chain(state.backoff.iter_mut().chain(&mut state.removal_backoff).map(|backoff| &mut backoff.failed_at))
        .chain(state.shortfall.iter_mut().map(|shortfall| &mut shortfall.since))
        .chain(state.shortage.iter_mut().map(|shortage| &mut shortage.since))
        .chain(state.last_drain.iter_mut().map(|drain| &mut drain.to))
        .chain(state.letdown.iter_mut().map(|letdown| &mut letdown.node_created))
        .chain(
            [&mut state.removing, &mut state.missing, &mut state.stranded].into_iter().flat_map(BTreeMap::values_mut),
        );
        let now = self.now;
        let future = dates.filter(|date| **date > now + CLOCK_SLACK).map(|date| std::mem::replace(date, now));
        if let Some(latest) = future.max() {
            let message = format!("its state is dated in the future ({latest}); those clocks start again now");
            self.report_and_remember(Reason::StateDamaged, message);
        }
    }

    fn forget_old_failures(&mut self) {
        let settings = self.settings;
        let longest = settings.max_node_group_backoff_duration.max(settings.initial_node_group_backoff_duration);
        let state = &mut self.view.state;
        for backoff in state.backoff.iter_mut().chain(&mut state.removal_backoff) {
            backoff.length = backoff.length.min(longest);
        }
        let is_old = |backoff: &Backoff| !backoff::is_remembered(backoff, self.now, settings);
        state.removal_backoff.take_if(|backoff| is_old(backoff));
        // While a pod that it failed still waits, the date of the failure is the group's place in the queue.
        let orders_turns = |backoff: &Backoff| self.oldest_pending_pod.is_some_and(|pod| pod <= backoff.failed_at);
        state.backoff.take_if(|backoff| is_old(backoff) && !orders_turns(backoff));
    }
}
