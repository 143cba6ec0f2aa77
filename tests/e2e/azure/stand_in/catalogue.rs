//! The VM sizes on offer, and the quotas that they draw on.

use serde_json::{Value, json};

use super::{LOCATION, World};

pub struct Size {
    pub name: &'static str,
    pub family: &'static str,
    pub cpus: u64,
    pub memory_gib: u64,
    gpus: u64,
    architecture: &'static str,
}

const fn size(name: &'static str, family: &'static str, cpus: u64, memory_gib: u64) -> Size {
    Size { name, family, cpus, memory_gib, gpus: 0, architecture: "x64" }
}

const SIZES: [Size; 6] = [
    size("Standard_D4s_v5", "standardDSv5Family", 4, 16),
    size("Standard_D8s_v5", "standardDSv5Family", 8, 32),
    size("Standard_E8s_v5", "standardESv5Family", 8, 64),
    Size { architecture: "Arm64", ..size("Standard_D4ps_v5", "standardDPSv5Family", 4, 16) },
    Size { gpus: 1, ..size("Standard_NC4as_T4_v3", "Standard NCASv3_T4 Family", 4, 28) },
    Size { gpus: 1, ..size("Standard_NC24ads_A100_v4", "StandardNCADSA100v4Family", 24, 220) },
];

/// One that is not on offer is taken to be like the first.
pub fn size_named(name: &str) -> &'static Size {
    SIZES.iter().find(|size| size.name.eq_ignore_ascii_case(name)).unwrap_or(&SIZES[0])
}

pub fn skus(world: &World) -> Vec<Value> {
    let describe = |size: &Size| {
        let capabilities = [
            ("vCPUs", size.cpus.to_string()),
            ("vCPUsAvailable", size.cpus.to_string()),
            ("MemoryGB", size.memory_gib.to_string()),
            ("MaxDataDiskCount", (size.cpus * 2).to_string()),
            ("MaxResourceVolumeMB", (size.cpus * 100 * 1024).to_string()),
            ("CpuArchitectureType", size.architecture.to_owned()),
        ];
        let capabilities = capabilities
            .into_iter()
            .chain((size.gpus > 0).then(|| ("GPUs", size.gpus.to_string())));
        let capabilities: Vec<Value> =
            capabilities.map(|(name, value)| json!({ "name": name, "value": value })).collect();
        json!({
            "resourceType": "virtualMachines", "name": size.name, "tier": "Standard", "family": size.family,
            "locations": [LOCATION], "capabilities": capabilities,
            "restrictions": Vec::from_iter(world.restrictions.get(size.name)),
        })
    };
    let disk = json!({ "resourceType": "disks", "name": "Premium_LRS", "locations": [LOCATION], "restrictions": [] });
    [disk].into_iter().chain(SIZES.iter().map(describe)).collect()
}

impl World {
    pub(super) fn usages(&self) -> Vec<Value> {
        let mut names: Vec<&str> =
            SIZES.iter().map(|size| size.family).chain(["cores", "lowPriorityCores"]).collect();
        names.dedup();
        let describe = |name: &str| {
            let (used, limit) = self.usage(name);
            json!({ "unit": "Count", "name": { "value": name, "localizedValue": name }, "currentValue": used, "limit": limit })
        };
        names.into_iter().map(describe).collect()
    }

    /// The cores in use under a quota, and its limit.
    pub(super) fn usage(&self, quota: &str) -> (u64, u64) {
        let (elsewhere, limit) = self.quotas.get(quota).copied().unwrap_or((0, 10_000));
        let drawing = self.fleets.iter().filter(|fleet| fleet.group.quotas().contains(&quota));
        let here: u64 = drawing
            .map(|fleet| fleet.vms.len() as u64 * size_named(fleet.group.vm_size).cpus)
            .sum();
        (elsewhere + here, limit)
    }
}
