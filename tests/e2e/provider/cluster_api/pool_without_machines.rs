//! A MachinePool node with no Machine is removed by lowering replicas.

use serde_json::json;

use crate::support::capi::{Group, Kind, group};
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::kube::{NODES, PODS};

/// Two nodes, of which the provider would pick `pool-1`. The other one than `spare` is busy.
fn pool_with_spare(kind: Kind, spare: &str) -> TestCluster {
    let cluster = TestCluster::new();
    cluster.capi.add(Group { kind, ..group("pool", 2) });
    cluster.deploy_on(if spare == "pool-1" { "pool-2" } else { "pool-1" }, "busy", "3", json!({}));
    cluster.deploy_on(spare, "small", "100m", json!({}));
    cluster.await_pods(2, 0);
    cluster
}

#[test]
fn the_size_is_lowered_exactly_once_and_after_the_drain() {
    let cluster = pool_with_spare(Kind::PoolWithoutMachines, "pool-1");
    let removal = &cluster.run(&format!("{AT_ONCE} --dry-run")).cleanly().report["actions"][2];
    assert_eq!(removal["providerPicksVictim"], true);
    assert!(removal["message"].as_str().unwrap().contains("the provider picks the victim"));

    let run = cluster.run(AT_ONCE).cleanly();
    assert_eq!(run.actions(), ["drain-node pool-1 done", "remove-nodes pool 2->1 done"]);
    let eviction = run.requests.iter().position(|request| request.is("POST", "/eviction")).unwrap();
    let lowering =
        run.requests.iter().position(|request| request.json()["spec"]["replicas"] == 1).unwrap();
    assert!(eviction < lowering);

    // The provider is slow, and the node is still there.
    for _ in 0..2 {
        assert_eq!(cluster.run(AT_ONCE).cleanly().actions(), [""; 0]);
        cluster.proxy.advance(5);
    }
    cluster.capi.reconcile();
    cluster.run(AT_ONCE).cleanly();
    let ledger = cluster.capi.ledger();
    assert_eq!(
        (cluster.capi.size("pool"), ledger.deleted, ledger.killed_pods),
        (1, vec!["pool-1".into()], vec![])
    );
}

#[test]
fn with_a_machine_that_machine_is_marked() {
    let cluster = pool_with_spare(Kind::PoolWithMachines, "pool-2");
    let run = cluster.run(AT_ONCE).cleanly();
    assert!(!run.stdout.contains("providerPicksVictim"));
    assert_eq!(
        (cluster.capi.size("pool"), cluster.capi.marked_machines()),
        (1, vec!["pool-2".into()])
    );
}

#[test]
fn a_pool_that_is_not_known_to_obey_the_mark_keeps_its_size_while_a_node_is_protected() {
    let cluster = pool_with_spare(Kind::PoolThatIgnoresMarks, "pool-2");
    let opt_out = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
    cluster.kube.annotate(NODES, "pool-1", opt_out, "true");
    assert_eq!(cluster.run(AT_ONCE).cleanly().node_reason("pool-2"), "protected-peer");

    cluster.kube.annotate(NODES, "pool-1", opt_out, "false");
    assert!(cluster.run(AT_ONCE).cleanly().stdout.contains("providerPicksVictim"));
    assert_eq!(cluster.capi.marked_machines(), ["pool-2"], "it might obey");
    cluster.capi.reconcile();
    assert!(
        cluster
            .run(AT_ONCE)
            .exits(0)
            .stdout
            .contains("the provider removed pool-1 instead of pool-2")
    );
    assert_eq!((cluster.marks("pool-2"), cluster.capi.marked_machines()), (vec![], vec![]));
}

#[test]
fn a_node_that_the_pool_no_longer_lists_costs_it_no_replica() {
    let cluster = pool_with_spare(Kind::PoolWithoutMachines, "pool-1");
    let (kube, pools) = (cluster.kube.clone(), cluster.capi.collection("MachinePool"));
    cluster.proxy.before("POST", "/eviction", move || {
        kube.patch(
            &pools,
            "pool",
            json!({ "spec": { "providerIDList": ["test:///pool-2", "test:///pool-3"] } }),
        );
    });

    assert_eq!(cluster.run(AT_ONCE).exits(0).errors(), ["machine-missing pool-1"]);
    assert_eq!((cluster.capi.size("pool"), cluster.marks("pool-1")), (2, vec![]));
}

#[test]
fn for_other_kinds_a_missing_machine_is_an_error_for_that_node_alone() {
    let cluster = TestCluster::new();
    for group in [group("other", 1), group("web", 2)] {
        cluster.capi.add(group);
    }
    cluster.capi.lose_machine("web-1");

    assert_eq!(cluster.run(AT_ONCE).exits(0).errors(), ["machine-missing web-1"]);
    assert_eq!(
        (cluster.capi.size("web"), cluster.capi.size("other"), cluster.marks("web-1")),
        (2, 0, vec![])
    );
}

#[test]
fn it_holds_back_while_another_node_of_the_pool_is_protected() {
    let cluster = pool_with_spare(Kind::PoolWithoutMachines, "pool-2");
    let holds_back = || {
        assert_eq!(cluster.run(AT_ONCE).cleanly().node_reason("pool-2"), "protected-peer");
        assert_eq!(cluster.capi.size("pool"), 2);
    };
    let opt_out = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
    cluster.kube.annotate(NODES, "pool-1", opt_out, "true");
    holds_back();

    cluster.kube.annotate(NODES, "pool-1", opt_out, "false");
    let pinned = json!({ "metadata": { "annotations": { "cluster-autoscaler.kubernetes.io/safe-to-evict": "false" } } });
    cluster.bare_pod("pool-1", "pinned", "", pinned);
    cluster.await_pods(3, 0);
    holds_back();

    cluster.kube.delete(PODS, "pinned");
    cluster.await_pods(2, 0);
    let kube = cluster.kube.clone();
    cluster
        .proxy
        .before("POST", "/eviction", move || kube.annotate(NODES, "pool-1", opt_out, "true"));
    cluster.run(AT_ONCE).cleanly();
    assert_eq!(cluster.capi.size("pool"), 2, "protection that comes during the drain counts too");
}

#[test]
fn if_another_node_went_the_drained_one_returns_to_service_and_the_pool_backs_off() {
    let cluster = pool_with_spare(Kind::PoolWithoutMachines, "pool-2");
    cluster.run(AT_ONCE).cleanly();
    cluster.capi.reconcile();
    cluster.await_pods(0, 2);

    let run = cluster.run(AT_ONCE).exits(0);
    assert_eq!(
        (run.errors(), run.actions()),
        (vec!["wrong-node-removed pool".into()], vec!["return-to-service pool-2 done".into()])
    );
    assert!(run.stdout.contains("the provider removed pool-1 instead of pool-2"));
    assert_eq!(cluster.marks("pool-2"), [""; 0]);

    for name in ["busy", "small"] {
        cluster.scale(name, 0);
    }
    cluster.await_pods(0, 0);
    assert_eq!(cluster.run(AT_ONCE).cleanly().node_reason("pool-2"), "backoff");
}
