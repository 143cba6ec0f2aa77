//! Lets each method propose its commands, with the removals of the methods before it in force.

use super::context::Context;
use super::eligibility::Candidate;
use super::methods::{self, Command, Unremovable};
use super::simulator::{Pdbs, RemovalSimulator};
use super::{order, victims};
use crate::model::{BudgetCause, Problem, Reason, Target, Why};
use crate::plan::resource_limiter::ResourceLimiter;
use crate::plan::state::{ByGroup, Decision, GroupStatus, StateNode};
use crate::scheduling::ClusterSnapshot;

/// One run through the candidates, in one order.
pub(super) struct Attempt<'r, 'a> {
    pub context: &'r Context<'r, 'a>,
    pub cluster: &'r mut ClusterSnapshot<'a>,
    simulator: RemovalSimulator<'a>,
    limiter: ResourceLimiter,
    /// Why a group could remove none of its candidates, even all at once.
    stuck: ByGroup<Option<Why>>,
}

type Proposals = Vec<Result<Command, Unremovable>>;

pub(super) struct Proposed<'a> {
    pub commands: Vec<Command>,
    pub remainder: Remainder<'a>,
}

/// The room and the limits that removals have left. It matches the simulated cluster only where
/// nodes are replaced, as nothing else goes on from there.
#[derive(Clone)]
pub(super) struct Remainder<'a> {
    pub simulator: RemovalSimulator<'a>,
    pub limiter: ResourceLimiter,
}

/// Also decides that the other candidates stay. `ordered` is `candidates` as [`order::arrange`] has
/// them.
pub(super) fn propose<'a>(
    context: &mut Context<'_, 'a>,
    candidates: &[Candidate],
    ordered: Vec<Candidate>,
    simulator: RemovalSimulator<'a>,
    cluster: &mut ClusterSnapshot<'a>,
) -> Proposed<'a> {
    let start = cluster.checkpoint();
    let may_try = !context.reserved.deferred_pods_need_room;
    cluster.steps.allow(if may_try { context.state.planning_budget() } else { 0 });
    let (mut proposals, mut remainder) = run(context, &ordered, simulator.clone(), cluster);
    // The order of the proposals, if another has been tried since.
    let mut chosen: Option<Vec<Candidate>> = None;
    let mut run_again = |ordered: Vec<Candidate>| {
        cluster.roll_back(start);
        cluster.steps.allow(context.state.planning_budget());
        run(context, &ordered, simulator.clone().reordered(context, &ordered), cluster)
    };
    let lost_timers = |proposals: &Proposals| {
        let staying = proposals.iter().filter_map(|proposal| proposal.as_ref().err());
        staying.filter(|unremovable| context.unneeded_since(unremovable.node).is_some()).count()
    };
    // New timers change the order, and so the packing. The order that started them must not be lost
    // by that alone, or they would be started and stopped for ever.
    if lost_timers(&proposals) > 0 && may_try {
        let newest_timer =
            candidates.iter().filter_map(|candidate| context.unneeded_since(candidate.node)).max();
        let earlier_order = order::arrange(context, candidates, newest_timer);
        let (as_before, _) = run_again(earlier_order.clone());
        chosen = Some(ordered.clone());
        if lost_timers(&as_before) < lost_timers(&proposals) {
            proposals = as_before;
            chosen = Some(earlier_order);
        }
    }
    // Nodes that can never go must not use up the steps in every pass.
    let is_untried = |proposal: &Result<Command, Unremovable>| {
        proposal.as_ref().is_err_and(|it| it.why.reason == Reason::PlanningBudget)
    };
    if may_try && proposals.iter().any(is_untried) {
        let turned_order = order::take_turns(context, ordered.clone());
        let (in_turn, _) = run_again(turned_order.clone());
        chosen.get_or_insert(ordered);
        let removals = |proposals: &Proposals| proposals.iter().flatten().count();
        if removals(&in_turn) > removals(&proposals) {
            proposals = in_turn;
            chosen = Some(turned_order);
        }
    }
    if let Some(order) = chosen
        && context.state.replaces_nodes()
    {
        (_, remainder) = run_again(order);
    }
    let mut commands = Vec::new();
    for proposal in proposals {
        match proposal {
            Ok(command) => commands.push(command),
            Err(Unremovable { node, why }) if why.reason == Reason::PlanningBudget => {
                let marks = context.state.nodes[node].marks.clone();
                context.decide(node, Decision::Unjudged { marks, why });
            }
            Err(Unremovable { node, why }) => context.decide(node, Decision::Keep(why)),
        }
    }
    Proposed { commands, remainder }
}

fn run<'a>(
    context: &Context<'_, 'a>,
    ordered: &[Candidate],
    simulator: RemovalSimulator<'a>,
    cluster: &mut ClusterSnapshot<'a>,
) -> (Proposals, Remainder<'a>) {
    let mut attempt = Attempt {
        context,
        cluster,
        simulator,
        limiter: context.resource_limiter(),
        stuck: stuck_groups(context, ordered),
    };
    let mut proposals = Vec::new();
    for candidates in ordered.chunk_by(|a, b| methods::rank(a) == methods::rank(b)) {
        proposals.extend(methods::of(&candidates[0]).propose(candidates, &mut attempt));
    }
    (proposals, Remainder { simulator: attempt.simulator, limiter: attempt.limiter })
}

impl Attempt<'_, '_> {
    /// Takes the node out of the simulated cluster if every limit allows that and its pods fit
    /// elsewhere.
    pub fn try_remove(&mut self, candidate: &Candidate) -> Result<(), Why> {
        let node = &self.context.state.nodes[candidate.node];
        self.simulator.check_minimum(self.context, node)?;
        if let Some(why) = &self.stuck[candidate.group] {
            return Err(why.clone());
        }
        self.limiter.check_removal(node.node)?;
        if self.cluster.steps.are_used_up() {
            return Err(BudgetCause::Node.into());
        }
        self.simulator.simulate_removal(node, Pdbs::MustAllow, self.cluster)?;
        self.limiter.add(node.node, -1);
        Ok(())
    }
}

/// Reports the candidates that the planning budget did not reach.
pub(super) fn untried(context: &Context) -> Option<Problem> {
    let state = context.state;
    let decisions = state.nodes.keys().filter_map(|node| context.decision(node));
    let nodes = decisions.filter(|it| it.why().reason == Reason::PlanningBudget).count();
    let cause = BudgetCause::NodesLeft { nodes, budget: state.settings.planning_budget };
    (nodes > 0).then(|| Why::from(cause).about(Target::Cluster))
}

/// A node that cannot go must not keep the room and the disruptions from one that can.
fn stuck_groups(context: &Context, candidates: &[Candidate]) -> ByGroup<Option<Why>> {
    let state = context.state;
    let mut going: ByGroup<Vec<&StateNode>> = vec![Vec::new(); state.groups.len()].into();
    for id in candidates.iter().map(|candidate| candidate.node).chain(context.draining_nodes()) {
        if let Some(g) = state.nodes[id].group {
            going[g].push(&state.nodes[id]);
        }
    }
    let obstacle = |(group, nodes): (&GroupStatus, Vec<&StateNode>)| {
        let instances: Vec<String> =
            nodes.iter().filter_map(|node| Some(node.instance?.id.clone())).collect();
        let named = nodes.iter().find(|node| !node.is_anonymous());
        victims::check(state, named.or(nodes.first())?, group, &instances).err()
    };
    state.groups.iter().zip(going).map(obstacle).collect()
}
