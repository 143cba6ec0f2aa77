//! VM sizes from the Resource SKUs API.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Azure;
use super::memory::SizeRecord;
use super::objects::Sku;
use crate::failure::FailureKind;
use crate::gate::Patience;
use crate::model::Span;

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
}

impl Size {
    pub fn of(sku: &Sku) -> Option<Self> {
        let text = |name: &str| sku.capabilities.iter().find(|entry| entry.name.is(name)).map(|entry| &entry.value);
        let number = |name: &str| text(name)?.parse::<f64>().ok().filter(|number| (0.0..1e6).contains(number));
        let quota_cores = number("vCPUs")?;
        Some(Self {
            name: sku.name.clone(),
            family: sku.family.clone(),
            cpus: number("vCPUsAvailable").unwrap_or(quota_cores) as u32,
            quota_cores: quota_cores as u32,
            memory_mib: (number("MemoryGB")? * 1024.0) as u32,
            gpus: number("GPUs").unwrap_or(0.0).ceil() as u32,
            data_disks: number("MaxDataDiskCount").map(|count| count as u32),
            is_arm: text("CpuArchitectureType").is_some_and(|kind| kind.eq_ignore_ascii_case("Arm64")),
        })
    }
}

fn key(location: &str, name: &str) -> String {
    format!("{location}/{}", name.to_lowercase())
}

impl Azure {
    /// Or why it is unknown.
    pub(super) fn size(&self, location: &str, name: &str) -> Result<Size, String> {
        let record = self.memory.size(&key(location, name)).unwrap_or_default();
        record.size.ok_or(record.fault)
    }

    /// Downloads a location's list only if one of these sizes, by location and name, is due.
    pub(super) async fn learn_sizes(&self, wanted: &[(String, &str)]) {
        let now = self.now();
        let is_due = |(location, name): &&(String, &str)| {
            self.memory.size(&key(location, name)).is_none_or(|record| record.until <= now)
        };
        let locations: BTreeSet<&String> = wanted.iter().filter(is_due).map(|(location, _)| location).collect();
        for location in locations {
            let what = format!("list the VM sizes of {location}");
            let skus = self.arm.list::<Sku>(&what, &self.place.skus(location), Patience::Long).await;
            if skus.as_ref().is_err_and(|failure| failure.kind == FailureKind::Halted) {
                return;
            }
            for (_, name) in wanted.iter().filter(|(own, _)| own == location) {
                let find = |name: &str| {
                    let of_vms = skus.iter().flatten().flatten().filter(|sku| sku.resource_type.is("virtualMachines"));
                    of_vms.filter(|sku| sku.name.eq_ignore_ascii_case(name)).find_map(Size::of)
                };
                let found = find(name).or_else(|| find(name.to_lowercase().strip_suffix("_promo")?));
                let (keep, fault) = match (&found, &skus) {
                    (Some(_), _) => (KEEP_KNOWN, String::new()),
                    (None, Ok(_)) => (KEEP_UNKNOWN, format!("Azure lists no VM size {name} in {location}")),
                    (None, Err(failure)) => (KEEP_FAILED, failure.message.clone()),
                };
                let size = found.or_else(|| self.size(location, name).ok());
                self.memory.set_size(key(location, name), SizeRecord { size, fault, until: now + keep });
            }
        }
    }
}
