//! What a new node of each group would look like, and what would already run on it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Standing;
use super::census::{Census, GroupView, NodeView};
use super::readiness::is_startup_taint;
use crate::fit;
use crate::model::{
    CANDIDATE_TAINT, DEFAULT_POD_LIMIT, DELETION_TAINT, Definition, HOSTNAME_LABEL, LEGACY_LABELS, Node, NodeCondition,
    Pod, PodShape, Reason, Resources, Role, SeenNode, Taint, Why, ZONE_LABEL,
};
use crate::settings::Settings;

/// Taints about the state of one node rather than about its group.
const PASSING_TAINTS: [&str; 16] = [
    DELETION_TAINT,
    CANDIDATE_TAINT,
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/unschedulable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/out-of-service",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.cluster.x-k8s.io/uninitialized",
    "node.cluster.x-k8s.io/outdated-revision",
    "cloud.google.com/impending-node-termination",
    "NodeWithImpairedVolumes",
];
const STATUS_PREFIX: &str = "status-taint.cluster-autoscaler.kubernetes.io/";

pub(super) struct Template {
    pub node: Node,
    /// DaemonSet and static pods.
    pub residents: Vec<Pod>,
    /// The zones that a new node may land in, each with the group's nodes there. Empty if only one.
    pub zones: Vec<(String, u32)>,
}

pub(super) type Templates = Vec<Result<Template, Why>>;

pub(super) fn for_each_group(census: &mut Census) -> Templates {
    let mut templates = Vec::new();
    for g in 0..census.groups.len() {
        let members: Vec<&NodeView> = census.groups[g].members.iter().map(|i| &census.nodes[*i]).collect();
        let ready: Vec<&NodeView> = members.iter().copied().filter(|view| view.standing == Standing::Ready).collect();
        let seen = observe(&ready, &census.groups[g].group.definition, census);
        templates.push(build(&census.groups[g], &members, &ready, seen.clone(), census));
        census.groups[g].last_node = seen;
    }
    templates
}

fn build(
    view: &GroupView,
    members: &[&NodeView],
    ready: &[&NodeView],
    seen: Option<SeenNode>,
    census: &Census,
) -> Result<Template, Why> {
    let definition = &view.group.definition;
    let (shape, cordoned) = match seen.or_else(|| remembered(view, census)).or_else(|| declared(definition, census)) {
        Some(shape) => (shape, false),
        None => {
            let no_shape = || {
                Why::new(
                    Reason::NoNodeShape,
                    format!("it has no ready node to copy, and its node size is unknown; {}", definition.remedy),
                )
            };
            let all_cordoned = members.iter().all(|view| view.node.cordoned && !view.is_draining());
            (
                observe(members, definition, census).ok_or_else(no_shape)?,
                all_cordoned && !census.settings.scale_from_unschedulable,
            )
        }
    };
    let mut node = Node {
        name: format!("new node of {}", view.id()),
        labels: shape.labels,
        taints: shape.taints,
        cordoned,
        capacity: shape.capacity,
        allocatable: shape.allocatable,
        volume_limits: shape.volume_limits,
        condition: NodeCondition::Ready,
        ..Node::default()
    };
    overlay(&mut node, definition, census.settings);
    let residents = residents(&node, newest(ready), shape.static_pods, census);
    Ok(Template { node, residents, zones: zones(members, definition) })
}

fn newest<'v, 'a>(views: &[&'v NodeView<'a>]) -> Option<&'v NodeView<'a>> {
    views.iter().copied().max_by_key(|view| (!view.node.cordoned, view.node.created))
}

/// The newest node's shape, less the labels and taints that the others lack: those were put on by hand.
fn observe(views: &[&NodeView], definition: &Definition, census: &Census) -> Option<SeenNode> {
    let sample = newest(views).filter(|view| view.node.allocatable.milli_cpu > 0)?;
    let node = sample.node;
    let mut labels = node.labels.clone();
    labels.retain(|key, _| key != HOSTNAME_LABEL && views.iter().all(|view| view.node.labels.contains_key(key)));
    // With one node to go by, a definition that lists its taints is the better witness.
    let trusts_taints = views.len() > 1 || definition.taints.is_none();
    let is_common = |taint: &&Taint| views.iter().all(|view| view.node.has_taint(&taint.key));
    let taints =
        node.taints.iter().filter(is_common).filter(|taint| trusts_taints && !is_passing(taint, census.settings));
    // A driver that has failed on one node says nothing of the next.
    let (mut capacity, mut allocatable) = (node.capacity.clone(), node.allocatable.clone());
    let peers = views.iter().filter_map(|view| view.node.allocatable.gpu());
    if let Some((gpu, count)) = peers.chain(definition.capacity.gpu()).next().filter(|_| allocatable.gpu().is_none()) {
        capacity.set(gpu, count);
        allocatable.set(gpu, count);
    }
    let static_pods = sample.pods.iter().filter(|pod| pod.shape.role == Role::Mirror);
    Some(SeenNode {
        definition: definition.digest.clone(),
        seen: census.now,
        capacity,
        allocatable,
        labels,
        taints: taints.cloned().collect(),
        volume_limits: node.volume_limits.clone(),
        static_pods: static_pods.map(|pod| pod.shape.requests.clone()).collect(),
    })
}

/// The last real node, unless the definition has changed since. Where the definition describes the
/// node, its word on taints is final: a remembered taint could keep the group at zero for ever.
fn remembered(view: &GroupView, census: &Census) -> Option<SeenNode> {
    let definition = &view.group.definition;
    let mut seen = view.state.last_node.clone()?;
    if definition.has_size() {
        seen.taints.clear();
    }
    let is_current = definition.has_made(&seen) && census.now - seen.seen < census.settings.node_info_cache_expire_time;
    is_current.then_some(seen)
}

fn declared(definition: &Definition, census: &Census) -> Option<SeenNode> {
    let mut capacity = definition.has_size().then(|| definition.capacity.clone())?;
    if capacity.pods == 0 {
        capacity.pods = DEFAULT_POD_LIMIT.into();
    }
    let mut allocatable = capacity.clone();
    allocatable.subtract(&definition.reserved);
    let mut labels = definition.guessed_labels.clone();
    if let Some(zone) = definition.labels.get(ZONE_LABEL).or(definition.guessed_labels.get(ZONE_LABEL)) {
        for key in zone_keys(census) {
            labels.entry(key.clone()).or_insert_with(|| zone.clone());
        }
    }
    Some(SeenNode { capacity, allocatable, labels, ..SeenNode::default() })
}

/// The keys under which disk drivers repeat the zone on the cluster's nodes, and will on a new one.
fn zone_keys<'a>(census: &Census<'a>) -> BTreeSet<&'a String> {
    let labels = census.snapshot.nodes.iter().flat_map(|node| {
        let zone = node.labels.get(ZONE_LABEL);
        node.labels.iter().filter(move |(key, value)| key.ends_with("/zone") && zone == Some(value))
    });
    labels.map(|(key, _)| key).collect()
}

fn overlay(node: &mut Node, definition: &Definition, settings: &Settings) {
    node.labels.extend(definition.labels.clone());
    for (stable, legacy) in LEGACY_LABELS {
        if let Some(value) = node.labels.get(stable).cloned() {
            node.labels.entry(legacy.to_owned()).or_insert(value);
        }
    }
    node.labels.insert(HOSTNAME_LABEL.to_owned(), node.name.clone());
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

fn is_passing(taint: &Taint, settings: &Settings) -> bool {
    PASSING_TAINTS.contains(&taint.key.as_str())
        || taint.key.starts_with(STATUS_PREFIX)
        || settings.status_taint.contains(&taint.key)
        || is_startup_taint(&taint.key, settings)
}

/// Running DaemonSet pods are preferred to their templates: admission may have changed their requests.
fn residents(node: &Node, sample: Option<&NodeView>, static_pods: Vec<Resources>, census: &Census) -> Vec<Pod> {
    let running = sample
        .into_iter()
        .flat_map(|view| &view.pods)
        .filter(|pod| pod.shape.role == Role::Daemon && pod.stops_by.is_none());
    let running: Vec<&Pod> = running.copied().collect();
    let is_running = |template: &Pod| {
        running
            .iter()
            .any(|pod| (&pod.shape.namespace, &pod.shape.owner) == (&template.shape.namespace, &template.shape.owner))
    };
    let expected = census
        .snapshot
        .workloads
        .daemon_sets
        .iter()
        .filter(|pod| !is_running(pod) && fit::admits(node, &pod.shape.rules).is_ok());
    let daemons = running
        .iter()
        .copied()
        .chain(expected)
        .filter(|pod| pod.shape.priority >= census.settings.expendable_pods_priority_cutoff);
    let statics = static_pods.into_iter().map(|requests| Pod {
        name: "static pod".into(),
        shape: Arc::new(PodShape { role: Role::Mirror, requests, ..PodShape::default() }),
        ..Pod::default()
    });
    daemons.map(|pod| Pod { claims: Vec::new(), ..pod.clone() }).chain(statics).collect()
}

fn zones(members: &[&NodeView], definition: &Definition) -> Vec<(String, u32)> {
    let staying = members.iter().filter(|view| view.standing != Standing::Leaving);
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
    /// One new node, with a host name of its own.
    pub fn instantiate(&self, serial: usize, zone: Option<&str>) -> Node {
        let mut node = self.node.clone();
        node.name = format!("{} #{serial}", node.name);
        node.labels.insert(HOSTNAME_LABEL.to_owned(), node.name.clone());
        if let Some(zone) = zone {
            // Disk drivers repeat the zone under keys of their own.
            let own_zone = node.labels.insert(ZONE_LABEL.to_owned(), zone.to_owned());
            let repeats = node
                .labels
                .iter_mut()
                .filter(|(key, value)| key.ends_with("/zone") && own_zone.as_ref() == Some(value));
            repeats.for_each(|(_, value)| zone.clone_into(value));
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
