//! `pause` and `resume`.

use serde_json::{Value, json};

use super::{NONE, assert_has, person};
use crate::support::capi::group;
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::commands::{findings, offline, paste, save};
use crate::support::kube::{CONFIG_MAPS, LEASES, PODS};

const LEVERS: &str = "autoscale-levers";

/// The ConfigMap, as a command leaves it after `pause --until`.
fn pause_of_everything() -> Value {
    let lever = json!({
        "kind": "pause", "group": null, "direction": "both", "by": "bob",
        "setAt": "2020-01-01T00:00:00Z", "until": "2999-01-01T00:00:00Z",
    });
    let list = json!({ "version": 1, "levers": [lever] });
    json!({ "metadata": { "name": LEVERS }, "data": { "levers.json": list.to_string() } })
}

#[test]
fn a_pause_is_recorded_shown_and_lifted() {
    let cluster = TestCluster::with_work_to_do(2);
    let command = "pause group/grows --for 2h --reason=bad-image";
    let tried = person(&cluster, &format!("{command} --dry-run")).exits(0);
    assert_eq!((tried.writes().len(), &tried.report["dryRun"]), (0, &json!(true)));
    assert_has(
        &person(&cluster, "pause group/grwos --for 2h").exits(1).stderr,
        "did you mean grows",
    );

    let set = person(&cluster, command).exits(0).report["set"].take();
    assert_eq!(
        (&set["by"], &set["group"]),
        (&json!("admin"), &json!("MachineDeployment/default/grows"))
    );
    assert_has(&cluster.events("LeverSet")[0], "by admin: bad-image");
    let metrics = save(&cluster, "levers.prom", "");
    let pass = cluster.run(&format!("--metrics-file={metrics}")).cleanly();
    assert_eq!(pass.actions(), ["mark-unneeded shrinks-1 done"]);
    assert_has(
        &std::fs::read_to_string(metrics).unwrap(),
        r#"autoscale_levers{node_group="MachineDeployment/default/grows",kind="pause-up"} 1"#,
    );
    cluster.run("unstick --yes --group grows").exits(0);
    assert_eq!(cluster.capi.size("grows"), 0);

    let status = cluster.run("status").exits(0).report;
    assert_eq!(
        (&findings(&status["attention"])[0][..], &status["levers"][0]),
        ("warning paused grows", &set)
    );
    let snapshot = save(&cluster, "paused.json", &cluster.run("snapshot").stdout);
    assert_eq!(offline(&format!("status --from {snapshot}")).exits(0).report["levers"][0], set);
    assert_has(
        &cluster.run("explain deployment/default/shop -o text").exits(0).stdout,
        "by admin: bad-image",
    );

    let explained = cluster.run("explain group/grows").exits(0).report;
    paste(&cluster, &explained["blockers"][0]["command"]);
    assert_has(&cluster.events("LeverLifted")[0], "lifted by admin");
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up grows 0->2 done"]);
    assert_has(&cluster.run("status -o text").stdout, "it asked for 2 nodes");
}

#[test]
fn a_pause_needs_neither_settings_nor_provider_and_expires() {
    let cluster = TestCluster::with_work_to_do(2);
    cluster.store_settings("scale-down-enabeld: false");
    cluster.proxy.refuse("GET", "cluster.x-k8s.io", 403);
    let unchecked = person(&cluster, "pause group/grows --for 10m").exits(0);
    assert_has(unchecked.report["warnings"][0].as_str().unwrap(), "the name is not checked");
    cluster.store_settings("dry-run: true");
    assert_eq!(
        person(&cluster, "pause --direction down --for 10m").exits(0).report["dryRun"],
        false
    );
    cluster.proxy.stop_intercepting();
    assert_has(&cluster.run("status -o text").exits(0).stdout, "passes write nothing");
    assert_has(&person(&cluster, "resume group/shrinks").exits(1).stderr, "all groups is paused");

    cluster.store_settings("");
    assert_eq!(cluster.run(AT_ONCE).cleanly().actions(), NONE);
    cluster.proxy.advance(11);
    cluster.run(AT_ONCE).cleanly();
    assert_eq!((cluster.capi.size("grows"), cluster.capi.size("shrinks")), (2, 0));
}

#[test]
fn a_pause_during_a_pass_stops_what_is_left_of_it() {
    let cluster = TestCluster::with_work_to_do(2);
    // The claim is the last write before the plan is carried out.
    let kube = cluster.kube.clone();
    let paused = std::sync::Once::new();
    cluster.proxy.intercept(move |request| {
        if request.json()["metadata"]["name"] == "autoscale-owners" {
            paused.call_once(|| drop(kube.create(CONFIG_MAPS, pause_of_everything())));
        }
        None
    });
    let actions = cluster.run(AT_ONCE).exits(0).actions();
    assert!(
        actions.iter().all(|action| action.ends_with("skipped")) && actions.len() == 3,
        "{actions:?}"
    );
    assert_eq!((cluster.capi.size("grows"), cluster.capi.size("shrinks")), (0, 1));
    assert_eq!(cluster.marks("shrinks-1"), NONE);
}

#[test]
fn a_pause_during_a_drain_saves_the_machine() {
    let cluster = TestCluster::new();
    cluster.capi.add(crate::support::capi::Group { min: 1, ..group("web", 2) });
    cluster.deploy_on("web-1", "shop", "100m", json!({}));
    cluster.deploy_on("web-2", "db", "3", json!({}));
    let kube = cluster.kube.clone();
    cluster
        .proxy
        .before("POST", "/eviction", move || drop(kube.create(CONFIG_MAPS, pause_of_everything())));
    let run = cluster.run(AT_ONCE).exits(0);
    assert_has(&run.stdout, "by bob; the node is back in service");
    assert_eq!((cluster.capi.size("web"), cluster.marks("web-1")), (2, vec![]));
    assert!(!cluster.kube.list(PODS).is_empty());
}

#[test]
fn rules_from_before_levers_work_as_they_did_and_still_see_a_pause() {
    let cluster = TestCluster::with_work_to_do(2);
    let pass = || {
        cluster.proxy.intercept(|request| {
            let is_new = request.path.contains(LEVERS) || request.path.contains("autoscale-owners");
            is_new.then_some(crate::support::proxy::Fault::Refuse(403))
        });
        let run = cluster.run("").cleanly();
        cluster.proxy.stop_intercepting();
        run.actions()
    };
    person(&cluster, "pause --for 1h").exits(0);
    assert_eq!(pass(), NONE);
    person(&cluster, "resume").exits(0);
    assert_eq!(pass(), ["scale-up grows 0->2 done", "mark-unneeded shrinks-1 done"]);
}

#[test]
fn levers_that_cannot_be_read_stop_all_scaling_until_they_are_mended() {
    let cluster = TestCluster::with_work_to_do(2);
    cluster.proxy.refuse("GET", LEVERS, 400);
    assert_eq!(cluster.run(AT_ONCE).exits(1).actions(), NONE);
    cluster.proxy.stop_intercepting();

    let store = |text: &str| {
        cluster.kube.delete(CONFIG_MAPS, LEVERS);
        cluster.kube.create(
            CONFIG_MAPS,
            json!({ "metadata": { "name": LEVERS }, "data": { "levers.json": text } }),
        );
        let run = cluster.run(AT_ONCE).exits(0);
        assert_eq!(
            (run.actions(), run.errors()),
            (vec![], vec!["levers-unreadable cluster".into()])
        );
    };
    store(r#"{"version": 2}"#);
    assert_has(&person(&cluster, "resume").exits(1).stderr, "a later release");
    store(r#"{"version": 1, "levers": [{"kind": "paus"#);
    person(&cluster, "scale group/grows --min 1 --for 1h").exits(1);
    assert_eq!(person(&cluster, "resume").exits(0).report["erasesDamagedList"], true);
    assert_eq!(cluster.run(AT_ONCE).cleanly().actions().len(), 3);
}

#[test]
fn of_two_commands_at_once_neither_is_lost() {
    let cluster = TestCluster::with_work_to_do(0);
    let kube = cluster.kube.clone();
    cluster.proxy.before("POST", "/configmaps", move || {
        drop(kube.create(CONFIG_MAPS, pause_of_everything()))
    });
    person(&cluster, "pause group/grows --for 1h").exits(0);
    let levers = cluster.run("status").report["levers"].take();
    assert_eq!((&levers[0]["by"], &levers[1]["by"]), (&json!("bob"), &json!("admin")));
}

#[test]
fn resume_refreshes_a_copy_that_the_config_map_no_longer_matches() {
    let cluster = TestCluster::with_work_to_do(2);
    let copy =
        || cluster.kube.get(LEASES, "autoscale").unwrap()["metadata"]["annotations"].to_string();
    person(&cluster, "pause --for 1h --reason=bad-image").exits(0);
    cluster.kube.delete(CONFIG_MAPS, LEVERS);
    assert_has(&copy(), "bad-image");
    person(&cluster, "resume").exits(0);
    assert!(!copy().contains("bad-image"), "{}", copy());
}

#[test]
fn a_pause_warns_when_the_last_pass_is_old() {
    let cluster = TestCluster::with_work_to_do(2);
    cluster.proxy.shift(-60);
    cluster.run("").exits(0);
    cluster.proxy.shift(60);
    assert_has(
        &person(&cluster, "pause --for 1h").exits(0).stdout,
        "check that autoscale still runs",
    );
}

#[test]
fn levers_and_repairs_are_in_the_history_and_hold_without_it() {
    let cluster = TestCluster::with_work_to_do(2);
    for words in ["pause group/grows --for 1h", "resume", "unstick --yes"] {
        person(&cluster, words).exits(0);
    }
    let history = person(&cluster, "history").exits(0).report["entries"].take();
    for (command, by) in
        [("pause", json!("admin")), ("resume", json!("admin")), ("unstick", Value::Null)]
    {
        let entry = history.as_array().unwrap().iter().find(|it| it["reason"] == command).unwrap();
        assert_eq!(
            (&entry["group"], &entry["by"]),
            (&json!("MachineDeployment/default/grows"), &by)
        );
    }
    cluster.proxy.refuse("PATCH", "autoscale-history", 403);
    assert_has(&person(&cluster, "pause --for 1h").exits(0).stdout, "the history misses entries");
}
