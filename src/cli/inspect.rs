//! The commands that only read: `status`, `cost`, `explain` and `snapshot`.

use super::{Call, Error, output};
use crate::diagnose::explain::{self, Question};
use crate::diagnose::{cost, unstick};
use crate::offline::recording::Recording;
use crate::pass::view::{Depth, View};
use crate::report::cost::CostReport;
use crate::report::explanation::Answer;
use crate::report::overview::Overview;
use crate::report::style::inert;
use crate::report::{WhatIf, no_groups};
use crate::settings::Output;

pub(super) async fn status(call: &Call) -> Result<u8, Error> {
    let mut view = call.view(Depth::Installation).await?;
    let shell = call.shell(&view.settings);
    let attention = view.findings(&shell, &unstick::Scope::default()).map_err(Error::Failed)?;
    let report = view.take_report();
    let has_unplaced = report.what_if.as_ref().is_some_and(WhatIf::leaves_pods_unplaced);
    let overview = Overview::new(report, &view.snapshot, &view.installation, attention);
    output::print(&overview, view.settings.output, || overview.render())?;
    let has_problems = overview.concerns() > 0 || has_unplaced;
    Ok(if view.settings.detailed_exit_code && has_problems { 4 } else { 0 })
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
    call.print(&report, view.settings.output, || report.render())?;
    Ok(0)
}

pub(super) async fn explain(call: &Call, question: &Question) -> Result<u8, Error> {
    let view = call.view(Depth::Everything).await?;
    let shell = call.shell(&view.settings);
    let explanation =
        explain::explain(question, view.case(&shell), &view.layers).map_err(Error::Failed)?;
    let answer = Answer::new(view.snapshot.now, explanation);
    call.print(&answer, view.settings.output, || answer.render())?;
    Ok(0)
}

pub(super) async fn snapshot(call: &Call) -> Result<u8, Error> {
    let View { snapshot, installation, cluster_uid, layers, settings, settings_errors, .. } =
        call.view(Depth::Everything).await?;
    for fault in &settings_errors {
        tracing::warn!(
            "no pass runs, and the snapshot lacks this setting: {}",
            inert(&fault.message)
        );
    }
    let mut recording =
        Recording::new(snapshot, installation, cluster_uid, &settings.namespace.0, &layers);
    recording.settings_errors = settings_errors;
    let format = if settings.output == Output::Text { Output::Json } else { settings.output };
    output::print(&recording, format, String::new)?;
    Ok(0)
}
