//! The conditions of a removal that are checked twice: when planning, and on fresh reads just before
//! each step that cannot be undone.

use super::Drain;
use super::drain_rules::{DrainRules, Drainability};
use super::readiness::is_ready;
use crate::model::{
    DELETION_TAINT, Fact, Instance, InstancePhase, Joined, Node, NodeCondition, NodeGroup, Pod, Reason, RemovalCause,
    RemovalMethod, SCALE_DOWN_DISABLED, SafeToEvict, Timestamp, Why, counted,
};
use crate::settings::Settings;

/// What protects a node whatever runs on it.
pub fn check_node(node: &Node, settings: &Settings) -> Result<(), Why> {
    if node.scale_down_disabled {
        let why = Why::new(Reason::ScaleDownDisabled, format!("it is annotated {SCALE_DOWN_DISABLED}=true"));
        return Err(why.with(Fact::NodeAnnotated));
    }
    if node.condition == NodeCondition::Suspended {
        return Err(Why::new(Reason::Suspended, "it is suspended"));
    }
    if !settings.scale_down_unready_enabled && !is_ready(node, settings) {
        return Err(Why::new(Reason::UnreadyKept, "it is unready, and --scale-down-unready-enabled is false"));
    }
    Ok(())
}

/// Whether the drain may go on, now that the node and its pods have been read again.
pub fn check_drain(
    drain: &Drain,
    node: &Node,
    pods: &[Pod],
    rules: &DrainRules,
    now: Timestamp,
    settings: &Settings,
) -> Result<(), Why> {
    check_node(node, settings)?;
    let Some(removal) = node.removal().filter(|_| node.has_taint(DELETION_TAINT)) else {
        return Err(Why::new(Reason::Interrupted, "someone took its deletion marks off"));
    };
    if removal.cause == RemovalCause::Unready && is_ready(node, settings) {
        return Err(Why::new(Reason::Interrupted, "it has become ready again"));
    }
    for pod in pods {
        match rules.fate(pod, now) {
            Drainability::Blocks(why) | Drainability::Finishing(why) => return Err(why),
            fate if fate.needs_eviction() && !drain.pods.iter().any(|known| known.uid == pod.uid) => {
                return Err(Why::new(
                    Reason::NotEmpty,
                    format!("pod {} landed on it after the plan was made", pod.id()),
                ));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Whether lowering the size now would remove marked machines and nothing else.
pub fn check_settled(group: &NodeGroup) -> Result<(), Why> {
    let is_settled = group.removal_method == RemovalMethod::DeleteById
        || (group.surplus() == 0 && group.placeholders() == 0 && !group.could_overshoot());
    if is_settled {
        return Ok(());
    }
    let message =
        format!("the group has {} for a size of {}", counted(group.live_count(), "machine"), group.target_size);
    Err(Why::new(Reason::Settling, message))
}

/// The provider treats all marks alike, so a marked bystander could go in a victim's place.
pub fn check_marks(group: &NodeGroup, victims: &[String], being_unmarked: &[String]) -> Result<(), Why> {
    let mut marked = group.live().filter(|instance| instance.mark.is_some());
    match marked.find(|instance| !victims.contains(&instance.id) && !being_unmarked.contains(&instance.id)) {
        Some(instance) => Err(Why::new(
            Reason::ForeignDeletionMark,
            format!(
                "machine {} is marked for deletion and could go instead, undrained; delete it or remove its delete-machine annotation",
                instance.id
            ),
        )),
        None => Ok(()),
    }
}

/// Where the provider picks the victim, any of the group's nodes could go.
pub fn check_peers<'a>(
    group: &NodeGroup,
    peers: impl IntoIterator<Item = (&'a Node, &'a [&'a Pod])>,
    settings: &Settings,
) -> Result<(), Why> {
    let refuse = |name: &str, fact: String| Err(protected_peer(name, &fact));
    for (node, pods) in peers {
        if let Err(why) = check_node(node, settings) {
            return refuse(&node.name, why.message);
        }
        let is_pinned =
            |pod: &&&Pod| matches!(pod.shape.eviction.safe_to_evict, Some(SafeToEvict::No | SafeToEvict::OnCompletion));
        if let Some(pod) = pods.iter().find(is_pinned) {
            return refuse(&node.name, format!("pod {} is not safe to evict", pod.id()));
        }
    }
    match group.live().find(|instance| instance.node.is_none() && instance.joined == Joined::Yes) {
        Some(instance) if !settings.scale_down_unready_enabled => refuse(&instance.id, "it lost its Node".into()),
        _ => Ok(()),
    }
}

pub(crate) fn protected_peer(name: &str, fact: &str) -> Why {
    Why::new(Reason::ProtectedPeer, format!("the provider would pick the victim, and {name} is protected: {fact}"))
}

/// How many running nodes the group can lose before it reaches its minimum.
pub fn room_to_shrink(group: &NodeGroup) -> u32 {
    let stopped = group.live().filter(|instance| room_taken(group, Some(instance)) == 0).count() as u32;
    group.target_size.min(group.live_count()).saturating_sub(stopped).saturating_sub(group.min)
}

/// How much of that room it takes to remove this instance. A cloud's stopped VM takes none: it would
/// hold its place in the minimum for good, and the minimum is restored once it has gone.
pub fn room_taken(group: &NodeGroup, instance: Option<&Instance>) -> u32 {
    let is_stopped = instance.is_some_and(|it| it.node.is_some() && matches!(it.phase, InstancePhase::Failed { .. }));
    u32::from(!is_stopped || group.removal_method != RemovalMethod::DeleteById)
}
