//! Says what became of each pending pod.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::increases::Trigger;
use super::{Placements, PlannedGroups, template_mismatch};
use crate::model::{PendingPodCause, Pod, Reason, UpcomingDelay, Why};
use crate::plan::demand::PodEquivalenceGroup;
use crate::plan::state::{ByGroup, ClusterState, GroupId, GroupStatus, NextState, NodeId};
use crate::plan::{GroupVerdict, PodFinding};
use crate::scheduling::{ClusterSnapshot, FilterFailure, Slot};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NodeSource {
    Existing,
    Upcoming(GroupId),
    New(GroupId),
    LaterPass(GroupId),
}

/// The pods that have a node, and what follows from that.
#[derive(Default)]
pub(super) struct Served<'a> {
    pub findings: Vec<PodFinding>,
    pub triggers: Vec<(GroupId, Trigger)>,
    pub expected_pods: FxHashMap<NodeId, &'a Pod>,
    pub awaited_groups: FxHashSet<GroupId>,
}

/// Pods that have no node, for one and the same reason.
pub(super) struct Unserved {
    pub pods: Vec<String>,
    pub why: Why,
    /// Empty for pods that were not offered to the groups.
    pub answers: ByGroup<Why>,
}

impl Unserved {
    pub fn into_finding(self, state: &ClusterState) -> PodFinding {
        let groups = if self.why.reason == Reason::NoGroupFits {
            name_groups(state, self.answers)
        } else {
            Vec::new()
        };
        PodFinding { pods: self.pods, why: self.why, groups }
    }
}

/// `sources` has every node that does not exist yet.
pub(super) fn served<'a>(
    state: &ClusterState,
    pods: &[PodEquivalenceGroup<'a>],
    placements: &Placements,
    sources: &FxHashMap<Slot, NodeSource>,
) -> Served<'a> {
    let existing: FxHashMap<Slot, NodeId> =
        state.nodes.iter_enumerated().filter_map(|(id, node)| Some((node.slot?, id))).collect();
    let mut served = Served::default();
    let mut by_source: BTreeMap<NodeSource, Vec<&Pod>> = BTreeMap::new();
    for (pod_group, slots) in pods.iter().zip(&placements.placed) {
        for (&pod, slot) in pod_group.pods.iter().zip(slots) {
            by_source
                .entry(sources.get(slot).copied().unwrap_or(NodeSource::Existing))
                .or_default()
                .push(pod);
            if let Some(&id) = existing.get(slot) {
                served.expected_pods.entry(id).or_insert(pod);
            }
        }
    }
    let name = |g: GroupId| state.groups[g].id().to_owned();
    for (source, pods) in by_source {
        let cause = match source {
            NodeSource::Existing => PendingPodCause::FitsExistingNode,
            NodeSource::Upcoming(g) => {
                served.awaited_groups.insert(g);
                PendingPodCause::Upcoming {
                    group: name(g),
                    delay: upcoming_delay(state, &state.groups[g]),
                }
            }
            NodeSource::New(g) => {
                served.triggers.push((
                    g,
                    Trigger {
                        pods: pods.iter().map(|pod| pod.reference()).collect(),
                        trial_after: None,
                    },
                ));
                PendingPodCause::ScalesUp { group: name(g) }
            }
            NodeSource::LaterPass(g) => PendingPodCause::ScalesUpLater {
                group: name(g),
                max_nodes_per_scaleup: state.settings.max_nodes_per_scaleup,
            },
        };
        served.findings.push(PodFinding {
            pods: pods.into_iter().map(Pod::id).collect(),
            why: cause.into(),
            groups: Vec::new(),
        });
    }
    served
}

/// `waits` has, by pod group, why its pods were not offered to the groups.
pub(super) fn unserved<'a>(
    state: &'a ClusterState<'a>,
    pods: &[PodEquivalenceGroup<'a>],
    placements: &Placements,
    mut waits: FxHashMap<usize, Why>,
    groups: &PlannedGroups,
    stored: &ByGroup<NextState>,
    cluster: &mut ClusterSnapshot<'a>,
) -> Vec<Unserved> {
    let mut unserved: Vec<Unserved> = Vec::new();
    for (position, pod_group) in pods.iter().enumerate() {
        let left = &pod_group.pods[placements.placed[position].len()..];
        if left.is_empty() {
            continue;
        }
        let (why, answers) = match waits.remove(&position) {
            Some(why) => (why, ByGroup::new()),
            None => {
                let answers: ByGroup<Why> = state
                    .groups
                    .keys()
                    .map(|g| answer(state, g, pod_group.sample(), groups, &stored[g], cluster))
                    .collect();
                (summary(state, &answers), answers)
            }
        };
        let names = left.iter().map(|pod| pod.id());
        match unserved.last_mut() {
            Some(last) if last.why == why && last.answers == answers => last.pods.extend(names),
            _ => unserved.push(Unserved { pods: names.collect(), why, answers }),
        }
    }
    unserved
}

/// Each group's answer to this pod, were it the only demand.
pub(super) fn for_lone_pod<'a>(
    state: &'a ClusterState<'a>,
    pod: &'a Pod,
    cluster: &mut ClusterSnapshot<'a>,
) -> Vec<GroupVerdict> {
    let mut groups = PlannedGroups::new(state);
    groups.scale_up_to_minimums(&[]);
    let answers = state
        .groups
        .iter_enumerated()
        .map(|(g, group)| answer(state, g, pod, &groups, &group.stored, cluster));
    name_groups(state, answers.collect())
}

fn answer<'a>(
    state: &'a ClusterState<'a>,
    g: GroupId,
    pod: &'a Pod,
    groups: &PlannedGroups,
    stored: &NextState,
    cluster: &mut ClusterSnapshot<'a>,
) -> Why {
    let template = match &state.templates[g] {
        Ok(template) => template,
        Err(why) => return why.clone(),
    };
    let failures = template.check(pod, cluster).err().unwrap_or_default();
    match failures.first() {
        Some(FilterFailure::Taint(taint)) if template.remembered_taints.contains(&taint.key) => {
            PendingPodCause::RememberedTaint { taint: taint.to_string() }.into()
        }
        Some(failure) => failure.why(),
        None => template_mismatch::wait(stored, pod, state.now)
            .or_else(|| groups.obstacle(g))
            .unwrap_or_else(|| PendingPodCause::Fits.into()),
    }
}

/// Also adds the groups that could not be read.
fn name_groups(state: &ClusterState, answers: ByGroup<Why>) -> Vec<GroupVerdict> {
    let read = state
        .groups
        .iter()
        .zip(answers)
        .map(|(group, why)| GroupVerdict { group: group.id().to_owned(), why });
    let unreadable = state.snapshot.inventory.unreadable.iter();
    read.chain(unreadable.map(|problem| GroupVerdict {
        group: problem.target.to_string(),
        why: problem.why.clone(),
    }))
    .collect()
}

fn summary(state: &ClusterState, answers: &ByGroup<Why>) -> Why {
    let all = || {
        answers.iter().chain(state.snapshot.inventory.unreadable.iter().map(|problem| &problem.why))
    };
    // A fault in the pod's own claim is the whole story.
    if let Some(first) = all().next()
        && first.reason == Reason::Volume
        && all().all(|why| why == first)
    {
        return PendingPodCause::NoGroupFitsBecause(first.clone()).into();
    }
    let mut counts: BTreeMap<Reason, u32> = BTreeMap::new();
    for why in all() {
        *counts.entry(why.reason).or_default() += 1;
    }
    PendingPodCause::NoGroupFits(counts.into_iter().collect()).into()
}

fn upcoming_delay(state: &ClusterState, group: &GroupStatus) -> Option<UpcomingDelay> {
    let mut unregistered = group.group.live().filter(|instance| instance.node.is_none());
    if let Some(error) = unregistered.find_map(|instance| instance.provisioning_error.clone()) {
        return Some(UpcomingDelay::Provider(error));
    }
    state.members(group).find_map(|node| {
        Some(UpcomingDelay::Starting {
            gap: node.startup_gap.clone()?,
            node: node.name().to_owned(),
        })
    })
}
