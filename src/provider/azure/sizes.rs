//! VM sizes from the Resource SKUs API.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Azure;
use super::discovery::Backing;
use super::memory::SizeRecord;
use super::objects::{self, Entry, Sku};
use crate::model::{Span, is_default};
use crate::runtime::context::TimeoutClass;
use crate::runtime::failure::FailureKind;

/// How long each kind of answer is kept. The list runs to megabytes, and sizes do not change.
pub(super) const KEEP_KNOWN: Span = Span::minutes(24 * 60);
const KEEP_UNKNOWN: Span = Span::minutes(60);
const KEEP_FAILED: Span = Span::minutes(5);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Size {
    pub name: String,
    pub family: String,
    pub cpus: u32,
    /// A constrained size counts for more cores than it has.
    pub quota_cores: u32,
    pub memory_mib: u32,
    pub gpus: u32,
    pub data_disks: Option<u32>,
    pub is_arm: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub temporary_disk_mib: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub restrictions: Vec<Restriction>,
}

/// Where the subscription may not have a size.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Restriction {
    pub code: String,
    /// Absent for the whole region.
    #[serde(skip_serializing_if = "is_default")]
    pub zones: Option<Vec<String>>,
}

impl Size {
    pub fn of(sku: &Sku) -> Option<Self> {
        let text = |name: &str| {
            sku.capabilities.iter().find(|entry| entry.name.is(name)).map(|entry| &entry.value)
        };
        let number = |name: &str| {
            text(name)?.parse::<f64>().ok().filter(|number| (0.0..1e9).contains(number))
        };
        let quota_cores = number("vCPUs")?;
        Some(Self {
            name: sku.name.clone(),
            family: sku.family.clone(),
            cpus: number("vCPUsAvailable").unwrap_or(quota_cores) as u32,
            quota_cores: quota_cores as u32,
            memory_mib: (number("MemoryGB")? * 1024.0) as u32,
            gpus: number("GPUs").unwrap_or(0.0).ceil() as u32,
            data_disks: number("MaxDataDiskCount").map(|count| count as u32),
            is_arm: text("CpuArchitectureType")
                .is_some_and(|kind| kind.eq_ignore_ascii_case("Arm64")),
            temporary_disk_mib: number("MaxResourceVolumeMB").unwrap_or(0.0) as u32,
            restrictions: sku.restrictions.iter().filter_map(Restriction::of).collect(),
        })
    }

    /// Azure's code for why no VM of this size can be made in any of these zones, or without a
    /// zone.
    pub fn restriction_in(&self, zones: &[String]) -> Option<&str> {
        let applies = |restriction: &&Restriction| match &restriction.zones {
            Some(closed) => !zones.is_empty() && zones.iter().all(|zone| closed.contains(zone)),
            None => true,
        };
        self.restrictions.iter().find(applies).map(|restriction| restriction.code.as_str())
    }

    /// What a VM has at least, if it is of this size or the other. It has a name only if one of the
    /// two is that small.
    fn or(self, other: Self) -> Self {
        let amounts = |size: &Self| (size.cpus, size.memory_mib, size.gpus);
        let mut least = Self {
            family: if self.family == other.family { self.family.clone() } else { String::new() },
            cpus: self.cpus.min(other.cpus),
            quota_cores: self.quota_cores.min(other.quota_cores),
            memory_mib: self.memory_mib.min(other.memory_mib),
            gpus: self.gpus.min(other.gpus),
            data_disks: self.data_disks.min(other.data_disks),
            is_arm: self.is_arm,
            temporary_disk_mib: self.temporary_disk_mib.min(other.temporary_disk_mib),
            ..Self::default()
        };
        if let Some(smallest) =
            [self, other].into_iter().find(|size| amounts(size) == amounts(&least))
        {
            least.name = smallest.name;
        }
        least
    }
}

impl Restriction {
    fn of(restriction: &objects::Restriction) -> Option<Self> {
        let code = restriction.reason_code.clone();
        if restriction.kind.is("Zone") {
            Some(Self { code, zones: Some(restriction.restriction_info.zones.clone()) })
        } else {
            restriction.kind.is("Location").then_some(Self { code, zones: None })
        }
    }
}

fn key(location: &str, name: &str) -> String {
    format!("{location}/{}", name.to_lowercase())
}

impl Azure {
    /// What a new VM of the group has at least, or why that is unknown.
    pub(super) fn size(&self, location: &str, backing: &Backing) -> Result<Size, String> {
        let zones = backing.zones();
        let sizes: Result<Vec<Size>, String> =
            backing.vm_sizes().into_iter().map(|name| self.size_named(location, name)).collect();
        // Of an instance mix, Azure takes a size that it may.
        let (open, closed): (Vec<Size>, Vec<Size>) =
            sizes?.into_iter().partition(|size| size.restriction_in(&zones).is_none());
        Ok(open.into_iter().reduce(Size::or).or(closed.into_iter().next()).unwrap_or_default())
    }

    pub(super) fn size_named(&self, location: &str, name: &str) -> Result<Size, String> {
        let record = self.memory.size(&key(location, name)).unwrap_or_default();
        record.size.ok_or(record.fault)
    }

    /// Downloads a location's list only if a size of one of these groups, each with its location,
    /// is due.
    pub(super) async fn learn_sizes(&self, groups: &[(String, &Backing)]) {
        let now = self.now();
        let is_due = |(location, backing): &&(String, &Backing)| {
            let mut records =
                backing.vm_sizes().into_iter().map(|name| self.memory.size(&key(location, name)));
            records.any(|record| record.is_none_or(|record| record.until <= now))
        };
        let locations: BTreeSet<&String> =
            groups.iter().filter(is_due).map(|(location, _)| location).collect();
        for location in locations {
            let what = format!("list the VM sizes of {location}");
            let skus =
                self.arm.list::<Sku>(&what, &self.place.skus(location), TimeoutClass::Long).await;
            if skus.as_ref().is_err_and(|failure| failure.kind == FailureKind::NotSent) {
                return;
            }
            let here: Vec<&Backing> =
                groups.iter().filter(|(own, _)| own == location).map(|(_, it)| *it).collect();
            let names: BTreeSet<&str> =
                here.iter().flat_map(|backing| backing.vm_sizes()).collect();
            for name in names {
                let found = find(skus.as_deref().unwrap_or_default(), name);
                let users = here
                    .iter()
                    .filter(|it| it.vm_sizes().iter().any(|own| own.eq_ignore_ascii_case(name)));
                let is_restricted = |size: &Size| {
                    users.clone().any(|it| size.restriction_in(&it.zones()).is_some())
                };
                let (keep, fault) = match (&found, &skus) {
                    (Some(size), _) if is_restricted(size) => (KEEP_UNKNOWN, String::new()),
                    (Some(_), _) => (KEEP_KNOWN, String::new()),
                    (None, Ok(_)) => {
                        (KEEP_UNKNOWN, format!("Azure lists no VM size {name} in {location}"))
                    }
                    // Azure's own retry time is the whole wait.
                    (None, Err(failure)) if failure.kind == FailureKind::Throttled => {
                        (Span::ZERO, failure.message.clone())
                    }
                    (None, Err(failure)) => (KEEP_FAILED, failure.message.clone()),
                };
                let size = found.or_else(|| self.size_named(location, name).ok());
                self.memory
                    .set_size(key(location, name), SizeRecord { size, fault, until: now + keep });
            }
        }
    }
}

fn find(skus: &[Entry<Sku>], name: &str) -> Option<Size> {
    let named = |name: &str| {
        let of_vms = skus.iter().flatten().filter(|sku| sku.resource_type.is("virtualMachines"));
        of_vms.filter(|sku| sku.name.eq_ignore_ascii_case(name)).find_map(Size::of)
    };
    named(name).or_else(|| named(name.to_lowercase().strip_suffix("_promo")?))
}
