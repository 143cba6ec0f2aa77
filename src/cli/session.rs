//! Connects to the cluster, completes the settings from it, and picks the provider.

use std::collections::BTreeMap;
use std::rc::Rc;

use tokio::signal::unix::{SignalKind, signal};

use super::{Call, Error, add_settings_text, output, providers};
use crate::apply::Environment;
use crate::kube::api::Api;
use crate::kube::{LiveCluster, connect};
use crate::model::INSTALLATION;
use crate::offline::dump::Dump;
use crate::provider::Provider;
use crate::provider::cluster_api::{self, ClusterApi};
use crate::runtime::context::PassContext;
use crate::settings::{Layers, Settings, Source};
use crate::upkeep::InstallationClient;

const SETTINGS_KEY: &str = "config.yaml";
const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

pub(super) struct Session {
    pub api: Api,
    pub layers: Layers,
    pub settings: Settings,
    provider: Box<dyn Provider>,
    /// `namespace/name`, when this process runs in a pod.
    own_pod: Option<String>,
}

impl Session {
    pub async fn open(call: &Call, gate: &Rc<PassContext>) -> Result<Self, Error> {
        let api = connect::workload(&call.local_settings()?, gate).await?;
        let (layers, settings) = complete_settings(call, &api).await?;
        let provider = providers::choose(&settings, &call.variables, &api).await?;
        Ok(Self { api, layers, settings, provider, own_pod: own_pod(&call.variables) })
    }

    /// Reaches nothing but the dump, whatever the settings name.
    pub async fn over(dump: Dump, call: &Call, gate: &Rc<PassContext>) -> Result<Self, Error> {
        let api = dump.serve(gate);
        let (layers, settings) = complete_settings(call, &api).await?;
        let options = cluster_api::Options::new(&settings, &call.variables).map_err(Error::Usage)?;
        Ok(Self { provider: Box::new(ClusterApi::new(api.clone(), options)), api, layers, settings, own_pod: None })
    }

    pub fn upkeep(&self) -> InstallationClient<'_> {
        InstallationClient { api: &self.api, settings: &self.settings }
    }

    pub fn cluster(&self) -> LiveCluster<'_> {
        LiveCluster { api: &self.api, settings: &self.settings, own_pod: self.own_pod.clone() }
    }

    pub fn environment<'a>(&'a self, cluster: &'a LiveCluster) -> Environment<'a> {
        Environment { cluster, provider: &*self.provider, clock: &**self.api.gate(), settings: &self.settings }
    }
}

async fn complete_settings(call: &Call, api: &Api) -> Result<(Layers, Settings), Error> {
    let mut layers = call.layers.clone();
    add_cluster_settings(&mut layers, api, &call.local_settings()?.namespace.0).await?;
    let settings = layers.settings().map_err(Error::Usage)?;
    api.gate().set_timeout(settings.timeout);
    call.watchdog.enforce_deadline_of(api.gate());
    output::start_log(&settings);
    Ok((layers, settings))
}

/// An unreadable ConfigMap ends the pass: it may hold the setting that protects some nodes.
async fn add_cluster_settings(layers: &mut Layers, api: &Api, namespace: &str) -> Result<(), Error> {
    let Some(map) = api.config_map(namespace, INSTALLATION).await? else { return Ok(()) };
    let source = Source::ConfigMap(format!("{namespace}/{INSTALLATION}"));
    match (map.data.get(SETTINGS_KEY), map.data.keys().next()) {
        (Some(text), _) => add_settings_text(layers, text, &source).map_err(Error::Usage),
        (None, Some(other)) => {
            Err(Error::Usage(format!("{source} has the key {other}; put the settings under the key {SETTINGS_KEY}")))
        }
        (None, None) => Ok(()),
    }
}

/// A pod's host name is its name, unless the manifest says otherwise through `POD_NAME`.
fn own_pod(variables: &BTreeMap<String, String>) -> Option<String> {
    let namespace =
        variables.get("POD_NAMESPACE").cloned().or_else(|| std::fs::read_to_string(POD_NAMESPACE_FILE).ok())?;
    Some(format!("{}/{}", namespace.trim(), variables.get("POD_NAME").or(variables.get("HOSTNAME"))?))
}

/// Runs `work` to its end, telling the gate to wind it down on SIGTERM or SIGINT.
pub(super) async fn with_signals<T>(call: &Call, gate: &PassContext, work: impl Future<Output = T>) -> T {
    let listeners = (signal(SignalKind::terminate()), signal(SignalKind::interrupt()));
    call.watchdog.allow_winding_down();
    let listen = async {
        if let (Ok(mut terminate), Ok(mut interrupt)) = listeners {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            gate.terminate();
        }
        std::future::pending().await
    };
    tokio::select! { result = work => result, never = listen => never }
}
