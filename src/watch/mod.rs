//! Decides when `--watch` runs another pass.
//!
//! [`Watcher`] is a state machine with no I/O and no clock. The command line, `simulate` and the
//! seeded histories tell it about pods and passes, and ask it what comes next. Every time is
//! counted from the start of the watch. Nothing here reaches a plan, so a mistake can only make a
//! pass come early or late.

mod pace;
mod pods;

use std::time::Duration;

use crate::model::{Cause, PendingPodCause, Pod};
use crate::report::{ActionKind, Outcome, PassStatus, Report};
use crate::settings::Settings;
pub use pace::Backoff;
use pace::{Burst, ReadBudget};
use pods::PendingPods;

const FIRST_RETRY: Duration = Duration::from_secs(1);

pub struct Watcher {
    end: Duration,
    pods: PendingPods,
    /// When the pods that no pass has read turned unschedulable.
    burst: Burst,
    /// When pods that a pass has read need another one.
    revisit_at: Option<Duration>,
    budget: ReadBudget,
    backoff: Backoff,
    /// After a pass that did not do its job, none starts before then.
    retry_at: Duration,
    /// The one that is running, or else the last one.
    pass: PassProgress,
}

struct PassProgress {
    /// The pass that would also have run without `--watch`.
    is_first: bool,
    began: Duration,
    has_read_pods: bool,
    reading_ended: Option<Duration>,
}

/// What to do while no pass is running.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Pass,
    /// Ask again then, or as soon as a pod changes.
    WaitUntil(Duration),
    Exit,
}

impl Watcher {
    /// Starts a watch of this length, whose first pass has just begun.
    pub fn new(length: Duration) -> Self {
        Self {
            end: length,
            pods: PendingPods::default(),
            burst: Burst::default(),
            revisit_at: None,
            budget: ReadBudget::default(),
            backoff: Backoff::new(FIRST_RETRY),
            retry_at: Duration::ZERO,
            pass: PassProgress {
                is_first: true,
                began: Duration::ZERO,
                has_read_pods: false,
                reading_ended: None,
            },
        }
    }

    pub fn pod_changed(&mut self, now: Duration, pod: &Pod, settings: &Settings) {
        let is_first_of_burst = !self.pods.has_unread();
        if self.pods.update(now, pod, settings) {
            self.burst = if is_first_of_burst { Burst::at(now) } else { self.burst.extended(now) };
        }
    }

    /// The pod has a node now, or is gone.
    pub fn pod_left(&mut self, uid: &str) {
        self.pods.remove(uid);
    }

    /// Takes all pods at once, in place of their changes.
    pub fn pods_listed(&mut self, now: Duration, pods: &[Pod], settings: &Settings) {
        self.pods.remove_all_but(pods);
        for pod in pods {
            self.pod_changed(now, pod, settings);
        }
    }

    /// A pass after the first one has begun.
    pub fn pass_began(&mut self, now: Duration) {
        self.pass =
            PassProgress { is_first: false, began: now, has_read_pods: false, reading_ended: None };
    }

    /// The running pass has read these pods. Only its first list counts: a later one belongs to
    /// work that the pass may drop without a word.
    pub fn pass_read(&mut self, now: Duration, pods: &[Pod], settings: &Settings) {
        if std::mem::replace(&mut self.pass.has_read_pods, true) {
            return;
        }
        self.pods.mark_read(pods, settings);
        self.burst = Burst::at(now);
        self.revisit_at = None;
    }

    /// The running pass has all that it plans on.
    pub fn reading_ended(&mut self, now: Duration) {
        if self.pass.reading_ended.is_some() {
            return;
        }
        self.pass.reading_ended = Some(now);
        if !self.pass.is_first {
            self.budget.charge(self.pass.began, now);
        }
    }

    pub fn pass_ended(&mut self, now: Duration, report: &Report) {
        self.reading_ended(now);
        if has_done_its_job(report) {
            self.backoff.reset();
            self.pods.learn_refusals(now, &report.pending_pods);
            let planned_at = self.pass.reading_ended.unwrap_or(now);
            self.revisit_at = wait_for_young_pods(report).map(|wait| planned_at + wait);
            return;
        }
        self.retry_at = now + self.backoff.next_delay();
        if self.pass.has_read_pods && self.pods.has_read_any() {
            self.revisit_at = Some(now);
        }
    }

    pub fn next(&self, now: Duration) -> Next {
        match self.due() {
            _ if now >= self.end => Next::Exit,
            Some(due) if due <= now => Next::Pass,
            due => Next::WaitUntil(due.map_or(self.end, |due| due.min(self.end))),
        }
    }

    /// When the running pass should leave further removals to the next one: once new pods wait
    /// only for it to end, or the watch is over. The first pass has its whole `--timeout` however
    /// short the watch is.
    pub fn finish_early_at(&self) -> Option<Duration> {
        let for_pods =
            self.due().filter(|due| self.pass.reading_ended.is_some() && *due < self.end);
        for_pods.or((!self.pass.is_first).then_some(self.end))
    }

    /// When the next pass is to start, if one is needed.
    fn due(&self) -> Option<Duration> {
        let gathered = self.pods.has_unread().then(|| self.burst.gathered_at());
        let wanted = gathered.into_iter().chain(self.revisit_at).min()?;
        Some(wanted.max(self.retry_at).max(self.budget.next_read_at()))
    }
}

/// It ran, and each scale-up went through. A dry run's have no result.
fn has_done_its_job(report: &Report) -> bool {
    let mut scale_ups = report.actions.iter().filter(|action| action.kind == ActionKind::ScaleUp);
    report.status == PassStatus::Ran
        && scale_ups.all(|action| matches!(action.result, None | Some(Outcome::Done)))
}

/// How long after the plan some pods are old enough to trigger a scale-up.
fn wait_for_young_pods(report: &Report) -> Option<Duration> {
    let waits = report.pending_pods.iter().filter_map(|finding| match finding.why.cause() {
        Cause::PendingPod(PendingPodCause::TooYoung { until }) => Some(*until - report.time),
        _ => None,
    });
    waits.min().map(|wait| wait.to_duration())
}
