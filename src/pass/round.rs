//! One round of a pass, from taking the lock to freeing it. A round is complete in itself: it
//! publishes and records what it did, so whoever takes the lock next misses nothing.

use super::act::{self, Acted};
use super::coordinator::holding_lock;
use super::next_round::{NextRound, Reading};
use super::{Finished, Pass, PassNotes, Step, decide, observe, record, wrap_up};
use crate::apply::Applier;
use crate::kube::lease::Turn;
use crate::model::{PassFailure, PassRecord, Problem, Reason, Snapshot, Span};
use crate::offline::saved_plan;
use crate::publish::events::{self, Subject};
use crate::publish::metrics::Totals;
use crate::publish::{history, tally};
use crate::report::{Report, interruption};
use crate::runtime::failure::{Failure, Fallible};

/// The pass up to the end of a round.
pub(super) struct SoFar {
    pub finished: Finished,
    pub next: Option<NextRound>,
}

impl From<Finished> for SoFar {
    fn from(finished: Finished) -> Self {
        Self { finished, next: None }
    }
}

/// How the first round's work under the lock ended.
enum Ending {
    Acted(Box<SoFar>, PassRecord),
    /// The saved plan no longer holds, so nothing was done and there is nothing to record.
    Stale(Box<Report>),
    Failed(Failure),
}

impl Pass<'_> {
    pub(super) async fn first_round(&self) -> SoFar {
        let last_pass = match self.take_turn().await {
            Ok(Turn::Ours { last_pass }) => last_pass,
            Ok(Turn::Theirs(why)) => return self.stood_back(why).into(),
            Err(failure) => return self.failed(failure).into(),
        };
        let work = async {
            let ending = self.reconcile(last_pass).await.unwrap_or_else(Ending::Failed);
            if !matches!(ending, Ending::Acted(..)) {
                // The report is about what ended the pass, not about this.
                wrap_up(self.env).await;
            }
            if let Ending::Failed(failure) = &ending {
                let draft = history::of_failed_pass(self.env.clock.now(), &failure.message);
                self.coordinator.record(vec![draft]).await;
            }
            ending
        };
        match holding_lock(self.coordinator, work).await {
            Ending::Acted(so_far, record) => self.unlock(*so_far, Some(record)).await,
            Ending::Stale(report) => self.unlock(Finished::from(*report).into(), None).await,
            Ending::Failed(failure) => {
                let note = PassFailure::new(self.env.clock.now(), &failure.message);
                let notes = PassNotes { record: None, failure: Some(note) };
                // The report is about what ended the pass, not about this.
                let _ = self.coordinator.unlock(Some(notes)).await;
                self.failed(failure).into()
            }
        }
    }

    /// The pass has done its job by now, so a round that does not get as far as a plan only ends
    /// it.
    pub(super) async fn further_round(&self, earlier: Finished, next: NextRound) -> SoFar {
        let last_pass = match self.take_turn().await {
            Ok(Turn::Ours { last_pass }) => last_pass,
            Ok(Turn::Theirs(_)) => return earlier.into(),
            Err(failure) => return ended_by(earlier, &failure).into(),
        };
        let work = async {
            let mut finished = match self.reconcile_again(last_pass, &earlier.report, next).await {
                Ok(Some((so_far, record))) => return (so_far, Some(record)),
                Ok(None) => earlier,
                Err(failure) => ended_by(earlier, &failure),
            };
            finished.report.errors.extend(wrap_up(self.env).await);
            (finished.into(), None)
        };
        let (so_far, record) = holding_lock(self.coordinator, work).await;
        self.unlock(so_far, record).await
    }

    /// Observes, plans, applies and publishes.
    async fn reconcile(&self, last_pass: Option<PassRecord>) -> Fallible<Ending> {
        (self.on_step)(Step::Reading);
        let reading = Reading::begin(self.env);
        let mut snapshot = observe(self.env, last_pass).await?;
        (self.on_step)(Step::Planning);
        let plan = decide(self.env, &mut snapshot).await?;
        let reading = reading.end(self.env);
        (self.on_step)(Step::Applying);
        let acted = match self.saved {
            None => act::act(self.env, plan, &snapshot).await,
            Some(saved) => match saved.approve(plan, &snapshot) {
                Ok(plan) => {
                    let applier = Applier::new(self.env, &plan, &snapshot);
                    applier.claim_groups().await;
                    let actions = applier.run().await;
                    let results = applier.into_results(actions);
                    Acted { earlier: Vec::new(), last: plan, results }
                }
                Err(moved) => {
                    let report = saved_plan::stale_report(snapshot.now, false, moved);
                    return Ok(Ending::Stale(Box::new(report)));
                }
            },
        };
        let (so_far, record) = self.report_and_publish(acted, snapshot, reading, None).await;
        Ok(Ending::Acted(Box::new(so_far), record))
    }

    /// The same, unless the cluster has not caught up with the round before.
    async fn reconcile_again(
        &self,
        last_pass: Option<PassRecord>,
        earlier: &Report,
        next: NextRound,
    ) -> Fallible<Option<(SoFar, PassRecord)>> {
        (self.on_step)(Step::Reading);
        if !next.await_groups(self.env).await {
            return Ok(None);
        }
        let reading = Reading::begin(self.env);
        let mut snapshot = observe(self.env, last_pass).await?;
        if next.awaits_scheduler(&snapshot) {
            return Ok(None);
        }
        drop(next);
        (self.on_step)(Step::Planning);
        let plan = decide(self.env, &mut snapshot).await?;
        let reading = reading.end(self.env);
        // A slow read must not push the writes to the deadline.
        if self.env.clock.time_to_spare() <= Span::ZERO {
            return Ok(None);
        }
        (self.on_step)(Step::Applying);
        let acted = act::act(self.env, plan, &snapshot).await;
        Ok(Some(self.report_and_publish(acted, snapshot, reading, Some(earlier)).await))
    }

    /// Publishes this round alone, and reports it together with the `earlier` ones.
    async fn report_and_publish(
        &self,
        acted: Acted,
        mut snapshot: Snapshot,
        reading: Reading,
        earlier: Option<&Report>,
    ) -> (SoFar, PassRecord) {
        (self.on_step)(Step::Publishing);
        let settings = self.env.settings;
        let mut record = record::after(&acted, &snapshot, settings);
        let capacity = record::capacity(&snapshot);
        let pending = record::pending_pods(&snapshot);
        // Nobody has approved what a further round would do.
        let next = if self.saved.is_none() {
            let nodes = std::mem::take(&mut snapshot.nodes);
            NextRound::after(&acted, reading, nodes, self.env.clock.now())
        } else {
            None
        };
        let mut report = Report::of_results(snapshot.now, acted.earlier, acted.last, acted.results);
        let drafts = history::of_report(&report, &snapshot.workloads);
        drop(snapshot);
        if self.saved.is_some() {
            saved_plan::fail_if_incomplete(&mut report);
        }
        if let Some(cause) = self.env.clock.context().and_then(|context| context.stopped()) {
            tracing::warn!("{cause}; the next pass continues");
        }
        report.errors.extend(wrap_up(self.env).await);
        record.tally = tally::count_round(record.tally, &report, earlier);

        let repeats = settings.record_duplicated_events && earlier.is_none();
        let mut events = events::due(&report, &pending, &mut record.announced, repeats);
        events.retain(|event| settings.write_status_configmap || event.subject != Subject::Status);
        let status = settings.write_status_configmap.then_some(&report);
        let (published, ()) = futures::join!(
            self.coordinator.publish(&events, status),
            self.coordinator.record(drafts)
        );
        record.announced.retain(|condition, _| !published.unsent.contains(condition));
        report.errors.extend(published.problems);
        if let Some(earlier) = earlier {
            report = report.including(earlier);
        }
        let totals = Some(Totals { capacity, tally: record.tally });
        (SoFar { finished: Finished { report, totals }, next }, record)
    }

    /// Frees the lock. A round that has acted leaves its `record`.
    async fn unlock(&self, mut so_far: SoFar, record: Option<PassRecord>) -> SoFar {
        let report = &mut so_far.finished.report;
        // What else fails a pass lies in the groups, where `status` finds it by itself.
        let failure =
            interruption(&report.actions).map(|why| PassFailure::new(report.time, &why.message()));
        let notes = record.map(|record| PassNotes { record: Some(record), failure });
        if let Err(failure) = self.coordinator.unlock(notes).await {
            let message =
                format!("the lock was not released, and will expire by itself: {failure}");
            report.errors.push(Problem::cluster(Reason::ActionFailed, message));
            so_far.next = None;
        }
        so_far
    }
}

/// Running out of time is how a busy pass ends, and no error.
fn ended_by(mut finished: Finished, failure: &Failure) -> Finished {
    if !failure.is_cut_off() {
        let message = format!("further removals are left to the next pass: {failure}");
        finished.report.errors.push(Problem::cluster(Reason::IncompleteView, message));
    }
    finished
}
