//! The ResourceClaims that exist: what each has, and which pods use it.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::inventory::{Grant, Inventory};
use crate::model::{ClaimSource, DeviceObjects, Node, NodeAffinity, Pod, ResourceClaim};
use crate::scheduling::Slot;

pub(super) type ClaimId = usize;

#[derive(Clone)]
pub(super) struct Claims<'a> {
    index: Rc<Index<'a>>,
    states: Vec<ClaimState<'a>>,
}

struct Index<'a> {
    /// By namespace and name.
    ids: FxHashMap<(&'a str, &'a str), ClaimId>,
    objects: Vec<&'a ResourceClaim>,
    /// By claim: how many pods name it in their spec.
    mentions: Vec<u32>,
}

#[derive(Clone, Default)]
pub(super) struct ClaimState<'a> {
    pub allocation: Option<Rc<Allocation<'a>>>,
    /// By UID.
    pub users: Vec<&'a str>,
}

#[derive(Default)]
pub(super) struct Allocation<'a> {
    pub grants: Vec<Grant>,
    /// The only node on which it can be used.
    pub slot: Option<Slot>,
    /// A node must match each of them.
    pub nodes: Vec<&'a NodeAffinity>,
}

impl Allocation<'_> {
    pub fn is_reached_by(&self, node: &Node, slot: Slot) -> bool {
        self.slot.is_none_or(|only| only == slot)
            && self.nodes.iter().all(|nodes| nodes.matches(&node.name, &node.labels))
    }
}

impl<'a> Claims<'a> {
    /// Takes the allocated claims' devices from the inventory, whether or not a pod uses them.
    pub fn new(objects: &'a DeviceObjects, pods: &'a [Pod], inventory: &mut Inventory<'a>) -> Self {
        let pools = inventory.pools.iter().map(|entry| entry.pool).enumerate();
        let pools: FxHashMap<(&str, &str), usize> = pools
            .map(|(position, it)| ((it.driver.as_str(), it.name.as_str()), position))
            .collect();
        let count = objects.claims.values().map(|claims| claims.len()).sum();
        let mut index = Index {
            ids: FxHashMap::with_capacity_and_hasher(count, <_>::default()),
            objects: Vec::with_capacity(count),
            mentions: vec![0; count],
        };
        let mut states = Vec::with_capacity(count);
        for (namespace, claims) in &objects.claims {
            for (name, claim) in claims {
                let allocation = claim.allocation.as_ref().map(|allocation| {
                    let grants = allocation.devices.iter().filter_map(|it| {
                        inventory.grant_of(*pools.get(&(it.driver.as_str(), it.pool.as_str()))?, it)
                    });
                    let grants: Vec<Grant> = grants.collect();
                    inventory.count(&grants, 1);
                    Rc::new(Allocation {
                        grants,
                        slot: None,
                        nodes: allocation.nodes.iter().collect(),
                    })
                });
                index.ids.insert((namespace, name), states.len());
                index.objects.push(claim);
                let users = claim.reserved_for.iter().map(String::as_str).collect();
                states.push(ClaimState { allocation, users });
            }
        }
        for shape in pods.iter().map(|pod| &pod.shape) {
            for claim in &shape.resource_claims {
                if let ClaimSource::Claim(name) = &claim.source
                    && let Some(id) = index.ids.get(&(shape.namespace.as_str(), name.as_str()))
                {
                    index.mentions[*id] += 1;
                }
            }
        }
        Self { index: Rc::new(index), states }
    }

    pub fn id(&self, namespace: &'a str, name: &'a str) -> Option<ClaimId> {
        self.index.ids.get(&(namespace, name)).copied()
    }

    pub fn object(&self, id: ClaimId) -> &'a ResourceClaim {
        self.index.objects[id]
    }

    pub fn is_shared(&self, id: ClaimId) -> bool {
        self.index.mentions[id] > 1
    }

    pub fn allocation(&self, id: ClaimId) -> Option<&Rc<Allocation<'a>>> {
        self.states[id].allocation.as_ref()
    }

    pub fn users(&self, id: ClaimId) -> &[&'a str] {
        &self.states[id].users
    }

    /// Returns the state before.
    pub fn replace(
        &mut self,
        id: ClaimId,
        state: ClaimState<'a>,
        inventory: &mut Inventory<'a>,
    ) -> ClaimState<'a> {
        for (state, sign) in [(&self.states[id], -1), (&state, 1)] {
            if let Some(allocation) = &state.allocation {
                inventory.count(&allocation.grants, sign);
            }
        }
        std::mem::replace(&mut self.states[id], state)
    }
}
