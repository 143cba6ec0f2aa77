//! One pass: stand back for Cluster Autoscaler, lock, observe, plan, apply, publish, record and
//! unlock.
//!
//! The command line, `simulate` and the seeded histories all run [`Pass`]. [`live`] runs it on a
//! real cluster, [`view`] stops after the plan, and [`repair`] is the part of `unstick` that
//! writes.

mod act;
mod coordinator;
pub mod live;
mod observe;
mod record;
pub mod repair;
pub mod view;

pub use coordinator::{Coordinator, PassNotes};
pub use observe::{decide, observe};

use crate::apply::{self, Environment};
use crate::kube::installation::UpstreamAutoscaler;
use crate::kube::lease::Turn;
use crate::model::{PassFailure, PassRecord, Problem, Reason, Snapshot, Timestamp, Why};
use crate::offline::saved_plan::{self, SavedPlan};
use crate::publish::events::{self, Subject};
use crate::publish::metrics::Totals;
use crate::publish::tally;
use crate::report::{PassStatus, Report, interruption};
use crate::runtime::failure::{Failure, Fallible};
use act::Acted;
use coordinator::{holding_lock, wait_for_lock};

/// A pass that acts. For a dry run, see [`view`].
pub struct Pass<'a> {
    pub env: Environment<'a>,
    pub coordinator: &'a dyn Coordinator,
    /// With a saved plan, only what it approves is done.
    pub saved: Option<&'a SavedPlan>,
    pub on_step: &'a dyn Fn(Step),
}

/// What a command is busy with.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    Connecting,
    WaitingForLock,
    Reading,
    Planning,
    Applying,
    Repairing,
    Publishing,
}

pub struct Finished {
    pub report: Report,
    /// Present if the pass got as far as acting.
    pub totals: Option<Totals>,
}

impl Finished {
    fn failed(time: Timestamp, dry_run: bool, why: Why) -> Self {
        Report::without_plan(time, dry_run, PassStatus::Failed, why).into()
    }
}

impl From<Report> for Finished {
    fn from(report: Report) -> Self {
        Self { report, totals: None }
    }
}

/// How the work under the lock ended.
enum Ending {
    Acted(Box<Finished>, PassRecord),
    /// The saved plan no longer holds, so nothing was done and there is nothing to record.
    Stale(Box<Report>),
    Failed(Failure),
}

impl<'a> Pass<'a> {
    /// Makes an ordinary pass that nobody watches.
    pub fn new(env: Environment<'a>, coordinator: &'a dyn Coordinator) -> Self {
        Self { env, coordinator, saved: None, on_step: &|_| {} }
    }

    /// Runs the whole pass. A failure is in the report.
    pub async fn run(&self) -> Finished {
        let last_pass = match self.take_turn().await {
            Ok(Turn::Ours { last_pass }) => last_pass,
            Ok(Turn::Theirs(why)) => return self.stood_back(why),
            Err(failure) => return self.failed(failure),
        };
        let ending = holding_lock(self.coordinator, self.run_locked(last_pass)).await;
        let unlocked = self.coordinator.unlock(self.notes(&ending)).await;
        let mut finished = match ending {
            Ending::Acted(finished, _) => *finished,
            Ending::Stale(report) => Finished::from(*report),
            Ending::Failed(failure) => return self.failed(failure),
        };
        if let Err(failure) = unlocked {
            let message =
                format!("the lock was not released, and will expire by itself: {failure}");
            finished.report.errors.push(Problem::cluster(Reason::ActionFailed, message));
        }
        finished
    }

    /// Takes the lock, unless Cluster Autoscaler or another pass is running.
    async fn take_turn(&self) -> Fallible<Turn> {
        if !self.env.settings.ignore_cluster_autoscaler
            && let Some(UpstreamAutoscaler { holder, lease }) =
                self.coordinator.upstream_autoscaler().await?
        {
            let message = format!(
                "Cluster Autoscaler ({holder}) holds the Lease {lease}, so nothing is changed; stop it, or pass --ignore-cluster-autoscaler"
            );
            return Ok(Turn::Theirs(Why::new(Reason::ClusterAutoscalerRunning, message)));
        }
        if self.saved.is_none() {
            return self.coordinator.try_lock().await;
        }
        (self.on_step)(Step::WaitingForLock);
        wait_for_lock(self.coordinator, self.env).await
    }

    async fn run_locked(&self, last_pass: Option<PassRecord>) -> Ending {
        let ending = self.reconcile(last_pass).await.unwrap_or_else(Ending::Failed);
        if !matches!(ending, Ending::Acted(..)) {
            // The report is about what ended the pass, not about this.
            wrap_up(self.env).await;
        }
        ending
    }

    /// Observes, plans, applies and publishes.
    async fn reconcile(&self, last_pass: Option<PassRecord>) -> Fallible<Ending> {
        (self.on_step)(Step::Reading);
        let mut snapshot = observe(self.env, last_pass).await?;
        (self.on_step)(Step::Planning);
        let plan = decide(self.env, &mut snapshot).await?;
        (self.on_step)(Step::Applying);
        let acted = match self.saved {
            None => act::act(self.env, plan, &snapshot).await,
            Some(saved) => match saved.approve(plan, &snapshot) {
                Ok(plan) => {
                    let results = apply::carry_out(self.env, &plan, &snapshot).await;
                    Acted { earlier: Vec::new(), last: plan, results }
                }
                Err(moved) => {
                    return Ok(Ending::Stale(Box::new(saved_plan::stale_report(
                        snapshot.now,
                        false,
                        moved,
                    ))));
                }
            },
        };
        (self.on_step)(Step::Publishing);
        Ok(self.report_and_publish(acted, snapshot).await)
    }

    async fn report_and_publish(&self, acted: Acted, snapshot: Snapshot) -> Ending {
        let settings = self.env.settings;
        let mut record = record::after(&acted, &snapshot, settings);
        let capacity = record::capacity(&snapshot);
        let pending = record::pending_pods(&snapshot);
        let mut report = Report::of_results(snapshot.now, acted.earlier, acted.last, acted.results);
        drop(snapshot);
        if self.saved.is_some() {
            saved_plan::fail_if_incomplete(&mut report);
        }
        if let Some(cause) = self.env.clock.context().and_then(|context| context.stopped()) {
            tracing::warn!("{cause}; the next pass continues");
        }
        report.errors.extend(wrap_up(self.env).await);
        record.tally = tally::count(record.tally, &report);

        let mut events = events::due(
            &report,
            &pending,
            &mut record.announced,
            settings.record_duplicated_events,
        );
        events.retain(|event| settings.write_status_configmap || event.subject != Subject::Status);
        let published = self
            .coordinator
            .publish(&events, settings.write_status_configmap.then_some(&report))
            .await;
        record.announced.retain(|condition, _| !published.unsent.contains(condition));
        report.errors.extend(published.problems);
        let totals = Some(Totals { capacity, tally: record.tally });
        Ending::Acted(Box::new(Finished { report, totals }), record)
    }

    /// Says what to store for the next pass.
    fn notes(&self, ending: &Ending) -> Option<PassNotes> {
        match ending {
            Ending::Acted(finished, record) => {
                let report = &finished.report;
                // What else fails a pass lies in the groups, where `status` finds it by itself.
                let failure = interruption(&report.actions)
                    .map(|why| PassFailure::new(report.time, &why.message()));
                Some(PassNotes { record: Some(record.clone()), failure })
            }
            Ending::Stale(_) => None,
            Ending::Failed(failure) => Some(PassNotes {
                record: None,
                failure: Some(PassFailure::new(self.env.clock.now(), &failure.message)),
            }),
        }
    }

    fn stood_back(&self, why: Why) -> Finished {
        // No later pass makes up for a saved plan that was not carried out.
        let status = if self.saved.is_some() { PassStatus::Failed } else { PassStatus::StoodBack };
        Report::without_plan(self.env.clock.now(), false, status, why).into()
    }

    fn failed(&self, failure: Failure) -> Finished {
        Finished::failed(self.env.clock.now(), false, Why::new(Reason::PassFailed, failure.message))
    }
}

/// Opens the time that was kept back for the last writes, and lets the provider store what it has
/// learnt.
async fn wrap_up(env: Environment<'_>) -> Vec<Problem> {
    if let Some(context) = env.clock.context() {
        context.wrap_up();
    }
    env.provider.finish().await
}
