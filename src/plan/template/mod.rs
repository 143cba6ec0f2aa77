//! What a new node of each group would look like, and what would already run on it.
//!
//! For each fact the best evidence wins: what the definition states, then the group's ready nodes, the
//! node that is remembered, nodes of an older revision, what the definition implies, and last the nodes
//! that are not ready. Among nodes, no single odd one decides.

mod daemons;
mod observe;
mod vote;

use std::collections::BTreeSet;

use super::NodeReadiness;
use super::census::{Census, GroupView, NodeView};
use crate::model::{
    DEFAULT_POD_LIMIT, HOSTNAME_LABEL, INSTANCE_TYPE_LABEL, LEGACY_LABELS, Node, NodeCondition, NodeTemplateSpec, Pod,
    Reason, Resources, SeenNode, Why, ZONE_LABEL,
};
use crate::settings::Settings;
use daemons::Daemons;
use observe::{Sample, is_passing, repeats_zone};

/// A node reports this much less memory than its machine type states, at most.
pub(crate) const MEMORY_OVERHEAD: f64 = 0.15;

pub(crate) struct Template {
    pub node: Node,
    /// The keys of labels that get a value of their own on each new node.
    pub per_node_labels: BTreeSet<String>,
    /// DaemonSet and static pods.
    pub residents: Vec<Pod>,
    /// DaemonSet pods that give up their room to any workload.
    pub expendable: Vec<Pod>,
    /// The zones that a new node may land in, each with the group's nodes there. Empty if only one.
    pub zones: Vec<(String, u32)>,
    /// No real node has been seen, so it lacks the labels and reservations that only a node shows.
    pub is_declared: bool,
    /// The keys of taints that only its remembered node had.
    pub remembered_taints: Vec<String>,
}

pub(crate) type Templates = Vec<Result<Template, Why>>;

/// Where the facts come from that the definition does not state.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    ReadyNodes,
    Remembered,
    OutdatedNodes,
    Definition,
    UnreadyNodes,
}

pub(crate) fn for_each_group(census: &mut Census) -> Templates {
    let daemons = Daemons::index(census);
    let zone_keys = zone_keys(census);
    let mut templates = Vec::new();
    for g in 0..census.groups.len() {
        let view = &census.groups[g];
        let members: Vec<&NodeView> = view.members.iter().map(|i| &census.nodes[*i]).collect();
        let evidence = Evidence::gather(view, &members, &zone_keys, census);
        let last_node = evidence.to_remember();
        templates.push(build(view, &members, evidence, &daemons, census));
        census.groups[g].last_node = last_node;
    }
    templates
}

struct Evidence<'v, 'a> {
    definition: &'a NodeTemplateSpec,
    current: Sample<'v, 'a>,
    outdated: Sample<'v, 'a>,
    all: Sample<'v, 'a>,
    observed: Option<SeenNode>,
    remembered: Option<SeenNode>,
    declared: Option<SeenNode>,
}

impl<'v, 'a> Evidence<'v, 'a> {
    fn gather(
        view: &GroupView<'a>,
        members: &[&'v NodeView<'a>],
        zone_keys: &BTreeSet<&String>,
        census: &Census<'a>,
    ) -> Self {
        let definition = &view.group.definition;
        let sample = |nodes: &mut dyn Iterator<Item = &'v NodeView<'a>>| Sample::of(nodes, definition, census);
        let ready = || members.iter().copied().filter(|view| view.standing == NodeReadiness::Ready);
        let current = sample(&mut ready().filter(|view| !view.is_outdated()));
        let remembered = remembered(view, census);
        let declared = declared(definition, zone_keys);
        Self {
            definition,
            observed: current.observe(remembered.as_ref().or(declared.as_ref())),
            current,
            outdated: sample(&mut ready().filter(|view| view.is_outdated())),
            all: sample(&mut members.iter().copied()),
            remembered,
            declared,
        }
    }

    /// A taint that one node had, or that the definition states, could keep the group at zero for ever.
    fn to_remember(&self) -> Option<SeenNode> {
        let mut taints = self.current.shared_taints(self.remembered.as_ref());
        taints.retain(|taint| !self.definition.taints.iter().flatten().any(|stated| stated.key == taint.key));
        Some(SeenNode { taints_are_shared: !taints.is_empty(), taints, ..self.observed.clone()? })
    }

    fn best(&self) -> Option<(SeenNode, Source)> {
        if let Some(shape) = &self.observed {
            Some((shape.clone(), Source::ReadyNodes))
        } else if let Some(shape) = &self.remembered {
            Some((shape.clone(), Source::Remembered))
        } else if let Some(shape) = self.outdated.observe(None) {
            Some((updated(shape, self.definition), Source::OutdatedNodes))
        } else if let Some(shape) = &self.declared {
            Some((shape.clone(), Source::Definition))
        } else {
            Some((self.all.observe(None)?, Source::UnreadyNodes))
        }
    }
}

fn build(
    view: &GroupView,
    members: &[&NodeView],
    evidence: Evidence,
    daemons: &Daemons,
    census: &Census,
) -> Result<Template, Why> {
    let definition = &view.group.definition;
    let Some((shape, source)) = evidence.best() else {
        let message = format!("it has no ready node to copy, and its node size is unknown; {}", definition.remedy);
        return Err(Why::new(Reason::NoNodeShape, message));
    };
    let all_cordoned = members.iter().all(|view| view.node.cordoned && !view.is_draining());
    let mut remembered_taints = Vec::new();
    if source == Source::Remembered {
        remembered_taints.extend(shape.taints.iter().map(|taint| taint.key.clone()));
    }
    let mut node = Node {
        name: format!("new node of {}", view.id()),
        labels: shape.labels,
        taints: shape.taints,
        cordoned: source == Source::UnreadyNodes && all_cordoned && !census.settings.scale_from_unschedulable,
        capacity: shape.capacity,
        allocatable: shape.allocatable,
        volume_limits: shape.volume_limits,
        condition: NodeCondition::Ready,
        ..Node::default()
    };
    let mut per_node_labels = shape.per_node_labels;
    per_node_labels.retain(|key| !definition.labels.contains_key(key));
    per_node_labels.insert(HOSTNAME_LABEL.to_owned());
    overlay(&mut node, definition, census.settings);
    node.labels.extend(per_node_labels.iter().map(|key| (key.clone(), node.name.clone())));
    let pods = daemons.on_new_node(&node, &evidence.current, shape.static_pods);
    let (expendable, residents) =
        pods.into_iter().partition(|pod| pod.shape.priority < census.settings.expendable_pods_priority_cutoff);
    Ok(Template {
        node,
        per_node_labels,
        residents,
        expendable,
        zones: zones(members, definition),
        remembered_taints,
        is_declared: source == Source::Definition,
    })
}

/// The last real node, unless the definition has changed since.
fn remembered(view: &GroupView, census: &Census) -> Option<SeenNode> {
    let definition = &view.group.definition;
    let mut seen = view.state.last_node.clone()?;
    let is_overruled = if seen.taints_are_shared { definition.taints.is_some() } else { definition.has_size() };
    if is_overruled {
        seen.taints.clear();
    }
    let is_current = definition.has_made(&seen) && census.now - seen.seen < census.settings.node_info_cache_expire_time;
    is_current.then_some(seen)
}

/// Brings the shape of outdated nodes in line with the definition. Where it is silent, the guess is the one
/// that the first new node corrects: their labels stay, and their taints go.
fn updated(mut shape: SeenNode, definition: &NodeTemplateSpec) -> SeenNode {
    shape.taints.clear();
    if !definition.has_size() || is_same_machine(&shape.capacity, &definition.capacity) {
        return shape;
    }
    let mut reserved = Resources { pods: 0, extended: Default::default(), ..shape.capacity.clone() };
    reserved.subtract(&shape.allocatable);
    reserved.raise_to(&definition.reserved);
    shape.capacity.extended.clear();
    for (name, amount) in definition.capacity.iter() {
        shape.capacity.set(name, amount);
    }
    shape.allocatable = shape.capacity.clone();
    shape.allocatable.subtract(&reserved);
    shape.labels.retain(|key, _| !key.ends_with("/instance-type") && !key.ends_with("/accelerator"));
    let guessed = definition.guessed_labels.get_key_value(INSTANCE_TYPE_LABEL);
    shape.labels.extend(guessed.map(|(key, value)| (key.clone(), value.clone())));
    shape
}

/// Whether a node's capacity is what a machine type of the stated capacity gives.
pub(crate) fn is_same_machine(one: &Resources, other: &Resources) -> bool {
    let gpus = |resources: &Resources| resources.gpu().map(|(_, count)| count);
    one.milli_cpu == other.milli_cpu
        && one.memory.abs_diff(other.memory) as f64 <= one.memory.max(other.memory) as f64 * MEMORY_OVERHEAD
        && gpus(one) == gpus(other)
}

fn declared(definition: &NodeTemplateSpec, zone_keys: &BTreeSet<&String>) -> Option<SeenNode> {
    let mut capacity = definition.has_size().then(|| definition.capacity.clone())?;
    if capacity.pods == 0 {
        capacity.pods = DEFAULT_POD_LIMIT.into();
    }
    let mut allocatable = capacity.clone();
    allocatable.subtract(&definition.reserved);
    let mut labels = definition.guessed_labels.clone();
    if let Some(zone) = definition.labels.get(ZONE_LABEL).or(definition.guessed_labels.get(ZONE_LABEL)) {
        for key in zone_keys {
            labels.entry((*key).clone()).or_insert_with(|| zone.clone());
        }
    }
    Some(SeenNode { capacity, allocatable, labels, ..SeenNode::default() })
}

/// The keys under which disk drivers repeat the zone on the cluster's nodes, and will on a new one.
fn zone_keys<'a>(census: &Census<'a>) -> BTreeSet<&'a String> {
    let mut keys = BTreeSet::new();
    for node in &census.snapshot.nodes {
        keys.extend(node.labels.keys().filter(|key| repeats_zone(key, &node.labels)));
    }
    keys
}

fn overlay(node: &mut Node, definition: &NodeTemplateSpec, settings: &Settings) {
    node.labels.extend(definition.labels.clone());
    for (stable, legacy) in LEGACY_LABELS {
        if let Some(value) = node.labels.get(stable).cloned() {
            node.labels.entry(legacy.to_owned()).or_insert(value);
        }
    }
    for taint in definition.taints.iter().flatten().filter(|taint| !is_passing(taint, settings)) {
        node.taints.retain(|other| (&other.key, other.effect) != (&taint.key, taint.effect));
        node.taints.push(taint.clone());
    }
    for (driver, limit) in &definition.volume_limits {
        node.volume_limits.entry(driver.clone()).or_insert(*limit);
    }
    if node.capacity.milli_cpu == 0 {
        node.capacity = node.allocatable.clone();
    }
}

fn zones(members: &[&NodeView], definition: &NodeTemplateSpec) -> Vec<(String, u32)> {
    let staying = members.iter().filter(|view| view.standing != NodeReadiness::Leaving);
    let occupied: Vec<&String> = staying.filter_map(|view| view.node.labels.get(ZONE_LABEL)).collect();
    let names: BTreeSet<&String> = match definition.zones.is_empty() {
        _ if definition.labels.contains_key(ZONE_LABEL) => BTreeSet::new(),
        true => occupied.iter().copied().collect(),
        false => definition.zones.iter().collect(),
    };
    let count = |zone: &String| occupied.iter().filter(|other| **other == zone).count() as u32;
    if names.len() < 2 { Vec::new() } else { names.into_iter().map(|zone| (zone.clone(), count(zone))).collect() }
}

impl Template {
    /// One new node, with a name of its own.
    pub fn instantiate(&self, serial: usize, zone: Option<&str>) -> Node {
        let mut node = self.node.clone();
        node.name = format!("{} #{serial}", node.name);
        node.labels.extend(self.per_node_labels.iter().map(|key| (key.clone(), node.name.clone())));
        if let Some(zone) = zone {
            let keys = self.node.labels.keys().filter(|key| repeats_zone(key, &self.node.labels));
            for key in keys.map(String::as_str).chain([ZONE_LABEL]) {
                node.labels.insert(key.to_owned(), zone.to_owned());
            }
        }
        node
    }

    /// What is left for workloads.
    pub fn free(&self) -> Resources {
        let mut free = self.node.allocatable.clone();
        self.residents.iter().for_each(|pod| free.subtract(&pod.shape.requests));
        free.pods = (free.pods - self.residents.len() as i64).max(0);
        free
    }
}
