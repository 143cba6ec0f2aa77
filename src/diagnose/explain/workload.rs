//! What becomes of the pods of a Deployment, a StatefulSet or a Job.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use super::pod::{self, PodAnswer};
use super::{About, Case, Detail, Explanation, distinct};
use crate::model::{Owner, Pod, Reason, Snapshot, Why, counted, listed};
use crate::plan::drainability::DrainRules;
use crate::plan::state::ClusterState;
use crate::plan::{Overrides, PodFinding};
use crate::settings::suggestion;

/// An answer may take a whole plan to work out.
const MOST_ANSWERS: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    Job,
}

impl WorkloadKind {
    /// By any of kubectl's names for it, in lower case.
    pub(super) fn named(name: &str) -> Option<Self> {
        match name.split_once('.').unwrap_or((name, "")) {
            ("deployment" | "deployments" | "deploy", "" | "apps") => Some(Self::Deployment),
            ("statefulset" | "statefulsets" | "sts", "" | "apps") => Some(Self::StatefulSet),
            ("job" | "jobs", "" | "batch") => Some(Self::Job),
            _ => None,
        }
    }
}

impl fmt::Display for WorkloadKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Workload {
    pub kind: WorkloadKind,
    /// `namespace/name`.
    pub name: String,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadDetail {
    /// Those for pods that get no node come first, and those for pods that have one last.
    pub answers: Vec<SharedAnswer>,
    /// How many pods have other answers, which are left out.
    pub omitted_pods: usize,
}

/// The answer for the first of these pods. The others have the same reason.
#[derive(Debug, Serialize, JsonSchema)]
pub struct SharedAnswer {
    /// Each as `namespace/name`.
    pub pods: Vec<String>,
    #[serde(flatten)]
    pub answer: PodAnswer,
}

/// What pods with one answer have in common, the most urgent first. A number is the position of a
/// finding.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Unserved(usize),
    Served(usize),
    Ignored(Reason),
    KeepsItsNode(Reason),
    Scheduled,
}

pub(super) fn explain(asked: &Workload, case: Case) -> Result<Explanation, String> {
    let (name, pods) = find(asked, case.snapshot)?;
    let total = counted(pods.len(), "pod");
    let mut sets = by_fate(pods, case).into_values();
    let overrides = Overrides::default();
    let state = ClusterState::build(case.snapshot, case.settings, &overrides);
    let answers: Vec<SharedAnswer> =
        sets.by_ref().take(MOST_ANSWERS).map(|pods| shared_answer(&pods, &state, case)).collect();
    let verdict = match answers.first() {
        None => Why::new(
            Reason::NotPending,
            "it has no pods, so it triggers no scale-up; if it should have some, read its Events",
        ),
        Some(first) if first.answer.pod.node.is_some() => {
            Why::new(Reason::Scheduled, format!("it has {total}, and none is pending"))
        }
        Some(first) => first.answer.verdict.clone(),
    };
    Ok(Explanation {
        target: About::Workload(Workload { kind: asked.kind, name }),
        verdict,
        blockers: distinct(answers.iter().flat_map(|it| it.answer.blockers.iter().cloned())),
        detail: Detail::Workload(WorkloadDetail {
            answers,
            omitted_pods: sets.map(|pods| pods.len()).sum(),
        }),
    })
}

fn shared_answer(pods: &[&Pod], state: &ClusterState, case: Case) -> SharedAnswer {
    let mut answer = pod::answer(pods[0], state, case);
    let nodes: BTreeSet<&str> = pods.iter().filter_map(|pod| pod.node()).collect();
    if !nodes.is_empty() {
        answer.verdict = Why::new(Reason::Scheduled, format!("scheduled on {}", listed(nodes)));
    }
    SharedAnswer { pods: pods.iter().map(|pod| pod.id()).collect(), answer }
}

fn by_fate<'a>(pods: Vec<&'a Pod>, case: Case) -> BTreeMap<Fate, Vec<&'a Pod>> {
    let mut findings: BTreeMap<&str, (usize, &PodFinding)> = BTreeMap::new();
    for (position, finding) in case.plan.pods.iter().enumerate() {
        findings.extend(finding.pods.iter().map(|id| (id.as_str(), (position, finding))));
    }
    let rules = DrainRules::new(case.snapshot, case.settings);
    let mut sets: BTreeMap<Fate, Vec<&Pod>> = BTreeMap::new();
    for pod in pods {
        let fate = match findings.get(pod.id().as_str()) {
            Some((position, finding)) if finding.is_served() => Fate::Served(*position),
            Some((position, _)) => Fate::Unserved(*position),
            None if pod.node().is_none() => Fate::Ignored(pod::not_pending(pod, case).reason),
            None => pod::keeps_its_node(pod, &rules, case.snapshot.now)
                .map_or(Fate::Scheduled, |why| Fate::KeepsItsNode(why.reason)),
        };
        sets.entry(fate).or_default().push(pod);
    }
    sets
}

/// Gives the workload's `namespace/name` and its pods. The namespace may be left out where the name
/// says enough.
fn find<'s>(asked: &Workload, snapshot: &'s Snapshot) -> Result<(String, Vec<&'s Pod>), String> {
    let Workload { kind, name } = asked;
    let mut workloads = pods_by_workload(*kind, snapshot);
    let is_meant =
        |id: &&String| *id == name || id.split_once('/').is_some_and(|(_, own)| own == name);
    let meant: Vec<String> = workloads.keys().filter(is_meant).cloned().collect();
    match meant.as_slice() {
        [only] => Ok((only.clone(), workloads.remove(only).unwrap_or_default())),
        [] => Err(format!(
            "there is no {kind} {name}{}",
            suggestion(name, workloads.keys().map(String::as_str))
        )),
        several => Err(format!("{name} could be {}; add the namespace", listed(several))),
    }
}

/// Every workload of this kind by `namespace/name`, those without pods included.
fn pods_by_workload(kind: WorkloadKind, snapshot: &Snapshot) -> BTreeMap<String, Vec<&Pod>> {
    let mut workload_of: BTreeMap<(&str, &Owner), String> = BTreeMap::new();
    for controller in &snapshot.workloads.controllers {
        let name = match (kind, controller.owner.kind.as_str()) {
            (WorkloadKind::Deployment, _) => controller.deployment.as_ref(),
            (WorkloadKind::StatefulSet, "StatefulSet") | (WorkloadKind::Job, "Job") => {
                Some(&controller.owner.name)
            }
            _ => None,
        };
        if let Some(name) = name {
            let namespace = controller.namespace.as_str();
            workload_of.insert((namespace, &controller.owner), format!("{namespace}/{name}"));
        }
    }
    let mut workloads: BTreeMap<String, Vec<&Pod>> =
        workload_of.values().map(|id| (id.clone(), Vec::new())).collect();
    for pod in &snapshot.workloads.pods {
        if let Some(owner) = &pod.shape.owner
            && let Some(id) = workload_of.get(&(pod.shape.namespace.as_str(), owner))
        {
            workloads.entry(id.clone()).or_default().push(pod);
        } else if let Some(id) = manifest_of(pod, kind) {
            workloads.entry(id.to_owned()).or_default().push(pod);
        }
    }
    workloads
}

/// A pod from `--with` has no owner. Its UID is `Kind/namespace/name+ordinal`.
fn manifest_of(pod: &Pod, kind: WorkloadKind) -> Option<&str> {
    let (own_kind, id) = pod.uid.rsplit_once('+')?.0.split_once('/')?;
    (WorkloadKind::named(&own_kind.to_lowercase()) == Some(kind)).then_some(id)
}
