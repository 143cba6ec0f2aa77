//! How a pass takes turns with others, and where it leaves its record and its Events.

use std::convert::Infallible;

use async_trait::async_trait;

use crate::apply::Environment;
use crate::kube::installation::UpstreamAutoscaler;
use crate::kube::lease::Turn;
use crate::model::{PassFailure, PassRecord, Span, Why};
use crate::publish::cluster::Published;
use crate::publish::events::Event;
use crate::publish::history::Draft;
use crate::report::Report;
use crate::runtime::failure::Fallible;

/// Well within the pause that a pass leaves between its rounds.
const LOCK_POLL_INTERVAL: Span = Span::millis(250);

/// The lock, the record and the Events of a cluster, real or simulated.
#[async_trait(?Send)]
pub trait Coordinator {
    /// Finds a Cluster Autoscaler that is running in the cluster.
    async fn upstream_autoscaler(&self) -> Fallible<Option<UpstreamAutoscaler>>;

    /// Takes the lock and reads the record of the last pass, unless another pass has the lock.
    async fn try_lock(&self) -> Fallible<Turn>;

    /// Renews the lock for as long as it is polled. A virtual lock needs no renewal.
    async fn keep_lock(&self) -> Infallible {
        std::future::pending().await
    }

    /// Sends the Events and, given a report, writes the status.
    async fn publish(&self, events: &[Event], status: Option<&Report>) -> Published;

    /// Adds to the history, where one is kept. Nothing depends on whether that works.
    async fn record(&self, _drafts: Vec<Draft>) {}

    /// Frees the lock, and stores the notes in the same write. Without notes, the earlier ones
    /// stay.
    async fn unlock(&self, notes: Option<PassNotes>) -> Fallible<()>;
}

/// What a pass leaves for the next one.
pub struct PassNotes {
    /// A pass that made no plan has none, and the earlier record stays.
    pub record: Option<PassRecord>,
    /// Why the pass could not run to its end. None erases an earlier failure.
    pub failure: Option<PassFailure>,
}

/// Waits for the lock, for commands that no later pass makes up for. Gives up while there is still
/// time for the work.
pub(super) async fn wait_for_lock(
    coordinator: &dyn Coordinator,
    env: Environment<'_>,
) -> Fallible<Turn> {
    loop {
        let turn = coordinator.try_lock().await?;
        let Turn::Theirs(why) = turn else { return Ok(turn) };
        if env.clock.time_to_spare().doubled().doubled() <= env.settings.timeout {
            let message = format!("{}; try again, or raise --timeout", why.message());
            return Ok(Turn::Theirs(Why::new(why.reason, message)));
        }
        env.clock.sleep(LOCK_POLL_INTERVAL).await;
    }
}

/// Runs `work` while renewing the lock.
pub(super) async fn holding_lock<T>(
    coordinator: &dyn Coordinator,
    work: impl Future<Output = T>,
) -> T {
    tokio::select! {
        result = work => result,
        never = coordinator.keep_lock() => match never {},
    }
}
