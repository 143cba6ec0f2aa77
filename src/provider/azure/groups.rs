//! Turns what was read of a scale set or agent pool into a node group.

use super::config::Place;
use super::machines::NodeIndex;
use super::objects::Vm;
use super::read::Reading;
use super::size_rules::ScaleUpProgress;
use super::sizes::Size;
use super::wait::Wait;
use super::{hints, node_template, tags, write};
use crate::model::{
    CloudError, Instance, Labels, NodeGroup, Price, Reason, RemovalMethod, Timestamp, Why, listed,
};

/// What bears on a group besides its own reading.
pub(super) struct Context<'a> {
    pub place: &'a Place,
    pub nodes: &'a NodeIndex<'a>,
    pub now: Timestamp,
    /// Or why it is unknown.
    pub size: Result<Size, String>,
    pub list_price: Option<Price>,
    pub writes_throttled_until: Option<Timestamp>,
    /// What Azure said when it was too busy for a write in this pass.
    pub busy: Option<CloudError>,
    /// Why the agent pool's last operation failed.
    pub pool_error: Option<CloudError>,
    pub cluster_labels: &'a Labels,
    pub is_cluster_upgrading: bool,
}

pub(super) struct Assembled {
    pub group: NodeGroup,
    /// What to report about the group.
    pub faults: Vec<Why>,
    /// What a scale-up of the group is waiting for.
    pub wait: Option<Wait>,
}

pub(super) fn assemble(reading: &Reading, context: &Context) -> Assembled {
    let (source, template) = (&reading.source, reading.source.backing.tags().template());
    let mut group = NodeGroup {
        id: source.id.clone(),
        revision: reading.record.revision.clone(),
        min: source.bounds.min,
        max: source.bounds.max,
        target_size: reading.target(),
        instances: reading.vms.iter().map(|vm| instance(vm, reading, context)).collect(),
        removal_method: RemovalMethod::DeleteById,
        template_spec: node_template::of(reading, &template, context),
        options: template.options.clone(),
        list_price: context.list_price,
        is_spot: source.backing.is_spot(),
        removal_is_running: reading.deletion_is_running,
        state: reading.record.state(),
        ..NodeGroup::default()
    };
    hints::record_name(&mut group, context.place, &source.backing);
    let mut faults = Vec::new();
    note_failures(&mut group, reading, &mut faults);

    let mut assembled = Assembled { group, faults, wait: None };
    if let Some(pool) = source.backing.pool() {
        assembled.follow_pool(pool, reading, context);
    } else if let Some(pool) = source.backing.tags().managed_pool() {
        let message = format!(
            "the scale set belongs to the AKS agent pool {pool}, and AKS may undo direct changes; set clusterName and clusterResourceGroup in azure.json (or CLUSTER_NAME and ARM_CLUSTER_RESOURCE_GROUP)"
        );
        assembled.faults.push(Why::new(Reason::UnsupportedAccess, message));
    }
    if let Some(cluster) = source.backing.tags().cluster_api_owner() {
        let message = format!(
            "Cluster API owns the scale set (cluster {cluster}); use --cloud-provider=clusterapi, or annotate its MachinePool with cluster.x-k8s.io/replicas-managed-by and tag the scale set {}=true",
            tags::HANDOVER
        );
        assembled.hold_and_report(Why::new(Reason::OtherOwner, message));
    }
    if let Some(until) = context.writes_throttled_until {
        let why = Why::new(
            Reason::Throttled,
            format!("Azure is throttling writes to the group until {until}"),
        );
        assembled.pause_writes(&why);
        assembled.faults.push(why);
    }
    if let Some(error) = &context.busy {
        assembled.wait_for(Wait::WriteRefused(error.clone()));
    }
    if let Some(why) = restriction(reading, context) {
        assembled.group.scale_up_block.get_or_insert(why);
    }
    assembled.wait_until_settled(reading, context);
    assembled.guard_nodes(reading, &template, context);
    assembled.guard_other_cluster(reading, context);

    let Assembled { group, faults, .. } = &mut assembled;
    if !group.knows_node_size() && group.instances.iter().all(|instance| instance.node.is_none()) {
        let message =
            format!("the group cannot scale up from zero: {}", group.template_spec.remedy);
        faults.push(Why::new(Reason::NoNodeShape, message));
    }
    faults
        .extend(template.faults.iter().map(|fault| Why::new(Reason::InvalidConfiguration, fault)));
    assembled
}

fn instance(vm: &Vm, reading: &Reading, context: &Context) -> Instance {
    let mut instance = context.nodes.instance(vm, reading, context.now);
    // Only a VM without a Node is ever named in a command, and snapshots stay smaller without the
    // others.
    if instance.node.is_none()
        && let Ok(handle) = write::handle(reading, &vm.name)
    {
        hints::record_handle(&mut instance, &handle);
    }
    // Only the smallest VMs of an instance mix show what the next one is sure to have.
    let planned = match (&reading.source.backing.vm_sizes()[..], &context.size) {
        ([only], _) => Some(*only),
        (_, Ok(least)) => Some(least.name.as_str()),
        (_, Err(_)) => None,
    };
    instance.outdated = planned
        .is_some_and(|planned| !vm.size().is_empty() && !vm.size().eq_ignore_ascii_case(planned));
    instance
}

fn note_failures(group: &mut NodeGroup, reading: &Reading, faults: &mut Vec<Why>) {
    if let ScaleUpProgress::Failed(error) = &reading.progress {
        group.scale_up_failure = error.clone();
    }
    let Some(failure) = &reading.deletion_failure else { return };
    if failure.is_awaited {
        group.removal_failure = Some(failure.error.clone());
    } else {
        let (names, CloudError { code, message }) = (listed(&failure.vms), &failure.error);
        faults.push(Why::new(
            Reason::RemovalStuck,
            format!("the request to delete {names} failed: {code}: {message}"),
        ));
    }
}

fn restriction(reading: &Reading, context: &Context) -> Option<Why> {
    let (backing, size) = (&reading.source.backing, context.size.as_ref().ok()?);
    let code = size.restriction_in(&backing.zones())?;
    let message = format!(
        "the subscription is not allowed to use {} in {}, or in the group's zones there: {code}",
        size.name, reading.location
    );
    (!backing.is_reserved()).then(|| Why::new(Reason::Quota, message))
}
