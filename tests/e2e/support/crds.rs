//! Installs Cluster API's kinds: its own CRDs where `CLUSTER_API_CRDS` names a folder of them, else
//! small ones that accept any field.

use serde_json::{Value, json};

use super::kube::Kube;
use super::wait_until;

pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const GROUP: &str = "cluster.x-k8s.io";
pub const KINDS: [&str; 5] =
    ["Cluster", "MachineDeployment", "MachineSet", "MachinePool", "Machine"];
const INFRASTRUCTURE_GROUP: &str = "infrastructure.cluster.x-k8s.io";
pub const INFRASTRUCTURE_KINDS: [&str; 4] =
    ["TestMachineTemplate", "TestMachine", "TestMachinePool", "DevMachinePool"];
pub const CONTROL_PLANE: &str = "TestControlPlane";

pub fn infrastructure(kind: &str) -> String {
    format!("/apis/{INFRASTRUCTURE_GROUP}/v1beta1/namespaces/default/{}", plural(kind))
}

pub fn plural(kind: &str) -> String {
    format!("{}s", kind.to_lowercase())
}

/// Each version has a CRD of its own under the same name, so switching means replacing them.
pub fn install(kube: &Kube, version: &str) {
    let is_served = |path: &str| kube.request("GET", path, None).unwrap().0 == 200;
    let are_all_served = || {
        KINDS.iter().all(|kind| {
            is_served(&format!("/apis/{GROUP}/{version}/{}?resourceVersion=0", plural(kind)))
        }) && INFRASTRUCTURE_KINDS.iter().all(|kind| is_served(&infrastructure(kind)))
    };
    if are_all_served() {
        return;
    }
    // The finalizer of a Machine that an earlier test left would keep its CRD for good.
    for old_version in ["v1beta1", "v1beta2"] {
        let machines = format!("/apis/{GROUP}/{old_version}/namespaces/default/machines");
        for machine in &kube.list(&machines) {
            kube.patch(
                &machines,
                super::name(machine),
                json!({ "metadata": { "finalizers": null } }),
            );
        }
    }
    // One by one: deleting the collection would leave their objects in etcd.
    for crd in &kube.list(CRDS) {
        kube.delete(CRDS, super::name(crd));
    }
    wait_until("the old CRDs are gone", || kube.list(CRDS).is_empty());
    for crd in of_providers() {
        kube.create(CRDS, crd);
    }
    for kind in KINDS {
        let published = std::env::var("CLUSTER_API_CRDS").ok().map(|folder| {
            serde_json::from_str(
                &std::fs::read_to_string(format!("{folder}/{version}/{}.json", plural(kind)))
                    .unwrap(),
            )
            .unwrap()
        });
        kube.create(CRDS, published.unwrap_or_else(|| permissive(GROUP, version, kind)));
    }
    let is_preferred = || {
        kube.get("/apis", GROUP)
            .is_some_and(|group| group["preferredVersion"]["version"] == version)
    };
    wait_until("the CRDs are served", || is_preferred() && are_all_served());
}

/// The label says which version meets Cluster API's contract. Without subresources, one write sets
/// the status too.
pub fn of_providers() -> Vec<Value> {
    let define = |kind| {
        let mut crd = permissive(INFRASTRUCTURE_GROUP, "v1beta1", kind);
        crd["metadata"]["labels"] = json!({ "cluster.x-k8s.io/v1beta2": "v1beta1" });
        crd["spec"]["versions"][0]["subresources"] = Value::Null;
        crd
    };
    INFRASTRUCTURE_KINDS.into_iter().chain([CONTROL_PLANE]).map(define).collect()
}

pub fn permissive(group: &str, version: &str, kind: &str) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{}.{group}", plural(kind)), "annotations": { "api-approved.kubernetes.io": "unapproved, for tests" } },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": { "kind": kind, "plural": plural(kind) },
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": { "status": {}, "scale": { "specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas" } },
                "schema": { "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } },
            }],
        },
    })
}
