//! Plays Cluster API's controllers. They act only when a test calls [`Capi::reconcile`].

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::kube::Kube;
use super::{crds, items, kubelet, merged, name};

pub const MIN_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
pub const MAX_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
pub const DELETE_MACHINE: &str = "cluster.x-k8s.io/delete-machine";
pub const GROUP_STATE: &str = "autoscale/group-state";

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Kind {
    Deployment,
    Set,
    PoolWithMachines,
    /// Lowering its size removes its oldest node.
    PoolWithoutMachines,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Deployment => "MachineDeployment",
            Self::Set => "MachineSet",
            Self::PoolWithMachines | Self::PoolWithoutMachines => "MachinePool",
        }
    }
}

/// Its machines and nodes are named `NAME-1`, `NAME-2`, ..., and its nodes are labelled `group=NAME`.
#[derive(Clone)]
pub struct Group {
    pub name: &'static str,
    pub kind: Kind,
    pub size: u64,
    pub min: u64,
    pub max: u64,
    /// The most machines that ever get a node.
    pub stock: usize,
    /// Merged into the group's object.
    pub object: Value,
    /// Merged into each of its nodes.
    pub node: Value,
}

pub fn group(name: &'static str, size: u64) -> Group {
    Group { name, kind: Kind::Deployment, size, min: 0, max: 10, stock: usize::MAX, object: json!({}), node: json!({}) }
}

/// What the controllers have done so far.
#[derive(Default, Clone, Debug, PartialEq)]
pub struct Ledger {
    pub created: Vec<String>,
    pub deleted: Vec<String>,
    /// Pods that were still running when their node went.
    pub killed_pods: Vec<String>,
}

pub struct Capi {
    pub management: Kube,
    workload: Kube,
    version: &'static str,
    groups: RefCell<BTreeMap<&'static str, Group>>,
    ledger: RefCell<Ledger>,
}

impl Capi {
    pub fn new(management: &Kube, workload: &Kube, version: &'static str) -> Self {
        let capi = Self {
            management: management.clone(),
            workload: workload.clone(),
            version,
            groups: RefCell::default(),
            ledger: RefCell::default(),
        };
        crds::install(management, version);
        crds::KINDS.iter().for_each(|kind| management.delete_all(&capi.collection(kind)));
        management.delete_all(crds::TEMPLATES);
        capi.create("Cluster", json!({ "metadata": { "name": "test" }, "spec": { "paused": false } }));
        capi
    }

    pub fn collection(&self, kind: &str) -> String {
        format!("/apis/cluster.x-k8s.io/{}/namespaces/default/{}", self.version, crds::plural(kind))
    }

    pub fn create(&self, kind: &str, object: Value) -> Value {
        let header = json!({ "apiVersion": format!("cluster.x-k8s.io/{}", self.version), "kind": kind });
        self.management.create(&self.collection(kind), merged(header, object))
    }

    /// Creates the group, its infrastructure template, and its first machines and nodes.
    pub fn add(&self, group: Group) {
        let header = json!({ "apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1", "kind": "TestMachineTemplate", "metadata": { "name": group.name } });
        self.management.create(crds::TEMPLATES, header);
        self.set_template_status(group.name, json!({ "capacity": { "cpu": "4", "memory": "16Gi" } }));
        let annotations = json!({
            MIN_SIZE: group.min.to_string(),
            MAX_SIZE: group.max.to_string(),
            "capacity.cluster-autoscaler.kubernetes.io/labels": format!("group={}", group.name),
        });
        let size = json!({ "capacity.cluster-autoscaler.kubernetes.io/cpu": "4", "capacity.cluster-autoscaler.kubernetes.io/memory": "16Gi" });
        let annotations = if group.kind == Kind::PoolWithMachines { merged(annotations, size) } else { annotations };
        let object =
            json!({ "metadata": { "name": group.name, "annotations": annotations }, "spec": self.spec(&group) });
        let object = self.create(group.kind.name(), merged(object, group.object.clone()));
        if group.kind == Kind::Deployment {
            self.add_machine_set(&group, &object, 1, group.size);
        }
        self.groups.borrow_mut().insert(group.name, group);
        self.reconcile();
    }

    pub fn set_template_status(&self, name: &str, status: Value) {
        self.management.patch(crds::TEMPLATES, &format!("{name}/status"), json!({ "status": status })).unwrap();
    }

    /// Gives a MachineDeployment a second MachineSet with one machine, as a rollout's surge does.
    pub fn start_rollout(&self, name: &str) {
        self.add_machine_set(&self.groups.borrow()[name], &self.object(name), 2, 1);
        self.reconcile();
    }

    pub fn set_stock(&self, name: &str, stock: usize) {
        self.groups.borrow_mut().get_mut(name).unwrap().stock = stock;
    }

    pub fn object(&self, name: &str) -> Value {
        self.management.get(&self.collection(self.groups.borrow()[name].kind.name()), name).unwrap()
    }

    pub fn patch(&self, name: &str, patch: Value) {
        self.management.patch(&self.collection(self.groups.borrow()[name].kind.name()), name, patch).unwrap();
    }

    pub fn annotate(&self, name: &str, key: &str, value: impl Into<Value>) {
        self.patch(name, json!({ "metadata": { "annotations": { key: value.into() } } }));
    }

    pub fn size(&self, name: &str) -> u64 {
        self.object(name)["spec"]["replicas"].as_u64().unwrap()
    }

    pub fn state(&self, name: &str) -> Value {
        self.object(name)["metadata"]["annotations"][GROUP_STATE]
            .as_str()
            .map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
    }

    pub fn marked_machines(&self) -> Vec<String> {
        let machines = self.management.list(&self.collection("Machine"));
        machines.iter().filter(|machine| is_marked(machine)).map(|machine| name(machine).to_owned()).collect()
    }

    pub fn ledger(&self) -> Ledger {
        self.ledger.borrow().clone()
    }

    /// Brings every group's machines and nodes in line with its size.
    pub fn reconcile(&self) {
        for group in self.groups.borrow().values() {
            let object = self.object(group.name);
            let Some(size) = object["spec"]["replicas"].as_u64() else { continue };
            match group.kind {
                Kind::Deployment => {
                    let sets = self.owned("MachineSet", &object);
                    if let [only] = sets.as_slice() {
                        self.management.patch(
                            &self.collection("MachineSet"),
                            name(only),
                            json!({ "spec": { "replicas": size } }),
                        );
                    }
                    for set in self.owned("MachineSet", &object) {
                        self.reconcile_machines(group, &merged(set, json!({ "kind": "MachineSet" })));
                    }
                }
                Kind::Set => drop(self.reconcile_machines(group, &object)),
                Kind::PoolWithMachines => self.list_in_pool(group, &self.reconcile_machines(group, &object)),
                Kind::PoolWithoutMachines => self.reconcile_bare_pool(group, &object),
            }
        }
    }

    /// Deletes in Cluster API's order: marked, then without a node, then oldest. Returns the nodes.
    fn reconcile_machines(&self, group: &Group, owner: &Value) -> Vec<String> {
        let (collection, size) = (self.collection("Machine"), owner["spec"]["replicas"].as_u64().unwrap() as usize);
        let mut machines = self.owned("Machine", owner);
        machines.sort_by_key(|machine| (!is_marked(machine), has_joined(machine), ordinal(name(machine))));
        for machine in machines.drain(..machines.len().saturating_sub(size)) {
            self.management.delete(&collection, name(&machine));
            self.destroy(name(&machine));
        }
        while machines.len() < size {
            let metadata = json!({ "name": self.next_name(group), "labels": { "group": group.name }, "ownerReferences": [self.reference_to(owner)] });
            machines.push(
                self.create("Machine", json!({ "metadata": metadata, "spec": self.spec(group)["template"]["spec"] })),
            );
        }
        machines.sort_by_key(|machine| (!has_joined(machine), ordinal(name(machine))));
        let joined = machines.iter().filter(|machine| has_joined(machine)).count();
        machines.truncate(joined.max(group.stock));
        for machine in machines.iter().skip(joined).map(name) {
            let annotations =
                json!({ "cluster.x-k8s.io/machine": machine, "cluster.x-k8s.io/cluster-namespace": "default" });
            self.boot(group, machine, annotations);
            self.management.patch(&collection, machine, json!({ "spec": { "providerID": provider_id(machine) } }));
            self.management.patch(
                &collection,
                &format!("{machine}/status"),
                json!({ "status": { "nodeRef": { "name": machine } } }),
            );
        }
        machines.iter().map(|machine| name(machine).to_owned()).collect()
    }

    fn reconcile_bare_pool(&self, group: &Group, pool: &Value) {
        let size = pool["spec"]["replicas"].as_u64().unwrap() as usize;
        let ids = items(&pool["spec"]["providerIDList"]).iter();
        let mut nodes: Vec<String> =
            ids.map(|id| id.as_str().unwrap().rsplit('/').next().unwrap().to_owned()).collect();
        nodes.drain(..nodes.len().saturating_sub(size)).for_each(|node| self.destroy(&node));
        while nodes.len() < size.min(group.stock) {
            nodes.push(self.next_name(group));
            self.boot(group, &nodes[nodes.len() - 1], json!({}));
        }
        self.list_in_pool(group, &nodes);
    }

    fn list_in_pool(&self, group: &Group, nodes: &[String]) {
        let ids: Vec<String> = nodes.iter().map(|node| provider_id(node)).collect();
        self.patch(group.name, json!({ "spec": { "providerIDList": ids } }));
    }

    fn boot(&self, group: &Group, name: &str, annotations: Value) {
        let node = json!({ "metadata": { "labels": { "group": group.name }, "annotations": annotations }, "spec": { "providerID": provider_id(name) } });
        kubelet::register(&self.workload, name, merged(node, group.node.clone()));
    }

    fn destroy(&self, name: &str) {
        let mut ledger = self.ledger.borrow_mut();
        ledger.deleted.push(name.to_owned());
        ledger.killed_pods.extend(kubelet::power_off(&self.workload, name));
    }

    fn next_name(&self, group: &Group) -> String {
        let created = &mut self.ledger.borrow_mut().created;
        let number =
            created.iter().filter(|name| name.rsplit_once('-').is_some_and(|(prefix, _)| prefix == group.name)).count()
                + 1;
        created.push(format!("{}-{number}", group.name));
        created[created.len() - 1].clone()
    }

    /// Like the real controller, it copies the MachineDeployment's annotations.
    fn add_machine_set(&self, group: &Group, deployment: &Value, revision: u32, size: u64) {
        let annotations = merged(
            deployment["metadata"]["annotations"].clone(),
            json!({ "machinedeployment.clusters.x-k8s.io/revision": revision.to_string() }),
        );
        let metadata = json!({ "name": format!("{}-r{revision}", group.name), "annotations": annotations, "ownerReferences": [self.reference_to(deployment)] });
        self.create(
            "MachineSet",
            json!({ "metadata": metadata, "spec": merged(self.spec(group), json!({ "replicas": size })) }),
        );
    }

    fn spec(&self, group: &Group) -> Value {
        let api = match self.version {
            "v1beta1" => json!({ "apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1" }),
            _ => json!({ "apiGroup": "infrastructure.cluster.x-k8s.io" }),
        };
        let cluster = group.object["spec"]["clusterName"].as_str().unwrap_or("test");
        let kind = if group.kind == Kind::PoolWithMachines { "DevMachinePool" } else { "TestMachineTemplate" };
        let infrastructure = merged(api, json!({ "kind": kind, "name": group.name }));
        json!({
            "clusterName": cluster,
            "replicas": group.size,
            "selector": { "matchLabels": { "group": group.name } },
            "template": { "spec": { "clusterName": cluster, "bootstrap": { "dataSecretName": "none" }, "infrastructureRef": infrastructure } },
        })
    }

    fn owned(&self, kind: &str, owner: &Value) -> Vec<Value> {
        let all = self.management.list(&self.collection(kind));
        all.into_iter()
            .filter(|object| object["metadata"]["ownerReferences"][0]["uid"] == owner["metadata"]["uid"])
            .collect()
    }

    fn reference_to(&self, owner: &Value) -> Value {
        let api_version = format!("cluster.x-k8s.io/{}", self.version);
        json!({ "apiVersion": api_version, "kind": owner["kind"], "name": name(owner), "uid": owner["metadata"]["uid"], "controller": true })
    }
}

fn provider_id(name: &str) -> String {
    format!("test:///{name}")
}

fn ordinal(name: &str) -> u32 {
    name.rsplit('-').next().unwrap().parse().unwrap()
}

fn is_marked(machine: &Value) -> bool {
    !machine["metadata"]["annotations"][DELETE_MACHINE].is_null()
}

fn has_joined(machine: &Value) -> bool {
    !machine["status"]["nodeRef"].is_null()
}
