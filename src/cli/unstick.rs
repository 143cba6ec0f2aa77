//! `unstick`: show the findings, ask, and show how the repairs went.

pub(super) mod question;

use std::collections::BTreeMap;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches};

use super::{Call, Error, commands, output};
use crate::diagnose::unstick::{Finding, RepairKind, Scope};
use crate::model::{Target, counted};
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
        let kinds = |id| matches.get_many(id).into_iter().flatten().copied().collect();
        Self {
            yes: matches.get_flag("yes"),
            scope: Scope {
                groups: matches.get_many("group").into_iter().flatten().cloned().collect(),
                gives_up_waiting: matches.get_flag("give-up-waiting"),
                only: kinds("only"),
                skipped: kinds("skip"),
                declined: Vec::new(),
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
            ("unstick --skip resume-cronjob --yes", "Repair all else, and leave the CronJob suspended"),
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
    .arg(kinds("only", "Make only repairs of these kinds"))
    .arg(kinds("skip", "Make no repair of these kinds"))
}

fn kinds(name: &'static str, help: &'static str) -> Arg {
    let names = PossibleValuesParser::new(RepairKind::ALL.map(RepairKind::name));
    let parser = names.try_map(|text| {
        RepairKind::ALL.into_iter().find(|kind| kind.name() == text).ok_or("no such repair")
    });
    let argument = Arg::new(name).long(name).value_name("REPAIR").help(help);
    argument.value_parser(parser).value_delimiter(',').action(ArgAction::Append)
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
        if !options.yes && !question::can_ask() {
            print(&diagnosis)?;
            return Err(question::no_terminal());
        }
        call.watchdog.lift_deadline();
        let declined = if options.yes { Vec::new() } else { ask(&diagnosis, &shown)? };
        let scope = Scope { declined, ..options.scope.clone() };
        let shown: Vec<Finding> = shown.into_iter().map(|it| scope.narrow(it)).collect();
        // A new deadline, as the person may have taken their time.
        let context = call.request().start_clock(&settings);
        let repairing = async {
            let session = Session::open(call.request(), &context).await?;
            let consent = Consent { scope: &scope, shown: &shown, covers_all: options.yes };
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

/// Returns the repairs that the person turns down, of those that are left once they agree to any.
fn ask(diagnosis: &Diagnosis, shown: &[Finding]) -> Result<Vec<(Target, RepairKind)>, Error> {
    let repairs = counted(diagnosis.repairs(), "repair");
    let answer =
        question::ask(&diagnosis.render(), &format!("Make {repairs}? [y/N] or p to pick:"));
    if question::is_yes(&answer) {
        return Ok(Vec::new());
    } else if !matches!(answer.as_str(), "p" | "pick") {
        return Err(question::declined());
    }
    // Findings that share a write are agreed to together.
    let mut writes: BTreeMap<(Target, RepairKind), Vec<&str>> = BTreeMap::new();
    for finding in shown {
        if let (Some(kind), Some(repair)) = (finding.repair_kind, &finding.repair) {
            writes.entry((finding.target.clone(), kind)).or_default().push(repair);
        }
    }
    let all = writes.len();
    writes.retain(|(target, _), repairs| {
        !question::is_yes(&question::ask(
            "",
            &format!("{target}: {}? [y/N]", repairs.join(", and ")),
        ))
    });
    if writes.len() == all { Err(question::declined()) } else { Ok(writes.into_keys().collect()) }
}
