//! Properties of pods that let a search skip work.

use std::sync::Arc;

use crate::model::{HOSTNAME_LABEL, Pod};

/// Whether placing other pods can make a node fit this one that did not.
pub fn depends_on_other_pods(pod: &Pod) -> bool {
    !pod.shape.rules.spread.is_empty() || !pod.shape.rules.affinity.is_empty()
}

/// Whether every node gives both pods the same answer.
pub fn are_equivalent(a: &Pod, b: &Pod) -> bool {
    // The successor of a bound pod gets new claims from the templates.
    let are_bound = a.node().is_some() && b.node().is_some();
    are_alike_but_for_devices(a, b) && (are_bound || a.generated_claims == b.generated_claims)
}

pub(super) fn are_alike_but_for_devices(a: &Pod, b: &Pod) -> bool {
    Arc::ptr_eq(&a.shape, &b.shape) && a.claims == b.claims
}

/// Whether two such pods never share a node.
pub fn is_one_per_node(pod: &Pod) -> bool {
    let shape = &pod.shape;
    let avoids_itself = shape.rules.anti_affinity.iter().any(|term| {
        term.topology_key == HOSTNAME_LABEL
            && term.pods.selector.as_ref().is_some_and(|selector| selector.matches(&shape.labels))
    });
    avoids_itself || !shape.rules.host_ports.is_empty()
}
