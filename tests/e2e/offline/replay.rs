//! Snapshots, dumps and what-if plans.

use serde_json::{Value, json};

use crate::support::capi::group;
use crate::support::commands::{offline, save};
use crate::support::kube::CONFIG_MAPS;
use crate::support::stage::{AT_ONCE, Stage};

const KINDS: &str = "nodes,pods,replicasets,daemonsets,poddisruptionbudgets,configmaps,\
                     machinedeployments,machinesets,machines,clusters,testmachinetemplates";

/// Two runs may be a second apart.
fn timeless(report: &Value) -> Value {
    let time = report["time"].as_str().unwrap();
    serde_json::from_str(&report.to_string().replace(time, "now")).unwrap()
}

#[test]
fn a_snapshot_replays_to_the_same_report_in_json_and_in_yaml() {
    let stage = Stage::with_work_to_do(2);
    stage.store_settings("groups:\n  - {match: grows, hourly-price: 0.25, headroom: {nodes: 1}}\n");
    let live = stage.run(&format!("--dry-run {AT_ONCE}")).cleanly();
    assert_eq!(live.actions(), ["scale-up grows 0->3", "drain-node shrinks-1", "remove-nodes shrinks 1->0"]);
    assert_eq!(live.report["cost"]["change"], 0.75);

    for format in ["json", "yaml", "text"] {
        let taken = stage.run(&format!("snapshot {AT_ONCE} -o {format}")).exits(0);
        assert_eq!(taken.writes().len(), 0);
        let replayed = offline(&format!("--from {}", save(&stage, "snapshot", &taken.stdout))).cleanly();
        assert_eq!(timeless(&replayed.report), timeless(&live.report), "{format}");
    }
}

#[test]
fn a_snapshot_has_what_other_flags_need() {
    let stage = Stage::new();
    [group("a", 0), group("spot", 0)].into_iter().for_each(|group| stage.capi.add(group));
    let data = json!({ "priorities": "10:\n  - .*\n50:\n  - spot\n" });
    stage
        .kube
        .create(CONFIG_MAPS, json!({ "metadata": { "name": "cluster-autoscaler-priority-expander" }, "data": data }));
    stage.deploy("shop", 3, "3", json!({}));
    stage.await_pods(0, 3);
    let file = save(&stage, "snapshot.json", &stage.run("snapshot --max-nodes-total=1").exits(0).stdout);

    assert_eq!(offline(&format!("--from {file}")).actions(), ["scale-up a 0->1"]);
    let changed = offline(&format!("--from {file} --max-nodes-total=0 --expander=priority"));
    assert_eq!(changed.cleanly().actions(), ["scale-up spot 0->3"]);
}

#[test]
fn a_snapshot_holds_no_secret_environment_value_or_command() {
    let stage = Stage::new();
    stage.capi.add(group("web", 1));
    stage.capi.annotate("web", "note", "hush-group");
    let container = json!({
        "name": "main", "image": "hush-image", "command": ["hush-command"], "args": ["hush-argument"],
        "env": [{ "name": "PASSWORD", "value": "hush-value" }],
    });
    let template =
        json!({ "metadata": { "annotations": { "token": "hush-pod" } }, "spec": { "containers": [container] } });
    stage.deploy("shop", 1, "1", template);
    stage.await_pods(1, 0);

    let flags = "snapshot --pushgateway-url=http://user:hush-password@127.0.0.1:1";
    let snapshot = stage.run(flags).exits(0).stdout;
    assert!(snapshot.contains("shop-"), "{snapshot}");
    for secret in ["hush", "PASSWORD", "autoscale-token", "127.0.0.1"] {
        assert!(!snapshot.contains(secret), "{secret} in {snapshot}");
    }
}

#[test]
fn kubectl_dumps_give_the_plan_of_the_cluster() {
    let stage = Stage::with_work_to_do(2);
    stage.capi.add(group("busy", 1));
    stage.deploy_on("busy-1", "db", "1", json!({}));
    stage.budget("db", 0);
    stage.store_settings("scale-down-unneeded-time: 0s\nscale-down-delay-after-add: 0s\n");
    let live = stage.run("--dry-run").cleanly();
    assert_eq!(live.node_reason("busy-1"), "disruption-budget");

    for format in ["yaml", "json"] {
        let dump = stage.plane.kubectl(&["get", KINDS, "--all-namespaces", "-o", format]).0;
        let replayed = offline(&format!("--from {}", save(&stage, "dump", &dump))).cleanly();
        for part in ["actions", "groups", "nodes", "pendingPods"] {
            assert_eq!(timeless(&replayed.report)[part], timeless(&live.report)[part], "{part} from {format}");
        }
    }
    let each = KINDS.split(',').map(|kind| {
        format!("--from {}", save(&stage, kind, &stage.plane.kubectl(&["get", kind, "-A", "-o", "yaml"]).0))
    });
    assert_eq!(offline(&each.collect::<Vec<_>>().join(" ")).actions(), live.actions(), "one file for each kind");
}

#[test]
fn what_if_names_the_nodes_that_the_real_workload_then_gets() {
    let stage = Stage::new();
    stage.capi.add(group("web", 1));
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
    let file = save(&stage, "shop.yaml", manifest);
    let imagined = stage.run(&format!("--with {file}")).cleanly();
    assert_eq!((imagined.writes().len(), &imagined.report["dryRun"]), (0, &json!(true)));
    assert_eq!(imagined.report["whatIf"]["extraNodes"], json!({ "MachineDeployment/default/web": 2 }));

    stage.plane.kubectl(&["apply", "--filename", &file]);
    stage.await_pods(2, 3);
    assert_eq!(stage.run("--dry-run").cleanly().actions(), imagined.actions());
}
