//! Tells an AKS upgrade that stopped half-way from a scale-up that failed. Both leave the pool
//! `Failed`, and the pool states the goal as its current version from the moment an upgrade starts.

use super::labels::{NODE_IMAGE, UPGRADE_STATUS};
use super::machines::NodeIndex;
use super::objects::{AgentPool, ErrorDetail};
use super::read::Reading;
use crate::model::Node;

/// Only an upgrade or update drains nodes, as we never lower a pool's count below its VMs.
const CODE_PARTS: [&str; 3] = ["upgrade", "drain", "pdb"];

/// What shows that an upgrade is unfinished. Any PUT would resume it.
pub(super) fn sign_of_stopped_upgrade(
    pool: &AgentPool,
    reading: &Reading,
    nodes: &NodeIndex,
) -> Option<String> {
    let (properties, state) = (&pool.properties, &pool.properties.provisioning_state);
    let members: Vec<&Node> = reading.vms.iter().filter_map(|vm| nodes.node(vm)).collect();
    let is_quarantined = |node: &&&Node| {
        node.labels
            .get(UPGRADE_STATUS)
            .is_some_and(|status| status.eq_ignore_ascii_case("Quarantined"))
    };
    if let Some(node) = members.iter().find(is_quarantined) {
        return Some(format!(
            "{} has the label {UPGRADE_STATUS}=Quarantined, which must be removed",
            node.name
        ));
    }
    if state.is("Canceled") {
        return Some("the operation was aborted".into());
    }
    if !state.is("Failed") {
        return None;
    }
    if properties.status.provisioning_error.as_ref().is_some_and(names_an_upgrade) {
        return Some("the operation failed".into());
    }
    let (goal, current) =
        (&properties.orchestrator_version, &properties.current_orchestrator_version);
    if versions_differ(goal, current) {
        return Some(format!("the pool is at {current}, not {goal}"));
    }
    let goal = if current.is_empty() { goal } else { current };
    for node in &members {
        if versions_differ(goal, &node.kubelet_version) {
            return Some(format!("{} runs {}, not {goal}", node.name, node.kubelet_version));
        }
        // A node that was patched in place has a suffix on its image's name.
        let (image, own) = (
            &properties.node_image_version,
            node.labels.get(NODE_IMAGE).map_or("", String::as_str),
        );
        if !own.starts_with(image.as_str()) && !image.starts_with(own) {
            return Some(format!("{} runs the image {own}, not {image}", node.name));
        }
    }
    // A failed scale-up may put the count back and leave its failed VMs, which are no surge nodes.
    let working = reading.shown_target().saturating_sub(nodes.failed_unregistered_count(reading));
    let has_surge = reading.pool_count().is_some_and(|count| count < working);
    // A deletion that failed may leave the same numbers.
    (has_surge && reading.deletion_failure.is_none())
        .then(|| "the pool has more VMs than its count".into())
}

fn names_an_upgrade(error: &ErrorDetail) -> bool {
    let code = error.code.to_lowercase();
    CODE_PARTS.iter().any(|part| code.contains(part)) || error.details.iter().any(names_an_upgrade)
}

/// In the parts that both state: a goal may leave out the patch version.
fn versions_differ(one: &str, other: &str) -> bool {
    let numbers = |version: &str| -> Vec<u32> {
        version
            .trim_start_matches('v')
            .split(['.', '-', '+'])
            .take(3)
            .map_while(|part| part.parse().ok())
            .collect()
    };
    numbers(one).into_iter().zip(numbers(other)).any(|(one, other)| one != other)
}
