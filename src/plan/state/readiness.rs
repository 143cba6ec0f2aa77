//! When a node counts as ready, and what a young one may still be waiting for.

use super::template::declared_devices;
use super::{ByNode, ClusterState, GroupStatus, StateNode};
use crate::model::{
    DevicePool, InstancePhase, Node, NodeCondition, NodeTemplateSpec, Pod, PoolFault, Problem,
    Reason, Resources, Role, Span, StartupGap, Timestamp, Workloads, is_accelerator,
};
use crate::plan::NodeReadiness;
use crate::settings::Settings;

/// Drivers and controllers add labels and resources for this long after a node has joined.
pub const EQUIPPED_WITHIN: Span = Span::minutes(5);

/// A driver's fault is usually the same on all its nodes.
const MOST_POOLS_REPORTED: usize = 5;

const STARTUP_PREFIXES: [&str; 2] = [
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
];
const BUILT_IN_STARTUP_TAINTS: [&str; 2] =
    ["node.cluster.x-k8s.io/uninitialized", "node.cloudprovider.kubernetes.io/uninitialized"];

/// Ready by its conditions, and without a start-up taint.
pub fn is_ready(node: &Node, settings: &Settings) -> bool {
    node.condition == NodeCondition::Ready
        && !node.taints.iter().any(|taint| is_startup_taint(&taint.key, settings))
}

pub fn is_startup_taint(key: &str, settings: &Settings) -> bool {
    let mut prefixes = STARTUP_PREFIXES
        .into_iter()
        .chain(settings.startup_taint_prefix.iter().map(String::as_str));
    prefixes.any(|prefix| key.starts_with(prefix))
        || BUILT_IN_STARTUP_TAINTS.contains(&key)
        || settings.startup_taint.iter().chain(&settings.ignore_taint).any(|named| named == key)
}

pub fn is_idle(pods: &[&Pod]) -> bool {
    pods.iter().all(|pod| pod.shape.role != Role::Workload)
}

/// Refines the readiness of each group's nodes by their age and by what the provider says of their
/// machines.
pub(super) fn classify(state: &mut ClusterState) {
    for group in &state.groups {
        classify_members(group, &mut state.nodes, &state.snapshot.workloads, state.now);
    }
    let Some(devices) = &state.snapshot.workloads.devices else { return };
    let pools = devices.local_pools.values().flatten().chain(&devices.network_pools);
    state.problems.extend(pools.filter_map(invalid_pool).take(MOST_POOLS_REPORTED));
}

fn invalid_pool(DevicePool { driver, name, fault, .. }: &DevicePool) -> Option<Problem> {
    let fault = fault.as_ref().filter(|fault| matches!(fault, PoolFault::Invalid(_)))?;
    let message = format!("the pool {driver}/{name} {fault}; its devices count as unusable");
    Some(Problem::cluster(Reason::Device, message))
}

fn classify_members<'a>(
    group: &GroupStatus<'a>,
    nodes: &mut ByNode<StateNode<'a>>,
    workloads: &'a Workloads,
    now: Timestamp,
) {
    let is_young = |node: &Node| now - node.created < group.settings.startup_time;
    let spec = &group.group.template_spec;
    let members = group.members.iter().map(|id| &nodes[*id]);
    let current = members.filter(|node| node.is_ready() && !node.is_outdated());
    let oldest = current.map(|node| node.node).min_by_key(|node| node.created);
    let remembered =
        group.stored.state.template_cache.last_node().filter(|seen| spec.has_made(seen));
    let offered = [oldest.map(|node| &node.allocatable), remembered.map(|seen| &seen.allocatable)];
    let mut drivers: Vec<&str> = Vec::new();
    if workloads.devices.is_some() {
        let published = oldest.iter().flat_map(|node| workloads.pools_of(&node.name));
        drivers.extend(published.filter(|pool| pool.is_usable()).map(|pool| pool.driver.as_str()));
        drivers.extend(remembered.iter().flat_map(|it| &it.devices).map(|it| it.driver.as_str()));
        drivers.extend(declared_devices(group).map(|devices| devices.driver()));
    }
    let started = StartedNode {
        spec,
        workloads,
        drivers,
        peer: oldest.filter(|node| !is_young(node)),
        offered: offered.into_iter().flatten().collect(),
    };
    for &id in &group.members {
        let node = &mut nodes[id];
        if node.is_ready() && is_young(node.node) && !node.is_outdated() {
            node.startup_gap = started.startup_gap(node.node, &node.pods);
        }
        node.readiness = match (node.instance.map(|instance| &instance.phase), node.readiness) {
            (Some(InstancePhase::Deleting), _) | (_, NodeReadiness::Leaving) => {
                NodeReadiness::Leaving
            }
            (Some(InstancePhase::Failed { .. }), _) => NodeReadiness::Unready,
            (_, NodeReadiness::Unready) if is_young(node.node) => NodeReadiness::Starting,
            (_, NodeReadiness::Ready) if node.startup_gap.is_some() => NodeReadiness::Starting,
            (_, readiness) => readiness,
        };
    }
}

/// What a group's nodes are like once they have started.
struct StartedNode<'a> {
    spec: &'a NodeTemplateSpec,
    /// The group's oldest ready node, if it is past its start-up time.
    peer: Option<&'a Node>,
    /// What its oldest ready node and its remembered node offer.
    offered: Vec<&'a Resources>,
    workloads: &'a Workloads,
    /// Those that publish devices on its nodes.
    drivers: Vec<&'a str>,
}

impl StartedNode<'_> {
    /// What a young, ready node still lacks.
    fn startup_gap(&self, node: &Node, pods: &[&Pod]) -> Option<StartupGap> {
        // A node that is at work must not pass for an empty one that is on its way.
        let is_idle = is_idle(pods);
        if let Some(resource) = self.missing_resource(node, is_idle) {
            return Some(StartupGap::Resource(resource.to_owned()));
        }
        let pools = || self.workloads.pools_of(&node.name).iter().filter(|pool| pool.is_usable());
        let mut awaited = self.drivers.iter().filter(|driver| is_idle || is_accelerator(driver));
        if let Some(driver) = awaited.find(|driver| !pools().any(|pool| pool.driver == **driver)) {
            return Some(StartupGap::Devices { driver: (*driver).to_owned() });
        }
        // With dynamic resource allocation, the label comes without any resource.
        let expects_gpu = self
            .peer
            .is_none_or(|peer| peer.gpu_type().is_none() || peer.allocatable.gpu().is_some());
        if let Some(model) = node.gpu_type()
            && expects_gpu
            && is_idle
            && node.allocatable.gpu().is_none()
            && !pools().any(|pool| is_accelerator(&pool.driver))
        {
            return Some(StartupGap::Gpu { model: model.to_owned() });
        }
        if !is_idle {
            return None;
        }
        if node.cordoned && node.removal().is_none() {
            return Some(StartupGap::Cordoned);
        }
        let is_lifted_later = |key: &&String| self.peer.is_none_or(|peer| !peer.has_taint(key));
        let taint = self
            .spec
            .startup_taints
            .iter()
            .filter(is_lifted_later)
            .find(|key| node.has_taint(key))?;
        Some(StartupGap::Taint(taint.clone()))
    }

    /// A device plug-in advertises its resource minutes after the node turns ready.
    fn missing_resource(&self, node: &Node, is_idle: bool) -> Option<&str> {
        let mut expected: Vec<&str> =
            self.spec.capacity.extended.keys().map(String::as_str).collect();
        for offered in &self.offered {
            expected.extend(offered.gpu().map(|(name, _)| name));
            // Other devices may belong to one node alone.
            if is_idle {
                expected.extend(offered.extended.keys().map(String::as_str));
            }
        }
        // A node may offer its GPUs under another name than expected, such as in partitions.
        let has_gpu = node.allocatable.gpu().is_some();
        let is_gpu = |name: &str| {
            let mut known = self.offered.iter().copied().chain([&self.spec.capacity]);
            known.any(|resources| resources.gpus().any(|(gpu, _)| gpu == name))
        };
        expected
            .into_iter()
            .find(|name| node.allocatable.get(name) == 0 && !(has_gpu && !is_idle && is_gpu(name)))
    }
}
