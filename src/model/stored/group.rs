//! What is stored on a node group: several small state machines in one flat JSON object.

use serde::{Deserialize, Serialize};

use super::{
    AntiFlapping, Cooldowns, Deletion, Format, Move, Moves, Provisioning, TemplateCache,
    Unregistered,
};
use crate::model::{CLOCK_SLACK, Change, NodeGroup, Timestamp, is_default};

/// Kubernetes allows 256 KiB for all annotations of an object. A removal adds its own lists to
/// this.
const MOST_BYTES: usize = 96 * 1024;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct GroupState {
    #[serde(flatten)]
    pub provisioning: Provisioning,
    #[serde(flatten)]
    pub unregistered: Unregistered,
    #[serde(flatten)]
    pub deletion: Deletion,
    #[serde(flatten)]
    pub cooldowns: Cooldowns,
    #[serde(flatten)]
    pub anti_flapping: AntiFlapping,
    #[serde(flatten)]
    pub template_cache: TemplateCache,
    #[serde(flatten)]
    pub moves: Moves,
    /// Means nothing. Changing it moves the group's revision, so that a write still on its way
    /// fails.
    #[serde(default, skip_serializing_if = "is_default")]
    fence: u32,
}

impl Format for GroupState {
    const ANNOTATION: &'static str = "autoscale/group-state";
    const VERSION: u64 = 1;
}

impl GroupState {
    /// Returns the state that must be stored together with the change, so that a later pass can
    /// follow it up.
    pub fn recording(&self, change: &Change, group: &NodeGroup, now: Timestamp) -> Self {
        let mut state = self.clone();
        match change {
            Change::Remember | Change::Unmark { .. } => {}
            Change::Increase { to } => {
                state.provisioning.increase(group.target_size, *to, now);
                state.cooldowns.scaled_up(now);
            }
            // The size stays, and the provider creates the new machines by itself.
            Change::Replace { .. } if group.capabilities().replaces_deleted_instances => {}
            Change::Replace { instances } | Change::Decrease { instances, .. } => {
                state.deletion.request(instances, group, now);
                let size_after = change.size_after(group.target_size);
                let size_without_instances = match instances.len() {
                    0 => group.target_size,
                    count => group.target_without(count as u32),
                };
                state
                    .provisioning
                    .cancel_placeholders(size_without_instances.saturating_sub(size_after));
                if matches!(change, Change::Replace { .. }) || size_after < group.min {
                    state.provisioning.fell_below_minimum();
                }
            }
        }
        state
    }

    /// The same, for a change that begins these moves. Their new nodes are no sign of demand, and
    /// start no delay of scale-down.
    pub fn recording_moves(
        &self,
        moves: &[Move],
        change: &Change,
        group: &NodeGroup,
        now: Timestamp,
    ) -> Self {
        let mut state = self.recording(change, group, now);
        if !moves.is_empty() {
            state.moves.begin(moves);
            state.cooldowns = self.cooldowns.clone();
        }
        state
    }

    /// Returns this state, made to differ from what the group has stored: the API server skips a
    /// write that does not.
    pub fn fenced(&self, group: &NodeGroup) -> Self {
        let stored = group.state.valid().map_or(0, |stored| stored.fence);
        Self { fence: stored.wrapping_add(1), ..self.clone() }
    }

    /// Sets every date that lies in the future to now. Returns the latest such date.
    pub fn reset_future_dates(&mut self, now: Timestamp) -> Option<Timestamp> {
        let dates = (self.provisioning.dates())
            .chain(self.unregistered.dates())
            .chain(self.deletion.dates())
            .chain(self.cooldowns.dates())
            .chain(self.anti_flapping.dates())
            .chain(self.moves.dates());
        let mut latest = None;
        for date in dates {
            if *date > now + CLOCK_SLACK {
                latest = latest.max(Some(*date));
                *date = now;
            }
        }
        latest
    }

    /// Forgets the records that only refine decisions, until the state fits its annotation.
    pub fn shrink_to_fit(&mut self) {
        let steps: [fn(&mut Self); 5] = [
            |state| state.deletion.forget_bystanders(),
            |state| state.anti_flapping.forget_last_drain(),
            |state| state.anti_flapping.forget_stranded(|_, _| true),
            |state| state.anti_flapping.forget_mismatch(),
            |state| state.template_cache.forget(),
        ];
        for forget in steps {
            if self.encode().len() <= MOST_BYTES {
                return;
            }
            forget(self);
        }
    }
}
