//! A group's instances that have no Node.
//!
//! ```text
//! has a Node, or is in time ──track_missing──▶ missing ──time_out──▶ long unregistered
//! ```
//!
//! Each list names a bounded number of instances, and one date stands for the rest.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::{Timestamp, is_default};

/// The most instances that one stored list names. More would crowd the annotation.
pub const MOST_INSTANCES_NAMED: usize = 100;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Unregistered {
    /// Instances whose age says nothing, and when each was first seen without a Node.
    #[serde(skip_serializing_if = "is_default")]
    missing: BTreeMap<String, Timestamp>,
    /// Since when more are missing than `missing` can name.
    #[serde(skip_serializing_if = "is_default")]
    more_missing_since: Option<Timestamp>,
    /// Instances that are no longer waited for.
    #[serde(rename = "overdue", skip_serializing_if = "is_default")]
    timed_out: BTreeSet<String>,
    /// The creation time of the newest timed-out instance that `timed_out` has no room to name.
    #[serde(rename = "moreOverdueUntil", skip_serializing_if = "is_default")]
    more_timed_out_until: Option<Timestamp>,
}

impl Unregistered {
    pub fn missing_since(&self, instance: &str) -> Option<Timestamp> {
        self.missing.get(instance).copied()
    }

    pub fn timed_out(&self) -> &BTreeSet<String> {
        &self.timed_out
    }

    /// Whether an instance of this age is among the timed-out ones that have no name. No age counts
    /// as the oldest.
    pub fn covers_unnamed(&self, created: Option<Timestamp>) -> bool {
        self.more_timed_out_until.is_some_and(|until| created.unwrap_or_default() <= until)
    }

    /// Keeps the timers of `still_missing`, drops the others, and starts one for each of
    /// `newly_missing`. Those that find no room share a timer. Returns when that one started, or
    /// else now.
    pub fn track_missing(
        &mut self,
        still_missing: &BTreeSet<&str>,
        newly_missing: &[&str],
        now: Timestamp,
    ) -> Timestamp {
        self.missing.retain(|id, _| still_missing.contains(id.as_str()));
        let room = MOST_INSTANCES_NAMED.saturating_sub(self.missing.len());
        self.missing.extend(newly_missing.iter().take(room).map(|id| ((*id).to_owned(), now)));
        let since = self.more_missing_since.unwrap_or(now);
        self.more_missing_since = (newly_missing.len() > room).then_some(since);
        since
    }

    /// Replaces the record of the instances that are no longer waited for.
    pub fn time_out(&mut self, named: BTreeSet<String>, newest_unnamed: Option<Timestamp>) {
        self.timed_out = named;
        self.more_timed_out_until = newest_unnamed;
    }

    pub(super) fn dates(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.missing
            .values_mut()
            .chain(&mut self.more_missing_since)
            .chain(&mut self.more_timed_out_until)
    }
}
