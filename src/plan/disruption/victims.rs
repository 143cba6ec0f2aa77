//! Makes sure that removing one node cannot take another in its place.

use crate::model::{DeletionMark, GroupCause, Pod, Role, Why};
use crate::plan::state::{ClusterState, GroupStatus, StateNode, check_peer_storage};
use crate::plan::validation;

/// `other_victims` are the instances that go together with it.
pub(super) fn check(
    state: &ClusterState,
    node: &StateNode,
    group: &GroupStatus,
    other_victims: &[String],
) -> Result<(), Why> {
    let Some(instance) = node.instance else { return Ok(()) };
    if group.has_foreign_marks {
        let victims = [other_victims, std::slice::from_ref(&instance.id)].concat();
        // Our own marks are being lifted, or else deletions wait until the provider has acted on
        // them.
        let ours = group.group.live().filter(|instance| instance.mark == Some(DeletionMark::Ours));
        validation::check_marks(
            group.group,
            &victims,
            &ours.map(|instance| instance.id.clone()).collect::<Vec<_>>(),
        )?;
    }
    if !instance.anonymous {
        return Ok(());
    }
    let peers = || state.members(group).filter(|peer| !peer.is_leaving());
    validation::check_peers(
        group.group,
        peers().map(|peer| (peer.node, peer.pods.as_slice())),
        state.settings,
    )?;
    check_peer_storage(peers())?;
    // Where only empty nodes may go and the provider picks which, all must be empty.
    if group.settings.removes_only_empty_nodes() || group.limits.drain_ban.is_some() {
        let is_at_work = |pod: &&&Pod| {
            pod.shape.role == Role::Workload
                && pod.deletion_timestamp.is_none()
                && !state.is_own_pod(pod)
        };
        for peer in peers() {
            if let Some(pod) = peer.pods.iter().find(is_at_work) {
                return Err(GroupCause::PeerNotEmpty {
                    peer: peer.name().to_owned(),
                    pod: pod.id(),
                }
                .into());
            }
        }
    }
    Ok(())
}
