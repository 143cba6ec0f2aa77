//! Finds the API server and the credentials for it, as kubectl does.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, anyhow, bail};
use http::HeaderValue;
use kube::client::AuthError;
use kube::config::{Config, KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::api::{Api, ServerRole, root_cause};
use crate::runtime::context::PassContext;
use crate::runtime::failure::Failure;
use crate::runtime::files;

const USER_AGENT: &str = concat!("autoscale/", env!("CARGO_PKG_VERSION"));

#[derive(Debug)]
pub enum ConnectError {
    Settings(String),
    /// The pass had to end first.
    CutOff(Failure),
}

impl From<anyhow::Error> for ConnectError {
    fn from(error: anyhow::Error) -> Self {
        Self::Settings(format!("{error:#}"))
    }
}

/// The flags that say where the workload cluster is.
#[derive(Default)]
pub struct Address<'a> {
    pub kubeconfig: Option<&'a Path>,
    pub context: Option<&'a str>,
    /// `--kubernetes`.
    pub url: Option<&'a str>,
}

/// Connects to the cluster whose nodes are scaled.
pub async fn workload(
    address: Address<'_>,
    context: &Rc<PassContext>,
) -> Result<Api, ConnectError> {
    client(workload_config(address).await?, context, ServerRole::Workload).await
}

async fn workload_config(address: Address<'_>) -> anyhow::Result<Config> {
    if address.kubeconfig.is_none()
        && let Some(url) = address.url
    {
        let url = url.parse::<http::Uri>().ok().filter(|url| url.scheme().is_some());
        return Ok(Config::new(
            url.context("--kubernetes is not a URL; write it like https://HOST:PORT")?,
        ));
    }
    let paths = address.kubeconfig.map_or_else(default_kubeconfigs, |path| vec![path.to_owned()]);
    if !paths.is_empty() {
        return from_files(&paths, address.context).await;
    }
    if let Some(context) = address.context {
        bail!("--context={context} needs a kubeconfig; pass --kubeconfig or set KUBECONFIG");
    }
    Config::incluster().ok().context(
        "no kubeconfig was found, and this is not a pod; pass --kubeconfig or set KUBECONFIG. To try autoscale without a cluster, run: autoscale simulate",
    )
}

/// Connects to the cluster that holds the Cluster API objects: that of `kubeconfig`, else the one
/// that this pod runs in if `is_in_cluster`, else the workload cluster.
pub async fn management(
    kubeconfig: Option<&Path>,
    is_in_cluster: bool,
    workload: &Api,
) -> Result<Api, ConnectError> {
    let config = match kubeconfig {
        Some(path) => from_files(&[path.to_owned()], None).await?,
        None if is_in_cluster => Config::incluster().ok().context(
            "--clusterapi-cloud-config-authoritative means the cluster this pod runs in, and this is no pod; pass the management kubeconfig as --cloud-config",
        )?,
        None => return Ok(workload.clone()),
    };
    client(config, workload.context(), ServerRole::Management).await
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

async fn from_files(paths: &[PathBuf], context: Option<&str>) -> anyhow::Result<Config> {
    let names = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
    let mut merged = Kubeconfig::default();
    for path in paths {
        merged =
            merged.merge(read(path)?).map_err(|error| anyhow!("kubeconfig {names}: {error}"))?;
    }
    let known = crate::model::listed(merged.contexts.iter().map(|context| &context.name));
    let known = if known.is_empty() {
        "it has no contexts".into()
    } else {
        format!("pass --context with one of: {known}")
    };
    let options =
        KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    Config::from_custom_kubeconfig(merged, &options).await.map_err(|error| match error {
        KubeconfigError::CurrentContextNotSet => {
            anyhow!("kubeconfig {names} has no current context; {known}")
        }
        KubeconfigError::LoadContext(name) => {
            anyhow!("kubeconfig {names} has no context {name:?}; {known}")
        }
        error => anyhow!("kubeconfig {names}: {error}"),
    })
}

fn read(path: &Path) -> anyhow::Result<Kubeconfig> {
    let name = path.display();
    // kube reads any size, and panics on UTF-16 that is cut short. A pipe can be read only once.
    if path.is_file() {
        files::read_text(path, files::SMALL_FILE_LIMIT)?;
    }
    Kubeconfig::read_from(path).map_err(|error| match error {
        KubeconfigError::ReadConfig(error, _) => anyhow!("cannot read the kubeconfig {name}: {error}"),
        // The parser's own message quotes the file, credentials and all.
        KubeconfigError::Parse(error) => {
            let line = error.location().map(|location| format!(" at line {}", location.line())).unwrap_or_default();
            anyhow!("{name} is not a valid kubeconfig{line}; check it with: kubectl config view --kubeconfig {name}")
        }
        error => anyhow!("kubeconfig {name}: {error}"),
    })
}

async fn client(
    mut config: Config,
    context: &Rc<PassContext>,
    role: ServerRole,
) -> Result<Api, ConnectError> {
    // kube would repeat a refused eviction fifteen times.
    config.default_retry = false;
    config.headers.push((http::header::USER_AGENT, HeaderValue::from_static(USER_AGENT)));
    let url = &config.cluster_url;
    let server = format!(
        "{}{}",
        url.host().unwrap_or_default(),
        url.port().map(|port| format!(":{port}")).unwrap_or_default()
    );
    // This runs the kubeconfig's exec plug-in, which may hang.
    let built = context
        .compute(&format!("sign in to {server}"), || {
            kube::Client::try_from(config).map_err(Box::new)
        })
        .await;
    let client = built.map_err(ConnectError::CutOff)?.map_err(|error| match &*error {
        kube::Error::Auth(error) => {
            format!("cannot sign in to {server}: {}", describe_auth_error(error))
        }
        error => format!(
            "cannot set up the connection to {server}: {}; check the kubeconfig's certificates",
            root_cause(error)
        ),
    });
    Ok(Api::new(client.map_err(ConnectError::Settings)?, server, context.clone(), role))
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
