//! One pass: stand back for Cluster Autoscaler, lock, observe, plan, apply, publish, record and
//! unlock. That is one round. While nodes wait for other removals and time remains, more follow.
//!
//! The command line, `simulate` and the seeded histories all run [`Pass`]. [`live`] runs it on a
//! real cluster, [`view`] stops after the plan, and [`repair`] is the part of `unstick` that
//! writes. [`shadow`] runs in place of a pass, and [`clean_up`] takes our marks away.

mod act;
pub mod clean_up;
mod coordinator;
pub mod levers;
pub mod live;
mod next_round;
mod observe;
mod record;
pub mod repair;
mod round;
pub mod shadow;
pub mod validate;
pub mod view;

pub use coordinator::{Coordinator, PassNotes};
pub use observe::{decide, observe};

use crate::apply::Environment;
use crate::kube::installation::UpstreamAutoscaler;
use crate::kube::lease::Turn;
use crate::model::{Problem, Reason, Timestamp, Why};
use crate::offline::saved_plan::SavedPlan;
use crate::publish::metrics::Totals;
use crate::report::{PassStatus, Report};
use crate::runtime::failure::{Failure, Fallible};
use coordinator::wait_for_lock;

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

impl<'a> Pass<'a> {
    /// Makes an ordinary pass that nobody watches.
    pub fn new(env: Environment<'a>, coordinator: &'a dyn Coordinator) -> Self {
        Self { env, coordinator, saved: None, on_step: &|_| {} }
    }

    /// Runs the whole pass. A failure is in the report.
    pub async fn run(&self) -> Finished {
        let context = self.env.clock.context();
        let mut so_far = self.first_round().await;
        while let Some(next) = so_far.next.take() {
            context.inspect(|context| context.resume_work());
            if next.await_start(self.env).await {
                so_far = self.further_round(so_far.finished, next).await;
            }
            context.inspect(|context| context.wrap_up());
        }
        so_far.finished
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
