//! What is particular to Cluster API: discovery, annotations, pauses, rollouts and other owners.

use serde_json::{Value, json};

use crate::support::capi::manager::skips_under_real_controllers;
use crate::support::capi::{DELETE_MACHINE, Group, Kind, group};
use crate::support::cluster::{AT_ONCE, TestCluster, only_in};
use crate::support::items;
use crate::support::run::Run;

const CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io";

fn group_names(run: &Run) -> Vec<&str> {
    items(&run.report["groups"]).iter().map(|group| group["name"].as_str().unwrap()).collect()
}

/// A Deployment of one pod with these requests, and the rest of its spec merged in.
fn deploy_needing(cluster: &TestCluster, name: &str, resources: Value, spec: Value) {
    let container =
        json!({ "name": "main", "image": "none", "resources": { "limits": resources } });
    let spec = crate::support::merged(json!({ "containers": [container] }), spec);
    cluster.deploy(name, 1, "", json!({ "spec": spec }));
}

#[test]
fn discovery_ands_the_parts_of_a_flag_and_ors_the_flags() {
    let cluster = TestCluster::new();
    for (name, kind, team) in [
        ("a", Kind::Deployment, "red"),
        ("b", Kind::Set, "blue"),
        ("c", Kind::PoolWithMachines, "green"),
    ] {
        cluster.capi.add(Group {
            kind,
            object: json!({ "metadata": { "labels": { "team": team } } }),
            ..group(name, 0)
        });
    }
    cluster.capi.add(Group { max: 0, ..group("off", 0) });
    let find = |filters: &[&str]| {
        let flags: String = filters
            .iter()
            .map(|filter| format!(" --node-group-auto-discovery=clusterapi:{filter}"))
            .collect();
        cluster.run(&format!("--dry-run{flags}"))
    };

    assert_eq!(
        group_names(&find(&[])),
        ["MachineDeployment/default/a", "MachinePool/default/c", "MachineSet/default/b"]
    );
    assert_eq!(
        group_names(&find(&["namespace=default,clusterName=test,team=red"])),
        ["MachineDeployment/default/a"]
    );
    assert_eq!(
        group_names(&find(&["team=green", "team=blue"])),
        ["MachinePool/default/c", "MachineSet/default/b"]
    );
    assert_eq!(find(&["clusterName=other,team=red"]).exits(1).errors(), ["no-groups cluster"]);
}

#[test]
fn the_groups_of_another_workload_cluster_are_left_alone() {
    let cluster = TestCluster::new();
    cluster.capi.add(Group { min: 1, ..group("ours", 1) });
    cluster
        .capi
        .add(Group { object: json!({ "spec": { "clusterName": "other" } }), ..group("theirs", 1) });
    cluster.kube.delete(crate::support::kube::NODES, "theirs-1");
    for _ in 0..3 {
        assert_eq!(cluster.run(AT_ONCE).exits(0).errors(), ["other-cluster theirs"]);
        cluster.proxy.advance(10);
    }
    assert_eq!(cluster.capi.size("theirs"), 1);
}

#[test]
fn a_group_at_zero_grows_on_what_its_annotations_and_template_say() {
    let cluster = TestCluster::new();
    for name in ["arm", "gpu", "plain", "roomy", "windows"] {
        cluster.capi.add(group(name, 0));
    }
    let describe = |name: &str, key: &str, value: &str| {
        cluster.capi.annotate(name, &format!("{CAPACITY}/{key}"), value)
    };
    cluster.capi.set_template_status("arm", json!({ "nodeInfo": { "architecture": "arm64" } }));
    cluster
        .capi
        .set_template_status("windows", json!({ "nodeInfo": { "operatingSystem": "windows" } }));
    describe("gpu", "gpu-count", "2");
    describe("gpu", "taints", "gpu=true:NoSchedule");
    describe("roomy", "ephemeral-disk", "200Gi");
    describe("roomy", "memory", "64Gi");
    deploy_needing(
        &cluster,
        "a",
        json!({}),
        json!({ "nodeSelector": { "kubernetes.io/arch": "arm64" } }),
    );
    deploy_needing(
        &cluster,
        "b",
        json!({}),
        json!({ "nodeSelector": { "kubernetes.io/os": "windows" } }),
    );
    deploy_needing(
        &cluster,
        "c",
        json!({ "nvidia.com/gpu": "2" }),
        json!({ "tolerations": [{ "key": "gpu", "operator": "Exists" }] }),
    );
    deploy_needing(
        &cluster,
        "d",
        json!({ "ephemeral-storage": "100Gi", "memory": "32Gi" }),
        json!({}),
    );
    deploy_needing(&cluster, "intolerant", json!({ "nvidia.com/gpu": "1" }), json!({}));
    cluster.await_pods(0, 5);

    let run = cluster.run("--dry-run").cleanly();
    assert_eq!(
        run.actions(),
        ["scale-up arm 0->1", "scale-up gpu 0->1", "scale-up roomy 0->1", "scale-up windows 0->1"]
    );
    let unserved = items(&run.report["pendingPods"]).last().unwrap();
    assert_eq!(
        (&unserved["reason"], &unserved["groups"][1]["reason"]),
        (&json!("no-group-fits"), &json!("taint"))
    );
}

#[test]
fn the_last_real_node_is_remembered_until_the_definition_changes() {
    let cluster = TestCluster::new();
    let node = json!({
        "metadata": { "labels": { "disk": "fast" } },
        "spec": { "taints": [{ "key": "old", "effect": "NoSchedule" }] },
        "status": { "allocatable": { "cpu": "3", "memory": "14Gi", "pods": "110" } },
    });
    cluster.capi.add(Group { node, ..group("web", 1) });
    cluster.run(AT_ONCE).cleanly();
    cluster.capi.reconcile();
    cluster.deploy("shop", 2, "2", json!({ "spec": { "nodeSelector": { "disk": "fast" } } }));
    cluster.await_pods(0, 2);
    assert_eq!(
        cluster.run("--dry-run").cleanly().actions(),
        ["scale-up web 0->2"],
        "3 CPUs each, the label, and no old taint"
    );

    cluster.capi.annotate("web", &format!("{CAPACITY}/cpu"), "8");
    assert_eq!(
        cluster.run("--dry-run").cleanly().actions(),
        [""; 0],
        "nothing says that new nodes have the label"
    );
}

#[test]
fn a_bad_capacity_annotation_is_named_and_buys_nothing() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 0));
    cluster.capi.annotate("web", &format!("{CAPACITY}/memory"), "16GB");
    cluster.deploy("shop", 1, "1", json!({}));
    cluster.await_pods(0, 1);

    let run = cluster.run("").exits(0);
    assert_eq!(run.actions(), [""; 0]);
    assert!(
        run.stdout
            .contains(&format!(r#"{CAPACITY}/memory: \"16GB\" is not a quantity; write it like"#))
    );
}

#[test]
fn a_groups_own_options_outrank_the_flags_and_a_bad_one_keeps_its_nodes() {
    let cluster = TestCluster::new();
    for name in ["eager", "mistyped", "usual"] {
        cluster.capi.add(group(name, 1));
    }
    cluster.capi.annotate(
        "eager",
        "cluster.x-k8s.io/autoscaling-options-scaledownunneededtime",
        "0s",
    );
    cluster.capi.annotate(
        "mistyped",
        "cluster.x-k8s.io/autoscaling-options-scaledownunneededtime",
        "1d",
    );

    let run = cluster.run("").exits(0);
    assert_eq!(
        run.actions(),
        ["mark-unneeded usual-1 done", "drain-node eager-1 done", "remove-nodes eager 1->0 done"]
    );
    assert_eq!(run.errors(), ["invalid-configuration mistyped"]);
}

#[test]
fn a_paused_group_or_cluster_gets_no_write() {
    let cluster = TestCluster::new();
    for name in ["a", "b", "c"] {
        cluster.capi.add(group(name, 1));
    }
    cluster.capi.annotate("a", "cluster.x-k8s.io/paused", "");
    cluster.capi.patch("b", json!({ "spec": { "paused": true } }));
    assert_eq!(
        cluster.run(&format!("{AT_ONCE} --dry-run")).cleanly().actions(),
        ["drain-node c-1", "remove-nodes c 1->0"]
    );

    cluster.kube.patch(
        &cluster.capi.collection("Cluster"),
        "test",
        json!({ "spec": { "paused": true } }),
    );
    cluster.deploy("big", 4, "3", only_in("a"));
    cluster.await_pods(1, 3);
    let run = cluster.run(AT_ONCE).cleanly();
    assert!(
        run.writes()
            .iter()
            .all(|request| !request.path.contains("x-k8s.io") && !request.path.contains("/nodes"))
    );
    assert_eq!(["a-1", "b-1", "c-1"].map(|node| run.node_reason(node)), ["paused"; 3]);
}

#[test]
fn a_rollout_stops_scale_down_but_not_scale_up() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 2));
    cluster.capi.start_rollout("web");
    let run = cluster.run(AT_ONCE).cleanly();
    assert_eq!((run.actions().len(), run.node_reason("web-1")), (0, "rollout"));

    cluster.deploy("shop", 4, "3", json!({}));
    cluster.await_pods(3, 1);
    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up web 2->3 done"]);

    cluster.scale("shop", 0);
    cluster.await_pods(0, 0);
    cluster.capi.finish_rollout("web");
    assert_eq!(cluster.node_names(), ["web-3", "web-4", "web-5"]);
    cluster.run(AT_ONCE).cleanly();
    assert_eq!(cluster.capi.size("web"), 0);
}

#[test]
fn a_pool_whose_size_is_managed_elsewhere_is_left_alone() {
    let cluster = TestCluster::new();
    let managed = json!({ "metadata": { "annotations": { "cluster.x-k8s.io/replicas-managed-by": "external-autoscaler" } } });
    cluster.capi.add(Group {
        kind: Kind::PoolWithoutMachines,
        object: managed,
        ..group("pool", 1)
    });

    let run = cluster.run(AT_ONCE).exits(0);
    assert_eq!((run.actions().len(), run.errors()), (0, vec!["other-owner pool".into()]));
}

#[test]
fn a_size_that_a_topology_owns_is_left_alone_and_the_field_is_named() {
    if skips_under_real_controllers(
        "they refuse a topology that has no ClusterClass and control plane provider",
    ) {
        return;
    }
    let cluster = TestCluster::new();
    let labelled = json!({ "metadata": { "labels": { "topology.cluster.x-k8s.io/deployment-name": "md-0" } } });
    cluster.capi.add(Group { object: labelled, ..group("web", 1) });
    let workers =
        json!({ "machineDeployments": [{ "class": "worker", "name": "md-0", "replicas": 1 }] });
    let topology =
        json!({ "classRef": { "name": "quick" }, "version": "v1.34.0", "workers": workers });
    cluster.kube.patch(
        &cluster.capi.collection("Cluster"),
        "test",
        json!({ "spec": { "topology": topology } }),
    );

    let run = cluster.run(AT_ONCE).exits(0);
    assert_eq!((run.actions().len(), run.errors()), (0, vec!["other-owner web".into()]));
    assert!(
        run.stdout.contains(
            "unset spec.topology.workers.machineDeployments[md-0].replicas on Cluster test"
        )
    );
}

#[test]
fn someone_elses_deletion_mark_is_neither_lifted_nor_acted_on() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 2));
    cluster.deploy_on("web-1", "busy", "3", json!({}));
    cluster.kube.annotate(
        &cluster.capi.collection("Machine"),
        &cluster.capi.machine("web-1"),
        DELETE_MACHINE,
        "yes",
    );

    assert_eq!(cluster.run(AT_ONCE).cleanly().node_reason("web-2"), "foreign-deletion-mark");
    assert_eq!(
        (cluster.capi.size("web"), cluster.capi.marked_machines()),
        (2, vec!["web-1".into()])
    );
}

#[test]
fn a_resize_by_someone_else_is_planned_on_rather_than_overwritten() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 0));
    cluster.deploy("shop", 2, "3", json!({}));
    cluster.await_pods(0, 2);
    let (kube, groups) = (cluster.kube.clone(), cluster.capi.collection("MachineDeployment"));
    cluster.proxy.before("PATCH", "/machinedeployments/web", move || {
        kube.patch(&groups, "web", json!({ "spec": { "replicas": 7 } }));
    });

    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up web 0->2 skipped"]);
    assert_eq!(cluster.capi.size("web"), 7);
}

/// What the chart's deployment template gives for `cloudProvider: clusterapi` in each of its modes.
#[test]
fn the_arguments_of_cluster_autoscalers_helm_chart_run_unchanged() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 0));
    cluster.deploy("shop", 1, "3", json!({}));
    cluster.await_pods(0, 1);
    let path = cluster.plane.kubeconfig(
        "chart",
        &cluster.proxy.url(),
        crate::support::control_plane::AUTOSCALE_TOKEN,
    );
    let (workload, management) =
        (format!("--kubeconfig={}", path.display()), format!("--cloud-config={}", path.display()));
    let common = "--cloud-provider=clusterapi --namespace=kube-system \
        --node-group-auto-discovery=clusterapi:namespace=default,clusterName=test \
        --logtostderr=true --stderrthreshold=info --v=4 --dry-run";

    for mode in ["", &workload, &management, &format!("{workload} {management}")] {
        assert_eq!(
            cluster.run(&format!("{common} {mode}")).cleanly().actions(),
            ["scale-up web 0->1"],
            "{mode}"
        );
    }
    let outside_a_pod = cluster
        .run(&format!("{common} {workload} --clusterapi-cloud-config-authoritative"))
        .exits(2);
    assert!(outside_a_pod.stderr.contains("this is no pod"), "{}", outside_a_pod.stderr);
}

#[test]
fn cluster_autoscalers_variables_pick_the_api_and_the_default_architecture() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 0));
    cluster.deploy(
        "shop",
        1,
        "3",
        json!({ "spec": { "nodeSelector": { "kubernetes.io/arch": "arm64" } } }),
    );
    cluster.await_pods(0, 1);
    let with = |name: &str, value: &str| {
        cluster.finish(crate::support::run::Running::start(
            cluster.command("--dry-run").env(name, value),
        ))
    };

    assert_eq!(with("CAPI_SCALE_ZERO_DEFAULT_ARCH", "arm64").actions(), ["scale-up web 0->1"]);
    assert_eq!(with("CAPI_VERSION", "v1beta2").cleanly().actions(), [""; 0]);
    assert!(
        with("CAPI_VERSION", "v1alpha3")
            .exits(1)
            .stderr
            .contains("CAPI_VERSION asks for cluster.x-k8s.io/v1alpha3")
    );
    assert!(
        with("CAPI_GROUP", "machine.example.com").exits(1).stderr.contains("machine.example.com")
    );
}
