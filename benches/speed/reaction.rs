//! The time from a pod turning unschedulable to the resize of its group.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::cluster::{Cluster, GROUPS};
use crate::support::kube::{Kube, LEASES, PODS};
use crate::support::run::{Running, binary, signal};
use crate::support::{name, wait_up_to};
use crate::{cron_job, tables};

/// Twenty pods so far apart fall evenly over the minute of a CronJob, and over a scan of 10 s.
const TIME_BETWEEN_PODS: Duration = Duration::from_secs(9);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(180);
/// Only what it needs to run here. Its one listener stays on loopback.
const UPSTREAM_FLAGS: [&str; 2] = ["--cloud-provider=clusterapi", "--address=127.0.0.1:0"];

pub struct Reactions {
    pub name: &'static str,
    pub seconds: Vec<f64>,
}

pub fn measure(sizes: &[usize], pods: usize, cluster_autoscaler: Option<&PathBuf>) {
    let mut cluster = Cluster::start();
    cron_job::install(&mut cluster.plane);
    for &nodes in sizes {
        eprintln!("Loading {nodes} nodes");
        cluster.grow_to(nodes);
        let mut results = vec![of_watch(&cluster, pods), of_cron_job(&cluster, pods)];
        results.extend(cluster_autoscaler.map(|program| of_upstream(&cluster, pods, program)));
        tables::print_reactions(nodes, &results);
    }
}

fn of_watch(cluster: &Cluster, pods: usize) -> Reactions {
    let running = Running::start(binary().env("KUBECONFIG", &cluster.kubeconfig).arg("--watch=2h"));
    let reactions = time_pods("autoscale --watch", cluster, pods);
    signal(running.id(), "TERM");
    running.finish(|| ());
    reset(cluster);
    reactions
}

fn of_cron_job(cluster: &Cluster, pods: usize) -> Reactions {
    let (reactions, gaps) = cron_job::run_during(cluster, || {
        time_pods("autoscale in the CronJob, gaps included", cluster, pods)
    });
    eprintln!("  seconds between Jobs: {gaps:.1?}");
    reset(cluster);
    reactions
}

fn of_upstream(cluster: &Cluster, pods: usize, program: &Path) -> Reactions {
    let mut command = Command::new(program);
    command.env_clear().args(UPSTREAM_FLAGS).arg("--kubeconfig").arg(&cluster.kubeconfig);
    let running = Running::start(&mut command);
    let reactions = time_pods("Cluster Autoscaler", cluster, pods);
    drop(running);
    // Passes would stand back for it.
    cluster.plane.admin.delete(LEASES, "cluster-autoscaler");
    reset(cluster);
    reactions
}

/// Each pod needs a node of its own, and comes on time whether or not the last one was served.
fn time_pods(name: &'static str, cluster: &Cluster, pods: usize) -> Reactions {
    let (kube, groups) = (&cluster.plane.admin, &cluster.capi.collection("MachineDeployment"));
    // Not counted: it waits for the autoscaler to start.
    time_pod(kube, groups, 0);
    let began = Instant::now();
    let seconds: Vec<f64> = thread::scope(|scope| {
        let mut trials = Vec::new();
        for serial in 1..=pods {
            let due = began + TIME_BETWEEN_PODS * serial as u32;
            thread::sleep(due.saturating_duration_since(Instant::now()));
            trials.push(scope.spawn(move || time_pod(kube, groups, serial)));
        }
        trials.into_iter().map(|trial| trial.join().unwrap()).collect()
    });
    eprintln!("  {name}: {seconds:.2?}");
    assert_eq!(cluster.resizes().iter().sum::<i64>(), pods as i64 + 1, "one node for each pod");
    Reactions { name, seconds }
}

/// Plays the scheduler, so that the clock starts exactly at its verdict.
fn time_pod(kube: &Kube, groups: &str, serial: usize) -> f64 {
    let group = GROUPS[serial % GROUPS.len()];
    let size = || kube.get(groups, group).unwrap()["spec"]["replicas"].as_u64().unwrap();
    let before = size();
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
    while size() == before {
        assert!(began.elapsed() < PATIENCE, "{group} was not resized");
        thread::sleep(POLL_INTERVAL);
    }
    began.elapsed().as_secs_f64()
}

fn reset(cluster: &Cluster) {
    let kube = &cluster.plane.admin;
    kube.delete_all(PODS);
    wait_up_to(PATIENCE, "the server's cache has no pending pod", || {
        kube.list(&format!("{PODS}?resourceVersion=0")).is_empty()
    });
    kube.delete(LEASES, "autoscale");
    cluster.reset_groups();
}
