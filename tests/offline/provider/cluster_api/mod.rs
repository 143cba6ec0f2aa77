//! How Cluster API's objects are read, from dumps.

mod definitions;
mod machines;

use serde_json::{Value, json};

use crate::support::{Outcome, autoscale};

const CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
const NOW: &str = "2026-03-02T09:00:00Z";

fn object(kind: &str, name: &str) -> Value {
    let metadata = json!({ "name": name, "namespace": "fleet", "resourceVersion": "1", "creationTimestamp": NOW });
    json!({ "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": kind, "metadata": metadata })
}

fn infrastructure(kind: &str, name: &str, status: Value) -> Value {
    let mut object = object(kind, name);
    object["apiVersion"] = json!(format!("{INFRASTRUCTURE}/v1beta2"));
    object["status"] = status;
    object
}

/// Named `web`, with nodes of 4 CPUs.
fn group(kind: &str, replicas: u32) -> Value {
    let mut group = object(kind, "web");
    group["metadata"]["annotations"] = json!({
        "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": "9",
        format!("{CAPACITY}/cpu"): "4",
        format!("{CAPACITY}/memory"): "16Gi",
    });
    let machine = json!({
        "infrastructureRef": { "apiGroup": INFRASTRUCTURE, "kind": "Shape", "name": "small" },
        "bootstrap": { "configRef": { "kind": "KubeadmConfigTemplate", "name": "first" } },
    });
    group["spec"] =
        json!({ "clusterName": "prod", "replicas": replicas, "template": { "spec": machine } });
    group
}

fn annotated(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["annotations"][key] = json!(value);
    object
}

fn owned_by(owner: &Value, mut object: Value) -> Value {
    object["metadata"]["ownerReferences"] =
        json!([{ "kind": owner["kind"], "name": owner["metadata"]["name"] }]);
    object
}

fn machine(owner: &Value, name: &str, status: Value) -> Value {
    let mut machine = owned_by(owner, object("Machine", name));
    let reference = json!({ "apiGroup": INFRASTRUCTURE, "kind": "Vm", "name": name });
    machine["spec"] = json!({ "clusterName": "prod", "infrastructureRef": reference });
    machine["status"] = status;
    machine
}

fn run(words: &str, objects: &[Value]) -> Outcome {
    let arguments: Vec<&str> =
        words.split_whitespace().chain(["--from=-", "--output=json"]).collect();
    autoscale(
        &arguments,
        json!({ "apiVersion": "v1", "kind": "List", "items": objects }).to_string(),
    )
}

#[track_caller]
fn answer(words: &str, objects: &[Value]) -> Value {
    let outcome = run(words, objects);
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    serde_json::from_str(&outcome.stdout).unwrap()
}

/// The only group, as the planner gets it.
#[track_caller]
fn read_group(objects: &[Value]) -> Value {
    answer("snapshot", objects)["snapshot"]["inventory"]["groups"][0].take()
}

#[test]
fn nodes_flags_are_said_to_have_no_effect() {
    let warning = "--nodes has no effect with Cluster API";
    let objects = [group("MachineSet", 0)];
    assert!(run("--cloud-provider=clusterapi --nodes=1:5:a", &objects).stderr.contains(warning));
    assert!(!run("--cloud-provider=clusterapi", &objects).stderr.contains(warning));
}

#[test]
fn a_size_that_was_put_back_is_reported_with_who_did_it() {
    let errors = |state: Value, managers: &[(&str, &str)]| {
        let mut web =
            annotated(group("MachineSet", 0), "autoscale/group-state", &state.to_string());
        let fields = json!({ "f:spec": { "f:replicas": {} } });
        let entry = |(manager, operation): &(&str, &str)| json!({ "manager": manager, "operation": operation, "fieldsV1": fields });
        web["metadata"]["managedFields"] = managers.iter().map(entry).collect();
        answer("", &[web])["errors"].to_string()
    };
    let open = json!({ "version": 1, "scaleUp": { "from": 0, "to": 2, "at": NOW } });
    let reported = errors(open.clone(), &[("argocd", "Update")]);
    assert!(
        reported.contains("argocd set the group's size to 0 after the scale-up from 0 to 2"),
        "{reported}"
    );
    assert!(errors(open.clone(), &[]).contains("something set the group's size to 0"));
    assert_eq!(errors(open, &[("autoscale", "Update")]), "[]");

    let over = |at: &str| json!({ "version": 1, "lastScaleUp": at });
    assert!(errors(over(NOW), &[("flux", "Apply")]).contains("flux set the group's size"));
    assert_eq!(errors(over(NOW), &[("kubectl", "Update")]), "[]");
    assert_eq!(errors(over("2026-03-01T09:00:00Z"), &[("flux", "Apply")]), "[]");
}
