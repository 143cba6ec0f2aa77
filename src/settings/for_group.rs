//! The settings that apply to one group in the end.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use super::{GroupRule, Headroom, Schedule, Settings};
use crate::model::{DeviceSpec, NodeGroup, Price, ReplaceReasons, Span, listed};

/// The settings that a group may have of its own, as they apply to one group.
#[derive(Debug, Clone, PartialEq)]
pub struct GroupSettings {
    pub utilization_threshold: f64,
    pub gpu_utilization_threshold: f64,
    pub unneeded_time: Span,
    pub unready_time: Span,
    pub removes_unready: bool,
    pub provision_time: Span,
    pub startup_time: Span,
    pub ignore_daemonsets_utilization: bool,
    pub hourly_price: Option<Price>,
    pub headroom: Option<Headroom>,
    pub schedules: Vec<Schedule>,
    pub replace_nodes: ReplaceReasons,
    pub replace_min_saving: f64,
    pub replace_min_node_age: Span,
    pub max_node_age: Span,
    pub devices: Vec<DeviceSpec>,
    /// By key, for the values that do not come from a flag: the value as text, and its origin.
    pub overrides: BTreeMap<&'static str, (String, GroupSource)>,
}

impl GroupSettings {
    pub fn removes_only_empty_nodes(&self) -> bool {
        self.utilization_threshold == 0.0
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GroupSource {
    /// An annotation or tag on the group.
    Own,
    /// This entry of `groups`, counted from 1.
    Entry(usize),
    /// The cloud's price list.
    ListPrice,
}

impl Settings {
    /// For each key, the group's own annotation or tag wins, then the last entry that sets it, then
    /// the flag.
    pub fn for_group(&self, group: &NodeGroup) -> GroupSettings {
        let own = &group.options;
        let rules: Vec<(&GroupRule, usize)> =
            self.groups.iter().zip(1..).filter(|(rule, _)| rule.applies_to(&group.id)).collect();
        let mut overrides = BTreeMap::new();
        macro_rules! resolve {
            ($key:literal, $own:expr, |$rule:ident| $from_rule:expr) => {{
                let listed = || rules.iter().rev().find_map(|($rule, n)| Some(($from_rule?, GroupSource::Entry(*n))));
                $own.map(|value| (value, GroupSource::Own)).or_else(listed).map(|(value, source)| {
                    overrides.insert($key, (ToString::to_string(&value), source));
                    value
                })
            }};
            ($key:literal, $field:ident $(. $inner:tt)*) => {
                resolve!($key, own.$field, |rule| rule.$field.as_ref().map(|value| (*value)$(.$inner)*))
            };
        }
        GroupSettings {
            utilization_threshold: resolve!(
                "scale-down-utilization-threshold",
                scale_down_utilization_threshold.0.0
            )
            .unwrap_or(self.scale_down_utilization_threshold.0),
            gpu_utilization_threshold: resolve!(
                "scale-down-gpu-utilization-threshold",
                scale_down_gpu_utilization_threshold.0.0
            )
            .unwrap_or(self.scale_down_gpu_utilization_threshold.0),
            unneeded_time: resolve!("scale-down-unneeded-time", scale_down_unneeded_time.0)
                .unwrap_or(self.scale_down_unneeded_time),
            unready_time: resolve!("scale-down-unready-time", scale_down_unready_time.0)
                .unwrap_or(self.scale_down_unready_time),
            removes_unready: resolve!("scale-down-unready-enabled", scale_down_unready_enabled)
                .unwrap_or(self.scale_down_unready_enabled),
            provision_time: resolve!("max-node-provision-time", max_node_provision_time.0)
                .unwrap_or(self.max_node_provision_time),
            startup_time: resolve!("max-node-startup-time", max_node_startup_time.0)
                .unwrap_or(self.max_node_startup_time),
            ignore_daemonsets_utilization: resolve!(
                "ignore-daemonsets-utilization",
                ignore_daemonsets_utilization
            )
            .unwrap_or(self.ignore_daemonsets_utilization),
            hourly_price: resolve!("hourly-price", hourly_price.0).or_else(|| {
                let price = group.list_price?;
                overrides.insert("hourly-price", (price.to_string(), GroupSource::ListPrice));
                Some(price)
            }),
            headroom: resolve!("headroom", None, |rule| rule.headroom.clone()),
            schedules: resolve!("schedules", None, |rule| rule.schedules.clone().map(Schedules))
                .map_or(Vec::new(), |schedules| schedules.0),
            replace_nodes: resolve!("replace-nodes", own.replace_nodes.clone(), |rule| rule
                .replace_nodes
                .clone()
                .map(|reasons| reasons.0))
            .unwrap_or_else(|| self.replace_nodes.clone()),
            replace_min_saving: resolve!("replace-min-saving", replace_min_saving.0.0)
                .unwrap_or(self.replace_min_saving.0),
            replace_min_node_age: resolve!("replace-min-node-age", replace_min_node_age.0)
                .unwrap_or(self.replace_min_node_age),
            max_node_age: resolve!("max-node-age", max_node_age.0.0).unwrap_or(self.max_node_age.0),
            devices: resolve!("devices", None, |rule| rule.devices.clone().map(Devices))
                .map_or(Vec::new(), |devices| devices.0),
            overrides,
        }
    }
}

struct Schedules(Vec<Schedule>);

impl Display for Schedules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self.0.iter().map(|schedule| format!("{schedule:#}")).collect::<Vec<_>>().join("; "),
        )
    }
}

struct Devices(Vec<DeviceSpec>);

impl Display for Devices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&listed(self.0.iter().map(ToString::to_string)))
    }
}
