//! The one place that every real request passes through. It knows the deadline, whether writing is
//! allowed right now, and the API server's time.

use std::cell::{Cell, RefCell};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use tokio::sync::watch;
use tokio::time::Instant;

use super::server_time::ServerTime;
use crate::model::{Span, Timestamp};
use crate::runtime::clock::Clock;
use crate::runtime::failure::{Failure, FailureKind, Fallible};

/// Kept back from `--timeout` for Events, the status and releasing the lock.
pub const WRAP_UP: Duration = Duration::from_secs(3);
/// Before a request is repeated, where the server names no time.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

pub struct PassContext {
    started: Instant,
    timeout: Cell<Duration>,
    /// How long it last took to read the cluster and plan.
    reading_time: Cell<Option<Duration>>,
    stage: watch::Sender<Stage>,
    must_finish_early: watch::Sender<bool>,
    permit: Cell<Option<Permit>>,
    is_shadow: Cell<bool>,
    server_time: RefCell<ServerTime>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Working,
    Terminated,
    WrappingUp { until: Instant, was_terminated: bool },
}

/// The right to write, for as long as the Lease is certainly ours.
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
pub enum TimeoutClass {
    Short,
    Long,
    /// For reads that the pass cannot do without.
    Full,
    HalfOfRest,
}

impl PassContext {
    pub fn new(timeout: Span) -> Self {
        Self {
            started: Instant::now(),
            timeout: Cell::new(timeout.to_duration()),
            reading_time: Cell::new(None),
            stage: watch::Sender::new(Stage::Working),
            must_finish_early: watch::Sender::new(false),
            permit: Cell::new(None),
            is_shadow: Cell::new(false),
            server_time: RefCell::default(),
        }
    }

    pub fn set_timeout(&self, timeout: Span) {
        self.timeout.set(timeout.to_duration());
    }

    pub fn set_permit(&self, permit: Option<Permit>) {
        self.permit.set(permit);
    }

    /// From now on, no lock gives the right to change the cluster or the cloud.
    pub fn become_shadow(&self) {
        self.is_shadow.set(true);
    }

    pub fn is_shadow(&self) -> bool {
        self.is_shadow.get()
    }

    pub fn terminate(&self) {
        let next = match *self.stage.borrow() {
            Stage::Working | Stage::Terminated => Stage::Terminated,
            Stage::WrappingUp { until, .. } => Stage::WrappingUp {
                until: until.min(Instant::now() + self.reserve()),
                was_terminated: true,
            },
        };
        self.stage.send_replace(next);
    }

    /// Asks the pass to start no further round or removal, and to wait for no drain. Unlike
    /// [`Self::terminate`] it cuts no request off: the pass makes its other writes, takes each drain
    /// as far as it can without waiting, and ends with no error. It holds for good, so the next pass
    /// needs a context of its own.
    pub fn finish_early(&self) {
        self.must_finish_early.send_replace(true);
    }

    pub fn must_finish_early(&self) -> bool {
        *self.must_finish_early.borrow()
    }

    /// Returns once [`Self::finish_early`] has been called.
    pub async fn asked_to_finish_early(&self) {
        // The sender lives as long as `self`.
        let _ = self.must_finish_early.subscribe().wait_for(|must| *must).await;
    }

    /// Opens the time that was kept back.
    pub fn wrap_up(&self) {
        let (until, was_terminated) = match *self.stage.borrow() {
            Stage::WrappingUp { .. } => return,
            Stage::Terminated => (Instant::now() + self.reserve(), true),
            Stage::Working => (self.deadline(), false),
        };
        self.stage.send_replace(Stage::WrappingUp { until, was_terminated });
    }

    /// Keeps that time back again, for another round. A pass that was told to stop gets none.
    pub fn resume_work(&self) {
        let next = match *self.stage.borrow() {
            Stage::Working | Stage::Terminated => return,
            Stage::WrappingUp { was_terminated: true, .. } => Stage::Terminated,
            Stage::WrappingUp { was_terminated: false, .. } => Stage::Working,
        };
        self.stage.send_replace(next);
    }

    pub fn note_reading_time(&self, time: Duration) {
        self.reading_time.set(Some(time));
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn note_server_time(&self, time: SystemTime) {
        let time = whole_seconds(time);
        self.server_time.borrow_mut().note(
            time,
            whole_seconds(SystemTime::now()),
            self.started.elapsed(),
        );
    }

    /// Fails unless this pass may change the cluster and the cloud.
    pub fn check_permit(&self, what: &str) -> Fallible<()> {
        if self.is_shadow() {
            let message = format!("did not {what}: this pass runs under --shadow");
            return Err(Failure::new(FailureKind::NotSent, message));
        }
        self.check_lock(what)
    }

    /// Fails unless this pass holds its lock. A dry run never does.
    pub fn check_lock(&self, what: &str) -> Fallible<()> {
        match self.permit.get() {
            Some(permit) if permit.is_valid() => Ok(()),
            _ => Err(Failure::new(
                FailureKind::NotSent,
                format!("did not {what}: this pass no longer holds the lock"),
            )),
        }
    }

    /// Tries again after a failure that `is_passing`: twice, and as often as the server names a
    /// time to wait, until the time of its `class` has run out. Each attempt must bound itself.
    pub async fn with_retries<T>(
        &self,
        class: TimeoutClass,
        is_passing: impl Fn(&Failure) -> bool,
        attempt: impl AsyncFn() -> Fallible<T>,
    ) -> Fallible<T> {
        let give_up_at = Instant::now() + self.share(class);
        let mut own_delays = RETRY_DELAYS.into_iter();
        loop {
            let failure = match attempt().await {
                Err(failure) if is_passing(&failure) && Instant::now() < give_up_at => failure,
                result => return result,
            };
            let delay = match failure.retry_after {
                Some(stated) => Some(stated.to_duration().max(RETRY_DELAYS[0])),
                None => own_delays.next(),
            };
            match delay {
                // The wait must leave time to use the answer.
                Some(delay) if delay < self.time_left() * 3 / 4 => self.pause(delay).await,
                _ => return Err(failure),
            }
        }
    }

    pub async fn read_with_retries<T>(
        &self,
        what: &str,
        class: TimeoutClass,
        is_passing: impl Fn(&Failure) -> bool,
        attempt: impl AsyncFn() -> Fallible<T>,
    ) -> Fallible<T> {
        self.with_retries(class, is_passing, async || self.bound(what, class, attempt()).await)
            .await
    }

    /// Runs one request, cutting it off at the deadline or on a signal.
    pub async fn bound<T>(
        &self,
        what: &str,
        class: TimeoutClass,
        request: impl Future<Output = Fallible<T>>,
    ) -> Fallible<T> {
        let limit = self.time_left().min(self.share(class));
        if limit.is_zero() {
            return Err(Failure::new(
                FailureKind::NotSent,
                format!("did not {what}: {}", self.why_stopped()),
            ));
        }
        let began = Instant::now();
        tokio::select! {
            biased;
            result = request => return result,
            () = self.pause(limit) => {}
        }
        if let Some(cause) = self.stopped() {
            return Err(Failure::cut_off(format!("cannot {what}: {cause}")));
        }
        Err(no_answer(what, began.elapsed().min(limit)))
    }

    /// Runs the request that tells the outside how the pass ended. It gets a moment even if others
    /// used up the time.
    pub async fn bound_last<T>(
        &self,
        what: &str,
        request: impl Future<Output = Fallible<T>>,
    ) -> Fallible<T> {
        self.wrap_up();
        let limit =
            self.time_left().min(self.share(TimeoutClass::Short)).max(Duration::from_secs(1));
        tokio::time::timeout(limit, request).await.unwrap_or_else(|_| Err(no_answer(what, limit)))
    }

    /// Runs `work` on another thread, so that this one can renew the Lease and end the pass on
    /// time.
    pub async fn compute<T: Send + 'static>(
        &self,
        what: &str,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Fallible<T> {
        let on_thread = async {
            match tokio::task::spawn_blocking(work).await {
                Ok(result) => Ok(result),
                Err(error) => std::panic::resume_unwind(error.into_panic()),
            }
        };
        self.bound(what, TimeoutClass::Full, on_thread).await
    }

    /// When `--timeout` ends.
    pub fn deadline(&self) -> Instant {
        self.started + self.timeout.get()
    }

    fn share(&self, class: TimeoutClass) -> Duration {
        match class {
            TimeoutClass::Short => (self.timeout.get() / 5).max(Duration::from_secs(1)),
            TimeoutClass::Long => self.timeout.get() / 2,
            TimeoutClass::Full => self.timeout.get(),
            TimeoutClass::HalfOfRest => self.time_left() / 2,
        }
    }

    /// Why no more work can be done, once that is so.
    pub fn stopped(&self) -> Option<String> {
        self.time_left().is_zero().then(|| self.why_stopped())
    }

    fn why_stopped(&self) -> String {
        match *self.stage.borrow() {
            Stage::Terminated => "the pass was told to stop".into(),
            _ => format!(
                "the pass reached its --timeout of {}",
                Span::millis(self.timeout.get().as_millis() as i64)
            ),
        }
    }

    fn reserve(&self) -> Duration {
        WRAP_UP.min(self.timeout.get() / 5)
    }

    /// Kept for the requests that end a removal. They take longer where reading does.
    fn time_for_last_writes(&self) -> Duration {
        let (least, most) = (self.timeout.get() / 10, self.timeout.get() / 5);
        self.reading_time.get().map_or(most, |time| (time * 4).clamp(least, most))
    }

    fn time_left(&self) -> Duration {
        let deadline = match *self.stage.borrow() {
            Stage::Working => self.deadline() - self.reserve(),
            Stage::Terminated => return Duration::ZERO,
            Stage::WrappingUp { until, .. } => until,
        };
        deadline.saturating_duration_since(Instant::now())
    }

    /// Sleeps. A signal ends the sleep, or while wrapping up leaves half of the rest to what
    /// follows.
    async fn pause(&self, length: Duration) {
        let mut stage = self.stage.subscribe();
        let mut end = Instant::now() + length;
        while tokio::time::timeout_at(end, stage.changed()).await.is_ok() {
            end = end.min(Instant::now() + self.time_left() / 2);
        }
    }
}

#[async_trait(?Send)]
impl Clock for PassContext {
    /// The local clock is used only behind a proxy that strips the `Date` header.
    fn now(&self) -> Timestamp {
        self.server_time
            .borrow()
            .at(self.started.elapsed())
            .unwrap_or_else(|| whole_seconds(SystemTime::now()))
    }

    fn time_to_spare(&self) -> Span {
        Span::millis(self.time_left().saturating_sub(self.time_for_last_writes()).as_millis() as i64)
    }

    async fn sleep(&self, span: Span) {
        self.pause(span.to_duration().min(self.time_left())).await;
    }

    fn context(&self) -> Option<&PassContext> {
        Some(self)
    }
}

fn no_answer(what: &str, waited: Duration) -> Failure {
    let waited = Span::millis(waited.as_millis() as i64);
    let message =
        format!("cannot {what}: no answer within {waited}; check the server, or raise --timeout");
    Failure::new(FailureKind::OutcomeUnknown, message)
}

fn whole_seconds(time: SystemTime) -> Timestamp {
    Timestamp::from_unix(
        time.duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_secs() as i64),
    )
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[tokio::test]
    async fn other_work_goes_on_beside_a_computation() {
        let context = PassContext::new(Span::minutes(10));
        let (renewed, renewal) = mpsc::channel();
        let computing =
            context.compute("plan", move || renewal.recv_timeout(Duration::from_secs(60)));
        let (result, sent) = futures::join!(computing, async { renewed.send(()) });
        assert_eq!((result, sent), (Ok(Ok(())), Ok(())));
    }

    #[test]
    fn a_shadow_may_change_nothing_although_it_holds_its_lock() {
        let context = PassContext::new(Span::minutes(10));
        context.become_shadow();
        context.set_permit(Some(Permit::from_now(Duration::from_secs(600))));
        assert_eq!(context.check_lock("write"), Ok(()));
        assert!(context.check_permit("write").unwrap_err().message.contains("--shadow"));
    }

    #[test]
    fn work_resumes_after_wrapping_up_unless_a_signal_came() {
        let context = PassContext::new(Span::minutes(10));
        context.wrap_up();
        context.resume_work();
        assert_eq!(context.stopped(), None);
        context.wrap_up();
        context.terminate();
        context.resume_work();
        assert_eq!(context.stopped().as_deref(), Some("the pass was told to stop"));
    }

    #[tokio::test]
    async fn a_computation_is_cut_off_by_the_deadline_and_by_a_signal() {
        for (timeout, cause) in
            [(Span::millis(50), "--timeout"), (Span::minutes(10), "told to stop")]
        {
            let context = PassContext::new(timeout);
            let (_until_the_end, endless) = mpsc::channel::<()>();
            let signal = async {
                if cause == "told to stop" {
                    context.terminate();
                }
            };
            let (result, ()) =
                futures::join!(context.compute("plan", move || endless.recv()), signal);
            let failure = result.unwrap_err();
            assert!(failure.is_cut_off() && failure.message.contains(cause), "{failure}");
        }
    }
}
