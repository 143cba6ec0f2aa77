//! A plan saved from `--dry-run -o json`. Nothing in the file is carried out as written: the
//! planner runs again under the lock, and the file says which of its actions a person has approved.

use anyhow::{anyhow, bail};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{DecodeError, File};
use crate::model::{
    Change, GroupState, Problem, Reason, Snapshot, Target, Timestamp, Why, counted, listed,
};
use crate::plan::{GroupAction, MoveStage, NodeStage, Plan};
use crate::report::{
    Action, ActionKind, Basis, FORMAT_VERSION, Outcome, PassStatus, Report, Value,
};
use crate::settings::{Layers, Source};

const HOW_TO_MAKE: &str = "make one with --dry-run -o json";

pub struct SavedPlan {
    basis: Basis,
    actions: Vec<Action>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SavedReport {
    dry_run: bool,
    status: PassStatus,
    actions: Vec<Action>,
    basis: Option<Basis>,
    what_if: Option<IgnoredAny>,
}

impl SavedPlan {
    /// Reads a plan, and adds the settings that it was planned under to `layers`, below any that
    /// are given now.
    pub fn read(file: &File, layers: &mut Layers) -> anyhow::Result<Self> {
        let report: SavedReport =
            file.decode("a plan", FORMAT_VERSION).map_err(|error| match error {
                DecodeError::TooNew { .. } => anyhow!(error),
                DecodeError::Invalid(_) => anyhow!("{error}; {HOW_TO_MAKE}"),
            })?;
        let fault = match report.basis {
            _ if !report.dry_run => "is the report of a pass that has already run",
            _ if report.status != PassStatus::Ran => "is the report of a dry run that failed",
            _ if report.what_if.is_some() => "plans for workloads from --with, which do not exist",
            Some(basis) if basis.cluster_uid.is_some() => {
                layers.add_document(basis.settings.clone(), &Source::Saved(file.name.clone()))?;
                return Ok(Self { basis, actions: report.actions });
            }
            _ => "does not say which cluster it is for",
        };
        bail!("{} cannot be applied: it {fault}; {HOW_TO_MAKE}", file.name)
    }

    pub fn check_cluster(&self, uid: Option<&str>, namespace: &str) -> Result<(), Why> {
        let (planned_uid, planned_namespace) =
            (self.basis.cluster_uid.as_deref(), &self.basis.namespace);
        let message = if planned_uid != uid {
            let [planned, here] = [planned_uid, uid].map(Option::unwrap_or_default);
            format!(
                "the plan is for another cluster: its kube-system has the UID {planned}, and this one's has {here}; check --context"
            )
        } else if planned_namespace != namespace {
            format!(
                "the plan is for the installation in {planned_namespace}; pass --namespace={planned_namespace}"
            )
        } else {
            return Ok(());
        };
        Err(Why::new(Reason::OtherCluster, message))
    }

    /// Cuts a fresh plan down to what was approved, or says what has moved since.
    pub fn approve(&self, mut plan: Plan, snapshot: &Snapshot) -> Result<Plan, Vec<Problem>> {
        let fresh = Action::all_of(&plan);
        let moved =
            self.actions.iter().filter(|saved| !is_bookkeeping(saved)).filter_map(|saved| {
                let what_moved = self.what_moved(saved, &fresh, &plan, snapshot)?;
                let message = format!(
                    "{} {} -> {} no longer holds: {what_moved}",
                    saved.kind, saved.before, saved.after
                );
                Some(Why::new(Reason::PlanStale, message).about(saved.target.clone()))
            });
        let moved: Vec<Problem> = moved.collect();
        if !moved.is_empty() {
            return Err(moved);
        }
        let approved =
            |action: Action| self.actions.iter().find(|saved| saved.is_counterpart_of(&action));
        // A timer or a drain that no longer holds must end whether or not anyone foresaw it.
        plan.mark_actions.retain(|action| {
            NodeStage::of(&action.marks) == NodeStage::InService
                || approved(action.into()).is_some()
        });
        plan.group_actions.retain_mut(|action| {
            let is_only_state = action.change == Change::Remember && action.moves.is_empty();
            approved((&*action).into())
                .is_some_and(|saved| !is_only_state || saved.why.reason == action.why.reason)
                || reduce_to_bookkeeping(action, snapshot)
        });
        plan.drains.retain(|drain| approved(drain.into()).is_some());
        plan.removals.retain_mut(|removal| {
            let Some(saved) = approved((&*removal).into()) else { return false };
            removal.retain(|node| saved.nodes.contains(node));
            removal.nodes.iter().all(|node| plan.drains.iter().any(|drain| drain.node == *node))
        });
        plan.restores
            .retain(|restore| restore.eviction.is_none() || approved(restore.into()).is_some());
        // A request is not told of nodes that nobody has approved.
        plan.statuses.retain(|action| {
            approved(action.into())
                .is_some_and(|saved| saved.after == Value::Capacity(action.finding.stage))
        });
        let begun =
            plan.group_actions.iter().flat_map(|action| &action.moves).flat_map(|it| &it.nodes);
        let begun: Vec<&String> = begun.map(|node| &node.name).collect();
        plan.moves.retain(|it| {
            it.stage != MoveStage::Beginning || it.nodes.iter().all(|node| begun.contains(&node))
        });
        for group in &mut plan.groups {
            let own = plan.group_actions.iter().filter(|action| action.group == group.name);
            let removals = plan.removals.iter().filter(|removal| removal.group == group.name);
            let removed: usize = removals.map(|removal| removal.nodes.len()).sum();
            let resized = group
                .size
                .map(|size| own.fold(size, |size, action| action.change.size_after(size)));
            group.planned_size = resized.map(|size| size.saturating_sub(removed as u32));
        }
        Ok(plan)
    }

    fn what_moved(
        &self,
        saved: &Action,
        fresh: &[Action],
        plan: &Plan,
        snapshot: &Snapshot,
    ) -> Option<String> {
        let on_target = match &saved.target {
            Target::Node(name) => self.node_moved(name, snapshot),
            Target::Group(id) => {
                match plan.groups.iter().find(|group| group.name == *id).map(|group| group.size) {
                    None => Some("the group is gone".into()),
                    Some(Some(size)) if Value::Size(size) != saved.before => {
                        Some(format!("the group's size is now {size}"))
                    }
                    Some(_) => None,
                }
            }
            _ => Some("the action names neither a group nor a node".into()),
        };
        on_target.or_else(|| match fresh.iter().find(|action| saved.is_counterpart_of(action)) {
            Some(action) => difference(saved, action),
            None => Some(why_dropped(saved, plan)),
        })
    }

    fn node_moved(&self, name: &str, snapshot: &Snapshot) -> Option<String> {
        match snapshot.nodes.iter().find(|node| node.name == name) {
            None => Some("the node is gone".into()),
            Some(node) if self.basis.node_uids.get(name) != Some(&node.uid) => {
                Some("another node has taken the node's name".into())
            }
            Some(_) => None,
        }
    }
}

/// Turns an action that nobody approved into storing its state. False if even that must not be
/// done: the next pass would delete the machines that it gives up on.
fn reduce_to_bookkeeping(action: &mut GroupAction, snapshot: &Snapshot) -> bool {
    let group = snapshot.inventory.groups.iter().find(|group| group.id == action.group);
    let stored = group.and_then(|group| group.state.valid());
    let verdict = |state: &GroupState| {
        (
            state.unregistered.timed_out().clone(),
            state.provisioning.backoff().cloned(),
            state.provisioning.timed_out_placeholders(),
        )
    };
    let is_harmless = matches!(action.change, Change::Remember | Change::Increase { .. })
        && verdict(&action.state) == verdict(stored.unwrap_or(&GroupState::default()));
    if action.change != Change::Remember || !action.moves.is_empty() {
        action.why = Why::new(Reason::StateUpdated, "the group's change is not in the saved plan");
        action.change = Change::Remember;
        action.pods.clear();
        action.moves.clear();
    }
    is_harmless && stored != Some(&action.state)
}

/// Reports a saved plan that was refused, with what has `moved` since it was made.
pub fn stale_report(time: Timestamp, dry_run: bool, moved: Vec<Problem>) -> Report {
    let first = moved
        .first()
        .map(|problem| format!("{}: {}", problem.target, problem.why.message()))
        .unwrap_or_default();
    let others = if moved.len() > 1 {
        format!(", and {}", counted(moved.len() - 1, "more action"))
    } else {
        String::new()
    };
    let message =
        format!("the plan is stale, so nothing was changed ({first}{others}); plan again");
    let why = Why::new(Reason::PlanStale, message);
    Report { errors: moved, ..Report::without_plan(time, dry_run, PassStatus::Failed, why) }
}

/// Fails the report if an approved action was skipped or failed, since no later pass makes up for
/// it.
pub fn fail_if_incomplete(report: &mut Report) {
    let undone =
        report.actions.iter().filter(|action| !is_bookkeeping(action)).filter_map(|action| {
            match &action.result {
                Some(Outcome::Skipped(cause) | Outcome::Failed(cause)) => {
                    Some(format!("{} of {} ({cause})", action.kind, action.target))
                }
                _ => None,
            }
        });
    let undone = listed(undone);
    if !undone.is_empty() {
        report.status = PassStatus::Failed;
        report.cause = Some(Why::new(
            Reason::ActionFailed,
            format!("not all of the plan was carried out: {undone}"),
        ));
    }
}

/// What keeps the records straight, and harms nothing by being out of date.
fn is_bookkeeping(action: &Action) -> bool {
    action.is_routine()
        || matches!(action.kind, ActionKind::RestorePod | ActionKind::UpdateStatus)
        || (action.kind == ActionKind::ReturnToService
            && action.before != Value::Stage(NodeStage::Draining))
}

fn difference(saved: &Action, fresh: &Action) -> Option<String> {
    let kept: Vec<&String> =
        saved.nodes.iter().filter(|node| !fresh.nodes.contains(node)).collect();
    let newcomers = fresh
        .pods
        .iter()
        .filter(|pod| saved.kind == ActionKind::DrainNode && !saved.pods.contains(pod));
    let newcomers = listed(newcomers.map(|pod| pod.id()));
    let begins_moves = matches!(saved.kind, ActionKind::ScaleUp | ActionKind::BeginMove);
    let replaced = fresh.nodes.iter().filter(|node| begins_moves && !saved.nodes.contains(node));
    let replaced = listed(replaced);
    if !kept.is_empty() {
        Some(format!("{} may no longer go", listed(kept)))
    } else if !replaced.is_empty() {
        Some(format!("it would also replace {replaced}"))
    } else if !newcomers.is_empty() {
        Some(format!("it would also evict {newcomers}"))
    } else if saved.instances != fresh.instances {
        Some(format!("the machines are now [{}]", listed(&fresh.instances)))
    } else if fresh.provider_picks_victim && !saved.provider_picks_victim {
        Some("the provider would now pick the victim".into())
    } else if saved.before != fresh.before
        || (saved.after != fresh.after && saved.kind != ActionKind::RemoveNodes)
    {
        Some(format!(
            "it would now be {} -> {}: {}",
            fresh.before,
            fresh.after,
            fresh.why.message()
        ))
    } else {
        None
    }
}

fn why_dropped(saved: &Action, plan: &Plan) -> String {
    let node =
        if let Target::Node(name) = &saved.target { Some(name) } else { saved.nodes.first() };
    if let Some(node) = plan.nodes.iter().find(|finding| Some(&finding.name) == node) {
        return format!("for {}, {}", node.name, node.why.message());
    }
    let group = plan.groups.iter().find(|group| Some(&group.name) == saved.group.as_ref());
    let pod = saved.pods.first().map(|pod| pod.id());
    let pods =
        plan.pods.iter().find(|finding| pod.as_ref().is_some_and(|pod| finding.pods.contains(pod)));
    match (group.and_then(|group| group.scale_up_blocked.as_ref()), pod, pods) {
        (Some(why), ..) => why.message(),
        (None, Some(pod), Some(finding)) => format!("for pod {pod}, {}", finding.why.message()),
        (None, Some(pod), None) => format!("pod {pod} is no longer pending"),
        (None, None, _) => "the action is no longer needed".into(),
    }
}
