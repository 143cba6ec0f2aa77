//! The grammar of the command line, built from the table of flags.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, value_parser};

use super::commands::{self, Command};
use crate::diagnose::explain::Question;
use crate::pass::view::Files;
use crate::report::style::inert;
use crate::settings::{Arity, Flag, Value};

/// The flags that `-h` shows. `--help` shows all.
const EVERYDAY: [&str; 14] = [
    "dry-run",
    "output",
    "detailed-exit-code",
    "timeout",
    "config",
    "kubeconfig",
    "context",
    "namespace",
    "cloud-provider",
    "cloud-config",
    "node-group-auto-discovery",
    "expander",
    "scale-down-unneeded-time",
    "scale-down-utilization-threshold",
];

const SETTINGS_NOTE: &str = "\
Flags have Cluster Autoscaler's names and defaults. Each can also be set as an AUTOSCALE_* variable,
in --config FILE, or in the ConfigMap `autoscale`. A switch is turned off with --flag=false.";

/// Arguments that take a value and are no settings.
const VALUED: [&str; 6] = ["-o", "-v", "-n", "--from", "--with", "--group"];

pub struct Invocation {
    /// How a person calls this binary.
    pub program: String,
    pub command: Command,
    pub flags: Vec<(&'static Flag, Vec<String>)>,
    pub files: Files,
}

impl Invocation {
    fn check(&self, name: &str) -> Result<(), String> {
        let takes_with = matches!(self.command, Command::Reconcile | Command::Status | Command::Explain(_));
        let takes_from = takes_with || matches!(self.command, Command::Unstick(_) | Command::Snapshot);
        let names_namespace = self.flags.iter().any(|(flag, _)| flag.name == "namespace");
        match &self.command {
            _ if !takes_from && !self.files.from.is_empty() => Err(format!("{name} does not take --from")),
            _ if !takes_with && !self.files.with.is_empty() => Err(format!("{name} does not take --with")),
            Command::Unstick(options) if options.yes && !self.files.is_empty() => {
                Err("a file cannot be repaired; drop --from or --yes".into())
            }
            // kubectl's habit would silently plan under the wrong settings.
            Command::Explain(Question::Pod(name)) if names_namespace && !name.contains('/') => {
                Err(format!("--namespace says where autoscale is installed; write pod/NAMESPACE/{name}"))
            }
            _ => Ok(()),
        }
    }
}

/// kubectl runs `kubectl-node_pools` for `kubectl node-pools`.
fn program(path: Option<&OsString>) -> String {
    let plug_in = path.and_then(|path| Path::new(path).file_name()?.to_str()?.strip_prefix("kubectl-"));
    plug_in.map_or("autoscale".into(), |name| format!("kubectl {}", name.replace('-', " ").replace('_', "-")))
}

pub fn definition() -> clap::Command {
    named("autoscale")
}

fn named(program: &str) -> clap::Command {
    let examples = commands::examples(
        program,
        &[
            ("simulate", "Watch it work, no cluster needed"),
            ("status", "See how scaling stands"),
            ("--dry-run -o json", "Print what one pass would do"),
            ("--with app.yaml", "See which nodes a workload would need"),
            ("", "Run one pass"),
        ],
    );
    let files = |name: &'static str, help: &'static str| {
        let argument = Arg::new(name).long(name).global(true).action(ArgAction::Append).value_name("FILE");
        argument.value_parser(value_parser!(PathBuf)).help(help).help_heading("Run")
    };
    clap::Command::new("autoscale")
        .bin_name(program)
        .version(env!("CARGO_PKG_VERSION"))
        .about("A Kubernetes node autoscaler that does one reconcile pass and exits")
        .after_help(format!("{examples}\n\n{SETTINGS_NOTE}"))
        .max_term_width(120)
        .disable_help_subcommand(true)
        .subcommands(commands::all(program))
        .args(Flag::all().map(argument))
        .arg(files("from", "Plan offline on a snapshot or on `kubectl get` dumps; implies --dry-run"))
        .arg(files("with", "Add the workloads of this manifest to the plan; implies --dry-run"))
}

fn argument(flag: &'static Flag) -> Arg {
    let is_worth_showing = flag.support.has_effect() && !flag.default.is_empty() && flag.default != "false";
    let default = if is_worth_showing { format!(" [default: {}]", flag.default) } else { String::new() };
    let argument = Arg::new(flag.name)
        .long(flag.name)
        .short(
            [("output", 'o'), ("v", 'v'), ("namespace", 'n')]
                .iter()
                .find(|(name, _)| *name == flag.name)
                .map(|(_, short)| *short),
        )
        .global(true)
        .action(ArgAction::Append)
        .value_name(flag.placeholder)
        .help(format!("{}{default}", flag.help))
        .help_heading(flag.heading)
        .hide_short_help(!EVERYDAY.contains(&flag.name));
    match flag.arity {
        Arity::Switch => argument.num_args(0..=1).require_equals(true).default_missing_value("true"),
        Arity::Single | Arity::Chain | Arity::List => argument.allow_hyphen_values(true),
    }
}

pub fn parse(arguments: Vec<OsString>) -> Result<Invocation, clap::Error> {
    let program = program(arguments.first());
    let mut definition = named(&program);
    let invalid = |message: String| clap::Error::raw(ErrorKind::InvalidValue, format!("{}\n", inert(&message)));
    let arguments = normalize(arguments, &definition).map_err(invalid)?;
    let matches = definition.try_get_matches_from_mut(arguments)?;
    let (name, matches): (&str, &ArgMatches) = matches.subcommand().unwrap_or(("", &matches));
    let flags = Flag::all().filter_map(|flag| Some((flag, matches.get_many::<String>(flag.name)?.cloned().collect())));
    let paths = |id| matches.get_many(id).into_iter().flatten().cloned().collect();
    let command = Command::read(name, matches).map_err(invalid)?;
    let invocation = Invocation {
        program,
        command,
        flags: flags.collect(),
        files: Files { from: paths("from"), with: paths("with") },
    };
    invocation.check(name).map_err(invalid)?;
    Ok(invocation)
}

/// Spells `_` in flag names as `-`, and moves the subcommand to the front: clap would let a list
/// flag given after it replace the uses before it.
fn normalize(arguments: Vec<OsString>, definition: &clap::Command) -> Result<Vec<OsString>, String> {
    let mut rest = arguments.into_iter().peekable();
    let mut normal: Vec<OsString> = rest.next().into_iter().collect();
    let mut has_subcommand = false;
    while let Some(argument) = rest.next() {
        let text = argument.to_str().unwrap_or_default();
        let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
        let flag = name.strip_prefix("--").and_then(Flag::named);
        match (flag, value) {
            (Some(flag), Some(value)) => normal.push(format!("--{}={value}", flag.name).into()),
            (Some(flag), None) if flag.arity == Arity::Switch => {
                // Cluster Autoscaler would take `--flag false` as true, which nobody means.
                if let Some(stray) = rest.peek().and_then(|next| next.to_str()).filter(|next| bool::parse(next).is_ok())
                {
                    return Err(format!("a switch takes its value after `=`; write --{}={stray}", flag.name));
                }
                normal.push(format!("--{}", flag.name).into());
            }
            (Some(flag), None) => {
                let value = rest.next_if(|next| !next.to_string_lossy().starts_with("--"));
                normal.extend([
                    format!("--{}", flag.name).into(),
                    value.ok_or_else(|| format!("--{} needs a value ({})", flag.name, flag.placeholder))?,
                ]);
            }
            _ if VALUED.contains(&text) => normal.extend([argument].into_iter().chain(rest.next())),
            _ if text == "--" => normal.extend([argument].into_iter().chain(rest.by_ref())),
            _ if !has_subcommand && definition.find_subcommand(text).is_some() => {
                has_subcommand = true;
                normal.insert(normal.len().min(1), argument);
            }
            _ => normal.push(argument),
        }
    }
    Ok(normal)
}
