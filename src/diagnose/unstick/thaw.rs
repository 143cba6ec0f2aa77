//! Gives up, in a copy of the snapshot, on what a pass would go on waiting for, and plans on that.

use std::collections::BTreeSet;

use super::{Diagnoser, Scope};
use crate::model::{
    Change, DELETION_TAINT, Fact, GroupState, Joined, NodeGroup, Pod, Reason, Shortfall, Snapshot, Span, Stored,
    Timestamp, Why,
};
use crate::plan::{Plan, plan};
use crate::settings::Settings;

pub(super) struct Thawed {
    pub plan: Plan,
    /// Groups whose backoffs the plan has dropped, each with its state without them.
    pub lifted: Vec<(String, GroupState)>,
    /// Nodes whose drain no pass is carrying on.
    pub abandoned: BTreeSet<String>,
}

impl Diagnoser<'_> {
    pub(super) fn thaw(&self, usual: &Plan, named: &[String], scope: &Scope) -> Thawed {
        let mut snapshot = self.snapshot.clone();
        // Under this setting the planner keeps every machine that has ever had a Node.
        let settings = Settings { scale_down_unready_enabled: false, ..self.settings.clone() };
        let abandoned = self.call_off_abandoned_drains(&mut snapshot);
        for group in &mut snapshot.inventory.groups {
            if scope.gives_up_waiting && (named.is_empty() || named.contains(&group.id)) {
                group.options.max_node_provision_time = Some(Span::ZERO);
            }
            self.date_unrecorded_request(group, usual);
            if !named.is_empty() && !named.contains(&group.id) {
                group.growth_hold.get_or_insert_with(|| Why::new(Reason::Paused, "--group does not name it"));
            }
        }
        let first = plan(&snapshot, &settings);
        let groups = snapshot.inventory.groups.iter_mut();
        let lifted: Vec<_> = groups.filter_map(|group| self.lift_backoffs(group, &first, named)).collect();
        let mut plan = if lifted.is_empty() { first } else { plan(&snapshot, &settings) };

        // Which drains go on is for the real settings to say.
        let is_draining = |node: &String| usual.drains.iter().any(|drain| drain.node == *node);
        plan.mark_actions.retain(|action| abandoned.contains(&action.node) || !is_draining(&action.node));
        // Headroom and minimum sizes are the passes' business: no pod is stuck for want of them.
        for action in plan.group_actions.iter_mut().filter(|action| action.pods.is_empty()) {
            if matches!(action.change, Change::Grow { .. }) {
                action.change = Change::Remember;
            }
        }
        Thawed { plan, lifted, abandoned }
    }

    /// The planner returns a node to service once its deletion taint is gone.
    fn call_off_abandoned_drains(&self, snapshot: &mut Snapshot) -> BTreeSet<String> {
        let mut abandoned = BTreeSet::new();
        for node in snapshot.nodes.iter_mut().filter(|_| !self.passes_run()) {
            if node.has_reversible_drain() {
                node.taints.retain(|taint| taint.key != DELETION_TAINT);
                abandoned.insert(node.name.clone());
            }
        }
        abandoned
    }

    /// A pass times a scale-up that it did not make from when it first sees it. Here it is dated by
    /// the evidence, and counts as overdue unless something shows it to be recent.
    fn date_unrecorded_request(&self, group: &mut NodeGroup, usual: &Plan) {
        let limit = self.settings.for_group(group).provision_time;
        let is_old = |time: Timestamp| self.now - time >= limit;
        if self.installation.upstream_is_unknown {
            return;
        }
        let (announced, waited) = (self.installation.foreign_scale_up(&group.id), self.longest_wait(&group.id, usual));
        if let Some(open_since) = announced.or(waited).filter(|_| self.settings.scale_down_unready_enabled) {
            self.presume_never_joined(group, open_since);
        }
        let mut state = match &group.state {
            Stored::Valid(state) if state.scale_up.is_none() => state.clone(),
            Stored::Absent => GroupState::default(),
            _ => return,
        };
        let machines = group.live().filter_map(|instance| instance.created).max();
        let members = self.snapshot.nodes.iter().filter(|node| group.instance_of(&node.name).is_some());
        let signs = [announced, machines.or_else(|| members.map(|node| node.created).max()), waited];
        let is_seen_to_be_old = signs.iter().flatten().all(|time| is_old(*time)) && signs.iter().any(Option::is_some);
        if group.placeholders() > 0 && (is_seen_to_be_old || limit <= Span::ZERO) {
            let overdue = state.shortfall.is_some_and(|known| known.overdue);
            let since = Timestamp::from_unix(self.now.unix() - limit.as_seconds() - 1);
            if !overdue {
                state.shortfall = Some(Shortfall { count: group.placeholders(), since, overdue });
                group.state = Stored::Valid(state);
            }
        }
    }

    /// Where the provider does not say whether a machine has had a Node, one is taken for never joined
    /// only if it was made for a scale-up that is still open, well after every machine that has a Node.
    fn presume_never_joined(&self, group: &mut NodeGroup, open_since: Timestamp) {
        const ONE_BATCH: Span = Span::minutes(2);
        let mut everyone = self.snapshot.inventory.groups.iter().flat_map(NodeGroup::live);
        let nodes: BTreeSet<&str> = self.snapshot.nodes.iter().map(|node| node.name.as_str()).collect();
        let a_node_is_lost =
            self.snapshot.workloads.pods.iter().filter_map(Pod::node).any(|node| !nodes.contains(node));
        // With no machine matched at all, the nodes are more likely another cluster's.
        if a_node_is_lost || !everyone.any(|instance| instance.node.is_some()) {
            return;
        }
        let newest_joined = group.live().filter(|instance| instance.node.is_some()).filter_map(|it| it.created).max();
        let is_part_of_it = |created: Timestamp| {
            open_since - created < ONE_BATCH && newest_joined.is_none_or(|joined| created - joined > ONE_BATCH)
        };
        // One that a pass has begun to miss may have had a Node until then.
        let missed = group.state.valid().map(|state| state.missing.clone()).unwrap_or_default();
        for instance in group.instances.iter_mut().filter(|it| it.node.is_none() && it.joined == Joined::Unknown) {
            if instance.created.is_some_and(is_part_of_it) && !missed.contains_key(&instance.id) {
                instance.joined = Joined::Never;
            }
        }
    }

    /// When the oldest of the pods that count on the group's missing nodes was made.
    fn longest_wait(&self, group: &str, usual: &Plan) -> Option<Timestamp> {
        let waiting: BTreeSet<&String> = waiting_for(group, usual).collect();
        let pods =
            self.snapshot.workloads.pods.iter().filter(|pod| pod.node().is_none() && waiting.contains(&pod.id()));
        pods.map(|pod| pod.created).min()
    }

    /// A backoff keeps pods away from a group that fails, so it is lifted only where pods have no
    /// other group or a person names the group, and never while a new failure is being dealt with.
    fn lift_backoffs(&self, group: &mut NodeGroup, plan: &Plan, named: &[String]) -> Option<(String, GroupState)> {
        let Stored::Valid(state) = &mut group.state else { return None };
        let finding = plan.groups.iter().find(|finding| finding.name == group.id)?;
        let is_named = named.contains(&group.id);
        let verdicts = plan.pods.iter().flat_map(|pods| &pods.groups).filter(|verdict| verdict.group == group.id);
        let is_due = |reason| is_named || verdicts.clone().any(|verdict| verdict.why.reason == reason);
        if group.hold.is_some() || finding.nodes.overdue > 0 {
            return None;
        }
        let growth = state.backoff.take_if(|backoff| self.now < backoff.until() && is_due(Reason::Backoff));
        let removal = state.removal_backoff.take_if(|backoff| self.now < backoff.until() && is_named);
        // The record stays, or the same node would start it again.
        let letdown =
            state.letdown.as_mut().filter(|letdown| self.now < letdown.until() && is_due(Reason::NewNodeRefused));
        let letdown = letdown.map(|letdown| letdown.length = Span::ZERO);
        let mut forgets_taints = false;
        if let Some(node) = &mut state.last_node
            && is_named
            && verdicts.clone().any(|verdict| verdict.why.fact() == Some(&Fact::RememberedTaint))
        {
            node.taints.clear();
            forgets_taints = true;
        }
        (growth.or(removal).is_some() || letdown.is_some() || forgets_taints).then(|| (group.id.clone(), state.clone()))
    }
}

/// The pending pods that count on nodes of this group that are on their way.
pub(super) fn waiting_for<'p>(group: &'p str, plan: &'p Plan) -> impl Iterator<Item = &'p String> {
    let awaits_it = move |why: &Why| matches!(why.fact(), Some(Fact::AwaitsGroup(id)) if id == group);
    plan.pods.iter().filter(move |pods| awaits_it(&pods.why)).flat_map(|pods| &pods.pods)
}
