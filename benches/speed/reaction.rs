//! The time from a pod turning unschedulable to the resize of its group.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::cluster::{Cluster, GROUPS};
use crate::support::kube::{Kube, LEASES, PODS};
use crate::support::run::{Running, binary};
use crate::support::{name, wait_up_to};
use crate::{cron_job, tables};

/// Twenty pods so far apart fall evenly over the minute of a CronJob, and over a scan of 10 s.
const TIME_BETWEEN_PODS: Duration = Duration::from_secs(9);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
pub const PATIENCE: Duration = Duration::from_secs(240);
/// Only what it needs to run here. Its one listener stays on loopback.
const UPSTREAM_FLAGS: &str = "--cloud-provider=clusterapi --address=127.0.0.1:0";
const NO_RATE_LIMIT: &str = "--kube-client-qps=500 --kube-client-burst=1000";

pub struct Reactions {
    pub name: &'static str,
    /// Infinite for a pod that was not served within [`PATIENCE`]. Empty if not even the first was.
    pub seconds: Vec<f64>,
}

enum Subject<'a> {
    Watch,
    CronJob,
    Upstream { program: &'a Path, flags: &'static str },
}

/// Measures the autoscalers whose name contains `filter`.
pub fn measure(sizes: &[usize], pods: usize, filter: &str, cluster_autoscaler: Option<&PathBuf>) {
    let mut subjects = vec![
        ("autoscale --watch", Subject::Watch),
        ("autoscale in the CronJob, gaps included", Subject::CronJob),
    ];
    if let Some(program) = cluster_autoscaler {
        let upstream = |flags| Subject::Upstream { program, flags };
        subjects.push(("Cluster Autoscaler, 500 requests a second", upstream(NO_RATE_LIMIT)));
        subjects.push(("Cluster Autoscaler, defaults", upstream("")));
    }
    subjects.retain(|(name, _)| name.contains(filter));

    let mut cluster = Cluster::start();
    cron_job::install(&mut cluster.plane);
    for &nodes in sizes {
        eprintln!("Loading {nodes} nodes");
        cluster.grow_to(nodes);
        let results = subjects.iter().map(|(name, subject)| {
            let seconds = subject.run_during(&cluster, || time_pods(&cluster, pods));
            eprintln!("  {name}: {seconds:.2?}");
            reset(&cluster);
            Reactions { name, seconds }
        });
        tables::print_reactions(nodes, &results.collect::<Vec<_>>());
    }
}

impl Subject<'_> {
    fn run_during<T>(&self, cluster: &Cluster, work: impl FnOnce() -> T) -> T {
        let mut command = match self {
            Self::CronJob => return cron_job::run_during(cluster, work),
            Self::Watch => {
                let mut command = binary();
                command.arg("--watch=2h");
                command
            }
            Self::Upstream { program, flags } => {
                let mut command = Command::new(program);
                command.env_clear().args(UPSTREAM_FLAGS.split(' ')).args(flags.split_whitespace());
                command
            }
        };
        let _running = Running::start(command.arg("--kubeconfig").arg(&cluster.kubeconfig));
        work()
    }
}

/// Each pod needs a node of its own, and comes on time whether or not the last one was served.
fn time_pods(cluster: &Cluster, pods: usize) -> Vec<f64> {
    let (kube, groups) = (&cluster.plane.admin, &cluster.capi.collection("MachineDeployment"));
    let size_at_start = cluster.capi.size(GROUPS[0]);
    let time = |serial: usize| {
        let size = size_at_start + (serial / GROUPS.len()) as u64 + 1;
        time_pod(kube, groups, GROUPS[serial % GROUPS.len()], size)
    };
    // Not counted: it waits for the autoscaler to start.
    if time(0).is_infinite() {
        return Vec::new();
    }
    let began = Instant::now();
    let seconds: Vec<f64> = thread::scope(|scope| {
        let mut trials = Vec::new();
        for serial in 1..=pods {
            let due = began + TIME_BETWEEN_PODS * serial as u32;
            thread::sleep(due.saturating_duration_since(Instant::now()));
            trials.push(scope.spawn(move || time(serial)));
        }
        trials.into_iter().map(|trial| trial.join().unwrap()).collect()
    });
    assert!(cluster.resizes().iter().sum::<i64>() <= pods as i64 + 1, "too many nodes were added");
    seconds
}

/// Plays the scheduler, so that the clock starts exactly at its verdict.
fn time_pod(kube: &Kube, groups: &str, group: &str, wanted_size: u64) -> f64 {
    let size = || kube.get(groups, group).unwrap()["spec"]["replicas"].as_u64().unwrap();
    let container =
        json!({ "name": "main", "image": "none", "resources": { "requests": { "cpu": "7" } } });
    let spec = json!({ "nodeSelector": { "group": group }, "containers": [container] });
    let pod = kube.create(PODS, json!({ "metadata": { "generateName": "new-" }, "spec": spec }));
    let verdict = json!({
        "type": "PodScheduled", "status": "False", "reason": "Unschedulable",
        "lastTransitionTime": jiff::Timestamp::now().strftime("%FT%TZ").to_string(),
    });
    let began = Instant::now();
    let status = json!({ "status": { "conditions": [verdict] } });
    kube.patch(PODS, &format!("{}/status", name(&pod)), status).unwrap();
    while size() < wanted_size {
        if began.elapsed() > PATIENCE {
            return f64::INFINITY;
        }
        // Within 1%, so that many waiting pods do not keep the server busy.
        thread::sleep(POLL_INTERVAL.max(began.elapsed() / 100));
    }
    began.elapsed().as_secs_f64()
}

fn reset(cluster: &Cluster) {
    let kube = &cluster.plane.admin;
    kube.delete_all(PODS);
    wait_up_to(PATIENCE, "the server's cache has no pending pod", || {
        kube.list(&format!("{PODS}?resourceVersion=0")).is_empty()
    });
    for lease in ["autoscale", "cluster-autoscaler"] {
        kube.delete(LEASES, lease);
    }
    cluster.reset_groups();
}
