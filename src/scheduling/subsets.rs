//! Shorter lists of nodes for pods that many nodes refuse whatever their CPU and memory.
//!
//! A subset is made once searches for such pods have wasted as much work as making it takes.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::devices::{ClaimTrait, Devices};
use super::room_tree::{BLOCK, RoomTree};
use super::topology::{NodeRulesId, ProfileId};
use super::{ClusterSnapshot, PreFilterState, Slot, node_rules};
use crate::model::{DELETION_TAINT, Pod};

/// Bounds the memory: all subsets together hold about so many times the nodes of the whole list.
const MOST_COPIES: usize = 16;

/// With the pods' extended resources and claims.
type Key = (Audience, BTreeMap<String, i64>, Option<Vec<ClaimTrait>>);

#[derive(Clone, Default)]
pub(super) struct Subsets {
    searches: FxHashMap<Key, Searches>,
    has_any: bool,
    nodes_in_all: usize,
    /// The nodes that were closed or reopened since the first subset was made.
    changes: Vec<Slot>,
}

/// The pods that a subset is for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Audience {
    /// Those with the same rules about nodes. Many workloads share them.
    NodeRules(NodeRulesId),
    /// Those that also have the same anti-affinity, their own and that of others.
    Profile(ProfileId),
}

#[derive(Clone, Default)]
struct Searches {
    /// How many nodes they have visited in vain.
    misses: usize,
    /// So often nearly all nodes were found to be open to such pods.
    futile_checks: u32,
    subset: Option<Subset>,
}

#[derive(Clone, Default)]
struct Subset {
    nodes: RoomTree,
    /// Their positions in the whole list.
    positions: Vec<usize>,
    nodes_seen: usize,
    changes_seen: usize,
}

impl Subsets {
    pub fn note_change(&mut self, slot: Slot) {
        if self.has_any {
            self.changes.push(slot);
        }
    }

    #[cfg(test)]
    pub fn count(&self) -> usize {
        self.searches.values().filter(|searches| searches.subset.is_some()).count()
    }

    /// Searches the shortest list that there is for the pod. `slots` has the nodes of `all` by
    /// position.
    pub fn first_fit<'a>(
        &mut self,
        all: &mut RoomTree,
        slots: &[Slot],
        cluster: &ClusterSnapshot<'a>,
        state: &PreFilterState<'a>,
        among: Range<usize>,
    ) -> Option<(usize, Slot)> {
        let (pod, mut without_subset) = (state.pod, Vec::new());
        let mut audiences = cluster.topology.audiences(&pod.shape);
        let (found, misses) = loop {
            let Some(audience) = audiences.next() else {
                break all.first_fit(cluster, state, among, None);
            };
            let key =
                (audience, pod.shape.requests.extended.clone(), cluster.private_claims(state));
            if let Some(subset) = self.searches.get_mut(&key).and_then(|it| it.subset.as_mut()) {
                self.nodes_in_all += subset.add_new_nodes(pod, slots, all, cluster);
                subset.follow(&self.changes, all);
                break subset.first_fit(cluster, state, among, audience);
            }
            without_subset.push(key);
        };
        if misses == 0 {
            return found;
        }
        for key in without_subset {
            let audience = key.0;
            let searches = self.searches.entry(key).or_default();
            searches.misses += misses;
            if searches.misses <= slots.len().max(4 * BLOCK) << (2 * searches.futile_checks) {
                continue;
            }
            let open = all.iter().filter(|slot| cluster.is_open_to(audience, state, *slot)).count();
            if open * 10 < all.len() * 9 && self.nodes_in_all < MOST_COPIES * slots.len() {
                let changes_seen = self.changes.len();
                searches.subset = Some(Subset { changes_seen, ..Subset::default() });
                self.has_any = true;
            } else {
                searches.futile_checks += 1;
            }
        }
        found
    }
}

impl Subset {
    /// Returns how many it has added.
    fn add_new_nodes(
        &mut self,
        pod: &Pod,
        slots: &[Slot],
        all: &RoomTree,
        cluster: &ClusterSnapshot,
    ) -> usize {
        let (rules, before) = (&pod.shape.rules, self.positions.len());
        cluster.steps.take((slots.len() - self.nodes_seen) as u64);
        for (position, &slot) in slots.iter().enumerate().skip(self.nodes_seen) {
            let node = cluster.node(slot);
            let mut lasting = node.taints.iter().filter(|taint| taint.key != DELETION_TAINT);
            if node_rules::check_affinity(node, rules).is_ok()
                && !lasting.any(|taint| taint.repels(&rules.tolerations))
            {
                self.nodes.push(slot);
                self.positions.push(position);
                if !all.is_open(slot) {
                    self.nodes.close(slot);
                }
            }
        }
        self.nodes_seen = slots.len();
        self.positions.len() - before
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

    /// Like [`RoomTree::first_fit`], with the positions of the whole list.
    fn first_fit<'a>(
        &mut self,
        cluster: &ClusterSnapshot<'a>,
        state: &PreFilterState<'a>,
        among: Range<usize>,
        audience: Audience,
    ) -> (Option<(usize, Slot)>, usize) {
        let own = |position: usize| self.positions.partition_point(|other| *other < position);
        let among = own(among.start)..own(among.end);
        let (found, misses) = self.nodes.first_fit(cluster, state, among, Some(audience));
        (found.map(|(position, slot)| (self.positions[position], slot)), misses)
    }
}

impl<'a> ClusterSnapshot<'a> {
    /// If not, the node refuses the whole audience until some pod is taken off it.
    pub(super) fn is_open_to(
        &self,
        audience: Audience,
        state: &PreFilterState<'a>,
        slot: Slot,
    ) -> bool {
        let (info, shape) = (&self.nodes[slot], &*state.pod.shape);
        let is_repelled = match audience {
            Audience::NodeRules(_) => false,
            Audience::Profile(profile) => self.topology.is_repelled_from_host(profile, slot),
        };
        !is_repelled
            && node_rules::admits(&info.node, &shape.rules).is_ok()
            && self.check_extended(state.pod, slot).is_ok()
            && node_rules::check_ports(&info.pods, &shape.rules).is_ok()
            && (self.private_claims(state).is_none() || self.check_devices(state, slot).is_ok())
    }

    /// The pod's claims, if only the pods on a node decide whether it has devices for them.
    fn private_claims(&self, state: &PreFilterState<'a>) -> Option<Vec<ClaimTrait>> {
        let claims = self.claim_traits(&state.devices);
        let are_private = claims.iter().all(|claim| matches!(claim, ClaimTrait::Open(_)));
        (are_private && self.devices.as_ref().is_some_and(Devices::are_all_local)).then_some(claims)
    }
}
