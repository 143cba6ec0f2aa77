//! Turns what was read of a scale set or agent pool into a node group.

use super::config::Place;
use super::discovery::Backing;
use super::holds::{follow_pool, guard_nodes, pause_writes, wait_until_settled};
use super::machines::NodeIndex;
use super::read::Reading;
use super::sizes::Size;
use super::{definition, tags, write};
use crate::model::{AzureName, Group, Reason, RemovalMethod, Timestamp, Why};

/// What bears on a group besides its own reading.
pub(super) struct Context<'a> {
    pub place: &'a Place,
    pub nodes: &'a NodeIndex<'a>,
    pub now: Timestamp,
    /// Or why it is unknown.
    pub size: Result<Size, String>,
    pub writes_throttled_until: Option<Timestamp>,
}

/// The group, and the faults to report about it.
pub(super) fn assemble(reading: &Reading, context: &Context) -> (Group, Vec<Why>) {
    let (source, template) = (&reading.source, reading.source.backing.tags().template());
    let mut group = Group {
        id: source.id.clone(),
        revision: reading.record.revision.clone(),
        min: source.bounds.min,
        max: source.bounds.max,
        target: reading.target(),
        instances: reading.vms.iter().map(|vm| context.nodes.instance(vm, context.now)).collect(),
        removal_method: RemovalMethod::DeleteById,
        definition: definition::of(reading, &template, &context.size),
        options: template.options.clone(),
        is_spot: source.backing.is_spot(),
        scale_up_failure: reading.scale_up_failure.clone(),
        state: reading.record.state(),
        azure_name: azure_name(&source.backing, context.place),
        ..Group::default()
    };
    for stray in group.instances.iter_mut().filter(|instance| instance.node.is_none()) {
        stray.handle = write::handle(reading, &stray.id).ok();
    }
    let mut faults = Vec::new();
    if let Some(pool) = source.backing.pool() {
        follow_pool(&mut group, pool, reading, context.place, &mut faults);
    } else if let Some(pool) = source.backing.tags().managed_pool() {
        let message = format!(
            "it belongs to the AKS agent pool {pool}, and AKS may undo direct changes; set clusterName and clusterResourceGroup in azure.json (or CLUSTER_NAME and ARM_CLUSTER_RESOURCE_GROUP)"
        );
        faults.push(Why::new(Reason::UnsupportedAccess, message));
    }
    if let Some(cluster) = source.backing.tags().cluster_api_owner() {
        let message = format!(
            "Cluster API owns it (cluster {cluster}); use --cloud-provider=clusterapi, or annotate its MachinePool with cluster.x-k8s.io/replicas-managed-by and tag it {}=true",
            tags::HANDOVER
        );
        faults.push(group.hold.insert(Why::new(Reason::OtherOwner, message)).clone());
    }
    if let Some(until) = context.writes_throttled_until {
        let why = Why::new(Reason::Throttled, format!("Azure asked for no write to it until {until}"));
        pause_writes(&mut group, &why);
        faults.push(why);
    }
    wait_until_settled(&mut group, reading, context.place, &mut faults);
    guard_nodes(&mut group, reading, &template, context, &mut faults);
    if !group.knows_node_size() && group.instances.iter().all(|instance| instance.node.is_none()) {
        faults.push(Why::new(Reason::NoNodeShape, format!("it cannot grow from zero: {}", group.definition.remedy)));
    }
    faults.extend(template.faults.iter().map(|fault| Why::new(Reason::InvalidConfiguration, fault)));
    (group, faults)
}

fn azure_name(backing: &Backing, place: &Place) -> Option<AzureName> {
    match backing.pool() {
        Some(pool) => Some(place.pool_name(&pool.name)),
        None => Some(place.set_name(&backing.set()?.name)),
    }
}
