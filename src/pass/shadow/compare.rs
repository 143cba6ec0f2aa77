//! Compares what has happened to the groups since the last pass with what our plans say.

use std::collections::BTreeMap;
use std::slice;

use super::memory::{Memory, Wanted};
use crate::model::{Change, DELETION_TAINT, NodeGroup, Snapshot, Span, Target, counted, listed};
use crate::plan::{GroupAction, Plan};
use crate::publish::history::{Draft, PodOwners};
use crate::report::history::{Entry, EntryKind};
use crate::report::shadow::DifferenceKind;
use crate::report::{Action, ActionKind};

/// Cluster Autoscaler scales up one group in each scan, and waits 30 s for pods with a GPU.
const FAIR_TIME_UP: Span = Span::minutes(2);
/// The two timers began at different moments, and it drains one node at a time.
const FAIR_TIME_DOWN: Span = Span::minutes(5);

/// Returns the next memory, and the differences. `instead` is the plan for the cluster without the
/// latest scale-ups.
pub(super) fn compare(
    earlier: &Memory,
    snapshot: &Snapshot,
    plan: &Plan,
    instead: Option<&Plan>,
) -> (Memory, Vec<Draft>) {
    let next = Memory { score: earlier.score.clone(), ..Memory::of_plan(snapshot, plan) };
    let owners = PodOwners::new(&snapshot.workloads);
    let mut comparer = Comparer { earlier, snapshot, plan, owners, next, drafts: Vec::new() };
    if let Some(instead) = instead {
        comparer.judge_scale_ups(instead);
    }
    comparer.judge_removals();
    comparer.time_our_actions();
    (comparer.next, comparer.drafts)
}

struct Comparer<'a> {
    earlier: &'a Memory,
    snapshot: &'a Snapshot,
    plan: &'a Plan,
    owners: PodOwners<'a>,
    next: Memory,
    drafts: Vec<Draft>,
}

impl Comparer<'_> {
    fn judge_scale_ups(&mut self, instead: &Plan) {
        // Those that the other's scale-ups have made needless, at least in part.
        let displaced: Vec<&GroupAction> = (instead.group_actions.iter())
            .filter(|it| {
                added(it) > self.change_of(&it.group).max(0) + added_to(self.plan, &it.group)
            })
            .collect();
        for group in &self.snapshot.inventory.groups {
            let (theirs, ours) = (self.earlier.change_of(group), added_to(instead, &group.id));
            if theirs <= 0 {
                continue;
            }
            let own =
                instead.group_actions.iter().filter(|it| it.group == group.id && added(it) > 0);
            let elsewhere: Vec<&GroupAction> =
                displaced.iter().copied().filter(|it| it.group != group.id).collect();
            let (kind, actions) = if theirs > ours && !elsewhere.is_empty() {
                (DifferenceKind::OtherGroup, own.chain(elsewhere).collect())
            } else if ours == 0 {
                (DifferenceKind::OnlyOther, Vec::new())
            } else if theirs > ours {
                (DifferenceKind::OtherSize, own.collect())
            } else {
                // If it has added too few, the rest is in our plan and gets its fair time.
                self.next.score.agree();
                continue;
            };
            let message = format!(
                "the group grew from {} to {}; autoscale would {}",
                i64::from(group.target_size) - theirs,
                group.target_size,
                describe_alternative(group, &actions, instead)
            );
            let workloads: Vec<String> =
                actions.iter().flat_map(|it| self.owners.of_all(&it.pods)).collect();
            let entry = self.entry(kind, &message).in_group(group.id.as_str());
            self.next.score.differ(kind);
            self.drafts.push(entry.for_workloads(workloads).into());
        }
    }

    /// A node counts as removed by the other if it has the deletion taint, or has gone from a group
    /// that shrank. One that went otherwise was lost or rolled.
    fn judge_removals(&mut self) {
        let nodes: BTreeMap<&str, _> =
            self.snapshot.nodes.iter().map(|node| (node.name.as_str(), node)).collect();
        let mut kept: BTreeMap<(&str, &str), Vec<String>> = BTreeMap::new();
        for (name, seen) in &self.earlier.nodes {
            let is_tainted =
                nodes.get(name.as_str()).is_some_and(|it| it.has_taint(DELETION_TAINT));
            let has_left = !self.next.nodes.contains_key(name) && self.change_of(&seen.group) < 0;
            match &seen.kept_for {
                _ if !is_tainted && !has_left => {}
                Some(reason) => kept.entry((&seen.group, reason)).or_default().push(name.clone()),
                None => self.next.score.agree(),
            }
        }
        for ((group, reason), names) in kept {
            names.iter().for_each(|_| self.next.score.differ(DifferenceKind::OnlyOther));
            let message = format!(
                "the other autoscaler is removing or has removed {}, which autoscale would have kept ({reason})",
                listed(&names)
            );
            let entry = self.entry(DifferenceKind::OnlyOther, &message);
            self.drafts.push(entry.in_group(group).on_nodes(&names).into());
        }
    }

    /// An action that stays in our plan is one that the other does not take.
    fn time_our_actions(&mut self) {
        let now = self.snapshot.now;
        for action in Action::all_of(self.plan) {
            let (before, after) = (action.before, action.after);
            let (fair_time, deed) = match action.kind {
                ActionKind::ScaleUp => {
                    (FAIR_TIME_UP, format!("scaled up from {before} to {after}"))
                }
                ActionKind::DrainNode => (FAIR_TIME_DOWN, format!("removed {}", action.target)),
                ActionKind::BeginMove => (FAIR_TIME_DOWN, "begun a move".into()),
                _ if action.is_undo() => (FAIR_TIME_DOWN, "taken back machines".into()),
                _ => continue,
            };
            let key = format!("{} {}", action.kind, action.target);
            let is_at_work = matches!(&action.target, Target::Group(id) if self.change_of(id) != 0);
            let known = self.earlier.wanted.get(&key).filter(|it| !is_at_work && it.since <= now);
            let since = known.map_or(now, |known| known.since);
            let is_overdue = now - since >= fair_time;
            self.next.wanted.insert(key.clone(), Wanted { since, is_overdue });
            if !is_overdue {
                continue;
            }
            if !known.is_some_and(|known| known.is_overdue) {
                self.next.score.differ(DifferenceKind::OnlyAutoscale);
            }
            let message = format!(
                "autoscale would have {deed} at {since}, and the other autoscaler has not: {}",
                action.why.message()
            );
            let nodes = match &action.target {
                Target::Node(name) => slice::from_ref(name),
                _ => &action.nodes,
            };
            let entry = (self.entry(DifferenceKind::OnlyAutoscale, &message))
                .in_group(action.group.as_deref())
                .on_nodes(nodes)
                .for_workloads(self.owners.of_all(&action.pods));
            self.drafts.push(Draft { entry, condition: Some(key) });
        }
    }

    fn change_of(&self, id: &str) -> i64 {
        let group = self.snapshot.inventory.groups.iter().find(|group| group.id == id);
        group.map_or(0, |group| self.earlier.change_of(group))
    }

    fn entry(&self, kind: DifferenceKind, message: &str) -> Entry {
        Entry::new(self.snapshot.now, EntryKind::Difference, kind, message)
    }
}

fn added(action: &GroupAction) -> i64 {
    match action.change {
        Change::Increase { to } => i64::from(to) - i64::from(action.size),
        _ => 0,
    }
}

fn added_to(plan: &Plan, group: &str) -> i64 {
    plan.group_actions.iter().filter(|action| action.group == group).map(added).sum()
}

/// Completes "autoscale would".
fn describe_alternative(group: &NodeGroup, actions: &[&GroupAction], instead: &Plan) -> String {
    if !actions.is_empty() {
        let each =
            actions.iter().map(|it| format!("{} to {}", counted(added(it), "node"), it.group));
        return format!("have added {}", listed(each));
    }
    let finding = instead.groups.iter().find(|finding| finding.name == group.id);
    let block = finding.and_then(|finding| finding.scale_up_blocked.as_ref());
    let mut verdicts = instead.pods.iter().flat_map(|finding| &finding.groups);
    let verdict = verdicts.find(|verdict| verdict.group == group.id).map(|verdict| &verdict.why);
    match block.or(verdict).or(instead.pods.first().map(|finding| &finding.why)) {
        Some(why) => format!("not have scaled it up: {}", why.message()),
        None => "not have scaled it up: no pod needed a new node".into(),
    }
}
