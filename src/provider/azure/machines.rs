//! Matches VMs to Nodes, and judges what state each is in.

use rustc_hash::{FxHashMap, FxHashSet};

use super::config::Place;
use super::discovery::Backing;
use super::labels;
use super::objects::Vm;
use super::read::Reading;
use crate::model::{CloudError, Instance, InstancePhase, Joined, Node, NodeCondition, Span, Timestamp};

/// A failure this soon after a VM was made is a failure to make it.
const CREATION: Span = Span::minutes(60);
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
        let prefix =
            format!("subscriptions/{}/resourcegroups/{}/", place.subscription, place.resource_group).to_lowercase();
        self.by_vm.keys().any(|id| id.starts_with(&prefix))
    }

    pub fn is_ready(&self, vm: &Vm) -> bool {
        self.node(vm).is_some_and(|node| node.condition == NodeCondition::Ready)
    }

    /// The group's Nodes whose VMs the list lacks, apart from those that we had deleted.
    pub fn unlisted(&self, reading: &Reading, place: &Place) -> Vec<&'a Node> {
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
        let listed: FxHashSet<String> = reading.vms.iter().map(|vm| id_key(&vm.id)).chain(sizes).collect();
        let claims = self.by_vm.iter().filter(|(id, _)| id.starts_with(&prefix) && !listed.contains(*id));
        let mut nodes: Vec<&Node> = claims.flat_map(|(_, nodes)| nodes).copied().collect();
        nodes.retain(|node| is_member(node) && !node.is_handed_over());
        nodes.sort_by_key(|node| &node.name);
        nodes
    }

    pub fn instance(&self, vm: &Vm, reading: &Reading, now: Timestamp) -> Instance {
        let (node, created) = (self.node(vm), vm.properties.time_created.0);
        let has_joined = node.is_some() || reading.joined.contains(&vm.name);
        let failed_at = vm.failure().map(|(_, status)| status.time.0.unwrap_or(now));
        let failed_when_new = created.zip(failed_at).is_some_and(|(created, failed_at)| failed_at - created < CREATION);
        let phase = phase(vm, self.is_ready(vm), failed_when_new && !has_joined);
        let joined = match phase {
            _ if has_joined => Joined::Yes,
            InstancePhase::Failed { .. } if failed_when_new => Joined::Never,
            // It has run, so its disks may hold a node's data.
            InstancePhase::Failed { .. } => Joined::Yes,
            _ if vm.properties.provisioning_state.is("Creating") => Joined::Never,
            _ => Joined::Unknown,
        };
        let may_still_join = node.is_none() && phase == InstancePhase::Live;
        let computer_name = &vm.properties.os_profile.computer_name;
        Instance {
            id: vm.name.clone(),
            node_name: (node.is_none() && !computer_name.is_empty()).then(|| computer_name.to_lowercase()),
            node: node.map(|node| node.name.clone()),
            created,
            phase,
            joined,
            provisioning_error: if may_still_join { last_error(vm) } else { None },
            ..Instance::default()
        }
    }
}

/// `Failed` describes only the last operation, so the power state decides, unless the VM was never set up.
fn phase(vm: &Vm, has_ready_node: bool, never_served: bool) -> InstancePhase {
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
    let error = last_error(vm);
    let code = error.as_ref().map(|error| error.code.to_lowercase()).unwrap_or_default();
    let is_not_set_up = never_served && SETUP_FAILURES.iter().any(|start| code.starts_with(start));
    if !is_off && !is_not_set_up {
        return InstancePhase::Live;
    }
    let (code, message) = match &error {
        Some(error) => (error.code.as_str(), error.message.as_str()),
        None if state.is("Failed") => ("ProvisioningFailed", "Azure gives no reason"),
        None if power.as_deref() == Some("stopped") => ("Stopped", "the VM was stopped"),
        None => ("Deallocated", "the VM was evicted or deallocated"),
    };
    InstancePhase::Failed { code: code.to_owned(), message: message.to_owned() }
}

fn last_error(vm: &Vm) -> Option<CloudError> {
    let (code, status) = vm.failure()?;
    let code = if code.is_empty() { "ProvisioningFailed" } else { code };
    Some(CloudError { code: code.to_owned(), message: status.message.clone() })
}
