//! The wait after a failure, which doubles when the failure is repeated.

use serde::{Deserialize, Serialize};

use crate::model::{GroupCause, Span, Timestamp, Why};

/// The provider's messages can be pages long, and this one is stored.
const MESSAGE_CHARS: usize = 500;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backoff {
    pub failed_at: Timestamp,
    pub length: Span,
    pub code: String,
    pub message: String,
}

/// The three backoff flags.
#[derive(Debug, Clone, Copy)]
pub struct BackoffPolicy {
    pub initial: Span,
    pub max: Span,
    pub reset_timeout: Span,
}

impl Backoff {
    /// The code of a failure that the provider did not report: nodes just did not arrive.
    pub const TIMEOUT: &str = "timeout";

    /// A failure during a backoff restarts it, and one after it doubles it.
    pub(super) fn after(
        previous: Option<&Self>,
        code: &str,
        message: &str,
        now: Timestamp,
        policy: BackoffPolicy,
    ) -> Self {
        let length = match previous {
            Some(previous) if now < previous.until() => previous.length,
            Some(previous) if previous.is_recent(now, policy) => {
                previous.length.doubled().min(policy.max)
            }
            _ => policy.initial,
        };
        Self {
            failed_at: now,
            length,
            code: code.to_owned(),
            message: message.chars().take(MESSAGE_CHARS).collect(),
        }
    }

    pub fn until(&self) -> Timestamp {
        self.failed_at + self.length
    }

    /// Returns why the group waits, while the backoff lasts.
    pub fn in_force(&self, now: Timestamp) -> Option<Why> {
        if now >= self.until() {
            return None;
        }
        Some(GroupCause::Backoff { until: self.until(), failure: self.message.clone() }.into())
    }

    /// Whether the next failure counts as a repeat.
    pub fn is_recent(&self, now: Timestamp, policy: BackoffPolicy) -> bool {
        now < self.until() || now - self.failed_at < policy.reset_timeout
    }

    /// The flags may have been lowered since it began.
    pub(super) fn cap(&mut self, policy: BackoffPolicy) {
        self.length = self.length.min(policy.max.max(policy.initial));
    }
}
