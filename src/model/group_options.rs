//! The settings that a group's annotations or tags may override.

use serde::{Deserialize, Serialize};

use super::{Price, ReplaceReasons, Span, is_default};

/// A group's own values for some of the flags.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct GroupOptions {
    pub scale_down_utilization_threshold: Option<f64>,
    pub scale_down_gpu_utilization_threshold: Option<f64>,
    pub scale_down_unneeded_time: Option<Span>,
    pub scale_down_unready_time: Option<Span>,
    #[serde(skip_serializing_if = "is_default")]
    pub scale_down_unready_enabled: Option<bool>,
    pub max_node_provision_time: Option<Span>,
    pub max_node_startup_time: Option<Span>,
    pub ignore_daemonsets_utilization: Option<bool>,
    pub hourly_price: Option<Price>,
    #[serde(skip_serializing_if = "is_default")]
    pub replace_nodes: Option<ReplaceReasons>,
    #[serde(skip_serializing_if = "is_default")]
    pub replace_min_saving: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub replace_min_node_age: Option<Span>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_node_age: Option<Span>,
}

impl GroupOptions {
    pub const NAMES: [&str; 13] = [
        "scaledownutilizationthreshold",
        "scaledowngpuutilizationthreshold",
        "scaledownunneededtime",
        "scaledownunreadytime",
        "scaledownunreadyenabled",
        "maxnodeprovisiontime",
        "maxnodestartuptime",
        "hourlyprice",
        "ignoredaemonsetsutilization",
        "replacenodes",
        "replaceminsaving",
        "replaceminnodeage",
        "maxnodeage",
    ];

    /// Sets an option by the name that annotations and tags use, such as `scaledownunneededtime`.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let value = value.trim().to_lowercase();
        match name {
            "scaledownutilizationthreshold" => {
                self.scale_down_utilization_threshold = Some(parse_share(&value)?)
            }
            "scaledowngpuutilizationthreshold" => {
                self.scale_down_gpu_utilization_threshold = Some(parse_share(&value)?);
            }
            "scaledownunneededtime" => self.scale_down_unneeded_time = Some(value.parse()?),
            "scaledownunreadytime" => self.scale_down_unready_time = Some(value.parse()?),
            "maxnodeprovisiontime" => self.max_node_provision_time = Some(value.parse()?),
            "maxnodestartuptime" => self.max_node_startup_time = Some(value.parse()?),
            "hourlyprice" => self.hourly_price = Some(value.parse()?),
            "replacenodes" => self.replace_nodes = Some(value.parse()?),
            "replaceminsaving" => self.replace_min_saving = Some(parse_percentage(&value)?),
            "replaceminnodeage" => self.replace_min_node_age = Some(value.parse()?),
            "maxnodeage" => self.max_node_age = Some(parse_max_age(&value)?),
            "ignoredaemonsetsutilization" => {
                self.ignore_daemonsets_utilization = Some(parse_switch(&value)?);
            }
            "scaledownunreadyenabled" => {
                self.scale_down_unready_enabled = Some(parse_switch(&value)?)
            }
            _ => {
                return Err(format!(
                    "there is no such option; there are {}",
                    Self::NAMES.join(", ")
                ));
            }
        }
        Ok(())
    }
}

fn parse_switch(text: &str) -> Result<bool, String> {
    text.parse().map_err(|_| format!("{text:?} is not true or false"))
}

/// A number from 0 to 1. `50`, meant as a percentage, would make every node a candidate.
pub fn parse_share(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or_else(|| format!("{text:?} is not a number from 0 to 1, such as 0.5"))
}

/// A share, written like `10%` or `0.1`.
pub fn parse_percentage(text: &str) -> Result<f64, String> {
    let share = match text.strip_suffix('%') {
        Some(percent) => percent.trim().parse().map(|percent: f64| percent / 100.0),
        None => text.parse(),
    };
    share
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or_else(|| format!("{text:?} is not a share from 0 to 100%, such as 10% or 0.1"))
}

/// Elsewhere 0 means no limit. Here it would replace every node, again and again.
pub fn parse_max_age(text: &str) -> Result<Span, String> {
    match text.parse()? {
        age if age > Span::ZERO => Ok(age),
        _ => Err(format!(
            "{text:?} would make every node too old; to keep old nodes, leave expired out of replace-nodes"
        )),
    }
}
