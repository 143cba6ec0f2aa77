//! What later passes must know that is about Azure rather than about one group's size.

use std::cell::{Ref, RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::discovery::Source;
use super::prices::PriceRecords;
use super::sizes::{KEEP_KNOWN, Size};
use super::store::Store;
use super::wait::Wait;
use crate::kube::api::SHADOW;
use crate::model::{
    CloudError, Format, Problem, Reason, ScaleUpRequest, Span, Stored, Timestamp, is_default,
};
use crate::runtime::failure::Fallible;

const MAP_NAME: &str = "autoscale-azure";
/// Bounds the harm of a wrong header or a damaged record.
const LONGEST_THROTTLE: Span = Span::minutes(24 * 60);
const LONGEST_WAIT: Span = Span::minutes(30);
const KEEP_OPERATION: Span = Span::minutes(60);
const KEEP_RUNNING_DELETION: Span = Span::minutes(24 * 60);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Records {
    /// By kind of request: none is made until then.
    #[serde(skip_serializing_if = "is_default")]
    pub throttles: BTreeMap<String, Timestamp>,
    /// By `location/size`.
    #[serde(skip_serializing_if = "is_default")]
    pub sizes: BTreeMap<String, SizeRecord>,
    /// By group: its latest scale-up.
    #[serde(skip_serializing_if = "is_default")]
    pub operations: BTreeMap<String, OperationRecord>,
    /// By group: its latest deletion.
    #[serde(skip_serializing_if = "is_default")]
    pub deletions: BTreeMap<String, DeletionRecord>,
    /// By group: the VMs that got a Node although Azure marks them as failed.
    #[serde(skip_serializing_if = "is_default")]
    pub joined: BTreeMap<String, BTreeSet<String>>,
    /// By VirtualMachines pool: how far a failed scale-up left its counts above its VMs.
    #[serde(skip_serializing_if = "is_default")]
    pub unfilled: BTreeMap<String, u32>,
    /// By group: what it is waiting for.
    #[serde(skip_serializing_if = "is_default")]
    pub waits: BTreeMap<String, WaitRecord>,
    #[serde(skip_serializing_if = "is_default")]
    pub prices: PriceRecords,
}

impl Format for Records {
    /// A key of the data: the links can outgrow what annotations may hold.
    const ANNOTATION: &'static str = "records.json";
    const VERSION: u64 = 1;
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct SizeRecord {
    #[serde(skip_serializing_if = "is_default")]
    pub size: Option<Size>,
    /// Why the last look did not find it.
    #[serde(skip_serializing_if = "is_default")]
    pub fault: String,
    pub until: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct OperationRecord {
    /// Empty if Azure gave none.
    pub link: String,
    /// The time in the group's own record of the scale-up.
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub doubt: Option<Doubt>,
}

/// A request that may have landed, or may still.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Doubt {
    pub request: ScaleUpRequest,
    /// What came in place of a clear answer.
    pub error: CloudError,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct DeletionRecord {
    pub vms: Vec<String>,
    pub at: Timestamp,
    #[serde(flatten)]
    pub stage: DeletionStage,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "stage", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum DeletionStage {
    Accepted {
        link: String,
        /// Why the attempt before this one failed.
        #[serde(default, skip_serializing_if = "is_default")]
        earlier_error: Option<CloudError>,
    },
    Unanswered {
        error: CloudError,
    },
    Failed {
        error: CloudError,
    },
}

impl DeletionRecord {
    fn is_current(&self, now: Timestamp) -> bool {
        match self.stage {
            DeletionStage::Accepted { .. } => now - self.at < KEEP_RUNNING_DELETION,
            DeletionStage::Unanswered { .. } | DeletionStage::Failed { .. } => {
                now - self.at < KEEP_OPERATION
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct WaitRecord {
    /// From [`Wait::key`]. A record without one matches no wait, so its timer starts again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: String,
    /// For people, and for earlier releases.
    pub message: String,
    pub since: Timestamp,
}

#[derive(Default)]
pub(super) struct Memory {
    records: RefCell<Records>,
    /// The ConfigMap's revision and content, once read.
    stored: RefCell<Option<(String, Stored<Records>)>>,
    /// By kind of request: Azure is busy with another operation. Not stored, so the next pass asks
    /// again.
    busy: RefCell<BTreeMap<String, CloudError>>,
}

/// A shadow holds another lock, so it must not share the records of the passes that act.
fn map_name(store: &Store) -> &'static str {
    if store.api.context().is_shadow() { SHADOW } else { MAP_NAME }
}

impl Memory {
    /// Reads the records once. Without them a request might break a `Retry-After`.
    pub async fn load(
        &self,
        store: &Store,
        now: impl Fn() -> Timestamp,
    ) -> Fallible<Option<Problem>> {
        if self.stored.borrow().is_none() {
            let map = store.read(map_name(store)).await?.unwrap_or_default();
            let stored =
                Stored::<Records>::decode(map.data.get(Records::ANNOTATION).map(String::as_str));
            let (mut records, now) = (stored.valid().cloned().unwrap_or_default(), now());
            for until in records.throttles.values_mut() {
                *until = (*until).min(now + LONGEST_THROTTLE);
            }
            for record in records.sizes.values_mut() {
                record.until = record.until.min(now + KEEP_KNOWN);
            }
            records.prices.tidy(now);
            // A read beside this one may have been first, and have learnt more since.
            if self.stored.borrow().is_none() {
                self.records.replace(records);
                self.stored.replace(Some((map.metadata.resource_version, stored)));
            }
        }
        let name = format!("the ConfigMap {}/{}", store.namespace, map_name(store));
        Ok(match &*self.stored.borrow() {
            Some((_, Stored::Garbled(error))) => Some(Problem::cluster(
                Reason::StateDamaged,
                format!("{name} is unreadable ({error}), and is rebuilt"),
            )),
            Some((_, Stored::Newer(version))) => Some(Problem::cluster(
                Reason::StateTooNew,
                format!(
                    "{name} has format version {version}, and is left untouched; upgrade autoscale"
                ),
            )),
            _ => None,
        })
    }

    /// Writes only if something was learnt or has lapsed.
    pub async fn save(&self, store: &Store, now: Timestamp) -> Fallible<()> {
        self.busy.take();
        let Some((revision, stored)) = self.stored.take() else { return Ok(()) };
        let mut records = self.records.take();
        records.throttles.retain(|_, until| now < *until);
        records.sizes.retain(|_, record| now < record.until + KEEP_KNOWN);
        records.operations.retain(|_, operation| now - operation.at < KEEP_OPERATION);
        records.deletions.retain(|_, deletion| deletion.is_current(now));
        records.prices.tidy(now);
        let is_due = match stored {
            Stored::Absent => !is_default(&records),
            Stored::Valid(stored) => stored != records,
            Stored::Garbled(_) => true,
            Stored::Newer(_) => false,
        };
        if is_due {
            store
                .write(
                    map_name(store),
                    &revision,
                    json!({ "data": { Records::ANNOTATION: records.encode() } }),
                )
                .await?;
        }
        Ok(())
    }

    pub fn throttle(&self, key: &str) -> Option<Timestamp> {
        self.records.borrow().throttles.get(key).copied()
    }

    pub fn set_throttle(&self, key: String, until: Timestamp, now: Timestamp) {
        let throttles = &mut self.records.borrow_mut().throttles;
        let known = throttles.entry(key).or_default();
        *known = until.min(now + LONGEST_THROTTLE).max(*known);
    }

    pub fn busy(&self, key: &str) -> Option<CloudError> {
        self.busy.borrow().get(key).cloned()
    }

    pub fn set_busy(&self, key: String, error: CloudError) {
        self.busy.borrow_mut().insert(key, error);
    }

    pub fn size(&self, key: &str) -> Option<SizeRecord> {
        self.records.borrow().sizes.get(key).cloned()
    }

    pub fn set_size(&self, key: String, record: SizeRecord) {
        self.records.borrow_mut().sizes.insert(key, record);
    }

    pub fn prices(&self) -> Ref<'_, PriceRecords> {
        Ref::map(self.records.borrow(), |records| &records.prices)
    }

    pub fn prices_mut(&self) -> RefMut<'_, PriceRecords> {
        RefMut::map(self.records.borrow_mut(), |records| &mut records.prices)
    }

    /// Notes which groups wait for Azure now, and reports each wait that has gone on for too long.
    pub fn time_waits(&self, waits: &[(String, Wait)], now: Timestamp) -> Vec<Problem> {
        let records = &mut self.records.borrow_mut().waits;
        let earlier = std::mem::take(records);
        let mut problems = Vec::new();
        for (group, wait) in waits {
            let key = wait.key();
            let since = match earlier.get(group) {
                // A record without a key is from an earlier release.
                Some(record) if record.key == key || record.key.is_empty() => record.since.min(now),
                _ => now,
            };
            if now - since >= LONGEST_WAIT {
                let message = format!(
                    "the group has been stuck since {since}: {wait}; see Azure's activity log"
                );
                problems.push(Problem::group(group, Reason::Settling, message));
            }
            records.insert(group.clone(), WaitRecord { key, message: wait.to_string(), since });
        }
        problems
    }

    pub fn operation(&self, group: &str) -> Option<OperationRecord> {
        self.records.borrow().operations.get(group).cloned()
    }

    pub fn set_operation(&self, group: &str, operation: OperationRecord) {
        self.records.borrow_mut().operations.insert(group.to_owned(), operation);
    }

    pub fn forget_doubt(&self, group: &str) {
        self.records
            .borrow_mut()
            .operations
            .retain(|id, operation| id != group || operation.doubt.is_none());
    }

    pub fn deletion(&self, group: &str) -> Option<DeletionRecord> {
        self.records.borrow().deletions.get(group).cloned()
    }

    pub fn set_deletion(&self, group: &str, deletion: Option<DeletionRecord>) {
        put(&mut self.records.borrow_mut().deletions, group, deletion);
    }

    pub fn joined(&self, group: &str) -> BTreeSet<String> {
        self.records.borrow().joined.get(group).cloned().unwrap_or_default()
    }

    pub fn set_joined(&self, group: &str, vms: BTreeSet<String>) {
        put(&mut self.records.borrow_mut().joined, group, (!vms.is_empty()).then_some(vms));
    }

    pub fn unfilled(&self, pool: &str) -> u32 {
        self.records.borrow().unfilled.get(pool).copied().unwrap_or(0)
    }

    pub fn set_unfilled(&self, pool: &str, count: u32) {
        put(&mut self.records.borrow_mut().unfilled, pool, (count > 0).then_some(count));
    }

    /// Drops the records that have no expiry time, unless they are about one of these groups.
    pub fn keep_only(&self, groups: &[Source]) {
        let mut records = self.records.borrow_mut();
        records.joined.retain(|id, _| groups.iter().any(|group| group.id == *id));
        let pools = || groups.iter().filter_map(|group| group.backing.pool());
        records.unfilled.retain(|name, _| pools().any(|pool| pool.name == *name));
    }
}

fn put<T>(records: &mut BTreeMap<String, T>, group: &str, record: Option<T>) {
    match record {
        Some(record) => records.insert(group.to_owned(), record),
        None => records.remove(group),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_that_an_earlier_release_recorded_keeps_its_date() {
        let (memory, since) = (Memory::default(), Timestamp::default());
        let record = WaitRecord { key: String::new(), message: "in its own words".into(), since };
        memory.records.borrow_mut().waits.insert("web".into(), record);
        let waits = [("web".to_owned(), Wait::DeletingVms(vec!["a".into()]))];
        assert_eq!(memory.time_waits(&waits, since + LONGEST_WAIT).len(), 1);
    }
}
