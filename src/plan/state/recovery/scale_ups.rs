//! Counts a group's upcoming nodes, closes its scale-up when that is over, and backs off when it
//! has failed.

use super::Recovery;
use super::machine::{Machine, names};
use super::unregistered::Unregistered;
use crate::model::{
    Backoff, CLOCK_SLACK, CloudError, Reason, RecoveryCause, ScaleUpRequest, Timeout, Timestamp,
    Why,
};
use crate::plan::NodeReadiness;
use crate::plan::state::backoff_policy;
use crate::plan::state::readiness::is_idle;

/// The part of a group's size that is no longer waited for.
pub(super) struct LongUnregistered<'a> {
    pub machines: Vec<Machine<'a>>,
    pub placeholders: u32,
    /// Set in the pass that gives up on them.
    pub failure: Option<Why>,
}

impl<'a> Recovery<'_, 'a> {
    pub(super) fn follow_scale_ups(&mut self) -> LongUnregistered<'a> {
        let group = self.status.group;
        let request = self.status.stored.state.provisioning.request();
        let expired =
            request.filter(|request| self.now - request.at >= self.status.settings.provision_time);
        let failed = request.zip(group.scale_up_failure.as_ref());
        let unregistered = self.sort_unregistered(expired, failed.map(|(request, _)| request));
        self.report_provisioning_errors(&unregistered.in_time);
        self.count_upcoming(&unregistered);

        // An evicted or stopped machine keeps its Node, and leaves by the rules for unready nodes.
        let is_stopped =
            |machine: &Machine| machine.instance.node.is_some() && machine.has_failed();
        let stopped: Vec<Machine> = self.machines.iter().copied().filter(is_stopped).collect();
        let newly_timed_out = self.newly_timed_out(&unregistered.timed_out);
        let newly_stopped = self.newly_timed_out(&stopped);
        self.store_timed_out([unregistered.timed_out.as_slice(), &stopped].concat());
        let failure = match failed {
            Some((request, error)) => Some(self.fail_request(request, error)),
            None => self.give_up_on(
                &newly_timed_out,
                unregistered.newly_timed_out_placeholders,
                expired,
            ),
        };
        self.give_up_on(&newly_stopped, 0, None);

        if failure.is_some() {
            self.status.stored.state.provisioning.end_shortage();
        }
        self.start_shortage();
        if self.status.upcoming == 0 {
            self.finish_request();
        }
        let provisioning = &mut self.status.stored.state.provisioning;
        if provisioning.request().is_none() {
            provisioning.end_trial();
        }
        LongUnregistered {
            machines: unregistered.timed_out,
            placeholders: unregistered.timed_out_placeholders,
            failure,
        }
    }

    /// For a group that gets no write. With no timer to start, only what is plainly in time is
    /// counted on.
    pub(super) fn count_upcoming_without_timers(&mut self) {
        let (group, limit) = (self.status.group, self.status.settings.provision_time);
        self.status.counts.awaited = group.target_without(self.status.counts.registered());
        if group.hold.as_ref().is_some_and(|why| why.reason == Reason::Paused) {
            return;
        }
        let is_in_time =
            |since: Timestamp| since <= self.now + CLOCK_SLACK && self.now - since < limit;
        let is_booting = |machine: &&Machine| {
            let is_live = !machine.is_deleting() && !machine.has_failed();
            is_live
                && machine.instance.node.is_none()
                && machine.instance.created.is_some_and(is_in_time)
        };
        let mut coming = self.machines.iter().filter(is_booting).count() as u32;
        if self
            .status
            .stored
            .state
            .provisioning
            .request()
            .is_some_and(|request| is_in_time(request.at))
        {
            coming += group.placeholders();
        }
        self.status.upcoming = coming.min(self.status.counts.awaited) + self.count_starting();
    }

    fn count_upcoming(&mut self, unregistered: &Unregistered) {
        let group = self.status.group;
        // Such machines count toward the size until the provider begins to delete them.
        let mut being_deleted = 0;
        if group.capabilities().deletes_by_id {
            being_deleted = self.status.stored.state.deletion.requested().len() as u32;
        }
        let mut coming = unregistered.in_time.len() as u32 + group.placeholders()
            - unregistered.timed_out_placeholders;
        if self.status.awaits_deletions {
            coming += group.held_by_deleting();
        }
        let counts = &mut self.status.counts;
        counts.overdue = unregistered.timed_out.len() as u32 + unregistered.timed_out_placeholders;
        counts.awaited = coming.min(
            group.target_size.saturating_sub(counts.registered() + counts.overdue + being_deleted),
        );
        self.status.upcoming = self.status.counts.awaited + self.count_starting();
    }

    fn count_starting(&self) -> u32 {
        let starting = self
            .members()
            .filter(|node| node.readiness == NodeReadiness::Starting && !node.is_draining());
        starting.filter(|node| !node.node.cordoned || is_idle(&node.pods)).count() as u32
    }

    fn report_provisioning_errors(&mut self, in_time: &[Machine]) {
        let Some(error) = provisioning_error(in_time) else { return };
        let troubled =
            in_time.iter().filter(|machine| machine.instance.provisioning_error.is_some());
        let machines = troubled.map(|machine| machine.id().to_owned()).collect();
        self.report(RecoveryCause::ProvisioningError { machines, error });
    }

    /// Reports what has just failed or timed out, and backs off unless the machines have only lost
    /// their Nodes.
    fn give_up_on(
        &mut self,
        machines: &[Machine],
        placeholders: u32,
        expired: Option<ScaleUpRequest>,
    ) -> Option<Why> {
        if machines.is_empty() && placeholders == 0 {
            return None;
        }
        if let Some(error) = machines.iter().find_map(|machine| machine.failure()) {
            let why = Why::from(RecoveryCause::MachinesFailed {
                machines: names(machines),
                error: error.clone(),
            });
            self.withdraw_request();
            return Some(self.back_off(&error.code, why));
        }

        let (limit, record) =
            (self.status.settings.provision_time, &self.status.stored.state.unregistered);
        let only_lost_nodes =
            placeholders == 0 && machines.iter().all(|machine| machine.has_lost_its_node(record));
        let is_young = |machine: &Machine| {
            machine.instance.created.is_some_and(|created| self.now - created < limit)
        };
        let timeout = match expired {
            _ if only_lost_nodes => Timeout::Unregistered { machines: names(machines) },
            Some(request) => {
                Timeout::ScaleUp { request, nodes: machines.len() as u32 + placeholders }
            }
            None if placeholders > 0 => Timeout::Placeholders(placeholders),
            None if machines.iter().any(is_young) => {
                Timeout::Shortage { machines: names(machines) }
            }
            None => Timeout::Unregistered { machines: names(machines) },
        };
        let why = Why::from(RecoveryCause::TimedOut {
            timeout,
            limit,
            error: provisioning_error(machines),
        });
        if only_lost_nodes {
            self.report_and_store(why.clone());
            return Some(why);
        }
        if expired.is_some() {
            self.withdraw_request();
        }
        Some(self.back_off(Backoff::TIMEOUT, why))
    }

    /// The cloud may fail a scale-up without leaving a failed machine to show for it.
    fn fail_request(&mut self, request: ScaleUpRequest, error: &CloudError) -> Why {
        self.withdraw_request();
        self.back_off(
            &error.code,
            RecoveryCause::ScaleUpFailed { request, error: error.clone() }.into(),
        )
    }

    fn withdraw_request(&mut self) {
        let (state, counts) = (&mut self.status.stored.state, self.status.counts);
        if let Some(request) = state.provisioning.close()
            && counts.registered() + counts.awaited <= request.from
        {
            state.cooldowns.scale_up_brought_nothing();
        }
    }

    fn finish_request(&mut self) {
        let provisioning = &mut self.status.stored.state.provisioning;
        let Some(request) = provisioning.close() else { return };
        if let Some(shortage) = self.status.unrecorded_shortage {
            provisioning.start_shortage(shortage);
        }
        let never_ready = self.members().filter(|node| {
            node.readiness == NodeReadiness::Unready && node.node.created >= request.at
        });
        let nodes: Vec<String> = never_ready.map(|node| node.name().to_owned()).collect();
        if nodes.is_empty() {
            self.status.stored.why.get_or_insert(RecoveryCause::ScaleUpFinished(request).into());
        } else {
            self.back_off(
                Backoff::TIMEOUT,
                RecoveryCause::NeverReady { nodes, limit: self.status.settings.startup_time }
                    .into(),
            );
        }
    }

    /// Also reports the failure, and returns it.
    fn back_off(&mut self, code: &str, failure: Why) -> Why {
        self.status.stored.state.provisioning.back_off(
            code,
            &failure.message(),
            self.now,
            backoff_policy(self.settings),
        );
        self.report_and_store(failure.clone());
        failure
    }
}

fn provisioning_error(machines: &[Machine]) -> Option<CloudError> {
    machines.iter().find_map(|machine| machine.instance.provisioning_error.clone())
}
