//! `autoscale cost`, and how the other views show moves.

use std::sync::Arc;

use autoscale::model::*;
use autoscale::offline::recording::Recording;
use autoscale::settings::Layers;
use serde_json::json;

use crate::support::builder::*;
use crate::support::commands::{each, json, text};

/// `large-1` is kept by one pod, and `large-2` by an only replica's budget.
fn cluster() -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("large", 2, "cpu=32,memory=128Gi");
    cluster.add_group("small", 0, SMALL);
    cluster.price("large", "1.6");
    cluster.price("small", "0.1");
    let mut web = pod("web", "cpu=4,memory=16Gi");
    web.namespace = "shop".into();
    cluster.running("large-1", web);
    cluster.only_replica("large-2", pod("cart", "cpu=2,memory=8Gi"));
    cluster.budget("cart", 0);
    // Neither pod can join the other.
    for pod in &mut cluster.0.workloads.pods {
        let port = HostPort { port: 80, protocol: "TCP".into(), address: None };
        Arc::make_mut(&mut Arc::make_mut(&mut pod.shape).rules).host_ports.push(port);
    }
    cluster
}

fn file(cluster: &SnapshotBuilder) -> String {
    let recording = Recording::new(
        cluster.0.clone(),
        Installation::default(),
        None,
        "kube-system",
        &Layers::default(),
    );
    serde_json::to_string(&recording).unwrap()
}

#[test]
fn the_sums_add_up_and_each_saving_has_its_setting() {
    let report = json("cost --from -", file(&cluster()));
    assert_eq!(report["total"], json!({ "hourly": 3.2, "monthly": 2336.0 }));
    assert_eq!((&report["idle"]["hourly"], &report["idleShare"]), (&json!(2.9), &json!(0.906)));
    let namespaces = report["namespaces"].as_array().unwrap().iter();
    let costs: Vec<_> = namespaces.map(|it| json!([it["name"], it["cost"]["hourly"]])).collect();
    assert_eq!(costs, [json!(["shop", 0.2]), json!(["default", 0.1])]);

    let savings = report["savings"].as_array().unwrap().iter();
    let savings: Vec<_> =
        savings.map(|it| json!([it["flags"], it["saving"]["hourly"], it["nodes"]])).collect();
    assert_eq!(
        savings,
        [
            json!([["--replace-nodes=cheaper"], 1.5, ["large-1"]]),
            json!([["--replace-nodes=cheaper", "--drain-surge"], 1.5, ["large-2"]]),
        ]
    );
    assert_eq!(each(&report["pins"], "node"), ["large-2"]);
    assert_eq!(report["pins"][0]["pinnedBy"][0]["reason"], "disruption-budget");
    let headline = "The cluster costs 3.20 an hour, or 2336.00 a month, and 91% of that is idle";
    assert!(text("cost --from -", file(&cluster())).starts_with(headline));
}

#[test]
fn a_group_without_a_price_is_named_and_never_counted_as_free() {
    let mut cluster = cluster();
    cluster.group("large").options.hourly_price = None;
    let report = json("cost --from -", file(&cluster));
    assert_eq!(report["unpricedGroups"], json!(["large"]));
    assert_eq!(
        (&report["groups"][0]["cost"], &report["namespaces"][0]["cost"]),
        (&json!(null), &json!(null))
    );
    assert_eq!(
        (&report["total"], &report["idleShare"], &report["savings"]),
        (&json!(null), &json!(0.906), &json!([]))
    );
}

#[test]
fn a_maximum_and_a_minimum_that_cost_money_are_named() {
    let mut cluster = cluster();
    cluster.group("small").max = 0;
    cluster.add_group("spare", 1, "cpu=1,memory=1Gi").min = 1;
    cluster.price("spare", "0.5");
    let report = json("cost --from -", file(&cluster));
    let remedies = each(&report["savings"], "remedy");
    assert_eq!(
        remedies,
        [
            "raise the maximum of small, and set --replace-nodes=cheaper",
            "lower the minimum of spare"
        ]
    );
    let status = json("status --from - --replace-nodes=cheaper", file(&cluster));
    assert_eq!(each(&status["attention"], "reason"), ["at-maximum", "switched-off"]);
}

#[test]
fn the_report_status_and_explain_show_a_move_and_why_there_is_none() {
    let (snapshot, on) = (file(&cluster()), "--from - --replace-nodes=cheaper");
    let report = json(on, &snapshot);
    let node = &report["nodes"][0];
    assert_eq!(
        json!([node["ageSeconds"], node["hourlyPrice"], node["utilization"]]),
        json!([86400, 1.6, 0.125])
    );
    assert_eq!(report["moves"][0]["nodes"], json!(["large-1"]));
    assert_eq!(json(&format!("status {on}"), &snapshot)["moves"], report["moves"]);
    assert!(
        text(&format!("status {on}"), &snapshot)
            .contains("large-1 -> 1 node of small  -1.50 an hour")
    );
    assert_eq!(
        json(&format!("explain node/large-1 {on}"), &snapshot)["node"]["move"],
        report["moves"][0]
    );
    let pinned = json(&format!("explain node/large-2 {on}"), &snapshot);
    assert_eq!(pinned["node"]["notReplaced"]["reason"], "disruption-budget");
}

#[test]
fn a_pod_pays_for_the_gpus_that_it_has_claimed() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_gpu_group("gpu", 1, gpus(2, "A100", "80Gi"));
    cluster.price("gpu", "10");
    let mut shape = cluster.claiming("train", gpu_request(json!({})));
    shape.requests = Resources::default();
    cluster.running_on_device("gpu-1", (GPU_DRIVER, "gpu-0"), shape);
    assert_eq!(json("cost --from -", file(&cluster))["namespaces"][0]["cost"]["hourly"], 3.5);
}
