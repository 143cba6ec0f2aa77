//! Tries one set of pods on what is left of the ready, the upcoming and the new nodes.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::CapacityOutcome;
use crate::model::{
    BudgetCause, CapacityCause, CapacityKind, Pod, Reason, Role, ScaleUpPurpose, Span, Why,
};
use crate::plan::demand::{PodEquivalenceGroup, in_groups};
use crate::plan::provision::pending::PendingOutcome;
use crate::plan::provision::trials::Trials;
use crate::plan::provision::upcoming::Upcoming;
use crate::plan::provision::verdicts::Verdicts;
use crate::plan::provision::{Placements, PlannedGroups, provision};
use crate::plan::state::{ClusterState, GroupId, NodeId};
use crate::scheduling::{Checkpoint, ClusterSnapshot, Slot};

/// For so long, a new node that refuses pods which its template fits keeps more from being added.
const MISMATCH_WAIT: Span = Span::minutes(30);
const MOST_ANSWERS: usize = 3;
/// One set of pods gets so small a part of the planning budget, so that it cannot starve the rest.
const BUDGET_PARTS: u64 = 4;

pub(super) struct Supply<'r, 'a> {
    pub state: &'a ClusterState<'a>,
    pub pending: &'r mut PendingOutcome<'a>,
    groups: &'r mut PlannedGroups<'a>,
    pub cluster: &'r mut ClusterSnapshot<'a>,
    /// The nodes that take pods now. Those whose timer is running come last.
    pub ready: Vec<(NodeId, Slot)>,
    steps_end_at: u64,
    pub outcome: CapacityOutcome<'a>,
}

/// Which nodes a trial may use.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach<'r> {
    Ready,
    /// Upcoming and new ones too, but for these nodes and the new ones of their groups.
    New {
        without: &'r [NodeId],
    },
}

/// It is in force in the simulated cluster until it is accepted or dropped.
pub(super) struct Trial<'a> {
    pods: Vec<PodEquivalenceGroup<'a>>,
    placements: Placements,
    /// So many of its nodes that do not exist are upcoming. The others are new.
    upcoming: usize,
    groups: PlannedGroups<'a>,
    before: Checkpoint,
}

impl<'a> Trial<'a> {
    pub fn is_whole(&self) -> bool {
        self.placements.count_unplaced() == 0
    }

    /// Each pod that has a node.
    pub fn placed(&self) -> impl Iterator<Item = (&'a Pod, Slot)> {
        let by_group = self.pods.iter().zip(&self.placements.placed);
        by_group.flat_map(|(group, slots)| group.pods.iter().copied().zip(slots.iter().copied()))
    }

    pub fn adds_nodes(&self) -> bool {
        self.placements.new_nodes.len() > self.upcoming
    }
}

impl<'r, 'a> Supply<'r, 'a> {
    pub fn new(
        state: &'a ClusterState<'a>,
        pending: &'r mut PendingOutcome<'a>,
        groups: &'r mut PlannedGroups<'a>,
        cluster: &'r mut ClusterSnapshot<'a>,
    ) -> Self {
        let nodes = state.nodes.iter_enumerated();
        let open = nodes.filter_map(|(id, node)| Some((id, node.schedulable_slot()?)));
        // The room of a node that is being replaced is about to go.
        let mut ready: Vec<_> =
            open.filter(|(id, _)| state.nodes[*id].node.replacing().is_none()).collect();
        ready.sort_by_key(|(id, _)| state.nodes[*id].unneeded_since().is_some());
        let steps_end_at = cluster.steps.taken().saturating_add(state.planning_budget());
        Self {
            state,
            pending,
            groups,
            cluster,
            ready,
            steps_end_at,
            outcome: CapacityOutcome::default(),
        }
    }

    pub fn has_steps_left(&self) -> bool {
        self.cluster.steps.taken() < self.steps_end_at
    }

    pub fn try_pods(&mut self, pods: impl IntoIterator<Item = &'a Pod>, reach: Reach) -> Trial<'a> {
        let state = self.state;
        // Placing on ready nodes is cheap, and a booking must hold whatever the budget.
        let steps =
            if reach == Reach::Ready { u64::MAX } else { state.planning_budget() / BUDGET_PARTS };
        self.cluster.steps.allow(steps);
        let without = if let Reach::New { without } = reach { without } else { &[] };
        let (pods, before) = (in_groups(pods, state, self.cluster), self.cluster.checkpoint());
        let mismatches = self.mismatches(&pods);
        let ready = self.ready.iter().filter(|(id, _)| !without.contains(id));
        let mut placements = Placements::new(&pods, ready.map(|(_, slot)| *slot).collect());
        placements.schedule(&pods, self.cluster);
        let mut groups = self.groups.clone();
        if reach == Reach::Ready || placements.count_unplaced() == 0 {
            return Trial { pods, placements, upcoming: 0, groups, before };
        }

        let pending = &*self.pending;
        for node in pending.upcoming_nodes.iter().chain(&pending.new_nodes) {
            placements.nodes.push(node.slot);
        }
        placements.schedule(&pods, self.cluster);
        let unclaimed = groups.without_upcoming(&pending.upcoming_nodes);
        let trials = Trials::review(state, &pods, &unclaimed, &pending.stored, self.cluster);
        let upcoming = Upcoming {
            pods: &pods,
            groups: &unclaimed,
            expander: &pending.expander,
            trials: &trials,
        };
        let mut placements = upcoming.schedule_on_upcoming(placements, self.cluster);
        let upcoming = placements.new_nodes.len();

        let room = |g: GroupId| {
            let is_on_trial = pending.triggers.get(&g).is_some_and(|it| it.trial_after.is_some());
            let is_left_out = without.iter().any(|id| state.nodes[*id].group == Some(g));
            if is_on_trial || is_left_out {
                0
            } else {
                groups.room(g).min(groups.left_in_this_pass(g))
            }
        };
        let mut options = groups.options(&pods, self.cluster, room);
        for option in &mut options {
            option.exclude(|g, pod_group| mismatches.contains(&(g, pod_group)));
        }
        let provisioned = provision(
            &pods,
            &options,
            &groups.limits,
            &pending.expander,
            &placements,
            self.cluster,
        );
        (placements, groups.limits) = (provisioned.placements, provisioned.limits);
        for node in &placements.new_nodes[upcoming..] {
            groups.add_nodes(node.group, 1);
        }

        Trial { pods, placements, upcoming, groups, before }
    }

    pub fn drop_trial(&mut self, trial: Trial) {
        self.cluster.roll_back(trial.before);
    }

    /// Adds the trial's new nodes. Returns the groups whose nodes its pods wait for.
    pub fn accept(&mut self, trial: &Trial<'a>, what: CapacityKind, name: &str) -> Vec<String> {
        *self.groups = trial.groups.clone();
        let (upcoming, new) = trial.placements.new_nodes.split_at(trial.upcoming);
        self.pending.upcoming_nodes.extend(upcoming);
        self.pending.new_nodes.extend(new);
        let coming = self.pending.upcoming_nodes.iter().chain(&self.pending.new_nodes);
        let group_of: BTreeMap<Slot, GroupId> =
            coming.map(|node| (node.slot, node.group)).collect();
        let mut pods: BTreeMap<GroupId, Vec<&Pod>> = BTreeMap::new();
        for (pod, slot) in trial.placed() {
            if let Some(g) = group_of.get(&slot) {
                pods.entry(*g).or_default().push(pod);
            }
        }
        for (&g, pods) in &pods {
            self.pending.awaited_groups.insert(g);
            let nodes = new.iter().filter(|node| node.group == g).count() as u32;
            if nodes > 0 {
                let added = self.outcome.added.entry(g).or_default();
                added.nodes += nodes;
                added.purposes.push(ScaleUpPurpose::Capacity {
                    nodes,
                    what,
                    name: name.to_owned(),
                });
                if what == CapacityKind::Gang {
                    added.pods.extend(pods.iter().map(|pod| pod.reference()));
                }
            }
        }
        pods.keys().map(|g| self.state.groups[*g].id().to_owned()).collect()
    }

    /// The ready nodes that the trial has put pods on.
    pub fn ready_nodes_of(&self, trial: &Trial) -> Vec<NodeId> {
        let used: FxHashSet<Slot> = trial.placed().map(|(_, slot)| slot).collect();
        self.ready.iter().filter(|(_, slot)| used.contains(slot)).map(|(id, _)| *id).collect()
    }

    /// Keeps those nodes from scale-down and from moves.
    pub fn book(&mut self, trial: &Trial<'a>, what: CapacityKind, name: &str) {
        let why = Why::from(CapacityCause::BookedNode { request: format!("{what} {name}") });
        for id in self.ready_nodes_of(trial) {
            self.outcome.kept.booked_nodes.entry(id).or_insert_with(|| why.clone());
        }
        let ready: FxHashSet<Slot> = self.ready.iter().map(|(_, slot)| *slot).collect();
        let pods = trial.placed().filter(|(_, slot)| ready.contains(slot)).collect();
        let why = CapacityCause::TakesBookedRoom { request: format!("{what} {name}") }.into();
        self.outcome.kept.bookings.push((why, pods));
    }

    /// Why the trial has left pods without a node.
    pub fn shortfall(&mut self, trial: &Trial<'a>, what: CapacityKind, name: &str) -> Why {
        if self.cluster.steps.are_used_up() {
            return BudgetCause::Pod.into();
        }
        let mut answers = Vec::new();
        if let Some((_, pod)) = trial.placements.next_pods(&trial.pods).next() {
            let verdicts =
                Verdicts { state: self.state, groups: &trial.groups, stored: &self.pending.stored };
            answers = verdicts.of_all_groups(pod, self.cluster);
        }
        // A group that would take the pod but for a limit or a failure is the one to look at.
        let is_obstacle = |why: &Why| {
            matches!(
                why.reason,
                Reason::AtMaximum
                    | Reason::ClusterLimit
                    | Reason::Quota
                    | Reason::Backoff
                    | Reason::Schedule
            )
        };
        answers.retain(|(_, why)| why.reason != Reason::Fits);
        answers.sort_by_key(|(_, why)| !is_obstacle(why));
        let answers = answers
            .into_iter()
            .take(MOST_ANSWERS)
            .map(|(g, why)| (self.state.groups[g].id().to_owned(), why));
        let placed = trial.placed().count();
        let pods = placed + trial.placements.count_unplaced();
        CapacityCause::DoesNotFit {
            what,
            name: name.to_owned(),
            pods,
            placed,
            answers: answers.collect(),
        }
        .into()
    }

    pub fn is_empty(&self, slot: Slot) -> bool {
        self.cluster.pods(slot).iter().all(|pod| pod.shape.role != Role::Workload)
    }

    /// The groups with a new, empty node that refuses a pod group for what the node is. Another node
    /// of the same template would be added in every pass.
    fn mismatches(&self, pods: &[PodEquivalenceGroup<'a>]) -> Vec<(GroupId, usize)> {
        let state = self.state;
        let mut mismatches = Vec::new();
        for &(id, slot) in &self.ready {
            let node = &state.nodes[id];
            let Some(g) = node.group else { continue };
            let spans_zones = state.templates[g].as_ref().is_ok_and(|it| !it.zones.is_empty());
            if state.now - node.node.created > MISMATCH_WAIT
                || node.is_outdated()
                || spans_zones
                || !self.is_empty(slot)
            {
                continue;
            }
            for (position, pod_group) in pods.iter().enumerate() {
                let failure =
                    self.cluster.check(&self.cluster.pre_filter(pod_group.sample()), slot).err();
                let is_about_node = |reason| {
                    !matches!(
                        reason,
                        Reason::PodAffinity | Reason::PodAntiAffinity | Reason::TopologySpread
                    )
                };
                if failure.is_some_and(|failure| is_about_node(failure.reason())) {
                    mismatches.push((g, position));
                }
            }
        }
        mismatches
    }
}
