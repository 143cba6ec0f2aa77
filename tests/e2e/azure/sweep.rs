//! The crash sweep on Azure, which cuts the writes to Kubernetes and to Resource Manager alike.

use std::process::Command;

use serde_json::json;

use super::cluster::AzureCluster;
use super::stand_in::{Group, Interception, Supply, group, pool};
use crate::crash::sweep::{Interrupter, Scenario, sweep};
use crate::support::capi::Ledger;
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::{kubelet, wait_until};

#[derive(Debug, PartialEq)]
pub struct Ending {
    capacity: u64,
    ledger: Ledger,
    marks: Vec<&'static str>,
    running_pods: usize,
}

impl Scenario for AzureCluster {
    type Ending = Ending;

    fn cluster(&self) -> &TestCluster {
        self
    }

    fn command(&self) -> Command {
        self.command(AT_ONCE)
    }

    fn watch_requests(&self, interrupter: Interrupter) {
        let for_azure = interrupter.clone();
        self.cloud
            .intercept(move |request, _| for_azure.inspect(request).map(Interception::Network));
        self.proxy.intercept(move |request| interrupter.inspect(request));
    }

    fn settle(&self, minutes: u64) {
        self.cloud.reconcile();
        // A pass that was killed before it bought anything leaves pods that cannot run.
        let can_all_run = self.capacity("web") > 1;
        wait_until("the pods have settled", || {
            kubelet::tick(&self.kube);
            self.kube.list("/api/v1/pods?resourceVersion=0").iter().all(|pod| {
                let is_refused =
                    pod["status"]["conditions"][0]["reason"] == "Unschedulable" && !can_all_run;
                pod["metadata"]["deletionTimestamp"].is_null()
                    && (pod["status"]["phase"] == "Running" || is_refused)
            })
        });
        self.advance(minutes);
    }

    fn ending(&self) -> Ending {
        let on_nodes = self.node_names().into_iter().flat_map(|node| self.marks(&node));
        let open_requests = ["scaleUp", "removing", "moves"]
            .into_iter()
            .filter(|field| !self.state("web")[field].is_null());
        // A cut can split a batch, so only the order may differ.
        let mut ledger = self.ledger();
        ledger.deleted.sort();
        Ending {
            capacity: self.capacity("web"),
            ledger,
            marks: on_nodes.chain(open_requests).collect(),
            running_pods: self.kube.list("/api/v1/pods?fieldSelector=status.phase=Running").len(),
        }
    }
}

/// The node with the highest id, which a lowered capacity would take, runs a pod that cannot move.
fn scenario(web: Group, prepare: impl FnOnce(&AzureCluster)) -> AzureCluster {
    let last = format!("web-{:06}", web.size - 1);
    let cluster = AzureCluster::with([web]);
    cluster.cloud.world().page_size = 100;
    cluster.bare_pod(&last, "anchor", "3", json!({}));
    cluster.await_pods(1, 0);
    prepare(&cluster);
    cluster
}

/// No pod is killed and no mark is left.
fn ending(capacity: u64, created: &[u32], deleted: &[u32], running_pods: usize) -> Ending {
    let names = |numbers: &[u32]| numbers.iter().map(|number| format!("web-{number:06}")).collect();
    let ledger =
        Ledger { created: names(created), deleted: names(deleted), killed_pods: Vec::new() };
    Ending { capacity, ledger, marks: Vec::new(), running_pods }
}

fn demand(cluster: &AzureCluster) {
    cluster.deploy("shop", 2, "3", json!({}));
    cluster.await_pods(1, 2);
}

#[test]
fn a_scale_up_adds_its_nodes_once() {
    assert_eq!(sweep(|| scenario(group("web", 1), demand)), ending(3, &[1, 2], &[], 3));
}

#[test]
fn a_scale_up_of_a_pool_adds_its_nodes_once() {
    assert_eq!(sweep(|| scenario(pool("web", 1), demand)), ending(3, &[1, 2], &[], 3));
}

#[test]
fn an_undo_takes_back_only_what_never_arrived() {
    let failed = |cluster: &AzureCluster| {
        let mut world = cluster.cloud.world();
        world.fleet("web").group.supply = Supply::Allocating(1);
        world.scale_by_hand("web", 3);
        world.reconcile();
    };
    assert_eq!(sweep(|| scenario(group("web", 1), failed)), ending(1, &[1, 2], &[1, 2], 1));
}

#[test]
fn a_drain_moves_its_pod_and_removes_one_node() {
    let half_used = |cluster: &AzureCluster| {
        cluster.deploy_on("web-000000", "shop", "500m", json!({}));
        cluster.await_pods(2, 0);
    };
    assert_eq!(sweep(|| scenario(group("web", 2), half_used)), ending(1, &[], &[0], 2));
}

#[test]
fn a_batch_removal_takes_its_own_nodes_and_no_other() {
    assert_eq!(sweep(|| scenario(group("web", 3), |_| ())), ending(1, &[], &[0, 1], 1));
}

#[test]
fn a_removal_from_a_pool_takes_its_own_node_and_no_other() {
    assert_eq!(sweep(|| scenario(pool("web", 2), |_| ())), ending(1, &[], &[0], 1));
}

#[test]
fn a_move_buys_one_node_and_removes_the_old_one() {
    let expired = || {
        let cluster = AzureCluster::with([Group { min: 1, ..group("web", 1) }]);
        cluster.proxy.date_nodes_by_shifted_clock();
        cluster.store_settings("{replace-nodes: expired, max-node-age: 2h}");
        cluster.deploy("shop", 1, "3", json!({}));
        cluster.await_pods(1, 0);
        cluster.advance(121);
        cluster
    };
    assert_eq!(sweep(expired), ending(1, &[1], &[0], 1));
}
