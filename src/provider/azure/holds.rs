//! Why a group must be left alone, or may not grow or shrink now.

use super::discovery::owned_by_aks;
use super::groups::Context;
use super::objects::{AgentPool, Vm};
use super::read::Reading;
use super::selection::Bounds;
use super::size_rules::Growth;
use super::{tags, upgrade};
use crate::model::{InstancePhase, Joined, NodeGroup, Reason, Span, Stored, Why, counted, listed};

/// A VM this old has had its chance to join.
const ESTABLISHED: Span = Span::minutes(15);

pub(super) fn pause_writes(group: &mut NodeGroup, why: &Why) {
    group.growth_hold.get_or_insert_with(|| why.clone());
    group.shrink_wait.get_or_insert_with(|| why.clone());
}

pub(super) fn follow_pool(
    group: &mut NodeGroup,
    pool: &AgentPool,
    reading: &Reading,
    context: &Context,
    faults: &mut Vec<Why>,
) {
    let (properties, state) = (&pool.properties, &pool.properties.provisioning_state);
    let name = context.place.pool_name(&pool.name);
    // AKS refuses to empty a system pool.
    if properties.mode.is("System") && pool.sizes().len() <= 1 {
        group.min = group.min.max(1).min(group.max);
    }
    if pool.is_autoscaled() {
        let why = owned_by_aks(pool, context.place);
        // It is a fault only if someone also gave the pool to us.
        if Bounds::of_aks(pool, reading.source.backing.vm_size()) != reading.source.bounds {
            faults.push(why.clone());
        }
        group.hold = Some(why);
    } else if properties.power_state.code.is("Stopped") || ["Stopping", "Starting"].iter().any(|word| state.is(word)) {
        group.hold = Some(Why::new(Reason::Paused, "the agent pool is stopped"));
    } else if properties.scale_down_mode.is("Deallocate") {
        let command = name.az(&["update", "--scale-down-mode", "Delete"]);
        let message = format!(
            "the agent pool keeps deallocated VMs, so it is not scaled; this has it scaled, and deletes every deallocated node with its disks: {command}"
        );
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
    } else if let Some(sign) = upgrade::sign_of_stopped_upgrade(pool, reading, context.nodes) {
        let cause = context.pool_error.as_ref().map(|error| format!(": {}: {}", error.code, error.message));
        let message = format!(
            "an upgrade or update of it stopped half-way ({sign}){}; this takes it up again, and drains and reimages the nodes that are behind: {}",
            cause.unwrap_or_default(),
            name.az(&["update"])
        );
        let why = Why::new(Reason::Rollout, message);
        group.growth_hold = Some(why.clone());
        group.shrink_hold = Some(why.clone());
        faults.push(why);
    } else {
        compare_counts(group, reading, context, faults);
    }
    if context.is_cluster_upgrading {
        // AKS would refuse the deletion, after the drain.
        group.shrink_wait.get_or_insert(Why::new(Reason::Rollout, "AKS is upgrading the cluster"));
    }
}

fn compare_counts(group: &mut NodeGroup, reading: &Reading, context: &Context, faults: &mut Vec<Why>) {
    let mismatch = |count: u32, actual: u32, consequence: &str| {
        let actual = counted(actual, "VM");
        Why::new(Reason::SizeMismatch, format!("AKS records a count of {count} but the pool has {actual}{consequence}"))
    };
    if let Some(size) = reading.size_lacking_vms() {
        let remedy = format!(" of size {}; check that all its VMs have the tag aks-managed-poolName", size.size);
        let why = mismatch(size.count, size.listed(), &remedy);
        group.growth_hold.get_or_insert_with(|| why.clone());
        faults.push(why);
        return;
    }
    let (Some(count), actual) = (reading.pool_count(), reading.shown_target()) else { return };
    // What a failed scale-up leaves needs nobody's attention: the next scale-up states the count anew.
    let is_too_low = count < actual.saturating_sub(context.nodes.failed_unregistered_count(reading));
    let is_too_high = count > actual && !reading.has_failed() && !reading.has_unfilled_capacity();
    if is_too_low || is_too_high {
        faults.push(mismatch(count, actual, ", and may go back to that count until the next scale-up corrects it"));
    }
}

pub(super) fn wait_until_settled(group: &mut NodeGroup, reading: &Reading, context: &Context, faults: &mut Vec<Why>) {
    let deleting: Vec<&String> = reading.vms.iter().filter(|vm| vm.is_deleting()).map(|vm| &vm.name).collect();
    let is_busy = reading.source.backing.state().is_busy();
    let is_growing = group.state.valid().is_some_and(|state| state.scale_up.is_some());
    if reading.source.backing.state().is("Deleting") {
        group.hold.get_or_insert(Why::new(Reason::Paused, "it is being deleted"));
    } else if let Growth::Unseen { to, doubt } = &reading.growth {
        // Its number is absolute, and would undo any write that it lands behind.
        let answer = doubt.as_ref().map(|error| format!(" ({}: {})", error.code, error.message)).unwrap_or_default();
        let message = format!("the scale-up to {to} does not show at Azure yet, and may still land{answer}");
        pause_writes(group, &Why::new(Reason::Settling, message));
    } else if group.surplus() > 0 {
        // Azure is about to pick victims of its own, or these are not all members.
        let message = format!("it has {} for a capacity of {}", counted(group.live_count(), "VM"), group.target_size);
        pause_writes(group, &Why::new(Reason::Settling, &message));
        faults.extend((!is_busy).then(|| Why::new(Reason::SizeMismatch, message)));
    } else if !deleting.is_empty() {
        // Another write would preempt the deletion.
        pause_writes(group, &Why::new(Reason::Settling, format!("Azure is deleting {}", listed(deleting))));
    } else if reading.deletion_is_running {
        pause_writes(group, &Why::new(Reason::Settling, "Azure is still working on the last deletion"));
    } else if is_busy && !is_growing && group.placeholders() > 0 {
        group.growth_hold.get_or_insert(Why::new(Reason::Settling, "its capacity has not caught up with its VMs"));
    } else if reading.relies_on_the_list() {
        let unlisted = context.nodes.unlisted(reading, context.place, context.now);
        if !unlisted.is_empty() {
            let names = listed(unlisted.iter().map(|node| &node.name));
            let message =
                format!("Azure lists no VM for {names}, so a size worked out from its list could delete them");
            group.growth_hold.get_or_insert(Why::new(Reason::Settling, message));
        }
    }
}

/// Faults that could cost a node that is in use.
pub(super) fn guard_nodes(
    group: &mut NodeGroup,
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
    let is_established = reading.vms.iter().zip(&group.instances).any(|(vm, instance)| {
        let is_evicted = group.is_spot && instance.phase != InstancePhase::Live;
        let may_be_a_node = vm.is_running() || (instance.joined != Joined::Never && !is_evicted);
        let is_old = instance.created.is_none_or(|created| context.now - created >= ESTABLISHED);
        may_be_a_node && is_old && !vm.is_deleting()
    });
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
