//! A watch on the pods that have no node.

use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::api::{Api, Path, garbled};
use super::wire::{self, Shapes};
use crate::model::Pod;
use crate::runtime::failure::{Failure, FailureKind, Fallible};

/// The server ends each watch after this long. One that lasts longer has died without a word.
const LIFETIME: Duration = Duration::from_secs(60);
const MARGIN: Duration = Duration::from_secs(5);
const WHAT: &str = "watch pods";

pub enum PodEvent {
    /// The server has accepted the watch.
    Opened,
    Changed(Pod),
    /// The pod has a node now, has finished or is gone.
    Left {
        uid: String,
    },
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: EventType,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
    reason: String,
    message: String,
}

/// Reports every pod that has no node and then each change, until the server ends the watch.
///
/// Each watch begins with the present state, from the server's cache. So the next one misses
/// nothing that still matters, and there is no resourceVersion that could expire in between.
pub async fn watch_unscheduled(api: &Api, on_event: impl Fn(PodEvent)) -> Fallible<()> {
    let path = Path::new("v1", "pods")
        .query("watch", "true")
        .query("fieldSelector", "spec.nodeName=")
        .query("resourceVersion", "0")
        .query("timeoutSeconds", LIFETIME.as_secs().to_string());
    let watching = async {
        let mut lines = api.watch(&path).await?;
        on_event(PodEvent::Opened);
        while let Some(line) = lines.next().await? {
            if let Some(event) = decode(&line)? {
                on_event(event);
            }
        }
        Ok(())
    };
    tokio::time::timeout(LIFETIME + MARGIN, watching).await.unwrap_or_else(|_| {
        let message = format!("cannot {WHAT}: the API server has gone silent");
        Err(Failure::new(FailureKind::OutcomeUnknown, message))
    })
}

fn decode(line: &[u8]) -> Fallible<Option<PodEvent>> {
    let unreadable = |error: serde_json::Error| garbled(WHAT, &error.to_string());
    let WatchEvent { r#type, object } = serde_json::from_slice(line).map_err(unreadable)?;
    let pod = || serde_json::from_str::<wire::Pod>(object.get()).map_err(unreadable);
    match r#type {
        EventType::Added | EventType::Modified => {
            let pod = pod()?;
            let left = PodEvent::Left { uid: pod.uid().to_owned() };
            Ok(Some(pod.into_model(&Shapes::default()).map_or(left, PodEvent::Changed)))
        }
        EventType::Deleted => Ok(Some(PodEvent::Left { uid: pod()?.uid().to_owned() })),
        EventType::Bookmark => Ok(None),
        EventType::Error => {
            let Status { code, reason, message } =
                serde_json::from_str(object.get()).map_err(unreadable)?;
            Err(Failure::from_status(code, &reason, format!("cannot {WHAT}: {message}")))
        }
    }
}
