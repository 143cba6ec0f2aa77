//! How large a group is, by its capacity, AKS's count and its VMs, which need not agree.

use super::Azure;
use super::discovery::Backing;
use super::read::Reading;
use super::size_rules::{self, ScaleUpProgress};
use crate::model::GroupState;

/// One size of a VirtualMachines pool.
#[derive(Debug, Clone)]
pub(super) struct SizeCount {
    pub size: String,
    /// AKS's record.
    pub count: u32,
    /// Of its listed VMs, as [`super::machines::id_key`] spells them.
    pub ids: Vec<String>,
}

impl SizeCount {
    pub fn listed(&self) -> u32 {
        self.ids.len() as u32
    }
}

impl Reading {
    pub(super) fn deleting_count(&self) -> u32 {
        self.vms.iter().filter(|vm| vm.is_deleting()).count() as u32
    }

    /// The scale set's capacity. A VirtualMachines pool has nothing but its VMs.
    pub(super) fn capacity(&self) -> u32 {
        self.source.backing.set().and_then(|set| set.sku.capacity).unwrap_or(self.vms.len() as u32)
    }

    /// The capacity for which there is a VM, or will be. A lower number would delete VMs of Azure's
    /// choosing.
    pub(super) fn filled_capacity(&self) -> u32 {
        if self.has_unfilled_capacity() { self.vms.len() as u32 } else { self.capacity() }
    }

    /// AKS's own record of the size.
    pub(super) fn pool_count(&self) -> Option<u32> {
        match &self.source.backing {
            Backing::Set(_) => None,
            Backing::SetPool(pool, _) => pool.properties.count,
            Backing::VmPool(pool, size) => {
                pool.sizes().iter().find(|own| own.size.is(size)).map(|own| own.count)
            }
        }
    }

    /// The last operation on the group ended before its work was done, and no other is running.
    pub(super) fn has_failed(&self) -> bool {
        let (own, set) = (self.source.backing.state(), self.source.backing.set());
        own.is_unfinished()
            || (!own.is_busy()
                && set.is_some_and(|set| set.properties.provisioning_state.is_unfinished()))
    }

    /// A size of which AKS knows more VMs than are listed, so that a count worked out from the list
    /// could delete them.
    pub(super) fn size_lacking_vms(&self) -> Option<&SizeCount> {
        let pool = self.source.backing.pool()?;
        self.sizes.iter().find(|size| {
            let tally = pool
                .properties
                .virtual_machine_nodes_status
                .iter()
                .find(|own| own.size.is(&size.size));
            match tally {
                Some(tally) if tally.count != size.count => {
                    size.count != size.listed() && tally.count > size.listed()
                }
                // A tally that equals the count may only repeat it, so it does not prove that the
                // VMs exist.
                _ => size.count > size.listed() && !self.has_unfilled_capacity(),
            }
        })
    }

    /// The next scale-up would be worked out from the list of VMs, and not from Azure's higher
    /// number.
    pub(super) fn relies_on_the_list(&self) -> bool {
        self.has_unfilled_capacity() || self.sizes.iter().any(|size| size.count > size.listed())
    }

    /// The size that Azure is working towards, by its own numbers.
    pub(super) fn shown_target(&self) -> u32 {
        // Only while AKS acts on its count is that more than a record, which may be out of date.
        let state = self.source.backing.state();
        let has_asked =
            self.record.state().valid().is_some_and(|state| state.provisioning.request().is_some());
        let is_acting = state.is("Scaling") || (state.is("Updating") && has_asked);
        let ordered = if is_acting { self.pool_count().unwrap_or(0) } else { 0 };
        let (asked, deleting) = (self.filled_capacity().max(ordered), self.deleting_count());
        let live = self.vms.len() as u32 - deleting;
        // The number may or may not still include the VMs that are being deleted.
        asked.saturating_sub(deleting).max(asked.min(live))
    }

    /// The size that it has, or is about to have.
    pub(super) fn target(&self) -> u32 {
        match self.progress {
            // A damaged record must not make the group look larger than it may be.
            ScaleUpProgress::Unseen { to, .. } => {
                to.min(self.source.bounds.max).max(self.shown_target())
            }
            ScaleUpProgress::AsShown | ScaleUpProgress::Failed(_) => self.shown_target(),
        }
    }

    pub(super) fn unfilled_to_store(&self) -> u32 {
        self.unfilled.unwrap_or(self.record.unfilled)
    }

    pub(super) fn has_unfilled_capacity(&self) -> bool {
        self.unfilled.is_some_and(|count| count > 0)
    }
}

impl Azure {
    /// How many of the VMs that were asked for Azure has given up creating. Unknown while an
    /// operation runs.
    pub(super) fn find_unfilled(&self, reading: &Reading, state: &GroupState) -> Option<u32> {
        let backing = &reading.source.backing;
        let own_state =
            backing.set().map_or(backing.state(), |set| &set.properties.provisioning_state);
        if own_state.is_busy() {
            return None;
        }
        let has_failed = own_state.is_unfinished() || backing.state().is_unfinished();
        let Backing::VmPool(pool, _) = backing else {
            let gap = reading.capacity().saturating_sub(reading.vms.len() as u32);
            return Some(size_rules::unfilled_capacity(
                gap,
                has_failed,
                reading.record.unfilled,
                state,
            ));
        };
        // The gap of one size bears on all sizes of the pool, whose own ConfigMaps may never be
        // written.
        let gap = reading.sizes.iter().map(|size| size.count.saturating_sub(size.listed())).sum();
        let remembered = reading.record.unfilled.max(self.memory.unfilled(&pool.name));
        let unfilled = size_rules::unfilled_capacity(gap, has_failed, remembered, state);
        self.memory.set_unfilled(&pool.name, unfilled);
        Some(unfilled)
    }
}
