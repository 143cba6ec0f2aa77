//! An ordered list of nodes, in which the first that fits a pod is found without visiting those
//! that are full, or that are not meant for such pods.

use std::ops::Range;

use super::pinned::NodesByName;
use super::room_tree::{BLOCK, RoomTree};
use super::subsets::Subsets;
use super::{ClusterSnapshot, PreFilterState, Slot};

/// A node must keep its labels and taints, but for the deletion taint while it is closed.
#[derive(Clone, Default)]
pub struct FirstFitIndex {
    all: RoomTree,
    /// By position, whether open or not.
    slots: Vec<Slot>,
    subsets: Subsets,
    by_name: NodesByName,
}

impl FirstFitIndex {
    pub fn push(&mut self, slot: Slot) {
        self.all.push(slot);
        self.slots.push(slot);
    }

    /// Whether it was open.
    pub fn close(&mut self, slot: Slot) -> bool {
        self.subsets.note_change(slot);
        self.all.close(slot)
    }

    /// Also to be called for an open node that pods have been taken off.
    pub fn reopen(&mut self, slot: Slot) {
        self.subsets.note_change(slot);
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
        if state.volumes.is_err()
            || state.devices.is_err()
            || cluster.topology.lacks_partner(&state.neighbours)
        {
            return None;
        }
        if let Some(pinned) = self.by_name.candidates(&state.pod.shape.rules, &self.slots, cluster)
        {
            let mut ahead = pinned.into_iter().filter(|position| (near..end).contains(position));
            return ahead
                .find_map(|position| self.all.scan(cluster, state, position..position + 1));
        }
        self.subsets.first_fit(&mut self.all, &self.slots, cluster, state, near..end)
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
    use crate::model::*;
    use crate::scheduling::Origin;

    fn pinned(random: &mut fastrand::Rng) -> Rules {
        let mut one_of = |key: &str, prefix: &str| Requirement {
            key: key.into(),
            operator: if random.u8(..8) == 0 { Operator::NotIn } else { Operator::In },
            values: (0..20).map(|_| format!("{prefix}{}", random.usize(..200))).collect(),
        };
        let labels = Selector(vec![one_of(HOSTNAME_LABEL, "")]);
        let name = vec![one_of("metadata.name", "node-")];
        if random.bool() {
            return Rules { node_selector: labels, ..Rules::default() };
        }
        let terms = vec![NodeTerm { labels, name: vec![] }, NodeTerm { name, ..<_>::default() }];
        Rules { node_affinity: Some(NodeAffinity(terms)), ..Rules::default() }
    }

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
            node.name = format!("node-{serial}");
            node.labels.extend(pool(serial));
            node.labels.insert(HOSTNAME_LABEL.into(), serial.to_string());
            node.allocatable.set("nvidia.com/gpu", serial as i64 % 3);
        }
        for pod in &mut pods {
            let shape = Arc::make_mut(&mut pod.shape);
            shape.requests.set("nvidia.com/gpu", random.i64(-3..2));
            if random.u8(..4) == 0 {
                let labels = [("app".to_owned(), random.u8(..2).to_string())];
                let selector = Some(Selector::from_labels(labels.clone()));
                let pods =
                    PodMatcher { selector, namespaces: vec![String::new()], ..<_>::default() };
                let terms = vec![AffinityTerm { pods, topology_key: HOSTNAME_LABEL.into() }];
                if random.u8(..4) == 0 {
                    shape.rules = Arc::new(Rules { affinity: terms, ..Rules::default() });
                } else {
                    shape.labels.extend(labels);
                    shape.rules = Arc::new(Rules { anti_affinity: terms, ..Rules::default() });
                }
            } else if random.u8(..4) == 0 {
                shape.rules = Arc::new(pinned(&mut random));
            } else if random.bool() {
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
        assert!(index.subsets.count() > 8);
    }
}
