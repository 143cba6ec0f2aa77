//! Which installation owns which group. The list is in `kube-system`, where installations in all
//! namespaces find it and no tenant can write it. It is on a Lease, because the right to create
//! ConfigMaps there would reach much further.

use super::api::Path;
use super::levers::{
    LeverClient, Object, Revised, read_annotation, retry_conflicts, write_annotation,
};
use crate::model::{INSTALLATION, Owners, Ownership, PassRecord, Span, Stored};
use crate::runtime::clock::Clock;
use crate::runtime::failure::{Failure, FailureKind, Fallible};

const NAMESPACE: &str = "kube-system";
const LEASE: &str = "autoscale-owners";
/// A release that made no claims has been at work if its last pass is no older than this.
const LATELY: Span = Span::minutes(60);

impl LeverClient {
    pub(super) async fn read_ownership(
        &self,
        last_pass: Option<&PassRecord>,
    ) -> Fallible<Ownership> {
        let owners = match unless_forbidden(self.read_owners().await)?.map(|it| it.stored) {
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
        let is_established = is_upgraded || owners.has_installation(&self.namespace);
        let presumed_owner = if is_established { None } else { self.installed_elsewhere().await? };
        Ok(Ownership { presumed_owner, ..Ownership::seen_from(&self.namespace, owners) })
    }

    /// Where autoscale is installed, if it is not in our namespace. That installation may have
    /// claimed nothing, being older than claims or told to write nothing.
    pub async fn installed_elsewhere(&self) -> Fallible<Option<String>> {
        if self.api.config_map(&self.namespace, INSTALLATION).await?.is_some() {
            return Ok(None);
        }
        let maps = Path::new("v1", "configmaps")
            .query("fieldSelector", format!("metadata.name={INSTALLATION}"));
        let maps: Vec<Object> =
            unless_forbidden(self.api.list_json(&maps).await)?.unwrap_or_default();
        let found = maps.into_iter().map(|map| map.metadata).find(|it| it.name == INSTALLATION);
        if found.is_some() || self.namespace == NAMESPACE {
            return Ok(found.map(|it| it.namespace));
        }
        // Without the right to list, or without a ConfigMap, the usual place may still show one.
        let (settings, passes) = futures::join!(
            self.api.config_map(NAMESPACE, INSTALLATION),
            read_annotation::<PassRecord>(&self.api, NAMESPACE, INSTALLATION),
        );
        let has_settings = unless_forbidden(settings)?.flatten().is_some();
        let has_passes = unless_forbidden(passes)?.is_some_and(|it| it.stored != Stored::Absent);
        Ok((has_settings || has_passes).then(|| NAMESPACE.to_owned()))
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

/// RBAC rules from before there were owners allow none of these reads, and must keep working.
fn unless_forbidden<T>(result: Fallible<T>) -> Fallible<Option<T>> {
    match result {
        Err(failure) if failure.is_forbidden() => Ok(None),
        other => other.map(Some),
    }
}
