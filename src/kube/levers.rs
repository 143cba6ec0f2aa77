//! Where the levers are kept: in a ConfigMap that neither Helm nor a pass writes.
//!
//! RBAC rules from before there were levers do not let a pass read that ConfigMap. It may always
//! read its Lease, so each command leaves a copy there.

use async_trait::async_trait;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::api::{Api, Path};
use super::lease::leases;
use super::wire::Metadata;
use crate::model::{
    Format, INSTALLATION, LEVERS_CONFIG_MAP, LeverList, Levers, Owners, Ownership, PassRecord,
    Stored,
};
use crate::runtime::failure::{Failure, FailureKind, Fallible, optional};

const KEY: &str = "levers.json";
/// Of a write that meets other people's.
pub const ATTEMPTS: usize = 5;

/// The levers and the owners of groups, real or simulated.
#[async_trait(?Send)]
pub trait LeverSource {
    async fn list(&self) -> Fallible<Stored<LeverList>>;

    async fn ownership(&self, last_pass: Option<&PassRecord>) -> Fallible<Ownership>;

    /// Takes those of the groups that have no owner, and returns who owns what after that.
    async fn claim(&self, groups: &[&str]) -> Fallible<Ownership>;
}

/// Levers that never change.
#[async_trait(?Send)]
impl LeverSource for Levers {
    async fn list(&self) -> Fallible<Stored<LeverList>> {
        Ok(self.list.clone())
    }

    async fn ownership(&self, _: Option<&PassRecord>) -> Fallible<Ownership> {
        Ok(self.ownership.clone())
    }

    async fn claim(&self, _: &[&str]) -> Fallible<Ownership> {
        Ok(self.ownership.clone())
    }
}

/// One installation's levers on a real cluster.
pub struct LeverClient {
    pub api: Api,
    pub namespace: String,
}

/// Something stored, with what a write to it is conditional on.
pub struct Revised<T> {
    pub stored: Stored<T>,
    /// Absent if there is no object yet.
    pub revision: Option<String>,
}

#[async_trait(?Send)]
impl LeverSource for LeverClient {
    async fn list(&self) -> Fallible<Stored<LeverList>> {
        let read = match self.read().await {
            Err(failure) if failure.is_forbidden() => self.read_copy().await,
            read => read,
        };
        Ok(read?.stored)
    }

    async fn ownership(&self, last_pass: Option<&PassRecord>) -> Fallible<Ownership> {
        self.read_ownership(last_pass).await
    }

    async fn claim(&self, groups: &[&str]) -> Fallible<Ownership> {
        let has_settings = self.has_settings(&self.namespace).await?;
        let claim = |owners: &mut Owners| {
            owners.claim(groups, &self.namespace);
            owners.note_settings(&self.namespace, has_settings);
        };
        let owners = self.update_owners(claim).await?;
        Ok(Ownership::seen_from(&self.namespace, owners))
    }
}

impl LeverClient {
    pub async fn read(&self) -> Fallible<Revised<LeverList>> {
        let Some(map) = self.api.config_map(&self.namespace, LEVERS_CONFIG_MAP).await? else {
            return Ok(Revised { stored: Stored::Absent, revision: None });
        };
        let stored = match (map.data.get(KEY), map.data.keys().next()) {
            (None, Some(other)) => {
                Stored::Garbled(format!("it has the key {other}, and not {KEY}"))
            }
            (text, _) => Stored::decode(text.map(String::as_str)),
        };
        Ok(Revised { stored, revision: Some(map.metadata.resource_version) })
    }

    /// Fails with a conflict unless the ConfigMap is still at `revision`.
    pub async fn write(&self, list: &LeverList, revision: Option<&str>) -> Fallible<()> {
        let object =
            json!({ "apiVersion": "v1", "kind": "ConfigMap", "data": { KEY: list.encode() } });
        let maps = Path::new("v1", "configmaps").within(self.namespace.as_str());
        put(&self.api, maps, LEVERS_CONFIG_MAP, object, revision).await
    }

    /// Copies the list to the Lease. The Lease is read first, so that of two commands at once the
    /// one with the older list cannot win.
    pub async fn copy_to_lease(&self) -> Fallible<()> {
        retry_conflicts(async || {
            let Revised { stored: copy, revision } = self.read_copy().await?;
            let list = match self.read().await?.stored {
                Stored::Valid(list) => list,
                // Somebody has deleted the ConfigMap.
                Stored::Absent if copy != Stored::Absent => LeverList::default(),
                _ => return Ok(()),
            };
            if copy.valid() == Some(&list) {
                return Ok(());
            }
            write_annotation(&self.api, &self.namespace, INSTALLATION, &list, revision.as_deref())
                .await
        })
        .await
    }

    async fn read_copy(&self) -> Fallible<Revised<LeverList>> {
        read_annotation(&self.api, &self.namespace, INSTALLATION).await
    }

    /// Asks the API server whose credentials these are.
    pub async fn user(&self) -> Fallible<Option<String>> {
        let path = Path::of::<SelfSubjectReview>();
        let review: SelfSubjectReview =
            self.api.create(&path, &SelfSubjectReview::default()).await?;
        Ok(review.status.and_then(|status| status.user_info?.username))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Metadata,
}

/// Reads a format from its annotation on a Lease.
pub(super) async fn read_annotation<T: Format>(
    api: &Api,
    namespace: &str,
    name: &str,
) -> Fallible<Revised<T>> {
    let lease: Option<Object> = optional(api.get(&leases(namespace).named(name)).await)?;
    Ok(Revised {
        stored: Stored::decode(lease.as_ref().and_then(|it| it.metadata.annotation(T::ANNOTATION))),
        revision: lease.map(|it| it.metadata.resource_version),
    })
}

pub(super) async fn write_annotation<T: Format>(
    api: &Api,
    namespace: &str,
    name: &str,
    content: &T,
    revision: Option<&str>,
) -> Fallible<()> {
    let object = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": { "annotations": { T::ANNOTATION: content.encode() } },
    });
    put(api, leases(namespace), name, object, revision).await
}

/// Creates the object, or merges it into the one at `revision`.
async fn put(
    api: &Api,
    collection: Path,
    name: &str,
    mut object: Value,
    revision: Option<&str>,
) -> Fallible<()> {
    object["metadata"]["name"] = name.into();
    let written: Fallible<IgnoredAny> = match revision {
        Some(revision) => {
            object["metadata"]["resourceVersion"] = revision.into();
            api.patch(&collection.named(name), &object).await
        }
        None => api.create(&collection, &object).await,
    };
    written.map(drop).map_err(|failure| match failure.kind {
        FailureKind::NotFound if revision.is_some() => {
            Failure { kind: FailureKind::Conflict, ..failure }
        }
        _ => failure,
    })
}

pub(super) async fn retry_conflicts<T>(attempt: impl AsyncFn() -> Fallible<T>) -> Fallible<T> {
    for _ in 1..ATTEMPTS {
        match attempt().await {
            Err(failure) if failure.kind == FailureKind::Conflict => {}
            result => return result,
        }
    }
    attempt().await
}
