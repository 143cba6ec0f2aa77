//! Connects to the cluster, completes the settings from it, and sets up the provider.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Error, Frontend, Request};
use crate::apply::Environment;
use crate::input;
use crate::kube::api::Api;
use crate::kube::installation::InstallationClient;
use crate::kube::{LiveCluster, Need};
use crate::model::{INSTALLATION, Pod};
use crate::offline::dump::Dump;
use crate::provider::Provider;
use crate::provider::cluster_api::{self, ClusterApi};
use crate::runtime::context::PassContext;
use crate::settings::{Expander, Layers, Settings, Source};

const SETTINGS_KEY: &str = "config.yaml";
const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/// A connection to a cluster, with complete settings.
pub struct Session<'a> {
    pub api: Api,
    pub layers: Layers,
    pub settings: Settings,
    pub frontend: &'a dyn Frontend,
    provider: Box<dyn Provider>,
    /// `namespace/name`, when this process runs in a pod.
    own_pod: Option<String>,
    on_pods: PodListener<'a>,
}

type PodListener<'a> = Box<dyn Fn(&[Pod]) + 'a>;

impl<'a> Session<'a> {
    pub async fn open(request: Request<'a>, context: &Rc<PassContext>) -> Result<Self, Error> {
        let api = request.connect(context).await?;
        let (layers, settings) = complete_settings(request, &api).await?;
        let provider = request.frontend.provider(&settings, &api).await?;
        Ok(Self {
            api,
            layers,
            settings,
            frontend: request.frontend,
            provider,
            own_pod: own_pod(request.variables),
            on_pods: Box::new(move |pods| request.frontend.pods_read(pods)),
        })
    }

    /// Opens a session that reaches nothing but the dump, whatever the settings name.
    pub async fn over(
        dump: Dump,
        request: Request<'a>,
        context: &Rc<PassContext>,
    ) -> Result<Self, Error> {
        let api = dump.serve(context);
        let (layers, settings) = complete_settings(request, &api).await?;
        let options =
            cluster_api::Options::new(&settings, request.variables).map_err(Error::usage)?;
        let provider = Box::new(ClusterApi::new(api.clone(), options));
        Ok(Self {
            api,
            layers,
            settings,
            frontend: request.frontend,
            provider,
            own_pod: None,
            on_pods: Box::new(|_| {}),
        })
    }

    pub fn installation(&self) -> InstallationClient<'_> {
        let settings = &self.settings;
        InstallationClient {
            api: &self.api,
            namespace: &settings.namespace.0,
            status_config_map: &settings.status_config_map_name.0,
            upstream_lease: &settings.leader_elect_resource_name.0,
            upstream_namespace: settings
                .leader_elect_resource_namespace
                .as_ref()
                .map(|name| name.0.as_str()),
        }
    }

    pub fn cluster(&self) -> LiveCluster<'_> {
        let needs_priorities = self.settings.expander.0.contains(&Expander::Priority);
        LiveCluster {
            api: &self.api,
            priorities_namespace: needs_priorities.then_some(self.settings.namespace.0.as_str()),
            deployments: if self.settings.drain_surge { Need::Required } else { Need::None },
            own_pod: self.own_pod.clone(),
            on_pods: &self.on_pods,
        }
    }

    pub fn environment<'e>(&'e self, cluster: &'e LiveCluster) -> Environment<'e> {
        Environment {
            cluster,
            provider: &*self.provider,
            clock: &**self.api.context(),
            settings: &self.settings,
        }
    }
}

async fn complete_settings(request: Request<'_>, api: &Api) -> Result<(Layers, Settings), Error> {
    let mut layers = request.layers.clone();
    add_cluster_settings(&mut layers, api, &request.local_settings()?.namespace.0).await?;
    let settings = layers.settings().map_err(Error::usage)?;
    api.context().set_timeout(settings.timeout);
    request.frontend.deadline_set(api.context());
    request.frontend.settings_completed(&settings);
    Ok((layers, settings))
}

/// Adds the ConfigMap's settings. An unreadable one ends the pass: it may hold the setting that
/// protects some nodes.
async fn add_cluster_settings(
    layers: &mut Layers,
    api: &Api,
    namespace: &str,
) -> Result<(), Error> {
    let Some(map) = api.config_map(namespace, INSTALLATION).await? else { return Ok(()) };
    let source = Source::ConfigMap(format!("{namespace}/{INSTALLATION}"));
    match (map.data.get(SETTINGS_KEY), map.data.keys().next()) {
        (Some(text), _) => input::add_settings(layers, text, &source).map_err(Error::usage),
        (None, Some(other)) => Err(Error::Usage(format!(
            "{source} has the key {other}; put the settings under the key {SETTINGS_KEY}"
        ))),
        (None, None) => Ok(()),
    }
}

/// Names the pod that this process runs in. Its host name is its name, unless `POD_NAME` says
/// otherwise.
fn own_pod(variables: &BTreeMap<String, String>) -> Option<String> {
    let namespace = variables
        .get("POD_NAMESPACE")
        .cloned()
        .or_else(|| std::fs::read_to_string(POD_NAMESPACE_FILE).ok())?;
    Some(format!(
        "{}/{}",
        namespace.trim(),
        variables.get("POD_NAME").or(variables.get("HOSTNAME"))?
    ))
}
