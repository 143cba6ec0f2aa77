//! Scale-ups that fail without a VM, or get no clear answer. Where no source says what Azure does,
//! each way is tried.

use serde_json::json;

use super::cluster::{AzureCluster, finding};
use super::stand_in::{
    ERROR_MESSAGE, Group, Interception, Kind, Leftover, NodesStatus, Supply, error, group, pool,
};
use crate::support::capi::GROUP_STATE;
use crate::support::cluster::AT_ONCE;
use crate::support::http::{Request, Response};
use crate::support::kube::{CONFIG_MAPS, NODES};
use crate::support::kubelet::set_ready;
use crate::support::name;
use crate::support::proxy::Fault;

const NO_ROOM: &str = "OverconstrainedAllocationRequest";

/// `a` has one full node and is the first choice for two pending pods, which `b` could serve too.
fn two_pods_pending(a: Group) -> AzureCluster {
    let cluster = AzureCluster::with([
        Group { size: 1, ..a },
        Group { vm_size: "Standard_E8s_v5", ..group("b", 0) },
    ]);
    cluster.deploy("shop", 3, "3", json!({}));
    cluster.await_pods(1, 2);
    cluster
}

/// The numbers that Azure was asked for since the last look, each on condition of an ETag.
fn asked_for(cluster: &AzureCluster) -> Vec<u64> {
    let writes = cluster
        .cloud
        .take_requests()
        .into_iter()
        .filter(|it| ["PUT", "PATCH"].contains(&it.method.as_str()));
    let number = |request: Request| {
        assert!(request.header("if-match").is_some());
        let places = [
            "/sku/capacity",
            "/properties/count",
            "/properties/virtualMachinesProfile/scale/manual/0/count",
        ];
        places.iter().find_map(|place| request.json().pointer(place)?.as_u64()).unwrap()
    };
    writes.map(number).collect()
}

#[test]
fn a_failure_that_leaves_no_vm_is_asked_for_again_at_the_same_size_with_no_manual_step() {
    for (kind, leftover) in [
        (Kind::Uniform, Leftover::Nothing),
        (Kind::Uniform, Leftover::CountAndCapacity),
        (Kind::Flexible, Leftover::CountAndCapacity),
        (Kind::Pool, Leftover::Nothing),
        (Kind::Pool, Leftover::Count),
        (Kind::Pool, Leftover::CountAndCapacity),
        (Kind::VmPool("a"), Leftover::Count),
    ] {
        let cluster = AzureCluster::with([Group { kind, ..group("a", 1) }]);
        cluster.cloud.world().leftover = leftover;
        cluster.cloud.world().fleet("a").group.supply = Supply::Nothing;
        cluster.deploy("shop", 3, "3", json!({}));
        cluster.await_pods(1, 2);
        for _ in 0..2 {
            cluster.run("").cleanly();
            cluster.cloud.reconcile();
            let run = cluster.run("").exits(0);
            assert!(run.stdout.contains(NO_ROOM) && !run.stdout.contains("az "), "{}", run.stdout);
            cluster.advance(11);
        }
        cluster.scale("shop", 2);
        cluster.await_pods(1, 1);
        cluster.cloud.world().fleet("a").group.supply = Supply::Plenty;
        cluster.run("").cleanly();
        cluster.settle(2, 0);

        assert_eq!(asked_for(&cluster), [3, 3, 2], "{kind:?} {leftover:?}");
        assert_eq!((cluster.ledger().created.len(), cluster.ledger().deleted.len()), (1, 0));
    }
}

#[test]
fn a_failure_that_leaves_no_vm_falls_back_at_once_and_is_reported_even_without_its_link() {
    for (a, has_link) in
        [(group("a", 0), true), (group("a", 0), false), (pool("a", 0), true), (pool("a", 0), false)]
    {
        let cluster = two_pods_pending(a);
        cluster.cloud.world().fleet("a").group.supply = Supply::Nothing;
        assert_eq!(cluster.run("").cleanly().actions(), ["scale-up a 1->3 done"]);
        cluster.cloud.reconcile();
        if !has_link {
            cluster.cloud.reply(
                "GET",
                "/operations/",
                error(404, "NotFound", "The operation has lapsed."),
            );
        }

        assert_eq!(cluster.run("").exits(0).actions(), ["scale-up b 0->1 done"]);
        cluster.assert_reported("ScaleUpFailed", &format!("{NO_ROOM}: {ERROR_MESSAGE}"));
    }
}

#[test]
fn capacity_that_outlasts_the_failed_state_is_not_requested_later() {
    let cluster = AzureCluster::with([group("a", 1)]);
    {
        let mut world = cluster.cloud.world();
        world.fleet("a").group.supply = Supply::Nothing;
        world.scale_by_hand("a", 5);
        world.reconcile();
        world.fleet("a").group.supply = Supply::Plenty;
    }
    assert_eq!(
        cluster.run(AT_ONCE).cleanly().actions(),
        ["drain-node a-000000 done", "remove-nodes a 1->0 done"]
    );
    cluster.cloud.reconcile();
    assert_eq!(cluster.capacity("a"), 4);

    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up a 0->1 done"]);
}

#[test]
fn capacity_that_azure_never_fills_nor_fails_is_written_off_after_the_timeout() {
    let cluster = AzureCluster::with([group("a", 0)]);
    cluster.cloud.world().fleet("a").capacity = 4;
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);
    for minutes in [16, 6, 1, 1] {
        cluster.run("").exits(0);
        cluster.advance(minutes);
    }
    assert_eq!(asked_for(&cluster), [1]);
}

#[test]
fn a_list_that_lacks_a_registered_node_is_no_ground_for_a_lower_capacity() {
    let cluster = AzureCluster::with([group("a", 3)]);
    cluster.deploy("shop", 4, "3", json!({}));
    cluster.await_pods(3, 1);
    cluster.cloud.world().fleet("a").state = "Failed";
    let vms = cluster.cloud.world().fleet("a").as_vms(true);
    cluster.cloud.reply(
        "GET",
        "/a/virtualMachines",
        Response::json(200, &json!({ "value": vms[..1] })),
    );

    let blocked = finding(&cluster.run("").exits(0), "a")["scaleUpBlocked"]["message"].to_string();
    assert!(blocked.contains("Azure lists no VM for a-000001, a-000002"), "{blocked}");
    assert_eq!(cluster.cloud.take_writes(), [""; 0]);
}

#[test]
fn a_node_without_a_vm_stops_holding_a_scale_up_once_it_is_stale() {
    let cluster = AzureCluster::with([group("a", 2)]);
    cluster.cloud.world().fleet("a").vms.truncate(1);
    cluster.cloud.world().fleet("a").state = "Failed";
    set_ready(&cluster.kube, "a-000001", false);
    let now = jiff::Timestamp::now().to_string();
    let taints = ["NoSchedule", "NoExecute"]
        .map(|effect| json!({ "key": "node.kubernetes.io/unreachable", "effect": effect, "timeAdded": now }));
    cluster.kube.patch(NODES, "a-000001", json!({ "spec": { "taints": taints } })).unwrap();
    cluster.deploy("shop", 2, "3", json!({}));
    cluster.await_pods(1, 1);

    assert_eq!(finding(&cluster.run("").exits(0), "a")["scaleUpBlocked"]["reason"], "settling");
    cluster.advance(16);
    cluster.run("").exits(0);
    assert_eq!(asked_for(&cluster), [2]);
}

#[test]
fn the_nodes_of_a_flexible_set_do_not_hold_another_whose_name_theirs_begin_with() {
    let flexible = |name, size| Group { kind: Kind::Flexible, ..group(name, size) };
    let cluster = AzureCluster::with([flexible("gpu", 0), Group { max: 1, ..flexible("big", 1) }]);
    let mut node = cluster.kube.list(NODES).remove(0);
    let id = node["spec"]["providerID"].as_str().unwrap().replace("/big_f0", "/gpu_big_f0");
    node["spec"] = json!({ "providerID": id, "unschedulable": true });
    node["metadata"] = json!({ "name": "of-gpu-big" });
    cluster.kube.create(NODES, node);
    cluster.cloud.world().fleet("gpu").capacity = 2;
    cluster.cloud.world().fleet("gpu").state = "Failed";
    cluster.deploy("shop", 2, "3", json!({}));
    cluster.await_pods(1, 1);

    assert_eq!(cluster.run("").exits(0).actions(), ["scale-up gpu 0->1 done"]);
}

#[test]
fn a_count_that_outlasts_the_failed_state_holds_no_size_of_the_pool() {
    for (nodes_status, deletion_resets_count) in [
        (NodesStatus::Absent, false),
        (NodesStatus::Vms, false),
        (NodesStatus::RequestedCount, false),
        (NodesStatus::RequestedCount, true),
    ] {
        let of_size = |name, vm_size, size| Group {
            kind: Kind::VmPool("mixed"),
            vm_size,
            ..group(name, size)
        };
        let mut cluster = AzureCluster::with([
            of_size("small", "Standard_D4s_v5", 1),
            of_size("big", "Standard_D8s_v5", 0),
        ]);
        cluster.selection = "--nodes=0:5:mixed/Standard_D4s_v5 --nodes=0:5:mixed/Standard_D8s_v5";
        cluster.cloud.world().nodes_status = nodes_status;
        cluster.cloud.world().deletion_resets_count = deletion_resets_count;
        {
            let mut world = cluster.cloud.world();
            world.fleet("small").capacity = 3;
            world.pool("mixed").properties["virtualMachinesProfile"]["scale"]["manual"][0]["count"] =
                3.into();
            world.pool("mixed").state = "Failed";
        }
        cluster.run(AT_ONCE).cleanly();
        cluster.cloud.reconcile();
        cluster.deploy("shop", 1, "7", json!({}));
        cluster.await_pods(0, 1);

        assert_eq!(
            cluster.run("").cleanly().actions(),
            ["scale-up Standard_D8s_v5 0->1 done"],
            "{nodes_status:?}"
        );
        cluster.settle(1, 0);
        assert_eq!(cluster.node_names(), ["big-000000"]);
    }
}

#[test]
fn the_failure_of_one_size_neither_holds_another_nor_is_requested_with_it() {
    let of_size = |name, vm_size| Group { kind: Kind::VmPool("mixed"), vm_size, ..group(name, 0) };
    let small = Group { supply: Supply::Nothing, ..of_size("small", "Standard_D4s_v5") };
    let mut cluster = AzureCluster::with([small, of_size("big", "Standard_D8s_v5")]);
    cluster.selection = "--nodes=0:5:mixed/Standard_D4s_v5 --nodes=0:5:mixed/Standard_D8s_v5";
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up Standard_D4s_v5 0->1 done"]);
    cluster.cloud.reconcile();
    cluster.cloud.world().fleet("small").group.supply = Supply::Plenty;

    assert_eq!(cluster.run("").exits(0).actions(), ["scale-up Standard_D8s_v5 0->1 done"]);
    cluster.settle(1, 0);
    assert_eq!(cluster.node_names(), ["big-000000"]);
}

fn time_out_the_scale_up_of_a(cluster: &AzureCluster) {
    cluster.cloud.intercept(|request, _| {
        (request.method != "GET" && request.path.contains("/a?"))
            .then_some(Interception::GatewayTimeout)
    });
    assert_eq!(cluster.run("").actions(), ["scale-up a 1->3 failed"]);
    cluster.cloud.stop_intercepting();
    cluster.advance(1);
}

#[test]
fn a_write_that_lands_after_the_next_pass_is_not_requested_twice() {
    for a in [group("a", 0), pool("a", 0)] {
        let cluster = two_pods_pending(a);
        time_out_the_scale_up_of_a(&cluster);

        let run = cluster.run("").cleanly();
        assert_eq!(run.actions(), [""; 0]);
        assert!(
            finding(&run, "a")["scaleUpBlocked"]["message"].to_string().contains("GatewayTimeout")
        );
        cluster.cloud.world().land_late_requests();
        cluster.advance(2);
        assert_eq!(cluster.run("").cleanly().actions(), [""; 0]);
        cluster.settle(3, 0);
        assert_eq!(
            (cluster.ledger().created.len(), cluster.state("a")["backoff"].is_null()),
            (2, true)
        );
    }
}

#[test]
fn a_late_write_deletes_nothing_whether_or_not_its_etag_is_checked() {
    for obeys_if_match in [true, false] {
        let cluster = two_pods_pending(group("a", 0));
        cluster.cloud.world().patch_obeys_if_match = obeys_if_match;
        time_out_the_scale_up_of_a(&cluster);
        cluster.scale("shop", 5);
        cluster.await_pods(1, 4);
        assert_eq!(cluster.run("").cleanly().actions(), ["scale-up b 0->1 done"]);

        cluster.cloud.world().land_late_requests();
        cluster.settle(5, 0);
        assert_eq!((cluster.ledger().created.len(), cluster.ledger().deleted.len()), (3, 0));
    }
}

#[test]
fn a_write_that_never_lands_falls_back_after_two_minutes() {
    for a in [group("a", 0), pool("a", 0)] {
        let cluster = two_pods_pending(a);
        time_out_the_scale_up_of_a(&cluster);
        assert_eq!(cluster.run("").cleanly().actions(), [""; 0]);
        cluster.advance(1);

        assert_eq!(cluster.run("").exits(0).actions(), ["scale-up b 0->1 done"]);
        cluster.assert_reported(
            "ScaleUpFailed",
            "GatewayTimeout: The resource provider did not answer in time.",
        );
    }
}

#[test]
fn any_one_record_keeps_a_doubtful_write_from_being_requested_twice() {
    let annotations = [GROUP_STATE, "autoscale/azure-request"];
    for kept in [annotations[0], annotations[1], "autoscale-azure"] {
        let cluster = two_pods_pending(group("a", 0));
        time_out_the_scale_up_of_a(&cluster);
        let map = cluster.map_of("a").unwrap();
        for lost in annotations.into_iter().filter(|annotation| *annotation != kept) {
            cluster
                .kube
                .patch(
                    CONFIG_MAPS,
                    name(&map),
                    json!({ "metadata": { "annotations": { lost: null } } }),
                )
                .unwrap();
        }
        if kept != "autoscale-azure" {
            cluster.kube.delete(CONFIG_MAPS, "autoscale-azure");
        }
        assert_eq!(cluster.run("").exits(0).actions(), [""; 0], "{kept}");
    }
}

#[test]
fn an_intent_that_was_stored_but_never_sent_is_not_reported_as_done() {
    let cluster = AzureCluster::with([group("a", 0)]);
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);
    cluster.proxy.intercept(|request| {
        let is_intent = String::from_utf8_lossy(&request.body).contains("autoscale/azure-request");
        is_intent.then_some(Fault::LoseReply)
    });
    let actions = cluster.run("").actions();
    assert!(
        !actions.is_empty() && !actions.iter().any(|action| action.ends_with("done")),
        "{actions:?}"
    );
    assert_eq!(cluster.cloud.take_writes(), [""; 0]);
}

#[test]
fn a_write_that_was_accepted_and_does_not_show_yet_is_not_requested_twice() {
    let cluster = two_pods_pending(group("a", 0));
    let (set, vms) = {
        let mut world = cluster.cloud.world();
        (world.fleet("a").as_scale_set(), world.fleet("a").as_vms(true))
    };
    cluster.run("").cleanly();
    cluster.cloud.intercept(move |request, world| {
        let page =
            |items| Some(Interception::Reply(Response::json(200, &json!({ "value": items }))));
        if request.is("GET", "ScaleSets?") {
            page(json!([set, world.fleet("b").as_scale_set()]))
        } else if request.is("GET", "/a/virtualMachines") {
            page(json!(vms))
        } else {
            None
        }
    });
    cluster.advance(5);
    assert_eq!(cluster.run("").cleanly().actions(), [""; 0]);
}
