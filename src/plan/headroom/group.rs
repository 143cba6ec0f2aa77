//! One group's headroom: how many virtual pods it should have room for, and how many it has.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::virtual_pod;
use crate::model::{GroupCause, Pod, Resources, Role, Why, Workloads, counted};
use crate::plan::HeadroomFinding;
use crate::plan::demand::HeadroomDemand;
use crate::plan::state::{GroupId, NodeTemplate};
use crate::scheduling::{ClusterSnapshot, Slot, admits};
use crate::settings::{Headroom, describe_requests};

/// Keeps an exact share from being rounded up to one pod more.
const ROUNDING_ERROR: f64 = 1e-9;
/// Keeps sums over any number of nodes from overflowing.
const MOST_PODS_PER_NODE: u32 = 10_000;
/// An evicted pod is tried on so many of the emptiest nodes. The scheduler too scores only a part
/// of a large cluster.
const MOST_NODES_TRIED: usize = 100;

#[derive(Clone)]
pub struct GroupHeadroom<'a> {
    pub group: GroupId,
    pub template: &'a NodeTemplate,
    pub virtual_pod: Pod,
    setting: &'a Headroom,
    /// What a new node has for workloads.
    empty: Resources,
    /// The virtual pods that a new node takes.
    per_node: u32,
    /// What the group's workload pods request.
    pub(super) used: Resources,
    /// The virtual pods that existing nodes take.
    spare: u32,
    /// The virtual pods that upcoming and new nodes take.
    pub upcoming: u32,
    /// Spare nodes that are given up so that pending pods fit a limit.
    pub yielded_nodes: u32,
    nodes: FxHashMap<Slot, NodeRoom>,
    by_emptiness: BTreeSet<(u64, Slot)>,
}

#[derive(Clone, Copy)]
struct NodeRoom {
    virtual_pods: u32,
    /// The bits of a non-negative float, which sort as it does.
    emptiness: u64,
}

impl<'a> GroupHeadroom<'a> {
    pub(super) fn measure(
        demand: &HeadroomDemand<'a>,
        existing: &[Slot],
        new: &[Slot],
        cluster: &ClusterSnapshot<'a>,
    ) -> Self {
        let pods = existing.iter().chain(new).flat_map(|slot| cluster.pods(*slot)).copied();
        let workloads: Vec<&Pod> = pods.filter(|pod| pod.shape.role == Role::Workload).collect();
        let empty = demand.template.free_allocatable();
        let virtual_pod = virtual_pod::for_group(demand, &workloads, &empty);
        let mut headroom = Self {
            group: demand.group,
            template: demand.template,
            per_node: count_on_new_node(&virtual_pod, demand.template),
            virtual_pod,
            setting: demand.setting,
            empty,
            used: Resources::default(),
            spare: 0,
            upcoming: 0,
            yielded_nodes: 0,
            nodes: FxHashMap::default(),
            by_emptiness: BTreeSet::new(),
        };
        for pod in workloads {
            headroom.used.add(&pod.shape.requests);
        }
        for &slot in existing {
            headroom.recount(slot, cluster);
        }
        headroom.upcoming = new.iter().map(|slot| headroom.count_on(*slot, cluster)).sum();
        headroom
    }

    /// The virtual pods that existing nodes have no room for.
    pub fn shortfall(&self) -> u32 {
        self.wanted().saturating_sub(self.pods_on(self.yielded_nodes)).saturating_sub(self.spare)
    }

    /// How many nodes' worth of room there is.
    pub fn whole_nodes(&self) -> u32 {
        self.spare.checked_div(self.per_node).unwrap_or(0)
    }

    pub fn awaits_a_node_over(&self) -> bool {
        self.upcoming >= self.shortfall().saturating_add(self.per_node)
    }

    pub fn pods_on(&self, new_nodes: u32) -> u32 {
        new_nodes.saturating_mul(self.per_node)
    }

    pub fn expect_nodes(&mut self, count: u32) {
        self.upcoming = self.upcoming.saturating_add(self.pods_on(count));
    }

    /// Like `headroom of 2 nodes (room for 6 pods of cpu 1)`.
    pub fn describe(&self) -> String {
        match self.setting {
            Headroom::Pods { .. } => format!("headroom of {}", self.setting),
            setting => {
                format!(
                    "headroom of {setting} (room for {} of {})",
                    counted(self.wanted(), "pod"),
                    self.pod_size()
                )
            }
        }
    }

    /// `blocked` is why less than is wanted must do.
    pub fn finding(&self, blocked: Option<Why>) -> HeadroomFinding {
        HeadroomFinding {
            setting: self.setting.to_string(),
            pod_size: self.pod_size(),
            wanted: self.wanted(),
            spare: self.spare,
            awaited: self.upcoming,
            blocked,
        }
    }

    pub fn check_fits_new_node(&self) -> Result<(), Why> {
        if self.per_node > 0 {
            return Ok(());
        }
        Err(GroupCause::HeadroomTooLarge {
            pod_size: self.pod_size(),
            free: describe_requests(&self.empty),
        }
        .into())
    }

    pub(super) fn has_a_node_over(&self) -> bool {
        self.spare >= self.wanted().saturating_add(self.per_node)
    }

    pub(super) fn covers(&self, slot: Slot) -> bool {
        self.nodes.contains_key(&slot)
    }

    /// Whether the labels and taints of any of its nodes let the pod in.
    pub(super) fn admits(&self, pod: &Pod, cluster: &ClusterSnapshot) -> bool {
        self.nodes.keys().any(|slot| admits(cluster.node(*slot), &pod.shape.rules).is_ok())
    }

    pub(super) fn attracts(&self, pod: &'a Pod, cluster: &ClusterSnapshot<'a>) -> bool {
        self.emptiest_fit(pod, cluster).is_some()
    }

    /// Places the pod on the emptiest node that fits it. If none does, it is charged to the
    /// emptiest all the same.
    pub(super) fn take_in(
        &mut self,
        pod: &'a Pod,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Option<Slot> {
        let (_, emptiest) = *self.by_emptiness.last()?;
        let slot = self.emptiest_fit(pod, cluster).unwrap_or(emptiest);
        cluster.place(pod, slot);
        self.used.add(&pod.shape.requests);
        self.recount(slot, cluster);
        Some(slot)
    }

    pub(super) fn count_out(&mut self, slot: Slot, workloads: &[&Pod]) {
        self.forget(slot);
        for pod in workloads {
            self.used.subtract(&pod.shape.requests);
        }
    }

    pub(super) fn recount(&mut self, slot: Slot, cluster: &ClusterSnapshot) {
        self.forget(slot);
        let room = NodeRoom {
            virtual_pods: self.count_on(slot, cluster),
            emptiness: cluster.room_for(&self.virtual_pod, slot).to_bits(),
        };
        self.spare += room.virtual_pods;
        self.by_emptiness.insert((room.emptiness, slot));
        self.nodes.insert(slot, room);
    }

    fn forget(&mut self, slot: Slot) {
        if let Some(room) = self.nodes.remove(&slot) {
            self.spare -= room.virtual_pods;
            self.by_emptiness.remove(&(room.emptiness, slot));
        }
    }

    fn wanted(&self) -> u32 {
        match *self.setting {
            Headroom::Pods { count, .. } => count,
            Headroom::Nodes(count) => self.pods_on(count),
            Headroom::Percent(percent) => {
                // In nodes first: a virtual pod that is lopsided must not multiply the share.
                let shares = self
                    .empty
                    .iter()
                    .map(|(name, amount)| self.used.get(name) as f64 / amount as f64);
                let pods = shares.fold(0.0, f64::max) * f64::from(self.per_node) * percent / 100.0;
                (pods - ROUNDING_ERROR).ceil() as u32
            }
        }
    }

    fn pod_size(&self) -> String {
        describe_requests(&self.virtual_pod.shape.requests)
    }

    fn emptiest_fit(&self, pod: &'a Pod, cluster: &ClusterSnapshot<'a>) -> Option<Slot> {
        let state = cluster.pre_filter(pod);
        let mut emptiest =
            self.by_emptiness.iter().rev().take(MOST_NODES_TRIED).map(|(_, slot)| *slot);
        emptiest.find(|slot| cluster.fits(&state, *slot))
    }

    /// Nodes of one group differ by a few MiB, which must not make an empty one count as less than
    /// a node.
    fn count_on(&self, slot: Slot, cluster: &ClusterSnapshot) -> u32 {
        let count = cluster.count_fitting_plain(&self.virtual_pod, slot).min(MOST_PODS_PER_NODE);
        let is_empty = cluster.pods(slot).iter().all(|pod| pod.shape.role != Role::Workload);
        match cluster.accelerator_usage(slot).share() {
            _ if matches!(self.setting, Headroom::Pods { .. }) => count,
            _ if is_empty => count.max(self.per_node),
            // The virtual pod has no claims, and a node whose GPUs are taken is no spare room.
            Some(used) => {
                count.min((f64::from(self.per_node) * (1.0 - used) + ROUNDING_ERROR) as u32)
            }
            None => count,
        }
    }
}

fn count_on_new_node(pod: &Pod, template: &NodeTemplate) -> u32 {
    let no_workloads = Workloads::default();
    let mut cluster = ClusterSnapshot::new(&no_workloads, template.all_pods());
    let slot = template.add_node(None, &mut cluster);
    cluster.count_fitting(pod, slot).min(MOST_PODS_PER_NODE)
}
