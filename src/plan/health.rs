//! Stands still where much is broken, and only there.

use super::census::{Census, GroupView};
use super::{NodeReadiness, recheck};
use crate::model::{Reason, Target, Why};

pub(crate) fn apply_gates(census: &mut Census) {
    let settings = census.settings;
    let exceeds_share = |unready: u32, total: u32| {
        f64::from(unready) * 100.0 > settings.max_total_unready_percentage * f64::from(total)
    };
    let is_unhealthy =
        |unready: u32, total: u32| unready > settings.ok_total_unready_count && exceeds_share(unready, total);

    // A VM that the cloud has stopped is no mystery, and would keep its group standing still for good.
    let count_unready = |view: &GroupView| {
        let unready =
            view.members.iter().map(|i| &census.nodes[*i]).filter(|node| node.standing == NodeReadiness::Unready);
        unready.filter(|node| recheck::room_taken(view.group, node.instance) > 0).count() as u32
    };
    let unready_by_group: Vec<u32> = census.groups.iter().map(count_unready).collect();

    // Nodes that we do not manage have no say: we could not mend them by waiting.
    let unready: u32 = unready_by_group.iter().sum();
    let total: u32 = census.groups.iter().map(|view| view.counts.registered()).sum();
    let cluster_fault = is_unhealthy(unready, total).then(|| {
        let message = format!(
            "{unready} of {total} managed nodes are unready, above --max-total-unready-percentage={}; the groups that are as bad stand still",
            settings.max_total_unready_percentage
        );
        Why::new(Reason::Unhealthy, message)
    });
    for (view, unready) in census.groups.iter_mut().zip(unready_by_group) {
        let total = view.counts.registered();
        if let Some(why) = cluster_fault.as_ref().filter(|_| exceeds_share(unready, total)) {
            hold_both_ways(view, why);
        } else if is_unhealthy(unready, total) {
            view.growth_hold
                .get_or_insert(Why::new(Reason::Unhealthy, format!("{unready} of its {total} nodes are unready")));
        }
    }
    census.plan.problems.extend(cluster_fault.map(|why| why.about(Target::Cluster)));

    let has_usable_node = census.nodes.iter().any(|view| view.standing == NodeReadiness::Ready && !view.node.cordoned);
    if !settings.scale_up_from_zero && !has_usable_node {
        let why = Why::new(Reason::Unhealthy, "the cluster has no ready node and --scale-up-from-zero is false");
        census.groups.iter_mut().for_each(|view| hold_both_ways(view, &why));
    }
}

fn hold_both_ways(view: &mut GroupView, why: &Why) {
    view.growth_hold.get_or_insert_with(|| why.clone());
    view.shrink_hold.get_or_insert_with(|| why.clone());
}
