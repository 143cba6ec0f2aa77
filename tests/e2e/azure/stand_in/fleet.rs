//! The VMs of one scale set, or of one size in a VirtualMachines pool.

use serde_json::{Value, json};

use super::catalogue::size_named;
use super::{RESOURCE_GROUP, SUBSCRIPTION};
use crate::support::merged;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Kind {
    Uniform,
    Flexible,
    /// An AKS agent pool with a Uniform scale set.
    Pool,
    /// One size of this AKS VirtualMachines pool.
    VmPool(&'static str),
}

/// What comes of asking for more VMs.
#[derive(Clone, Copy, PartialEq)]
pub enum Supply {
    Plenty,
    /// All of them run, and at most so many in the group get a Node.
    Joining(usize),
    /// Those beyond so many in the group fail to be allocated.
    Allocating(usize),
    /// The operation fails, and leaves no VM to show for it.
    Nothing,
    /// All of them run, but fail to be set up with this code, and get no Node.
    Broken(&'static str),
}

/// Its nodes are named `NAME-000000` and onwards in base 36, and labelled `group=NAME`.
#[derive(Clone)]
pub struct Group {
    pub name: &'static str,
    pub kind: Kind,
    pub size: u64,
    pub min: u64,
    pub max: u64,
    pub vm_size: &'static str,
    pub is_spot: bool,
    pub supply: Supply,
    /// Merged into its tags.
    pub tags: Value,
    /// Merged into its scale set.
    pub set: Value,
    /// Merged into its agent pool's properties.
    pub pool: Value,
    /// Merged into each of its nodes.
    pub node: Value,
}

pub fn group(name: &'static str, size: u64) -> Group {
    let [tags, set, pool, node] = [(); 4].map(|()| json!({}));
    let (kind, vm_size, supply) = (Kind::Uniform, "Standard_D4s_v5", Supply::Plenty);
    Group {
        name,
        kind,
        size,
        min: 0,
        max: 10,
        vm_size,
        is_spot: false,
        supply,
        tags,
        set,
        pool,
        node,
    }
}

pub fn pool(name: &'static str, size: u64) -> Group {
    Group { kind: Kind::Pool, ..group(name, size) }
}

impl Group {
    pub fn pool_name(&self) -> Option<&'static str> {
        match self.kind {
            Kind::Pool => Some(self.name),
            Kind::VmPool(pool) => Some(pool),
            Kind::Uniform | Kind::Flexible => None,
        }
    }

    pub fn set_name(&self) -> Option<String> {
        match self.kind {
            Kind::Uniform | Kind::Flexible => Some(self.name.to_owned()),
            Kind::Pool => Some(format!("aks-{}-1234-vmss", self.name)),
            Kind::VmPool(_) => None,
        }
    }

    pub(super) fn all_tags(&self) -> Value {
        let mut tags =
            json!({ "autoscale": "on", "min": self.min.to_string(), "max": self.max.to_string() });
        if self.pool_name().is_none() {
            tags["k8s.io_cluster-autoscaler_node-template_label_group"] = self.name.into();
        }
        merged(tags, self.tags.clone())
    }

    pub(super) fn quotas(&self) -> Vec<&'static str> {
        let (set, profile) =
            (&self.set["properties"], &self.set["properties"]["virtualMachineProfile"]);
        let (on_hosts, in_reservation) =
            (&self.pool["hostGroupID"], &self.pool["capacityReservationGroupID"]);
        if [&set["hostGroup"], &profile["capacityReservation"], on_hosts, in_reservation]
            .iter()
            .any(|it| !it.is_null())
        {
            Vec::new()
        } else if self.is_spot {
            vec!["lowPriorityCores"]
        } else {
            vec![size_named(self.vm_size).family, "cores"]
        }
    }
}

pub struct Vm {
    pub number: u64,
    pub state: &'static str,
    /// Absent until it has been allocated.
    pub power: Option<&'static str>,
    /// The code of its last operation's failure, and the time.
    pub failure: Option<(&'static str, String)>,
    pub created: String,
    pub size: &'static str,
}

pub struct Fleet {
    pub group: Group,
    pub capacity: u64,
    pub etag: u64,
    pub state: &'static str,
    pub vms: Vec<Vm>,
    /// The scale set has been deleted behind its pool's back.
    pub is_gone: bool,
    /// The VMs of its standby pool, which are listed beside its own.
    pub standby: u64,
    /// Deletions fail with this code.
    pub deletion_error: Option<&'static str>,
    /// Why its last operation failed.
    pub(super) error: Option<&'static str>,
    /// The running operation deletes VMs by id.
    pub(super) is_deleting: bool,
    /// How many VMs it has ever had.
    pub made: u64,
    /// The operation that is running.
    pub(super) operation: Option<usize>,
}

impl Fleet {
    pub(super) fn new(group: Group) -> Self {
        Self {
            capacity: group.size,
            group,
            etag: 1,
            state: "Succeeded",
            vms: Vec::new(),
            is_gone: false,
            standby: 0,
            deletion_error: None,
            error: None,
            is_deleting: false,
            made: 0,
            operation: None,
        }
    }

    pub fn vm(&mut self, number: u64) -> &mut Vm {
        self.vms.iter_mut().find(|vm| vm.number == number).unwrap()
    }

    pub(super) fn has_standard_vms(&self) -> bool {
        matches!(self.group.kind, Kind::Flexible | Kind::VmPool(_))
    }

    pub(super) fn set_id(&self) -> String {
        compute_id("virtualMachineScaleSets", &self.group.set_name().unwrap_or_default())
    }

    pub(super) fn vm_name(&self, vm: &Vm) -> String {
        match self.group.kind {
            Kind::Uniform | Kind::Pool => {
                format!("{}_{}", self.group.set_name().unwrap(), vm.number)
            }
            Kind::Flexible => format!("{}_f{}", self.group.name, vm.number),
            Kind::VmPool(_) => self.node_name(vm),
        }
    }

    pub(super) fn vm_id(&self, vm: &Vm) -> String {
        match self.has_standard_vms() {
            true => compute_id("virtualMachines", &self.vm_name(vm)),
            false => format!("{}/virtualMachines/{}", self.set_id(), vm.number),
        }
    }

    /// As Azure states it, with capitals.
    pub(super) fn computer_name(&self, vm: &Vm) -> String {
        let digits = (0..6)
            .rev()
            .map(|place| char::from_digit((vm.number / 36u64.pow(place) % 36) as u32, 36).unwrap());
        format!("{}-{}", self.group.name, digits.collect::<String>().to_uppercase())
    }

    pub(super) fn node_name(&self, vm: &Vm) -> String {
        self.computer_name(vm).to_lowercase()
    }
}

fn compute_id(kind: &str, name: &str) -> String {
    format!(
        "/subscriptions/{SUBSCRIPTION}/resourceGroups/{RESOURCE_GROUP}/providers/Microsoft.Compute/{kind}/{name}"
    )
}
