//! Stage 5: turns the stages' results into actions and findings. It decides nothing.

mod groups;
mod nodes;
mod surges;

use super::demand::Demand;
use super::disruption::{BegunMoves, ScaleDown};
use super::provision::ScaleUp;
use super::state::ClusterState;
use super::{GroupFinding, Plan, PodFinding};
use crate::model::{PendingPodCause, Target};

pub(super) fn plan(
    state: &ClusterState,
    demand: &Demand,
    mut scale_up: ScaleUp,
    mut scale_down: ScaleDown,
) -> Plan {
    let mut plan = Plan {
        unconfirmed_timers: nodes::unconfirmed_timers(state, &scale_down.decisions),
        ..Plan::default()
    };
    for (node, decision) in state.nodes.iter().zip(&scale_down.decisions) {
        plan.mark_actions.extend(nodes::mark_action(state, node, decision));
        if !node.is_foreign {
            plan.restores.extend(surges::restores(state, node, decision));
        }
        plan.nodes.push(nodes::finding(state, node, decision));
    }

    for (g, group) in state.groups.iter_enumerated() {
        let begun = scale_down.moves.begun.remove(&g);
        let size =
            scale_up.reservations.groups.size(g) + begun.as_ref().map_or(0, BegunMoves::new_nodes);
        let (drains, removal) = nodes::drains_and_removal(state, g, size, &scale_down);
        let mut stored = scale_down.stored[g].clone();
        stored.state.shrink_to_fit();
        if !group.is_held() {
            let has_marked_nodes = group
                .members
                .iter()
                .any(|node| nodes::has_timer_or_drain(&scale_down.decisions[*node]));
            plan.group_actions.extend(groups::actions(
                group,
                &stored,
                scale_up.increases.remove(&g),
                begun,
                has_marked_nodes,
            ));
        }
        plan.groups.push(GroupFinding {
            planned_size: Some(removal.as_ref().map_or(size, |removal| removal.size_after())),
            scale_down_blocked: group
                .scale_down_block()
                .or(scale_down.deletion_waits[g].as_ref())
                .cloned(),
            headroom: scale_up.headroom.remove(&g),
            ..groups::finding(state, group, &stored.state)
        });
        plan.drains.extend(drains);
        plan.removals.extend(removal);
    }
    for problem in &state.snapshot.inventory.unreadable {
        if let Target::Group(name) = &problem.target {
            plan.groups.push(groups::unreadable_finding(name, &problem.why));
        }
    }
    plan.groups.sort_by(|a, b| a.name.cmp(&b.name));

    for (cause, pods) in &demand.ignored_pods {
        let why = PendingPodCause::Ignored(cause.clone()).into();
        plan.pods.push(PodFinding::new(pods.iter().copied(), why));
    }
    for (why, pods) in &demand.waiting_pods {
        plan.pods.push(PodFinding::new(pods.iter().copied(), why.clone()));
    }
    plan.pods.extend(scale_up.pods);
    (plan.capacity, plan.statuses) = (scale_up.capacity, scale_up.statuses);
    // Requests and buffers are for the installation that can serve them.
    if !state.groups.is_empty() && state.groups.iter().all(|group| group.is_foreign) {
        plan.statuses.clear();
    }
    plan.moves = scale_down.moves.findings;
    plan.problems = [state.problems.clone(), scale_up.problems, scale_down.problems].concat();
    plan
}
