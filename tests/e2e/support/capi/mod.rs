//! Cluster API's objects, and its controllers: a stand-in, or the real ones where [`manager`] finds
//! them. Either way they act only while a test calls [`Capi::reconcile`].

mod cloud;
pub mod manager;
mod provider;
mod stand_in;

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::cloud::Cloud;
pub use self::cloud::Ledger;
use self::manager::Manager;
use super::control_plane::ControlPlane;
use super::kube::{Kube, NODES};
use super::{crds, kubelet, merged, name, wait_until};

pub const MIN_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
pub const MAX_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
pub const DELETE_MACHINE: &str = "cluster.x-k8s.io/delete-machine";
pub const GROUP_STATE: &str = "autoscale/group-state";
const REMEDIATE_MACHINE: &str = "cluster.x-k8s.io/remediate-machine";
const TEMPLATE: &str = "TestMachineTemplate";

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Kind {
    Deployment,
    Set,
    PoolWithMachines,
    /// Has Machines, and removes its oldest whichever is marked.
    PoolThatIgnoresMarks,
    /// Lowering its size removes its oldest node.
    PoolWithoutMachines,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Deployment => "MachineDeployment",
            Self::Set => "MachineSet",
            Self::PoolWithMachines | Self::PoolThatIgnoresMarks | Self::PoolWithoutMachines => {
                "MachinePool"
            }
        }
    }

    fn infrastructure(self) -> &'static str {
        match self {
            Self::Deployment | Self::Set => TEMPLATE,
            Self::PoolWithMachines => "DevMachinePool",
            Self::PoolThatIgnoresMarks | Self::PoolWithoutMachines => "TestMachinePool",
        }
    }

    fn is_pool_with_machines(self) -> bool {
        matches!(self, Self::PoolWithMachines | Self::PoolThatIgnoresMarks)
    }
}

/// Its machines and nodes are named `NAME-1`, `NAME-2`, ..., and its nodes are labelled
/// `group=NAME`. [`Capi::machine`] gives the name of a machine's Machine.
#[derive(Clone)]
pub struct Group {
    pub name: &'static str,
    pub kind: Kind,
    pub size: u64,
    pub min: u64,
    pub max: u64,
    /// The most machines that ever get a node.
    pub stock: usize,
    /// What the infrastructure provider says of the other machines.
    pub error: Option<&'static str>,
    /// Merged into the group's object.
    pub object: Value,
    /// Merged into each of its nodes.
    pub node: Value,
}

pub fn group(name: &'static str, size: u64) -> Group {
    let (object, node) = (json!({}), json!({}));
    Group {
        name,
        kind: Kind::Deployment,
        size,
        min: 0,
        max: 10,
        stock: usize::MAX,
        error: None,
        object,
        node,
    }
}

impl Group {
    fn cluster(&self) -> &str {
        self.object["spec"]["clusterName"].as_str().unwrap_or("test")
    }

    /// The conditions of a machine beyond the stock.
    fn failure(&self, condition: &str) -> Option<Value> {
        Some(json!([{
            "type": condition,
            "status": "False",
            "severity": "Error",
            "reason": "InstanceProvisionFailed",
            "message": self.error?,
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        }]))
    }
}

pub struct Capi {
    pub management: Kube,
    workload: Kube,
    version: &'static str,
    /// The real controllers, if they run.
    manager: Option<Manager>,
    groups: RefCell<BTreeMap<&'static str, Group>>,
    cloud: Cloud,
}

impl Capi {
    /// With the real controllers if the management plane has started them.
    pub fn on(management: &ControlPlane, workload: &Kube, version: &'static str) -> Self {
        let Some(manager) = &management.cluster_api else {
            return Self::new(&management.admin, workload, version);
        };
        let capi = Self::empty(&management.admin, workload, version, Some(manager.clone()));
        capi.start_afresh(management);
        capi
    }

    /// With the stand-in.
    pub fn new(management: &Kube, workload: &Kube, version: &'static str) -> Self {
        let capi = Self::empty(management, workload, version, None);
        crds::install(management, version);
        let machines = capi.collection("Machine");
        for machine in &management.list(&machines) {
            capi.erase(&machines, name(machine));
        }
        for kind in crds::KINDS {
            management.delete_all(&capi.collection(kind));
        }
        for kind in crds::INFRASTRUCTURE_KINDS {
            management.delete_all(&crds::infrastructure(kind));
        }
        capi.create(
            "Cluster",
            json!({ "metadata": { "name": "test" }, "spec": { "paused": false } }),
        );
        capi
    }

    fn empty(
        management: &Kube,
        workload: &Kube,
        version: &'static str,
        manager: Option<Manager>,
    ) -> Self {
        let (management, cloud) = (management.clone(), Cloud::new(workload));
        Self {
            management,
            workload: workload.clone(),
            version,
            manager,
            groups: RefCell::default(),
            cloud,
        }
    }

    /// The real CRDs serve both versions, so a pass must be told to use the older.
    pub fn unpreferred_version(&self) -> Option<&'static str> {
        (self.manager.is_some() && self.version != "v1beta2").then_some(self.version)
    }

    pub fn collection(&self, kind: &str) -> String {
        format!("/apis/cluster.x-k8s.io/{}/namespaces/default/{}", self.version, crds::plural(kind))
    }

    pub fn create(&self, kind: &str, object: Value) -> Value {
        let header =
            json!({ "apiVersion": format!("cluster.x-k8s.io/{}", self.version), "kind": kind });
        self.management.create(&self.collection(kind), merged(header, object))
    }

    /// Creates the group, its infrastructure template or pool, and its first machines and nodes.
    pub fn add(&self, group: Group) {
        self.add_infrastructure(group.kind, group.name);
        if self.manager.is_some() {
            self.ensure_cluster(group.cluster());
        }
        let annotations = json!({
            MIN_SIZE: group.min.to_string(),
            MAX_SIZE: group.max.to_string(),
            "capacity.cluster-autoscaler.kubernetes.io/labels": format!("group={}", group.name),
        });
        let object = json!({ "metadata": { "name": group.name, "annotations": annotations }, "spec": self.spec(&group) });
        self.create(group.kind.name(), merged(object, group.object.clone()));
        self.groups.borrow_mut().insert(group.name, group);
        self.reconcile();
    }

    fn add_infrastructure(&self, kind: Kind, name: &str) {
        let mut status = json!({ "capacity": { "cpu": "4", "memory": "16Gi" } });
        if kind.is_pool_with_machines() {
            status["infrastructureMachineKind"] = json!("TestMachine");
        }
        let object = json!({ "metadata": { "name": name }, "spec": { "template": { "spec": {} } }, "status": status });
        self.create_infrastructure(kind.infrastructure(), object);
    }

    fn create_infrastructure(&self, kind: &str, object: Value) {
        let header =
            json!({ "apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1", "kind": kind });
        self.management.create(&crds::infrastructure(kind), merged(header, object));
    }

    pub fn set_template_status(&self, name: &str, status: Value) {
        let kind = self.groups.borrow()[name].kind.infrastructure();
        self.management
            .patch(&crds::infrastructure(kind), name, json!({ "status": status }))
            .unwrap();
    }

    /// Gives a MachineDeployment the template `NAME-next`. The rollout stalls after one new
    /// machine, whose Node is ready but reports no pressure conditions, so that its Machine is not
    /// available.
    pub fn start_rollout(&self, name: &str) {
        let (template, usual_node) =
            (format!("{name}-next"), self.groups.borrow()[name].node.clone());
        self.add_infrastructure(Kind::Deployment, &template);
        let only_ready =
            json!({ "status": { "conditions": [{ "type": "Ready", "status": "True" }] } });
        self.groups.borrow_mut().get_mut(name).unwrap().node =
            merged(usual_node.clone(), only_ready);
        self.patch(name, json!({ "spec": { "template": { "spec": { "infrastructureRef": { "name": template } } } } }));
        self.reconcile_until("the rollout has surged", || {
            self.nodes_of(name).len() as u64 > self.size(name)
        });
        self.groups.borrow_mut().get_mut(name).unwrap().node = usual_node;
    }

    /// Lets every Node of the group report all its conditions, and the rollout run to its end.
    pub fn finish_rollout(&self, name: &str) {
        for node in &self.nodes_of(name) {
            kubelet::set_ready(&self.workload, super::name(node), true);
        }
        self.reconcile_until("the rollout is over", || {
            let sets = self.owned("MachineSet", &self.object(name));
            sets.iter().filter(|set| !self.owned("Machine", set).is_empty()).count() == 1
        });
    }

    fn reconcile_until(&self, what: &str, is_done: impl Fn() -> bool) {
        wait_until(what, || {
            self.reconcile();
            is_done()
        });
    }

    /// Has a MachineHealthCheck find the machine unhealthy. Its own timeouts would go by real time.
    pub fn fail_health_check(&self, machine: &str) {
        if self.manager.is_some() {
            self.ensure_health_check();
        }
        self.management.annotate(
            &self.collection("Machine"),
            &self.machine(machine),
            REMEDIATE_MACHINE,
            "",
        );
    }

    /// Takes the Machine away and leaves its machine running, as stripping its finalizer by hand
    /// does.
    pub fn lose_machine(&self, machine: &str) {
        self.erase(&self.collection("Machine"), &self.machine(machine));
        self.cloud.forget(machine);
    }

    pub fn set_stock(&self, name: &str, stock: usize) {
        self.groups.borrow_mut().get_mut(name).unwrap().stock = stock;
    }

    /// The name of the Machine for a machine such as `web-1`. A real MachineSet makes names up.
    pub fn machine(&self, machine: &str) -> String {
        self.cloud.machine_of(machine)
    }

    pub fn object(&self, name: &str) -> Value {
        self.management.get(&self.collection(self.groups.borrow()[name].kind.name()), name).unwrap()
    }

    pub fn patch(&self, name: &str, patch: Value) {
        self.management
            .patch(&self.collection(self.groups.borrow()[name].kind.name()), name, patch)
            .unwrap();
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

    /// By names such as `web-1`.
    pub fn marked_machines(&self) -> Vec<String> {
        let machines = self.management.list(&self.collection("Machine"));
        let marked = machines.iter().filter(|machine| is_marked(machine));
        let mut names: Vec<String> =
            marked.map(|machine| self.cloud.name_of(name(machine)).unwrap()).collect();
        names.sort();
        names
    }

    pub fn ledger(&self) -> Ledger {
        self.cloud.ledger()
    }

    /// Brings every group's machines and nodes in line with its size, as far as drains and stock
    /// allow.
    pub fn reconcile(&self) {
        match &self.manager {
            Some(manager) => self.serve_real_controllers(manager),
            None => self.play_controllers(),
        }
    }

    fn spec(&self, group: &Group) -> Value {
        let api = match self.version {
            "v1beta1" => json!({ "apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1" }),
            _ => json!({ "apiGroup": "infrastructure.cluster.x-k8s.io" }),
        };
        let infrastructure =
            merged(api, json!({ "kind": group.kind.infrastructure(), "name": group.name }));
        let machine = json!({ "clusterName": group.cluster(), "bootstrap": { "dataSecretName": "none" }, "infrastructureRef": infrastructure });
        json!({
            "clusterName": group.cluster(),
            "replicas": group.size,
            "selector": { "matchLabels": { "group": group.name } },
            "template": { "metadata": { "labels": { "group": group.name } }, "spec": machine },
        })
    }

    /// Whether no controller would touch it: it is paused, or has no size.
    fn is_left_alone(&self, object: &Value) -> bool {
        let cluster = self
            .management
            .get(&self.collection("Cluster"), object["spec"]["clusterName"].as_str().unwrap());
        object["spec"]["replicas"].is_null()
            || has_annotation(object, "cluster.x-k8s.io/paused")
            || cluster.is_some_and(|cluster| cluster["spec"]["paused"] == true)
    }

    fn nodes_of(&self, group: &str) -> Vec<Value> {
        self.workload.list(&format!("{NODES}?labelSelector=group={group}"))
    }

    fn owned(&self, kind: &str, owner: &Value) -> Vec<Value> {
        self.management
            .list(&self.collection(kind))
            .into_iter()
            .filter(|object| is_owned_by(object, owner))
            .collect()
    }

    fn erase(&self, collection: &str, name: &str) {
        self.management.patch(collection, name, json!({ "metadata": { "finalizers": null } }));
        self.management.delete(collection, name);
    }
}

fn replicas(object: &Value) -> usize {
    object["spec"]["replicas"].as_u64().unwrap() as usize
}

fn is_owned_by(object: &Value, owner: &Value) -> bool {
    super::items(&object["metadata"]["ownerReferences"])
        .iter()
        .any(|it| it["uid"] == owner["metadata"]["uid"])
}

fn has_annotation(object: &Value, key: &str) -> bool {
    !object["metadata"]["annotations"][key].is_null()
}

fn is_marked(machine: &Value) -> bool {
    has_annotation(machine, DELETE_MACHINE)
}

fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

fn has_joined(machine: &Value) -> bool {
    !machine["status"]["nodeRef"].is_null()
}
