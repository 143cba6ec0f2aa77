//! The findings about nodes.

use super::thaw::Thawed;
use super::{Diagnoser, Finding, Severity, Step};
use crate::model::{CLOCK_SLACK, DELETION_TAINT, Marks, Node, Reason, Span, Target, Timestamp, Why};
use crate::plan::{MarkAction, NodeReadiness, NodeStage};

impl Diagnoser<'_> {
    pub(super) fn examine_nodes(&self, thawed: &Thawed) -> Vec<Finding> {
        let plan = &thawed.plan;
        let node = |name: &str| self.snapshot.nodes.iter().find(|node| node.name == name);
        // Timers are the passes' business.
        let releases = plan
            .mark_actions
            .iter()
            .filter(|action| action.before == NodeStage::Draining || action.why.reason == Reason::StateDamaged);
        let mut findings: Vec<Finding> =
            releases.filter_map(|action| Some(self.examine_marks(node(&action.node)?, action, thawed))).collect();

        let is_told = |findings: &[Finding], target: &Target, why: &Why| {
            findings
                .iter()
                .any(|told| told.target == *target && (told.why == *why || told.why.reason == Reason::Draining))
        };
        for problem in plan.problems.iter().filter(|problem| matches!(problem.target, Target::Node(_))) {
            if !is_told(&findings, &problem.target, &problem.why) {
                findings.push(self.of_problem(problem));
            }
        }
        // A cordon is a person's decision, and only worth a word while pods lack room.
        let pods_lack_room =
            plan.pods.iter().any(|pods| matches!(pods.why.reason, Reason::NoGroupFits | Reason::PendingPods));
        let ready =
            plan.nodes.iter().filter(|it| pods_lack_room && it.group.is_some() && it.standing == NodeReadiness::Ready);
        let idle = ready.filter_map(|finding| node(&finding.name)).filter(|node| node.cordoned);
        for node in idle.filter(|node| node.removal().is_none() && !node.has_taint(DELETION_TAINT)) {
            let why = Why::new(Reason::Cordoned, "it is ready but cordoned, not by autoscale, while pods lack room");
            findings.push(self.finding(Severity::Note, Target::Node(node.name.clone()), why));
        }
        findings
    }

    fn examine_marks(&self, node: &Node, action: &MarkAction, thawed: &Thawed) -> Finding {
        let target = Target::Node(node.name.clone());
        if let Some(since) = self.foreign_drain(node) {
            let message = format!("Cluster Autoscaler tainted it at {since} and may still be draining it");
            return Finding::new(Severity::Note, target, Why::new(Reason::Draining, message));
        }
        let why = match node.removal().filter(|_| thawed.abandoned.contains(&node.name)) {
            Some(removal) => Why::new(
                Reason::LeftoverMark,
                format!("its drain began at {}, and no pass is running to finish it", removal.since),
            ),
            None => action.why.clone(),
        };
        let repair = match (node.has_taint(DELETION_TAINT), node.removal().is_some_and(|removal| removal.cordoned)) {
            (true, true) => "lift its deletion taint and its cordon",
            (true, false) => "lift its deletion taint",
            (false, true) => "lift its cordon",
            (false, false) => "clear its state",
        };
        let step = Step::Node(MarkAction { marks: Marks::default(), why: why.clone(), ..action.clone() });
        Finding::new(Severity::Warning, target, why).repaired_by(repair, step)
    }

    /// When a live Cluster Autoscaler tainted the node, unless its drain must be over by now.
    fn foreign_drain(&self, node: &Node) -> Option<Timestamp> {
        let may_be_foreign = self.installation.may_have_rival() && node.removal().is_none();
        let taint = node.taints.iter().find(|taint| may_be_foreign && taint.key == DELETION_TAINT)?;
        let since = Timestamp::from_unix(taint.value.parse().ok()?);
        let grace = Span::seconds(self.settings.max_graceful_termination_sec.into());
        (since <= self.now + CLOCK_SLACK && self.now < since + grace + self.settings.max_pod_eviction_time)
            .then_some(since)
    }
}
