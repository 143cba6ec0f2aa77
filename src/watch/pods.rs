//! Which unschedulable pods are a reason for a pass.
//!
//! A pod is compared with what the last pass really read, by UID. So it makes no difference whether
//! the watch is ahead of that pass's list or behind it.

use std::hash::BuildHasher;
use std::time::Duration;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::model::{Placement, Pod, Reason, Role};
use crate::plan::PodFinding;
use crate::settings::Settings;

/// A backoff may end or a group may change, so a refusal holds only as long as the usual time
/// between passes.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(60);
/// A pod that so many passes did not find is gone, and a broken watch has not said so.
const MOST_MISSES: u8 = 3;

/// A hash of all that decides where a pod fits. A collision leaves a pod to the next regular pass.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct PodKind(u64);

impl PodKind {
    fn of(pod: &Pod) -> Self {
        Self(FxBuildHasher.hash_one((&pod.shape, &pod.claims)))
    }
}

#[derive(Default)]
pub(super) struct PendingPods {
    /// By UID: those that the last pass read.
    read: FxHashMap<String, ReadPod>,
    /// By UID: those that it did not.
    unread: FxHashMap<String, UnreadPod>,
    /// The kinds that the last pass would add no node for.
    refused: FxHashSet<PodKind>,
    refused_until: Duration,
}

struct ReadPod {
    /// `namespace/name`, as a report has it.
    id: String,
    kind: PodKind,
}

struct UnreadPod {
    kind: PodKind,
    misses: u8,
}

impl PendingPods {
    pub fn has_unread(&self) -> bool {
        !self.unread.is_empty()
    }

    pub fn has_read_any(&self) -> bool {
        !self.read.is_empty()
    }

    /// Returns whether the pod has just become a reason for a pass.
    pub fn update(&mut self, now: Duration, pod: &Pod, settings: &Settings) -> bool {
        if !may_need_node(pod, settings) {
            self.remove(&pod.uid);
            return false;
        }
        if self.read.contains_key(&pod.uid) || self.unread.contains_key(&pod.uid) {
            return false;
        }
        let kind = PodKind::of(pod);
        if now < self.refused_until && self.refused.contains(&kind) {
            return false;
        }
        self.unread.insert(pod.uid.clone(), UnreadPod { kind, misses: 0 });
        true
    }

    pub fn remove(&mut self, uid: &str) {
        self.unread.remove(uid);
    }

    pub fn remove_all_but(&mut self, pods: &[Pod]) {
        if self.has_unread() {
            let present: FxHashSet<&String> = pods.iter().map(|pod| &pod.uid).collect();
            self.unread.retain(|uid, _| present.contains(uid));
        }
    }

    pub fn mark_read(&mut self, pods: &[Pod], settings: &Settings) {
        self.read = pods
            .iter()
            .filter(|pod| may_need_node(pod, settings))
            .map(|pod| (pod.uid.clone(), ReadPod { id: pod.id(), kind: PodKind::of(pod) }))
            .collect();
        self.unread.retain(|uid, pod| {
            pod.misses += 1;
            !self.read.contains_key(uid) && pod.misses < MOST_MISSES
        });
    }

    /// Notes the kinds of pod for which another pass would give the same answer.
    pub fn learn_refusals(&mut self, now: Duration, findings: &[PodFinding]) {
        let ids: FxHashSet<&String> = findings
            .iter()
            .filter(|finding| is_refusal(finding.why.reason))
            .flat_map(|finding| &finding.pods)
            .collect();
        self.refused =
            self.read.values().filter(|pod| ids.contains(&pod.id)).map(|pod| pod.kind).collect();
        self.refused_until = now + REFUSAL_LIFETIME;
        self.unread.retain(|_, pod| !self.refused.contains(&pod.kind));
    }
}

/// Whether the planner should have a look. It alone decides whether the pod gets a node.
fn may_need_node(pod: &Pod, settings: &Settings) -> bool {
    let is_waiting = match pod.placement {
        Placement::Unschedulable => true,
        Placement::Unjudged => {
            let bypassed = &settings.bypassed_scheduler_names.0;
            bypassed.iter().any(|name| name == pod.shape.scheduler_name())
        }
        Placement::Bound(_) | Placement::Nominated(_) | Placement::Held => false,
    };
    is_waiting && pod.deletion_timestamp.is_none() && pod.shape.role == Role::Workload
}

fn is_refusal(reason: Reason) -> bool {
    matches!(
        reason,
        Reason::NoGroupFits | Reason::Expendable | Reason::OtherScheduler | Reason::NotSimulated
    )
}
