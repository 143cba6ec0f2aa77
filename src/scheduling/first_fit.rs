//! An ordered list of nodes, in which the first that fits a pod is found without visiting those
//! that are full, or that are not meant for such pods.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::room_tree::{BLOCK, Refusers, RoomTree};
use super::topology::NodeRulesId;
use super::{ClusterSnapshot, PreFilterState, Slot, admits};
use crate::model::Pod;

/// Bounds the memory: all subsets together hold at most so many times the nodes of the list.
const MOST_COPIES: usize = 16;

/// A node must keep its labels and taints while it is open.
#[derive(Clone, Default)]
pub struct FirstFitIndex {
    all: RoomTree,
    /// By position, whether open or not.
    slots: Vec<Slot>,
    /// By the pods' rules about nodes and their extended resources.
    subsets: FxHashMap<(NodeRulesId, BTreeMap<String, i64>), Searches>,
    nodes_in_subsets: usize,
    /// The nodes that were closed or reopened since the first subset was made.
    changes: Vec<Slot>,
}

/// A subset is made once searches have wasted as much work as it takes.
#[derive(Clone, Default)]
struct Searches {
    misses: usize,
    subset: Option<Subset>,
}

/// The nodes whose labels and taints let some pods in.
#[derive(Clone, Default)]
struct Subset {
    nodes: RoomTree,
    /// Their positions in the whole list.
    positions: Vec<usize>,
    nodes_seen: usize,
    changes_seen: usize,
}

impl FirstFitIndex {
    pub fn push(&mut self, slot: Slot) {
        self.all.push(slot);
        self.slots.push(slot);
    }

    /// Whether it was open.
    pub fn close(&mut self, slot: Slot) -> bool {
        self.note_change(slot);
        self.all.close(slot)
    }

    /// Also to be called for an open node that pods have been taken off.
    pub fn reopen(&mut self, slot: Slot) {
        self.note_change(slot);
        self.all.reopen(slot);
    }

    /// The open nodes.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Slot> {
        self.all.iter()
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The position that the next node gets.
    pub fn end(&self) -> usize {
        self.slots.len()
    }

    /// The position and slot of the first node among these positions that fits.
    pub fn first_fit<'a>(
        &mut self,
        cluster: &ClusterSnapshot<'a>,
        state: &PreFilterState<'a>,
        among: Range<usize>,
    ) -> Option<(usize, Slot)> {
        // The node is usually close by.
        let end = among.end.min(self.end());
        let near = end.min((among.start + 1).next_multiple_of(BLOCK));
        let found = self.all.scan(cluster, state, among.start..near);
        if found.is_some() || near == end {
            return found;
        }
        self.search(cluster, state, near..end)
    }

    fn search<'a>(
        &mut self,
        cluster: &ClusterSnapshot<'a>,
        state: &PreFilterState<'a>,
        among: Range<usize>,
    ) -> Option<(usize, Slot)> {
        let pod = state.pod;
        let Some(rules) = cluster.node_rules_id(pod) else {
            return self.all.first_fit(cluster, state, among, Refusers::Keep);
        };
        let searches =
            self.subsets.entry((rules, pod.shape.requests.extended.clone())).or_default();
        if searches.misses > self.slots.len().max(4 * BLOCK) {
            searches.misses = 0;
            let open = self.all.iter().filter(|slot| cluster.is_open_to(pod, *slot)).count();
            if open * 10 < self.all.len() * 9
                && self.nodes_in_subsets < MOST_COPIES * self.slots.len()
            {
                searches.subset =
                    Some(Subset { changes_seen: self.changes.len(), ..Subset::default() });
            }
        }
        let Some(subset) = &mut searches.subset else {
            self.all.misses = 0;
            let found = self.all.first_fit(cluster, state, among, Refusers::Keep);
            searches.misses += self.all.misses;
            return found;
        };
        let before = subset.positions.len();
        subset.add_new_nodes(pod, &self.slots, &self.all, cluster);
        // A subset without nodes counts too, or changes would not be noted for it.
        self.nodes_in_subsets = (self.nodes_in_subsets + subset.positions.len() - before).max(1);
        subset.follow(&self.changes, &self.all);
        subset.first_fit(cluster, state, among)
    }

    fn note_change(&mut self, slot: Slot) {
        if self.nodes_in_subsets > 0 {
            self.changes.push(slot);
        }
    }
}

impl Subset {
    fn add_new_nodes(
        &mut self,
        pod: &Pod,
        slots: &[Slot],
        all: &RoomTree,
        cluster: &ClusterSnapshot,
    ) {
        for (position, &slot) in slots.iter().enumerate().skip(self.nodes_seen) {
            // A closed node may have a taint that it loses again.
            let is_closed = !all.is_open(slot);
            if is_closed || admits(cluster.node(slot), &pod.shape.rules).is_ok() {
                self.nodes.push(slot);
                self.positions.push(position);
            }
            if is_closed {
                self.nodes.close(slot);
            }
        }
        self.nodes_seen = slots.len();
    }

    fn follow(&mut self, changes: &[Slot], all: &RoomTree) {
        for &slot in &changes[self.changes_seen..] {
            if all.is_open(slot) {
                self.nodes.reopen(slot);
            } else {
                self.nodes.close(slot);
            }
        }
        self.changes_seen = changes.len();
    }

    /// Positions are those of the whole list.
    fn first_fit<'a>(
        &mut self,
        cluster: &ClusterSnapshot<'a>,
        state: &PreFilterState<'a>,
        among: Range<usize>,
    ) -> Option<(usize, Slot)> {
        let own = |position: usize| self.positions.partition_point(|other| *other < position);
        let among = own(among.start)..own(among.end);
        let (position, slot) = self.nodes.first_fit(cluster, state, among, Refusers::Close)?;
        Some((self.positions[position], slot))
    }
}

impl FromIterator<Slot> for FirstFitIndex {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        let mut index = Self::default();
        for slot in slots {
            index.push(slot);
        }
        index
    }
}

#[cfg(test)]
mod tests {
    use std::borrow::Cow;
    use std::sync::Arc;

    use super::*;
    use crate::model::{Node, Pod, PodShape, Resources, Rules, Selector, Workloads};
    use crate::scheduling::Origin;

    #[test]
    fn it_finds_what_trying_every_node_finds() {
        let (mut random, workloads) = (fastrand::Rng::with_seed(1), Workloads::default());
        let mut size = |most| Resources {
            milli_cpu: random.i64(0..most),
            memory: random.i64(0..most),
            pods: 9,
            ..<_>::default()
        };
        let pod = |requests| Pod {
            shape: Arc::new(PodShape { requests, ..PodShape::default() }),
            ..Pod::default()
        };
        let mut pods: Vec<Pod> = (0..5000).map(|_| pod(size(8))).collect();
        let mut nodes: Vec<Node> =
            (0..200).map(|_| Node { allocatable: size(30), ..Node::default() }).collect();
        let pool = |serial: usize| [("pool".to_owned(), (serial % 4).to_string())];
        for (serial, node) in nodes.iter_mut().enumerate() {
            node.labels.extend(pool(serial));
            node.allocatable.set("nvidia.com/gpu", serial as i64 % 3);
        }
        for pod in &mut pods {
            let shape = Arc::make_mut(&mut pod.shape);
            shape.requests.set("nvidia.com/gpu", random.i64(-3..2));
            if random.bool() {
                let node_selector = Selector::from_labels(pool(random.usize(..)));
                shape.rules = Arc::new(Rules { node_selector, ..Rules::default() });
            }
        }
        let (mut cluster, mut index) =
            (ClusterSnapshot::new(&workloads, &pods), FirstFitIndex::default());
        let (mut is_open, mut outcomes) = (Vec::new(), [0, 0]);
        for pod in &pods {
            match (random.u8(..20), random.usize(..=is_open.len())) {
                (0, _) if is_open.len() < nodes.len() => {
                    index
                        .push(cluster.add_node(Cow::Borrowed(&nodes[is_open.len()]), Origin::Real));
                    is_open.push(true);
                }
                (1, slot) if slot < is_open.len() => {
                    assert_eq!(index.close(slot), std::mem::take(&mut is_open[slot]))
                }
                (2 | 3, slot) if slot < is_open.len() => {
                    cluster.clear(slot);
                    index.reopen(slot);
                    is_open[slot] = true;
                }
                _ => {}
            }
            let (state, among) =
                (cluster.pre_filter(pod), random.usize(..=is_open.len() / 2)..random.usize(..400));
            let expected = among
                .clone()
                .find(|slot| is_open.get(*slot) == Some(&true) && cluster.fits(&state, *slot));
            assert_eq!(index.first_fit(&cluster, &state, among), expected.map(|slot| (slot, slot)));
            assert_eq!(index.len(), is_open.iter().filter(|is_open| **is_open).count());
            if let Some(slot) = expected {
                cluster.place(pod, slot);
            }
            outcomes[usize::from(expected.is_some())] += 1;
        }
        assert!(outcomes.iter().all(|count| *count > 500), "{outcomes:?}");
        assert!(index.subsets.values().filter(|it| it.subset.is_some()).count() > 4);
    }
}
