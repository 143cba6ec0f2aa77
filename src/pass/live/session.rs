//! Connects to the cluster, completes the settings from it, and sets up the provider.

mod stored_settings;

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Error, Frontend, Request};
use crate::apply::Environment;
use crate::kube::api::Api;
use crate::kube::installation::{CronJobPlace, InstallationClient};
use crate::kube::levers::LeverClient;
use crate::kube::{LiveCluster, Need};
use crate::model::{INSTALLATION, Pod};
use crate::offline::dump::Dump;
use crate::provider::Provider;
use crate::provider::cluster_api::{self, ClusterApi};
use crate::runtime::context::PassContext;
use crate::settings::{Expander, Fault, Flag, Layers, Settings, Source};

const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/// A connection to a cluster, with complete settings.
pub struct Session<'a> {
    pub api: Api,
    pub layers: Layers,
    pub settings: Settings,
    /// What is wrong with the ConfigMap. Always empty after [`Self::open`].
    pub settings_errors: Vec<Fault>,
    pub frontend: &'a dyn Frontend,
    provider: Box<dyn Provider>,
    cron_job: CronJobPlace,
    levers: LeverClient,
    /// `namespace/name`, when this process runs in a pod of the workload cluster.
    own_pod: Option<String>,
    on_pods: PodListener<'a>,
}

type PodListener<'a> = Box<dyn Fn(&[Pod]) + 'a>;

/// What to do about a ConfigMap that has faults.
#[derive(Clone, Copy, PartialEq)]
enum OnFaults {
    Refuse,
    UseTheRest,
}

impl<'a> Session<'a> {
    /// Refuses a ConfigMap with any fault: the bad key may be the one that protects some nodes.
    pub async fn open(request: Request<'a>, context: &Rc<PassContext>) -> Result<Self, Error> {
        Self::connect(request, context, OnFaults::Refuse).await
    }

    /// Uses the ConfigMap's good keys. It is for a command that only reads, or whose writes do not
    /// depend on the settings.
    pub async fn open_despite_bad_settings(
        request: Request<'a>,
        context: &Rc<PassContext>,
    ) -> Result<Self, Error> {
        Self::connect(request, context, OnFaults::UseTheRest).await
    }

    /// Reads the ConfigMap's good settings and its faults, and sets up no provider.
    pub async fn read_settings(
        request: Request<'a>,
        context: &Rc<PassContext>,
    ) -> Result<(Layers, Vec<Fault>), Error> {
        let api = request.connect(context).await?;
        let on_management = management_place(request, &api).await?;
        let (mut layers, namespace) = (Layers::default(), request.local_settings()?.namespace.0);
        let faults =
            stored_settings::add(&mut layers, &api, &namespace, on_management.as_ref()).await?;
        Ok((layers, faults))
    }

    async fn connect(
        request: Request<'a>,
        context: &Rc<PassContext>,
        on_faults: OnFaults,
    ) -> Result<Self, Error> {
        let api = request.connect(context).await?;
        let on_management = management_place(request, &api).await?;
        let (layers, settings, settings_errors) =
            complete_settings(request, &api, on_management.as_ref(), on_faults).await?;
        let own_pod = own_pod(request.variables).filter(|_| on_management.is_none());
        let cron_job = on_management.unwrap_or_else(|| usual_place(&api, &settings));
        let provider = request.frontend.provider(&settings, &api).await?;
        Ok(Self {
            levers: LeverClient { api: api.clone(), namespace: settings.namespace.0.clone() },
            api,
            layers,
            settings,
            settings_errors,
            frontend: request.frontend,
            provider,
            cron_job,
            own_pod,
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
        // A dump holds the objects of both clusters.
        let on_management = stored_settings::management_cron_job(&request.local_settings()?)?
            .map(|(namespace, name)| CronJobPlace { api: api.clone(), namespace, name });
        let (layers, settings, settings_errors) =
            complete_settings(request, &api, on_management.as_ref(), OnFaults::UseTheRest).await?;
        let cron_job = on_management.unwrap_or_else(|| usual_place(&api, &settings));
        let options =
            cluster_api::Options::new(&settings, request.variables).map_err(Error::usage)?;
        let provider = Box::new(ClusterApi::new(api.clone(), options));
        Ok(Self {
            levers: LeverClient { api: api.clone(), namespace: settings.namespace.0.clone() },
            api,
            layers,
            settings,
            settings_errors,
            frontend: request.frontend,
            provider,
            cron_job,
            own_pod: None,
            on_pods: Box::new(|_| {}),
        })
    }

    pub fn installation(&self) -> InstallationClient<'_> {
        let settings = &self.settings;
        InstallationClient {
            api: &self.api,
            namespace: &settings.namespace.0,
            cron_job: &self.cron_job,
            dry_run_set_by: Flag::named("dry-run")
                .map(|flag| self.layers.origin(flag).1)
                .filter(|source| settings.dry_run && *source != Source::CommandLine)
                .map(|source| source.to_string()),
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
            levers: &self.levers,
            provider: &*self.provider,
            clock: &**self.api.context(),
            settings: &self.settings,
        }
    }
}

async fn management_place(
    request: Request<'_>,
    workload: &Api,
) -> Result<Option<CronJobPlace>, Error> {
    let Some((namespace, name)) = stored_settings::management_cron_job(&request.local_settings()?)?
    else {
        return Ok(None);
    };
    Ok(Some(CronJobPlace { api: request.connect_management(workload).await?, namespace, name }))
}

fn usual_place(workload: &Api, settings: &Settings) -> CronJobPlace {
    let namespace = settings.namespace.0.clone();
    CronJobPlace { api: workload.clone(), namespace, name: INSTALLATION.into() }
}

async fn complete_settings(
    request: Request<'_>,
    api: &Api,
    on_management: Option<&CronJobPlace>,
    on_faults: OnFaults,
) -> Result<(Layers, Settings, Vec<Fault>), Error> {
    let mut layers = request.layers.clone();
    let namespace = request.local_settings()?.namespace.0;
    let faults = stored_settings::add(&mut layers, api, &namespace, on_management).await?;
    if on_faults == OnFaults::Refuse && !faults.is_empty() {
        return Err(Error::Usage(Fault::join(&faults)));
    }
    request.frontend.settings_refused(&faults);
    let settings = layers.settings().map_err(Error::usage)?;
    api.context().set_timeout(settings.timeout);
    request.frontend.deadline_set(api.context());
    request.frontend.settings_completed(&settings);
    Ok((layers, settings, faults))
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
