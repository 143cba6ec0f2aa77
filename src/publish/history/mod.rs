//! The history of what passes and people did. Nothing that decides ever reads it.
//!
//! `entries` says what a report adds, `notes` keeps repeats out, and `archive` is the stored form.

mod archive;
mod entries;
mod notes;

use std::time::Duration;

pub use archive::{Archive, Header, MOST_BYTES};
pub use entries::{Draft, PodOwners, of_failed_pass, of_report};
pub use notes::Notes;

use crate::kube::api::{Api, HISTORY};
use crate::kube::packed::PackedMap;
use crate::report::history::Entry;
use crate::runtime::context::TimeoutClass;
use crate::runtime::failure::{Failure, FailureKind, Fallible};

/// A history that hangs must not use up the time of further rounds.
const PATIENCE: Duration = Duration::from_secs(5);
/// A shadow and a command hold different locks, and a lever holds none, so they may write at once.
const ATTEMPTS: usize = 3;

pub async fn read(api: &Api, namespace: &str) -> Fallible<Option<Archive>> {
    Ok(PackedMap { api, namespace, name: HISTORY }.read().await?.map(Archive::from))
}

/// Adds the entries, and returns the size of the history in bytes. The caller needs the permit.
pub async fn append(api: &Api, namespace: &str, entries: &[Entry]) -> Fallible<usize> {
    let map = PackedMap { api, namespace, name: HISTORY };
    let attempts = async {
        for _ in 1..ATTEMPTS {
            match append_once(&map, entries).await {
                Err(failure) if failure.kind == FailureKind::Conflict => {}
                result => return result,
            }
        }
        append_once(&map, entries).await
    };
    let in_time = async {
        tokio::time::timeout(PATIENCE, attempts).await.unwrap_or_else(|_| {
            Err(Failure::new(FailureKind::OutcomeUnknown, format!("{map} gave no answer in time")))
        })
    };
    api.context().bound("write the history", TimeoutClass::HalfOfRest, in_time).await
}

async fn append_once(map: &PackedMap<'_>, entries: &[Entry]) -> Fallible<usize> {
    let found = map.read().await?;
    let exists = found.is_some();
    let before = Archive::from(found.unwrap_or_default());
    let mut after = before.clone();
    after
        .append(entries)
        .map_err(|error| Failure::new(FailureKind::Refused, format!("{map} {error}")))?;
    let size = after.size();
    if exists {
        map.patch(&after.patch_since(&before)).await?;
    } else {
        map.create(after.into()).await?;
    }
    Ok(size)
}
