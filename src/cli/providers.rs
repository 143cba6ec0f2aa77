//! Sets up the provider, and gives its errors their exit codes.

use std::collections::BTreeMap;

use super::Error;
use crate::kube::api::Api;
use crate::provider::{Provider, Setup, SetupError, registry};
use crate::settings::Settings;

pub(super) async fn choose(
    settings: &Settings,
    variables: &BTreeMap<String, String>,
    workload: &Api,
) -> Result<Box<dyn Provider>, Error> {
    registry::connect(&Setup::new(settings, variables), workload).await.map_err(|error| match error
    {
        SetupError::Settings(error) => Error::usage(error),
        SetupError::Cluster(failure) => failure.into(),
    })
}
