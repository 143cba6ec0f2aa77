//! `unstick`: look, ask, then look again under the lock and make the repairs that were agreed to.

use std::io::{self, IsTerminal, Write};

use super::publish::publish;
use super::session::{Session, with_signals};
use super::view::{Depth, View};
use super::{Call, Error, lock, output, progress};
use crate::diagnose::explain::Shell;
use crate::diagnose::unstick::{self, Finding, Step};
use crate::model::counted;
use crate::pass;
use crate::report::diagnosis::{Diagnosis, Treated};
use crate::report::events::{self, Event};
use crate::report::style::inert;
use crate::report::{Action, Outcome};
use crate::runtime::clock::Clock;
use crate::runtime::failure::{FailureKind, Fallible};

#[derive(Debug)]
pub struct Options {
    pub yes: bool,
    pub scope: unstick::Scope,
}

pub(super) async fn run(call: &Call, options: &Options) -> Result<u8, Error> {
    let view = View::take(call, Depth::Everything).await?;
    let shown = examine(&view, &call.shell(&view.settings), &options.scope)?;
    let (time, settings) = (view.snapshot.now, view.settings.clone());
    drop(view);
    let print = |diagnosis: &Diagnosis| output::print(diagnosis, settings.output, || diagnosis.render());

    let mut diagnosis = Diagnosis::new(time, settings.dry_run, shown.clone());
    if !settings.dry_run && diagnosis.repairs() > 0 {
        let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
        if !options.yes && !can_ask {
            print(&diagnosis)?;
            return Err(Error::Usage(
                "nothing was changed: there is no terminal to ask on; pass --yes or --dry-run".into(),
            ));
        }
        call.watchdog.lift_deadline();
        if !options.yes && !is_agreed(&diagnosis) {
            return Err(Error::Failed("nothing was changed".into()));
        }
        // A new deadline, as the person may have taken their time.
        let gate = call.open_gate(settings.timeout);
        diagnosis = with_signals(call, &gate, async {
            repair(call, &Session::open(call, &gate).await?, options, &shown).await
        })
        .await?;
    }
    print(&diagnosis)?;
    match diagnosis.failures() {
        0 => Ok(diagnosis.exit_code(settings.detailed_exit_code)),
        failures => Err(Error::Failed(format!("{} could not be made", counted(failures, "repair")))),
    }
}

fn examine(view: &View, shell: &Shell, scope: &unstick::Scope) -> Result<Vec<Finding>, Error> {
    let findings = unstick::examine(view.case(shell), &view.installation, scope);
    findings.map_err(|error| Error::Usage(format!("--group: {error}")))
}

fn is_agreed(diagnosis: &Diagnosis) -> bool {
    let question = format!("{}\nMake {}? [y/N] ", diagnosis.render(), counted(diagnosis.repairs(), "repair"));
    let mut answer = String::new();
    write!(anstream::stderr(), "{question}").and_then(|()| io::stdin().read_line(&mut answer)).is_ok()
        && ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}

async fn repair(call: &Call, session: &Session, options: &Options, shown: &[Finding]) -> Result<Diagnosis, Error> {
    let mut treated = Vec::new();
    for finding in shown {
        if let Some(Step::FreeLock(hold)) = &finding.step {
            treated.push(Treated {
                finding: finding.clone(),
                result: Some(outcome(session.upkeep().free_lock(hold).await)),
            });
        }
    }
    let (lock, _) = lock::wait_for(session).await?.map_err(|why| Error::Failed(why.message))?;
    let work = async {
        let made = look_again_and_repair(call, session, options, shown).await.map(|made| treated.extend(made));
        session.api.gate().wrap_up();
        let events = events::within_limits(treated.iter().filter_map(event));
        let unstored = session.environment(&session.cluster()).provider.finish().await;
        for problem in unstored.into_iter().chain(publish(session, &events, None).await.problems) {
            tracing::warn!("{}", inert(&problem.why.message));
        }
        made
    };
    let made = progress::during("Repairing", lock::holding(&lock, work)).await;
    // It was no pass, so the record of the last one stays.
    if let Err(failure) = lock.release().await {
        tracing::warn!("the lock was not released, and lapses by itself: {}", inert(&failure.message));
    }
    made?;
    treated.sort_by_key(|treated| treated.finding.severity);
    Ok(Diagnosis::new(session.api.gate().now(), false, treated))
}

async fn look_again_and_repair(
    call: &Call,
    session: &Session,
    options: &Options,
    shown: &[Finding],
) -> Result<Vec<Treated>, Error> {
    let mut view = View::read(session, Depth::Everything).await?;
    // That hold is ours.
    view.installation.lock = None;
    let shell = call.shell(&view.settings);
    let groups = options.scope.clone();
    let examining = move || (examine(&view, &shell, &groups), view);
    let (findings, view) = session.api.gate().compute("choose the repairs", examining).await?;
    let findings = findings?;
    let is_agreed = |finding: &Finding| options.yes || shown.iter().any(|shown| shown.has_same_repair(finding));

    let (plan, cluster) = (unstick::as_plan(findings.iter().filter(|it| is_agreed(it))), session.cluster());
    let done = pass::carry_out(session.environment(&cluster), &plan, &view.snapshot).await.actions;
    let result_of = |planned: Action| done.iter().find(|action| action.is_counterpart_of(&planned))?.result.clone();

    let (upkeep, mut treated) = (session.upkeep(), Vec::new());
    for finding in findings {
        let result = match &finding.step {
            None => None,
            Some(_) if !is_agreed(&finding) => {
                Some(Outcome::Skipped("not what you agreed to; run unstick again".into()))
            }
            Some(Step::Group(action)) => result_of((&**action).into()),
            Some(Step::Node(action)) => result_of(action.into()),
            Some(Step::FreeLock(hold)) => Some(outcome(upkeep.free_lock(hold).await)),
            Some(Step::ForgetLastPass) => Some(outcome(upkeep.forget_last_pass().await)),
            Some(Step::ResumeCronJob) => Some(outcome(upkeep.resume_cron_job().await)),
            Some(Step::DeleteJob(job)) => Some(outcome(upkeep.delete_job(job).await)),
        };
        treated.push(Treated { finding, result });
    }
    Ok(treated)
}

fn outcome(result: Fallible<()>) -> Outcome {
    match result {
        Ok(()) => Outcome::Done,
        Err(failure) if failure.kind == FailureKind::Conflict => {
            Outcome::Skipped("it has changed since it was read".into())
        }
        Err(failure) => failure.into(),
    }
}

fn event(Treated { finding, result }: &Treated) -> Option<Event> {
    let (repair, cause) = (finding.repair.as_ref()?, &finding.why.message);
    match result.as_ref()? {
        Outcome::Done => Some(Event::of_repair(&finding.target, &format!("unstick: {repair} ({cause})"), false)),
        Outcome::Failed(error) => {
            Some(Event::of_repair(&finding.target, &format!("unstick could not {repair}: {error}"), true))
        }
        Outcome::InProgress(_) | Outcome::Skipped(_) => None,
    }
}
