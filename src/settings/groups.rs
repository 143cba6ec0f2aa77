//! The `groups` list of a settings file.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::located::{Chain, Text, checked};
use super::{MaxAge, Pattern, Percentage, Schedule, Share, check_resource_name};
use crate::model::{CPU, DeviceSpec, Price, ReplaceReasons, Resources, Span, counted, quantity};

/// Far above any real cluster, and low enough that no product of them overflows.
const MOST_SPARE: u32 = 1_000_000;

/// One entry of `groups`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct GroupRule {
    #[serde(rename = "match")]
    pub pattern: Text<Pattern>,
    pub hourly_price: Option<Text<Price>>,
    pub headroom: Option<Headroom>,
    pub schedules: Option<Vec<Schedule>>,
    pub scale_down_utilization_threshold: Option<Text<Share>>,
    pub scale_down_gpu_utilization_threshold: Option<Text<Share>>,
    pub scale_down_unneeded_time: Option<Text<Span>>,
    pub scale_down_unready_time: Option<Text<Span>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scale_down_unready_enabled: Option<bool>,
    pub max_node_provision_time: Option<Text<Span>>,
    pub max_node_startup_time: Option<Text<Span>>,
    pub ignore_daemonsets_utilization: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replace_nodes: Option<Chain<ReplaceReasons>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replace_min_saving: Option<Text<Percentage>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replace_min_node_age: Option<Text<Span>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_node_age: Option<Text<MaxAge>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub devices: Option<Vec<DeviceSpec>>,
}

impl GroupRule {
    /// No other mapping of ours has this key.
    pub const PATTERN_KEY: &str = "match";

    /// Both `MachineDeployment/default/web` and `web` are the group's name to a user.
    pub fn applies_to(&self, id: &str) -> bool {
        let pattern = &self.pattern.0;
        pattern.is_match(id) || id.rsplit('/').next().is_some_and(|name| pattern.is_match(name))
    }
}

/// How much room to keep free in a group.
#[derive(Debug, Clone, PartialEq)]
pub enum Headroom {
    /// As much as this many empty nodes have.
    Nodes(u32),
    /// This share of what the group's pods request.
    Percent(f64),
    Pods {
        count: u32,
        requests: Resources,
    },
}

impl<'de> Deserialize<'de> for Headroom {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        checked(deserializer, Self::from_fields)
    }
}

impl Serialize for Headroom {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Nodes(count) => serializer.collect_map([("nodes", count.to_string())]),
            Self::Percent(percent) => serializer.collect_map([("percent", percent.to_string())]),
            Self::Pods { count, requests } => {
                let exact = |(name, amount)| {
                    (name, format!("{amount}{}", if name == CPU { "m" } else { "" }))
                };
                serializer
                    .collect_map(requests.iter().map(exact).chain([("pods", count.to_string())]))
            }
        }
    }
}

impl Headroom {
    fn from_fields(mut fields: BTreeMap<String, String>) -> Result<Self, String> {
        const FORMS: &str =
            "write headroom as {nodes: 2}, {percent: 15} or {pods: 4, cpu: 2, memory: 8Gi}";
        let count = |text: String| {
            let count = text.parse().ok().filter(|count| *count <= MOST_SPARE);
            count.ok_or(format!("{text:?} is not a whole number from 0 to {MOST_SPARE}"))
        };
        let (nodes, percent, pods) =
            (fields.remove("nodes"), fields.remove("percent"), fields.remove("pods"));
        let mut requests = Resources::default();
        for (name, text) in &fields {
            check_resource_name(name, &["nodes", "percent"])
                .map_err(|error| format!("{error} ({FORMS})"))?;
            requests.set_quantity(name, text).map_err(|error| format!("{name}: {error}"))?;
        }
        match (nodes, percent, pods, fields.is_empty()) {
            (Some(nodes), None, None, true) => count(nodes).map(Self::Nodes),
            (None, Some(percent), None, true) => {
                let share = percent
                    .trim_end_matches('%')
                    .parse()
                    .ok()
                    .filter(|share| (0.0..=1000.0).contains(share));
                share
                    .map(Self::Percent)
                    .ok_or(format!("{percent:?} is not a percentage from 0 to 1000"))
            }
            (None, None, Some(pods), false) if requests != Resources::default() => {
                Ok(Self::Pods { count: count(pods)?, requests })
            }
            _ => Err(FORMS.into()),
        }
    }
}

impl Display for Headroom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nodes(count) => f.write_str(&counted(*count, "node")),
            Self::Percent(percent) => write!(f, "{percent}%"),
            Self::Pods { count, requests } => {
                write!(f, "{} of {}", counted(*count, "pod"), describe_requests(requests))
            }
        }
    }
}

/// Like `cpu 2, memory 8Gi`.
pub fn describe_requests(requests: &Resources) -> String {
    let parts =
        requests.iter().map(|(name, amount)| format!("{name} {}", quantity::display(name, amount)));
    parts.collect::<Vec<_>>().join(", ")
}
