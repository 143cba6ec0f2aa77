//! What later passes make of operations that Azure accepted and then failed, and of VMs that stop.

use serde_json::json;

use super::cluster::{AzureCluster, assert_says, finding};
use super::stand_in::{ERROR_MESSAGE, Group, Kind, Links, Supply, error, group, pool};
use crate::support::cluster::AT_ONCE;
use crate::support::kube::NODES;
use crate::support::kubelet::{power_off, set_ready};

/// `a` was asked for five nodes, and Azure has done what it could. `b` could serve the rest.
pub fn asked_for_five(a: Group, arrived: usize) -> AzureCluster {
    let cluster = AzureCluster::with([Group { name: "b", supply: Supply::Plenty, ..a.clone() }, a]);
    cluster.deploy("shop", 5, "3", json!({}));
    cluster.await_pods(0, 5);
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up a 0->5 done"]);
    cluster.settle(arrived, 5 - arrived);
    cluster.cloud.take_requests();
    cluster
}

const FALLS_BACK: [&str; 2] = ["undo-scale-up a 5->2 done", "scale-up b 0->3 done"];

#[test]
fn a_timed_out_scale_up_is_undone_by_id_and_its_pods_go_elsewhere() {
    let cluster = asked_for_five(Group { supply: Supply::Joining(2), ..group("a", 0) }, 2);
    cluster.advance(13);
    assert_eq!(cluster.run("").cleanly().actions(), [""; 0], "they are still in time");
    cluster.advance(3);

    assert_eq!(cluster.run("").exits(0).actions(), FALLS_BACK);
    assert_eq!(cluster.run("").cleanly().actions(), [""; 0], "nothing is taken back twice");
    cluster.settle(5, 0);
    assert_eq!(cluster.ledger().deleted, ["a-000002", "a-000003", "a-000004"]);
    assert_eq!(cluster.state("a")["backoff"]["code"], "timeout");
}

#[test]
fn an_undo_takes_the_stuck_vm_even_when_a_running_one_has_a_higher_id() {
    let cluster = asked_for_five(group("a", 0), 5);
    cluster.scale("shop", 0);
    cluster.await_pods(0, 0);
    cluster.kube.delete(NODES, "a-000001");
    cluster.advance(16);

    cluster.run("--scale-down-enabled=false").exits(0);
    assert_eq!(cluster.cloud.take_writes(), [r#"POST a/delete {"instanceIds":["1"]}"#]);
}

#[test]
fn an_undo_that_fails_is_a_warning_and_still_closes_the_request_and_backs_off() {
    let cluster = asked_for_five(Group { supply: Supply::Joining(2), ..group("a", 0) }, 2);
    cluster.advance(16);
    cluster.cloud.reply("POST", "/a/delete", error(409, "ScopeLocked", "The scope is locked."));

    let run = cluster.run("").exits(0);
    assert_eq!(run.actions(), ["undo-scale-up a 5->2 failed", "scale-up b 0->3 done"]);
    assert_says(&run, "ScopeLocked");
    assert_eq!(cluster.events("FailedToRevertScaleUp").len(), 1);
    let state = cluster.state("a");
    assert!(state["scaleUp"].is_null() && state["backoff"].is_object(), "{state}");
    cluster.cloud.stop_intercepting();
    assert_eq!(cluster.run("").exits(0).actions(), ["undo-scale-up a 5->2 done"]);
}

#[test]
fn a_deletion_with_no_clear_answer_stays_on_record_and_the_group_waits_for_it() {
    let cluster = asked_for_five(Group { supply: Supply::Joining(2), ..group("a", 0) }, 2);
    cluster.advance(16);
    cluster.cloud.reply("POST", "/a/delete", error(500, "InternalError", "Try again."));
    cluster.run("").exits(0);
    assert_eq!(cluster.state("a")["removing"].as_object().map(serde_json::Map::len), Some(3));

    cluster.cloud.stop_intercepting();
    cluster.cloud.take_requests();
    cluster.run("").exits(0);
    assert_eq!(cluster.cloud.take_writes(), [""; 0]);
}

#[test]
fn failed_allocations_are_taken_back_without_waiting_for_the_timeout() {
    for a in [group("a", 0), pool("a", 0)] {
        let cluster = asked_for_five(Group { supply: Supply::Allocating(2), ..a }, 2);

        assert_eq!(cluster.run("").exits(0).actions(), FALLS_BACK);
        assert_eq!(cluster.state("a")["backoff"]["code"], "AllocationFailed");
        cluster.settle(5, 0);
        assert_eq!(cluster.ledger().deleted, ["a-000002", "a-000003", "a-000004"]);
        assert_eq!(cluster.run("").cleanly().actions(), [""; 0]);
    }
}

#[test]
fn a_new_vm_that_runs_but_was_never_set_up_is_a_failed_creation() {
    let vm_pool = Group { kind: Kind::VmPool("a"), ..group("a", 0) };
    for (a, code) in [
        (group("a", 0), "OSProvisioningTimedOut"),
        (pool("a", 0), "VMExtensionProvisioningError"),
        (vm_pool, "VMExtensionProvisioningTimeout"),
    ] {
        let cluster =
            AzureCluster::with([Group { supply: Supply::Broken(code), ..a }, group("b", 0)]);
        cluster.deploy("shop", 1, "3", json!({}));
        cluster.await_pods(0, 1);
        cluster.run("").cleanly();
        cluster.cloud.reconcile();

        let actions = cluster.run("").exits(0).actions();
        assert!(
            actions[0].starts_with("undo-scale-up") && actions[1] == "scale-up b 0->1 done",
            "{actions:?}"
        );
        cluster.assert_reported("ScaleUpFailed", &format!("{code}: {ERROR_MESSAGE}"));
    }
}

#[test]
fn a_new_vm_that_failed_otherwise_is_waited_for_and_its_error_is_shown() {
    let cluster = asked_for_five(
        Group { supply: Supply::Broken("InternalOperationError"), ..group("a", 0) },
        0,
    );
    assert_eq!(cluster.run("").exits(0).actions(), [""; 0]);
    let status = cluster.run("status").stdout;
    assert!(status.contains(&format!("InternalOperationError: {ERROR_MESSAGE}")), "{status}");
}

#[test]
fn a_vm_that_got_its_node_despite_a_failed_extension_is_kept_even_when_it_loses_that_node() {
    let cluster = AzureCluster::with([Group { min: 1, ..group("web", 1) }]);
    {
        let mut world = cluster.cloud.world();
        let now = world.now();
        let vm = world.fleet("web").vm(0);
        vm.state = "Failed";
        vm.failure = Some(("VMExtensionProvisioningError", now.clone()));
        vm.created = now;
    }
    cluster.run("").cleanly();
    cluster.kube.delete(NODES, "web-000000");
    assert_eq!(cluster.run("").exits(0).errors(), ["provisioning-error web"]);
    assert_eq!(cluster.cloud.take_writes(), [""; 0]);
}

#[test]
fn a_deletion_that_fails_is_reported_in_azures_words_and_tried_again() {
    for links in [Links::Both, Links::LocationOnly] {
        for (web, is_seen_running) in [(group("web", 1), true), (pool("web", 1), false)] {
            let cluster = AzureCluster::with([web]);
            cluster.cloud.world().links = links;
            cluster.cloud.world().fleet("web").deletion_error = Some("DiskDetachFailed");
            cluster.run(AT_ONCE).cleanly();
            if is_seen_running {
                cluster.run(AT_ONCE).cleanly();
            }
            cluster.cloud.reconcile();
            // So that only the operation can tell.
            cluster.cloud.world().fleet("web").vm(0).failure = None;
            cluster.cloud.world().fleet("web").deletion_error = None;

            assert_eq!(cluster.run(AT_ONCE).exits(0).errors(), ["removal-stuck web"], "{links:?}");
            cluster.assert_reported(
                "ScaleDownFailed",
                &format!("failed: DiskDetachFailed: {ERROR_MESSAGE}"),
            );
            let_passes_run(&cluster, AT_ONCE);
            assert_eq!((cluster.ledger().deleted.len(), cluster.capacity("web")), (1, 0));
            cluster.run("").cleanly();
        }
    }
}

#[test]
fn a_deletion_that_is_refused_or_never_lands_is_reported_in_azures_words() {
    for (status, code) in [(409, "ScopeLocked"), (504, "GatewayTimeout")] {
        let cluster = AzureCluster::with([group("web", 1)]);
        cluster.cloud.reply("POST", "/web/delete", error(status, code, "Not now."));
        cluster.run(AT_ONCE);
        cluster.advance(2);
        cluster.assert_reported("ScaleDownFailed", &format!("{code}: Not now."));
    }
}

#[test]
fn a_running_vm_marked_failed_stays() {
    let cluster = AzureCluster::with([group("web", 1)]);
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(1, 0);
    {
        let mut world = cluster.cloud.world();
        let failure = Some(("NetworkingInternalOperationError", world.now()));
        let fleet = world.fleet("web");
        fleet.state = "Failed";
        fleet.vm(0).state = "Failed";
        fleet.vm(0).failure = failure;
    }
    for _ in 0..2 {
        assert_eq!(cluster.run(AT_ONCE).cleanly().actions(), [""; 0]);
        cluster.advance(30);
    }
    cluster.scale("shop", 2);
    cluster.await_pods(1, 1);
    assert_eq!(
        cluster.run("").cleanly().actions(),
        ["scale-up web 1->2 done"],
        "nor does a failed set stop growing"
    );
}

/// Runs passes a few minutes apart, with Azure finishing its work in between.
fn let_passes_run(cluster: &AzureCluster, flags: &str) {
    for _ in 0..4 {
        cluster.run(flags).exits(0);
        cluster.cloud.reconcile();
        cluster.advance(3);
    }
}

#[test]
fn a_spot_group_gets_its_minimum_back_after_evictions_that_delete() {
    let cluster = AzureCluster::with([Group { min: 2, is_spot: true, ..group("spot", 2) }]);
    (0..2).for_each(|number| cluster.cloud.world().vanish("spot", number));
    ["spot-000000", "spot-000001"].iter().for_each(|node| set_ready(&cluster.kube, node, false));

    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up spot 0->2 done"]);
}

#[test]
fn a_spot_group_gets_its_minimum_back_after_evictions_that_deallocate() {
    for (max, keeps_nodes) in [(10, true), (2, true), (2, false)] {
        let cluster =
            AzureCluster::with([Group { min: 2, max, is_spot: true, ..group("spot", 2) }]);
        for (number, node) in [(0, "spot-000000"), (1, "spot-000001")] {
            cluster.cloud.world().fleet("spot").vm(number).power = Some("deallocated");
            if keeps_nodes {
                set_ready(&cluster.kube, node, false)
            } else {
                drop(power_off(&cluster.kube, node))
            }
        }
        let_passes_run(&cluster, "");
        assert_eq!(
            cluster.node_names(),
            ["spot-000002", "spot-000003"],
            "maximum {max}, nodes kept: {keeps_nodes}"
        );
        assert_eq!(cluster.capacity("spot"), 2);
    }
}

#[test]
fn the_pods_of_an_evicted_vm_go_to_another_group() {
    let cluster = AzureCluster::with([Group { is_spot: true, ..group("a", 1) }, group("b", 0)]);
    cluster.cloud.world().fleet("a").vm(0).power = Some("deallocated");
    set_ready(&cluster.kube, "a-000000", false);
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);

    assert!(cluster.run("").exits(0).actions().contains(&"scale-up b 0->1 done".to_owned()));
    assert_eq!(cluster.state("a")["backoff"]["code"], "Deallocated");
}

#[test]
fn a_stopped_vm_is_kept_with_or_without_its_node_when_unready_nodes_are() {
    let cluster = AzureCluster::with([Group { min: 3, ..group("web", 3) }]);
    (0..2).for_each(|number| {
        cluster.cloud.world().fleet("web").vm(number).power = Some("deallocated")
    });
    set_ready(&cluster.kube, "web-000000", false);
    cluster.kube.delete(NODES, "web-000001");
    for _ in 0..3 {
        cluster
            .run("--scale-down-unready-enabled=false --scale-down-unready-time=0s --force-delete-failed-nodes")
            .exits(0);
        cluster.advance(60);
    }
    assert_eq!(cluster.cloud.take_writes(), [""; 0]);
}

#[test]
fn a_vm_whose_node_was_deleted_is_named_and_removed_after_the_timeout() {
    let cluster = AzureCluster::with([Group { min: 3, ..group("web", 3) }]);
    cluster.kube.delete(NODES, "web-000001");
    assert_eq!(cluster.run("").cleanly().actions(), [""; 0], "its Node may come back");
    cluster.advance(16);

    assert_says(&cluster.run("").exits(0), "web_1");
    let_passes_run(&cluster, "");
    assert_eq!(
        cluster.node_names(),
        ["web-000000", "web-000002", "web-000003"],
        "and the minimum is restored"
    );
}

#[test]
fn a_vm_that_never_joins_a_group_at_its_minimum_is_replaced_after_a_backoff() {
    let cluster =
        AzureCluster::with([Group { min: 3, supply: Supply::Joining(2), ..group("web", 2) }]);
    cluster.run("--enforce-node-group-min-size").cleanly();
    cluster.cloud.reconcile();
    cluster.advance(16);
    assert_eq!(cluster.run("").exits(0).actions(), ["replace-instances web 3->3 done"]);
    cluster.cloud.reconcile();
    assert_eq!(finding(&cluster.run("").exits(0), "web")["scaleUpBlocked"]["reason"], "backoff");

    cluster.cloud.world().fleet("web").group.supply = Supply::Plenty;
    let_passes_run(&cluster, "");
    assert_eq!(cluster.node_names(), ["web-000000", "web-000001", "web-000003"]);
}

#[test]
fn the_nodes_that_deleted_vms_leave_behind_count_for_nothing() {
    let cluster = AzureCluster::with([group("web", 3)]);
    cluster.run(AT_ONCE).cleanly();
    cluster.deploy("shop", 3, "3", json!({}));
    cluster.await_pods(0, 3);
    let run = cluster.run("").cleanly();
    assert_eq!(
        finding(&run, "web")["scaleUpBlocked"]["reason"],
        "settling",
        "growth would preempt the deletion"
    );

    (0..3).for_each(|number| cluster.cloud.world().vanish("web", number));
    cluster.cloud.reconcile();
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up web 0->3 done"]);
    assert_eq!(cluster.run("").cleanly().actions(), [""; 0]);
}

#[test]
fn a_deletion_that_was_preempted_is_sent_again() {
    let cluster = AzureCluster::with([Group { min: 1, ..group("web", 2) }]);
    cluster.run(AT_ONCE).cleanly();
    cluster.cloud.world().scale_by_hand("web", 2);
    cluster.cloud.reconcile();
    assert_eq!(cluster.ledger().deleted.len(), 0);

    let_passes_run(&cluster, AT_ONCE);
    assert_eq!((cluster.ledger().deleted.len(), cluster.capacity("web")), (1, 1));
    assert_eq!(cluster.marks(&cluster.node_names()[0]), [""; 0]);
}

#[test]
fn a_deletion_that_never_ends_is_reported() {
    let cluster = AzureCluster::with([group("web", 1)]);
    cluster.run(AT_ONCE).cleanly();
    cluster.run("").cleanly();
    cluster.advance(31);
    assert_says(&cluster.run("").exits(0), "Azure is deleting web_0; see Azure's activity log");
    cluster.cloud.reconcile();
    cluster.run("").cleanly();
}

#[test]
fn an_old_vm_with_a_failure_from_its_first_hour_is_given_time_to_register_again() {
    let cluster = AzureCluster::with([Group { min: 1, ..group("web", 2) }]);
    {
        let mut world = cluster.cloud.world();
        let vm = world.fleet("web").vm(1);
        vm.state = "Failed";
        vm.failure = Some(("VMExtensionProvisioningError", vm.created.clone()));
    }
    cluster.kube.delete(NODES, "web-000001");
    assert_eq!(cluster.run("--scale-down-enabled=false").exits(0).actions(), [""; 0]);
    assert_eq!(cluster.cloud.take_writes(), [""; 0]);
}

#[test]
fn a_node_stays_drained_while_the_operation_that_deletes_it_is_running() {
    for (web, has_link) in
        [(group("web", 1), true), (group("web", 1), false), (pool("web", 1), true)]
    {
        let cluster = AzureCluster::with([web]);
        cluster.run(AT_ONCE).cleanly();
        cluster.cloud.world().fleet("web").vm(0).state = "Succeeded";
        cluster.cloud.take_requests();
        if !has_link {
            cluster.cloud.reply(
                "GET",
                "/operations/",
                error(404, "NotFound", "The operation has lapsed."),
            );
        }
        cluster.advance(5);

        assert_eq!(cluster.run("--scale-down-enabled=false").cleanly().actions(), [""; 0]);
        assert!(cluster.marks("web-000000").contains(&"deletion-taint"));
        assert!(cluster.state("web")["removing"].is_object());
        assert_eq!(cluster.cloud.take_writes(), [""; 0]);
    }
}

#[test]
fn a_vm_that_states_no_reason_gets_that_of_the_scale_up_which_created_it() {
    for (a, has_link) in [(group("a", 0), true), (pool("a", 0), false)] {
        let cluster =
            AzureCluster::with([Group { supply: Supply::Broken("InternalOperationError"), ..a }]);
        cluster.deploy("shop", 1, "3", json!({}));
        cluster.await_pods(0, 1);
        cluster.run("").cleanly();
        cluster.cloud.reconcile();
        if !has_link {
            cluster.cloud.reply(
                "GET",
                "/operations/",
                error(404, "NotFound", "The operation has lapsed."),
            );
        }
        for (state, power, reported) in [
            ("Succeeded", Some("running"), "provisioning-error a"),
            ("Failed", None, "instances-failed a"),
        ] {
            let mut world = cluster.cloud.world();
            let vm = world.fleet("a").vm(0);
            vm.state = state;
            vm.power = power;
            vm.failure = None;
            drop(world);

            let run = cluster.run("").exits(0);
            assert_eq!(run.errors(), [reported]);
            assert_says(&run, &format!("InternalOperationError: {ERROR_MESSAGE}"));
        }
    }
}

#[test]
fn the_failed_vms_of_a_pool_whose_count_was_put_back_are_not_taken_for_surge_nodes() {
    let cluster = asked_for_five(Group { supply: Supply::Allocating(2), ..pool("a", 0) }, 2);
    cluster.cloud.world().pool("a").properties["count"] = 2.into();

    let run = cluster.run("").exits(0);
    assert_eq!(run.actions(), FALLS_BACK);
    assert_eq!(run.errors(), ["instances-failed a"]);
}
