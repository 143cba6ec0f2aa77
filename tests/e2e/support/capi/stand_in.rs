//! Plays Cluster API's controllers, and the infrastructure provider with them.

use serde_json::{Value, json};

use super::cloud::provider_id;
use super::{
    Capi, Group, Kind, REMEDIATE_MACHINE, has_annotation, has_joined, is_deleting, is_marked,
    replicas,
};
use crate::support::kube::NODES;
use crate::support::{items, kubelet, merged, name};

const REVISION: &str = "machinedeployment.clusters.x-k8s.io/revision";

impl Capi {
    pub(super) fn play_controllers(&self) {
        for group in self.groups.borrow().values() {
            let object = self.object(group.name);
            if self.is_left_alone(&object) {
                continue;
            }
            match group.kind {
                Kind::Deployment => self.reconcile_deployment(group, &object),
                Kind::Set => self.reconcile_machines(group, &object),
                Kind::PoolWithMachines | Kind::PoolThatIgnoresMarks => {
                    self.reconcile_machines(group, &object);
                    self.list_in_pool(group);
                }
                Kind::PoolWithoutMachines => {
                    self.cloud.resize_bare_pool(group, replicas(&object));
                    self.list_in_pool(group);
                }
            }
        }
    }

    /// One step of a rolling update, with a surge of one and none unavailable.
    fn reconcile_deployment(&self, group: &Group, deployment: &Value) {
        let size = replicas(deployment);
        let is_current =
            |set: &Value| set["spec"]["template"]["spec"] == deployment["spec"]["template"]["spec"];
        let (mut current, old): (Vec<Value>, Vec<Value>) =
            self.owned("MachineSet", deployment).into_iter().partition(is_current);
        let current =
            current.pop().unwrap_or_else(|| self.add_machine_set(deployment, old.len() + 1));

        let mut old_machines = 0;
        for set in &old {
            let spare = self
                .nodes_of(group.name)
                .iter()
                .filter(|node| is_available(node))
                .count()
                .saturating_sub(size);
            self.resize_set(group, set, replicas(set).saturating_sub(spare));
            old_machines += self.owned("Machine", set).len();
        }
        self.resize_set(
            group,
            &current,
            size.min((size + 1).saturating_sub(old_machines).max(replicas(&current))),
        );
    }

    fn resize_set(&self, group: &Group, set: &Value, size: usize) {
        let patch = json!({ "spec": { "replicas": size } });
        self.reconcile_machines(
            group,
            &self.management.patch(&self.collection("MachineSet"), name(set), patch).unwrap(),
        );
    }

    /// Like the real controller, it copies the MachineDeployment's annotations.
    fn add_machine_set(&self, deployment: &Value, revision: usize) -> Value {
        let annotations = merged(
            deployment["metadata"]["annotations"].clone(),
            json!({ REVISION: revision.to_string() }),
        );
        let metadata = json!({ "name": format!("{}-r{revision}", name(deployment)), "annotations": annotations, "ownerReferences": [self.reference_to(deployment)] });
        let spec = merged(deployment["spec"].clone(), json!({ "replicas": 0, "paused": null }));
        self.create("MachineSet", json!({ "metadata": metadata, "spec": spec }))
    }

    /// A Machine counts toward the size until it is gone. Those already being deleted go first,
    /// then the marked, then those without a Node.
    fn reconcile_machines(&self, group: &Group, owner: &Value) {
        let mut machines = self.owned("Machine", owner);
        let is_doomed =
            |machine: &Value| is_deleting(machine) || has_annotation(machine, REMEDIATE_MACHINE);
        let goes_first =
            |machine: &Value| group.kind != Kind::PoolThatIgnoresMarks && is_marked(machine);
        machines.sort_by_key(|machine| {
            (!is_doomed(machine), !goes_first(machine), has_joined(machine), ordinal(machine))
        });
        let surplus = machines.len().saturating_sub(replicas(owner));
        let (mut staying, mut draining) = (Vec::new(), 0);
        for (position, machine) in machines.into_iter().enumerate() {
            if position >= surplus && !is_doomed(&machine) {
                staying.push(machine);
            } else if !self.delete_machine(name(&machine)) {
                draining += 1;
            }
        }
        for _ in staying.len() + draining..replicas(owner) {
            let metadata = json!({
                "name": self.cloud.create(group, None),
                "labels": { "group": group.name },
                "finalizers": ["machine.cluster.x-k8s.io"],
                "ownerReferences": [self.reference_to(owner)],
            });
            staying.push(self.create(
                "Machine",
                json!({ "metadata": metadata, "spec": owner["spec"]["template"]["spec"] }),
            ));
        }
        staying.sort_by_key(ordinal);
        for machine in staying.iter().filter(|machine| !has_joined(machine)) {
            self.provision(group, name(machine));
        }
    }

    fn provision(&self, group: &Group, machine: &str) {
        let (collection, status) = (self.collection("Machine"), format!("{machine}/status"));
        if self.cloud.has_stock(group) {
            let annotations = json!({ "cluster.x-k8s.io/machine": machine, "cluster.x-k8s.io/cluster-namespace": "default" });
            self.cloud.boot(group, machine, annotations);
            self.management.patch(
                &collection,
                machine,
                json!({ "spec": { "providerID": provider_id(machine) } }),
            );
            let joined =
                json!({ "status": { "nodeRef": { "name": machine }, "conditions": null } });
            self.management.patch(&collection, &status, joined);
        } else if let Some(conditions) = group.failure("InfrastructureReady") {
            self.management.patch(
                &collection,
                &status,
                json!({ "status": { "conditions": conditions } }),
            );
        }
    }

    /// False while its drain waits for a disruption budget.
    fn delete_machine(&self, machine: &str) -> bool {
        let collection = self.collection("Machine");
        if self.cloud.is_held_by_budget(machine) {
            self.management.delete(&collection, machine);
            self.workload.patch(NODES, machine, json!({ "spec": { "unschedulable": true } }));
            for pod in kubelet::workload_on(&self.workload, machine) {
                self.cloud.evict(&pod, Value::Null);
            }
            return false;
        }
        self.erase(&collection, machine);
        self.cloud.destroy(machine, Vec::new());
        true
    }

    fn list_in_pool(&self, group: &Group) {
        self.patch(
            group.name,
            json!({ "spec": { "providerIDList": self.cloud.provider_ids(group) } }),
        );
        let nodes: Vec<Value> =
            self.nodes_of(group.name).iter().map(|node| json!({ "name": name(node) })).collect();
        let status = format!("{}/status", group.name);
        self.management.patch(
            &self.collection("MachinePool"),
            &status,
            json!({ "status": { "nodeRefs": nodes } }),
        );
    }

    fn reference_to(&self, owner: &Value) -> Value {
        let api_version = format!("cluster.x-k8s.io/{}", self.version);
        json!({ "apiVersion": api_version, "kind": owner["kind"], "name": name(owner), "uid": owner["metadata"]["uid"], "controller": true })
    }
}

fn ordinal(machine: &Value) -> u32 {
    name(machine).rsplit('-').next().unwrap().parse().unwrap()
}

/// A pressure condition that is not reported counts against the Machine as much as one that is
/// true.
fn is_available(node: &Value) -> bool {
    let reports = |kind: &str, status: &str| {
        items(&node["status"]["conditions"])
            .iter()
            .any(|it| it["type"] == kind && it["status"] == status)
    };
    reports("Ready", "True") && kubelet::PRESSURES.iter().all(|kind| reports(kind, "False"))
}
