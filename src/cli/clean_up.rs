//! `clean-up`: show what of ours is on the cluster, ask, and remove it.

use std::io::{self, IsTerminal, Write};

use clap::{Arg, ArgAction, ArgMatches};

use super::{Call, Error, commands};
use crate::model::counted;
use crate::pass::clean_up;
use crate::pass::live::Session;
use crate::pass::view::Depth;
use crate::report::clean_up::CleanUp;

pub struct Options {
    yes: bool,
}

impl Options {
    pub(super) fn read(matches: &ArgMatches) -> Result<Self, String> {
        Ok(Self { yes: matches.get_flag("yes") })
    }
}

pub(super) fn definition(program: &str) -> clap::Command {
    commands::command(
        program,
        "clean-up",
        "Remove autoscale's taints, cordons and state, to hand the groups back; buys and deletes nothing",
        &[
            ("clean-up --dry-run", "Only show what would be removed"),
            ("clean-up", "Show it, and ask before removing it"),
        ],
    )
    .arg(Arg::new("yes").long("yes").short('y').action(ArgAction::SetTrue).help("Clean up without asking"))
}

pub(super) async fn run(call: &Call, options: &Options) -> Result<u8, Error> {
    let view = call.view(Depth::Installation).await?;
    let (mut result, settings) = (clean_up::preview(&view), view.settings.clone());
    drop(view);
    let print = |result: &CleanUp| call.print(result, settings.output, || result.render());
    if settings.dry_run {
        return print(&result).map(|()| 0);
    }

    // With --yes the lock is taken in any case, as a pass that is running may yet mark a node.
    if options.yes || !result.changes.is_empty() {
        let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
        if !options.yes && !can_ask {
            print(&result)?;
            return Err(Error::usage(
                "nothing was changed: there is no terminal to ask on; pass --yes or --dry-run",
            ));
        }
        call.watchdog.lift_deadline();
        if !options.yes && !is_agreed(&result) {
            return Err(Error::Failed(
                "nothing was changed, because the answer was not yes".into(),
            ));
        }
        // A new deadline, as the person may have taken their time.
        let context = call.request().start_clock(&settings);
        let cleaning =
            async { clean_up::run(&Session::open(call.request(), &context).await?).await };
        result = call.supervise(&context, cleaning).await?;
    }
    print(&result)?;
    match result.remaining() {
        0 => Ok(0),
        count => Err(Error::Failed(format!(
            "the clean-up is incomplete, with {} left; it is safe to run again",
            counted(count, "item")
        ))),
    }
}

fn is_agreed(preview: &CleanUp) -> bool {
    let changes = counted(preview.changes.len(), "change");
    let mut answer = String::new();
    write!(anstream::stderr(), "{}\nMake {changes}? [y/N] ", preview.render())
        .and_then(|()| io::stdin().read_line(&mut answer))
        .is_ok()
        && ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}
