//! The commands for the person on call, on Azure.

use serde_json::{Value, json};

use super::cluster::AzureCluster;
use super::failures::asked_for_five;
use super::stand_in::{Group, Supply, error, group, pool, throttled};
use crate::support::cluster::{AT_ONCE, only_in};
use crate::support::items;
use crate::support::run::{Running, binary};

/// `grows` has two pending pods and quota for one, `shrinks` has an empty node, and `broken` no
/// scale set.
fn work_to_do() -> AzureCluster {
    let cluster = AzureCluster::with([pool("broken", 0), pool("grows", 0), group("shrinks", 1)]);
    cluster.cloud.world().fleet("broken").is_gone = true;
    cluster.cloud.world().quotas.insert("cores", (0, 8));
    cluster.deploy("shop", 2, "3", only_in("grows"));
    cluster.await_pods(0, 2);
    cluster
}

const THE_WORK: [&str; 3] =
    ["scale-up grows 0->1", "drain-node shrinks-000000", "remove-nodes shrinks 1->0"];

#[test]
fn a_snapshot_names_no_credential_and_replays_without_azure() {
    let cluster = work_to_do();
    let snapshot = cluster.run(&format!("snapshot {AT_ONCE} --v=9")).exits(0).stdout;
    for private in ["127.0.0.1", "azure.json", super::stand_in::entra::CLIENT] {
        assert!(!snapshot.contains(private), "{private} in {snapshot}");
    }
    assert_eq!(cluster.cloud.take_writes(), [""; 0]);

    let mut replay = binary();
    replay.args(["--output=json", "--from"]).arg(cluster.file("snapshot.json", snapshot));
    let replayed = Running::start(&mut replay).finish(|| {}).exits(0);
    assert_eq!(
        (replayed.actions(), replayed.errors()),
        (THE_WORK.map(String::from).into(), vec!["group-unreadable broken".into()])
    );
}

#[test]
fn a_saved_plan_is_carried_out_once() {
    let cluster = work_to_do();
    let plan = cluster.run(&format!("--dry-run {AT_ONCE}")).exits(0);
    let apply = format!("apply {}", cluster.file("plan.json", plan.stdout).display());

    assert_eq!(
        cluster.run(&apply).exits(0).actions(),
        THE_WORK.map(|action| format!("{action} done"))
    );
    assert_eq!(cluster.cloud.take_writes().len(), 2);
    cluster.run(&apply).exits(1);
    assert_eq!(cluster.cloud.take_writes(), [""; 0]);
}

#[test]
fn a_retry_time_that_apply_is_given_binds_the_next_pass() {
    let cluster = work_to_do();
    let plan = cluster.file("plan.json", cluster.run("--dry-run").exits(0).stdout);
    cluster.cloud.reply("PUT", "/grows", throttled("TooManyRequests", 1200));
    cluster.run(&format!("apply {}", plan.display()));

    cluster.advance(10);
    assert!(cluster.run("").errors().contains(&"throttled grows".to_owned()));
}

#[test]
fn status_and_explain_name_the_broken_pool_and_give_no_cluster_api_command() {
    let cluster = work_to_do();
    for (words, fact) in [
        ("status", "the agent pool has no scale set"),
        ("explain group/broken", "the agent pool has no scale set"),
        ("explain group/grows", "cpu 3860m"),
        ("explain node/shrinks-000000", "unneeded"),
    ] {
        let text = cluster.run(&format!("{words} --output=text")).exits(0).stdout;
        assert!(
            text.contains(fact) && !text.contains("machine") && !text.contains("x-k8s.io"),
            "{text}"
        );
    }
    assert_eq!(cluster.cloud.take_writes(), [""; 0]);
}

#[test]
fn unstick_takes_back_stuck_vms_and_only_reports_a_pool_that_cannot_be_read() {
    let cluster = asked_for_five(Group { supply: Supply::Joining(2), ..pool("a", 0) }, 2);
    cluster.cloud.world().fleet("b").is_gone = true;
    cluster.advance(16);

    let run = cluster.run("unstick --yes").exits(0);
    let about = |name: &str| -> &Value {
        items(&run.report["findings"])
            .iter()
            .find(|finding| finding["target"]["name"] == name)
            .unwrap()
    };
    assert_eq!(
        (&about("b")["reason"], &about("b")["repair"]),
        (&json!("group-unreadable"), &Value::Null)
    );
    assert_eq!(
        cluster.cloud.take_writes(),
        [r#"POST a/deleteMachines {"machineNames":["a-000002","a-000003","a-000004"]}"#]
    );
}

#[test]
fn the_command_that_explain_prints_lifts_a_backoff() {
    let cluster = AzureCluster::with([group("web", 0)]);
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);
    cluster.cloud.reply("PATCH", "/web", error(409, "SkuNotAvailable", "Not now."));
    cluster.run("").exits(1);
    cluster.cloud.stop_intercepting();

    let text = cluster.run("explain group/web --output=text").exits(0).stdout;
    let (_, words) = text.lines().find_map(|line| line.split_once("autoscale unstick ")).unwrap();
    cluster.run(&format!("unstick {words} --yes")).exits(0);
    assert_eq!((cluster.state("web")["backoff"].is_null(), cluster.capacity("web")), (true, 1));
}

#[test]
fn a_vm_that_unstick_may_not_delete_gets_its_az_command() {
    let cluster = AzureCluster::with([group("set", 2), pool("pool", 2)]);
    let mut nodes = cluster.node_names();
    nodes.dedup_by_key(|name| name.contains("pool"));
    nodes.iter().for_each(|node| cluster.kube.delete(crate::support::kube::NODES, node));
    for minutes in [20, 16] {
        cluster.advance(minutes);
        cluster.run("--scale-down-unready-enabled=false --scale-down-enabled=false").exits(0);
    }

    let run = cluster.run("unstick --dry-run --scale-down-unready-enabled=false").exits(0);
    for command in [
        "az vmss delete-instances --instance-ids 0 --subscription",
        "az aks nodepool delete-machines --machine-names ",
    ] {
        assert!(run.stdout.contains(command), "{command} is not in {}", run.stdout);
    }
}
