//! The passes of one Job: the scheduled one, and those that `--watch` adds.

use std::cell::RefCell;
use std::time::Duration;

use async_trait::async_trait;

use super::stand_in::StandIn;
use super::timeline::Timeline;
use crate::apply::Environment;
use crate::model::{Span, Timestamp};
use crate::pass::{Pass, Step};
use crate::runtime::clock::Clock;
use crate::watch::{Next, Watcher};

pub(super) struct Job<'a, 's> {
    stand_in: &'a StandIn<'s>,
    env: Environment<'a>,
    started: Timestamp,
    watcher: RefCell<Watcher>,
}

impl<'a, 's> Job<'a, 's> {
    pub fn start(stand_in: &'a StandIn<'s>, env: Environment<'a>) -> Self {
        let watcher = RefCell::new(Watcher::new(env.settings.watch.to_duration()));
        Self { stand_in, env, started: stand_in.now(), watcher }
    }

    pub async fn run_pass(&self, timeline: &mut Timeline) {
        let happenings = std::mem::take(&mut self.stand_in.world.borrow_mut().happenings);
        // Reading takes no time here, so the pods are still as the pass read them.
        let on_step = |step| {
            if step == Step::Planning {
                let (world, mut watcher) =
                    (self.stand_in.world.borrow(), self.watcher.borrow_mut());
                watcher.pass_read(self.elapsed(), &world.objects.pods, self.env.settings);
                watcher.reading_ended(self.elapsed());
            }
        };
        let env = Environment { clock: self, ..self.env };
        let pass = Pass { on_step: &on_step, ..Pass::new(env, self.stand_in) };
        let report = pass.run().await.report;
        self.watcher.borrow_mut().pass_ended(self.elapsed(), &report);
        timeline.record(happenings, report);
    }

    /// Lets time pass until another pass is due. Returns false if none is due before `limit`.
    pub fn await_next_pass(&self, limit: Timestamp) -> bool {
        loop {
            self.show_pods();
            let next = self.watcher.borrow().next(self.elapsed());
            match next {
                Next::Pass => break,
                Next::WaitUntil(time) if self.time_of(time) < limit => {
                    self.stand_in.world.borrow_mut().advance_to(self.time_of(time));
                }
                Next::WaitUntil(_) | Next::Exit => return false,
            }
        }
        self.watcher.borrow_mut().pass_began(self.elapsed());
        let mut world = self.stand_in.world.borrow_mut();
        world.pass_began = world.now;
        true
    }

    fn show_pods(&self) {
        if self.elapsed() >= self.env.settings.watch.to_duration() {
            return;
        }
        let pods = &self.stand_in.world.borrow().objects.pods;
        self.watcher.borrow_mut().pods_listed(self.elapsed(), pods, self.env.settings);
    }

    fn elapsed(&self) -> Duration {
        (self.stand_in.now() - self.started).to_duration()
    }

    /// Rounds up to the whole seconds of the virtual clock.
    fn time_of(&self, elapsed: Duration) -> Timestamp {
        self.started + Span::millis(elapsed.as_millis() as i64)
    }
}

/// The world's clock, with no time to spare once the pass is to finish early.
#[async_trait(?Send)]
impl Clock for Job<'_, '_> {
    fn now(&self) -> Timestamp {
        self.env.clock.now()
    }

    fn time_to_spare(&self) -> Span {
        self.show_pods();
        match self.watcher.borrow().finish_early_at() {
            Some(time) if time <= self.elapsed() => Span::ZERO,
            _ => self.env.clock.time_to_spare(),
        }
    }

    async fn sleep(&self, span: Span) {
        self.env.clock.sleep(span).await;
    }
}
