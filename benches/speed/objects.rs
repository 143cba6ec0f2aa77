//! Objects as large as those of a production cluster, with placeholders where copies differ.

use autoscale::model::{HOSTNAME_LABEL, ZONE_LABEL};
use serde_json::{Value, json};

use crate::stencil::{APP, GROUP, NODE, OWNER_UID, SERIAL, TEAM, ZONE};
use crate::support::merged;

const THEN: &str = "2025-01-01T00:00:00Z";
const DIGEST: &str = "sha256:0d3c9f1e5b7a2c4d6e8f0a1b3c5d7e9f1a2b4c6d8e0f1a3b5c7d9e1f2a4b6c8d";
/// A node has room for its two DaemonSet pods and 28 running ones, or 10 of those that are pending.
const ALLOCATABLE_CPU: &str = "7820m";
const DAEMON_CPU: &str = "90m";
const RUNNING_CPU: &str = "250m";
const PENDING_CPU: &str = "740m";

fn container(name: &str, cpu: &str, variables: usize) -> Value {
    let variable = |serial| json!({ "name": format!("SERVICE_SETTING_{serial}"), "value": format!("https://{APP}-{serial}.{TEAM}.svc.cluster.local:8443/v1") });
    json!({
        "name": name,
        "image": format!("registry.example.com/{TEAM}/{name}:1.42.7"),
        "env": (0..variables).map(variable).collect::<Value>(),
        "resources": { "requests": { "cpu": cpu, "memory": "256Mi" }, "limits": { "memory": "512Mi" } },
        "volumeMounts": [{ "name": "token", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true }],
    })
}

fn template(cpu: &str) -> Value {
    let probe = json!({ "httpGet": { "path": "/healthz", "port": 8080 } });
    let ports = json!([{ "name": "http", "containerPort": 8080 }]);
    let main = merged(
        container("main", cpu, 12),
        json!({ "ports": ports, "livenessProbe": probe, "readinessProbe": probe }),
    );
    let token = json!([{ "serviceAccountToken": { "path": "token" } }, { "configMap": { "name": "kube-root-ca.crt" } }]);
    json!({
        "metadata": {
            "labels": { "app.kubernetes.io/name": APP, "app.kubernetes.io/part-of": TEAM, "pod-template-hash": "7c9d5b6f84" },
            "annotations": { "prometheus.io/scrape": "true", "checksum/config": DIGEST },
        },
        "spec": {
            "serviceAccountName": APP,
            "containers": [main, container("proxy", "10m", 3)],
            "volumes": [{ "name": "token", "projected": { "sources": token } }],
        },
    })
}

fn owned_by(api_version: &str, kind: &str, name: &str) -> Value {
    json!([{ "apiVersion": api_version, "kind": kind, "name": name, "uid": OWNER_UID, "controller": true, "blockOwnerDeletion": true }])
}

fn pod(kind: &str, cpu: &str, rest: Value) -> Value {
    let metadata = json!({ "name": format!("{APP}-{SERIAL}"), "generateName": format!("{APP}-"), "ownerReferences": owned_by("apps/v1", kind, APP) });
    merged(merged(template(cpu), json!({ "metadata": metadata })), rest)
}

fn running() -> Value {
    let condition = |name| json!({ "type": name, "status": "True", "lastTransitionTime": THEN });
    let container = |name: &str| {
        let image = format!("registry.example.com/{TEAM}/{name}");
        json!({
            "name": name, "ready": true, "started": true, "restartCount": 0, "state": { "running": { "startedAt": THEN } },
            "image": format!("{image}:1.42.7"), "imageID": format!("{image}@{DIGEST}"), "containerID": format!("containerd://{DIGEST}"),
        })
    };
    let conditions =
        ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
    let status = json!({
        "phase": "Running", "startTime": THEN, "hostIP": "10.1.0.4", "podIP": "10.2.0.9",
        "conditions": conditions.map(condition), "containerStatuses": (["main", "proxy"].map(container)),
    });
    json!({ "spec": { "nodeName": NODE }, "status": status })
}

pub fn running_pod() -> Value {
    pod("ReplicaSet", RUNNING_CPU, running())
}

pub fn daemon_pod() -> Value {
    let term =
        json!({ "matchFields": [{ "key": "metadata.name", "operator": "In", "values": [NODE] }] });
    let affinity = json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": [term] } } });
    pod("DaemonSet", DAEMON_CPU, merged(running(), json!({ "spec": { "affinity": affinity } })))
}

pub fn pending_pod() -> Value {
    let refusal = json!({ "type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/1000 nodes are available: 1000 Insufficient cpu." });
    pod(
        "ReplicaSet",
        PENDING_CPU,
        json!({ "spec": { "nodeSelector": { "group": GROUP } }, "status": { "conditions": [refusal] } }),
    )
}

fn controller(cpu: &str, spec: Value) -> Value {
    let selector = json!({ "matchLabels": { "app.kubernetes.io/name": APP } });
    json!({ "metadata": { "name": APP }, "spec": merged(spec, json!({ "selector": selector, "template": template(cpu) })) })
}

pub fn replica_set(replicas: usize) -> Value {
    controller(RUNNING_CPU, json!({ "replicas": replicas }))
}

pub fn daemon_set() -> Value {
    controller(DAEMON_CPU, json!({}))
}

pub fn node() -> Value {
    let condition = |(name, status): (&str, &str)| json!({ "type": name, "status": status, "lastHeartbeatTime": THEN, "lastTransitionTime": THEN, "reason": format!("Kubelet{name}"), "message": "kubelet is posting its status" });
    let conditions = [
        ("MemoryPressure", "False"),
        ("DiskPressure", "False"),
        ("PIDPressure", "False"),
        ("Ready", "True"),
    ];
    let image = |serial| json!({ "names": [format!("registry.example.com/app-{serial}@{DIGEST}"), format!("registry.example.com/app-{serial}:1.42.7")], "sizeBytes": 123_456_789 });
    let labels = json!({
        HOSTNAME_LABEL: NODE, ZONE_LABEL: ZONE, "group": GROUP, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": "standard-8", "topology.kubernetes.io/region": "earth",
    });
    json!({
        "metadata": { "name": NODE, "labels": labels, "annotations": { "cluster.x-k8s.io/machine": NODE, "cluster.x-k8s.io/cluster-namespace": "default" } },
        "spec": { "providerID": format!("test:///{NODE}") },
        "status": {
            "capacity": { "cpu": "8", "memory": "32Gi", "ephemeral-storage": "128Gi", "pods": "110" },
            "allocatable": { "cpu": ALLOCATABLE_CPU, "memory": "28Gi", "ephemeral-storage": "110Gi", "pods": "110" },
            "conditions": conditions.map(condition),
            "addresses": [{ "type": "InternalIP", "address": "10.1.0.4" }, { "type": "Hostname", "address": NODE }],
            "images": (0..20).map(image).collect::<Value>(),
        },
    })
}

pub fn csi_node() -> Value {
    let driver =
        json!({ "name": "disk.example.com", "nodeID": NODE, "allocatable": { "count": 16 } });
    json!({ "metadata": { "name": NODE }, "spec": { "drivers": [driver] } })
}

pub fn machine(api_version: &str) -> Value {
    let condition = |name| json!({ "type": name, "status": "True", "lastTransitionTime": THEN });
    let labels = json!({ "group": GROUP, "cluster.x-k8s.io/cluster-name": "test", "cluster.x-k8s.io/deployment-name": GROUP });
    json!({
        "apiVersion": api_version,
        "kind": "Machine",
        "metadata": { "name": NODE, "labels": labels, "ownerReferences": owned_by(api_version, "MachineSet", &format!("{GROUP}-r1")) },
        "spec": {
            "clusterName": "test", "version": "v1.34.3", "providerID": format!("test:///{NODE}"), "bootstrap": { "dataSecretName": NODE },
            "infrastructureRef": { "apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1", "kind": "TestMachine", "name": NODE },
        },
        "status": {
            "phase": "Running", "bootstrapReady": true, "infrastructureReady": true, "nodeRef": { "kind": "Node", "name": NODE },
            "addresses": [{ "type": "InternalIP", "address": "10.1.0.4" }, { "type": "Hostname", "address": NODE }],
            "conditions": (["Ready", "BootstrapReady", "InfrastructureReady", "NodeHealthy"].map(condition)),
        },
    })
}
