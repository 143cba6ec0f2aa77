//! The subcommands, their own arguments and their help.

use std::path::PathBuf;

use clap::{Arg, ArgMatches, value_parser};

use super::{clean_up, help, history, levers, simulate, unstick, validate};
use crate::diagnose::explain::Question;
use crate::provider::registry;

pub enum Command {
    Reconcile,
    Status,
    Cost,
    Explain(Question),
    Unstick(unstick::Options),
    Lever(levers::Options),
    History(history::Options),
    CleanUp(clean_up::Options),
    Validate(validate::Options),
    Snapshot,
    Apply { plan: PathBuf },
    Simulate(simulate::Options),
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub(super) fn read(name: &str, matches: &ArgMatches) -> Result<Self, String> {
        let texts =
            |id| matches.get_many::<String>(id).into_iter().flatten().cloned().collect::<Vec<_>>();
        Ok(match name {
            "status" => Self::Status,
            "cost" => Self::Cost,
            // kubectl takes `pod NAME` as well.
            "explain" => Self::Explain(match texts("KIND/NAME").join("/") {
                id if registry::is_group_id(&id) => Question::Group(id),
                text => text.parse()?,
            }),
            "unstick" => Self::Unstick(unstick::Options::read(matches)),
            "history" => Self::History(history::Options::read(matches)?),
            "clean-up" => Self::CleanUp(clean_up::Options::read(matches)?),
            "validate" => Self::Validate(validate::Options::read(matches)),
            "snapshot" => Self::Snapshot,
            "apply" => Self::Apply {
                plan: matches.get_one("PLAN").cloned().expect("the argument is required"),
            },
            "simulate" => Self::Simulate(simulate::Options::read(matches)?),
            "completions" => Self::Completions {
                shell: *matches.get_one("SHELL").expect("the argument is required"),
            },
            _ => levers::Options::read(name, matches)?.map_or(Self::Reconcile, Self::Lever),
        })
    }
}

/// Begins a subcommand. Each row is an example: the words after the program's name, and what they do.
pub(super) fn command(
    program: &str,
    name: &'static str,
    about: &'static str,
    rows: &[(&str, &str)],
) -> clap::Command {
    clap::Command::new(name).about(about).after_help(help::subcommand_footer(program, rows))
}

pub(super) fn all(program: &str) -> Vec<clap::Command> {
    let command = |name, about, rows: &[(&str, &str)]| command(program, name, about, rows);
    let file = |name: &'static str, help: &'static str| {
        Arg::new(name).value_parser(value_parser!(PathBuf)).help(help)
    };
    let diagnosis = [
        command(
            "status",
            "Show the state of scaling, with problems first",
            &[
                ("status", "Show the cluster on one screen"),
                ("status --from snapshot.json", "Show a snapshot instead of the cluster"),
            ],
        ),
        command(
            "explain",
            "Say why a pod is pending, a node is not scaled down or a node group does not scale",
            &[
                ("explain pod/shop/cart-0", "Say why each node group can or cannot take the pod"),
                ("explain deployment/shop/cart", "The same for all pods of a Deployment, StatefulSet or Job"),
                ("explain node/web-1", "List everything that blocks the node's scale-down"),
                ("explain group/web", "Show the group's state, and its settings with their sources"),
            ],
        )
        .arg(Arg::new("KIND/NAME").required(true).num_args(1..=2).help("pod/NAMESPACE/NAME, node/NAME or group/NAME; deployment, statefulset or job in place of pod")),
        command(
            "cost",
            "Show what the cluster costs, what could be saved and what pins expensive nodes; writes nothing",
            &[
                ("cost", "Use the prices in the settings and on the groups"),
                ("cost --config prices.yaml", "Try it with prices of your own, before anything is installed"),
                ("cost --azure-retail-prices", "On Azure, look the prices up"),
            ],
        ),
        history::definition(program),
        unstick::definition(program),
    ];
    let others = [
        validate::definition(program),
        command(
            "snapshot",
            "Print everything that the planner reads, without secrets, for use with --from",
            &[
                ("snapshot > snapshot.json", "Save a snapshot"),
                ("--from snapshot.json --expander=price", "Plan on the snapshot, offline"),
            ],
        ),
        command(
            "apply",
            "Carry out a saved plan, unless it is stale",
            &[
                ("--dry-run -o json > plan.json", "Save a plan for review"),
                ("apply plan.json --dry-run", "Check that the plan is not stale"),
                ("apply plan.json", "Carry out the plan"),
            ],
        )
        .arg(
            file("PLAN", "The output of --dry-run -o json, or - for standard input").required(true),
        ),
        simulate::definition(program),
        clean_up::definition(program),
        command(
            "completions",
            "Print a shell's completion script",
            &[(
                "completions bash > ~/.local/share/bash-completion/completions/autoscale",
                "Install it for bash",
            )],
        )
        .arg(Arg::new("SHELL").required(true).value_parser(value_parser!(clap_complete::Shell))),
    ];
    diagnosis.into_iter().chain(levers::definitions(program)).chain(others).collect()
}
