//! The lock, the record and the Events of a real cluster.

use std::convert::Infallible;

use async_trait::async_trait;

use super::Session;
use crate::kube::installation::{InstallationClient, UpstreamAutoscaler};
use crate::kube::lease::{Lock, Turn};
use crate::pass::{Coordinator, PassNotes};
use crate::publish::cluster::{Published, Publisher};
use crate::publish::events::Event;
use crate::report::Report;
use crate::runtime::failure::Fallible;

struct LiveCoordinator<'a> {
    installation: InstallationClient<'a>,
    lock: Lock<'a>,
    publisher: Publisher<'a>,
}

impl Session<'_> {
    pub(in crate::pass) fn coordinator(&self) -> impl Coordinator {
        let installation = self.installation();
        let InstallationClient { api, namespace, status_config_map, .. } = installation;
        LiveCoordinator {
            installation,
            lock: Lock::new(api, namespace, self.settings.leader_elect_lease_duration, identity()),
            publisher: Publisher { api, namespace, status_config_map },
        }
    }
}

#[async_trait(?Send)]
impl Coordinator for LiveCoordinator<'_> {
    async fn upstream_autoscaler(&self) -> Fallible<Option<UpstreamAutoscaler>> {
        self.installation.upstream_autoscaler().await
    }

    async fn try_lock(&self) -> Fallible<Turn> {
        self.lock.acquire().await
    }

    async fn keep_lock(&self) -> Infallible {
        self.lock.keep().await
    }

    async fn publish(&self, events: &[Event], status: Option<&Report>) -> Published {
        self.publisher.publish(events, status).await
    }

    async fn unlock(&self, notes: Option<PassNotes>) -> Fallible<()> {
        match notes {
            Some(notes) => {
                self.lock.release_after_pass(notes.record.as_ref(), notes.failure.as_ref()).await
            }
            None => self.lock.release().await,
        }
    }
}

/// Names the holder of the lock, uniquely even among passes started at once on one machine.
fn identity() -> String {
    let host = std::env::var("HOSTNAME")
        .or_else(|_| std::fs::read_to_string("/etc/hostname"))
        .unwrap_or_default();
    format!("{}_{}_{:08x}", host.trim(), std::process::id(), fastrand::u32(..))
}
