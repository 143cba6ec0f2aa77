//! Everything that keeps a node.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Case, Detail, Explanation, Remark, distinct, quantities};
use crate::model::{Cause, EvictionBlocker, Pod, Price, Reason, Resources, Target, Timestamp, Why};
use crate::plan::drainability::{DrainRules, Drainability};
use crate::plan::{GroupFinding, NodeFinding, NodeReadiness, Subject};
use crate::settings::suggestion;

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeDetail {
    pub group: Option<String>,
    pub standing: NodeReadiness,
    pub cordoned: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hourly_price: Option<Price>,
    pub unneeded_since: Option<Timestamp>,
    /// It is being drained or deleted, or the next pass starts that.
    pub is_going: bool,
    pub requested: BTreeMap<String, String>,
    pub allocatable: BTreeMap<String, String>,
    /// The pods that a drain would evict, each as `namespace/name`.
    pub pods_to_evict: Vec<String>,
}

pub(super) fn explain(name: &str, case: Case) -> Result<Explanation, String> {
    let Case { snapshot, settings, plan, .. } = case;
    let found = snapshot.nodes.iter().find(|node| node.name == name);
    let (node, finding) =
        found.zip(plan.nodes.iter().find(|finding| finding.name == name)).ok_or_else(|| {
            format!(
                "there is no node {name}{}",
                suggestion(name, snapshot.nodes.iter().map(|node| node.name.as_str()))
            )
        })?;
    let rules = DrainRules::new(snapshot, settings);
    let pods: Vec<&Pod> =
        snapshot.workloads.pods.iter().filter(|pod| pod.node() == Some(name)).collect();
    // A pod that blocks the drain today meets its budget as soon as that is lifted.
    let is_in_the_way = |drainability: Drainability| {
        drainability.needs_eviction() || matches!(drainability, Drainability::Blocks(_))
    };
    let to_evict: Vec<&Pod> = pods
        .iter()
        .copied()
        .filter(|pod| is_in_the_way(rules.drainability(pod, snapshot.now)))
        .collect();
    let mut requested = Resources::default();
    for pod in &pods {
        requested.add(&pod.shape.requests);
    }

    let is_going = finding.standing == NodeReadiness::Leaving
        || plan.drains.iter().any(|drain| drain.node == name);
    let budgets = to_evict.iter().filter_map(|pod| spent_budget(pod, &rules, case));
    let blockers =
        if is_going { budgets.collect() } else { blockers(finding, budgets.collect(), case) };
    Ok(Explanation {
        target: Target::Node(name.to_owned()),
        verdict: finding.why.clone(),
        blockers,
        detail: Detail::Node(NodeDetail {
            group: finding.group.clone(),
            standing: finding.standing,
            cordoned: node.cordoned,
            hourly_price: group_of(finding, case).and_then(|group| group.hourly_price),
            unneeded_since: finding.unneeded_since,
            is_going,
            requested: quantities(&requested),
            allocatable: quantities(&node.allocatable),
            pods_to_evict: to_evict.iter().map(|pod| pod.id()).collect(),
        }),
    })
}

fn group_of<'a>(node: &NodeFinding, case: Case<'a>) -> Option<&'a GroupFinding> {
    case.plan.groups.iter().find(|group| Some(&group.name) == node.group.as_ref())
}

fn blockers(finding: &NodeFinding, budgets: Vec<Remark>, case: Case) -> Vec<Remark> {
    let mut traced = case.trace(Subject::Node(finding.name.clone())).unremovable_reasons;
    // A timer that is not running has no end to name.
    traced.retain(|why| why.reason != Reason::Unneeded || finding.unneeded_since.is_some());
    let of_group = group_of(finding, case).and_then(|group| group.scale_down_blocked.clone());
    let subject = |why: &Why| {
        let is_about_group = matches!(why.reason, Reason::AtMinimum | Reason::ForeignDeletionMark);
        match (why.cause(), &finding.group) {
            (Cause::Eviction { pod, .. }, _)
                if !matches!(why.reason, Reason::DisruptionBudget | Reason::DrainTimedOut) =>
            {
                Target::Pod(pod.clone())
            }
            (_, Some(id)) if is_about_group || Some(why) == of_group.as_ref() => {
                Target::Group(id.clone())
            }
            _ => Target::Node(finding.name.clone()),
        }
    };
    let all = distinct([finding.why.clone()].into_iter().chain(traced).chain(of_group.clone()));
    // The budgets are listed pod by pod, with their numbers.
    let others =
        all.into_iter().filter(|why| why.reason != Reason::DisruptionBudget || budgets.is_empty());
    let mut blockers: Vec<Remark> = others.map(|why| case.remark(subject(&why), why)).collect();
    let position = if finding.why.reason == Reason::DisruptionBudget { 0 } else { blockers.len() };
    blockers.splice(position..position, budgets);
    blockers
}

fn spent_budget(pod: &Pod, rules: &DrainRules, case: Case) -> Option<Remark> {
    let why = match rules.pdb_to_charge(pod) {
        Err(why) => why,
        Ok(position) => {
            let pdb = &case.snapshot.workloads.budgets[position?];
            if pdb.disruptions_allowed > 0 {
                return None;
            }
            EvictionBlocker::PdbExhausted { pdb: format!("{}/{}", pdb.namespace, pdb.name) }.of(pod)
        }
    };
    Some(case.remark(Target::Pod(pod.id()), why))
}
