//! Checks the flags that select groups, which only the provider can read, without connecting.

use std::collections::BTreeMap;

use super::{Setup, registry};
use crate::settings::{Fault, Flag, Layers, Settings, Source};

/// Takes back the source's values that the provider would refuse, and says why.
pub fn drop_bad_selection(layers: &mut Layers, source: &Source) -> Vec<Fault> {
    let Ok(settings) = layers.unchecked() else { return Vec::new() };
    // The file may be a pipe, or on another machine. These flags tell the provider without it.
    let (settings, variables) = (Settings { cloud_config: None, ..settings }, BTreeMap::new());
    let Ok(factory) = registry::factory(&Setup::new(&settings, &variables)) else {
        return Vec::new();
    };
    let mut faults = Vec::new();
    for flag in ["nodes", "node-group-auto-discovery"].into_iter().filter_map(Flag::named) {
        let Some(texts) = layers.take(flag.name, source) else { continue };
        let mut good = Vec::new();
        for text in texts.into_iter().filter(|text| !text.is_empty()) {
            good.push(text);
            let checked = match flag.name {
                "nodes" => factory.check_selection(&good, &[]),
                _ => factory.check_selection(&[], &good),
            };
            if let Err(error) = checked {
                good.pop();
                faults.push(match source {
                    Source::CommandLine => Fault::of_key(flag.name, error),
                    _ => Fault::of_key(flag.name, format!("{source}: {error:#}")),
                });
            }
        }
        faults.extend(layers.set(flag, good, source.clone()).err().map(Fault::of_text));
    }
    faults
}
