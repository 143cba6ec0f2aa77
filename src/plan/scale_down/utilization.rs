//! How full a node is.

use crate::model::{CPU, MEMORY, Node, Pod, Role, Timestamp};
use crate::settings::{GroupSettings, Settings};

#[derive(Clone, Copy)]
pub(super) struct Utilization {
    /// Of the fullest resource that counts.
    pub share: f64,
    pub resource: &'static str,
    pub threshold: f64,
}

impl Utilization {
    pub fn of<'p>(
        node: &Node,
        pods: impl Iterator<Item = &'p Pod> + Clone,
        now: Timestamp,
        group: &GroupSettings,
        settings: &Settings,
    ) -> Self {
        let only_empty = group.removes_only_empty_nodes();
        let is_ignored = |pod: &Pod| match pod.shape.role {
            Role::Daemon => group.ignore_daemonsets_utilization,
            Role::Mirror => settings.ignore_mirror_pods_utilization || only_empty,
            Role::Workload => false,
        };
        let share = |resource: &'static str| {
            let (mut counted, mut offered) = (0.0, node.allocatable.get(resource) as f64);
            for pod in pods.clone().filter(|pod| !pod.is_long_terminating(now)) {
                let amount = pod.shape.requests.get(resource) as f64;
                if is_ignored(pod) { offered -= amount } else { counted += amount }
            }
            (if counted == 0.0 { 0.0 } else { counted / offered.max(1.0) }, resource)
        };
        let ((share, resource), threshold) = match node.allocatable.gpu() {
            Some((gpu, _)) => (share(gpu), group.gpu_utilization_threshold),
            None if node.gpu_type().is_some() => ((0.0, "gpu"), group.gpu_utilization_threshold),
            None => {
                (std::cmp::max_by(share(MEMORY), share(CPU), |a, b| a.0.total_cmp(&b.0)), group.utilization_threshold)
            }
        };
        Self { share, resource, threshold }
    }
}

impl std::fmt::Display for Utilization {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let percent = |share: f64| (share * 1000.0).round() / 10.0;
        write!(
            f,
            "{}% of its {} is requested (threshold {}%)",
            percent(self.share),
            self.resource,
            percent(self.threshold)
        )
    }
}
