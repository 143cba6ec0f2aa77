//! Where a cluster ends up today and with some changes, and the difference.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::rest::Rest;
use crate::model::{Price, Problem, Timestamp};
use crate::plan::PodFinding;
use crate::report::{FORMAT_VERSION, Report};
use crate::settings::Document;
use crate::simulate::world::World;

/// The result of `autoscale simulate --from`.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    format_version: u32,
    /// When the snapshot was taken.
    pub time: Timestamp,
    pub changes: Changes,
    /// Under the snapshot's own settings.
    pub baseline: Run,
    /// The same as `baseline` when there are no changes.
    pub changed: Run,
    /// `changed` less `baseline`.
    pub difference: Difference,
}

#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Changes {
    /// Those that differ from the snapshot's.
    pub settings: Document,
    /// The value of `--at`.
    pub at: Option<Timestamp>,
    pub added_groups: Vec<String>,
    /// Each as `Kind/namespace/name`.
    pub added_workloads: Vec<String>,
    /// What was assumed or left out.
    pub notes: Vec<String>,
}

/// How one simulation ended.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    /// False if the time ran out first. All figures are then those of the last pass.
    pub at_rest: bool,
    /// From the first pass to the last one that acted, or to the end if it is not at rest.
    pub minutes: i64,
    /// What was still being done or waited for, if it is not at rest.
    pub unfinished: Vec<Problem>,
    /// By name.
    pub groups: BTreeMap<String, GroupEnd>,
    /// Of the groups that could be read.
    pub nodes: i64,
    /// Null if `unpricedGroups` is not empty.
    pub hourly_cost: Option<Price>,
    /// Those that have nodes and no price, or could not be read.
    pub unpriced_groups: Vec<String>,
    /// DaemonSet pods aside.
    pub evictions: i64,
    /// Evictions that left a workload with no ready pod.
    pub outages: i64,
    /// Those that finished.
    pub moves: usize,
    pub pending_pods: Vec<PodFinding>,
    /// Those of the last pass.
    pub errors: Vec<Problem>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupEnd {
    /// The sizes are null for a group that could not be read.
    pub size_at_start: Option<u32>,
    pub size: Option<u32>,
    /// What one node costs. Null where that is not known.
    pub hourly_price: Option<Price>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    pub nodes: i64,
    /// The nodes of each group whose size differs.
    pub groups: BTreeMap<String, i64>,
    /// Null if one of those groups has no price.
    pub hourly_cost: Option<Price>,
    pub evictions: i64,
    pub outages: i64,
    pub pending_pods: i64,
}

impl GroupEnd {
    fn cost(&self) -> Option<Price> {
        match self.size? {
            0 => Some(Price::default()),
            size => Some(self.hourly_price?.times(size.into())),
        }
    }
}

impl Run {
    pub(super) fn new(world: &World, last: Report, rest: Rest, moves: usize) -> Self {
        let groups = last.groups.into_iter().map(|finding| {
            let group = world.groups.iter().find(|group| group.spec.name == finding.name);
            let end = GroupEnd {
                size_at_start: group.and_then(|group| group.spec.size),
                size: group.map(|group| group.target),
                hourly_price: finding.hourly_price,
            };
            (finding.name, end)
        });
        let at_rest = rest.is_reached();
        let end = if at_rest { rest.last_change } else { last.time };
        Self {
            at_rest,
            minutes: (end - rest.start).as_seconds() / 60,
            unfinished: if at_rest { Vec::new() } else { rest.unfinished },
            groups: groups.collect(),
            nodes: world.groups.iter().map(|group| i64::from(group.target)).sum(),
            hourly_cost: None,
            unpriced_groups: Vec::new(),
            evictions: world.meter.evictions as i64,
            outages: world.meter.outages as i64,
            moves,
            pending_pods: last.pending_pods,
            errors: last.errors,
        }
    }

    pub fn pending(&self) -> i64 {
        self.pending_ids().len() as i64
    }

    fn pending_ids(&self) -> BTreeSet<&String> {
        self.pending_pods.iter().flat_map(|finding| &finding.pods).collect()
    }

    /// A price that only the other run was told is this one's too.
    fn count_cost(&mut self, other: &Self) {
        for (name, group) in &mut self.groups {
            group.hourly_price =
                group.hourly_price.or_else(|| other.groups.get(name)?.hourly_price);
        }
        let unpriced = self.groups.iter().filter(|(_, group)| group.cost().is_none());
        self.unpriced_groups = unpriced.map(|(name, _)| name.clone()).collect();
        self.hourly_cost = self.groups.values().map(GroupEnd::cost).sum();
    }
}

impl Comparison {
    pub fn new(time: Timestamp, changes: Changes, mut baseline: Run, mut changed: Run) -> Self {
        baseline.count_cost(&changed);
        changed.count_cost(&baseline);
        let (mut groups, mut costs) = (BTreeMap::new(), Vec::new());
        for (name, after) in &changed.groups {
            let absent = GroupEnd { size: Some(0), ..after.clone() };
            let before = baseline.groups.get(name).unwrap_or(&absent);
            let growth = i64::from(after.size.unwrap_or(0)) - i64::from(before.size.unwrap_or(0));
            if growth != 0 {
                groups.insert(name.clone(), growth);
            }
            if growth != 0 || after.hourly_price != before.hourly_price {
                costs.push(after.cost().zip(before.cost()).map(|(after, before)| after - before));
            }
        }
        let difference = Difference {
            nodes: changed.nodes - baseline.nodes,
            groups,
            hourly_cost: costs.into_iter().sum(),
            evictions: changed.evictions - baseline.evictions,
            outages: changed.outages - baseline.outages,
            pending_pods: changed.pending() - baseline.pending(),
        };
        Self { format_version: FORMAT_VERSION, time, changes, baseline, changed, difference }
    }

    pub fn exit_code(&self, is_detailed: bool) -> u8 {
        let Self { baseline, changed, difference, .. } = self;
        let has_problems = !baseline.at_rest
            || !changed.at_rest
            || !changed.pending_ids().is_subset(&baseline.pending_ids());
        let differs = !difference.groups.is_empty()
            || difference.evictions != 0
            || changed.hourly_cost != baseline.hourly_cost;
        match (is_detailed, has_problems, differs) {
            (true, true, _) => 4,
            (true, _, true) => 3,
            _ => 0,
        }
    }
}
