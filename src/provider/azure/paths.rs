//! Where things are in Resource Manager. Every name is escaped on its way into a path.

use reqwest::Url;

use super::config::{ManagedCluster, Place};
use crate::kube::api::path_segment;

const COMPUTE_VERSION: &str = "2024-07-01";
const SKUS_VERSION: &str = "2021-07-01";
/// The first stable version that shows a VirtualMachines pool's autoscale profiles.
const AKS_VERSION: &str = "2026-05-01";

#[derive(Debug, Clone)]
pub(super) struct Path {
    id: String,
    query: Vec<(&'static str, String)>,
}

impl Path {
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn child(mut self, name: &str) -> Self {
        self.id = format!("{}/{}", self.id, path_segment(name));
        self
    }

    pub fn on(&self, endpoint: &Url) -> Url {
        let mut url = endpoint.clone();
        url.set_path(&self.id);
        url.query_pairs_mut().extend_pairs(&self.query);
        url
    }

    fn with(mut self, key: &'static str, value: impl Into<String>) -> Self {
        self.query.push((key, value.into()));
        self
    }
}

impl Place {
    fn path(&self, version: &str, names: &[&str]) -> Path {
        let root =
            Path { id: "/subscriptions".into(), query: Vec::new() }.child(&self.subscription);
        names.iter().fold(root, |path, name| path.child(name)).with("api-version", version)
    }

    fn compute(&self, kind: &str) -> Path {
        self.path(
            COMPUTE_VERSION,
            &["resourceGroups", &self.resource_group, "providers", "Microsoft.Compute", kind],
        )
    }

    pub(super) fn scale_sets(&self) -> Path {
        self.compute("virtualMachineScaleSets")
    }

    /// Without their power state, which only a filtered list can give.
    pub(super) fn vms(&self) -> Path {
        self.compute("virtualMachines")
    }

    pub(super) fn uniform_vms(&self, set: &str) -> Path {
        self.scale_sets().child(set).child("virtualMachines").with("$expand", "instanceView")
    }

    pub(super) fn flexible_vms(&self, set_id: &str) -> Path {
        let filter = format!("'virtualMachineScaleSet/id' eq '{}'", set_id.replace('\'', "''"));
        self.vms().with("$filter", filter).with("$expand", "instanceView")
    }

    pub(super) fn skus(&self, location: &str) -> Path {
        let filter = format!("location eq '{}'", location.replace('\'', "''"));
        self.path(SKUS_VERSION, &["providers", "Microsoft.Compute", "skus"]).with("$filter", filter)
    }

    pub(super) fn usages(&self, location: &str) -> Path {
        self.path(
            COMPUTE_VERSION,
            &["providers", "Microsoft.Compute", "locations", location, "usages"],
        )
    }

    pub(super) fn agent_pools(&self, cluster: &ManagedCluster) -> Path {
        self.managed_cluster(cluster).child("agentPools")
    }

    pub(super) fn managed_cluster(
        &self,
        ManagedCluster { resource_group, name }: &ManagedCluster,
    ) -> Path {
        let provider = self.path(AKS_VERSION, &["resourceGroups", resource_group, "providers"]);
        provider.child("Microsoft.ContainerService").child("managedClusters").child(name)
    }
}
