//! Decides how far a group's stored state can be trusted. Damage may only ever cause a delay.

use super::Recovery;
use crate::model::{GroupState, RecoveryCause, StateFault, Stored, Timestamp, Why};
use crate::plan::state::backoff_policy;

impl Recovery<'_, '_> {
    pub(super) fn check_stored_state(&mut self, oldest_pending_pod: Option<Timestamp>) {
        if let Some(why) = self.find_newer_format() {
            self.status.holds.add_first(why.clone());
            self.report(why);
        }
        if self.status.is_held() {
            return;
        }
        // State is written to a group before any of its nodes gets a timer.
        let nodes_have_state = self.members().any(|member| member.node.state.valid().is_some());
        match &self.status.group.state {
            Stored::Garbled(error) => self.rebuild(StateFault::Garbled(error.clone())),
            Stored::Absent if nodes_have_state => self.rebuild(StateFault::Erased),
            Stored::Absent | Stored::Newer(_) => {}
            Stored::Valid(_) => {
                if let Some(latest) = self.status.stored.state.reset_future_dates(self.now) {
                    self.report_and_store(RecoveryCause::StateDamaged(StateFault::FutureDate(
                        latest,
                    )));
                }
                let (state, policy) =
                    (&mut self.status.stored.state, backoff_policy(self.settings));
                state.provisioning.expire_backoff(oldest_pending_pod, self.now, policy);
                state.deletion.expire_backoff(self.now, policy);
            }
        }
    }

    /// Drops the parts of the stored state that the overrides name.
    pub(super) fn apply_lifts(&mut self) {
        let Some(overrides) = self.overrides.groups.get(self.status.id()) else { return };
        let state = &mut self.status.stored.state;
        if overrides.lift.scale_up_backoff {
            state.provisioning.lift_backoff();
        }
        if overrides.lift.scale_down_backoff {
            state.deletion.lift_backoff();
        }
        if overrides.lift.template_mismatch {
            state.anti_flapping.lift_mismatch();
        }
        if overrides.lift.remembered_taints {
            state.template_cache.forget_taints();
        }
    }

    fn find_newer_format(&self) -> Option<Why> {
        if let Stored::Newer(version) = self.status.group.state {
            return Some(RecoveryCause::StateTooNew { version, node: None }.into());
        }
        for member in self.members() {
            if let Stored::Newer(version) = member.node.state {
                return Some(
                    RecoveryCause::StateTooNew { version, node: Some(member.name().to_owned()) }
                        .into(),
                );
            }
        }
        None
    }

    /// The youngest machine says when the group last scaled up; what is on its way shows in its
    /// size.
    fn rebuild(&mut self, fault: StateFault) {
        let group = self.status.group;
        let machines = group.instances.iter().filter_map(|instance| instance.created);
        let youngest = machines.chain(self.members().map(|member| member.node.created)).max();
        let mut state = GroupState::default();
        if group.placeholders() > 0 {
            state.cooldowns.scaled_up(self.now);
        } else if let Some(youngest) = youngest {
            state.cooldowns.scaled_up(youngest.min(self.now));
        }
        self.status.stored.state = state;
        self.report_and_store(RecoveryCause::StateDamaged(fault));
    }
}
