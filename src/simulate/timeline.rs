//! What happened in a simulation, minute by minute, and a chart of it.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::{Scenario, Summary};
use crate::model::{Problem, Timestamp};
use crate::plan::{CostFinding, MoveFinding, MoveStage};
use crate::report::style::{BAD, FAINT, GOOD, HEADING, PLAIN, paint, section, table};
use crate::report::{Action, ActionKind, FORMAT_VERSION, Outcome, Report, Value, text};

const CHART_WIDTH: usize = 72;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// The result of `autoscale simulate`.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    format_version: u32,
    title: String,
    pub summary: Summary,
    pub minutes: Vec<Minute>,
    /// Each schedule window that was open at the last pass, with its group.
    #[serde(skip)]
    open_windows: BTreeSet<(String, String)>,
}

/// The counts are taken as the minute begins, before its pass.
#[derive(Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Minute {
    pub minute: i64,
    /// Of its last pass.
    #[serde(skip)]
    pub time: Timestamp,
    /// By group.
    pub ready_nodes: BTreeMap<String, usize>,
    pub pending_pods: usize,
    pub happenings: Vec<String>,
    pub actions: Vec<Action>,
    pub errors: Vec<Problem>,
    /// Those that have ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub moves: Vec<MoveFinding>,
    /// Present where a pass changes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hourly_cost: Option<CostFinding>,
}

impl Timeline {
    pub(super) fn new(scenario: &Scenario) -> Self {
        let (summary, minutes, open_windows) = Default::default();
        Self {
            format_version: FORMAT_VERSION,
            title: scenario.title.clone(),
            summary,
            minutes,
            open_windows,
        }
    }

    pub(super) fn begin(&mut self, minute: Minute) {
        self.minutes.push(minute);
    }

    /// Adds a pass, and what led up to it, to the current minute.
    pub(super) fn record(&mut self, happenings: Vec<String>, report: Report) {
        let Some(minute) = self.minutes.last_mut() else { return };
        minute.time = report.time;
        minute.happenings.extend(happenings);
        let windows = report.groups.iter().flat_map(|group| {
            let open = group.schedule.iter().flat_map(|schedule| &schedule.windows);
            open.map(|window| (group.name.clone(), window.clone()))
        });
        let before = std::mem::replace(&mut self.open_windows, windows.collect());
        for (now, then, verb) in
            [(&before, &self.open_windows, "closes"), (&self.open_windows, &before, "opens")]
        {
            let changes = now.difference(then);
            minute.happenings.extend(
                changes.map(|(group, window)| format!("a schedule of {group} {verb}: {window}")),
            );
        }
        let is_resized = report
            .actions
            .iter()
            .any(|action| is_resize(action) && action.result == Some(Outcome::Done));
        if let Some(cost) =
            CostFinding::of(&report.groups).filter(|cost| is_resized && cost.before != cost.after)
        {
            minute.hourly_cost = Some(cost);
        }
        minute.moves.extend(report.ended_moves().cloned());
        minute.actions.extend(report.actions);
        for problem in report.errors {
            if !minute.errors.contains(&problem) {
                minute.errors.push(problem);
            }
        }
    }

    pub fn render(&self) -> String {
        let title = if self.title.is_empty() { "Simulation" } else { &self.title };
        [
            format!("{}\n", paint(HEADING, title)),
            section("Timeline", &self.story()),
            section("Ready nodes and pending pods", &self.chart()),
            section("In all", &format!("  {}\n", self.summary)),
        ]
        .concat()
    }

    /// Leaves out an error that the minute before had too.
    fn story(&self) -> String {
        let mut rows = Vec::new();
        let mut known: &[Problem] = &[];
        for minute in &self.minutes {
            let happenings = minute.happenings.iter().map(|happening| (FAINT, happening.clone()));
            let is_told_by_action = |problem: &Problem| {
                let undone = |action: &Action| {
                    Problem::undone(&minute.errors, &action.target, action.why.reason)
                };
                let mut shown =
                    minute.actions.iter().filter(|action| action.kind != ActionKind::Remember);
                shown.any(|action| {
                    action.why == problem.why
                        || (action.is_undo() && undone(action) == Some(problem))
                })
            };
            let errors = minute
                .errors
                .iter()
                .filter(|problem| !known.contains(problem) && !is_told_by_action(problem));
            let errors = errors.map(|problem| {
                (BAD, format!("error {}: {}", problem.target, problem.why.message_at(minute.time)))
            });
            let actions =
                minute.actions.iter().filter(|action| !is_routine(action)).map(|action| {
                    let (style, cells) = text::action_row(action, minute.time);
                    let change =
                        if is_resize(action) { format!(" {}", cells[2]) } else { String::new() };
                    (style, format!("{} {}{change}: {}", cells[0], cells[1], cells[3]))
                });
            // One that has failed is among the errors.
            let moves = minute.moves.iter().filter(|it| it.stage != MoveStage::Failed);
            let moves = moves
                .map(|it| (GOOD, format!("move {}: {}", it.stage, it.why.message_at(minute.time))));
            let cost = minute.hourly_cost.iter().map(|cost| (FAINT, format!("cost {cost}")));
            for (position, (style, line)) in
                happenings.chain(moves).chain(errors).chain(actions).chain(cost).enumerate()
            {
                rows.push((
                    style,
                    vec![if position == 0 { clock(minute.minute) } else { String::new() }, line],
                ));
            }
            known = &minute.errors;
        }
        table(rows)
    }

    fn chart(&self) -> String {
        let Some(last) = self.minutes.last() else { return String::new() };
        let step = self.minutes.len().div_ceil(CHART_WIDTH);
        let row = |name: &str, value: &dyn Fn(&Minute) -> usize| {
            let columns: Vec<usize> = self
                .minutes
                .chunks(step)
                .map(|minutes| minutes.iter().map(value).max().unwrap_or(0))
                .collect();
            let peak = columns.iter().copied().max().unwrap_or(0);
            let bars = columns.iter().map(|&height| {
                if height == 0 { '·' } else { BARS[(height * BARS.len()).div_ceil(peak) - 1] }
            });
            (
                PLAIN,
                vec![
                    name.to_owned(),
                    bars.collect(),
                    format!("peak {peak}, ends at {}", value(last)),
                ],
            )
        };
        let mut rows: Vec<_> = last
            .ready_nodes
            .keys()
            .map(|group| row(group, &|minute| minute.ready_nodes[group]))
            .collect();
        rows.push(row("pending pods", &|minute| minute.pending_pods));
        let width = self.minutes.len().div_ceil(step).saturating_sub(5);
        rows.push((
            FAINT,
            vec![
                String::new(),
                format!("{} {:>width$}", clock(0), clock(last.minute)),
                String::new(),
            ],
        ));
        table(rows)
    }
}

fn is_resize(action: &Action) -> bool {
    matches!(action.before, Value::Size(_)) && action.before != action.after
}

/// Bookkeeping, or a removal that only waits for its drain.
fn is_routine(action: &Action) -> bool {
    matches!(
        (action.kind, &action.result),
        (ActionKind::Remember, _) | (ActionKind::RemoveNodes, Some(Outcome::Skipped(_)))
    )
}

fn clock(minute: i64) -> String {
    format!("{}:{:02}", minute / 60, minute % 60)
}
