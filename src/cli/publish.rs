//! Tells the cluster what was done, within the time that is left.

use futures::{StreamExt, stream};

use super::session::Session;
use crate::clock::Clock;
use crate::cluster;
use crate::gate::Patience;
use crate::model::{Problem, Reason};
use crate::report::events::Event;
use crate::report::{Report, status};

const CONCURRENT_EVENTS: usize = 8;

/// Sends the Events and, given a report, the status ConfigMap. Returns what went wrong.
pub(super) async fn publish(session: &Session, events: &[Event], report: Option<&Report>) -> Vec<Problem> {
    let (api, settings) = (&session.api, &session.settings);
    let now = api.gate().now();
    let sending = stream::iter(events)
        .map(|event| cluster::publish::event(api, event, now, settings))
        .buffered(CONCURRENT_EVENTS)
        .collect::<Vec<_>>();
    let status = async {
        let Some(report) = report else { return Ok(()) };
        cluster::publish::status(api, settings, &status::go_time(report.time), |last| status::render(report, last))
            .await
    };
    // Half of what is left, so that slow Events cannot keep the lock from being released.
    let published = api
        .gate()
        .bound("publish Events and the status", Patience::HalfOfRest, async { Ok(futures::join!(sending, status)) })
        .await;
    let failures = match published {
        Ok((sent, status)) => vec![sent.into_iter().find_map(Result::err), status.err()],
        Err(failure) => vec![Some(failure)],
    };
    failures.into_iter().flatten().map(|failure| Problem::cluster(Reason::ActionFailed, failure.message)).collect()
}
