//! What the command line gives to a command, and the errors that it gets back.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::rc::Rc;

use async_trait::async_trait;

use crate::kube::api::Api;
use crate::kube::connect::{self, ConnectError};
use crate::model::Pod;
use crate::pass::Step;
use crate::provider::Provider;
use crate::runtime::context::PassContext;
use crate::runtime::failure::Failure;
use crate::settings::{Fault, Layers, Settings};

/// What is known before any cluster is asked.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The settings from flags, variables and files.
    pub layers: &'a Layers,
    /// The process's environment.
    pub variables: &'a BTreeMap<String, String>,
    pub frontend: &'a dyn Frontend,
}

/// The process around a command: its watchdog, its log and its terminal.
#[async_trait(?Send)]
pub trait Frontend {
    /// Called when the clock of `--timeout` starts, and again when the cluster's settings may have
    /// moved it.
    fn deadline_set(&self, context: &PassContext);

    /// Called once all sources of settings have been read.
    fn settings_completed(&self, settings: &Settings);

    /// Called with the ConfigMap's faults, by a command that goes on without those keys.
    fn settings_refused(&self, _faults: &[Fault]) {}

    fn step_began(&self, step: Step);

    /// Called with each list of all pods.
    fn pods_read(&self, _pods: &[Pod]) {}

    /// Sets up the provider that the settings ask for.
    async fn provider(
        &self,
        settings: &Settings,
        workload: &Api,
    ) -> Result<Box<dyn Provider>, Error>;
}

impl Request<'_> {
    /// Gives the settings without those in the cluster's ConfigMap.
    pub fn local_settings(&self) -> Result<Settings, Error> {
        self.layers.settings().map_err(Error::usage)
    }

    /// Connects to the workload cluster.
    pub(in crate::pass) async fn connect(&self, context: &Rc<PassContext>) -> Result<Api, Error> {
        let local = self.local_settings()?;
        let address = connect::Address {
            kubeconfig: local.kubeconfig.as_deref(),
            context: local.context.as_deref(),
            url: local.kubernetes.as_deref(),
        };
        Ok(connect::workload(address, context).await?)
    }

    /// Connects to the management cluster, which may be the workload cluster itself.
    pub(super) async fn connect_management(&self, workload: &Api) -> Result<Api, Error> {
        let local = self.local_settings()?;
        let is_in_cluster = local.clusterapi_cloud_config_authoritative;
        Ok(connect::management(local.cloud_config.as_deref(), is_in_cluster, workload).await?)
    }

    /// Starts the clock of `--timeout`.
    pub fn start_clock(&self, settings: &Settings) -> Rc<PassContext> {
        let context = Rc::new(PassContext::new(settings.timeout));
        self.frontend.deadline_set(&context);
        context
    }
}

/// Why a command ended without a result.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The arguments, settings or files are wrong.
    #[error("{0}")]
    Usage(String),
    /// The command could not do its job.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// Makes a usage error of any error, with its causes.
    pub fn usage(error: impl Display) -> Self {
        Self::Usage(format!("{error:#}"))
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure.message)
    }
}

impl From<ConnectError> for Error {
    fn from(error: ConnectError) -> Self {
        match error {
            ConnectError::Settings(message) => Self::Usage(message),
            ConnectError::CutOff(failure) => failure.into(),
        }
    }
}
