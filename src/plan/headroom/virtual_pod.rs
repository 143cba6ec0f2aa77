//! The pod in which a group's headroom is counted.

use std::sync::Arc;

use crate::model::{Pod, PodShape, Resources};
use crate::plan::demand::HeadroomDemand;
use crate::settings::Headroom;

/// `workloads` are the pods on the group's nodes, and `empty` is what a new node has for such pods.
pub(super) fn for_group(demand: &HeadroomDemand, workloads: &[&Pod], empty: &Resources) -> Pod {
    let requests = match demand.setting {
        Headroom::Pods { requests, .. } => requests.clone(),
        Headroom::Nodes(_) | Headroom::Percent(_) => typical_requests(workloads, empty),
    };
    let shape = PodShape { requests, rules: demand.rules.clone(), ..PodShape::default() };
    Pod { name: "headroom".into(), shape: Arc::new(shape), ..Pod::default() }
}

/// The size at which half of all that is requested goes to pods at least as large, so that neither
/// many tiny pods nor one large one decides. With no requests to go by, a whole node.
fn typical_requests(pods: &[&Pod], empty: &Resources) -> Resources {
    let fitting =
        pods.iter().map(|pod| &pod.shape.requests).filter(|requests| empty.holds(requests) > 0);
    let mut sized: Vec<(f64, &Resources)> =
        fitting.map(|requests| (requests.share_of(empty), requests)).collect();
    sized.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.milli_cpu.cmp(&a.1.milli_cpu)));
    let mut half_left = sized.iter().map(|(share, _)| share).sum::<f64>() / 2.0;
    for (share, requests) in sized {
        half_left -= share;
        if share > 0.0 && half_left <= 0.0 {
            return requests.clone();
        }
    }
    Resources { milli_cpu: empty.milli_cpu, memory: empty.memory, ..Resources::default() }
}
