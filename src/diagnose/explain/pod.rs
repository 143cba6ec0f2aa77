//! What becomes of a pod, and each group's answer to it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::{About, Advice, Case, Detail, Explanation, Remark, distinct, misfit, quantities};
use crate::model::{PendingPodCause, Placement, Pod, Reason, Role, Target, Timestamp, Why, listed};
use crate::plan::drainability::{self, DrainRules, Drainability};
use crate::plan::state::ClusterState;
use crate::plan::{Overrides, PodFinding, Subject};
use crate::settings::suggestion;

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodDetail {
    pub node: Option<String>,
    pub requests: BTreeMap<String, String>,
    /// Empty for a pod that has a node.
    pub groups: Vec<Remark>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PodAnswer {
    #[serde(flatten)]
    pub verdict: Why,
    pub blockers: Vec<Remark>,
    pub pod: PodDetail,
}

pub(super) fn explain(name: &str, case: Case) -> Result<Explanation, String> {
    let pod = find(name, &case.snapshot.workloads.pods)?;
    let overrides = Overrides::default();
    let state = ClusterState::build(case.snapshot, case.settings, &overrides);
    let PodAnswer { verdict, blockers, pod: detail } = answer(pod, &state, case);
    let target = About::Target(Target::Pod(pod.id()));
    Ok(Explanation { target, verdict, blockers, detail: Detail::Pod(detail) })
}

pub(super) fn answer(pod: &Pod, state: &ClusterState, case: Case) -> PodAnswer {
    let id = pod.id();
    let finding = case.plan.pods.iter().find(|finding| finding.pods.contains(&id));
    let mut verdict = finding.map_or_else(|| not_pending(pod, case), |finding| finding.why.clone());
    let mut groups = group_answers(pod, finding, case);
    let remark = |why| case.remark(Target::Pod(id.clone()), why);
    let mut blockers = Vec::new();
    if pod.node().is_some() {
        blockers.extend(keeps_its_node(pod, &state.drain_rules, case.snapshot.now).map(remark));
    } else if finding.is_some_and(PodFinding::is_served) {
        for group in &mut groups {
            group.advice = Advice::default();
        }
    } else {
        blockers = misfit::own_faults(pod, &groups, state, case);
        for group in &mut groups {
            if !could_help(group, pod, &blockers, state) {
                group.advice = Advice::default();
            }
        }
        if verdict.reason != Reason::NoGroupFits {
            blockers.push(remark(verdict.clone()));
        } else if let Some(fault) = blockers.first() {
            verdict = PendingPodCause::NoGroupFitsBecause(fault.why.clone()).into();
        }
    }
    let detail = PodDetail {
        node: pod.node().map(str::to_owned),
        requests: quantities(&pod.shape.requests),
        groups,
    };
    PodAnswer { verdict, blockers: distinct(blockers), pod: detail }
}

/// Why a drain could not evict it now.
pub(super) fn keeps_its_node(pod: &Pod, rules: &DrainRules, now: Timestamp) -> Option<Why> {
    match rules.drainability(pod, now) {
        Drainability::Blocks(why) | Drainability::Finishing(why) => Some(why),
        _ => None,
    }
}

fn group_answers(pod: &Pod, finding: Option<&PodFinding>, case: Case) -> Vec<Remark> {
    let verdicts = match finding {
        Some(finding) if !finding.groups.is_empty() && finding.omitted_groups == 0 => {
            finding.groups.clone()
        }
        _ if pod.node().is_some() || pod.shape.role != Role::Workload => Vec::new(),
        _ => {
            case.trace(Subject::Pod {
                namespace: pod.shape.namespace.clone(),
                name: pod.name.clone(),
            })
            .group_verdicts
        }
    };
    let mut groups: Vec<Remark> = verdicts
        .into_iter()
        .map(|verdict| case.remark(Target::Group(verdict.group), verdict.why))
        .collect();
    // The groups that would fit the pod come first, as theirs are the obstacles worth lifting.
    groups.sort_by_key(|group| (group.why.reason != Reason::Fits, may_not_fit(group.why.reason)));
    groups
}

/// Whether following the advice about this group could get the pod a node.
fn could_help(group: &Remark, pod: &Pod, faults: &[Remark], state: &ClusterState) -> bool {
    if faults.is_empty() {
        return !misfit::is_too_small_anyway(pod, group, state);
    }
    // A group whose new node is not known may well have the label.
    faults.iter().all(|fault| fault.why.reason == Reason::NodeSelector)
        && misfit::template_of(group, state).is_none()
}

/// A new node would not take the pod, or the group was not read.
fn may_not_fit(reason: Reason) -> bool {
    matches!(
        reason,
        Reason::NotSimulated
            | Reason::InsufficientResource
            | Reason::NodeSelector
            | Reason::Taint
            | Reason::HostPort
            | Reason::PodAffinity
            | Reason::PodAntiAffinity
            | Reason::TopologySpread
            | Reason::Volume
            | Reason::VolumeLimit
            | Reason::Device
            | Reason::DeviceClaim
            | Reason::GroupUnreadable
            | Reason::InvalidConfiguration
            | Reason::OtherCluster
    )
}

/// The namespace may be left out where the name says enough.
fn find<'s>(name: &str, pods: &'s [Pod]) -> Result<&'s Pod, String> {
    let is_meant = |pod: &&Pod| match name.split_once('/') {
        Some(id) => id == (&pod.shape.namespace, &pod.name),
        None => pod.name == name,
    };
    match pods.iter().filter(is_meant).collect::<Vec<_>>().as_slice() {
        [only] => Ok(only),
        [] => {
            let ids: Vec<String> = pods.iter().map(Pod::id).collect();
            Err(format!(
                "there is no pod {name}, or it has finished{}",
                suggestion(name, ids.iter().map(String::as_str))
            ))
        }
        several => Err(format!(
            "{name} could be {}; add the namespace",
            listed(several.iter().map(|pod| pod.id()))
        )),
    }
}

/// Why the planner had no word on it.
pub(super) fn not_pending(pod: &Pod, case: Case) -> Why {
    let ignored =
        |fact: &str| Why::new(Reason::NotPending, format!("{fact}, so it triggers no scale-up"));
    match &pod.placement {
        Placement::Bound(node) => {
            Why::new(Reason::Scheduled, format!("the pod is scheduled on {node}"))
        }
        _ if pod.deletion_timestamp.is_some() => ignored("the pod is being deleted"),
        _ if pod.shape.role != Role::Workload => ignored("the pod belongs to one particular node"),
        _ if drainability::is_own(pod, &case.snapshot.workloads, case.settings) => {
            ignored("the pod is a pass of autoscale")
        }
        Placement::Nominated(node) => Why::new(
            Reason::FitsExistingNode,
            format!("the scheduler is making room for the pod on {node}"),
        ),
        Placement::Held => {
            ignored("the pod is kept from the scheduler, for example by a scheduling gate")
        }
        _ => Why::new(
            Reason::Unjudged,
            format!(
                "{} has not tried the pod yet, and only unschedulable pods trigger a scale-up",
                pod.shape.scheduler_name()
            ),
        ),
    }
}
