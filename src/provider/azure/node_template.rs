//! What a new node of a group would look like, from Azure's records alone.

use super::discovery::Backing;
use super::groups::Context;
use super::labels;
use super::objects::Word;
use super::read::Reading;
use super::sizes::Size;
use super::tags::Template;
use crate::model::{
    ARCH_LABEL, DEFAULT_POD_LIMIT, EPHEMERAL_STORAGE, Effect, INSTANCE_TYPE_LABEL, Labels,
    NodeTemplateSpec, OS_LABEL, REGION_LABEL, Resources, Taint, ZONE_LABEL, digest,
};

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;
const DISK_DRIVER: &str = "disk.csi.azure.com";
const DISK_ZONE_LABEL: &str = "topology.disk.csi.azure.com/zone";
const SPOT: &str = "kubernetes.azure.com/scalesetpriority";
const NVIDIA_GPU: &str = "nvidia.com/gpu";

/// The facts that a scale set and an agent pool both give, each in its own way.
#[derive(Debug, Default)]
struct Profile {
    vm_size: String,
    /// Set when AKS makes the nodes.
    pool_name: Option<String>,
    is_windows: bool,
    is_spot: bool,
    zones: Vec<String>,
    disk_gib: Option<u32>,
    has_ephemeral_disk: bool,
    /// The kubelet keeps pods' files on the VM's temporary disk.
    uses_temporary_disk: bool,
    max_pods: Option<u32>,
    /// How many devices each GPU is split into.
    gpu_instances: u32,
}

impl Profile {
    fn of(backing: &Backing) -> Self {
        let mut profile = Self {
            vm_size: backing.vm_sizes().join(","),
            is_windows: backing.is_windows(),
            is_spot: backing.is_spot(),
            zones: backing.zones(),
            gpu_instances: 1,
            ..Self::default()
        };
        if let Some(set) = backing.set() {
            let disk = &set.properties.virtual_machine_profile.storage_profile.os_disk;
            profile.pool_name = set.tags.pool().map(str::to_owned);
            profile.disk_gib = disk.size;
            profile.has_ephemeral_disk = disk.diff_disk_settings.is_some();
        }
        if let Some(pool) = backing.pool() {
            let properties = &pool.properties;
            profile.pool_name = Some(pool.name.clone());
            profile.disk_gib =
                properties.os_disk_size.filter(|size| *size > 0).or(profile.disk_gib);
            profile.has_ephemeral_disk |= properties.os_disk_type.is("Ephemeral");
            profile.max_pods = properties.max_pods;
            profile.uses_temporary_disk = properties.kubelet_disk_type.is("Temporary");
            profile.gpu_instances = gpu_instances(&properties.gpu_instance_profile);
        }
        profile
    }

    /// What the kubelet will report. The kernel and the file system take their share first.
    fn capacity(&self, size: Option<&Size>) -> Resources {
        let disk_gib = self.disk_gib.unwrap_or(match (&self.pool_name, self.is_windows) {
            (Some(_), _) => 128,
            (None, true) => 127,
            (None, false) => 30,
        });
        let mut capacity = Resources {
            pods: self.max_pods.unwrap_or(DEFAULT_POD_LIMIT).into(),
            ..Resources::default()
        };
        capacity.set(EPHEMERAL_STORAGE, i64::from(disk_gib) * (GIB / 100 * 96));
        if let Some(size) = size {
            capacity.milli_cpu = i64::from(size.cpus) * 1000;
            capacity.memory = (i64::from(size.memory_mib) * 98 / 100 - 128).max(1) * MIB;
            capacity.set(
                accelerator(&self.vm_size),
                i64::from(size.gpus) * i64::from(self.gpu_instances),
            );
            if self.uses_temporary_disk && size.temporary_disk_mib > 0 {
                capacity
                    .set(EPHEMERAL_STORAGE, i64::from(size.temporary_disk_mib) * (MIB / 100 * 96));
            }
        }
        capacity
    }

    /// The kubelet's default eviction thresholds, and on AKS its published reservations.
    fn reserved(&self, capacity: &Resources) -> Resources {
        let mut reserved = Resources {
            memory: 100 * MIB,
            ephemeral_storage: capacity.ephemeral_storage / 10,
            ..Resources::default()
        };
        if self.pool_name.is_some() {
            reserved.milli_cpu = match capacity.milli_cpu / 1000 {
                ..=1 => 60,
                cores @ 2..=4 => 100 + (cores - 2) * 20,
                cores => 140 + (cores - 4) * 10,
            };
            let for_pods = capacity.pods.saturating_mul(20 * MIB).saturating_add(50 * MIB);
            reserved.memory +=
                for_pods.min(capacity.memory / 4) + if self.is_windows { 2 * GIB } else { 0 };
        }
        reserved
    }
}

pub(super) fn of(reading: &Reading, template: &Template, context: &Context) -> NodeTemplateSpec {
    let (backing, location, size) = (&reading.source.backing, &reading.location, &context.size);
    let profile = Profile::of(backing);
    let mut capacity = profile.capacity(size.as_ref().ok());
    for (name, amount) in &template.resources {
        capacity.set(name, *amount);
    }
    let mut reserved = profile.reserved(&capacity);
    // A tag states what pods may use.
    for name in template.resources.keys() {
        reserved.set(name, 0);
    }

    let zones: Vec<String> =
        profile.zones.iter().map(|zone| format!("{location}-{zone}")).collect();
    let (labels, taints) = stated(backing, &profile, template, &zones);
    let mut guessed_labels = guessed(backing, &profile, size.as_ref().ok(), context.cluster_labels);
    guessed_labels.extend([
        (REGION_LABEL.to_owned(), location.clone()),
        (ZONE_LABEL.to_owned(), zones.first().map_or("0", String::as_str).to_owned()),
        (DISK_ZONE_LABEL.to_owned(), zones.first().cloned().unwrap_or_default()),
    ]);
    // Stored with the last node's shape. It leaves out the SKU data, which may be missing for a
    // pass.
    let Profile { vm_size, is_windows, disk_gib, max_pods, .. } = &profile;
    let facts = serde_json::json!([
        vm_size.to_lowercase(),
        is_windows,
        zones,
        disk_gib,
        max_pods,
        template.resources,
        labels
    ]);
    let remedy = size.as_ref().err().map(|cause| {
        format!("{cause}; set the tags k8s.io_cluster-autoscaler_node-template_resources_cpu and _memory")
    });
    NodeTemplateSpec {
        digest: format!("{:016x}", digest(&facts.to_string())),
        capacity,
        reserved,
        labels,
        guessed_labels,
        // Only an agent pool lists all its taints. A kubelet may add some that no tag mentions.
        taints: (backing.pool().is_some() || !taints.is_empty()).then_some(taints),
        zones: if zones.len() > 1 { zones } else { Vec::new() },
        volume_limits: size
            .iter()
            .filter_map(|size| Some((DISK_DRIVER.to_owned(), size.data_disks?)))
            .collect(),
        remedy: remedy.unwrap_or_default(),
        ..NodeTemplateSpec::default()
    }
}

fn stated(
    backing: &Backing,
    profile: &Profile,
    template: &Template,
    zones: &[String],
) -> (Labels, Vec<Taint>) {
    let (mut labels, mut taints) = (Labels::new(), Vec::new());
    if let [zone] = zones {
        labels.extend([ZONE_LABEL, DISK_ZONE_LABEL].map(|key| (key.to_owned(), zone.clone())));
    }
    if profile.is_spot && profile.pool_name.is_some() {
        labels.insert(SPOT.to_owned(), "spot".to_owned());
        taints.push(Taint::new(SPOT, "spot", Effect::NoSchedule));
    }
    labels.extend(template.labels.clone());
    taints.extend(template.taints.iter().cloned());
    if let Some(pool) = backing.pool() {
        labels.extend(pool.properties.node_labels.clone());
        taints.extend(pool.properties.node_taints.iter().filter_map(|taint| taint.parse().ok()));
    }
    (labels, taints)
}

fn guessed(
    backing: &Backing,
    profile: &Profile,
    size: Option<&Size>,
    cluster_labels: &Labels,
) -> Labels {
    let mut labels =
        if backing.pool().is_none() { backing.tags().as_labels() } else { Labels::new() };
    let mut add = |key: &str, value: &str| drop(labels.insert(key.to_owned(), value.to_owned()));
    add(OS_LABEL, if profile.is_windows { "windows" } else { "linux" });
    add(ARCH_LABEL, if size.is_some_and(|size| size.is_arm) { "arm64" } else { "amd64" });
    // Of an instance mix, no pod can count on one size.
    if backing.vm_sizes().len() == 1 {
        add(INSTANCE_TYPE_LABEL, size.map_or(&profile.vm_size, |size| &size.name));
    }
    let Some(pool_name) = &profile.pool_name else { return labels };

    let disk =
        backing.set().map(|set| &set.properties.virtual_machine_profile.storage_profile.os_disk);
    let has_nvidia =
        size.is_some_and(|size| size.gpus > 0) && accelerator(&profile.vm_size) == NVIDIA_GPU;
    let with_legacy_twin = [
        ("agentpool", Some(pool_name.as_str())),
        ("storageprofile", Some(if profile.has_ephemeral_disk { "ephemeral" } else { "managed" })),
        ("storagetier", disk.and_then(|disk| disk.managed_disk.storage_account_type.as_deref())),
        ("accelerator", has_nvidia.then_some("nvidia")),
    ];
    for (key, value) in with_legacy_twin.into_iter().filter_map(|(key, value)| Some((key, value?)))
    {
        add(key, value);
        add(&format!("kubernetes.azure.com/{key}"), value);
    }
    // AKS Engine's pools have the older tag, and none of these.
    if backing.pool().is_some() || backing.tags().managed_pool().is_some() {
        labels.extend(cluster_labels.clone());
    }
    labels.extend(labels::of_vm(size, profile.is_spot));
    if let Some(pool) = backing.pool() {
        labels.extend(labels::of_pool(pool));
    }
    labels
}

/// Under the device plug-in's single strategy, each instance of a multi-instance GPU is one
/// `nvidia.com/gpu`.
fn gpu_instances(profile: &Word) -> u32 {
    let counts = [("MIG1g", 7), ("MIG2g", 3), ("MIG3g", 2)];
    counts.into_iter().find(|(name, _)| profile.is(name)).map_or(1, |(_, count)| count)
}

/// The SKU API counts every accelerator as a GPU, and does not say whose it is.
fn accelerator(vm_size: &str) -> &'static str {
    let name = vm_size.to_lowercase();
    let is_radeon = name.starts_with("standard_nv") && name.ends_with("as_v4");
    if name.starts_with("standard_np") {
        "xilinx.com/fpga-xilinx_u250_gen3x16_xdma_shell_2_1-0"
    } else if is_radeon || ["_mi300", "_v620", "_v710"].iter().any(|model| name.contains(model)) {
        "amd.com/gpu"
    } else {
        NVIDIA_GPU
    }
}
