//! Serves what is left after the pending pods: bookings, then gangs and ProvisioningRequests, each
//! whole or not at all, and then CapacityBuffers.

mod buffers;
mod gangs;
mod requests;
mod supply;
mod whole;

use rustc_hash::FxHashMap;

use super::PlannedGroups;
use super::pending::PendingOutcome;
use crate::model::{Pod, PodRef, ScaleUpPurpose, Why};
use crate::plan::demand::Demand;
use crate::plan::state::{ClusterState, GroupId, NodeId};
use crate::plan::{CapacityFinding, PodFinding, StatusAction};
use crate::scheduling::{Checkpoint, ClusterSnapshot, Slot};
use supply::Supply;

#[derive(Default)]
pub struct CapacityOutcome<'a> {
    pub findings: Vec<CapacityFinding>,
    pub statuses: Vec<StatusAction>,
    /// Those of gangs.
    pub(super) pods: Vec<PodFinding>,
    pub(super) added: FxHashMap<GroupId, AddedCapacity>,
    pub(super) kept: KeptRoom<'a>,
}

/// What a group's new nodes are for.
#[derive(Default)]
pub(super) struct AddedCapacity {
    pub nodes: u32,
    pub purposes: Vec<ScaleUpPurpose>,
    pub pods: Vec<PodRef>,
}

/// What scale-down must know.
#[derive(Default)]
pub struct KeptRoom<'a> {
    /// Nodes with room that a request or a gang counts on.
    pub booked_nodes: FxHashMap<NodeId, Why>,
    /// The pods that stand on those nodes in the simulated cluster, for each request or gang.
    pub bookings: Vec<(Why, Vec<(&'a Pod, Slot)>)>,
    /// Empty nodes of a delivery that fell short. They go without a timer.
    pub given_back: FxHashMap<NodeId, Why>,
    /// Each buffer's name, with its virtual pods that nodes have room for now.
    pub buffers: Vec<(String, Vec<&'a Pod>)>,
}

/// Also returns the point to which the cluster is to be rolled back once headroom has been counted.
/// The buffers' pods are placed after it, since scale-down may move them for free.
pub(super) fn serve<'a>(
    state: &'a ClusterState<'a>,
    demand: &Demand<'a>,
    pending: &mut PendingOutcome<'a>,
    groups: &mut PlannedGroups<'a>,
    cluster: &mut ClusterSnapshot<'a>,
) -> (CapacityOutcome<'a>, Checkpoint) {
    let capacity = &state.capacity;
    if demand.gangs.is_empty() && capacity.requests.is_empty() && capacity.buffers.is_empty() {
        return (CapacityOutcome::default(), cluster.checkpoint());
    }
    let mut supply = Supply::new(state, pending, groups, cluster);
    requests::keep_bookings(&mut supply);
    for gang in &demand.gangs {
        gangs::serve(&mut supply, gang);
    }
    requests::serve(&mut supply);
    let without_buffers = supply.cluster.checkpoint();
    buffers::serve(&mut supply);
    (supply.outcome, without_buffers)
}
