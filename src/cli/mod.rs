//! The command line: parse, run, print, and choose the exit code.

pub mod args;
mod call;
mod clean_up;
mod commands;
mod help;
mod history;
mod inspect;
mod levers;
mod mistakes;
mod output;
mod progress;
mod providers;
mod reconcile;
mod simulate;
mod unstick;
mod validate;
mod watch;
mod watchdog;

use std::ffi::OsString;

use args::Invocation;
use call::Call;
use commands::Command;

use crate::model::Span;
use crate::offline::File;
use crate::offline::saved_plan::SavedPlan;
use crate::pass::live::Error;

/// Runs the command line, and returns the exit code.
pub async fn run(arguments: Vec<OsString>) -> u8 {
    let invocation = match args::parse(arguments) {
        Ok(invocation) => invocation,
        Err(error) => {
            // Nothing can be done about a closed output.
            let _ = error.print();
            return if error.use_stderr() { 2 } else { 0 };
        }
    };
    execute(invocation).await.unwrap_or_else(|error| {
        output::print_error(&error.to_string());
        if matches!(error, Error::Usage(_)) { 2 } else { 1 }
    })
}

async fn execute(invocation: Invocation) -> Result<u8, Error> {
    let mut call = Call::new(invocation)?;
    let result = dispatch(&mut call).await;
    let is_pass = matches!(call.invocation.command, Command::Reconcile | Command::Apply { .. });
    if let Err(Error::Usage(message)) = &result
        && is_pass
        && call.invocation.files.is_empty()
    {
        reconcile::report_bad_settings(&call, message).await;
    }
    result.map_err(|error| call.lead_with_bad_settings(error))
}

async fn dispatch(call: &mut Call) -> Result<u8, Error> {
    call.read_local_settings().map_err(Error::usage)?;
    match &call.invocation.command {
        Command::Reconcile => {
            let local = call.layers.unchecked().map_err(Error::usage)?;
            if local.watch > Span::ZERO && call.invocation.files.is_empty() {
                watch::run(call, &call.request().local_settings()?).await
            } else {
                reconcile::run(call, None).await
            }
        }
        Command::Status => inspect::status(call).await,
        Command::Cost => inspect::cost(call).await,
        Command::Explain(question) => inspect::explain(call, question).await,
        Command::Unstick(options) => unstick::run(call, options).await,
        Command::Lever(options) => levers::run(call, options).await,
        Command::History(options) => history::run(call, options).await,
        Command::CleanUp(options) => clean_up::run(call, options).await,
        Command::Validate(options) => validate::run(call, options).await,
        Command::Snapshot => inspect::snapshot(call).await,
        Command::Apply { plan } => {
            let saved = File::read(plan).and_then(|file| SavedPlan::read(&file, &mut call.layers));
            reconcile::run(call, Some(&saved.map_err(Error::usage)?)).await
        }
        Command::Simulate(options) => simulate::run(call, options).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut args::definition(), "autoscale", &mut script);
            output::print_raw(&String::from_utf8_lossy(&script))?;
            Ok(0)
        }
    }
}
