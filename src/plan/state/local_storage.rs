//! Finds the nodes that storage ties down, whether or not a pod runs on them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::StateNode;
use crate::model::{
    Binding, Instance, Node, NodeCause, Operator, Pod, Pvc, Role, SafeToEvict, Snapshot, Storage,
    Volume, Why, is_zone_or_region,
};
use crate::plan::validation;
use crate::settings::Settings;

const NAME_FIELD: &str = "metadata.name";

pub struct LocalStorage<'a> {
    storage: &'a Storage,
    keeps_data: bool,
    /// Volumes that hold data, by each label that ties them to particular nodes.
    by_label: FxHashMap<(&'a str, &'a str), Vec<&'a str>>,
    /// Those of them whose node does not exist, each with the value of that label.
    orphans: Vec<(&'a str, &'a str)>,
    /// By node: a pod whose volume is being made there, and the claim.
    provisioning: FxHashMap<&'a str, (&'a Pod, &'a str)>,
}

impl<'a> LocalStorage<'a> {
    pub fn index(snapshot: &'a Snapshot, settings: &Settings) -> Self {
        let storage = &snapshot.workloads.storage;
        let mut index = Self {
            storage,
            keeps_data: settings.skip_nodes_with_local_storage,
            by_label: FxHashMap::default(),
            orphans: Vec::new(),
            provisioning: FxHashMap::default(),
        };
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
        let mut keys: FxHashMap<&str, LabelKey> = FxHashMap::default();
        for (name, volume) in &storage.volumes {
            if !index.holds_data(volume) {
                continue;
            }
            for (key, values) in required_labels(volume) {
                let known = keys.entry(key).or_insert_with(|| LabelKey::of(key, &snapshot.nodes));
                if volume.local || known.is_per_node {
                    for value in values {
                        index.by_label.entry((key, value)).or_default().push(name);
                    }
                    let lost = values.iter().filter(|value| !known.values.contains(value.as_str()));
                    index.orphans.extend(lost.map(|value| (name.as_str(), value.as_str())));
                }
            }
        }
        index
    }

    /// A released volume still has its data.
    fn holds_data(&self, volume: &Volume) -> bool {
        let is_given_up =
            volume.safe_to_evict || self.claim_of(volume).is_some_and(|claim| claim.safe_to_evict);
        self.keeps_data && volume.claim.is_some() && !volume.available && !is_given_up
    }

    pub fn hold_on(&self, node: &Node, pods: &[&Pod]) -> Option<Why> {
        if let Some((pod, claim)) = self.provisioning.get(node.name.as_str()) {
            return Some(
                NodeCause::VolumeProvisioning { pod: pod.id(), claim: (*claim).to_owned() }.into(),
            );
        }
        let volume = self.tied_to(node, pods).or_else(|| self.mounted_by(pods))?;
        let claim = self.storage.volumes[volume].claim.clone().unwrap_or_default();
        Some(NodeCause::LocalVolume { volume: volume.to_owned(), claim }.into())
    }

    /// A volume that may be on this machine, which has lost its Node. Without the Node's name, any
    /// orphan may.
    pub fn orphan_on(&self, instance: &Instance) -> Option<&'a str> {
        // A hostname label may have the short form of a Node's name, or the other way round.
        let is_its_node = |node: &str| {
            let name = instance.node_name.as_deref();
            name.is_none_or(|name| without_domain(name).eq_ignore_ascii_case(without_domain(node)))
        };
        self.orphans.iter().find(|(_, node)| is_its_node(node)).map(|(volume, _)| *volume)
    }

    fn tied_to(&self, node: &Node, pods: &[&Pod]) -> Option<&'a str> {
        if self.by_label.is_empty() {
            return None;
        }
        let labels = node.labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        for label in labels.chain([(NAME_FIELD, node.name.as_str())]) {
            for &name in self.by_label.get(&label).into_iter().flatten() {
                let volume = &self.storage.volumes[name];
                let owner = self.claim_of(volume).and_then(|claim| claim.owner.as_ref());
                // An ephemeral volume ends with its pod.
                let is_disposable =
                    pods.iter().any(|pod| Some(&pod.uid) == owner && may_lose_data(pod));
                let affinity = volume.node_affinity.as_ref();
                if !is_disposable
                    && affinity.is_some_and(|affinity| affinity.matches(&node.name, &node.labels))
                {
                    return Some(name);
                }
            }
        }
        None
    }

    /// A `hostPath` volume need not say which node it is on.
    fn mounted_by(&self, pods: &[&Pod]) -> Option<&'a str> {
        for pod in pods.iter().filter(|pod| !may_lose_data(pod)) {
            for claim in
                pod.claims.iter().filter_map(|name| self.storage.claim(&pod.shape.namespace, name))
            {
                if let Binding::Bound(name) = &claim.binding
                    && self
                        .storage
                        .volumes
                        .get(name)
                        .is_some_and(|volume| volume.local && self.holds_data(volume))
                {
                    return Some(name);
                }
            }
        }
        None
    }

    fn claim_of(&self, volume: &Volume) -> Option<&'a Pvc> {
        let (namespace, name) = volume.claim.as_ref()?.split_once('/')?;
        self.storage.claim(namespace, name)
    }
}

fn without_domain(name: &str) -> &str {
    name.split_once('.').map_or(name, |(host, _)| host)
}

fn may_lose_data(pod: &Pod) -> bool {
    pod.shape.role == Role::Daemon || pod.shape.eviction.safe_to_evict == Some(SafeToEvict::Yes)
}

/// The labels that a volume's node affinity asks for, less those that many nodes have or will have.
pub fn required_labels(volume: &Volume) -> impl Iterator<Item = (&str, &[String])> {
    const PLACES: [&str; 5] =
        ["location", "rack", "datacenter", "kubernetes.io/os", "kubernetes.io/arch"];
    let is_broad =
        |key: &str| is_zone_or_region(key) || PLACES.iter().any(|ending| key.ends_with(ending));
    let terms = volume.node_affinity.iter().flat_map(|affinity| &affinity.0);
    let requirements = terms.flat_map(|term| term.labels.0.iter().chain(&term.name));
    let narrow = requirements.filter(move |it| it.operator == Operator::In && !is_broad(&it.key));
    narrow.map(|requirement| (requirement.key.as_str(), requirement.values.as_slice()))
}

/// What the cluster's nodes have under one key.
struct LabelKey<'a> {
    values: FxHashSet<&'a str>,
    is_per_node: bool,
}

impl<'a> LabelKey<'a> {
    fn of(key: &str, nodes: &'a [Node]) -> Self {
        let value_on = |node: &'a Node| {
            if key == NAME_FIELD { Some(&node.name) } else { node.labels.get(key) }
        };
        let holders: Vec<(&Node, &String)> =
            nodes.iter().filter_map(|node| Some((node, value_on(node)?))).collect();
        let values: FxHashSet<&str> = holders.iter().map(|(_, value)| value.as_str()).collect();
        let is_per_node = is_named_after_node(key)
            || holders.iter().any(|(node, value)| node.is_called(value))
            || (holders.len() > 1 && values.len() == holders.len());
        Self { values, is_per_node }
    }
}

/// Checks that none of a group's nodes has data. Where the provider picks the victim, it could pick
/// that one.
pub fn check_peer_storage<'n, 'a: 'n>(
    peers: impl Iterator<Item = &'n StateNode<'a>>,
) -> Result<(), Why> {
    for peer in peers.filter(|peer| !peer.is_leaving()) {
        if let Some(why) = &peer.storage_hold {
            return Err(validation::protected_peer(peer.name(), why.clone()));
        }
    }
    Ok(())
}

pub fn is_named_after_node(key: &str) -> bool {
    const NAMES: [&str; 9] = [
        "hostname",
        "host",
        "node",
        "nodename",
        "node-name",
        "nodeid",
        "node-id",
        "instance",
        "instance-id",
    ];
    key == NAME_FIELD
        || NAMES.contains(&key.rsplit('/').next().unwrap_or_default().to_lowercase().as_str())
}
