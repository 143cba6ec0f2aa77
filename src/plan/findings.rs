//! What the planner concluded about each group, node and pending pod. Published as it stands.

mod capacity;
mod moves;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use capacity::{CapacityFinding, CapacityStage};
pub use moves::{MoveFinding, MoveStage};

use crate::model::{
    Lever, Pod, Price, Reason, ScaleUpRequest, Timestamp, Why, counted, is_default, listed,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupFinding {
    pub name: String,
    /// The sizes are null for a group that could not be read.
    pub min: Option<u32>,
    pub max: Option<u32>,
    /// The size when the pass began.
    pub size: Option<u32>,
    /// The size if every action goes through.
    pub planned_size: Option<u32>,
    pub nodes: NodeCounts,
    /// The scale-up that has not finished.
    pub scale_up: Option<ScaleUpRequest>,
    /// Its new node is a trial: another group timed out, and the rest is added where a node
    /// arrives.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trial: bool,
    pub backoff: Option<BackoffFinding>,
    /// Why the group may not scale up now, its maximum aside.
    pub scale_up_blocked: Option<Why>,
    /// Why the group may not scale down now, its minimum aside.
    pub scale_down_blocked: Option<Why>,
    /// The first entry of `errors` about this group.
    pub error: Option<Why>,
    /// What one node costs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hourly_price: Option<Price>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub headroom: Option<HeadroomFinding>,
    /// Present while one of its schedules' windows is open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<ScheduleFinding>,
    /// The levers for it and its nodes that hold now, or will.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub levers: Vec<Lever>,
    /// Present while its maximum is below the minimum that a lever or a schedule asks for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub minimum_cut_short: Option<Why>,
}

impl GroupFinding {
    /// It was read, and few enough of its nodes are unready.
    pub fn is_healthy(&self) -> bool {
        self.size.is_some()
            && self.scale_up_blocked.as_ref().is_none_or(|why| why.reason != Reason::Unhealthy)
    }
}

/// Spare room, counted in pods of one size.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HeadroomFinding {
    /// Like `2 nodes` or `15%`.
    pub setting: String,
    /// Like `cpu 2, memory 8Gi`.
    pub pod_size: String,
    pub wanted: u32,
    /// On nodes that exist.
    pub spare: u32,
    /// On nodes that are upcoming or added in this pass.
    pub awaited: u32,
    /// Why no more is added.
    pub blocked: Option<Why>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleFinding {
    /// Each open window, with what it sets.
    pub windows: Vec<String>,
    /// The bounds in force.
    pub min: u32,
    pub max: u32,
    pub allows_drains: bool,
}

/// What the groups with a price cost per hour, before and after the plan.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CostFinding {
    pub before: Price,
    pub after: Price,
    pub change: Price,
    /// The groups that these sums leave out.
    pub unpriced_groups: Vec<String>,
}

impl CostFinding {
    /// Nothing when no group has a price.
    pub fn of(groups: &[GroupFinding]) -> Option<Self> {
        let total = |size: fn(&GroupFinding) -> i64| {
            groups.iter().filter_map(|group| Some(group.hourly_price?.times(size(group)))).sum()
        };
        let unpriced = groups.iter().filter(|group| group.hourly_price.is_none());
        groups.iter().any(|group| group.hourly_price.is_some()).then(|| Self {
            before: total(|group| group.size.unwrap_or(0).into()),
            after: total(|group| group.planned_size.unwrap_or(0).into()),
            change: total(|group| {
                i64::from(group.planned_size.unwrap_or(0)) - i64::from(group.size.unwrap_or(0))
            }),
            unpriced_groups: unpriced.map(|group| group.name.clone()).collect(),
        })
    }
}

impl fmt::Display for CostFinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.before == self.after {
            write!(f, "{} an hour", self.before)?;
        } else {
            write!(f, "{} -> {} an hour ({:+})", self.before, self.after, self.change)?;
        }
        match self.unpriced_groups.as_slice() {
            [] => Ok(()),
            names => write!(f, ", not counting {}", listed(names)),
        }
    }
}

impl HeadroomFinding {
    pub fn describe(&self, now: Timestamp) -> String {
        let Self { setting, pod_size, wanted, spare, .. } = self;
        let mut text =
            format!("headroom {setting}: room for {spare} of {} wanted", counted(*wanted, "pod"));
        if !setting.ends_with(pod_size) {
            text += &format!(" ({pod_size} each)");
        }
        if self.awaited > 0 {
            text += &format!(", {} more on the way", self.awaited);
        }
        if let Some(why) = &self.blocked {
            text += &format!("; {}", why.message_at(now));
        }
        text
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeCounts {
    pub ready: u32,
    pub starting: u32,
    pub unready: u32,
    pub suspended: u32,
    /// Being deleted, or left behind by a machine that is gone.
    pub leaving: u32,
    /// Asked for, not registered yet, and still in time.
    pub awaited: u32,
    /// Asked for and given up on.
    pub overdue: u32,
}

impl NodeCounts {
    /// Nodes that exist and are meant to stay.
    pub fn registered(&self) -> u32 {
        self.ready + self.starting + self.unready + self.suspended
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackoffFinding {
    pub until: Timestamp,
    /// `timeout`, or the provider's own error code.
    pub code: String,
    pub message: String,
}

/// Why a node stays or goes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeFinding {
    pub name: String,
    pub group: Option<String>,
    pub standing: NodeReadiness,
    #[serde(flatten)]
    pub why: Why,
    pub unneeded_since: Option<Timestamp>,
    /// Since the Node registered.
    #[serde(default)]
    pub age_seconds: i64,
    /// Null where it is not known.
    #[serde(default)]
    pub hourly_price: Option<Price>,
    /// The requested share of its fullest resource, as scale-down counts it.
    #[serde(default)]
    pub utilization: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "Standing")]
pub enum NodeReadiness {
    Ready,
    Starting,
    Unready,
    Suspended,
    Leaving,
}

/// What becomes of pending pods that share one outcome.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodFinding {
    /// Each as `namespace/name`.
    pub pods: Vec<String>,
    #[serde(flatten)]
    pub why: Why,
    /// Each group's answer, for pods that none takes.
    pub groups: Vec<GroupVerdict>,
    /// How many groups a very large report leaves out of `groups`. Their new nodes do not fit the
    /// pods. `--full-report` and `explain` list them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub omitted_groups: u32,
}

impl PodFinding {
    pub(super) fn new<'p>(pods: impl IntoIterator<Item = &'p Pod>, why: Why) -> Self {
        let pods = pods.into_iter().map(Pod::id).collect();
        Self { pods, why, groups: Vec::new(), omitted_groups: 0 }
    }

    /// They will stay pending until something changes.
    pub fn is_unserved(&self) -> bool {
        matches!(
            self.why.reason,
            Reason::NoGroupFits | Reason::NotSimulated | Reason::GangIncomplete
        )
    }

    /// A node exists for them, is on its way or is being added.
    pub fn is_served(&self) -> bool {
        matches!(
            self.why.reason,
            Reason::FitsExistingNode | Reason::NodeOnItsWay | Reason::PendingPods
        )
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GroupVerdict {
    pub group: String,
    #[serde(flatten)]
    pub why: Why,
}
