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
    // Each kind has its own allowance, so that large requests cannot take a buffer's nodes away.
    let requests = requests::resolve(state, &mut PodMaker::new(state));
    let buffers = buffers::resolve(state, &mut PodMaker::new(state));
    state.capacity = CapacityState { requests, buffers };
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

    /// Checks so many of each pod by arithmetic alone, before any is made.
    fn check(&self, sets: &[(&Pod, i64)]) -> Result<(), Why> {
        let sum = |of_pod: fn(&Resources) -> i64| {
            let amounts =
                sets.iter().map(|(pod, count)| of_pod(&pod.shape.requests).saturating_mul(*count));
            amounts.fold(0, i64::saturating_add)
        };
        let pods = sum(|_| 1);
        let is_too_much = pods > self.most.pods
            || sum(|it| it.milli_cpu) > self.most.milli_cpu
            || sum(|it| it.memory) > self.most.memory;
        // A pod that is too large for any node gets each group's answer instead.
        if is_too_much && pods > i64::from(DEFAULT_POD_LIMIT) {
            return Err(CapacityCause::TooMany { pods }.into());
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
