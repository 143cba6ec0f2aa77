//! Finds what froze a cluster, and the repairs. The planner chooses them; only those that evict no
//! pod and remove no node are kept.

mod groups;
mod installation;
mod nodes;
mod overrides;
mod repair_kind;
mod settings;
mod switches;

use schemars::JsonSchema;
use serde::Serialize;

pub use self::settings::bad_settings;
pub use crate::model::{Installation, Job, LockHold};
pub use repair_kind::RepairKind;

use crate::diagnose::explain::{Advice, Adviser, Case, Shell, find_group};
use crate::model::{
    CapacityKind, Change, DiagnosisCause, LeverCause, MoveCause, Problem, Reason, ReplaceReason,
    Snapshot, Target, Timestamp, Why,
};
use crate::plan::{CapacityStage, GroupAction, MarkAction, MoveStage, Plan, Restore};
use crate::settings::Settings;

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub severity: Severity,
    pub target: Target,
    #[serde(flatten)]
    pub why: Why,
    /// What `unstick` does about it. Where this is null or fails, `remedy` and `command` are for a
    /// person.
    pub repair: Option<String>,
    /// The repair's name for `--only` and `--skip`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair_kind: Option<RepairKind>,
    #[serde(flatten)]
    pub advice: Advice,
    #[serde(skip)]
    pub step: Option<Step>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// Scaling has stopped, for the cluster or for a group.
    Critical,
    /// Something is held back or wasted.
    Warning,
    /// It may be as it should be.
    Note,
}

/// The write behind a repair. Several findings may share one.
#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    Group(Box<GroupAction>),
    Node(MarkAction),
    Restore(Box<Restore>),
    FreeLock(LockHold),
    ForgetLastPass,
    ResumeCronJob,
    DeleteJob(Job),
}

impl Finding {
    fn new(severity: Severity, target: Target, why: Why) -> Self {
        Self {
            severity,
            target,
            why,
            repair: None,
            repair_kind: None,
            advice: Advice::default(),
            step: None,
        }
    }

    fn repaired_by(self, repair: impl Into<String>, step: Step) -> Self {
        Self {
            repair: Some(repair.into()),
            repair_kind: Some(RepairKind::of(&step)),
            step: Some(step),
            advice: Advice::default(),
            ..self
        }
    }

    fn advised(self, advice: Advice) -> Self {
        Self { advice, ..self }
    }

    /// Whether agreeing to the one is agreeing to the other.
    pub fn has_same_repair(&self, other: &Self) -> bool {
        let change = |finding: &Self| match &finding.step {
            Some(Step::Group(action)) => Some(action.change.clone()),
            _ => None,
        };
        (&self.target, &self.repair, change(self)) == (&other.target, &other.repair, change(other))
    }
}

/// What a person has asked of `unstick`.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    /// If any are given, only what concerns them is examined, and the lock that any repair needs.
    pub groups: Vec<String>,
    /// Nodes that have not joined count as overdue, whatever the settings say.
    pub gives_up_waiting: bool,
    /// If any are given, only repairs of these kinds are made.
    pub only: Vec<RepairKind>,
    pub skipped: Vec<RepairKind>,
    /// The repairs that the person was asked about, and turned down.
    pub declined: Vec<(Target, RepairKind)>,
}

impl Scope {
    /// Takes the repair off a finding if it is not wanted.
    pub fn narrow(&self, finding: Finding) -> Finding {
        let (Some(kind), Some(repair)) = (finding.repair_kind, &finding.repair) else {
            return finding;
        };
        let is_wanted = (self.only.is_empty() || self.only.contains(&kind))
            && !self.skipped.contains(&kind)
            && !self.declined.contains(&(finding.target.clone(), kind));
        if is_wanted {
            return finding;
        }
        let advice =
            Advice::new(&format!("{repair}, which you have left out"), finding.advice.command);
        Finding::new(finding.severity, finding.target, finding.why).advised(advice)
    }
}

/// Returns the findings, the most severe first.
pub fn examine(
    case: Case,
    installation: &Installation,
    scope: &Scope,
) -> Result<Vec<Finding>, String> {
    let Case { snapshot, settings, plan, shell } = case;
    let named = scope.groups.iter().map(|name| Ok(find_group(name, &plan.groups)?.name.clone()));
    let named: Vec<String> = named.collect::<Result<_, String>>()?;
    let diagnoser = Diagnoser { snapshot, settings, installation, shell, now: snapshot.now };
    let repairs = diagnoser.plan_repairs(plan, &named, scope);
    let mut findings = [
        diagnoser.examine_installation(),
        diagnoser.examine_levers(plan),
        diagnoser.examine_cluster(&repairs.plan),
        diagnoser.examine_groups(&repairs),
        diagnoser.examine_nodes(&repairs),
        diagnoser.examine_unready_nodes(plan),
        diagnoser.examine_ownerless_drains(plan),
        diagnoser.examine_pods(&repairs.plan),
        diagnoser.examine_moves(plan),
        diagnoser.examine_capacity(plan),
        diagnoser.examine_switches(),
    ]
    .concat();
    findings.retain(|finding| match &finding.target {
        _ if named.is_empty() => true,
        Target::Group(id) => named.contains(id),
        Target::Node(name) => plan.nodes.iter().any(|node| {
            node.name == *name && node.group.as_ref().is_some_and(|id| named.contains(id))
        }),
        _ => {
            matches!(finding.step, Some(Step::FreeLock(_)))
                || matches!(finding.why.reason, Reason::Paused | Reason::LeversUnreadable)
        }
    });
    // A cause reads better before the scale-up that makes up for it.
    findings.sort_by_key(|finding| (finding.severity, finding.why.reason == Reason::PendingPods));
    Ok(findings.into_iter().map(|finding| scope.narrow(finding)).collect())
}

/// The repairs to groups and nodes, each once and in the order that a pass would keep.
pub fn as_plan<'f>(findings: impl IntoIterator<Item = &'f Finding>) -> Plan {
    let mut plan = Plan::default();
    for finding in findings {
        match &finding.step {
            Some(Step::Group(action)) => plan.group_actions.push((**action).clone()),
            Some(Step::Node(action)) => plan.mark_actions.push(action.clone()),
            Some(Step::Restore(restore)) => plan.restores.push((**restore).clone()),
            _ => {}
        }
    }
    let order = |action: &GroupAction| {
        (action.group.clone(), !matches!(action.change, Change::Unmark { .. }))
    };
    plan.group_actions.sort_by_key(order);
    plan.group_actions.dedup_by_key(|action| order(action));
    plan
}

struct Diagnoser<'a> {
    snapshot: &'a Snapshot,
    settings: &'a Settings,
    installation: &'a Installation,
    shell: &'a Shell,
    now: Timestamp,
}

impl Diagnoser<'_> {
    /// With the advice that `explain` would give.
    fn finding(&self, severity: Severity, target: Target, why: Why) -> Finding {
        let remark = Adviser { snapshot: self.snapshot, shell: self.shell }.remark(target, why);
        Finding::new(severity, remark.target, remark.why).advised(remark.advice)
    }

    fn of_problem(&self, problem: &Problem) -> Finding {
        let stops_scaling = matches!(
            problem.why.reason,
            Reason::GroupUnreadable
                | Reason::OtherCluster
                | Reason::Unhealthy
                | Reason::IncompleteView
                | Reason::StateTooNew
                | Reason::LeversUnreadable
                | Reason::UndoFailed
        );
        let severity = if stops_scaling { Severity::Critical } else { Severity::Warning };
        self.finding(severity, problem.target.clone(), problem.why.clone())
    }

    fn examine_cluster(&self, plan: &Plan) -> Vec<Finding> {
        let problems = plan.problems.iter().filter(|problem| problem.target == Target::Cluster);
        let none = plan.groups.is_empty().then(|| {
            self.finding(
                Severity::Critical,
                Target::Cluster,
                Why::new(Reason::NoGroups, "no node group was found"),
            )
        });
        let is_foreign = |id: &str| {
            let hold = self.snapshot.levers.ownership.hold(id);
            hold.is_some_and(|why| why.reason == Reason::OtherInstallation)
        };
        let has_only_foreign =
            !plan.groups.is_empty() && plan.groups.iter().all(|group| is_foreign(&group.name));
        let foreign = has_only_foreign.then(|| {
            let advice = Advice::new(
                "if autoscale has moved to this namespace, take the groups over",
                self.shell.autoscale(&["adopt", "--all"]),
            );
            Finding::new(Severity::Critical, Target::Cluster, LeverCause::OnlyForeignGroups.into())
                .advised(advice)
        });
        none.into_iter()
            .chain(foreign)
            .chain(problems.map(|problem| self.of_problem(problem)))
            .collect()
    }

    /// The moves that a maximum or a limit leaves no room for, once for each group.
    fn examine_moves(&self, plan: &Plan) -> Vec<Finding> {
        let mut findings: Vec<Finding> = Vec::new();
        for it in plan
            .moves
            .iter()
            .filter(|it| it.stage == MoveStage::Blocked && it.kind != ReplaceReason::Requested)
        {
            let lacks_room =
                matches!(it.why.reason, Reason::AtMaximum | Reason::ClusterLimit | Reason::Quota);
            if lacks_room && findings.iter().all(|told| told.target != it.target()) {
                let why = MoveCause::Blocked {
                    nodes: it.nodes.clone(),
                    reason: it.kind,
                    obstacle: it.why.clone(),
                };
                let severity = if it.kind == ReplaceReason::Expired {
                    Severity::Warning
                } else {
                    Severity::Note
                };
                findings.push(self.finding(severity, it.target(), why.into()));
            }
        }
        findings
    }

    /// The requests and buffers that get no room. A gang shows in its pods.
    fn examine_capacity(&self, plan: &Plan) -> Vec<Finding> {
        let stuck = plan.capacity.iter().filter(|it| {
            it.kind != CapacityKind::Gang
                && matches!(it.stage, CapacityStage::Waiting | CapacityStage::Failed)
                && it.why.reason != Reason::CapacityBuffer
        });
        stuck.map(|it| Finding::new(Severity::Warning, it.target(), it.why.clone())).collect()
    }

    /// The pods that no repair helps.
    fn examine_pods(&self, plan: &Plan) -> Vec<Finding> {
        let stuck = plan.pods.iter().filter(|pods| pods.is_unserved());
        let findings = stuck.filter_map(|pods| {
            let (first, others) = pods.pods.split_first()?;
            let why = match others.len() {
                0 => pods.why.clone(),
                others => DiagnosisCause::AlsoOtherPods { why: pods.why.clone(), others }.into(),
            };
            Some(self.finding(Severity::Warning, Target::Pod(first.clone()), why))
        });
        findings.collect()
    }
}
