//! Asks the real scheduler, and then our own code, on which nodes each unbound pod could run.
//!
//! The scheduler shows an extender the nodes that passed all its filters. Ours refuses each by
//! name, so nothing is ever bound, every probe meets the same cluster, and the answer lands in its
//! status.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::rc::Rc;

use autoscale::kube::{Cluster, LiveCluster, Need, connect};
use autoscale::model::{Node, Workloads};
use autoscale::runtime::context::PassContext;
use autoscale::scheduling::{ClusterSnapshot, FilterFailure, Origin};
use autoscale::settings::Settings;
use serde_json::{Value, json};

use super::sample::{
    ATTACHMENTS, CAPACITIES, CLAIM_TEMPLATES, CLAIMS, CLASSES, CSI_DRIVERS, CSI_NODES,
    DEVICE_CLASSES, RESOURCE_CLAIMS, SLICES, Sample, TAINT_RULES, VOLUMES,
};
use crate::support::control_plane::{ADMIN_TOKEN, ControlPlane, program};
use crate::support::http::{Answer, Request, Response, Server};
use crate::support::kube::NODES;
use crate::support::pool::{BorrowedPlane, Pool};
use crate::support::run::Running;
use crate::support::{etcd, items, name, wait_until};

/// Each with its `team` label.
pub const NAMESPACES: [(&str, &str); 2] = [("blue", "sea"), ("green", "land")];
/// Each with its overhead of CPU and of memory.
pub const RUNTIME_CLASSES: [(&str, &str, &str); 2] =
    [("light", "250m", "0.2Gi"), ("heavy", "2", "1.8Gi")];
/// Each collection, and its name in etcd.
const KINDS: [(&str, &str); 14] = [
    ("/api/v1/pods", "pods"),
    (NODES, "minions"),
    (VOLUMES, "persistentvolumes"),
    (CLAIMS, "persistentvolumeclaims"),
    (CLASSES, "storageclasses"),
    (CSI_NODES, "csinodes"),
    (CSI_DRIVERS, "csidrivers"),
    (CAPACITIES, "csistoragecapacities"),
    (ATTACHMENTS, "volumeattachments"),
    (DEVICE_CLASSES, "deviceclasses"),
    (SLICES, "resourceslices"),
    (RESOURCE_CLAIMS, "resourceclaims"),
    (CLAIM_TEMPLATES, "resourceclaimtemplates"),
    (TAINT_RULES, "devicetaintrules"),
];

/// Its own, with no controller or scheduler to disturb a sample.
static PLANES: Pool = Pool::new(1, || {
    let plane = ControlPlane::start_api_with_device_features();
    let allows_admins = json!({ "labels": { "resource.kubernetes.io/admin-access": "true" } });
    plane.admin.patch("/api/v1/namespaces", "default", json!({ "metadata": allows_admins }));
    for (name, team) in NAMESPACES {
        plane.admin.create(
            "/api/v1/namespaces",
            json!({ "metadata": { "name": name, "labels": { "team": team } } }),
        );
    }
    for (name, cpu, memory) in RUNTIME_CLASSES {
        let overhead = json!({ "podFixed": { "cpu": cpu, "memory": memory } });
        let class = json!({ "metadata": { "name": name }, "handler": name, "overhead": overhead });
        plane.admin.create("/apis/node.k8s.io/v1/runtimeclasses", class);
    }
    plane
});

/// A sample that is in the API server.
pub struct LoadedSample(BorrowedPlane);

pub struct SchedulerAnswer {
    pub fits: BTreeSet<String>,
    pub message: String,
    /// It gave up on the pod, whatever the other nodes are like.
    pub is_error: bool,
}

impl LoadedSample {
    pub fn of(sample: &Sample) -> Self {
        let plane = PLANES.take();
        for (_, kind) in KINDS {
            etcd::delete_all(&plane, kind);
        }
        sample.create(&plane.admin);
        // Both sides read the server's cache.
        for (collection, _) in KINDS {
            let stored = plane.admin.list(collection);
            wait_until("the cache is current", || {
                plane.admin.list(&format!("{collection}?resourceVersion=0")) == stored
            });
        }
        Self(plane)
    }

    /// By pod. A scheduler is started for each sample, since one that runs cannot say when it has
    /// caught up.
    pub fn scheduler_answers(&self) -> BTreeMap<String, SchedulerAnswer> {
        self.scheduler_answers_with([])
    }

    pub fn scheduler_answers_with(
        &self,
        flags: impl IntoIterator<Item = &'static str>,
    ) -> BTreeMap<String, SchedulerAnswer> {
        let (plane, extender) = (&self.0, Server::start(|stream| stream, refuse_by_name));
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": { "kubeconfig": plane.kubeconfig("admin", &plane.url, ADMIN_TOKEN), "qps": 5000, "burst": 5000 },
            // Losing the lease ends it, should these tests be killed.
            "leaderElection": { "resourceName": format!("judge-{}", fastrand::u64(..)) },
            "extenders": [{ "urlPrefix": format!("http://{}", extender.address), "filterVerb": "filter", "nodeCacheCapable": true, "httpTimeout": "1m" }],
        });
        let path = plane.directory.join("judge.json");
        std::fs::write(&path, config.to_string()).unwrap();
        let _scheduler = Running::start(
            Command::new(program("kube-scheduler"))
                .arg("--secure-port=0")
                .args(flags)
                .arg("--config")
                .arg(path),
        );
        let mut answers = None;
        wait_until("the scheduler has judged every probe", || {
            std::thread::sleep(std::time::Duration::from_millis(400));
            let probes =
                plane.admin.list("/api/v1/pods?resourceVersion=0&fieldSelector=spec.nodeName=");
            answers = probes
                .iter()
                .map(|pod| Some((name(pod).to_owned(), answer_in_status(pod)?)))
                .collect();
            answers.is_some()
        });
        answers.unwrap()
    }

    /// The cluster as a pass reads it from `server`, or else straight from the API server.
    pub fn read(&self, server: Option<&str>) -> (Vec<Node>, Workloads) {
        let kubeconfig = self.0.kubeconfig("reader", server.unwrap_or(&self.0.url), ADMIN_TOKEN);
        let address =
            connect::Address { kubeconfig: Some(&kubeconfig), ..connect::Address::default() };
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(
            async {
                let api = connect::workload(
                    address,
                    &Rc::new(PassContext::new(Settings::default().timeout)),
                )
                .await
                .unwrap();
                let cluster = LiveCluster {
                    api: &api,
                    priorities_namespace: None,
                    deployments: Need::None,
                    own_pod: None,
                    on_pods: &|_| {},
                };
                let (mut nodes, (workloads, mut limits)) =
                    futures::try_join!(cluster.nodes(), cluster.workloads()).unwrap();
                assert_eq!(workloads.gaps, []);
                for node in &mut nodes {
                    node.volume_limits = limits.remove(&node.name).unwrap_or_default();
                }
                (nodes, workloads)
            },
        )
    }

    pub fn plane(&self) -> &ControlPlane {
        &self.0
    }

    /// Calls `note` with each unbound pod, each node, and our answer for the two.
    pub fn our_answers(&self, mut note: impl FnMut(&str, &str, Result<(), FilterFailure>)) {
        let (nodes, workloads) = self.read(None);
        let mut simulated = ClusterSnapshot::new(&workloads, &workloads.pods);
        for node in &nodes {
            let slot = simulated.add_node(std::borrow::Cow::Borrowed(node), Origin::Real);
            let residents = workloads.pods.iter().filter(|pod| pod.node() == Some(&node.name));
            for pod in residents {
                simulated.place(pod, slot);
            }
        }
        for (turn, pod) in workloads.pods.iter().filter(|pod| pod.node().is_none()).enumerate() {
            // The planner only ever asks a simulated that has been through trials.
            let (before, slot) = (simulated.checkpoint(), turn % nodes.len());
            let spare =
                simulated.add_node(std::borrow::Cow::Borrowed(&nodes[slot]), Origin::Template);
            for pod in simulated.clear(slot).into_iter().chain([pod]) {
                simulated.place(pod, spare);
            }
            simulated.replace_node(spare, Node { taints: Vec::new(), ..nodes[slot].clone() });
            simulated.roll_back(before);

            let query = simulated.pre_filter(pod);
            for (slot, node) in nodes.iter().enumerate() {
                let answer = simulated.check(&query, slot);
                assert_eq!(simulated.fits(&query, slot), answer.is_ok());
                note(&pod.name, &node.name, answer);
            }
        }
    }
}

fn refuse_by_name(request: Request) -> Answer {
    let passed = request.json();
    let names = items(&passed["NodeNames"]).iter().filter_map(Value::as_str);
    let refused: Value = names.map(|node| (node, format!("<{node}>"))).collect();
    Answer::Respond(Response::json(
        200,
        &json!({ "NodeNames": [], "FailedAndUnresolvableNodes": refused }),
    ))
}

fn answer_in_status(pod: &Value) -> Option<SchedulerAnswer> {
    let scheduled = items(&pod["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == "PodScheduled")?;
    let message = scheduled["message"].as_str()?.to_owned();
    let fits = message
        .split('<')
        .skip(1)
        .filter_map(|rest| Some(rest.split_once('>')?.0.to_owned()))
        .collect();
    Some(SchedulerAnswer { fits, message, is_error: scheduled["reason"] == "SchedulerError" })
}
