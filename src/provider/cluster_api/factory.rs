//! Cluster API's entry in the registry.

use async_trait::async_trait;

use super::objects::Kind;
use super::{ClusterApi, Options, hints};
use crate::kube::api::Api;
use crate::kube::connect;
use crate::model::{GroupHints, Inventory};
use crate::provider::{Factory, Provider, Setup, SetupError};

pub struct ClusterApiFactory;

#[async_trait(?Send)]
impl Factory for ClusterApiFactory {
    fn is_detected(&self, setup: &Setup) -> bool {
        setup.discovers("clusterapi:")
    }

    fn check_selection(&self, _: &[String], discovery: &[String]) -> anyhow::Result<()> {
        discovery.iter().try_for_each(|text| text.parse::<super::Filter>().map(drop))
    }

    async fn connect(
        &self,
        setup: &Setup,
        workload: &Api,
    ) -> Result<Box<dyn Provider>, SetupError> {
        let options = Options::new(setup.settings, setup.variables)?;
        let kubeconfig = setup.settings.cloud_config.as_deref();
        let is_in_cluster = setup.settings.clusterapi_cloud_config_authoritative;
        Ok(Box::new(ClusterApi::new(
            connect::management(kubeconfig, is_in_cluster, workload).await?,
            options,
        )))
    }

    fn hints(&self, inventory: &Inventory, group: &str) -> Option<GroupHints> {
        hints::of(inventory, group)
    }

    fn is_group_id(&self, text: &str) -> bool {
        let Some((kind, name)) = text.split_once('/') else { return false };
        name.contains('/') && Kind::ALL.iter().any(|known| known.name().eq_ignore_ascii_case(kind))
    }
}
