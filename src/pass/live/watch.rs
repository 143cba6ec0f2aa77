//! `--watch` on a real cluster: tells the [`Watcher`] about pods and passes, and waits as it says.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::{Error, Frontend, Request};
use crate::kube::api::Api;
use crate::kube::pod_watch::{PodEvent, watch_unscheduled};
use crate::model::Pod;
use crate::pass::Step;
use crate::provider::Provider;
use crate::report::Report;
use crate::report::style::inert;
use crate::runtime::context::PassContext;
use crate::runtime::failure::{Failure, FailureKind, Fallible};
use crate::settings::Settings;
use crate::watch::{Backoff, Next, Watcher};

const FIRST_RECONNECT: Duration = Duration::from_millis(250);
/// A watch that ends sooner counts as a failure, so that the pending pods are not downloaded over
/// and over.
const SHORTEST_HEALTHY_WATCH: Duration = Duration::from_secs(10);

pub struct Watch<'a> {
    request: Request<'a>,
    started: Instant,
    /// A channel, so that each change wakes whoever waits for the next step.
    watcher: watch::Sender<Watcher>,
    /// Those of the latest pass.
    settings: RefCell<Settings>,
    /// The first pass has read the pods, or has ended. A watch would only have slowed its download.
    may_connect: watch::Sender<bool>,
    has_opened: Cell<bool>,
    last_failure: RefCell<Option<Failure>>,
}

impl<'a> Watch<'a> {
    /// Starts the clock of `--watch`.
    pub fn start(request: Request<'a>, local: &Settings) -> Self {
        Self {
            request,
            started: Instant::now(),
            watcher: watch::Sender::new(Watcher::new(local.watch.to_duration())),
            settings: RefCell::new(local.clone()),
            may_connect: watch::Sender::new(false),
            has_opened: Cell::new(false),
            last_failure: RefCell::default(),
        }
    }

    /// Runs a whole pass on a connection of its own, as [`super::run`] does.
    pub async fn run_pass(&self, context: &Rc<PassContext>) -> Result<(Report, Settings), Error> {
        let interrupt = async {
            self.await_early_finish().await;
            context.finish_early();
            std::future::pending().await
        };
        let (report, settings) = tokio::select! {
            result = super::run(Request { frontend: self, ..self.request }, context, None) => result?,
            never = interrupt => never,
        };
        self.tell(|watcher, now| watcher.pass_ended(now, &report));
        self.may_connect.send_replace(true);
        Ok((report, settings))
    }

    /// Waits until another pass is due, and returns false if the watch is over first.
    pub async fn await_next_pass(&self) -> bool {
        let mut changes = self.watcher.subscribe();
        while !self.is_forbidden() {
            let now = self.started.elapsed();
            let next = changes.borrow_and_update().next(now);
            match next {
                Next::Pass => {
                    self.tell(Watcher::pass_began);
                    return true;
                }
                Next::WaitUntil(time) => _ = timeout(time - now, changes.changed()).await,
                Next::Exit => break,
            }
        }
        false
    }

    /// Keeps a watch open for as long as it is polled.
    pub async fn follow_pods(&self) -> std::convert::Infallible {
        // The sender lives as long as `self`.
        let _ = self.may_connect.subscribe().wait_for(|may_connect| *may_connect).await;
        let mut backoff = Backoff::new(FIRST_RECONNECT);
        loop {
            let began = Instant::now();
            if let Err(failure) = self.watch_once().await {
                self.note_failure(failure);
            }
            if began.elapsed() >= SHORTEST_HEALTHY_WATCH {
                backoff.reset();
            }
            sleep(backoff.next_delay()).await;
        }
    }

    /// Says why the pods could not be watched, if no attempt has succeeded.
    pub fn failure(&self) -> Option<Failure> {
        self.last_failure.borrow().clone().filter(|_| !self.has_opened.get())
    }

    /// A server that is starting may refuse for a moment too, so only a first refusal is final.
    fn is_forbidden(&self) -> bool {
        self.failure().is_some_and(|failure| failure.is_forbidden())
    }

    async fn watch_once(&self) -> Fallible<()> {
        let context = Rc::new(PassContext::new(self.settings.borrow().timeout));
        let api = self
            .request
            .connect(&context)
            .await
            .map_err(|error| Failure::new(FailureKind::NotSent, error.to_string()))?;
        watch_unscheduled(&api, |event| match event {
            PodEvent::Opened => {
                self.has_opened.set(true);
                self.last_failure.take();
                tracing::info!("watching the pods that have no node");
            }
            PodEvent::Changed(pod) => {
                self.tell(|watcher, now| watcher.pod_changed(now, &pod, &self.settings.borrow()));
            }
            PodEvent::Left { uid } => self.tell(|watcher, _| watcher.pod_left(&uid)),
        })
        .await
    }

    fn note_failure(&self, failure: Failure) {
        let message = inert(&failure.message).into_owned();
        let is_repeated = self.last_failure.replace(Some(failure)).is_some();
        if self.is_forbidden() {
            // Wakes `await_next_pass`.
            self.tell(|_, _| {});
        } else if !is_repeated {
            tracing::warn!("{message}; trying again");
        }
    }

    async fn await_early_finish(&self) {
        let mut changes = self.watcher.subscribe();
        loop {
            let finish_early_at =
                changes.borrow_and_update().finish_early_at().unwrap_or(Duration::MAX);
            let wait = finish_early_at.saturating_sub(self.started.elapsed());
            if wait.is_zero() {
                return;
            }
            let _ = timeout(wait, changes.changed()).await;
        }
    }

    fn tell(&self, event: impl FnOnce(&mut Watcher, Duration)) {
        self.watcher.send_modify(|watcher| event(watcher, self.started.elapsed()));
    }
}

/// Listens to a pass on its way to the real frontend.
#[async_trait(?Send)]
impl Frontend for Watch<'_> {
    fn deadline_set(&self, context: &PassContext) {
        self.request.frontend.deadline_set(context);
    }

    fn settings_completed(&self, settings: &Settings) {
        self.settings.replace(settings.clone());
        self.request.frontend.settings_completed(settings);
    }

    fn step_began(&self, step: Step) {
        if step == Step::Planning {
            self.tell(Watcher::reading_ended);
        }
        self.request.frontend.step_began(step);
    }

    fn pods_read(&self, pods: &[Pod]) {
        self.tell(|watcher, now| watcher.pass_read(now, pods, &self.settings.borrow()));
        self.may_connect.send_replace(true);
    }

    async fn provider(
        &self,
        settings: &Settings,
        workload: &Api,
    ) -> Result<Box<dyn Provider>, Error> {
        self.request.frontend.provider(settings, workload).await
    }
}
