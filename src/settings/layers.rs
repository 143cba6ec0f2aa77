//! Values from several sources, the strongest of which wins for each setting.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Error, anyhow, bail};

use super::document::GROUPS_KEY;
use super::{
    Arity, Document, Fault, Flag, GroupRule, Setting, Settings, Support, Value, suggestion,
};

/// Weakest first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Default,
    /// `namespace/name`.
    ConfigMap(String),
    /// A file of values, whose `settings` the chart puts in the ConfigMap.
    HelmValues(String),
    /// A snapshot or a plan, which may come from anyone.
    Saved(String),
    Scenario(String),
    File(String),
    Environment,
    CommandLine,
}

impl Source {
    pub fn is_cluster(&self) -> bool {
        matches!(self, Self::ConfigMap(_) | Self::HelmValues(_))
    }

    /// Whether it belongs to this run, and not to the cluster or to a file that was saved from it.
    pub fn is_given_now(&self) -> bool {
        matches!(self, Self::File(_) | Self::Environment | Self::CommandLine)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::ConfigMap(name) => write!(f, "ConfigMap {name}"),
            Self::HelmValues(path) => write!(f, "the settings of {path}"),
            Self::Saved(path) | Self::Scenario(path) | Self::File(path) => f.write_str(path),
            Self::Environment => f.write_str("environment"),
            Self::CommandLine => f.write_str("command line"),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Layers {
    /// By flag, then source. The last source is the strongest.
    given: BTreeMap<&'static str, BTreeMap<Source, Vec<String>>>,
    groups: BTreeMap<Source, Vec<GroupRule>>,
}

impl Layers {
    /// Sets a flag. A bad value is refused even where a stronger source hides it: it would bite
    /// later.
    pub fn set(
        &mut self,
        flag: &'static Flag,
        texts: Vec<String>,
        source: Source,
    ) -> anyhow::Result<()> {
        let place = match &source {
            Source::CommandLine | Source::Default => format!("--{}", flag.name),
            Source::Environment => flag.variable(),
            file => format!("{} in {file}", flag.name),
        };
        (flag.check)(&texts).map_err(|error| anyhow!("{place}: {error}"))?;
        let is_off = |text: &String| {
            text.is_empty() || (flag.arity == Arity::Switch && bool::parse(text) == Ok(false))
        };
        match flag.support {
            Support::Unsupported if !texts.last().is_none_or(is_off) => {
                bail!("{place} is not supported. {}; remove it", flag.help);
            }
            Support::LocalOnly if source.is_cluster() || matches!(source, Source::Saved(_)) => {
                bail!(
                    "{place}: endpoints, credentials, paths and --watch are never taken from the cluster; pass it as --{}",
                    flag.name
                );
            }
            _ if matches!(source, Source::Saved(_)) && !flag.shapes_the_plan() => {
                bail!("{place}: a saved file holds only settings that shape a plan; remove it");
            }
            _ => {}
        }
        self.given.entry(flag.name).or_default().insert(source, texts);
        Ok(())
    }

    /// Takes back what one source gave a flag.
    pub fn take(&mut self, flag: &str, source: &Source) -> Option<Vec<String>> {
        self.given.get_mut(flag)?.remove(source)
    }

    pub fn add_document(&mut self, document: Document, source: &Source) -> anyhow::Result<()> {
        match self.add_good_keys(document, source).into_iter().next() {
            Some(fault) => bail!(fault.message),
            None => Ok(()),
        }
    }

    /// Adds the keys that are good, and says what is wrong with each of the others.
    pub fn add_good_keys(&mut self, mut document: Document, source: &Source) -> Vec<Fault> {
        if let Some(rules) = document.groups.take() {
            // A file may have several documents.
            self.groups.entry(source.clone()).or_default().extend(rules);
        }
        let refusals = document.entries().filter_map(|(key, texts)| {
            self.add_key(&key, texts, source).err().map(|error| Fault::of_key(&key, error))
        });
        refusals.collect()
    }

    fn add_key(
        &mut self,
        key: &str,
        texts: Result<Vec<String>, String>,
        source: &Source,
    ) -> anyhow::Result<()> {
        let Some(flag) = Flag::named(key.trim_start_matches('-')) else {
            let hint = suggestion(key, Flag::all().map(|flag| flag.name).chain([GROUPS_KEY]));
            bail!("{source}: there is no setting {key:?}{hint}");
        };
        if flag.name == "config" {
            bail!("{source}: settings cannot name another settings file; remove the key config");
        }
        let texts = texts.map_err(|error| anyhow!("{key} in {source}: {error}"))?;
        let texts = match flag.arity {
            Arity::List => texts,
            Arity::Chain => vec![texts.join(",")],
            _ if texts.len() > 1 => bail!("{key} in {source}: it takes one value, not a list"),
            _ => texts,
        };
        self.set(flag, texts, source.clone())
    }

    /// Takes back the source's settings that break a rule between settings, and says why.
    pub fn drop_conflicts(&mut self, source: &Source) -> Vec<Fault> {
        let mut faults = Vec::new();
        for conflict in self.unchecked().iter().flat_map(Settings::conflicts) {
            let mut own = conflict.flags.to_vec();
            own.retain(|flag| self.take(flag, source).is_some());
            faults.extend(own.first().map(|flag| match source {
                Source::CommandLine => Fault::of_key(flag, conflict.message),
                _ => Fault::of_key(flag, format!("{source}: {}", conflict.message)),
            }));
        }
        faults
    }

    /// Adds the `AUTOSCALE_*` variables. Lists take several values separated by white space.
    pub fn add_environment(&mut self, variables: &BTreeMap<String, String>) -> anyhow::Result<()> {
        for flag in Flag::all() {
            let Some(text) = variables
                .get(&flag.variable())
                .map(|text| text.trim())
                .filter(|text| !text.is_empty())
            else {
                continue;
            };
            let texts = match flag.arity {
                Arity::List => text.split_whitespace().map(str::to_owned).collect(),
                _ => vec![text.to_owned()],
            };
            self.set(flag, texts, Source::Environment)?;
        }
        Ok(())
    }

    /// The text in force for a flag, and where it came from.
    pub fn origin(&self, flag: &Flag) -> (String, Source) {
        match self.strongest(flag.name) {
            Some((source, texts)) if flag.arity == Arity::List => (texts.join(" "), source.clone()),
            Some((source, texts)) => (texts.last().cloned().unwrap_or_default(), source.clone()),
            None => (flag.default.to_owned(), Source::Default),
        }
    }

    /// The `groups` list in force, and where it came from.
    pub fn groups(&self) -> (Vec<GroupRule>, Source) {
        let strongest = self.groups.last_key_value();
        strongest.map_or((Vec::new(), Source::Default), |(source, rules)| {
            (rules.clone(), source.clone())
        })
    }

    /// The layers as they would be without the other sources.
    pub fn only(&self, is_wanted: impl Fn(&Source) -> bool) -> Self {
        let mut layers = self.clone();
        for by_source in layers.given.values_mut() {
            by_source.retain(|source, _| is_wanted(source));
        }
        layers.groups.retain(|source, _| is_wanted(source));
        layers
    }

    /// What these sources say about how to plan, for a snapshot or a saved plan to carry.
    pub fn export(&self, is_wanted: impl Fn(&Source) -> bool) -> Document {
        let layers = self.only(is_wanted);
        let groups = layers.groups.last_key_value().map(|(_, rules)| rules.clone());
        Document { flags: layers.texts_of(Flag::shapes_the_plan), groups }
    }

    /// The settings that shape the plan and are not what `base` makes them, however each is spelt.
    pub fn differences_from(&self, base: &Self) -> Document {
        let unchanged = base.unchecked().ok();
        let differs = |flag: &Flag| {
            let mut changed = base.clone();
            changed.given.insert(flag.name, self.given.get(flag.name).cloned().unwrap_or_default());
            changed.unchecked().ok() != unchanged
        };
        Document {
            flags: self.texts_of(|flag| flag.shapes_the_plan() && differs(flag)),
            groups: Some(self.groups().0).filter(|rules| *rules != base.groups().0),
        }
    }

    /// What is in force for each of these flags that some source gives.
    pub fn texts_of(
        &self,
        is_wanted: impl Fn(&Flag) -> bool,
    ) -> BTreeMap<String, serde_json::Value> {
        let given = Flag::all().filter_map(|flag| {
            let (_, texts) = self.strongest(flag.name).filter(|_| is_wanted(flag))?;
            let value = if flag.arity == Arity::List {
                texts.clone().into()
            } else {
                texts.last().cloned().into()
            };
            Some((flag.name.to_owned(), value))
        });
        given.collect()
    }

    fn strongest(&self, flag: &str) -> Option<(&Source, &Vec<String>)> {
        self.given.get(flag)?.last_key_value()
    }

    /// Reads the settings before all layers are in, when the rules between settings cannot be
    /// judged yet.
    pub fn unchecked(&self) -> anyhow::Result<Settings> {
        Settings::read(self).map_err(Error::msg)
    }

    pub fn settings(&self) -> anyhow::Result<Settings> {
        let settings = self.unchecked()?;
        match settings.conflicts().into_iter().next() {
            Some(conflict) => bail!(conflict.message),
            None => Ok(settings),
        }
    }

    pub(super) fn value<T: Setting>(&self, name: &str, default: &str) -> Result<T, String> {
        match self.strongest(name) {
            Some((_, texts)) => T::gather(texts),
            None => T::gather(&[default.to_owned()]),
        }
    }
}
