//! Cluster Autoscaler on the same cluster, from a cold start.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::cluster::Cluster;
use crate::process::{self, Cost};
use crate::support::run::Running;

/// Nothing that a flag can lift holds it back. It resizes one group in each scan.
pub const FLAGS: &str = "--cloud-provider=clusterapi --address=127.0.0.1:0 --leader-elect=false --scan-interval=100ms \
                     --kube-client-qps=500 --kube-client-burst=1000 --expander=least-waste";
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(600);

/// Until its last resize.
pub fn scale_up(cluster: &Cluster, program: &Path, nodes: i64) -> Cost {
    let mut command = Command::new(program);
    command.env_clear().args(FLAGS.split_whitespace()).arg("--kubeconfig").arg(&cluster.kubeconfig);
    let (started, running) = (Instant::now(), Running::start(&mut command));
    let mut polled = started;
    let cost = process::watch(&running, started, || {
        polled.elapsed() > POLL_INTERVAL && {
            polled = Instant::now();
            cluster.resizes().iter().sum::<i64>() >= nodes || started.elapsed() > PATIENCE
        }
    });
    if !cluster.is_resized_by(nodes) {
        crate::support::run::signal(running.id(), "KILL");
        panic!(
            "Cluster Autoscaler grew the groups by {:?}\n{}",
            cluster.resizes(),
            running.finish(|| ()).stderr
        );
    }
    cost
}
