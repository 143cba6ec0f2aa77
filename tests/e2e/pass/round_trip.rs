//! All the way round, on every kind of group and both API versions.

use serde_json::json;

use crate::support::capi::{Capi, Group, Kind, group};
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::control_plane::{AUTOSCALE_TOKEN, ControlPlane};
use crate::support::run::Running;

fn grow_and_shrink(cluster: &TestCluster, kind: Kind) {
    cluster.capi.add(Group { kind, min: 1, ..group("web", 1) });
    cluster.daemon_set("logs", "200m");
    cluster.deploy("shop", 9, "1200m", json!({}));
    cluster.await_pods(1 + 3, 6);

    assert_eq!(cluster.run("").cleanly().actions(), ["scale-up web 1->3 done"]);
    assert_eq!(cluster.run("").cleanly().actions(), [""; 0], "the nodes on their way are counted");
    cluster.capi.reconcile();
    cluster.await_pods(3 + 9, 0);
    assert_eq!(cluster.run("").cleanly().actions(), [""; 0]);
    assert!(cluster.capi.state("web")["scaleUp"].is_null());

    cluster.scale("shop", 3);
    cluster.await_pods(3 + 3, 0);
    // The default timers and cooldown, a pass every five minutes.
    for _ in 0..8 {
        cluster.run("--scale-down-utilization-threshold=0.7").cleanly();
        cluster.capi.reconcile();
        cluster.await_pods(cluster.node_names().len() + 3, 0);
        cluster.proxy.advance(5);
    }
    let (survivors, ledger) = (cluster.node_names(), cluster.capi.ledger());
    assert_eq!((survivors.len(), cluster.capi.size("web")), (1, 1));
    assert_eq!((ledger.created.len(), ledger.deleted.len(), ledger.killed_pods), (3, 2, vec![]));
    assert_eq!(cluster.marks(&survivors[0]), [""; 0]);
    assert_eq!(
        (cluster.events("ScaledUpGroup").len(), cluster.events("TriggeredScaleUp").len()),
        (1, 6)
    );
}

#[test]
fn a_machine_deployment_grows_and_shrinks() {
    grow_and_shrink(&TestCluster::new(), Kind::Deployment);
}

#[test]
fn a_machine_set_grows_and_shrinks() {
    grow_and_shrink(&TestCluster::new(), Kind::Set);
}

#[test]
fn a_machine_pool_grows_and_shrinks() {
    grow_and_shrink(&TestCluster::new(), Kind::PoolWithMachines);
}

#[test]
fn v1beta1_groups_of_every_kind_grow_from_zero_and_shrink_back() {
    let cluster = TestCluster::with_version("v1beta1");
    let kinds = [
        ("a", Kind::Deployment),
        ("b", Kind::Set),
        ("c", Kind::PoolWithMachines),
        ("d", Kind::PoolWithoutMachines),
    ];
    for (name, kind) in kinds {
        cluster.capi.add(Group { kind, ..group(name, 0) });
        cluster.deploy(name, 1, "3", crate::support::cluster::only_in(name));
    }
    cluster.await_pods(0, 4);
    assert_eq!(cluster.run("").cleanly().actions().len(), 4);
    cluster.capi.reconcile();
    cluster.await_pods(4, 0);

    for (name, _) in &kinds {
        cluster.scale(name, 0);
    }
    cluster.await_pods(0, 0);
    cluster.run(AT_ONCE).cleanly();
    cluster.capi.reconcile();
    assert_eq!(cluster.capi.ledger().deleted, ["a-1", "b-1", "c-1", "d-1"]);
}

#[test]
fn the_management_cluster_may_be_another_one() {
    let cluster = TestCluster::new();
    let mut management = ControlPlane::start_api();
    management.start_cluster_api();
    management.kubectl(&["apply", "--filename", "jobs/cluster-api-rbac.yaml"]);
    let capi = Capi::on(&management, &cluster.kube, "v1beta2");
    capi.add(group("web", 1));
    cluster.deploy("shop", 2, "3", json!({}));
    cluster.await_pods(1, 1);
    // Both over TLS, with no proxy between.
    let flags = format!(
        "--kubeconfig={} --cloud-config={} {AT_ONCE}",
        cluster.plane.kubeconfig("direct", &cluster.plane.url, AUTOSCALE_TOKEN).display(),
        management.kubeconfig("autoscale", &management.url, AUTOSCALE_TOKEN).display()
    );

    assert_eq!(
        cluster.finish(Running::start(&mut cluster.command(&flags))).cleanly().actions(),
        ["scale-up web 1->2 done"]
    );
    capi.reconcile();
    cluster.await_pods(2, 0);
    cluster.scale("shop", 0);
    cluster.await_pods(0, 0);
    cluster.run(&flags).cleanly();
    assert_eq!(
        (capi.size("web"), capi.marked_machines()),
        (0, vec!["web-1".to_owned(), "web-2".to_owned()])
    );
    assert!(
        management.admin.get(crate::support::kube::LEASES, "autoscale").is_none(),
        "the Lease lives in the workload cluster"
    );
}
