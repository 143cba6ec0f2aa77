//! Snapshots, dumps and what-if plans.

use serde_json::{Value, json};

use crate::support::capi::group;
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::commands::{offline, save};
use crate::support::kube::CONFIG_MAPS;

const KINDS: &str = "nodes,pods,replicasets,daemonsets,poddisruptionbudgets,configmaps,\
                     machinedeployments,machinesets,machines,clusters,testmachinetemplates";

/// Two runs may be a second apart.
fn timeless(report: &Value) -> Value {
    let (mut report, time) = (report.clone(), report["time"].as_str().unwrap());
    let now = time.parse::<jiff::Timestamp>().unwrap().as_second();
    for node in report["nodes"].as_array_mut().unwrap() {
        node["ageSeconds"] = json!({ "since": now - node["ageSeconds"].as_i64().unwrap() });
    }
    serde_json::from_str(&report.to_string().replace(time, "now")).unwrap()
}

#[test]
fn a_snapshot_replays_to_the_same_report_in_json_and_in_yaml() {
    let cluster = TestCluster::with_work_to_do(2);
    cluster
        .store_settings("groups:\n  - {match: grows, hourly-price: 0.25, headroom: {nodes: 1}}\n");
    let live = cluster.run(&format!("--dry-run {AT_ONCE}")).cleanly();
    assert_eq!(
        live.actions(),
        ["scale-up grows 0->3", "drain-node shrinks-1", "remove-nodes shrinks 1->0"]
    );
    assert_eq!(live.report["cost"]["change"], 0.75);

    for format in ["json", "yaml", "text"] {
        let taken = cluster.run(&format!("snapshot {AT_ONCE} -o {format}")).exits(0);
        assert_eq!(taken.writes().len(), 0);
        let replayed =
            offline(&format!("--from {}", save(&cluster, "snapshot", &taken.stdout))).cleanly();
        assert_eq!(timeless(&replayed.report), timeless(&live.report), "{format}");
    }
}

#[test]
fn a_snapshot_has_what_other_flags_need() {
    let cluster = TestCluster::new();
    for group in [group("a", 0), group("spot", 0)] {
        cluster.capi.add(group);
    }
    let data = json!({ "priorities": "10:\n  - .*\n50:\n  - spot\n" });
    cluster.kube.create(
        CONFIG_MAPS,
        json!({ "metadata": { "name": "cluster-autoscaler-priority-expander" }, "data": data }),
    );
    cluster.deploy("shop", 3, "3", json!({}));
    cluster.await_pods(0, 3);
    let file = save(
        &cluster,
        "snapshot.json",
        &cluster.run("snapshot --max-nodes-total=1").exits(0).stdout,
    );

    assert_eq!(offline(&format!("--from {file}")).actions(), ["scale-up a 0->1"]);
    let changed = offline(&format!("--from {file} --max-nodes-total=0 --expander=priority"));
    assert_eq!(changed.cleanly().actions(), ["scale-up spot 0->3"]);
}

#[test]
fn a_snapshot_holds_no_secret_environment_value_or_command() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 1));
    cluster.capi.annotate("web", "note", "hush-group");
    let container = json!({
        "name": "main", "image": "hush-image", "command": ["hush-command"], "args": ["hush-argument"],
        "env": [{ "name": "PASSWORD", "value": "hush-value" }],
    });
    let template = json!({ "metadata": { "annotations": { "token": "hush-pod" } }, "spec": { "containers": [container] } });
    cluster.deploy("shop", 1, "1", template);
    cluster.await_pods(1, 0);

    let flags = "snapshot --pushgateway-url=http://user:hush-password@127.0.0.1:1";
    let snapshot = cluster.run(flags).exits(0).stdout;
    assert!(snapshot.contains("shop-"), "{snapshot}");
    for secret in ["hush", "PASSWORD", "autoscale-token", "127.0.0.1"] {
        assert!(!snapshot.contains(secret), "{secret} in {snapshot}");
    }
}

#[test]
fn kubectl_dumps_give_the_plan_of_the_cluster() {
    let cluster = TestCluster::with_work_to_do(2);
    cluster.capi.add(group("busy", 1));
    cluster.deploy_on("busy-1", "db", "1", json!({}));
    cluster.budget("db", 0);
    cluster.store_settings("scale-down-unneeded-time: 0s\nscale-down-delay-after-add: 0s\n");
    let live = cluster.run("--dry-run").cleanly();
    assert_eq!(live.node_reason("busy-1"), "disruption-budget");

    for format in ["yaml", "json"] {
        let dump = cluster.plane.kubectl(&["get", KINDS, "--all-namespaces", "-o", format]).0;
        let replayed = offline(&format!("--from {}", save(&cluster, "dump", &dump))).cleanly();
        for part in ["actions", "groups", "nodes", "pendingPods"] {
            assert_eq!(
                timeless(&replayed.report)[part],
                timeless(&live.report)[part],
                "{part} from {format}"
            );
        }
    }
    let each = KINDS.split(',').map(|kind| {
        format!(
            "--from {}",
            save(&cluster, kind, &cluster.plane.kubectl(&["get", kind, "-A", "-o", "yaml"]).0)
        )
    });
    assert_eq!(
        offline(&each.collect::<Vec<_>>().join(" ")).actions(),
        live.actions(),
        "one file for each kind"
    );
}

#[test]
fn what_if_names_the_nodes_that_the_real_workload_then_gets() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 1));
    let manifest = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 5
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      containers: [{name: main, image: none, resources: {limits: {cpu: 2}}}]
";
    let file = save(&cluster, "shop.yaml", manifest);
    let imagined = cluster.run(&format!("--with {file}")).cleanly();
    assert_eq!((imagined.writes().len(), &imagined.report["dryRun"]), (0, &json!(true)));
    assert_eq!(
        imagined.report["whatIf"]["extraNodes"],
        json!({ "MachineDeployment/default/web": 2 })
    );

    cluster.plane.kubectl(&["apply", "--filename", &file]);
    cluster.await_pods(2, 3);
    assert_eq!(cluster.run("--dry-run").cleanly().actions(), imagined.actions());
}
