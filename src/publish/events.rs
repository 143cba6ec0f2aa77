//! The Kubernetes Events that a report calls for, under Cluster Autoscaler's reasons.

use std::collections::{BTreeMap, VecDeque};

use crate::model::{
    Cause, GroupCause, Lever, LeverKind, Limit, PodRef, Problem, Reason, Span, Target, Timestamp,
    digest,
};
use crate::plan::{CapacityStage, MoveStage, NodeStage};
use crate::report::style::inert;
use crate::report::{Action, ActionKind, Outcome, Report, Value};

/// Of each [`Class`] in one pass: thousands of pods, nodes or groups must not mean thousands of
/// writes.
const MOST_PER_CLASS: usize = 25;
/// Half of the hour for which the API server keeps an Event, so that one is always there.
const REPEAT_AFTER: Span = Span::minutes(30);
/// Bounds both the Lease's annotation and the rate of recurring Events.
const MOST_REMEMBERED: usize = 300;
const MESSAGE_CHARS: usize = 1000;

#[derive(Debug, Clone, PartialEq)]
pub struct Event {
    pub subject: Subject,
    pub reason: &'static str,
    pub is_warning: bool,
    pub message: String,
    /// Identifies a lasting condition, which every pass would otherwise announce again.
    pub condition: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Subject {
    /// The status ConfigMap, which stands for groups and the cluster.
    Status,
    Node(String),
    Pod(PodRef),
}

impl Event {
    fn normal(subject: Subject, reason: &'static str, message: &str) -> Self {
        Self {
            subject,
            reason,
            is_warning: false,
            message: inert(message).chars().take(MESSAGE_CHARS).collect(),
            condition: None,
        }
    }

    /// What `unstick` did, or tried to do.
    pub fn of_repair(target: &Target, message: &str, has_failed: bool) -> Self {
        let (subject, message) = addressed(target, message);
        let reason = if has_failed { "UnstickFailed" } else { "Unstuck" };
        Self { is_warning: has_failed, ..Self::normal(subject, reason, &message) }
    }

    /// That a person has set or lifted the lever.
    pub fn of_lever(lever: &Lever, reason: &'static str, message: &str) -> Self {
        let subject = match &lever.kind {
            LeverKind::Removal { node, .. } => Subject::Node(node.clone()),
            LeverKind::Pause { .. } | LeverKind::Minimum { .. } => Subject::Status,
        };
        Self::normal(subject, reason, message)
    }

    pub fn of_adoption(message: &str) -> Self {
        Self::normal(Subject::Status, "GroupAdopted", message)
    }

    fn class(&self) -> Class {
        match self.subject {
            _ if self.is_warning => Class::Warning,
            Subject::Status => Class::Group,
            Subject::Node(_) => Class::Node,
            Subject::Pod(_) => Class::Pod,
        }
    }

    fn lasting(self, identity: &str) -> Self {
        Self {
            condition: Some(format!(
                "{:012x}",
                digest(&format!("{} {identity}", self.reason)) >> 16
            )),
            ..self
        }
    }
}

/// Chooses the Events to send now. `announced` holds the lasting conditions and when each was last
/// sent.
pub fn due(
    report: &Report,
    pending: &BTreeMap<String, PodRef>,
    announced: &mut BTreeMap<String, Timestamp>,
    repeats: bool,
) -> Vec<Event> {
    announced.retain(|_, at| !repeats && *at <= report.time && report.time - *at < REPEAT_AFTER);
    let mut allowance = Allowance::default();
    let mut events = Vec::new();
    for event in warnings(report)
        .chain(report.actions.iter().flat_map(of_action))
        .chain(of_moves(report))
        .chain(of_unserved(report, pending))
    {
        // Pods may not use up the room that warnings need.
        let room =
            if event.class() == Class::Pod { MOST_REMEMBERED * 2 / 3 } else { MOST_REMEMBERED };
        let is_known = event
            .condition
            .as_ref()
            .is_some_and(|it| announced.contains_key(it) || announced.len() >= room);
        if !is_known && allowance.admits(&event) {
            announced.extend(event.condition.clone().map(|condition| (condition, report.time)));
            events.push(event);
        }
    }
    events
}

/// Keeps as many of the Events as one run may send.
pub fn within_limits(events: impl Iterator<Item = Event>) -> Vec<Event> {
    let mut allowance = Allowance::default();
    events.filter(|event| allowance.admits(event)).collect()
}

/// Each has a limit of its own, so that none crowds out another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Warning,
    Group,
    Node,
    Pod,
}

#[derive(Default)]
struct Allowance(BTreeMap<Class, usize>);

impl Allowance {
    fn admits(&mut self, event: &Event) -> bool {
        let count = self.0.entry(event.class()).or_default();
        *count += 1;
        *count <= MOST_PER_CLASS
    }
}

/// Makes a warning of each of the report's errors.
fn warnings(report: &Report) -> impl Iterator<Item = Event> {
    // The errors of failed actions come in the order of those actions.
    let mut failed: BTreeMap<(Target, Reason), VecDeque<&Action>> = BTreeMap::new();
    for action in &report.actions {
        if let Some(problem) = action.problem() {
            failed.entry((problem.target, problem.why.reason)).or_default().push_back(action);
        }
    }
    report.errors.iter().map(move |problem| {
        let actions = failed.get_mut(&(problem.target.clone(), problem.why.reason));
        warning(problem, actions.and_then(VecDeque::pop_front))
    })
}

/// Makes the warning for a problem. `failed` is the action that the problem comes from.
fn warning(problem: &Problem, failed: Option<&Action>) -> Event {
    let reason = match problem.why.reason {
        Reason::ScaleUpTimedOut => "ScaleUpTimedOut",
        Reason::InstancesFailed => "ScaleUpFailed",
        Reason::UndoFailed
            if failed.is_some_and(|undo| undo.why.reason == Reason::InstancesUnregistered) =>
        {
            "DeleteUnregisteredFailed"
        }
        Reason::UndoFailed => "FailedToRevertScaleUp",
        Reason::InstancesUnregistered => "DeleteUnregistered",
        Reason::Unhealthy => "ClusterUnhealthy",
        Reason::ActionFailed => match failed.map(|action| action.kind) {
            Some(ActionKind::ScaleUp) => "FailedToScaleUpGroup",
            Some(ActionKind::DrainNode | ActionKind::RemoveNodes) => "ScaleDownFailed",
            _ => "AutoscalerProblem",
        },
        Reason::DrainTimedOut
        | Reason::WrongNodeRemoved
        | Reason::RemovalStuck
        | Reason::MachineMissing => "ScaleDownFailed",
        Reason::MoveFailed => "ReplacementFailed",
        Reason::GroupUnreadable | Reason::OtherCluster => "NodeGroupUnreadable",
        _ => "AutoscalerProblem",
    };
    let (subject, message) = addressed(&problem.target, &problem.why.message());
    Event { is_warning: true, ..Event::normal(subject, reason, &message) }
        .lasting(&format!("{} {}", problem.target, problem.why.reason))
}

/// A target with no object of its own is named in the message.
fn addressed(target: &Target, message: &str) -> (Subject, String) {
    match target {
        Target::Node(name) => (Subject::Node(name.clone()), message.to_owned()),
        target => (Subject::Status, format!("{target}: {message}")),
    }
}

fn of_action(action: &Action) -> Vec<Event> {
    let summary = format!(
        "{} {} -> {}: {}",
        action.target,
        action.before,
        action.after,
        action.why.message()
    );
    let on_node = |name: &String, reason, message: &str| {
        Event::normal(Subject::Node(name.clone()), reason, message)
    };
    let on_pods = |pods: &[PodRef], reason, message: &str| -> Vec<Event> {
        pods.iter()
            .take(MOST_PER_CLASS)
            .map(|pod| Event::normal(Subject::Pod(pod.clone()), reason, message))
            .collect()
    };
    let was_draining = action.before == Value::Stage(NodeStage::Draining);
    let mut events = on_pods(
        &action.evicted,
        "ScaleDown",
        &format!("evicted so that {} can be removed", action.target),
    );
    match (action.kind, &action.target, &action.result) {
        (
            ActionKind::DrainNode,
            Target::Node(name),
            Some(Outcome::Done | Outcome::InProgress(_)),
        ) if !was_draining => {
            events.push(on_node(
                name,
                "ScaleDown",
                &format!("tainted for removal: {}", action.why.message()),
            ));
        }
        (ActionKind::ScaleUp, _, Some(Outcome::Done)) => {
            events.push(Event::normal(Subject::Status, "ScaledUpGroup", &summary));
            events.extend(on_pods(
                &action.pods,
                "TriggeredScaleUp",
                &format!("pod triggered scale-up: {summary}"),
            ));
        }
        (ActionKind::UndoScaleUp | ActionKind::ReplaceInstances, _, Some(Outcome::Done)) => {
            events.push(Event::normal(Subject::Status, "DeleteUnregistered", &summary));
        }
        (ActionKind::RemoveNodes, _, Some(Outcome::Done)) => {
            let reason =
                if action.why.reason == Reason::Empty { "ScaleDownEmpty" } else { "ScaleDown" };
            events.push(Event::normal(Subject::Status, reason, &summary));
            events.extend(action.nodes.iter().map(|name| {
                on_node(name, "ScaleDown", &format!("removed from {}", action.target))
            }));
        }
        (ActionKind::ReturnToService, Target::Node(name), Some(Outcome::Done)) if was_draining => {
            events.push(on_node(
                name,
                "ClusterAutoscalerCleanup",
                &format!("back in service: {}", action.why.message()),
            ));
        }
        (ActionKind::MarkReplacing, Target::Node(name), Some(Outcome::Done))
            if action.why.reason == Reason::AwaitingCompletion =>
        {
            events.push(on_node(name, "ReplacingNode", &action.why.message()));
        }
        (ActionKind::UpdateStatus, target, Some(Outcome::Done)) => {
            let message = format!("{target} is {}: {}", action.after, action.why.message());
            let is_warning = action.after == Value::Capacity(CapacityStage::Failed);
            events.push(Event {
                is_warning,
                ..Event::normal(Subject::Status, "CapacityStatus", &message)
            });
        }
        (ActionKind::RestorePod, _, Some(Outcome::Done)) => {
            events.extend(on_pods(&action.pods, "SurgeCancelled", &action.why.message()));
        }
        _ => {}
    }
    if action.kind == ActionKind::DrainNode
        && !was_draining
        && matches!(action.result, Some(Outcome::InProgress(_)))
    {
        let message = format!("gets a ready successor before it is evicted from {}", action.target);
        events.extend(on_pods(&action.surged_pods, "Surging", &message));
    }
    events
}

/// A move that fails is among the warnings.
fn of_moves(report: &Report) -> impl Iterator<Item = Event> {
    let is_stored = |node: &&String| {
        report
            .actions
            .iter()
            .any(|action| action.result == Some(Outcome::Done) && action.nodes.contains(node))
    };
    let begun =
        report.moves.iter().filter(|it| it.stage == MoveStage::Beginning).flat_map(move |it| {
            let nodes = it.nodes.iter().filter(is_stored);
            nodes.map(|node| {
                Event::normal(Subject::Node(node.clone()), "ReplacingNode", &it.why.message())
            })
        });
    let finished = report.ended_moves().filter(|it| it.stage == MoveStage::Finished);
    let finished =
        finished.map(|it| Event::normal(Subject::Status, "ReplacedNodes", &it.why.message()));
    let blocked =
        report.moves.iter().filter(|it| it.stage == MoveStage::Blocked).filter_map(|it| {
            let node = it.nodes.first()?;
            let message = format!("not replaced ({}): {}", it.kind, it.why.message());
            Some(
                Event::normal(Subject::Node(node.clone()), "ReplacementBlocked", &message)
                    .lasting(node),
            )
        });
    begun.chain(finished).chain(blocked)
}

fn of_unserved<'a>(
    report: &'a Report,
    pending: &'a BTreeMap<String, PodRef>,
) -> impl Iterator<Item = Event> + 'a {
    let unserved = report.pending_pods.iter().filter(|finding| finding.is_unserved());
    let mut verdicts = unserved.clone().flat_map(|finding| &finding.groups);
    let at_limit = verdicts.find(|verdict| {
        matches!(verdict.why.cause(), Cause::Group(GroupCause::AtLimit(Limit::MaxNodesTotal(_))))
    });
    let at_limit = at_limit.map(|verdict| {
        Event {
            is_warning: true,
            ..Event::normal(Subject::Status, "MaxNodesTotalReached", &verdict.why.message())
        }
        .lasting("")
    });
    at_limit.into_iter().chain(unserved.flat_map(move |finding| {
        let message = format!("pod didn't trigger scale-up: {}", finding.why.message());
        let pods = finding.pods.iter().filter_map(move |id| pending.get(id));
        pods.map(move |pod| {
            Event::normal(Subject::Pod(pod.clone()), "NotTriggerScaleUp", &message)
                .lasting(&pod.uid)
        })
    }))
}
