//! What a group has learnt from moves that went wrong, so that they are not repeated.
//!
//! ```text
//! drained ──▶ a replacement pod stays pending ──strand──▶ stranded ──forget_stranded──▶ idle
//! a new node refuses its pods ──mismatched──▶ waiting ──lift_mismatch, expire_mismatch──▶ idle
//! ```

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Removal;
use crate::model::{GroupCause, NodeGroup, Pod, Span, Timestamp, Why, is_default};

/// The most workloads that one stored list names. More would crowd the annotation.
pub const MOST_WORKLOADS: usize = 200;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AntiFlapping {
    #[serde(skip_serializing_if = "is_default")]
    last_drain: Option<PastDrain>,
    #[serde(skip_serializing_if = "is_default")]
    stranded: BTreeMap<String, Timestamp>,
    #[serde(rename = "letdown", skip_serializing_if = "is_default")]
    mismatch: Option<TemplateMismatch>,
}

/// The drains of nodes that went together, from the first taint to the deletion.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PastDrain {
    pub from: Timestamp,
    pub to: Timestamp,
    pub workloads: BTreeSet<String>,
}

/// A new node that refused pods which its template fits. For a while those pods trigger no scale-up
/// of the group.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TemplateMismatch {
    pub node_created: Timestamp,
    pub length: Span,
    /// The digest of the group's template spec and taints at the time. Another spec voids this
    /// record.
    pub definition: String,
    pub workloads: BTreeSet<String>,
    pub message: String,
}

impl AntiFlapping {
    pub fn last_drain(&self) -> Option<&PastDrain> {
        self.last_drain.as_ref()
    }

    /// The workloads of which a drain left a pod pending.
    pub fn stranded(&self) -> impl Iterator<Item = &String> {
        self.stranded.keys()
    }

    pub fn mismatch(&self) -> Option<&TemplateMismatch> {
        self.mismatch.as_ref()
    }

    pub fn drained(&mut self, drain: PastDrain) {
        self.last_drain = Some(drain);
    }

    /// Records as many of the workloads as there is room for. Returns those that are new.
    pub fn strand(&mut self, workloads: BTreeSet<String>, now: Timestamp) -> Vec<String> {
        let room = MOST_WORKLOADS.saturating_sub(self.stranded.len());
        let new: Vec<String> = workloads
            .into_iter()
            .filter(|name| !self.stranded.contains_key(name))
            .take(room)
            .collect();
        self.stranded.extend(new.iter().map(|workload| (workload.clone(), now)));
        new
    }

    /// `is_over` gets each workload and the time at which it was stranded.
    pub fn forget_stranded(&mut self, is_over: impl Fn(&str, Timestamp) -> bool) {
        self.stranded.retain(|workload, since| !is_over(workload, *since));
    }

    /// Each mismatch doubles the wait of the one before.
    pub fn mismatched(
        &mut self,
        group: &NodeGroup,
        node_created: Timestamp,
        workloads: BTreeSet<String>,
        message: String,
    ) {
        let last_wait = self.mismatch.as_ref().map_or(Span::ZERO, |last| last.length);
        self.mismatch = Some(TemplateMismatch {
            node_created,
            length: last_wait
                .doubled()
                .clamp(TemplateMismatch::FIRST_WAIT, TemplateMismatch::LONGEST_WAIT),
            definition: group.template_spec.digest_with_taints(),
            workloads: workloads.into_iter().take(MOST_WORKLOADS).collect(),
            message,
        });
    }

    /// Ends the wait. The record stays, or the same node would start it again.
    pub fn lift_mismatch(&mut self) {
        if let Some(mismatch) = &mut self.mismatch {
            mismatch.length = Span::ZERO;
        }
    }

    pub fn expire_mismatch(&mut self, group: &NodeGroup, now: Timestamp) {
        let Some(mismatch) = &mut self.mismatch else { return };
        mismatch.length = mismatch.length.min(TemplateMismatch::LONGEST_WAIT);
        if !mismatch.holds_for(group) || now - mismatch.until() > TemplateMismatch::LONGEST_WAIT {
            self.forget_mismatch();
        }
    }

    /// Carries the record over to a new form of the same template spec's digest.
    pub fn migrate_digest(&mut self, old: &str, new: impl FnOnce() -> String) {
        if let Some(mismatch) = &mut self.mismatch
            && mismatch.definition == old
        {
            mismatch.definition = new();
        }
    }

    pub(super) fn forget_last_drain(&mut self) {
        self.last_drain = None;
    }

    pub(super) fn forget_mismatch(&mut self) {
        self.mismatch = None;
    }

    pub(super) fn dates(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        (self.stranded.values_mut())
            .chain(self.last_drain.as_mut().map(|drain| &mut drain.to))
            .chain(self.mismatch.as_mut().map(|mismatch| &mut mismatch.node_created))
    }
}

impl PastDrain {
    /// Returns nothing if none of the removals had a pod to move.
    pub fn of<'r>(
        removals: impl Iterator<Item = &'r Removal> + Clone,
        now: Timestamp,
    ) -> Option<Self> {
        let moving = removals.filter(|removal| !removal.workloads.is_empty());
        let workloads: BTreeSet<&String> =
            moving.clone().flat_map(|removal| &removal.workloads).collect();
        let workloads = workloads.into_iter().take(MOST_WORKLOADS).cloned().collect();
        Some(Self { from: moving.map(|removal| removal.since).min()?, to: now, workloads })
    }
}

impl TemplateMismatch {
    const FIRST_WAIT: Span = Span::minutes(30);
    pub const LONGEST_WAIT: Span = Span::minutes(24 * 60);

    pub fn holds_for(&self, group: &NodeGroup) -> bool {
        self.definition == group.template_spec.digest_with_taints()
    }

    /// A full list stands for every pod that was waiting when the node joined.
    pub fn is_about(&self, pod: &Pod) -> bool {
        self.workloads.contains(&pod.workload())
            || (self.workloads.len() >= MOST_WORKLOADS && pod.created < self.node_created)
    }

    pub fn until(&self) -> Timestamp {
        self.node_created + self.length
    }

    /// Returns why its pods trigger no scale-up, while the wait lasts.
    pub fn in_force(&self, now: Timestamp) -> Option<Why> {
        if now >= self.until() {
            return None;
        }
        Some(
            GroupCause::WaitAfterMismatch { until: self.until(), mismatch: self.message.clone() }
                .into(),
        )
    }
}
