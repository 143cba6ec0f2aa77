//! Why a group must be left alone, or may not scale up or down now.

use super::discovery::owned_by_aks;
use super::groups::{Assembled, Context};
use super::hints::AzureName;
use super::objects::AgentPool;
use super::read::Reading;
use super::selection::Bounds;
use super::size_rules::ScaleUpProgress;
use super::wait::Wait;
use super::{tags, upgrade};
use crate::model::{InstancePhase, Joined, Reason, Span, Stored, Why, counted, listed};

/// A VM this old has had its chance to join.
const ESTABLISHED: Span = Span::minutes(15);

impl Assembled {
    pub(super) fn pause_writes(&mut self, why: &Why) {
        self.group.scale_up_block.get_or_insert_with(|| why.clone());
        self.group.deletion_wait.get_or_insert_with(|| why.clone());
    }

    /// Delays both scale-up and scale-down.
    pub(super) fn wait_for(&mut self, wait: Wait) {
        self.group
            .deletion_wait
            .get_or_insert_with(|| Why::new(Reason::Settling, wait.to_string()));
        self.delay_scale_up(wait);
    }

    fn delay_scale_up(&mut self, wait: Wait) {
        if self.group.scale_up_block.is_none() {
            self.group.scale_up_block = Some(Why::new(Reason::Settling, wait.to_string()));
            self.wait = Some(wait);
        }
    }

    /// Stops every write to the group, and reports why.
    pub(super) fn hold_and_report(&mut self, why: Why) {
        self.faults.push(why.clone());
        self.group.hold = Some(why);
    }

    fn hold_for_rollout(&mut self, why: Why) {
        self.group.scale_up_block = Some(why.clone());
        self.group.scale_down_block = Some(why);
    }

    pub(super) fn follow_pool(&mut self, pool: &AgentPool, reading: &Reading, context: &Context) {
        let (properties, state) = (&pool.properties, &pool.properties.provisioning_state);
        let name = AzureName::of_pool(context.place, &pool.name);
        // AKS refuses to empty a system pool.
        if properties.mode.is("System") && pool.sizes().len() <= 1 {
            self.group.min = self.group.min.max(1).min(self.group.max);
        }
        if pool.is_autoscaled() {
            let why = owned_by_aks(pool, context.place);
            // It is a fault only if someone also gave the pool to us.
            if Bounds::of_aks(pool, reading.source.backing.vm_size()) != reading.source.bounds {
                self.faults.push(why.clone());
            }
            self.group.hold = Some(why);
        } else if properties.power_state.code.is("Stopped")
            || state.is("Stopping")
            || state.is("Starting")
        {
            self.group.hold = Some(Why::new(Reason::Paused, "the agent pool is stopped"));
        } else if properties.scale_down_mode.is("Deallocate") {
            let command = name.az(&["update", "--scale-down-mode", "Delete"]);
            let message = format!(
                "the agent pool's scale-down mode is Deallocate, so autoscale does not scale it; this command changes the mode, and deletes every deallocated node with its disks: {command}"
            );
            self.hold_and_report(Why::new(Reason::InvalidConfiguration, message));
        } else if state.is("Scaling") || state.is("DeletingMachines") {
            // AKS runs one operation on a pool at a time.
            self.wait_for(Wait::PoolBusy(state.0.clone()));
        } else if state.is_busy() {
            self.hold_for_rollout(Why::new(
                Reason::Rollout,
                Wait::PoolBusy(state.0.clone()).to_string(),
            ));
        } else if let Some(sign) = upgrade::sign_of_stopped_upgrade(pool, reading, context.nodes) {
            let cause =
                context.pool_error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
            let command = name.az(&["update"]);
            let message = format!(
                "an upgrade or update of the agent pool stopped half-way ({sign}){cause}; this command resumes it, and drains and reimages the nodes that are behind: {command}"
            );
            let why = Why::new(Reason::Rollout, message);
            self.faults.push(why.clone());
            self.hold_for_rollout(why);
        } else {
            self.compare_counts(reading, context);
        }
        if context.is_cluster_upgrading {
            // AKS would refuse the deletion, after the drain.
            self.group
                .deletion_wait
                .get_or_insert(Why::new(Reason::Rollout, "AKS is upgrading the cluster"));
        }
    }

    fn compare_counts(&mut self, reading: &Reading, context: &Context) {
        let mismatch = |count: u32, actual: u32, consequence: &str| {
            let actual = counted(actual, "VM");
            let message =
                format!("AKS records a count of {count} but the pool has {actual}{consequence}");
            Why::new(Reason::SizeMismatch, message)
        };
        if let Some(size) = reading.size_lacking_vms() {
            let remedy = format!(
                " of size {}; check that all its VMs have the tag aks-managed-poolName",
                size.size
            );
            let why = mismatch(size.count, size.listed(), &remedy);
            self.group.scale_up_block.get_or_insert_with(|| why.clone());
            self.faults.push(why);
            return;
        }
        let Some(count) = reading.pool_count() else { return };
        let actual = reading.shown_target();
        // What a failed scale-up leaves needs nobody's attention: the next scale-up sets the count
        // again.
        let is_too_low =
            count < actual.saturating_sub(context.nodes.failed_unregistered_count(reading));
        let is_too_high =
            count > actual && !reading.has_failed() && !reading.has_unfilled_capacity();
        if is_too_low || is_too_high {
            let consequence =
                "; AKS may resize the pool to that count until the next scale-up corrects it";
            self.faults.push(mismatch(count, actual, consequence));
        }
    }

    pub(super) fn wait_until_settled(&mut self, reading: &Reading, context: &Context) {
        let deleting: Vec<String> =
            reading.vms.iter().filter(|vm| vm.is_deleting()).map(|vm| vm.name.clone()).collect();
        let state = reading.source.backing.state();
        let is_scaling_up =
            self.group.state.valid().is_some_and(|state| state.provisioning.request().is_some());
        if state.is("Deleting") {
            self.group.hold.get_or_insert(Why::new(Reason::Paused, "Azure is deleting the group"));
        } else if let ScaleUpProgress::Unseen { to, doubt } = &reading.progress {
            // Its number is absolute, and would undo any write that it lands behind.
            self.wait_for(Wait::ScaleUpUnseen { to: *to, answer: doubt.clone() });
        } else if self.group.surplus() > 0 {
            // Azure is about to pick VMs to delete, or these are not all members.
            let wait = Wait::MoreVmsThanCapacity {
                vms: self.group.live_count(),
                capacity: self.group.target_size,
            };
            if !state.is_busy() {
                self.faults.push(Why::new(Reason::SizeMismatch, wait.to_string()));
            }
            self.wait_for(wait);
        } else if !deleting.is_empty() {
            // Another write would preempt the deletion.
            self.wait_for(Wait::DeletingVms(deleting));
        } else if reading.deletion_is_running {
            self.wait_for(Wait::DeletionRunning);
        } else if state.is_busy() && !is_scaling_up && self.group.placeholders() > 0 {
            self.delay_scale_up(Wait::CapacityAheadOfVms);
        } else if reading.relies_on_the_list() {
            let unlisted = context.nodes.unlisted(reading, context.place, context.now);
            if !unlisted.is_empty() {
                self.delay_scale_up(Wait::UnlistedNodes(
                    unlisted.iter().map(|node| node.name.clone()).collect(),
                ));
            }
        }
    }

    /// Stops scale-down on faults that could cost a node that is in use.
    pub(super) fn guard_nodes(
        &mut self,
        reading: &Reading,
        template: &tags::Template,
        context: &Context,
    ) {
        // A mistyped option might have been meant to protect nodes.
        let mut faults = template.option_faults.clone();
        for vm in &reading.vms {
            let claimants = context.nodes.claimants(vm);
            if claimants.len() > 1 {
                let names = listed(claimants.iter().map(|node| &node.name));
                faults.push(format!("the nodes {names} all claim the VM {}", vm.name));
            }
        }
        for fault in faults {
            let why = Why::new(
                Reason::InvalidConfiguration,
                format!("{fault}; no node is removed until that is fixed"),
            );
            self.group.scale_down_block.get_or_insert_with(|| why.clone());
            self.faults.push(why);
        }
    }

    /// With the wrong kubeconfig, every VM of a healthy group looks like one that never joined.
    pub(super) fn guard_other_cluster(&mut self, reading: &Reading, context: &Context) {
        let group = &self.group;
        let is_established = reading.vms.iter().zip(&group.instances).any(|(vm, instance)| {
            let is_evicted = group.is_spot && instance.phase != InstancePhase::Live;
            let may_be_a_node =
                vm.is_running() || (instance.joined != Joined::Never && !is_evicted);
            let is_old =
                instance.created.is_none_or(|created| context.now - created >= ESTABLISHED);
            may_be_a_node && is_old && !vm.is_deleting()
        });
        // A node resource group belongs to one AKS cluster.
        let is_of_this_cluster =
            reading.source.backing.pool().is_some() && context.nodes.has_node_in(context.place);
        let has_nodes =
            is_of_this_cluster || group.instances.iter().any(|instance| instance.node.is_some());
        if is_established && !has_nodes && group.state == Stored::Absent && group.hold.is_none() {
            let names = listed(group.live().map(|vm| &vm.id));
            let message = format!(
                "none of the group's VMs is a node of this cluster, so the group is left alone; check the kubeconfig and the resource group, or delete {names}"
            );
            self.hold_and_report(Why::new(Reason::OtherCluster, message));
        }
    }
}
