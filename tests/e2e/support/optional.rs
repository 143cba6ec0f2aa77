//! A cluster with the rights and the kinds of the features that are off by default, and with the
//! controller of ResourceClaims.

use serde_json::{Value, json};

use super::capi::{Group, group};
use super::cluster::{TestCluster, pod};
use super::control_plane::ControlPlane;
use super::crds::{self, CRDS};
use super::pool::Pool;
use super::{etcd, items, merged, wait_until};

pub const REQUESTS: &str = "/apis/autoscaling.x-k8s.io/v1/namespaces/default/provisioningrequests";
pub const BUFFERS: &str = "/apis/autoscaling.x-k8s.io/v1beta1/namespaces/default/capacitybuffers";
pub const TEMPLATES: &str = "/api/v1/namespaces/default/podtemplates";
pub const WITH_BUFFERS: &str =
    "--capacity-buffer-controller-enabled --capacity-buffer-pod-injection-enabled";

/// Apart from the other planes, which show that everything else needs none of these rights.
static PLANES: Pool = Pool::new(2, || {
    let mut plane = ControlPlane::start_api();
    plane.start_scheduler();
    plane.start_controllers("deployment,replicaset,daemonset,disruption,resourceclaim-controller");
    plane.kubectl(&["apply", "--kustomize", "jobs"]);
    for component in
        ["surge", "provisioning-requests", "capacity-buffers", "capacity-buffer-status"]
    {
        plane.kubectl(&["apply", "--filename", &format!("jobs/{component}/rbac.yaml")]);
    }
    plane.start_cluster_api();
    plane
});

impl TestCluster {
    pub fn with_optional_features() -> Self {
        let cluster = Self::on(&PLANES, "v1beta2");
        cluster.proxy.date_nodes_by_shifted_clock();
        cluster.install("ProvisioningRequest", "v1", REQUESTS);
        cluster.install("CapacityBuffer", "v1beta1", BUFFERS);
        for collection in [REQUESTS, BUFFERS, TEMPLATES] {
            cluster.kube.delete_all(collection);
        }
        for kind in ["deviceclasses", "resourceclaims", "resourceclaimtemplates", "resourceslices"]
        {
            etcd::delete_all(&cluster.plane, kind);
        }
        cluster
    }

    /// The published definition where `CLUSTER_API_CRDS` has it, else one that accepts any field.
    fn install(&self, kind: &str, version: &str, collection: &str) {
        const API_GROUP: &str = "autoscaling.x-k8s.io";
        let is_served = || self.kube.request("GET", collection, None).unwrap().0 == 200;
        if is_served() {
            return;
        }
        if let Ok(folder) = std::env::var("CLUSTER_API_CRDS") {
            let file = format!("{folder}/capacity/{API_GROUP}_{}.yaml", crds::plural(kind));
            self.plane.kubectl(&["create", "--filename", &file]);
        } else {
            self.kube.create(CRDS, crds::permissive(API_GROUP, version, kind));
        }
        wait_until("the definition is served", is_served);
    }

    /// Like `group`, with a price and with nodes of this many CPUs.
    pub fn add_priced(&self, base: Group, cpus: u32, price: &str) {
        let capacity = json!({ "capacity": { "cpu": cpus.to_string(), "memory": "16Gi" } });
        let name = base.name;
        self.capi
            .add(Group { node: merged(base.node.clone(), json!({ "status": capacity })), ..base });
        self.capi.set_template_status(name, capacity);
        self.capi.annotate(name, "cluster.x-k8s.io/autoscaling-options-hourlyprice", price);
    }

    /// One small pod keeps `large-1` at 1.54 an hour, and a node of `small` at 0.06 would do.
    pub fn add_wasteful_node(&self, small_stock: usize) {
        self.add_priced(group("large", 1), 32, "1.54");
        self.add_priced(Group { stock: small_stock, ..group("small", 0) }, 4, "0.06");
        self.deploy("shop", 1, "1", json!({}));
        self.await_pods(1, 0);
    }

    pub fn add_template(&self, name: &str, cpu: &str, overrides: Value) {
        let template = merged(pod(name, cpu), overrides);
        self.kube.create(TEMPLATES, json!({ "metadata": { "name": name }, "template": template }));
    }

    /// `class` is the first label of the class's name.
    pub fn add_request(&self, name: &str, class: &str, template: &str, count: u32) {
        let spec = json!({
            "provisioningClassName": format!("{class}.autoscaling.x-k8s.io"),
            "podSets": [{ "count": count, "podTemplateRef": { "name": template } }],
        });
        let request = json!({ "apiVersion": "autoscaling.x-k8s.io/v1", "kind": "ProvisioningRequest", "metadata": { "name": name }, "spec": spec });
        self.kube.create(REQUESTS, request);
    }

    pub fn add_buffer(&self, name: &str, spec: Value) {
        let buffer = json!({ "apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer", "metadata": { "name": name }, "spec": spec });
        self.kube.create(BUFFERS, buffer);
    }

    /// Like `Provisioned=True CapacityIsProvisioned`.
    pub fn conditions(&self, collection: &str, name: &str) -> Vec<String> {
        let object = self.kube.get(collection, name).unwrap();
        let describe = |it: &Value| {
            let [kind, status, reason] =
                ["type", "status", "reason"].map(|key| it[key].as_str().unwrap());
            format!("{kind}={status} {reason}")
        };
        items(&object["status"]["conditions"]).iter().map(describe).collect()
    }
}
