//! Reads scale sets, agent pools and their VMs.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::capacity::SizeCount;
use super::config::ManagedCluster;
use super::discovery::{self, Backing, Listing, Source};
use super::machines::{NodeIndex, id_key};
use super::objects::{AgentPool, Cluster, Entry, ManualScale, ScaleSet, Vm};
use super::operations::{CreationFailure, DeletionFailure};
use super::paths::Path;
use super::size_rules::ScaleUpProgress;
use super::store::{Record, map_name};
use super::{Azure, CONCURRENT_READS};
use crate::runtime::context::TimeoutClass;
use crate::runtime::failure::{Failure, FailureKind, Fallible, optional};

/// One group as Azure and its ConfigMap had it.
#[derive(Debug, Clone)]
pub(super) struct Reading {
    pub source: Source,
    pub location: String,
    pub vms: Vec<Vm>,
    /// Every size of a VirtualMachines pool, this group's among them.
    pub sizes: Vec<SizeCount>,
    pub record: Record,
    /// The VMs that got a Node although Azure marks them as failed.
    pub joined: BTreeSet<String>,
    pub unfilled: Option<u32>,
    pub progress: ScaleUpProgress,
    /// Why the last scale-up failed, if it left VMs that do not say so themselves.
    pub creation_failure: Option<CreationFailure>,
    pub deletion_failure: Option<DeletionFailure>,
    /// Azure is still working on a deletion, although its VMs may not show that yet.
    pub deletion_is_running: bool,
}

/// The resource group's VMs, listed once for all VirtualMachines pools.
pub(super) type SharedVms = OnceCell<Fallible<Vec<Entry<Vm>>>>;

fn refused(message: String) -> Failure {
    Failure::new(FailureKind::Refused, message)
}

impl Azure {
    pub(super) async fn list(&self) -> Listing {
        let pools = async {
            let Some(cluster) = &self.place.cluster else { return Ok(Vec::new()) };
            let what = format!("list the agent pools of {}", cluster.name);
            let path = self.place.agent_pools(cluster);
            Ok(futures::try_join!(
                self.check_owner(cluster),
                self.arm.list(&what, &path, TimeoutClass::Short)
            )?
            .1)
        };
        let (what, path) = (
            format!("list the scale sets of {}", self.place.resource_group),
            self.place.scale_sets(),
        );
        let (sets, pools) = futures::join!(self.arm.list(&what, &path, TimeoutClass::Short), pools);
        Listing { sets, pools }
    }

    /// Pools are matched to VMs by name alone, and another cluster's pools have the same names.
    async fn check_owner(&self, cluster: &ManagedCluster) -> Fallible<()> {
        let (name, given) = (&cluster.name, &self.place.resource_group);
        let read: Cluster = self
            .arm
            .get(&format!("read the cluster {name}"), &self.place.managed_cluster(cluster))
            .await?;
        let own = &read.properties.node_resource_group;
        if own.to_lowercase() != given.to_lowercase() {
            return Err(refused(format!(
                "the cluster {name} keeps its nodes in resource group {own}, not {given}; correct resourceGroup or clusterName"
            )));
        }
        self.cluster.replace(read.properties);
        Ok(())
    }

    /// The resource that a group's writes go to.
    pub(super) fn resource(&self, backing: &Backing) -> Path {
        match (backing.pool().zip(self.place.cluster.as_ref()), backing.set()) {
            (Some((pool, cluster)), _) => self.place.agent_pools(cluster).child(&pool.name),
            (None, set) => self.place.scale_sets().child(set.map_or("", |set| &set.name)),
        }
    }

    /// The last reading of a group.
    pub(super) fn known(&self, id: &str) -> Fallible<Reading> {
        self.readings
            .borrow()
            .get(id)
            .cloned()
            .ok_or_else(|| refused(format!("{id} was not read in this pass")))
    }

    /// A group that was read before, with nothing taken from then but its names.
    pub(super) async fn read_again(&self, id: &str, nodes: &NodeIndex<'_>) -> Fallible<Reading> {
        let Reading { source: Source { backing, .. }, location, .. } = self.known(id)?;
        let set = async {
            let Some(ScaleSet { name, .. }) = backing.set() else { return Ok(Vec::new()) };
            let set = self
                .arm
                .get(&format!("read scale set {name}"), &self.place.scale_sets().child(name))
                .await?;
            Ok(vec![Ok(set)])
        };
        let pool = async {
            let Some(AgentPool { name, .. }) = backing.pool() else { return Ok(Vec::new()) };
            Ok(vec![Ok(self
                .arm
                .get(&format!("read agent pool {name}"), &self.resource(&backing))
                .await?)])
        };
        let (sets, pools) = futures::try_join!(set, pool)?;
        let found = discovery::find(
            &Listing { sets: Ok(sets), pools: Ok(pools) },
            &self.selection,
            &self.place,
        );
        let source = found.sources.into_iter().find(|source| source.id == id);
        let source = source.ok_or_else(|| refused(format!("{id} is no longer a node group")))?;
        self.read(source, location, nodes, &SharedVms::new()).await
    }

    pub(super) async fn read(
        &self,
        source: Source,
        location: String,
        nodes: &NodeIndex<'_>,
        shared: &SharedVms,
    ) -> Fallible<Reading> {
        let members = async {
            match &source.backing {
                Backing::Set(set) => Ok((self.vms_of_set(set).await?, Vec::new())),
                Backing::SetPool(_, set) => Ok((self.vms_of_set(set).await?, Vec::new())),
                Backing::VmPool(pool, size) => self.vms_of_pool(pool, size, nodes, shared).await,
            }
        };
        let name = map_name(&self.place, &source.id);
        let ((mut vms, sizes), record) = futures::try_join!(members, self.store.read_group(&name))?;
        for view in vms.iter_mut().filter_map(|vm| vm.properties.instance_view.as_mut()) {
            for status in view.statuses.iter_mut().filter(|status| !status.message.is_empty()) {
                status.message = self.arm.quote(&status.message);
            }
        }
        let state = record.state().valid().cloned().unwrap_or_default();
        let mut reading = Reading {
            joined: self.note_joined(&source.id, &vms, nodes),
            source,
            location,
            vms,
            sizes,
            record,
            unfilled: None,
            progress: ScaleUpProgress::AsShown,
            creation_failure: None,
            deletion_failure: None,
            deletion_is_running: false,
        };
        reading.unfilled = self.find_unfilled(&reading, &state);
        reading.progress = self.follow_scale_up(&reading, &state).await;
        reading.creation_failure = self.find_creation_failure(&reading, &state, nodes).await;
        reading.deletion_is_running = self.follow_deletion(&reading, &state).await;
        reading.deletion_failure = self.deletion_failure(&reading, &state);
        self.readings.borrow_mut().insert(reading.source.id.clone(), reading.clone());
        Ok(reading)
    }

    /// Once such a VM has lost its Node, nothing else would tell it from one that never had any.
    fn note_joined(&self, group: &str, vms: &[Vm], nodes: &NodeIndex) -> BTreeSet<String> {
        let known = self.memory.joined(group);
        let failed = vms.iter().filter(|vm| vm.has_failed());
        let joined = failed.filter(|vm| nodes.node(vm).is_some() || known.contains(&vm.name));
        let joined: BTreeSet<String> = joined.map(|vm| vm.name.clone()).collect();
        self.memory.set_joined(group, joined.clone());
        joined
    }

    async fn vms_of_set(&self, set: &ScaleSet) -> Fallible<Vec<Vm>> {
        if set.sku.capacity.is_none() {
            return Err(refused(format!(
                "the scale set {} states no capacity, so its size is unknown",
                set.name
            )));
        }
        let path = if set.is_flexible() {
            self.place.flexible_vms(&set.id)
        } else {
            self.place.uniform_vms(&set.name)
        };
        let mut vms = all_parsed(
            self.arm
                .list(&format!("list the VMs of {}", set.name), &path, TimeoutClass::Short)
                .await?,
        )?;
        // They are listed with the set, but are no part of its capacity.
        vms.retain(|vm| !vm.is_in_standby_pool());
        Ok(vms)
    }

    /// The VMs of this size, and how many the pool has of each.
    async fn vms_of_pool(
        &self,
        pool: &AgentPool,
        size: &str,
        nodes: &NodeIndex<'_>,
        shared: &SharedVms,
    ) -> Fallible<(Vec<Vm>, Vec<SizeCount>)> {
        let (what, path) =
            (format!("list the VMs of {}", self.place.resource_group), self.place.vms());
        let all = shared.get_or_init(|| self.arm.list(&what, &path, TimeoutClass::Short)).await;
        let is_member = |entry: &&Entry<Vm>| {
            let tags = entry.as_ref().map_or_else(|malformed| &malformed.tags, |vm| &vm.tags);
            tags.pool().is_some_and(|owner| owner.eq_ignore_ascii_case(&pool.name))
        };
        let members =
            all_parsed(all.as_ref().map_err(Clone::clone)?.iter().filter(is_member).cloned())?;
        let of_size = |size: &str| -> Vec<Vm> {
            members
                .iter()
                .filter(|vm| vm.properties.hardware_profile.vm_size.is(size))
                .cloned()
                .collect()
        };
        let count = |ManualScale { size, count }: &ManualScale| SizeCount {
            size: size.0.clone(),
            count: *count,
            ids: of_size(&size.0).iter().map(|vm| id_key(&vm.id)).collect(),
        };
        let sizes = pool.sizes().iter().map(count).collect();

        // A ready Node shows that its VM runs, which saves a request for nearly every VM.
        let with_power_state = stream::iter(of_size(size)).map(async |mut vm| {
            let state = &vm.properties.provisioning_state;
            if state.is("Failed") || (!nodes.is_ready(&vm) && !state.is_busy()) {
                let path = self.place.vms().child(&vm.name).child("instanceView");
                vm.properties.instance_view =
                    optional(self.arm.get(&format!("read VM {}", vm.name), &path).await)?;
            }
            Ok(vm)
        });
        let vms = with_power_state.buffered(CONCURRENT_READS).try_collect().await?;
        Ok((vms, sizes))
    }
}

/// Every VM, once. A VM that is left out would look like room for a scale-up.
fn all_parsed(entries: impl IntoIterator<Item = Entry<Vm>>) -> Fallible<Vec<Vm>> {
    let (mut vms, mut seen) = (Vec::new(), BTreeSet::new());
    for entry in entries {
        let vm = entry.map_err(|malformed| {
            refused(format!(
                "the group's VM {} cannot be parsed: {}",
                malformed.name, malformed.error
            ))
        })?;
        if vm.id.is_empty() || vm.name.is_empty() {
            return Err(refused("one of the group's VMs has no id or no name".into()));
        }
        // Pages shift while VMs come and go.
        if seen.insert(id_key(&vm.id)) {
            vms.push(vm);
        }
    }
    Ok(vms)
}
