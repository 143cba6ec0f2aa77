//! Evicts DaemonSet pods. They go last, because other pods need their log shippers and volume
//! plug-ins to the end.

use std::collections::BTreeSet;

use super::drains::Progress;
use super::evictions::grace;
use super::{Applier, concurrently};
use crate::model::{CLOCK_SLACK, Pod, RemovalCause, Span};
use crate::plan::drainability::Drainability;

/// How long after its grace period a kubelet may take to report that a pod has stopped.
const REPORTING_TIME: Span = Span::seconds(30);

impl Applier<'_> {
    /// Those that ask to be evicted. One that is younger than the taint replaces an evicted one,
    /// and would be replaced in its turn.
    pub(super) fn daemons_to_await(&self, progress: &Progress) -> BTreeSet<String> {
        let Some(removal) = progress.node.removal() else { return BTreeSet::new() };
        // The kubelet of an unready node may never stop them.
        if !progress.is_to_go || removal.cause == RemovalCause::Unready {
            return BTreeSet::new();
        }
        let now = self.env.clock.now();
        let daemons = progress
            .pods
            .iter()
            .filter(|pod| self.rules.drainability(pod, now) == Drainability::Daemon);
        let asking = daemons.filter(|pod| {
            pod.shape.eviction.evict_daemon == Some(true) && pod.created <= removal.since
        });
        asking.map(|pod| pod.uid.clone()).collect()
    }

    /// Those of them that are still waited for. No DaemonSet pod keeps a node for good.
    pub(super) fn awaited_daemons<'p>(&self, progress: &'p Progress) -> Vec<&'p Pod> {
        let now = self.env.clock.now();
        let Some(removal) = progress.node.removal() else { return Vec::new() };
        // Whoever delays the deletion may need them.
        if self.deletion_delay(&progress.node, now).is_some() {
            return Vec::new();
        }
        let is_eviction_overdue =
            now - removal.progress_at > self.env.settings.max_pod_eviction_time;
        let is_awaited = |pod: &&Pod| match pod.deletion_timestamp {
            Some(deadline) => now <= deadline + REPORTING_TIME,
            None => {
                !is_eviction_overdue
                    || !progress.has_asked_daemons
                    || progress.evicted.contains(&pod.reference())
            }
        };
        progress
            .pods
            .iter()
            .filter(|pod| progress.awaited_daemons.contains(&pod.uid))
            .filter(is_awaited)
            .collect()
    }

    pub(super) async fn evict_awaited_daemons(&self, progress: &mut Progress<'_>) {
        let now = self.env.clock.now();
        let mut due = Vec::new();
        for pod in self.awaited_daemons(progress) {
            let grace = grace(pod, self.env.settings);
            // An eviction also shortens a longer grace period that someone else gave.
            let stops_in_time = pod
                .deletion_timestamp
                .is_some_and(|deadline| deadline <= now + grace + CLOCK_SLACK);
            if !stops_in_time && !progress.evicted.contains(&pod.reference()) {
                due.push((pod.reference(), grace));
            }
        }
        progress.has_asked_daemons = true;
        for (pod, _) in self.evict(progress, due).await {
            progress.awaited_daemons.remove(&pod.uid);
        }
    }

    /// Those that are not waited for. Best effort.
    pub(super) async fn evict_daemons(&self, progress: &Progress<'_>) {
        let (now, settings) = (self.env.clock.now(), self.env.settings);
        let was_occupied = !progress.drain.pods.is_empty()
            || progress.node.removal().is_some_and(|removal| removal.cause.is_of_working_node());
        let by_default = if was_occupied {
            settings.daemonset_eviction_for_occupied_nodes
        } else {
            settings.daemonset_eviction_for_empty_nodes
        };
        let daemons = progress.pods.iter().filter(|pod| {
            self.rules.drainability(pod, now) == Drainability::Daemon
                && pod.deletion_timestamp.is_none()
        });
        let chosen = daemons.filter(|pod| pod.shape.eviction.evict_daemon.unwrap_or(by_default));
        concurrently(chosen, async |pod| {
            self.env.cluster.evict(&pod.reference(), grace(pod, settings)).await
        })
        .await;
    }
}
