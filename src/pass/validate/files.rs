//! Tells what a file holds: settings, Helm values, manifests or an argument list.

use std::path::Path;

use anyhow::bail;
use serde_json::{Map, Value, json};

use super::arguments::{convert_arguments, read_arguments};
use super::{add_text, checked, drop_unusable, manifests};
use crate::input::{self, json::items};
use crate::report::validation::CheckedInput;
use crate::settings::{Fault, Flag, GROUPS_KEY, Layers, Source};

const SETTINGS: &str = "settings";
/// Values of the chart that nobody would take for a setting.
const CHART_KEYS: [&str; 11] = [
    "image",
    "provider",
    "workloadCluster",
    "clusterApi",
    "azure",
    "args",
    "env",
    "resources",
    "tolerations",
    "suspend",
    "expanderPriorities",
];

/// Checks all the settings and argument lists in a file. One that cannot be read has that fault.
pub fn check_file(path: &Path) -> Vec<CheckedInput> {
    let name = input::name_of(path);
    let text = input::read_text(path, input::SMALL_FILE_LIMIT);
    text.map_err(Into::into).and_then(|text| check_text(&name, &text)).unwrap_or_else(|error| {
        vec![CheckedInput { name, errors: vec![Fault::of_text(error)], ..CheckedInput::default() }]
    })
}

fn check_text(name: &str, text: &str) -> anyhow::Result<Vec<CheckedInput>> {
    if text.trim().is_empty() {
        // What a failed `helm template` leaves in a pipe.
        bail!("{name} is empty");
    }
    let mut documents: Vec<Value> = input::parse_yaml(text).unwrap_or_default();
    documents.retain(|document| !document.is_null());
    if documents.iter().any(|document| document.get("kind").is_some()) {
        return manifests::check(name, &documents);
    }
    let input = match documents.as_slice() {
        [Value::Object(values)] if are_helm_values(values) => check_values(name, values),
        [list @ Value::Array(all)] if !all.iter().any(Value::is_object) => {
            convert_arguments(name.to_owned(), &words(list))
        }
        [Value::String(line)] if line.split_whitespace().any(|word| word.starts_with("--")) => {
            let Some(words) =
                shlex::split(&text.replace("\r\n", "\n").replace('\r', "\n").replace("\\\n", " "))
            else {
                bail!("{name} has a quote that is not closed");
            };
            convert_arguments(name.to_owned(), &words)
        }
        _ => {
            let mut layers = Layers::default();
            let faults = add_text(&mut layers, text, &Source::File(name.to_owned()));
            checked(name.to_owned(), &layers, faults)
        }
    };
    Ok(vec![input])
}

/// The chart has a value `watch` of its own.
fn is_setting(key: &str) -> bool {
    key == GROUPS_KEY || (key != "watch" && Flag::named(key).is_some())
}

fn are_helm_values(values: &Map<String, Value>) -> bool {
    values.contains_key(SETTINGS)
        || (CHART_KEYS.iter().any(|key| values.contains_key(*key))
            && !values.keys().any(|key| is_setting(key)))
}

/// Checks `settings` and `args`. The chart's schema checks the other values.
fn check_values(name: &str, values: &Map<String, Value>) -> CheckedInput {
    let (mut layers, source) = (Layers::default(), Source::HelmValues(name.to_owned()));
    let value = |key| values.get(key).unwrap_or(&Value::Null);
    let mut faults = input::add_good_values(&mut layers, value(SETTINGS), &source);
    // The chart makes this value the setting, which decides how groups may be selected.
    let provider = json!({ "cloud-provider": value("provider") });
    faults.extend(input::add_good_values(&mut layers, &provider, &source));
    faults.extend(drop_unusable(&mut layers, &source));
    for key in values.keys().filter(|key| *key != SETTINGS) {
        if is_setting(key) {
            faults.push(Fault::of_key(
                key,
                format!("{name}: {key} belongs under {SETTINGS}; indent it"),
            ));
        } else if strsim::damerau_levenshtein(key, SETTINGS) <= 2 {
            let message =
                format!("{name}: the chart has no value {key:?}; did you mean {SETTINGS}?");
            faults.push(Fault::of_key(key, message));
        }
    }
    let (_, refused) = read_arguments(&words(value("args")));
    faults.extend(
        refused
            .into_iter()
            .map(|fault| Fault { message: format!("args in {name}: {}", fault.message), ..fault }),
    );
    checked(name.to_owned(), &layers, faults)
}

/// The items of a list as arguments.
pub(super) fn words(list: &Value) -> Vec<String> {
    items(list).map(|item| item.as_str().map_or_else(|| item.to_string(), str::to_owned)).collect()
}
