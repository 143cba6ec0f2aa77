//! `--nodes` and `--node-group-auto-discovery=label:...`: which groups to manage, within which
//! bounds.

use std::str::FromStr;

use anyhow::{anyhow, bail};

use super::objects::AgentPool;
use super::tags::Tags;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Bounds {
    pub min: u32,
    pub max: u32,
}

impl Bounds {
    /// Those that AKS's own autoscaler has for the pool's VMs of this size.
    pub fn of_aks(pool: &AgentPool, size: &str) -> Self {
        match pool.autoscaled_sizes().iter().find(|scale| scale.size.is(size)) {
            Some(scale) => Self { min: scale.min_count, max: scale.max_count },
            None => Self { min: pool.properties.min_count, max: pool.properties.max_count },
        }
    }
}

#[derive(Debug, Default)]
pub struct Selection {
    pub(super) named: Vec<Named>,
    /// Every flag's tags must match.
    discovery: Option<Discovery>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Named {
    pub name: String,
    pub bounds: Bounds,
}

#[derive(Debug, Default)]
struct Discovery {
    tags: Vec<(String, String)>,
    min: Option<u32>,
    max: Option<u32>,
}

impl FromStr for Named {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let invalid =
            || anyhow!("--nodes: {text:?} is not like MIN:MAX:NAME, such as 1:10:workers");
        let [min, max, name] = text.split(':').map(str::trim).collect::<Vec<_>>()[..] else {
            return Err(invalid());
        };
        match (min.parse(), max.parse()) {
            (Ok(min), Ok(max)) if min > max => {
                Err(anyhow!("--nodes: {text:?} has a minimum above its maximum"))
            }
            (Ok(min), Ok(max)) if !name.is_empty() => {
                Ok(Self { name: name.to_owned(), bounds: Bounds { min, max } })
            }
            _ => Err(invalid()),
        }
    }
}

impl Discovery {
    fn add(&mut self, text: &str) -> anyhow::Result<()> {
        let invalid = || {
            anyhow!(
                "--node-group-auto-discovery: {text:?} is not like label:TAG=VALUE[,min=N,max=N]"
            )
        };
        let tags_before = self.tags.len();
        for part in text.strip_prefix("label:").ok_or_else(invalid)?.split(',') {
            let (key, value) = part.split_once('=').ok_or_else(invalid)?;
            let number = || value.trim().parse::<u32>().map_err(|_| invalid());
            match (key.trim(), value.trim()) {
                ("", _) | (_, "") => return Err(invalid()),
                ("min", _) => self.min = self.min.max(Some(number()?)),
                ("max", _) => self.max = Some(number()?.min(self.max.unwrap_or(u32::MAX))),
                (key, value) => self.tags.push((key.to_owned(), value.to_owned())),
            }
        }
        if self.tags.len() == tags_before { Err(invalid()) } else { Ok(()) }
    }

    fn bounds(&self, tags: &Tags) -> Result<Bounds, String> {
        let bound = |name: &str, default: Option<u32>| match tags.get(name) {
            Some(text) => text.trim().parse().map_err(|_| {
                format!("the group's tag {name} is {text:?}; set it to a whole number")
            }),
            None => default
                .ok_or_else(|| format!("the group has no tag {name}; set the tags min and max")),
        };
        match (bound("min", self.min)?, bound("max", self.max)?) {
            (min, max) if min > max => Err(format!(
                "the group's minimum of {min} is above its maximum of {max}; correct its tags"
            )),
            (min, max) => Ok(Bounds { min, max }),
        }
    }
}

impl Selection {
    pub fn new(nodes: &[String], discovery: &[String]) -> anyhow::Result<Self> {
        let mut selection = Self::default();
        for text in nodes {
            let named: Named = text.parse()?;
            if selection.named.iter().any(|other| other.name.eq_ignore_ascii_case(&named.name)) {
                bail!("--nodes names {} twice", named.name);
            }
            selection.named.push(named);
        }
        for text in discovery {
            selection.discovery.get_or_insert_default().add(text)?;
        }
        Ok(selection)
    }

    /// No flag says which groups to manage.
    pub(super) fn is_open(&self) -> bool {
        self.named.is_empty() && self.discovery.is_none()
    }

    pub(super) fn discovers(&self) -> bool {
        self.named.is_empty() || self.discovery.is_some()
    }

    /// The bounds of a resource with these tags, if the discovery flags select it.
    pub(super) fn discover(&self, tags: &Tags) -> Option<Result<Bounds, String>> {
        let discovery = self.discovery.as_ref()?;
        discovery
            .tags
            .iter()
            .all(|(name, value)| tags.get(name) == Some(value))
            .then(|| discovery.bounds(tags))
    }

    /// Naming the cluster is enough to select its pools that state their bounds.
    pub(super) fn discover_pool(&self, tags: &Tags) -> Option<Result<Bounds, String>> {
        if !self.is_open() {
            return self.discover(tags);
        }
        let has_bounds = tags.get("min").is_some() || tags.get("max").is_some();
        has_bounds.then(|| Discovery::default().bounds(tags))
    }
}
