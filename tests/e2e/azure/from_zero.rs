//! What a new node would look like, when no node of the group has ever been seen.

use serde_json::{Value, json};

use super::cluster::{AzureCluster, assert_says, finding};
use super::stand_in::{Group, Kind, RESOURCE_GROUP, group, pool};
use crate::support::cluster::{AT_ONCE, pod};
use crate::support::kube::DAEMON_SETS;
use crate::support::{items, merged};

const TEMPLATE: &str = "k8s.io_cluster-autoscaler_node-template_";

fn selecting(key: &str, value: &str) -> Value {
    json!({ "spec": { "nodeSelector": { key: value } } })
}

fn requesting(resources: Value) -> Value {
    json!({ "spec": { "containers": [{ "name": "main", "image": "none", "resources": { "limits": resources } }] } })
}

/// What a pass would buy for so many pods of this template.
#[track_caller]
fn scale_up_for(cluster: &AzureCluster, pods: usize, template: Value) -> Vec<String> {
    cluster.deploy("shop", pods as u32, "10m", template);
    cluster.await_pods(0, pods);
    let actions = cluster.run("--dry-run").exits(0).actions();
    cluster.scale("shop", 0);
    cluster.await_pods(0, 0);
    cluster.kube.delete(crate::support::kube::DEPLOYMENTS, "shop");
    actions
}

#[test]
fn a_scale_set_tells_its_os_architecture_disk_zone_and_gpus() {
    let profile = |profile: Value| json!({ "properties": { "virtualMachineProfile": profile } });
    let cluster = AzureCluster::with([
        group("a", 0),
        Group { vm_size: "standard_d4PS_v5", ..group("arm", 0) },
        Group {
            set: profile(json!({ "storageProfile": { "osDisk": { "diskSizeGB": 1024 } } })),
            ..group("disk", 0)
        },
        Group { vm_size: "Standard_NC4as_T4_v3", ..group("gpu", 0) },
        Group {
            set: profile(json!({ "osProfile": { "windowsConfiguration": {} } })),
            ..group("windows", 0)
        },
        Group { set: json!({ "zones": ["2"] }), ..group("zone", 0) },
    ]);
    for (group, template) in [
        ("arm", selecting("kubernetes.io/arch", "arm64")),
        ("disk", requesting(json!({ "ephemeral-storage": "500Gi" }))),
        ("gpu", requesting(json!({ "nvidia.com/gpu": "1" }))),
        ("windows", selecting("kubernetes.io/os", "windows")),
        ("zone", selecting("topology.disk.csi.azure.com/zone", "westeurope-2")),
    ] {
        assert_eq!(scale_up_for(&cluster, 1, template), [format!("scale-up {group} 0->1")]);
    }
}

#[test]
fn tags_add_labels_taints_and_resources() {
    let tags = json!({
        format!("{TEMPLATE}label_example.com_team"): "web",
        format!("{TEMPLATE}taint_dedicated"): "web:NoSchedule",
        format!("{TEMPLATE}resources_example.com_dongle"): "2",
    });
    let cluster = AzureCluster::with([Group { tags, ..group("web", 0) }]);
    let pod = merged(
        selecting("example.com/team", "web"),
        requesting(json!({ "example.com/dongle": "1" })),
    );
    assert_eq!(scale_up_for(&cluster, 3, pod.clone()), [""; 0]);
    let tolerant =
        merged(pod, json!({ "spec": { "tolerations": [{ "key": "dedicated", "value": "web" }] } }));
    assert_eq!(scale_up_for(&cluster, 3, tolerant), ["scale-up web 0->2"]);
}

#[test]
fn a_pool_tells_its_pod_limit_labels_and_spot_taint() {
    let cluster = AzureCluster::with([
        Group { pool: json!({ "maxPods": 2 }), ..pool("few", 0) },
        Group { is_spot: true, ..pool("spot", 0) },
    ]);
    assert_eq!(
        scale_up_for(&cluster, 3, selecting("kubernetes.azure.com/agentpool", "few")),
        ["scale-up few 0->2"]
    );

    const SPOT: &str = "kubernetes.azure.com/scalesetpriority";
    assert_eq!(scale_up_for(&cluster, 1, selecting(SPOT, "spot")), [""; 0]);
    let tolerant = merged(
        selecting(SPOT, "spot"),
        json!({ "spec": { "tolerations": [{ "key": SPOT, "value": "spot" }] } }),
    );
    assert_eq!(scale_up_for(&cluster, 1, tolerant), ["scale-up spot 0->1"]);
}

#[test]
fn a_pod_that_fits_only_the_raw_size_gets_the_larger_pool() {
    let cluster =
        AzureCluster::with([pool("a", 0), Group { vm_size: "Standard_D8s_v5", ..pool("b", 0) }]);
    for (group, resources) in [
        ("a", json!({ "cpu": "3860m", "memory": "13Gi" })),
        ("b", json!({ "cpu": "3861m" })),
        ("b", json!({ "memory": "14Gi" })),
    ] {
        assert_eq!(
            scale_up_for(&cluster, 1, requesting(resources)),
            [format!("scale-up {group} 0->1")]
        );
    }
}

#[test]
fn a_pool_is_expected_to_have_the_labels_that_aks_reserves() {
    let node =
        json!({ "metadata": { "labels": { "kubernetes.azure.com/ebpf-dataplane": "cilium" } } });
    let properties = json!({
        "enableFIPS": true,
        "vnetSubnetID": "/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/virtualNetworks/net/subnets/nodes",
        "proximityPlacementGroupID": "/subscriptions/s/providers/Microsoft.Compute/proximityPlacementGroups/near",
    });
    let cluster = AzureCluster::with([
        Group { node, ..pool("system", 1) },
        Group { is_spot: true, pool: properties, ..pool("web", 0) },
    ]);
    let labels =
        cluster.run("explain group/web").exits(0).report["group"]["newNode"]["labels"].take();
    for (name, value) in [
        ("cluster", RESOURCE_GROUP),
        ("ebpf-dataplane", "cilium"),
        ("fips_enabled", "true"),
        ("network-name", "net"),
        ("network-subnet", "nodes"),
        ("node-image-version", super::stand_in::NODE_IMAGE),
        ("nodepool-type", "VirtualMachineScaleSets"),
        ("os-sku-effective", "Ubuntu2204"),
        ("os-sku-requested", "Ubuntu"),
        ("ppg", "near"),
        ("priority", "spot"),
        ("sku-cpu", "4"),
        ("sku-memory", "16384"),
    ] {
        assert_eq!(labels[format!("kubernetes.azure.com/{name}")], value, "{name} in {labels}");
    }
}

#[test]
fn the_daemon_sets_that_select_the_cluster_label_count_against_a_new_node() {
    let cluster =
        AzureCluster::with([pool("a", 0), Group { vm_size: "Standard_D8s_v5", ..pool("b", 0) }]);
    let template =
        merged(pod("add-on", "300m"), selecting("kubernetes.azure.com/cluster", RESOURCE_GROUP));
    let spec = json!({ "selector": { "matchLabels": { "app": "add-on" } }, "template": template });
    cluster.kube.create(DAEMON_SETS, json!({ "metadata": { "name": "add-on" }, "spec": spec }));
    assert_eq!(
        scale_up_for(&cluster, 1, requesting(json!({ "cpu": "3700m" }))),
        ["scale-up b 0->1"]
    );
}

#[test]
fn each_instance_of_a_multi_instance_gpu_takes_a_pod() {
    let cluster =
        AzureCluster::with([Group { vm_size: "Standard_NC24ads_A100_v4", ..pool("gpu", 0) }]);
    cluster.deploy("shop", 7, "10m", requesting(json!({ "nvidia.com/gpu": "1" })));
    cluster.await_pods(0, 7);
    for (profile, nodes) in [("MIG1g", 1), ("MIG2g", 3), ("MIG3g", 4), ("MIG4g", 7), ("MIG7g", 7)] {
        cluster.cloud.world().pool("gpu").properties["gpuInstanceProfile"] = profile.into();
        assert_eq!(
            cluster.run("--dry-run").cleanly().actions(),
            [format!("scale-up gpu 0->{nodes}")],
            "{profile}"
        );
    }
}

#[test]
fn a_kubelet_on_the_temporary_disk_has_that_disks_room() {
    let cluster = AzureCluster::with([
        pool("a", 0),
        Group { pool: json!({ "kubeletDiskType": "Temporary" }), ..pool("b", 0) },
    ]);
    assert_eq!(
        scale_up_for(&cluster, 1, requesting(json!({ "ephemeral-storage": "300Gi" }))),
        ["scale-up b 0->1"]
    );
}

#[test]
fn an_instance_mix_is_planned_with_its_smallest_size() {
    let sizes = json!([{ "name": "Standard_D8s_v5" }, { "name": "Standard_D4s_v5" }, { "name": "Standard_E8s_v5" }]);
    let set =
        json!({ "sku": { "name": "Mix" }, "properties": { "skuProfile": { "vmSizes": sizes } } });
    for nodes in [0, 1] {
        let mix = Group {
            kind: Kind::Flexible,
            vm_size: "Standard_D8s_v5",
            set: set.clone(),
            ..group("mix", nodes)
        };
        let cluster = AzureCluster::with([mix]);
        let running = 2 * nodes as usize;
        cluster.deploy("shop", running as u32 + 2, "3", json!({}));
        cluster.await_pods(running, 2);
        assert_eq!(
            cluster.run("").cleanly().actions(),
            [format!("scale-up mix {nodes}->{} done", nodes + 2)]
        );
    }
}

#[test]
fn a_node_of_a_size_that_the_set_no_longer_makes_is_no_model_for_the_next() {
    let cluster = AzureCluster::with([Group { vm_size: "Standard_D8s_v5", ..group("web", 1) }]);
    cluster.cloud.world().fleet("web").group.vm_size = "Standard_D4s_v5";
    cluster.deploy("shop", 4, "3", json!({}));
    cluster.await_pods(2, 2);
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up web 1->3 done"]);
}

#[test]
fn a_group_that_spans_zones_says_that_the_zone_is_not_certain() {
    let cluster = AzureCluster::with([Group {
        pool: json!({ "availabilityZones": ["1", "2"] }),
        ..pool("web", 0)
    }]);
    cluster.deploy("shop", 1, "1", selecting("topology.kubernetes.io/zone", "westeurope-2"));
    cluster.await_pods(0, 1);
    assert!(cluster.run("--dry-run").cleanly().stdout.contains("cannot be guaranteed"));
}

#[test]
fn an_unknown_size_spoils_only_its_own_group_and_tags_can_describe_it() {
    let cluster = AzureCluster::with([
        Group { vm_size: "Standard_Z9", ..group("novel", 0) },
        group("web", 0),
    ]);
    cluster.deploy("shop", 1, "1", json!({}));
    cluster.await_pods(0, 1);
    let run = cluster.run("").exits(0);
    assert_eq!(
        (run.actions(), run.errors()),
        (vec!["scale-up web 0->1 done".into()], vec!["no-node-shape novel".into()])
    );
    assert_says(&run, "Azure lists no VM size Standard_Z9 in westeurope");

    cluster.cloud.world().fleet("novel").group.tags = json!({ format!("{TEMPLATE}resources_cpu"): "64", format!("{TEMPLATE}resources_memory"): "1Ti" });
    cluster.deploy("big", 1, "60", json!({}));
    cluster.await_pods(0, 2);
    cluster.cloud.take_requests();
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up novel 0->1 done"]);
    assert!(
        !cluster.cloud.take_requests().iter().any(|request| request.is("GET", "/skus")),
        "nor is it asked for again"
    );
}

#[test]
fn the_last_real_node_is_remembered_but_not_a_taint_that_the_pool_has_dropped() {
    let node = json!({
        "metadata": { "labels": { "set-by": "kubelet" } },
        "spec": { "taints": [{ "key": "old", "effect": "NoSchedule" }] },
    });
    let cluster = AzureCluster::with([Group {
        node,
        pool: json!({ "nodeTaints": ["old:NoSchedule"] }),
        ..pool("web", 1)
    }]);
    cluster.run(AT_ONCE).cleanly();
    cluster.cloud.reconcile();
    assert_eq!(scale_up_for(&cluster, 1, selecting("set-by", "kubelet")), [""; 0]);

    cluster.cloud.world().pools.get_mut("web").unwrap().properties["nodeTaints"] = json!([]);
    assert_eq!(scale_up_for(&cluster, 1, selecting("set-by", "kubelet")), ["scale-up web 0->1"]);
}

#[test]
fn a_gpu_node_that_has_yet_to_advertise_its_gpu_is_not_requested_twice() {
    let cluster =
        AzureCluster::with([Group { vm_size: "Standard_NC4as_T4_v3", ..group("gpu", 0) }]);
    cluster.deploy("shop", 1, "1", requesting(json!({ "nvidia.com/gpu": "1" })));
    cluster.await_pods(0, 1);
    cluster.run("").cleanly();
    cluster.settle(0, 1);
    assert_eq!(cluster.run("").cleanly().actions(), [""; 0]);
}

fn with_option(group: Group, option: &str, value: &str) -> Group {
    Group { tags: json!({ format!("{TEMPLATE}autoscaling-options_{option}"): value }), ..group }
}

#[test]
fn price_tags_choose_the_cheaper_group() {
    let cluster = AzureCluster::with([
        with_option(pool("a", 0), "hourlyprice", "0.23"),
        with_option(group("b", 0), "hourlyPrice", "0.19"),
    ]);
    cluster.deploy("shop", 2, "3", json!({}));
    cluster.await_pods(0, 2);

    let run = cluster.run("--expander=price").cleanly();
    assert_eq!(run.actions(), ["scale-up b 0->2 done"]);
    assert_eq!(finding(&run, "a")["hourlyPrice"], 0.23);
}

#[test]
fn an_option_tag_binds_its_own_group_and_a_mistyped_one_removes_nothing() {
    let cluster = AzureCluster::with([
        with_option(group("quick", 1), "scaledownunneededtime", "0s"),
        with_option(group("typo", 1), "scaledownunneededtime", "ten minutes"),
        group("usual", 1),
    ]);
    let run = cluster.run("").exits(0);
    assert_eq!(run.errors(), ["invalid-configuration typo"]);
    assert_eq!(cluster.cloud.take_writes(), [r#"POST quick/delete {"instanceIds":["0"]}"#]);
    let waiting = items(&run.report["nodes"]).iter().filter(|node| node["reason"] == "unneeded");
    assert_eq!(Vec::from_iter(waiting.map(|node| &node["name"])), ["usual-000000"]);
}
