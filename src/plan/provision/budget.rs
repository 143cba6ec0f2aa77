//! `--planning-budget`: when there are too many pending pods to plan, plans the most important.

use std::collections::BTreeMap;
use std::ops::Range;

use super::pending::{self, PendingOutcome};
use super::takers::PodsByConstraints;
use super::unserved::Unserved;
use super::{PlannedGroups, existing};
use crate::model::{BudgetCause, Pod, Span, Target, Why};
use crate::plan::demand::PodEquivalenceGroup;
use crate::plan::state::ClusterState;
use crate::scheduling::{ClusterSnapshot, Steps};

/// The scheduler tries every unschedulable pod at least this often.
const SCHEDULER_RETRY: Span = Span::minutes(5);

/// An attempt that runs out of steps is thrown away, since a pod that was not tried on every node
/// may need no new one. The next has a quarter of the pods and half the steps.
pub(super) fn serve_within_budget<'a>(
    state: &'a ClusterState<'a>,
    all: &[PodEquivalenceGroup<'a>],
    groups: &mut PlannedGroups<'a>,
    cluster: &mut ClusterSnapshot<'a>,
) -> PendingOutcome<'a> {
    let start = cluster.checkpoint();
    let mut steps = state.planning_budget();
    if let Some((outcome, planned)) = attempt(state, all, steps, groups, cluster) {
        *groups = planned;
        return outcome;
    }
    cluster.roll_back(start);
    let has_taker = find_takers(state, all, groups, cluster);
    let mut order: Vec<usize> = (0..all.len()).collect();
    order.sort_by_key(|pod_group| !has_taker[*pod_group]);
    let with_taker = order.iter().filter(|pod_group| has_taker[**pod_group]);
    let servable: usize = with_taker.map(|pod_group| all[*pod_group].pods.len()).sum();

    let total = count_pods(all);
    let (mut first, mut count) = (0, total.div_ceil(4));
    if servable > 0 {
        count = count.min(servable);
    }
    let mut has_served_any = false;
    steps /= 2;
    loop {
        cluster.roll_back(start);
        let (pods, deferred) = split(all, &order, first..first + count);
        let Some((outcome, planned)) = attempt(state, &pods, steps, groups, cluster) else {
            count = count_pods(&pods).div_ceil(4);
            steps /= 2;
            continue;
        };
        has_served_any |= !outcome.served.is_empty();
        // Pods that never get a node must not keep the rest from being planned.
        if first == 0 && count < total && !outcome.gains_nodes() {
            first = state.take_turns(count..total);
            continue;
        }
        *groups = planned;
        return with_deferred(state, outcome, deferred, has_served_any);
    }
}

fn attempt<'a>(
    state: &'a ClusterState<'a>,
    pods: &[PodEquivalenceGroup<'a>],
    steps: u64,
    groups: &PlannedGroups<'a>,
    cluster: &mut ClusterSnapshot<'a>,
) -> Option<(PendingOutcome<'a>, PlannedGroups<'a>)> {
    // One pod is always planned, so that every pass makes progress.
    cluster.steps.allow(if count_pods(pods) > 1 { steps } else { Steps::UNLIMITED });
    let mut planned = groups.clone();
    let outcome = pending::serve(state, pods, &mut planned, cluster)?;
    Some((outcome, planned))
}

/// Pods that have long been unschedulable, where the plan found no node for those before them, hold
/// nothing back: they may stay for good.
fn with_deferred<'a>(
    state: &ClusterState,
    mut outcome: PendingOutcome<'a>,
    deferred: Vec<&'a Pod>,
    has_served_any: bool,
) -> PendingOutcome<'a> {
    let has_new_pod = deferred.iter().any(|pod| state.now - pod.created < SCHEDULER_RETRY);
    outcome.deferred_pods_need_room = has_served_any || has_new_pod;
    let budget = state.settings.planning_budget;
    let why = Why::from(BudgetCause::PodsLeft { pods: deferred.len(), budget });
    outcome.problems.push(why.about(Target::Cluster));
    outcome.unserved.push(Unserved::waiting(deferred, BudgetCause::Pod.into()));
    outcome
}

/// By pod group: whether a new or upcoming node could take it, or one that is being drained.
fn find_takers<'a>(
    state: &'a ClusterState<'a>,
    pods: &[PodEquivalenceGroup<'a>],
    groups: &PlannedGroups,
    cluster: &mut ClusterSnapshot<'a>,
) -> Vec<bool> {
    let by_constraints = PodsByConstraints::new(pods);
    let mut has_taker = existing::fit_draining_nodes(state, pods, cluster);
    for (g, template) in state.templates.iter_enumerated() {
        if let Ok(template) = template
            && (groups.upcoming(g) > 0 || groups.obstacle(g).is_none())
        {
            let takes = by_constraints.could_ever_take(template, cluster);
            for (has_taker, takes) in has_taker.iter_mut().zip(takes) {
                *has_taker |= takes;
            }
        }
    }
    has_taker
}

/// Numbers the pods of the pod groups in `order`. Returns those in `range`, by falling priority, and
/// all the others.
fn split<'a>(
    all: &[PodEquivalenceGroup<'a>],
    order: &[usize],
    range: Range<usize>,
) -> (Vec<PodEquivalenceGroup<'a>>, Vec<&'a Pod>) {
    let (mut chosen, mut others, mut number) = (BTreeMap::new(), Vec::new(), 0);
    for &position in order {
        let mut pods = Vec::new();
        for &pod in &all[position].pods {
            if range.contains(&number) {
                pods.push(pod);
            } else {
                others.push(pod);
            }
            number += 1;
        }
        if !pods.is_empty() {
            chosen.insert(position, PodEquivalenceGroup { pods, ..all[position] });
        }
    }
    (chosen.into_values().collect(), others)
}

fn count_pods(pods: &[PodEquivalenceGroup]) -> usize {
    pods.iter().map(|pod_group| pod_group.pods.len()).sum()
}
