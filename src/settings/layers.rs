//! Values from several sources, the strongest of which wins for each setting.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Error, anyhow, bail};

use super::document::GROUPS_KEY;
use super::{Arity, Document, Flag, GroupRule, Setting, Settings, Support, Value, suggestion};

/// Weakest first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Default,
    /// `namespace/name`.
    ConfigMap(String),
    /// A snapshot or a plan, which may come from anyone.
    Saved(String),
    Scenario(String),
    File(String),
    Environment,
    CommandLine,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::ConfigMap(name) => write!(f, "ConfigMap {name}"),
            Self::Saved(path) | Self::Scenario(path) | Self::File(path) => f.write_str(path),
            Self::Environment => f.write_str("environment"),
            Self::CommandLine => f.write_str("command line"),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Layers {
    given: BTreeMap<&'static str, (Source, Vec<String>)>,
    groups: Option<(Source, Vec<GroupRule>)>,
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
            Support::LocalOnly if matches!(source, Source::ConfigMap(_) | Source::Saved(_)) => {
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
        if self.given.get(flag.name).is_none_or(|(known, _)| *known <= source) {
            self.given.insert(flag.name, (source, texts));
        }
        Ok(())
    }

    pub fn add_document(&mut self, mut document: Document, source: &Source) -> anyhow::Result<()> {
        match (document.groups.take(), &mut self.groups) {
            // A later document of the same file.
            (Some(rules), Some((known, earlier))) if known == source => earlier.extend(rules),
            (Some(rules), known) if known.as_ref().is_none_or(|(known, _)| known < source) => {
                *known = Some((source.clone(), rules))
            }
            _ => {}
        }
        for (key, texts) in document.entries() {
            let Some(flag) = Flag::named(key.trim_start_matches('-')) else {
                let hint = suggestion(&key, Flag::all().map(|flag| flag.name).chain([GROUPS_KEY]));
                bail!("{source}: there is no setting {key:?}{hint}");
            };
            if flag.name == "config" {
                bail!(
                    "{source}: settings cannot name another settings file; remove the key config"
                );
            }
            let texts = texts.map_err(|error| anyhow!("{key} in {source}: {error}"))?;
            let texts = match flag.arity {
                Arity::List => texts,
                Arity::Chain => vec![texts.join(",")],
                _ if texts.len() > 1 => bail!("{key} in {source}: it takes one value, not a list"),
                _ => texts,
            };
            self.set(flag, texts, source.clone())?;
        }
        Ok(())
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
        match self.given.get(flag.name) {
            Some((source, texts)) if flag.arity == Arity::List => (texts.join(" "), source.clone()),
            Some((source, texts)) => (texts.last().cloned().unwrap_or_default(), source.clone()),
            None => (flag.default.to_owned(), Source::Default),
        }
    }

    /// The `groups` list in force, and where it came from.
    pub fn groups(&self) -> (Vec<GroupRule>, Source) {
        self.groups.clone().map_or((Vec::new(), Source::Default), |(source, rules)| (rules, source))
    }

    /// What these sources say about how to plan, for a snapshot or a saved plan to carry.
    pub fn export(&self, is_wanted: impl Fn(&Source) -> bool) -> Document {
        let given = Flag::all().filter(|flag| flag.shapes_the_plan()).filter_map(|flag| {
            let (_, texts) = self.given.get(flag.name).filter(|(source, _)| is_wanted(source))?;
            let value = if flag.arity == Arity::List {
                texts.clone().into()
            } else {
                texts.last().cloned().into()
            };
            Some((flag.name.to_owned(), value))
        });
        let groups =
            self.groups.clone().filter(|(source, _)| is_wanted(source)).map(|(_, rules)| rules);
        Document { flags: given.collect(), groups }
    }

    /// Reads the settings before all layers are in, when the rules between settings cannot be
    /// judged yet.
    pub fn unchecked(&self) -> anyhow::Result<Settings> {
        Settings::read(self).map_err(Error::msg)
    }

    pub fn settings(&self) -> anyhow::Result<Settings> {
        let settings = self.unchecked()?;
        settings.check_together()?;
        Ok(settings)
    }

    pub(super) fn value<T: Setting>(&self, name: &str, default: &str) -> Result<T, String> {
        match self.given.get(name) {
            Some((_, texts)) => T::gather(texts),
            None => T::gather(&[default.to_owned()]),
        }
    }
}
