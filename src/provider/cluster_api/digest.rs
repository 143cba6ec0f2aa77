//! The digest that ties a remembered node to the node template spec that made it.
//!
//! The infrastructure template's status is left out, so that a failed read of it does not void the
//! node.

use super::node_template::{PREFIX, capacity_annotations, machine_labels, template_spec};
use super::objects::{InfrastructureStatus, Kind, Scalable};
use crate::model::{GroupState, NodeTemplateSpec, Taint, digest};

/// The Kubernetes version is left out: an upgrade must not keep a group at zero.
pub(super) fn of(object: &Scalable) -> String {
    let spec = &object.spec.template.spec;
    let mut parts = vec![
        format!("{}/{}", spec.infrastructure_ref.kind, spec.infrastructure_ref.name),
        spec.bootstrap.source(),
        spec.failure_domain.clone().unwrap_or_default(),
    ];
    parts.extend(capacity_annotations(object).map(|(name, text)| format!("{name}={text}")));
    parts.extend(machine_labels(object).iter().map(|(key, value)| format!("{key}={value}")));
    let lasting = spec.taints.iter().filter(|taint| !taint.is_initial());
    parts.extend(lasting.map(|taint| taint.taint.clone().into_model().to_string()));
    hexadecimal(&parts)
}

/// Gives today's digest to what was stored under the first form of it, which lacks the bootstrap
/// source.
pub(super) fn upgrade(state: &mut GroupState, object: &Scalable, kind: Kind, sets: &[&Scalable]) {
    let first = first_form(object);
    if let Some(node) = state.template_cache.last_node()
        && node.definition == first.digest
        // A later MachineSet means a change of the template that the first form could not show.
        && sets.iter().all(|set| set.metadata.created() <= node.seen)
    {
        state.template_cache.migrate_digest(of(object));
    }
    let current = || {
        template_spec(object, kind, true, &InfrastructureStatus::default(), "")
            .0
            .digest_with_taints()
    };
    state.anti_flapping.migrate_digest(&first.digest_with_taints(), current);
}

/// The digest and the taints as stored state of that form has them. This must never change.
fn first_form(object: &Scalable) -> NodeTemplateSpec {
    let (metadata, spec) = (&object.metadata, &object.spec.template.spec);
    let items = |name: &str| {
        metadata
            .annotation(&format!("{PREFIX}{name}"))
            .unwrap_or_default()
            .split(',')
            .map(str::trim)
    };
    let mut labels = machine_labels(object);
    labels.extend(
        items("labels")
            .filter_map(|item| item.split_once('='))
            .map(|(key, value)| (key.into(), value.into())),
    );
    let mut taints: Vec<Taint> =
        spec.taints.iter().map(|taint| taint.taint.clone().into_model()).collect();
    for taint in items("taints").filter_map(|item| item.parse::<Taint>().ok()) {
        taints.retain(|other| (&other.key, other.effect) != (&taint.key, taint.effect));
        taints.push(taint);
    }

    let mut parts =
        vec![spec.infrastructure_ref.name.clone(), spec.failure_domain.clone().unwrap_or_default()];
    for key in metadata.annotations.keys() {
        if let Some((name, text)) = key.strip_prefix(PREFIX).zip(metadata.annotation(key)) {
            parts.push(format!("{name}={}", text.trim()));
        }
    }
    parts.extend(labels.iter().map(|(key, value)| format!("{key}={value}")));
    parts.extend(taints.iter().map(ToString::to_string));
    NodeTemplateSpec {
        digest: hexadecimal(&parts),
        taints: Some(taints),
        ..NodeTemplateSpec::default()
    }
}

fn hexadecimal(parts: &[String]) -> String {
    format!("{:016x}", digest(&parts.join("\n")))
}
