//! AKS agent pools, driven through the agent-pool API.

use serde_json::json;

use super::cluster::{AzureCluster, assert_says, finding};
use super::scale_sets::round_trip;
use super::stand_in::{Group, Kind, NodesStatus, Supply, group, pool};
use crate::support::cluster::{AT_ONCE, only_in};
use crate::support::http::Response;
use crate::support::merged;

const THROUGH_AKS: [&str; 2] =
    ["PUT web", r#"POST web/deleteMachines {"machineNames":["web-000000","web-000001"]}"#];

#[test]
fn a_scale_set_pool_is_never_written_to_directly() {
    assert_eq!(round_trip(pool("web", 0)), THROUGH_AKS);
}

#[test]
fn a_virtual_machines_pool_scales_up_and_down() {
    let pool = Group { kind: Kind::VmPool("web"), ..group("web", 0) };
    assert_eq!(round_trip(pool), THROUGH_AKS);
}

#[test]
fn a_scale_up_changes_the_count_and_nothing_else_of_the_pool() {
    let mut cluster = AzureCluster::with([Group {
        pool: json!({ "settingOfTomorrow": { "on": true } }),
        ..pool("web", 1)
    }]);
    cluster.selection = "";
    let before = cluster.cloud.world().pools["web"].properties.clone();
    cluster.deploy("shop", 2, "3", json!({}));
    cluster.await_pods(1, 1);

    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up web 1->2 done"]);
    let put =
        cluster.cloud.take_requests().into_iter().find(|request| request.method == "PUT").unwrap();
    assert_eq!(put.header("if-match"), Some("tag-1"));
    assert_eq!(put.json()["properties"], merged(before, json!({ "count": 2 })));
    cluster.settle(2, 0);
    assert_eq!(cluster.run("").cleanly().actions(), [""; 0]);
}

#[test]
fn each_size_of_a_mixed_pool_is_a_group_of_its_own() {
    let of_size = |name, vm_size| Group { kind: Kind::VmPool("mixed"), vm_size, ..group(name, 1) };
    let mut cluster = AzureCluster::with([
        of_size("small", "Standard_D4s_v5"),
        of_size("big", "Standard_D8s_v5"),
    ]);
    assert_says(&cluster.run("").exits(1), "--nodes=MIN:MAX:POOL/SIZE");

    cluster.selection = "--nodes=1:5:mixed/Standard_D4s_v5 --nodes=1:5:mixed/standard_d8s_v5";
    cluster.deploy("shop", 2, "7", json!({}));
    cluster.await_pods(1, 1);
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up standard_d8s_v5 1->2 done"]);
    cluster.settle(2, 0);
    assert_eq!(cluster.node_names(), ["big-000000", "big-000001", "small-000000"]);
}

#[test]
fn a_pool_whose_scale_set_does_not_exist_is_reported_in_every_pass_while_the_others_scale() {
    let cluster = AzureCluster::with([pool("broken", 0), pool("grows", 0), pool("shrinks", 1)]);
    cluster.cloud.world().fleet("broken").is_gone = true;
    cluster.deploy("shop", 1, "1", only_in("grows"));
    cluster.await_pods(0, 1);

    let run = cluster.run(AT_ONCE).exits(0);
    assert_eq!(
        run.actions(),
        [
            "scale-up grows 0->1 done",
            "drain-node shrinks-000000 done",
            "remove-nodes shrinks 1->0 done"
        ]
    );
    cluster.settle(1, 0);
    for run in [run, cluster.run(""), cluster.run("")] {
        assert_eq!(run.errors(), ["group-unreadable broken"]);
        assert_says(&run.exits(0), "the agent pool has no scale set");
    }
    assert!(cluster.cloud.take_writes().iter().all(|write| !write.contains("broken")));
}

#[test]
fn a_pool_is_left_alone_while_the_autoscaler_of_aks_owns_it() {
    let owned = json!({ "enableAutoScaling": true, "minCount": 1, "maxCount": 4 });
    let untagged = json!({ "min": null, "max": null });
    let mut cluster = AzureCluster::with([Group { pool: owned, tags: untagged, ..pool("web", 2) }]);
    cluster.deploy("shop", 1, "8", json!({}));
    cluster.await_pods(0, 1);

    cluster.selection = "";
    let run = cluster.run(AT_ONCE).cleanly();
    assert_eq!(finding(&run, "web")["scaleDownBlocked"]["reason"], "other-owner");
    cluster.selection = "--nodes=0:9:web";
    let run = cluster.run(AT_ONCE);
    assert_says(&run, "az aks nodepool update --disable-cluster-autoscaler --subscription ");
    assert_says(&run, " -g Clusters -n web --cluster-name shop");
    assert_eq!((cluster.cloud.take_writes().len(), cluster.marks("web-000000").len()), (0, 0));
}

#[test]
fn the_empty_surge_nodes_of_an_upgrading_pool_stay() {
    let cluster = AzureCluster::with([pool("web", 2)]);
    for state in ["Upgrading", "UpgradingNodeImageVersion"] {
        cluster.cloud.world().pools.get_mut("web").unwrap().state = state;
        let run = cluster.run(AT_ONCE).cleanly();
        assert_eq!((run.actions().len(), run.node_reason("web-000001")), (0, "rollout"));
    }
}

#[test]
fn an_upgrade_that_begins_during_the_drain_saves_the_node() {
    let cluster = AzureCluster::with([pool("web", 1)]);
    cluster.cloud.before("GET", "/agentPools/web", |world| {
        world.pools.get_mut("web").unwrap().state = "Upgrading"
    });

    cluster.run(AT_ONCE).exits(0);
    cluster.run(AT_ONCE).exits(0);
    assert_eq!((cluster.cloud.take_writes().len(), cluster.marks("web-000000").len()), (0, 0));
}

#[test]
fn a_machine_is_deleted_by_its_name_in_lower_case_even_if_its_vm_states_none() {
    for states_name in [true, false] {
        let cluster = AzureCluster::with([pool("web", 0)]);
        cluster.cloud.world().fleet("web").made = 36 + 10;
        cluster.deploy("shop", 1, "3", json!({}));
        cluster.await_pods(0, 1);
        cluster.run("").cleanly();
        cluster.settle(1, 0);
        cluster.scale("shop", 0);
        cluster.await_pods(0, 0);
        let mut vms = cluster.cloud.world().fleet("web").as_vms(true);
        assert_eq!(vms[0]["properties"]["osProfile"]["computerName"], "web-00001A");
        if !states_name {
            vms[0]["properties"]["osProfile"].take();
            cluster.cloud.reply(
                "GET",
                "vmss/virtualMachines",
                Response::json(200, &json!({ "value": vms })),
            );
        }
        cluster.run(AT_ONCE).cleanly();
        assert_eq!(
            cluster.cloud.take_writes(),
            ["PUT web", r#"POST web/deleteMachines {"machineNames":["web-00001a"]}"#]
        );
    }
}

#[test]
fn a_virtual_machines_pool_with_no_count_of_its_own_is_reported_and_gets_no_write() {
    let with_scale = |name, scale, tags| {
        let pool = json!({ "virtualMachinesProfile": { "scale": merged(json!({}), scale) } });
        Group { kind: Kind::VmPool(name), pool, tags, ..group(name, 0) }
    };
    let autoscale =
        json!({ "autoscale": [{ "size": "standard_d4s_v5", "minCount": 0, "maxCount": 3 }] });
    let mut cluster = AzureCluster::with([
        with_scale("bare", json!({}), json!({})),
        with_scale("both", autoscale.clone(), json!({})),
        with_scale("theirs", autoscale, json!({ "min": null, "max": null })),
    ]);
    for name in ["bare", "theirs"] {
        cluster.cloud.world().pool(name).properties["virtualMachinesProfile"]["scale"]["manual"]
            .take();
    }
    cluster.selection = "";
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);

    let run = cluster.run("").exits(0);
    assert_eq!(run.errors(), ["invalid-configuration bare", "other-owner both"]);
    assert_says(&run, "az aks nodepool manual-scale add");
    assert_eq!(finding(&run, "theirs/standard_d4s_v5")["scaleUpBlocked"]["reason"], "other-owner");
    assert_eq!(cluster.cloud.take_writes(), [""; 0]);
}

#[test]
fn node_auto_provisioning_is_warned_of() {
    let cluster = AzureCluster::with([pool("web", 0)]);
    cluster.cloud.world().cluster = json!({ "nodeProvisioningProfile": { "mode": "Manual" } });
    cluster.run("").cleanly();
    cluster.cloud.world().cluster = json!({ "nodeProvisioningProfile": { "mode": "Auto" } });

    let run = cluster.run("").exits(0);
    assert_eq!(run.errors(), ["other-owner cluster"]);
    assert_says(&run, "node auto-provisioning is on");
}

#[test]
fn a_pool_that_deallocates_is_held_and_the_advice_says_what_it_deletes() {
    let cluster = AzureCluster::with([Group {
        pool: json!({ "scaleDownMode": "Deallocate" }),
        ..pool("web", 1)
    }]);
    let run = cluster.run(AT_ONCE);
    assert_says(
        &run,
        "deletes every deallocated node with its disks: az aks nodepool update --scale-down-mode Delete",
    );
    assert_eq!((cluster.cloud.take_writes().len(), cluster.marks("web-000000").len()), (0, 0));
}

#[test]
fn a_system_pool_keeps_its_last_node() {
    let cluster =
        AzureCluster::with([Group { pool: json!({ "mode": "System" }), ..pool("system", 1) }]);
    assert_eq!(cluster.run(AT_ONCE).cleanly().node_reason("system-000000"), "at-minimum");
}

#[test]
fn a_pools_scale_set_is_driven_directly_only_with_a_warning_that_names_the_setting() {
    let engine = Group { tags: json!({ "poolName": "engine" }), ..group("engine", 0) };
    let mut cluster = AzureCluster::with([pool("web", 1), engine]);
    cluster.selection = "--nodes=0:5:aks-web-1234-vmss --nodes=0:0:engine";
    cluster.configure(json!({ "clusterName": null, "clusterResourceGroup": null }));
    cluster.deploy("shop", 2, "3", json!({}));
    cluster.await_pods(1, 1);

    let run = cluster.run("").exits(0);
    assert_eq!(run.errors(), ["unsupported-access aks-web-1234-vmss"]);
    assert!(
        run.stderr.contains("WARN") && run.stderr.contains("clusterName and clusterResourceGroup"),
        "{}",
        run.stderr
    );
    assert_eq!(cluster.cloud.take_writes(), [r#"PATCH aks-web-1234-vmss {"sku":{"capacity":2}}"#]);
}

#[test]
fn a_count_that_differs_from_the_scale_set_is_reported_and_a_scale_up_starts_from_the_vms() {
    let mut cluster = AzureCluster::with([pool("web", 1)]);
    cluster.selection = "--nodes=0:9:AKS-web-1234-vmss";
    cluster.cloud.world().scale_by_hand("web", 3);
    cluster.deploy("shop", 4, "3", json!({}));
    cluster.settle(3, 1);

    assert_says(&cluster.run("").exits(0), "AKS records a count of 1 but the pool has 3 VMs");
    cluster.settle(4, 0);
    cluster.run("").cleanly();
    assert_eq!(
        (cluster.cloud.take_writes(), cluster.ledger().deleted),
        (vec!["PUT web".to_owned()], vec![])
    );
}

#[test]
fn a_pool_whose_vms_are_not_all_listed_does_not_scale_up() {
    for nodes_status in [NodesStatus::Vms, NodesStatus::Absent] {
        let cluster = AzureCluster::with([Group { kind: Kind::VmPool("web"), ..group("web", 3) }]);
        cluster.cloud.world().nodes_status = nodes_status;
        cluster.deploy("shop", 4, "3", json!({}));
        cluster.await_pods(3, 1);
        let vms = cluster.cloud.world().fleet("web").as_vms(false);
        cluster.cloud.reply(
            "GET",
            "Compute/virtualMachines?",
            Response::json(200, &json!({ "value": vms[..1] })),
        );

        assert_says(&cluster.run("").exits(0), "AKS records a count of 3 but the pool has 1 VM");
        assert_eq!(cluster.cloud.take_writes(), [""; 0]);
    }
}

#[test]
fn the_pools_of_a_cluster_that_does_not_own_the_resource_group_get_no_write() {
    let cluster = AzureCluster::with([pool("web", 1)]);
    let other = json!({ "properties": { "nodeResourceGroup": "MC_Staging" } });
    cluster.cloud.reply("GET", "managedClusters/shop?", Response::json(200, &other));

    assert_says(
        &cluster.run(AT_ONCE).exits(1),
        "keeps its nodes in resource group MC_Staging, not MC_Shop_Nodes",
    );
    assert_eq!((cluster.cloud.take_writes().len(), cluster.marks("web-000000").len()), (0, 0));
}

#[test]
fn a_stale_count_is_not_taken_for_nodes_on_their_way_during_an_upgrade() {
    let cluster = AzureCluster::with([pool("a", 0), pool("b", 0)]);
    cluster.cloud.world().pools.get_mut("a").unwrap().properties["count"] = 5.into();
    cluster.cloud.world().pools.get_mut("a").unwrap().state = "UpgradingNodeImageVersion";
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up b 0->1 done"]);
}

#[test]
fn a_pool_whose_first_vms_never_joined_is_cleaned_up_when_other_pools_have_nodes() {
    let cluster = AzureCluster::with([
        Group { supply: Supply::Joining(0), ..pool("new", 1) },
        Group { min: 1, ..pool("old", 1) },
    ]);
    cluster.run("").cleanly();
    cluster.advance(16);
    assert_eq!(cluster.run("").exits(0).actions(), ["undo-scale-up new 1->0 done"]);
}

#[test]
fn the_pods_of_a_pool_that_never_stops_scaling_go_elsewhere_after_the_timeout() {
    let cluster = AzureCluster::with([pool("a", 0), pool("b", 0)]);
    cluster.deploy("shop", 2, "3", json!({}));
    cluster.await_pods(0, 2);
    cluster.run("").cleanly();
    cluster.advance(16);

    let run = cluster.run("").exits(0);
    assert_eq!(run.actions(), ["scale-up b 0->2 done"]);
    assert_says(&run, "AKS is busy with the agent pool (Scaling)");
}

#[test]
fn a_deallocated_vm_of_a_virtual_machines_pool_is_seen() {
    let cluster = AzureCluster::with([Group { kind: Kind::VmPool("web"), ..group("web", 2) }]);
    cluster.cloud.world().fleet("web").vm(0).power = Some("deallocated");
    cluster.kube.delete(crate::support::kube::NODES, "web-000000");

    cluster.run("--scale-down-enabled=false").exits(0);
    assert_eq!(
        cluster.cloud.take_writes(),
        [r#"POST web/deleteMachines {"machineNames":["web-000000"]}"#]
    );
}

#[test]
fn while_the_pools_cannot_be_listed_their_scale_sets_get_no_write() {
    let cluster = AzureCluster::with([pool("pooled", 1), group("plain", 1)]);
    cluster.cloud.reply(
        "GET",
        "/agentPools",
        super::stand_in::error(403, "AuthorizationFailed", "No."),
    );

    assert_says(&cluster.run(AT_ONCE).exits(0), "jobs/azure/role.json");
    assert_eq!(cluster.cloud.take_writes(), [r#"POST plain/delete {"instanceIds":["0"]}"#]);
}
