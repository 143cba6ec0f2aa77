//! One pass, from the first read to the report. The real binary and the simulator both run this.

use crate::apply::{Applier, Closure, Environment, Log};
use crate::kube::VolumeLimits;
use crate::model::{Change, Inventory, Node, PassRecord, Problem, Reason, Snapshot, Stored, Why};
use crate::plan::{Plan, plan};
use crate::report::{Action, PassStatus, Report};
use crate::runtime::failure::Fallible;

pub async fn observe(env: Environment<'_>, last_pass: Option<PassRecord>) -> Fallible<Snapshot> {
    let ((nodes, inventory), (workloads, volume_limits)) =
        futures::try_join!(read_groups(env), env.cluster.workloads())?;
    Ok(Snapshot { now: env.clock.now(), last_pass, inventory, nodes: with_limits(nodes, volume_limits), workloads })
}

/// The plan. Quotas are added to the snapshot only when they could matter, so an idle pass reads none.
/// Fails when the pass must end first, and the snapshot is then lost.
pub async fn decide(env: Environment<'_>, snapshot: &mut Snapshot) -> Fallible<Plan> {
    let mut first = plan_in_time(env, snapshot).await?;
    if !first.group_actions.iter().any(|action| matches!(action.change, Change::Grow { .. })) {
        return Ok(first);
    }
    match env.provider.quotas().await {
        Ok(quotas) if quotas.is_empty() => Ok(first),
        Ok(quotas) => {
            snapshot.inventory.quotas = quotas;
            plan_in_time(env, snapshot).await
        }
        Err(failure) => {
            first.problems.push(Problem::cluster(Reason::Quota, format!("growing without a quota check: {failure}")));
            Ok(first)
        }
    }
}

async fn plan_in_time(env: Environment<'_>, snapshot: &mut Snapshot) -> Fallible<Plan> {
    let Some(gate) = env.clock.gate() else { return Ok(plan(snapshot, env.settings)) };
    let lent = std::mem::take(snapshot);
    let settings = env.settings.clone();
    let (made, returned) = gate.compute("make a plan", move || (plan(&lent, &settings), lent)).await?;
    *snapshot = returned;
    Ok(made)
}

/// Plans and applies.
pub async fn act(env: Environment<'_>, mut snapshot: Snapshot) -> Report {
    let now = snapshot.now;
    match decide(env, &mut snapshot).await {
        Ok(plan) => act_on(env, plan, &snapshot).await,
        Err(failure) => {
            Report::without_plan(now, false, PassStatus::Failed, Why::new(Reason::PassFailed, failure.message))
        }
    }
}

/// When a group refuses to grow, its pods are planned again on the others, while the rest of the plan goes on.
pub async fn act_on(env: Environment<'_>, first: Plan, snapshot: &Snapshot) -> Report {
    let applier = Applier::new(env, &first, snapshot);
    let (mut actions, (later, scale_ups)) = futures::join!(applier.run(), grow_elsewhere(env, &applier, snapshot));
    let end_of_group_actions = first.group_actions.len().min(actions.len());
    actions.splice(end_of_group_actions..end_of_group_actions, scale_ups);
    let log = applier.into_log(actions);
    let mut earlier = Vec::new();
    let mut last = first;
    for plan in later {
        earlier.push(std::mem::replace(&mut last, plan));
    }
    Report::of_pass(snapshot.now, earlier, last, log.actions, log.problems)
}

/// The further plans that were needed, and their scale-ups. Should one not be had, the next pass makes it.
async fn grow_elsewhere(env: Environment<'_>, applier: &Applier<'_>, first: &Snapshot) -> (Vec<Plan>, Vec<Action>) {
    let (mut plans, mut actions) = (Vec::new(), Vec::new());
    while let Some(closed) = applier.await_scale_ups().await
        && plans.len() < first.inventory.groups.len()
    {
        let Ok((nodes, mut inventory)) = read_groups(env).await else { break };
        for group in inventory.groups.iter_mut().filter(|group| !matches!(group.state, Stored::Newer(_))) {
            match closed.get(&group.id) {
                // The backoff applies even where it could not be stored.
                Some(Closure::Refused(state)) => group.state = Stored::Valid((**state).clone()),
                Some(Closure::Held(why)) => group.growth_hold = Some(why.clone()),
                Some(Closure::Postponed) | None => {}
            }
        }
        let volume_limits = first.nodes.iter().map(|node| (node.name.clone(), node.volume_limits.clone())).collect();
        let mut snapshot = Snapshot {
            now: env.clock.now(),
            last_pass: first.last_pass.clone(),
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

async fn read_groups(env: Environment<'_>) -> Fallible<(Vec<Node>, Inventory)> {
    let nodes = env.cluster.nodes().await?;
    let inventory = env.provider.observe(&nodes).await?;
    Ok((nodes, inventory))
}

fn with_limits(mut nodes: Vec<Node>, mut volume_limits: VolumeLimits) -> Vec<Node> {
    for node in &mut nodes {
        node.volume_limits = volume_limits.remove(&node.name).unwrap_or_default();
    }
    nodes
}

/// Carries out a plan as it stands. Unlike a pass, it does not plan again after a refusal.
pub async fn carry_out(env: Environment<'_>, plan: &Plan, snapshot: &Snapshot) -> Log {
    let applier = Applier::new(env, plan, snapshot);
    let actions = applier.run().await;
    applier.into_log(actions)
}
