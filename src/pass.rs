//! One pass, from the first read to the report. The real binary and the simulator both run this.

use crate::apply::{Applier, Environment, Log};
use crate::cluster::VolumeLimits;
use crate::failure::Fallible;
use crate::model::{Change, Inventory, Node, PassRecord, Problem, Reason, Snapshot, Stored};
use crate::plan::{Plan, plan};
use crate::report::Report;

pub async fn observe(env: Environment<'_>, last_pass: Option<PassRecord>) -> Fallible<Snapshot> {
    let ((nodes, inventory), (workloads, volume_limits)) =
        futures::try_join!(read_groups(env), env.cluster.workloads())?;
    Ok(Snapshot { now: env.clock.now(), last_pass, inventory, nodes: with_limits(nodes, volume_limits), workloads })
}

/// The plan. Quotas are added to the snapshot only when they could matter, so an idle pass reads none.
pub async fn decide(env: Environment<'_>, snapshot: &mut Snapshot) -> Plan {
    let mut first = plan(snapshot, env.settings);
    if !first.group_actions.iter().any(|action| matches!(action.change, Change::Grow { .. })) {
        return first;
    }
    match env.provider.quotas().await {
        Ok(quotas) if quotas.is_empty() => first,
        Ok(quotas) => {
            snapshot.inventory.quotas = quotas;
            plan(snapshot, env.settings)
        }
        Err(failure) => {
            first.problems.push(Problem::cluster(Reason::Quota, format!("growing without a quota check: {failure}")));
            first
        }
    }
}

/// Plans and applies. When a group refuses to grow, its pods are planned again on the others.
pub async fn act(env: Environment<'_>, mut snapshot: Snapshot) -> Report {
    let mut applier = Applier::new(env);
    applier.track(&snapshot.inventory.groups);
    let (mut plan, mut earlier) = (decide(env, &mut snapshot).await, Vec::new());
    loop {
        applier.change_groups(&plan, &snapshot).await;
        if !std::mem::take(&mut applier.log().needs_new_plan) || earlier.len() >= snapshot.inventory.groups.len() {
            break;
        }
        // Should this read fail, the plan in hand still stands for everything but that scale-up.
        let Ok((nodes, inventory)) = read_groups(env).await else { break };
        applier.track(&inventory.groups);
        let volume_limits = snapshot.nodes.drain(..).map(|node| (node.name, node.volume_limits)).collect();
        snapshot = Snapshot { now: env.clock.now(), nodes: with_limits(nodes, volume_limits), inventory, ..snapshot };
        for group in snapshot.inventory.groups.iter_mut().filter(|group| !matches!(group.state, Stored::Newer(_))) {
            // The backoff applies even where it could not be stored.
            if let Some(state) = applier.log().refused.get(&group.id) {
                group.state = Stored::Valid(state.clone());
            }
        }
        earlier.push(std::mem::replace(&mut plan, decide(env, &mut snapshot).await));
    }
    applier.change_nodes(&plan, &snapshot).await;
    let log = std::mem::take(applier.log());
    Report::of_pass(snapshot.now, earlier, plan, log.actions, log.problems)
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
    let mut applier = Applier::new(env);
    applier.track(&snapshot.inventory.groups);
    applier.change_groups(plan, snapshot).await;
    applier.change_nodes(plan, snapshot).await;
    std::mem::take(applier.log())
}
