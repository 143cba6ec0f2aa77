//! What keeps a pod off every node, and so makes advice about single groups useless.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::{Advice, Case, Remark};
use crate::model::{
    CPU, Labels, MEMORY, Node, NodeTerm, Operator, Pod, Reason, Requirement, Target, Why,
};
use crate::plan::state::{ClusterState, NodeTemplate};
use crate::scheduling::{ClusterSnapshot, FilterFailure, Origin};
use crate::settings::suggestion;

/// The faults in the pod itself. The planner stops at a group's first objection, which may hide
/// them.
pub(super) fn own_faults(
    pod: &Pod,
    answers: &[Remark],
    state: &ClusterState,
    case: Case,
) -> Vec<Remark> {
    let namespace = &pod.shape.namespace;
    let remark = |why, advice| Remark { target: Target::Pod(pod.id()), why, advice };
    let claim = faulty_claim(pod, case).map(|why| {
        let command = case.shell.kubectl(&["-n", namespace, "get", "persistentvolumeclaims"]);
        remark(why, Advice::new("create or fix the claim; no new node would help", command))
    });
    let device_claim = answers
        .iter()
        .find(|answer| answer.why.reason == Reason::DeviceClaim)
        .map(|answer| case.remark(Target::Pod(pod.id()), answer.why.clone()));
    let label = unknown_label(pod, state).map(|why| {
        let remedy = "correct the pod's node selector or affinity, or give a group that label";
        remark(why, Advice::new(remedy, case.shell.kubectl(&["get", "nodes", "--show-labels"])))
    });
    [claim, device_claim, label].into_iter().flatten().collect()
}

/// Asks the volume filter about a blank node. It judges the claims before it looks at any node.
fn faulty_claim(pod: &Pod, case: Case) -> Option<Why> {
    if pod.claims.is_empty() {
        return None;
    }
    let workloads = &case.snapshot.workloads;
    let mut cluster = ClusterSnapshot::new(workloads, [pod]);
    let slot = cluster.add_node(Cow::Owned(Node::default()), Origin::Template);
    match cluster.check_volumes(&cluster.pre_filter(pod), slot) {
        Err(failure @ FilterFailure::Claim { .. }) => Some(failure.why()),
        _ => None,
    }
}

/// A label that the pod cannot do without, and that no node has or would have.
fn unknown_label(pod: &Pod, state: &ClusterState) -> Option<Why> {
    let new_nodes = state.templates.iter().flatten().map(|template| &template.node);
    let known: Vec<&Labels> =
        state.snapshot.nodes.iter().chain(new_nodes).map(|node| &node.labels).collect();
    let has_zone = |requirement: &Requirement| {
        let mut zones = state.templates.iter().flatten().flat_map(|template| &template.zones);
        zones.any(|(zone, _)| requirement.values.contains(zone))
    };
    let is_unknown = |requirement: &&Requirement| {
        matches!(requirement.operator, Operator::In | Operator::Exists)
            && !known.iter().any(|labels| requirement.matches(labels))
            && !has_zone(requirement)
    };
    let rules = &pod.shape.rules;
    let in_every_term = || {
        let terms: &[NodeTerm] = &rules.node_affinity.as_ref()?.0;
        let unknown: Option<Vec<&Requirement>> =
            terms.iter().map(|term| term.labels.0.iter().find(is_unknown)).collect();
        unknown?.first().copied()
    };
    let requirement = rules.node_selector.0.iter().find(is_unknown).or_else(in_every_term)?;
    Some(Why::new(
        Reason::NodeSelector,
        format!(
            "the pod needs the node label {requirement}, which no node or group is known to have{}",
            nearest_label(requirement, &known)
        ),
    ))
}

/// Suggests another value where the key is in use, and otherwise another key.
fn nearest_label(requirement: &Requirement, known: &[&Labels]) -> String {
    let values: BTreeSet<&String> =
        known.iter().filter_map(|labels| labels.get(&requirement.key)).collect();
    match requirement.values.first() {
        Some(value) if !values.is_empty() => {
            suggestion(value, values.into_iter().map(String::as_str))
        }
        _ => {
            let keys: BTreeSet<&String> = known.iter().flat_map(|labels| labels.keys()).collect();
            suggestion(&requirement.key, keys.into_iter().map(String::as_str))
        }
    }
}

/// Whether a label or a toleration would only lead to the group's next objection: its nodes are too
/// small.
pub(super) fn is_too_small_anyway(pod: &Pod, answer: &Remark, state: &ClusterState) -> bool {
    matches!(answer.why.reason, Reason::NodeSelector | Reason::Taint)
        && template_of(answer, state).is_some_and(|template| {
            let free = template.free();
            [CPU, MEMORY].iter().any(|name| pod.shape.requests.get(name) > free.get(name))
        })
}

/// Absent for a group whose new node is not known.
pub(super) fn template_of<'s>(
    answer: &Remark,
    state: &'s ClusterState,
) -> Option<&'s NodeTemplate> {
    let Target::Group(id) = &answer.target else { return None };
    state.templates[state.groups.position(|group| group.id() == id)?].as_ref().ok()
}
