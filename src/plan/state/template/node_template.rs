//! A group's new node, and how to add one to the simulated cluster.

use std::collections::BTreeSet;

use super::observe::repeats_zone;
use crate::model::{DevicePool, Node, Pod, Resources, ZONE_LABEL};
use crate::scheduling::{ClusterSnapshot, FilterFailure, Slot};

pub struct NodeTemplate {
    pub node: Node,
    pub devices: Vec<DevicePool>,
    /// The extended resources that classes give out of `devices`.
    pub served: Resources,
    /// The keys of labels that get a value of their own on each new node.
    pub per_node_labels: BTreeSet<String>,
    /// DaemonSet and static pods.
    pub daemon_pods: Vec<Pod>,
    /// DaemonSet pods that give up their room to any workload.
    pub expendable: Vec<Pod>,
    /// The zones that a new node may land in, each with the group's nodes there. Empty if only one.
    pub zones: Vec<(String, u32)>,
    /// No real node has been seen, so it lacks the labels and reservations that only a node shows.
    pub is_declared: bool,
    /// The keys of taints that only its remembered node had.
    pub remembered_taints: Vec<String>,
}

impl NodeTemplate {
    pub fn all_pods(&self) -> impl Iterator<Item = &Pod> {
        self.daemon_pods.iter().chain(&self.expendable)
    }

    /// Where a new node may land: a position in `zones`, or none if there is no choice.
    pub fn zone_choices(&self) -> Vec<Option<usize>> {
        if self.zones.is_empty() { vec![None] } else { (0..self.zones.len()).map(Some).collect() }
    }

    /// Adds a new node with its DaemonSet pods.
    pub fn add_node<'a>(&'a self, zone: Option<usize>, cluster: &mut ClusterSnapshot<'a>) -> Slot {
        let node =
            self.instantiate(cluster.node_count(), zone.map(|zone| self.zones[zone].0.as_str()));
        let slot = cluster.add_new_node(node, &self.devices);
        for pod in &self.daemon_pods {
            cluster.place(pod, slot);
        }
        for pod in &self.expendable {
            cluster.note_expendable(pod, slot);
        }
        slot
    }

    /// Adds a new node if the pod would fit it, and otherwise leaves the cluster as it was.
    pub fn add_node_for<'a>(
        &'a self,
        pod: &'a Pod,
        zone: Option<usize>,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Result<Slot, FilterFailure<'a>> {
        let before = cluster.checkpoint();
        let slot = self.add_node(zone, cluster);
        if let Err(failure) = cluster.check(&cluster.pre_filter(pod), slot) {
            cluster.roll_back(before);
            return Err(failure);
        }
        Ok(slot)
    }

    /// Checks that the pod fits a new node in some zone, and gives each zone's failure if not.
    pub fn check<'a>(
        &'a self,
        pod: &'a Pod,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Result<(), Vec<FilterFailure<'a>>> {
        let before = cluster.checkpoint();
        let zones = self.zone_choices().into_iter();
        let failures: Option<Vec<FilterFailure>> =
            zones.map(|zone| self.add_node_for(pod, zone, cluster).err()).collect();
        cluster.roll_back(before);
        failures.map_or(Ok(()), Err)
    }

    /// Returns one new node, with a name of its own.
    fn instantiate(&self, serial: usize, zone: Option<&str>) -> Node {
        let mut node = self.node.clone();
        node.name = format!("{} #{serial}", node.name);
        node.labels.extend(self.per_node_labels.iter().map(|key| (key.clone(), node.name.clone())));
        if let Some(zone) = zone {
            let keys = self.node.labels.keys().filter(|key| repeats_zone(key, &self.node.labels));
            for key in keys.map(String::as_str).chain([ZONE_LABEL]) {
                node.labels.insert(key.to_owned(), zone.to_owned());
            }
        }
        node
    }

    /// What is left for workloads.
    pub fn free(&self) -> Resources {
        let mut offered = self.node.allocatable.clone();
        offered.raise_to(&self.served);
        self.left_by_daemons(offered)
    }

    /// The same, without what comes from devices.
    pub fn free_allocatable(&self) -> Resources {
        self.left_by_daemons(self.node.allocatable.clone())
    }

    fn left_by_daemons(&self, mut free: Resources) -> Resources {
        for pod in &self.daemon_pods {
            free.subtract(&pod.shape.requests);
        }
        free.pods = (free.pods - self.daemon_pods.len() as i64).max(0);
        free
    }
}
