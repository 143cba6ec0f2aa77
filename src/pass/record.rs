//! What a pass keeps of its snapshot: the record for the next pass, and what Events and metrics
//! need.

use std::collections::BTreeMap;

use super::act::Acted;
use crate::apply::still_unanswered;
use crate::model::{PassRecord, PodRef, Resources, Snapshot};
use crate::settings::Settings;

/// Makes the record of this pass. Its counters and announcements are still those of the last one.
pub(super) fn after(acted: &Acted, snapshot: &Snapshot, settings: &Settings) -> PassRecord {
    let last = snapshot.last_pass.clone().unwrap_or_default();
    PassRecord {
        at: snapshot.now,
        unbroken_since: snapshot.unbroken_since(settings.max_pass_gap),
        unconfirmed: acted.last.unconfirmed_timers.clone(),
        unanswered: still_unanswered(&last.unanswered, &acted.results.actions, snapshot.now),
        ..last
    }
}

/// Adds up the capacity of all nodes.
pub(super) fn capacity(snapshot: &Snapshot) -> Resources {
    let mut capacity = Resources::default();
    for node in &snapshot.nodes {
        capacity.add(&node.capacity);
    }
    capacity
}

/// Lists the pods that have no node, by `namespace/name`.
pub(super) fn pending_pods(snapshot: &Snapshot) -> BTreeMap<String, PodRef> {
    let unbound = snapshot.workloads.pods.iter().filter(|pod| pod.node().is_none());
    unbound.map(|pod| (pod.id(), pod.reference())).collect()
}
