//! The labels that AKS puts on a new node.

use super::objects::AgentPool;
use super::sizes::Size;
use crate::model::{Labels, Node};

const PREFIX: &str = "kubernetes.azure.com/";
pub(super) const AGENT_POOL: &str = "kubernetes.azure.com/agentpool";
pub(super) const NODE_IMAGE: &str = "kubernetes.azure.com/node-image-version";
pub(super) const UPGRADE_STATUS: &str = "kubernetes.azure.com/upgrade-status";
const LONGEST_VALUE: usize = 63;

/// Those that follow from the cluster's settings, and that AKS's own DaemonSets select by.
const CLUSTER_WIDE: [&str; 16] = [
    "azure-cni-overlay",
    "cluster",
    "ebpf-dataplane",
    "ebpf-host-routing",
    "encrypted-set",
    "kubelet-identity-client-id",
    "kubelet-serving-ca",
    "managedby",
    "network-name",
    "network-policy",
    "network-resourcegroup",
    "network-stateless-cni",
    "network-subnet",
    "network-subscription",
    "nodenetwork-vnetguid",
    "podnetwork-type",
];

/// Collects labels under AKS's prefix, and leaves out those whose value is unknown.
#[derive(Default)]
struct Reserved(Labels);

impl Reserved {
    fn add(&mut self, name: &str, value: &str) {
        let value: String = value.chars().take(LONGEST_VALUE).collect();
        let value = value.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        if !value.is_empty() {
            self.0.insert(format!("{PREFIX}{name}"), value.to_owned());
        }
    }
}

/// From whichever nodes have them. While the cluster has no node of AKS's, what the settings tell.
pub(super) fn of_cluster(nodes: &[Node], node_resource_group: &str) -> Labels {
    let mut labels = Labels::new();
    for key in CLUSTER_WIDE.map(|name| format!("{PREFIX}{name}")) {
        let newest = nodes
            .iter()
            .filter(|node| node.labels.contains_key(&key))
            .max_by_key(|node| node.created);
        if let Some(node) = newest {
            labels.insert(key.clone(), node.labels[&key].clone());
        }
    }
    if !labels.contains_key(&format!("{PREFIX}cluster")) {
        let mut presumed = Reserved::default();
        presumed.add("cluster", node_resource_group);
        presumed.add("managedby", "aks");
        labels.extend(presumed.0);
    }
    labels
}

/// Those that follow from the VM alone.
pub(super) fn of_vm(size: Option<&Size>, is_spot: bool) -> Labels {
    let mut labels = Reserved::default();
    labels.add("role", "agent");
    labels.add("priority", if is_spot { "spot" } else { "regular" });
    if let Some(size) = size {
        labels.add("sku-cpu", &size.cpus.to_string());
        // AKS's manual says GB, but real nodes have MiB.
        labels.add("sku-memory", &size.memory_mib.to_string());
    }
    labels.0
}

pub(super) fn of_pool(pool: &AgentPool) -> Labels {
    let (properties, mut labels) = (&pool.properties, Reserved::default());
    let mode = if properties.mode.0.is_empty() { "user" } else { &properties.mode.0 };
    labels.add("mode", &mode.to_lowercase());
    labels.add("nodepool-type", &properties.kind.0);
    labels.add("node-image-version", &properties.node_image_version);
    labels
        .add("os-sku-effective", &os_of_image(&properties.node_image_version).unwrap_or_default());
    if let Some(sku) = &properties.os_sku {
        labels.add("os-sku", sku);
        labels.add("os-sku-requested", sku);
    }
    if properties.enable_fips {
        labels.add("fips_enabled", "true");
    }
    labels.add("ppg", name_in(&properties.proximity_placement_group, "proximityPlacementGroups"));
    labels.add("network-name", name_in(&properties.subnet, "virtualNetworks"));
    labels.add("network-subnet", name_in(&properties.subnet, "subnets"));
    labels.0
}

/// `Ubuntu2204` for `AKSUbuntu-2204gen2containerd-202502.09.0`, and `AzureLinux3` for
/// `AKSAzureLinux-V3gen2-202502.09.0`.
fn os_of_image(image: &str) -> Option<String> {
    let (system, suffix) = image.strip_prefix("AKS")?.split_once('-')?;
    let release: String =
        suffix.trim_start_matches('V').chars().take_while(char::is_ascii_digit).collect();
    Some(format!("{system}{release}"))
}

/// The name that follows this resource type in an id, or nothing.
fn name_in<'a>(id: &'a str, kind: &str) -> &'a str {
    id.split('/')
        .skip_while(|segment| !segment.eq_ignore_ascii_case(kind))
        .nth(1)
        .unwrap_or_default()
}
