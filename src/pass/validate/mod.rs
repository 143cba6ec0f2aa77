//! Finds every fault in settings, with the code that a pass reads them with.

mod arguments;
mod files;
mod manifests;

use std::collections::BTreeMap;

pub use arguments::convert_arguments;
pub use files::check_file;

use crate::input;
pub use crate::model::{MANAGEMENT_KEY, SETTINGS_KEY};
use crate::provider::drop_bad_selection;
use crate::report::validation::CheckedInput;
use crate::settings::{Fault, Layers, Source, Support};

/// Adds the good settings of a ConfigMap's data, and returns what is wrong with the others.
pub fn add_config_map(
    layers: &mut Layers,
    data: &BTreeMap<String, String>,
    source: &Source,
) -> Vec<Fault> {
    match (data.get(SETTINGS_KEY), data.keys().next()) {
        (Some(text), _) => add_text(layers, text, source),
        (None, Some(other)) => vec![Fault::of_text(format!(
            "{source} has the key {other}; put the settings under the key {SETTINGS_KEY}"
        ))],
        (None, None) => Vec::new(),
    }
}

fn add_text(layers: &mut Layers, text: &str, source: &Source) -> Vec<Fault> {
    [input::add_good_settings(layers, text, source), drop_unusable(layers, source)].concat()
}

/// Takes back the source's values that are well formed, and that a pass would still refuse.
fn drop_unusable(layers: &mut Layers, source: &Source) -> Vec<Fault> {
    [drop_bad_selection(layers, source), layers.drop_conflicts(source)].concat()
}

/// Describes one input from its good settings and its faults.
pub fn checked(name: String, layers: &Layers, errors: Vec<Fault>) -> CheckedInput {
    let names = |is_wanted: fn(Support) -> bool| {
        layers.texts_of(|flag| is_wanted(flag.support)).into_keys().collect()
    };
    CheckedInput {
        name,
        errors,
        local_flags: names(|support| support == Support::LocalOnly),
        flags_without_effect: names(|support| !support.has_effect()),
        config: None,
    }
}
