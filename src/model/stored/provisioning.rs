//! A group's open scale-up, and what follows when it fails.
//!
//! ```text
//! idle ──increase──▶ open ──close──▶ idle
//!                     └──back_off, close──▶ backed off ──expire_backoff, lift_backoff──▶ idle
//! ```

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Backoff, BackoffPolicy};
use crate::model::{Span, Timestamp, is_default};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Provisioning {
    #[serde(skip_serializing_if = "is_default")]
    scale_up: Option<ScaleUpRequest>,
    #[serde(skip_serializing_if = "is_default")]
    trial: bool,
    #[serde(skip_serializing_if = "is_default")]
    backoff: Option<Backoff>,
    #[serde(skip_serializing_if = "is_default")]
    shortage: Option<Shortage>,
    #[serde(rename = "shortfall", skip_serializing_if = "is_default")]
    placeholders: Option<Placeholders>,
    #[serde(skip_serializing_if = "is_default")]
    restore_minimum: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScaleUpRequest {
    pub from: u32,
    pub to: u32,
    /// The time of the latest increase.
    pub at: Timestamp,
}

/// The part of a group's size for which the provider lists no instance at all.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Placeholders {
    pub count: u32,
    pub since: Timestamp,
    #[serde(rename = "overdue", default, skip_serializing_if = "is_default")]
    pub timed_out: bool,
}

/// Nodes that a group has lacked without a break, whichever machines were meant to become them.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Shortage {
    /// Each node that has joined since counts against it.
    pub count: u32,
    pub since: Timestamp,
    /// The group's size. Lowering it ends the shortage.
    pub size: u32,
}

impl Provisioning {
    pub fn request(&self) -> Option<ScaleUpRequest> {
        self.scale_up
    }

    /// Whether the open scale-up is one node that tests whether the group delivers.
    pub fn is_trial(&self) -> bool {
        self.trial
    }

    pub fn backoff(&self) -> Option<&Backoff> {
        self.backoff.as_ref()
    }

    pub fn shortage(&self) -> Option<Shortage> {
        self.shortage
    }

    pub fn timed_out_placeholders(&self) -> Option<Placeholders> {
        self.placeholders.filter(|known| known.timed_out)
    }

    /// Whether deleting dead instances took the group below its minimum, so that scaling it back up
    /// is on us.
    pub fn must_restore_minimum(&self) -> bool {
        self.restore_minimum
    }

    /// Opens a scale-up, or extends the open one and restarts its timer.
    pub fn increase(&mut self, from: u32, to: u32, now: Timestamp) {
        let from = self.scale_up.map_or(from, |open| open.from.min(from));
        self.scale_up = Some(ScaleUpRequest { from, to, at: now });
        if let Some(shortage) = &mut self.shortage {
            shortage.size = to;
        }
    }

    pub fn close(&mut self) -> Option<ScaleUpRequest> {
        self.scale_up.take()
    }

    pub fn start_trial(&mut self) {
        self.trial = true;
    }

    pub fn end_trial(&mut self) {
        self.trial = false;
    }

    pub fn back_off(&mut self, code: &str, message: &str, now: Timestamp, policy: BackoffPolicy) {
        self.backoff = Some(Backoff::after(self.backoff.as_ref(), code, message, now, policy));
    }

    pub fn lift_backoff(&mut self) {
        self.backoff = None;
    }

    /// Forgets an old failure, unless a pod that it failed still waits: the date decides whose turn
    /// it is.
    pub fn expire_backoff(
        &mut self,
        oldest_pending_pod: Option<Timestamp>,
        now: Timestamp,
        policy: BackoffPolicy,
    ) {
        let Some(backoff) = &mut self.backoff else { return };
        backoff.cap(policy);
        let failed_a_waiting_pod =
            oldest_pending_pod.is_some_and(|created| created <= backoff.failed_at);
        if !backoff.is_recent(now, policy) && !failed_a_waiting_pod {
            self.backoff = None;
        }
    }

    /// A shortage that is already being timed keeps its date.
    pub fn start_shortage(&mut self, shortage: Shortage) {
        self.shortage.get_or_insert(shortage);
    }

    pub fn continue_shortage(&mut self, size: u32) {
        if let Some(shortage) = &mut self.shortage {
            shortage.size = size;
        }
    }

    pub fn end_shortage(&mut self) {
        self.shortage = None;
    }

    /// Times the placeholders that the group has now, unless the open scale-up does.
    pub fn observe_placeholders(&mut self, count: u32, now: Timestamp, provision_time: Span) {
        self.placeholders = match self.placeholders {
            _ if count == 0 => None,
            Some(known) if known.count > 0 => Some(Placeholders {
                count: known.count.min(count),
                since: known.since,
                timed_out: known.timed_out || now - known.since >= provision_time,
            }),
            _ if self.scale_up.is_some() => None,
            _ => Some(Placeholders { count, since: now, timed_out: false }),
        };
    }

    /// Starts their timer at an earlier date, for a scale-up that someone else made.
    pub fn date_placeholders(&mut self, count: u32, since: Timestamp) {
        if self.timed_out_placeholders().is_none() {
            self.placeholders = Some(Placeholders { count, since, timed_out: false });
        }
    }

    pub fn time_out_placeholders(&mut self, count: u32, since: Timestamp) {
        self.placeholders = Some(Placeholders { count, since, timed_out: true });
    }

    pub(super) fn cancel_placeholders(&mut self, cancelled: u32) {
        if let Some(known) = &mut self.placeholders {
            known.count = known.count.saturating_sub(cancelled);
        }
        self.placeholders.take_if(|known| known.count == 0);
    }

    pub(super) fn fell_below_minimum(&mut self) {
        self.restore_minimum = true;
    }

    pub fn reached_minimum(&mut self) {
        self.restore_minimum = false;
    }

    pub(super) fn dates(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        let dates = [
            self.scale_up.as_mut().map(|request| &mut request.at),
            self.backoff.as_mut().map(|backoff| &mut backoff.failed_at),
            self.shortage.as_mut().map(|shortage| &mut shortage.since),
            self.placeholders.as_mut().map(|placeholders| &mut placeholders.since),
        ];
        dates.into_iter().flatten()
    }
}
