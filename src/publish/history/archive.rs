//! The history as it is stored: one gzipped file of JSON lines for each day, so that an append
//! unpacks one day, and damage costs one day.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::kube::packed::{MOST_TEXT_BYTES, pack, unpack};
use crate::model::{Format, Stored, Timestamp};
use crate::report::history::{Entry, History, Subject};

/// Half of what a ConfigMap may hold, since etcd keeps each write whole until it compacts.
pub const MOST_BYTES: usize = 512 * 1024;
/// One wild day must leave room for the days before it.
const MOST_BYTES_A_DAY: usize = MOST_BYTES / 2;
const MOST_DAYS: usize = 31;
const SUFFIX: &str = ".jsonl.gz";
const SECONDS_A_DAY: i64 = 86_400;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// Nothing from this time on has been dropped.
    pub since: Timestamp,
}

impl Format for Header {
    const ANNOTATION: &'static str = "autoscale/history";
    const VERSION: u64 = 1;
}

#[derive(Debug, Clone, Default)]
pub struct Archive {
    revision: Option<String>,
    header: Stored<Header>,
    /// By the day's first second, in UTC.
    days: BTreeMap<Timestamp, ByteString>,
}

impl Archive {
    /// Adds the entries to the day of the first, and drops the oldest ones to make room.
    pub fn append(&mut self, entries: &[Entry]) -> Result<(), String> {
        self.check_version()?;
        let Some(now) = entries.first().map(|entry| entry.time) else { return Ok(()) };
        let today = day_of(now);
        let mut since = self.header.valid().map_or(now, |header| header.since);
        // Lines stay text, so that those of a later release survive.
        let mut text = match self.days.get(&today).map(unpack) {
            None => String::new(),
            Some(Ok(text)) => text,
            Some(Err(error)) => {
                tracing::warn!("today's history is unreadable ({error}), and begins again");
                since = now;
                String::new()
            }
        };
        let lines: String = entries
            .iter()
            .map(|entry| serde_json::to_string(entry).expect("an entry is a plain struct") + "\n")
            .collect();
        // A write that was answered with a server error may have landed.
        if !text.ends_with(&lines) {
            text += &lines;
        }

        let (packed, kept) = pack_newest(&text);
        if kept.len() < text.len() {
            let oldest = kept.lines().find_map(|line| serde_json::from_str::<Entry>(line).ok());
            since = since.max(oldest.map_or(now, |entry| entry.time));
        }
        self.days.insert(today, packed);
        while (self.size() > MOST_BYTES || self.days.len() > MOST_DAYS)
            && let Some(oldest) = self.days.keys().copied().find(|day| *day != today)
        {
            self.days.remove(&oldest);
            since = since.max(Timestamp::from_unix(oldest.unix() + SECONDS_A_DAY).min(now));
        }
        self.header = Stored::Valid(Header { since });
        Ok(())
    }

    /// Both ends of the period count.
    pub fn query(
        &self,
        subject: &Subject,
        since: Timestamp,
        until: Timestamp,
    ) -> Result<History, String> {
        self.check_version()?;
        let (mut entries, mut warnings) = (Vec::new(), Vec::new());
        let days = self.days.iter().filter(|(day, _)| (day_of(since)..=until).contains(day));
        for (day, packed) in days.rev().take(MOST_DAYS).collect::<Vec<_>>().into_iter().rev() {
            let text = unpack(packed).unwrap_or_else(|error| {
                warnings.push(format!("{} is unreadable: {error}", key(*day)));
                String::new()
            });
            let mut unreadable = 0;
            for line in text.lines() {
                match serde_json::from_str::<Entry>(line) {
                    Ok(entry)
                        if (since..=until).contains(&entry.time) && subject.matches(&entry) =>
                    {
                        entries.push(entry);
                    }
                    Ok(_) => {}
                    Err(_) => unreadable += 1,
                }
            }
            if unreadable > 0 {
                let lines = crate::model::counted(unreadable, "line");
                warnings.push(format!("{} has {lines} that this release cannot read", key(*day)));
            }
        }
        entries.sort_by_key(|entry| entry.time);
        let recorded_since = self.header.valid().map(|header| header.since);
        Ok(History::new((since, until), recorded_since, entries, warnings))
    }

    pub fn size(&self) -> usize {
        self.days.values().map(|packed| packed.0.len()).sum()
    }

    /// The merge patch that makes this of `before`, provided that is still what is stored.
    pub(super) fn patch_since(&self, before: &Self) -> Value {
        let days = before.days.keys().chain(self.days.keys());
        let changed: BTreeMap<String, Option<&ByteString>> = days
            .filter(|day| before.days.get(day) != self.days.get(day))
            .map(|day| (key(*day), self.days.get(day)))
            .collect();
        let annotations = json!({ Header::ANNOTATION: self.header.valid().map(Format::encode) });
        json!({
            "metadata": { "resourceVersion": before.revision, "annotations": annotations },
            "binaryData": changed,
        })
    }

    fn check_version(&self) -> Result<(), String> {
        match self.header {
            Stored::Newer(version) => Err(format!(
                "has format version {version}, and is left untouched; upgrade autoscale"
            )),
            _ => Ok(()),
        }
    }
}

impl From<ConfigMap> for Archive {
    fn from(map: ConfigMap) -> Self {
        let annotations = map.metadata.annotations.unwrap_or_default();
        let day = |key: &str| format!("{}T00:00:00Z", key.strip_suffix(SUFFIX)?).parse().ok();
        let files = map.binary_data.into_iter().flatten();
        Self {
            revision: map.metadata.resource_version,
            header: Stored::decode(annotations.get(Header::ANNOTATION).map(String::as_str)),
            days: files.filter_map(|(key, packed)| Some((day(&key)?, packed))).collect(),
        }
    }
}

impl From<Archive> for ConfigMap {
    fn from(Archive { header, days, .. }: Archive) -> Self {
        let annotations =
            header.valid().map(|it| [(Header::ANNOTATION.into(), it.encode())].into());
        Self {
            metadata: ObjectMeta { annotations, ..ObjectMeta::default() },
            binary_data: Some(days.into_iter().map(|(day, packed)| (key(day), packed)).collect()),
            ..Self::default()
        }
    }
}

/// Packs as many of the last lines as a day may hold, and returns those too.
fn pack_newest(mut text: &str) -> (ByteString, &str) {
    loop {
        if text.len() <= MOST_TEXT_BYTES / 2 {
            let packed = pack(text);
            if packed.0.len() <= MOST_BYTES_A_DAY {
                return (packed, text);
            }
        }
        // A quarter at once, so that the next appends need not do this again.
        let rest = &text[text.ceil_char_boundary(text.len() / 4)..];
        text = rest.split_once('\n').map_or("", |(_, lines)| lines);
    }
}

fn day_of(time: Timestamp) -> Timestamp {
    Timestamp::from_unix(time.unix() - time.unix() % SECONDS_A_DAY)
}

fn key(day: Timestamp) -> String {
    format!("{}{SUFFIX}", day.to_jiff().strftime("%Y-%m-%d"))
}
