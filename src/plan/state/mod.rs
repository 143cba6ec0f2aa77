//! Stage 1: how each node and group stands, before any pod is tried anywhere. Later stages only
//! read it.

mod capacity;
mod cluster_snapshot;
mod group;
mod health;
mod ids;
mod limits;
mod local_storage;
mod marks;
mod node;
mod readiness;
mod recovery;
mod template;
pub mod utilization;

use rustc_hash::FxHashMap;

pub use capacity::{BufferState, CapacityState, RequestStage, RequestState};
pub use group::{BlockList, GroupStatus, NextState, backoff_policy};
pub use ids::{ByGroup, ByNode, GroupId, NodeId};
pub use limits::EffectiveLimits;
pub(super) use local_storage::check_peer_storage;
pub(super) use marks::last_confirmed;
pub use node::{Decision, StateNode};
pub(super) use readiness::{EQUIPPED_WITHIN, is_ready};
pub use template::NodeTemplate;
pub(super) use template::is_same_machine;

use super::drainability::{DrainRules, Drainability, is_own};
use super::{NodeReadiness, Overrides};
use crate::model::{Lever, Pod, Price, Problem, Reason, Snapshot, Target, Timestamp, Why};
use crate::scheduling::{Slot, Steps};
use crate::settings::Settings;
use local_storage::LocalStorage;

pub struct ClusterState<'a> {
    pub snapshot: &'a Snapshot,
    pub settings: &'a Settings,
    pub overrides: &'a Overrides,
    pub now: Timestamp,
    /// Sorted by id.
    pub groups: ByGroup<GroupStatus<'a>>,
    /// Each group's new node, or why it is not known.
    pub templates: ByGroup<Result<NodeTemplate, Why>>,
    /// Sorted by name.
    pub nodes: ByNode<StateNode<'a>>,
    node_ids: FxHashMap<&'a str, NodeId>,
    /// The job's pod, where it runs on a node of the cluster.
    pub own_pod: Option<&'a Pod>,
    pub drain_rules: DrainRules<'a>,
    pub capacity: CapacityState<'a>,
    pub problems: Vec<Problem>,
}

impl<'a> ClusterState<'a> {
    pub fn build(snapshot: &'a Snapshot, settings: &'a Settings, overrides: &'a Overrides) -> Self {
        let storage = LocalStorage::index(snapshot, settings);
        let mut state = Self::join(snapshot, settings, overrides, &storage);
        readiness::classify(&mut state);
        recovery::follow_up(&mut state, &storage);
        health::block_unhealthy_groups(&mut state);
        marks::resolve(&mut state);
        template::build_all(&mut state);
        capacity::build(&mut state);
        utilization::measure_all(&mut state);
        cluster_snapshot::assign_slots(&mut state);
        state
    }

    pub fn node_id(&self, name: &str) -> Option<NodeId> {
        self.node_ids.get(name).copied()
    }

    pub fn members<'s>(
        &'s self,
        group: &'s GroupStatus,
    ) -> impl Iterator<Item = &'s StateNode<'a>> + Clone {
        group.members.iter().map(|id| &self.nodes[*id])
    }

    pub fn drainability(&self, pod: &Pod) -> Drainability {
        self.drain_rules.drainability(pod, self.now)
    }

    pub fn is_own_pod(&self, pod: &Pod) -> bool {
        is_own(pod, &self.snapshot.workloads, self.settings)
    }

    /// What one node of its group costs.
    pub fn price_of(&self, node: NodeId) -> Option<Price> {
        self.groups[self.nodes[node].group?].settings.hourly_price
    }

    /// The lever by which a person has asked for the node's removal.
    pub fn removal_request(&self, node: &StateNode) -> Option<&'a Lever> {
        self.snapshot.levers.removal(node.node, self.now)
    }

    /// Whether the node may go although it is not ready. A person's request outranks the setting.
    pub fn may_remove_unready(&self, node: &StateNode, group: &GroupStatus) -> bool {
        group.settings.removes_unready || self.removal_request(node).is_some()
    }

    /// Whether `--replace-nodes` is on for any group, or a requested removal may need new nodes.
    pub fn replaces_nodes(&self) -> bool {
        self.groups.iter().any(|group| !group.settings.replace_nodes.0.is_empty())
            || self.nodes.iter().any(|node| self.removal_request(node).is_some())
    }

    /// The steps that scale-up may take, and scale-down again.
    pub fn planning_budget(&self) -> u64 {
        match self.settings.planning_budget {
            0 => Steps::UNLIMITED,
            steps => steps.into(),
        }
    }

    /// Picks by the snapshot's time, so that every choice has its turn in some pass. `choices` must
    /// not be empty.
    pub fn take_turns(&self, choices: std::ops::Range<usize>) -> usize {
        let mut random = fastrand::Rng::with_seed(self.now.unix() as u64);
        choices.start + random.u64(..choices.len() as u64) as usize
    }

    /// The slot of the node that the pod is bound to.
    pub fn slot_of(&self, pod: &Pod) -> Option<Slot> {
        self.nodes[self.node_id(pod.node()?)?].slot
    }

    /// Matches pods to nodes, and nodes to groups.
    fn join(
        snapshot: &'a Snapshot,
        settings: &'a Settings,
        overrides: &'a Overrides,
        storage: &LocalStorage,
    ) -> Self {
        let mut nodes: ByNode<StateNode> =
            snapshot.nodes.iter().map(|node| StateNode::new(node, settings)).collect();
        nodes.sort_by_key(|node| &node.node.name);
        let node_ids: FxHashMap<&str, NodeId> =
            nodes.iter_enumerated().map(|(id, node)| (node.name(), id)).collect();
        for pod in &snapshot.workloads.pods {
            if let Some(&id) = pod.node().and_then(|name| node_ids.get(name)) {
                nodes[id].pods.push(pod);
            }
        }

        let groups = snapshot.inventory.groups.iter();
        let mut groups: ByGroup<GroupStatus> = groups
            .map(|group| {
                GroupStatus::new(group, settings, overrides, &snapshot.levers, snapshot.now)
            })
            .collect();
        groups.sort_by_key(GroupStatus::id);
        for (g, group) in groups.iter_mut_enumerated() {
            for instance in &group.group.instances {
                if let Some(&id) = instance.node.as_deref().and_then(|name| node_ids.get(name)) {
                    nodes[id].group = Some(g);
                    nodes[id].instance = Some(instance);
                    group.members.push(id);
                }
            }
            group.members.sort_unstable();
        }
        for node in &mut nodes {
            node.storage_hold = storage.hold_on(node.node, &node.pods);
            // The Node object outlives its machine for a while.
            if node.group.is_none() && node.node.is_handed_over() {
                node.readiness = NodeReadiness::Leaving;
            }
        }

        // Jobs follow each other, so only the newest one's pod needs room.
        let bound = nodes.iter().flat_map(|node| &node.pods).copied();
        let own_pod = bound
            .filter(|pod| is_own(pod, &snapshot.workloads, settings))
            .max_by_key(|pod| pod.created);
        Self {
            snapshot,
            settings,
            overrides,
            now: snapshot.now,
            groups,
            templates: ByGroup::new(),
            nodes,
            node_ids,
            own_pod,
            drain_rules: DrainRules::new(snapshot, settings),
            capacity: CapacityState::default(),
            problems: observed_problems(snapshot, settings),
        }
    }
}

fn observed_problems(snapshot: &Snapshot, settings: &Settings) -> Vec<Problem> {
    let inventory = &snapshot.inventory;
    let mut problems =
        [&inventory.unreadable[..], &inventory.problems, &snapshot.workloads.gaps].concat();
    let levers = &snapshot.levers;
    problems.extend(levers.fault().map(|why| why.about(Target::Cluster)));
    problems.extend(inventory.groups.iter().filter_map(|group| {
        Some(levers.ownership.hold(&group.id)?.about(Target::Group(group.id.clone())))
    }));
    if !inventory.unreadable.is_empty() {
        return problems;
    }
    // A mistyped pattern would silently leave a group without its minimum or its headroom.
    for (rule, number) in settings.groups.iter().zip(1..) {
        if !inventory.groups.iter().any(|group| rule.applies_to(&group.id)) {
            let message = format!(
                "entry {number} of the setting groups has no effect: no group matches {}",
                rule.pattern.0
            );
            problems.push(Problem::cluster(Reason::InvalidConfiguration, message));
        }
    }
    problems
}
