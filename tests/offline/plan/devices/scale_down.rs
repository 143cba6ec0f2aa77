//! Removing and replacing nodes whose pods have devices.

use autoscale::model::*;
use serde_json::json;

use super::*;

const EAGER: &str = "scale-down-unneeded-time: 0s\nscale-down-gpu-utilization-threshold: 0.9\n";

#[test]
fn gpus_decide_how_full_a_node_is_and_pods_move_to_free_ones() {
    let mut cluster = with_gpus(2);
    occupy(&mut cluster, "gpu-1", 3);
    occupy(&mut cluster, "gpu-2", 1);
    cluster.running("gpu-2", pod("web", "cpu=30"));
    let verdict = cluster.plan(AT_ONCE);
    assert_eq!(
        (verdict.drained(), verdict.node("gpu-1").reason),
        (vec!["gpu-2"], Reason::Utilized)
    );
    assert!(verdict.node("gpu-1").message().contains(GPU_DRIVER));
}

#[test]
fn a_free_device_is_promised_to_one_pod_only() {
    let mut cluster = with_gpus(3);
    for node in ["gpu-1", "gpu-2", "gpu-3"] {
        occupy(&mut cluster, node, 2);
    }
    assert_eq!(cluster.plan(&format!("{EAGER}max-drain-parallelism: 3")).drained().len(), 1);
}

#[test]
fn a_network_driver_makes_no_node_look_idle_or_full() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 3, SMALL);
    let nic = json!({ "requests": [{ "name": "nic", "exactly": { "deviceClassName": "nic" } }] });
    let user = cluster.claiming("router", nic);
    let agent = PodShape { resource_claims: user.resource_claims.clone(), ..daemon("agent", "") };
    for node in ["web-1", "web-2", "web-3"] {
        cluster.publish(node, NIC_DRIVER, vec![json!({ "name": "eth1" })]);
    }
    cluster.running("web-1", pod("shop", "cpu=3"));
    cluster.running_on_device("web-2", (NIC_DRIVER, "eth1"), user);
    cluster.running_on_device("web-3", (NIC_DRIVER, "eth1"), agent);
    let verdict = cluster.plan(AT_ONCE);
    assert_eq!(["web-1", "web-2"].map(|node| verdict.node(node).reason), [Reason::Utilized; 2]);
    assert_eq!(verdict.drained(), ["web-3"]);
}

/// One GPU of `gpu-2` is in use, and `gpu-1` stays and has one free.
fn one_pod_to_move() -> SnapshotBuilder {
    let mut cluster = with_gpus(2);
    occupy(&mut cluster, "gpu-1", 3);
    let shape = cluster.claiming("infer", one_gpu());
    cluster.running_on_device("gpu-2", (GPU_DRIVER, "gpu-0"), shape);
    assert_eq!(cluster.plan(AT_ONCE).drained(), ["gpu-2"]);
    cluster
}

#[track_caller]
fn assert_kept(cluster: &SnapshotBuilder, words: &str) {
    let verdict = cluster.plan(AT_ONCE);
    assert_eq!(verdict.drained(), [""; 0]);
    assert!(verdict.node("gpu-2").message().contains(words), "{:?}", verdict.node("gpu-2"));
}

#[test]
fn a_successor_gets_its_claim_from_the_template_as_it_is_now() {
    let mut cluster = one_pod_to_move();
    cluster.claiming("infer", gpu_request(json!({ "count": 2 })));
    assert_kept(&cluster, "needs 2 devices");
    cluster.devices().templates.get_mut("default").unwrap().remove("infer");
    assert_kept(&cluster, "ResourceClaimTemplate infer, which is missing");
}

#[test]
fn a_device_that_is_tainted_or_held_by_an_expendable_pod_is_not_free() {
    let mut cluster = one_pod_to_move();
    let mut tainted = cluster.clone();
    let pools = tainted.devices().local_pools.get_mut("gpu-1").unwrap();
    pools[0].devices[3].taints.push(Taint::new("worn", "", Effect::NoSchedule));
    assert_kept(&tainted, "claim gpu");

    let filler = PodShape { priority: -100, ..cluster.claiming("filler", one_gpu()) };
    cluster.running_on_device("gpu-1", (GPU_DRIVER, "gpu-3"), filler);
    assert_kept(&cluster, "claim gpu");
}

#[test]
fn a_selector_that_would_fail_on_a_third_node_keeps_the_pod_where_it_is() {
    let mut cluster = one_pod_to_move();
    cluster.claiming("infer", gpu_where(&format!("{ATTRIBUTES}.model == 'A100'")));
    assert_eq!(cluster.plan(AT_ONCE).drained(), ["gpu-2"]);
    cluster.add_unmanaged_node("odd", SMALL);
    cluster.publish("odd", GPU_DRIVER, vec![json!({ "name": "nameless" })]);
    assert_kept(&cluster, "no attribute or capacity model");
}

#[test]
fn a_shared_claim_moves_with_all_its_users_or_not_at_all() {
    let mut cluster = with_gpus(2);
    occupy(&mut cluster, "gpu-1", 3);
    let reader = with_claim(ClaimSource::Claim("shared".into()), pod("reader", "cpu=1"));
    for _ in 0..3 {
        cluster.running_on_device("gpu-2", (GPU_DRIVER, "gpu-0"), reader.clone());
    }
    assert_eq!(cluster.plan(AT_ONCE).drained(), ["gpu-2"]);
    cluster.add_claim("shared", one_gpu()).reserved_for.push("someone else".into());
    assert_kept(&cluster, "cannot reach");
}

#[test]
fn no_successor_is_started_beside_a_pod_whose_claim_it_would_share() {
    let mut cluster = with_gpus(2);
    occupy(&mut cluster, "gpu-1", 3);
    let shape = with_claim(ClaimSource::Claim("own".into()), pod("infer", "cpu=1"));
    let uid = cluster.only_replica("gpu-2", shape).uid.clone();
    let claim = cluster.add_claim("own", one_gpu());
    claim.allocation = Some(ClaimAllocation { nodes: Some(only_node("gpu-2")), devices: vec![] });
    claim.reserved_for.push(uid);
    assert_eq!(cluster.plan(AT_ONCE).drained(), ["gpu-2"]);
    assert_eq!(
        cluster.plan(&format!("{AT_ONCE}drain-surge: true")).node("gpu-2").reason,
        Reason::CannotSurge
    );
}

#[test]
fn a_node_is_replaced_by_the_cheapest_that_has_devices_for_its_pods() {
    let moves = |shape: fn(&mut SnapshotBuilder) -> PodShape| {
        let mut cluster = with_gpus(1);
        cluster.price("gpu", "12");
        for (name, price) in [("cpu", "0.1"), ("t4", "0.5"), ("l40", "2")] {
            cluster.add_group(name, 0, SMALL);
            cluster.price(name, price);
        }
        let shape = shape(&mut cluster);
        if shape.resource_claims.is_empty() {
            cluster.running("gpu-1", shape);
        } else {
            cluster.running_on_device("gpu-1", (GPU_DRIVER, "gpu-0"), shape);
        }
        let devices = |memory| {
            format!("devices: [{{driver: {GPU_DRIVER}, count: 1, capacity: {{memory: {memory}}}}}]")
        };
        let groups = format!(
            "groups: [{{match: t4, {}}}, {{match: l40, {}}}]",
            devices("16Gi"),
            devices("48Gi")
        );
        cluster.plan(&format!("{AT_ONCE}replace-nodes: cheaper\n{groups}")).moves()
    };
    assert_eq!(moves(|it| it.claiming("train", one_gpu())), ["beginning gpu-1 -> 1 t4"]);
    assert_eq!(
        moves(|it| it.claiming("train", gpu_where(AT_LEAST_40_GI))),
        ["beginning gpu-1 -> 1 l40"]
    );
    assert_eq!(moves(|_| pod("plain", "cpu=1,example.com/gpu=1")), ["beginning gpu-1 -> 1 t4"]);
}
