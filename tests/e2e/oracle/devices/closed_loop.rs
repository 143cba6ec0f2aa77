//! Whole passes on pods with claims, with the real scheduler and claim controller.

use serde_json::{Value, json};

use crate::oracle::sample::{CLAIM_TEMPLATES, DEVICE_CLASSES, RESOURCE_CLAIMS, SLICES};
use crate::support::capi::group;
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::kube::PODS;
use crate::support::proxy::Fault;
use crate::support::{name, wait_until};

const DRIVER: &str = "gpu.example.com";
const CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io";

/// With a template `any` for one GPU, and a template `large` for one of 40 GiB or more.
pub fn with_a_driver() -> TestCluster {
    let cluster = TestCluster::with_optional_features();
    let selectors = |expression: &str| json!([{ "cel": { "expression": expression } }]);
    let spec = json!({ "selectors": selectors(&format!("device.driver == '{DRIVER}'")) });
    cluster.kube.create(DEVICE_CLASSES, json!({ "metadata": { "name": "gpu" }, "spec": spec }));
    let is_large = format!("device.capacity['{DRIVER}'].memory.compareTo(quantity('40Gi')) >= 0");
    for (name, expression) in [("any", "true"), ("large", &is_large)] {
        let request = json!({ "name": "gpu", "exactly": { "deviceClassName": "gpu", "selectors": selectors(expression) } });
        let spec = json!({ "spec": { "devices": { "requests": [request] } } });
        cluster.kube.create(CLAIM_TEMPLATES, json!({ "metadata": { "name": name }, "spec": spec }));
    }
    cluster
}

pub fn publish_two_gpus(cluster: &TestCluster, node: &str) {
    let gpu = |index| json!({ "name": format!("gpu-{index}"), "capacity": { "memory": { "value": "80Gi" } } });
    let pool = json!({ "name": node, "generation": 1, "resourceSliceCount": 1 });
    let spec =
        json!({ "driver": DRIVER, "nodeName": node, "pool": pool, "devices": [gpu(0), gpu(1)] });
    if cluster.kube.get(SLICES, node).is_none() {
        cluster.kube.create(SLICES, json!({ "metadata": { "name": node }, "spec": spec }));
    }
}

pub fn claiming(template: &str) -> Value {
    json!({ "spec": { "resourceClaims": [{ "name": "gpu", "resourceClaimTemplateName": template }] } })
}

fn await_allocated_claims(cluster: &TestCluster, count: usize) {
    wait_until("the claims of deleted pods are freed", || {
        let claims = cluster.kube.list(&format!("{RESOURCE_CLAIMS}?resourceVersion=0"));
        claims.iter().filter(|claim| !claim["status"]["allocation"].is_null()).count() == count
    });
}

#[test]
fn a_group_grows_from_zero_for_claims_shrinks_again_and_remembers_its_devices() {
    let cluster = with_a_driver();
    cluster.capi.add(group("cpu", 0));
    cluster.capi.add(group("gpu", 0));
    cluster.capi.annotate("gpu", &format!("{CAPACITY}/dra-driver"), DRIVER);
    cluster.capi.annotate("gpu", &format!("{CAPACITY}/gpu-count"), "2");
    cluster.deploy("train", 3, "100m", claiming("any"));
    cluster.await_pods(0, 3);
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up gpu 0->2 done"]);

    cluster.capi.reconcile();
    let run = cluster.run(AT_ONCE).cleanly();
    assert_eq!((run.actions(), run.node_reason("gpu-1")), (vec![], "starting"));
    for node in cluster.node_names() {
        publish_two_gpus(&cluster, &node);
    }
    cluster.await_pods(3, 0);
    await_allocated_claims(&cluster, 3);
    let eager = format!("{AT_ONCE} --scale-down-gpu-utilization-threshold=0.9");
    let run = cluster.run(&eager).cleanly();
    let mut reasons = ["gpu-1", "gpu-2"].map(|node| run.node_reason(node));
    reasons.sort_unstable();
    assert_eq!(reasons, ["no-room-elsewhere", "utilized"]);

    // The pod that is left on each node can join the other.
    let pods = cluster.kube.list(PODS);
    let on_same_node = |pod: &&Value| {
        pods.iter().filter(|it| it["spec"]["nodeName"] == pod["spec"]["nodeName"]).count() == 2
    };
    let first_to_go = name(pods.iter().find(on_same_node).unwrap());
    cluster.kube.annotate(PODS, first_to_go, "controller.kubernetes.io/pod-deletion-cost", "-1");
    cluster.scale("train", 2);
    cluster.await_pods(2, 0);
    await_allocated_claims(&cluster, 2);
    cluster.run(&eager).cleanly();
    assert_eq!(cluster.capi.size("gpu"), 1);
    cluster.capi.reconcile();
    cluster.await_pods(2, 0);

    cluster.scale("train", 0);
    cluster.await_pods(0, 0);
    let run = cluster.run(&eager).cleanly();
    cluster.capi.reconcile();
    assert_eq!(
        (cluster.capi.size("gpu"), cluster.node_names().len()),
        (0, 0),
        "{}",
        run.report["actions"]
    );

    // Only the remembered node says how much memory the GPUs have.
    cluster.deploy("tune", 1, "100m", claiming("large"));
    cluster.await_pods(0, 1);
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up gpu 0->1 done"]);
}

#[test]
fn without_the_api_or_the_right_to_read_it_a_claim_buys_no_node_and_keeps_its_own() {
    let cluster = with_a_driver();
    cluster.capi.add(group("gpu", 2));
    publish_two_gpus(&cluster, "gpu-1");
    cluster.deploy("train", 3, "100m", claiming("any"));
    cluster.await_pods(2, 1);

    for status in [403, 404] {
        cluster.proxy.intercept(move |request| {
            request.path.contains("/resource.k8s.io/").then_some(Fault::Refuse(status))
        });
        let run = cluster.run(&format!("{AT_ONCE} --dry-run")).cleanly();
        assert_eq!(run.node_reason("gpu-1"), "not-simulated");
        assert_eq!(run.actions(), ["drain-node gpu-2", "remove-nodes gpu 2->1"]);
        let finding = &run.report["pendingPods"][0];
        assert_eq!(finding["reason"], "not-simulated");
        assert_eq!(
            finding["message"],
            "the pod uses a dynamic resource claim, which is not simulated"
        );
    }
}
