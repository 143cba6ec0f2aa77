//! The entries that a round of a pass calls for.

use std::cell::OnceCell;
use std::slice;

use rustc_hash::FxHashMap;

use crate::model::{Pod, PodRef, Problem, Reason, Target, Timestamp, Workloads, listed};
use crate::plan::NodeStage;
use crate::report::history::{Entry, EntryKind, Resize};
use crate::report::{Action, ActionKind, Outcome, Report, Value};

/// Of each kind that a round could have thousands of.
const MOST_CONDITIONS: usize = 200;

/// An entry that may turn out to be a repeat.
#[derive(Debug, Clone, PartialEq)]
pub struct Draft {
    pub entry: Entry,
    /// Identifies a lasting condition, which every pass would otherwise record again.
    pub condition: Option<String>,
}

impl From<Entry> for Draft {
    fn from(entry: Entry) -> Self {
        Self { entry, condition: None }
    }
}

/// Names the workloads of pods as people know them: by the Deployment, not by its ReplicaSet.
pub struct PodOwners<'a> {
    workloads: &'a Workloads,
    /// Both by namespace and name. An idle pass builds neither.
    pods: OnceCell<FxHashMap<(&'a str, &'a str), &'a Pod>>,
    deployments: OnceCell<FxHashMap<(&'a str, &'a str), &'a str>>,
}

impl<'a> PodOwners<'a> {
    pub fn new(workloads: &'a Workloads) -> Self {
        Self { workloads, pods: OnceCell::new(), deployments: OnceCell::new() }
    }

    pub fn of_all(&self, pods: &[PodRef]) -> Vec<String> {
        pods.iter().filter_map(|pod| self.of(&pod.namespace, &pod.name)).collect()
    }

    fn of(&self, namespace: &str, name: &str) -> Option<String> {
        let pods = self.pods.get_or_init(|| {
            let pods = self.workloads.pods.iter();
            pods.map(|pod| ((pod.shape.namespace.as_str(), pod.name.as_str()), pod)).collect()
        });
        let deployments = self.deployments.get_or_init(|| {
            let sets = self.workloads.controllers.iter();
            sets.filter_map(|set| {
                Some(((&*set.namespace, &*set.owner.name), set.deployment.as_deref()?))
            })
            .collect()
        });
        let pod = pods.get(&(namespace, name))?;
        let set = pod.shape.owner.as_ref().filter(|owner| owner.kind == "ReplicaSet");
        Some(match set.and_then(|set| deployments.get(&(namespace, set.name.as_str()))) {
            Some(deployment) => format!("{namespace}/Deployment/{deployment}"),
            None => pod.workload(),
        })
    }
}

pub fn of_report(report: &Report, workloads: &Workloads) -> Vec<Draft> {
    let owners = PodOwners::new(workloads);
    // The end of a move says so already.
    let problems = report.errors.iter().filter(|problem| problem.why.reason != Reason::MoveFailed);
    let failures = problems.take(MOST_CONDITIONS).map(|it| of_problem(it, report, &owners));
    let actions = report.actions.iter().filter_map(|action| of_action(action, report, &owners));
    let moves = report.ended_moves().map(|it| {
        let group = it.group.as_deref().or(it.stored_on.as_deref());
        Entry::because(report.time, EntryKind::EndMove, &it.why).in_group(group).on_nodes(&it.nodes)
    });
    failures
        .chain(actions.chain(moves).map(Draft::from))
        .chain(of_unserved(report, &owners))
        .collect()
}

pub fn of_failed_pass(time: Timestamp, message: &str) -> Draft {
    let entry = Entry::new(time, EntryKind::Failure, Reason::PassFailed, message);
    Draft { entry, condition: Some(Reason::PassFailed.to_string()) }
}

fn of_action(action: &Action, report: &Report, owners: &PodOwners) -> Option<Entry> {
    if !matches!(action.result, Some(Outcome::Done | Outcome::InProgress(_))) {
        return None;
    }
    let was_draining = action.before == Value::Stage(NodeStage::Draining);
    let kind = match action.kind {
        ActionKind::ScaleUp => EntryKind::ScaleUp,
        ActionKind::UndoScaleUp => EntryKind::UndoScaleUp,
        ActionKind::ReplaceInstances => EntryKind::ReplaceInstances,
        ActionKind::RemoveNodes => EntryKind::RemoveNodes,
        ActionKind::BeginMove => EntryKind::BeginMove,
        ActionKind::DrainNode if !was_draining => EntryKind::DrainNode,
        ActionKind::ReturnToService if was_draining => EntryKind::ReturnToService,
        _ => return None,
    };
    // The plan's own sentence is about a removal that is yet to come.
    let message = match kind {
        EntryKind::RemoveNodes if !action.provider_picks_victim => {
            format!("removed {}", listed(&action.nodes))
        }
        _ => action.why.message(),
    };
    let resize = match (action.before, action.after) {
        (Value::Size(before), Value::Size(after)) if before != after => {
            let group = report.groups.iter().find(|it| Some(&it.name) == action.group.as_ref());
            Some(Resize::new(before, after, group.and_then(|group| group.hourly_price)))
        }
        _ => None,
    };
    let entry = Entry::new(report.time, kind, action.why.reason, &message).on_nodes(&action.nodes);
    let entry = about(entry, &action.target, report).for_workloads(owners.of_all(&action.pods));
    Some(Entry { resize, ..entry })
}

fn of_problem(problem: &Problem, report: &Report, owners: &PodOwners) -> Draft {
    let mut entry = Entry::because(report.time, EntryKind::Failure, &problem.why);
    let mut condition = format!("{} {}", problem.target, problem.why.reason);
    let mut on_target = report.actions.iter().filter(|action| action.target == problem.target);
    if let Some(failed) = on_target.find(|action| action.problem().as_ref() == Some(problem)) {
        entry = entry.on_nodes(&failed.nodes).for_workloads(owners.of_all(&failed.pods));
        condition += &format!(" {}", failed.kind);
    }
    Draft { entry: about(entry, &problem.target, report), condition: Some(condition) }
}

fn of_unserved(report: &Report, owners: &PodOwners) -> impl Iterator<Item = Draft> {
    let unserved = report.pending_pods.iter().filter(|finding| finding.is_unserved());
    unserved.take(MOST_CONDITIONS).map(|finding| {
        let pods = finding.pods.iter().filter_map(|id| id.split_once('/'));
        let entry = Entry::because(report.time, EntryKind::Unserved, &finding.why)
            .for_workloads(pods.filter_map(|(namespace, name)| owners.of(namespace, name)));
        let largest = entry.workloads.first().map_or("", |workload| &workload.name);
        Draft { condition: Some(format!("{largest} {}", entry.reason)), entry }
    })
}

fn about(entry: Entry, target: &Target, report: &Report) -> Entry {
    match target {
        Target::Group(id) => entry.in_group(id.as_str()),
        Target::Node(name) => {
            let node = report.nodes.iter().find(|node| node.name == *name);
            entry.on_nodes(slice::from_ref(name)).in_group(node.and_then(|it| it.group.as_deref()))
        }
        _ => entry,
    }
}
