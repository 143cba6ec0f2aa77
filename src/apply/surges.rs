//! `--drain-surge`: asks for successors, checks that they are ready, and undoes what is left over.

use super::drains::{Progress, Stage};
use super::groups::WriteError;
use super::{Applied, Applier, Outcome, PlannedAction};
use crate::kube::Freshness;
use crate::model::{PodRef, listed};
use crate::plan::{Restore, Successor};
use crate::runtime::failure::{FailureKind, Fallible};

impl Applier<'_> {
    /// Ends the drain for this pass, unless every successor is ready.
    pub(super) async fn await_successors(&self, progress: &mut Progress<'_>) {
        let mut waiting = Vec::new();
        let drain = progress.drain;
        for surge in &drain.surges {
            let is_ready = match &surge.successor {
                Successor::ToAskFor(release) => {
                    self.env.cluster.release_pod(&surge.pod, release).await.map(|()| false)
                }
                Successor::Awaited => Ok(false),
                Successor::Ready { pod, node } => self.is_serving(pod, node).await,
            };
            match is_ready {
                Ok(true) => {}
                Ok(false) => waiting.push(surge.pod.id()),
                // The next pass sees whether the pod has gone, or another has its name.
                Err(failure)
                    if matches!(failure.kind, FailureKind::NotFound | FailureKind::Conflict) =>
                {
                    waiting.push(surge.pod.id());
                }
                Err(failure) if failure.kind == FailureKind::Refused => {
                    return self.call_off(progress, failure.into()).await;
                }
                Err(failure) => return progress.stop(failure.into()),
            }
        }
        if !waiting.is_empty() {
            let note = format!("waiting for a ready successor of {}", listed(waiting));
            progress.stage = Stage::Over(Outcome::InProgress(note));
        }
    }

    async fn is_serving(&self, pod: &PodRef, node: &str) -> Fallible<bool> {
        let pods = self.env.cluster.pods_on(&[node], Freshness::Consistent).await?;
        Ok(pods.iter().any(|it| it.uid == pod.uid && it.is_serving()))
    }

    pub(super) async fn restore(&self, restore: &Restore) -> Applied {
        let cluster = self.env.cluster;
        let written = match restore.eviction {
            Some(grace) => cluster.evict(&restore.pod, grace).await,
            None => cluster.restore_pod(&restore.pod, &restore.release).await,
        };
        let result = written.map_err(|failure| match failure.kind {
            FailureKind::NotFound | FailureKind::Conflict => {
                WriteError::Stale("the pod is gone".into())
            }
            _ => failure.into(),
        });
        PlannedAction::Restore(Box::new(restore.clone())).ended(result)
    }
}
