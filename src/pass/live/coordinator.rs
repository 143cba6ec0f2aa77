//! The lock, the record and the Events of a real cluster.

use std::convert::Infallible;

use async_trait::async_trait;

use super::Session;
use crate::kube::api::Api;
use crate::kube::installation::{InstallationClient, UpstreamAutoscaler};
use crate::kube::lease::{Lock, Turn};
use crate::model::{INSTALLATION, Stored};
use crate::pass::{Coordinator, PassNotes};
use crate::publish::cluster::{Published, Publisher};
use crate::publish::events::Event;
use crate::publish::history::{self, Draft, Notes};
use crate::report::Report;
use crate::report::history::Entry;
use crate::report::style::inert;
use crate::runtime::clock::Clock;
use crate::runtime::failure::{Failure, FailureKind, Fallible};

pub(in crate::pass) struct LiveCoordinator<'a> {
    installation: InstallationClient<'a>,
    lock: Lock<'a>,
    publisher: Publisher<'a>,
    /// `--shadow` is set, so the lock that allows changes is not to be had.
    refuses_lock: bool,
}

impl Session<'_> {
    /// For whatever changes the cluster. Under `--shadow` it fails to take the lock, and says why.
    pub(in crate::pass) fn coordinator(&self) -> LiveCoordinator<'_> {
        LiveCoordinator { refuses_lock: self.settings.shadow, ..self.coordinator_on(INSTALLATION) }
    }

    /// Locks this Lease, whatever the settings say.
    pub(in crate::pass) fn coordinator_on(&self, lease: &'static str) -> LiveCoordinator<'_> {
        let installation = self.installation();
        let InstallationClient { api, namespace, status_config_map, .. } = installation;
        let duration = self.settings.leader_elect_lease_duration;
        LiveCoordinator {
            installation,
            lock: Lock::new(api, namespace, duration, identity()).named(lease),
            publisher: Publisher { api, namespace, status_config_map },
            refuses_lock: false,
        }
    }

    /// Adds a command's entries to the history, while it may still write. A failure is only logged.
    pub async fn record(&self, entries: &[Entry]) {
        append_or_warn(&self.api, &self.settings.namespace.0, entries).await;
    }
}

impl LiveCoordinator<'_> {
    pub fn check_not_shadow(&self) -> Fallible<()> {
        if self.refuses_lock {
            let message = "the setting shadow is on, so no node or group is changed; to make this change all the same, pass --shadow=false";
            return Err(Failure::new(FailureKind::Refused, message));
        }
        Ok(())
    }

    pub fn history_notes(&self) -> Notes {
        self.lock.note().valid().cloned().unwrap_or_default()
    }
}

/// Returns the size of the history if it was written.
async fn append_or_warn(api: &Api, namespace: &str, entries: &[Entry]) -> Option<usize> {
    let written = history::append(api, namespace, entries).await;
    written
        .inspect_err(|it| tracing::warn!("the history misses entries: {}", inert(&it.message)))
        .ok()
}

#[async_trait(?Send)]
impl Coordinator for LiveCoordinator<'_> {
    async fn upstream_autoscaler(&self) -> Fallible<Option<UpstreamAutoscaler>> {
        self.installation.upstream_autoscaler().await
    }

    async fn try_lock(&self) -> Fallible<Turn> {
        self.check_not_shadow()?;
        self.lock.acquire().await
    }

    async fn keep_lock(&self) -> Infallible {
        self.lock.keep().await
    }

    async fn publish(&self, events: &[Event], status: Option<&Report>) -> Published {
        self.publisher.publish(events, status).await
    }

    async fn record(&self, mut drafts: Vec<Draft>) {
        let Publisher { api, namespace, .. } = self.publisher;
        // Such notes must stay as they are, so a repeat could not be told from news.
        let are_notes_newer = matches!(self.lock.note::<Notes>(), Stored::Newer(_));
        drafts.retain(|draft| !are_notes_newer || draft.condition.is_none());
        let mut notes = self.history_notes();
        let entries = notes.admit(drafts, api.context().now());
        if entries.is_empty() {
            return;
        }
        let notes = match append_or_warn(api, namespace, &entries).await {
            Some(bytes) => notes.after_write(entries.len(), bytes),
            None => self.history_notes().after_failure(),
        };
        if !are_notes_newer {
            self.lock.leave_note(&notes);
        }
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
