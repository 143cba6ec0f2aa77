//! The one place that every real request passes through. It knows the deadline, whether writing is
//! allowed right now, and the API server's time.

use std::cell::Cell;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::clock::Clock;
use crate::failure::{Failure, FailureKind, Fallible};
use crate::model::{Span, Timestamp};

/// Kept back from `--timeout` for Events, the status and releasing the lock.
const WRAP_UP: Duration = Duration::from_secs(3);

pub struct Gate {
    started: Instant,
    timeout: Cell<Duration>,
    stage: watch::Sender<Stage>,
    permit: Cell<Option<Permit>>,
    /// A server time, and when it was current.
    anchor: Cell<Option<(Timestamp, Instant)>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Working,
    Terminated,
    WrappingUp { until: Instant },
}

/// Leave to write, for as long as the Lease is certainly ours.
#[derive(Clone, Copy)]
pub struct Permit {
    // Both clocks are asked: the monotonic one stands still while a laptop sleeps.
    monotonic: Instant,
    wall: SystemTime,
    length: Duration,
}

impl Permit {
    pub fn from_now(length: Duration) -> Self {
        Self { monotonic: Instant::now(), wall: SystemTime::now(), length }
    }

    pub fn is_valid(&self) -> bool {
        self.monotonic.elapsed().max(self.wall.elapsed().unwrap_or_default()) < self.length
    }
}

/// How much of the pass one request may use, so that one that hangs leaves time for the others.
#[derive(Debug, Clone, Copy)]
pub enum Patience {
    Short,
    Long,
    /// For reads that the pass cannot do without.
    Full,
    HalfOfRest,
}

impl Gate {
    pub fn new(timeout: Span) -> Self {
        Self {
            started: Instant::now(),
            timeout: Cell::new(timeout.to_duration()),
            stage: watch::Sender::new(Stage::Working),
            permit: Cell::new(None),
            anchor: Cell::new(None),
        }
    }

    pub fn set_timeout(&self, timeout: Span) {
        self.timeout.set(timeout.to_duration());
    }

    pub fn set_permit(&self, permit: Option<Permit>) {
        self.permit.set(permit);
    }

    pub fn terminate(&self) {
        self.stage.send_if_modified(|stage| {
            let is_working = *stage == Stage::Working;
            if is_working {
                *stage = Stage::Terminated;
            }
            is_working
        });
    }

    /// Opens the time that was kept back.
    pub fn wrap_up(&self) {
        let until = match *self.stage.borrow() {
            Stage::WrappingUp { .. } => return,
            Stage::Terminated => Instant::now() + self.reserve(),
            Stage::Working => self.started + self.timeout.get(),
        };
        self.stage.send_replace(Stage::WrappingUp { until });
    }

    pub fn note_server_time(&self, time: SystemTime) {
        let time = whole_seconds(time);
        if self.anchor.get().is_none() || time > self.now() {
            self.anchor.set(Some((time, Instant::now())));
        }
    }

    /// Fails unless this pass holds the lock. A dry run never does.
    pub fn check_permit(&self, what: &str) -> Fallible<()> {
        match self.permit.get() {
            Some(permit) if permit.is_valid() => Ok(()),
            _ => Err(Failure::new(FailureKind::Halted, format!("did not {what}: this pass no longer holds the lock"))),
        }
    }

    /// Tries again after a failure that `is_passing`, all within one bound.
    pub async fn read_with_retries<T>(
        &self,
        what: &str,
        patience: Patience,
        is_passing: impl Fn(&Failure) -> bool,
        attempt: impl AsyncFn() -> Fallible<T>,
    ) -> Fallible<T> {
        let with_retries = async {
            for delay in [Span::millis(250), Span::millis(1000)] {
                match attempt().await {
                    Err(failure) if is_passing(&failure) => self.sleep(delay).await,
                    result => return result,
                }
            }
            attempt().await
        };
        self.bound(what, patience, with_retries).await
    }

    /// Runs one request, cutting it off at the deadline or on a signal.
    pub async fn bound<T>(
        &self,
        what: &str,
        patience: Patience,
        request: impl Future<Output = Fallible<T>>,
    ) -> Fallible<T> {
        let share = match patience {
            Patience::Short => (self.timeout.get() / 5).max(Duration::from_secs(1)),
            Patience::Long => self.timeout.get() / 2,
            Patience::Full => self.timeout.get(),
            Patience::HalfOfRest => self.time_left() / 2,
        };
        let limit = self.time_left().min(share);
        if limit.is_zero() {
            return Err(Failure::new(FailureKind::Halted, format!("did not {what}: {}", self.why_stopped())));
        }
        let cause = tokio::select! {
            biased;
            result = request => return result,
            () = self.pause(limit) => match self.time_left().is_zero() {
                true => self.why_stopped(),
                false => format!("no answer within {}; check the server, or raise --timeout", Span::millis(limit.as_millis() as i64)),
            },
        };
        Err(Failure::new(FailureKind::Doubtful, format!("cannot {what}: {cause}")))
    }

    /// Why no more work can be done, once that is so.
    pub fn stopped(&self) -> Option<String> {
        self.time_left().is_zero().then(|| self.why_stopped())
    }

    fn why_stopped(&self) -> String {
        match *self.stage.borrow() {
            Stage::Terminated => "the pass was told to stop".into(),
            _ => format!("the pass reached its --timeout of {}", Span::millis(self.timeout.get().as_millis() as i64)),
        }
    }

    fn reserve(&self) -> Duration {
        WRAP_UP.min(self.timeout.get() / 5)
    }

    fn time_left(&self) -> Duration {
        let deadline = match *self.stage.borrow() {
            Stage::Working => self.started + self.timeout.get() - self.reserve(),
            Stage::Terminated => return Duration::ZERO,
            Stage::WrappingUp { until } => until,
        };
        deadline.saturating_duration_since(Instant::now())
    }

    async fn pause(&self, length: Duration) {
        let mut stage = self.stage.subscribe();
        // Either way the pause is over.
        let _ = tokio::time::timeout(length, stage.wait_for(|stage| *stage == Stage::Terminated)).await;
    }
}

#[async_trait(?Send)]
impl Clock for Gate {
    /// The local clock is used only behind a proxy that strips the `Date` header.
    fn now(&self) -> Timestamp {
        match self.anchor.get() {
            Some((time, at)) => time + Span::seconds(at.elapsed().as_secs() as i64),
            None => whole_seconds(SystemTime::now()),
        }
    }

    fn time_to_spare(&self) -> Span {
        Span::millis(self.time_left().saturating_sub(self.timeout.get() / 5).as_millis() as i64)
    }

    async fn sleep(&self, span: Span) {
        self.pause(span.to_duration().min(self.time_left())).await;
    }
}

fn whole_seconds(time: SystemTime) -> Timestamp {
    Timestamp::from_unix(time.duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_secs() as i64))
}
