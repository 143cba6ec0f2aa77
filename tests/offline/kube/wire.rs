//! Fields of newer Kubernetes releases, which the tests' API server does not keep.

use autoscale::kube::wire::{self, Shapes};
use autoscale::model::Pod;
use prost::Message;
use serde_json::{Value, json};

fn pod(object: Value) -> Pod {
    serde_json::from_value::<wire::Pod>(object).unwrap().into_model(&Shapes::default()).unwrap()
}

/// A length-delimited protobuf field.
fn field(tag: u32, content: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::bytes::encode(tag, &content.to_vec(), &mut bytes);
    bytes
}

#[test]
fn a_pod_level_request_that_is_being_resized_counts_with_its_largest_size() {
    let infeasible =
        json!([{ "type": "PodResizePending", "status": "True", "reason": "Infeasible" }]);
    for (spec, actual, allocated, conditions, expected) in [
        (1, 3, 2, json!([]), 3),
        (1, 2, 3, json!([]), 3),
        (3, 1, 1, json!([]), 3),
        (3, 1, 2, infeasible, 2),
    ] {
        let pod = pod(json!({
            "spec": { "resources": { "requests": { "cpu": spec } }, "containers": [{ "resources": { "requests": { "memory": 5 } } }] },
            "status": {
                "resources": { "requests": { "cpu": actual, "memory": 9 } },
                "allocatedResources": { "cpu": allocated },
                "conditions": conditions,
            },
        }));
        assert_eq!((pod.shape.requests.milli_cpu, pod.shape.requests.memory), (expected * 1000, 5));
    }
}

#[test]
fn the_resize_status_has_the_protobuf_tags_of_the_api() {
    let cpu = |tag, amount: &str| {
        field(tag, &[field(1, b"cpu"), field(2, &field(1, amount.as_bytes()))].concat())
    };
    for (actual, allocated) in [("3", "2"), ("2", "3")] {
        let status = [cpu(19, allocated), field(20, &cpu(2, actual))].concat();
        let bytes = [field(2, &field(40, &cpu(2, "1"))), field(3, &status)].concat();
        let pod =
            wire::Pod::decode(bytes.as_slice()).unwrap().into_model(&Shapes::default()).unwrap();
        assert_eq!(pod.shape.requests.milli_cpu, 3000);
    }
}

#[test]
fn a_workload_reference_makes_a_gang() {
    let reference = [field(1, b"train"), field(2, b"workers")].concat();
    let from_protobuf = wire::Pod::decode(field(2, &field(42, &reference)).as_slice()).unwrap();
    let from_json =
        pod(json!({ "spec": { "workloadRef": { "name": "train", "podGroup": "workers" } } }));
    for pod in [from_protobuf.into_model(&Shapes::default()).unwrap(), from_json] {
        let gang = pod.shape.gang.as_ref().unwrap();
        assert_eq!(gang.kind.key("ml", &gang.name), "workload/ml/train/workers");
    }
}

#[test]
fn each_kind_of_gang_mark_is_read() {
    let cases = [
        (
            json!({ "labels": { "kueue.x-k8s.io/pod-group-name": "a" }, "annotations": { "kueue.x-k8s.io/pod-group-total-count": "8" } }),
            "kueue",
            Some(8),
        ),
        (
            json!({ "labels": { "kueue.x-k8s.io/pod-group-name": "a" }, "annotations": { "kueue.x-k8s.io/pod-group-total-count": "-1" } }),
            "kueue",
            None,
        ),
        (json!({ "labels": { "scheduling.x-k8s.io/pod-group": "a" } }), "coscheduling", None),
        (json!({ "annotations": { "scheduling.k8s.io/group-name": "a" } }), "volcano", None),
    ];
    for (metadata, kind, size) in cases {
        let gang = pod(json!({ "metadata": metadata })).shape.gang.clone().unwrap();
        assert_eq!(
            (gang.kind.to_string().as_str(), gang.name.as_str(), gang.size),
            (kind, "a", size)
        );
    }
}

#[test]
fn a_do_not_disrupt_duration_counts_from_the_pods_start() {
    let protection = |value: &str, start: Option<&str>| {
        let metadata = json!({ "annotations": { "karpenter.sh/do-not-disrupt": value } });
        json!(
            pod(json!({ "metadata": metadata, "status": { "startTime": start } }))
                .shape
                .eviction
                .do_not_disrupt
        )
    };
    assert_eq!(
        protection("30m", Some("2026-01-05T12:00:00Z")),
        json!({ "until": "2026-01-05T12:30:00Z" })
    );
    assert_eq!([protection("true", None), protection("30m", None)], ["always", "always"]);
    assert!(["false", "soon", "0s", ""].iter().all(|value| protection(value, None).is_null()));
}
