//! The devices that a group's new node would have.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Source;
use super::observe::Sample;
use super::vote::most_common;
use crate::model::{DevicePool, DeviceSpec, Node, Resources, SeenNode, SeenPool, is_accelerator};
use crate::plan::state::{ClusterState, GroupStatus, StateNode};
use crate::scheduling;

/// In a new node's capacity: its GPUs that come through claims. No pod can request it.
const CLAIMED_GPUS: &str = "resource.k8s.io/gpu";

/// For each driver, the pools that most of the newest nodes have.
pub(super) fn observe(sample: &Sample, expected: Option<&SeenNode>) -> Vec<Arc<SeenPool>> {
    let pools_of = |member: &StateNode| {
        sample.workloads.pools_of(member.name()).iter().filter(|pool| pool.is_usable())
    };
    let recent = sample.recent();
    let drivers: BTreeSet<&String> =
        recent.iter().flat_map(|member| pools_of(member)).map(|pool| &pool.driver).collect();
    let mut seen: Vec<Arc<SeenPool>> = Vec::new();
    for &driver in &drivers {
        let own = |member: &StateNode| -> Vec<&DevicePool> {
            pools_of(member).filter(|pool| pool.driver == *driver).collect()
        };
        // A GPU driver that has failed on some nodes says nothing of the next.
        if !is_accelerator(driver) && sample.compare(recent, |it| !own(it).is_empty()).is_lt() {
            continue;
        }
        let held: Vec<_> = recent.iter().map(|it| own(it)).filter(|it| !it.is_empty()).collect();
        let sizes = held.iter().map(|pools| pools.iter().map(|it| it.devices.len()).sum::<usize>());
        let typical = most_common(sizes).into_iter().flat_map(|position| &held[position]);
        seen.extend(typical.map(|pool| Arc::new(SeenPool::of(pool))));
    }

    // Slices come late and go with the driver's pod, as in a drain. To forget them then would keep
    // the group at zero.
    let shows_absence = sample.workloads.devices.is_some()
        && recent
            .iter()
            .any(|member| !sample.is_new(member.node) && member.node.removal().is_none());
    let is_kept = |pool: &&Arc<SeenPool>| {
        !drivers.contains(&pool.driver) && (is_accelerator(&pool.driver) || !shows_absence)
    };
    seen.extend(expected.iter().flat_map(|node| &node.devices).filter(is_kept).cloned());
    seen.sort_by(|a, b| a.driver.cmp(&b.driver));
    seen
}

/// For each driver, the settings outrank the group's own annotations, which say less.
pub fn declared_devices<'g>(group: &'g GroupStatus) -> impl Iterator<Item = &'g DeviceSpec> {
    let listed = &group.settings.devices;
    let annotated = group.group.template_spec.devices.iter();
    listed
        .iter()
        .chain(annotated.filter(|it| listed.iter().all(|other| other.driver() != it.driver())))
}

/// For each driver, what a node of the group's present spec has shown outranks what is declared.
pub(super) fn of_new_node(
    seen: &[Arc<SeenPool>],
    source: Source,
    group: &GroupStatus,
    state: &ClusterState,
) -> Vec<DevicePool> {
    let Some(objects) = &state.snapshot.workloads.devices else { return Vec::new() };
    let seen: Vec<DevicePool> = seen.iter().map(|pool| pool.to_pool()).collect();
    let declared = DeviceSpec::pools(&declared_devices(group).cloned().collect::<Vec<_>>(), "");
    let (mut pools, mut others) =
        if source == Source::OutdatedNodes { (declared, seen) } else { (seen, declared) };
    others.retain(|other| pools.iter().all(|pool| pool.driver != other.driver));
    pools.append(&mut others);
    pools.sort_by(|a, b| a.driver.cmp(&b.driver));
    for rule in &objects.taint_rules {
        let covered =
            pools.iter_mut().filter(|it| rule.driver.as_ref().is_none_or(|d| *d == it.driver));
        for device in covered.flat_map(|pool| &mut pool.devices) {
            device.taints.push(rule.taint.clone());
        }
    }
    pools
}

/// So that `--gpu-total` and the expanders see them.
pub(super) fn count_gpus(node: &mut Node, pools: &[DevicePool]) {
    let accelerators = pools.iter().filter(|pool| is_accelerator(&pool.driver));
    let count: f64 = accelerators.map(|pool| pool.usage(|_| 0.0).total).sum();
    if node.capacity.gpu().is_none() {
        node.capacity.set(CLAIMED_GPUS, count as i64);
    }
}

pub(super) fn served(pools: &[DevicePool], state: &ClusterState) -> Resources {
    match &state.snapshot.workloads.devices {
        Some(objects) if !pools.is_empty() => scheduling::served_resources(objects, pools),
        _ => Resources::default(),
    }
}
