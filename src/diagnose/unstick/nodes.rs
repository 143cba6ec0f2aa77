//! The findings about nodes.

use super::overrides::RepairPlan;
use super::{Diagnoser, Finding, Severity, Step};
use crate::model::{
    CLOCK_SLACK, Cause, DELETION_TAINT, DiagnosisCause, Marks, Node, NodeCause, Reason, Span,
    Target, Timestamp, Why,
};
use crate::plan::{MarkAction, NodeReadiness, NodeStage};

impl Diagnoser<'_> {
    pub(super) fn examine_nodes(&self, repairs: &RepairPlan) -> Vec<Finding> {
        let plan = &repairs.plan;
        let node = |name: &str| self.snapshot.nodes.iter().find(|node| node.name == name);
        // Timers are the passes' business.
        let releases = plan
            .mark_actions
            .iter()
            .filter(|action| !repairs.running_drains.contains(&action.node))
            .filter(|action| {
                action.before == NodeStage::Draining
                    || action.why.reason == Reason::StateDamaged
                    || *action.why.cause() == Cause::Node(NodeCause::AbandonedMove)
            });
        let mut findings: Vec<Finding> = releases
            .filter_map(|action| Some(self.examine_marks(node(&action.node)?, action)))
            .collect();
        let restores = plan
            .restores
            .iter()
            .filter(|it| it.eviction.is_none() && !repairs.running_drains.contains(&it.node));
        findings.extend(restores.map(|restore| {
            Finding::new(Severity::Warning, Target::Pod(restore.pod.id()), restore.why.clone())
                .repaired_by(
                    "put the pod back into its ReplicaSet",
                    Step::Restore(Box::new(restore.clone())),
                )
        }));

        let is_told = |findings: &[Finding], target: &Target, why: &Why| {
            findings.iter().any(|told| {
                told.target == *target && (told.why == *why || told.why.reason == Reason::Draining)
            })
        };
        for problem in
            plan.problems.iter().filter(|problem| matches!(problem.target, Target::Node(_)))
        {
            if !is_told(&findings, &problem.target, &problem.why) {
                findings.push(self.of_problem(problem));
            }
        }
        // A cordon is a person's decision, and only worth a word while pods lack room.
        let pods_lack_room = plan
            .pods
            .iter()
            .any(|pods| matches!(pods.why.reason, Reason::NoGroupFits | Reason::PendingPods));
        if !pods_lack_room {
            return findings;
        }
        let ready = plan
            .nodes
            .iter()
            .filter(|finding| finding.group.is_some() && finding.standing == NodeReadiness::Ready);
        let idle = ready.filter_map(|finding| node(&finding.name)).filter(|node| node.cordoned);
        for node in idle.filter(|node| node.removal().is_none() && !node.has_taint(DELETION_TAINT))
        {
            let why = DiagnosisCause::Cordoned.into();
            findings.push(self.finding(Severity::Note, Target::Node(node.name.clone()), why));
        }
        findings
    }

    fn examine_marks(&self, node: &Node, action: &MarkAction) -> Finding {
        let target = Target::Node(node.name.clone());
        if let Some(since) = self.foreign_drain(node) {
            return Finding::new(
                Severity::Note,
                target,
                DiagnosisCause::UpstreamDrain { since }.into(),
            );
        }
        let repair = match (
            node.has_taint(DELETION_TAINT),
            node.removal().is_some_and(|removal| removal.cordoned),
        ) {
            (true, true) => "lift its deletion taint and its cordon",
            (true, false) => "lift its deletion taint",
            (false, true) => "lift its cordon",
            (false, false) if node.replacing().is_some() => "lift its taints",
            (false, false) => "clear its state",
        };
        let step = Step::Node(MarkAction { marks: Marks::default(), ..action.clone() });
        Finding::new(Severity::Warning, target, action.why.clone()).repaired_by(repair, step)
    }

    /// When a live Cluster Autoscaler tainted the node, unless its drain must be over by now.
    fn foreign_drain(&self, node: &Node) -> Option<Timestamp> {
        if !self.installation.may_have_upstream() || node.removal().is_some() {
            return None;
        }
        let taint = node.taints.iter().find(|taint| taint.key == DELETION_TAINT)?;
        let since = Timestamp::from_unix(taint.value.parse().ok()?);
        let grace = Span::seconds(self.settings.max_graceful_termination_sec.into());
        (since <= self.now + CLOCK_SLACK
            && self.now < since + grace + self.settings.max_pod_eviction_time)
            .then_some(since)
    }
}
