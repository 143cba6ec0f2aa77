//! The commands that only read: `status`, `cost`, `explain` and `snapshot`.

use super::{Call, Error, output};
use crate::diagnose::explain::{self, Question};
use crate::diagnose::{cost, unstick};
use crate::offline::recording::Recording;
use crate::pass::view::{Depth, View};
use crate::report::cost::CostReport;
use crate::report::explanation::Answer;
use crate::report::no_groups;
use crate::report::overview::Overview;
use crate::settings::Output;

pub(super) async fn status(call: &Call) -> Result<u8, Error> {
    let mut view = call.view(Depth::Installation).await?;
    let shell = call.shell(&view.settings);
    let attention =
        unstick::examine(view.case(&shell), &view.installation, &unstick::Scope::default())
            .map_err(Error::Failed)?;
    let overview = Overview::new(view.take_report(), &view.snapshot, &view.installation, attention);
    output::print(&overview, view.settings.output, || overview.render())?;
    Ok(if view.settings.detailed_exit_code && overview.concerns() > 0 { 4 } else { 0 })
}

pub(super) async fn cost(call: &Call) -> Result<u8, Error> {
    let view = call.view(Depth::Everything).await?;
    if view.plan.groups.is_empty() {
        return Err(Error::Failed(no_groups().message()));
    }
    let shell = call.shell(&view.settings);
    let report = CostReport::new(
        view.snapshot.now,
        cost::examine(view.case(&shell)),
        view.plan.problems.clone(),
    );
    output::print(&report, view.settings.output, || report.render())?;
    Ok(0)
}

pub(super) async fn explain(call: &Call, question: &Question) -> Result<u8, Error> {
    let view = call.view(Depth::Everything).await?;
    let shell = call.shell(&view.settings);
    let explanation =
        explain::explain(question, view.case(&shell), &view.layers).map_err(Error::Failed)?;
    let answer = Answer::new(view.snapshot.now, explanation);
    output::print(&answer, view.settings.output, || answer.render())?;
    Ok(0)
}

pub(super) async fn snapshot(call: &Call) -> Result<u8, Error> {
    let View { snapshot, installation, cluster_uid, layers, settings, .. } =
        call.view(Depth::Everything).await?;
    let recording =
        Recording::new(snapshot, installation, cluster_uid, &settings.namespace.0, &layers);
    let format = if settings.output == Output::Text { Output::Json } else { settings.output };
    output::print(&recording, format, String::new)?;
    Ok(0)
}
