//! Metrics, Events and the status ConfigMap.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::capi::group;
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::control_plane::ADMIN_TOKEN;
use crate::support::http::{Answer, Request, Response, Server};
use crate::support::kube::CONFIG_MAPS;

const LAST_SUCCESS: &str = "autoscale_last_success_timestamp_seconds";

fn sample(page: &str, series: &str) -> Option<f64> {
    page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

fn break_group(cluster: &TestCluster) {
    cluster.capi.add(group("broken", 0));
    cluster.capi.patch("broken", json!({ "spec": { "replicas": null } }));
}

#[test]
fn the_text_file_has_upstreams_names_and_counters_that_outlive_the_pass() {
    let cluster = TestCluster::with_work_to_do(2);
    break_group(&cluster);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("autoscale.prom");
    let flags = format!("{AT_ONCE} --metrics-file={}", path.display());
    cluster.run(&format!("{flags} --dry-run")).exits(0);
    assert!(!path.exists());

    cluster.run(&flags).exits(0);
    cluster.capi.reconcile();
    cluster.scale("shop", 3);
    cluster.await_pods(2, 1);
    let time: jiff::Timestamp =
        cluster.run(&flags).exits(0).report["time"].as_str().unwrap().parse().unwrap();
    let page = std::fs::read_to_string(&path).unwrap();
    for (series, value) in [
        (LAST_SUCCESS, time.as_second() as f64),
        ("cluster_autoscaler_scaled_up_nodes_total", 3.0),
        (r#"cluster_autoscaler_scaled_down_nodes_total{reason="empty"}"#, 1.0),
        (r#"cluster_autoscaler_nodes_count{state="ready"}"#, 2.0),
        (r#"cluster_autoscaler_unschedulable_pods_count{type="unschedulable"}"#, 1.0),
        ("cluster_autoscaler_cluster_cpu_current_cores", 8.0),
        (
            r#"cluster_autoscaler_node_group_max_count{node_group="MachineDeployment/default/grows"}"#,
            10.0,
        ),
        (r#"autoscale_group_failing{node_group="MachineDeployment/default/broken"}"#, 1.0),
        (r#"autoscale_group_failing{node_group="MachineDeployment/default/grows"}"#, 0.0),
    ] {
        assert_eq!(sample(&page, series), Some(value), "{series} in {page}");
    }
    let rules = std::fs::read_to_string("jobs/examples/alerts.yaml").unwrap();
    for name in regex::Regex::new(r"autoscale_\w+").unwrap().find_iter(&rules) {
        assert!(
            page.contains(&format!("# TYPE {} ", name.as_str())),
            "the alerts use {}",
            name.as_str()
        );
    }

    cluster.proxy.advance(1);
    cluster.proxy.refuse("GET", "/nodes", 403);
    cluster.run(&flags).exits(1);
    let page = std::fs::read_to_string(&path).unwrap();
    assert_eq!(sample(&page, "autoscale_last_pass_succeeded"), Some(0.0));
    assert_eq!(sample(&page, LAST_SUCCESS), Some(time.as_second() as f64));
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_good_pass_replaces_what_the_pushgateway_has_and_a_failed_one_keeps_the_last_success() {
    let cluster = TestCluster::with_work_to_do(2);
    let pushes = Arc::<Mutex<Vec<Request>>>::default();
    let seen = pushes.clone();
    let gateway = Server::start(
        |stream| stream,
        move |request| {
            seen.lock().unwrap().push(request);
            Answer::Respond(Response::json(200, &json!({})))
        },
    );
    let flag = format!("--pushgateway-url=http://me:pw@{}/", gateway.address);
    cluster.run(&flag).cleanly();
    cluster.proxy.refuse("GET", "/nodes", 403);
    cluster.run(&flag).exits(1);

    let pushes = pushes.lock().unwrap();
    let told = pushes.iter().map(|push| {
        let has_success = sample(&String::from_utf8_lossy(&push.body), LAST_SUCCESS).is_some();
        (push.method.as_str(), push.path.as_str(), has_success)
    });
    assert_eq!(
        told.collect::<Vec<_>>(),
        [("PUT", "/metrics/job/autoscale", true), ("POST", "/metrics/job/autoscale", false)]
    );
    assert_eq!(pushes[0].header("authorization"), Some("Basic bWU6cHc="));
}

#[test]
fn metrics_that_cannot_be_delivered_are_an_error_of_a_pass_that_still_ran() {
    let cluster = TestCluster::with_work_to_do(2);
    let gateway = Server::start(|stream| stream, |_| Answer::Disconnect);
    let folder = tempfile::tempdir().unwrap();
    let flags = format!(
        "--pushgateway-url=http://me:hush@{} --metrics-file={}",
        gateway.address,
        folder.path().display()
    );
    let run = cluster.run(&flags).exits(0);
    assert_eq!(
        (run.errors(), cluster.capi.size("grows")),
        (vec!["action-failed cluster".to_owned(); 2], 2)
    );
    assert!(!run.stdout.contains("hush") && !run.stderr.contains("hush"), "{}", run.stdout);
}

#[test]
fn a_lasting_condition_is_announced_once_in_half_an_hour() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 0));
    break_group(&cluster);
    cluster.deploy("huge", 2, "64", json!({}));
    cluster.await_pods(0, 2);
    let announced =
        || ["NodeGroupUnreadable", "NotTriggerScaleUp"].map(|reason| cluster.events(reason).len());

    for _ in 0..3 {
        cluster.run("").exits(0);
        assert_eq!(announced(), [1, 2]);
        cluster.proxy.advance(11);
    }
    cluster.run("").exits(0);
    assert_eq!(announced(), [2, 4]);
    cluster.run("--record-duplicated-events").exits(0);
    assert_eq!(announced(), [3, 6]);
}

#[test]
fn the_status_config_map_has_upstreams_layout_and_keeps_its_transition_times() {
    let cluster = TestCluster::with_work_to_do(2);
    let status = || -> Option<Value> {
        let map = cluster.kube.get(CONFIG_MAPS, "cluster-autoscaler-status")?;
        assert!(
            map["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/last-updated"]
                .is_string()
        );
        Some(serde_saphyr::from_str(map["data"]["status"].as_str().unwrap()).unwrap())
    };
    cluster.run("--write-status-configmap=false").cleanly();
    assert_eq!(status(), None);
    assert_eq!(
        ["ScaledUpGroup", "TriggeredScaleUp"].map(|reason| cluster.events(reason).len()),
        [0, 2]
    );
    // The shipped rules allow only the usual name.
    let admin = cluster.plane.kubeconfig("admin", &cluster.plane.url, ADMIN_TOKEN);
    cluster
        .run(&format!(
            "--status-config-map-name=autoscale-status-of-mine --kubeconfig={}",
            admin.display()
        ))
        .cleanly();
    assert_eq!(status(), None);
    assert!(
        cluster.kube.get(CONFIG_MAPS, "autoscale-status-of-mine").unwrap()["data"]["status"]
            .is_string()
    );

    cluster.run("").cleanly();
    let first = status().unwrap();
    let (grows, shrinks) = (&first["nodeGroups"][0], &first["nodeGroups"][1]);
    assert_eq!(
        (&first["autoscalerStatus"], &grows["name"]),
        (&json!("Running"), &json!("MachineDeployment/default/grows"))
    );
    assert_eq!(
        (&grows["scaleUp"]["status"], &grows["health"]["cloudProviderTarget"]),
        (&json!("InProgress"), &json!(2))
    );
    assert_eq!(
        (&shrinks["scaleDown"]["status"], &shrinks["scaleDown"]["candidates"]),
        (&json!("CandidatesPresent"), &json!(1))
    );

    cluster.capi.reconcile();
    cluster.await_pods(2, 0);
    cluster.proxy.advance(2);
    let now = cluster.run("").cleanly().report["time"].take();
    let (latest, earlier) = (&status().unwrap()["clusterWide"], &first["clusterWide"]);
    assert_eq!(latest["health"]["nodeCounts"]["registered"]["ready"], 3);
    assert_eq!(latest["health"]["lastTransitionTime"], earlier["health"]["lastTransitionTime"]);
    assert_eq!(
        (&latest["scaleUp"]["status"], &latest["scaleUp"]["lastTransitionTime"]),
        (&json!("NoActivity"), &now)
    );
}

#[test]
fn a_pass_with_bad_settings_reports_that_it_failed() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 0));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("autoscale.prom");
    let flags = format!("--metrics-file={}", path.display());
    let metric = |name| sample(&std::fs::read_to_string(&path).unwrap(), name);
    let missing = folder.path().join("missing").display().to_string();
    let cases = [
        ("max-nodes-total: many", String::new()),
        ("", "--max-nodes-total=many".into()),
        ("", format!("--config={missing}")),
        ("", format!("--kubeconfig={missing}")),
        ("", "--pushgateway-url=nowhere".into()),
    ];
    for (stored, flag) in cases {
        cluster.run(&flags).cleanly();
        cluster.store_settings(stored);
        cluster.run(&format!("{flags} {flag} --dry-run")).exits(2);
        assert_eq!(metric("autoscale_last_pass_succeeded"), Some(1.0));
        cluster.run(&format!("{flags} {flag}")).exits(2);
        assert_eq!(metric("autoscale_last_pass_succeeded"), Some(0.0), "{stored}{flag}");
        assert!(metric(LAST_SUCCESS).is_some());
        cluster.store_settings("");
    }
}

#[test]
fn an_event_that_could_not_be_sent_is_sent_again_and_kubectl_describe_finds_it() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 0));
    break_group(&cluster);
    cluster.proxy.refuse("POST", "/events", 403);
    cluster.run("").exits(0);
    cluster.proxy.stop_intercepting();
    cluster.kube.delete(CONFIG_MAPS, "cluster-autoscaler-status");
    cluster.run("").exits(0);

    let uid =
        cluster.kube.get(CONFIG_MAPS, "cluster-autoscaler-status").unwrap()["metadata"]["uid"]
            .take();
    let events = cluster.kube.list(&format!(
        "/api/v1/events?fieldSelector=involvedObject.uid={}",
        uid.as_str().unwrap()
    ));
    assert_eq!(
        events.iter().map(|event| &event["reason"]).collect::<Vec<_>>(),
        ["NodeGroupUnreadable"]
    );
}
