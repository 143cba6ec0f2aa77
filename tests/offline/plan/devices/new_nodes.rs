//! Which devices a new node is expected to have, and which group is chosen for them.

use std::sync::Arc;

use autoscale::model::*;
use serde_json::json;

use super::*;

const DECLARED: &str = "
groups:
  - {match: small, devices: [{driver: gpu.example.com, count: 1, capacity: {memory: 16Gi}}]}
  - match: large
    devices:
      - driver: gpu.example.com
        count: 4
        attributes: {model: A100, ecc: true, cores: 108, cuda: {version: 8.0.0}}
        capacity: {memory: 80Gi}
";

fn at_zero() -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    for name in ["cpu", "large", "small"] {
        cluster.add_group(name, 0, "cpu=32,memory=128Gi");
    }
    cluster.devices();
    cluster
}

/// Lets each group remember its nodes, and then takes them away.
fn shrink_to_zero(cluster: &mut SnapshotBuilder) {
    for drain in cluster.plan(AT_ONCE).0.removals {
        cluster.state(&drain.group).template_cache.remember(drain.last_node.unwrap());
    }
    cluster.0.nodes.clear();
    cluster.devices().local_pools.clear();
    for group in &mut cluster.0.inventory.groups {
        (group.instances, group.target_size) = (Vec::new(), 0);
        // A pass removes no node of a group whose state does not read back as it was written.
        assert_eq!(Stored::decode(Some(&group.state.valid().unwrap().encode())), group.state);
    }
}

#[test]
fn a_selector_wakes_the_group_whose_last_node_had_such_devices() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_gpu_group("large", 1, gpus(4, "A100", "80Gi"));
    cluster.add_gpu_group("small", 1, gpus(1, "T4", "16Gi"));
    shrink_to_zero(&mut cluster);
    let stored = cluster.state("large").encode();
    assert!(stored.matches("A100").count() == 1 && !stored.contains("GPU-0"), "{stored}");

    let large = cluster.claiming("train", gpu_where(AT_LEAST_40_GI));
    let t4 = cluster.claiming("infer", gpu_where(&format!("{ATTRIBUTES}.model == 'T4'")));
    cluster.pending(5, large);
    cluster.pending(3, t4);
    assert_eq!(cluster.plan("").growth(), "large +2, small +3");
}

#[test]
fn gpus_are_not_forgotten_when_the_last_node_loses_its_driver() {
    let mut cluster = with_gpus(1);
    let seen = cluster.plan(AT_ONCE).0.removals.remove(0).last_node.unwrap();
    cluster.state("gpu").template_cache.remember(seen);
    cluster.devices().local_pools.clear();
    shrink_to_zero(&mut cluster);
    let shape = cluster.claiming("train", one_gpu());
    cluster.pending(4, shape);
    assert_eq!(cluster.plan("").growth(), "gpu +1");
}

#[test]
fn the_settings_describe_the_devices_of_a_group_that_has_had_no_node() {
    let mut cluster = at_zero();
    let all = format!("cel.bind(a, {ATTRIBUTES}, a.ecc && a.cores > 100 && a.cuda.major() == 8)");
    let shape = cluster.claiming("train", gpu_where(&format!("{AT_LEAST_40_GI} && {all}")));
    cluster.pending(5, shape);
    assert_eq!(cluster.plan("").growth(), "");
    assert_eq!(cluster.plan(DECLARED).growth(), "large +2");

    let taint = Taint::new("worn", "", Effect::NoSchedule);
    cluster.devices().taint_rules.push(DriverTaint { driver: Some(GPU_DRIVER.into()), taint });
    assert_eq!(cluster.plan(DECLARED).growth(), "");
}

#[test]
fn expanders_count_claimed_gpus_as_used_and_others_as_idle() {
    let growth = |claims: usize, plain: usize| {
        let mut cluster = at_zero();
        let shape = cluster.claiming("train", one_gpu());
        cluster.pending(claims, shape);
        cluster.pending(plain, pod("web", "cpu=1"));
        cluster.group("cpu").template_spec.capacity = resources("cpu=64,memory=256Gi");
        cluster.plan(&format!("expander: least-waste{DECLARED}")).growth()
    };
    assert_eq!([growth(1, 0), growth(4, 0), growth(0, 1)], ["small +1", "large +1", "cpu +1"]);
}

#[test]
fn the_cheapest_mix_goes_by_devices() {
    let mut cluster = at_zero();
    cluster.price("large", "3");
    cluster.price("small", "1");
    let shape = cluster.claiming("train", one_gpu());
    cluster.pending(5, shape);
    assert_eq!(cluster.plan(&format!("expander: price{DECLARED}")).growth(), "large +1, small +1");
}

#[test]
fn groups_with_other_devices_are_not_balanced() {
    let mut cluster = at_zero();
    let shape = cluster.claiming("train", one_gpu());
    cluster.pending(8, shape);
    let balanced =
        "expander: least-nodes\nbalance-similar-node-groups: true\nbalancing-ignore-label: group";
    assert_eq!(cluster.plan(&format!("{balanced}{DECLARED}")).growth(), "large +2");
}

#[test]
fn claimed_gpus_count_toward_the_limit_on_gpus() {
    let mut cluster = with_gpus(1);
    cluster.label("gpu", "cluster-api/accelerator", "a100");
    let shape = cluster.claiming("train", one_gpu());
    cluster.pending(40, shape);
    assert_eq!(cluster.plan("gpu-total: a100:0:12").growth(), "gpu +2");
}

#[test]
fn a_daemon_sets_claim_takes_a_device_of_each_new_node() {
    let mut cluster = at_zero();
    let claims = cluster.claiming("agent", one_gpu()).resource_claims;
    let shape = Arc::new(PodShape { resource_claims: claims, ..daemon("agent", "cpu=100m") });
    cluster.0.workloads.daemon_sets.push(Pod { name: "agent".into(), shape, ..Pod::default() });
    let shape = cluster.claiming("train", one_gpu());
    cluster.pending(7, shape);
    assert_eq!(cluster.plan(DECLARED).growth(), "large +3");

    cluster.claiming("agent", gpu_request(json!({ "allocationMode": "All", "adminAccess": true })));
    assert_eq!(cluster.plan(&format!("expander: least-nodes{DECLARED}")).growth(), "large +2");
}

#[test]
fn a_new_node_is_awaited_until_its_slices_appear_and_is_not_bought_twice() {
    let mut cluster = at_zero();
    let shape = cluster.claiming("train", gpu_where(AT_LEAST_40_GI));
    cluster.pending(4, shape);
    assert_eq!(cluster.pass(DECLARED).growth(), "large +1");
    cluster.wait(2);
    cluster.join("large");
    let verdict = cluster.pass(DECLARED);
    assert_eq!(verdict.pods(), [(4, Reason::NodeOnItsWay)]);
    assert!(
        verdict.node("large-1").message().contains("no usable ResourceSlices of gpu.example.com")
    );

    let mut equipped = cluster.clone();
    equipped.publish("large-1", GPU_DRIVER, gpus(4, "A100", "80Gi"));
    assert_eq!(equipped.plan(DECLARED).pods(), [(4, Reason::FitsExistingNode)]);

    cluster.wait(16);
    let verdict = cluster.pass(DECLARED);
    assert_eq!(verdict.growth(), "");
    assert!(verdict.problems().contains(&Reason::NewNodeRefused), "{:?}", verdict.problems());
}

#[test]
fn a_node_whose_gpus_are_taken_is_no_headroom() {
    let mut cluster = with_gpus(2);
    occupy(&mut cluster, "gpu-1", 4);
    let headroom = "groups: [{match: gpu, headroom: {nodes: 1}}]";
    assert_eq!(cluster.plan(headroom).growth(), "");
    cluster.add_node("gpu");
    cluster.publish("gpu-3", GPU_DRIVER, gpus(4, "A100", "80Gi"));
    occupy(&mut cluster, "gpu-2", 4);
    occupy(&mut cluster, "gpu-3", 4);
    assert_eq!(cluster.plan(headroom).growth(), "gpu +1");
}
