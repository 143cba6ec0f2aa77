//! The commands for the person on call, on Azure.

use serde_json::{Value, json};

use super::failures::asked_for_five;
use super::site::Site;
use super::stand_in::{Group, Supply, error, group, pool, throttled};
use crate::support::cluster::{AT_ONCE, only_in};
use crate::support::items;
use crate::support::run::{Running, binary};

/// `grows` has two pending pods and quota for one, `shrinks` has an empty node, and `broken` no scale set.
fn work_to_do() -> Site {
    let site = Site::with([pool("broken", 0), pool("grows", 0), group("shrinks", 1)]);
    site.cloud.world().fleet("broken").is_gone = true;
    site.cloud.world().quotas.insert("cores", (0, 8));
    site.deploy("shop", 2, "3", only_in("grows"));
    site.await_pods(0, 2);
    site
}

const THE_WORK: [&str; 3] = ["scale-up grows 0->1", "drain-node shrinks-000000", "remove-nodes shrinks 1->0"];

#[test]
fn a_snapshot_names_no_credential_and_replays_without_azure() {
    let site = work_to_do();
    let snapshot = site.run(&format!("snapshot {AT_ONCE} --v=9")).exits(0).stdout;
    for private in ["127.0.0.1", "azure.json", super::stand_in::entra::CLIENT] {
        assert!(!snapshot.contains(private), "{private} in {snapshot}");
    }
    assert_eq!(site.cloud.take_writes(), [""; 0]);

    let mut replay = binary();
    replay.args(["--output=json", "--from"]).arg(site.file("snapshot.json", snapshot));
    let replayed = Running::start(&mut replay).finish(|| {}).exits(0);
    assert_eq!(
        (replayed.actions(), replayed.errors()),
        (THE_WORK.map(String::from).into(), vec!["group-unreadable broken".into()])
    );
}

#[test]
fn a_saved_plan_is_carried_out_once() {
    let site = work_to_do();
    let plan = site.run(&format!("--dry-run {AT_ONCE}")).exits(0);
    let apply = format!("apply {}", site.file("plan.json", plan.stdout).display());

    assert_eq!(site.run(&apply).exits(0).actions(), THE_WORK.map(|action| format!("{action} done")));
    assert_eq!(site.cloud.take_writes().len(), 2);
    site.run(&apply).exits(1);
    assert_eq!(site.cloud.take_writes(), [""; 0]);
}

#[test]
fn a_retry_time_that_apply_is_given_binds_the_next_pass() {
    let site = work_to_do();
    let plan = site.file("plan.json", site.run("--dry-run").exits(0).stdout);
    site.cloud.reply("PUT", "/grows", throttled("TooManyRequests", 1200));
    site.run(&format!("apply {}", plan.display()));

    site.advance(10);
    assert!(site.run("").errors().contains(&"throttled grows".to_owned()));
}

#[test]
fn status_and_explain_name_the_broken_pool_and_give_no_cluster_api_command() {
    let site = work_to_do();
    for (words, fact) in [
        ("status", "the agent pool has no scale set"),
        ("explain group/broken", "the agent pool has no scale set"),
        ("explain group/grows", "cpu 3860m"),
        ("explain node/shrinks-000000", "unneeded"),
    ] {
        let text = site.run(&format!("{words} --output=text")).exits(0).stdout;
        assert!(text.contains(fact) && !text.contains("machine") && !text.contains("x-k8s.io"), "{text}");
    }
    assert_eq!(site.cloud.take_writes(), [""; 0]);
}

#[test]
fn unstick_takes_back_stuck_vms_and_only_reports_a_pool_that_cannot_be_read() {
    let site = asked_for_five(Group { supply: Supply::Joining(2), ..pool("a", 0) }, 2);
    site.cloud.world().fleet("b").is_gone = true;
    site.advance(16);

    let run = site.run("unstick --yes").exits(0);
    let about = |name: &str| -> &Value {
        items(&run.report["findings"]).iter().find(|finding| finding["target"]["name"] == name).unwrap()
    };
    assert_eq!((&about("b")["reason"], &about("b")["repair"]), (&json!("group-unreadable"), &Value::Null));
    assert_eq!(
        site.cloud.take_writes(),
        [r#"POST a/deleteMachines {"machineNames":["a-000002","a-000003","a-000004"]}"#]
    );
}

#[test]
fn the_command_that_explain_prints_lifts_a_backoff() {
    let site = Site::with([group("web", 0)]);
    site.deploy("shop", 1, "3", json!({}));
    site.await_pods(0, 1);
    site.cloud.reply("PATCH", "/web", error(409, "SkuNotAvailable", "Not now."));
    site.run("").exits(1);
    site.cloud.behave();

    let text = site.run("explain group/web --output=text").exits(0).stdout;
    let (_, words) = text.lines().find_map(|line| line.split_once("autoscale unstick ")).unwrap();
    site.run(&format!("unstick {words} --yes")).exits(0);
    assert_eq!((site.state("web")["backoff"].is_null(), site.capacity("web")), (true, 1));
}

#[test]
fn a_vm_that_unstick_may_not_delete_gets_its_az_command() {
    let site = Site::with([group("set", 2), pool("pool", 2)]);
    let mut nodes = site.node_names();
    nodes.dedup_by_key(|name| name.contains("pool"));
    nodes.iter().for_each(|node| site.kube.delete(crate::support::kube::NODES, node));
    for minutes in [20, 16] {
        site.advance(minutes);
        site.run("--scale-down-unready-enabled=false --scale-down-enabled=false").exits(0);
    }

    let run = site.run("unstick --dry-run --scale-down-unready-enabled=false").exits(0);
    for command in
        ["az vmss delete-instances --instance-ids 0 --subscription", "az aks nodepool delete-machines --machine-names "]
    {
        assert!(run.stdout.contains(command), "{command} is not in {}", run.stdout);
    }
}
