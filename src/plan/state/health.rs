//! Blocks the groups in which too many nodes are unready, and only those.

use super::{ByGroup, ClusterState, GroupStatus};
use crate::model::{GroupCause, Target, Why};
use crate::plan::{NodeReadiness, validation};

pub(super) fn block_unhealthy_groups(state: &mut ClusterState) {
    let settings = state.settings;
    let max_percentage = settings.max_total_unready_percentage;
    let exceeds_share =
        |unready: u32, total: u32| f64::from(unready) * 100.0 > max_percentage * f64::from(total);
    let is_unhealthy = |unready: u32, total: u32| {
        unready > settings.ok_total_unready_count && exceeds_share(unready, total)
    };

    // Nodes that we do not manage have no say: waiting would not fix them.
    let unready_by_group: ByGroup<u32> =
        state.groups.iter().map(|group| count_unready(state, group)).collect();
    let unready: u32 = unready_by_group.iter().sum();
    let total: u32 = state.groups.iter().map(|group| group.counts.registered()).sum();
    let mut cluster_fault: Option<Why> = None;
    if is_unhealthy(unready, total) {
        cluster_fault =
            Some(GroupCause::ClusterUnhealthy { unready, total, max_percentage }.into());
    }
    for (group, unready) in state.groups.iter_mut().zip(unready_by_group) {
        let total = group.counts.registered();
        if let Some(why) = &cluster_fault
            && exceeds_share(unready, total)
        {
            block_both_ways(group, why);
        } else if is_unhealthy(unready, total) {
            group.scale_up_blocks.add(GroupCause::Unhealthy { unready, total });
        }
    }
    state.problems.extend(cluster_fault.map(|why| why.about(Target::Cluster)));

    let has_usable_node = state.nodes.iter().any(|node| node.is_ready() && !node.node.cordoned);
    if !settings.scale_up_from_zero && !has_usable_node {
        for group in &mut state.groups {
            block_both_ways(group, &GroupCause::NoReadyNode.into());
        }
    }
}

/// A VM that the cloud has stopped does not count. Its cause is known, and it would block its group
/// for good.
fn count_unready(state: &ClusterState, group: &GroupStatus) -> u32 {
    let unready = state.members(group).filter(|node| node.readiness == NodeReadiness::Unready);
    unready.filter(|node| validation::room_taken(group.group, node.instance) > 0).count() as u32
}

fn block_both_ways(group: &mut GroupStatus, why: &Why) {
    group.scale_up_blocks.add(why.clone());
    group.scale_down_blocks.add(why.clone());
}
