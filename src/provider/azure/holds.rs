//! Why a group must be left alone, or may not grow or shrink now.

use super::config::Place;
use super::discovery::owned_by_aks;
use super::groups::Context;
use super::objects::{AgentPool, Vm};
use super::read::Reading;
use super::tags;
use crate::model::{Group, Instance, InstancePhase, Joined, Reason, Span, Stored, Why, counted, listed};

/// A VM this old has had its chance to join.
const ESTABLISHED: Span = Span::minutes(15);

pub(super) fn pause_writes(group: &mut Group, why: &Why) {
    group.growth_hold.get_or_insert_with(|| why.clone());
    group.shrink_wait.get_or_insert_with(|| why.clone());
}

fn report_mismatch(group: &mut Group, message: String, stops_growth: bool, faults: &mut Vec<Why>) {
    let why = Why::new(Reason::SizeMismatch, message);
    if stops_growth {
        group.growth_hold.get_or_insert_with(|| why.clone());
    }
    faults.push(why);
}

pub(super) fn follow_pool(
    group: &mut Group,
    pool: &AgentPool,
    reading: &Reading,
    place: &Place,
    faults: &mut Vec<Why>,
) {
    let (properties, state) = (&pool.properties, &pool.properties.provisioning_state);
    let has_surge = reading.pool_count().is_some_and(|count| count < group.target);
    // AKS refuses to empty a system pool.
    if properties.mode.is("System") && pool.sizes().len() <= 1 {
        group.min = group.min.max(1).min(group.max);
    }
    if pool.is_autoscaled() {
        // It is a fault only if someone also gave the pool to us.
        let is_contested =
            (properties.min_count, properties.max_count) != (reading.source.bounds.min, reading.source.bounds.max);
        group.hold = Some(owned_by_aks(pool, place));
        faults.extend(group.hold.clone().filter(|_| is_contested));
    } else if properties.power_state.code.is("Stopped") || ["Stopping", "Starting"].iter().any(|word| state.is(word)) {
        group.hold = Some(Why::new(Reason::Paused, "the agent pool is stopped"));
    } else if properties.scale_down_mode.is("Deallocate") {
        let command = place.pool_name(&pool.name).az(&["update", "--scale-down-mode", "Delete"]);
        let message = format!("the agent pool keeps deallocated VMs; to have it scaled, run {command}");
        group.hold = Some(Why::new(Reason::InvalidConfiguration, message));
        faults.extend(group.hold.clone());
    } else if state.is_busy() {
        // AKS runs one operation on a pool at a time.
        let message = format!("AKS is busy with the agent pool ({})", state.0);
        if state.is("Scaling") || state.is("DeletingMachines") {
            pause_writes(group, &Why::new(Reason::Settling, message));
        } else {
            group.growth_hold = Some(Why::new(Reason::Rollout, message));
            group.shrink_hold = group.growth_hold.clone();
        }
    } else if state.is("Canceled") || (state.is("Failed") && (pool.is_behind_its_version() || has_surge)) {
        // Any PUT would take the upgrade up again.
        let command = place.pool_name(&pool.name).az(&["update"]);
        let why = Why::new(
            Reason::Rollout,
            format!("an upgrade or update of it stopped half-way ({}); to finish it, run {command}", state.0),
        );
        (group.growth_hold, group.shrink_hold) = (Some(why.clone()), Some(why.clone()));
        faults.push(why);
    } else if let Some(count) = reading.pool_count().filter(|count| *count != group.target) {
        let may_lack_vms = reading.may_lack_vms(count);
        let remedy = match pool.sizes() {
            _ if may_lack_vms => "check that all its VMs have the tag aks-managed-poolName".into(),
            [] | [_] => {
                format!("run {}", place.pool_name(&pool.name).az(&["scale", "--node-count", &group.target.to_string()]))
            }
            _ => "correct the count of that size".into(),
        };
        let actual = counted(group.target, "VM");
        let message =
            format!("AKS records a count of {count} but the pool has {actual}, and may go back to its count; {remedy}");
        report_mismatch(group, message, may_lack_vms, faults);
    }
    if let Some(size) = &reading.unsettled_size {
        let message =
            format!("the pool's VMs of size {size} differ from AKS's count, and a write would act on that count");
        group.growth_hold.get_or_insert(Why::new(Reason::SizeMismatch, message));
    }
}

pub(super) fn wait_until_settled(group: &mut Group, reading: &Reading, place: &Place, faults: &mut Vec<Why>) {
    let deleting: Vec<&String> = reading.vms.iter().filter(|vm| vm.is_deleting()).map(|vm| &vm.name).collect();
    let is_busy = reading.source.backing.state().is_busy();
    let is_growing = group.state.valid().is_some_and(|state| state.scale_up.is_some());
    if reading.source.backing.state().is("Deleting") {
        group.hold.get_or_insert(Why::new(Reason::Paused, "it is being deleted"));
    } else if group.surplus() > 0 {
        // Azure is about to pick victims of its own, or these are not all members.
        let message = format!("it has {} for a capacity of {}", counted(group.live_count(), "VM"), group.target);
        pause_writes(group, &Why::new(Reason::Settling, &message));
        faults.extend((!is_busy).then(|| Why::new(Reason::SizeMismatch, message)));
    } else if !deleting.is_empty() {
        // Another write would preempt the deletion.
        pause_writes(group, &Why::new(Reason::Settling, format!("Azure is deleting {}", listed(deleting))));
    } else if let Some(set) = reading.source.backing.set().filter(|_| reading.has_empty_capacity()) {
        let (capacity, actual) = (reading.capacity(), counted(group.target, "VM"));
        let command = place.set_name(&set.name).az(&["scale", "--new-capacity", &group.target.to_string()]);
        let message = format!("a failed operation left it with a capacity of {capacity} for {actual}; run {command}");
        // Growth would have to lower that capacity, or buy all of it.
        report_mismatch(group, message, true, faults);
    } else if is_busy && !is_growing && group.unlisted() > 0 {
        group.growth_hold.get_or_insert(Why::new(Reason::Settling, "its capacity has not caught up with its VMs"));
    }
}

/// Faults that could cost a node that is in use.
pub(super) fn guard_nodes(
    group: &mut Group,
    reading: &Reading,
    template: &tags::Template,
    context: &Context,
    faults: &mut Vec<Why>,
) {
    let contested = |vm: &Vm| {
        let claimants = context.nodes.claimants(vm);
        let names = (claimants.len() > 1).then(|| listed(claimants.iter().map(|node| &node.name)))?;
        Some(format!("the nodes {names} all claim the VM {}", vm.name))
    };
    // A mistyped option might have been meant to protect nodes.
    for fault in template.option_faults.iter().cloned().chain(reading.vms.iter().filter_map(contested)) {
        let why = Why::new(Reason::InvalidConfiguration, format!("{fault}; no node is removed until that is mended"));
        group.shrink_hold.get_or_insert_with(|| why.clone());
        faults.push(why);
    }
    // With the wrong kubeconfig, every VM of a healthy group looks like one that never joined.
    let is_evicted = |vm: &Instance| group.is_spot && vm.phase != InstancePhase::Live;
    let mut once_run = group.live().filter(|vm| vm.joined != Joined::Never && !is_evicted(vm));
    let is_established = once_run.any(|vm| vm.created.is_none_or(|created| context.now - created >= ESTABLISHED));
    drop(once_run);
    // A node resource group belongs to one AKS cluster.
    let is_of_this_cluster = reading.source.backing.pool().is_some() && context.nodes.has_node_in(context.place);
    let has_nodes = is_of_this_cluster || group.instances.iter().any(|instance| instance.node.is_some());
    if is_established && !has_nodes && group.state == Stored::Absent && group.hold.is_none() {
        let names = listed(group.live().map(|vm| &vm.id));
        let message = format!(
            "none of its VMs is a node of this cluster, so it is left alone; check the kubeconfig and the resource group, or delete {names}"
        );
        group.hold = Some(Why::new(Reason::OtherCluster, message));
        faults.extend(group.hold.clone());
    }
}
