//! All the way round, on every kind of group and both API versions.

use serde_json::json;

use crate::support::capi::{Capi, Group, Kind, group};
use crate::support::control_plane::{AUTOSCALE_TOKEN, ControlPlane};
use crate::support::run::Running;
use crate::support::stage::{AT_ONCE, Stage};

fn grow_and_shrink(stage: &Stage, kind: Kind) {
    stage.capi.add(Group { kind, min: 1, ..group("web", 1) });
    stage.daemon_set("logs", "200m");
    stage.deploy("shop", 9, "1200m", json!({}));
    stage.await_pods(1 + 3, 6);

    assert_eq!(stage.run("").cleanly().actions(), ["scale-up web 1->3 done"]);
    assert_eq!(stage.run("").cleanly().actions(), [""; 0], "the nodes on their way are counted");
    stage.capi.reconcile();
    stage.await_pods(3 + 9, 0);
    assert_eq!(stage.run("").cleanly().actions(), [""; 0]);
    assert!(stage.capi.state("web")["scaleUp"].is_null());

    stage.scale("shop", 3);
    stage.await_pods(3 + 3, 0);
    // The default timers and cooldown, a pass every five minutes.
    for _ in 0..8 {
        stage.run("--scale-down-utilization-threshold=0.7").cleanly();
        stage.capi.reconcile();
        stage.await_pods(stage.node_names().len() + 3, 0);
        stage.proxy.advance(5);
    }
    let (survivors, ledger) = (stage.node_names(), stage.capi.ledger());
    assert_eq!((survivors.len(), stage.capi.size("web")), (1, 1));
    assert_eq!((ledger.created.len(), ledger.deleted.len(), ledger.killed_pods), (3, 2, vec![]));
    assert_eq!(stage.marks(&survivors[0]), [""; 0]);
    assert_eq!((stage.events("ScaledUpGroup").len(), stage.events("TriggeredScaleUp").len()), (1, 6));
}

#[test]
fn a_machine_deployment_grows_and_shrinks() {
    grow_and_shrink(&Stage::new(), Kind::Deployment);
}

#[test]
fn a_machine_set_grows_and_shrinks() {
    grow_and_shrink(&Stage::new(), Kind::Set);
}

#[test]
fn a_machine_pool_grows_and_shrinks() {
    grow_and_shrink(&Stage::new(), Kind::PoolWithMachines);
}

#[test]
fn v1beta1_groups_of_every_kind_grow_from_zero_and_shrink_back() {
    let stage = Stage::with_version("v1beta1");
    let kinds =
        [("a", Kind::Deployment), ("b", Kind::Set), ("c", Kind::PoolWithMachines), ("d", Kind::PoolWithoutMachines)];
    for (name, kind) in kinds {
        stage.capi.add(Group { kind, ..group(name, 0) });
        stage.deploy(name, 1, "3", crate::support::stage::only_in(name));
    }
    stage.await_pods(0, 4);
    assert_eq!(stage.run("").cleanly().actions().len(), 4);
    stage.capi.reconcile();
    stage.await_pods(4, 0);

    kinds.iter().for_each(|(name, _)| stage.scale(name, 0));
    stage.await_pods(0, 0);
    stage.run(AT_ONCE).cleanly();
    stage.capi.reconcile();
    assert_eq!(stage.capi.ledger().deleted, ["a-1", "b-1", "c-1", "d-1"]);
}

#[test]
fn the_management_cluster_may_be_another_one() {
    let stage = Stage::new();
    let mut management = ControlPlane::start_api();
    management.start_cluster_api();
    management.kubectl(&["apply", "--filename", "jobs/cluster-api-rbac.yaml"]);
    let capi = Capi::on(&management, &stage.kube, "v1beta2");
    capi.add(group("web", 1));
    stage.deploy("shop", 2, "3", json!({}));
    stage.await_pods(1, 1);
    // Both over TLS, with no proxy between.
    let flags = format!(
        "--kubeconfig={} --cloud-config={} {AT_ONCE}",
        stage.plane.kubeconfig("direct", &stage.plane.url, AUTOSCALE_TOKEN).display(),
        management.kubeconfig("autoscale", &management.url, AUTOSCALE_TOKEN).display()
    );

    assert_eq!(
        stage.finish(Running::start(&mut stage.command(&flags))).cleanly().actions(),
        ["scale-up web 1->2 done"]
    );
    capi.reconcile();
    stage.await_pods(2, 0);
    stage.scale("shop", 0);
    stage.await_pods(0, 0);
    stage.run(&flags).cleanly();
    assert_eq!((capi.size("web"), capi.marked_machines()), (0, vec!["web-1".to_owned(), "web-2".to_owned()]));
    assert!(
        management.admin.get(crate::support::kube::LEASES, "autoscale").is_none(),
        "the Lease lives in the workload cluster"
    );
}
