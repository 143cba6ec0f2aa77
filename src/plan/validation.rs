//! The conditions of a removal that are checked twice: when planning, and on fresh reads just
//! before each step that cannot be undone.

use super::Drain;
use super::drainability::{DrainRules, Drainability, do_not_disrupt};
use super::state::is_ready;
use crate::model::{
    DELETION_TAINT, EvictionBlocker, GroupCause, Instance, InstancePhase, Joined, MoveCause, Node,
    NodeCause, NodeCondition, NodeGroup, Pod, RecoveryCause, RemovalCause, SafeToEvict, Timestamp,
    Why,
};
use crate::settings::Settings;

/// Checks what protects a node whatever runs on it.
pub fn check_node(node: &Node, removes_unready: bool, settings: &Settings) -> Result<(), Why> {
    if node.scale_down_disabled {
        return Err(NodeCause::AnnotatedScaleDownDisabled.into());
    }
    if node.condition == NodeCondition::Suspended {
        return Err(NodeCause::Suspended.into());
    }
    if !removes_unready && !is_ready(node, settings) {
        return Err(NodeCause::UnreadyKept.into());
    }
    Ok(())
}

/// Checks Karpenter's annotation, which keeps a node from being replaced.
pub fn check_may_disrupt<'p>(
    node: &Node,
    pods: impl IntoIterator<Item = &'p Pod>,
    now: Timestamp,
) -> Result<(), Why> {
    if node.do_not_disrupt {
        return Err(MoveCause::Annotated.into());
    }
    pods.into_iter().find_map(|pod| do_not_disrupt(pod, now)).map_or(Ok(()), Err)
}

/// Checks that the drain may go on, now that the node and its pods have been read again.
pub fn check_drain(
    drain: &Drain,
    node: &Node,
    pods: &[Pod],
    rules: &DrainRules,
    now: Timestamp,
    settings: &Settings,
) -> Result<(), Why> {
    check_node(node, drain.removes_unready, settings)?;
    let (Some(removal), true) = (node.removal(), node.has_taint(DELETION_TAINT)) else {
        return Err(NodeCause::TaintRemoved.into());
    };
    if removal.cause == RemovalCause::Unready && is_ready(node, settings) {
        return Err(NodeCause::ReadyAgain.into());
    }
    if removal.cause.is_replacement() {
        check_may_disrupt(node, pods, now)?;
    }
    for pod in pods {
        match rules.drainability(pod, now) {
            Drainability::Blocks(why) | Drainability::Finishing(why) => return Err(why),
            Drainability::Moved | Drainability::Dropped
                if !drain.pods.iter().any(|known| known.uid == pod.uid) =>
            {
                return Err(NodeCause::PodArrived { pod: pod.id() }.into());
            }
            _ => {}
        }
    }
    Ok(())
}

/// Checks that lowering the size now would remove marked machines and nothing else.
pub fn check_settled(group: &NodeGroup) -> Result<(), Why> {
    let is_settled = group.capabilities().deletes_by_id
        || (group.surplus() == 0 && group.placeholders() == 0 && !group.could_overshoot());
    if is_settled {
        return Ok(());
    }
    Err(GroupCause::SizeUnsettled { machines: group.live_count(), size: group.target_size }.into())
}

/// Checks that no other machine is marked. The provider treats all marks alike, so it could go in a
/// victim's place.
pub fn check_marks(
    group: &NodeGroup,
    victims: &[String],
    being_unmarked: &[String],
) -> Result<(), Why> {
    let mut marked = group.live().filter(|instance| instance.mark.is_some());
    match marked
        .find(|instance| !victims.contains(&instance.id) && !being_unmarked.contains(&instance.id))
    {
        Some(instance) => {
            Err(GroupCause::ForeignDeletionMark { machine: instance.id.clone() }.into())
        }
        None => Ok(()),
    }
}

/// Checks that none of the group's nodes is protected. Where the provider picks the victim, any of
/// them could go.
pub fn check_peers<'a>(
    group: &NodeGroup,
    peers: impl IntoIterator<Item = (&'a Node, &'a [&'a Pod])>,
    settings: &Settings,
) -> Result<(), Why> {
    let removes_unready = settings.for_group(group).removes_unready;
    for (node, pods) in peers {
        check_node(node, removes_unready, settings)
            .map_err(|why| protected_peer(&node.name, why))?;
        for pod in pods {
            let blocker = match pod.shape.eviction.safe_to_evict {
                Some(SafeToEvict::No) => EvictionBlocker::NotSafeToEvict,
                Some(SafeToEvict::OnCompletion) => EvictionBlocker::MustComplete,
                _ => continue,
            };
            return Err(protected_peer(&node.name, blocker.of(pod)));
        }
    }
    if removes_unready { Ok(()) } else { check_no_lost_node(group) }
}

pub(super) fn check_no_lost_node(group: &NodeGroup) -> Result<(), Why> {
    match group.live().find(|instance| instance.node.is_none() && instance.joined == Joined::Yes) {
        Some(instance) => Err(protected_peer(&instance.id, RecoveryCause::LostItsNode.into())),
        None => Ok(()),
    }
}

pub(super) fn protected_peer(name: &str, protection: Why) -> Why {
    GroupCause::ProtectedPeer { peer: name.to_owned(), protection }.into()
}

/// How many running nodes the group can lose before it reaches its minimum.
pub fn nodes_above_minimum(group: &NodeGroup) -> u32 {
    let stopped =
        group.live().filter(|instance| room_taken(group, Some(instance)) == 0).count() as u32;
    group.target_size.min(group.live_count()).saturating_sub(stopped).saturating_sub(group.min)
}

/// How much of that room it takes to remove this instance. A stopped VM that nothing replaces takes
/// none: it would hold its place in the minimum for good, and the minimum is restored once it has
/// gone.
pub fn room_taken(group: &NodeGroup, instance: Option<&Instance>) -> u32 {
    let is_stopped = instance
        .is_some_and(|it| it.node.is_some() && matches!(it.phase, InstancePhase::Failed { .. }));
    u32::from(!is_stopped || group.capabilities().replaces_deleted_instances)
}
