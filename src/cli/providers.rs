//! Picks the provider, and sets it up.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Error;
use crate::input;
use crate::kube::api::Api;
use crate::kube::connect;
use crate::provider::Provider;
use crate::provider::azure::{Azure, SetupError, Sources};
use crate::provider::cluster_api::{self, ClusterApi};
use crate::settings::{ProviderName, Settings};

pub(super) async fn choose(
    settings: &Settings,
    variables: &BTreeMap<String, String>,
    workload: &Api,
) -> Result<Box<dyn Provider>, Error> {
    let read = |path: &PathBuf| {
        input::read_text(path, input::SMALL_FILE_LIMIT).map_err(|error| format!("--cloud-config: {error}"))
    };
    let file = LazyCell::new(|| settings.cloud_config.as_ref().map(read).transpose());
    let has_azure_config = || Sources::are_for_azure(file.as_ref().ok().and_then(Option::as_deref), variables);
    match settings.cloud_provider.unwrap_or_else(|| detect(settings, has_azure_config)) {
        ProviderName::ClusterApi => {
            let options = cluster_api::Options::new(settings, variables).map_err(Error::Usage)?;
            let is_in_cluster = settings.clusterapi_cloud_config_authoritative;
            let management = connect::management(settings.cloud_config.as_deref(), is_in_cluster, workload).await?;
            Ok(Box::new(ClusterApi::new(management, options)))
        }
        ProviderName::Azure => {
            let (name, text) =
                (settings.cloud_config.as_deref().map(input::name_of), file.clone().map_err(Error::Usage)?);
            let sources = Sources::new(name.as_deref().zip(text.as_deref()), variables).map_err(Error::Usage)?;
            match Azure::new(&sources, settings, workload).await {
                Ok(azure) => Ok(Box::new(azure)),
                Err(SetupError::Settings(message)) => Err(Error::Usage(message)),
                Err(SetupError::Cluster(failure)) => Err(failure.into()),
            }
        }
    }
}

/// By the settings alone. The nodes cannot tell: Cluster API makes Azure VMs too.
fn detect(settings: &Settings, has_azure_config: impl Fn() -> bool) -> ProviderName {
    let discovers = |prefix| settings.node_group_auto_discovery.iter().any(|flag| flag.starts_with(prefix));
    let has_azure_groups = discovers("label:") || !settings.nodes.is_empty();
    if !discovers("clusterapi:") && (has_azure_groups || has_azure_config()) {
        ProviderName::Azure
    } else {
        ProviderName::ClusterApi
    }
}
