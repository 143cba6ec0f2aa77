//! The grammar of the command line, built from the table of flags.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, value_parser};

use super::commands::{self, Command};
use super::help::{self, Page};
use super::mistakes;
use crate::diagnose::explain::{Question, Workload};
use crate::pass::view::Files;
use crate::report::style::inert;
use crate::settings::{Arity, Flag, Value};

/// Arguments that take a value and are no settings.
const VALUED: &[&str] =
    &["-o", "-v", "-n", "--from", "--with", "--group", "--add-group", "--at", "--duration"];

pub struct Invocation {
    /// How a person calls this binary.
    pub program: String,
    pub command: Command,
    pub flags: Vec<(&'static Flag, Vec<String>)>,
    pub files: Files,
}

impl Invocation {
    fn check(&self, name: &str) -> Result<(), String> {
        let takes_with = matches!(
            self.command,
            Command::Reconcile
                | Command::Status
                | Command::Cost
                | Command::Explain(_)
                | Command::Simulate(_)
        );
        let takes_from =
            takes_with || matches!(self.command, Command::Unstick(_) | Command::Snapshot);
        let takes_watch = matches!(self.command, Command::Reconcile | Command::Simulate(_));
        let is_given = |name| self.flags.iter().any(|(flag, _)| flag.name == name);
        let names_namespace = is_given("namespace");
        match &self.command {
            _ if is_given("watch") && !takes_watch => {
                Err(format!("{name} runs once and does not take --watch; remove that flag"))
            }
            Command::Reconcile if is_given("watch") && !self.files.is_empty() => {
                Err("--from and --with make one plan, so there is nothing to watch; remove --watch"
                    .into())
            }
            Command::Simulate(_) if is_given("watch") && !self.files.from.is_empty() => Err(
                "--watch changes when a pass runs, not where a cluster comes to rest; remove it"
                    .into(),
            ),
            Command::Simulate(options) => options.check(&self.files),
            _ if !takes_from && !self.files.from.is_empty() => {
                Err(format!("{name} does not take --from; remove that flag"))
            }
            _ if !takes_with && !self.files.with.is_empty() => {
                Err(format!("{name} does not take --with; remove that flag"))
            }
            Command::Unstick(options) if options.yes && !self.files.is_empty() => {
                Err("a file cannot be repaired; drop --from or --yes".into())
            }
            // kubectl's habit would silently plan under the wrong settings.
            Command::Explain(Question::Pod(name)) if names_namespace && !name.contains('/') => {
                Err(format!(
                    "--namespace says where autoscale is installed; write pod/NAMESPACE/{name}"
                ))
            }
            Command::Explain(Question::Workload(Workload { kind, name }))
                if names_namespace && !name.contains('/') =>
            {
                Err(format!(
                    "--namespace says where autoscale is installed; write {kind}/NAMESPACE/{name}"
                ))
            }
            _ => Ok(()),
        }
    }
}

/// Says how a person calls this binary. kubectl runs `kubectl-node_pools` for `kubectl node-pools`.
fn program(path: Option<&OsString>) -> String {
    let plug_in =
        path.and_then(|path| Path::new(path).file_name()?.to_str()?.strip_prefix("kubectl-"));
    plug_in.map_or("autoscale".into(), |name| {
        format!("kubectl {}", name.replace('-', " ").replace('_', "-"))
    })
}

/// Gives the whole grammar, with no flag hidden.
pub fn definition() -> clap::Command {
    grammar("autoscale", Page::AllFlags)
}

/// Builds the grammar. It takes every flag with every subcommand, and `page` says only which ones the help lists.
fn grammar(program: &str, page: Page) -> clap::Command {
    let files = |name: &'static str, help: &'static str| {
        let argument = Arg::new(name).long(name).action(ArgAction::Append).value_name("FILE");
        argument.value_parser(value_parser!(PathBuf)).help(help).help_heading("Run")
    };
    let flags = Flag::all().map(argument).chain([
        files("from", "Plan offline on a snapshot or on `kubectl get` dumps; implies --dry-run"),
        files("with", "Add the workloads of this manifest to the plan; implies --dry-run"),
    ]);
    let flags = flags.map(|flag| {
        let is_listed = page.lists(flag.get_id().as_str());
        flag.global(true).hide(!is_listed)
    });
    // clap's short layout for `--help` too: it keeps a flag and its description on one line.
    let help_flag =
        Arg::new("help").short('h').long("help").action(ArgAction::HelpShort).help("Print help");
    let command = clap::Command::new("autoscale")
        .bin_name(program)
        .version(env!("CARGO_PKG_VERSION"))
        .about("A Kubernetes node autoscaler that does one reconcile pass and exits")
        .after_help(help::main_footer(program, page))
        .disable_help_subcommand(true)
        .disable_help_flag(true)
        .subcommands(commands::all(program))
        .arg(help_flag.global(true))
        .args(flags);
    // Piped help is not wrapped, so that grep finds whole lines.
    if io::stdout().is_terminal() { command.max_term_width(120) } else { command.term_width(0) }
}

fn argument(flag: &'static Flag) -> Arg {
    let short = match flag.name {
        "output" => Some('o'),
        "v" => Some('v'),
        "namespace" => Some('n'),
        _ => None,
    };
    let argument = Arg::new(flag.name)
        .long(flag.name)
        .short(short)
        .action(ArgAction::Append)
        .value_name(flag.placeholder)
        .help(help::describe(flag))
        .help_heading(flag.heading);
    match flag.arity {
        Arity::Switch => {
            argument.num_args(0..=1).require_equals(true).default_missing_value("true")
        }
        Arity::Single | Arity::Chain | Arity::List => argument.allow_hyphen_values(true),
    }
}

/// Parses the command line. The error is the help, the version, or a mistake in one line.
pub fn parse(arguments: Vec<OsString>) -> Result<Invocation, clap::Error> {
    let program = program(arguments.first());
    let invalid = |message: String| {
        clap::Error::raw(ErrorKind::InvalidValue, format!("{}\n", inert(&message)))
    };
    let (arguments, subcommand) =
        normalize(arguments, &commands::all(&program)).map_err(invalid)?;
    let page = match &subcommand {
        Some(name) => Page::Subcommand(name),
        None if arguments.iter().any(|argument| argument == "--help") => Page::AllFlags,
        None => Page::Everyday,
    };
    let matches = match grammar(&program, page).try_get_matches_from(arguments) {
        Ok(matches) => matches,
        Err(error) if error.use_stderr() => {
            return Err(invalid(mistakes::describe(&error, &page.command(&program))));
        }
        Err(help) => return Err(help),
    };
    let (name, matches): (&str, &ArgMatches) = matches.subcommand().unwrap_or(("", &matches));
    let flags = Flag::all()
        .filter_map(|flag| Some((flag, matches.get_many::<String>(flag.name)?.cloned().collect())));
    let paths = |id| matches.get_many(id).into_iter().flatten().cloned().collect();
    let command = Command::read(name, matches).map_err(invalid)?;
    let files = Files { from: paths("from"), with: paths("with") };
    let invocation = Invocation { program, command, flags: flags.collect(), files };
    invocation.check(name).map_err(invalid)?;
    Ok(invocation)
}

/// Spells `_` in flag names as `-`, and moves the subcommand to the front: clap would let a list
/// flag given after it replace the uses before it. Also returns the subcommand's name.
fn normalize(
    arguments: Vec<OsString>,
    subcommands: &[clap::Command],
) -> Result<(Vec<OsString>, Option<String>), String> {
    let mut rest = arguments.into_iter().peekable();
    let mut normal: Vec<OsString> = rest.next().into_iter().collect();
    let mut subcommand = None;
    while let Some(argument) = rest.next() {
        let text = argument.to_str().unwrap_or_default();
        let (name, value) =
            text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
        let flag = name.strip_prefix("--").and_then(Flag::named);
        match (flag, value) {
            (Some(flag), Some(value)) => normal.push(format!("--{}={value}", flag.name).into()),
            (Some(flag), None) if flag.arity == Arity::Switch => {
                // Cluster Autoscaler would take `--flag false` as true, which nobody means.
                if let Some(stray) = rest
                    .peek()
                    .and_then(|next| next.to_str())
                    .filter(|next| bool::parse(next).is_ok())
                {
                    return Err(format!(
                        "a switch takes its value after `=`; write --{}={stray}",
                        flag.name
                    ));
                }
                normal.push(format!("--{}", flag.name).into());
            }
            (Some(flag), None) => {
                let value = rest.next_if(|next| !next.to_string_lossy().starts_with("--"));
                normal.extend([
                    format!("--{}", flag.name).into(),
                    value.ok_or_else(|| {
                        format!("--{0} needs a value; write --{0}={1}", flag.name, flag.placeholder)
                    })?,
                ]);
            }
            _ if VALUED.contains(&text) => normal.extend([argument].into_iter().chain(rest.next())),
            _ if text == "--" => normal.extend([argument].into_iter().chain(rest.by_ref())),
            _ if subcommand.is_none()
                && subcommands.iter().any(|command| command.get_name() == text) =>
            {
                subcommand = Some(text.to_owned());
                normal.insert(normal.len().min(1), argument);
            }
            _ => normal.push(argument),
        }
    }
    Ok((normal, subcommand))
}
