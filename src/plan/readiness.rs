//! When a node counts as ready.

use crate::model::{Node, NodeCondition};
use crate::settings::Settings;

const STARTUP_PREFIXES: [&str; 2] =
    ["startup-taint.cluster-autoscaler.kubernetes.io/", "ignore-taint.cluster-autoscaler.kubernetes.io/"];

/// Ready by its conditions, done starting, and with the GPUs that its label announces.
pub(super) fn is_ready(node: &Node, settings: &Settings) -> bool {
    node.condition == NodeCondition::Ready
        && !node.taints.iter().any(|taint| is_startup_taint(&taint.key, settings))
        && (node.gpu_type().is_none() || node.allocatable.gpu().is_some())
}

pub(super) fn is_startup_taint(key: &str, settings: &Settings) -> bool {
    let mut prefixes = STARTUP_PREFIXES.into_iter().chain(settings.startup_taint_prefix.iter().map(String::as_str));
    prefixes.any(|prefix| key.starts_with(prefix))
        || settings.startup_taint.iter().chain(&settings.ignore_taint).any(|named| named == key)
}
