//! The findings about groups.

use std::collections::BTreeSet;

use super::installation::SILENCE;
use super::thaw::{Thawed, waiting_for};
use super::{Diagnoser, Finding, Severity, Step};
use crate::diagnose::explain::Advice;
use crate::model::{Change, Fact, GroupState, NodeGroup, Problem, Reason, Target, Why, counted};
use crate::plan::{GroupAction, GroupFinding, Plan, backoff};

impl Diagnoser<'_> {
    pub(super) fn examine_groups(&self, thawed: &Thawed) -> Vec<Finding> {
        let mut findings = Vec::new();
        for finding in &thawed.plan.groups {
            let target = Target::Group(finding.name.clone());
            let problems = thawed.plan.problems.iter().filter(|problem| problem.target == target);
            match self.snapshot.inventory.groups.iter().find(|group| group.id == finding.name) {
                Some(group) => findings.extend(self.examine_group(group, finding, problems.collect(), thawed)),
                None => findings.extend(problems.map(|problem| self.of_problem(problem))),
            }
        }
        findings
    }

    fn examine_group(
        &self,
        group: &NodeGroup,
        finding: &GroupFinding,
        problems: Vec<&Problem>,
        thawed: &Thawed,
    ) -> Vec<Finding> {
        let about = |severity, why| self.finding(severity, Target::Group(group.id.clone()), why);
        let step = |action: &GroupAction| Step::Group(Box::new(action.clone()));
        let actions = thawed.plan.group_actions.iter().filter(|action| action.group == group.id);
        let (unmarks, writes): (Vec<_>, Vec<_>) =
            actions.partition(|action| matches!(action.change, Change::Unmark { .. }));
        // The one write that carries the group's state.
        let mut write = writes.first().map(|write| (*write).clone());

        let mut findings = Vec::new();
        // Both would buy for the same pods, and its write of a cached size could undo ours.
        let is_contested = |write: &&mut GroupAction| {
            matches!(write.change, Change::Grow { .. }) && self.yields_to_rival() && self.has_only_new_pods(write)
        };
        if let Some(write) = write.as_mut().filter(is_contested) {
            let insist = self.shell.autoscale(&["unstick", "--ignore-cluster-autoscaler"]);
            let advice = Advice::new("the pods are new: leave them to Cluster Autoscaler, unless it is frozen", insist);
            findings.push(about(Severity::Note, write.why.clone()).advised(advice));
            write.change = Change::Remember;
        }
        let write = write.as_ref();
        for action in unmarks.into_iter().chain(write).filter(|action| action.change != Change::Remember) {
            let severity = match action.change {
                Change::Unmark { .. } => Severity::Warning,
                Change::Grow { .. } if self.passes_run() && self.has_only_new_pods(action) => Severity::Note,
                _ => Severity::Critical,
            };
            findings.push(about(severity, action.why.clone()).repaired_by(describe(action), step(action)));
        }
        let undo = write.filter(|write| matches!(write.change, Change::Shrink { .. } | Change::Replace { .. }));
        let target = Target::Group(group.id.clone());
        let undone = undo.and_then(|undo| Problem::undone(problems.iter().copied(), &target, undo.why.reason));
        for problem in problems {
            let is_told = undone == Some(problem) || findings.iter().any(|told| told.why == problem.why);
            let repair = write.zip(remembering(problem.why.reason, &thawed.plan, group));
            match (problem.why.reason, repair) {
                _ if is_told => {}
                (Reason::UnreadyKept, _) => findings.push(about(Severity::Warning, lost_nodes(&problem.why))),
                (_, Some((write, repair))) => findings.push(self.of_problem(problem).repaired_by(repair, step(write))),
                (_, None) => findings.push(self.of_problem(problem)),
            }
        }
        let lifted = thawed.lifted.iter().find(|(id, _)| *id == group.id).map(|(_, state)| state);
        findings.extend(self.examine_backoffs(group, lifted, write));

        let is_told = |why: &Why| findings.iter().any(|told: &Finding| told.why.reason == why.reason);
        let holds = [
            (&group.hold, Severity::Warning),
            (&finding.scale_up_blocked, Severity::Warning),
            (&group.shrink_hold, Severity::Note),
        ];
        let mut holds = holds.into_iter().filter_map(|(why, severity)| Some((why.as_ref()?, severity)));
        let hold = holds.find(|(why, _)| !matches!(why.reason, Reason::Backoff | Reason::Settling) && !is_told(why));
        findings.extend(hold.map(|(why, severity)| about(severity, why.clone())));
        findings.extend(self.examine_wait(group, finding, &thawed.plan));
        findings
    }

    /// Pods that have only just come are the ordinary work of whichever autoscaler runs.
    fn has_only_new_pods(&self, action: &GroupAction) -> bool {
        let served: BTreeSet<&String> = action.pods.iter().map(|pod| &pod.uid).collect();
        let mut pods = self.snapshot.workloads.pods.iter().filter(|pod| served.contains(&pod.uid));
        pods.all(|pod| self.now - pod.created < SILENCE)
    }

    fn examine_backoffs(
        &self,
        group: &NodeGroup,
        lifted: Option<&GroupState>,
        write: Option<&GroupAction>,
    ) -> Vec<Finding> {
        type Wait<'w> = &'w dyn Fn(&GroupState) -> Option<Why>;
        let waits: [Wait; 3] = [
            &|state| backoff::in_force(state.backoff.as_ref(), self.now),
            &|state| backoff::in_force(state.removal_backoff.as_ref(), self.now),
            &|state| backoff::after_letdown(state.letdown.as_ref().filter(|known| known.holds_for(group)), self.now),
        ];
        let examine = |wait: Wait| {
            let why = wait(group.state.valid()?)?;
            let finding = self.finding(Severity::Warning, Target::Group(group.id.clone()), why.clone());
            let Some(state) = lifted.filter(|state| wait(state).is_none()) else { return Some(finding) };
            let action = write.cloned().unwrap_or_else(|| GroupAction {
                group: group.id.clone(),
                size: group.target_size,
                change: Change::Remember,
                state: state.clone(),
                why,
                pods: Vec::new(),
            });
            Some(finding.repaired_by("lift the backoff", Step::Group(Box::new(action))))
        };
        waits.into_iter().filter_map(examine).collect()
    }

    /// Nodes that are still in time may never come either, and the person on call may know that.
    fn examine_wait(&self, group: &NodeGroup, finding: &GroupFinding, plan: &Plan) -> Option<Finding> {
        let (nodes, pods) = (finding.nodes.awaited, waiting_for(&group.id, plan).count());
        if nodes == 0 || pods == 0 {
            return None;
        }
        let limit = self.settings.for_group(group).provision_time;
        let asked = finding.scale_up.map(|request| format!(" asked for at {}", request.at)).unwrap_or_default();
        let message = format!(
            "{} on the way for {}{asked}; a node gets {limit} to arrive",
            counted(nodes, "node"),
            counted(pods, "pod")
        );
        let give_up = self.shell.autoscale(&["unstick", &format!("--group={}", group.id), "--give-up-waiting"]);
        let finding =
            Finding::new(Severity::Note, Target::Group(group.id.clone()), Why::new(Reason::NodeOnItsWay, message));
        Some(
            finding.advised(Advice::new(
                "wait, or give up on them now, so that the pods can go to another group",
                give_up,
            )),
        )
    }
}

fn describe(action: &GroupAction) -> String {
    let (size, names) = (action.size, action.change.instances().join(", "));
    match &action.change {
        Change::Grow { to } => format!("grow it from {size} to {to}"),
        Change::Shrink { to, instances } if instances.is_empty() => format!("lower its size from {size} to {to}"),
        Change::Shrink { to, .. } => format!("delete {names} and lower its size from {size} to {to}"),
        Change::Replace { .. } => format!("delete {names}, so that the group makes new machines"),
        Change::Unmark { .. } => format!("take the deletion mark off {names}"),
        Change::Remember => "store its state".into(),
    }
}

/// What storing the group's state does about a problem, if anything.
fn remembering(reason: Reason, plan: &Plan, group: &NodeGroup) -> Option<&'static str> {
    let is_backed_off = plan.groups.iter().any(|finding| finding.name == group.id && finding.backoff.is_some());
    match reason {
        Reason::StateDamaged => Some("store the rebuilt state"),
        Reason::ScaleUpTimedOut | Reason::InstancesFailed | Reason::InstancesUnregistered if is_backed_off => {
            Some("stop counting on those nodes, and back the group off")
        }
        Reason::ScaleUpTimedOut | Reason::InstancesFailed | Reason::InstancesUnregistered => {
            Some("stop counting on those nodes")
        }
        Reason::WrongNodeRemoved => Some("close that removal, and rest the group's removals"),
        _ => None,
    }
}

/// The planner's sentence blames a flag that only `unstick` has set.
fn lost_nodes(why: &Why) -> Why {
    let Some(Fact::LostNodes(names)) = why.fact() else { return why.clone() };
    Why::new(why.reason, format!("{names}: no Node, but may have had one, so unstick does not delete it"))
}
