//! What each ProvisioningRequest and CapacityBuffer asks for now, as virtual pods.

mod buffers;
mod requests;

use std::sync::Arc;

pub use buffers::BufferState;
pub use requests::{RequestStage, RequestState};

use super::ClusterState;
use crate::model::{
    BudgetCause, CapacityCause, CapacityObject, DEFAULT_POD_LIMIT, Placement, Pod, PodShape,
    Resources, Role, Why,
};

/// What Kubernetes supports in one cluster.
const MOST_PODS: i64 = 150_000;

#[derive(Default)]
pub struct CapacityState<'a> {
    /// Those with a booking first, then the oldest.
    pub requests: Vec<RequestState<'a>>,
    pub buffers: Vec<BufferState<'a>>,
}

impl CapacityState<'_> {
    pub fn virtual_pods(&self) -> impl Iterator<Item = &Pod> {
        let of_requests = self.requests.iter().flat_map(|request| &request.pod_sets);
        of_requests.chain(self.buffers.iter().map(|buffer| &buffer.pods)).flatten()
    }
}

pub(super) fn build(state: &mut ClusterState) {
    let objects = &state.snapshot.workloads.capacity;
    state.problems.extend(objects.problems.iter().cloned());
    if objects.requests.is_empty() && objects.buffers.is_empty() {
        return;
    }
    let mut maker = PodMaker::new(state);
    let requests = requests::resolve(state, &mut maker);
    state.capacity = CapacityState { requests, buffers: buffers::resolve(state, &mut maker) };
}

/// Makes virtual pods, and no more of them than a cluster can have.
struct PodMaker {
    /// Of all nodes, with every group at its maximum.
    most: Resources,
    left: i64,
}

impl PodMaker {
    fn new(state: &ClusterState) -> Self {
        let mut most = Resources::default();
        for node in &state.nodes {
            most.add(&node.node.allocatable);
        }
        for (group, template) in state.groups.iter().zip(&state.templates) {
            let Ok(template) = template else { continue };
            let nodes = i64::from(group.limits.max.size.saturating_sub(group.counts.ready));
            for (name, amount) in template.node.allocatable.iter() {
                most.set(name, most.get(name).saturating_add(amount.saturating_mul(nodes)));
            }
        }
        Self { most, left: MOST_PODS }
    }

    /// Checks a count by arithmetic alone, before any pod is made.
    fn check(&self, pod: &Pod, count: i64) -> Result<(), Why> {
        // A pod that is too large for any node gets each group's answer instead.
        let is_few = count <= i64::from(DEFAULT_POD_LIMIT);
        if count > MOST_PODS || (count > self.most_like(pod) && !is_few) {
            return Err(CapacityCause::TooMany { pods: count }.into());
        }
        Ok(())
    }

    /// Only by the resources that every node has, as devices may be served in other ways.
    fn most_like(&self, pod: &Pod) -> i64 {
        let requests = &pod.shape.requests;
        let requests = Resources {
            milli_cpu: requests.milli_cpu,
            memory: requests.memory,
            ..Resources::default()
        };
        i64::from(self.most.holds(&requests)).min(MOST_PODS)
    }

    /// They are called `NAME-SUFFIX-0` and so on.
    fn make(
        &mut self,
        object: &CapacityObject,
        suffix: &str,
        template: &Pod,
        count: i64,
    ) -> Result<Vec<Pod>, Why> {
        if count > self.left {
            return Err(BudgetCause::Pod.into());
        }
        self.left -= count;
        let shape = PodShape {
            role: Role::Workload,
            owner: None,
            gang: None,
            consumes: None,
            ..(*template.shape).clone()
        };
        let shape = Arc::new(shape);
        let pod = |number| {
            let name = format!("{}-{suffix}-{number}", object.name);
            Pod {
                uid: format!("{}/{name}", object.namespace),
                name,
                created: object.created,
                placement: Placement::Unschedulable,
                claims: template.claims.clone(),
                shape: shape.clone(),
                ..Pod::default()
            }
        };
        Ok((0..count).map(pod).collect())
    }
}
