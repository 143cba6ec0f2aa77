//! The shape that some nodes of a group have in common.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use super::devices;
use super::vote::most_common;
use crate::model::{
    ARCH_LABEL, CANDIDATE_TAINT, CLOSED_TAINT, DELETION_TAINT, HOSTNAME_LABEL, Labels, Node,
    NodeTemplateSpec, OS_LABEL, Resources, Role, SeenNode, Taint, Timestamp, Workloads, ZONE_LABEL,
    is_zone_or_region,
};
use crate::plan::state::local_storage::{is_named_after_node, required_labels};
use crate::plan::state::readiness::{EQUIPPED_WITHIN, is_idle, is_startup_taint};
use crate::plan::state::{ClusterState, StateNode};
use crate::settings::Settings;

/// Taints about the state of one node rather than about its group.
const TRANSIENT_TAINTS: [&str; 15] = [
    CLOSED_TAINT,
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
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.cluster.x-k8s.io/outdated-revision",
    "cloud.google.com/impending-node-termination",
    "NodeWithImpairedVolumes",
];
const STATUS_PREFIX: &str = "status-taint.cluster-autoscaler.kubernetes.io/";

/// Only the newest nodes vote on sizes and pods, so that a change shows soon.
const RECENT: usize = 5;
/// A wrong taint would stop the group from growing, so it takes this many to outvote one node
/// without it.
const TAINT_QUORUM: usize = 3;

pub struct Sample<'v, 'a> {
    /// Newest first, cordoned ones last.
    nodes: Vec<&'v StateNode<'a>>,
    spec: &'a NodeTemplateSpec,
    pub workloads: &'a Workloads,
    settings: &'a Settings,
    now: Timestamp,
}

impl<'v, 'a> Sample<'v, 'a> {
    pub fn of(
        nodes: impl Iterator<Item = &'v StateNode<'a>>,
        spec: &'a NodeTemplateSpec,
        state: &ClusterState<'a>,
    ) -> Self {
        let mut nodes: Vec<&StateNode> =
            nodes.filter(|member| member.node.allocatable.milli_cpu > 0).collect();
        nodes.sort_by_key(|member| (!member.node.cordoned, member.node.created));
        nodes.reverse();
        Self {
            nodes,
            spec,
            workloads: &state.snapshot.workloads,
            settings: state.settings,
            now: state.now,
        }
    }

    pub fn recent(&self) -> &[&'v StateNode<'a>] {
        &self.nodes[..self.nodes.len().min(RECENT)]
    }

    /// Compares the nodes that have something with those that lack it. One that has only just
    /// joined may yet get it, and does not count against it.
    pub fn compare(&self, among: &[&StateNode], has: impl Fn(&StateNode) -> bool) -> Ordering {
        let having = among.iter().filter(|member| has(member)).count();
        let lacking =
            among.iter().filter(|member| !self.is_new(member.node) && !has(member)).count();
        having.cmp(&lacking)
    }

    /// `expected` is what a new node was thought to look like before. It breaks ties.
    pub fn observe(&self, expected: Option<&SeenNode>) -> Option<SeenNode> {
        let recent = self.recent();
        let size = |member: &&StateNode| {
            let Resources { milli_cpu, memory, pods, .. } = member.node.allocatable;
            (milli_cpu, memory >> 30, pods)
        };
        let typical = recent[most_common(recent.iter().map(size))?].node;
        let (capacity, allocatable) = self.resources(typical);
        let (labels, per_node_labels) = self.labels(typical, expected);
        let static_pods = |member: &StateNode| -> Vec<Resources> {
            let pods = member.pods.iter().filter(|pod| pod.shape.role == Role::Mirror);
            pods.map(|pod| pod.shape.requests.clone()).collect()
        };
        Some(SeenNode {
            definition: self.spec.digest.clone(),
            seen: self.now,
            capacity,
            allocatable,
            labels,
            per_node_labels,
            taints: self.taints(expected),
            taints_are_shared: false,
            volume_limits: self.volume_limits(),
            devices: devices::observe(self, expected),
            static_pods: static_pods(
                recent[most_common(recent.iter().map(|member| static_pods(member)))?],
            ),
        })
    }

    /// The taints that several nodes have or had.
    pub fn shared_taints(&self, remembered: Option<&SeenNode>) -> Vec<Taint> {
        let mut shared: Vec<Taint> = Vec::new();
        // A shared taint is missing from one node at most, so it is on one of any two.
        for taint in self.nodes.iter().take(2).flat_map(|member| &member.node.taints) {
            let having =
                self.nodes.iter().filter(|member| member.node.has_taint(&taint.key)).count();
            let was_shared = remembered.is_some_and(|seen| {
                seen.taints_are_shared && seen.taints.iter().any(|known| known.key == taint.key)
            });
            let is_credible = self
                .nodes
                .iter()
                .any(|member| member.node.has_taint(&taint.key) && self.is_in_service(member));
            let is_shared = match self.nodes.len() - having {
                0 => (having > 1 && is_credible) || was_shared,
                1 => having >= TAINT_QUORUM && is_credible,
                _ => false,
            };
            let is_listed =
                shared.iter().any(|known| (&known.key, known.effect) == (&taint.key, taint.effect));
            if is_shared && !is_listed && self.is_lasting(taint) {
                shared.push(taint.clone());
            }
        }
        shared
    }

    /// A lone node's taints count where nothing better is known, unless it may still be starting.
    fn taints(&self, expected: Option<&SeenNode>) -> Vec<Taint> {
        if let [only] = self.nodes.as_slice()
            && self.spec.taints.is_none()
            && self.is_in_service(only)
        {
            return only
                .node
                .taints
                .iter()
                .filter(|taint| self.is_lasting(taint))
                .cloned()
                .collect();
        }
        self.shared_taints(expected)
    }

    /// Nothing may ever lift a start-up taint of the spec. The nodes show whether something does.
    fn is_lasting(&self, taint: &Taint) -> bool {
        let is_never_lifted = || self.nodes.iter().any(|member| !self.is_new(member.node));
        !is_transient(taint, self.settings)
            && (!self.spec.startup_taints.contains(&taint.key) || is_never_lifted())
    }

    fn labels(&self, typical: &Node, expected: Option<&SeenNode>) -> (Labels, BTreeSet<String>) {
        let mut holders: BTreeMap<&String, Vec<(&Node, &String)>> = BTreeMap::new();
        for member in &self.nodes {
            for (key, value) in member.node.labels.iter().filter(|(key, _)| *key != HOSTNAME_LABEL)
            {
                holders.entry(key).or_default().push((member.node, value));
            }
        }
        let settled = self.nodes.iter().filter(|member| !self.is_new(member.node)).count();
        let (mut labels, mut per_node) = (Labels::new(), BTreeSet::new());
        if settled == 0
            && let Some(expected) = expected
        {
            labels.clone_from(&expected.labels);
            per_node.clone_from(&expected.per_node_labels);
        }
        let mut zone_keys: Vec<String> =
            labels.keys().filter(|key| repeats_zone(key, &labels)).cloned().collect();
        for (key, holders) in holders {
            let lacking = settled - holders.iter().filter(|(node, _)| !self.is_new(node)).count();
            let is_zone = repeats_zone(key, &holders[0].0.labels);
            let was_expected = expected.is_some_and(|seen| {
                seen.labels.contains_key(key) || seen.per_node_labels.contains(key)
            });
            if holders.len() < lacking || (holders.len() == lacking && !is_zone && !was_expected) {
                continue;
            }
            if self.differs_on_every_node(key, &holders) {
                per_node.insert(key.clone());
                continue;
            }
            // These must agree with each other and with the size, so they come from one node.
            let own = if describes_machine(key) { typical.labels.get(key) } else { None };
            let common =
                || holders[most_common(holders.iter().map(|(_, value)| value)).unwrap_or(0)].1;
            labels.insert(key.clone(), own.unwrap_or_else(common).clone());
            zone_keys.extend(is_zone.then(|| key.clone()));
        }
        if let Some(zone) = labels.get(ZONE_LABEL).cloned() {
            labels.extend(zone_keys.into_iter().map(|key| (key, zone.clone())));
        }
        labels.retain(|key, _| !per_node.contains(key));
        (labels, per_node)
    }

    /// The capacity and the allocatable resources.
    fn resources(&self, typical: &Node) -> (Resources, Resources) {
        let without_devices =
            |resources: &Resources| Resources { extended: BTreeMap::new(), ..resources.clone() };
        let mut capacity = without_devices(&typical.capacity);
        let mut allocatable = without_devices(&typical.allocatable);
        let recent = self.recent();
        let names: BTreeSet<&String> =
            recent.iter().flat_map(|member| member.node.allocatable.extended.keys()).collect();
        for name in names {
            let amount = |member: &StateNode| member.node.allocatable.get(name);
            let holders: Vec<&StateNode> =
                recent.iter().copied().filter(|member| amount(member) > 0).collect();
            let belongs = match self.compare(recent, |member| amount(member) > 0) {
                Ordering::Equal => typical.allocatable.get(name) > 0,
                order => order.is_gt(),
            };
            if belongs
                && let Some(position) = most_common(holders.iter().map(|member| amount(member)))
            {
                capacity.set(name, holders[position].node.capacity.get(name));
                allocatable.set(name, amount(holders[position]));
            }
        }
        // A driver that has failed on some nodes says nothing of the next.
        let peers = self.nodes.iter().filter_map(|member| member.node.allocatable.gpu());
        if allocatable.gpu().is_none()
            && let Some((gpu, count)) = peers.chain(self.spec.capacity.gpu()).next()
        {
            capacity.set(gpu, count);
            allocatable.set(gpu, count);
        }
        (capacity, allocatable)
    }

    /// A driver registers late, so any node that has its limit tells of it.
    fn volume_limits(&self) -> BTreeMap<String, u32> {
        let mut by_driver: BTreeMap<&String, Vec<u32>> = BTreeMap::new();
        for (driver, limit) in self.nodes.iter().flat_map(|member| &member.node.volume_limits) {
            by_driver.entry(driver).or_default().push(*limit);
        }
        let common = |(driver, limits): (&String, Vec<u32>)| {
            Some((driver.clone(), limits[most_common(&limits)?]))
        };
        by_driver.into_iter().filter_map(common).collect()
    }

    /// Two nodes may differ in any label, so with two it takes another sign that the label stands
    /// for a node.
    fn differs_on_every_node(&self, key: &str, holders: &[(&Node, &String)]) -> bool {
        if holders.iter().all(|(node, value)| node.is_called(value)) {
            return true;
        }
        let mut values = BTreeSet::new();
        if holders.len() < 2
            || describes_machine(key)
            || !holders.iter().all(|(_, value)| values.insert(value))
        {
            return false;
        }
        let ties_a_volume = || {
            self.workloads
                .storage
                .volumes
                .values()
                .flat_map(required_labels)
                .any(|(known, _)| known == key)
        };
        holders.len() > 2 || is_named_after_node(key) || ties_a_volume()
    }

    /// A taint on a node that is starting or being serviced says nothing of its group.
    fn is_in_service(&self, member: &StateNode) -> bool {
        let may_be_starting = self.is_new(member.node) && is_idle(&member.pods);
        !member.node.has_foreign_cordon() && !may_be_starting
    }

    pub fn is_new(&self, node: &Node) -> bool {
        self.now - node.created < EQUIPPED_WITHIN
    }
}

/// Labels that may well differ between a few nodes, and still take only a few values.
fn describes_machine(key: &str) -> bool {
    is_zone_or_region(key)
        || key.ends_with("/instance-type")
        || key.ends_with(ARCH_LABEL)
        || key.ends_with(OS_LABEL)
}

/// Disk drivers repeat the zone under keys of their own.
pub fn repeats_zone(key: &str, labels: &Labels) -> bool {
    key.ends_with("/zone")
        && labels.get(ZONE_LABEL).is_some_and(|zone| labels.get(key) == Some(zone))
}

pub fn is_transient(taint: &Taint, settings: &Settings) -> bool {
    TRANSIENT_TAINTS.contains(&taint.key.as_str())
        || taint.key.starts_with(STATUS_PREFIX)
        || settings.status_taint.contains(&taint.key)
        || is_startup_taint(&taint.key, settings)
}
