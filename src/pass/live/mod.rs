//! A pass on a real cluster: connect, run it or its dry run, and export the metrics.

mod coordinator;
pub mod history;
mod request;
mod session;
mod watch;

use std::rc::Rc;

pub use request::{Error, Frontend, Request};
pub use session::Session;
pub use watch::Watch;

use super::view::{Depth, View};
use super::{Finished, Pass, Step, shadow};
use crate::kube::api::SHADOW;
use crate::model::{Problem, Reason, Why};
use crate::offline::saved_plan::{self, SavedPlan};
use crate::publish::export;
use crate::publish::history::Notes;
use crate::report::Report;
use crate::runtime::clock::Clock;
use crate::runtime::context::PassContext;
use crate::runtime::failure::Fallible;
use crate::settings::Settings;

/// Runs one pass, and returns its report with the settings that it ran under. With `saved`, only
/// what that plan approves is done. Only bad settings are an error: any other failure is in the
/// report.
pub async fn run(
    request: Request<'_>,
    context: &Rc<PassContext>,
    saved: Option<&SavedPlan>,
) -> Result<(Report, Settings), Error> {
    let local = request.local_settings()?;
    let gateway = export::pushgateway(&local).map_err(Error::usage)?;
    request.frontend.step_began(Step::Connecting);
    let (result, settings) = match Session::open(request, context).await {
        Ok(session) => (
            run_connected(&session, saved).await.map_err(|failure| failure.message),
            session.settings,
        ),
        Err(Error::Failed(message)) => (Err(message), local),
        Err(usage) => return Err(usage),
    };
    let failed = |message| {
        let why = Why::new(Reason::PassFailed, message);
        (Finished::failed(context.now(), settings.dry_run, why), None)
    };
    let (Finished { mut report, totals }, history) = result.unwrap_or_else(failed);
    // A pass that has not acted may not have read the Lease either.
    let history = history.as_ref().filter(|_| totals.is_some());
    let faults =
        export::export(&report, totals.as_ref(), history, gateway, context, &settings).await;
    report.errors.extend(faults);
    Ok((report, settings))
}

/// Exports the metrics of a pass that its settings kept from starting, and returns what went wrong
/// with that.
pub async fn export_bad_settings(settings: &Settings, message: &str) -> Vec<Problem> {
    let context = PassContext::new(settings.timeout);
    let why = Why::new(Reason::InvalidConfiguration, message);
    let report = Finished::failed(context.now(), settings.dry_run, why).report;
    export::export(
        &report,
        None,
        None,
        export::pushgateway(settings).ok().flatten(),
        &context,
        settings,
    )
    .await
}

async fn run_connected(
    session: &Session<'_>,
    saved: Option<&SavedPlan>,
) -> Fallible<(Finished, Option<Notes>)> {
    let settings = &session.settings;
    if let Some(saved) = saved {
        let cluster_uid = session.installation().cluster_uid().await?;
        if let Err(why) = saved.check_cluster(cluster_uid.as_deref(), &settings.namespace.0) {
            return Ok((
                Finished::failed(session.api.context().now(), settings.dry_run, why),
                None,
            ));
        }
    }
    if settings.dry_run {
        return Ok((dry_run(session, saved).await?.into(), None));
    }
    if settings.shadow && saved.is_none() {
        let coordinator = session.coordinator_on(SHADOW);
        let finished = shadow::run(session, &coordinator).await?;
        return Ok((finished, Some(coordinator.history_notes())));
    }
    let (cluster, coordinator) = (session.cluster(), session.coordinator());
    let pass = Pass {
        env: session.environment(&cluster),
        coordinator: &coordinator,
        saved,
        on_step: &|step| session.frontend.step_began(step),
    };
    let finished = pass.run().await;
    Ok((finished, Some(coordinator.history_notes())))
}

/// Plans without the lock, and writes nothing.
async fn dry_run(session: &Session<'_>, saved: Option<&SavedPlan>) -> Fallible<Report> {
    session.frontend.step_began(Step::Reading);
    let mut view = View::read(session, Depth::Plan).await?;
    if let Some(saved) = saved {
        match saved.approve(std::mem::take(&mut view.plan), &view.snapshot) {
            Ok(approved) => view.plan = approved,
            Err(moved) => return Ok(saved_plan::stale_report(view.snapshot.now, true, moved)),
        }
    }
    Ok(view.take_report())
}
