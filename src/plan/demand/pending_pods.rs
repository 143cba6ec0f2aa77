//! Which pods are pending, in groups of pods that every node treats alike.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::model::{IgnoredPod, Owner, Placement, Pod, Role, Span, Timestamp};
use crate::plan::drainability::is_expendable;
use crate::plan::state::ClusterState;
use crate::scheduling::{ClusterSnapshot, Constraints, Room};

/// Pods of one workload, size and priority, with the same constraints.
#[derive(Clone)]
pub struct PodEquivalenceGroup<'a> {
    /// Oldest first. Never empty.
    pub pods: Vec<&'a Pod>,
    /// Set while they may use existing and upcoming nodes, but not trigger a scale-up.
    pub too_young_until: Option<Timestamp>,
    pub size: Room,
    /// Numbers the distinct [`Constraints`]. Without it, the group is taken to be like no other.
    pub constraints: Option<usize>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key<'a> {
    namespace: &'a str,
    owner: Option<&'a Owner>,
    priority: i32,
    size: Room,
    constraints: usize,
    too_young_until: Option<i64>,
}

impl<'a> PodEquivalenceGroup<'a> {
    pub fn of(pods: Vec<&'a Pod>) -> Self {
        Self { size: Room::needed_by(pods[0]), pods, too_young_until: None, constraints: None }
    }

    pub fn has_constraints_of(&self, other: &Self) -> bool {
        self.constraints.is_some() && self.constraints == other.constraints
    }

    pub fn sample(&self) -> &'a Pod {
        self.pods[0]
    }
}

/// The pending pods that may trigger a scale-up, and those that may not.
pub(super) fn collect<'a>(
    state: &ClusterState<'a>,
) -> (Vec<&'a Pod>, BTreeMap<IgnoredPod, Vec<&'a Pod>>) {
    let (mut wanted, mut ignored) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for pod in state.snapshot.workloads.pods.iter().filter(|pod| is_pending(pod, state)) {
        match why_ignored(pod, state) {
            Some(cause) => ignored.entry(cause).or_default().push(pod),
            None => wanted.push(pod),
        }
    }
    (wanted, ignored)
}

/// Highest priority first, then largest.
pub fn in_groups<'a>(
    pods: impl IntoIterator<Item = &'a Pod>,
    state: &ClusterState<'a>,
    cluster: &ClusterSnapshot<'a>,
) -> Vec<PodEquivalenceGroup<'a>> {
    let mut groups: Vec<PodEquivalenceGroup> = Vec::new();
    let mut positions: FxHashMap<Key, usize> = FxHashMap::default();
    let mut numbers: FxHashMap<Constraints, usize> = FxHashMap::default();
    for pod in pods {
        let delay =
            pod.shape.scale_up_delay.unwrap_or_default().max(state.settings.new_pod_scale_up_delay);
        let too_young_until =
            Some(pod.created + delay).filter(|until| delay > Span::ZERO && *until > state.now);
        let next = numbers.len();
        let constraints = *numbers.entry(cluster.constraints_of(pod)).or_insert(next);
        let key = Key {
            namespace: &pod.shape.namespace,
            owner: pod.shape.owner.as_ref(),
            priority: pod.shape.priority,
            size: Room::needed_by(pod),
            constraints,
            too_young_until: too_young_until.map(Timestamp::unix),
        };
        let position = *positions.entry(key).or_insert(groups.len());
        match groups.get_mut(position) {
            Some(group) => group.pods.push(pod),
            None => groups.push(PodEquivalenceGroup {
                too_young_until,
                constraints: Some(constraints),
                ..PodEquivalenceGroup::of(vec![pod])
            }),
        }
    }
    for group in &mut groups {
        group.pods.sort_by_key(|pod| (pod.created, &pod.name));
    }
    groups.sort_by_cached_key(|group| {
        let (pod, shape) = (group.sample(), &group.sample().shape);
        (
            Reverse((shape.priority, shape.requests.milli_cpu, shape.requests.memory)),
            pod.created,
            &shape.namespace,
            &pod.name,
        )
    });
    groups
}

fn is_pending(pod: &Pod, state: &ClusterState) -> bool {
    let is_waiting = match &pod.placement {
        Placement::Unschedulable => true,
        Placement::Unjudged => state
            .settings
            .bypassed_scheduler_names
            .0
            .iter()
            .any(|name| name == pod.shape.scheduler_name()),
        Placement::Nominated(node) => state.node_id(node).is_none(),
        Placement::Bound(_) | Placement::Held => false,
    };
    is_waiting
        && pod.deletion_timestamp.is_none()
        && pod.shape.role == Role::Workload
        && !state.is_own_pod(pod)
}

fn why_ignored(pod: &Pod, state: &ClusterState) -> Option<IgnoredPod> {
    let settings = state.settings;
    let (shape, allowed) = (&pod.shape, &settings.allowed_scheduler_names.0);
    if is_expendable(pod, settings) {
        return Some(IgnoredPod::Expendable {
            priority: shape.priority,
            cutoff: settings.expendable_pods_priority_cutoff,
        });
    }
    if !allowed.is_empty() && !allowed.iter().any(|name| name == shape.scheduler_name()) {
        return Some(IgnoredPod::OtherScheduler(shape.scheduler_name().to_owned()));
    }
    Some(IgnoredPod::NotSimulated {
        rule: state.snapshot.workloads.unmodelled_rule(pod)?.to_owned(),
    })
}
