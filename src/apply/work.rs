//! Splits a plan into each group's share, and puts the results back in the plan's order.

use std::collections::BTreeMap;

use super::{Applied, Outcome, PlannedAction, is_scale_up};
use crate::model::{NodeGroup, Snapshot};
use crate::plan::{Drain, GroupAction, MarkAction, NodeRemoval, Plan};

#[derive(Default)]
pub(super) struct GroupWork<'a> {
    /// Absent for the nodes that belong to none.
    pub group: Option<&'a NodeGroup>,
    pub changes: Vec<&'a GroupAction>,
    pub marks: Vec<&'a MarkAction>,
    pub drains: Vec<&'a Drain>,
    pub removal: Option<&'a NodeRemoval>,
}

impl GroupWork<'_> {
    pub fn skip_all(&self, why: &str) -> Vec<Applied> {
        let changes = self.changes.iter().map(|action| PlannedAction::of_group(action));
        let marks = self.marks.iter().map(|&action| PlannedAction::Mark(action.clone()));
        let skipped = changes.chain(marks).map(|action| action.with(Outcome::Skipped(why.into())));
        skipped.chain(self.skip_removals(why)).collect()
    }

    pub fn skip_removals(&self, why: &str) -> Vec<Applied> {
        let drains = self.drains.iter().map(|&drain| PlannedAction::Drain(drain.clone()));
        let removal = self.removal.map(|removal| PlannedAction::Removal(Box::new(removal.clone())));
        drains.chain(removal).map(|action| action.with(Outcome::Skipped(why.into()))).collect()
    }
}

/// Splits the plan by group. Groups that scale up come first.
pub(super) fn by_group<'a>(plan: &'a Plan, snapshot: &'a Snapshot) -> Vec<GroupWork<'a>> {
    let mut shares: BTreeMap<Option<&str>, GroupWork> = BTreeMap::new();
    for action in &plan.group_actions {
        shares.entry(Some(&action.group)).or_default().changes.push(action);
    }
    let mut group_of_node: BTreeMap<&str, &str> = BTreeMap::new();
    for group in &snapshot.inventory.groups {
        group_of_node.extend(
            group.instances.iter().filter_map(|it| Some((it.node.as_deref()?, group.id.as_str()))),
        );
    }
    for action in &plan.mark_actions {
        shares
            .entry(group_of_node.get(action.node.as_str()).copied())
            .or_default()
            .marks
            .push(action);
    }
    for drain in &plan.drains {
        shares.entry(Some(&drain.group)).or_default().drains.push(drain);
    }
    for removal in &plan.removals {
        shares.entry(Some(&removal.group)).or_default().removal = Some(removal);
    }
    for group in &snapshot.inventory.groups {
        if let Some(work) = shares.get_mut(&Some(group.id.as_str())) {
            work.group = Some(group);
        }
    }
    let mut shares: Vec<GroupWork> = shares.into_values().collect();
    shares.sort_by_key(|work| !work.changes.iter().any(|action| is_scale_up(action)));
    shares
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Change,
    Mark,
    Drain,
    Removal,
}

pub(super) fn in_order_of(plan: &Plan, mut done: Vec<Applied>) -> Vec<Applied> {
    let changes = plan.group_actions.iter().map(|action| (Step::Change, action.group.as_str()));
    let marks = plan.mark_actions.iter().map(|action| (Step::Mark, action.node.as_str()));
    let drains = plan.drains.iter().map(|drain| (Step::Drain, drain.node.as_str()));
    let removals = plan.removals.iter().map(|removal| (Step::Removal, removal.group.as_str()));
    let positions: BTreeMap<(Step, &str), usize> =
        changes.chain(marks).chain(drains).chain(removals).zip(0..).collect();
    done.sort_by_cached_key(|applied| {
        let key = match &applied.action {
            PlannedAction::Group(action) => (Step::Change, action.group.as_str()),
            PlannedAction::Mark(action) => (Step::Mark, action.node.as_str()),
            PlannedAction::Drain(drain) => (Step::Drain, drain.node.as_str()),
            PlannedAction::Removal(removal) => (Step::Removal, removal.group.as_str()),
            PlannedAction::Restore(_) | PlannedAction::Status(_) => return Some(usize::MAX),
        };
        positions.get(&key).copied()
    });
    done
}
