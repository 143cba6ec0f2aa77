//! How full a node is.

use super::{ClusterState, StateNode};
use crate::model::{CPU, MEMORY, NodeGroup, Pod, Role, Utilization};
use crate::plan::drainability::is_expendable;
use crate::settings::GroupSettings;

pub(super) fn measure_all(state: &mut ClusterState) {
    let unmanaged = state.settings.for_group(&NodeGroup::default());
    for id in state.nodes.keys() {
        let node = &state.nodes[id];
        let settings = node.group.map_or(&unmanaged, |g| &state.groups[g].settings);
        state.nodes[id].utilization = of(state, node, settings);
    }
}

/// A node with GPUs is judged by those alone, and any other by the fuller of CPU and memory.
fn of(state: &ClusterState, node: &StateNode, group: &GroupSettings) -> Utilization {
    let counts = |pod: &&Pod| {
        !state.is_own_pod(pod)
            && !is_expendable(pod, state.settings)
            && !state.drain_rules.is_given_up(pod, state.now)
    };
    let pods: Vec<&Pod> = node.pods.iter().copied().filter(counts).collect();
    let is_overhead = |pod: &Pod| match pod.shape.role {
        Role::Daemon => group.ignore_daemonsets_utilization,
        Role::Mirror => {
            state.settings.ignore_mirror_pods_utilization || group.removes_only_empty_nodes()
        }
        Role::Workload => false,
    };
    let measure = |resource: &str, threshold: f64| {
        let (mut requested, mut offered) = (0.0, node.node.allocatable.get(resource) as f64);
        for pod in &pods {
            let amount = pod.shape.requests.get(resource) as f64;
            if is_overhead(pod) {
                offered -= amount;
            } else {
                requested += amount;
            }
        }
        Utilization {
            share: requested / offered.max(1.0),
            resource: resource.to_owned(),
            threshold,
        }
    };
    let fuller = |a: Utilization, b: Utilization| if a.share > b.share { a } else { b };
    let gpus =
        node.node.allocatable.gpus().map(|(gpu, _)| measure(gpu, group.gpu_utilization_threshold));
    gpus.reduce(fuller).unwrap_or_else(|| {
        fuller(
            measure(MEMORY, group.utilization_threshold),
            measure(CPU, group.utilization_threshold),
        )
    })
}
