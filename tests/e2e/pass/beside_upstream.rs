//! A shadow beside the real Cluster Autoscaler, where `CLUSTER_AUTOSCALER` names its binary.

use std::io::Write;
use std::process::Command;
use std::time::Duration;

use serde_json::json;

use super::shadow::{differences, harmless, start_shadow};
use crate::support::capi::group;
use crate::support::cluster::{TestCluster, only_in};
use crate::support::control_plane::ADMIN_TOKEN;
use crate::support::kube::{CONFIG_MAPS, LEASES};
use crate::support::run::Running;
use crate::support::{kubelet, wait_up_to};

/// Its one listener would otherwise be on every address.
const FLAGS: &str = "--cloud-provider=clusterapi --address=127.0.0.1:0 --scan-interval=1s \
                     --scale-down-unneeded-time=15s --scale-down-delay-after-add=0s \
                     --unremovable-node-recheck-timeout=1s --node-delete-delay-after-taint=1s";

#[test]
fn a_shadow_agrees_with_the_real_cluster_autoscaler_until_their_settings_differ() {
    let Some(program) = std::env::var_os("CLUSTER_AUTOSCALER").filter(|path| !path.is_empty())
    else {
        // The harness hides what eprintln! prints in a test that passes.
        return writeln!(
            std::io::stderr(),
            "SKIPPED beside_upstream: CLUSTER_AUTOSCALER is not set"
        )
        .unwrap();
    };
    let cluster = TestCluster::new();
    cluster.capi.add(group("web", 1));
    cluster.deploy("shop", 1, "3", only_in("web"));
    cluster.await_pods(1, 0);
    start_shadow(&cluster);
    let pass = |flags| harmless(cluster.run(flags).cleanly()).report["shadow"].take();
    let await_size = |size| {
        wait_up_to(
            Duration::from_secs(180),
            &format!("Cluster Autoscaler sets the size to {size}"),
            || {
                kubelet::tick(&cluster.kube);
                cluster.capi.size("web") == size
            },
        );
    };
    let kubeconfig = cluster.plane.kubeconfig("admin", &cluster.plane.url, ADMIN_TOKEN);
    let mut command = Command::new(program);
    let upstream = Running::start(
        command.env_clear().args(FLAGS.split_whitespace()).arg("--kubeconfig").arg(kubeconfig),
    );
    pass("");

    cluster.scale("shop", 3);
    await_size(3);
    assert_eq!(
        pass(""),
        json!({ "differences": [], "totals": { "agreements": 1, "differences": {} } })
    );
    assert_eq!(
        cluster.run("--shadow=false").report["cause"]["reason"],
        "cluster-autoscaler-running"
    );
    cluster.capi.reconcile();
    cluster.await_pods(3, 0);
    pass("");

    cluster.scale("shop", 2);
    cluster.await_pods(2, 0);
    pass("");
    await_size(2);
    cluster.capi.reconcile();
    assert_eq!(
        pass(""),
        json!({ "differences": [], "totals": { "agreements": 2, "differences": {} } })
    );

    cluster.scale("shop", 3);
    await_size(3);
    assert_eq!(differences(&pass("--max-nodes-total=2")["differences"]), ["only-other web"]);
    let history = cluster.run("history -o text").stdout;
    assert!(
        history.contains("grew from 2 to 3") && history.contains("max-nodes-total"),
        "{history}"
    );

    drop(upstream);
    let status = cluster.kube.get(CONFIG_MAPS, "cluster-autoscaler-status").unwrap();
    cluster.kube.delete(LEASES, "cluster-autoscaler");
    cluster.capi.reconcile();
    cluster.scale("shop", 4);
    cluster.await_pods(3, 1);
    pass("");
    cluster.proxy.advance(3);
    assert_eq!(differences(&pass("")["differences"]), ["only-autoscale web"]);
    assert_eq!(cluster.capi.size("web"), 3);
    assert_eq!(cluster.kube.get(CONFIG_MAPS, "cluster-autoscaler-status").unwrap(), status);
}
