//! Tells when a cluster is at rest: no pass acts, and nothing waits for a timer or for the cloud.

use crate::model::{Problem, Reason, ReplaceReasons, Span, Target, Timestamp, Why};
use crate::plan::{CapacityStage, MoveStage};
use crate::report::{ActionKind, Report};
use crate::settings::Settings;
use crate::simulate::world::World;

/// One quiet pass may only have stored what the next acts on.
const QUIET: Span = Span::minutes(2);

/// Reasons that end by themselves.
const WAITS: [Reason; 13] = [
    Reason::Unneeded,
    Reason::Cooldown,
    Reason::Starting,
    Reason::Draining,
    Reason::Replacing,
    Reason::AwaitingSuccessor,
    Reason::SystemPod,
    Reason::NodeTooYoung,
    Reason::Settling,
    Reason::Backoff,
    Reason::TooYoung,
    Reason::NodeOnItsWay,
    Reason::PendingPods,
];

pub(super) struct Rest {
    pub start: Timestamp,
    /// The time of the last pass that acted.
    pub last_change: Timestamp,
    /// What the last pass that was not quiet did or waited for.
    pub unfinished: Vec<Problem>,
    busy_at: Timestamp,
    now: Timestamp,
    /// How long after the last change a node may still become old enough to be replaced.
    maturing: Span,
}

impl Rest {
    pub fn new(start: Timestamp, world: &World, settings: &Settings) -> Self {
        let groups = world.groups.iter().map(|group| settings.for_group(&group.describe()));
        let replacing = groups.filter(|group| group.replace_nodes != ReplaceReasons::default());
        let maturing = replacing.map(|group| group.replace_min_node_age).max().unwrap_or_default();
        Self {
            start,
            last_change: start,
            unfinished: Vec::new(),
            busy_at: start,
            now: start,
            maturing,
        }
    }

    pub fn note(&mut self, report: &Report, world: &World) {
        self.now = report.time;
        let actions = report.actions.iter().filter(|action| action.kind != ActionKind::Remember);
        let mut busy: Vec<Problem> =
            actions.map(|it| it.why.clone().about(it.target.clone())).collect();
        if !busy.is_empty() {
            self.last_change = report.time;
        }
        busy.extend(waits(report));
        busy.extend(self.young_nodes(world));
        if !busy.is_empty() {
            (self.busy_at, self.unfinished) = (report.time, busy);
        }
    }

    pub fn is_reached(&self) -> bool {
        self.now - self.busy_at >= QUIET
    }

    /// A report has only the first reason why a node stays, which need not be its age.
    fn young_nodes(&self, world: &World) -> Option<Problem> {
        let node = world.nodes.values().find(|node| self.now - node.created < self.maturing)?;
        let message = "the node is younger than --replace-min-node-age";
        Some(Problem::node(&node.name, Reason::NodeTooYoung, message))
    }
}

fn waits(report: &Report) -> Vec<Problem> {
    let is_wait = |why: &Why| WAITS.contains(&why.reason);
    let mut waits = Vec::new();
    for group in &report.groups {
        if let Some(backoff) = &group.backoff {
            let message = format!("the group is in backoff until {}", backoff.until);
            waits.push(Problem::group(&group.name, Reason::Backoff, message));
        }
        if group.nodes.awaited + group.nodes.starting > 0 {
            waits.push(Problem::group(&group.name, Reason::NodeOnItsWay, "nodes are on their way"));
        }
    }
    let nodes = report.nodes.iter().filter(|node| is_wait(&node.why));
    waits.extend(nodes.map(|node| node.why.clone().about(Target::Node(node.name.clone()))));
    let pods = report.pending_pods.iter().filter(|pods| is_wait(&pods.why));
    waits.extend(
        pods.filter_map(|it| Some(it.why.clone().about(Target::Pod(it.pods.first()?.clone())))),
    );
    let moves = report.moves.iter().filter(|it| match it.stage {
        MoveStage::Blocked => false,
        // No open move stands in its way, or that one would be the wait.
        MoveStage::Waiting => !matches!(it.why.reason, Reason::Schedule | Reason::ReplaceBudget),
        stage => !stage.is_over(),
    });
    waits.extend(moves.map(|it| it.why.clone().about(it.target())));
    let capacity = report.capacity.iter().filter(|it| it.stage == CapacityStage::Provisioning);
    waits.extend(capacity.map(|it| it.why.clone().about(it.target())));
    waits
}
