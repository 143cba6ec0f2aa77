//! `unstick`: show the findings, ask, and show how the repairs went.

use std::io::{self, IsTerminal, Write};

use clap::{Arg, ArgAction, ArgMatches};

use super::{Call, Error, commands, output};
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

impl Options {
    pub(super) fn read(matches: &ArgMatches) -> Self {
        Self {
            yes: matches.get_flag("yes"),
            scope: Scope {
                groups: matches.get_many("group").into_iter().flatten().cloned().collect(),
                gives_up_waiting: matches.get_flag("give-up-waiting"),
            },
        }
    }
}

pub(super) fn definition(program: &str) -> clap::Command {
    commands::command(program,
            "unstick",
            "Find what has stopped scaling, and repair it; evicts no pod",
            &[
                ("unstick --dry-run", "Only show the findings and repairs"),
                ("unstick", "Show the findings, and ask before repairing"),
                ("unstick --group web --yes", "Repair one group, and lift its backoff"),
            ],
        )
        .arg(Arg::new("yes").long("yes").short('y').action(ArgAction::SetTrue).help("Repair without asking"))
        .arg(
            Arg::new("group")
                .long("group")
                .value_name("NAME")
                .action(ArgAction::Append)
                .help("Examine and repair only this node group and its nodes; may be repeated"),
        )
        .arg(
            Arg::new("give-up-waiting")
                .long("give-up-waiting")
                .action(ArgAction::SetTrue)
                .help("Undo scale-ups whose upcoming nodes have not registered, without waiting for their timeout"),
        )
}

pub(super) async fn run(call: &Call, options: &Options) -> Result<u8, Error> {
    let view = call.view(Depth::Everything).await?;
    let shown = repair::examine(&view, &call.shell(&view.settings), &options.scope)?;
    let settings = view.settings.clone();
    let mut diagnosis = Diagnosis::new(view.snapshot.now, settings.dry_run, shown.clone());
    let settings_check = view.require_valid_settings();
    drop(view);
    let print =
        |diagnosis: &Diagnosis| output::print(diagnosis, settings.output, || diagnosis.render());

    if !settings.dry_run && settings_check.is_err() {
        print(&diagnosis)?;
        settings_check?;
    }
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
