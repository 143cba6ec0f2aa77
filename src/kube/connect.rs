//! Finds the API server and the credentials for it, as kubectl does.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use http::HeaderValue;
use kube::client::AuthError;
use kube::config::{Config, KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::api::{Api, ServerRole, root_cause};
use crate::input;
use crate::runtime::context::PassContext;
use crate::runtime::failure::Failure;
use crate::settings::Settings;

const USER_AGENT: &str = concat!("autoscale/", env!("CARGO_PKG_VERSION"));

#[derive(Debug)]
pub enum ConnectError {
    Settings(String),
    /// The pass had to end first.
    CutOff(Failure),
}

pub async fn workload(settings: &Settings, gate: &Rc<PassContext>) -> Result<Api, ConnectError> {
    let config = workload_config(settings).await.map_err(ConnectError::Settings)?;
    client(config, gate, ServerRole::Workload).await
}

async fn workload_config(settings: &Settings) -> Result<Config, String> {
    let paths = settings.kubeconfig.clone().map_or_else(default_kubeconfigs, |path| vec![path]);
    let config = match (&settings.kubernetes, &settings.context) {
        (Some(url), _) if settings.kubeconfig.is_none() => {
            let url = url.parse::<http::Uri>().ok().filter(|url| url.scheme().is_some());
            Config::new(url.ok_or("--kubernetes is not a URL; write it like https://HOST:PORT")?)
        }
        _ if !paths.is_empty() => from_files(&paths, settings.context.clone()).await?,
        (_, Some(context)) => return Err(format!("--context={context} needs a kubeconfig; pass --kubeconfig or set KUBECONFIG")),
        _ => Config::incluster().map_err(|_| {
            "there is no cluster to talk to: pass --kubeconfig or set KUBECONFIG. To try autoscale without a cluster, run: autoscale simulate"
        })?,
    };
    Ok(config)
}

/// The cluster that holds the Cluster API objects.
pub async fn management(settings: &Settings, workload: &Api) -> Result<Api, ConnectError> {
    let config = match &settings.cloud_config {
        Some(path) => from_files(std::slice::from_ref(path), None).await,
        None if settings.clusterapi_cloud_config_authoritative => Config::incluster().map_err(|_| {
            "--clusterapi-cloud-config-authoritative means the cluster this pod runs in, and this is no pod; pass the management kubeconfig as --cloud-config".into()
        }),
        None => return Ok(workload.clone()),
    };
    client(config.map_err(ConnectError::Settings)?, workload.gate(), ServerRole::Management).await
}

/// Missing files in `KUBECONFIG` are skipped, unless all are: then naming one is the best help.
fn default_kubeconfigs() -> Vec<PathBuf> {
    let listed: Vec<PathBuf> = std::env::var_os("KUBECONFIG")
        .iter()
        .flat_map(std::env::split_paths)
        .filter(|path| !path.as_os_str().is_empty())
        .collect();
    if listed.is_empty() {
        return std::env::home_dir()
            .map(|home| home.join(".kube/config"))
            .filter(|path| path.exists())
            .into_iter()
            .collect();
    }
    let present: Vec<PathBuf> = listed.iter().filter(|path| path.exists()).cloned().collect();
    if present.is_empty() { listed } else { present }
}

async fn from_files(paths: &[PathBuf], context: Option<String>) -> Result<Config, String> {
    let names = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
    let mut merged = Kubeconfig::default();
    for path in paths {
        merged = merged.merge(read(path)?).map_err(|error| format!("kubeconfig {names}: {error}"))?;
    }
    let known = crate::model::listed(merged.contexts.iter().map(|context| &context.name));
    let known =
        if known.is_empty() { "it has no contexts".into() } else { format!("pass --context with one of: {known}") };
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    Config::from_custom_kubeconfig(merged, &options).await.map_err(|error| match error {
        KubeconfigError::CurrentContextNotSet => format!("kubeconfig {names} has no current context; {known}"),
        KubeconfigError::LoadContext(name) => format!("kubeconfig {names} has no context {name:?}; {known}"),
        error => format!("kubeconfig {names}: {error}"),
    })
}

fn read(path: &Path) -> Result<Kubeconfig, String> {
    let name = path.display();
    // kube reads any size, and panics on UTF-16 that is cut short. A pipe can be read only once.
    if path.is_file() {
        input::read_text(path, input::SMALL_FILE_LIMIT)?;
    }
    Kubeconfig::read_from(path).map_err(|error| match error {
        KubeconfigError::ReadConfig(error, _) => format!("cannot read the kubeconfig {name}: {error}"),
        // The parser's own message quotes the file, credentials and all.
        KubeconfigError::Parse(error) => {
            let line = error.location().map(|location| format!(" at line {}", location.line())).unwrap_or_default();
            format!("{name} is not a valid kubeconfig{line}; check it with: kubectl config view --kubeconfig {name}")
        }
        error => format!("kubeconfig {name}: {error}"),
    })
}

async fn client(mut config: Config, gate: &Rc<PassContext>, role: ServerRole) -> Result<Api, ConnectError> {
    // kube would repeat a refused eviction fifteen times.
    config.default_retry = false;
    config.headers.push((http::header::USER_AGENT, HeaderValue::from_static(USER_AGENT)));
    let url = &config.cluster_url;
    let server =
        format!("{}{}", url.host().unwrap_or_default(), url.port().map(|port| format!(":{port}")).unwrap_or_default());
    // This runs the kubeconfig's exec plug-in, which may hang.
    let built =
        gate.compute(&format!("sign in to {server}"), || kube::Client::try_from(config).map_err(Box::new)).await;
    let client = built.map_err(ConnectError::CutOff)?.map_err(|error| match &*error {
        kube::Error::Auth(error) => format!("cannot sign in to {server}: {}", describe_auth_error(error)),
        error => format!(
            "cannot set up the connection to {server}: {}; check the kubeconfig's certificates",
            root_cause(error)
        ),
    });
    Ok(Api::new(client.map_err(ConnectError::Settings)?, server, gate.clone(), role))
}

/// Some of kube's messages hold a plug-in's whole output or environment.
pub(super) fn describe_auth_error(error: &AuthError) -> String {
    let fault = match error {
        AuthError::AuthExecRun { out, .. } => format!("failed ({})", out.status),
        AuthError::AuthExecStart(error) => format!("could not be started ({error})"),
        AuthError::AuthExecParse(_) | AuthError::AuthExec(_) | AuthError::ExecPluginFailed => {
            "printed no valid credential".into()
        }
        error => return error.to_string(),
    };
    format!("the kubeconfig's exec plug-in {fault}; try the same context with kubectl")
}
