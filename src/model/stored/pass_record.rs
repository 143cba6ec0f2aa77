//! What the Lease remembers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Format, Timestamp, UnconfirmedTimers, is_default};

/// What the Lease remembers of earlier passes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PassRecord {
    pub at: Timestamp,
    /// Passes have followed each other without a long gap since then. Older timers are void.
    pub unbroken_since: Timestamp,
    /// Nodes whose stored timer this pass did not confirm.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unconfirmed: UnconfirmedTimers,
    /// Digests of recurring Events and when each was last sent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub announced: BTreeMap<String, Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tally: Tally,
    /// Groups whose scale-up was throttled or got no clear answer in this pass, and in every pass
    /// since when.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unanswered: BTreeMap<String, Timestamp>,
}

/// Why the latest pass could not run to its end. The next one that does erases it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct PassFailure {
    pub at: Timestamp,
    pub message: String,
}

impl PassFailure {
    const MESSAGE_CHARS: usize = 1000;

    pub fn new(at: Timestamp, message: &str) -> Self {
        Self { at, message: message.chars().take(Self::MESSAGE_CHARS).collect() }
    }
}

impl Format for PassFailure {
    const ANNOTATION: &'static str = "autoscale/last-failure";
    const VERSION: u64 = 1;
}

/// What all passes have done together. Metrics publish these as counters, which must outlive a
/// process.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tally {
    pub added: u64,
    pub removed_empty: u64,
    pub removed_underutilized: u64,
    pub removed_unready: u64,
    pub taken_back: u64,
    pub evicted: u64,
    pub scale_ups_refused: u64,
    pub scale_ups_failed: u64,
    pub scale_ups_timed_out: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub removed_replaced: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub moves_finished: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub moves_failed: u64,
    /// Absent in the record of a release that knows no levers.
    #[serde(skip_serializing_if = "is_default")]
    pub last_pass: Option<PassSummary>,
}

/// What one pass did, in all its rounds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PassSummary {
    pub nodes_added: u32,
    /// Machines that never arrived.
    pub machines_taken_back: u32,
    pub drains_started: u32,
    pub pods_evicted: u32,
    pub nodes_removed: u32,
    pub errors: u32,
}

impl Format for PassRecord {
    const ANNOTATION: &'static str = "autoscale/last-pass";
    const VERSION: u64 = 1;
}
