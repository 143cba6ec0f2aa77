//! Carries out a plan, and plans again for the pods of a group that refuses to scale up.

use super::observe::{decide, read_groups, with_limits};
use crate::apply::{Applied, Applier, Closure, Environment, Results};
use crate::model::{Levers, Snapshot, Stored};
use crate::plan::Plan;
use crate::settings::{NodeBudget, Settings};

/// The plans of one pass, and what came of them.
pub(super) struct Acted {
    /// Empty unless a scale-up was refused.
    pub earlier: Vec<Plan>,
    pub last: Plan,
    pub results: Results,
}

/// Carries out the plan. When a group refuses to scale up, its pods are planned again on the other
/// groups, while the rest of the plan goes on.
pub(super) async fn act(env: Environment<'_>, first: Plan, snapshot: &Snapshot) -> Acted {
    let applier = Applier::new(env, &first, snapshot);
    applier.claim_groups().await;
    let (mut actions, (later, scale_ups)) =
        futures::join!(applier.run(), scale_up_elsewhere(env, &applier, snapshot));
    let end_of_group_actions = first.group_actions.len().min(actions.len());
    actions.splice(end_of_group_actions..end_of_group_actions, scale_ups);
    let results = applier.into_results(actions);
    let mut earlier = Vec::new();
    let mut last = first;
    for plan in later {
        earlier.push(std::mem::replace(&mut last, plan));
    }
    Acted { earlier, last, results }
}

/// Makes the further plans that are needed, and their scale-ups. One that cannot be made is left to
/// the next pass.
async fn scale_up_elsewhere(
    env: Environment<'_>,
    applier: &Applier<'_>,
    first: &Snapshot,
) -> (Vec<Plan>, Vec<Applied>) {
    let (mut plans, mut actions) = (Vec::new(), Vec::new());
    // The first plan's moves may be half stored, and a later plan could begin them a second time.
    let settings = Settings { replace_budget: NodeBudget::Count(0), ..env.settings.clone() };
    let env = Environment { settings: &settings, ..env };
    while let Some(closed) = applier.await_scale_ups().await
        && plans.len() < first.inventory.groups.len()
    {
        let read = futures::try_join!(
            read_groups(env),
            env.levers.list(),
            env.levers.ownership(first.last_pass.as_ref())
        );
        let Ok(((nodes, mut inventory), list, ownership)) = read else { break };
        for group in
            inventory.groups.iter_mut().filter(|group| !matches!(group.state, Stored::Newer(_)))
        {
            match closed.get(&group.id) {
                // The backoff applies even where it could not be stored.
                Some(Closure::Refused(state)) => group.state = Stored::Valid((**state).clone()),
                Some(Closure::Held(why)) => group.scale_up_block = Some(why.clone()),
                Some(Closure::Postponed) | None => {}
            }
        }
        let volume_limits = first
            .nodes
            .iter()
            .map(|node| (node.name.clone(), node.volume_limits.clone()))
            .collect();
        let mut snapshot = Snapshot {
            now: env.clock.now(),
            last_pass: first.last_pass.clone(),
            levers: Levers { list, ownership },
            inventory,
            nodes: with_limits(nodes, volume_limits),
            workloads: first.workloads.clone(),
        };
        let Ok(plan) = decide(env, &mut snapshot).await else { break };
        actions.extend(applier.scale_up_instead(&plan, &snapshot).await);
        plans.push(plan);
    }
    (plans, actions)
}
