//! `simulate`: play a scenario, or with `--from` compare two futures of a real cluster.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, value_parser};

use super::{Call, Error, commands, output};
use crate::model::{Span, Timestamp};
use crate::pass::view::{Depth, Files, View};
use crate::report::no_groups;
use crate::settings::{Document, Settings};
use crate::simulate::replay::{AddedGroups, Changes, Comparison, Replay};
use crate::simulate::{self, Scenario};

const USUAL_LIMIT: Span = Span::minutes(12 * 60);

pub struct Options {
    scenario: Option<PathBuf>,
    at: Option<Timestamp>,
    limit: Option<Span>,
    added_groups: Vec<PathBuf>,
}

impl Options {
    pub(super) fn read(matches: &ArgMatches) -> Result<Self, String> {
        let text = |id| matches.get_one::<String>(id);
        Ok(Self {
            scenario: matches.get_one("SCENARIO").cloned(),
            at: text("at").map(|it| it.parse()).transpose().map_err(|it| format!("--at: {it}"))?,
            limit: text("duration")
                .map(|it| it.parse())
                .transpose()
                .map_err(|it| format!("--duration: {it}"))?,
            added_groups: matches.get_many("add-group").into_iter().flatten().cloned().collect(),
        })
    }

    pub(super) fn check(&self, files: &Files) -> Result<(), String> {
        let changes_a_cluster = self.at.is_some()
            || self.limit.is_some()
            || !self.added_groups.is_empty()
            || !files.with.is_empty();
        if files.from.is_empty() && changes_a_cluster {
            Err("--with, --add-group, --at and --duration change a real cluster's simulation; add --from SNAPSHOT".into())
        } else if !files.from.is_empty() && self.scenario.is_some() {
            Err("simulate plays a scenario or --from, not both; remove one of them".into())
        } else {
            Ok(())
        }
    }
}

pub(super) fn definition(program: &str) -> clap::Command {
    let flag = |name: &'static str, value: &'static str, help: &'static str| {
        Arg::new(name).long(name).value_name(value).help(help)
    };
    commands::command(
        program,
        "simulate",
        "Run many passes on a simulated cluster and cloud, or on a copy of your own",
        &[
            ("simulate", "Run the built-in tour"),
            ("simulate day.yaml", "Run your own scenario"),
            ("simulate --from snapshot.json --expander=price", "See what a setting would change"),
            ("simulate --from snapshot.json --with app.yaml", "See what a workload would change"),
        ],
    )
    .arg(
        Arg::new("SCENARIO")
            .value_parser(value_parser!(PathBuf))
            .help("A scenario in YAML; without one, a built-in tour"),
    )
    .arg(flag(
        "at",
        "TIME",
        "With --from: play the changed cluster from this time, like 2026-01-31T08:00:00Z",
    ))
    .arg(
        flag(
            "add-group",
            "FILE",
            "With --from: add the groups in this file, written as in a scenario",
        )
        .action(ArgAction::Append)
        .value_parser(value_parser!(PathBuf)),
    )
    .arg(flag(
        "duration",
        "DURATION",
        "With --from: the most simulated time in which to come to rest [default: 12h]",
    ))
}

pub(super) async fn run(call: &Call, options: &Options) -> Result<u8, Error> {
    if !call.invocation.files.from.is_empty() {
        return compare(call, options).await;
    }
    let scenario = options
        .scenario
        .as_deref()
        .map_or_else(Scenario::built_in, Scenario::read)
        .map_err(Error::usage)?;
    let settings = scenario.settings(call.layers.clone()).map_err(Error::usage)?;
    let timeline = simulate::play(&scenario, &settings).await;
    output::print(&timeline, settings.output, || timeline.render())?;
    Ok(0)
}

async fn compare(call: &Call, options: &Options) -> Result<u8, Error> {
    let files = &call.invocation.files;
    let additions = files.additions()?;
    let added_groups = AddedGroups::read(&options.added_groups)
        .map_err(|error| Error::Usage(format!("--add-group: {error:#}")))?;
    let unchanged = Files { from: files.from.clone(), with: Vec::new() };
    let View { snapshot, layers, settings, plan, .. } =
        View::take(call.request(), &unchanged, Depth::Everything).await?;
    if plan.groups.is_empty() && options.added_groups.is_empty() {
        return Err(Error::Failed(no_groups().message()));
    }
    // `--timeout` is for each simulated pass, and `--duration` bounds their number.
    call.watchdog.lift_deadline();

    let todays = layers.only(|source| !source.is_given_now());
    let differing = layers.differences_from(&todays);
    let changes = Changes {
        at: options.at,
        added_groups: added_groups.names(),
        added_workloads: additions.iter().flat_map(|it| it.names()).collect(),
        notes: additions.iter().flat_map(|it| it.notes()).chain(unread(&differing)).collect(),
        settings: differing,
    };
    let (time, limit) = (snapshot.now, options.limit.unwrap_or(USUAL_LIMIT));
    let mut changed = Replay {
        snapshot: snapshot.clone(),
        settings: &settings,
        added_groups: &added_groups,
        start: options.at.unwrap_or(time),
        limit,
    };
    if let Some(additions) = &additions {
        additions.deploy_to(&mut changed.snapshot);
    }
    let changed = changed.play().await.map_err(Error::usage)?;
    let baseline = if changes == Changes::default() {
        changed.clone()
    } else {
        // So that the two differ in nothing but the changes.
        let settings =
            &Settings { timeout: settings.timeout, ..todays.settings().map_err(Error::usage)? };
        let added_groups = &AddedGroups::default();
        Replay { snapshot, settings, added_groups, start: time, limit }
            .play()
            .await
            .map_err(Error::usage)?
    };
    let comparison = Comparison::new(time, changes, baseline, changed);
    call.print(&comparison, settings.output, || comparison.render())?;
    Ok(comparison.exit_code(settings.detailed_exit_code))
}

/// Warns of the changed settings that decide what is read, as they cannot add to a snapshot.
fn unread(settings: &Document) -> impl Iterator<Item = String> {
    const READING: [&str; 7] = [
        "cloud-provider",
        "nodes",
        "node-group-auto-discovery",
        "azure-retail-prices",
        "enable-provisioning-requests",
        "capacity-buffer-controller-enabled",
        "capacity-buffer-pod-injection-enabled",
    ];
    READING.into_iter().filter(|flag| settings.has(flag)).map(|flag| {
        format!("--{flag} decides what is read, so a snapshot has those objects only if it was taken with it")
    })
}
