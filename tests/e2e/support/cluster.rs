//! What one test gets: a control plane, emptied and to itself, with the shipped RBAC.

use std::process::Command;

use serde_json::{Value, json};

use super::capi::{Capi, group};
use super::control_plane::{AUTOSCALE_TOKEN, ControlPlane};
use super::kube::{BUDGETS, CONFIG_MAPS, DAEMON_SETS, DEPLOYMENTS, Kube, LEASES, NODES, PODS};
use super::pool::{BorrowedPlane, Pool};
use super::proxy::Proxy;
use super::run::{Run, Running, binary};
use super::{items, kubelet, merged, name, wait_until};

/// Flags under which an unneeded node goes in the first pass.
pub const AT_ONCE: &str = "--scale-down-unneeded-time=0s --scale-down-delay-after-add=0s";

/// Tests mostly wait, so a few at a time keep even a small machine busy.
static PLANES: Pool = Pool::new(3, || {
    let mut plane = ControlPlane::start_api();
    plane.start_scheduler();
    plane.start_controllers("deployment,replicaset,daemonset,disruption,job");
    plane.kubectl(&["apply", "--kustomize", "jobs"]);
    plane.start_cluster_api();
    plane
});

pub struct TestCluster {
    pub kube: Kube,
    pub proxy: Proxy,
    pub capi: Capi,
    pub plane: BorrowedPlane,
}

impl TestCluster {
    pub fn new() -> Self {
        Self::with_version("v1beta2")
    }

    /// `grows` has pending pods that need a node each, and `shrinks` an empty node.
    pub fn with_work_to_do(pending_pods: u32) -> Self {
        let cluster = Self::new();
        for group in [group("grows", 0), group("shrinks", 1)] {
            cluster.capi.add(group);
        }
        cluster.deploy("shop", pending_pods, "3", only_in("grows"));
        cluster.await_pods(0, pending_pods as usize);
        cluster
    }

    pub fn with_version(version: &'static str) -> Self {
        Self::on(&PLANES, version)
    }

    /// On a control plane of the caller's own pool.
    pub fn on(planes: &'static Pool, version: &'static str) -> Self {
        let plane = planes.take();
        let kube = plane.admin.clone();
        wipe(&kube);
        Self { proxy: Proxy::start(&kube), capi: Capi::on(&plane, &kube, version), kube, plane }
    }

    /// The binary, set to reach the cluster through the proxy and to print JSON.
    pub fn command(&self, flags: &str) -> Command {
        let mut command = binary();
        command.env(
            "KUBECONFIG",
            self.plane.kubeconfig("autoscale", &self.proxy.url(), AUTOSCALE_TOKEN),
        );
        command.envs(self.capi.unpreferred_version().map(|version| ("CAPI_VERSION", version)));
        command
            .args(["--output=json", "--node-delete-delay-after-taint=0s"])
            .args(flags.split_whitespace());
        command
    }

    pub fn run(&self, flags: &str) -> Run {
        self.finish(Running::start(&mut self.command(flags)))
    }

    /// Plays the kubelets until the run is over.
    pub fn finish(&self, running: Running) -> Run {
        let run = running.finish(|| kubelet::tick(&self.kube));
        Run { requests: self.proxy.take_requests(), ..run }
    }

    /// A Deployment whose pods are labelled `app=NAME`. `template` is merged into its pod template.
    pub fn deploy(&self, name: &str, replicas: u32, cpu: &str, template: Value) {
        let spec = json!({ "replicas": replicas, "selector": { "matchLabels": { "app": name } }, "template": merged(pod(name, cpu), template) });
        self.kube.create(DEPLOYMENTS, json!({ "metadata": { "name": name }, "spec": spec }));
    }

    /// A one-pod Deployment that runs on this node now and is free to run elsewhere later.
    pub fn deploy_on(&self, node: &str, name: &str, cpu: &str, template: Value) {
        let others: Vec<Value> =
            self.kube.list(NODES).into_iter().filter(|other| super::name(other) != node).collect();
        for other in &others {
            self.cordon(super::name(other), true);
        }
        // The scheduler learns of the cordons through a watch, so its first try may still go
        // astray.
        self.deploy(name, 1, cpu, template);
        wait_until(&format!("{name} runs on {node}"), || {
            kubelet::tick(&self.kube);
            let pods = self.kube.list(&format!("{PODS}?labelSelector=app={name}"));
            let strays = pods
                .iter()
                .filter(|pod| pod["spec"]["nodeName"].as_str().is_some_and(|bound| bound != node));
            for pod in strays {
                self.kube.delete(PODS, super::name(pod));
            }
            pods.iter()
                .any(|pod| pod["spec"]["nodeName"] == node && pod["status"]["phase"] == "Running")
        });
        for other in &others {
            self.cordon(super::name(other), other["spec"]["unschedulable"] == true);
        }
    }

    pub fn store_settings(&self, text: &str) {
        self.kube.delete(CONFIG_MAPS, "autoscale");
        self.kube.create(
            CONFIG_MAPS,
            json!({ "metadata": { "name": "autoscale" }, "data": { "config.yaml": text } }),
        );
    }

    /// Renewed now, and good for a day.
    pub fn hold_lease(&self, name: &str) {
        self.hold_lease_for(name, 86_400);
    }

    pub fn hold_lease_for(&self, name: &str, seconds: u32) {
        let now = format!("{:.6}", jiff::Timestamp::try_from(self.proxy.now()).unwrap());
        let spec = json!({ "holderIdentity": "someone", "leaseDurationSeconds": seconds, "renewTime": now });
        self.kube.delete(LEASES, name);
        self.kube.create(LEASES, json!({ "metadata": { "name": name }, "spec": spec }));
    }

    pub fn scale(&self, name: &str, replicas: u32) {
        self.kube.patch(DEPLOYMENTS, name, json!({ "spec": { "replicas": replicas } })).unwrap();
    }

    pub fn daemon_set(&self, name: &str, cpu: &str) {
        let spec =
            json!({ "selector": { "matchLabels": { "app": name } }, "template": pod(name, cpu) });
        self.kube.create(DAEMON_SETS, json!({ "metadata": { "name": name }, "spec": spec }));
    }

    /// A pod with no controller, bound without the scheduler.
    pub fn bare_pod(&self, node: &str, name: &str, cpu: &str, overrides: Value) {
        self.kube.create(PODS, bound_pod(node, name, cpu, overrides));
    }

    /// Returns once the real controller has worked out that it allows this many disruptions.
    pub fn budget(&self, app: &str, max_unavailable: u32) {
        let spec = json!({ "maxUnavailable": max_unavailable, "selector": { "matchLabels": { "app": app } } });
        self.kube.create(BUDGETS, json!({ "metadata": { "name": app }, "spec": spec }));
        wait_until("the budget has its status", || {
            let status = &self.kube.get(BUDGETS, app).unwrap()["status"];
            status["observedGeneration"] == 1
                && status["disruptionsAllowed"] == max_unavailable
                && status["currentHealthy"] == status["expectedPods"]
        });
    }

    pub fn cordon(&self, node: &str, is_cordoned: bool) {
        self.kube.patch(NODES, node, json!({ "spec": { "unschedulable": is_cordoned } })).unwrap();
    }

    /// Plays the kubelets until exactly so many pods run and so many are unschedulable.
    #[track_caller]
    pub fn await_pods(&self, running: usize, unschedulable: usize) {
        wait_until(&format!("{running} pods run and {unschedulable} are unschedulable"), || {
            kubelet::tick(&self.kube);
            // The cache, since that is what the next pass will read.
            let pods = self.kube.list("/api/v1/pods?resourceVersion=0");
            let staying =
                || pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
            let is_refused = |pod: &&Value| {
                items(&pod["status"]["conditions"])
                    .iter()
                    .any(|condition| condition["reason"] == "Unschedulable")
            };
            let counts = (
                staying().filter(|pod| pod["status"]["phase"] == "Running").count(),
                staying().filter(is_refused).count(),
            );
            counts == (running, unschedulable) && pods.len() == running + unschedulable
        });
    }

    /// A move knows its new nodes by their date, so it does not begin in the second in which a node of
    /// the group has registered.
    pub fn await_older_nodes(&self) {
        let limit = self.proxy.now() + std::time::Duration::from_secs(2);
        wait_until("the nodes are over a second old", || self.proxy.now() > limit);
    }

    pub fn node_names(&self) -> Vec<String> {
        self.kube.list(NODES).iter().map(|node| name(node).to_owned()).collect()
    }

    /// Of `cordon`, `deletion-taint`, `soft-taint` and `state`, those that the node has.
    pub fn marks(&self, node: &str) -> Vec<&'static str> {
        let node = self.kube.get(NODES, node).unwrap();
        let has_taint =
            |key: &str| items(&node["spec"]["taints"]).iter().any(|taint| taint["key"] == key);
        let marks = [
            ("cordon", node["spec"]["unschedulable"] == true),
            ("deletion-taint", has_taint("ToBeDeletedByClusterAutoscaler")),
            ("soft-taint", has_taint("DeletionCandidateOfClusterAutoscaler")),
            ("state", !node["metadata"]["annotations"]["autoscale/node-state"].is_null()),
        ];
        marks.into_iter().filter(|(_, is_there)| *is_there).map(|(mark, _)| mark).collect()
    }

    /// The messages of our Events with this reason.
    pub fn events(&self, reason: &str) -> Vec<String> {
        let events = self.kube.list(&format!(
            "/api/v1/events?fieldSelector=source=cluster-autoscaler,reason={reason}"
        ));
        events.iter().map(|event| event["message"].as_str().unwrap().to_owned()).collect()
    }
}

/// An empty `cpu` requests nothing.
pub fn pod(app: &str, cpu: &str) -> Value {
    let requests = if cpu.is_empty() { json!({}) } else { json!({ "cpu": cpu }) };
    json!({ "metadata": { "labels": { "app": app } }, "spec": { "containers": [{ "name": "main", "image": "none", "resources": { "requests": requests } }] } })
}

pub fn bound_pod(node: &str, name: &str, cpu: &str, overrides: Value) -> Value {
    merged(
        merged(
            pod(name, cpu),
            json!({ "metadata": { "name": name }, "spec": { "nodeName": node } }),
        ),
        overrides,
    )
}

/// A pod template that runs only in this group.
pub fn only_in(group: &str) -> Value {
    json!({ "spec": { "nodeSelector": { "group": group } } })
}

fn wipe(kube: &Kube) {
    let kinds = [
        "apis/apps/v1/deployments",
        "apis/apps/v1/replicasets",
        "apis/apps/v1/daemonsets",
        "apis/batch/v1/jobs",
        "apis/policy/v1/poddisruptionbudgets",
        "api/v1/pods",
    ];
    let in_namespaces = |kind: &str| {
        let (prefix, plural) = kind.rsplit_once('/').unwrap();
        ["default", "kube-system"]
            .map(|namespace| format!("/{prefix}/namespaces/{namespace}/{plural}"))
    };
    // A controller may make one more child before it hears that the parent is gone.
    let mut quiet_rounds = 0;
    wait_until("the cluster is empty", || {
        let occupied: Vec<&str> =
            kinds.into_iter().filter(|kind| !kube.list(&format!("/{kind}")).is_empty()).collect();
        for collection in occupied.iter().flat_map(|kind| in_namespaces(kind)) {
            kube.delete_all(&collection);
        }
        quiet_rounds = if occupied.is_empty() { quiet_rounds + 1 } else { 0 };
        quiet_rounds == 2
    });
    for collection in &in_namespaces("api/v1/events") {
        kube.delete_all(collection);
    }
    kube.delete_all(NODES);
    for lease in ["autoscale", "autoscale-owners", "cluster-autoscaler"] {
        kube.delete(LEASES, lease);
    }
    let maps = kube.list(CONFIG_MAPS);
    for name in maps.iter().map(name).filter(|name| name.contains("autoscale")) {
        kube.delete(CONFIG_MAPS, name);
    }
}
