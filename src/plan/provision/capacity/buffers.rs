//! Keeps room for the virtual pods of CapacityBuffers, as far as there is any, and writes their
//! status.

use rustc_hash::FxHashSet;

use super::supply::{Reach, Supply};
use crate::model::{CapacityCause, CapacityKind, Reason, StatusUpdate, Why};
use crate::plan::state::BufferState;
use crate::plan::{CapacityFinding, CapacityStage, StatusAction};
use crate::scheduling::Slot;

const WHAT: CapacityKind = CapacityKind::CapacityBuffer;

pub(super) fn serve(supply: &mut Supply) {
    let mut answers = supply.pending.unserved.iter().flat_map(|it| &it.answers);
    let yields = answers.any(|(_, why)| matches!(why.reason, Reason::ClusterLimit | Reason::Quota));
    for it in &supply.state.capacity.buffers {
        let pods =
            it.status.as_ref().map_or(0, |status| status.replicas.unwrap_or(0).max(0) as usize);
        let (stage, why) = match &it.status {
            Err(why) => (CapacityStage::Failed, why.clone()),
            Ok(_) if !supply.state.settings.capacity_buffer_pod_injection_enabled => {
                (CapacityStage::Waiting, CapacityCause::BufferCounted { pods }.into())
            }
            Ok(_) if yields => (CapacityStage::Waiting, CapacityCause::BufferYields.into()),
            Ok(_) => keep_room(supply, it, pods),
        };
        let finding = CapacityFinding {
            kind: WHAT,
            name: it.buffer.object.id(),
            stage,
            pods: pods as u64,
            why,
        };
        let update = status(supply, it, pods);
        if update.object != it.buffer.object || update.buffer.as_ref() != Some(&it.buffer.status) {
            supply.outcome.statuses.push(StatusAction { update, finding: finding.clone() });
        }
        supply.outcome.findings.push(finding);
    }
}

fn keep_room<'a>(
    supply: &mut Supply<'_, 'a>,
    it: &'a BufferState,
    pods: usize,
) -> (CapacityStage, Why) {
    let name = it.buffer.object.id();
    let may_add = supply.has_steps_left() && !supply.pending.deferred_pods_need_room;
    let trial =
        supply.try_pods(&it.pods, if may_add { Reach::New { without: &[] } } else { Reach::Ready });
    let ready: FxHashSet<Slot> = supply.ready.iter().map(|(_, slot)| *slot).collect();
    let with_room = trial.placed().filter(|(_, slot)| ready.contains(slot)).map(|(pod, _)| pod);
    supply.outcome.kept.buffers.push((name.clone(), with_room.collect()));
    let groups = supply.accept(&trial, WHAT, &name);
    if it.pods.len() < pods && trial.is_whole() {
        (CapacityStage::Waiting, CapacityCause::TooMany { pods: pods as i64 }.into())
    } else if !trial.is_whole() {
        (CapacityStage::Waiting, supply.shortfall(&trial, WHAT, &name))
    } else if groups.is_empty() {
        (CapacityStage::Provisioned, CapacityCause::Ready { pods }.into())
    } else {
        (CapacityStage::Provisioning, CapacityCause::Coming { groups }.into())
    }
}

/// Each flag writes its own part, as in Cluster Autoscaler.
fn status(supply: &Supply, it: &BufferState, pods: usize) -> StatusUpdate {
    let (settings, now) = (supply.state.settings, supply.state.now);
    let (mut object, mut status) = (it.buffer.object.clone(), it.buffer.status.clone());
    if settings.capacity_buffer_controller_enabled {
        const READY: &str = "ReadyForProvisioning";
        status = it.status.clone().unwrap_or_default();
        match &it.status {
            Ok(_) => object.set(
                READY,
                true,
                "AttributesSetSuccessfully",
                "the buffer's pods are known".into(),
                now,
            ),
            Err(why) => object.set(READY, false, "Error", why.message(), now),
        }
        const LIMITED: &str = "LimitedByQuotas";
        match &it.limited_by {
            Some(quota) => object.set(
                LIMITED,
                true,
                "ResourceQuotasAllocated",
                format!("the ResourceQuota {quota} allows no more pods"),
                now,
            ),
            None => object.conditions.retain(|condition| condition.r#type != LIMITED),
        }
    }
    if settings.capacity_buffer_pod_injection_enabled {
        let (reason, message) = match &it.status {
            Err(why) => ("NotReadyForProvisioning", why.message()),
            Ok(_) if pods == 0 => ("BufferIsEmpty", "the buffer has no pods".into()),
            Ok(_) => ("FakePodsInjected", "autoscale keeps room for the buffer's pods".into()),
        };
        object.set("Provisioning", pods > 0, reason, message, now);
    }
    StatusUpdate { object, buffer: Some(status) }
}
