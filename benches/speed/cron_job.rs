//! The shipped CronJob with `jobs/watch`, under the real CronJob and Job controllers.
//!
//! This file plays the kubelet: it runs each pod's arguments at once, with the shipped RBAC rules.
//! A real pod starts later, which moves each Job but leaves the gap between two as it is.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::support::control_plane::{AUTOSCALE_TOKEN, ControlPlane};
use crate::support::kube::Kube;
use crate::support::run::{Running, binary};
use crate::support::{items, name, wait_up_to};

const CRON_JOBS: &str = "/apis/batch/v1/namespaces/kube-system/cronjobs";
const JOBS: &str = "/apis/batch/v1/namespaces/kube-system/jobs";
const PODS: &str = "/api/v1/namespaces/kube-system/pods";
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Installs it suspended.
pub fn install(plane: &mut ControlPlane) {
    let mut copy = Command::new("cp");
    copy.arg("-R").arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("jobs")).arg(&plane.directory);
    assert!(copy.status().unwrap().success());
    let overlay = plane.directory.join("overlay");
    fs::create_dir(&overlay).unwrap();
    let kustomization = json!({ "resources": ["../jobs"], "components": ["../jobs/watch"] });
    fs::write(overlay.join("kustomization.yaml"), kustomization.to_string()).unwrap();
    plane.kubectl(&["apply", "--kustomize", overlay.to_str().unwrap()]);
    set_suspended(&plane.admin, true);
    plane.start_controllers("cronjob,job");
}

/// Runs the Jobs for as long as `work` takes. Also logs the seconds between their processes.
pub fn run_during<T>(cluster: &Cluster, work: impl FnOnce() -> T) -> T {
    let (plane, kube) = (&cluster.plane, &cluster.plane.admin);
    let kubeconfig = plane.kubeconfig("autoscale", &plane.url, AUTOSCALE_TOKEN);
    // Resumed any earlier, the controller would start a Job in the middle of the minute.
    wait_up_to(Duration::from_secs(120), "the minute is nearly over", || {
        jiff::Timestamp::now().as_second() % 60 >= 50
    });
    set_suspended(kube, false);
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let kubelet = scope.spawn(|| play_kubelet(kube, &kubeconfig, &is_over));
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        set_suspended(kube, true);
        is_over.store(true, Ordering::SeqCst);
        let runs = kubelet.join().unwrap();
        kube.delete_all(JOBS);
        kube.delete_all(PODS);
        let gaps = runs.windows(2).map(|pair| pair[1].0.duration_since(pair[0].1).as_secs_f64());
        eprintln!("  seconds between Jobs: {:.1?}", gaps.collect::<Vec<_>>());
        result.unwrap()
    })
}

fn set_suspended(kube: &Kube, is_suspended: bool) {
    kube.patch(CRON_JOBS, "autoscale", json!({ "spec": { "suspend": is_suspended } })).unwrap();
}

/// Returns when each process started and ended.
fn play_kubelet(kube: &Kube, kubeconfig: &Path, is_over: &AtomicBool) -> Vec<(Instant, Instant)> {
    thread::scope(|scope| {
        let (mut known, mut runs) = (BTreeSet::new(), Vec::new());
        while !is_over.load(Ordering::SeqCst) {
            // The server's cache has an index by node.
            let unscheduled = "resourceVersion=0&fieldSelector=spec.nodeName=,status.phase=Pending";
            for pod in kube.list(&format!("{PODS}?{unscheduled}")) {
                if pod["metadata"]["deletionTimestamp"].is_null()
                    && known.insert(name(&pod).to_owned())
                {
                    runs.push(scope.spawn(move || run_pod(kube, kubeconfig, &pod)));
                }
            }
            thread::sleep(POLL_INTERVAL);
        }
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    })
}

fn run_pod(kube: &Kube, kubeconfig: &Path, pod: &Value) -> (Instant, Instant) {
    let set_phase = |phase: &str| {
        kube.patch(PODS, &format!("{}/status", name(pod)), json!({ "status": { "phase": phase } }));
    };
    let arguments = items(&pod["spec"]["containers"][0]["args"]).iter().filter_map(Value::as_str);
    let started = Instant::now();
    let running = Running::start(binary().env("KUBECONFIG", kubeconfig).args(arguments));
    set_phase("Running");
    crate::process::await_exit(&running);
    let ended = Instant::now();
    running.finish(|| ()).exits(0);
    set_phase("Succeeded");
    (started, ended)
}
