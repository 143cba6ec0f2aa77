//! What a new node of each group would look like, and what would already run on it.
//!
//! For each fact the best evidence wins: what the spec states, then the group's ready nodes, the
//! node that is remembered, nodes of an older revision, what the spec implies, and last the nodes
//! that are not ready. Among nodes, no single odd one decides.

mod daemons;
mod devices;
mod node_template;
mod observe;
mod vote;

use std::collections::BTreeSet;

use super::{ClusterState, GroupStatus, StateNode};
use crate::model::{
    DEFAULT_POD_LIMIT, GroupCause, HOSTNAME_LABEL, INSTANCE_TYPE_LABEL, LEGACY_LABELS, Node,
    NodeCondition, NodeTemplateSpec, Resources, SeenNode, Why, ZONE_LABEL,
};
use crate::plan::NodeReadiness;
use crate::settings::Settings;
use daemons::Daemons;
pub(super) use devices::declared_devices;
pub use node_template::NodeTemplate;
use observe::{Sample, is_transient, repeats_zone};

/// A node reports this much less memory than its machine type states, at most.
pub const MEMORY_OVERHEAD: f64 = 0.15;

/// Where the facts come from that the spec does not state.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    ReadyNodes,
    Remembered,
    OutdatedNodes,
    Spec,
    UnreadyNodes,
}

pub(super) fn build_all(state: &mut ClusterState) {
    let daemons = Daemons::index(state);
    let zone_keys = zone_keys(state);
    for g in state.groups.keys() {
        let group = &state.groups[g];
        let members: Vec<&StateNode> = state.members(group).collect();
        let evidence = Evidence::gather(group, &members, &zone_keys, state);
        let last_node = evidence.to_remember();
        let template = build(group, &members, evidence, &daemons, state);

        let group = &mut state.groups[g];
        group.last_node = last_node;
        if template.is_ok() && !group.is_held() {
            group.stored.state.anti_flapping.expire_mismatch(group.group, state.now);
        }
        state.templates.push(template);
    }
}

struct Evidence<'v, 'a> {
    spec: &'a NodeTemplateSpec,
    current: Sample<'v, 'a>,
    outdated: Sample<'v, 'a>,
    all: Sample<'v, 'a>,
    observed: Option<SeenNode>,
    remembered: Option<SeenNode>,
    declared: Option<SeenNode>,
}

impl<'v, 'a> Evidence<'v, 'a> {
    fn gather(
        group: &GroupStatus<'a>,
        members: &[&'v StateNode<'a>],
        zone_keys: &BTreeSet<&String>,
        state: &ClusterState<'a>,
    ) -> Self {
        let spec = &group.group.template_spec;
        let sample =
            |nodes: &mut dyn Iterator<Item = &'v StateNode<'a>>| Sample::of(nodes, spec, state);
        let ready =
            || members.iter().copied().filter(|member| member.readiness == NodeReadiness::Ready);
        let current = sample(&mut ready().filter(|member| !member.is_outdated()));
        let remembered = remembered(group, state);
        let declared = declared(spec, zone_keys);
        Self {
            spec,
            observed: current.observe(remembered.as_ref().or(declared.as_ref())),
            current,
            outdated: sample(&mut ready().filter(|member| member.is_outdated())),
            all: sample(&mut members.iter().copied()),
            remembered,
            declared,
        }
    }

    /// A taint that one node had, or that the spec states, could keep the group at zero for ever.
    fn to_remember(&self) -> Option<SeenNode> {
        let mut taints = self.current.shared_taints(self.remembered.as_ref());
        taints.retain(|taint| {
            !self.spec.taints.iter().flatten().any(|stated| stated.key == taint.key)
        });
        Some(SeenNode { taints_are_shared: !taints.is_empty(), taints, ..self.observed.clone()? })
    }

    fn best(&self) -> Option<(SeenNode, Source)> {
        if let Some(shape) = &self.observed {
            Some((shape.clone(), Source::ReadyNodes))
        } else if let Some(shape) = &self.remembered {
            Some((shape.clone(), Source::Remembered))
        } else if let Some(shape) = self.outdated.observe(None) {
            Some((updated(shape, self.spec), Source::OutdatedNodes))
        } else if let Some(shape) = &self.declared {
            Some((shape.clone(), Source::Spec))
        } else {
            Some((self.all.observe(None)?, Source::UnreadyNodes))
        }
    }
}

fn build(
    group: &GroupStatus,
    members: &[&StateNode],
    evidence: Evidence,
    daemons: &Daemons,
    state: &ClusterState,
) -> Result<NodeTemplate, Why> {
    let spec = &group.group.template_spec;
    let Some((shape, source)) = evidence.best() else {
        return Err(GroupCause::NoNodeTemplate { remedy: spec.remedy.clone() }.into());
    };
    let all_cordoned = members.iter().all(|member| member.node.cordoned && !member.is_draining());
    let mut remembered_taints = Vec::new();
    if source == Source::Remembered {
        remembered_taints.extend(shape.taints.iter().map(|taint| taint.key.clone()));
    }
    let devices = devices::of_new_node(&shape.devices, source, group, state);
    let mut node = Node {
        name: format!("new node of {}", group.id()),
        labels: shape.labels,
        taints: shape.taints,
        cordoned: source == Source::UnreadyNodes
            && all_cordoned
            && !state.settings.scale_from_unschedulable,
        capacity: shape.capacity,
        allocatable: shape.allocatable,
        volume_limits: shape.volume_limits,
        condition: NodeCondition::Ready,
        ..Node::default()
    };
    let mut per_node_labels = shape.per_node_labels;
    per_node_labels.retain(|key| !spec.labels.contains_key(key));
    per_node_labels.insert(HOSTNAME_LABEL.to_owned());
    overlay(&mut node, spec, state.settings);
    devices::count_gpus(&mut node, &devices);
    node.labels.extend(per_node_labels.iter().map(|key| (key.clone(), node.name.clone())));
    let pods = daemons.on_new_node(&node, &evidence.current, shape.static_pods);
    let (expendable, daemon_pods) = pods
        .into_iter()
        .partition(|pod| pod.shape.priority < state.settings.expendable_pods_priority_cutoff);
    Ok(NodeTemplate {
        node,
        served: devices::served(&devices, state),
        devices,
        per_node_labels,
        daemon_pods,
        expendable,
        zones: zones(members, spec),
        remembered_taints,
        is_declared: source == Source::Spec,
    })
}

/// The last real node, unless the spec has changed since.
fn remembered(group: &GroupStatus, state: &ClusterState) -> Option<SeenNode> {
    let spec = &group.group.template_spec;
    let mut seen = group.stored.state.template_cache.last_node()?.clone();
    let is_overruled = if seen.taints_are_shared { spec.taints.is_some() } else { spec.has_size() };
    if is_overruled {
        seen.taints.clear();
    }
    let is_current =
        spec.has_made(&seen) && state.now - seen.seen < state.settings.node_info_cache_expire_time;
    is_current.then_some(seen)
}

/// Brings the shape of outdated nodes in line with the spec. Where it is silent, the guess is the
/// one that the first new node corrects: their labels stay, and their taints go.
fn updated(mut shape: SeenNode, spec: &NodeTemplateSpec) -> SeenNode {
    shape.taints.clear();
    if !spec.has_size() || is_same_machine(&shape.capacity, &spec.capacity) {
        return shape;
    }
    let mut reserved =
        Resources { pods: 0, extended: Default::default(), ..shape.capacity.clone() };
    reserved.subtract(&shape.allocatable);
    reserved.raise_to(&spec.reserved);
    shape.capacity.extended.clear();
    shape.devices.clear();
    for (name, amount) in spec.capacity.iter() {
        shape.capacity.set(name, amount);
    }
    shape.allocatable = shape.capacity.clone();
    shape.allocatable.subtract(&reserved);
    shape
        .labels
        .retain(|key, _| !key.ends_with("/instance-type") && !key.ends_with("/accelerator"));
    let guessed = spec.guessed_labels.get_key_value(INSTANCE_TYPE_LABEL);
    shape.labels.extend(guessed.map(|(key, value)| (key.clone(), value.clone())));
    shape
}

/// Whether a node's capacity is what a machine type of the stated capacity gives.
pub fn is_same_machine(one: &Resources, other: &Resources) -> bool {
    let gpus = |resources: &Resources| resources.gpu().map(|(_, count)| count);
    one.milli_cpu == other.milli_cpu
        && one.memory.abs_diff(other.memory) as f64
            <= one.memory.max(other.memory) as f64 * MEMORY_OVERHEAD
        && gpus(one) == gpus(other)
}

fn declared(spec: &NodeTemplateSpec, zone_keys: &BTreeSet<&String>) -> Option<SeenNode> {
    let mut capacity = spec.has_size().then(|| spec.capacity.clone())?;
    if capacity.pods == 0 {
        capacity.pods = DEFAULT_POD_LIMIT.into();
    }
    let mut allocatable = capacity.clone();
    allocatable.subtract(&spec.reserved);
    let mut labels = spec.guessed_labels.clone();
    if let Some(zone) = spec.labels.get(ZONE_LABEL).or(spec.guessed_labels.get(ZONE_LABEL)) {
        for key in zone_keys {
            labels.entry((*key).clone()).or_insert_with(|| zone.clone());
        }
    }
    Some(SeenNode { capacity, allocatable, labels, ..SeenNode::default() })
}

/// The keys under which disk drivers repeat the zone on the cluster's nodes, and will on a new one.
fn zone_keys<'a>(state: &ClusterState<'a>) -> BTreeSet<&'a String> {
    let mut keys = BTreeSet::new();
    for node in &state.snapshot.nodes {
        keys.extend(node.labels.keys().filter(|key| repeats_zone(key, &node.labels)));
    }
    keys
}

fn overlay(node: &mut Node, spec: &NodeTemplateSpec, settings: &Settings) {
    node.labels.extend(spec.labels.clone());
    for (stable, legacy) in LEGACY_LABELS {
        if let Some(value) = node.labels.get(stable).cloned() {
            node.labels.entry(legacy.to_owned()).or_insert(value);
        }
    }
    for taint in spec.taints.iter().flatten().filter(|taint| !is_transient(taint, settings)) {
        node.taints.retain(|other| (&other.key, other.effect) != (&taint.key, taint.effect));
        node.taints.push(taint.clone());
    }
    for (driver, limit) in &spec.volume_limits {
        node.volume_limits.entry(driver.clone()).or_insert(*limit);
    }
    if node.capacity.milli_cpu == 0 {
        node.capacity = node.allocatable.clone();
    }
}

fn zones(members: &[&StateNode], spec: &NodeTemplateSpec) -> Vec<(String, u32)> {
    let staying = members.iter().filter(|member| member.readiness != NodeReadiness::Leaving);
    let occupied: Vec<&String> =
        staying.filter_map(|member| member.node.labels.get(ZONE_LABEL)).collect();
    if spec.labels.contains_key(ZONE_LABEL) {
        return Vec::new();
    }
    let mut names: BTreeSet<&String> = spec.zones.iter().collect();
    if names.is_empty() {
        names.extend(&occupied);
    }
    let count = |zone: &String| occupied.iter().filter(|other| **other == zone).count() as u32;
    if names.len() < 2 {
        Vec::new()
    } else {
        names.into_iter().map(|zone| (zone.clone(), count(zone))).collect()
    }
}
