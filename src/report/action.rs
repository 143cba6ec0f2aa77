//! Actions as they are published.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::apply::{self, Applied, PlannedAction};
use crate::model::{Change, PodRef, Problem, Reason, RemovalCause, Target, Why};
use crate::plan::{
    CapacityStage, Drain, GroupAction, MarkAction, NodeRemoval, NodeStage, Plan, Restore,
    StatusAction,
};
use crate::runtime::failure::{Failure, FailureKind};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    pub kind: ActionKind,
    pub target: Target,
    /// The group that is changed, or whose node is drained.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    pub before: Value,
    pub after: Value,
    #[serde(flatten)]
    pub why: Why,
    /// The nodes to remove, or to replace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
    /// The machines to take back, replace or unmark.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub instances: Vec<String>,
    /// The pods that a scale-up is for, or that a drain evicts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<PodRef>,
    /// Those of a drain's pods that get a ready successor first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub surged_pods: Vec<PodRef>,
    /// Only the size is lowered, so a node other than the drained one may go.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub provider_picks_victim: bool,
    /// Absent in a dry run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Outcome>,
    #[serde(skip)]
    pub evicted: Vec<PodRef>,
    /// Why a drain was begun, however many passes ago.
    #[serde(skip)]
    pub removal_cause: Option<RemovalCause>,
    /// The request that kept it from being done.
    #[serde(skip)]
    pub failure: Option<Failure>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ActionKind {
    /// Raises a group's size.
    ScaleUp,
    /// Takes back the part of a group's size that never arrived.
    UndoScaleUp,
    /// Deletes dead machines of a group at its minimum, so that new ones are made.
    ReplaceInstances,
    /// Lifts deletion marks that an interrupted pass left on machines.
    UnmarkInstances,
    /// Changes only a group's stored state.
    Remember,
    /// Starts a node's timer, or adds or lifts its soft taint.
    MarkUnneeded,
    /// Takes all of the autoscaler's marks off a node.
    ReturnToService,
    /// Taints a node and evicts its pods, or goes on doing so.
    DrainNode,
    /// Removes drained nodes from their group.
    RemoveNodes,
    /// Begins a move that needs no new node. One that does begins with a `scale-up`.
    BeginMove,
    /// Taints a node that is to be replaced, so that new pods avoid it.
    MarkReplacing,
    /// Ends the surge of a pod whose node is no longer being drained.
    RestorePod,
    /// Writes the status of a ProvisioningRequest or a CapacityBuffer.
    UpdateStatus,
}

/// A group's size, or the stage of a node, a request or a buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Value {
    Size(u32),
    Stage(NodeStage),
    Capacity(CapacityStage),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", content = "message", rename_all = "kebab-case")]
pub enum Outcome {
    Done,
    /// The next pass continues it.
    InProgress(String),
    /// Not done, because the facts changed, the server was busy or the pass ran out of time.
    Skipped(String),
    Failed(String),
}

impl From<apply::Outcome> for Outcome {
    fn from(outcome: apply::Outcome) -> Self {
        match outcome {
            apply::Outcome::Done => Self::Done,
            apply::Outcome::InProgress(note) => Self::InProgress(note),
            apply::Outcome::Skipped(note) => Self::Skipped(note),
            apply::Outcome::Failed(note) => Self::Failed(note),
        }
    }
}

impl Action {
    fn new(kind: ActionKind, target: Target, before: Value, after: Value, why: &Why) -> Self {
        let group = if let Target::Group(id) = &target { Some(id.clone()) } else { None };
        Self {
            kind,
            target,
            group,
            before,
            after,
            why: why.clone(),
            nodes: Vec::new(),
            instances: Vec::new(),
            pods: Vec::new(),
            surged_pods: Vec::new(),
            provider_picks_victim: false,
            result: None,
            evicted: Vec::new(),
            removal_cause: None,
            failure: None,
        }
    }

    pub fn all_of(plan: &Plan) -> Vec<Self> {
        let on_groups = plan.group_actions.iter().map(Self::from);
        let on_nodes =
            plan.mark_actions.iter().map(Self::from).chain(plan.drains.iter().map(Self::from));
        let removals = plan.removals.iter().map(Self::from);
        on_groups
            .chain(on_nodes)
            .chain(removals)
            .chain(plan.restores.iter().map(Self::from))
            .chain(plan.statuses.iter().map(Self::from))
            .collect()
    }

    pub fn with(self, outcome: Outcome) -> Self {
        Self { result: Some(outcome), ..self }
    }

    /// Whether it changes a group's size or machines, or empties a node for that.
    pub fn is_resize(&self) -> bool {
        self.is_undo()
            || matches!(
                self.kind,
                ActionKind::ScaleUp | ActionKind::DrainNode | ActionKind::RemoveNodes
            )
    }

    pub fn was_cut_off(&self) -> bool {
        self.failure.as_ref().is_some_and(Failure::is_cut_off)
    }

    pub fn was_throttled(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Throttled)
    }

    /// Whether it only brings a group's stored state up to date, and met no trouble. Text leaves
    /// these out.
    pub fn only_updates_state(&self) -> bool {
        self.kind == ActionKind::Remember
            && self.why.reason == Reason::StateUpdated
            && matches!(self.result, None | Some(Outcome::Done))
    }

    /// Whether it only keeps records or timers.
    pub fn is_routine(&self) -> bool {
        matches!(self.kind, ActionKind::Remember | ActionKind::MarkUnneeded)
    }

    /// Whether it deals with machines that never arrived.
    pub fn is_undo(&self) -> bool {
        matches!(self.kind, ActionKind::UndoScaleUp | ActionKind::ReplaceInstances)
    }

    /// Whether both do the same thing to the same target, though perhaps in another plan.
    pub fn is_counterpart_of(&self, other: &Self) -> bool {
        (self.kind, &self.target) == (other.kind, &other.target)
    }

    /// The entry of `errors` for an action that failed, or for a resize that was throttled.
    pub fn problem(&self) -> Option<Problem> {
        let why = match &self.result {
            Some(Outcome::Failed(message)) => {
                let reason = if self.is_undo() { Reason::UndoFailed } else { Reason::ActionFailed };
                Why::new(reason, format!("{} failed: {message}", self.kind))
            }
            Some(Outcome::Skipped(message)) if self.is_resize() && self.was_throttled() => {
                Why::new(Reason::Throttled, format!("{} was put off: {message}", self.kind))
            }
            _ => return None,
        };
        Some(why.about(self.target.clone()))
    }
}

impl From<Applied> for Action {
    fn from(applied: Applied) -> Self {
        let planned = match &applied.action {
            PlannedAction::Group(action) => Self::from(&**action),
            PlannedAction::Mark(action) => Self::from(action),
            PlannedAction::Drain(drain) => Self::from(drain),
            PlannedAction::Removal(removal) => Self::from(&**removal),
            PlannedAction::Restore(restore) => Self::from(&**restore),
            PlannedAction::Status(action) => Self::from(&**action),
        };
        Self {
            evicted: applied.evicted,
            failure: applied.failure,
            ..planned.with(applied.outcome.into())
        }
    }
}

impl From<&GroupAction> for Action {
    fn from(action: &GroupAction) -> Self {
        let kind = match action.change {
            Change::Remember if !action.moves.is_empty() => ActionKind::BeginMove,
            Change::Remember => ActionKind::Remember,
            Change::Increase { .. } => ActionKind::ScaleUp,
            Change::Decrease { .. } => ActionKind::UndoScaleUp,
            Change::Replace { .. } => ActionKind::ReplaceInstances,
            Change::Unmark { .. } => ActionKind::UnmarkInstances,
        };
        let (before, after) =
            (Value::Size(action.size), Value::Size(action.change.size_after(action.size)));
        let base = Self::new(kind, Target::Group(action.group.clone()), before, after, &action.why);
        let old_nodes = action.moves.iter().flat_map(|it| &it.nodes);
        Self {
            nodes: old_nodes.map(|node| node.name.clone()).collect(),
            instances: action.change.instances().to_vec(),
            pods: action.pods.clone(),
            ..base
        }
    }
}

impl From<&MarkAction> for Action {
    fn from(action: &MarkAction) -> Self {
        let after = NodeStage::of(&action.marks);
        let kind = match after {
            NodeStage::Unneeded => ActionKind::MarkUnneeded,
            NodeStage::Replacing => ActionKind::MarkReplacing,
            NodeStage::InService | NodeStage::Draining => ActionKind::ReturnToService,
        };
        Self::new(
            kind,
            Target::Node(action.node.clone()),
            Value::Stage(action.before),
            Value::Stage(after),
            &action.why,
        )
    }
}

impl From<&Drain> for Action {
    fn from(drain: &Drain) -> Self {
        let (before, after) = (Value::Stage(drain.before), Value::Stage(NodeStage::Draining));
        let base = Self::new(
            ActionKind::DrainNode,
            Target::Node(drain.node.clone()),
            before,
            after,
            &drain.why,
        );
        let removal_cause = drain.marks.state.removal.as_ref().map(|removal| removal.cause);
        Self {
            group: Some(drain.group.clone()),
            pods: drain.pods.clone(),
            surged_pods: drain.surges.iter().map(|surge| surge.pod.clone()).collect(),
            removal_cause,
            ..base
        }
    }
}

impl From<&NodeRemoval> for Action {
    fn from(removal: &NodeRemoval) -> Self {
        let (before, after) = (Value::Size(removal.size), Value::Size(removal.size_after()));
        let base = Self::new(
            ActionKind::RemoveNodes,
            Target::Group(removal.group.clone()),
            before,
            after,
            &removal.why,
        );
        Self { nodes: removal.nodes.clone(), provider_picks_victim: removal.provider_picks, ..base }
    }
}

impl From<&Restore> for Action {
    fn from(restore: &Restore) -> Self {
        let (before, after) =
            (Value::Stage(NodeStage::Draining), Value::Stage(NodeStage::InService));
        let base = Self::new(
            ActionKind::RestorePod,
            Target::Pod(restore.pod.id()),
            before,
            after,
            &restore.why,
        );
        Self { pods: vec![restore.pod.clone()], ..base }
    }
}

impl From<&StatusAction> for Action {
    fn from(StatusAction { finding, .. }: &StatusAction) -> Self {
        let stage = Value::Capacity(finding.stage);
        Self::new(ActionKind::UpdateStatus, finding.target(), stage, stage, &finding.why)
    }
}

impl fmt::Display for ActionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
