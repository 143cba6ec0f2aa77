//! Turns what was read of a scale set or agent pool into a node group.

use super::config::Place;
use super::discovery::Backing;
use super::holds::{follow_pool, guard_nodes, pause_writes, wait_until_settled};
use super::machines::NodeIndex;
use super::objects::Vm;
use super::read::Reading;
use super::size_rules::Growth;
use super::sizes::Size;
use super::{definition, tags, write};
use crate::model::{AzureName, CloudError, Instance, Labels, NodeGroup, Reason, RemovalMethod, Timestamp, Why, listed};

/// What bears on a group besides its own reading.
pub(super) struct Context<'a> {
    pub place: &'a Place,
    pub nodes: &'a NodeIndex<'a>,
    pub now: Timestamp,
    /// Or why it is unknown.
    pub size: Result<Size, String>,
    pub writes_throttled_until: Option<Timestamp>,
    /// What Azure said when it was too busy for a write in this pass.
    pub busy: Option<CloudError>,
    /// Why the agent pool's last operation failed.
    pub pool_error: Option<CloudError>,
    pub cluster_labels: &'a Labels,
    pub is_cluster_upgrading: bool,
}

/// The group, and the faults to report about it.
pub(super) fn assemble(reading: &Reading, context: &Context) -> (NodeGroup, Vec<Why>) {
    let (source, template) = (&reading.source, reading.source.backing.tags().template());
    let mut group = NodeGroup {
        id: source.id.clone(),
        revision: reading.record.revision.clone(),
        min: source.bounds.min,
        max: source.bounds.max,
        target_size: reading.target(),
        instances: reading.vms.iter().map(|vm| instance(vm, reading, context)).collect(),
        removal_method: RemovalMethod::DeleteById,
        definition: definition::of(reading, &template, context),
        options: template.options.clone(),
        is_spot: source.backing.is_spot(),
        removal_is_running: reading.deletion_is_running,
        state: reading.record.state(),
        azure_name: azure_name(&source.backing, context.place),
        ..NodeGroup::default()
    };
    let mut faults = Vec::new();
    note_failures(&mut group, reading, &mut faults);
    if let Some(pool) = source.backing.pool() {
        follow_pool(&mut group, pool, reading, context, &mut faults);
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
    if let Some(CloudError { code, message }) = &context.busy {
        pause_writes(&mut group, &Why::new(Reason::Settling, format!("Azure is busy with it: {code}: {message}")));
    }
    if let Some(why) = restriction(reading, context) {
        group.growth_hold.get_or_insert(why);
    }
    wait_until_settled(&mut group, reading, context, &mut faults);
    guard_nodes(&mut group, reading, &template, context, &mut faults);
    if !group.knows_node_size() && group.instances.iter().all(|instance| instance.node.is_none()) {
        faults.push(Why::new(Reason::NoNodeShape, format!("it cannot grow from zero: {}", group.definition.remedy)));
    }
    faults.extend(template.faults.iter().map(|fault| Why::new(Reason::InvalidConfiguration, fault)));
    (group, faults)
}

fn instance(vm: &Vm, reading: &Reading, context: &Context) -> Instance {
    let mut instance = context.nodes.instance(vm, reading, context.now);
    if instance.node.is_none() {
        instance.handle = write::handle(reading, &vm.name).ok();
    }
    // Only the smallest VMs of an instance mix show what the next one is sure to have.
    let planned = match (&reading.source.backing.vm_sizes()[..], &context.size) {
        ([only], _) => Some(*only),
        (_, Ok(least)) => Some(least.name.as_str()),
        (_, Err(_)) => None,
    };
    instance.outdated =
        planned.is_some_and(|planned| !vm.size().is_empty() && !vm.size().eq_ignore_ascii_case(planned));
    instance
}

fn note_failures(group: &mut NodeGroup, reading: &Reading, faults: &mut Vec<Why>) {
    if let Growth::Failed(error) = &reading.growth {
        group.scale_up_failure = error.clone();
    }
    let Some(failure) = &reading.deletion_failure else { return };
    if failure.is_awaited {
        group.removal_failure = Some(failure.error.clone());
    } else {
        let (names, CloudError { code, message }) = (listed(&failure.vms), &failure.error);
        faults.push(Why::new(Reason::RemovalStuck, format!("the request to delete {names} failed: {code}: {message}")));
    }
}

fn restriction(reading: &Reading, context: &Context) -> Option<Why> {
    let (backing, size) = (&reading.source.backing, context.size.as_ref().ok()?);
    let code = size.restriction_in(&backing.zones())?;
    let message =
        format!("the subscription may not have {} where the group is, in {}: {code}", size.name, reading.location);
    (!backing.is_reserved()).then(|| Why::new(Reason::Quota, message))
}

fn azure_name(backing: &Backing, place: &Place) -> Option<AzureName> {
    if let Some(pool) = backing.pool() {
        return Some(place.pool_name(&pool.name));
    }
    let set = backing.set()?;
    Some(AzureName { is_flexible: set.is_flexible(), ..place.set_name(&set.name) })
}
