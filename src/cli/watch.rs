//! `--watch`: print the report of each pass, and choose one exit code for them all.

use tokio::time::Instant;

use super::{Call, Error, output, reconcile};
use crate::pass::live::Watch;
use crate::report::{PassStatus, Report};
use crate::settings::Settings;

pub(super) async fn run(call: &Call, local: &Settings) -> Result<u8, Error> {
    let watch = Watch::start(call.request(), local);
    let exit = tokio::select! {
        exit = run_passes(call, &watch, local) => exit?,
        never = watch.follow_pods() => match never {},
    };
    match watch.failure() {
        Some(failure) if failure.is_forbidden() => Err(Error::Failed(format!(
            "{failure}; for --watch, that is the chart's value `watch` or the component jobs/watch"
        ))),
        Some(failure) => Err(failure.into()),
        None => Ok(exit.code()),
    }
}

async fn run_passes(call: &Call, watch: &Watch<'_>, local: &Settings) -> Result<Exit, Error> {
    let end = Instant::now() + local.watch.to_duration();
    let mut exit = Exit::default();
    loop {
        let context = call.request().start_clock(local);
        let (report, settings) = call.supervise(&context, watch.run_pass(&context)).await?;
        reconcile::print(&report, &settings)?;
        if let Some(message) = reconcile::failure(&report) {
            output::print_error(&message);
        }
        exit.count(&report, settings.detailed_exit_code);

        call.watchdog.enforce_deadline(end.max(Instant::now()));
        let is_pass_due = tokio::select! {
            biased;
            () = call.watchdog.told_to_stop() => false,
            is_pass_due = watch.await_next_pass() => is_pass_due,
        };
        if !is_pass_due {
            return Ok(exit);
        }
        output::print_separator(settings.output)?;
    }
}

/// How the passes so far have gone.
#[derive(Default)]
struct Exit {
    /// A pass has failed, and none has run since.
    is_failing: bool,
    /// 3 or 4, under `--detailed-exit-code`.
    detail: u8,
}

impl Exit {
    fn count(&mut self, report: &Report, is_detailed: bool) {
        if report.status != PassStatus::StoodBack {
            self.is_failing = report.status == PassStatus::Failed;
        }
        if is_detailed {
            let has_failed = report.status == PassStatus::Failed;
            self.detail = self.detail.max(if has_failed { 4 } else { report.exit_code(true) });
        }
    }

    fn code(&self) -> u8 {
        if self.is_failing { 1 } else { self.detail }
    }
}

#[cfg(test)]
mod tests {
    use PassStatus::{Failed, Ran, StoodBack};

    use super::*;
    use crate::model::{Reason, Timestamp, Why};

    #[test]
    fn a_failure_sets_the_exit_code_until_a_later_pass_has_run() {
        for (statuses, plain, detailed) in [
            (&[Ran, StoodBack][..], 0, 0),
            (&[Ran, Failed], 1, 1),
            (&[Failed, StoodBack], 1, 1),
            (&[Failed, Ran], 0, 4),
        ] {
            let codes = [false, true].map(|is_detailed| {
                let mut exit = Exit::default();
                for &status in statuses {
                    let why = Why::new(Reason::PassFailed, "");
                    let report = Report::without_plan(Timestamp::default(), false, status, why);
                    exit.count(&report, is_detailed);
                }
                exit.code()
            });
            assert_eq!(codes, [plain, detailed], "{statuses:?}");
        }
    }
}
