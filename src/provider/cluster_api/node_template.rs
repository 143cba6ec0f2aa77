//! What a group's annotations and infrastructure template say about the nodes it makes.

use std::collections::{BTreeMap, BTreeSet};

use super::groups::{Found, stated};
use super::objects::{InfrastructureStatus, Kind, MachineTaint, Reference, Scalable};
use super::read::concurrently;
use super::{ClusterApi, digest};
use crate::kube::wire;
use crate::model::{
    ARCH_LABEL, CPU, DeviceSpec, EPHEMERAL_STORAGE, Effect, Labels, MEMORY, NodeTemplateSpec,
    OS_LABEL, PODS, Problem, Reason, Resources, Taint, ZONE_LABEL, quantity,
};

pub(super) const PREFIX: &str = "capacity.cluster-autoscaler.kubernetes.io/";
const RESOURCES: [(&str, &str); 4] =
    [("cpu", CPU), ("memory", MEMORY), ("ephemeral-disk", EPHEMERAL_STORAGE), ("maxPods", PODS)];

impl ClusterApi {
    pub(super) async fn add_node_templates(&self, found: &mut Found<'_>) {
        let key = |object: &Scalable| -> (String, Reference) {
            (
                object.metadata.namespace.clone(),
                object.spec.template.spec.infrastructure_ref.clone(),
            )
        };
        let wanted: BTreeSet<_> =
            found.groups.iter().map(|(_, source)| key(source.object)).collect();
        let reads = wanted
            .iter()
            .map(|(namespace, reference)| self.read_infrastructure(namespace, reference));
        let templates: BTreeMap<_, _> = wanted.iter().zip(concurrently(reads).await).collect();
        for (group, source) in &mut found.groups {
            let template = &templates[&key(source.object)];
            let status = template.clone().unwrap_or_default().status;
            let has_machines = source.kind != Kind::Pool
                || !source.machines.is_empty()
                || !status.infrastructure_machine_kind.is_empty();
            let (spec, faults) = template_spec(
                source.object,
                source.kind,
                has_machines,
                &status,
                &self.options.default_arch,
            );
            group.template_spec = spec;
            if let Err(failure) = template {
                group.template_spec.remedy += &format!(" ({failure})");
            }
            if !faults.is_empty() {
                // An incomplete template could add nodes that no pod can use.
                group.template_spec.capacity = Default::default();
                group.template_spec.remedy = faults.join("; ");
            }
            found.problems.extend(
                faults
                    .into_iter()
                    .map(|fault| Problem::group(&group.id, Reason::InvalidConfiguration, fault)),
            );
            if group.target_size == 0 && !group.knows_node_size() {
                let message = format!(
                    "the group cannot scale up from zero, as its node size is unknown; {}",
                    group.template_spec.remedy
                );
                found.problems.push(Problem::group(&group.id, Reason::NoNodeShape, message));
            }
        }
    }
}

/// The node template spec, and what is wrong with the annotations.
pub(super) fn template_spec(
    object: &Scalable,
    kind: Kind,
    has_machines: bool,
    infrastructure: &InfrastructureStatus,
    default_arch: &str,
) -> (NodeTemplateSpec, Vec<String>) {
    let template = &object.spec.template;
    // Only a Machine carries labels and taints to a Node, and a pool gives its Machines no taints.
    let taints: &[MachineTaint] = if kind == Kind::Pool { &[] } else { &template.spec.taints };
    let mut spec = NodeTemplateSpec {
        digest: digest::of(object),
        capacity: wire::resources(&infrastructure.capacity, 0),
        labels: if has_machines { machine_labels(object) } else { Labels::new() },
        taints: (!taints.is_empty())
            .then(|| taints.iter().map(|taint| taint.taint.clone().into_model()).collect()),
        remedy: format!(
            "annotate the group with {PREFIX}cpu and {PREFIX}memory, or give its infrastructure template a status.capacity"
        ),
        ..NodeTemplateSpec::default()
    };
    let info = &infrastructure.node_info;
    for (label, stated, usual) in [
        (ARCH_LABEL, &info.architecture, default_arch),
        (OS_LABEL, &info.operating_system, "linux"),
    ] {
        spec.guessed_labels
            .insert(label.to_owned(), if stated.is_empty() { usual } else { stated }.to_owned());
    }
    // Most providers name their failure domains after zones, so this is a fair guess.
    if let Some(zone) = &template.spec.failure_domain
        && !zone.is_empty()
    {
        spec.guessed_labels.insert(ZONE_LABEL.to_owned(), zone.clone());
    }

    let mut faults = Vec::new();
    for (name, text) in capacity_annotations(object) {
        if let Err(error) = annotate(&mut spec, name, text, object) {
            faults.push(format!("the annotation {PREFIX}{name}: {error}"));
        }
    }
    set_startup_taints_apart(&mut spec, taints);
    (spec, faults)
}

/// Each by its name after the prefix.
pub(super) fn capacity_annotations(object: &Scalable) -> impl Iterator<Item = (&str, &str)> {
    object
        .metadata
        .annotations
        .keys()
        .filter_map(|key| key.strip_prefix(PREFIX).zip(stated(&object.metadata, key)))
}

pub(super) fn machine_labels(object: &Scalable) -> Labels {
    object
        .spec
        .template
        .metadata
        .labels
        .clone()
        .into_iter()
        .filter(|(key, _)| reaches_the_node(key))
        .collect()
}

fn set_startup_taints_apart(spec: &mut NodeTemplateSpec, template: &[MachineTaint]) {
    let Some(mut lasting) = spec.taints.take() else { return };
    let initial: Vec<Taint> = template
        .iter()
        .filter(|taint| taint.is_initial())
        .map(|taint| taint.taint.clone().into_model())
        .collect();
    lasting.retain(|taint| {
        !initial.iter().any(|other| (&other.key, other.effect) == (&taint.key, taint.effect))
    });
    for taint in initial {
        // Start-up taints go by key, and a node must not count as starting for one that stays or
        // repels nothing.
        let shares_key = lasting.iter().any(|other| other.key == taint.key);
        if !shares_key && taint.effect != Effect::PreferNoSchedule {
            spec.startup_taints.push(taint.key);
        }
    }
    spec.taints = (!lasting.is_empty()).then_some(lasting);
}

fn annotate(
    spec: &mut NodeTemplateSpec,
    name: &str,
    text: &str,
    object: &Scalable,
) -> Result<(), String> {
    let items = || text.split(',').map(str::trim).filter(|item| !item.is_empty());
    let pair = |item: &str| {
        item.split_once('=')
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .ok_or(format!("{item:?} is not like key=value"))
    };
    let sibling = |name: &str| stated(&object.metadata, &format!("{PREFIX}{name}"));
    match name {
        // With a driver and no type, the GPUs come through claims alone.
        "gpu-count" if sibling("gpu-type").is_some() || sibling("dra-driver").is_none() => {
            spec.capacity.set_quantity(sibling("gpu-type").unwrap_or("nvidia.com/gpu"), text)?
        }
        "gpu-count" | "gpu-type" => {}
        "dra-driver" => {
            let count = quantity::parse(sibling("gpu-count").unwrap_or("0"))?;
            if count > 0 {
                spec.devices.push(DeviceSpec::gpus(text, count.try_into().unwrap_or(u32::MAX))?);
            }
        }
        "labels" => spec.labels.extend(items().map(pair).collect::<Result<Vec<_>, _>>()?),
        "taints" => {
            let taints = spec.taints.get_or_insert_default();
            for item in items() {
                let taint: Taint = item.parse()?;
                taints.retain(|other| (&other.key, other.effect) != (&taint.key, taint.effect));
                taints.push(taint);
            }
        }
        "csi-driver" => {
            for item in items() {
                let (driver, limit) = pair(item)?;
                spec.volume_limits.insert(
                    driver,
                    limit.parse().map_err(|_| format!("{item:?} is not like driver=16"))?,
                );
            }
        }
        // Upstream adds to these keys from time to time, so an unknown one is no fault.
        _ => {
            if let Some((_, resource)) = RESOURCES.iter().find(|(key, _)| *key == name) {
                let mut amount = Resources::default();
                amount.set_quantity(resource, text)?;
                // No node has none of these, so 0 is another way to leave the annotation unset.
                if amount.get(resource) > 0 {
                    spec.capacity.set(resource, amount.get(resource));
                }
            }
        }
    }
    Ok(())
}

/// The Machine labels that Cluster API copies to the Node.
fn reaches_the_node(key: &str) -> bool {
    let domain = key.split('/').next().unwrap_or_default();
    let is_within = |parent: &str| {
        domain == parent
            || domain.strip_suffix(parent).is_some_and(|subdomain| subdomain.ends_with('.'))
    };
    domain == "node-role.kubernetes.io"
        || is_within("node-restriction.kubernetes.io")
        || is_within("node.cluster.x-k8s.io")
}
