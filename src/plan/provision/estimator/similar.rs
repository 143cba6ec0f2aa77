//! Whether two groups make the same kind of node, for `--balance-similar-node-groups`.

use crate::model::{
    DevicePool, MEMORY, NodeTemplateSpec, Resources, Role, is_accelerator, is_zone_or_region,
};
use crate::plan::state::{NodeTemplate, is_same_machine};
use crate::settings::Settings;

const POOL_LABELS: [&str; 2] = ["kubernetes.azure.com/agentpool", "agentpool"];
const IGNORED_LABELS: [&str; 8] = [
    "beta.kubernetes.io/fluentd-ds-ready",
    "kops.k8s.io/instancegroup",
    "aksEngineVersion",
    "creationSource",
    "poolName",
    "resourceNameSuffix",
    "kubernetes.azure.com/node-image-version",
    "kubernetes.azure.com/consolidated-additional-properties",
];

/// A group's new node, and its spec.
pub type Described<'a> = (&'a NodeTemplate, &'a NodeTemplateSpec);

pub fn are_similar((a, a_spec): Described, (b, b_spec): Described, settings: &Settings) -> bool {
    let agree_on = |label: &str| {
        a.node.labels.get(label).is_some_and(|value| b.node.labels.get(label) == Some(value))
    };
    if !settings.balancing_label.is_empty() {
        return settings.balancing_label.iter().all(|label| agree_on(label));
    }
    if POOL_LABELS.into_iter().any(agree_on) {
        return true;
    }
    if !have_same_devices(a, b) {
        return false;
    }
    let is_compared = |label: &&String| {
        !IGNORED_LABELS.contains(&label.as_str())
            && !POOL_LABELS.contains(&label.as_str())
            && !is_zone_or_region(label)
            && !settings.balancing_ignore_label.contains(label)
            && !a.per_node_labels.contains(*label)
            && !b.per_node_labels.contains(*label)
    };
    let mut labels = a.node.labels.keys().chain(b.node.labels.keys()).filter(is_compared);
    if a.is_declared == b.is_declared {
        let sizes =
            |it: &NodeTemplate| [it.node.capacity.clone(), it.node.allocatable.clone(), it.free()];
        return are_sizes_close(sizes(a), sizes(b), settings)
            && labels.all(|label| agree_on(label));
    }

    // One of the groups has shown no node, so only what its spec tells can be compared.
    let is_known = |label: &&String| {
        a_spec.labels.contains_key(*label)
            || b_spec.labels.contains_key(*label)
            || (a.node.labels.contains_key(*label) && b.node.labels.contains_key(*label))
    };
    let has_same_size = if a_spec.has_size() && b_spec.has_size() {
        are_sizes_close(declared_sizes(a, a_spec), declared_sizes(b, b_spec), settings)
    } else {
        is_same_machine(&a.node.capacity, &b.node.capacity)
    };
    has_same_size && labels.filter(is_known).all(|label| agree_on(label))
}

/// The same numbers of devices, with the same capacities where both groups have shown a node.
fn have_same_devices(a: &NodeTemplate, b: &NodeTemplate) -> bool {
    let are_alike = |(one, other): (&DevicePool, &DevicePool)| {
        let mut pairs = one.devices.iter().zip(&other.devices);
        (&one.driver, one.devices.len()) == (&other.driver, other.devices.len())
            && pairs.all(|(x, y)| a.is_declared != b.is_declared || x.capacity == y.capacity)
    };
    let is_known_to_both =
        |pool: &&DevicePool| a.is_declared == b.is_declared || is_accelerator(&pool.driver);
    let [a, b] = [a, b].map(|it| it.devices.iter().filter(is_known_to_both).collect::<Vec<_>>());
    a.len() == b.len() && a.into_iter().zip(b).all(are_alike)
}

/// A node's capacity, its allocatable resources, and what its DaemonSets leave of those.
type Sizes = [Resources; 3];

fn declared_sizes(template: &NodeTemplate, spec: &NodeTemplateSpec) -> Sizes {
    let mut allocatable = spec.capacity.clone();
    allocatable.subtract(&spec.reserved);
    let mut free = allocatable.clone();
    for pod in template.daemon_pods.iter().filter(|pod| pod.shape.role == Role::Daemon) {
        free.subtract(&pod.shape.requests);
    }
    [spec.capacity.clone(), allocatable, free]
}

fn are_sizes_close(a: Sizes, b: Sizes, settings: &Settings) -> bool {
    are_close(
        &a[0],
        &b[0],
        |name| if name == MEMORY { settings.memory_difference_ratio.0 } else { 0.0 },
    ) && are_close(&a[1], &b[1], |_| settings.max_allocatable_difference_ratio.0)
        && are_close(&a[2], &b[2], |_| settings.max_free_difference_ratio.0)
}

fn are_close(a: &Resources, b: &Resources, ratio: impl Fn(&str) -> f64) -> bool {
    a.iter().chain(b.iter()).all(|(name, _)| {
        let (a, b) = (a.get(name), b.get(name));
        a.abs_diff(b) as f64 <= a.max(b) as f64 * ratio(name)
    })
}
