//! Reads the priority expander's ConfigMap. A flaw in one entry spoils that entry alone.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;

use crate::model::{PRIORITY_CONFIG_MAP, Problem, Reason};
use crate::plan::state::{ByGroup, ClusterState};
use crate::settings::Pattern;

const EXAMPLE: &str = r#"write it like {50: [".*spot.*"], 10: [".*"]}"#;

/// Returns each group's priority, and reports the flaws.
pub(super) fn by_group(state: &ClusterState, problems: &mut Vec<Problem>) -> ByGroup<Option<i64>> {
    let workloads = &state.snapshot.workloads;
    let name = format!("ConfigMap {}/{PRIORITY_CONFIG_MAP}", state.settings.namespace.0);
    let mut patterns = Vec::new();
    if let Some(error) = &workloads.priorities_error {
        problems.push(Problem::cluster(
            Reason::IncompleteView,
            format!("{name} could not be read: {error}"),
        ));
    } else {
        let mut flaws = Vec::new();
        patterns = parse(workloads.priorities.as_deref(), &mut flaws);
        problems.extend(
            flaws.iter().map(|flaw| {
                Problem::cluster(Reason::InvalidConfiguration, format!("{name} {flaw}"))
            }),
        );
    }
    let highest = |id: &str| {
        patterns
            .iter()
            .filter(|(_, pattern)| pattern.is_match(id))
            .map(|(priority, _)| *priority)
            .max()
    };
    state.groups.iter().map(|group| highest(group.id())).collect()
}

fn parse(text: Option<&str>, flaws: &mut Vec<String>) -> Vec<(i64, Pattern)> {
    let Some(text) = text else {
        flaws.push(
            "is missing, or has no key named priorities; all groups have the same priority".into(),
        );
        return Vec::new();
    };
    let options = serde_saphyr::options! {
        with_snippet: false,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::PassThrough,
    };
    let entries = match serde_saphyr::from_str_with_options(text, options) {
        Ok(Entries(entries)) => entries,
        Err(error) => {
            flaws.push(format!(
                "is invalid ({error}), so all groups have the same priority; {EXAMPLE}"
            ));
            return Vec::new();
        }
    };
    let mut patterns = Vec::new();
    for (key, value) in entries {
        let Ok(priority) = key.trim().parse::<i64>() else {
            flaws.push(format!(
                "has the priority {key:?}, which is left out; make it a whole number"
            ));
            continue;
        };
        let items = match value {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            single => vec![single],
        };
        for item in items {
            match pattern(item) {
                Ok(pattern) => patterns.push((priority, pattern)),
                Err(fault) => {
                    flaws.push(format!("has a pattern under {priority} that is left out: {fault}"))
                }
            }
        }
    }
    patterns
}

fn pattern(item: Value) -> Result<Pattern, String> {
    match item {
        Value::String(text) => text.parse(),
        Value::Number(number) => number.to_string().parse(),
        other => Err(format!("{other} is not text; put it in quotes")),
    }
}

/// A map's entries as written, since one priority may well be listed twice.
struct Entries(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entries(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("priorities, each with a list of patterns")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
