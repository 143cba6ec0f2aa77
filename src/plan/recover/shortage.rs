//! Times how long a group has lacked nodes.
//!
//! A machine's own age is not enough, since a health check may replace it before it is overdue. Nor is the
//! age of a scale-up, which starts again with every increase.

use super::Recovery;
use crate::model::{Instance, InstancePhase, Joined, Shortage, Timestamp};

impl Recovery<'_, '_> {
    /// Brings the record up to date, and returns how many nodes have been lacking for too long.
    pub(crate) fn follow_shortage(&mut self) -> u32 {
        let Some(shortage) = self.view.state.shortage.take() else { return 0 };
        let left = shortage.count.saturating_sub(self.joined_since(shortage.since)).min(self.never_arrived());
        if left == 0 || self.view.group.target_size < shortage.size {
            return 0;
        }
        self.view.state.shortage = Some(Shortage { size: self.view.group.target_size, ..shortage });
        if self.now - shortage.since >= self.view.settings.provision_time { left } else { 0 }
    }

    /// Starts a record, unless the open scale-up is timing the shortage. That saves a write.
    pub(crate) fn start_shortage(&mut self) {
        if self.view.state.shortage.is_some() {
            return;
        }
        let (group, state) = (self.view.group, &self.view.state);
        let size = group.target_size;
        if let Some(request) = state.scale_up {
            let lacking = self.never_arrived().saturating_sub(self.view.counts.overdue);
            let count = lacking + self.joined_since(request.at);
            self.view.unrecorded_shortage = (lacking > 0).then_some(Shortage { count, since: request.at, size });
            return;
        }
        let is_awaited = |it: &&Instance| has_yet_to_join(it) && !state.removing.contains_key(&it.id);
        let booting = group.live().filter(is_awaited).count() as u32;
        let count = booting.min(self.view.counts.awaited);
        self.view.state.shortage = (count > 0).then_some(Shortage { count, since: self.now, size });
    }

    fn joined_since(&self, time: Timestamp) -> u32 {
        self.view.members.iter().filter(|i| self.nodes[**i].node.created > time).count() as u32
    }

    /// The part of the size that has no node and never had one. A machine that a health check is deleting
    /// counts, as its successor is sure to follow.
    fn never_arrived(&self) -> u32 {
        let group = self.view.group;
        let unjoined = group.instances.iter().filter(|instance| has_yet_to_join(instance));
        let (deleting, live): (Vec<&Instance>, Vec<&Instance>) =
            unjoined.partition(|instance| instance.phase == InstancePhase::Deleting);
        live.len() as u32 + group.placeholders() + group.held_by_deleting().min(deleting.len() as u32)
    }
}

/// A machine that has a name and an unknown past is timed by its own age.
pub(crate) fn has_yet_to_join(instance: &Instance) -> bool {
    let is_new = instance.joined == Joined::Never || (instance.joined == Joined::Unknown && instance.anonymous);
    instance.node.is_none() && is_new
}
