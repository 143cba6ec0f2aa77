//! Dynamic resource allocation: the scheduler's filter, and which devices the placed pods have.

mod catalogue;
mod cel;
mod claims;
mod failure;
mod filter;
mod inventory;
mod needs;
mod queries;
mod search;
mod selectors;

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

pub use failure::DeviceFailure;
pub(super) use needs::{ClaimTrait, DeviceNeeds};
pub use queries::served_resources;

use super::{Slot, Steps};
use crate::model::{DeviceObjects, DevicePool, Node, Pod};
use catalogue::Catalogue;
use claims::{Allocation, ClaimId, ClaimState, Claims};
use inventory::Inventory;
use needs::Incarnation;

pub(super) struct Devices<'a> {
    catalogue: Rc<Catalogue<'a>>,
    /// The network pools, then those of real nodes, then those of new nodes.
    inventory: Inventory<'a>,
    network_pools: usize,
    real_pools: usize,
    /// By the name of a real node.
    pools_by_node: Rc<FxHashMap<&'a str, Range<usize>>>,
    claims: Claims<'a>,
    /// By slot.
    nodes: Vec<NodeDevices<'a>>,
    journal: Vec<Undo<'a>>,
}

#[derive(Clone)]
struct NodeDevices<'a> {
    pools: Range<usize>,
    holdings: Vec<Holding<'a>>,
}

/// What one placed pod has. The same pod may be placed many times.
#[derive(Clone)]
struct Holding<'a> {
    pod: &'a Pod,
    claims: Vec<ClaimId>,
    /// The claims that exist only in the simulation, by the pod's names for them.
    own: Vec<(&'a str, Rc<Allocation<'a>>)>,
}

enum Undo<'a> {
    /// With the number of pools before.
    Added(usize),
    Placed(Slot),
    Lifted(Slot, usize, Holding<'a>),
    Changed(ClaimId, ClaimState<'a>),
}

impl<'a> Devices<'a> {
    pub fn new(objects: &'a DeviceObjects, pods: &'a [Pod]) -> Self {
        let mut inventory = Inventory::default();
        let network_pools = inventory.add(&objects.network_pools).end;
        let local = objects.local_pools.iter();
        let by_node = local.map(|(node, pools)| (node.as_str(), inventory.add(pools))).collect();
        Self {
            catalogue: Rc::new(Catalogue::new(objects)),
            claims: Claims::new(objects, pods, &mut inventory),
            network_pools,
            real_pools: inventory.pools.len(),
            inventory,
            pools_by_node: Rc::new(by_node),
            nodes: Vec::new(),
            journal: Vec::new(),
        }
    }

    pub fn fork(&self) -> Self {
        Self {
            catalogue: self.catalogue.clone(),
            inventory: self.inventory.clone(),
            pools_by_node: self.pools_by_node.clone(),
            claims: self.claims.clone(),
            nodes: self.nodes.clone(),
            journal: Vec::new(),
            ..*self
        }
    }

    pub fn add_real_node(&mut self, name: &str) {
        self.journal.push(Undo::Added(self.inventory.pools.len()));
        let pools = self.pools_by_node.get(name).cloned().unwrap_or_default();
        self.nodes.push(NodeDevices { pools, holdings: Vec::new() });
    }

    pub fn add_new_node(&mut self, pools: &'a [DevicePool]) {
        self.journal.push(Undo::Added(self.inventory.pools.len()));
        self.nodes.push(NodeDevices { pools: self.inventory.add(pools), holdings: Vec::new() });
    }

    /// Gives the pod the devices that it has there, or that the scheduler would choose. If there
    /// are none, it goes without.
    pub fn place(&mut self, pod: &'a Pod, node: &Node, slot: Slot, steps: &Steps) {
        if pod.shape.resource_claims.is_empty() && pod.shape.requests.extended.is_empty() {
            return;
        }
        let is_running = pod.node() == Some(&node.name);
        let incarnation = if is_running { Incarnation::Running } else { Incarnation::Successor };
        let needs = self.needs_as_far_as_known(pod, incarnation, steps);
        let allocations = self.allocate(&needs, node, slot, &[], steps).unwrap_or_default();
        let mut holding = Holding { pod, claims: Vec::new(), own: Vec::new() };
        for claim in needs.allocated {
            self.reserve(claim.id, claim.allocation, &mut holding);
        }
        for (claim, allocation) in allocations {
            match claim.id {
                Some(id) => self.reserve(id, Rc::new(allocation), &mut holding),
                None => {
                    self.inventory.count(&allocation.grants, 1);
                    holding.own.push((claim.name, Rc::new(allocation)));
                }
            }
        }
        if !holding.claims.is_empty() || !holding.own.is_empty() {
            self.nodes[slot].holdings.push(holding);
            self.journal.push(Undo::Placed(slot));
        }
    }

    /// Frees the claims of which the pod is the last user.
    pub fn lift(&mut self, pod: &'a Pod, slot: Slot) {
        let holdings = &mut self.nodes[slot].holdings;
        let Some(position) = holdings.iter().rposition(|it| std::ptr::eq(it.pod, pod)) else {
            return;
        };
        let holding = holdings.remove(position);
        self.count_own(&holding, -1);
        for &id in &holding.claims {
            let others = self.claims.users(id).iter().copied().filter(|uid| *uid != pod.uid);
            let users: Vec<&str> = others.collect();
            let allocation = self.claims.allocation(id).filter(|_| !users.is_empty()).cloned();
            self.change(id, ClaimState { allocation, users });
        }
        self.journal.push(Undo::Lifted(slot, position, holding));
    }

    pub fn checkpoint(&self) -> usize {
        self.journal.len()
    }

    pub fn roll_back(&mut self, to: usize) {
        while self.journal.len() > to {
            match self.journal.pop() {
                Some(Undo::Added(pools)) => {
                    self.nodes.pop();
                    self.inventory.truncate(pools);
                }
                Some(Undo::Placed(slot)) => {
                    if let Some(holding) = self.nodes[slot].holdings.pop() {
                        self.count_own(&holding, -1);
                    }
                }
                Some(Undo::Lifted(slot, position, holding)) => {
                    self.count_own(&holding, 1);
                    self.nodes[slot].holdings.insert(position, holding);
                }
                Some(Undo::Changed(id, state)) => {
                    self.claims.replace(id, state, &mut self.inventory);
                }
                None => {}
            }
        }
    }

    fn reserve(&mut self, id: ClaimId, allocation: Rc<Allocation<'a>>, holding: &mut Holding<'a>) {
        holding.claims.push(id);
        let (users, uid) = (self.claims.users(id), holding.pod.uid.as_str());
        let is_user = users.contains(&uid);
        if !is_user || self.claims.allocation(id).is_none() {
            let users = users.iter().copied().chain((!is_user).then_some(uid)).collect();
            self.change(id, ClaimState { allocation: Some(allocation), users });
        }
    }

    fn change(&mut self, id: ClaimId, state: ClaimState<'a>) {
        let before = self.claims.replace(id, state, &mut self.inventory);
        self.journal.push(Undo::Changed(id, before));
    }

    fn count_own(&mut self, holding: &Holding, sign: i32) {
        for (_, allocation) in &holding.own {
            self.inventory.count(&allocation.grants, sign);
        }
    }
}
