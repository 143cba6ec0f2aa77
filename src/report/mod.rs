//! What a pass tells people and programs.

mod action;
mod basis;
pub mod clean_up;
pub mod cost;
pub mod diagnosis;
pub mod explanation;
pub mod history;
pub mod levers;
pub mod overview;
mod rounds;
pub mod shadow;
pub mod style;
pub mod text;
pub mod validation;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use action::*;
pub use basis::*;

use crate::apply::Results;
use crate::model::{LeverCause, Problem, Reason, Target, Timestamp, Why};
use crate::plan::{
    CapacityFinding, CostFinding, GroupFinding, MoveFinding, MoveStage, NodeFinding, Plan,
    PodFinding,
};

/// Fields and codes may be added within a version. None is removed or changes its meaning.
pub const FORMAT_VERSION: u32 = 1;

/// The result of one pass of `autoscale`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub format_version: u32,
    /// The API server's time when the plan was made.
    pub time: Timestamp,
    pub dry_run: bool,
    pub status: PassStatus,
    /// Why the pass stood back or failed.
    pub cause: Option<Why>,
    /// In the order in which they are carried out.
    pub actions: Vec<Action>,
    pub groups: Vec<GroupFinding>,
    pub errors: Vec<Problem>,
    pub pending_pods: Vec<PodFinding>,
    pub nodes: Vec<NodeFinding>,
    /// The moves that are open, have just ended, or have been found and wait.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub moves: Vec<MoveFinding>,
    /// The ProvisioningRequests that have not ended, the gangs with pending pods, and the buffers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub capacity: Vec<CapacityFinding>,
    /// Absent when no group has a price.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<CostFinding>,
    /// Present under `--with`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub what_if: Option<WhatIf>,
    /// Present in a dry run, for `apply`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub basis: Option<Basis>,
    /// Present under `--shadow`. The actions were not carried out, so `dryRun` is true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shadow: Option<shadow::Comparison>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PassStatus {
    /// The pass ran, even if some groups or actions failed.
    Ran,
    /// Another pass or a Cluster Autoscaler holds its Lease.
    StoodBack,
    /// The pass could not do its job.
    Failed,
}

impl Report {
    /// Reports a pass that never got as far as a plan.
    pub fn without_plan(time: Timestamp, dry_run: bool, status: PassStatus, cause: Why) -> Self {
        let errors = if status == PassStatus::Failed {
            vec![cause.clone().about(Target::Cluster)]
        } else {
            Vec::new()
        };
        Self {
            status,
            cause: Some(cause),
            errors,
            ..Self::new(time, dry_run, Plan::default(), Vec::new(), Vec::new())
        }
    }

    pub fn of_dry_run(time: Timestamp, plan: Plan) -> Self {
        let actions = Action::all_of(&plan);
        Self::new(time, true, plan, actions, Vec::new())
    }

    /// Reports a pass from what `apply` returned. Each failed action is also an error.
    pub fn of_results(time: Timestamp, earlier: Vec<Plan>, last: Plan, results: Results) -> Self {
        let actions: Vec<Action> = results.actions.into_iter().map(Action::from).collect();
        let mut failures = results.problems;
        failures.extend(actions.iter().filter_map(Action::problem));
        Self::of_pass(time, earlier, last, actions, failures)
    }

    /// Reports a pass that may have made several plans. The last says how groups and pods stand.
    /// Earlier ones add what they found before it was dealt with, and the first decides what
    /// becomes of the nodes.
    pub fn of_pass(
        time: Timestamp,
        earlier: Vec<Plan>,
        mut last: Plan,
        actions: Vec<Action>,
        failures: Vec<Problem>,
    ) -> Self {
        for earlier in earlier.into_iter().rev() {
            for group in &mut last.groups {
                group.size = earlier
                    .groups
                    .iter()
                    .find(|then| then.name == group.name)
                    .map_or(group.size, |then| then.size);
            }
            last.problems.retain(|problem| !earlier.problems.contains(problem));
            last.problems.splice(0..0, earlier.problems);
            last.nodes = earlier.nodes;
            last.moves = earlier.moves;
        }
        Self::new(time, false, last, actions, failures)
    }

    fn new(
        time: Timestamp,
        dry_run: bool,
        plan: Plan,
        actions: Vec<Action>,
        failures: Vec<Problem>,
    ) -> Self {
        let Plan { groups, nodes, moves, capacity, pods, problems: mut errors, .. } = plan;
        errors.extend(failures);
        let report = Self {
            format_version: FORMAT_VERSION,
            time,
            dry_run,
            status: PassStatus::Ran,
            cause: None,
            actions,
            cost: None,
            groups,
            errors,
            pending_pods: pods,
            nodes,
            moves,
            capacity,
            what_if: None,
            basis: None,
            shadow: None,
        };
        report.concluded()
    }

    /// Fills in what follows from the actions, groups and errors.
    fn concluded(mut self) -> Self {
        for group in &mut self.groups {
            let is_about_it = |problem: &&Problem| matches!(&problem.target, Target::Group(id) if *id == group.name);
            group.error = self.errors.iter().find(is_about_it).map(|problem| problem.why.clone());
        }
        let actions = &self.actions;
        self.cause =
            interruption(actions).or_else(|| total_failure(&self.groups, actions, &self.errors));
        if let Some(cause) = &self.cause
            && (cause.reason == Reason::NoGroups || actions.iter().any(Action::was_cut_off))
        {
            self.errors.push(cause.clone().about(Target::Cluster));
        }
        self.status = if self.cause.is_some() { PassStatus::Failed } else { PassStatus::Ran };
        self.cost = CostFinding::of(&self.groups);
        self
    }

    /// The moves that have ended, and whose end has been stored. Any other is told again.
    pub fn ended_moves(&self) -> impl Iterator<Item = &MoveFinding> {
        let is_stored = |finding: &MoveFinding| {
            self.actions.iter().any(|action| {
                matches!(&action.target, Target::Group(id) if Some(id) == finding.stored_on.as_ref())
                    && action.result == Some(Outcome::Done)
            })
        };
        self.moves.iter().filter(move |finding| finding.stage.is_over() && is_stored(finding))
    }

    /// Whether few enough of the cluster's nodes are unready.
    pub fn is_healthy(&self) -> bool {
        !self.errors.iter().any(|problem| {
            problem.target == Target::Cluster && problem.why.reason == Reason::Unhealthy
        })
    }

    pub fn exit_code(&self, is_detailed: bool) -> u8 {
        // A move's timer is stored on a group, and the move never begins unless that is applied.
        let has_timer = self.moves.iter().any(|it| it.stage == MoveStage::Waiting);
        let has_changes = self.actions.iter().any(|action| {
            (action.kind != ActionKind::Remember || has_timer)
                && !matches!(action.result, Some(Outcome::Skipped(_)))
        });
        let has_errors = !self.errors.is_empty()
            || self.what_if.as_ref().is_some_and(WhatIf::leaves_pods_unplaced);
        match self.status {
            PassStatus::Failed => 1,
            _ if is_detailed && has_errors => 4,
            _ if is_detailed && has_changes => 3,
            _ => 0,
        }
    }
}

/// Why the pass has failed whatever the groups' own health: a resize was cut off, or nothing got
/// through.
pub fn interruption(actions: &[Action]) -> Option<Why> {
    let resizes = || actions.iter().filter(|action| action.is_resize());
    let has_resized = resizes()
        .any(|action| action.kind != ActionKind::DrainNode && action.result == Some(Outcome::Done));
    let (action, fate) = if let Some(action) = resizes().find(|action| action.was_cut_off()) {
        (action, "was cut off")
    } else if actions.iter().all(Action::was_cut_off) {
        (actions.first()?, "was cut off")
    } else if !has_resized {
        // A cloud's wait is stored and planned around. The API server has turned away every repeat.
        let is_by_api_server =
            |action: &Action| action.failure.as_ref().is_some_and(|it| it.is_from_api_server);
        (
            resizes().find(|action| action.was_throttled() && is_by_api_server(action))?,
            "was throttled",
        )
    } else {
        return None;
    };
    let cause = &action.failure.as_ref()?.message;
    Some(Why::new(
        Reason::PassFailed,
        format!("{} of {} {fate}: {cause}", action.kind, action.target),
    ))
}

/// A group has failed when it could not be read, or when all that was asked of it failed. An undo
/// is left out: its failure is a warning, and its backoff applies all the same.
fn total_failure(groups: &[GroupFinding], actions: &[Action], errors: &[Problem]) -> Option<Why> {
    let has_failed = |group: &GroupFinding| {
        let own = || actions.iter().filter(|action| action.group.as_ref() == Some(&group.name));
        let is_resize = |action: &&Action| action.is_resize() && !action.is_undo();
        let is_failure = |action: &Action| matches!(action.result, Some(Outcome::Failed(_)));
        group.size.is_none()
            || (own().filter(is_resize).any(is_failure)
                && !own().filter(is_resize).any(|action| action.result == Some(Outcome::Done)))
    };
    let is_foreign = |group: &GroupFinding| {
        errors.iter().any(|it| {
            it.why.reason == Reason::OtherInstallation
                && matches!(&it.target, Target::Group(id) if *id == group.name)
        })
    };
    if groups.is_empty() {
        Some(no_groups())
    } else if groups.iter().all(is_foreign) {
        Some(LeverCause::OnlyForeignGroups.into())
    } else {
        let first = groups.first().and_then(|group| {
            Some(format!("; {}: {}", group.name, group.error.as_ref()?.message()))
        });
        groups.iter().all(has_failed).then(|| {
            Why::new(Reason::PassFailed, format!("every group failed{}", first.unwrap_or_default()))
        })
    }
}

pub fn no_groups() -> Why {
    let message = "no node group was found; on Cluster API, annotate a MachineDeployment with cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size and -max-size; on Azure, pass --nodes; and check --node-group-auto-discovery";
    Why::new(Reason::NoGroups, message)
}
