//! What exists in the subscription, and how accepted operations play out.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::aks::{NODE_IMAGE, Pool, VERSION};
use super::catalogue::size_named;
use super::fleet::{Fleet, Group, Supply, Vm};
use super::{ERROR_MESSAGE, LOCATION, RESOURCE_GROUP};
use crate::support::capi::Ledger;
use crate::support::http::Request;
use crate::support::kube::Kube;
use crate::support::{kubelet, merged};

/// What a scale-up leaves raised when it fails without making a VM. No source settles it.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Leftover {
    Nothing,
    /// An agent pool's count, but not its scale set's capacity.
    Count,
    CountAndCapacity,
}

/// What a VirtualMachines pool's `virtualMachineNodesStatus` counts. No source settles it for a
/// failed scale-up.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum NodesStatus {
    Absent,
    Vms,
    RequestedCount,
}

/// Where an accepted deletion names its outcome. AKS's spec has only the second, and its recordings
/// both.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Links {
    Both,
    LocationOnly,
}

pub struct World {
    kube: Kube,
    pub endpoint: String,
    /// Kept in step with the API server's proxy.
    pub time_ahead: Duration,
    pub page_size: usize,
    pub leftover: Leftover,
    pub links: Links,
    pub nodes_status: NodesStatus,
    /// Otherwise a deletion lowers a pool's count by the VMs that it deleted, and leaves any gap.
    pub deletion_resets_count: bool,
    /// Recordings show that for a PUT, but none for a PATCH.
    pub patch_obeys_if_match: bool,
    /// Merged into the managed cluster's properties.
    pub cluster: Value,
    /// By VM size.
    pub restrictions: BTreeMap<&'static str, Value>,
    /// Requests that a gateway gave up on, and that are still on their way.
    pub(super) late: Vec<Request>,
    pub fleets: Vec<Fleet>,
    pub pools: BTreeMap<&'static str, Pool>,
    /// Listed among the scale sets as they are.
    pub malformed_sets: Vec<Value>,
    /// By name: the cores that others use, and the limit.
    pub quotas: BTreeMap<&'static str, (u64, u64)>,
    pub(super) operations: Vec<Value>,
    /// By node name.
    pub ledger: Ledger,
    pub requests: Vec<Request>,
    pub entra_requests: Vec<Request>,
}

impl World {
    pub fn new(kube: &Kube) -> Self {
        Self {
            kube: kube.clone(),
            endpoint: String::new(),
            time_ahead: Duration::ZERO,
            page_size: 2,
            leftover: Leftover::CountAndCapacity,
            links: Links::Both,
            nodes_status: NodesStatus::Vms,
            deletion_resets_count: true,
            patch_obeys_if_match: true,
            cluster: json!({}),
            restrictions: BTreeMap::new(),
            late: Vec::new(),
            fleets: Vec::new(),
            pools: BTreeMap::new(),
            malformed_sets: Vec::new(),
            quotas: BTreeMap::new(),
            operations: Vec::new(),
            ledger: Ledger::default(),
            requests: Vec::new(),
            entra_requests: Vec::new(),
        }
    }

    pub fn now(&self) -> String {
        timestamp(SystemTime::now() + self.time_ahead)
    }

    /// Creates the group with its first VMs, a day old, and their nodes.
    pub fn add(&mut self, group: Group) {
        if let Some(name) = group.pool_name() {
            self.pools
                .entry(name)
                .or_insert_with(|| Pool::new(&group))
                .set_count(&group, group.size);
        }
        self.fleets.push(Fleet::new(group));
        let f = self.fleets.len() - 1;
        self.finish(f);
        let yesterday = timestamp(SystemTime::now() - Duration::from_secs(24 * 3600));
        self.fleets[f].vms.iter_mut().for_each(|vm| vm.created.clone_from(&yesterday));
        self.ledger.created.clear();
    }

    pub fn fleet(&mut self, name: &str) -> &mut Fleet {
        let f = self.position(name);
        &mut self.fleets[f]
    }

    pub fn pool(&mut self, name: &str) -> &mut Pool {
        self.pools.get_mut(name).unwrap()
    }

    pub fn land_late_requests(&mut self) {
        for request in std::mem::take(&mut self.late) {
            super::routes::answer(self, &request);
        }
    }

    /// As a person or another program would.
    pub fn scale_by_hand(&mut self, name: &str, capacity: u64) {
        self.resize(self.position(name), capacity);
    }

    /// Deletes the VM at once, as an eviction does. The Node is left to the caller.
    pub fn vanish(&mut self, name: &str, number: u64) {
        let fleet = self.fleet(name);
        fleet.vms.retain(|vm| vm.number != number);
        fleet.capacity -= 1;
    }

    /// Finishes every running operation.
    pub fn reconcile(&mut self) {
        for f in 0..self.fleets.len() {
            self.start_pool_work(f);
            if self.fleets[f].operation.is_some() {
                self.finish(f);
            }
        }
        self.finish_pool_work();
    }

    fn position(&self, name: &str) -> usize {
        self.fleets.iter().position(|fleet| fleet.group.name == name).unwrap()
    }

    pub(super) fn new_operation(&mut self) -> usize {
        self.operations.push(json!({ "status": "InProgress", "startTime": self.now() }));
        self.operations.len() - 1
    }

    /// A newer operation preempts the one that is running, and what that was deleting stays.
    pub(super) fn begin(&mut self, f: usize) -> usize {
        let operation = self.new_operation();
        let fleet = &mut self.fleets[f];
        if let Some(earlier) = fleet.operation.replace(operation) {
            self.operations[earlier] =
                json!({ "status": "Canceled", "error": { "code": "OperationPreempted" } });
            fleet
                .vms
                .iter_mut()
                .filter(|vm| vm.state == "Deleting")
                .for_each(|vm| vm.state = "Succeeded");
        }
        fleet.state = "Updating";
        fleet.is_deleting = false;
        fleet.etag += 1;
        operation
    }

    /// A lower capacity takes the highest ids, whatever runs on them.
    pub(super) fn resize(&mut self, f: usize, capacity: u64) -> usize {
        let operation = self.begin(f);
        self.fleets[f].capacity = capacity;
        self.fleets[f].vms.iter_mut().skip(capacity as usize).for_each(|vm| vm.state = "Deleting");
        self.create_vms(f);
        operation
    }

    fn create_vms(&mut self, f: usize) {
        let created = self.now();
        let fleet = &mut self.fleets[f];
        while (fleet.vms.len() as u64) < fleet.capacity && fleet.group.supply != Supply::Nothing {
            let (number, size) = (fleet.made, fleet.group.vm_size);
            let vm = Vm {
                number,
                state: "Creating",
                power: None,
                failure: None,
                created: created.clone(),
                size,
            };
            self.ledger.created.push(fleet.node_name(&vm));
            fleet.vms.push(vm);
            fleet.made += 1;
        }
    }

    fn finish(&mut self, f: usize) {
        if self.fleets[f].made == 0 {
            self.create_vms(f);
        }
        let error = self.finish_deletions(f).or(self.finish_creations(f));
        let fleet = &mut self.fleets[f];
        fleet.state = if error.is_some() { "Failed" } else { "Succeeded" };
        fleet.error = error;
        if let Some(operation) = fleet.operation.take() {
            let error = error.map(|code| json!({ "code": code, "message": ERROR_MESSAGE }));
            self.operations[operation] =
                merged(json!({ "status": fleet.state }), json!({ "error": error }));
        }
    }

    fn finish_deletions(&mut self, f: usize) -> Option<&'static str> {
        let now = self.now();
        let fleet = &mut self.fleets[f];
        if fleet.is_deleting
            && let Some(code) = fleet.deletion_error
        {
            for vm in fleet.vms.iter_mut().filter(|vm| vm.state == "Deleting") {
                vm.state = "Failed";
                vm.failure = Some((code, now.clone()));
            }
            return Some(code);
        }
        let deleted: Vec<Vm> = fleet.vms.extract_if(.., |vm| vm.state == "Deleting").collect();
        for node in deleted.iter().map(|vm| fleet.node_name(vm)) {
            self.ledger.killed_pods.extend(kubelet::power_off(&self.kube, &node));
            self.ledger.deleted.push(node);
        }
        // The capacity follows a deletion only now.
        if fleet.is_deleting {
            fleet.capacity -= deleted.len() as u64;
        }
        None
    }

    fn finish_creations(&mut self, f: usize) -> Option<&'static str> {
        let now = self.now();
        let fleet = &mut self.fleets[f];
        let mut error = None;
        if fleet.capacity > fleet.vms.len() as u64 && !fleet.is_deleting {
            error = Some("OverconstrainedAllocationRequest");
            if self.leftover != Leftover::CountAndCapacity {
                fleet.capacity = fleet.vms.len() as u64;
            }
        }
        for i in 0..fleet.vms.len() {
            let (supply, vm) = (fleet.group.supply, &mut fleet.vms[i]);
            if vm.state != "Creating" {
                continue;
            }
            let failure = match supply {
                Supply::Allocating(most) if i >= most => Some("AllocationFailed"),
                Supply::Broken(code) => Some(code),
                _ => None,
            };
            vm.state = if failure.is_some() { "Failed" } else { "Succeeded" };
            vm.power = (failure != Some("AllocationFailed")).then_some("running");
            vm.failure = failure.map(|code| (code, now.clone()));
            error = failure.or(error);
            if failure.is_none() && !matches!(supply, Supply::Joining(most) if i >= most) {
                boot(&self.kube, fleet, &fleet.vms[i]);
            }
        }
        error
    }
}

fn boot(kube: &Kube, fleet: &Fleet, vm: &Vm) {
    let size = size_named(vm.size);
    let id = fleet.vm_id(vm).replace(RESOURCE_GROUP, &RESOURCE_GROUP.to_lowercase());
    let mut labels =
        json!({ "group": fleet.group.name, "topology.kubernetes.io/region": LOCATION });
    if let Some(pool) = fleet.group.pool_name() {
        labels["kubernetes.azure.com/agentpool"] = pool.into();
        labels["kubernetes.azure.com/cluster"] = RESOURCE_GROUP.into();
        labels["kubernetes.azure.com/node-image-version"] = NODE_IMAGE.into();
    }
    let node = json!({
        "metadata": { "labels": labels },
        "spec": { "providerID": format!("azure://{id}") },
        "status": {
            "capacity": { "cpu": size.cpus.to_string(), "memory": format!("{}Gi", size.memory_gib) },
            "nodeInfo": { "kubeletVersion": format!("v{VERSION}") },
        },
    });
    kubelet::register(kube, &fleet.node_name(vm), merged(node, fleet.group.node.clone()));
}

/// With Azure's seven decimals and offset.
fn timestamp(time: SystemTime) -> String {
    format!("{:.7}", jiff::Timestamp::try_from(time).unwrap()).replace('Z', "+00:00")
}
