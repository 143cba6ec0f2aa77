//! Tells the planner to give up on what a pass would go on waiting for.

use std::collections::BTreeSet;

use super::{Diagnoser, Scope};
use crate::model::{Backoff, Cause, NodeGroup, PendingPodCause, Reason, Span, Timestamp, Why};
use crate::plan::{ForeignScaleUp, GroupOverrides, Lift, Overrides, Plan, Trace, plan_with};

/// The plan from which the repairs are taken, and the overrides that it was made under.
pub(super) struct RepairPlan {
    pub plan: Plan,
    pub overrides: Overrides,
    /// The nodes whose drain is for the passes to finish, whatever this plan makes of it.
    pub running_drains: BTreeSet<String>,
}

impl Diagnoser<'_> {
    /// `usual` is what a pass would do. `named` are the groups of `--group`.
    pub(super) fn plan_repairs(&self, usual: &Plan, named: &[String], scope: &Scope) -> RepairPlan {
        let mut overrides = Overrides {
            spare_lost_machines: true,
            cancel_drains: !self.passes_run(),
            // Headroom and minimum sizes are the passes' business: no pod is stuck for want of
            // them.
            scale_up_only_for_pods: true,
            ..Overrides::default()
        };
        for group in &self.snapshot.inventory.groups {
            let mut own = GroupOverrides {
                foreign_scale_up: self.foreign_scale_up(&group.id, usual),
                ..GroupOverrides::default()
            };
            if !named.is_empty() && !named.contains(&group.id) {
                own.scale_up_block =
                    Some(Why::new(Reason::Paused, "--group does not name the group"));
            } else if scope.gives_up_waiting {
                own.provision_time = Some(Span::ZERO);
            }
            overrides.groups.insert(group.id.clone(), own);
        }

        // Which backoffs keep pods waiting shows only in a plan that still has them.
        let mut plan = plan_with(self.snapshot, self.settings, &overrides, &mut Trace::default());
        for group in &self.snapshot.inventory.groups {
            overrides.groups.entry(group.id.clone()).or_default().lift =
                self.lift(group, &plan, named.contains(&group.id));
        }
        if overrides.groups.values().any(|group| group.lift != Lift::default()) {
            plan = plan_with(self.snapshot, self.settings, &overrides, &mut Trace::default());
        }
        let is_abandoned = |name: &String| {
            overrides.cancel_drains
                && self
                    .snapshot
                    .nodes
                    .iter()
                    .any(|node| node.name == *name && node.has_reversible_drain())
        };
        let running_drains = usual
            .drains
            .iter()
            .map(|drain| &drain.node)
            .filter(|node| !is_abandoned(node))
            .cloned()
            .collect();
        RepairPlan { plan, overrides, running_drains }
    }

    fn foreign_scale_up(&self, group: &str, usual: &Plan) -> Option<ForeignScaleUp> {
        // Cluster Autoscaler may have asked only just now.
        if self.installation.upstream_is_unknown {
            return None;
        }
        let aliases = self.shell.hints(&self.snapshot.inventory, group).aliases;
        Some(ForeignScaleUp {
            announced: self.installation.foreign_scale_up(group, &aliases),
            oldest_pod: self.oldest_waiting_pod(group, usual),
        })
    }

    /// When the oldest of the pods that count on the group's upcoming nodes was created.
    fn oldest_waiting_pod(&self, group: &str, usual: &Plan) -> Option<Timestamp> {
        let waiting: BTreeSet<&String> = waiting_for(group, usual).collect();
        if waiting.is_empty() {
            return None;
        }
        let pods = self
            .snapshot
            .workloads
            .pods
            .iter()
            .filter(|pod| pod.node().is_none() && waiting.contains(&pod.id()));
        pods.map(|pod| pod.created).min()
    }

    /// A backoff keeps pods away from a group that fails, so it is lifted only where pods have no
    /// other group or a person names the group, and never while a new failure is being dealt with.
    fn lift(&self, group: &NodeGroup, plan: &Plan, is_named: bool) -> Lift {
        let has_new_failure =
            plan.groups.iter().any(|finding| finding.name == group.id && finding.nodes.overdue > 0);
        let Some(state) = group.state.valid() else { return Lift::default() };
        let is_foreign = self.snapshot.levers.ownership.hold(&group.id).is_some();
        if group.hold.is_some() || is_foreign || has_new_failure {
            return Lift::default();
        }
        let answers = || {
            plan.pods
                .iter()
                .flat_map(|pods| &pods.groups)
                .filter(|verdict| verdict.group == group.id)
        };
        let is_due = |reason| is_named || answers().any(|verdict| verdict.why.reason == reason);
        let is_running =
            |backoff: Option<&Backoff>| backoff.is_some_and(|backoff| self.now < backoff.until());
        let is_remembered_taint = |why: &Why| {
            matches!(why.cause(), Cause::PendingPod(PendingPodCause::RememberedTaint { .. }))
        };
        Lift {
            scale_up_backoff: is_running(state.provisioning.backoff()) && is_due(Reason::Backoff),
            scale_down_backoff: is_running(state.deletion.backoff()) && is_named,
            template_mismatch: state
                .anti_flapping
                .mismatch()
                .is_some_and(|mismatch| self.now < mismatch.until())
                && is_due(Reason::NewNodeRefused),
            remembered_taints: is_named
                && answers().any(|verdict| is_remembered_taint(&verdict.why)),
        }
    }
}

/// The pending pods that count on upcoming nodes of this group.
pub(super) fn waiting_for<'p>(group: &'p str, plan: &'p Plan) -> impl Iterator<Item = &'p String> {
    let awaits_it = move |why: &Why| matches!(why.cause(), Cause::PendingPod(cause) if cause.awaited_group().is_some_and(|id| id == group));
    plan.pods.iter().filter(move |pods| awaits_it(&pods.why)).flat_map(|pods| &pods.pods)
}
