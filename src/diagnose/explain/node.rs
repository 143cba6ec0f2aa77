//! Everything that keeps a node.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::{About, Case, Detail, Explanation, Remark, distinct, quantities};
use crate::model::{Cause, Lever, Pod, Price, Reason, Resources, Target, Timestamp, Why};
use crate::plan::drainability::{DrainRules, Drainability};
use crate::plan::{GroupFinding, MoveFinding, MoveStage, NodeFinding, NodeReadiness, Subject};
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
    pub age_seconds: i64,
    /// The requested share of its fullest resource, as scale-down counts it.
    pub utilization: f64,
    /// The move that it is an old node of.
    #[serde(rename = "move", skip_serializing_if = "Option::is_none")]
    pub its_move: Option<Box<MoveFinding>>,
    /// The lever by which a person has asked for its removal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removal_request: Option<Box<Lever>>,
    /// Why it is not replaced, where `--replace-nodes` is on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_replaced: Option<Box<Remark>>,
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
    let budgets = to_evict
        .iter()
        .filter_map(|pod| Some(case.remark(Target::Pod(pod.id()), rules.check_pdb(pod).err()?)));
    let its_move = plan.moves.iter().find(|it| it.nodes.iter().any(|old| old == name));
    let (blockers, not_replaced) = if is_going || its_move.is_some_and(|it| it.since.is_some()) {
        (budgets.collect(), None)
    } else if snapshot.levers.removal(node, snapshot.now).is_some() {
        // Neither its utilization nor its timer matters.
        let is_begun = its_move.is_some_and(|it| it.stage == MoveStage::Beginning);
        (
            if is_begun {
                Vec::new()
            } else {
                blockers(finding, Vec::new(), budgets.collect(), case)
            },
            None,
        )
    } else {
        let trace = case.trace(Subject::Node(name.to_owned()));
        (blockers(finding, trace.unremovable_reasons, budgets.collect(), case), trace.not_replaced)
    };
    let not_replaced = match its_move {
        Some(blocked) if blocked.stage == MoveStage::Blocked => {
            Some(case.remark(blocked.target(), blocked.why.clone()))
        }
        Some(_) => None,
        None => not_replaced.map(|why| case.remark(subject_of(&why, name), why)),
    };
    Ok(Explanation {
        target: About::Target(Target::Node(name.to_owned())),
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
            age_seconds: finding.age_seconds,
            utilization: finding.utilization,
            its_move: its_move.cloned().map(Box::new),
            removal_request: snapshot.levers.removal(node, snapshot.now).cloned().map(Box::new),
            not_replaced: not_replaced.map(Box::new),
        }),
    })
}

fn group_of<'a>(node: &NodeFinding, case: Case<'a>) -> Option<&'a GroupFinding> {
    case.plan.groups.iter().find(|group| Some(&group.name) == node.group.as_ref())
}

fn subject_of(why: &Why, node: &str) -> Target {
    match why.cause() {
        Cause::Eviction { pod, .. } => Target::Pod(pod.clone()),
        _ => Target::Node(node.to_owned()),
    }
}

fn blockers(
    finding: &NodeFinding,
    mut traced: Vec<Why>,
    budgets: Vec<Remark>,
    case: Case,
) -> Vec<Remark> {
    // A timer that is not running has no end to name.
    traced.retain(|why| why.reason != Reason::Unneeded || finding.unneeded_since.is_some());
    let of_group = group_of(finding, case).and_then(|group| group.scale_down_blocked.clone());
    let subject = |why: &Why| {
        let is_about_group = matches!(
            why.reason,
            Reason::AtMinimum | Reason::RequestedMinimum | Reason::ForeignDeletionMark
        );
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
