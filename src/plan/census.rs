//! The planner's working notes: each node and group as seen, and what is decided for it so far.

use rustc_hash::FxHashMap;

use super::drain_rules::is_own;
use super::local_storage::LocalStorage;
use super::readiness::{StartedNode, is_ready};
use super::terms::Terms;
use super::{HeadroomFinding, NodeCounts, NodeReadiness, Plan};
use crate::model::{
    Change, DeletionMark, GroupState, Instance, InstancePhase, Marks, Node, NodeCondition, NodeGroup, Pod, PodRef,
    Problem, Reason, SeenNode, Shortage, Snapshot, Span, Timestamp, Why,
};
use crate::scheduling::Slot;
use crate::settings::{GroupSettings, Settings};

const USUAL_DELETION_TIME: Span = Span::minutes(3);

pub(crate) struct Census<'a> {
    pub snapshot: &'a Snapshot,
    pub settings: &'a Settings,
    pub now: Timestamp,
    /// By id.
    pub groups: Vec<GroupView<'a>>,
    /// By name.
    pub nodes: Vec<NodeView<'a>>,
    pub node_index: FxHashMap<&'a str, usize>,
    /// The job's pod, where it runs on a node of the cluster.
    pub own_pod: Option<&'a Pod>,
    pub storage: LocalStorage<'a>,
    pub plan: Plan,
}

pub(crate) struct GroupView<'a> {
    pub group: &'a NodeGroup,
    pub settings: GroupSettings,
    pub terms: Terms,
    /// How many nodes it can lose before it reaches the minimum in force.
    pub room_to_shrink: u32,
    pub has_foreign_marks: bool,
    pub members: Vec<usize>,
    pub counts: NodeCounts,
    /// The state to leave behind.
    pub state: GroupState,
    pub state_why: Option<Why>,
    pub last_node: Option<SeenNode>,
    /// Why nothing at all may be written to it.
    pub hold: Option<Why>,
    pub growth_hold: Option<Why>,
    /// Stops timers and drains.
    pub shrink_hold: Option<Why>,
    /// Only postpones removals.
    pub shrink_wait: Option<Why>,
    /// Its size after the plan's group actions.
    pub size: u32,
    /// Its size once its minimum is restored.
    pub size_for_minimum: u32,
    /// Nodes on their way that pending pods may count on.
    pub upcoming: u32,
    /// Several machines that we have only just removed are still being deleted. Growing past them all would
    /// bring each of them back, so they get a little time to go.
    pub awaits_deletions: bool,
    /// How far the size must rise before the provider makes a machine.
    pub deleting_beyond_size: u32,
    /// What to record as its shortage if the open scale-up stops timing it.
    pub unrecorded_shortage: Option<Shortage>,
    /// Set when its one new node is a trial.
    pub trial: Option<Why>,
    pub is_awaited: bool,
    /// How many of the nodes it gains are spare.
    pub for_headroom: u32,
    pub headroom: Option<HeadroomFinding>,
    /// Pending pods wait for the limit that its spare nodes use up.
    pub gives_way: bool,
    pub change: Option<(Change, Why)>,
    pub leftover_marks: Vec<String>,
    pub triggering_pods: Vec<PodRef>,
}

pub(crate) struct NodeView<'a> {
    pub node: &'a Node,
    pub group: Option<usize>,
    pub instance: Option<&'a Instance>,
    pub standing: NodeReadiness,
    /// What a node that is ready by its conditions still lacks.
    pub unfinished: Option<String>,
    /// Why storage ties it down.
    pub storage_hold: Option<Why>,
    pub pods: Vec<&'a Pod>,
    /// The marks to leave behind; absent when the node must not be touched.
    pub marks: Option<Marks>,
    /// Why it stays or goes. Once set, later steps pass the node by.
    pub verdict: Option<Why>,
    /// Why its marks change, where that is not the verdict.
    pub marks_why: Option<Why>,
    pub slot: Option<Slot>,
    /// A pending pod that is expected to land on it.
    pub awaited_by: Option<&'a Pod>,
}

impl<'a> Census<'a> {
    pub fn take(snapshot: &'a Snapshot, settings: &'a Settings) -> Self {
        let mut nodes: Vec<NodeView> = snapshot.nodes.iter().map(|node| NodeView::new(node, settings)).collect();
        nodes.sort_by_key(|view| &view.node.name);
        let node_index: FxHashMap<&str, usize> =
            nodes.iter().enumerate().map(|(i, view)| (view.node.name.as_str(), i)).collect();
        for pod in &snapshot.workloads.pods {
            if let Some(&i) = pod.node().and_then(|name| node_index.get(name)) {
                nodes[i].pods.push(pod);
            }
        }
        let storage = LocalStorage::index(snapshot, settings);
        for view in &mut nodes {
            view.storage_hold = storage.hold_on(view.node, &view.pods);
        }
        let mut groups: Vec<GroupView> =
            snapshot.inventory.groups.iter().map(|group| GroupView::new(group, settings, snapshot.now)).collect();
        groups.sort_by_key(|view| &view.group.id);
        for (g, view) in groups.iter_mut().enumerate() {
            for instance in &view.group.instances {
                if let Some(&i) = instance.node.as_deref().and_then(|name| node_index.get(name)) {
                    (nodes[i].group, nodes[i].instance) = (Some(g), Some(instance));
                    view.members.push(i);
                }
            }
            view.members.sort_unstable();
            view.classify_members(&mut nodes, snapshot.now);
        }
        for view in nodes.iter_mut().filter(|view| view.group.is_none()) {
            // Cluster API and Azure both leave the Node object behind for a while.
            if view.node.is_handed_over() {
                view.standing = NodeReadiness::Leaving;
            }
        }
        // Jobs follow each other, so only the newest one's pod needs room.
        let bound = nodes.iter().flat_map(|view| &view.pods).copied();
        let own_pod = bound.filter(|pod| is_own(pod, &snapshot.workloads, settings)).max_by_key(|pod| pod.created);
        let inventory = &snapshot.inventory;
        let problems = [&inventory.unreadable, &inventory.problems, &snapshot.workloads.gaps]
            .into_iter()
            .flatten()
            .cloned()
            .chain(unmatched_rules(snapshot, settings))
            .collect();
        Self {
            snapshot,
            settings,
            now: snapshot.now,
            groups,
            nodes,
            node_index,
            own_pod,
            storage,
            plan: Plan { problems, ..Plan::default() },
        }
    }
}

impl<'a> GroupView<'a> {
    fn new(group: &'a NodeGroup, settings: &Settings, now: Timestamp) -> Self {
        let settings = settings.for_group(group);
        let terms = Terms::new(group, &settings, now);
        let last_deletion = group.state.valid().and_then(|state| state.last_deletion);
        let awaits_deletions = group.deleting_outlasts_size
            && group.deleting_count() > 1
            && last_deletion.is_some_and(|time| time <= now && now - time < USUAL_DELETION_TIME);
        Self {
            group,
            room_to_shrink: super::recheck::room_to_shrink(group).saturating_sub(terms.min.size - group.min),
            has_foreign_marks: group.live().any(|instance| instance.mark == Some(DeletionMark::Foreign)),
            terms,
            settings,
            members: Vec::new(),
            counts: NodeCounts::default(),
            state: group.state.valid().cloned().unwrap_or_default(),
            state_why: None,
            last_node: None,
            hold: group.hold.clone(),
            growth_hold: group.growth_hold.clone(),
            shrink_hold: group.shrink_hold.clone(),
            shrink_wait: group.shrink_wait.clone(),
            size: group.target_size,
            size_for_minimum: group.target_size,
            upcoming: 0,
            awaits_deletions,
            deleting_beyond_size: if awaits_deletions { 0 } else { group.deleting_beyond_target() },
            unrecorded_shortage: None,
            trial: None,
            is_awaited: false,
            for_headroom: 0,
            headroom: None,
            gives_way: false,
            change: None,
            leftover_marks: Vec::new(),
            triggering_pods: Vec::new(),
        }
    }

    pub fn id(&self) -> &'a str {
        &self.group.id
    }

    pub fn growth_block(&self) -> Option<&Why> {
        self.hold.as_ref().or(self.growth_hold.as_ref())
    }

    pub fn shrink_block(&self) -> Option<&Why> {
        self.hold.as_ref().or(self.shrink_hold.as_ref())
    }

    /// Nodes may be added to it in this pass only once the size has covered the machines that are being deleted.
    pub fn size_with_deleting(&self) -> u32 {
        self.size + self.deleting_beyond_size
    }

    fn classify_members(&self, nodes: &mut [NodeView<'a>], now: Timestamp) {
        let is_young = |node: &Node| now - node.created < self.settings.startup_time;
        let members = self.members.iter().map(|i| &nodes[*i]);
        let current = members.filter(|view| view.standing == NodeReadiness::Ready && !view.is_outdated());
        let eldest = current.map(|view| view.node).min_by_key(|node| node.created);
        let remembered = self.state.last_node.as_ref().filter(|seen| self.group.definition.has_made(seen));
        let offered = [eldest.map(|node| &node.allocatable), remembered.map(|seen| &seen.allocatable)];
        let started = StartedNode {
            definition: &self.group.definition,
            peer: eldest.filter(|node| !is_young(node)),
            offered: offered.into_iter().flatten().collect(),
        };
        for &i in &self.members {
            let view = &mut nodes[i];
            if view.standing == NodeReadiness::Ready && is_young(view.node) && !view.is_outdated() {
                view.unfinished = started.unfinished(view.node, &view.pods);
            }
            view.standing = match (view.instance.map(|instance| &instance.phase), view.standing) {
                (Some(InstancePhase::Deleting), _) | (_, NodeReadiness::Leaving) => NodeReadiness::Leaving,
                (Some(InstancePhase::Failed { .. }), _) => NodeReadiness::Unready,
                (_, NodeReadiness::Unready) if is_young(view.node) => NodeReadiness::Starting,
                (_, NodeReadiness::Ready) if view.unfinished.is_some() => NodeReadiness::Starting,
                (_, standing) => standing,
            };
        }
    }
}

impl<'a> NodeView<'a> {
    fn new(node: &'a Node, settings: &Settings) -> Self {
        let standing = match node.condition {
            NodeCondition::Terminating => NodeReadiness::Leaving,
            NodeCondition::Suspended => NodeReadiness::Suspended,
            _ if is_ready(node, settings) => NodeReadiness::Ready,
            _ => NodeReadiness::Unready,
        };
        Self {
            node,
            group: None,
            instance: None,
            standing,
            unfinished: None,
            storage_hold: None,
            pods: Vec::new(),
            marks: Some(node.marks()),
            verdict: None,
            marks_why: None,
            slot: None,
            awaited_by: None,
        }
    }

    pub fn is_outdated(&self) -> bool {
        self.instance.is_some_and(|instance| instance.outdated)
    }

    pub fn is_draining(&self) -> bool {
        self.marks.as_ref().is_some_and(|marks| marks.state.removal.is_some())
    }

    pub fn is_staying(&self) -> bool {
        self.standing != NodeReadiness::Leaving && !self.is_draining()
    }

    pub fn unneeded_since(&self) -> Option<Timestamp> {
        self.marks.as_ref()?.state.unneeded_since
    }

    /// The node stays, with none of our marks.
    pub fn keep(&mut self, why: Why) {
        if let Some(marks) = &mut self.marks {
            *marks = Marks::default();
        }
        self.verdict = Some(why);
    }

    /// The node gets no write in this pass.
    pub fn leave_alone(&mut self, reason: Reason, message: impl Into<String>) {
        self.marks = None;
        self.verdict = Some(Why::new(reason, message));
    }
}

/// A mistyped pattern would silently leave a group without its minimum or its headroom.
fn unmatched_rules<'a>(snapshot: &'a Snapshot, settings: &'a Settings) -> impl Iterator<Item = Problem> + 'a {
    let inventory = &snapshot.inventory;
    let rules = settings.groups.iter().zip(1..).filter(|_| inventory.unreadable.is_empty());
    rules.filter(|(rule, _)| !inventory.groups.iter().any(|group| rule.applies_to(&group.id))).map(|(rule, number)| {
        let message =
            format!("entry {number} of the setting groups has no effect: no group matches {}", rule.pattern.0);
        Problem::cluster(Reason::InvalidConfiguration, message)
    })
}
