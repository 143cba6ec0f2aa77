//! Whether a node could go, judged by itself, before its pods are tried elsewhere.

use super::OnObjection;
use super::utilization::Utilization;
use crate::model::{DeletionMark, InstancePhase, Pod, Reason, RemovalCause, Role, Why};
use crate::plan::census::{Census, GroupView, NodeView};
use crate::plan::drain_rules::{self, DrainRules, Drainability};
use crate::plan::{NodeReadiness, local_storage, recheck};

#[derive(Clone)]
pub(crate) struct Candidate {
    pub node: usize,
    pub group: usize,
    pub is_ready: bool,
    /// Its machine is not running, so there is nothing to wait for.
    pub is_stopped: bool,
    pub utilization: Utilization,
    /// How many of its pods need another place.
    pub moved: usize,
    /// Why it must wait however long it is unneeded: a pod has to finish, or a schedule allows no drain.
    pub postponed: Option<Why>,
}

impl Candidate {
    pub fn cause(&self) -> RemovalCause {
        match (self.is_ready, self.moved) {
            (false, _) => RemovalCause::Unready,
            (true, 0) => RemovalCause::Empty,
            (true, _) => RemovalCause::Underutilized,
        }
    }
}

pub(crate) fn judge(census: &Census, i: usize, rules: &DrainRules, object: OnObjection) -> Result<Candidate, Why> {
    let (view, settings) = (&census.nodes[i], census.settings);
    let g = view.group.ok_or_else(|| Why::new(Reason::Unmanaged, "it belongs to no group"))?;
    let group = &census.groups[g];
    check_allowed(census, view, group, object)?;
    if view.standing == NodeReadiness::Starting && (group.state.scale_up.is_some() || group.is_awaited) {
        let until = view.node.created + group.settings.startup_time;
        let lack = view.unfinished.as_deref().unwrap_or("it is not ready yet");
        object(Why::new(Reason::Starting, format!("it is still starting: {lack}; the wait ends at {until}")))?;
    }
    if let Some(pod) = view.awaited_by {
        object(Why::new(Reason::AwaitedByPod, format!("pending pod {} is expected to land on it", pod.id())))?;
    }
    if group.room_to_shrink < recheck::room_taken(group.group, view.instance) {
        object(super::at_minimum(census, g))?;
    }

    let counts = |pod: &&Pod| {
        !drain_rules::is_own(pod, &census.snapshot.workloads, settings)
            && !drain_rules::is_expendable(pod, settings)
            && !rules.is_given_up(pod, census.now)
    };
    let utilization = Utilization::of(view.node, view.pods.iter().copied().filter(counts), &group.settings, settings);
    let is_stopped = view.instance.is_some_and(|instance| matches!(instance.phase, InstancePhase::Failed { .. }));
    let only_empty = group.settings.removes_only_empty_nodes();
    if utilization.share > utilization.threshold && (only_empty || !is_stopped) {
        object(Why::new(Reason::Utilized, utilization.to_string()))?;
    }

    let mut candidate = Candidate {
        node: i,
        group: g,
        is_ready: view.standing == NodeReadiness::Ready,
        is_stopped,
        utilization,
        moved: 0,
        postponed: None,
    };
    for pod in &view.pods {
        match rules.fate(pod, census.now) {
            Drainability::Ignored | Drainability::Own | Drainability::Daemon => {}
            _ if only_empty => object(not_empty(pod))?,
            Drainability::Blocks(why) => object(why)?,
            Drainability::Finishing(why) => candidate.postponed = Some(why),
            fate @ (Drainability::Moved | Drainability::Dropped) => {
                candidate.moved += usize::from(fate == Drainability::Moved);
                candidate.postponed = candidate.postponed.or_else(|| group.terms.drain_ban.clone());
            }
            Drainability::Stopping => {}
        }
    }
    Ok(candidate)
}

pub(crate) fn not_empty(pod: &Pod) -> Why {
    Why::new(
        Reason::NotEmpty,
        format!("it holds pod {}, and the threshold of 0 allows only empty nodes to go", pod.id()),
    )
}

/// What stops a removal at any stage.
pub(crate) fn check_allowed(
    census: &Census,
    view: &NodeView,
    group: &GroupView,
    object: OnObjection,
) -> Result<(), Why> {
    if !census.settings.scale_down_enabled {
        object(Why::new(Reason::ScaleDownDisabled, "--scale-down-enabled is false"))?;
    }
    if let Some(gap) = census.snapshot.workloads.gaps.first() {
        object(gap.why.clone())?;
    }
    if let Some(why) = group.shrink_block() {
        object(why.clone())?;
    }
    recheck::check_node(view.node, census.settings).or_else(&mut *object)?;
    if let Some(why) = &view.storage_hold {
        object(why.clone())?;
    }
    if view.standing != NodeReadiness::Ready && !census.settings.scale_down_unready_enabled {
        object(Why::new(Reason::UnreadyKept, "it is unready, and --scale-down-unready-enabled is false"))?;
    }
    Ok(())
}

/// Whether removing the node now is sure to take no protected node, and no marked one, in its place.
pub(crate) fn check_victim(
    census: &Census,
    view: &NodeView,
    group: &GroupView,
    fellow_victims: &[String],
) -> Result<(), Why> {
    let Some(instance) = view.instance else { return Ok(()) };
    if group.has_foreign_marks {
        let victims = [fellow_victims, std::slice::from_ref(&instance.id)].concat();
        // Our own marks are being lifted, or else removals wait until the provider has acted on them.
        let ours = group.group.live().filter(|instance| instance.mark == Some(DeletionMark::Ours));
        recheck::check_marks(group.group, &victims, &ours.map(|instance| instance.id.clone()).collect::<Vec<_>>())?;
    }
    if instance.anonymous {
        let peers =
            group.members.iter().map(|i| &census.nodes[*i]).filter(|peer| peer.standing != NodeReadiness::Leaving);
        recheck::check_peers(
            group.group,
            peers.clone().map(|peer| (peer.node, peer.pods.as_slice())),
            census.settings,
        )?;
        local_storage::check_peers(peers.clone())?;
        if group.settings.removes_only_empty_nodes() || group.terms.drain_ban.is_some() {
            return check_all_empty(census, peers);
        }
    }
    Ok(())
}

/// Where only empty nodes may go and the provider picks which, all must be empty.
fn check_all_empty<'v>(census: &Census, mut peers: impl Iterator<Item = &'v NodeView<'v>>) -> Result<(), Why> {
    let is_at_work = |pod: &&&Pod| {
        pod.shape.role == Role::Workload
            && pod.deletion_timestamp.is_none()
            && !drain_rules::is_own(pod, &census.snapshot.workloads, census.settings)
    };
    peers.find_map(|peer| Some((&peer.node.name, peer.pods.iter().find(is_at_work)?))).map_or(Ok(()), |(name, pod)| {
        let message =
            format!("only empty nodes may go, and the provider could pick {name}, which holds pod {}", pod.id());
        Err(Why::new(Reason::ProtectedPeer, message))
    })
}
