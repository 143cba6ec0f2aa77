//! `--planning-budget`: when there are too many pending pods to plan, plans the most important.

use super::PlannedGroups;
use super::pending::{self, PendingOutcome};
use super::takers::PodsByConstraints;
use super::unserved::Unserved;
use crate::model::{BudgetCause, Pod, Target, Why};
use crate::plan::demand::PodEquivalenceGroup;
use crate::plan::state::ClusterState;
use crate::scheduling::{ClusterSnapshot, Steps};

/// An attempt that runs out of steps is thrown away, since a pod that was not tried on every node
/// may need no new one. The next has a quarter of the pods and half the steps.
pub(super) fn serve_within_budget<'a>(
    state: &'a ClusterState<'a>,
    all: &[PodEquivalenceGroup<'a>],
    groups: &mut PlannedGroups<'a>,
    cluster: &mut ClusterSnapshot<'a>,
) -> PendingOutcome<'a> {
    let start = cluster.checkpoint();
    let (mut pods, mut deferred) = (all.to_vec(), Vec::new());
    let mut steps = state.planning_budget();
    loop {
        let count: usize = pods.iter().map(|pod_group| pod_group.pods.len()).sum();
        // One pod is always planned, so that every pass makes progress.
        cluster.steps.allow(if count > 1 { steps } else { Steps::UNLIMITED });
        let mut planned = groups.clone();
        if let Some(mut outcome) = pending::serve(state, &pods, &mut planned, cluster) {
            *groups = planned;
            if !deferred.is_empty() {
                let budget = state.settings.planning_budget;
                let why = Why::from(BudgetCause::PodsLeft { pods: deferred.len(), budget });
                outcome.problems.push(why.about(Target::Cluster));
                outcome.unserved.push(Unserved::waiting(deferred, BudgetCause::Pod.into()));
                outcome.has_deferred_pods = true;
            }
            return outcome;
        }
        cluster.roll_back(start);
        deferred.splice(0..0, keep_first(&mut pods, count.div_ceil(4), state, groups, cluster));
        steps /= 2;
    }
}

/// Keeps so many pods, by falling priority, and returns the others. Pods that no group could take
/// are not kept, or they would hold back the rest for good.
fn keep_first<'a>(
    pods: &mut Vec<PodEquivalenceGroup<'a>>,
    mut count: usize,
    state: &'a ClusterState<'a>,
    groups: &PlannedGroups,
    cluster: &mut ClusterSnapshot<'a>,
) -> Vec<&'a Pod> {
    let by_constraints = PodsByConstraints::new(pods);
    let mut has_taker = vec![false; pods.len()];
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
    let mut others = Vec::new();
    for (pod_group, has_taker) in pods.iter_mut().zip(has_taker) {
        let kept = if has_taker { count.min(pod_group.pods.len()) } else { 0 };
        count -= kept;
        others.extend(pod_group.pods.drain(kept..));
    }
    pods.retain(|pod_group| !pod_group.pods.is_empty());
    others
}
