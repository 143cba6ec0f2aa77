//! The result goes to stdout and the log to stderr.

use std::io::{self, IsTerminal, Write};

use serde::Serialize;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::Error;
use crate::report::Report;
use crate::report::style::{BAD, inert, is_active, paint};
use crate::settings::{LogFormat, Output, Settings};

pub(super) fn print(
    result: &impl Serialize,
    output: Output,
    as_text: impl FnOnce() -> String,
) -> Result<(), Error> {
    match output {
        Output::Text => write(anstream::stdout().lock(), &as_text()),
        Output::Json => print_raw(&json(result)?),
        Output::JsonLines => {
            print_raw(&escaped(serde_json::to_string(result).map_err(unformatted)? + "\n"))
        }
        Output::Yaml => print_raw(&yaml(result)?),
    }
}

fn json(result: &impl Serialize) -> Result<String, Error> {
    Ok(escaped(serde_json::to_string_pretty(result).map_err(unformatted)? + "\n"))
}

pub(super) fn yaml(result: &impl Serialize) -> Result<String, Error> {
    match serde_saphyr::to_string(result).map_err(unformatted)? {
        // The YAML writer lets direction marks stand. JSON is YAML too, and can escape them.
        yaml if yaml.contains(needs_escape) => json(result),
        yaml => Ok(yaml),
    }
}

fn unformatted(error: impl std::fmt::Display) -> Error {
    Error::Failed(format!("cannot format the result: {error}"))
}

/// Sets one result apart from the one before it.
pub(super) fn print_separator(output: Output) -> Result<(), Error> {
    match output {
        Output::Text => print_raw("\n"),
        Output::Yaml => print_raw("---\n"),
        Output::Json | Output::JsonLines => Ok(()),
    }
}

fn needs_escape(c: char) -> bool {
    c != '\n' && is_active(c)
}

/// Escapes DEL, the C1 controls and direction marks. JSON lets them stand, and terminals act on
/// them.
fn escaped(json: String) -> String {
    if !json.contains(needs_escape) {
        return json;
    }
    let mut safe = String::new();
    for c in json.chars() {
        if needs_escape(c) {
            safe.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            safe.push(c);
        }
    }
    safe
}

pub(super) fn print_raw(text: &str) -> Result<(), Error> {
    write(io::stdout().lock(), text)
}

/// Writes the text. A reader that has seen enough, like `head`, is no failure.
fn write(mut stdout: impl Write, text: &str) -> Result<(), Error> {
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Failed(format!("cannot write the result: {error}")))
        }
        _ => Ok(()),
    }
}

pub(super) fn print_error(message: &str) {
    if tracing::dispatcher::has_been_set() && !io::stderr().is_terminal() {
        tracing::error!("{}", inert(message));
    } else {
        // With stderr closed there is nobody left to tell.
        let _ = writeln!(anstream::stderr(), "{} {}", paint(BAD, "error:"), inert(message));
    }
}

/// Starts the log. Only our own lines are let through: libraries log headers, and with them tokens.
pub(super) fn start_log(settings: &Settings) {
    let level = match settings.verbosity {
        0 => Level::WARN,
        1..=4 => Level::INFO,
        _ => Level::DEBUG,
    };
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let lines = match settings.logging_format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    // It fails only when a log has been started already.
    let _ = tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level))
        .try_init();
}

pub(super) fn log_report(report: &Report, settings: &Settings) {
    // A person at a terminal is about to read the same in the report.
    let is_watched =
        settings.output == Output::Text && io::stdout().is_terminal() && io::stderr().is_terminal();
    for action in report.actions.iter().filter(|action| !is_watched || action.only_updates_state())
    {
        let subject = inert(&action.target.to_string()).into_owned();
        tracing::info!(kind = %action.kind, subject, before = %action.before, after = %action.after, result = ?action.result, "{}", inert(&action.why.message()));
    }
    if is_watched {
        return;
    }
    for problem in
        report.errors.iter().filter(|problem| Some(&problem.why) != report.cause.as_ref())
    {
        tracing::warn!(subject = &*inert(&problem.target.to_string()), reason = %problem.why.reason, "{}", inert(&problem.why.message()));
    }
}
