//! `simulate --from`.

use std::sync::Arc;

use autoscale::input::add_settings;
use autoscale::model::*;
use autoscale::offline::recording::Recording;
use autoscale::settings::{Layers, Source};
use serde_json::{Value, json};

use crate::support::builder::*;
use crate::support::commands::{DUMP, MANIFEST, SNAPSHOT, each, json, run, text};

/// The file that `snapshot` would write under these settings.
fn saved(cluster: &SnapshotBuilder, settings: &str) -> String {
    let mut layers = Layers::default();
    add_settings(&mut layers, settings, &Source::ConfigMap("kube-system/autoscale".into()))
        .unwrap();
    json!(Recording::new(cluster.0.clone(), Installation::default(), None, "kube-system", &layers))
        .to_string()
}

fn play(cluster: &SnapshotBuilder, settings: &str, flags: &str) -> Value {
    let result = json(&format!("simulate --from - {flags}"), saved(cluster, settings));
    for run in [&result["baseline"], &result["changed"]] {
        assert_eq!((&run["atRest"], &run["errors"]), (&json!(true), &json!([])), "{run:#}");
    }
    result
}

/// A field of both runs.
fn both(result: &Value, field: &str) -> Value {
    json!([result["baseline"][field], result["changed"][field]])
}

fn file(text: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

/// Four nodes of 4 CPUs at 0.25 an hour, each with one such pod.
fn spread_thin(shape: PodShape) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("a", 4, SMALL);
    cluster.price("a", "0.25");
    for number in 1..=4 {
        cluster.running(&format!("a-{number}"), shape.clone());
    }
    cluster
}

const OFF: &str = "scale-down-enabled: false";
const ON: &str = "--scale-down-enabled";

#[test]
fn a_flag_is_compared_with_the_snapshots_own_settings() {
    for method in [RemovalMethod::MarkAndLower, RemovalMethod::DeleteById] {
        let mut cluster = spread_thin(pod("web", "cpu=1500m"));
        cluster.group("a").removal_method = method;
        let flags = "--scale-down-utilization-threshold=0.5 --expander=least-waste";
        let result = play(&cluster, "scale-down-utilization-threshold: 0.2", flags);
        assert_eq!(
            result["changes"]["settings"],
            json!({"scale-down-utilization-threshold": "0.5"})
        );
        assert_eq!(both(&result, "hourlyCost"), json!([1.0, 0.5]));
        let difference = json!({"nodes": -2, "groups": {"a": -2}, "hourlyCost": -0.5, "evictions": 2, "outages": 0, "pendingPods": 0});
        assert_eq!(result["difference"], difference);
    }
}

#[test]
fn budgets_and_scheduling_rules_hold() {
    let nodes = |cluster: &SnapshotBuilder| play(cluster, OFF, ON)["changed"]["nodes"].take();
    let mut cluster = spread_thin(pod("web", "cpu=500m"));
    cluster.budget("web", 1);
    assert_eq!(nodes(&cluster), 1, "the budget is renewed as each successor starts");
    cluster.0.workloads.budgets[0].disruptions_allowed = 0;
    assert_eq!(nodes(&cluster), 4);

    let mut shape = pod("web", "cpu=500m");
    Arc::make_mut(&mut shape.rules).host_ports.push(HostPort {
        port: 80,
        protocol: "TCP".into(),
        address: None,
    });
    assert_eq!(nodes(&spread_thin(shape)), 4);
}

#[test]
fn a_stateful_set_keeps_its_pods_and_each_stays_in_the_zone_of_its_volume() {
    let owner = Some(Owner { kind: "StatefulSet".into(), name: "db".into() });
    let mut cluster = spread_thin(PodShape { owner, ..pod("db", "cpu=1500m") });
    let place = |cluster: &mut SnapshotBuilder, zones: [&str; 4]| {
        for (p, zone) in zones.into_iter().enumerate() {
            cluster.0.nodes[p].labels.insert(ZONE_LABEL.into(), zone.into());
            let (name, workloads) = (format!("data-{p}"), &mut cluster.0.workloads);
            let volume =
                Volume { labels: [(ZONE_LABEL.into(), zone.into())].into(), ..Volume::default() };
            let claim = Pvc { binding: Binding::Bound(name.clone()), ..Pvc::default() };
            workloads.storage.volumes.insert(name.clone(), volume);
            workloads
                .storage
                .claims
                .entry("default".into())
                .or_default()
                .insert(name.clone(), claim);
            workloads.pods[p].claims = vec![name];
        }
        play(cluster, OFF, ON)["changed"].take()
    };
    assert_eq!(place(&mut cluster, ["x", "x", "y", "y"])["nodes"], 2);
    let run = place(&mut cluster, ["x", "x", "x", "y"]);
    assert_eq!((&run["nodes"], &run["pendingPods"]), (&json!(3), &json!([])));
}

#[test]
fn a_group_grows_from_zero_with_room_for_its_daemon_sets_and_within_its_quota() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("a", 0, SMALL);
    let shape = daemon("logs", "cpu=1").into();
    cluster.0.workloads.daemon_sets.push(Pod { name: "logs".into(), shape, ..Pod::default() });
    cluster.pending(6, pod("web", "cpu=2"));
    assert_eq!(play(&cluster, "", "")["baseline"]["nodes"], 6);

    let quota = Quota { description: "cores".into(), left: 17, costs: [("a".into(), 4)].into() };
    cluster.0.inventory.quotas.push(quota);
    let run = json("simulate --from -", saved(&cluster, ""))["baseline"].take();
    assert_eq!(
        (&run["nodes"], run["pendingPods"][0]["pods"].as_array().unwrap().len()),
        (&json!(4), 2)
    );
}

#[test]
fn expendable_pods_give_way() {
    let mut cluster = spread_thin(PodShape { priority: -100, ..pod("filler", "cpu=4") });
    cluster.pending(4, pod("web", "cpu=3"));
    let run = play(&cluster, OFF, "")["baseline"].take();
    assert_eq!(
        (&run["nodes"], each(&run["pendingPods"], "reason")),
        (&json!(4), vec![&json!("expendable")])
    );
}

#[test]
fn an_added_group_takes_the_pods_when_it_is_cheaper() {
    let mut cluster = spread_thin(pod("web", "cpu=3"));
    cluster.group("a").max = 4;
    let group =
        file("{name: big, max: 5, node: {cpu: 16, memory: 64Gi}, options: {hourly-price: 0.4}}");
    let result = play(
        &cluster,
        "replace-nodes: cheaper\nreplace-budget: 4",
        &format!("--add-group {}", group.path().display()),
    );
    assert_eq!(result["difference"]["groups"], json!({"a": -4, "big": 1}));
    assert_eq!(
        (both(&result, "hourlyCost"), both(&result, "evictions")),
        (json!([1.0, 0.4]), json!([0, 4]))
    );
}

#[test]
fn an_unknown_price_is_never_zero() {
    let mut cluster = spread_thin(pod("web", "cpu=1500m"));
    cluster.add_group("b", 1, SMALL).min = 1;
    cluster.fill("b");
    cluster.add_group("idle", 0, SMALL);
    let result = play(&cluster, OFF, ON);
    assert_eq!(
        (both(&result, "hourlyCost"), both(&result, "unpricedGroups")),
        (json!([null, null]), json!([["b"], ["b"]]))
    );
    assert_eq!(result["difference"]["hourlyCost"], -0.5, "b is the same in both");

    cluster.group("a").options.hourly_price = None;
    assert_eq!(play(&cluster, OFF, ON)["difference"]["hourlyCost"], Value::Null);
    assert!(
        text(&format!("simulate --from - {ON}"), saved(&cluster, OFF))
            .contains("-2 nodes, an unknown cost")
    );

    let prices = file("groups: [{match: ., hourly-price: 1}]");
    let result = play(&cluster, OFF, &format!("{ON} --config {}", prices.path().display()));
    assert_eq!(both(&result, "hourlyCost"), json!([5.0, 3.0]));
}

#[test]
fn another_date_meets_other_schedules() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("a", 3, SMALL);
    let settings = "groups: [{match: a, schedules: [{days: Mon-Fri, from: '08:00', to: '18:00', timezone: UTC, min: 3}]}]";
    assert_eq!(
        both(&play(&cluster, settings, "--at 2026-01-10T12:00:00Z"), "nodes"),
        json!([3, 0])
    );
}

#[test]
fn stored_timers_run_on_and_machines_on_their_way_arrive() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("a", 1, SMALL);
    assert_eq!(play(&cluster, "", "")["baseline"]["minutes"], 10);
    let state = NodeState { unneeded_since: Some(cluster.ago(7)), ..NodeState::default() };
    cluster.node("a-1").state = Stored::Valid(state);
    assert_eq!(play(&cluster, "", "")["baseline"]["minutes"], 3);

    cluster.group("a").target_size = 3;
    cluster.add_machine("a", "booting");
    cluster.pending(3, pod("web", "cpu=3"));
    let result = play(&cluster, "", "--at 2026-02-01T00:00:00Z");
    assert_eq!(
        (both(&result, "nodes"), both(&result, "pendingPods")),
        (json!([3, 3]), json!([[], []]))
    );
}

#[test]
fn surge_spares_the_only_replicas_their_outage() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("a", 2, SMALL);
    cluster.only_replica("a-1", pod("one", "cpu=1"));
    cluster.only_replica("a-2", pod("two", "cpu=1"));
    let result = play(&cluster, "", "--drain-surge");
    assert_eq!((both(&result, "nodes"), both(&result, "outages")), (json!([1, 1]), json!([1, 0])));
}

#[test]
fn devices_are_published_on_new_nodes_and_given_out_once() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_gpu_group("gpu", 3, gpus(2, "a100", "40Gi"));
    let shape = cluster.claiming("train", gpu_request(json!({})));
    for node in ["gpu-1", "gpu-2", "gpu-3"] {
        cluster.running_on_device(node, (GPU_DRIVER, "gpu-0"), shape.clone());
    }
    let result = play(&cluster, OFF, ON);
    assert_eq!(
        (both(&result, "nodes"), both(&result, "pendingPods")),
        (json!([3, 2]), json!([[], []]))
    );

    cluster.pending(8, shape);
    let run = play(&cluster, "", "")["baseline"].take();
    assert_eq!((&run["nodes"], &run["pendingPods"]), (&json!(6), &json!([])));
}

#[test]
fn requests_and_buffers_get_their_nodes() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("a", 0, SMALL);
    let pod = Pod { shape: pod("web", "cpu=3").into(), ..Pod::default() };
    let (object, source) =
        (cluster.object("spare"), BufferSource { pod: pod.clone(), ..Default::default() });
    let capacity = &mut cluster.0.workloads.capacity;
    capacity.buffers.push(CapacityBuffer {
        object: object.clone(),
        strategy: ACTIVE_CAPACITY.into(),
        replicas: Some(2),
        source: Some(source),
        ..Default::default()
    });
    let pod_sets = vec![PodSet { count: 3, template: "web".into(), pod: Some(pod) }];
    capacity.requests.push(ProvisioningRequest {
        object,
        class: ATOMIC_CLASS.into(),
        pod_sets,
        ..Default::default()
    });

    let buffers = "--capacity-buffer-controller-enabled --capacity-buffer-pod-injection-enabled";
    assert_eq!(both(&play(&cluster, "", buffers), "nodes"), json!([0, 2]));
    let result = play(&cluster, "", "--enable-provisioning-requests");
    assert_eq!(both(&result, "nodes"), json!([0, 3]));
    assert!(result["changes"]["notes"][0].to_string().contains("decides what is read"));
}

#[test]
fn added_workloads_run_and_those_that_fit_nowhere_are_listed() {
    let words = format!("simulate --from {DUMP} --with {MANIFEST}");
    let result = json(&words, "");
    let pending = |run: &str| {
        each(&result[run]["pendingPods"], "pods")
            .iter()
            .map(ToString::to_string)
            .collect::<String>()
    };
    assert_eq!(pending("baseline"), "");
    assert!(pending("changed").contains("shop/import+2") && !pending("changed").contains("search"));
    assert_eq!(result["difference"]["pendingPods"], 2);
    assert!(result["difference"]["nodes"].as_i64() > Some(0));
    assert_eq!(run(&format!("{words} --detailed-exit-code"), "").code, Some(4));
}

#[test]
fn it_says_so_when_the_time_runs_out() {
    let snapshot = saved(&spread_thin(pod("web", "cpu=1")), "");
    let words = "simulate --from - --scale-down-unneeded-time=2h --duration 30m";
    let result = json(words, &snapshot);
    assert_eq!(
        (both(&result, "atRest"), &result["changed"]["minutes"]),
        (json!([true, false]), &json!(30))
    );
    assert_eq!(result["changed"]["unfinished"][0]["reason"], "unneeded");
    assert!(text(words, &snapshot).starts_with("Not at rest"));
    assert_eq!(run(&format!("{words} --detailed-exit-code"), &snapshot).code, Some(4));
}

#[test]
fn snapshots_of_version_1_come_to_rest() {
    for path in [SNAPSHOT, "tests/fixtures/formats/snapshot-v1-devices.json"] {
        let result = json(&format!("simulate --from {path}"), "");
        assert_eq!(
            (&result["baseline"]["atRest"], &result["baseline"]),
            (&json!(true), &result["changed"])
        );
        let reasons = each(&result["baseline"]["pendingPods"], "reason");
        assert!(reasons.iter().all(|reason| *reason == "no-group-fits"), "{path}: {reasons:?}");
    }
}

#[test]
fn mistakes_are_named() {
    let group = "{name: MachineSet/fleet/web, max: 1, node: {cpu: 1, memory: 1Gi}}";
    for (flags, stdin, cause) in [
        ("--at 2020-01-01T00:00:00Z", "", "before the snapshot"),
        ("--at tomorrow", "", "is not a time like"),
        ("--duration 0s", "", "must be from 1m"),
        ("--watch 5s", "", "remove it"),
        ("day.yaml", "", "not both"),
        ("--add-group -", group, "already a group"),
        ("--add-group -", "{name: a, max: 1, node: {cpu: 1}}", "needs both cpu and memory"),
        ("--add-group -", "{name: a, maks: 1}", "did you mean max?"),
    ] {
        let message = run(&format!("simulate --from {SNAPSHOT} {flags}"), stdin).refusal();
        assert!(message.contains(cause), "{flags}: {message}");
    }
    assert!(run("simulate --duration 1h", "").refusal().contains("add --from"));
}
