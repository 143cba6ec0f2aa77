//! `history`: what was done, and why.

use clap::{Arg, ArgMatches};

use super::{Call, Error, commands, output};
use crate::pass::live::history::{self, Moment, Query};
use crate::provider::registry;
use crate::report::history::Subject;

pub struct Options(Query);

impl Options {
    pub(super) fn read(matches: &ArgMatches) -> Result<Self, String> {
        // kubectl takes `node NAME` as well.
        let words: Vec<String> =
            matches.get_many("KIND/NAME").into_iter().flatten().cloned().collect();
        let moment = |name| {
            let parsed = matches.get_one::<String>(name).map(|text| text.parse::<Moment>());
            parsed.transpose().map_err(|error| format!("--{name}: {error}"))
        };
        Ok(Self(Query {
            subject: if words.is_empty() { Subject::Cluster } else { subject(&words.join("/"))? },
            since: moment("since")?,
            until: moment("until")?,
        }))
    }
}

fn subject(text: &str) -> Result<Subject, String> {
    match text.split_once('/').filter(|(_, name)| !name.is_empty()) {
        _ if registry::is_group_id(text) => Ok(Subject::Group(text.into())),
        Some(("group" | "groups", name)) => Ok(Subject::Group(name.into())),
        Some(("node" | "nodes" | "no", name)) => Ok(Subject::Node(name.into())),
        _ => Err(format!("there is no history of {text:?}; write group/NAME or node/NAME")),
    }
}

pub(super) fn definition(program: &str) -> clap::Command {
    let moment = |name: &'static str, help: &'static str| {
        Arg::new(name).long(name).value_name("WHEN").help(help)
    };
    commands::command(
        program,
        "history",
        "Show what was scaled and why, with the workloads and the cost",
        &[
            ("history --since 12h", "Show the last 12 hours"),
            ("history group/web --since 7d", "Show a week of one group"),
            ("history node/web-1", "Say why a node was drained or removed"),
        ],
    )
    .arg(Arg::new("KIND/NAME").num_args(1..=2).help("group/NAME or node/NAME; without it, everything"))
    .arg(moment("since", "So long ago, like 12h or 7d, or a time like 2026-01-31T03:00:00Z [default: a day before --until]"))
    .arg(moment("until", "The end of the period, written like --since [default: now]"))
}

pub(super) async fn run(call: &Call, Options(query): &Options) -> Result<u8, Error> {
    if !call.invocation.files.is_empty() {
        return Err(Error::usage("history reads the cluster, and takes no --from or --with"));
    }
    let settings = call.request().local_settings()?;
    output::start_log(&settings);
    let history = history::read(call.request(), &settings, query).await?;
    output::print(&history, settings.output, || history.render())?;
    Ok(0)
}
