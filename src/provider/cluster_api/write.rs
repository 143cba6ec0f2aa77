//! Changes a group. The size and the state go in one conditional request, so neither lands alone.

use futures::{StreamExt, stream};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::ClusterApi;
use super::objects::GroupKey;
use crate::kube::wire::Metadata;
use crate::model::{Change, DeletionMark, Format, GroupState, Instance, NodeGroup};
use crate::runtime::clock::Clock;
use crate::runtime::failure::{Fallible, optional};

/// Starts the value of a `delete-machine` annotation that we set, so that we lift no one else's.
pub(super) const MARK_PREFIX: &str = "autoscale ";
const CONCURRENT_WRITES: usize = 8;

impl ClusterApi {
    pub(super) async fn carry_out(
        &self,
        key: &GroupKey,
        group: &NodeGroup,
        change: &Change,
        state: &GroupState,
    ) -> Fallible<String> {
        let machines = self.collection("machines", Some(&key.namespace)).await?;
        let set_mark = async |machine: &Instance, value: Value| {
            let patch = json!({ "metadata": { "resourceVersion": machine.revision, "annotations": { self.options.key("delete-machine"): value } } });
            self.api
                .patch::<IgnoredAny>(&machines.clone().named(&machine.id), &patch)
                .await
                .map(drop)
        };
        // A pool that is not known to obey the mark gets it all the same, in case it does.
        let has_machine = |instance: &&Instance| !instance.revision.is_empty();
        let named =
            || change.instances().iter().filter_map(|id| group.instance(id)).filter(has_machine);
        match change {
            Change::Remember => self.store(key, group, None, state).await,
            Change::Increase { to } => self.store(key, group, Some(*to), state).await,
            Change::Decrease { to, .. } => {
                let mark = json!(format!("{MARK_PREFIX}{}", self.api.context().now()));
                // Our own marks are renewed, so that a request to lift one cannot land afterwards.
                let ours_to_mark =
                    named().filter(|machine| machine.mark != Some(DeletionMark::Foreign));
                each(ours_to_mark.map(|machine| set_mark(machine, mark.clone()))).await?;
                self.store(key, group, Some(*to), state).await
            }
            Change::Unmark { .. } => {
                let marked = named().filter(|machine| machine.mark == Some(DeletionMark::Ours));
                each(
                    marked.map(async |machine| {
                        optional(set_mark(machine, Value::Null).await).map(drop)
                    }),
                )
                .await?;
                Ok(group.revision.clone())
            }
            Change::Replace { .. } => {
                let revision = self.store(key, group, None, state).await?;
                let delete = async |machine: &Instance| {
                    let options =
                        json!({ "preconditions": { "resourceVersion": machine.revision } });
                    optional(self.api.delete(&machines.clone().named(&machine.id), &options).await)
                        .map(drop)
                };
                each(named().map(delete)).await?;
                Ok(revision)
            }
        }
    }

    pub(super) async fn remove_state(&self, key: &GroupKey, group: &NodeGroup) -> Fallible<()> {
        let patch = json!({ "metadata": { "resourceVersion": group.revision, "annotations": { GroupState::ANNOTATION: null } } });
        let path = self.collection(key.kind.plural(), Some(&key.namespace)).await?.named(&key.name);
        self.api.patch::<IgnoredAny>(&path, &patch).await.map(drop)
    }

    async fn store(
        &self,
        key: &GroupKey,
        group: &NodeGroup,
        size: Option<u32>,
        state: &GroupState,
    ) -> Fallible<String> {
        #[derive(Deserialize)]
        struct Written {
            metadata: Metadata,
        }
        let mut patch = json!({ "metadata": { "resourceVersion": group.revision, "annotations": { GroupState::ANNOTATION: state.encode() } } });
        if let Some(size) = size {
            patch["spec"] = json!({ "replicas": size });
        }
        let path = self.collection(key.kind.plural(), Some(&key.namespace)).await?.named(&key.name);
        self.api
            .patch(&path, &patch)
            .await
            .map(|written: Written| written.metadata.resource_version)
    }
}

/// Lets every write finish before reporting the first failure, so that none is left in flight.
async fn each(writes: impl Iterator<Item = impl Future<Output = Fallible<()>>>) -> Fallible<()> {
    stream::iter(writes).buffered(CONCURRENT_WRITES).collect::<Vec<_>>().await.into_iter().collect()
}
