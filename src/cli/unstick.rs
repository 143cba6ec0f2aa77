//! `unstick`: show the findings, ask, and show how the repairs went.

use std::io::{self, IsTerminal, Write};

use super::{Call, Error, output};
use crate::diagnose::unstick::Scope;
use crate::model::counted;
use crate::pass::live::Session;
use crate::pass::repair::{self, Consent};
use crate::pass::view::Depth;
use crate::report::diagnosis::Diagnosis;

#[derive(Debug)]
pub struct Options {
    pub yes: bool,
    pub scope: Scope,
}

pub(super) async fn run(call: &Call, options: &Options) -> Result<u8, Error> {
    let view = call.view(Depth::Everything).await?;
    let shown = repair::examine(&view, &call.shell(&view.settings), &options.scope)?;
    let settings = view.settings.clone();
    let mut diagnosis = Diagnosis::new(view.snapshot.now, settings.dry_run, shown.clone());
    drop(view);
    let print =
        |diagnosis: &Diagnosis| output::print(diagnosis, settings.output, || diagnosis.render());

    if !settings.dry_run && diagnosis.repairs() > 0 {
        let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
        if !options.yes && !can_ask {
            print(&diagnosis)?;
            return Err(Error::usage(
                "nothing was changed: there is no terminal to ask on; pass --yes or --dry-run",
            ));
        }
        call.watchdog.lift_deadline();
        if !options.yes && !is_agreed(&diagnosis) {
            return Err(Error::Failed(
                "nothing was changed, because the answer was not yes".into(),
            ));
        }
        // A new deadline, as the person may have taken their time.
        let context = call.request().start_clock(&settings);
        let repairing = async {
            let session = Session::open(call.request(), &context).await?;
            let consent = Consent { scope: &options.scope, shown: &shown, covers_all: options.yes };
            repair::repair(&session, call.shell(&session.settings), consent).await
        };
        diagnosis = call.supervise(&context, repairing).await?;
    }
    print(&diagnosis)?;
    match diagnosis.failures() {
        0 => Ok(diagnosis.exit_code(settings.detailed_exit_code)),
        failures => {
            Err(Error::Failed(format!("{} could not be made", counted(failures, "repair"))))
        }
    }
}

fn is_agreed(diagnosis: &Diagnosis) -> bool {
    let question =
        format!("{}\nMake {}? [y/N] ", diagnosis.render(), counted(diagnosis.repairs(), "repair"));
    let mut answer = String::new();
    write!(anstream::stderr(), "{question}")
        .and_then(|()| io::stdin().read_line(&mut answer))
        .is_ok()
        && ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}
