//! Growing and shrinking, and what it costs in requests.

use serde_json::{Value, json};

use super::cluster::{AzureCluster, assert_says, finding};
use super::stand_in::{Group, Interception, Kind, error, group};
use crate::support::cluster::{AT_ONCE, only_in};
use crate::support::kube::NODES;

/// Grows from zero, and then gives up the two lowest ids. Returns the writes to Azure.
pub fn round_trip(group: Group) -> Vec<String> {
    let cluster = AzureCluster::with([group]);
    cluster.deploy("shop", 3, "3", only_in("web"));
    cluster.await_pods(0, 3);
    let dry_run = cluster.run("--dry-run").cleanly();
    assert_eq!(
        (dry_run.actions().len(), dry_run.writes().len(), cluster.cloud.take_writes().len()),
        (1, 0, 0)
    );

    cluster.run("").cleanly();
    assert_eq!(cluster.run("").cleanly().actions(), [""; 0], "they are on their way");
    cluster.settle(3, 0);
    cluster.scale("shop", 0);
    cluster.await_pods(0, 0);
    cluster.deploy_on("web-000002", "keeper", "3", json!({}));

    cluster.run(AT_ONCE).cleanly();
    assert_eq!(cluster.run(AT_ONCE).cleanly().actions(), [""; 0], "they are being deleted");
    cluster.settle(1, 0);
    assert_eq!(cluster.run(AT_ONCE).cleanly().actions(), [""; 0]);
    let ledger = cluster.ledger();
    assert_eq!(
        (ledger.created.len(), ledger.killed_pods.len(), cluster.capacity("web")),
        (3, 0, 1)
    );
    assert_eq!(cluster.node_names(), ["web-000002"]);
    cluster.cloud.take_writes()
}

#[test]
fn a_uniform_set_scales_up_by_capacity_and_scales_down_by_id_in_one_batch() {
    let writes = round_trip(group("web", 0));
    assert_eq!(
        writes,
        [r#"PATCH web {"sku":{"capacity":3}}"#, r#"POST web/delete {"instanceIds":["0","1"]}"#]
    );
}

#[test]
fn a_flexible_set_shrinks_by_vm_name() {
    let writes = round_trip(Group { kind: Kind::Flexible, ..group("web", 0) });
    assert_eq!(
        writes,
        [
            r#"PATCH web {"sku":{"capacity":3}}"#,
            r#"POST web/delete {"instanceIds":["web_f0","web_f1"]}"#
        ]
    );
}

#[test]
fn the_vms_of_a_standby_pool_are_no_members() {
    let cluster = AzureCluster::with([Group { kind: Kind::Flexible, ..group("web", 1) }]);
    cluster.cloud.world().fleet("web").standby = 2;
    cluster.deploy("shop", 2, "3", json!({}));
    cluster.await_pods(1, 1);
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up web 1->2 done"]);
}

#[test]
fn an_idle_pass_reads_the_list_and_each_set_once() {
    let flexible = Group { kind: Kind::Flexible, ..group("c", 1) };
    let cluster = AzureCluster::with(
        [group("a", 3), group("b", 0), flexible].map(|group| Group { min: group.size, ..group }),
    );
    cluster.cloud.world().page_size = 100;
    let reads_of_a_pass = || {
        let run = cluster.run("").cleanly();
        let is_routine =
            |path: &str| path.contains("/leases") || path.contains("cluster-autoscaler-status");
        let stored = run.writes().iter().filter(|request| !is_routine(&request.path)).count();
        let requests = cluster.cloud.take_requests();
        assert!(requests.iter().all(|request| request.method == "GET"));
        (
            requests.len(),
            requests.iter().filter(|request| request.is("GET", "/skus")).count(),
            stored,
        )
    };
    assert_eq!(reads_of_a_pass().1, 1, "the first pass learns the sizes");
    cluster.advance(1);
    assert_eq!(reads_of_a_pass(), (4, 0, 0));
    assert_eq!(cluster.cloud.world().entra_requests.len(), 2, "one token for each pass");
    cluster.advance(24 * 60);
    assert_eq!(reads_of_a_pass().1, 1, "and once a day after that");
}

#[test]
fn a_pass_goes_on_to_another_set_and_does_not_poll_one_that_is_deleting() {
    let cluster = AzureCluster::with([group("a", 2), group("b", 2)]);
    cluster.cloud.world().page_size = 100;
    let run = cluster.run(&format!("{AT_ONCE} --max-scale-down-parallelism=1")).cleanly();
    let mut removals = run.actions();
    removals.retain(|action| action.starts_with("remove-nodes"));
    assert_eq!(removals, ["remove-nodes a 2->1 done", "remove-nodes b 2->1 done"]);

    let requests = cluster.cloud.take_requests();
    let reads = |path| requests.iter().filter(|request| request.is("GET", path)).count();
    // Each round lists the sets. `b` is read in each round, before its removal, and once after.
    assert_eq!((reads("/virtualMachineScaleSets?"), reads("/b/virtualMachines")), (2, 4));
    assert_eq!(cluster.cloud.world().entra_requests.len(), 1);
}

#[test]
fn a_batch_stops_at_the_minimum() {
    let cluster = AzureCluster::with([Group { min: 2, ..group("web", 5) }]);
    cluster.run(AT_ONCE).cleanly();
    cluster.cloud.reconcile();
    cluster.run(AT_ONCE).cleanly();
    assert_eq!(
        (
            cluster.cloud.take_writes().len(),
            cluster.ledger().deleted.len(),
            cluster.capacity("web")
        ),
        (1, 3, 2)
    );
}

#[test]
fn a_threshold_of_zero_removes_only_nodes_with_nothing_but_daemons() {
    let cluster = AzureCluster::with([group("web", 2)]);
    cluster.deploy_on("web-000001", "tiny", "", json!({}));
    cluster.daemon_set("agent", "3");
    cluster.await_pods(3, 0);

    let run = cluster.run(&format!(
        "{AT_ONCE} --scale-down-utilization-threshold=0 --ignore-daemonsets-utilization=true"
    ));
    assert_eq!(
        run.cleanly().actions(),
        ["drain-node web-000000 done", "remove-nodes web 2->1 done"]
    );
}

#[test]
fn ids_that_differ_only_in_case_are_the_same_vm() {
    let cluster = AzureCluster::with([group("web", 2)]);
    for (node, respell) in
        [("web-000000", str::to_lowercase as fn(&str) -> String), ("web-000001", str::to_uppercase)]
    {
        let id =
            respell(cluster.kube.get(NODES, node).unwrap()["spec"]["providerID"].as_str().unwrap());
        cluster.kube.delete(NODES, node);
        crate::support::kubelet::register(
            &cluster.kube,
            node,
            json!({ "spec": { "providerID": id } }),
        );
    }
    for _ in 0..2 {
        assert_eq!(
            finding(&cluster.run("--scale-down-enabled=false").cleanly(), "web")["nodes"]["ready"],
            2
        );
        cluster.advance(20);
    }
    assert_eq!(cluster.cloud.take_writes(), [""; 0]);
}

#[test]
fn growth_that_meets_a_changed_etag_is_planned_again_and_lowers_nothing() {
    let cluster = AzureCluster::with([group("web", 1)]);
    cluster.deploy("shop", 3, "3", json!({}));
    cluster.await_pods(1, 2);
    cluster.cloud.before("PATCH", "/web", |world| world.scale_by_hand("web", 8));

    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up web 1->3 skipped"]);
    let requests = cluster.cloud.take_requests();
    let conditions: Vec<_> =
        requests.iter().filter(|it| it.method == "PATCH").map(|it| it.header("if-match")).collect();
    assert_eq!(conditions, [Some("\"1\"")]);
    cluster.settle(3, 0);
    assert_eq!((cluster.capacity("web"), cluster.ledger().deleted.len()), (8, 0));
}

#[test]
fn a_scale_up_goes_through_after_an_unrelated_edit() {
    let cluster = AzureCluster::with([group("web", 0)]);
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);
    cluster.cloud.before("PATCH", "/web", |world| world.fleet("web").etag += 1);

    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up web 0->1 done"]);
    assert_eq!((cluster.cloud.take_writes().len(), cluster.capacity("web")), (2, 1));
}

#[test]
fn a_list_that_is_out_of_date_never_turns_a_scale_up_into_a_scale_in() {
    let cluster = AzureCluster::with([group("web", 1)]);
    cluster.deploy("shop", 3, "3", json!({}));
    cluster.await_pods(1, 2);
    cluster.cloud.before("GET", "/usages", |world| world.scale_by_hand("web", 6));

    cluster.run("").cleanly();
    assert_eq!((cluster.cloud.take_writes().len(), cluster.capacity("web")), (0, 6));
}

#[test]
fn one_odd_set_in_the_list_hides_no_other() {
    let unusual = json!({ "location": "West Europe", "zones": null, "properties": { "upgradePolicy": { "mode": "Novel" } } });
    let cluster = AzureCluster::with([Group { set: unusual, ..group("web", 0) }]);
    let ours = json!({ "autoscale": "on", "min": "0", "max": "3" });
    cluster.cloud.world().malformed_sets = vec![
        json!({ "name": "foreign", "sku": "none", "tags": null }),
        Value::Null,
        json!({ "name": "garbled", "sku": { "capacity": -1 }, "tags": ours }),
        json!({ "name": "sizeless", "location": "westeurope", "tags": ours }),
        json!({ "name": "unbounded", "location": "westeurope", "tags": { "autoscale": "on", "min": "1" } }),
    ];
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);

    let run = cluster.run("").exits(0);
    assert_eq!(run.actions(), ["scale-up web 0->1 done"]);
    assert_eq!(
        run.errors(),
        [
            "group-unreadable garbled",
            "invalid-configuration unbounded",
            "group-unreadable sizeless"
        ]
    );
    assert_says(&run, "the group has no tag max");
}

#[test]
fn force_is_used_on_request_and_dropped_where_azure_refuses_it() {
    let mut cluster = AzureCluster::with([group("web", 1)]);
    cluster.configure(json!({ "enableForceDelete": true }));
    cluster.cloud.intercept(|request, _| {
        request
            .is("POST", "forceDeletion=true")
            .then(|| Interception::Reply(error(409, "OperationNotAllowed", "No force.")))
    });

    assert_eq!(
        cluster.run(AT_ONCE).cleanly().actions(),
        ["drain-node web-000000 done", "remove-nodes web 1->0 done"]
    );
    assert_eq!(cluster.cloud.take_writes().len(), 2);
}

#[test]
fn a_set_that_cluster_api_owns_is_left_alone_until_it_is_handed_over() {
    let owned = json!({ "sigs.k8s.io_cluster-api-provider-azure_cluster_shop": "owned" });
    let cluster = AzureCluster::with([Group { tags: owned, ..group("web", 1) }]);

    let run = cluster.run(AT_ONCE).exits(0);
    assert_eq!((run.errors(), run.actions().len()), (vec!["other-owner web".to_owned()], 0));
    assert_says(&run, "cluster.x-k8s.io/replicas-managed-by");
    cluster.cloud.world().fleet("web").group.tags["autoscale-owns-size"] = "true".into();
    assert_eq!(
        cluster.run(AT_ONCE).cleanly().actions(),
        ["drain-node web-000000 done", "remove-nodes web 1->0 done"]
    );
}

#[test]
fn the_vms_of_another_cluster_are_never_taken_for_ones_that_failed_to_join() {
    let cluster = AzureCluster::with([group("running", 2), group("stopped", 1)]);
    cluster.cloud.world().fleet("stopped").vm(0).power = Some("deallocated");
    cluster.kube.delete_all(NODES);
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);
    for _ in 0..3 {
        assert_eq!(cluster.run("").errors(), ["other-cluster running", "other-cluster stopped"]);
        cluster.advance(20);
    }
    assert_eq!(cluster.cloud.take_writes(), [""; 0]);
}

#[test]
fn a_running_vm_of_another_cluster_is_kept_whatever_happened_in_its_first_hour() {
    for (state, is_spot, age_in_minutes) in
        [("Failed", false, 90 * 24 * 60), ("Failed", true, 20), ("Creating", false, 90 * 24 * 60)]
    {
        let cluster = AzureCluster::with([Group { is_spot, ..group("web", 1) }]);
        {
            let mut world = cluster.cloud.world();
            let created = (jiff::Timestamp::now()
                - jiff::SignedDuration::from_mins(age_in_minutes))
            .to_string();
            let vm = world.fleet("web").vm(0);
            vm.state = state;
            vm.failure = Some(("VMExtensionProvisioningError", created.clone()));
            vm.created = created;
        }
        cluster.kube.delete_all(NODES);
        assert_eq!(
            cluster.run("").errors(),
            ["other-cluster web"],
            "{state}, {age_in_minutes} minutes old"
        );
        assert_eq!(cluster.cloud.take_writes(), [""; 0]);
    }
}
