//! Tries a node's pods on the other nodes. What succeeds stays in force for the next node.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::candidates::Candidate;
use super::own_pod::OwnPod;
use super::reserves::Reserves;
use crate::model::{DELETION_TAINT, Effect, Pod, Reason, Taint, Timestamp, Why, counted};
use crate::plan::census::{Census, NodeView};
use crate::plan::drain_rules::{DrainRules, Drainability};
use crate::plan::headroom::Reserve;
use crate::plan::seating::are_alike;
use crate::plan::stranded::Stranded;
use crate::scheduling::{ClusterSnapshot, FirstFitIndex, Kind, Slot};

#[derive(Clone)]
pub(crate) struct Moves<'r, 's, 'a> {
    rules: &'r DrainRules<'s>,
    /// Where pods may go: nodes that stay first, the next candidate last.
    seats: FirstFitIndex,
    /// By budget: the disruptions it still allows.
    allowed: Vec<i32>,
    budget_names: Vec<&'s str>,
    /// Where the search for each kind of pod last succeeded.
    last_seats: FxHashMap<Kind, usize>,
    reserves: Reserves<'s, 'a>,
    stranded: Stranded,
    own_pod: OwnPod<'a>,
    /// Where the pods of the node on trial went.
    moved: Vec<(&'a Pod, Slot)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Budgets {
    MustAllow,
    /// A drain under way has spent its budget itself, and waits for it to refill.
    MayRefill,
}

impl<'r, 's: 'a, 'a> Moves<'r, 's, 'a> {
    pub fn new(
        census: &Census<'s>,
        candidates: &[Candidate],
        rules: &'r DrainRules<'s>,
        reserves: Vec<Option<Reserve<'a>>>,
        layout: &ClusterSnapshot<'a>,
    ) -> Self {
        let (budgets, reserves) = (&census.snapshot.workloads.budgets, Reserves::new(census, reserves));
        let mut seats = seats(census, candidates, &reserves);
        Self {
            rules,
            own_pod: OwnPod::find_room(census, layout, &mut seats),
            seats,
            allowed: budgets.iter().map(|budget| budget.disruptions_allowed).collect(),
            budget_names: budgets.iter().map(|budget| budget.name.as_str()).collect(),
            last_seats: FxHashMap::default(),
            reserves,
            stranded: Stranded::recall(census),
            moved: Vec::new(),
        }
    }

    /// The same, for candidates in another order.
    pub fn reordered(&self, census: &Census<'s>, candidates: &[Candidate]) -> Self {
        Self { seats: seats(census, candidates, &self.reserves), last_seats: FxHashMap::default(), ..self.clone() }
    }

    pub fn vacate(
        &mut self,
        view: &NodeView<'s>,
        layout: &mut ClusterSnapshot<'a>,
        now: Timestamp,
        budgets: Budgets,
    ) -> Result<(), Why> {
        let charges = self.charges(view, now, budgets)?;
        let seat = view.slot.filter(|slot| self.seats.close(*slot));
        let before = layout.checkpoint();
        self.moved.clear();
        let outcome =
            self.move_pods(view, layout, now).and_then(|()| self.own_pod.without(view, layout, &mut self.seats));
        let outcome =
            outcome.and_then(|own_pod| self.reserves.charge(view, &self.moved).map(|()| self.own_pod = own_pod));
        if let Err(why) = outcome {
            layout.roll_back(before);
            self.last_seats.clear();
            self.moved.iter().map(|(_, slot)| *slot).chain(seat).for_each(|slot| self.seats.reopen(slot));
            return Err(why);
        }
        charges.into_iter().for_each(|budget| self.allowed[budget] -= 1);
        Ok(())
    }

    /// More pods than a budget allows at once do not block: they leave one after another.
    fn charges(&self, view: &NodeView, now: Timestamp, budgets: Budgets) -> Result<Vec<usize>, Why> {
        let mut charges = Vec::new();
        for pod in view.pods.iter().filter(|pod| !self.allowed.is_empty() && self.rules.fate(pod, now).needs_eviction())
        {
            let Some(budget) = self.rules.budget_to_charge(pod)? else { continue };
            if budgets == Budgets::MustAllow && self.allowed[budget] < 1 {
                let message = format!(
                    "the budget {} of pod {} has no disruption left to allow",
                    self.budget_names[budget],
                    pod.id()
                );
                return Err(Why::new(Reason::DisruptionBudget, message));
            }
            charges.push(budget);
        }
        Ok(charges)
    }

    /// Whether headroom would keep the node, wherever its pods went.
    pub fn check_headroom(&self, view: &NodeView) -> Result<(), Why> {
        self.reserves.clone().charge(view, &[])
    }

    fn move_pods(&mut self, view: &NodeView<'s>, layout: &mut ClusterSnapshot<'a>, now: Timestamp) -> Result<(), Why> {
        let Some(slot) = view.slot else {
            // A starting node is not in the layout, and pods cannot be tried from there.
            let stranded = view.pods.iter().find(|pod| self.rules.fate(pod, now) == Drainability::Moved);
            return stranded.map_or(Ok(()), |pod| {
                Err(Why::new(Reason::Starting, format!("it is still starting, and holds pod {}", pod.id())))
            });
        };
        let mut pods = layout.clear(slot);
        pods.retain(|pod| self.rules.fate(pod, now) == Drainability::Moved);
        pods.sort_by_key(|pod| Reverse((pod.shape.requests.milli_cpu, pod.shape.requests.memory)));
        // The scheduler sees a node that is being drained as present, tainted and empty.
        let mut tainted = layout.node(slot).clone();
        tainted.taints.push(Taint::new(DELETION_TAINT, "", Effect::NoSchedule));
        layout.replace_node(slot, tainted);

        let doubt = self.check_stranded(&pods, layout);

        // A pod with affinity may fit only once its partner has moved.
        while !pods.is_empty() {
            let before = pods.len();
            let mut refused: Option<&Pod> = None;
            pods.retain(|&pod| {
                let is_moved = !refused.is_some_and(|refused| are_alike(refused, pod)) && self.move_pod(pod, layout);
                refused = if is_moved { None } else { Some(pod) };
                !is_moved
            });
            if pods.len() == before {
                return Err(self.no_room(pods[0], layout));
            }
        }
        doubt
    }

    fn check_stranded(&mut self, pods: &[&'a Pod], layout: &ClusterSnapshot<'a>) -> Result<(), Why> {
        for (position, pod) in pods.iter().enumerate().filter(|(_, pod)| self.stranded.includes(pod)) {
            let others = [&pods[..position], &pods[position + 1..]].concat();
            let start = self.last_seats.get(&layout.kind_of(pod)).copied().unwrap_or(0);
            if !layout.is_sure_of_a_seat(pod, &others, &mut self.seats, start) {
                let message = format!(
                    "a drain has left a pod of {} pending before, and the node's other pods could take the room that {} needs",
                    pod.workload(),
                    pod.id()
                );
                return Err(Why::new(Reason::NoSureRoom, message));
            }
        }
        Ok(())
    }

    fn move_pod(&mut self, pod: &'a Pod, layout: &mut ClusterSnapshot<'a>) -> bool {
        let (query, start) = (layout.query(pod), self.last_seats.entry(layout.kind_of(pod)).or_default());
        let ahead = self.seats.first_fit(layout, &query, *start..usize::MAX);
        let seat = ahead.or_else(|| self.seats.first_fit(layout, &query, 0..*start)).map(|(position, slot)| {
            *start = position;
            slot
        });
        seat.inspect(|slot| layout.place(pod, *slot)).inspect(|slot| self.moved.push((pod, *slot))).is_some()
    }

    fn no_room(&self, pod: &'a Pod, layout: &ClusterSnapshot<'a>) -> Why {
        let query = layout.query(pod);
        let example = self
            .seats
            .iter()
            .next_back()
            .and_then(|slot| Some((&layout.node(slot).name, layout.check(&query, slot).err()?)));
        let message = match example {
            Some((node, refusal)) => format!(
                "pod {} fits none of the {}; on {node}, {refusal}",
                pod.id(),
                counted(self.seats.len(), "remaining node")
            ),
            None => format!("pod {} has no other node to go to", pod.id()),
        };
        Why::new(Reason::NoRoomElsewhere, message)
    }
}

fn seats(census: &Census, candidates: &[Candidate], reserves: &Reserves) -> FirstFitIndex {
    let is_candidate: FxHashSet<usize> = candidates.iter().map(|candidate| candidate.node).collect();
    let staying = (0..census.nodes.len()).filter(|i| !is_candidate.contains(i));
    let mut order: Vec<usize> = staying.chain(candidates.iter().rev().map(|candidate| candidate.node)).collect();
    // Headroom is the last resort.
    order.sort_by_key(|i| census.nodes[*i].group.is_some_and(|g| reserves.is_kept_in(g)));
    order.into_iter().filter_map(|i| census.nodes[i].open_slot()).collect()
}
