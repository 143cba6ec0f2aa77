//! The plain command and `apply`: run one pass, print its report, and choose the exit code.

use super::{Call, Error, output};
use crate::model::Why;
use crate::offline::saved_plan::SavedPlan;
use crate::pass::live;
use crate::pass::view::Depth;
use crate::report::{PassStatus, Report, text};
use crate::settings::{Flag, Settings, Source};

/// Runs a pass. With `saved`, only what that plan approves is done.
pub(super) async fn run(call: &Call, saved: Option<&SavedPlan>) -> Result<u8, Error> {
    let request = call.request();
    let (report, settings) = if call.invocation.files.is_empty() {
        let context = request.start_clock(&request.local_settings()?);
        call.supervise(&context, live::run(request, &context, saved)).await?
    } else {
        let mut view = call.view(Depth::Plan).await?;
        // A plan says what a pass would do, and a pass would refuse.
        view.require_valid_settings()?;
        (view.take_report(), view.settings)
    };
    print(&report, &settings)?;
    match failure(&report) {
        Some(message) => Err(Error::Failed(message)),
        None => Ok(report.exit_code(settings.detailed_exit_code)),
    }
}

pub(super) fn print(report: &Report, settings: &Settings) -> Result<(), Error> {
    output::start_log(settings);
    output::log_report(report, settings);
    output::print(report, settings.output, || text::render(report))
}

/// Says why the pass failed, if it did.
pub(super) fn failure(report: &Report) -> Option<String> {
    report.cause.as_ref().filter(|_| report.status == PassStatus::Failed).map(Why::message)
}

/// Counts a pass that its settings kept from starting as failed. The metrics go wherever the valid
/// settings say.
pub(super) async fn report_bad_settings(call: &Call, message: &str) {
    let mut layers = call.layers.clone();
    // Reading stopped at the bad value, which is already being reported.
    for (flag, texts) in &call.invocation.flags {
        let _ = layers.set(flag, texts.clone(), Source::CommandLine);
    }
    for flag in Flag::all() {
        if let Some((name, text)) = call.variables.get_key_value(&flag.variable()) {
            let _ = layers.add_environment(&[(name.clone(), text.clone())].into());
        }
    }
    let Ok(settings) = layers.unchecked() else { return };
    for problem in live::export_bad_settings(&settings, message).await {
        output::print_error(&problem.why.message());
    }
}
