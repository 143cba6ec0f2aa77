//! Evicts a draining node's pods, band by band.

use super::drains::{Progress, Stage};
use super::{Applier, concurrently};
use crate::model::{Pod, PodRef, Span};
use crate::plan::drainability::Drainability;
use crate::runtime::failure::{Failure, FailureKind};
use crate::settings::Settings;

/// A pod to evict, and the grace period it gets.
pub(super) type Eviction = (PodRef, Span);

impl Applier<'_> {
    /// Asks for the eviction of the lowest band's pods. The next band waits until they have
    /// stopped.
    pub(super) async fn evict_next(&self, progress: &mut Progress<'_>) {
        let (now, settings) = (self.env.clock.now(), self.env.settings);
        if progress.retry_at.is_some_and(|time| now < time) {
            return;
        }
        progress.obstacle = None;
        let drainability: Vec<(&Pod, Drainability)> =
            progress.pods.iter().map(|pod| (pod, self.rules.drainability(pod, now))).collect();
        let leaving = drainability
            .iter()
            .filter(|(_, fate)| fate.needs_eviction() || *fate == Drainability::Terminating);
        let Some(lowest) = leaving.map(|(pod, _)| band(pod, settings)).min() else {
            return self.evict_awaited_daemons(progress).await;
        };
        let (mut all, mut due) = (Vec::new(), Vec::new());
        for (pod, fate) in drainability {
            if fate.needs_eviction() && !progress.evicted.contains(&pod.reference()) {
                all.push((pod.reference(), grace(pod, settings)));
                if band(pod, settings) == lowest {
                    due.push((pod.reference(), grace(pod, settings)));
                }
            }
        }

        // A pod that is alone has no neighbour to spare.
        if all.len() > 1 {
            let unclear = self.try_evictions(progress, all).await;
            if progress.stage != Stage::Draining || progress.retry_at.is_some_and(|time| now < time)
            {
                return;
            }
            // Some webhooks turn an eviction down and then move the pod themselves, so they get a
            // real request.
            if !unclear.is_empty() {
                due.retain(|(pod, _)| unclear.contains(pod));
            }
        }
        if let Some((_, failure)) = self.evict(progress, due).await.pop() {
            self.call_off(progress, failure.into()).await;
        }
    }

    /// Asks by dry run, and calls the drain off if a pod may not go. Returns those with no clear
    /// answer.
    async fn try_evictions(
        &self,
        progress: &mut Progress<'_>,
        mut evictions: Vec<Eviction>,
    ) -> Vec<PodRef> {
        evictions.retain(|(pod, _)| !progress.cleared.contains(&pod.uid));
        let answers = concurrently(evictions, async |(pod, grace)| {
            (self.env.cluster.try_evict(&pod, grace).await, pod)
        })
        .await;
        let mut unclear = Vec::new();
        for (answer, pod) in answers {
            match answer {
                Err(failure) if failure.kind == FailureKind::Refused => {
                    self.call_off(progress, failure.into()).await;
                    break;
                }
                Err(failure) if failure.is_transient() || failure.is_cut_off() => {
                    self.note_obstacle(progress, failure);
                    unclear.push(pod);
                }
                // A budget is asked after every policy, and may allow it later.
                _ => {
                    progress.cleared.insert(pod.uid);
                }
            }
        }
        unclear
    }

    /// Returns the evictions that were refused for good.
    pub(super) async fn evict(
        &self,
        progress: &mut Progress<'_>,
        due: Vec<Eviction>,
    ) -> Vec<(PodRef, Failure)> {
        let answers = concurrently(due, async |(pod, grace)| {
            (self.env.cluster.evict(&pod, grace).await, pod)
        })
        .await;
        let mut refused = Vec::new();
        for (answer, pod) in answers {
            let Err(failure) = answer else {
                progress.evicted.push(pod);
                continue;
            };
            match failure.kind {
                // It has gone, or its name now belongs to another pod, which the next read finds.
                FailureKind::NotFound | FailureKind::Conflict => {}
                FailureKind::Refused => refused.push((pod, failure)),
                FailureKind::NamespaceTerminating => {
                    progress.obstacle =
                        Some(format!("waiting for {} to be deleted with its namespace", pod.id()));
                }
                _ => self.note_obstacle(progress, failure),
            }
        }
        refused
    }

    fn note_obstacle(&self, progress: &mut Progress<'_>, failure: Failure) {
        if let Some(wait) = failure.retry_after {
            // One second more, as the time is rounded down.
            progress.retry_at =
                progress.retry_at.max(Some(self.env.clock.now() + wait + Span::seconds(1)));
        }
        progress.obstacle = Some(failure.message);
    }
}

/// The highest band that is not above the pod's priority, or else the lowest.
fn band(pod: &Pod, settings: &Settings) -> usize {
    let bands = settings.drain_priority_config.as_ref().map_or(&[][..], |bands| &bands.0);
    bands.iter().rposition(|band| band.priority <= pod.shape.priority).unwrap_or(0)
}

pub(super) fn grace(pod: &Pod, settings: &Settings) -> Span {
    let longest = match &settings.drain_priority_config {
        Some(bands) => i64::from(bands.0[band(pod, settings)].grace_seconds),
        None => i64::from(settings.max_graceful_termination_sec),
    };
    if longest > 0 { pod.shape.grace().min(Span::seconds(longest)) } else { pod.shape.grace() }
}
