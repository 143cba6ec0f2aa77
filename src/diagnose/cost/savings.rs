//! What each setting would save. The planner is asked, with that setting changed.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::allocation::NodeCost;
use super::{Amount, Pin};
use crate::diagnose::explain::Case;
use crate::model::{Price, Reason, ReplaceReason, Role, Span};
use crate::plan::{MoveStage, Overrides, Plan, Trace, plan_with};
use crate::settings::{Expander, Settings};

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Saving {
    /// The flags that would take it. Empty where none is needed, or where the group must change.
    pub flags: Vec<String>,
    /// What to do.
    pub remedy: String,
    pub saving: Amount,
    /// The nodes that would go.
    pub nodes: Vec<String>,
}

/// A setting that lets nodes with one kind of pin go.
struct Unpinning {
    flag: &'static str,
    pinned_by: Reason,
    set: fn(&mut Settings),
}

const UNPINNINGS: [Unpinning; 4] = [
    Unpinning {
        flag: "--drain-surge",
        pinned_by: Reason::DisruptionBudget,
        set: |it| it.drain_surge = true,
    },
    Unpinning {
        flag: "--skip-nodes-with-local-storage=false",
        pinned_by: Reason::LocalStorage,
        set: |it| it.skip_nodes_with_local_storage = false,
    },
    Unpinning {
        flag: "--skip-nodes-with-system-pods=false",
        pinned_by: Reason::SystemPod,
        set: |it| it.skip_nodes_with_system_pods = false,
    },
    Unpinning {
        flag: "--skip-nodes-with-custom-controller-pods=false",
        pinned_by: Reason::NoController,
        set: |it| it.skip_nodes_with_custom_controller_pods = false,
    },
];

/// The plan under some settings, and what it saves once every timer has run out.
struct Outcome {
    settings: Settings,
    flags: Vec<String>,
    plan: Plan,
    hourly: Price,
    nodes: BTreeSet<String>,
}

/// Each saving is on top of those before it whose flags it repeats.
pub(super) fn find(case: Case, nodes: &[NodeCost], pins: &[Pin]) -> Vec<Saving> {
    if nodes.iter().all(|node| node.finding.hourly_price.is_none()) {
        return Vec::new();
    }
    let mut savings = Vec::new();
    // A node's youth passes by itself.
    let settings = Settings { replace_min_node_age: Span::ZERO, ..case.settings.clone() };
    let mut base = Outcome::of(case, settings, Vec::new());
    savings.extend(saving(
        Vec::new(),
        "nothing: today's settings take it",
        base.hourly,
        base.nodes.clone(),
    ));
    if !base.settings.scale_down_enabled {
        let enabled =
            base.with(case, "--scale-down-enabled=true".into(), |it| it.scale_down_enabled = true);
        savings.extend(enabled.beyond(&base));
        base = enabled;
    }

    let with_reason = |reason: ReplaceReason| {
        let mut reasons = base.settings.replace_nodes.clone();
        reasons.0.insert(reason);
        base.with(case, format!("--replace-nodes={reasons}"), |it| it.replace_nodes = reasons)
    };
    let cheaper = with_reason(ReplaceReason::Cheaper);
    savings.extend(cheaper.beyond(&base));
    if base.settings.expander.0.contains(&Expander::Priority) {
        savings.extend(with_reason(ReplaceReason::Preferred).beyond(&base));
    }

    let has_pin =
        |reason| pins.iter().flat_map(|pin| &pin.pinned_by).any(|by| by.why.reason == reason);
    for Unpinning { flag, set, .. } in UNPINNINGS.iter().filter(|it| has_pin(it.pinned_by)) {
        let alone = base.with(case, (*flag).into(), set).beyond(&base);
        let with_moves = cheaper.with(case, (*flag).into(), set).beyond(&cheaper);
        // Of equals, the one that needs fewer flags.
        savings.extend([with_moves, alone].into_iter().flatten().max_by_key(|it| it.saving));
    }
    savings.extend(behind_maximums(&cheaper));
    savings.extend(of_empty_nodes(nodes));
    savings
}

impl Outcome {
    fn of(case: Case, settings: Settings, flags: Vec<String>) -> Self {
        let overrides = Overrides { lists_all_moves: true, ..Overrides::default() };
        let plan = plan_with(case.snapshot, &settings, &overrides, &mut Trace::default());
        let unneeded = || plan.nodes.iter().filter(|node| node.unneeded_since.is_some());
        let moves =
            || plan.moves.iter().filter(|it| it.stage != MoveStage::Blocked && !it.stage.is_over());
        let prices =
            unneeded().map(|node| node.hourly_price).chain(moves().map(|it| it.hourly_saving));
        let names = unneeded().map(|node| &node.name).chain(moves().flat_map(|it| &it.nodes));
        Self {
            hourly: prices.flatten().sum(),
            nodes: names.cloned().collect(),
            settings,
            flags,
            plan,
        }
    }

    fn with(&self, case: Case, flag: String, set: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = self.settings.clone();
        set(&mut settings);
        let flags = self.flags.iter().cloned().chain([flag]).collect();
        Self::of(case, settings, flags)
    }

    fn beyond(&self, other: &Self) -> Option<Saving> {
        let remedy = format!("set {}", self.flags.join(" "));
        saving(self.flags.clone(), &remedy, self.hourly - other.hourly, &self.nodes - &other.nodes)
    }
}

fn saving(
    flags: Vec<String>,
    remedy: &str,
    hourly: Price,
    nodes: BTreeSet<String>,
) -> Option<Saving> {
    (hourly > Price::default()).then(|| Saving {
        flags,
        remedy: remedy.to_owned(),
        saving: hourly.into(),
        nodes: nodes.into_iter().collect(),
    })
}

fn behind_maximums(cheaper: &Outcome) -> Vec<Saving> {
    let mut by_group: BTreeMap<&str, (Vec<Price>, BTreeSet<String>)> = BTreeMap::new();
    let blocked = cheaper
        .plan
        .moves
        .iter()
        .filter(|it| it.stage == MoveStage::Blocked && it.why.reason == Reason::AtMaximum);
    for it in blocked {
        let (prices, nodes) = by_group.entry(it.group.as_deref().unwrap_or_default()).or_default();
        prices.extend(it.hourly_saving);
        nodes.extend(it.nodes.iter().cloned());
    }
    let savings = by_group.into_iter().filter_map(|(group, (prices, nodes))| {
        let remedy = format!("raise the maximum of {group}, and set {}", cheaper.flags.join(" "));
        saving(cheaper.flags.clone(), &remedy, prices.into_iter().sum(), nodes)
    });
    savings.collect()
}

/// Nodes that run no workload, and that a group's own settings keep.
fn of_empty_nodes(nodes: &[NodeCost]) -> Vec<Saving> {
    let mut by_remedy: BTreeMap<String, Vec<&NodeCost>> = BTreeMap::new();
    for node in nodes
        .iter()
        .filter(|node| node.pods.iter().all(|(pod, _)| pod.shape.role != Role::Workload))
    {
        let group = node.finding.group.as_deref().unwrap_or_default();
        let remedy = match node.finding.why.reason {
            Reason::AtMinimum => format!("lower the minimum of {group}"),
            Reason::Headroom => format!("lower the headroom of {group}"),
            _ => continue,
        };
        by_remedy.entry(remedy).or_default().push(node);
    }
    let savings = by_remedy.into_iter().filter_map(|(remedy, nodes)| {
        let hourly = nodes.iter().filter_map(|node| node.finding.hourly_price).sum();
        saving(Vec::new(), &remedy, hourly, nodes.iter().map(|it| it.node.name.clone()).collect())
    });
    savings.collect()
}
