//! The part of `unstick` that writes: read the cluster again under the lock, and make the repairs
//! that were agreed to.

use super::coordinator::{holding_lock, wait_for_lock};
use super::live::{Error, Session};
use super::view::{Depth, View};
use super::{Coordinator, wrap_up};
use crate::apply;
use crate::diagnose::explain::Shell;
use crate::diagnose::unstick::{self, Finding, Scope, Step};
use crate::kube::lease::Turn;
use crate::model::{Target, Timestamp};
use crate::publish::events::{self, Event};
use crate::report::diagnosis::{Diagnosis, Treated};
use crate::report::history::Entry;
use crate::report::style::inert;
use crate::report::{Action, Outcome};
use crate::runtime::failure::{FailureKind, Fallible};

/// What a person has seen, and agreed to.
pub struct Consent<'a> {
    pub scope: &'a Scope,
    pub shown: &'a [Finding],
    /// `--yes` also covers repairs that were not shown.
    pub covers_all: bool,
}

impl Consent<'_> {
    fn covers(&self, finding: &Finding) -> bool {
        self.covers_all || self.shown.iter().any(|shown| shown.has_same_repair(finding))
    }
}

/// Finds what is stuck, and the repairs.
pub fn examine(view: &View, shell: &Shell, scope: &Scope) -> Result<Vec<Finding>, Error> {
    let findings = view.findings(shell, scope);
    findings.map_err(|error| Error::Usage(format!("--group: {error}")))
}

/// Makes the repairs, and says how each went.
pub async fn repair(
    session: &Session<'_>,
    shell: Shell,
    consent: Consent<'_>,
) -> Result<Diagnosis, Error> {
    let cluster = session.cluster();
    let env = session.environment(&cluster);
    let coordinator = session.coordinator();
    coordinator.check_not_shadow()?;
    // The lock of a dead pass would keep this command out too.
    let mut treated = Vec::new();
    for finding in consent.shown {
        if let Some(Step::FreeLock(hold)) = &finding.step {
            let result = outcome(session.installation().free_lock(hold).await);
            treated.push(Treated { finding: finding.clone(), result: Some(result) });
        }
    }
    session.frontend.step_began(super::Step::WaitingForLock);
    if let Turn::Theirs(why) = wait_for_lock(&coordinator, env).await? {
        return Err(Error::Failed(why.message()));
    }
    session.frontend.step_began(super::Step::Repairing);
    let work = async {
        let made = repair_locked(session, shell, &consent).await.map(|made| treated.extend(made));
        let unstored = wrap_up(env).await;
        let events = events::within_limits(treated.iter().filter_map(event));
        for problem in unstored.into_iter().chain(coordinator.publish(&events, None).await.problems)
        {
            tracing::warn!("{}", inert(&problem.why.message()));
        }
        let now = env.clock.now();
        let entries: Vec<Entry> = treated.iter().filter_map(|it| entry(it, now)).collect();
        if !entries.is_empty() {
            session.record(&entries).await;
        }
        made
    };
    let made = holding_lock(&coordinator, work).await;
    // This was no pass, so the record of the last one stays.
    if let Err(failure) = coordinator.unlock(None).await {
        tracing::warn!(
            "the lock was not released, and will expire by itself: {}",
            inert(&failure.message)
        );
    }
    made?;
    treated.sort_by_key(|treated| treated.finding.severity);
    Ok(Diagnosis::new(env.clock.now(), false, treated))
}

async fn repair_locked(
    session: &Session<'_>,
    shell: Shell,
    consent: &Consent<'_>,
) -> Result<Vec<Treated>, Error> {
    let mut view = View::read(session, Depth::Everything).await?;
    // That hold is ours.
    view.installation.lock = None;
    let scope = consent.scope.clone();
    let examining = move || (examine(&view, &shell, &scope), view);
    let (findings, view) = session.api.context().compute("choose the repairs", examining).await?;
    let findings = findings?;

    let plan = unstick::as_plan(findings.iter().filter(|finding| consent.covers(finding)));
    let cluster = session.cluster();
    let results = apply::carry_out(session.environment(&cluster), &plan, &view.snapshot).await;
    let done: Vec<Action> = results.actions.into_iter().map(Action::from).collect();
    let result_of = |planned: Action| {
        done.iter().find(|action| action.is_counterpart_of(&planned))?.result.clone()
    };

    let installation = session.installation();
    let mut treated = Vec::new();
    for finding in findings {
        let result = match &finding.step {
            None => None,
            Some(_) if !consent.covers(&finding) => {
                Some(Outcome::Skipped("not what you agreed to; run unstick again".into()))
            }
            Some(Step::Group(action)) => result_of((&**action).into()),
            Some(Step::Restore(restore)) => result_of((&**restore).into()),
            Some(Step::Node(action)) => result_of(action.into()),
            Some(Step::FreeLock(hold)) => Some(outcome(installation.free_lock(hold).await)),
            Some(Step::ForgetLastPass) => Some(outcome(installation.forget_last_pass().await)),
            Some(Step::ResumeCronJob) => Some(outcome(installation.resume_cron_job().await)),
            Some(Step::DeleteJob(job)) => Some(outcome(installation.delete_job(job).await)),
        };
        treated.push(Treated { finding, result });
    }
    Ok(treated)
}

fn outcome(result: Fallible<()>) -> Outcome {
    match result {
        Ok(()) => Outcome::Done,
        Err(failure) if failure.kind == FailureKind::Conflict => {
            Outcome::Skipped("the object has changed since it was read".into())
        }
        Err(failure) => apply::Outcome::from(failure).into(),
    }
}

fn entry(Treated { finding, result }: &Treated, now: Timestamp) -> Option<Entry> {
    let repair = finding.repair.as_ref().filter(|_| *result == Some(Outcome::Done))?;
    let message = format!("{repair} ({})", finding.why.message());
    let entry = Entry::of_command(now, "unstick", &message, None);
    Some(match &finding.target {
        Target::Group(id) => entry.in_group(id.as_str()),
        Target::Node(name) => entry.on_nodes(std::slice::from_ref(name)),
        _ => entry,
    })
}

fn event(Treated { finding, result }: &Treated) -> Option<Event> {
    let (repair, cause) = (finding.repair.as_ref()?, &finding.why.message());
    match result.as_ref()? {
        Outcome::Done => {
            Some(Event::of_repair(&finding.target, &format!("unstick: {repair} ({cause})"), false))
        }
        Outcome::Failed(error) => Some(Event::of_repair(
            &finding.target,
            &format!("unstick could not {repair}: {error}"),
            true,
        )),
        Outcome::InProgress(_) | Outcome::Skipped(_) => None,
    }
}
