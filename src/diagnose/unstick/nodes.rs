//! The findings about nodes.

use super::overrides::RepairPlan;
use super::{Diagnoser, Finding, Severity, Step};
use crate::diagnose::explain::Advice;
use crate::model::{
    CLOCK_SLACK, Cause, DELETION_TAINT, DiagnosisCause, Marks, Node, NodeCause, Reason, Span,
    Target, Timestamp, Why,
};
use crate::plan::{MarkAction, NodeReadiness, NodeStage, Plan};

/// Longer than a reboot takes.
const LONG_UNREADY: Span = Span::minutes(10);
/// The node controller dates the taints by which it marks a node that is not ready.
const UNREADY_TAINTS: [&str; 4] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/network-unavailable",
];

/// A taint with no date was put there when the node registered.
fn unready_since(node: &Node) -> Option<Timestamp> {
    let taints = || node.taints.iter().filter(|taint| UNREADY_TAINTS.contains(&taint.key.as_str()));
    let dated = taints().filter_map(|taint| taint.time_added).min();
    dated.or(taints().next().map(|_| node.created))
}

impl Diagnoser<'_> {
    /// Each with the planner's reason for keeping it.
    pub(super) fn examine_unready_nodes(&self, plan: &Plan) -> Vec<Finding> {
        let unready = plan.nodes.iter().filter(|it| it.standing == NodeReadiness::Unready);
        let findings = unready.filter_map(|finding| {
            let node = self.snapshot.nodes.iter().find(|node| node.name == finding.name)?;
            let since = unready_since(node).filter(|since| self.now - *since >= LONG_UNREADY)?;
            let why = DiagnosisCause::LongUnready { since, fate: finding.why.clone() }.into();
            let advice = match &finding.group {
                Some(_) => Advice::new(
                    "repair the node, or have it removed",
                    self.shell.autoscale(&["remove", &format!("node/{}", node.name)]),
                ),
                None => Advice::new(
                    "repair the node",
                    self.shell.kubectl(&["describe", "node", &node.name]),
                ),
            };
            Some(
                Finding::new(Severity::Warning, Target::Node(node.name.clone()), why)
                    .advised(advice),
            )
        });
        findings.collect()
    }

    /// The drains that no pass here will finish or cancel, and that are not known to be another
    /// installation's.
    pub(super) fn examine_ownerless_drains(&self, plan: &Plan) -> Vec<Finding> {
        let ownership = &self.snapshot.levers.ownership;
        let is_ownerless = |node: &&Node| {
            let group = node.state.valid().and_then(|state| state.group.as_ref());
            node.has_reversible_drain()
                && node.has_taint(DELETION_TAINT)
                && ownership.may_be_foreign(node)
                && group.is_none_or(|id| ownership.hold(id).is_none())
                && plan.nodes.iter().any(|it| it.name == node.name && it.group.is_none())
        };
        let findings = self.snapshot.nodes.iter().filter(is_ownerless).map(|node| {
            let message = "its drain is left as it is: the node is in no group that could be read, and may be another installation's";
            let advice = Advice::new(
                &format!("unless another installation drains it, take off its taint {DELETION_TAINT}, and uncordon it"),
                self.shell.kubectl(&["taint", "node", &node.name, &format!("{DELETION_TAINT}-")]),
            );
            let why = Why::new(Reason::Draining, message);
            Finding::new(Severity::Warning, Target::Node(node.name.clone()), why).advised(advice)
        });
        findings.collect()
    }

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
