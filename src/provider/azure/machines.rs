//! Matches VMs to Nodes, and judges what state each is in.

use rustc_hash::{FxHashMap, FxHashSet};

use super::config::Place;
use super::discovery::Backing;
use super::labels;
use super::objects::{ScaleSet, Vm};
use super::read::Reading;
use crate::model::{
    CloudError, Instance, InstancePhase, Joined, Node, NodeCondition, Span, Timestamp,
};

/// Only a VM younger than this can be known never to have joined. An older one may have been a node
/// for months, of this cluster or another, while Azure still shows the failure from its first hour.
const CREATION: Span = Span::minutes(60);
/// The node controller adds this taint when a kubelet stops reporting.
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
/// A Node that has been unreachable for this long is no sign that its VM exists.
const STALE_AFTER: Span = Span::minutes(15);
/// The beginnings of the codes that leave a VM running, but not set up as a node.
const SETUP_FAILURES: [&str; 2] = ["vmextensionprovisioning", "osprovisioning"];

pub(super) struct NodeIndex<'a> {
    by_vm: FxHashMap<String, Vec<&'a Node>>,
    /// Nodes that the cloud controller has not given a provider ID yet.
    by_name: FxHashMap<String, Vec<&'a Node>>,
}

/// A provider ID or resource ID in the one spelling that they are compared in.
pub(super) fn id_key(id: &str) -> String {
    let id = id.to_lowercase();
    id.strip_prefix("azure:").unwrap_or(&id).trim_matches('/').to_owned()
}

/// No more of a node than the provider reads.
pub(super) fn link_of(node: &Node) -> Node {
    let label = |key: &str| Some((key.to_owned(), node.labels.get(key)?.clone()));
    Node {
        name: node.name.clone(),
        provider_id: node.provider_id.clone(),
        created: node.created,
        condition: node.condition,
        kubelet_version: node.kubelet_version.clone(),
        labels: [labels::AGENT_POOL, labels::NODE_IMAGE, labels::UPGRADE_STATUS]
            .into_iter()
            .filter_map(label)
            .collect(),
        taints: node.taints.iter().filter(|taint| taint.key == UNREACHABLE).cloned().collect(),
        state: node.state.clone(),
        ..Node::default()
    }
}

impl<'a> NodeIndex<'a> {
    pub fn new(nodes: &'a [Node]) -> Self {
        let mut index = Self { by_vm: FxHashMap::default(), by_name: FxHashMap::default() };
        for node in nodes {
            match node.provider_id.as_deref().filter(|id| !id.is_empty()) {
                Some(id) => index.by_vm.entry(id_key(id)),
                None => index.by_name.entry(node.name.to_lowercase()),
            }
            .or_default()
            .push(node);
        }
        index
    }

    /// More than one is a fault.
    pub fn claimants(&self, vm: &Vm) -> &[&'a Node] {
        let by_name = || self.by_name.get(&vm.properties.os_profile.computer_name.to_lowercase());
        self.by_vm.get(&id_key(&vm.id)).or_else(by_name).map_or(&[], Vec::as_slice)
    }

    pub fn node(&self, vm: &Vm) -> Option<&'a Node> {
        self.claimants(vm).iter().copied().max_by_key(|node| node.created)
    }

    pub fn has_node_in(&self, place: &Place) -> bool {
        let prefix = format!(
            "subscriptions/{}/resourcegroups/{}/",
            place.subscription, place.resource_group
        )
        .to_lowercase();
        self.by_vm.keys().any(|id| id.starts_with(&prefix))
    }

    pub fn is_ready(&self, vm: &Vm) -> bool {
        self.node(vm).is_some_and(|node| node.condition == NodeCondition::Ready)
    }

    /// The group's Nodes whose VMs the list lacks, apart from those that we had deleted and those
    /// that are stale.
    pub fn unlisted(&self, reading: &Reading, place: &Place, now: Timestamp) -> Vec<&'a Node> {
        let Place { subscription, resource_group, .. } = place;
        let compute = id_key(&format!(
            "subscriptions/{subscription}/resourceGroups/{resource_group}/providers/Microsoft.Compute/virtualMachines"
        ));
        let prefix = match reading.source.backing.set() {
            Some(set) if set.is_flexible() => format!("{compute}/{}_", set.name.to_lowercase()),
            Some(set) => format!("{}/virtualmachines/", id_key(&set.id)),
            None => format!("{compute}/"),
        };
        let is_member = |node: &Node| match &reading.source.backing {
            Backing::VmPool(pool, _) => node.labels.get(labels::AGENT_POOL) == Some(&pool.name),
            Backing::Set(_) | Backing::SetPool(..) => true,
        };
        let sizes = reading.sizes.iter().flat_map(|size| &size.ids).cloned();
        let listed: FxHashSet<String> =
            reading.vms.iter().map(|vm| id_key(&vm.id)).chain(sizes).collect();
        let is_flexible = reading.source.backing.set().is_some_and(ScaleSet::is_flexible);
        // A Flexible set names its VMs SET_SUFFIX, so `gpu_big_1a2b` belongs to `gpu_big` and not
        // to `gpu`.
        let has_own_name = |id: &str| {
            id.strip_prefix(&prefix).is_some_and(|suffix| !(is_flexible && suffix.contains('_')))
        };
        let claims = self.by_vm.iter().filter(|(id, _)| has_own_name(id) && !listed.contains(*id));
        let mut nodes: Vec<&Node> = claims.flat_map(|(_, nodes)| nodes).copied().collect();
        nodes.retain(|node| is_member(node) && !node.is_handed_over() && !is_stale(node, now));
        nodes.sort_by_key(|node| &node.name);
        nodes
    }

    /// Whether the VM has a Node, or is on record as having had one.
    pub fn has_joined(&self, vm: &Vm, reading: &Reading) -> bool {
        self.node(vm).is_some() || reading.joined.contains(&vm.name)
    }

    /// How many VMs Azure marks as failed that are not known to have had a Node.
    pub fn failed_unregistered_count(&self, reading: &Reading) -> u32 {
        let failed = reading.vms.iter().filter(|vm| vm.has_failed());
        failed.filter(|vm| !self.has_joined(vm, reading)).count() as u32
    }

    pub fn instance(&self, vm: &Vm, reading: &Reading, now: Timestamp) -> Instance {
        let (node, created) = (self.node(vm), vm.properties.time_created.0);
        let has_joined = self.has_joined(vm, reading);
        let is_new = created.is_some_and(|created| now - created < CREATION);
        let failed_when_new = is_new && vm.has_failed();
        let error = reading.error_of(vm, has_joined);
        let phase = phase(vm, error.as_ref(), self.is_ready(vm), failed_when_new && !has_joined);
        let joined = match phase {
            _ if has_joined => Joined::Yes,
            InstancePhase::Failed { .. } if failed_when_new => Joined::Never,
            // It has run, so its disks may hold a node's data.
            InstancePhase::Failed { .. } => Joined::Yes,
            _ if vm.properties.provisioning_state.is("Creating")
                && (is_new || created.is_none()) =>
            {
                Joined::Never
            }
            _ => Joined::Unknown,
        };
        let may_still_join = node.is_none() && phase == InstancePhase::Live;
        let computer_name = &vm.properties.os_profile.computer_name;
        Instance {
            id: vm.name.clone(),
            node_name: (node.is_none() && !computer_name.is_empty())
                .then(|| computer_name.to_lowercase()),
            node: node.map(|node| node.name.clone()),
            created,
            phase,
            joined,
            provisioning_error: if may_still_join { error } else { None },
            ..Instance::default()
        }
    }
}

/// `Failed` describes only the last operation, so the power state decides, unless the VM was never
/// set up.
fn phase(
    vm: &Vm,
    error: Option<&CloudError>,
    has_ready_node: bool,
    never_served: bool,
) -> InstancePhase {
    let state = &vm.properties.provisioning_state;
    if vm.is_deleting() {
        return InstancePhase::Deleting;
    }
    let Some(view) = vm.properties.instance_view.as_ref() else { return InstancePhase::Live };
    if state.is_busy() {
        return InstancePhase::Live;
    }
    let power = view.status("PowerState").map(|(power, _)| power.to_lowercase());
    let is_off = match power.as_deref() {
        Some(power) => ["stopped", "deallocated"].contains(&power),
        // A VM that was never allocated has no power state.
        None => state.is("Failed") && !has_ready_node,
    };
    let code = error.map(|error| error.code.to_lowercase()).unwrap_or_default();
    let is_not_set_up = never_served && SETUP_FAILURES.iter().any(|start| code.starts_with(start));
    if !is_off && !is_not_set_up {
        return InstancePhase::Live;
    }
    let (code, message) = match error {
        Some(error) => (error.code.as_str(), error.message.as_str()),
        None if state.is("Failed") => ("ProvisioningFailed", "see Azure's activity log"),
        None if power.as_deref() == Some("stopped") => ("Stopped", "the VM was stopped"),
        None => ("Deallocated", "the VM was evicted or deallocated"),
    };
    InstancePhase::Failed { code: code.to_owned(), message: message.to_owned() }
}

fn is_stale(node: &Node, now: Timestamp) -> bool {
    let unreachable = node.taints.iter().filter(|taint| taint.key == UNREACHABLE);
    let since = unreachable.filter_map(|taint| taint.time_added).max();
    node.condition != NodeCondition::Ready && since.is_some_and(|since| now - since >= STALE_AFTER)
}
