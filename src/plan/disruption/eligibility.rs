//! Whether a node could go, judged by itself, before its pods are tried elsewhere.

use super::context::Context;
use super::methods::METHODS;
use super::reasons::UnremovableReasons;
use crate::model::{InstancePhase, NodeCause, Reason, Utilization, Why};
use crate::plan::drainability::Drainability;
use crate::plan::state::{ClusterState, Decision, GroupId, GroupStatus, NodeId, StateNode};
use crate::plan::{NodeReadiness, validation};

#[derive(Clone)]
pub(super) struct Candidate {
    pub node: NodeId,
    pub group: GroupId,
    pub is_ready: bool,
    /// Its machine is not running, so there is nothing to wait for.
    pub is_stopped: bool,
    pub utilization: Utilization,
    /// How many of its pods need another node.
    pub pods_to_move: usize,
    /// Why it must wait however long it is unneeded: a pod has to finish, or a schedule allows no
    /// drain.
    pub postponed: Option<Why>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aim {
    Remove,
    /// New nodes may come first, so neither its utilization nor its group's minimum rules it out.
    Replace,
}

/// Also decides that every other node stays, apart from those that are being drained.
pub(super) fn find_candidates(context: &mut Context) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for (id, node) in context.state.nodes.iter_enumerated() {
        if context.decision(id).is_some()
            || node.is_draining()
            || context.is_in_move(id)
            || context.is_requested(id)
        {
            continue;
        }
        match check(context, id, Aim::Remove, &mut UnremovableReasons::First) {
            Ok(candidate) => candidates.push(candidate),
            Err(why) if why.reason == Reason::IncompleteView => {
                context.decide(id, Decision::Unjudged { marks: node.marks.clone(), why })
            }
            Err(why) => context.decide(id, Decision::Keep(why)),
        }
    }
    candidates
}

pub(super) fn check(
    context: &Context,
    id: NodeId,
    aim: Aim,
    reasons: &mut UnremovableReasons,
) -> Result<Candidate, Why> {
    let (state, node) = (context.state, &context.state.nodes[id]);
    let g = node.group.ok_or(NodeCause::Unmanaged)?;
    let group = &state.groups[g];
    check_allowed(state, node, group, reasons)?;
    let is_awaited = group.stored.state.provisioning.request().is_some()
        || context.reserved.awaited_groups.contains(&g);
    if node.readiness == NodeReadiness::Starting && is_awaited {
        reasons.add(NodeCause::Starting {
            gap: node.startup_gap.clone(),
            until: node.node.created + group.settings.startup_time,
        })?;
    }
    if let Some(pod) = node.nominated_pod.or(context.reserved.expected_pods.get(&id).copied()) {
        reasons.add(NodeCause::ExpectsPod { pod: pod.id() })?;
    }
    if let Some(why) = context.reserved.kept.booked_nodes.get(&id) {
        reasons.add(why.clone())?;
    }
    if aim == Aim::Remove
        && group.nodes_above_minimum < validation::room_taken(group.group, node.instance)
    {
        reasons.add(context.at_minimum(g))?;
    }

    let mut candidate = Candidate {
        node: id,
        group: g,
        is_ready: node.is_ready(),
        is_stopped: node
            .instance
            .is_some_and(|instance| matches!(instance.phase, InstancePhase::Failed { .. })),
        utilization: node.utilization.clone(),
        pods_to_move: 0,
        postponed: None,
    };
    if aim == Aim::Remove
        && !METHODS.iter().any(|method| method.accepts_utilization(&candidate, group))
    {
        reasons.add(NodeCause::Utilized(candidate.utilization.clone()))?;
    }
    for pod in &node.pods {
        match state.drainability(pod) {
            Drainability::Ignored | Drainability::Own | Drainability::Daemon => {}
            _ if group.settings.removes_only_empty_nodes() && !context.is_requested(id) => {
                reasons.add(NodeCause::NotEmpty { pod: pod.id() })?
            }
            Drainability::Blocks(why) => reasons.add(why)?,
            Drainability::Finishing(why) => candidate.postponed = Some(why),
            evicted @ (Drainability::Moved | Drainability::Dropped) => {
                candidate.pods_to_move += usize::from(evicted == Drainability::Moved);
                if candidate.postponed.is_none() {
                    candidate.postponed.clone_from(&group.limits.drain_ban);
                }
            }
            Drainability::Terminating => {}
        }
        if pod.shape.eviction.release.is_some() && pod.deletion_timestamp.is_none() {
            reasons.add(NodeCause::RestoresPod { pod: pod.id() })?;
        }
    }
    // A successor that never got ready is not asked for again and again.
    if state.settings.drain_surge
        && node.pods.iter().any(|pod| state.drain_rules.gets_successor(pod))
    {
        reasons.check(context.check_retry(context.last_failure(node.name())))?;
    }
    Ok(candidate)
}

/// Checks what stops a removal at any stage.
pub(super) fn check_allowed(
    state: &ClusterState,
    node: &StateNode,
    group: &GroupStatus,
    reasons: &mut UnremovableReasons,
) -> Result<(), Why> {
    if !state.settings.scale_down_enabled {
        reasons.add(NodeCause::ScaleDownOff)?;
    }
    if let Some(gap) = state.snapshot.workloads.gaps.first() {
        reasons.add(gap.why.clone())?;
    }
    if let Some(why) = group.scale_down_block() {
        reasons.add(why.clone())?;
    }
    let removes_unready = state.may_remove_unready(node, group);
    reasons.check(validation::check_node(node.node, removes_unready, state.settings))?;
    if let Some(why) = &node.storage_hold {
        reasons.add(why.clone())?;
    }
    if !node.is_ready() && !removes_unready {
        reasons.add(NodeCause::UnreadyKept)?;
    }
    Ok(())
}
