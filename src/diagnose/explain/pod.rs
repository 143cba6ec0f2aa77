//! What becomes of a pod, and each group's answer to it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Advice, Case, Detail, Explanation, Remark, quantities};
use crate::model::{Placement, Pod, Reason, Role, Target, Why, listed};
use crate::plan::Subject;
use crate::plan::drainability::{self, DrainRules, Drainability};
use crate::settings::suggestion;

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodDetail {
    pub node: Option<String>,
    pub requests: BTreeMap<String, String>,
    /// Empty for a pod that has a node.
    pub groups: Vec<Remark>,
}

pub(super) fn explain(name: &str, case: Case) -> Result<Explanation, String> {
    let pod = find(name, &case.snapshot.workloads.pods)?;
    let (id, target) = (pod.id(), Target::Pod(pod.id()));
    let finding = case.plan.pods.iter().find(|finding| finding.pods.contains(&id));
    let verdict = finding.map_or_else(|| not_pending(pod, case), |finding| finding.why.clone());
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
    let is_served = finding.is_some_and(|finding| finding.is_served());
    if is_served {
        for group in &mut groups {
            group.advice = Advice::default();
        }
    }
    // The groups that would fit the pod come first, as theirs are the obstacles worth lifting.
    groups.sort_by_key(|group| (group.why.reason != Reason::Fits, may_not_fit(group.why.reason)));

    let blocker =
        match DrainRules::new(case.snapshot, case.settings).drainability(pod, case.snapshot.now) {
            Drainability::Blocks(why) | Drainability::Finishing(why) if pod.node().is_some() => {
                Some(why)
            }
            _ if !is_served && pod.node().is_none() && verdict.reason != Reason::NoGroupFits => {
                Some(verdict.clone())
            }
            _ => None,
        };
    Ok(Explanation {
        blockers: blocker.map(|why| case.remark(target.clone(), why)).into_iter().collect(),
        target,
        verdict,
        detail: Detail::Pod(PodDetail {
            node: pod.node().map(str::to_owned),
            requests: quantities(&pod.shape.requests),
            groups,
        }),
    })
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
fn not_pending(pod: &Pod, case: Case) -> Why {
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
