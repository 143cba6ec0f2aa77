//! Each group's answer to a pod that has no node.

use super::{PlannedGroups, template_mismatch};
use crate::model::{PendingPodCause, Pod, Reason, Why};
use crate::plan::GroupVerdict;
use crate::plan::state::{ByGroup, ClusterState, GroupId, NextState, NodeTemplate};
use crate::scheduling::{ClusterSnapshot, FilterFailure};

pub(super) struct Verdicts<'r, 'a> {
    pub state: &'a ClusterState<'a>,
    pub groups: &'r PlannedGroups<'a>,
    pub stored: &'r ByGroup<NextState>,
}

/// An answer without its words.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Outline {
    pub reason: Reason,
    /// The group's new node would not take the pod, even if the group could add one.
    pub is_misfit: bool,
}

impl<'a> Verdicts<'_, 'a> {
    pub fn of_all_groups(
        &self,
        pod: &'a Pod,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Vec<(GroupId, Why)> {
        self.state.groups.keys().map(|g| (g, self.of_group(g, pod, cluster))).collect()
    }

    pub fn of_group(&self, g: GroupId, pod: &'a Pod, cluster: &mut ClusterSnapshot<'a>) -> Why {
        let template = match &self.state.templates[g] {
            Ok(template) => template,
            Err(why) => return why.clone(),
        };
        match template.check(pod, cluster).err().unwrap_or_default().first() {
            Some(failure @ FilterFailure::Taint(taint)) if is_remembered(failure, template) => {
                PendingPodCause::RememberedTaint { taint: taint.to_string() }.into()
            }
            Some(failure) => failure.why(),
            None => self.mismatch(g, pod).unwrap_or_else(|| self.obstacle(g)),
        }
    }

    /// By pod. This makes no sentence, and only one node for each group and zone.
    pub fn outlines(
        &self,
        pods: &[&'a Pod],
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Vec<ByGroup<Outline>> {
        let mut outlines = vec![ByGroup::new(); pods.len()];
        for (g, template) in self.state.templates.iter_enumerated() {
            let (failures, obstacle) = match template {
                Ok(template) => (failures(template, pods, cluster), self.obstacle(g)),
                Err(why) => (vec![Some(Outline::of_obstacle(why)); pods.len()], why.clone()),
            };
            for ((outlines, pod), failure) in outlines.iter_mut().zip(pods).zip(failures) {
                outlines.push(failure.unwrap_or_else(|| {
                    Outline::of_obstacle(self.mismatch(g, pod).as_ref().unwrap_or(&obstacle))
                }));
            }
        }
        outlines
    }

    fn mismatch(&self, g: GroupId, pod: &Pod) -> Option<Why> {
        template_mismatch::wait(&self.stored[g], pod, self.state.now)
    }

    fn obstacle(&self, g: GroupId) -> Why {
        self.groups.obstacle(g).unwrap_or_else(|| PendingPodCause::Fits.into())
    }
}

impl Outline {
    fn of_obstacle(why: &Why) -> Self {
        Self { reason: why.reason, is_misfit: false }
    }
}

/// Each group's answer to this pod, were it the only demand.
pub(super) fn for_lone_pod<'a>(
    state: &'a ClusterState<'a>,
    pod: &'a Pod,
    cluster: &mut ClusterSnapshot<'a>,
) -> Vec<GroupVerdict> {
    let mut groups = PlannedGroups::new(state);
    groups.scale_up_to_minimums(&[]);
    let stored = state.groups.iter().map(|group| group.stored.clone()).collect();
    let verdicts = Verdicts { state, groups: &groups, stored: &stored };
    name_groups(state, verdicts.of_all_groups(pod, cluster))
}

/// Also adds the groups that could not be read.
pub(super) fn name_groups(state: &ClusterState, answers: Vec<(GroupId, Why)>) -> Vec<GroupVerdict> {
    let read = answers
        .into_iter()
        .map(|(g, why)| GroupVerdict { group: state.groups[g].id().to_owned(), why });
    let unreadable = state.snapshot.inventory.unreadable.iter();
    read.chain(unreadable.map(|problem| GroupVerdict {
        group: problem.target.to_string(),
        why: problem.why.clone(),
    }))
    .collect()
}

/// By pod: the failure in the first zone, unless the pod fits in some zone.
fn failures<'a>(
    template: &'a NodeTemplate,
    pods: &[&'a Pod],
    cluster: &mut ClusterSnapshot<'a>,
) -> Vec<Option<Outline>> {
    let in_zone = |zone: Option<usize>| {
        let before = cluster.checkpoint();
        let slot = template.add_node(zone, cluster);
        let failure_of = |pod: &&'a Pod| {
            let failure = cluster.check(&cluster.pre_filter(pod), slot).err()?;
            Some(Outline {
                reason: failure.reason(),
                is_misfit: !is_remembered(&failure, template),
            })
        };
        let failures: Vec<Option<Outline>> = pods.iter().map(failure_of).collect();
        cluster.roll_back(before);
        failures
    };
    let in_both = |first: Vec<_>, next: Vec<Option<Outline>>| {
        first.into_iter().zip(next).map(|(first, next)| next.and(first)).collect()
    };
    template.zone_choices().into_iter().map(in_zone).reduce(in_both).unwrap_or_default()
}

fn is_remembered(failure: &FilterFailure, template: &NodeTemplate) -> bool {
    matches!(failure, FilterFailure::Taint(taint) if template.remembered_taints.contains(&taint.key))
}
