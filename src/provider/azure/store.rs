//! The ConfigMaps that hold what Azure has no safe place for. Each has versioned annotations or one
//! such key.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::config::Place;
use crate::input::json::{NullItems, without_nulls};
use crate::kube::api::{Api, Path};
use crate::kube::wire::ConfigMap;
use crate::model::{Format, GroupState, ScaleUpRequest, Stored, digest};
use crate::runtime::failure::{Failure, FailureKind, Fallible};

pub(super) struct Store {
    pub api: Api,
    pub namespace: String,
}

/// A group's ConfigMap as it was read.
#[derive(Debug, Clone, Default)]
pub(super) struct Record {
    /// Empty if there is none.
    pub revision: String,
    pub text: Option<String>,
    pub sent: Option<ScaleUpRequest>,
    pub unfilled: u32,
}

/// Capacity that Azure had given up filling when the group was last written to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Unfilled {
    count: u32,
}

impl Format for Unfilled {
    const ANNOTATION: &'static str = "autoscale/azure-unfilled";
    const VERSION: u64 = 1;
}

fn encode_unfilled(count: u32) -> Option<String> {
    (count > 0).then(|| Unfilled { count }.encode())
}

/// The group's last request to Azure, if that was a scale-up. It is kept apart from the state,
/// which the planner rewrites.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Sent {
    request: ScaleUpRequest,
}

impl Format for Sent {
    const ANNOTATION: &'static str = "autoscale/azure-request";
    const VERSION: u64 = 1;
}

impl Record {
    pub fn state(&self) -> Stored<GroupState> {
        Stored::decode(self.text.as_deref())
    }
}

/// Readable, and by the digest unique. A stored format: it must never change.
pub(super) fn map_name(place: &Place, id: &str) -> String {
    let id = id.to_lowercase();
    let slug: String =
        id.chars().take(36).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    let unique =
        digest(&format!("{}/{}/{id}", place.subscription, place.resource_group).to_lowercase());
    format!("autoscale-group-{slug}-{:08x}", unique as u32)
}

impl Store {
    pub async fn read(&self, name: &str) -> Fallible<Option<ConfigMap>> {
        self.api.config_map(&self.namespace, name).await
    }

    pub async fn read_group(&self, name: &str) -> Fallible<Record> {
        let record = |ConfigMap { metadata, .. }| Record {
            text: metadata.annotation(GroupState::ANNOTATION).map(str::to_owned),
            sent: Stored::<Sent>::decode(metadata.annotation(Sent::ANNOTATION))
                .valid()
                .map(|sent| sent.request),
            unfilled: Stored::<Unfilled>::decode(metadata.annotation(Unfilled::ANNOTATION))
                .valid()
                .map_or(0, |it| it.count),
            revision: metadata.resource_version,
        };
        Ok(self.read(name).await?.map(record).unwrap_or_default())
    }

    /// Leaves the record of the last request as it is.
    pub async fn write_state(
        &self,
        name: &str,
        revision: &str,
        state: &GroupState,
        unfilled: u32,
    ) -> Fallible<String> {
        let annotations = json!({ GroupState::ANNOTATION: state.encode(), Unfilled::ANNOTATION: encode_unfilled(unfilled) });
        self.write(name, revision, json!({ "metadata": { "annotations": annotations } })).await
    }

    /// Replaces the record, provided it is still at its revision. What is `None` is taken off.
    pub async fn write_group(&self, name: &str, record: &Record) -> Fallible<String> {
        let sent = record.sent.map(|request| Sent { request }.encode());
        let annotations = json!({
            GroupState::ANNOTATION: record.text,
            Sent::ANNOTATION: sent,
            Unfilled::ANNOTATION: encode_unfilled(record.unfilled),
        });
        self.write(name, &record.revision, json!({ "metadata": { "annotations": annotations } }))
            .await
    }

    /// Merges `content` in, provided the ConfigMap is still at `revision`. Returns the new one.
    pub async fn write(&self, name: &str, revision: &str, mut content: Value) -> Fallible<String> {
        let maps = Path::new("v1", "configmaps").within(self.namespace.as_str());
        let written: Fallible<ConfigMap> = if revision.is_empty() {
            content["apiVersion"] = "v1".into();
            content["kind"] = "ConfigMap".into();
            content = without_nulls(&content, NullItems::Kept);
            content["metadata"]["name"] = name.into();
            content["metadata"]["labels"] = json!({ "app.kubernetes.io/managed-by": "autoscale" });
            self.api.create(&maps, &content).await
        } else {
            content["metadata"]["resourceVersion"] = revision.into();
            self.api.patch(&maps.named(name), &content).await
        };
        written.map(|map| map.metadata.resource_version).map_err(|failure| match failure.kind {
            FailureKind::NotFound if !revision.is_empty() => {
                Failure { kind: FailureKind::Conflict, ..failure }
            }
            _ => failure,
        })
    }
}
