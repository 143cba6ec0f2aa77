//! The plain command and `apply`: lock, run one pass, publish what happened, unlock.

use std::collections::BTreeMap;

use super::publish::publish;
use super::session::{Session, with_signals};
use super::view::{Depth, View};
use super::{Call, Error, lock, metrics, output, progress};
use crate::apply::still_unanswered;
use crate::kube::upstream_autoscaler;
use crate::model::{PassFailure, PassRecord, PodRef, Problem, Reason, Resources, Snapshot, Timestamp, Why, counted};
use crate::offline::saved_plan::{self, SavedPlan};
use crate::pass;
use crate::report::events::{self, Subject};
use crate::report::metrics::Totals;
use crate::report::tally::count;
use crate::report::{PassStatus, Report, interruption, text};
use crate::runtime::clock::Clock;
use crate::runtime::failure::Fallible;
use crate::settings::Settings;

/// A report, with the totals of a pass that got as far as acting.
type Ending = (Report, Option<Totals>);

/// With `saved`, only what that plan approves is done.
pub(super) async fn run(call: &Call, saved: Option<&SavedPlan>) -> Result<u8, Error> {
    if call.invocation.has_files() {
        let mut view = View::take(call, Depth::Plan).await?;
        return conclude(&view.take_report(), &view.settings);
    }
    let local = call.local_settings()?;
    let (gate, gateway) = (call.open_gate(local.timeout), metrics::pushgateway(&local)?);
    let failed = |message: String, settings: &Settings| {
        let why = Why::new(Reason::PassFailed, message);
        (Report::without_plan(gate.now(), settings.dry_run, PassStatus::Failed, why), None)
    };
    let (report, settings) = with_signals(call, &gate, async {
        let ((mut report, totals), settings) = match progress::during("Connecting", Session::open(call, &gate)).await {
            Ok(session) => {
                let ending = reconcile(&session, saved).await;
                (ending.unwrap_or_else(|failure| failed(failure.message, &session.settings)), session.settings)
            }
            Err(Error::Failed(message)) => (failed(message, &local), local),
            Err(usage) => return Err(usage),
        };
        report.errors.extend(metrics::publish(&report, totals.as_ref(), gateway, &gate, &settings).await);
        Ok((report, settings))
    })
    .await?;
    conclude(&report, &settings)
}

/// Prints a report and gives its exit code.
fn conclude(report: &Report, settings: &Settings) -> Result<u8, Error> {
    output::start_log(settings);
    output::log_report(report, settings);
    output::print(report, settings.output, || text::render(report))?;
    match &report.cause {
        Some(cause) if report.status == PassStatus::Failed => Err(Error::Failed(cause.message.clone())),
        _ => Ok(report.exit_code(settings.detailed_exit_code)),
    }
}

async fn reconcile(session: &Session, saved: Option<&SavedPlan>) -> Fallible<Ending> {
    let (api, settings, cluster) = (&session.api, &session.settings, session.cluster());
    let (env, gate) = (session.environment(&cluster), api.gate());
    // No later pass makes up for a saved plan that was not carried out.
    let status = if saved.is_some() { PassStatus::Failed } else { PassStatus::StoodBack };
    let stand_back = |why| Ok((Report::without_plan(gate.now(), settings.dry_run, status, why), None));
    if let Some(saved) = saved
        && let Err(why) = saved.check_cluster(session.upkeep().cluster_uid().await?.as_deref(), &settings.namespace.0)
    {
        return stand_back(why);
    }
    if settings.dry_run {
        return Ok((dry_run(session, saved).await?, None));
    }
    if !settings.ignore_cluster_autoscaler
        && let Some(rival) = upstream_autoscaler::find(api, settings).await?
    {
        return stand_back(rival.why_stand_back());
    }
    let turn = if saved.is_some() { lock::wait_for(session).await? } else { lock::try_for(session).await? };
    let (lock, last_pass) = match turn {
        Ok(turn) => turn,
        Err(why) => return stand_back(why),
    };
    let work = async {
        let outcome = match progress::during("Reading the cluster", pass::observe(env, last_pass)).await {
            Ok(snapshot) => act_and_publish(session, snapshot, saved).await,
            Err(failure) => Err(failure),
        };
        if !matches!(outcome, Ok((_, Some(_)))) {
            gate.wrap_up();
            env.provider.finish().await;
        }
        outcome
    };
    let outcome = lock::holding(&lock, work).await;
    let released = match &outcome {
        Ok((_, None)) => lock.release().await,
        Ok(((report, _), Some(record))) => {
            // What else fails a pass lies in the groups, where `status` finds it by itself.
            let failure = interruption(&report.actions).map(|why| PassFailure::new(report.time, &why.message));
            lock.release_after_pass(Some(record), failure.as_ref()).await
        }
        Err(failure) => lock.release_after_pass(None, Some(&PassFailure::new(gate.now(), &failure.message))).await,
    };
    let ((mut report, totals), _) = outcome?;
    report.errors.extend(released.err().map(|failure| {
        Problem::cluster(Reason::ActionFailed, format!("the lock was not released, and lapses by itself: {failure}"))
    }));
    Ok((report, totals))
}

async fn dry_run(session: &Session, saved: Option<&SavedPlan>) -> Fallible<Report> {
    let mut view = progress::during("Reading the cluster", View::read(session, Depth::Plan)).await?;
    if let Some(saved) = saved {
        match saved.approve(std::mem::take(&mut view.plan), &view.snapshot) {
            Ok(approved) => view.plan = approved,
            Err(moved) => return Ok(stale(view.snapshot.now, true, moved)),
        }
    }
    Ok(view.take_report())
}

fn stale(time: Timestamp, dry_run: bool, moved: Vec<Problem>) -> Report {
    let first = moved.first().map(|problem| format!("{}: {}", problem.target, problem.why.message)).unwrap_or_default();
    let others =
        if moved.len() > 1 { format!(", and {}", counted(moved.len() - 1, "more action")) } else { String::new() };
    let why =
        Why::new(Reason::PlanStale, format!("the plan is stale, so nothing was changed ({first}{others}); plan again"));
    Report { errors: moved, ..Report::without_plan(time, dry_run, PassStatus::Failed, why) }
}

/// There is no record when a saved plan is refused.
async fn act_and_publish(
    session: &Session,
    mut snapshot: Snapshot,
    saved: Option<&SavedPlan>,
) -> Fallible<(Ending, Option<PassRecord>)> {
    let (api, settings, cluster) = (&session.api, &session.settings, session.cluster());
    let unbound = snapshot.workloads.pods.iter().filter(|pod| pod.node().is_none());
    let pending: BTreeMap<String, PodRef> = unbound.map(|pod| (pod.id(), pod.reference())).collect();
    let mut capacity = Resources::default();
    snapshot.nodes.iter().for_each(|node| capacity.add(&node.capacity));
    let mut record = PassRecord {
        at: snapshot.now,
        unbroken_since: snapshot.unbroken_since(settings.max_pass_gap),
        ..snapshot.last_pass.clone().unwrap_or_default()
    };

    let env = session.environment(&cluster);
    let plan = progress::during("Planning", pass::decide(env, &mut snapshot)).await?;
    let mut report = match saved {
        None => progress::during("Carrying out the plan", pass::act_on(env, plan, &snapshot)).await,
        Some(saved) => match saved.approve(plan, &snapshot) {
            Err(moved) => return Ok(((stale(snapshot.now, false, moved), None), None)),
            Ok(plan) => {
                let log = progress::during("Carrying out the plan", pass::carry_out(env, &plan, &snapshot)).await;
                let mut report = Report::of_pass(snapshot.now, Vec::new(), plan, log.actions, log.problems);
                saved_plan::fail_if_incomplete(&mut report);
                report
            }
        },
    };
    drop(snapshot);
    if let Some(cause) = api.gate().stopped() {
        tracing::warn!("{cause}; the next pass continues");
    }
    api.gate().wrap_up();
    report.errors.extend(env.provider.finish().await);
    record.unconfirmed = report.unconfirmed_timers.clone();
    record.tally = count(record.tally, &report);
    record.unanswered = still_unanswered(&record.unanswered, &report.actions, report.time);
    let mut events = events::due(&report, &pending, &mut record.announced, settings.record_duplicated_events);
    events.retain(|event| settings.write_status_configmap || event.subject != Subject::Status);
    let published = publish(session, &events, settings.write_status_configmap.then_some(&report)).await;
    record.announced.retain(|condition, _| !published.unsent.contains(condition));
    report.errors.extend(published.problems);
    Ok(((report, Some(Totals { capacity, tally: record.tally })), Some(record)))
}
