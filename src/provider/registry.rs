//! The list of providers. Setting one up, detecting it and the commands in advice all go through
//! this list.

use anyhow::anyhow;

use super::{Factory, Provider, Setup, SetupError};
use crate::kube::api::Api;
use crate::model::{GroupHints, Inventory};
use crate::settings::ProviderName;

/// Detection asks them in this order, and falls back on the first.
const PROVIDERS: &[(ProviderName, &dyn Factory)] = &[
    (ProviderName::ClusterApi, &super::cluster_api::ClusterApiFactory),
    (ProviderName::Azure, &super::azure::AzureFactory),
];

pub fn names() -> Vec<ProviderName> {
    PROVIDERS.iter().map(|(name, _)| *name).collect()
}

/// Sets up the provider that `--cloud-provider` names, or else the one that is detected.
pub async fn connect(setup: &Setup<'_>, workload: &Api) -> Result<Box<dyn Provider>, SetupError> {
    factory(setup)?.connect(setup, workload).await
}

pub(super) fn factory(setup: &Setup) -> anyhow::Result<&'static dyn Factory> {
    let (_, factory) = match setup.settings.cloud_provider {
        Some(wanted) => {
            let named = PROVIDERS.iter().find(|(name, _)| *name == wanted);
            named.ok_or_else(|| {
                anyhow!("--cloud-provider: {wanted:?} is not a registered provider")
            })?
        }
        None => PROVIDERS
            .iter()
            .find(|(_, factory)| factory.is_detected(setup))
            .unwrap_or(&PROVIDERS[0]),
    };
    Ok(*factory)
}

/// Asks every provider, as a snapshot does not say which one it came from.
pub fn hints(inventory: &Inventory, group: &str) -> GroupHints {
    PROVIDERS.iter().find_map(|(_, factory)| factory.hints(inventory, group)).unwrap_or_default()
}

pub fn is_group_id(text: &str) -> bool {
    PROVIDERS.iter().any(|(_, factory)| factory.is_group_id(text))
}
