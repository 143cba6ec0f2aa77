//! `explain`, and whether its commands do what it says.

use serde_json::{Value, json};

use crate::support::capi::{Group, group};
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::commands::{findings, paste};
use crate::support::kube::{NODES, PODS};
use crate::support::{items, name};

#[test]
fn a_pending_pod_gets_each_groups_verdict_and_the_command_that_serves_it() {
    let cluster = TestCluster::new();
    let tainted = json!({ "metadata": { "annotations": { "capacity.cluster-autoscaler.kubernetes.io/taints": "gpu=yes:NoSchedule" } } });
    let groups = [
        Group { object: tainted, ..group("gpu", 0) },
        group("small", 0),
        Group { max: 1, ..group("web", 1) },
    ];
    for group in groups {
        cluster.capi.add(group);
    }
    cluster
        .capi
        .set_template_status("small", json!({ "capacity": { "cpu": "2", "memory": "4Gi" } }));
    cluster.deploy("shop", 2, "3", json!({}));
    cluster.await_pods(1, 1);
    let pending = &cluster.kube.list(&format!("{PODS}?fieldSelector=spec.nodeName="))[0];
    let question = format!("explain pod/default/{}", name(pending));

    let answer = cluster.run(&question).exits(0).report;
    assert_eq!(answer["reason"], "no-group-fits");
    let groups = &answer["pod"]["groups"];
    assert_eq!(findings(groups), ["at-maximum web", "taint gpu", "insufficient-resource small"]);

    let whole = cluster.run("explain deploy/default/shop").exits(0).report;
    let answers = items(&whole["workload"]["answers"]);
    let reasons: Vec<&Value> = answers.iter().map(|answer| &answer["reason"]).collect();
    assert_eq!(reasons, ["no-group-fits", "scheduled"]);
    assert_eq!(answers[0]["pod"], answer["pod"]);

    paste(&cluster, &groups[0]["command"]);
    let answer = cluster.run(&question).exits(0).report;
    assert_eq!(
        (&answer["reason"], &findings(&answer["pod"]["groups"])[0]),
        (&json!("pending-pods"), &"fits web".into())
    );
}

#[test]
fn a_node_gets_every_blocker_and_goes_once_each_is_lifted() {
    let cluster = TestCluster::new();
    cluster.capi.add(Group { min: 2, ..group("web", 2) });
    cluster.deploy_on("web-1", "busy", "2500m", json!({}));
    cluster.deploy_on("web-2", "db", "100m", json!({}));
    cluster.bare_pod("web-2", "debug", "100m", json!({}));
    cluster.await_pods(3, 0);
    cluster.budget("db", 0);
    cluster.kube.annotate(
        NODES,
        "web-2",
        "cluster-autoscaler.kubernetes.io/scale-down-disabled",
        "true",
    );

    let blockers = cluster.run("explain node/web-2").exits(0).report["blockers"].take();
    let reasons: Vec<&Value> = items(&blockers).iter().map(|blocker| &blocker["reason"]).collect();
    assert_eq!(
        reasons,
        ["scale-down-disabled", "at-minimum", "no-controller", "disruption-budget"]
    );
    assert!(
        blockers[3]["message"]
            .as_str()
            .unwrap()
            .contains("default/db, which allows 0 more disruptions"),
        "{blockers}"
    );

    for blocker in items(&blockers) {
        paste(&cluster, &blocker["command"]);
    }
    cluster.plane.kubectl(&["delete", "poddisruptionbudget", "db"]);
    cluster.run("").cleanly();
    let timed = cluster.run("explain node web-2").exits(0).report;
    assert_eq!(findings(&timed["blockers"]), ["unneeded web-2"]);
    assert!(timed["message"].as_str().unwrap().contains("can be removed at"));
    assert_eq!(
        cluster.run(&format!("explain node/web-2 {AT_ONCE}")).report["node"]["isGoing"],
        true
    );
}

#[test]
fn a_group_gets_its_providers_error_and_each_setting_with_its_source() {
    let cluster = TestCluster::new();
    cluster.capi.add(Group { stock: 0, ..group("web", 1) });
    cluster.capi.annotate(
        "web",
        "cluster.x-k8s.io/autoscaling-options-scaledownunneededtime",
        "3m",
    );
    let failure =
        json!({ "failureReason": "CreateError", "failureMessage": "no capacity in zone 2" });
    let status = json!({ "status": { "phase": "Failed", "deprecated": { "v1beta1": failure } } });
    cluster.kube.patch(
        &cluster.capi.collection("Machine"),
        &format!("{}/status", cluster.capi.machine("web-1")),
        status,
    );
    cluster.store_settings(
        "expander: most-pods\ngroups:\n  - {match: other}\n  - {match: web, hourly-price: 0.19}\n",
    );

    let answer = cluster.run("explain group/web --max-node-provision-time=20m").exits(0).report;
    assert!(answer["message"].as_str().unwrap().contains("no capacity in zone 2"), "{answer}");
    let setting = |name: &str| {
        let found = items(&answer["group"]["settings"])
            .iter()
            .find(|setting| setting["name"] == name)
            .unwrap();
        format!("{} from {}", found["value"].as_str().unwrap(), found["source"].as_str().unwrap())
    };
    assert_eq!(setting("scale-down-unneeded-time"), "3m from the group's annotation or tag");
    assert_eq!(
        setting("hourly-price"),
        "0.19 from entry 2 of groups in ConfigMap kube-system/autoscale"
    );
    assert_eq!(setting("expander"), "most-pods from ConfigMap kube-system/autoscale");
    assert_eq!(setting("max-node-provision-time"), "20m from command line");
    assert_eq!(setting("scale-down-unready-time"), "20m from default");
}
