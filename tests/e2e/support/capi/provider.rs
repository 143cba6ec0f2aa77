//! Plays the infrastructure provider for Cluster API's real controllers, and tells when they are
//! done.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::cloud::{Vm, provider_id};
use super::manager::{HOLD_DELETIONS, Manager};
use super::{
    Capi, Group, Kind, REMEDIATE_MACHINE, has_annotation, has_joined, is_deleting, is_marked,
    is_owned_by, replicas,
};
use crate::support::control_plane::{ADMIN_TOKEN, ControlPlane};
use crate::support::kube::NODES;
use crate::support::{crds, etcd, items, kubelet, name, wait_until};

const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";

/// What the controllers have yet to do.
type Settled = Result<(), String>;

/// The workload pods on each node.
type Residents = BTreeMap<String, Vec<String>>;

/// The provider reads the stored version, whichever the test uses.
fn core(kind: &str) -> String {
    format!("/apis/cluster.x-k8s.io/v1beta2/namespaces/default/{}", crds::plural(kind))
}

pub(super) fn cluster_object(cluster: &str) -> Value {
    let reference = json!({ "apiGroup": "infrastructure.cluster.x-k8s.io", "kind": crds::CONTROL_PLANE, "name": cluster });
    json!({ "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": { "name": cluster }, "spec": { "controlPlaneRef": reference } })
}

fn expect(is_so: bool, what: &str, object: &Value) -> Settled {
    if is_so {
        Ok(())
    } else {
        Err(format!("{} {} {what}: {}", object["kind"], name(object), object["status"]))
    }
}

fn is_observed(object: &Value) -> Settled {
    expect(
        object["status"]["observedGeneration"] == object["metadata"]["generation"],
        "is not observed",
        object,
    )
}

impl Capi {
    /// Clusters stay, so that the controllers stay connected to them.
    pub(super) fn start_afresh(&self, plane: &ControlPlane) {
        for kind in
            ["MachineDeployment", "MachineSet", "MachinePool", "Machine", "MachineHealthCheck"]
        {
            etcd::delete_all(plane, &format!("cluster.x-k8s.io/{}", crds::plural(kind)));
        }
        for kind in crds::INFRASTRUCTURE_KINDS {
            etcd::delete_all(
                plane,
                &format!("infrastructure.cluster.x-k8s.io/{}", crds::plural(kind)),
            );
        }
        self.ensure_cluster("test");
        self.management.patch(&core("Cluster"), "test", json!({ "spec": { "paused": false } }));
        // Or the controllers would act on what they remember, and the next test reuses its names.
        self.reconcile();
    }

    /// Its control plane is a hosted one: without any, Cluster API neither drains nor deletes
    /// Nodes.
    pub(super) fn ensure_cluster(&self, cluster: &str) {
        if self.management.get(&core("Cluster"), cluster).is_some() {
            return;
        }
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{ "name": "test", "cluster": { "server": self.workload.url, "insecure-skip-tls-verify": true } }],
            "users": [{ "name": "test", "user": { "token": ADMIN_TOKEN } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
        });
        let metadata =
            json!({ "name": format!("{cluster}-kubeconfig"), "labels": { CLUSTER_NAME: cluster } });
        let data = json!({ "value": ByteString(kubeconfig.to_string().into_bytes()) });
        self.management.create(
            SECRETS,
            json!({ "metadata": metadata, "type": "cluster.x-k8s.io/secret", "data": data }),
        );

        let status = json!({ "externalManagedControlPlane": true, "initialization": { "controlPlaneInitialized": true } });
        self.create_infrastructure(
            crds::CONTROL_PLANE,
            json!({ "metadata": { "name": cluster }, "status": status }),
        );
        self.management.create(&core("Cluster"), cluster_object(cluster));
    }

    pub(super) fn ensure_health_check(&self) {
        if self.management.get(&core("MachineHealthCheck"), "all").is_none() {
            let spec = json!({ "clusterName": "test", "selector": { "matchLabels": { CLUSTER_NAME: "test" } } });
            let check = json!({ "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "MachineHealthCheck", "metadata": { "name": "all" }, "spec": spec });
            self.management.create(&core("MachineHealthCheck"), check);
        }
    }

    pub(super) fn serve_real_controllers(&self, manager: &Manager) {
        let mut residents = Residents::new();
        for pod in self
            .workload
            .list("/api/v1/pods?fieldSelector=spec.nodeName!=")
            .iter()
            .filter(|pod| kubelet::is_workload(pod))
        {
            residents
                .entry(pod["spec"]["nodeName"].as_str().unwrap().to_owned())
                .or_default()
                .push(name(pod).to_owned());
        }
        let deleted_before = self.ledger().deleted.len();
        // The first reconcile also waits for the manager to start.
        let deadline = Instant::now() + Duration::from_secs(120);
        self.resume(manager);
        loop {
            // Also before the first round, for the controllers to hear what happened while they
            // were suspended.
            std::thread::sleep(Duration::from_millis(100));
            let Err(pending) = self.provide(manager, &residents) else { break };
            assert!(Instant::now() < deadline, "Cluster API did not settle: {pending}");
        }
        manager.suspend();
        self.cloud.sort_deleted_from(deleted_before);
    }

    /// A controller that wakes hears of a mark and of the lower size at once, and in either order.
    /// One that was running would have had the mark first, so it may delete nothing until it has
    /// caught up.
    fn resume(&self, manager: &Manager) {
        if !self.management.list(&core("Machine")).iter().any(is_marked) {
            return manager.resume();
        }
        let hold = |value: Value| {
            let patch = json!({ "metadata": { "labels": { HOLD_DELETIONS: value } } });
            self.management.patch("/api/v1/namespaces", "default", patch);
        };
        hold(json!("true"));
        manager.resume();
        std::thread::sleep(Duration::from_millis(300));
        wait_until("the controllers have caught up", || manager.is_idle());
        hold(Value::Null);
    }

    /// One round of the provider's work.
    fn provide(&self, manager: &Manager, residents: &Residents) -> Settled {
        let was_idle = manager.is_idle();
        let groups = self.groups.borrow();
        let objects: Vec<Value> = groups
            .values()
            .map(|group| self.management.get(&core(group.kind.name()), group.name).unwrap())
            .collect();
        let sets = self.management.list(&core("MachineSet"));
        let machines = self.management.list(&core("Machine"));
        let mut settled = self.collect_garbage(&objects, &sets, &machines);
        for (group, object) in groups.values().zip(&objects) {
            if self.is_left_alone(object) {
                continue;
            }
            let own_sets: Vec<&Value> = match group.kind {
                Kind::Set => vec![object],
                _ => sets.iter().filter(|set| is_owned_by(set, object)).collect(),
            };
            let is_own = |machine: &&Value| {
                is_owned_by(machine, object) || own_sets.iter().any(|set| is_owned_by(machine, set))
            };
            let own: Vec<&Value> = machines.iter().filter(is_own).collect();
            let sized = match group.kind {
                Kind::Deployment | Kind::Set => self.follow_sets(group, object, &own_sets, &own),
                _ => self.run_pool(group, object, &own),
            };
            let provided = match group.kind {
                Kind::PoolWithoutMachines => Ok(()),
                _ => self.run_machines(
                    group,
                    &own,
                    residents,
                    sized.is_ok() || group.kind.is_pool_with_machines(),
                ),
            };
            settled = settled.and(sized).and(provided);
        }
        settled?;
        if was_idle { Ok(()) } else { Err("a controller is still at work".into()) }
    }

    /// A controller may make one more child of an earlier test's object before it hears that this
    /// is gone.
    fn collect_garbage(&self, groups: &[Value], sets: &[Value], machines: &[Value]) -> Settled {
        let mut settled = Ok(());
        for child in sets.iter().chain(machines) {
            let controller = items(&child["metadata"]["ownerReferences"])
                .iter()
                .find(|it| it["controller"] == true);
            let Some(owner) = controller else { continue };
            if groups.iter().chain(sets).any(|known| known["metadata"]["uid"] == owner["uid"]) {
                continue;
            }
            let live = self
                .management
                .get(&core(owner["kind"].as_str().unwrap()), owner["name"].as_str().unwrap());
            if live.is_none_or(|live| live["metadata"]["uid"] != owner["uid"]) {
                self.erase(&core(child["kind"].as_str().unwrap()), name(child));
            }
            settled = expect(false, "has no known owner", child);
        }
        settled
    }

    /// Once the sets have all their Machines, numbers the new ones by name, which is the order of
    /// deletion too.
    fn follow_sets(
        &self,
        group: &Group,
        object: &Value,
        sets: &[&Value],
        machines: &[&Value],
    ) -> Settled {
        is_observed(object)?;
        let total: usize = sets.iter().map(|set| replicas(set)).sum();
        let is_rolling = sets.iter().filter(|set| replicas(set) > 0).count() > 1;
        let is_passed_on = total == replicas(object) || (is_rolling && total > replicas(object));
        expect(!sets.is_empty() && is_passed_on, "has not passed its size on", object)?;
        for set in sets {
            is_observed(set)?;
            let own = || machines.iter().filter(|machine| is_owned_by(machine, set));
            let (all, live) =
                (own().count(), own().filter(|machine| !is_deleting(machine)).count());
            let is_counted = set["status"]["replicas"].as_u64().unwrap_or(0) == all as u64;
            expect(is_counted && (live..=all).contains(&replicas(set)), "is not at its size", set)?;
        }
        for machine in machines.iter().filter(|machine| self.cloud.name_of(name(machine)).is_none())
        {
            self.cloud.create(group, Some(name(machine)));
        }
        Ok(())
    }

    /// A pool's provider makes and picks machines itself, and Cluster API follows its list.
    fn run_pool(&self, group: &Group, pool: &Value, machines: &[&Value]) -> Settled {
        if group.kind == Kind::PoolWithoutMachines {
            self.cloud.resize_bare_pool(group, replicas(pool));
        } else {
            self.resize_pool_with_machines(group, pool, machines)?;
        }
        let ids = self.cloud.provider_ids(group);
        let list = json!({ "spec": { "providerIDList": ids }, "status": { "ready": true, "replicas": ids.len() } });
        self.management.patch(&crds::infrastructure(group.kind.infrastructure()), group.name, list);

        is_observed(pool)?;
        expect(items(&pool["spec"]["providerIDList"]) == ids, "lists other machines", pool)?;
        let is_referenced = |node: &Value| {
            items(&pool["status"]["nodeRefs"]).iter().any(|it| it["name"] == name(node))
        };
        let nodes = self.nodes_of(group.name);
        let is_stale = items(&pool["status"]["nodeRefs"]).len() > ids.len();
        expect(nodes.iter().all(is_referenced) && !is_stale, "has other Nodes", pool)
    }

    fn resize_pool_with_machines(
        &self,
        group: &Group,
        pool: &Value,
        machines: &[&Value],
    ) -> Settled {
        let mut vms = self.cloud.vms_of(group);
        for _ in vms.len()..replicas(pool) {
            let labels =
                json!({ CLUSTER_NAME: group.cluster(), "cluster.x-k8s.io/pool-name": group.name });
            let metadata = json!({ "name": self.cloud.create(group, None), "labels": labels });
            self.create_infrastructure("TestMachine", json!({ "metadata": metadata, "spec": {} }));
        }
        vms.sort_by_key(|vm| {
            let machine = machines.iter().find(|machine| name(machine) == vm.machine);
            let is_going = vm.has_booted && machine.is_none_or(|machine| is_deleting(machine));
            let goes_first = group.kind == Kind::PoolWithMachines
                && machine.is_some_and(|machine| is_marked(machine));
            (!is_going, !goes_first, vm.has_booted)
        });
        let mut settled = expect(vms.len() >= replicas(pool), "is growing", pool);
        for vm in vms.iter().take(vms.len().saturating_sub(replicas(pool))) {
            if let Some(machine) =
                machines.iter().find(|machine| name(machine) == vm.machine && !is_deleting(machine))
            {
                self.management.delete(&core("Machine"), name(machine));
                settled = expect(false, "is to go", machine);
            }
        }
        settled
    }

    fn run_machines(
        &self,
        group: &Group,
        machines: &[&Value],
        residents: &Residents,
        may_boot: bool,
    ) -> Settled {
        let mut settled = Ok(());
        for vm in self.cloud.vms_of(group) {
            let step = match machines.iter().find(|machine| name(machine) == vm.machine) {
                Some(machine) if is_deleting(machine) => self.follow_drain(&vm, machine),
                Some(machine) if may_boot => self.provision_for(group, &vm, machine),
                Some(_) => Ok(()),
                None => {
                    // A pool's Machine may also be yet to come.
                    if self
                        .management
                        .get(&crds::infrastructure("TestMachine"), &vm.machine)
                        .is_none()
                    {
                        self.cloud.destroy(
                            &vm.name,
                            residents.get(&vm.name).cloned().unwrap_or_default(),
                        );
                    }
                    Err(format!("{} has no Machine", vm.name))
                }
            };
            settled = settled.and(step);
        }
        settled
    }

    fn provision_for(&self, group: &Group, vm: &Vm, machine: &Value) -> Settled {
        expect(!has_annotation(machine, REMEDIATE_MACHINE), "is not remediated", machine)?;
        let report = |patch: Value| {
            self.management.patch(&crds::infrastructure("TestMachine"), &vm.machine, patch)
        };
        if vm.has_booted {
            return expect(has_joined(machine), "has no Node", machine);
        }
        if self.cloud.has_stock(group) {
            self.cloud.boot(group, &vm.name, json!({}));
            let status = json!({ "initialization": { "provisioned": true }, "conditions": null });
            report(json!({ "spec": { "providerID": provider_id(&vm.name) }, "status": status }));
            return expect(false, "has just booted", machine);
        }
        if let Some(conditions) = group.failure("Ready") {
            report(json!({ "status": { "conditions": conditions } }));
        }
        let mirrors = |it: &Value| {
            it["type"] == "InfrastructureReady"
                && group.error.is_none_or(|error| it["message"] == error)
        };
        expect(
            items(&machine["status"]["conditions"]).iter().any(mirrors),
            "lacks the provider's condition",
            machine,
        )
    }

    /// Settled only while a budget holds the drain up.
    fn follow_drain(&self, vm: &Vm, machine: &Value) -> Settled {
        let is_cordoned = self
            .workload
            .get(NODES, &vm.name)
            .is_some_and(|node| node["spec"]["unschedulable"] == true);
        if is_cordoned && self.cloud.is_held_by_budget(&vm.name) {
            let says_so = |it: &Value| it["type"] == "Deleting" && it["reason"] == "DrainingNode";
            return expect(
                items(&machine["status"]["conditions"]).iter().any(says_so),
                "is not draining",
                machine,
            );
        }
        kubelet::stop_deleted_pods(&self.workload, &vm.name);
        // Any change brings the drain's next look forward from 20 seconds.
        let nudge = json!({ "metadata": { "annotations": { "nudged-at": machine["metadata"]["resourceVersion"] } } });
        if is_cordoned {
            self.management.patch(&core("Machine"), &vm.machine, nudge);
        }
        expect(false, "is being deleted", machine)
    }
}
