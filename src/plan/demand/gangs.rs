//! Takes the pods that must not be served one by one out of the pending pods: those of gangs, and
//! those that consume a ProvisioningRequest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use crate::model::{
    CapacityCause, Gang, GangKind, IgnoredPod, PendingPodCause, Placement, Pod, Span, Why,
};
use crate::plan::state::{ClusterState, RequestStage};

/// Kueue's count includes pods that have finished, which a pass does not see.
const WAIT_FOR_KUEUE: Span = Span::minutes(5);

pub struct GangDemand<'a> {
    /// `namespace/name`.
    pub name: String,
    /// As many as the gang still needs, the oldest first. They get nodes all together or not at all.
    pub pods: Vec<&'a Pod>,
    /// Its other pods without a node. They are served once those have theirs.
    pub others: Vec<&'a Pod>,
}

#[derive(Default)]
pub(super) struct SetAside<'a> {
    /// Highest priority first, then oldest.
    pub gangs: Vec<GangDemand<'a>>,
    pub waiting: Vec<(Why, Vec<&'a Pod>)>,
}

pub(super) fn set_aside<'a>(state: &ClusterState<'a>, pending: &mut Vec<&'a Pod>) -> SetAside<'a> {
    let mut aside = SetAside { gangs: Vec::new(), waiting: consumers(state, pending) };
    let mut members: BTreeMap<(&str, &Gang), Vec<&Pod>> = BTreeMap::new();
    for pod in pending.iter().copied() {
        if let Some(key) = gang_of(pod) {
            members.entry(key).or_default();
        }
    }
    if members.is_empty() {
        return aside;
    }
    for pod in state.snapshot.workloads.pods.iter().filter(|pod| pod.deletion_timestamp.is_none()) {
        if let Some(members) = gang_of(pod).and_then(|key| members.get_mut(&key)) {
            members.push(pod);
        }
    }

    let mut taken: FxHashSet<&str> = FxHashSet::default();
    for ((namespace, gang), members) in members {
        let sizes = &state.snapshot.workloads.capacity.gang_sizes;
        let size = gang.size.or(sizes.get(&gang.kind.key(namespace, &gang.name)).copied());
        let (placed, mut pods): (Vec<&Pod>, Vec<&Pod>) =
            members.into_iter().partition(|pod| has_place(pod, state));
        // Volcano marks those that it could have placed with a reason of its own.
        pods.retain(|pod| pod.placement != Placement::Held || gang.kind == GangKind::Volcano);
        pods.sort_by_key(|pod| (pod.created, &pod.name));
        let needed = size.map(|size| (size as usize).saturating_sub(placed.len()));
        if needed.map_or(!gang.kind.is_native(), |needed| needed <= 1) {
            continue;
        }
        taken.extend(pods.iter().map(|pod| pod.uid.as_str()));
        let name =
            [namespace, &gang.name, &gang.replica].join("/").trim_end_matches('/').to_owned();
        let (Some(size), Some(needed)) = (size, needed) else {
            let rule = "gang scheduling by an object that cannot be read or simulated".into();
            aside
                .waiting
                .push((PendingPodCause::Ignored(IgnoredPod::NotSimulated { rule }).into(), pods));
            continue;
        };
        let may_have_finished = !placed.is_empty()
            || (gang.kind == GangKind::Kueue
                && pods.last().is_some_and(|pod| state.now - pod.created > WAIT_FOR_KUEUE));
        if pods.len() < needed && !may_have_finished {
            aside.waiting.push((
                CapacityCause::GangIncomplete { name, present: pods.len(), size }.into(),
                pods,
            ));
        } else if !pods.is_empty() {
            let others = pods.split_off(needed.min(pods.len()));
            aside.gangs.push(GangDemand { name, pods, others });
        }
    }
    pending.retain(|pod| !taken.contains(pod.uid.as_str()));
    aside.gangs.sort_by_key(|gang| (Reverse(gang.pods[0].shape.priority), gang.pods[0].created));
    aside
}

fn gang_of(pod: &Pod) -> Option<(&str, &Gang)> {
    Some((&pod.shape.namespace, pod.shape.gang.as_deref()?))
}

fn has_place(pod: &Pod, state: &ClusterState) -> bool {
    match &pod.placement {
        // Its room is its request's to find.
        _ if state.settings.enable_provisioning_requests && pod.shape.consumes.is_some() => true,
        Placement::Bound(_) => true,
        Placement::Nominated(node) => state.node_id(node).is_some(),
        _ => false,
    }
}

fn consumers<'a>(state: &ClusterState<'a>, pending: &mut Vec<&'a Pod>) -> Vec<(Why, Vec<&'a Pod>)> {
    if !state.settings.enable_provisioning_requests {
        return Vec::new();
    }
    let mut by_request: BTreeMap<String, Vec<&Pod>> = BTreeMap::new();
    for pod in pending.extract_if(.., |pod| pod.shape.consumes.is_some()) {
        let name = pod.shape.consumes.as_deref().unwrap_or_default();
        by_request.entry(format!("{}/{name}", pod.shape.namespace)).or_default().push(pod);
    }
    let with_cause = |(request, pods): (String, Vec<&'a Pod>)| {
        let is_live = state.capacity.requests.iter().any(|it| {
            it.request.object.id() == request
                && matches!(
                    it.stage,
                    RequestStage::Open | RequestStage::Waiting(_) | RequestStage::Booked { .. }
                )
        });
        let cause = if is_live {
            CapacityCause::AwaitsRequest { request }
        } else {
            CapacityCause::RequestIsOver { request }
        };
        (cause.into(), pods)
    };
    by_request.into_iter().map(with_cause).collect()
}
