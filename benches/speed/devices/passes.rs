//! Both programs on a real API server, from a cold start until they have acted on their decision.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{DRIVER, Workload};
use crate::planning::Direction;
use crate::process::{self, Cost};
use crate::support::capi::{Capi, GROUP_STATE, Group, group};
use crate::support::cluster::pod;
use crate::support::control_plane::{ADMIN_TOKEN, ControlPlane};
use crate::support::kube::{CONFIG_MAPS, Kube, LEASES, NODES, PODS};
use crate::support::run::{Running, binary, signal};
use crate::support::{merged, name};
use crate::{daemon, median};

const API: &str = "/apis/resource.k8s.io/v1";
const CLAIMS: &str = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";
const GROUP: &str = "gpu";
/// For both. The long delay leaves the pods in place, so that the next run finds the same cluster.
const UNPACED: &str = "--scale-down-unneeded-time=0s --scale-down-delay-after-add=0s \
    --max-scale-down-parallelism=2000 --max-drain-parallelism=2000 --max-bulk-soft-taint-count=0 \
    --cordon-node-before-terminating=true --node-delete-delay-after-taint=5m";
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(300);
const WRITERS: usize = 4;

pub fn measure_and_print(runs: usize, percent: usize, cluster_autoscaler: Option<&PathBuf>) {
    println!("| Whole pass with devices | Program | Nodes | Time | CPU | Peak memory |");
    println!("|---|---|--:|--:|--:|--:|");
    for workload in Workload::both(percent) {
        eprintln!("Loading {}", workload.name());
        let cluster = Cluster::load(workload);
        let mut ours = binary();
        ours.arg("--timeout=10m");
        let theirs = cluster_autoscaler.map(|program| {
            let mut command = Command::new(program);
            command.env_clear().args(daemon::FLAGS.split_whitespace());
            ("Cluster Autoscaler", command)
        });
        for (program, mut command) in [("autoscale", ours)].into_iter().chain(theirs) {
            let kubeconfig = cluster.plane.kubeconfig("admin", &cluster.plane.url, ADMIN_TOKEN);
            command.args(UNPACED.split_whitespace()).arg("--kubeconfig").arg(kubeconfig);
            let (costs, answers): (Vec<Cost>, Vec<usize>) =
                (0..runs).map(|_| cluster.run(&mut command)).unzip();
            let of = |figure: fn(&Cost) -> f64| median(costs.iter().map(figure));
            println!(
                "| {} | {program} | {} of {} | {:.2} s | {:.2} s | {:.0} MiB |",
                workload.name(),
                answers.iter().min().unwrap(),
                workload.answer(),
                of(|cost| cost.seconds),
                of(|cost| cost.cpu_seconds),
                of(|cost| cost.peak_mib),
            );
        }
    }
    println!();
}

struct Cluster {
    workload: Workload,
    /// Cluster Autoscaler does not grow such a group from zero, so scale-up starts at one full node.
    nodes: usize,
    capi: Capi,
    plane: ControlPlane,
}

impl Cluster {
    fn load(workload: Workload) -> Self {
        let plane =
            ControlPlane::start_api_with("--experimental-watch-progress-notify-interval=200ms");
        let (kube, capi) = (&plane.admin, Capi::new(&plane.admin, &plane.admin, "v1beta1"));
        let nodes = if workload.direction == Direction::Up { 1 } else { workload.nodes };
        let node = json!({ "status": { "capacity": { "cpu": "10" } } });
        capi.add(Group { max: 2_000, node, ..group(GROUP, nodes as u64) });

        let selectors =
            json!([{ "cel": { "expression": format!("device.driver == '{DRIVER}'") } }]);
        let metadata = json!({ "name": "gpu" });
        kube.create(
            &format!("{API}/deviceclasses"),
            json!({ "metadata": metadata, "spec": { "selectors": selectors } }),
        );
        kube.create(
            &format!("{API}/namespaces/default/resourceclaimtemplates"),
            json!({ "metadata": metadata, "spec": { "spec": claim_spec() } }),
        );
        let names: Vec<String> =
            kube.list(NODES).iter().map(|node| name(node).to_owned()).collect();
        assert_eq!(names.len(), nodes);
        side_by_side(nodes, |serial| add_slice(kube, &names[serial], workload.devices_per_node));
        let running = nodes * workload.pods_per_node;
        let pending = if workload.direction == Direction::Up { workload.pods() } else { 0 };
        side_by_side(running + pending, |serial| {
            let place =
                (serial < running).then(|| (names[serial % nodes].as_str(), serial / nodes));
            add_pod(kube, &format!("pod-{serial:05}"), place);
        });
        Self { workload, nodes, capi, plane }
    }

    /// Also returns how many nodes it added or tainted.
    fn run(&self, command: &mut Command) -> (Cost, usize) {
        let (started, running) = (Instant::now(), Running::start(command));
        let mut polled = started;
        let cost = process::watch(&running, started, || {
            polled.elapsed() > POLL_INTERVAL && {
                let is_done = self.progress() >= self.workload.answer();
                polled = Instant::now();
                is_done || started.elapsed() > PATIENCE
            }
        });
        signal(running.id(), "KILL");
        let log = running.finish(|| ()).stderr;
        let answer = self.progress();
        assert!(answer > 0, "it did nothing:\n{log}");
        self.reset();
        (cost, answer)
    }

    fn progress(&self) -> usize {
        match self.workload.direction {
            Direction::Up => (self.capi.size(GROUP) as usize).saturating_sub(self.nodes),
            Direction::Down => self.cordoned().len(),
        }
    }

    fn cordoned(&self) -> Vec<Value> {
        self.plane
            .admin
            .list(&format!("{NODES}?resourceVersion=0&fieldSelector=spec.unschedulable=true"))
    }

    fn reset(&self) {
        let kube = &self.plane.admin;
        let unmarked = json!({
            "metadata": { "annotations": { "autoscale/node-state": null } },
            "spec": { "taints": null, "unschedulable": null },
        });
        let nodes = kube.list(NODES);
        side_by_side(nodes.len(), |serial| {
            drop(kube.patch(NODES, name(&nodes[serial]), unmarked.clone()))
        });
        let size = json!({ "metadata": { "annotations": { GROUP_STATE: null } }, "spec": { "replicas": self.nodes } });
        self.capi.patch(GROUP, size);
        kube.delete(LEASES, "autoscale");
        kube.delete(CONFIG_MAPS, "cluster-autoscaler-status");
    }
}

fn side_by_side(count: usize, work: impl Fn(usize) + Sync) {
    std::thread::scope(|scope| {
        for first in 0..WRITERS {
            let work = &work;
            scope.spawn(move || (first..count).step_by(WRITERS).for_each(work));
        }
    });
}

fn claim_spec() -> Value {
    json!({ "devices": { "requests": [{ "name": "gpu", "exactly": { "deviceClassName": "gpu" } }] } })
}

fn add_slice(kube: &Kube, node: &str, count: usize) {
    let device = |index| json!({ "name": format!("gpu-{index}"), "attributes": { "uuid": { "string": format!("{node}-{index}") } } });
    let spec = json!({
        "driver": DRIVER,
        "nodeName": node,
        "pool": { "name": node, "generation": 1, "resourceSliceCount": 1 },
        "devices": (0..count).map(device).collect::<Value>(),
    });
    kube.create(
        &format!("{API}/resourceslices"),
        json!({ "metadata": { "name": node }, "spec": spec }),
    );
}

/// `place` is its node and its device, unless it is pending.
fn add_pod(kube: &Kube, name: &str, place: Option<(&str, usize)>) {
    let own = json!({
        "metadata": { "name": name, "annotations": { "cluster-autoscaler.kubernetes.io/safe-to-evict": "true" } },
        "spec": { "nodeName": place.map(|(node, _)| node), "resourceClaims": [{ "name": "gpu", "resourceClaimTemplateName": "gpu" }] },
    });
    let uid = kube.create(PODS, merged(pod("train", "100m"), own))["metadata"]["uid"].take();
    let owner =
        json!({ "apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": true });
    kube.create(
        CLAIMS,
        json!({ "metadata": { "name": name, "ownerReferences": [owner] }, "spec": claim_spec() }),
    );
    let mut status =
        json!({ "resourceClaimStatuses": [{ "name": "gpu", "resourceClaimName": name }] });
    if let Some((node, index)) = place {
        let result = json!({ "request": "gpu", "driver": DRIVER, "pool": node, "device": format!("gpu-{index}") });
        let term = json!({ "matchFields": [{ "key": "metadata.name", "operator": "In", "values": [node] }] });
        let allocated = json!({
            "allocation": { "devices": { "results": [result] }, "nodeSelector": { "nodeSelectorTerms": [term] } },
            "reservedFor": [{ "resource": "pods", "name": name, "uid": uid }],
        });
        kube.patch(CLAIMS, &format!("{name}/status"), json!({ "status": allocated })).unwrap();
        status["phase"] = json!("Running");
        status["conditions"] = json!([{ "type": "Ready", "status": "True" }]);
    } else {
        status["conditions"] =
            json!([{ "type": "PodScheduled", "status": "False", "reason": "Unschedulable" }]);
    }
    kube.patch(PODS, &format!("{name}/status"), json!({ "status": status })).unwrap();
}
