//! Settings: what they are, and how layers of text become typed values. No I/O.

mod compat;
mod document;
mod fault;
mod for_group;
mod groups;
mod layers;
mod located;
mod pattern;
mod schedule;
mod table;
mod values;

pub use document::{Document, GROUPS_KEY};
pub use fault::Fault;
pub use for_group::{GroupSettings, GroupSource};
pub use groups::{GroupRule, Headroom, describe_requests};
pub use layers::{Layers, Source};
pub use pattern::Pattern;
pub use schedule::Schedule;
pub use table::Settings;
pub use values::*;

use crate::model::{CPU, EPHEMERAL_STORAGE, MEMORY, PODS};

/// One flag. Its name is also its key in a settings file.
#[derive(Debug, Clone, Copy)]
pub struct Flag {
    pub name: &'static str,
    pub arity: Arity,
    /// What the value looks like, for help.
    pub placeholder: &'static str,
    pub default: &'static str,
    pub heading: &'static str,
    pub help: &'static str,
    pub support: Support,
    /// Checks the values that one layer gives it.
    pub check: fn(&[String]) -> Result<(), String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arity {
    /// True when given bare; any other value needs `=`.
    Switch,
    /// The last one wins.
    Single,
    /// The same, for a value with commas between its parts. A file may give the parts as a list.
    Chain,
    List,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Support {
    Honoured,
    /// Honoured, but it says how a command runs and reports, so no snapshot or plan carries it.
    RunOnly,
    /// Honoured, but never from the cluster: whoever can edit a ConfigMap must not be able to
    /// redirect a person's credentials, or keep their command from ending.
    LocalOnly,
    /// Means nothing to a process that runs once.
    NoEffect,
    /// Refused unless it has its default value or switches the feature off.
    Unsupported,
}

impl Support {
    pub fn has_effect(self) -> bool {
        matches!(self, Self::Honoured | Self::RunOnly | Self::LocalOnly)
    }
}

impl Flag {
    pub fn all() -> impl Iterator<Item = &'static Flag> {
        table::FLAGS.iter().chain(compat::FLAGS)
    }

    /// Finds a flag. As in Cluster Autoscaler, `_` in a name equals `-`.
    pub fn named(name: &str) -> Option<&'static Flag> {
        let name = name.replace('_', "-");
        Self::all().find(|flag| flag.name == name)
    }

    /// Whether the flag changes the plan, as opposed to how the command runs and reports.
    pub fn shapes_the_plan(&self) -> bool {
        self.support == Support::Honoured
    }

    pub fn variable(&self) -> String {
        format!("AUTOSCALE_{}", self.name.to_uppercase().replace('-', "_"))
    }
}

/// `; did you mean X?` for the nearest candidate, or nothing when none is near.
pub fn suggestion<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    // One of over twice the length cannot be near, and comparing it would be slow.
    let comparable = candidates
        .into_iter()
        .filter(|candidate| typed.chars().take(1000).count() <= 2 * candidate.len());
    let scored = comparable
        .map(|candidate| (strsim::normalized_damerau_levenshtein(typed, candidate), candidate));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, nearest)) if score >= 0.5 => format!("; did you mean {nearest}?"),
        _ => String::new(),
    }
}

/// Refuses a mistyped resource, which would otherwise be one that no node has.
pub fn check_resource_name(name: &str, other_keys: &[&str]) -> Result<(), String> {
    const NATIVE: [&str; 4] = [CPU, MEMORY, EPHEMERAL_STORAGE, PODS];
    if NATIVE.contains(&name) || name.contains('/') || name.starts_with("hugepages-") {
        return Ok(());
    }
    Err(format!(
        "there is no resource {name:?}{}",
        suggestion(name, NATIVE.iter().chain(other_keys).copied())
    ))
}

impl Default for Settings {
    fn default() -> Self {
        Self::read(&Layers::default()).expect("the defaults in the table are valid")
    }
}
