//! What people have switched off or asked for. `unstick` names it, and undoes none of it.

use super::{Diagnoser, Finding, Severity};
use crate::diagnose::explain::Advice;
use crate::model::{
    LeverCause, LeverKind, Reason, ReplaceReason, SCALE_DOWN_DISABLED, Target, Why, counted, listed,
};
use crate::plan::{MoveStage, Plan};

impl Diagnoser<'_> {
    pub(super) fn examine_levers(&self, plan: &Plan) -> Vec<Finding> {
        let mut findings = Vec::new();
        for lever in self.snapshot.levers.in_force(self.now) {
            if let LeverKind::Pause { group, .. } = &lever.kind {
                let found = plan.groups.iter().find(|it| lever.is_about_group(&it.name));
                let id = group.as_ref().map(|name| found.map_or(name, |it| &it.name));
                let target = id.cloned().map_or(Target::Cluster, Target::Group);
                findings.push(self.finding(
                    Severity::Warning,
                    target,
                    LeverCause::Set(lever.clone()).into(),
                ));
            }
        }
        for group in &plan.groups {
            let target = Target::Group(group.name.clone());
            findings.extend(
                group
                    .minimum_cut_short
                    .clone()
                    .map(|why| self.finding(Severity::Warning, target, why)),
            );
        }
        let requested = plan.moves.iter().filter(|it| it.kind == ReplaceReason::Requested);
        for it in requested.filter(|it| matches!(it.stage, MoveStage::Blocked | MoveStage::Held)) {
            let advice = self.finding(Severity::Warning, it.target(), it.why.clone()).advice;
            let why = LeverCause::RemovalHeldUp { obstacle: it.why.clone() }.into();
            let node = Target::Node(it.nodes.first().cloned().unwrap_or_default());
            findings.push(Finding::new(Severity::Warning, node, why).advised(advice));
        }
        findings
    }

    fn shadow_finding(&self) -> Finding {
        let finding = |severity, message: &str| {
            Finding::new(severity, Target::Cluster, Why::new(Reason::SwitchedOff, message))
        };
        if self.installation.may_have_upstream() {
            return finding(
                Severity::Note,
                "passes change no node or group: the setting shadow is on",
            );
        }
        let message = "nothing is scaled: the setting shadow is on, and no Cluster Autoscaler holds its Lease";
        let remedy = "set shadow to false in the settings, or start Cluster Autoscaler";
        finding(Severity::Critical, message).advised(Advice::new(remedy, None))
    }

    pub(super) fn examine_switches(&self) -> Vec<Finding> {
        let (settings, inventory) = (self.settings, &self.snapshot.inventory);
        let note = |target, message: String| {
            Finding::new(Severity::Note, target, Why::new(Reason::SwitchedOff, message))
        };
        let mut findings = Vec::new();
        if let Some(source) = &self.installation.dry_run_set_by {
            findings.push(note(
                Target::Cluster,
                format!("passes write nothing: {source} sets dry-run"),
            ));
        }
        findings.extend(settings.shadow.then(|| self.shadow_finding()));
        let flags = [
            (!settings.scale_down_enabled, "no node is removed: --scale-down-enabled is false"),
            (
                settings.max_scale_down_parallelism == 0,
                "no node is removed: --max-scale-down-parallelism is 0",
            ),
            (
                settings.max_drain_parallelism == 0,
                "only empty nodes are removed: --max-drain-parallelism is 0",
            ),
        ];
        findings.extend(
            flags
                .into_iter()
                .filter(|(is_off, _)| *is_off)
                .map(|(_, text)| note(Target::Cluster, text.into())),
        );

        let keeping =
            inventory.groups.iter().filter(|group| !settings.for_group(group).removes_unready);
        let keeping: Vec<&str> = keeping.map(|group| group.id.as_str()).collect();
        if !keeping.is_empty() {
            let groups = if keeping.len() == inventory.groups.len() {
                "all groups".into()
            } else {
                listed(keeping)
            };
            findings.push(note(
                Target::Cluster,
                format!("unready nodes are kept in {groups}: scale-down-unready-enabled is false"),
            ));
        }
        for id in &inventory.switched_off {
            findings.push(note(
                Target::Group(id.clone()),
                "the group is not scaled: its maximum is 0".into(),
            ));
        }
        for group in inventory.groups.iter().filter(|group| group.max == 0) {
            findings.push(note(
                Target::Group(group.id.clone()),
                "the group gets no node: its maximum is 0".into(),
            ));
        }

        let protected = self.snapshot.nodes.iter().filter(|node| node.scale_down_disabled);
        let protected: Vec<&str> = protected.map(|node| node.name.as_str()).collect();
        if !protected.is_empty() {
            let nodes = counted(protected.len(), "node");
            findings.push(note(
                Target::Cluster,
                format!("{SCALE_DOWN_DISABLED} keeps {nodes}: {}", listed(protected)),
            ));
        }
        findings
    }
}
