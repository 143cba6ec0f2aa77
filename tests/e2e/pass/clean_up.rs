//! `clean-up`.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::capi::group;
use crate::support::cluster::{AT_ONCE, TestCluster, only_in};
use crate::support::commands::paste;
use crate::support::kube::{LEASES, NODES, PODS};
use crate::support::proxy::Fault;
use crate::support::{items, name, wait_until};

/// A pass has drained the node of `shrinks` and marked its Machine, and could not lower the size.
fn cut_short() -> TestCluster {
    let cluster = TestCluster::new();
    cluster.capi.add(group("shrinks", 1));
    cluster.proxy.intercept(|request| {
        let is_resize =
            request.is("PATCH", "/machinedeployments/") && !request.json()["spec"].is_null();
        is_resize.then_some(Fault::Refuse(429))
    });
    cluster.run(&format!("{AT_ONCE} --cordon-node-before-terminating"));
    cluster.proxy.stop_intercepting();
    assert_eq!(cluster.capi.marked_machines().len(), 1);
    assert!(cluster.marks("shrinks-1").starts_with(&["cordon", "deletion-taint"]));
    cluster
}

#[test]
fn a_clean_up_that_is_cut_off_after_any_write_is_finished_by_the_next() {
    let cluster = cut_short();
    cluster.capi.add(group("grows", 0));
    cluster.deploy("shop", 1, "3", only_in("grows"));
    cluster.await_pods(0, 1);
    let early = cluster.run("clean-up --yes").exits(1);
    assert!(early.stdout.contains("may still remove shrinks-1"), "{}", early.stdout);
    cluster.proxy.advance(3);
    assert_eq!(cluster.run("clean-up --dry-run").exits(0).writes().len(), 0);
    assert_eq!(cluster.run("clean-up").exits(2).writes().len(), 0);
    cluster.hold_lease("autoscale");
    assert!(cluster.run("clean-up --yes --timeout=8s").exits(1).stderr.contains("Lease"));
    cluster.kube.delete(LEASES, "autoscale");

    for allowed in [0, 1, 2, 1] {
        let writes = AtomicUsize::new(0);
        cluster.proxy.intercept(move |request| {
            let is_change = request.method != "GET" && !request.path.contains("/leases");
            (is_change && writes.fetch_add(1, Ordering::SeqCst) >= allowed)
                .then_some(Fault::Refuse(403))
        });
        cluster.run("clean-up --yes").exits(1);
        let is_closed = cluster.marks("shrinks-1").contains(&"deletion-taint");
        assert!(is_closed || cluster.capi.marked_machines().is_empty());
    }
    cluster.proxy.stop_intercepting();
    let last = cluster.run("clean-up --yes").exits(0).report;
    assert!(
        last["warnings"][0].as_str().unwrap().contains("the CronJob is not suspended"),
        "{last}"
    );
    assert_eq!((cluster.marks("shrinks-1"), cluster.capi.state("shrinks")), (vec![], Value::Null));
    assert_eq!(["grows", "shrinks"].map(|name| cluster.capi.size(name)), [0, 1]);
    let owners = cluster.kube.get(LEASES, "autoscale-owners").unwrap();
    assert_eq!(
        owners["metadata"]["annotations"]["autoscale/owners"],
        r#"{"version":1,"groups":{}}"#
    );
    assert_eq!(cluster.run("clean-up --yes").exits(0).report["changes"], json!([]));
    assert!(cluster.run("history").stdout.contains(r#""reason": "clean-up""#));
}

#[test]
fn a_clean_up_leaves_other_peoples_marks_and_a_removal_that_is_under_way() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("shrinks", 1));
    cluster.capi.add(group("web", 2));
    cluster.store_settings("groups: [{match: shrinks, scale-down-unneeded-time: 0s}]");
    cluster.run("").cleanly();
    cluster.cordon("web-1", true);
    let mut taints = items(&cluster.kube.get(NODES, "web-2").unwrap()["spec"]["taints"]).to_vec();
    taints.push(
        json!({ "key": "ToBeDeletedByClusterAutoscaler", "value": "1", "effect": "NoSchedule" }),
    );
    cluster.kube.patch(NODES, "web-2", json!({ "spec": { "taints": taints } })).unwrap();
    cluster.hold_lease("cluster-autoscaler");

    cluster.proxy.advance(10);
    assert!(cluster.run("clean-up --yes").exits(1).stdout.contains("may still remove shrinks-1"));
    assert_eq!([cluster.marks("web-1"), cluster.marks("web-2")], [["cordon"], ["deletion-taint"]]);
    assert!(cluster.marks("shrinks-1").contains(&"deletion-taint"));
    cluster.capi.reconcile();
    cluster.run("clean-up --yes").exits(0);
    assert_eq!((cluster.node_names().len(), cluster.capi.state("shrinks")), (2, Value::Null));
}

#[test]
fn a_clean_up_returns_a_released_pod_to_its_replica_set() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 2));
    cluster.deploy_on("web-1", "single", "100m", json!({}));
    cluster.deploy_on("web-2", "keeper", "3", json!({}));
    // As the admin, since the service account may patch pods only with the surge component.
    let as_admin = |command: &str| paste(&cluster, &command.into());
    as_admin(&format!("autoscale {AT_ONCE} --drain-surge --timeout=15s"));
    let released = || {
        let pods = cluster.kube.list(&format!("{PODS}?resourceVersion=0"));
        let is_released =
            |pod: &&Value| !pod["metadata"]["annotations"]["autoscale/surge"].is_null();
        pods.iter().filter(is_released).map(|pod| name(pod).to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(released().len(), 1);

    let shown = as_admin("autoscale clean-up --yes").stdout;
    assert!(shown.contains("return it to the ReplicaSet"), "{shown}");
    wait_until("no pod is released", || released().is_empty());
    cluster.await_pods(2, 0);
    assert_eq!((cluster.marks("web-1"), cluster.capi.size("web")), (vec![], 2));
}

#[test]
fn a_clean_up_leaves_another_installations_group_alone() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 1));
    cluster.run("").cleanly();
    let owners = r#"{"version":1,"groups":{"MachineDeployment/default/web":"elsewhere"}}"#;
    cluster.kube.annotate(LEASES, "autoscale-owners", "autoscale/owners", owners);
    let run = cluster.run("clean-up --yes").exits(0);
    assert!(run.stdout.contains("web is left alone"), "{}", run.stdout);
    assert_eq!(
        (&run.report["changes"], cluster.marks("web-1")),
        (&json!([]), vec!["soft-taint", "state"])
    );
}
