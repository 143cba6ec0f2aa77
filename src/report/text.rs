//! A report for people.

use std::collections::BTreeMap;

use anstyle::Style;

use super::style::{BAD, CAUTION, FAINT, GOOD, HEADING, PLAIN, paint, section, table};
use super::{Action, Basis, Outcome, PassStatus, Report, WhatIf, levers};
use crate::model::{Problem, Reason, Timestamp, counted, listed};
use crate::plan::{
    CapacityFinding, CapacityStage, CostFinding, GroupFinding, MoveFinding, MoveStage, NodeFinding,
    PodFinding,
};

/// Longer lists are cut; `-o json` has them whole.
pub(super) const MOST_ROWS: usize = 20;

pub fn render(report: &Report) -> String {
    if report.groups.is_empty() {
        return without_plan(report);
    }
    let now = report.time;
    let shown: Vec<&Action> =
        report.actions.iter().filter(|action| !action.only_updates_state()).collect();
    let count =
        if shown.is_empty() { "no scaling action".into() } else { counted(shown.len(), "action") };
    let headline = if report.shadow.is_some() {
        format!("Shadow: {count} planned, no node or group changed")
    } else if report.dry_run {
        format!("Dry run: {count} planned, nothing written")
    } else {
        format!("The pass ran {count}")
    };
    let faults = if report.errors.is_empty() {
        String::new()
    } else {
        paint(BAD, &format!(", {}", counted(report.errors.len(), "error")))
    };
    [
        format!(
            "{}{faults} {}\n",
            paint(HEADING, &headline),
            paint(FAINT, &format!("({})", report.time))
        ),
        section("Errors", &errors(&report.errors, now)),
        section("Actions", &actions(shown, now)),
        report.shadow.as_ref().map(|it| it.render()).unwrap_or_default(),
        section(
            "What the workloads of --with would need",
            &report.what_if.as_ref().map(what_if).unwrap_or_default(),
        ),
        section("Levers", &levers::lines(&levers::of(&report.groups), now)),
        section("Groups", &groups(&report.groups, now)),
        section("Headroom and schedules", &headroom_and_schedules(&report.groups, now)),
        section("Cost", &cost(report.cost.as_ref())),
        section("Requests, gangs and buffers", &capacity(&report.capacity, MOST_ROWS, now)),
        section("Moves", &moves(&report.moves, MOST_ROWS, now)),
        section("Pending pods", &pending_pods(&report.pending_pods, now)),
        section(
            "Settings that differ from the cluster's",
            &report.basis.as_ref().map(own_settings).unwrap_or_default(),
        ),
        section("Nodes that are not scaled down", &nodes(&report.nodes, now)),
    ]
    .concat()
}

/// Says why the pass stood back, or what has moved since a saved plan. A failure goes to stderr,
/// and once is enough.
fn without_plan(report: &Report) -> String {
    let now = report.time;
    if report.status == PassStatus::StoodBack
        && let Some(cause) = &report.cause
    {
        return format!("Stood back: {}\n", paint(PLAIN, &cause.message_at(now)));
    }
    let moved = report.errors.iter().filter(|problem| problem.why.reason == Reason::PlanStale);
    table(moved.map(|problem| (BAD, vec![problem.target.to_string(), problem.why.message_at(now)])))
}

pub(super) fn errors(errors: &[Problem], now: Timestamp) -> String {
    abridged(
        MOST_ROWS,
        errors
            .iter()
            .map(|problem| (BAD, vec![problem.target.to_string(), problem.why.message_at(now)])),
    )
}

/// Lists the actions. Timers come last, so that cutting the list never hides a change of size.
fn actions(actions: Vec<&Action>, now: Timestamp) -> String {
    let (routine, weighty): (Vec<&Action>, Vec<&Action>) =
        actions.into_iter().partition(|action| action.is_routine());
    let hidden = routine.len().saturating_sub(MOST_ROWS);
    table(
        weighty
            .into_iter()
            .chain(routine.into_iter().take(MOST_ROWS))
            .map(|action| action_row(action, now)),
    ) + &more(hidden)
}

pub fn action_row(action: &Action, now: Timestamp) -> (Style, Vec<String>) {
    let change = if action.before == action.after {
        String::new()
    } else {
        format!("{} -> {}", action.before, action.after)
    };
    let (style, result) = match &action.result {
        None => (PLAIN, String::new()),
        Some(Outcome::Done) => (GOOD, String::new()),
        Some(Outcome::InProgress(note)) => (CAUTION, format!(" [in progress: {note}]")),
        Some(Outcome::Skipped(note)) => (CAUTION, format!(" [skipped: {note}]")),
        Some(Outcome::Failed(_)) => (BAD, " [failed]".into()),
    };
    (
        style,
        vec![
            action.kind.to_string(),
            action.target.to_string(),
            change,
            format!("{}{result}", action.why.message_at(now)),
        ],
    )
}

pub fn groups(groups: &[GroupFinding], now: Timestamp) -> String {
    const PRICE_COLUMN: usize = 6;
    let header = ["NAME", "SIZE", "MIN", "MAX", "READY", "UPCOMING", "PRICE", "NOTE"]
        .map(str::to_owned)
        .to_vec();
    let rows = groups.iter().map(|group| {
        let number =
            |number: Option<u32>| number.map_or_else(|| "?".into(), |number| number.to_string());
        let size = match group.planned_size {
            planned if planned == group.size => number(group.size),
            planned => format!("{} -> {}", number(group.size), number(planned)),
        };
        let known = |count: u32| number(group.size.map(|_| count));
        let (style, note) = match (
            &group.error,
            group.scale_up_blocked.as_ref().or(group.scale_down_blocked.as_ref()),
        ) {
            (Some(error), _) => (BAD, error.reason.to_string()),
            (None, Some(why)) if why.reason != Reason::Settling => (CAUTION, why.message_at(now)),
            _ if group.nodes.unready > 0 => (CAUTION, format!("{} unready", group.nodes.unready)),
            _ => (PLAIN, String::new()),
        };
        let awaited = group.nodes.awaited + group.nodes.starting;
        (
            style,
            vec![
                group.name.clone(),
                size,
                number(group.min),
                number(group.max),
                known(group.nodes.ready),
                known(awaited),
                group.hourly_price.map_or_else(|| "?".into(), |price| price.to_string()),
                note,
            ],
        )
    });
    let has_prices = groups.iter().any(|group| group.hourly_price.is_some());
    table([(FAINT, header)].into_iter().chain(rows).map(|(style, mut cells)| {
        if !has_prices {
            cells.remove(PRICE_COLUMN);
        }
        (style, cells)
    }))
}

/// The headroom and the open windows of the groups that have any.
pub fn headroom_and_schedules(groups: &[GroupFinding], now: Timestamp) -> String {
    table(groups.iter().flat_map(|group| {
        let headroom = group.headroom.iter().map(|headroom| {
            (
                if headroom.spare + headroom.awaited < headroom.wanted { CAUTION } else { PLAIN },
                headroom.describe(now),
            )
        });
        let windows = group.schedule.iter().flat_map(|schedule| &schedule.windows);
        let lines = headroom.chain(windows.map(|window| (PLAIN, format!("schedule {window}"))));
        let lines =
            lines.chain(group.minimum_cut_short.iter().map(|why| (CAUTION, why.message_at(now))));
        lines.map(|(style, line)| (style, vec![group.name.clone(), line]))
    }))
}

pub fn cost(cost: Option<&CostFinding>) -> String {
    table(cost.map(|cost| (PLAIN, vec![cost.to_string()])))
}

/// Lists the requests, gangs and buffers, those in trouble first.
pub fn capacity(findings: &[CapacityFinding], most: usize, now: Timestamp) -> String {
    let is_in_trouble =
        |it: &CapacityFinding| matches!(it.stage, CapacityStage::Waiting | CapacityStage::Failed);
    let mut findings: Vec<&CapacityFinding> = findings.iter().collect();
    findings.sort_by_key(|it| !is_in_trouble(it));
    let rows = findings.into_iter().map(|it| {
        let cells =
            vec![format!("{} {}", it.kind, it.name), it.stage.to_string(), it.why.message_at(now)];
        (if is_in_trouble(it) { CAUTION } else { PLAIN }, cells)
    });
    abridged(most, rows)
}

/// Lists the moves, those that have begun first.
pub fn moves(moves: &[MoveFinding], most: usize, now: Timestamp) -> String {
    let mut moves: Vec<&MoveFinding> = moves.iter().collect();
    moves.sort_by_key(|it| (it.stage == MoveStage::Blocked, it.stage == MoveStage::Waiting));
    let rows = moves.into_iter().map(|it| {
        let new_nodes = match &it.group {
            Some(group) => format!(" -> {} of {group}", counted(it.new_nodes, "node")),
            None => String::new(),
        };
        let saving = it.hourly_saving.map(|saving| format!("{:+} an hour", saving.times(-1)));
        let (style, note) = match it.stage {
            MoveStage::Beginning | MoveStage::Finished => (GOOD, counted(it.pods, "pod")),
            MoveStage::Blocked | MoveStage::Held | MoveStage::Failed => {
                (CAUTION, it.why.message_at(now))
            }
            _ => (PLAIN, it.why.message_at(now)),
        };
        let cells = [
            it.stage.to_string(),
            it.kind.to_string(),
            listed(&it.nodes) + &new_nodes,
            saving.unwrap_or_default(),
            note,
        ];
        (style, cells.to_vec())
    });
    abridged(most, rows)
}

/// Lists the settings that were given locally. A reviewer must see them, since `apply` acts under
/// them.
fn own_settings(basis: &Basis) -> String {
    let settings = serde_json::to_value(&basis.differing_settings).unwrap_or_default();
    table(settings.as_object().into_iter().flatten().map(|(name, value)| {
        (PLAIN, vec![name.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned)])
    }))
}

fn what_if(what_if: &WhatIf) -> String {
    let header = ["WORKLOAD", "PODS", "ON EXISTING NODES", "ON NEW NODES", "UNPLACED"]
        .map(str::to_owned)
        .to_vec();
    let rows = what_if.workloads.iter().map(|added| {
        let counts = [added.pods, added.on_present_nodes, added.on_new_nodes, added.unplaced]
            .map(|n| n.to_string());
        (
            if added.unplaced > 0 { CAUTION } else { PLAIN },
            [added.name.clone()].into_iter().chain(counts).collect(),
        )
    });
    let needs = what_if
        .extra_nodes
        .iter()
        .map(|(group, nodes)| format!("{} in {group}", counted(*nodes, "more node")));
    let needs = Some(needs.collect::<Vec<_>>().join(", ")).filter(|needs| !needs.is_empty());
    let price =
        what_if.extra_hourly_cost.map(|cost| format!(" ({cost:+} an hour)")).unwrap_or_default();
    let total = (
        HEADING,
        vec![format!("These workloads add {}{price}", needs.as_deref().unwrap_or("no node"))],
    );
    let notes = what_if.notes.iter().map(|note| (FAINT, vec![note.clone()]));
    table([(FAINT, header)].into_iter().chain(rows)) + &table([total].into_iter().chain(notes))
}

fn pending_pods(findings: &[PodFinding], now: Timestamp) -> String {
    let mut text = String::new();
    for finding in findings.iter().take(MOST_ROWS) {
        let style = if finding.is_served() { PLAIN } else { CAUTION };
        let names = paint(FAINT, &format!("({})", listed(&finding.pods)));
        text += &format!(
            "  {} {names}\n",
            paint(
                style,
                &format!("{}: {}", counted(finding.pods.len(), "pod"), finding.why.message_at(now))
            )
        );
        text += &abridged(
            MOST_ROWS,
            finding.groups.iter().map(|verdict| {
                (PLAIN, vec![format!("  {}", verdict.group), verdict.why.message_at(now)])
            }),
        );
        if finding.omitted_groups > 0 {
            let groups = counted(finding.omitted_groups, "group");
            let note = format!("{groups} with no fitting node left out; --full-report lists them");
            text += &format!("    {}\n", paint(FAINT, &note));
        }
    }
    text + &more(findings.len().saturating_sub(MOST_ROWS))
}

/// Lists the nodes that stay: one line for each reason, with one node as its example.
fn nodes(findings: &[NodeFinding], now: Timestamp) -> String {
    let mut by_reason: BTreeMap<Reason, Vec<&NodeFinding>> = BTreeMap::new();
    let is_going = |reason| {
        matches!(
            reason,
            Reason::Empty
                | Reason::Underutilized
                | Reason::Unready
                | Reason::Cheaper
                | Reason::Preferred
                | Reason::Expired
                | Reason::Requested
                | Reason::Draining
                | Reason::Leaving
        )
    };
    for finding in findings.iter().filter(|finding| !is_going(finding.why.reason)) {
        by_reason.entry(finding.why.reason).or_default().push(finding);
    }
    table(by_reason.into_iter().map(|(reason, alike)| {
        let example = if alike.len() > 1 { "such as " } else { "" };
        (
            PLAIN,
            vec![
                alike.len().to_string(),
                reason.to_string(),
                format!("{example}{}: {}", alike[0].name, alike[0].why.message_at(now)),
            ],
        )
    }))
}

pub(super) fn abridged(
    most: usize,
    rows: impl ExactSizeIterator<Item = (Style, Vec<String>)>,
) -> String {
    let hidden = rows.len().saturating_sub(most);
    table(rows.take(most)) + &more(hidden)
}

pub(super) fn more(hidden: usize) -> String {
    if hidden == 0 {
        String::new()
    } else {
        format!("  {}\n", paint(FAINT, &format!("and {hidden} more; -o json lists them all")))
    }
}
