//! Which installation owns which group. The list is in `kube-system`, where installations in all
//! namespaces find it and no tenant can write it. It is on a Lease, because the right to create
//! ConfigMaps there would reach much further.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::api::Path;
use super::levers::{LeverClient, Revised, read_annotation, retry_conflicts, write_annotation};
use super::wire::Metadata;
use crate::model::{
    INSTALLATION, MANAGEMENT_KEY, Owners, Ownership, PassRecord, SETTINGS_KEY, Span, Stored,
};
use crate::runtime::clock::Clock;
use crate::runtime::failure::{Failure, FailureKind, Fallible};

const NAMESPACE: &str = "kube-system";
const LEASE: &str = "autoscale-owners";
/// A release that made no claims has been at work if its last pass is no older than this.
const LATELY: Span = Span::minutes(60);

#[derive(Default, Deserialize)]
#[serde(default)]
struct ListedMap {
    metadata: Metadata,
    data: BTreeMap<String, String>,
}

impl LeverClient {
    pub(super) async fn read_ownership(
        &self,
        last_pass: Option<&PassRecord>,
    ) -> Fallible<Ownership> {
        let (owners, has_settings) =
            futures::join!(self.read_owners(), self.has_settings(&self.namespace));
        let has_settings = has_settings?;
        let owners = match unless_forbidden(owners)?.map(|it| it.stored) {
            Some(Stored::Valid(owners)) => owners,
            Some(Stored::Newer(version)) => {
                return Ok(Ownership { newer_version: Some(version), ..Ownership::default() });
            }
            // A damaged list is made anew by the next claims.
            Some(Stored::Absent | Stored::Garbled(_)) | None => Owners::default(),
        };
        let now = self.api.context().now();
        let is_upgraded =
            last_pass.is_some_and(|last| last.tally.last_pass.is_none() && now - last.at <= LATELY);
        let presumed_owner = if has_settings || is_upgraded {
            None
        } else {
            self.other_installation(&owners).await?
        };
        let is_claim_outdated = owners.has_installation(&self.namespace)
            && owners.works_without_settings(&self.namespace) == has_settings;
        let seen = Ownership::seen_from(&self.namespace, owners);
        Ok(Ownership { presumed_owner, is_claim_outdated, ..seen })
    }

    /// Whether the namespace has the ConfigMap of an installation, if only an empty one.
    pub async fn has_settings(&self, namespace: &str) -> Fallible<bool> {
        let map = self.api.config_map(namespace, INSTALLATION).await?;
        Ok(map.is_some_and(|map| map.data.is_empty() || are_settings(&map.data)))
    }

    /// Where autoscale is installed, if it is not in our namespace. That installation may have
    /// claimed nothing, being older than claims or told to write nothing.
    pub async fn installed_elsewhere(&self, owners: &Owners) -> Fallible<Option<String>> {
        if self.has_settings(&self.namespace).await? {
            return Ok(None);
        }
        self.other_installation(owners).await
    }

    /// For a namespace that has no ConfigMap.
    async fn other_installation(&self, owners: &Owners) -> Fallible<Option<String>> {
        if owners.works_without_settings(&self.namespace) {
            return Ok(None);
        }
        let maps = Path::new("v1", "configmaps")
            .query("fieldSelector", format!("metadata.name={INSTALLATION}"));
        let maps: Vec<ListedMap> =
            unless_forbidden(self.api.list_json(&maps).await)?.unwrap_or_default();
        let found =
            maps.into_iter().find(|it| it.metadata.name == INSTALLATION && are_settings(&it.data));
        if found.is_some() || self.namespace == NAMESPACE {
            return Ok(found.map(|it| it.metadata.namespace));
        }
        // Without the right to list, or without a ConfigMap, the usual place may still show one.
        let (settings, passes) = futures::join!(
            self.has_settings(NAMESPACE),
            read_annotation::<PassRecord>(&self.api, NAMESPACE, INSTALLATION),
        );
        let has_settings = unless_forbidden(settings)?.unwrap_or(false);
        let has_passes = unless_forbidden(passes)?.is_some_and(|it| it.stored != Stored::Absent);
        // Any stray run leaves the record of a pass, so that alone outranks no claim.
        let is_there = has_settings || (has_passes && !owners.has_installation(&self.namespace));
        Ok(is_there.then(|| NAMESPACE.to_owned()))
    }

    pub async fn read_owners(&self) -> Fallible<Revised<Owners>> {
        read_annotation(&self.api, NAMESPACE, LEASE).await
    }

    /// Returns the list as it is stored after the change.
    pub async fn update_owners(&self, change: impl Fn(&mut Owners)) -> Fallible<Owners> {
        retry_conflicts(async || {
            let Revised { stored, revision } = self.read_owners().await?;
            if let Stored::Newer(version) = stored {
                let message = format!(
                    "a later release wrote the Lease {NAMESPACE}/{LEASE} (format {version})"
                );
                return Err(Failure::new(FailureKind::Refused, message));
            }
            let mut owners = stored.valid().cloned().unwrap_or_default();
            change(&mut owners);
            if stored.valid() != Some(&owners) {
                self.api.context().check_permit("claim the groups")?;
                write_annotation(&self.api, NAMESPACE, LEASE, &owners, revision.as_deref()).await?;
            }
            Ok(owners)
        })
        .await
    }
}

/// Anyone may call a ConfigMap `autoscale`.
fn are_settings(data: &BTreeMap<String, String>) -> bool {
    data.contains_key(SETTINGS_KEY) || data.contains_key(MANAGEMENT_KEY)
}

/// RBAC rules from before there were owners allow none of these reads, and must keep working.
fn unless_forbidden<T>(result: Fallible<T>) -> Fallible<Option<T>> {
    match result {
        Err(failure) if failure.is_forbidden() => Ok(None),
        other => other.map(Some),
    }
}
