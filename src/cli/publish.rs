//! Tells the cluster what was done, within the time that is left.

use std::cell::RefCell;
use std::collections::BTreeSet;

use futures::{StreamExt, stream};

use super::session::Session;
use crate::kube;
use crate::model::{Problem, Reason};
use crate::report::events::{Event, Subject};
use crate::report::{Report, status};
use crate::runtime::clock::Clock;
use crate::runtime::context::TimeoutClass;
use crate::runtime::failure::{FailureKind, Fallible};

const CONCURRENT_EVENTS: usize = 8;

pub(super) struct Published {
    /// The lasting conditions whose Event did not get through.
    pub unsent: BTreeSet<String>,
    pub problems: Vec<Problem>,
}

/// Sends the Events and, given a report, the status ConfigMap.
pub(super) async fn publish(session: &Session, events: &[Event], report: Option<&Report>) -> Published {
    let unsent = RefCell::new(events.iter().filter_map(|event| event.condition.clone()).collect());
    let (on_status, others): (Vec<&Event>, Vec<&Event>) = events.iter().partition(|it| it.subject == Subject::Status);
    // Its Events need its UID, so the ConfigMap comes first.
    let status_and_its_events = async {
        if report.is_none() && on_status.is_empty() {
            return (Ok(()), Ok(()));
        }
        let (uid, written) = write_status(session, report).await;
        (written, send(session, &on_status, uid.as_deref(), &unsent).await)
    };
    let all = async { Ok(futures::join!(status_and_its_events, send(session, &others, None, &unsent))) };
    // Half of what is left, so that slow Events cannot keep the lock from being released.
    let failures = match session.api.gate().bound("publish Events and the status", TimeoutClass::HalfOfRest, all).await
    {
        Ok(((written, sent_on_status), sent)) => [sent_on_status.and(sent).err(), written.err()],
        Err(failure) => [Some(failure), None],
    };
    let problems = failures.into_iter().flatten().map(|it| Problem::cluster(Reason::ActionFailed, it.message));
    Published { unsent: unsent.into_inner(), problems: problems.collect() }
}

/// Gives the ConfigMap's UID even where it cannot be written.
async fn write_status(session: &Session, report: Option<&Report>) -> (Option<String>, Fallible<()>) {
    let (api, settings) = (&session.api, &session.settings);
    let previous = match api.config_map(&settings.namespace.0, &settings.status_config_map_name.0).await {
        Ok(previous) => previous,
        Err(failure) => return (None, Err(failure)),
    };
    let known_uid = previous.as_ref().map(|map| map.metadata.uid.clone());
    let Some(report) = report else { return (known_uid, Ok(())) };
    let text = status::render(report, previous.as_ref().and_then(|map| map.data.get("status")).map(String::as_str));
    match crate::kube::publish::status(api, settings, previous.is_some(), &status::go_time(report.time), &text).await {
        Ok(uid) => (Some(uid), Ok(())),
        Err(failure) => (known_uid, Err(failure)),
    }
}

/// Tries them all, and returns the first failure.
async fn send(
    session: &Session,
    events: &[&Event],
    status_uid: Option<&str>,
    unsent: &RefCell<BTreeSet<String>>,
) -> Fallible<()> {
    let now = session.api.gate().now();
    let send_one = async |event: &&Event| {
        match crate::kube::publish::event(&session.api, event, status_uid, now, &session.settings).await {
            // A namespace that is being deleted takes no Event, and its pods need none.
            Err(failure) if failure.kind != FailureKind::NamespaceTerminating => return Err(failure),
            _ => {}
        }
        if let Some(condition) = &event.condition {
            unsent.borrow_mut().remove(condition);
        }
        Ok(())
    };
    let sending = stream::iter(events).map(|event| send_one(event)).buffer_unordered(CONCURRENT_EVENTS);
    sending.collect::<Vec<_>>().await.into_iter().collect()
}
