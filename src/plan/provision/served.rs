//! Says which node each served pod is to get.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Placements;
use super::increases::Trigger;
use crate::model::{PendingPodCause, Pod, UpcomingDelay};
use crate::plan::PodFinding;
use crate::plan::demand::PodEquivalenceGroup;
use crate::plan::state::{ClusterState, GroupId, GroupStatus, NodeId};
use crate::scheduling::Slot;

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

/// `sources` has every node that does not exist yet.
pub(super) fn list<'a>(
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
        served.findings.push(PodFinding::new(pods, cause.into()));
    }
    served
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
