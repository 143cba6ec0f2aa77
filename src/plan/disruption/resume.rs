//! Decides, for each drain that an earlier pass began, whether it goes on.

use super::context::Context;
use super::reasons::UnremovableReasons;
use super::simulator::{Pdbs, RemovalSimulator};
use super::{eligibility, successors, victims};
use crate::model::{
    Cause, EvictionBlocker, LeverCause, Marks, NodeCause, Pod, Problem, Reason, Removal,
    RemovalCause, RemovalPhase, Role, Span, Target, Why,
};
use crate::plan::drainability::Drainability;
use crate::plan::state::{ClusterState, Decision, GroupId, GroupStatus, StateNode};
use crate::plan::validation;
use crate::scheduling::ClusterSnapshot;

/// A drained node waits at least this long for its group to settle.
const SHORTEST_WAIT: Span = Span::minutes(5);

pub(super) fn drains<'a>(
    context: &mut Context<'_, 'a>,
    simulator: &mut RemovalSimulator<'a>,
    cluster: &mut ClusterSnapshot<'a>,
) -> Vec<Problem> {
    let state = context.state;
    let mut problems = Vec::new();
    for id in context.draining_nodes().collect::<Vec<_>>() {
        let node = &state.nodes[id];
        let (Some(g), Some(removal)) = (node.group, &node.marks.state.removal) else { continue };
        let mut go_on = || {
            simulator.check_minimum(context, node)?;
            let removal = check(context, node, g, removal)?;
            if removal.cause.is_replacement() {
                simulator.resume_move(node, cluster)?;
            } else {
                simulator.simulate_removal(node, Pdbs::MayRefill, cluster)?;
            }
            Ok::<Removal, Why>(removal)
        };
        let target = Target::Node(node.name().to_owned());
        match go_on() {
            Ok(removal) => {
                let stuck = pods_that_did_not_stop(state, node);
                if removal.cause.is_of_working_node() && !stuck.is_empty() {
                    problems
                        .push(Why::from(NodeCause::PodsDidNotStop { pods: stuck }).about(target));
                }
                let why = match successors::wait(state, node) {
                    Some(why) => why,
                    None => {
                        NodeCause::Draining { since: removal.since, pods_left: removal.pods_left }
                            .into()
                    }
                };
                let mut marks = node.marks.clone();
                marks.state.removal = Some(removal);
                context.decide(id, Decision::Drain { marks, why });
            }
            Err(why) => {
                if why.reason == Reason::DrainTimedOut {
                    context.stored[g].state.cooldowns.scale_down_failed(state.now);
                    problems.push(why.clone().about(target));
                }
                // A move records its own failure.
                if matches!(why.cause(), Cause::Node(NodeCause::SuccessorTimedOut { .. }))
                    && !context.is_in_move(id)
                {
                    context.note_failure(g, node.name(), &why);
                }
                context.decide(id, Decision::Keep(why));
                if let Some(slot) = node.slot {
                    cluster.replace_node(slot, node.node.with_marks(&Marks::default()));
                }
            }
        }
    }
    problems
}

/// Returns the removal with its progress brought up to date, or why it must end.
fn check(
    context: &Context,
    node: &StateNode,
    g: GroupId,
    removal: &Removal,
) -> Result<Removal, Why> {
    let (state, group) = (context.state, &context.state.groups[g]);
    eligibility::check_allowed(state, node, group, &mut UnremovableReasons::First)?;
    let draining = group.members.iter().filter(|peer| context.is_draining(**peer));
    let instances: Vec<String> =
        draining.filter_map(|peer| Some(state.nodes[*peer].instance?.id.clone())).collect();
    victims::check(state, node, group, &instances)?;
    if removal.cause.is_requested() && state.removal_request(node).is_none() {
        return Err(LeverCause::RemovalWithdrawn.into());
    }
    if removal.cause == RemovalCause::Unready && node.is_ready() {
        return Err(NodeCause::ReadyAgain.into());
    }
    if removal.cause.is_replacement() {
        validation::check_may_disrupt(node.node, node.pods.iter().copied(), state.now)?;
    }
    let (to_evict, has_terminating) = remaining_pods(state, node, group, removal.cause)?;
    if let Some(why) = &group.limits.drain_ban
        && !to_evict.is_empty()
    {
        return Err(why.clone());
    }

    let mut removal = removal.clone();
    // A terminating pod has its own deadline, and the next band of pods waits for it.
    if (to_evict.len() as u32) < removal.pods_left || has_terminating {
        removal.progress_at = state.now;
    }
    removal.pods_left = to_evict.len() as u32;
    if removal.phase == RemovalPhase::Deleting {
        removal.phase = RemovalPhase::Draining;
    }
    // The time for evictions starts once the successors are ready.
    let awaits_successors = successors::check(state, node, removal.since)?;
    if awaits_successors || removal.phase == RemovalPhase::Surging {
        removal.progress_at = state.now;
        removal.phase =
            if awaits_successors { RemovalPhase::Surging } else { RemovalPhase::Draining };
    }
    let waited = state.now - removal.progress_at;
    // The pass that began the drain may have been killed or lost a reply before any eviction, and
    // giving a move up wastes its new nodes.
    let is_untried = removal.cause.is_replacement()
        && waited <= state.settings.max_pass_gap
        && state.snapshot.last_pass.as_ref().is_none_or(|last| last.at <= removal.progress_at);
    match (to_evict.first(), context.change_under_way(g)) {
        (Some(pod), _) if waited > state.settings.max_pod_eviction_time && !is_untried => {
            let pdb = state.drain_rules.pdbs_of(pod).next().map(|(_, pdb)| pdb.name.clone());
            Err(NodeCause::EvictionTimedOut { pod: pod.id(), waited, pdb }.into())
        }
        (None, Some(wait)) if waited > group.settings.provision_time.max(SHORTEST_WAIT) => {
            Err(NodeCause::RemovalTimedOut { waited, wait }.into())
        }
        _ => Ok(removal),
    }
}

/// Returns the pods that are still to evict, and whether any is terminating.
fn remaining_pods<'a>(
    state: &ClusterState,
    node: &StateNode<'a>,
    group: &GroupStatus,
    cause: RemovalCause,
) -> Result<(Vec<&'a Pod>, bool), Why> {
    let mut to_evict = Vec::new();
    let mut has_terminating = false;
    for &pod in &node.pods {
        match (state.drainability(pod), pod.deletion_timestamp) {
            (Drainability::Finishing(_), Some(until)) => {
                return Err(EvictionBlocker::OutlastsDrain { until }.of(pod));
            }
            (Drainability::Blocks(why) | Drainability::Finishing(why), _) => return Err(why),
            (Drainability::Moved | Drainability::Dropped, _)
                if group.settings.removes_only_empty_nodes() && !cause.is_requested() =>
            {
                return Err(NodeCause::NotEmpty { pod: pod.id() }.into());
            }
            (Drainability::Moved, _) if cause == RemovalCause::Empty => {
                return Err(NodeCause::PodArrived { pod: pod.id() }.into());
            }
            (Drainability::Moved | Drainability::Dropped, _) => to_evict.push(pod),
            (Drainability::Terminating, _) => has_terminating = true,
            (Drainability::Ignored | Drainability::Own | Drainability::Daemon, _) => {}
        }
    }
    Ok((to_evict, has_terminating))
}

fn pods_that_did_not_stop(state: &ClusterState, node: &StateNode) -> Vec<String> {
    let stuck = node.pods.iter().filter(|pod| {
        pod.shape.role == Role::Workload && state.drain_rules.is_given_up(pod, state.now)
    });
    stuck.map(|pod| pod.id()).collect()
}
