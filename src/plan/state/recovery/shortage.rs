//! Times how long a group has lacked nodes.
//!
//! A machine's own age is not enough, since a health check may replace it before it times out. Nor
//! is the age of a scale-up, which starts again with every increase.

use super::Recovery;
use crate::model::{Shortage, Timestamp};

impl Recovery<'_, '_> {
    /// Brings the record up to date, and returns how many nodes have been lacking for too long.
    pub(super) fn follow_shortage(&mut self) -> u32 {
        let Some(shortage) = self.status.stored.state.provisioning.shortage() else { return 0 };
        let left = shortage
            .count
            .saturating_sub(self.joined_since(shortage.since))
            .min(self.never_arrived());
        let (size, provisioning) =
            (self.status.group.target_size, &mut self.status.stored.state.provisioning);
        // If it ran out with only a deleting machine to blame, a later scale-up gets its full time.
        let ran_out = shortage.since + self.status.settings.provision_time;
        let is_superseded = provisioning.request().is_some_and(|request| request.at >= ran_out);
        if left == 0 || size < shortage.size || is_superseded {
            provisioning.end_shortage();
            return 0;
        }
        provisioning.continue_shortage(size);
        if self.now >= ran_out { left } else { 0 }
    }

    /// Starts a record, unless the open scale-up is timing the shortage. That saves a write.
    pub(super) fn start_shortage(&mut self) {
        let (size, state) = (self.status.group.target_size, &self.status.stored.state);
        if state.provisioning.shortage().is_some() {
            return;
        }
        if let Some(request) = state.provisioning.request() {
            let lacking = self.never_arrived().saturating_sub(self.status.counts.overdue);
            if lacking > 0 {
                let count = lacking + self.joined_since(request.at);
                self.status.unrecorded_shortage = Some(Shortage { count, since: request.at, size });
            }
            return;
        }
        let unjoined = self
            .machines
            .iter()
            .filter(|machine| machine.has_yet_to_join() && !machine.is_deleting());
        let booting =
            unjoined.filter(|machine| !state.deletion.is_requested(machine.id())).count() as u32;
        let count = booting.min(self.status.counts.awaited);
        if count > 0 {
            self.status.stored.state.provisioning.start_shortage(Shortage {
                count,
                since: self.now,
                size,
            });
        }
    }

    fn joined_since(&self, time: Timestamp) -> u32 {
        self.members().filter(|member| member.node.created > time).count() as u32
    }

    /// The part of the size that has no node and never had one. A machine that a health check is
    /// deleting counts, as its successor is sure to follow.
    fn never_arrived(&self) -> u32 {
        let unjoined = || self.machines.iter().filter(|machine| machine.has_yet_to_join());
        let deleting = unjoined().filter(|machine| machine.is_deleting()).count() as u32;
        let live = unjoined().count() as u32 - deleting;
        let group = self.status.group;
        // After someone has lowered the size, machines may be left that nothing asks for.
        let with_node = group.live().filter(|instance| instance.node.is_some()).count() as u32;
        let unfilled = group.target_size.saturating_sub(with_node);
        unfilled.min(live + group.placeholders() + group.held_by_deleting().min(deleting))
    }
}
