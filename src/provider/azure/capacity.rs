//! How large a group is, by its capacity, AKS's count and its VMs, which need not agree.

use super::discovery::Backing;
use super::read::Reading;

impl Reading {
    fn live_count(&self) -> u32 {
        self.vms.iter().filter(|vm| !vm.is_deleting()).count() as u32
    }

    /// The scale set's capacity. A VirtualMachines pool has nothing but its VMs.
    pub(super) fn capacity(&self) -> u32 {
        self.source.backing.set().and_then(|set| set.sku.capacity).unwrap_or(self.vms.len() as u32)
    }

    /// AKS's own record of the size.
    pub(super) fn pool_count(&self) -> Option<u32> {
        match &self.source.backing {
            Backing::Set(_) => None,
            Backing::SetPool(pool, _) => pool.properties.count,
            Backing::VmPool(pool, size) => pool.sizes().iter().find(|own| own.size.is(size)).map(|own| own.count),
        }
    }

    /// AKS knows of VMs that the list lacks, so a count worked out from the list could delete them.
    pub(super) fn may_lack_vms(&self, count: u32) -> bool {
        let Backing::VmPool(pool, size) = &self.source.backing else { return false };
        let tally = pool.properties.virtual_machine_nodes_status.iter().find(|own| own.size.is(size));
        let untallied = if pool.properties.provisioning_state.is("Failed") { 0 } else { count };
        tally.map_or(untallied, |tally| tally.count) > self.vms.len() as u32
    }

    /// A scale set's operation failed, and left capacity for which Azure will make no VM by itself.
    pub(super) fn has_empty_capacity(&self) -> bool {
        let is_given_up = matches!(&self.source.backing, Backing::Set(_)) && self.source.backing.state().is("Failed");
        is_given_up && self.capacity() > self.vms.len() as u32
    }

    /// The size that Azure is working towards.
    pub(super) fn target(&self) -> u32 {
        if self.has_empty_capacity() {
            return self.live_count();
        }
        // Only while AKS acts on its count is that more than a record, which may be out of date.
        let (state, has_asked) =
            (self.source.backing.state(), self.record.state().valid().is_some_and(|it| it.scale_up.is_some()));
        let ordered = self.pool_count().filter(|_| state.is("Scaling") || (state.is("Updating") && has_asked));
        let (asked, live) = (self.capacity().max(ordered.unwrap_or(0)), self.live_count());
        // The number may or may not still include the VMs that are being deleted.
        asked.saturating_sub(self.vms.len() as u32 - live).max(asked.min(live))
    }
}
