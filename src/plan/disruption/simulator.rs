//! Tries a node's pods on the other nodes. A removal that succeeds stays in force for the next
//! node.

mod moves;

use std::cmp::Reverse;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

pub(super) use moves::MoveTrial;

use super::buffers::BufferGuard;
use super::context::Context;
use super::eligibility::Candidate;
use super::headroom::{HeadroomGuard, Waived};
use super::own_pod::OwnPod;
use super::stranded::UnsafeToMove;
use crate::model::{
    CANDIDATE_TAINT, DELETION_TAINT, Effect, EvictionBlocker, NodeCause, Pod, SurgeObstacle, Taint,
    Why,
};
use crate::plan::drainability::Drainability;
use crate::plan::state::{ByGroup, ClusterState, NodeId, StateNode};
use crate::plan::validation;
use crate::scheduling::{ClusterSnapshot, FirstFitIndex, Kind, Slot, are_equivalent};

#[derive(Clone)]
pub(super) struct RemovalSimulator<'a> {
    state: &'a ClusterState<'a>,
    /// Where pods may go: nodes that stay first, the next candidate last.
    destinations: FirstFitIndex,
    /// Where among them the search for each kind of pod last succeeded.
    last_positions: FxHashMap<Kind, usize>,
    /// How many more nodes each group can lose.
    above_minimum: ByGroup<u32>,
    /// By PodDisruptionBudget: the disruptions it still allows.
    disruptions_allowed: Vec<i32>,
    headroom: HeadroomGuard<'a>,
    buffers: Option<BufferGuard<'a>>,
    unsafe_to_move: UnsafeToMove,
    own_pod: OwnPod<'a>,
    /// Where the pods of the node on trial went.
    moved: Vec<(&'a Pod, Slot)>,
    packing: Packing,
    /// Nodes that pods go to only if no other takes them.
    shunned: Rc<FxHashSet<Slot>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Packing {
    /// The largest pod first, each on the first node that fits.
    Tight,
    /// Each on the emptiest node, as the scheduler would place it.
    LargestFirst,
    SmallestFirst,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pdbs {
    MustAllow,
    /// A drain under way has used up its PodDisruptionBudget itself, and waits for it to refill.
    MayRefill,
    /// The drain does not start in this pass.
    Later,
}

impl<'a> RemovalSimulator<'a> {
    pub fn new(
        context: &Context<'_, 'a>,
        candidates: &[Candidate],
        cluster: &ClusterSnapshot<'a>,
    ) -> Self {
        let state = context.state;
        let mut destinations = destinations(context, candidates);
        let above_minimum = state.groups.iter_enumerated().map(|(g, group)| {
            group
                .nodes_above_minimum
                .min(context.reserved.groups.size(g).saturating_sub(group.limits.min.size))
        });
        Self {
            state,
            own_pod: OwnPod::find_room(state, cluster, &mut destinations),
            destinations,
            last_positions: FxHashMap::default(),
            above_minimum: above_minimum.collect(),
            disruptions_allowed: state
                .snapshot
                .workloads
                .budgets
                .iter()
                .map(|pdb| pdb.disruptions_allowed)
                .collect(),
            headroom: HeadroomGuard::new(context),
            buffers: BufferGuard::new(context, cluster),
            unsafe_to_move: UnsafeToMove::recall(context),
            moved: Vec::new(),
            packing: Packing::Tight,
            shunned: Rc::new(shunned(context)),
        }
    }

    /// The same, for candidates in another order.
    pub fn reordered(self, context: &Context, candidates: &[Candidate]) -> Self {
        Self {
            destinations: destinations(context, candidates),
            last_positions: FxHashMap::default(),
            ..self
        }
    }

    /// Checks that the node's group stays at its minimum, with the nodes before it gone.
    pub fn check_minimum(&self, context: &Context, node: &StateNode) -> Result<(), Why> {
        match node.group {
            Some(g)
                if self.above_minimum[g]
                    < validation::room_taken(self.state.groups[g].group, node.instance) =>
            {
                Err(context.at_minimum(g))
            }
            _ => Ok(()),
        }
    }

    /// Checks that headroom would let the node go, wherever its pods went.
    pub fn check_headroom(&self, node: &StateNode) -> Result<(), Why> {
        self.headroom.clone().remove_node(self.state, node, &[])
    }

    /// Moves the node's pods to other nodes, or leaves everything as it was.
    pub fn simulate_removal(
        &mut self,
        node: &StateNode,
        pdbs: Pdbs,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Result<(), Why> {
        let disruptions = self.disruptions(node, pdbs)?;
        let closed = node.slot.filter(|slot| self.destinations.close(*slot));
        let before = cluster.checkpoint();
        self.moved.clear();
        if let Err(why) = self.empty_node(node, cluster) {
            cluster.roll_back(before);
            self.last_positions.clear();
            for slot in self.moved.iter().map(|(_, slot)| *slot).chain(closed) {
                self.destinations.reopen(slot);
            }
            return Err(why);
        }
        for pdb in disruptions {
            self.disruptions_allowed[pdb] -= 1;
        }
        if let Some(g) = node.group {
            let taken = validation::room_taken(self.state.groups[g].group, node.instance);
            self.above_minimum[g] = self.above_minimum[g].saturating_sub(taken);
        }
        Ok(())
    }

    fn empty_node(
        &mut self,
        node: &StateNode,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Result<(), Why> {
        self.move_pods(node, cluster)?;
        let own_pod = self.own_pod.without(node, cluster, &mut self.destinations)?;
        self.keep_spare_room(node)?;
        self.own_pod = own_pod;
        Ok(())
    }

    /// Counts the node out of the buffers' room and of headroom, or out of neither.
    fn keep_spare_room(&mut self, node: &StateNode) -> Result<(), Why> {
        // A node that is down is no room, and a move's drain was judged before it began.
        let is_guarded = node.is_ready() && self.headroom.waived != Waived::Everybody;
        let (Some(buffers), Some(slot), true) = (&mut self.buffers, node.slot, is_guarded) else {
            return self.headroom.remove_node(self.state, node, &self.moved);
        };
        let pending = buffers.remove_node(self.state, slot)?;
        let outcome = self.headroom.remove_node(self.state, node, &self.moved);
        if outcome.is_err() {
            buffers.take_back(pending);
        }
        outcome
    }

    /// Returns a PodDisruptionBudget for each eviction that needs one. More pods than it allows at
    /// once do not block: they leave one after another.
    fn disruptions(&self, node: &StateNode, pdbs: Pdbs) -> Result<Vec<usize>, Why> {
        let mut disruptions = Vec::new();
        if self.disruptions_allowed.is_empty() || pdbs == Pdbs::Later {
            return Ok(disruptions);
        }
        for pod in node.pods.iter().filter(|pod| self.state.drainability(pod).needs_eviction()) {
            let Some(pdb) = self.state.drain_rules.pdb_to_charge(pod)? else { continue };
            if pdbs == Pdbs::MustAllow && self.disruptions_allowed[pdb] < 1 {
                return Err(EvictionBlocker::PdbExhausted {
                    pdb: self.state.snapshot.workloads.budgets[pdb].name.clone(),
                }
                .of(pod));
            }
            disruptions.push(pdb);
        }
        Ok(disruptions)
    }

    fn move_pods(
        &mut self,
        node: &StateNode,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Result<(), Why> {
        let must_move = |pod: &&Pod| self.state.drainability(pod) == Drainability::Moved;
        let Some(slot) = node.slot else {
            // A starting node is not in the simulated cluster, and pods cannot be tried from there.
            return match node.pods.iter().copied().find(must_move) {
                Some(pod) => Err(NodeCause::StartingWithPod { pod: pod.id() }.into()),
                None => Ok(()),
            };
        };
        self.check_successors(node, cluster)?;
        let mut pods = cluster.clear(slot);
        pods.retain(must_move);
        pods.sort_by_key(|pod| Reverse((pod.shape.requests.milli_cpu, pod.shape.requests.memory)));
        if self.packing == Packing::SmallestFirst {
            pods.reverse();
        }
        // The scheduler sees a node that is being drained as present, tainted and empty.
        let mut tainted = cluster.node(slot).clone();
        tainted.taints.push(Taint::new(DELETION_TAINT, "", Effect::NoSchedule));
        cluster.replace_node(slot, tainted);
        let in_any_order = self.check_any_order(&pods, cluster);

        // A pod with affinity may fit only once its partner has moved.
        while !pods.is_empty() {
            let mut left: Vec<&Pod> = Vec::new();
            let mut last_failed: Option<&Pod> = None;
            for &pod in &pods {
                if !last_failed.is_some_and(|failed| are_equivalent(failed, pod))
                    && self.move_pod(pod, cluster)
                {
                    last_failed = None;
                } else {
                    last_failed = Some(pod);
                    left.push(pod);
                }
            }
            if left.len() == pods.len() {
                return Err(self.no_room(left[0], cluster));
            }
            pods = left;
        }
        in_any_order
    }

    /// Checks that each successor fits somewhere while the pod that it follows still runs.
    fn check_successors(
        &mut self,
        node: &StateNode,
        cluster: &ClusterSnapshot<'a>,
    ) -> Result<(), Why> {
        let (true, Some(slot)) = (self.state.settings.drain_surge, node.slot) else {
            return Ok(());
        };
        // Any other pod fits no better once its node is empty.
        let avoids_pods = |pod: &&&Pod| !pod.shape.rules.anti_affinity.is_empty();
        for &pod in cluster.pods(slot).iter().filter(avoids_pods) {
            let Some(release) = self.state.drain_rules.release_of(pod, self.state.now) else {
                continue;
            };
            if self
                .destinations
                .first_fit(cluster, &cluster.pre_filter(pod), 0..usize::MAX)
                .is_none()
            {
                let (deployment, obstacle) = (release.deployment, SurgeObstacle::NoRoomBeside);
                return Err(EvictionBlocker::CannotSurge { deployment, obstacle }.of(pod));
            }
        }
        Ok(())
    }

    /// Checks that each pod which a drain has stranded before finds room wherever the others go.
    fn check_any_order(
        &mut self,
        pods: &[&'a Pod],
        cluster: &ClusterSnapshot<'a>,
    ) -> Result<(), Why> {
        for (position, pod) in
            pods.iter().enumerate().filter(|(_, pod)| self.unsafe_to_move.includes(pod))
        {
            let others = [&pods[..position], &pods[position + 1..]].concat();
            let start = self.last_positions.get(&cluster.kind_of(pod)).copied().unwrap_or(0);
            if !cluster.fits_in_any_order(pod, &others, &mut self.destinations, start) {
                return Err(
                    NodeCause::NoSureRoom { pod: pod.id(), workload: pod.workload() }.into()
                );
            }
        }
        Ok(())
    }

    fn move_pod(&mut self, pod: &'a Pod, cluster: &mut ClusterSnapshot<'a>) -> bool {
        let found = match self.packing {
            Packing::Tight => self.first_fit(pod, cluster),
            Packing::LargestFirst | Packing::SmallestFirst => self.least_allocated(pod, cluster),
        };
        let Some(slot) = found else { return false };
        cluster.place(pod, slot);
        self.moved.push((pod, slot));
        true
    }

    fn first_fit(&mut self, pod: &'a Pod, cluster: &ClusterSnapshot<'a>) -> Option<Slot> {
        let state = cluster.pre_filter(pod);
        let start = self.last_positions.entry(cluster.kind_of(pod)).or_default();
        let ahead = self.destinations.first_fit(cluster, &state, *start..usize::MAX);
        let (position, slot) =
            ahead.or_else(|| self.destinations.first_fit(cluster, &state, 0..*start))?;
        *start = position;
        Some(slot)
    }

    fn least_allocated(&self, pod: &'a Pod, cluster: &ClusterSnapshot<'a>) -> Option<Slot> {
        let state = cluster.pre_filter(pod);
        if self.shunned.is_empty() {
            return cluster.least_allocated(&state, self.destinations.iter());
        }
        [false, true].into_iter().find_map(|is_shunned| {
            let slots =
                self.destinations.iter().filter(|slot| self.shunned.contains(slot) == is_shunned);
            cluster.least_allocated(&state, slots)
        })
    }

    fn no_room(&self, pod: &'a Pod, cluster: &ClusterSnapshot<'a>) -> Why {
        let failure_on = |slot: Slot| {
            Some((
                cluster.node(slot).name.clone(),
                cluster.check(&cluster.pre_filter(pod), slot).err()?.why(),
            ))
        };
        let example = self.destinations.iter().next_back().and_then(failure_on);
        NodeCause::NoRoom { pod: pod.id(), other_nodes: self.destinations.len(), example }.into()
    }
}

fn destinations(context: &Context, candidates: &[Candidate]) -> FirstFitIndex {
    let state = context.state;
    let is_candidate: FxHashSet<NodeId> =
        candidates.iter().map(|candidate| candidate.node).collect();
    let staying = state.nodes.keys().filter(|node| !is_candidate.contains(node));
    let mut order: Vec<NodeId> =
        staying.chain(candidates.iter().rev().map(|candidate| candidate.node)).collect();
    // Headroom is the last resort.
    if let Some(spare) = &context.reserved.spare {
        order.sort_by_cached_key(|node| {
            state.nodes[*node].group.is_some_and(|g| spare.of(g).is_some())
        });
    }
    order.into_iter().filter_map(|node| context.schedulable_slot(node)).collect()
}

/// The nodes with a soft taint, and those whose room is headroom.
fn shunned(context: &Context) -> FxHashSet<Slot> {
    let has_headroom =
        |g| context.reserved.spare.as_ref().is_some_and(|spare| spare.of(g).is_some());
    let nodes = context.state.nodes.iter();
    nodes
        .filter(|node| node.node.has_taint(CANDIDATE_TAINT) || node.group.is_some_and(has_headroom))
        .filter_map(|node| node.slot)
        .collect()
}
