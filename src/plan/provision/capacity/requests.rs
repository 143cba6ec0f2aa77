//! Serves ProvisioningRequests, and says so in their conditions. The reasons are Cluster
//! Autoscaler's.

use super::supply::{Reach, Supply};
use super::whole::{Served, Whole};
use crate::model::{ATOMIC_CLASS, CapacityCause, CapacityKind, Reason, StatusUpdate, Why};
use crate::plan::state::{RequestStage, RequestState};
use crate::plan::{CapacityFinding, CapacityStage, StatusAction};

const WHAT: CapacityKind = CapacityKind::ProvisioningRequest;

/// A condition's type, whether it holds, and its reason.
type Verdict = (&'static str, bool, &'static str);

const NOT_FOUND: Verdict = ("Provisioned", false, "CapacityIsNotFound");

/// Comes first, so that nothing else counts on booked room.
pub(super) fn keep_bookings(supply: &mut Supply) {
    for it in &supply.state.capacity.requests {
        if let RequestStage::Booked { until } = it.stage {
            let trial = supply.try_pods(it.pod_sets.iter().flatten(), Reach::Ready);
            supply.book(&trial, WHAT, &it.request.object.id());
            let why = CapacityCause::Booked { pods: trial.placed().count(), until }.into();
            conclude(supply, it, CapacityStage::Provisioned, None, why);
        }
    }
}

pub(super) fn serve(supply: &mut Supply) {
    for it in &supply.state.capacity.requests {
        let (stage, verdict, why) = match &it.stage {
            RequestStage::Booked { .. } => continue,
            RequestStage::Open if it.request.class == ATOMIC_CLASS => provision(supply, it),
            RequestStage::Open => check_capacity(supply, it),
            RequestStage::Waiting(why) => not_found(it, why.clone()),
            RequestStage::Consumed => (
                CapacityStage::Ended,
                ("BookingExpired", true, "CapacityBookingConsumed"),
                CapacityCause::Consumed.into(),
            ),
            RequestStage::BookingExpired => (
                CapacityStage::Ended,
                ("BookingExpired", true, "CapacityReservationTimeExpired"),
                CapacityCause::BookingExpired.into(),
            ),
            RequestStage::Expired(why) => {
                (CapacityStage::Failed, ("Failed", true, "Expired"), why.clone())
            }
            RequestStage::Invalid(why) => {
                (CapacityStage::Failed, ("Failed", true, "FailedToCreatePods"), why.clone())
            }
        };
        // A job is admitted on this word, so it is not given on an incomplete view.
        let gap = supply.state.snapshot.workloads.gaps.first();
        match gap.filter(|_| {
            matches!(it.stage, RequestStage::Open) && stage != CapacityStage::Provisioning
        }) {
            Some(gap) => conclude(supply, it, CapacityStage::Waiting, None, gap.why.clone()),
            None => conclude(supply, it, stage, Some(verdict), why),
        }
    }
}

fn provision<'a>(
    supply: &mut Supply<'_, 'a>,
    it: &'a RequestState,
) -> (CapacityStage, Verdict, Why) {
    let (object, pods) = (&it.request.object, it.pod_sets.iter().flatten().collect::<Vec<_>>());
    let count = pods.len();
    match (Whole { what: WHAT, name: &object.id(), since: object.created, pods }).serve(supply) {
        Served::Ready => (
            CapacityStage::Provisioned,
            ("Provisioned", true, "CapacityIsProvisioned"),
            CapacityCause::Ready { pods: count }.into(),
        ),
        Served::Coming { groups, .. } => (
            CapacityStage::Provisioning,
            ("Provisioned", false, "NodesAreOnTheirWay"),
            CapacityCause::Coming { groups }.into(),
        ),
        Served::Not(why) => not_found(it, why),
    }
}

fn check_capacity<'a>(
    supply: &mut Supply<'_, 'a>,
    it: &'a RequestState,
) -> (CapacityStage, Verdict, Why) {
    let pods = it.pod_sets.iter().map(Vec::len).sum();
    let trial = supply.try_pods(it.pod_sets.iter().flatten(), Reach::Ready);
    if trial.is_whole() {
        supply.book(&trial, WHAT, &it.request.object.id());
        return (
            CapacityStage::Provisioned,
            ("Provisioned", true, "CapacityIsFound"),
            CapacityCause::Ready { pods }.into(),
        );
    }
    let placed = trial.placed().count();
    supply.drop_trial(trial);
    not_found(it, CapacityCause::NoRoomNow { pods, placed }.into())
}

fn not_found(it: &RequestState, why: Why) -> (CapacityStage, Verdict, Why) {
    if it.request.no_retry && it.request.class != ATOMIC_CLASS && why.reason == Reason::NoGroupFits
    {
        (CapacityStage::Failed, ("Failed", true, "CapacityIsNotFound"), why)
    } else {
        (CapacityStage::Waiting, NOT_FOUND, why)
    }
}

fn conclude(
    supply: &mut Supply,
    it: &RequestState,
    stage: CapacityStage,
    verdict: Option<Verdict>,
    why: Why,
) {
    let (before, now) = (&it.request.object, supply.state.now);
    let pods = it
        .request
        .pod_sets
        .iter()
        .fold(0, |sum: u64, set| sum.saturating_add(set.count.max(0) as u64));
    let finding = CapacityFinding { kind: WHAT, name: before.id(), stage, pods, why };
    if let Some((kind, holds, reason)) = verdict {
        let mut object = before.clone();
        if object.holds("Accepted").is_none() {
            object.set("Accepted", true, "Accepted", "autoscale serves the request".into(), now);
        }
        object.set(kind, holds, reason, finding.why.message(), now);
        if object != *before {
            let update = StatusUpdate { object, buffer: None };
            supply.outcome.statuses.push(StatusAction { update, finding: finding.clone() });
        }
    }
    supply.outcome.findings.push(finding);
}
