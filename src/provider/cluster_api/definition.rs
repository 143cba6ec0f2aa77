//! What a group's annotations and infrastructure template say about the nodes it makes.

use super::ClusterApi;
use super::groups::Found;
use super::objects::{InfrastructureStatus, Reference, Scalable};
use crate::cluster::wire::{self, Taint};
use crate::model::{
    ARCH_LABEL, CPU, Definition, EPHEMERAL_STORAGE, MEMORY, OS_LABEL, PODS, Problem, Reason, ZONE_LABEL, digest,
};

const PREFIX: &str = "capacity.cluster-autoscaler.kubernetes.io/";
const RESOURCES: [(&str, &str); 4] =
    [("cpu", CPU), ("memory", MEMORY), ("ephemeral-disk", EPHEMERAL_STORAGE), ("maxPods", PODS)];

impl ClusterApi {
    pub(super) async fn add_definitions(&self, found: &mut Found<'_>) {
        let key = |object: &Scalable| -> (String, Reference) {
            (object.metadata.namespace.clone(), object.spec.template.spec.infrastructure_ref.clone())
        };
        let templates = self.read_templates(found.groups.iter().map(|(_, object)| key(object)).collect()).await;
        for (group, object) in &mut found.groups {
            let template = &templates[&key(object)];
            let (definition, faults) =
                define(object, &template.clone().unwrap_or_default(), &self.options.default_arch);
            group.definition = definition;
            if let Err(failure) = template {
                group.definition.remedy += &format!(" ({failure})");
            }
            if !faults.is_empty() {
                // Half a description could buy nodes that no pod can use.
                group.definition.capacity = Default::default();
                group.definition.remedy = faults.join("; ");
            }
            found
                .problems
                .extend(faults.into_iter().map(|fault| Problem::group(&group.id, Reason::InvalidConfiguration, fault)));
            if group.target == 0 && !group.knows_node_size() {
                let message =
                    format!("it cannot grow from zero, as its node size is unknown; {}", group.definition.remedy);
                found.problems.push(Problem::group(&group.id, Reason::NoNodeShape, message));
            }
        }
    }
}

/// The definition, and what is wrong with the annotations.
fn define(object: &Scalable, infrastructure: &InfrastructureStatus, default_arch: &str) -> (Definition, Vec<String>) {
    let template = &object.spec.template;
    let mut definition = Definition {
        capacity: wire::resources(&infrastructure.capacity, 0),
        labels: template.metadata.labels.clone().into_iter().filter(|(key, _)| reaches_the_node(key)).collect(),
        taints: Some(template.spec.taints.iter().cloned().map(Taint::into_model).collect())
            .filter(|taints: &Vec<_>| !taints.is_empty()),
        remedy: format!(
            "annotate it with {PREFIX}cpu and {PREFIX}memory, or give its infrastructure template a status.capacity"
        ),
        ..Definition::default()
    };
    let info = &infrastructure.node_info;
    for (label, stated, usual) in
        [(ARCH_LABEL, &info.architecture, default_arch), (OS_LABEL, &info.operating_system, "linux")]
    {
        definition.guessed_labels.insert(label.to_owned(), if stated.is_empty() { usual } else { stated }.to_owned());
    }
    // Most providers name their failure domains after zones, so this is a fair guess.
    definition.guessed_labels.extend(
        template.spec.failure_domain.clone().filter(|zone| !zone.is_empty()).map(|zone| (ZONE_LABEL.to_owned(), zone)),
    );

    let annotations = object
        .metadata
        .annotations
        .keys()
        .filter_map(|key| Some((key.strip_prefix(PREFIX)?, object.metadata.annotation(key)?.trim())));
    let mut faults = Vec::new();
    for (name, text) in annotations.clone() {
        if let Err(error) = annotate(&mut definition, name, text, object) {
            faults.push(format!("the annotation {PREFIX}{name}: {error}"));
        }
    }
    // The template's status is left out, so that a failed read of it does not void the last node.
    let stated: Vec<String> = annotations.map(|(name, text)| format!("{name}={text}")).collect();
    let labels: Vec<String> = definition.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let taints: Vec<String> = definition.taints.iter().flatten().map(ToString::to_string).collect();
    let sources =
        [template.spec.infrastructure_ref.name.clone(), template.spec.failure_domain.clone().unwrap_or_default()];
    definition.digest = format!("{:016x}", digest(&[&sources, &stated[..], &labels, &taints].concat().join("\n")));
    (definition, faults)
}

fn annotate(definition: &mut Definition, name: &str, text: &str, object: &Scalable) -> Result<(), String> {
    let items = || text.split(',').map(str::trim).filter(|item| !item.is_empty());
    let pair = |item: &str| {
        item.split_once('=')
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .ok_or(format!("{item:?} is not like key=value"))
    };
    let sibling = |name: &str| object.metadata.annotation(&format!("{PREFIX}{name}")).map(str::trim);
    match name {
        "gpu-count" if sibling("dra-driver").is_none() => {
            definition.capacity.set_quantity(sibling("gpu-type").unwrap_or("nvidia.com/gpu"), text)?
        }
        "gpu-count" | "gpu-type" | "dra-driver" => {}
        "labels" => definition.labels.extend(items().map(pair).collect::<Result<Vec<_>, _>>()?),
        "taints" => {
            let taints = definition.taints.get_or_insert_default();
            for item in items() {
                let taint: crate::model::Taint = item.parse()?;
                taints.retain(|other| (&other.key, other.effect) != (&taint.key, taint.effect));
                taints.push(taint);
            }
        }
        "csi-driver" => {
            for item in items() {
                let (driver, limit) = pair(item)?;
                definition
                    .volume_limits
                    .insert(driver, limit.parse().map_err(|_| format!("{item:?} is not like driver=16"))?);
            }
        }
        // Upstream adds to these keys from time to time, so an unknown one is no fault.
        _ => {
            if let Some((_, resource)) = RESOURCES.iter().find(|(key, _)| *key == name) {
                definition.capacity.set_quantity(resource, text)?;
            }
        }
    }
    Ok(())
}

/// The Machine labels that Cluster API copies to the Node.
fn reaches_the_node(key: &str) -> bool {
    let domain = key.split('/').next().unwrap_or_default();
    let is_within =
        |parent: &str| domain == parent || domain.strip_suffix(parent).is_some_and(|rest| rest.ends_with('.'));
    domain == "node-role.kubernetes.io"
        || is_within("node-restriction.kubernetes.io")
        || is_within("node.cluster.x-k8s.io")
}
