//! What must hold, worked out by counting CPUs.

use autoscale::model::{
    Change, DELETION_TAINT, Node, NodeCondition, NodeGroup, Pod, ProvisioningRequest, StatusUpdate,
    Workloads,
};

use super::setup::{NODE_CPUS, Setup};

pub type Verdict = Result<(), String>;

fn require(holds: bool, facts: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(facts()) }
}

pub struct Truth {
    pub nodes: Vec<Node>,
    pub groups: Vec<NodeGroup>,
    pub workloads: Workloads,
}

impl Truth {
    pub fn check_status(&self, update: &StatusUpdate) -> Verdict {
        let requests = &self.workloads.capacity.requests;
        let Some(request) = requests.iter().find(|it| it.object.name == update.object.name) else {
            return Ok(());
        };
        if update.object.holds("Provisioned").is_none()
            || request.object.holds("Provisioned").is_some()
        {
            return Ok(());
        }
        let (room, wanted) =
            (self.free_milli_cpu(None), milli_cpu(request) + self.booked_milli_cpu());
        require(room >= wanted, || {
            format!("{} is provisioned with room for {room}m of {wanted}m", request.object.name)
        })
    }

    /// A node that is closed to pods takes no booked room with it.
    pub fn check_marks(&self, node: &Node) -> Verdict {
        if !node.has_taint(DELETION_TAINT) {
            return Ok(());
        }
        let (before, after) = (self.free_milli_cpu(None), self.free_milli_cpu(Some(&node.name)));
        require(after >= before.min(self.booked_milli_cpu()), || {
            format!("{} has booked room", node.name)
        })
    }

    pub fn check_change(&self, group: &NodeGroup, change: &Change) -> Verdict {
        let size = change.size_after(group.target_size);
        require(size <= group.max, || format!("{} grows to {size}", group.id))?;
        let nodes = change.instances().iter().filter_map(|id| group.instance(id)?.node.as_deref());
        for node in nodes {
            require(self.pods_on(node).all(|pod| pod.deletion_timestamp.is_some()), || {
                format!("{node} is removed with pods on it")
            })?;
        }
        if size <= group.target_size {
            return Ok(());
        }
        // One group never needs more than all that is asked for, beside the nodes that are in use or
        // on their way out.
        let needed = (self.asked_milli_cpu() as u64).div_ceil(NODE_CPUS as u64 * 1000) as u32;
        let busy = group
            .instances
            .iter()
            .filter_map(|it| it.node.as_deref())
            .filter(|node| self.pods_on(node).count() > 0 || self.is_draining(node));
        let most = needed + busy.count() as u32;
        require(size <= most, || {
            format!("{} grows to {size}, and all demand fills {most}", group.id)
        })
    }

    pub fn check_rest(&self, setup: &Setup) -> Verdict {
        let per_node = setup.pods_per_node();
        let running = |name: &str| {
            let own = self.workloads.pods.iter().filter(|pod| pod.shape.labels["app"] == name);
            own.filter(|pod| pod.node().is_some()).count() as i64
        };
        let all_running: i64 = setup.demands.iter().map(|it| running(&it.name)).sum();
        let room = setup.most_nodes * per_node - all_running;
        let mut spare = 0;
        for demand in &setup.demands {
            let (name, missing) = (&demand.name, demand.replicas - running(&demand.name));
            match demand.kind {
                "capacity-buffer" => spare += demand.replicas,
                "deployment" => require(missing == 0 || room == 0, || {
                    format!("{name} waits, with room for {room}")
                })?,
                // The scheduler knows of no booking, so other pods may take a part of it.
                "provisioning-request" if self.was_provisioned(name) => {}
                _ => require(missing == 0 || missing > room, || {
                    format!("{name} lacks {missing} pods, with room for {room}")
                })?,
            }
        }
        let free = self.nodes.len() as i64 * per_node - all_running;
        require(free >= spare.min(room), || {
            format!("the buffers have room for {free} of {spare} pods")
        })?;
        let empty = self.nodes.iter().filter(|node| self.pods_on(&node.name).count() == 0).count();
        require(empty as u64 <= (spare as u64).div_ceil(per_node as u64), || {
            format!("{empty} nodes are idle")
        })?;
        let size: u32 = self.groups.iter().map(|group| group.target_size).sum();
        require(size as usize == self.nodes.len(), || {
            format!("{size} nodes are asked for, and {} run", self.nodes.len())
        })
    }

    fn is_draining(&self, name: &str) -> bool {
        self.nodes.iter().any(|node| node.name == name && node.has_taint(DELETION_TAINT))
    }

    fn was_provisioned(&self, name: &str) -> bool {
        let mut requests = self.workloads.capacity.requests.iter();
        requests.any(|it| it.object.name == name && it.object.holds("Provisioned").is_some())
    }

    fn pods_on(&self, node: &str) -> impl Iterator<Item = &Pod> {
        self.workloads.pods.iter().filter(move |pod| pod.node() == Some(node))
    }

    /// On the ready nodes that take pods.
    fn free_milli_cpu(&self, without: Option<&str>) -> i64 {
        let open = self.nodes.iter().filter(|node| {
            node.condition == NodeCondition::Ready
                && self
                    .workloads
                    .devices
                    .as_ref()
                    .is_none_or(|it| it.local_pools.contains_key(&node.name))
                && !node.has_taint(DELETION_TAINT)
                && Some(node.name.as_str()) != without
        });
        let used = |node: &Node| {
            let staying = self.pods_on(&node.name).filter(|pod| pod.deletion_timestamp.is_none());
            staying.map(|pod| pod.shape.requests.milli_cpu).sum::<i64>()
        };
        open.map(|node| NODE_CPUS * 1000 - used(node)).sum()
    }

    /// Of the requests that are provisioned, and whose pods have not been made yet.
    fn booked_milli_cpu(&self) -> i64 {
        let is_booked = |it: &&ProvisioningRequest| {
            let is_used = self
                .workloads
                .pods
                .iter()
                .any(|pod| pod.shape.consumes.as_ref() == Some(&it.object.name));
            it.object.holds("Provisioned").is_some()
                && it.object.holds("BookingExpired").is_none()
                && !is_used
        };
        self.workloads.capacity.requests.iter().filter(is_booked).map(milli_cpu).sum()
    }

    /// By pods, requests and buffers.
    fn asked_milli_cpu(&self) -> i64 {
        let capacity = &self.workloads.capacity;
        let pods = self.workloads.pods.iter().map(|pod| pod.shape.requests.milli_cpu);
        let buffers = capacity.buffers.iter().map(|it| {
            it.replicas.unwrap() * it.source.as_ref().unwrap().pod.shape.requests.milli_cpu
        });
        let waiting =
            capacity.requests.iter().filter(|it| it.object.holds("BookingExpired").is_none());
        pods.chain(buffers).chain(waiting.map(milli_cpu)).sum()
    }
}

fn milli_cpu(request: &ProvisioningRequest) -> i64 {
    let sets = request.pod_sets.iter();
    sets.map(|set| set.count * set.pod.as_ref().unwrap().shape.requests.milli_cpu).sum()
}
