//! Finds new moves: for requested and expired nodes, then towards higher priorities, then to save money.

mod cheaper;
mod find;

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::admission::Admission;
use super::open_moves::summary;
use super::search::{Goal, Offer, Search};
use super::{MovePlan, candidates, closing};
use crate::model::{MoveCause, MoveSummary, Problem, Reason, ReplaceReason, Timestamp, Why};
use crate::plan::disruption::attempt::Remainder;
use crate::plan::disruption::context::Context;
use crate::plan::state::{ClusterState, Decision, NodeId};
use crate::plan::{MoveFinding, MoveStage, Trace};
use crate::scheduling::ClusterSnapshot;
use crate::settings::Expander;

const MOST_OLD_NODES: usize = 10;
/// Of each reason, moves that cannot begin yet. More would cost time and tell nobody anything new.
const MOST_LISTED: usize = 20;
/// The search for one reason takes no more than one step for each pod, or this many.
const LEAST_STEPS: u64 = 40_000;

struct Proposer<'r, 'a> {
    context: &'r Context<'r, 'a>,
    cluster: &'r mut ClusterSnapshot<'a>,
    remainder: Remainder<'a>,
    search: Search<'r, 'a>,
    admission: Admission<'r, 'a>,
    plan: &'r mut MovePlan,
    /// Whether each node that was looked at may be replaced.
    verdicts: FxHashMap<NodeId, Result<(), Why>>,
    /// The old nodes of the moves found so far.
    taken: FxHashSet<NodeId>,
    /// Since when each cheaper move has been worthwhile, by its first node.
    timers: FxHashMap<NodeId, Timestamp>,
    /// The old nodes of the moves that begin.
    begun: Vec<(NodeId, Why)>,
}

/// What the search for some old nodes has come to.
enum Found<'a> {
    /// It is in force in the simulated cluster.
    Move(Offer, Box<Remainder<'a>>),
    /// It would work, but its group cannot add the nodes.
    Blocked(Offer, Why),
    Nothing(Option<Why>),
}

pub(in crate::plan::disruption) fn propose<'a>(
    context: &mut Context<'_, 'a>,
    remainder: Remainder<'a>,
    plan: &mut MovePlan,
    cluster: &mut ClusterSnapshot<'a>,
    trace: &mut Trace,
) {
    let state = context.state;
    let traced = trace.node(state);
    let mut timers = FxHashMap::default();
    if state.replaces_nodes() {
        plan.problems.extend(useless_settings(state));
        let mut proposer = Proposer {
            context,
            cluster,
            search: Search::new(context, &remainder.simulator),
            remainder,
            admission: Admission::new(context),
            plan,
            verdicts: FxHashMap::default(),
            taken: FxHashSet::default(),
            timers: FxHashMap::default(),
            begun: Vec::new(),
        };
        if may_propose(context) {
            proposer.replace_requested();
            proposer.replace_expired();
            proposer.replace_lower_priorities();
            proposer.save_money();
        }
        trace.not_replaced = traced.and_then(|node| proposer.why_not(node));
        let Proposer { timers: found, begun, remainder, .. } = proposer;
        timers = found;
        for (id, why) in begun {
            context.revise(id, Decision::Keep(why));
        }
        closing::close_nodes(context, &remainder.simulator, plan, cluster);
    }
    store_timers(context, &timers);
}

fn may_propose(context: &Context) -> bool {
    let state = context.state;
    // Without the priorities, a cheaper move could undo a preferred one.
    let lacks_priorities = state.settings.expander.0.contains(&Expander::Priority)
        && state.snapshot.workloads.priorities_error.is_some();
    !(lacks_priorities
        || context.reserved.deferred_pods_need_room
        || state.overrides.scale_up_only_for_pods)
}

fn useless_settings(state: &ClusterState) -> Vec<Problem> {
    let groups_with =
        |reason| state.groups.iter().filter(move |group| group.settings.replace_nodes.has(reason));
    let mut flaws = Vec::new();
    if groups_with(ReplaceReason::Preferred).next().is_some()
        && !state.settings.expander.0.contains(&Expander::Priority)
    {
        flaws.push("--replace-nodes=preferred has no effect, as --expander does not have priority");
    }
    let mut prices =
        groups_with(ReplaceReason::Cheaper).map(|group| group.settings.hourly_price).peekable();
    if prices.peek().is_some() && prices.all(|price| price.is_none()) {
        flaws.push("--replace-nodes=cheaper has no effect, as none of its groups has a price; set hourly-price in the setting groups, or on Azure pass --azure-retail-prices");
    }
    flaws.into_iter().map(|flaw| Problem::cluster(Reason::InvalidConfiguration, flaw)).collect()
}

/// A timer outlasts the start of its move, whose scale-up may be lost.
fn store_timers(context: &mut Context, timers: &FxHashMap<NodeId, Timestamp>) {
    let state = context.state;
    for (g, group) in state.groups.iter_enumerated() {
        let stored = context.stored[g].state.moves.worthwhile();
        if stored.is_empty() && timers.is_empty() {
            continue;
        }
        let running = group.members.iter().filter_map(|id| {
            let name = state.nodes[*id].name();
            let since =
                if context.old_nodes.contains(id) { stored.get(name) } else { timers.get(id) };
            Some((name.to_owned(), *since?))
        });
        let running: Vec<_> = running.collect();
        context.stored[g].state.moves.set_worthwhile(running);
    }
}

impl<'a> Proposer<'_, 'a> {
    /// Buys room for the nodes that a person wants gone, in their own group if it can add any.
    fn replace_requested(&mut self) {
        let (context, reason) = (self.context, ReplaceReason::Requested);
        for node in self.staying(|id| context.is_requested(id)) {
            self.cluster.steps.allow(context.state.planning_budget());
            let mut found = Found::Nothing(self.check(node).err());
            if matches!(found, Found::Nothing(None)) {
                found = self.find(reason, Goal::SameGroup, &[node], &[]);
                if !matches!(found, Found::Move(..))
                    && let elsewhere @ Found::Move(..) =
                        self.find(reason, Goal::AnyGroup, &[node], &[])
                {
                    found = elsewhere;
                }
            }
            match found {
                Found::Nothing(why) => {
                    self.list_obstacle(reason, node, why.unwrap_or(MoveCause::NoGroup.into()))
                }
                found => self.settle(reason, found, context.state.now),
            }
        }
    }

    /// Those whose jobs have finished first, then the oldest. A better group is taken if there is
    /// one, so that the pods move only once.
    fn replace_expired(&mut self) {
        let state = self.context.state;
        let mut nodes = self.staying(|id| candidates::is_expired(state, id));
        nodes.sort_by_key(|id| {
            (state.nodes[*id].node.replacing().is_none(), state.nodes[*id].node.created)
        });
        self.for_each_in_turn(ReplaceReason::Expired, &nodes, 0, |this, node| {
            let mut found = Found::Nothing(this.check(node).err());
            if matches!(found, Found::Nothing(None)) {
                let better = [
                    (ReplaceReason::Preferred, Goal::HigherPriority),
                    (ReplaceReason::Cheaper, Goal::Cheaper),
                ];
                let better = better
                    .into_iter()
                    .filter(|(reason, _)| candidates::is_on(state, node, *reason));
                for goal in better.map(|(_, goal)| goal).chain([Goal::SameGroup]) {
                    let fillers = if goal == Goal::SameGroup { &nodes[..] } else { &[] };
                    found = this.find(ReplaceReason::Expired, goal, &[node], fillers);
                    if matches!(found, Found::Move(..)) {
                        break;
                    }
                }
            }
            match found {
                Found::Nothing(why) => this.list_obstacle(
                    ReplaceReason::Expired,
                    node,
                    why.unwrap_or(MoveCause::NoGroup.into()),
                ),
                found => this.settle(ReplaceReason::Expired, found, state.now),
            }
        });
    }

    /// The lowest priority first, then the most expensive.
    fn replace_lower_priorities(&mut self) {
        let (state, expander) = (self.context.state, &self.context.reserved.expander);
        let priority = |id: NodeId| state.nodes[id].group.and_then(|g| expander.priority(g));
        let highest = self.search.groups.iter().filter_map(|g| expander.priority(*g)).max();
        let mut nodes = self.staying(|id| {
            candidates::is_on(state, id, ReplaceReason::Preferred) && priority(id) < highest
        });
        nodes.sort_by_key(|id| (priority(*id), Reverse(state.price_of(*id))));
        self.for_each_in_turn(ReplaceReason::Preferred, &nodes, 0, |this, node| {
            if this.check(node).is_ok() {
                let found =
                    this.find(ReplaceReason::Preferred, Goal::HigherPriority, &[node], &nodes);
                this.settle(ReplaceReason::Preferred, found, state.now);
            }
        });
    }

    /// The nodes that no method removes, and that no move has.
    fn staying(&self, is_wanted: impl Fn(NodeId) -> bool) -> Vec<NodeId> {
        self.context.state.nodes.keys().filter(|id| self.is_free(*id) && is_wanted(*id)).collect()
    }

    fn is_free(&self, id: NodeId) -> bool {
        let (context, node) = (self.context, &self.context.state.nodes[id]);
        matches!(context.decision(id), Some(Decision::Keep(_)))
            && node.decision.is_none()
            && node.node.removal().is_none()
            && !context.is_in_move(id)
            && !self.taken.contains(&id)
    }

    /// Visits nodes until the steps are used up, or enough moves wait. The `first` few are
    /// visited in any case.
    fn for_each_in_turn(
        &mut self,
        reason: ReplaceReason,
        nodes: &[NodeId],
        first: usize,
        mut visit: impl FnMut(&mut Self, NodeId),
    ) {
        let state = self.context.state;
        let pods = state.snapshot.workloads.pods.len() as u64;
        let steps = if state.overrides.lists_all_moves { u64::MAX } else { LEAST_STEPS.max(pods) };
        let steps = steps.min(state.planning_budget());
        let is_enough = |this: &Self| {
            let waiting = this
                .plan
                .findings
                .iter()
                .filter(|it| it.kind == reason && it.stage == MoveStage::Waiting);
            !state.overrides.lists_all_moves && waiting.count() >= MOST_LISTED
        };
        // The best nodes get half of the steps. The rest goes to others, from a place that differs
        // in each pass, so that all have their turn.
        let mut rest = nodes.to_vec();
        for least in [first.max(1), 1] {
            self.cluster.steps.allow(steps / 2);
            let mut visited = 0;
            while visited < rest.len() && (visited < least || !self.cluster.steps.are_used_up()) {
                if is_enough(self) {
                    return;
                }
                if !self.taken.contains(&rest[visited]) {
                    visit(self, rest[visited]);
                }
                visited += 1;
            }
            rest.drain(..visited);
            if rest.is_empty() {
                return;
            }
            let start = state.take_turns(0..rest.len());
            rest.rotate_left(start);
        }
    }

    /// Checks that the node may be replaced now.
    fn check(&mut self, node: NodeId) -> Result<(), Why> {
        let (context, simulator, steps) =
            (self.context, &self.remainder.simulator, &self.cluster.steps);
        let verdict = self.verdicts.entry(node).or_insert_with(|| {
            steps.take(2 * context.state.nodes[node].pods.len() as u64);
            candidates::check_new(context, simulator, node)?.postponed.map_or(Ok(()), Err)
        });
        verdict.clone()
    }

    /// Lists what was found, and begins it if it is due. `since` is when it first was worthwhile.
    fn settle(&mut self, reason: ReplaceReason, found: Found<'a>, since: Timestamp) {
        let (offer, obstacle) = match found {
            Found::Move(offer, remainder) => {
                self.remainder = *remainder;
                self.search.remove(&offer.old_nodes);
                self.taken.extend(&offer.old_nodes);
                (offer, None)
            }
            Found::Blocked(offer, why) => (offer, Some(why)),
            Found::Nothing(_) => return,
        };
        let record = self.admission.record(reason, &offer);
        let group = offer.new_nodes.map_or("", |(g, _)| self.context.state.groups[g].id());
        let summary = summary(&record, group);
        let outcome = match obstacle {
            Some(why) => Err((MoveStage::Blocked, why)),
            None => self
                .admission
                .begin(&offer, &record, since, self.plan)
                .map_err(|why| (MoveStage::Waiting, why)),
        };
        let (stage, why) = outcome.err().unwrap_or_else(|| {
            let why = Why::from(MoveCause::Begin(vec![summary.clone()]));
            self.begun.extend(offer.old_nodes.iter().map(|id| (*id, why.clone())));
            (MoveStage::Beginning, why)
        });
        self.list(MoveFinding::new(stage, summary, record.pods, why));
    }

    /// An expired or requested node that stays is worth a word, whatever keeps it.
    fn list_obstacle(&mut self, reason: ReplaceReason, node: NodeId, why: Why) {
        let nodes = vec![self.context.state.nodes[node].name().to_owned()];
        let summary = MoveSummary { reason, nodes, new_nodes: None, hourly_saving: None };
        self.list(MoveFinding::new(MoveStage::Blocked, summary, 0, why));
    }

    fn list(&mut self, finding: MoveFinding) {
        let findings = &mut self.plan.findings;
        let is_blocked = |it: &MoveFinding| it.stage == MoveStage::Blocked;
        // A node that one reason cannot move is named once, or by the move that another has found.
        let shares_a_node = |it: &MoveFinding| {
            is_blocked(it) && it.nodes.iter().any(|node| finding.nodes.contains(node))
        };
        if !is_blocked(&finding) {
            findings.retain(|it| !shares_a_node(it));
        } else if findings.iter().any(shares_a_node)
            || (findings.iter().filter(|it| is_blocked(it) && it.kind == finding.kind).count()
                >= MOST_LISTED
                && !self.context.state.overrides.lists_all_moves)
        {
            return;
        }
        findings.push(finding);
    }

    /// Why `explain`'s node is in no move, looked at as if it were its turn.
    fn why_not(&mut self, node: NodeId) -> Option<Why> {
        let state = self.context.state;
        let group = &state.groups[state.nodes[node].group?];
        if self.context.is_requested(node) {
            return None;
        }
        if group.settings.replace_nodes.0.is_empty() {
            return Some(MoveCause::Off.into());
        }
        if !self.is_free(node) {
            return None;
        }
        let is_on = |reason| candidates::is_on(state, node, reason);
        let has_better = !self.search.targets(Goal::HigherPriority, &[node]).is_empty();
        let (reason, goal, otherwise) = if candidates::is_expired(state, node) {
            (ReplaceReason::Expired, Goal::SameGroup, MoveCause::NoGroup)
        } else if is_on(ReplaceReason::Preferred) && has_better {
            (ReplaceReason::Preferred, Goal::HigherPriority, MoveCause::NoGroup)
        } else if !is_on(ReplaceReason::Cheaper) {
            return Some(MoveCause::NoReasonApplies.into());
        } else if state.price_of(node).is_none() {
            return Some(MoveCause::NoPrice.into());
        } else {
            let min_saving = self.search.economy.min_saving(&[node]);
            (ReplaceReason::Cheaper, Goal::Cheaper, MoveCause::NoSaving { min_saving })
        };
        if let Err(why) = self.check(node) {
            return Some(why);
        }
        let before = self.cluster.checkpoint();
        let found = self.find(reason, goal, &[node], &[]);
        self.cluster.roll_back(before);
        Some(match found {
            Found::Move(..) => self.admission.over_budget(),
            Found::Blocked(_, why) => why,
            Found::Nothing(why) => why.unwrap_or(otherwise.into()),
        })
    }
}
