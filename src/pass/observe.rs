//! Reads the cluster into a snapshot, and runs the planner on it. Nothing here writes.

use crate::apply::Environment;
use crate::kube::VolumeLimits;
use crate::kube::capacity::Wanted;
use crate::model::{Change, Inventory, Levers, Node, PassRecord, Problem, Reason, Snapshot};
use crate::plan::{Plan, plan};
use crate::runtime::failure::Fallible;

pub async fn observe(env: Environment<'_>, last_pass: Option<PassRecord>) -> Fallible<Snapshot> {
    let ((nodes, inventory), (mut workloads, volume_limits), list, ownership) = futures::try_join!(
        read_groups(env),
        env.cluster.workloads(),
        env.levers.list(),
        env.levers.ownership(last_pass.as_ref())
    )?;
    let settings = env.settings;
    let wanted = Wanted {
        requests: settings.enable_provisioning_requests,
        buffers: settings.capacity_buffer_controller_enabled
            || settings.capacity_buffer_pod_injection_enabled,
    };
    env.cluster.add_capacity_objects(wanted, &mut workloads).await;
    Ok(Snapshot {
        now: env.clock.now(),
        last_pass,
        levers: Levers { list, ownership },
        inventory,
        nodes: with_limits(nodes, volume_limits),
        workloads,
    })
}

/// Makes the plan. Quotas are added to the snapshot only when they could matter, so an idle pass
/// reads none. Fails when the pass must end first, and the snapshot is then lost.
pub async fn decide(env: Environment<'_>, snapshot: &mut Snapshot) -> Fallible<Plan> {
    let mut first = plan_in_time(env, snapshot).await?;
    if !first.group_actions.iter().any(|action| matches!(action.change, Change::Increase { .. })) {
        return Ok(first);
    }
    match env.provider.quotas().await {
        Ok(quotas) if quotas.is_empty() => Ok(first),
        Ok(quotas) => {
            snapshot.inventory.quotas = quotas;
            plan_in_time(env, snapshot).await
        }
        Err(failure) => {
            first.problems.push(Problem::cluster(
                Reason::Quota,
                format!("scaling up without a quota check: {failure}"),
            ));
            Ok(first)
        }
    }
}

async fn plan_in_time(env: Environment<'_>, snapshot: &mut Snapshot) -> Fallible<Plan> {
    let Some(context) = env.clock.context() else { return Ok(plan(snapshot, env.settings)) };
    let lent = std::mem::take(snapshot);
    let settings = env.settings.clone();
    let (made, returned) =
        context.compute("make a plan", move || (plan(&lent, &settings), lent)).await?;
    *snapshot = returned;
    Ok(made)
}

pub(super) async fn read_groups(env: Environment<'_>) -> Fallible<(Vec<Node>, Inventory)> {
    let nodes = env.cluster.nodes().await?;
    let inventory = env.provider.observe(&nodes).await?;
    Ok((nodes, inventory))
}

pub(super) fn with_limits(mut nodes: Vec<Node>, mut volume_limits: VolumeLimits) -> Vec<Node> {
    for node in &mut nodes {
        node.volume_limits = volume_limits.remove(&node.name).unwrap_or_default();
    }
    nodes
}
