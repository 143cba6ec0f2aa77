//! What the Lease remembers about the history, so that a pass with nothing new need not read it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Draft;
use crate::model::{Format, Span, Timestamp, digest, is_default};
use crate::publish::metrics::Page;
use crate::report::history::{Entry, EntryKind};

const REPEAT_AFTER: Span = Span::minutes(60);
/// Bounds both the annotation and the entries that lasting conditions add in an hour.
const MOST_REMEMBERED: usize = 60;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notes {
    /// Digests of lasting conditions, and when each was last recorded.
    #[serde(skip_serializing_if = "is_default")]
    lasting: BTreeMap<String, Timestamp>,
    entries: u64,
    failed_writes: u64,
    /// The size of the history after the last write.
    bytes: usize,
}

impl Format for Notes {
    const ANNOTATION: &'static str = "autoscale/history-notes";
    const VERSION: u64 = 1;
}

impl Notes {
    /// Leaves out the lasting conditions that were recorded within the hour, and notes the others.
    pub fn admit(&mut self, drafts: Vec<Draft>, now: Timestamp) -> Vec<Entry> {
        self.lasting.retain(|_, at| *at <= now && now - *at < REPEAT_AFTER);
        let mut is_due = |Draft { entry, condition }: &Draft| {
            let Some(condition) = condition else { return true };
            // Pending pods may not use up the room that failures need.
            let is_unserved = entry.kind == EntryKind::Unserved;
            let room = if is_unserved { MOST_REMEMBERED / 2 } else { MOST_REMEMBERED };
            let key = format!("{:012x}", digest(condition) >> 16);
            let is_new = self.lasting.len() < room && !self.lasting.contains_key(&key);
            if is_new {
                self.lasting.insert(key, now);
            }
            is_new
        };
        drafts.into_iter().filter(|draft| is_due(draft)).map(|draft| draft.entry).collect()
    }

    pub fn after_write(self, entries: usize, bytes: usize) -> Self {
        Self { entries: self.entries.saturating_add(entries as u64), bytes, ..self }
    }

    pub fn after_failure(self) -> Self {
        Self { failed_writes: self.failed_writes.saturating_add(1), ..self }
    }

    pub fn metrics(&self) -> String {
        let mut page = Page::default();
        page.begin("counter", "autoscale_history_entries_total", "Entries that passes recorded.")
            .value(self.entries as f64);
        page.begin(
            "counter",
            "autoscale_history_failed_writes_total",
            "Failed writes to the history.",
        )
        .value(self.failed_writes as f64);
        page.gauge("autoscale_history_bytes", "The size of the history when a pass last wrote it.")
            .value(self.bytes as f64);
        page.text
    }
}
