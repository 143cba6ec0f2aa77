//! The subcommands, their own arguments and their help.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, value_parser};

use super::unstick;
use crate::diagnose::explain::Question;
use crate::diagnose::unstick::Scope;

pub enum Command {
    Reconcile,
    Status,
    Explain(Question),
    Unstick(unstick::Options),
    Snapshot,
    Apply { plan: PathBuf },
    Simulate { scenario: Option<PathBuf> },
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub(super) fn read(name: &str, matches: &ArgMatches) -> Result<Self, String> {
        let texts = |id| matches.get_many::<String>(id).into_iter().flatten().cloned().collect::<Vec<_>>();
        Ok(match name {
            "status" => Self::Status,
            // kubectl takes `pod NAME` as well.
            "explain" => Self::Explain(texts("KIND/NAME").join("/").parse()?),
            "unstick" => Self::Unstick(unstick::Options {
                yes: matches.get_flag("yes"),
                scope: Scope { groups: texts("group"), gives_up_waiting: matches.get_flag("give-up-waiting") },
            }),
            "snapshot" => Self::Snapshot,
            "apply" => Self::Apply { plan: matches.get_one("PLAN").cloned().expect("the argument is required") },
            "simulate" => Self::Simulate { scenario: matches.get_one("SCENARIO").cloned() },
            "completions" => Self::Completions { shell: *matches.get_one("SHELL").expect("the argument is required") },
            _ => Self::Reconcile,
        })
    }
}

/// Each row is the words after the program's name, and what they do.
pub(super) fn examples(program: &str, rows: &[(&str, &str)]) -> String {
    let width = rows.iter().map(|(words, _)| words.len()).max().unwrap_or(0);
    let lines = rows.iter().map(|(words, purpose)| format!("\n  {program} {words:width$}  {purpose}"));
    format!("Examples:{}", lines.collect::<String>())
}

pub(super) fn all(program: &str) -> [clap::Command; 7] {
    let command = |name: &'static str, about: &'static str, rows: &[(&str, &str)]| {
        clap::Command::new(name).about(about).after_help(examples(program, rows))
    };
    let file = |name: &'static str, help: &'static str| Arg::new(name).value_parser(value_parser!(PathBuf)).help(help);
    [
        command(
            "status",
            "Show how scaling stands, and what needs attention first",
            &[("status", "One screen about the cluster"), ("status --from snapshot.json", "The same, offline")],
        ),
        command(
            "explain",
            "Say why a pod waits, a node stays or a group stands still",
            &[
                ("explain pod/shop/cart-0", "Each group's answer to the pod"),
                ("explain node/web-1", "Everything that keeps the node"),
                ("explain group/web", "Its state, and its settings with their sources"),
            ],
        )
        .arg(Arg::new("KIND/NAME").required(true).num_args(1..=2).help("pod/NAMESPACE/NAME, node/NAME or group/NAME")),
        command(
            "unstick",
            "Find what froze scaling, and repair it; evicts no pod",
            &[
                ("unstick --dry-run", "Only show the findings and repairs"),
                ("unstick", "Show them, and ask"),
                ("unstick --group web --yes", "Repair one group, and lift its backoff"),
            ],
        )
        .arg(Arg::new("yes").long("yes").short('y').action(ArgAction::SetTrue).help("Repair without asking"))
        .arg(
            Arg::new("group")
                .long("group")
                .value_name("NAME")
                .action(ArgAction::Append)
                .help("Only this group and its nodes; may be repeated"),
        )
        .arg(
            Arg::new("give-up-waiting")
                .long("give-up-waiting")
                .action(ArgAction::SetTrue)
                .help("Take back the nodes that have not joined yet, whatever their group's timeout"),
        ),
        command(
            "snapshot",
            "Print all that the planner sees, without secrets, for --from",
            &[
                ("snapshot > snapshot.json", "Save it"),
                ("--from snapshot.json --expander=price", "Plan on it, offline"),
            ],
        ),
        command(
            "apply",
            "Carry out a saved plan, unless it is stale",
            &[
                ("--dry-run -o json > plan.json", "Save a plan for review"),
                ("apply plan.json --dry-run", "Check that it still holds"),
                ("apply plan.json", "Carry it out"),
            ],
        )
        .arg(file("PLAN", "The output of --dry-run -o json, or - for standard input").required(true)),
        command(
            "simulate",
            "Play many passes over an in-memory cluster and cloud",
            &[("simulate", "A built-in tour"), ("simulate day.yaml", "Your own scenario")],
        )
        .arg(file("SCENARIO", "A scenario in YAML; without one, a built-in tour")),
        command(
            "completions",
            "Print a shell's completion script",
            &[("completions bash > ~/.local/share/bash-completion/completions/autoscale", "")],
        )
        .arg(Arg::new("SHELL").required(true).value_parser(value_parser!(clap_complete::Shell))),
    ]
}
