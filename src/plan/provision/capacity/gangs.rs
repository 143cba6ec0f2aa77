//! Serves the pending pods of one gang.

use rustc_hash::FxHashSet;

use super::supply::{Reach, Supply};
use super::whole::{Served, Whole};
use crate::model::{CapacityCause, CapacityKind, PendingPodCause, Pod, Span, Why};
use crate::plan::demand::GangDemand;
use crate::plan::{CapacityFinding, CapacityStage, PodFinding};

const WHAT: CapacityKind = CapacityKind::Gang;

pub(super) fn serve<'a>(supply: &mut Supply<'_, 'a>, gang: &GangDemand<'a>) {
    let (state, name) = (supply.state, &gang.name);
    let delay = state.settings.new_pod_scale_up_delay;
    let ends = gang
        .pods
        .iter()
        .map(|pod| (pod.created, pod.shape.scale_up_delay.unwrap_or_default().max(delay)));
    let too_young_until =
        ends.filter(|(_, delay)| *delay > Span::ZERO).map(|(created, delay)| created + delay).max();
    let served = match too_young_until {
        Some(until) if until > state.now => Served::Not(PendingPodCause::TooYoung { until }.into()),
        _ => Whole { what: WHAT, name, since: gang.pods[0].created, pods: gang.pods.clone() }
            .serve(supply),
    };
    let (stage, why): (_, Why) = match served {
        Served::Ready => {
            (CapacityStage::Provisioned, CapacityCause::Ready { pods: gang.pods.len() }.into())
        }
        Served::Coming { groups, adds_nodes: true } => (
            CapacityStage::Provisioning,
            PendingPodCause::ScalesUp { group: groups.join(" and ") }.into(),
        ),
        Served::Coming { groups, .. } => {
            (CapacityStage::Provisioning, CapacityCause::Coming { groups }.into())
        }
        Served::Not(why) => (CapacityStage::Waiting, why),
    };
    let mut served = gang.pods.clone();
    if stage == CapacityStage::Waiting {
        served.extend(&gang.others);
    } else if !gang.others.is_empty() {
        let trial = supply.try_pods(gang.others.iter().copied(), Reach::New { without: &[] });
        supply.book(&trial, WHAT, name);
        supply.accept(&trial, WHAT, name);
        let placed: FxHashSet<&str> = trial.placed().map(|(pod, _)| pod.uid.as_str()).collect();
        let (with_node, without): (Vec<&Pod>, Vec<&Pod>) =
            gang.others.iter().partition(|pod| placed.contains(pod.uid.as_str()));
        served.extend(with_node);
        if !without.is_empty() {
            let why = CapacityCause::BeyondGang { name: name.clone() }.into();
            supply.outcome.pods.push(PodFinding::new(without, why));
        }
    }
    let pods = (gang.pods.len() + gang.others.len()) as u64;
    supply.outcome.pods.push(PodFinding::new(served, why.clone()));
    supply.outcome.findings.push(CapacityFinding {
        kind: WHAT,
        name: name.clone(),
        stage,
        pods,
        why,
    });
}
