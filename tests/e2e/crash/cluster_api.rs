//! The crash sweep on Cluster API.

use std::process::Command;

use serde_json::{Value, json};

use super::sweep::{Scenario, sweep};
use crate::support::capi::{Group, Kind, Ledger, group};
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::kube::NODES;
use crate::support::{items, kubelet, wait_until};

struct Web(TestCluster);

#[derive(Debug, PartialEq)]
struct Ending {
    size: u64,
    ledger: Ledger,
    marks: Vec<String>,
    running_pods: usize,
}

impl Scenario for Web {
    type Ending = Ending;

    fn cluster(&self) -> &TestCluster {
        &self.0
    }

    fn command(&self) -> Command {
        self.0.command(AT_ONCE)
    }

    fn settle(&self, minutes: u64) {
        self.0.capi.reconcile();
        // A pass that was killed before it bought anything leaves pods that cannot run.
        let can_all_run = self.0.capi.size("web") > 1;
        wait_until("the pods have settled", || {
            kubelet::tick(&self.0.kube);
            let pods = self.0.kube.list("/api/v1/pods?resourceVersion=0");
            pods.iter().all(|pod| {
                let is_refused =
                    pod["status"]["conditions"][0]["reason"] == "Unschedulable" && !can_all_run;
                pod["metadata"]["deletionTimestamp"].is_null()
                    && (pod["status"]["phase"] == "Running" || is_refused)
            })
        });
        self.0.proxy.advance(minutes);
    }

    fn ending(&self) -> Ending {
        let (cluster, capi) = (&self.0, &self.0.capi);
        for node in cluster.kube.list(NODES) {
            let has_taint = items(&node["spec"]["taints"]).contains(&foreign_taint());
            assert!(
                has_taint && node["metadata"]["annotations"]["owner"] == "ops",
                "someone's mark is lost: {node}"
            );
        }
        let on_nodes = cluster
            .node_names()
            .into_iter()
            .flat_map(|node| cluster.marks(&node))
            .map(str::to_owned);
        let open_requests =
            ["scaleUp", "removing"].into_iter().filter(|field| !capi.state("web")[field].is_null());
        // A cut may split a batch over two passes.
        let mut ledger = capi.ledger();
        ledger.deleted.sort();
        Ending {
            size: capi.size("web"),
            ledger,
            marks: on_nodes
                .chain(capi.marked_machines())
                .chain(open_requests.map(str::to_owned))
                .collect(),
            running_pods: cluster
                .kube
                .list("/api/v1/pods?fieldSelector=status.phase=Running")
                .len(),
        }
    }
}

fn foreign_taint() -> Value {
    json!({ "key": "owner", "value": "ops", "effect": "PreferNoSchedule" })
}

fn scenario(web: Group, prepare: impl FnOnce(&TestCluster)) -> Web {
    let cluster = TestCluster::new();
    let theirs = json!({ "metadata": { "annotations": { "owner": "ops" } }, "spec": { "taints": [foreign_taint()] } });
    cluster.capi.add(Group { node: theirs, ..web });
    prepare(&cluster);
    Web(cluster)
}

/// No pod is killed and no mark is left.
fn ending(size: u64, created: u32, deleted: &[&str], running_pods: usize) -> Ending {
    let ledger = Ledger {
        created: (1..=created).map(|number| format!("web-{number}")).collect(),
        deleted: deleted.iter().map(|name| name.to_string()).collect(),
        killed_pods: Vec::new(),
    };
    Ending { size, ledger, marks: Vec::new(), running_pods }
}

fn occupy(cluster: &TestCluster, node: &str) {
    cluster.bare_pod(node, "anchor", "3", json!({}));
    cluster.await_pods(1, 0);
}

#[test]
fn a_scale_up_buys_once() {
    let demand = |cluster: &TestCluster| {
        cluster.deploy("shop", 3, "3", json!({}));
        cluster.await_pods(1, 2);
    };
    assert_eq!(sweep(|| scenario(group("web", 1), demand)), ending(3, 3, &[], 3));
}

#[test]
fn an_undo_takes_back_only_what_never_arrived() {
    let overdue = |cluster: &TestCluster| {
        occupy(cluster, "web-1");
        cluster.proxy.advance(20);
    };
    assert_eq!(
        sweep(|| scenario(Group { stock: 1, ..group("web", 3) }, overdue)),
        ending(1, 3, &["web-2", "web-3"], 1)
    );
}

#[test]
fn a_drain_moves_its_pod_and_removes_one_node() {
    let half_used = |cluster: &TestCluster| {
        occupy(cluster, "web-1");
        cluster.deploy_on("web-2", "shop", "500m", json!({}));
        cluster.await_pods(2, 0);
    };
    assert_eq!(sweep(|| scenario(group("web", 2), half_used)), ending(1, 2, &["web-2"], 2));
}

#[test]
fn a_batch_removal_takes_its_own_nodes_and_no_other() {
    let swept = sweep(|| scenario(group("web", 3), |cluster| occupy(cluster, "web-1")));
    assert_eq!(swept, ending(1, 3, &["web-2", "web-3"], 1));
}

#[test]
fn a_pool_without_machines_is_lowered_once() {
    let pool = || Group { kind: Kind::PoolWithoutMachines, ..group("web", 2) };
    assert_eq!(
        sweep(|| scenario(pool(), |cluster| occupy(cluster, "web-2"))),
        ending(1, 2, &["web-1"], 1)
    );
}
