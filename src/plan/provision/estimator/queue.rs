//! The pods that a group could take, in the order in which they are packed.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::cmp::Reverse;
use std::hash::{BuildHasher, Hash, Hasher};

use rustc_hash::FxBuildHasher;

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
    digest: u64,
    /// Sorted when it is needed. Among hundreds of groups, most are never packed in full.
    order: OnceCell<PackingOrder>,
}

#[derive(Clone)]
pub(super) struct PackingOrder {
    pub pod_groups: Vec<usize>,
    pub blocks: Vec<Block>,
    /// The least of each resource that any pod needs.
    pub least: Room,
    /// Those that must be near other pods.
    pub with_affinity: Vec<usize>,
}

/// What so many neighbours in the order have in common.
#[derive(Clone)]
pub(super) struct Block {
    pub least: Room,
    pub constraints: Option<usize>,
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
            digest: FxBuildHasher.hash_one(&takes),
            takes,
            allocatable: allocatable.clone(),
            is_by_priority: (most_nodes as usize) < count,
            order: OnceCell::new(),
        }
    }

    /// The same rule of order for other pod groups.
    pub(super) fn of(&self, takes: Vec<bool>) -> Self {
        let digest = FxBuildHasher.hash_one(&takes);
        Self {
            takes,
            digest,
            allocatable: self.allocatable.clone(),
            order: OnceCell::new(),
            ..*self
        }
    }

    /// `unplaced` is by pod group. The order may also have those with no pod left.
    pub(super) fn order(
        &self,
        pods: &[PodEquivalenceGroup],
        unplaced: &[usize],
    ) -> Cow<'_, PackingOrder> {
        if let Some(order) = self.order.get() {
            return Cow::Borrowed(order);
        }
        let taken: Vec<usize> = (0..pods.len()).filter(|it| self.takes[*it]).collect();
        let left: Vec<usize> = taken.iter().copied().filter(|it| unplaced[*it] > 0).collect();
        // For the last few pods it is not worth sorting all.
        if left.len() * 8 < taken.len() {
            return Cow::Owned(self.sort(left, pods));
        }
        Cow::Borrowed(self.order.get_or_init(|| self.sort(taken, pods)))
    }

    fn sort(&self, mut pod_groups: Vec<usize>, pods: &[PodEquivalenceGroup]) -> PackingOrder {
        pod_groups.sort_by_cached_key(|pod_group| {
            let shape = &pods[*pod_group].sample().shape;
            Reverse((
                self.is_by_priority.then_some(shape.priority),
                shape.requests.share_of(&self.allocatable).to_bits(),
            ))
        });
        PackingOrder::new(pod_groups, pods)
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
        (self.digest, &self.allocatable).hash(hasher);
    }
}

impl PackingOrder {
    pub fn new(pod_groups: Vec<usize>, pods: &[PodEquivalenceGroup]) -> Self {
        let summary = |block: &[usize]| {
            let members = || block.iter().map(|pod_group| &pods[*pod_group]);
            let first = pods[block[0]].constraints;
            Block {
                least: members().map(|it| it.size).fold(Room::BOUNDLESS, Room::min),
                constraints: first.filter(|_| members().all(|it| it.constraints == first)),
            }
        };
        let blocks: Vec<Block> = pod_groups.chunks(BLOCK).map(summary).collect();
        let has_affinity =
            |pod_group: &usize| !pods[*pod_group].sample().shape.rules.affinity.is_empty();
        Self {
            least: blocks.iter().map(|block| block.least).fold(Room::BOUNDLESS, Room::min),
            blocks,
            with_affinity: pod_groups.iter().copied().filter(has_affinity).collect(),
            pod_groups,
        }
    }
}
