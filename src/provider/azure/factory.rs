//! Azure's entry in the registry.

use async_trait::async_trait;

use super::{Azure, Sources, hints};
use crate::input;
use crate::kube::api::Api;
use crate::model::{GroupHints, Inventory};
use crate::provider::{Factory, Provider, Setup, SetupError};

pub struct AzureFactory;

#[async_trait(?Send)]
impl Factory for AzureFactory {
    fn is_detected(&self, setup: &Setup) -> bool {
        setup.discovers("label:")
            || !setup.settings.nodes.is_empty()
            || Sources::are_for_azure(setup.cloud_config().unwrap_or_default(), setup.variables)
    }

    fn check_selection(&self, nodes: &[String], discovery: &[String]) -> anyhow::Result<()> {
        super::Selection::new(nodes, discovery).map(drop)
    }

    async fn connect(
        &self,
        setup: &Setup,
        workload: &Api,
    ) -> Result<Box<dyn Provider>, SetupError> {
        let file_name = setup.settings.cloud_config.as_deref().map(input::name_of);
        let sources =
            Sources::new(file_name.as_deref().zip(setup.cloud_config()?), setup.variables)?;
        Ok(Box::new(Azure::new(&sources, setup.settings, workload).await?))
    }

    fn hints(&self, inventory: &Inventory, group: &str) -> Option<GroupHints> {
        hints::of(inventory, group)
    }
}
