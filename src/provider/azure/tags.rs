//! Cluster Autoscaler's tags on a scale set or agent pool.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::model::{GroupOptions, Labels, Resources, Taint};

const TEMPLATE_PREFIX: &str = "k8s.io_cluster-autoscaler_node-template_";
pub(super) const HANDOVER: &str = "autoscale-owns-size";

/// As in Azure, names ignore case and values do not.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "BTreeMap<String, Value>")]
pub(super) struct Tags(BTreeMap<String, String>);

impl From<BTreeMap<String, Value>> for Tags {
    fn from(tags: BTreeMap<String, Value>) -> Self {
        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Self(tags.into_iter().map(|(name, value)| (name, text(value))).collect())
    }
}

/// What the node-template tags say.
#[derive(Debug, Default)]
pub(super) struct Template {
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// By name, in the units of [`Resources`]. A zero takes the resource away.
    pub resources: BTreeMap<String, i64>,
    pub options: GroupOptions,
    /// Tags that describe a node wrongly.
    pub faults: Vec<String>,
    pub option_faults: Vec<String>,
}

impl Tags {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    /// These, and those of `weaker` that have other names.
    pub fn over(&self, weaker: &Self) -> Self {
        let added = weaker.0.iter().filter(|(name, _)| self.get(name).is_none());
        Self(added.chain(&self.0).map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    /// The agent pool that the resource belongs to. The older tag is also AKS Engine's.
    pub fn pool(&self) -> Option<&str> {
        self.managed_pool().or(self.get("poolName"))
    }

    /// The agent pool, where it is certainly AKS's.
    pub fn managed_pool(&self) -> Option<&str> {
        self.get("aks-managed-poolName")
    }

    /// The Cluster API cluster that made the resource, unless its size has been handed over to us.
    pub fn cluster_api_owner(&self) -> Option<&str> {
        let is_ours =
            self.get(HANDOVER).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"));
        let mut owned = self.0.iter().filter(|(_, value)| !is_ours && *value == "owned");
        owned.find_map(|(name, _)| after(name, "sigs.k8s.io_cluster-api-provider-azure_cluster_"))
    }

    /// The tags that could be node labels as they stand. Cluster Autoscaler presumes that they are.
    pub fn as_labels(&self) -> Labels {
        let is_label = |text: &str| {
            text.len() <= 63 && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let plain = self.0.iter().filter(|(name, _)| after(name, TEMPLATE_PREFIX).is_none());
        plain
            .filter(|(name, value)| is_label(name) && is_label(value))
            .map(|(k, v)| (k.clone(), v.clone()))
            .collect()
    }

    pub fn template(&self) -> Template {
        let mut template = Template::default();
        for (name, value) in &self.0 {
            let Some(suffix) = after(name, TEMPLATE_PREFIX) else { continue };
            let blame = |error| format!("the tag {name}: {error}");
            match after(suffix, "autoscaling-options_") {
                Some(_) if value.trim().is_empty() => {}
                Some(option) => template
                    .option_faults
                    .extend(template.options.set(&option.to_lowercase(), value).err().map(blame)),
                None => {
                    let fault = template.describe(suffix, value.trim()).err();
                    template.faults.extend(fault.map(blame));
                }
            }
        }
        template
    }
}

impl Template {
    fn describe(&mut self, name: &str, value: &str) -> Result<(), String> {
        let key =
            |kind| after(name, kind).filter(|key| !key.is_empty()).map(|key| key.replace('_', "/"));
        let unescape = |key: String| key.replace("~2", "_");
        if let Some(key) = key("label_") {
            self.labels.insert(unescape(key), value.to_owned());
        } else if let Some(key) = key("taint_") {
            let (value, effect) =
                value.rsplit_once(':').ok_or("write its value like VALUE:NoSchedule")?;
            self.taints.push(Taint::new(unescape(key), value, effect.parse()?));
        } else if let Some(key) = key("resources_") {
            // Cluster Autoscaler also reads `~2` as the slash here, and a name has only one.
            let key = if key.contains('/') {
                unescape(key)
            } else {
                unescape(key.replacen("~2", "/", 1))
            };
            let mut parsed = Resources::default();
            parsed.set_quantity(&key, value)?;
            self.resources.insert(key.clone(), parsed.get(&key));
        } else {
            return Err("it is not a label_, taint_, resources_ or autoscaling-options_ tag".into());
        }
        Ok(())
    }
}

fn after<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len())
        .filter(|(start, _)| start.eq_ignore_ascii_case(prefix))
        .map(|(_, suffix)| suffix)
}
