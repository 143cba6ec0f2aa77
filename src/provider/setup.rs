//! What a provider gives the registry, and what it is set up from.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use anyhow::anyhow;
use async_trait::async_trait;

use super::Provider;
use crate::input;
use crate::kube::api::Api;
use crate::kube::connect::ConnectError;
use crate::model::{GroupHints, Inventory};
use crate::runtime::failure::Failure;
use crate::settings::Settings;

/// The part of a provider that needs no connection.
#[async_trait(?Send)]
pub trait Factory {
    /// Whether the settings point to this provider. The nodes cannot tell, as one provider may
    /// drive another's cloud.
    fn is_detected(&self, setup: &Setup) -> bool;

    /// Checks the values of `--nodes` and `--node-group-auto-discovery`.
    fn check_selection(&self, nodes: &[String], discovery: &[String]) -> anyhow::Result<()>;

    async fn connect(&self, setup: &Setup, workload: &Api)
    -> Result<Box<dyn Provider>, SetupError>;

    /// The commands for a group, which may be an unreadable one. Returns nothing for another
    /// provider's group.
    fn hints(&self, inventory: &Inventory, group: &str) -> Option<GroupHints>;

    /// Whether the text can only be one of this provider's group ids, so that `explain` needs no
    /// `group/` before it.
    fn is_group_id(&self, _text: &str) -> bool {
        false
    }
}

pub struct Setup<'a> {
    pub settings: &'a Settings,
    /// The environment.
    pub variables: &'a BTreeMap<String, String>,
    cloud_config: OnceCell<anyhow::Result<String>>,
}

impl<'a> Setup<'a> {
    pub fn new(settings: &'a Settings, variables: &'a BTreeMap<String, String>) -> Self {
        Self { settings, variables, cloud_config: OnceCell::new() }
    }

    /// The text of `--cloud-config`. The file is read at most once, as it may be a pipe.
    pub fn cloud_config(&self) -> anyhow::Result<Option<&str>> {
        let Some(path) = &self.settings.cloud_config else { return Ok(None) };
        let read = || input::read_text(path, input::SMALL_FILE_LIMIT).map_err(anyhow::Error::from);
        match self.cloud_config.get_or_init(read) {
            Ok(text) => Ok(Some(text)),
            Err(error) => Err(anyhow!("--cloud-config: {error:#}")),
        }
    }

    /// Whether any `--node-group-auto-discovery` starts with this prefix.
    pub fn discovers(&self, prefix: &str) -> bool {
        self.settings.node_group_auto_discovery.iter().any(|flag| flag.starts_with(prefix))
    }
}

#[derive(Debug)]
pub enum SetupError {
    /// A person must correct a flag, a variable or a file.
    Settings(anyhow::Error),
    Cluster(Failure),
}

impl From<anyhow::Error> for SetupError {
    fn from(error: anyhow::Error) -> Self {
        Self::Settings(error)
    }
}

impl From<Failure> for SetupError {
    fn from(failure: Failure) -> Self {
        Self::Cluster(failure)
    }
}

impl From<ConnectError> for SetupError {
    fn from(error: ConnectError) -> Self {
        match error {
            ConnectError::Settings(error) => Self::Settings(anyhow!(error)),
            ConnectError::CutOff(failure) => Self::Cluster(failure),
        }
    }
}
