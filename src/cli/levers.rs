//! `pause`, `resume`, `scale`, `remove` and `adopt`: read the arguments, ask, and print.

mod arguments;

pub use arguments::Options;
pub(super) use arguments::definitions;

use super::unstick::question;
use super::{Call, Error};
use crate::pass::levers::{self, Order};

pub(super) async fn run(call: &Call, options: &Options) -> Result<u8, Error> {
    // Not the cluster's: `dry-run: true` there stops passes, and must not swallow a pause.
    let settings = call.request().local_settings()?;
    let proposal = levers::propose(call.request(), &options.order, options.reason.clone()).await?;
    let report = if settings.dry_run {
        proposal.report
    } else {
        if let (Order::Remove { node, .. }, false) = (&options.order, options.yes) {
            if !question::can_ask() {
                call.print(&proposal.report, settings.output, || proposal.report.render())?;
                return Err(question::no_terminal());
            }
            call.watchdog.lift_deadline();
            let details = proposal.report.render_details();
            if !question::is_yes(&question::ask(
                &details,
                &format!("Drain node {node} and delete its machine? [y/N]"),
            )) {
                return Err(question::declined());
            }
        }
        levers::record(call.request(), proposal).await?
    };
    call.print(&report, settings.output, || report.render())?;
    Ok(report.exit_code(settings.detailed_exit_code))
}
