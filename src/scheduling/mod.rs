//! Would the scheduler place this pod on this node, and if not, why.
//!
//! A [`ClusterSnapshot`] is the cluster's nodes with their pods. Every change to it can be rolled
//! back, so a trial costs only what it touches.

mod certainty;
mod constraints;
mod cursor;
mod devices;
mod filter_failure;
mod filters;
mod first_fit;
mod node_rules;
mod pinned;
mod pod_traits;
mod room;
mod room_tree;
mod scoring;
mod selector_index;
mod steps;
mod subsets;
mod topology;
mod volumes;

use std::borrow::Cow;

pub use constraints::Constraints;
pub use cursor::FirstFitCursor;
pub use devices::{DeviceFailure, served_resources};
pub use filter_failure::FilterFailure;
pub use filters::PreFilterState;
pub use first_fit::FirstFitIndex;
pub use node_rules::admits;
pub use pod_traits::{are_equivalent, depends_on_other_pods, is_one_per_node};
pub use room::Room;
pub use selector_index::SelectorIndex;
pub use steps::Steps;
pub use topology::NodeRulesId;

use crate::model::{DevicePool, Node, Pod, Workloads};
use devices::Devices;
use topology::{ProfileId, Topology};
use volumes::Volumes;

/// A node's position in a [`ClusterSnapshot`].
pub type Slot = usize;

pub struct ClusterSnapshot<'a> {
    nodes: Vec<NodeInfo<'a>>,
    /// Apart from `nodes`, so that scanning for room stays in the cache.
    free: Vec<Room>,
    topology: Topology<'a>,
    volumes: Volumes<'a>,
    /// Absent where the cluster's device objects were not read.
    devices: Option<Devices<'a>>,
    journal: Vec<Undo<'a>>,
    pub steps: Steps,
}

#[derive(Clone)]
struct NodeInfo<'a> {
    node: Cow<'a, Node>,
    origin: Origin,
    pods: Vec<&'a Pod>,
    /// Their room is free to any pod that may preempt them and has no affinity to them.
    expendable: Vec<&'a Pod>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Real,
    /// Not requested or not registered yet.
    Template,
}

enum Undo<'a> {
    Added,
    Placed(Slot),
    Lifted(Slot, usize, &'a Pod),
    Noted(Slot),
    Dropped(Slot, Vec<&'a Pod>),
    Replaced(Slot, Box<Cow<'a, Node>>),
}

/// A point to roll back to.
#[derive(Debug, Clone, Copy)]
pub struct Checkpoint {
    journal: usize,
    devices: usize,
}

/// Pods of one kind tend to be refused by the same nodes, though their shapes may differ.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kind(ProfileId, i64, i64);

impl<'a> ClusterSnapshot<'a> {
    /// `pods` must include every pod that will ever be placed or asked about.
    pub fn new(workloads: &'a Workloads, pods: impl IntoIterator<Item = &'a Pod>) -> Self {
        Self {
            nodes: Vec::new(),
            free: Vec::new(),
            topology: Topology::new(workloads, pods),
            volumes: Volumes::new(workloads),
            devices: workloads.devices.as_ref().map(|it| Devices::new(it, &workloads.pods)),
            journal: Vec::new(),
            steps: Steps::unlimited(),
        }
    }

    /// Returns a copy for trials that must not show in this one. It cannot be rolled back past this
    /// point.
    pub fn fork(&self) -> Self {
        Self {
            nodes: self.nodes.clone(),
            free: self.free.clone(),
            topology: self.topology.clone(),
            volumes: self.volumes.clone(),
            devices: self.devices.as_ref().map(Devices::fork),
            journal: Vec::new(),
            steps: self.steps.clone(),
        }
    }

    pub fn node(&self, slot: Slot) -> &Node {
        &self.nodes[slot].node
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn pods(&self, slot: Slot) -> &[&'a Pod] {
        &self.nodes[slot].pods
    }

    /// What the node has free.
    pub fn room(&self, slot: Slot) -> Room {
        self.free[slot]
    }

    /// A real node comes with the devices that are published for it.
    pub fn add_node(&mut self, node: Cow<'a, Node>, origin: Origin) -> Slot {
        match (&mut self.devices, origin) {
            (Some(devices), Origin::Real) => devices.add_real_node(&node.name),
            (Some(devices), Origin::Template) => devices.add_new_node(&[]),
            (None, _) => {}
        }
        self.push_node(node, origin)
    }

    /// Adds a node that does not exist yet, with the devices that it will have.
    pub fn add_new_node(&mut self, node: Node, pools: &'a [DevicePool]) -> Slot {
        if let Some(devices) = &mut self.devices {
            devices.add_new_node(pools);
        }
        self.push_node(Cow::Owned(node), Origin::Template)
    }

    fn push_node(&mut self, node: Cow<'a, Node>, origin: Origin) -> Slot {
        self.steps.take(Steps::TO_ADD_A_NODE);
        let slot = self.nodes.len();
        self.topology.add_node(slot, &node);
        self.free.push(Room::offered_by(&node));
        self.nodes.push(NodeInfo { node, origin, pods: Vec::new(), expendable: Vec::new() });
        self.journal.push(Undo::Added);
        slot
    }

    /// Swaps in the same node with other taints or another cordon.
    pub fn replace_node(&mut self, slot: Slot, node: Node) {
        let before = self.swap_node(slot, Cow::Owned(node));
        self.journal.push(Undo::Replaced(slot, Box::new(before)));
    }

    /// Puts the pod there whether or not it fits.
    pub fn place(&mut self, pod: &'a Pod, slot: Slot) {
        self.nodes[slot].pods.push(pod);
        self.account(pod, slot, 1);
        self.give_devices(pod, slot);
        self.journal.push(Undo::Placed(slot));
    }

    /// Notes a pod that other pods may preempt. It meets their affinity, and repels none of them.
    /// It keeps its devices, as the scheduler preempts no pod for those.
    pub fn note_expendable(&mut self, pod: &'a Pod, slot: Slot) {
        self.nodes[slot].expendable.push(pod);
        self.topology.count_for_affinity(pod, slot, 1);
        self.give_devices(pod, slot);
        self.journal.push(Undo::Noted(slot));
    }

    /// Takes every pod off the node, and returns those that are not expendable.
    pub fn clear(&mut self, slot: Slot) -> Vec<&'a Pod> {
        let expendable = std::mem::take(&mut self.nodes[slot].expendable);
        for pod in &expendable {
            self.topology.count_for_affinity(pod, slot, -1);
            self.free_devices(pod, slot);
        }
        self.journal.push(Undo::Dropped(slot, expendable));
        let pods = std::mem::take(&mut self.nodes[slot].pods);
        for (position, pod) in pods.iter().enumerate().rev() {
            self.account(pod, slot, -1);
            self.free_devices(pod, slot);
            self.journal.push(Undo::Lifted(slot, position, pod));
        }
        pods
    }

    /// Takes the terminating pods off the node.
    pub fn remove_terminating(&mut self, slot: Slot) {
        while let Some(position) =
            self.pods(slot).iter().rposition(|pod| pod.deletion_timestamp.is_some())
        {
            let pod = self.nodes[slot].pods.remove(position);
            self.account(pod, slot, -1);
            self.free_devices(pod, slot);
            self.journal.push(Undo::Lifted(slot, position, pod));
        }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let devices = self.devices.as_ref().map_or(0, Devices::checkpoint);
        Checkpoint { journal: self.journal.len(), devices }
    }

    pub fn roll_back(&mut self, to: Checkpoint) {
        if let Some(devices) = &mut self.devices {
            devices.roll_back(to.devices);
        }
        while self.journal.len() > to.journal {
            match self.journal.pop() {
                Some(Undo::Added) => {
                    self.nodes.pop();
                    self.free.pop();
                    self.topology.remove_node(self.nodes.len());
                }
                Some(Undo::Placed(slot)) => {
                    if let Some(pod) = self.nodes[slot].pods.pop() {
                        self.account(pod, slot, -1);
                    }
                }
                Some(Undo::Lifted(slot, position, pod)) => {
                    self.nodes[slot].pods.insert(position, pod);
                    self.account(pod, slot, 1);
                }
                Some(Undo::Noted(slot)) => {
                    if let Some(pod) = self.nodes[slot].expendable.pop() {
                        self.topology.count_for_affinity(pod, slot, -1);
                    }
                }
                Some(Undo::Dropped(slot, pods)) => {
                    for pod in &pods {
                        self.topology.count_for_affinity(pod, slot, 1);
                    }
                    self.nodes[slot].expendable = pods;
                }
                Some(Undo::Replaced(slot, node)) => drop(self.swap_node(slot, *node)),
                None => {}
            }
        }
    }

    /// Nothing for a pod with rules that the cluster was not made for.
    pub fn node_rules_id(&self, pod: &Pod) -> Option<NodeRulesId> {
        self.topology.node_rules_id(&pod.shape)
    }

    pub fn kind_of(&self, pod: &Pod) -> Kind {
        Kind(
            self.topology.profile_id(&pod.shape),
            pod.shape.requests.milli_cpu,
            pod.shape.requests.memory,
        )
    }

    /// Whether the pods that one of its spread rules is about are more uneven over zones than it
    /// allows.
    pub fn is_spread_unevenly(&self, pod: &Pod) -> bool {
        self.topology.is_spread_unevenly(&pod.shape)
    }

    /// Whether the one is a pod that the other's required affinity asks for.
    pub fn attracts(&self, one: &Pod, other: &Pod) -> bool {
        self.topology.attracts(&one.shape, &other.shape)
    }

    fn give_devices(&mut self, pod: &'a Pod, slot: Slot) {
        if let Some(devices) = &mut self.devices {
            devices.place(pod, &self.nodes[slot].node, slot, &self.steps);
        }
    }

    fn free_devices(&mut self, pod: &'a Pod, slot: Slot) {
        if let Some(devices) = &mut self.devices {
            devices.lift(pod, slot);
        }
    }

    fn account(&mut self, pod: &'a Pod, slot: Slot, sign: i32) {
        self.steps.take(Steps::TO_MOVE_A_POD);
        self.free[slot].adjust(&Room::needed_by(pod), -i64::from(sign));
        self.topology.count(pod, slot, sign);
        self.volumes.count(pod, sign);
    }

    fn swap_node(&mut self, slot: Slot, node: Cow<'a, Node>) -> Cow<'a, Node> {
        let info = &mut self.nodes[slot];
        for pod in &info.pods {
            self.topology.count(pod, slot, -1);
        }
        self.topology.remove_node(slot);
        self.topology.add_node(slot, &node);
        for pod in &info.pods {
            self.topology.count(pod, slot, 1);
        }
        std::mem::replace(&mut info.node, node)
    }
}
