//! Stage 2: what needs room. Each kind of demand has a list of its own.

mod gangs;
mod pending_pods;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use gangs::GangDemand;
pub use pending_pods::{PodEquivalenceGroup, in_groups};

use super::state::{ClusterState, GroupId, NodeTemplate};
use crate::model::{IgnoredPod, Pod, Rules, Toleration, UNSCHEDULABLE_TAINT, Why};
use crate::scheduling::ClusterSnapshot;
use crate::settings::Headroom;

pub struct Demand<'a> {
    /// Highest priority first, then largest.
    pub pods: Vec<PodEquivalenceGroup<'a>>,
    /// Pending pods that trigger no scale-up.
    pub ignored_pods: BTreeMap<IgnoredPod, Vec<&'a Pod>>,
    /// Pending pods that wait for a ProvisioningRequest, or for the rest of their gang.
    pub waiting_pods: Vec<(Why, Vec<&'a Pod>)>,
    pub gangs: Vec<GangDemand<'a>>,
    pub minimums: Vec<BelowMinimum>,
    pub headroom: Vec<HeadroomDemand<'a>>,
}

/// A group that is to be scaled up to its minimum.
pub struct BelowMinimum {
    pub group: GroupId,
    pub nodes: u32,
}

/// A group that is to keep room for virtual pods.
pub struct HeadroomDemand<'a> {
    pub group: GroupId,
    pub setting: &'a Headroom,
    pub template: &'a NodeTemplate,
    /// The scheduling rules of the virtual pods. Their size and number may depend on where pending
    /// pods go.
    pub rules: Arc<Rules>,
}

pub fn collect<'a>(state: &'a ClusterState<'a>, cluster: &ClusterSnapshot<'a>) -> Demand<'a> {
    let (mut pending, ignored_pods) = pending_pods::collect(state);
    let aside = gangs::set_aside(state, &mut pending);
    Demand {
        pods: in_groups(pending, state, cluster),
        ignored_pods,
        waiting_pods: aside.waiting,
        gangs: aside.gangs,
        minimums: minimums(state),
        headroom: headroom(state),
    }
}

fn minimums(state: &ClusterState) -> Vec<BelowMinimum> {
    let mut minimums = Vec::new();
    for (g, group) in state.groups.iter_enumerated() {
        let is_enforced = state.settings.enforce_node_group_min_size
            || group.limits.enforces_min
            || group.stored.state.provisioning.must_restore_minimum()
            || group.group.is_spot;
        let nodes = group.limits.min.size.saturating_sub(group.size());
        if is_enforced && nodes > 0 && group.scale_up_block().is_none() {
            minimums.push(BelowMinimum { group: g, nodes });
        }
    }
    minimums
}

fn headroom<'a>(state: &'a ClusterState<'a>) -> Vec<HeadroomDemand<'a>> {
    let mut demands = Vec::new();
    for (g, group) in state.groups.iter_enumerated().filter(|(_, group)| !group.is_held()) {
        let (Some(setting), Ok(template)) = (&group.limits.headroom, &state.templates[g]) else {
            continue;
        };
        // The group's pods must tolerate what a new node has, and the taint that follows a cordon
        // of ours for a moment.
        let keys = template
            .node
            .taints
            .iter()
            .map(|taint| taint.key.as_str())
            .chain([UNSCHEDULABLE_TAINT]);
        let tolerations = keys
            .map(|key| Toleration { key: Some(key.to_owned()), value: None, effect: None })
            .collect();
        demands.push(HeadroomDemand {
            group: g,
            setting,
            template,
            rules: Arc::new(Rules { tolerations, ..Rules::default() }),
        });
    }
    demands
}
