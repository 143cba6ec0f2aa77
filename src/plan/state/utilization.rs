//! How full a node is.

use std::collections::BTreeMap;

use super::{ClusterState, StateNode};
use crate::model::{
    AllocatedDevice, Amount, CPU, Device, DeviceUsage, MEMORY, NodeGroup, Pod, Role, Utilization,
    Workloads, is_accelerator,
};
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

/// A node with GPUs is judged by those alone, and any other by the fullest of CPU, memory and
/// its devices.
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
    let (mut by_accelerators, mut by_others) = (Vec::new(), Vec::new());
    // A DaemonSet that has a network device on every node must not make them all look full.
    let holds = |pod: &Pod, driver: &str| {
        pod.shape.role == Role::Workload || (is_accelerator(driver) && !is_overhead(pod))
    };
    for (driver, usage) in device_usage(&state.snapshot.workloads, node.name(), &pods, holds) {
        let (list, threshold) = if is_accelerator(driver) {
            (&mut by_accelerators, group.gpu_utilization_threshold)
        } else {
            (&mut by_others, group.utilization_threshold)
        };
        let resource = format!("{driver} devices");
        list.extend(usage.share().map(|share| Utilization { share, resource, threshold }));
    }
    let gpus =
        node.node.allocatable.gpus().map(|(gpu, _)| measure(gpu, group.gpu_utilization_threshold));
    gpus.chain(by_accelerators).reduce(fuller).unwrap_or_else(|| {
        let usual = fuller(
            measure(MEMORY, group.utilization_threshold),
            measure(CPU, group.utilization_threshold),
        );
        by_others.into_iter().fold(usual, |usual, device| fuller(device, usual))
    })
}

/// By driver: how much of the node's own devices these pods have, where `holds` lets that count.
fn device_usage<'w>(
    workloads: &'w Workloads,
    node: &str,
    pods: &[&Pod],
    holds: impl Fn(&Pod, &str) -> bool,
) -> BTreeMap<&'w str, DeviceUsage> {
    let mut usage: BTreeMap<&str, DeviceUsage> = BTreeMap::new();
    let Some(objects) = &workloads.devices else { return usage };
    for pool in workloads.pools_of(node).iter().filter(|pool| pool.is_usable()) {
        let holders = pods.iter().filter(|pod| holds(pod, &pool.driver));
        let mut claims: Vec<(&String, &String)> = holders
            .flat_map(|pod| pod.resource_claim_names().map(|name| (&pod.shape.namespace, name)))
            .collect();
        claims.sort_unstable();
        claims.dedup();
        let allocated: Vec<&AllocatedDevice> = claims
            .into_iter()
            .filter_map(|(namespace, name)| objects.claim(namespace, name)?.allocation.as_ref())
            .flat_map(|allocation| &allocation.devices)
            .filter(|it| it.pool == pool.name && it.driver == pool.driver)
            .collect();
        let share = |position: usize| share_in_use(&pool.devices[position], &allocated);
        usage.entry(&pool.driver).or_default().add(pool.usage(share));
    }
    usage
}

/// Of a shared device, its fullest capacity.
fn share_in_use(device: &Device, allocated: &[&AllocatedDevice]) -> f64 {
    let own = || allocated.iter().filter(|it| it.device == device.name);
    if own().any(|it| it.share.is_none()) {
        return 1.0;
    }
    let shares = device.capacity.iter().map(|(name, capacity)| {
        let consumed = own().filter_map(|it| it.share.as_ref()?.get(name).copied());
        consumed.sum::<Amount>().share_of(capacity.value)
    });
    shares.fold(0.0, f64::max)
}
