//! Starts the removals that are due, as far as the parallelism flags allow, and runs the timers of
//! the rest.

use super::context::Context;
use super::methods::Command;
use super::reasons::UnremovableReasons;
use super::stranded::UnsafeToMove;
use super::{replacement, timers, victims};
use crate::model::{MOST_WORKLOADS, Marks, NodeCause, Removal, RemovalCause, RemovalPhase, Why};
use crate::plan::drainability::Drainability;
use crate::plan::resource_limiter::ResourceLimiter;
use crate::plan::state::{ByGroup, ClusterState, Decision, StateNode};

/// What may still be started in this pass.
struct ScaleDownBudget {
    removals_left: u32,
    /// Drains that have pods to move.
    drains_under_way: u32,
    /// One of them moves a pod that must not meet those of another.
    is_draining_alone: bool,
    unsafe_to_move: UnsafeToMove,
    limiter: ResourceLimiter,
    /// Each group's instances that are to go so far.
    victims: ByGroup<Vec<String>>,
}

/// Decides the node of every command.
pub(super) fn admit(context: &mut Context, mut commands: Vec<Command>) {
    let state = context.state;
    // A group whose removals keep failing must not keep the only drain slot from the others.
    commands.sort_by_key(|Command { candidate, .. }| {
        (candidate.pods_to_move > 0, context.stored[candidate.group].state.cooldowns.last_failure())
    });
    let mut budget = ScaleDownBudget::new(context);
    let mut soft_taints_left = state.settings.max_bulk_soft_taint_count;
    for command in commands {
        let id = command.candidate.node;
        let mut marks = state.nodes[id].marks.clone();
        let since = *marks.state.unneeded_since.get_or_insert(state.now);
        if command.cause.is_replacement() {
            marks = Marks::default();
        }
        let outcome = timers::check_due(context, &command, since, &mut UnremovableReasons::First)
            .and_then(|()| budget.take(state, &command));
        match outcome {
            Ok(()) => {
                marks.state.removal = Some(new_removal(state, &state.nodes[id], command.cause));
                context.decide(id, Decision::Drain { marks, why: command.why });
            }
            Err(why) if command.cause.is_replacement() => {
                context.decide(id, replacement::waiting(state, id, why));
            }
            Err(wait) => {
                if state.settings.max_bulk_soft_taint_count == 0 {
                    marks.soft_taint = false;
                } else if !marks.soft_taint && soft_taints_left > 0 {
                    marks.soft_taint = true;
                    soft_taints_left -= 1;
                }
                context.decide(id, Decision::Unneeded { marks, cause: command.why, wait });
            }
        }
    }
}

fn new_removal(state: &ClusterState, node: &StateNode, cause: RemovalCause) -> Removal {
    // Only the pods of a ready node are stranded by the drain rather than by the node's own
    // failure.
    let moved = node
        .pods
        .iter()
        .filter(|pod| node.is_ready() && state.drainability(pod) == Drainability::Moved);
    Removal {
        since: state.now,
        cause,
        phase: if node.pods.iter().any(|pod| state.drain_rules.gets_successor(pod)) {
            RemovalPhase::Surging
        } else {
            RemovalPhase::Draining
        },
        cordoned: state.settings.cordon_node_before_terminating && !node.node.cordoned,
        pods_left: node.pods.iter().filter(|pod| state.drainability(pod).needs_eviction()).count()
            as u32,
        progress_at: state.now,
        workloads: moved.take(MOST_WORKLOADS).map(|pod| pod.workload()).collect(),
    }
}

impl ScaleDownBudget {
    /// The drains that are under way count against it.
    fn new(context: &Context) -> Self {
        let state = context.state;
        let mut budget = Self {
            removals_left: state.settings.max_scale_down_parallelism,
            drains_under_way: 0,
            is_draining_alone: false,
            unsafe_to_move: UnsafeToMove::recall(context),
            limiter: context.resource_limiter(),
            victims: vec![Vec::new(); state.groups.len()].into(),
        };
        for (id, node) in state.nodes.iter_enumerated() {
            let Some(removal) = context.marks(id).and_then(|marks| marks.state.removal.as_ref())
            else {
                continue;
            };
            budget.removals_left = budget.removals_left.saturating_sub(1);
            budget.drains_under_way +=
                u32::from(removal.cause.is_of_working_node() || removal.pods_left > 0);
            budget.is_draining_alone |= budget.must_drain_alone(node);
            if let (Some(g), Some(instance)) = (node.group, node.instance) {
                budget.victims[g].push(instance.id.clone());
            }
        }
        budget
    }

    fn take(&mut self, state: &ClusterState, command: &Command) -> Result<(), Why> {
        let (settings, g, node) =
            (state.settings, command.candidate.group, &state.nodes[command.candidate.node]);
        let moves_pods = command.candidate.pods_to_move > 0 || command.cause.is_replacement();
        if self.removals_left == 0 {
            return Err(NodeCause::ParallelismLimit {
                flag: "max-scale-down-parallelism",
                limit: settings.max_scale_down_parallelism,
            }
            .into());
        }
        if moves_pods && self.drains_under_way >= settings.max_drain_parallelism {
            return Err(NodeCause::ParallelismLimit {
                flag: "max-drain-parallelism",
                limit: settings.max_drain_parallelism,
            }
            .into());
        }
        let is_draining_alone =
            self.is_draining_alone || (moves_pods && self.must_drain_alone(node));
        if moves_pods && is_draining_alone && self.drains_under_way > 0 {
            return Err(NodeCause::DrainsAlone.into());
        }
        victims::check(state, node, &state.groups[g], &self.victims[g])?;
        self.limiter.check_removal(node.node)?;

        self.limiter.add(node.node, -1);
        self.removals_left -= 1;
        self.drains_under_way += u32::from(moves_pods);
        self.is_draining_alone = is_draining_alone;
        self.victims[g].extend(node.instance.map(|instance| instance.id.clone()));
        Ok(())
    }

    fn must_drain_alone(&self, node: &StateNode) -> bool {
        node.pods.iter().any(|pod| self.unsafe_to_move.includes(pod))
    }
}
