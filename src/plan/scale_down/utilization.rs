//! How full a node is.

use crate::model::{CPU, MEMORY, Node, Pod, Role};
use crate::settings::{GroupSettings, Settings};

#[derive(Clone)]
pub(crate) struct Utilization {
    /// Of the fullest resource that counts.
    pub share: f64,
    pub resource: String,
    pub threshold: f64,
}

impl Utilization {
    pub fn of<'p>(
        node: &Node,
        pods: impl Iterator<Item = &'p Pod> + Clone,
        group: &GroupSettings,
        settings: &Settings,
    ) -> Self {
        let only_empty = group.removes_only_empty_nodes();
        let is_ignored = |pod: &Pod| match pod.shape.role {
            Role::Daemon => group.ignore_daemonsets_utilization,
            Role::Mirror => settings.ignore_mirror_pods_utilization || only_empty,
            Role::Workload => false,
        };
        let share = |resource: &str| {
            let (mut counted, mut offered) = (0.0, node.allocatable.get(resource) as f64);
            for pod in pods.clone() {
                let amount = pod.shape.requests.get(resource) as f64;
                if is_ignored(pod) { offered -= amount } else { counted += amount }
            }
            (if counted == 0.0 { 0.0 } else { counted / offered.max(1.0) }, resource.to_owned())
        };
        let fuller = |a: (f64, String), b: (f64, String)| std::cmp::max_by(a, b, |a, b| a.0.total_cmp(&b.0));
        let ((share, resource), threshold) = match node.allocatable.gpus().map(|(gpu, _)| share(gpu)).reduce(fuller) {
            Some(fullest) => (fullest, group.gpu_utilization_threshold),
            None => (fuller(share(MEMORY), share(CPU)), group.utilization_threshold),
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
