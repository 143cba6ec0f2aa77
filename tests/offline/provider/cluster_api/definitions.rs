//! What a group says of its next node, and how long its last one is remembered.

use serde_json::{Value, json};

use super::{
    CAPACITY, NOW, annotated, answer, group, infrastructure, machine, object, owned_by, read_group,
};

fn with_capacity(pairs: &[(&str, &str)]) -> Value {
    let annotate =
        |web, (key, value): &(&str, &str)| annotated(web, &format!("{CAPACITY}/{key}"), value);
    pairs.iter().fold(group("MachineDeployment", 0), annotate)
}

fn new_node(objects: &[Value]) -> Value {
    answer("explain group/web", objects)["group"]["newNode"].take()
}

/// Its last node had a label that no definition states.
fn remembering(web: Value, digest: &Value) -> Value {
    let size = read_group(&[group("MachineSet", 0)])["definition"]["capacity"].take();
    let node = json!({ "definition": digest, "seen": NOW, "capacity": size, "allocatable": size, "labels": { "disk": "fast" } });
    annotated(web, "autoscale/group-state", &json!({ "version": 1, "lastNode": node }).to_string())
}

fn remembers(objects: &[Value]) -> bool {
    new_node(objects)["labels"]["disk"] == "fast"
}

#[test]
fn an_empty_annotation_is_unset() {
    let plain = read_group(&[with_capacity(&[])]);
    for key in [
        "gpu-count",
        "gpu-type",
        "maxPods",
        "ephemeral-disk",
        "labels",
        "taints",
        "csi-driver",
        "dra-driver",
    ] {
        assert_eq!(read_group(&[with_capacity(&[(key, " ")])]), plain, "{key}");
    }
    for key in
        ["autoscaling-options-scaledownunneededtime", "cluster-api-autoscaler-node-group-min-size"]
    {
        assert_eq!(
            read_group(&[annotated(with_capacity(&[]), &format!("cluster.x-k8s.io/{key}"), "")]),
            plain,
            "{key}"
        );
    }
    let template = infrastructure("Shape", "small", json!({ "capacity": { "cpu": "8" } }));
    for unset in ["", "0"] {
        assert_eq!(
            new_node(&[with_capacity(&[("cpu", unset)]), template.clone()])["allocatable"]["cpu"],
            "8"
        );
    }
}

#[test]
fn a_gpu_count_is_dropped_only_for_a_driver_without_a_type() {
    let gpus = |kind: &str, driver: &str| {
        let web = with_capacity(&[("gpu-count", "2"), ("gpu-type", kind), ("dra-driver", driver)]);
        new_node(&[web])["allocatable"]["nvidia.com/gpu"].take()
    };
    assert_eq!(gpus("nvidia.com/gpu", "gpu.nvidia.com"), "2");
    assert_eq!(gpus("", ""), "2");
    assert_eq!(gpus("", "gpu.nvidia.com"), Value::Null);
}

#[test]
fn a_taint_that_is_put_on_only_once_is_a_startup_taint() {
    let mut web = with_capacity(&[("taints", "cni:NoSchedule")]);
    web["spec"]["template"]["spec"]["taints"] = json!([
        { "key": "cni", "effect": "NoSchedule", "propagation": "OnInitialization" },
        { "key": "db", "effect": "NoExecute", "propagation": "OnInitialization" },
        { "key": "db", "effect": "NoSchedule", "propagation": "Always" },
    ]);
    let definition = read_group(&[web])["definition"].take();
    assert_eq!(definition["startupTaints"], json!(["cni"]));
    assert_eq!(definition["taints"], json!([{ "key": "db", "effect": "NoSchedule" }]));
}

#[test]
fn a_pools_template_gives_labels_only_through_machines_and_never_taints() {
    let mut pool = group("MachinePool", 0);
    pool["spec"]["template"]["metadata"]["labels"] = json!({ "node-role.kubernetes.io/db": "yes" });
    pool["spec"]["template"]["spec"]["taints"] = json!([{ "key": "db", "effect": "NoSchedule" }]);
    let beside = |other: Value| read_group(&[pool.clone(), other])["definition"].take();

    let bare = beside(infrastructure("Shape", "small", json!({})));
    assert_eq!((&bare["labels"], &bare["taints"]), (&json!({}), &Value::Null));
    let at_zero = infrastructure("Shape", "small", json!({ "infrastructureMachineKind": "Vm" }));
    for definition in [beside(at_zero), beside(machine(&pool, "web-1", json!({})))] {
        assert_eq!(definition["labels"], json!({ "node-role.kubernetes.io/db": "yes" }));
        assert_eq!(definition["digest"], bare["digest"]);
    }
}

#[test]
fn another_bootstrap_or_infrastructure_voids_the_remembered_node_and_another_version_does_not() {
    let web =
        remembering(with_capacity(&[]), &read_group(&[with_capacity(&[])])["definition"]["digest"]);
    let changed = |pointer: &str, value: Value| {
        let mut web = web.clone();
        web["spec"]["template"]["spec"]["version"] = json!("v1.35.0");
        *web["spec"]["template"]["spec"].pointer_mut(pointer).unwrap() = value;
        remembers(&[web])
    };
    assert!(changed("/version", json!("v1.36.0")));
    assert!(!changed("/bootstrap/configRef/name", json!("second")));
    assert!(!changed("/bootstrap/configRef/kind", json!("TalosConfigTemplate")));
    assert!(!changed("/bootstrap", json!({ "dataSecretName": "by-hand" })));
    assert!(!changed("/infrastructureRef/kind", json!("OtherShape")));
}

#[test]
fn a_node_stored_under_the_first_form_of_the_digest_is_still_remembered() {
    let mut web =
        with_capacity(&[("labels", "a=b, c=d"), ("taints", "x:NoExecute"), ("csi-driver", "")]);
    web["spec"]["template"]["metadata"]["labels"] =
        json!({ "node-role.kubernetes.io/db": "yes", "other": "no" });
    web["spec"]["template"]["spec"]["taints"] =
        json!([{ "key": "cni", "effect": "NoSchedule", "propagation": "OnInitialization" }]);
    let web = remembering(web, &json!("a58528e9bb23e0f5"));
    assert!(remembers(std::slice::from_ref(&web)));
    assert!(!remembers(&[annotated(web.clone(), &format!("{CAPACITY}/cpu"), "8")]));

    let mut later_set = owned_by(&web, object("MachineSet", "web-later"));
    later_set["metadata"]["creationTimestamp"] = json!("2026-03-02T10:00:00Z");
    assert!(!remembers(&[web, later_set]), "the template has changed since");
}
