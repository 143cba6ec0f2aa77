//! The crash sweep on Cluster API, for moves, surges, requests, buffers and devices.

use std::process::Command;

use serde_json::json;

use super::sweep::{Scenario, sweep};
use crate::oracle::devices::closed_loop::{claiming, publish_two_gpus, with_a_driver};
use crate::plan::surge::add_only_replica;
use crate::support::capi::{Group, group};
use crate::support::cluster::{AT_ONCE, TestCluster};
use crate::support::kube::PODS;
use crate::support::optional::{BUFFERS, REQUESTS, WITH_BUFFERS};
use crate::support::{kubelet, name, wait_until};

struct Feature {
    cluster: TestCluster,
    flags: String,
    groups: &'static [&'static str],
}

#[derive(Debug, Default, PartialEq)]
struct Ending {
    nodes: Vec<String>,
    machines_created: usize,
    /// Pods that were killed, marks, and open scale-ups and moves.
    leftovers: Vec<String>,
    pods: usize,
    /// Of requests and buffers, those that are true.
    conditions: Vec<String>,
}

impl Scenario for Feature {
    type Ending = Ending;

    fn cluster(&self) -> &TestCluster {
        &self.cluster
    }

    fn command(&self) -> Command {
        self.cluster.command(&self.flags)
    }

    fn settle(&self, minutes: u64) {
        let cluster = &self.cluster;
        cluster.capi.reconcile();
        let gpu_nodes = cluster.node_names().into_iter().filter(|node| node.starts_with("gpu"));
        gpu_nodes.for_each(|node| publish_two_gpus(cluster, &node));
        // A pass that was killed before it bought anything leaves pods that cannot run.
        let phase = if cluster.node_names().is_empty() { "Pending" } else { "Running" };
        wait_until("the pods have settled", || {
            kubelet::tick(&cluster.kube);
            let pods = cluster.kube.list("/api/v1/pods?resourceVersion=0");
            let owned = pods
                .iter()
                .filter(|pod| pod["metadata"]["labels"]["pod-template-hash"].is_string());
            let wanted = cluster.kube.list("/apis/apps/v1/replicasets").len();
            owned.count() == wanted
                && pods.iter().all(|pod| {
                    pod["metadata"]["deletionTimestamp"].is_null()
                        && pod["status"]["phase"] == phase
                })
        });
        cluster.proxy.advance(minutes);
    }

    fn ending(&self) -> Ending {
        let (cluster, capi) = (&self.cluster, &self.cluster.capi);
        let (ledger, pods) = (capi.ledger(), cluster.kube.list(PODS));
        let mut leftovers = [ledger.killed_pods, capi.marked_machines()].concat();
        leftovers.extend(
            cluster.node_names().iter().flat_map(|node| cluster.marks(node)).map(str::to_owned),
        );
        for state in self.groups.iter().map(|group| capi.state(group)) {
            let open = ["scaleUp", "removing", "moves"]
                .into_iter()
                .filter(|field| !state[field].is_null());
            leftovers.extend(open.map(str::to_owned));
        }
        let released =
            pods.iter().filter(|pod| !pod["metadata"]["annotations"]["autoscale/surge"].is_null());
        leftovers.extend(released.map(|pod| name(pod).to_owned()));
        let mut conditions = Vec::new();
        for collection in [REQUESTS, BUFFERS] {
            for object in cluster.kube.list(collection) {
                let all = cluster.conditions(collection, name(&object));
                conditions
                    .extend(all.iter().filter_map(|it| Some(it.split_once("=True")?.0.to_owned())));
            }
        }
        Ending {
            nodes: cluster.node_names(),
            machines_created: ledger.created.len(),
            leftovers,
            pods: pods.len(),
            conditions,
        }
    }
}

fn feature(
    flags: &str,
    groups: &'static [&'static str],
    prepare: impl FnOnce(&TestCluster),
) -> Feature {
    let cluster = TestCluster::with_optional_features();
    prepare(&cluster);
    Feature { cluster, flags: flags.to_owned(), groups }
}

fn ending(nodes: &[&str], machines_created: usize, pods: usize, conditions: &[&str]) -> Ending {
    let texts = |list: &[&str]| list.iter().map(|text| text.to_string()).collect();
    Ending {
        nodes: texts(nodes),
        machines_created,
        leftovers: Vec::new(),
        pods,
        conditions: texts(conditions),
    }
}

#[test]
fn a_move_buys_one_node_and_removes_one() {
    let flags = format!("{AT_ONCE} --replace-nodes=cheaper --replace-min-node-age=0s");
    let swept =
        sweep(|| feature(&flags, &["large", "small"], |it| it.add_wasteful_node(usize::MAX)));
    assert_eq!(swept, ending(&["small-1"], 2, 1, &[]));
}

#[test]
fn a_surge_leaves_no_second_pod() {
    let prepare = |cluster: &TestCluster| {
        add_only_replica(cluster, json!({}));
        cluster.budget("cart", 0);
    };
    let swept = sweep(|| feature(&format!("{AT_ONCE} --drain-surge"), &["web"], prepare));
    assert_eq!(swept, ending(&["web-1"], 2, 2, &[]));
}

#[test]
fn a_request_over_two_groups_and_a_buffer_are_bought_once() {
    let prepare = |cluster: &TestCluster| {
        for name in ["a", "b"] {
            cluster.capi.add(Group { max: 1, ..group(name, 0) });
        }
        cluster.capi.add(group("spare", 0));
        let terms = json!([{ "matchExpressions": [{ "key": "group", "operator": "In", "values": ["a", "b"] }] }]);
        let affinity = json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": terms } } });
        cluster.add_template("worker", "3", json!({ "spec": { "affinity": affinity } }));
        cluster.add_request("train", "best-effort-atomic-scale-up", "worker", 2);
        cluster.add_template("spare", "3", crate::support::cluster::only_in("spare"));
        cluster
            .add_buffer("spare", json!({ "podTemplateRef": { "name": "spare" }, "replicas": 1 }));
    };
    let flags = format!("--enable-provisioning-requests {WITH_BUFFERS}");
    let swept = sweep(|| feature(&flags, &["a", "b", "spare"], prepare));
    let conditions = ["Accepted", "Provisioned", "ReadyForProvisioning", "Provisioning"];
    assert_eq!(swept, ending(&["a-1", "b-1", "spare-1"], 3, 0, &conditions));
}

#[test]
fn a_group_at_zero_gets_one_node_for_two_claims() {
    let build = || {
        let cluster = with_a_driver();
        cluster.capi.add(group("gpu", 0));
        cluster.store_settings("groups: [{match: gpu, devices: [{driver: gpu.example.com, count: 2, capacity: {memory: 80Gi}}]}]");
        for app in ["train", "tune"] {
            cluster.deploy(app, 1, "100m", claiming("large"));
        }
        cluster.await_pods(0, 2);
        Feature { cluster, flags: AT_ONCE.into(), groups: &["gpu"] }
    };
    assert_eq!(sweep(build), ending(&["gpu-1"], 1, 2, &[]));
}
