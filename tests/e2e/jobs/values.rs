//! What the chart makes of its values, by real Helm and with no cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use autoscale::input::add_settings;
use autoscale::settings::{Flag, Layers, Source};
use serde_json::{Value, json};

use super::installation::rendered;
use crate::support::control_plane::program;

fn values_file(values: &Value) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, values.to_string()).unwrap();
    file
}

fn chart(values: &Value) -> BTreeMap<String, Value> {
    let file = values_file(values);
    let path = file.path().to_str().unwrap();
    rendered("helm", &["template", "jobs/chart", "-n", "kube-system", "-f", path])
}

/// Empty if Helm accepts them.
fn refusal(values: &Value) -> String {
    let file = values_file(values);
    let mut helm = Command::new(program("helm"));
    let output = helm.args(["template", "jobs/chart", "-f"]).arg(file.path()).output().unwrap();
    String::from_utf8(output.stderr).unwrap()
}

fn binary_accepts(settings: &Value) -> bool {
    let source = Source::ConfigMap("kube-system/autoscale".into());
    add_settings(&mut Layers::default(), &settings.to_string(), &source).is_ok()
}

#[test]
fn helm_and_the_binary_agree_on_every_flag() {
    let samples = json!([
        true, false, "true", "F", 0, 1, 7, -3, 0.5, 1.5, 100_000_000, "7", "0.5", "", "maybe so",
        "1h30m", "-5s", "10 minutes", "10%", "150%", "2:8", "a100:2:8", "azure", "json", "none",
        "price, random", "prize", ["priority", "price"], ["cheaper"], [7], ["a", "b"], {"a": 1},
    ]);
    let mut disagreements = Vec::new();
    for sample in samples.as_array().unwrap() {
        // Helm names every key that it refuses, so one run tries all flags.
        let settings: BTreeMap<&str, &Value> = Flag::all().map(|it| (it.name, sample)).collect();
        let refusal = refusal(&json!({ "settings": settings }));
        for name in settings.keys() {
            let is_refused =
                ["'", "/"].iter().any(|end| refusal.contains(&format!("/settings/{name}{end}")));
            if is_refused == binary_accepts(&json!({ *name: sample })) {
                disagreements.push(format!("{name}: {sample} (Helm refuses: {is_refused})"));
            }
        }
    }
    assert_eq!(disagreements, [""; 0]);
}

#[test]
fn other_spellings_pass_and_reach_the_binary() {
    let schedule = json!({ "days": ["Mon-Fri", "sunday"], "from": "7:30", "to": "24:00", "min": 2, "drain": false });
    let settings = json!({
        "scale_down_enabled": "False", "--max-nodes-total": "12", "planning-budget": 200_000_000,
        "expander": ["priority", "price"], "kubeconfig": null, "regional": false,
        "groups": [
            { "match": "web", "hourly-price": "0.19", "headroom": { "percent": "15%" }, "schedules": [schedule] },
            { "match": 7, "headroom": { "pods": 1, "cpu": 0.5, "memory": "8Gi", "nvidia.com/gpu": 1 } },
            { "match": ".*", "replace-nodes": ["cheaper"], "scale-down-utilization-threshold": 0 },
        ],
    });
    let objects = chart(&json!({ "settings": settings }));
    let text = objects[r#""ConfigMap"/autoscale"#]["data"]["config.yaml"].as_str().unwrap();
    let mut layers = Layers::default();
    add_settings(&mut layers, text, &Source::ConfigMap("kube-system/autoscale".into())).unwrap();
    let read = layers.settings().unwrap();
    assert_eq!(
        (read.scale_down_enabled, read.max_nodes_total, read.planning_budget, read.groups.len()),
        (false, 12, 200_000_000, 3)
    );
}

#[test]
fn a_mistake_in_the_settings_is_refused_by_name() {
    let in_group = |key: &str, value: Value| json!({ "groups": [{ "match": "web", key: value }] });
    for (settings, named) in [
        (json!({ "scale-down-enabeld": false }), "scale-down-enabeld"),
        (json!({ "groups": [{ "hourly-price": 1 }] }), "match"),
        (in_group("hourly-prize", json!(1)), "hourly-prize"),
        (in_group("hourly-price", json!("$1")), "hourly-price"),
        (in_group("scale-down-unneeded-time", json!(10)), "scale-down-unneeded-time"),
        (in_group("ignore-daemonsets-utilization", json!("true")), "ignore-daemonsets"),
        (in_group("replace-nodes", json!(["cheeper"])), "replace-nodes"),
        (in_group("headroom", json!({ "node": 1 })), "node"),
        (in_group("schedules", json!([{ "min": 1, "form": "07:00" }])), "form"),
        (in_group("schedules", json!([{ "min": 1, "days": "weekdays" }])), "days"),
    ] {
        let refusal = refusal(&json!({ "settings": settings }));
        assert!(refusal.contains(named) && !binary_accepts(&settings), "{settings}: {refusal}");
    }
}

#[test]
fn a_features_rights_exist_only_with_its_setting_and_equal_its_components() {
    let objects = |settings| chart(&json!({ "settings": settings }));
    let plain = objects(json!({}));
    for (setting, components) in [
        ("drain-surge", &["surge"][..]),
        ("enable-provisioning-requests", &["provisioning-requests"]),
        ("capacity-buffer-pod-injection-enabled", &["capacity-buffers"]),
        ("capacity-buffer-controller-enabled", &["capacity-buffers", "capacity-buffer-status"]),
    ] {
        let component = |name| rendered("kubectl", &["kustomize", &format!("jobs/{name}")]);
        let wanted: BTreeMap<String, Value> = components.iter().flat_map(component).collect();
        for on in [json!({ setting: true }), json!({ setting.replace('-', "_"): "T" })] {
            let mut added = objects(on);
            added.retain(|key, _| !plain.contains_key(key));
            assert_eq!(added, wanted, "{setting}");
        }
        assert!(objects(json!({ setting: "false" })).keys().eq(plain.keys()), "{setting}");
    }
}

#[test]
fn the_values_of_cluster_autoscalers_chart_reach_the_objects() {
    let digest = format!("sha256:{}", "0".repeat(64));
    let marks = json!({ "team": "platform" });
    let values = json!({
        "image": { "digest": digest }, "podAnnotations": marks, "serviceAccount": { "annotations": marks },
        "podLabels": { "team": "platform", "app.kubernetes.io/name": "other" },
        "affinity": { "nodeAffinity": {} }, "priorityClassName": "", "dnsPolicy": "ClusterFirst",
        "activeDeadlineSeconds": 300, "expanderPriorities": { "10": [".*"] },
    });
    let objects = chart(&values);
    let job = &objects[r#""CronJob"/autoscale"#]["spec"]["jobTemplate"]["spec"];
    let (metadata, pod) = (&job["template"]["metadata"], &job["template"]["spec"]);
    let labels = json!({ "team": "platform", "app.kubernetes.io/name": "autoscale" });
    assert_eq!(*metadata, json!({ "labels": labels, "annotations": marks }));
    assert_eq!(objects[r#""ServiceAccount"/autoscale"#]["metadata"]["annotations"], marks);
    assert_eq!(job["activeDeadlineSeconds"], 300);
    assert_eq!(pod["containers"][0]["image"], format!("autoscale:0.1.0@{digest}"));
    assert_eq!(
        [&pod["affinity"], &pod["dnsPolicy"], &pod["priorityClassName"]],
        [&values["affinity"], &values["dnsPolicy"], &Value::Null]
    );
    let priorities = &objects[r#""ConfigMap"/cluster-autoscaler-priority-expander"#];
    assert_eq!(priorities["data"]["priorities"], "10: [\".*\"]\n");
}

#[test]
fn releases_for_different_clusters_share_no_name_with_each_other_or_a_plain_one() {
    let long = "a".repeat(60);
    let mut seen = BTreeSet::new();
    for name in ["", "prod", "unstick", "prod-unstick", &format!("{long}-1"), &format!("{long}-2")]
    {
        let values = json!({ "workloadCluster": { "name": name }, "unstick": { "enabled": true }, "watch": true });
        for (key, object) in chart(&values) {
            assert!(object["kind"] != "CronJob" || crate::support::name(&object).len() <= 52);
            assert!(seen.insert(key.clone()), "{key}");
        }
    }
}

#[test]
fn a_release_for_a_workload_cluster_discovers_only_that_clusters_groups() {
    let with_filter = |filter: &str| json!({ "workloadCluster": { "name": "prod", "namespace": "fleet" }, "settings": { "node_group_auto_discovery": filter } });
    let objects = chart(&with_filter("clusterapi:tier=web,clusterName=prod"));
    let text = objects[r#""ConfigMap"/fleet-prod-autoscale"#]["data"]["config.yaml"].as_str();
    assert_eq!(
        serde_saphyr::from_str::<Value>(text.unwrap()).unwrap()["node-group-auto-discovery"],
        json!(["clusterapi:namespace=fleet,clusterName=prod,tier=web"])
    );
    assert!(refusal(&with_filter("clusterapi:clusterName=test")).contains("names fleet/prod"));
    let nameless = json!({ "workloadCluster": { "kubeconfigSecret": "prod-kubeconfig" } });
    assert!(refusal(&nameless).contains("set workloadCluster.name"));
}
