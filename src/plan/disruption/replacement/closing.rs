//! Closes a node that must go to new pods while its jobs finish. Otherwise new jobs could keep it for
//! ever.

use super::{MovePlan, budget, candidates, is_passing, marks};
use crate::model::{Marks, MoveCause, Reason, SafeToEvict, Why};
use crate::plan::MoveStage;
use crate::plan::disruption::context::Context;
use crate::plan::disruption::simulator::RemovalSimulator;
use crate::plan::state::{Decision, NodeId};
use crate::scheduling::ClusterSnapshot;

/// As many nodes may be closed as may be replaced at once. They hold up no move.
pub(super) fn close_nodes<'a>(
    context: &mut Context<'_, 'a>,
    simulator: &RemovalSimulator<'a>,
    plan: &MovePlan,
    cluster: &mut ClusterSnapshot<'a>,
) {
    let state = context.state;
    let is_closed = |id: NodeId| state.nodes[id].node.replacing().is_some_and(|it| it.closed);
    let has_job = |id: NodeId| {
        state.nodes[id]
            .pods
            .iter()
            .any(|pod| pod.shape.eviction.safe_to_evict == Some(SafeToEvict::OnCompletion))
    };
    let stays = |id: NodeId| {
        state.nodes[id].decision.is_none()
            && !context.is_in_move(id)
            && matches!(
                context.decision(id),
                Some(
                    Decision::Keep(_)
                        | Decision::Replacing { .. }
                        | Decision::Unneeded { .. }
                        | Decision::Unjudged { .. }
                )
            )
    };
    let must_go = state
        .nodes
        .keys()
        .filter(|id| candidates::is_expired(state, *id) || context.is_requested(*id));
    let mut nodes: Vec<NodeId> =
        must_go.filter(|id| (is_closed(*id) || has_job(*id)) && stays(*id)).collect();
    nodes.sort_by_key(|id| (!is_closed(*id), state.nodes[*id].node.created));

    let mut left = budget(state);
    for id in nodes {
        if left == 0 {
            return;
        }
        let name = state.nodes[id].name();
        let is_blocked = || {
            let blocked = plan.findings.iter().filter(|it| it.stage == MoveStage::Blocked);
            blocked.flat_map(|it| &it.nodes).any(|node| node == name)
        };
        let postponed = candidates::check_new(context, simulator, id).map(|it| it.postponed);
        let why: Why = match postponed {
            Ok(Some(why)) if why.reason == Reason::AwaitingCompletion => {
                MoveCause::Closed { pod_wait: why }.into()
            }
            Ok(None) if is_closed(id) && !is_blocked() => MoveCause::StaysClosed.into(),
            Err(why) if is_closed(id) && has_job(id) && is_passing(&why) => {
                MoveCause::StaysClosed.into()
            }
            _ => continue,
        };
        if !is_needed_by_pending_pod(context, id, cluster) {
            left -= 1;
            context.revise(id, Decision::Replacing { marks: marks(state, id, true), why });
        }
    }
}

/// Whether a pod that gets no other node fits it.
fn is_needed_by_pending_pod<'a>(
    context: &Context<'_, 'a>,
    id: NodeId,
    cluster: &mut ClusterSnapshot<'a>,
) -> bool {
    let node = &context.state.nodes[id];
    let Some(slot) = node.slot else { return false };
    let before = cluster.checkpoint();
    cluster.replace_node(slot, node.node.with_marks(&Marks::default()));
    let fits = context
        .reserved
        .unserved_pods
        .iter()
        .any(|pod| cluster.fits(&cluster.pre_filter(pod), slot));
    cluster.roll_back(before);
    fits || context.reserved.expected_pods.contains_key(&id)
}
