//! The findings about groups.

use std::collections::BTreeSet;

use super::installation::SILENCE;
use super::overrides::{RepairPlan, waiting_for};
use super::{Diagnoser, Finding, Severity, Step};
use crate::diagnose::explain::Advice;
use crate::model::{Cause, Change, DiagnosisCause, NodeGroup, Problem, Reason, Target, Why};
use crate::plan::{GroupAction, GroupFinding, Lift, Plan};

impl Diagnoser<'_> {
    pub(super) fn examine_groups(&self, repairs: &RepairPlan) -> Vec<Finding> {
        let mut findings = Vec::new();
        for finding in &repairs.plan.groups {
            let target = Target::Group(finding.name.clone());
            let problems = repairs.plan.problems.iter().filter(|problem| problem.target == target);
            match self.snapshot.inventory.groups.iter().find(|group| group.id == finding.name) {
                Some(group) => {
                    findings.extend(self.examine_group(group, finding, problems.collect(), repairs))
                }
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
        repairs: &RepairPlan,
    ) -> Vec<Finding> {
        let about = |severity, why| self.finding(severity, Target::Group(group.id.clone()), why);
        let step = |action: &GroupAction| Step::Group(Box::new(action.clone()));
        let actions = repairs.plan.group_actions.iter().filter(|action| action.group == group.id);
        let (unmarks, writes): (Vec<_>, Vec<_>) =
            actions.partition(|action| matches!(action.change, Change::Unmark { .. }));
        // The one write that carries the group's state.
        let mut write = writes.first().map(|write| (*write).clone());

        let mut findings = Vec::new();
        // Both would scale up for the same pods, and its write of a cached size could undo ours.
        if let Some(write) = &mut write
            && matches!(write.change, Change::Increase { .. })
            && self.yields_to_upstream()
            && self.has_only_new_pods(write)
        {
            let insist = self.shell.autoscale(&["unstick", "--ignore-cluster-autoscaler"]);
            let advice = Advice::new(
                "the pods are new: leave them to Cluster Autoscaler, unless it is frozen",
                insist,
            );
            findings.push(about(Severity::Note, write.why.clone()).advised(advice));
            write.change = Change::Remember;
        }
        let write = write.as_ref();
        for action in
            unmarks.into_iter().chain(write).filter(|action| action.change != Change::Remember)
        {
            let severity = match action.change {
                Change::Unmark { .. } => Severity::Warning,
                Change::Increase { .. } if self.passes_run() && self.has_only_new_pods(action) => {
                    Severity::Note
                }
                _ => Severity::Critical,
            };
            findings.push(
                about(severity, action.why.clone()).repaired_by(describe(action), step(action)),
            );
        }
        let undo = write.filter(|write| {
            matches!(write.change, Change::Decrease { .. } | Change::Replace { .. })
        });
        let target = Target::Group(group.id.clone());
        let undone = undo
            .and_then(|undo| Problem::undone(problems.iter().copied(), &target, undo.why.reason));
        for problem in problems {
            let is_told =
                undone == Some(problem) || findings.iter().any(|told| told.why == problem.why);
            let repair = write.zip(remembering(problem.why.reason, &repairs.plan, group));
            match repair {
                _ if is_told => {}
                Some((write, repair)) => {
                    findings.push(self.of_problem(problem).repaired_by(repair, step(write)))
                }
                None => findings.push(self.of_problem(problem)),
            }
        }
        let lift = repairs
            .overrides
            .groups
            .get(&group.id)
            .map(|overrides| overrides.lift)
            .unwrap_or_default();
        findings.extend(self.examine_backoffs(group, lift, write));

        let is_told =
            |why: &Why| findings.iter().any(|told: &Finding| told.why.reason == why.reason);
        let holds = [
            (&group.hold, Severity::Warning),
            (&finding.scale_up_blocked, Severity::Warning),
            (&group.scale_down_block, Severity::Note),
        ];
        let mut holds =
            holds.into_iter().filter_map(|(why, severity)| Some((why.as_ref()?, severity)));
        let hold = holds.find(|(why, _)| {
            // A lever has a finding of its own.
            !matches!(why.reason, Reason::Backoff | Reason::Settling)
                && !matches!(why.cause(), Cause::Lever(_))
                && !is_told(why)
        });
        findings.extend(hold.map(|(why, severity)| about(severity, why.clone())));
        findings.extend(self.examine_wait(group, finding, &repairs.plan));
        findings
    }

    /// Pods that have only just come are the ordinary work of whichever autoscaler runs.
    fn has_only_new_pods(&self, action: &GroupAction) -> bool {
        let served: BTreeSet<&String> = action.pods.iter().map(|pod| &pod.uid).collect();
        let mut pods = self.snapshot.workloads.pods.iter().filter(|pod| served.contains(&pod.uid));
        pods.all(|pod| self.now - pod.created < SILENCE)
    }

    /// `write` stores the group's state without what is lifted.
    fn examine_backoffs(
        &self,
        group: &NodeGroup,
        lift: Lift,
        write: Option<&GroupAction>,
    ) -> Vec<Finding> {
        let Some(state) = group.state.valid() else { return Vec::new() };
        let mismatch = state.anti_flapping.mismatch().filter(|mismatch| mismatch.holds_for(group));
        let waits = [
            (
                state.provisioning.backoff().and_then(|backoff| backoff.in_force(self.now)),
                lift.scale_up_backoff,
            ),
            (
                state.deletion.backoff().and_then(|backoff| backoff.in_force(self.now)),
                lift.scale_down_backoff,
            ),
            (mismatch.and_then(|mismatch| mismatch.in_force(self.now)), lift.template_mismatch),
        ];
        let mut findings = Vec::new();
        for (why, is_lifted) in waits {
            let Some(why) = why else { continue };
            let mut finding =
                self.finding(Severity::Warning, Target::Group(group.id.clone()), why.clone());
            if is_lifted && let Some(mut write) = write.cloned() {
                if write.why.reason == Reason::StateUpdated {
                    write.why = why;
                }
                finding = finding.repaired_by("lift the backoff", Step::Group(Box::new(write)));
            }
            findings.push(finding);
        }
        findings
    }

    /// Nodes that are still in time may never come either, and the person on call may know that.
    fn examine_wait(
        &self,
        group: &NodeGroup,
        finding: &GroupFinding,
        plan: &Plan,
    ) -> Option<Finding> {
        let (nodes, pods) = (finding.nodes.awaited, waiting_for(&group.id, plan).count());
        if nodes == 0 || pods == 0 {
            return None;
        }
        let limit = self.settings.for_group(group).provision_time;
        let why = DiagnosisCause::Upcoming {
            nodes,
            pods,
            requested: finding.scale_up.map(|request| request.at),
            limit,
        }
        .into();
        let give_up = self.shell.autoscale(&[
            "unstick",
            &format!("--group={}", group.id),
            "--give-up-waiting",
        ]);
        let finding = Finding::new(Severity::Note, Target::Group(group.id.clone()), why);
        Some(finding.advised(Advice::new(
            "wait, or give up on them now, so that the pods can go to another group",
            give_up,
        )))
    }
}

fn describe(action: &GroupAction) -> String {
    let (size, names) = (action.size, action.change.instances().join(", "));
    match &action.change {
        Change::Increase { to } => format!("scale it up from {size} to {to}"),
        Change::Decrease { to, instances } if instances.is_empty() => {
            format!("lower its size from {size} to {to}")
        }
        Change::Decrease { to, .. } => {
            format!("delete {names} and lower its size from {size} to {to}")
        }
        Change::Replace { .. } => format!("delete {names}, so that the group creates new machines"),
        Change::Unmark { .. } => format!("take the deletion mark off {names}"),
        Change::Remember => "store its state".into(),
    }
}

/// What storing the group's state does about a problem, if anything.
fn remembering(reason: Reason, plan: &Plan, group: &NodeGroup) -> Option<&'static str> {
    let is_backed_off =
        plan.groups.iter().any(|finding| finding.name == group.id && finding.backoff.is_some());
    match reason {
        Reason::StateDamaged => Some("store the rebuilt state"),
        Reason::ScaleUpTimedOut | Reason::InstancesFailed | Reason::InstancesUnregistered
            if is_backed_off =>
        {
            Some("stop counting on those nodes, and back the group off")
        }
        Reason::ScaleUpTimedOut | Reason::InstancesFailed | Reason::InstancesUnregistered => {
            Some("stop counting on those nodes")
        }
        Reason::WrongNodeRemoved => Some("close that removal, and back off the group's scale-down"),
        _ => None,
    }
}
