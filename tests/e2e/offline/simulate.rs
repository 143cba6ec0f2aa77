//! `simulate --from`, beside what then happens on the cluster itself.

use serde_json::json;

use crate::support::capi::group;
use crate::support::cluster::{TestCluster, only_in};
use crate::support::commands::{offline, save};

const KINDS: &str = "nodes,pods,replicasets,daemonsets,poddisruptionbudgets,configmaps,\
                     machinedeployments,machinesets,machines,clusters,testmachinetemplates";

#[test]
fn a_snapshot_and_a_dump_come_to_the_rest_that_the_cluster_does() {
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 3));
    cluster.capi.add(group("batch", 0));
    cluster.store_settings("scale-down-enabled: false\ngroups: [{match: ., hourly-price: 0.5}]\n");
    cluster.daemon_set("logs", "200m");
    cluster.deploy("shop", 3, "1", only_in("web"));
    cluster.deploy("report", 2, "3", only_in("batch"));
    cluster.await_pods(3 + 3, 2);
    cluster.budget("shop", 1);

    const FLAGS: &str = "--scale-down-enabled --scale-down-utilization-threshold=0.7";
    let snapshot = cluster.run("snapshot").exits(0).stdout;
    let dump = cluster.plane.kubectl(&["get", KINDS, "-A", "-o", "yaml"]).0;
    let results = [snapshot, dump].map(|text| {
        offline(&format!("simulate --from {} {FLAGS}", save(&cluster, "cluster", &text)))
            .exits(0)
            .report
    });

    for _ in 0..10 {
        cluster.run(&format!("{FLAGS} --node-delete-delay-after-taint=0s")).cleanly();
        cluster.capi.reconcile();
        cluster.await_pods(cluster.node_names().len() + 3 + 2, 0);
        cluster.proxy.advance(5);
    }
    assert_eq!((cluster.capi.size("web"), cluster.capi.size("batch")), (1, 2));
    for result in results {
        let size = |name: &str| {
            &result["changed"]["groups"][format!("MachineDeployment/default/{name}")]["size"]
        };
        assert_eq!((size("web"), size("batch")), (&json!(1), &json!(2)), "{result:#}");
        assert_eq!(
            (&result["baseline"]["nodes"], &result["difference"]["hourlyCost"]),
            (&json!(5), &json!(-1.0))
        );
    }
}
