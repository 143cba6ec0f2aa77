//! Fetches Cluster API's objects from the management cluster.

use std::rc::Rc;

use futures::{StreamExt, join, stream};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::objects::{Cluster, GroupKey, Kind, Machine, Scalable};
use super::{ClusterApi, discovery};
use crate::kube::api::Path;
use crate::kube::wire::Metadata;
use crate::runtime::failure::{Failure, FailureKind, Fallible, optional};

const CONCURRENT_READS: usize = 8;

/// What was read of one namespace, or of all.
pub(super) struct Scope {
    pub namespace: Option<String>,
    pub deployments: Fallible<Vec<Entry<Scalable>>>,
    pub pools: Fallible<Vec<Entry<Scalable>>>,
    pub sets: Fallible<Vec<Entry<Scalable>>>,
    pub machines: Rc<Machines>,
    pub clusters: Fallible<Vec<Entry<Cluster>>>,
}

pub(super) type Machines = Fallible<Vec<Entry<Machine>>>;

/// One malformed object must not hide its neighbours in a list, so each is parsed by itself.
pub(super) type Entry<T> = Result<T, Box<Malformed>>;

pub(super) struct Malformed {
    pub metadata: Metadata,
    pub error: String,
}

impl Scope {
    pub fn scalables(&self, kind: Kind) -> &Fallible<Vec<Entry<Scalable>>> {
        match kind {
            Kind::Deployment => &self.deployments,
            Kind::Pool => &self.pools,
            Kind::Set => &self.sets,
        }
    }
}

fn parse<T: DeserializeOwned>(raw: &RawValue) -> Entry<T> {
    #[derive(Deserialize, Default)]
    struct Outline {
        metadata: Metadata,
    }
    serde_json::from_str(raw.get()).map_err(|error| {
        let Outline { metadata } = serde_json::from_str(raw.get()).unwrap_or_default();
        Box::new(Malformed { metadata, error: error.to_string() })
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ApiGroup {
    pub versions: Vec<GroupVersion>,
    preferred_version: GroupVersion,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct GroupVersion {
    pub group_version: String,
}

impl ClusterApi {
    pub(super) async fn api_version(&self) -> Fallible<String> {
        if let Some(known) = self.api_version.borrow().clone() {
            return Ok(known);
        }
        let name = &self.options.api_group;
        let refuse = |message: String| Failure::new(FailureKind::Refused, message);
        let group: ApiGroup = optional(self.api.get(&Path::discovery(name)).await)?.ok_or_else(|| {
            refuse(format!("the cluster does not serve {name}; pass the management cluster's kubeconfig as --cloud-config, or name another --cloud-provider"))
        })?;
        let chosen = self
            .options
            .version
            .as_ref()
            .map_or(group.preferred_version.group_version, |version| format!("{name}/{version}"));
        if !group.versions.iter().any(|served| served.group_version == chosen) {
            return Err(refuse(format!(
                "CAPI_VERSION asks for {chosen}, which the cluster does not serve; unset CAPI_VERSION"
            )));
        }
        self.api_version.replace(Some(chosen.clone()));
        Ok(chosen)
    }

    pub(super) async fn read_all(&self) -> Fallible<Vec<Scope>> {
        self.api_version().await?;
        let read = async |namespace: Option<&str>| {
            let (deployments, pools) = join!(
                self.list_if_installed(Kind::Deployment.plural(), namespace),
                self.list_if_installed(Kind::Pool.plural(), namespace)
            );
            self.complete(namespace, deployments, pools, async {
                Rc::new(self.list("machines", namespace).await)
            })
            .await
        };
        Ok(concurrently(discovery::scopes(&self.options.filters).into_iter().map(read)).await)
    }

    pub(super) async fn read_one(&self, key: &GroupKey) -> Fallible<Vec<Scope>> {
        let namespace = Some(key.namespace.as_str());
        let only = async |kind: Kind| -> Fallible<Vec<Entry<Scalable>>> {
            if kind != key.kind {
                return Ok(Vec::new());
            }
            let raw: Box<RawValue> = self
                .api
                .get(&self.collection(kind.plural(), namespace).await?.named(&key.name))
                .await?;
            Ok(vec![parse(&raw)])
        };
        let (deployments, pools) = (only(Kind::Deployment).await?, only(Kind::Pool).await?);
        let shared = self.machines.borrow_mut().entry(key.namespace.clone()).or_default().clone();
        let machines = shared.get(self.list("machines", namespace));
        Ok(vec![self.complete(namespace, Ok(deployments), Ok(pools), machines).await])
    }

    /// Machines are read after their owners: if the size changes in between, the write that follows
    /// meets a conflict rather than a miscount.
    async fn complete(
        &self,
        namespace: Option<&str>,
        deployments: Fallible<Vec<Entry<Scalable>>>,
        pools: Fallible<Vec<Entry<Scalable>>>,
        machines: impl Future<Output = Rc<Machines>>,
    ) -> Scope {
        let (sets, clusters) = join!(
            self.list_if_installed(Kind::Set.plural(), namespace),
            self.list_if_installed("clusters", namespace)
        );
        Scope {
            namespace: namespace.map(str::to_owned),
            deployments,
            pools,
            sets,
            machines: machines.await,
            clusters,
        }
    }

    async fn list<T: DeserializeOwned>(
        &self,
        plural: &str,
        namespace: Option<&str>,
    ) -> Fallible<Vec<Entry<T>>> {
        let items: Vec<Box<RawValue>> =
            self.api.list_json(&self.collection(plural, namespace).await?).await?;
        Ok(items.iter().map(|raw| parse(raw)).collect())
    }

    async fn list_if_installed<T: DeserializeOwned>(
        &self,
        plural: &str,
        namespace: Option<&str>,
    ) -> Fallible<Vec<Entry<T>>> {
        Ok(optional(self.list(plural, namespace).await)?.unwrap_or_default())
    }
}

/// The results in the order of the reads.
pub(super) async fn concurrently<T>(
    reads: impl Iterator<Item = impl Future<Output = T>>,
) -> Vec<T> {
    stream::iter(reads).buffered(CONCURRENT_READS).collect().await
}
