//! The machines themselves: their names, their Nodes, and a record of what became of them.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Group;
use crate::support::kube::Kube;
use crate::support::{kubelet, merged};

/// What the controllers have done so far.
#[derive(Default, Clone, Debug, PartialEq)]
pub struct Ledger {
    pub created: Vec<String>,
    pub deleted: Vec<String>,
    /// Pods that were still running when their node's removal began.
    pub killed_pods: Vec<String>,
}

#[derive(Clone)]
pub struct Vm {
    /// Such as `web-1`, which is also its Node's name.
    pub name: String,
    pub group: &'static str,
    /// Its Machine's name, were it to have one.
    pub machine: String,
    pub has_booted: bool,
}

pub struct Cloud {
    workload: Kube,
    /// Oldest first.
    vms: RefCell<Vec<Vm>>,
    /// By the name of each machine there has been.
    machine_names: RefCell<BTreeMap<String, String>>,
    ledger: RefCell<Ledger>,
}

impl Cloud {
    pub fn new(workload: &Kube) -> Self {
        let workload = workload.clone();
        Self {
            workload,
            vms: RefCell::default(),
            machine_names: RefCell::default(),
            ledger: RefCell::default(),
        }
    }

    pub fn ledger(&self) -> Ledger {
        self.ledger.borrow().clone()
    }

    pub fn vms_of(&self, group: &Group) -> Vec<Vm> {
        self.vms.borrow().iter().filter(|vm| vm.group == group.name).cloned().collect()
    }

    pub fn machine_of(&self, name: &str) -> String {
        self.machine_names.borrow()[name].clone()
    }

    pub fn name_of(&self, machine: &str) -> Option<String> {
        self.machine_names
            .borrow()
            .iter()
            .find(|(_, known)| *known == machine)
            .map(|(name, _)| name.clone())
    }

    /// Returns its name, which is also its Machine's unless that has one already.
    pub fn create(&self, group: &Group, machine: Option<&str>) -> String {
        let created = &mut self.ledger.borrow_mut().created;
        let is_of_group =
            |name: &&String| name.rsplit_once('-').is_some_and(|(prefix, _)| prefix == group.name);
        let name = format!("{}-{}", group.name, created.iter().filter(is_of_group).count() + 1);
        created.push(name.clone());
        let machine = machine.unwrap_or(&name).to_owned();
        self.machine_names.borrow_mut().insert(name.clone(), machine.clone());
        self.vms.borrow_mut().push(Vm {
            name: name.clone(),
            group: group.name,
            machine,
            has_booted: false,
        });
        name
    }

    pub fn has_stock(&self, group: &Group) -> bool {
        self.vms.borrow().iter().filter(|vm| vm.group == group.name && vm.has_booted).count()
            < group.stock
    }

    pub fn boot(&self, group: &Group, name: &str, annotations: Value) {
        self.vms.borrow_mut().iter_mut().find(|vm| vm.name == name).unwrap().has_booted = true;
        let node = json!({ "metadata": { "labels": { "group": group.name }, "annotations": annotations }, "spec": { "providerID": provider_id(name) } });
        kubelet::register(&self.workload, name, merged(node, group.node.clone()));
    }

    /// `evicted` are the pods that Cluster API's own drain took off it.
    pub fn destroy(&self, name: &str, evicted: Vec<String>) {
        self.forget(name);
        let mut ledger = self.ledger.borrow_mut();
        ledger.deleted.push(name.to_owned());
        let mut killed = [evicted, kubelet::power_off(&self.workload, name)].concat();
        killed.sort();
        killed.dedup();
        ledger.killed_pods.extend(killed);
    }

    /// Machines that are deleted side by side end in no set order.
    pub fn sort_deleted_from(&self, position: usize) {
        self.ledger.borrow_mut().deleted[position..].sort();
    }

    pub fn forget(&self, name: &str) {
        self.vms.borrow_mut().retain(|vm| vm.name != name);
    }

    /// A pool without Machines lists only what runs, and removes its oldest.
    pub fn resize_bare_pool(&self, group: &Group, size: usize) {
        let vms = self.vms_of(group);
        for vm in vms.iter().take(vms.len().saturating_sub(size)) {
            self.destroy(&vm.name, Vec::new());
        }
        for _ in vms.len()..size.min(group.stock) {
            self.boot(group, &self.create(group, None), json!({}));
        }
    }

    pub fn provider_ids(&self, group: &Group) -> Vec<String> {
        self.vms_of(group)
            .iter()
            .filter(|vm| vm.has_booted)
            .map(|vm| provider_id(&vm.name))
            .collect()
    }

    /// Whether a disruption budget forbids evicting one of the node's pods.
    pub fn is_held_by_budget(&self, node: &str) -> bool {
        kubelet::workload_on(&self.workload, node)
            .iter()
            .any(|pod| !self.evict(pod, json!(["All"])))
    }

    /// False if a budget forbids it.
    pub fn evict(&self, pod: &Value, dry_run: Value) -> bool {
        let name = crate::support::name(pod);
        let eviction = json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": name }, "deleteOptions": { "dryRun": dry_run } });
        let path = format!("{}/{name}/eviction", kubelet::collection_of(pod));
        self.workload.request("POST", &path, Some(&eviction)).unwrap().0 != 429
    }
}

pub fn provider_id(name: &str) -> String {
    format!("test:///{name}")
}
