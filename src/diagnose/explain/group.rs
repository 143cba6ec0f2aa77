//! How a group stands, what holds it back, and the settings in force for it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::{About, Case, Detail, Explanation, distinct, quantities};
use crate::model::{
    HOSTNAME_LABEL, Instance, InstancePhase, Joined, Labels, LeverCause, Node, Reason, Target,
    Timestamp, Why, counted, listed,
};
use crate::plan::{GroupFinding, NodeFinding, Subject};
use crate::settings::{Flag, GroupSettings, GroupSource, Layers, Source, suggestion};

/// The flags that a group may have a value of its own for.
const OVERRIDABLE: [&str; 7] = [
    "scale-down-utilization-threshold",
    "scale-down-gpu-utilization-threshold",
    "scale-down-unneeded-time",
    "scale-down-unready-time",
    "max-node-provision-time",
    "max-node-startup-time",
    "ignore-daemonsets-utilization",
];

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupDetail {
    #[serde(flatten)]
    pub finding: GroupFinding,
    pub members: Vec<NodeFinding>,
    pub machines_without_node: Vec<Machine>,
    /// What the planner expects of the next node.
    pub new_node: Option<NewNode>,
    /// Those that a group may override, and every other that is not at its default.
    pub settings: Vec<Setting>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Machine {
    pub name: String,
    pub created: Option<Timestamp>,
    /// Has the provider's own error, where there is one.
    pub state: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct NewNode {
    pub allocatable: BTreeMap<String, String>,
    pub labels: Labels,
    pub taints: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Setting {
    pub name: &'static str,
    pub value: String,
    pub source: String,
}

/// By its id, or by any ending of it that names one group.
pub fn find_group<'p>(name: &str, groups: &'p [GroupFinding]) -> Result<&'p GroupFinding, String> {
    let ending = format!("/{}", name.to_lowercase());
    let exact = groups.iter().find(|group| group.name == name);
    let alike =
        groups.iter().filter(|group| format!("/{}", group.name.to_lowercase()).ends_with(&ending));
    match (exact, alike.collect::<Vec<_>>().as_slice()) {
        (Some(only), _) | (None, &[only]) => Ok(only),
        (None, []) => {
            let hint =
                suggestion(name, groups.iter().filter_map(|group| group.name.rsplit('/').next()));
            let known = listed(groups.iter().map(|group| &group.name));
            let hint = if hint.is_empty() && !known.is_empty() {
                format!("; there are {known}")
            } else {
                hint
            };
            Err(format!("there is no group {name}{hint}"))
        }
        (None, several) => Err(format!(
            "{name} could be {}; name one",
            listed(several.iter().map(|group| &group.name))
        )),
    }
}

pub(super) fn explain(name: &str, case: Case, layers: &Layers) -> Result<Explanation, String> {
    let mut finding = find_group(name, &case.plan.groups)?.clone();
    let (id, target) = (finding.name.clone(), Target::Group(finding.name.clone()));
    let group = case.snapshot.inventory.groups.iter().find(|group| group.id == id);
    let trace = case.trace(Subject::Group(id.clone()));
    let (in_force, template) = (trace.group_settings, trace.new_node);
    let problems: Vec<Why> = case
        .plan
        .problems
        .iter()
        .filter(|problem| problem.target == target)
        .map(|problem| problem.why.clone())
        .collect();
    finding.error = problems.first().cloned();

    let holds =
        [&finding.scale_up_blocked, &finding.scale_down_blocked].into_iter().flatten().cloned();
    let no_template = template.clone().and_then(Result::err);
    let obstacles = distinct(
        problems
            .into_iter()
            .chain(holds)
            .chain(no_template)
            .chain(bounds_reached(&finding, case))
            .chain(finding.minimum_cut_short.clone()),
    );
    Ok(Explanation {
        verdict: verdict(&finding, case),
        blockers: obstacles.into_iter().map(|why| case.remark(target.clone(), why)).collect(),
        target: About::Target(target),
        detail: Detail::Group(Box::new(GroupDetail {
            members: case
                .plan
                .nodes
                .iter()
                .filter(|node| node.group.as_ref() == Some(&id))
                .cloned()
                .collect(),
            machines_without_node: group
                .iter()
                .flat_map(|group| &group.instances)
                .filter_map(without_node)
                .collect(),
            new_node: template.and_then(Result::ok).map(new_node),
            settings: settings(in_force.as_ref(), layers),
            finding,
        })),
    })
}

fn verdict(finding: &GroupFinding, case: Case) -> Why {
    let changes = case
        .plan
        .group_actions
        .iter()
        .filter(|action| action.change.size_after(action.size) != action.size);
    let removals = case.plan.removals.iter().map(|removal| (&removal.group, &removal.why));
    let mut resizes = changes.map(|action| (&action.group, &action.why)).chain(removals);
    let resize = resizes.find(|(id, _)| **id == finding.name).map(|(_, why)| why);
    let trouble = finding.error.as_ref().or(resize).or(finding.scale_up_blocked.as_ref());
    trouble.cloned().unwrap_or_else(|| match finding.nodes.awaited + finding.nodes.starting {
        0 => Why::new(Reason::Steady, "the group's size stays as it is"),
        coming => Why::new(
            Reason::NodeOnItsWay,
            format!("the group waits for {}", counted(coming, "new node")),
        ),
    })
}

fn bounds_reached(finding: &GroupFinding, case: Case) -> Vec<Why> {
    let (Some(size), Some(min), Some(max)) = (finding.size, finding.min, finding.max) else {
        return Vec::new();
    };
    let (floor, ceiling) =
        finding.schedule.as_ref().map_or((min, max), |schedule| (schedule.min, schedule.max));
    let reached = |reason, fact: &str, bound: u32, own: u32| {
        if bound == own {
            Why::new(reason, format!("the group cannot {fact} of {bound}"))
        } else {
            Why::new(
                Reason::Schedule,
                format!("the group cannot {fact} of {bound}, which a schedule sets"),
            )
        }
    };
    let full = (size >= ceiling)
        .then(|| reached(Reason::AtMaximum, "scale up beyond its maximum", ceiling, max));
    let requested = case.snapshot.levers.minimum(&finding.name, case.snapshot.now);
    let bare = match requested.filter(|(nodes, _)| size <= *nodes && min < *nodes) {
        Some((_, lever)) => Some(LeverCause::Set(lever.clone()).into()),
        None => (0 < size && size <= floor)
            .then(|| reached(Reason::AtMinimum, "scale down below its minimum", floor, min)),
    };
    full.into_iter().chain(bare).collect()
}

fn without_node(instance: &Instance) -> Option<Machine> {
    let state = match (&instance.phase, instance.joined) {
        _ if instance.node.is_some() => return None,
        (InstancePhase::Failed { code, message }, _) => format!("failed: {code}: {message}"),
        (InstancePhase::Deleting, _) => "being deleted".into(),
        (_, Joined::Yes) => "lost its Node".into(),
        _ => "has not joined".into(),
    };
    Some(Machine { name: instance.id.clone(), created: instance.created, state })
}

fn new_node(mut node: Node) -> NewNode {
    node.labels.remove(HOSTNAME_LABEL);
    let taints = node.taints.iter().map(ToString::to_string).collect();
    NewNode { allocatable: quantities(&node.allocatable), labels: node.labels, taints }
}

fn settings(in_force: Option<&GroupSettings>, layers: &Layers) -> Vec<Setting> {
    let overrides = in_force.map(|in_force| in_force.overrides.clone()).unwrap_or_default();
    let own = overrides.iter().map(|(&name, (value, source))| {
        let source = match source {
            GroupSource::Own => "the group's annotation or tag".into(),
            GroupSource::ListPrice => "the cloud's price list".into(),
            GroupSource::Entry(number) => {
                format!("entry {number} of groups in {}", layers.groups().1)
            }
        };
        Setting { name, value: value.clone(), source }
    });
    let flags =
        Flag::all().filter(|flag| flag.shapes_the_plan() && !overrides.contains_key(flag.name));
    let shared = flags.filter_map(|flag| {
        let (value, source) = layers.origin(flag);
        let is_of_interest = source != Source::Default || OVERRIDABLE.contains(&flag.name);
        is_of_interest.then(|| Setting { name: flag.name, value, source: source.to_string() })
    });
    own.chain(shared).collect()
}
