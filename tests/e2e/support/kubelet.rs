//! Plays the kubelets: registers nodes, starts the pods bound to them, and stops deleted ones.

use serde_json::{Value, json};

use super::kube::{Kube, NODES};
use super::{items, merged, name};

/// A pod with this label does not stop when asked, as if it were using its grace period.
pub const SLOW_TO_STOP: &str = "slow-to-stop";

/// A pod with this label runs, and fails its readiness probe.
pub const NEVER_READY: &str = "never-ready";

pub const PRESSURES: [&str; 3] = ["MemoryPressure", "DiskPressure", "PIDPressure"];

fn conditions(is_ready: bool) -> Vec<Value> {
    let ready = json!({ "type": "Ready", "status": if is_ready { "True" } else { "False" } });
    [ready]
        .into_iter()
        .chain(PRESSURES.map(|kind| json!({ "type": kind, "status": "False" })))
        .collect()
}

/// A ready node of 4 CPUs and 16 GiB, with `overrides` merged in.
pub fn register(kube: &Kube, name: &str, overrides: Value) {
    let node = json!({
        "metadata": { "name": name, "labels": { "kubernetes.io/hostname": name, "kubernetes.io/os": "linux" } },
        "status": { "capacity": { "cpu": "4", "memory": "16Gi", "pods": "110" }, "conditions": conditions(true) },
    });
    kube.create(NODES, merged(node, overrides));
}

/// Also plays the node controller, whose taint is what keeps the scheduler away.
pub fn set_ready(kube: &Kube, node: &str, is_ready: bool) {
    const TAINT: &str = "node.kubernetes.io/not-ready";
    let conditions = conditions(is_ready);
    let current = kube
        .patch(NODES, &format!("{node}/status"), json!({ "status": { "conditions": conditions } }))
        .unwrap();
    let mut taints: Vec<Value> = items(&current["spec"]["taints"])
        .iter()
        .filter(|taint| taint["key"] != TAINT)
        .cloned()
        .collect();
    if !is_ready {
        taints.push(json!({ "key": TAINT, "effect": "NoSchedule" }));
    }
    kube.patch(NODES, node, json!({ "spec": { "taints": taints } }));
}

/// Deletes the node with its pods, and returns the workload pods that were still running on it.
pub fn power_off(kube: &Kube, node: &str) -> Vec<String> {
    let pods = pods_on(kube, node);
    kube.delete(NODES, node);
    for pod in &pods {
        kube.delete(&collection_of(pod), name(pod));
    }
    pods.iter().filter(|pod| is_workload(pod)).map(|pod| name(pod).to_owned()).collect()
}

fn pods_on(kube: &Kube, node: &str) -> Vec<Value> {
    kube.list(&format!("/api/v1/pods?fieldSelector=spec.nodeName={node}"))
}

pub fn workload_on(kube: &Kube, node: &str) -> Vec<Value> {
    pods_on(kube, node).into_iter().filter(is_workload).collect()
}

/// Whether it is at work, and not tied to its node.
pub fn is_workload(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null()
        && pod["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet"
        && pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_null()
        && pod["status"]["phase"] != "Succeeded"
}

/// As if their grace periods had run out.
pub fn stop_deleted_pods(kube: &Kube, node: &str) {
    for pod in
        pods_on(kube, node).iter().filter(|pod| !pod["metadata"]["deletionTimestamp"].is_null())
    {
        kube.delete(&collection_of(pod), name(pod));
    }
}

pub fn tick(kube: &Kube) {
    for pod in kube.list("/api/v1/pods?fieldSelector=spec.nodeName!=") {
        if !pod["metadata"]["deletionTimestamp"].is_null() {
            if pod["metadata"]["labels"][SLOW_TO_STOP].is_null() {
                kube.delete(&collection_of(&pod), name(&pod));
            }
        } else if pod["status"]["phase"] == "Pending" {
            run(kube, &pod, pod["metadata"]["labels"][NEVER_READY].is_null());
        }
    }
}

pub fn run(kube: &Kube, pod: &Value, is_ready: bool) {
    let ready = json!({ "type": "Ready", "status": if is_ready { "True" } else { "False" } });
    let conditions = json!([{ "type": "PodScheduled", "status": "True" }, ready]);
    kube.patch(
        &collection_of(pod),
        &format!("{}/status", name(pod)),
        json!({ "status": { "phase": "Running", "conditions": conditions } }),
    );
}

pub fn collection_of(pod: &Value) -> String {
    format!("/api/v1/namespaces/{}/pods", pod["metadata"]["namespace"].as_str().unwrap())
}
