//! The pods that a group could take, in the order in which they are packed.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::hash::{Hash, Hasher};

use crate::model::Resources;
use crate::plan::demand::PodEquivalenceGroup;
use crate::scheduling::Room;

/// So many pod groups are passed over at once when the smallest of them fits nowhere.
pub(super) const BLOCK: usize = 64;

/// The largest pods come first, but where the group's nodes may not be enough for all, the most
/// important do, as the scheduler would serve them.
pub(in crate::plan::provision) struct Queue {
    /// By pod group: whether an empty node could take such a pod.
    pub(super) takes: Vec<bool>,
    allocatable: Resources,
    is_by_priority: bool,
    /// Sorted when it is needed. Among hundreds of groups, most are never packed in full.
    order: OnceCell<PackingOrder>,
}

pub(super) struct PackingOrder {
    pub pod_groups: Vec<usize>,
    /// The least of each resource that any pod needs, in each block and in all.
    pub least_by_block: Vec<Room>,
    pub least: Room,
    /// Those that must be near other pods.
    pub with_affinity: Vec<usize>,
}

impl Queue {
    pub fn new(
        takes: Vec<bool>,
        pods: &[PodEquivalenceGroup],
        allocatable: &Resources,
        most_nodes: u32,
    ) -> Self {
        let taken = pods.iter().zip(&takes).filter(|(_, takes)| **takes);
        let count: usize = taken.map(|(pod_group, _)| pod_group.pods.len()).sum();
        Self {
            takes,
            allocatable: allocatable.clone(),
            is_by_priority: (most_nodes as usize) < count,
            order: OnceCell::new(),
        }
    }

    /// The same rule of order for other pod groups.
    pub(super) fn of(&self, takes: Vec<bool>) -> Self {
        Self { takes, allocatable: self.allocatable.clone(), order: OnceCell::new(), ..*self }
    }

    pub(super) fn order(&self, pods: &[PodEquivalenceGroup]) -> &PackingOrder {
        self.order.get_or_init(|| {
            let mut order: Vec<usize> = (0..pods.len()).filter(|it| self.takes[*it]).collect();
            order.sort_by_cached_key(|pod_group| {
                let shape = &pods[*pod_group].sample().shape;
                Reverse((
                    self.is_by_priority.then_some(shape.priority),
                    shape.requests.share_of(&self.allocatable).to_bits(),
                ))
            });
            PackingOrder::new(order, pods)
        })
    }

    fn identity(&self) -> (&[bool], &Resources, bool) {
        (&self.takes, &self.allocatable, self.is_by_priority)
    }
}

impl PartialEq for Queue {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Queue {}

impl Hash for Queue {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.identity().hash(hasher);
    }
}

impl PackingOrder {
    pub fn new(pod_groups: Vec<usize>, pods: &[PodEquivalenceGroup]) -> Self {
        let least_of = |block: &[usize]| {
            block.iter().map(|pod_group| pods[*pod_group].size).fold(Room::BOUNDLESS, Room::min)
        };
        let least_by_block: Vec<Room> = pod_groups.chunks(BLOCK).map(least_of).collect();
        let has_affinity =
            |pod_group: &usize| !pods[*pod_group].sample().shape.rules.affinity.is_empty();
        Self {
            least: least_by_block.iter().copied().fold(Room::BOUNDLESS, Room::min),
            least_by_block,
            with_affinity: pod_groups.iter().copied().filter(has_affinity).collect(),
            pod_groups,
        }
    }
}
