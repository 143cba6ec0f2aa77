//! Reads settings that may have faults, and finds all of them.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{YamlError, parse_yaml};
use crate::settings::{Document, Fault, GROUPS_KEY, GroupRule, Layers, Source};

/// Adds the good settings of a YAML text to `layers`, and returns what is wrong with the others.
/// There is a fault whenever [`super::add_settings`] would fail.
pub fn add_good_settings(layers: &mut Layers, text: &str, source: &Source) -> Vec<Fault> {
    let error = match parse_yaml::<Document>(text) {
        Ok(documents) => {
            return documents.into_iter().flat_map(|it| layers.add_good_keys(it, source)).collect();
        }
        Err(error) => error,
    };
    let documents: Vec<Value> = parse_yaml(text).unwrap_or_default();
    let mut faults: Vec<Fault> =
        documents.iter().flat_map(|document| add_good_values(layers, document, source)).collect();
    // The parser stopped at its first fault, and only it knows the line.
    let words = without_place(&error);
    match faults.iter_mut().find(|fault| fault.message.ends_with(&words)) {
        Some(same) => same.message = format!("{source}: {error}"),
        // Its words would quote the text, which may be anything.
        None if documents.iter().any(Value::is_string) => {}
        None => faults.insert(0, Fault::of_text(format!("{source}: {error}"))),
    }
    faults
}

/// The same for settings that are part of another document.
pub fn add_good_values(layers: &mut Layers, settings: &Value, source: &Source) -> Vec<Fault> {
    let mut flags = match settings {
        Value::Null => return Vec::new(),
        Value::Object(flags) => flags.clone(),
        _ => {
            let advice = "expected settings, which are lines like `expander: most-pods`";
            return vec![Fault::of_text(format!("{source}: {advice}"))];
        }
    };
    let mut refusals = Vec::new();
    let groups = match flags.remove(GROUPS_KEY) {
        None | Some(Value::Null) => None,
        Some(Value::Array(entries)) => {
            let rules = entries.iter().zip(1..).filter_map(|(entry, number)| {
                let (rule, faults) = good_part_of(entry);
                refusals.extend(faults.iter().map(|it| format!("entry {number} of groups{it}")));
                rule
            });
            Some(rules.collect())
        }
        Some(_) => {
            refusals.push("groups: expected a list, like [first, second]".into());
            None
        }
    };
    let mut faults =
        layers.add_good_keys(Document::new(flags.into_iter().collect(), groups), source);
    faults.extend(refusals.iter().map(|it| Fault::of_key(GROUPS_KEY, format!("{source}: {it}"))));
    faults
}

/// An entry of `groups` without its bad keys, and what is wrong with each of those.
fn good_part_of(entry: &Value) -> (Option<GroupRule>, Vec<String>) {
    let (mut good, mut faults) = (Map::new(), Vec::new());
    let Some(fields) = entry.as_object() else {
        return (None, vec![": expected keys and values, like {key: value}".into()]);
    };
    for (key, value) in fields {
        let mut alone = json!({ GroupRule::PATTERN_KEY: "any" });
        alone[key] = value.clone();
        match decode::<GroupRule>(&alone) {
            Ok(_) => drop(good.insert(key.clone(), value.clone())),
            Err(fault) => faults.push(format!(", {key}: {fault}")),
        }
    }
    let has_bad_pattern =
        fields.contains_key(GroupRule::PATTERN_KEY) && !good.contains_key(GroupRule::PATTERN_KEY);
    match decode(&good.into()) {
        Ok(rule) => return (rule, faults),
        Err(_) if has_bad_pattern => {}
        Err(fault) => faults.push(format!(": {fault}")),
    }
    (None, faults)
}

/// Through the YAML parser, which takes a number where text is expected.
fn decode<T: DeserializeOwned>(value: &Value) -> Result<Option<T>, String> {
    parse_yaml(&value.to_string()).map(|mut all| all.pop()).map_err(|error| without_place(&error))
}

fn without_place(error: &YamlError) -> String {
    match error {
        YamlError::Invalid { fault, .. } => fault.clone(),
        other => other.to_string(),
    }
}
