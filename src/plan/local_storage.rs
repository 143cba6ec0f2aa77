//! Finds the nodes that storage ties down, whether or not a pod runs on them.

use rustc_hash::FxHashMap;

use super::census::NodeView;
use super::{Standing, recheck};
use crate::model::{
    Binding, Claim, Fact, HOSTNAME_LABEL, Node, Operator, Pod, Reason, Role, SAFE_TO_EVICT, Snapshot, Storage, Volume,
    Why, is_zone_or_region,
};
use crate::settings::Settings;

pub(super) struct LocalStorage<'a> {
    storage: &'a Storage,
    /// Volumes that hold data, by each label that their node affinity asks for.
    by_label: FxHashMap<(&'a str, &'a str), Vec<&'a str>>,
    /// By node: a pod whose volume is being made there, and the claim.
    provisioning: FxHashMap<&'a str, (&'a Pod, &'a str)>,
}

impl<'a> LocalStorage<'a> {
    pub fn index(snapshot: &'a Snapshot, settings: &Settings) -> Self {
        let storage = &snapshot.workloads.storage;
        let mut index = Self { storage, by_label: FxHashMap::default(), provisioning: FxHashMap::default() };
        for pod in snapshot.workloads.pods.iter().filter(|pod| pod.node().is_none()) {
            for name in &pod.claims {
                if let Some(claim) = storage.claim(&pod.shape.namespace, name)
                    && claim.binding == Binding::Unbound
                    && let Some(node) = &claim.selected_node
                {
                    index.provisioning.insert(node, (pod, name));
                }
            }
        }
        if settings.skip_nodes_with_local_storage {
            for (name, volume) in &storage.volumes {
                index.add(name, volume);
            }
        }
        index
    }

    fn add(&mut self, name: &'a str, volume: &'a Volume) {
        // A released volume still has its data.
        let holds_data = volume.claim.is_some() && !volume.available;
        if !holds_data || volume.safe_to_evict || self.claim_of(volume).is_some_and(|claim| claim.safe_to_evict) {
            return;
        }
        let terms = volume.node_affinity.iter().flat_map(|affinity| &affinity.0);
        for requirement in terms.flat_map(|term| term.labels.0.iter().chain(&term.name)) {
            if requirement.operator == Operator::In && (volume.local || !is_zone_or_region(&requirement.key)) {
                for value in &requirement.values {
                    self.by_label.entry((&requirement.key, value)).or_default().push(name);
                }
            }
        }
    }

    pub fn hold_on(&self, node: &Node, pods: &[&Pod]) -> Option<Why> {
        if let Some((pod, claim)) = self.provisioning.get(node.name.as_str()) {
            let message = format!("a volume is being made on it for the claim {claim} of pending pod {}", pod.id());
            return Some(Why::new(Reason::AwaitedByPod, message));
        }
        let name = self.volume_on(node, pods)?;
        let claim = self.storage.volumes[name].claim.as_deref().unwrap_or_default();
        let message = format!(
            "the PersistentVolume {name} of claim {claim} has its data on the node; annotate the volume or the claim {SAFE_TO_EVICT}=true to give that data up"
        );
        Some(Why::new(Reason::LocalStorage, message).with(Fact::LocalVolume(name.to_owned())))
    }

    fn volume_on(&self, node: &Node, pods: &[&Pod]) -> Option<&'a str> {
        if self.by_label.is_empty() {
            return None;
        }
        let labels = node.labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        for (key, value) in labels.chain([("metadata.name", node.name.as_str())]) {
            let Some(names) = self.by_label.get(&(key, value)) else { continue };
            let names_the_node = names_the_node(key, value, node);
            for &name in names {
                let volume = &self.storage.volumes[name];
                if (volume.local || names_the_node)
                    && volume.node_affinity.as_ref().is_some_and(|affinity| affinity.matches(&node.name, &node.labels))
                    && !self.ends_with_daemon(volume, pods)
                {
                    return Some(name);
                }
            }
        }
        None
    }

    /// A DaemonSet pod's ephemeral volume would keep every node for ever.
    fn ends_with_daemon(&self, volume: &Volume, pods: &[&Pod]) -> bool {
        let owner = self.claim_of(volume).and_then(|claim| claim.owner.as_ref());
        pods.iter().any(|pod| pod.shape.role == Role::Daemon && Some(&pod.uid) == owner)
    }

    fn claim_of(&self, volume: &Volume) -> Option<&'a Claim> {
        let (namespace, name) = volume.claim.as_ref()?.split_once('/')?;
        self.storage.claim(namespace, name)
    }
}

/// Where the provider picks the victim, it could pick a node with data.
pub(super) fn check_peers<'v>(peers: impl Iterator<Item = &'v NodeView<'v>>) -> Result<(), Why> {
    for peer in peers.filter(|peer| peer.standing != Standing::Leaving) {
        if let Some(why) = &peer.storage_hold {
            return Err(recheck::protected_peer(&peer.node.name, &why.message));
        }
    }
    Ok(())
}

/// A zone or a rack outlives its last node, so only a label that stands for the node itself counts.
fn names_the_node(key: &str, value: &str, node: &Node) -> bool {
    const NAMES: [&str; 7] = ["hostname", "host", "node", "nodename", "node-name", "nodeid", "node-id"];
    let name = key.rsplit('/').next().unwrap_or_default().to_lowercase();
    NAMES.contains(&name.as_str())
        || value == node.name
        || node.labels.get(HOSTNAME_LABEL).is_some_and(|hostname| hostname == value)
}
