//! Runs the release binary as a whole process, beside the download that it cannot do without.

use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use crate::cluster::{Cluster, PENDING_PER_NODE, Size};
use crate::process::{self, Cost};
use crate::support::control_plane::ADMIN_TOKEN;
use crate::support::run::{Run, Running, binary};
use crate::{USUAL, daemon, median, tables};

const EMPTY_NODES: usize = 10;

pub struct Results {
    pub size: Size,
    pub floor: Figures,
    pub floor_megabytes: f64,
    pub idle: Figures,
    pub idle_requests: Requests,
    pub scale_up: Figures,
    pub removal: Figures,
    /// Otherwise it ran out of time.
    pub is_removal_done: bool,
    pub cluster_autoscaler: Option<Figures>,
}

#[derive(Clone, Copy)]
pub struct Figures {
    pub cost: Cost,
    pub server_cpu_seconds: f64,
}

#[derive(PartialEq)]
pub struct Requests {
    pub reads: usize,
    /// Other than to the Lease and the status.
    pub other_writes: usize,
}

pub fn measure(sizes: &[Size], runs: usize, cluster_autoscaler: Option<&PathBuf>) -> Vec<Results> {
    if sizes.is_empty() {
        return Vec::new();
    }
    let mut cluster = Cluster::start();
    println!("A running pod is {} bytes of JSON.\n", cluster.pod_json_bytes());
    let upstream = |size: &Size| if *size == USUAL { cluster_autoscaler } else { None };
    sizes
        .iter()
        .map(|size| measure_size(&mut cluster, *size, runs, upstream(size)))
        .inspect(tables::print_passes)
        .collect()
}

fn measure_size(
    cluster: &mut Cluster,
    size: Size,
    runs: usize,
    upstream: Option<&PathBuf>,
) -> Results {
    eprintln!("Loading {} nodes", size.nodes);
    cluster.grow_to(size.nodes);
    pass(cluster, "");
    let idle_requests = count_requests(&pass(cluster, "--v=5").1);
    let idle = medians((0..runs).map(|_| {
        let (figures, run) = pass(cluster, "");
        assert_eq!(run.actions(), [""; 0]);
        figures
    }));

    cluster.set_pending(size.pending);
    let needed = (size.pending / PENDING_PER_NODE) as i64;
    let mut floor_megabytes = 0.0;
    // In turns, so that both meet the server in the same mood.
    let (floors, scale_ups): (Vec<_>, Vec<_>) = (0..runs)
        .map(|_| {
            cluster.reset_groups();
            let floor = with_server(cluster, "floor", || download(cluster));
            floor_megabytes = floor.1;
            let (figures, _) = pass(cluster, "");
            assert!(cluster.is_resized_by(needed), "the groups grew by {:?}", cluster.resizes());
            (floor.0, figures)
        })
        .unzip();
    let cluster_autoscaler = upstream.map(|program| {
        medians((0..runs.min(3)).map(|_| {
            cluster.reset_groups();
            with_server(cluster, "cluster-autoscaler", || {
                (daemon::scale_up(cluster, program, needed), ())
            })
            .0
        }))
    });

    cluster.set_pending(0);
    cluster.add_empty_nodes(EMPTY_NODES);
    let (removal, run) = attempt(cluster, "--scale-down-unneeded-time=0s");
    let is_removal_done = cluster.is_resized_by(-(EMPTY_NODES as i64));
    assert!(
        is_removal_done || run.stdout.contains("--timeout"),
        "the groups changed by {:?}",
        cluster.resizes()
    );
    let (floor, scale_up) = (medians(floors), medians(scale_ups));
    Results {
        size,
        floor,
        floor_megabytes,
        idle,
        idle_requests,
        scale_up,
        removal,
        is_removal_done,
        cluster_autoscaler,
    }
}

fn pass(cluster: &Cluster, flags: &str) -> (Figures, Run) {
    let (figures, run) = attempt(cluster, flags);
    (figures, run.cleanly())
}

fn attempt(cluster: &Cluster, flags: &str) -> (Figures, Run) {
    with_server(cluster, "autoscale", || {
        let started = Instant::now();
        let mut command = binary();
        let running = Running::start(
            command
                .env("KUBECONFIG", &cluster.kubeconfig)
                .arg("--output=json")
                .args(flags.split_whitespace()),
        );
        (process::watch(&running, started, || false), running.finish(|| ()))
    })
}

/// The floor: pods and nodes as protobuf from the server's cache, side by side, thrown away. Also
/// their megabytes.
fn download(cluster: &Cluster) -> (Cost, f64) {
    let mut curl = Command::new("curl");
    curl.args([
        "--silent",
        "--fail",
        "--http1.1",
        "--parallel",
        "--parallel-immediate",
        "--noproxy",
        "*",
    ])
    .args([
        "--write-out",
        "%{size_download}\\n",
        "--header",
        "Accept: application/vnd.kubernetes.protobuf",
    ])
    .args(["--oauth2-bearer", ADMIN_TOKEN, "--cacert"])
    .arg(cluster.plane.directory.join("certs/apiserver.crt"));
    for kind in ["pods", "nodes"] {
        curl.args([
            "--output",
            "/dev/null",
            &format!("{}/api/v1/{kind}?resourceVersion=0", cluster.plane.url),
        ]);
    }
    let (started, running) = (Instant::now(), Running::start(&mut curl));
    let cost = process::watch(&running, started, || false);
    let bytes: f64 = running
        .finish(|| ())
        .exits(0)
        .stdout
        .lines()
        .map(|size| size.parse::<f64>().unwrap())
        .sum();
    (cost, bytes / 1e6)
}

fn with_server<T>(cluster: &Cluster, name: &str, work: impl FnOnce() -> (Cost, T)) -> (Figures, T) {
    let before = cluster.server_cpu_seconds();
    let (cost, result) = work();
    eprintln!(
        "  {name}: {:.2} s, {:.2} s of CPU, {:.0} MiB",
        cost.seconds, cost.cpu_seconds, cost.peak_mib
    );
    (Figures { cost, server_cpu_seconds: cluster.server_cpu_seconds() - before }, result)
}

fn medians(runs: impl IntoIterator<Item = Figures>) -> Figures {
    let runs: Vec<Figures> = runs.into_iter().collect();
    let of = |figure: fn(&Figures) -> f64| median(runs.iter().map(figure));
    let cost = Cost {
        seconds: of(|run| run.cost.seconds),
        cpu_seconds: of(|run| run.cost.cpu_seconds),
        peak_mib: of(|run| run.cost.peak_mib),
    };
    Figures { cost, server_cpu_seconds: of(|run| run.server_cpu_seconds) }
}

fn count_requests(run: &Run) -> Requests {
    let (reads, writes): (Vec<&str>, Vec<&str>) = run
        .stderr
        .lines()
        .filter(|line| line.contains(" method="))
        .partition(|line| line.contains(" method=GET"));
    assert!(!reads.is_empty() && !writes.is_empty(), "the log shows no requests: {}", run.stderr);
    let is_expected = |line: &&&str| {
        line.contains("/leases/autoscale") || line.contains("/cluster-autoscaler-status")
    };
    Requests {
        reads: reads.len(),
        other_writes: writes.len() - writes.iter().filter(is_expected).count(),
    }
}
