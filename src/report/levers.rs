//! What `pause`, `resume`, `scale`, `remove` and `adopt` print.

use schemars::JsonSchema;
use serde::Serialize;

use super::style::{CAUTION, FAINT, HEADING, PLAIN, paint, section, table};
use super::{Action, FORMAT_VERSION, text};
use crate::model::{Lever, TimeStyle, Timestamp};
use crate::plan::GroupFinding;

/// The result of `autoscale pause`, `resume`, `scale`, `remove` and `adopt`.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LeverReport {
    pub format_version: u32,
    pub time: Timestamp,
    pub dry_run: bool,
    pub set: Option<Lever>,
    /// The levers that the command has ended or replaced.
    pub lifted: Vec<Lever>,
    /// The list of levers could not be understood, and a new one takes its place.
    pub erases_damaged_list: bool,
    pub adopted: Vec<Adoption>,
    /// Groups that were not found, and whose owner has been uninstalled. They now have no owner.
    pub released: Vec<String>,
    /// What a pass would now do to the group or for the node. Only `scale` and `remove` plan.
    pub next_actions: Vec<Action>,
    /// What keeps the command from having its full effect.
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Adoption {
    pub group: String,
    /// The namespace of the installation that had it.
    pub from: Option<String>,
    pub to: String,
}

impl Adoption {
    pub fn describe(&self) -> String {
        let from = self.from.as_ref().map(|it| format!(", and no longer to the one in {it}"));
        format!(
            "{} belongs to the installation in {}{}",
            self.group,
            self.to,
            from.unwrap_or_default()
        )
    }
}

impl LeverReport {
    pub fn new(time: Timestamp, dry_run: bool) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            time,
            dry_run,
            set: None,
            lifted: Vec::new(),
            erases_damaged_list: false,
            adopted: Vec::new(),
            released: Vec::new(),
            next_actions: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub fn has_changes(&self) -> bool {
        self.set.is_some()
            || !self.lifted.is_empty()
            || self.erases_damaged_list
            || !self.adopted.is_empty()
            || !self.released.is_empty()
    }

    pub fn exit_code(&self, is_detailed: bool) -> u8 {
        match (self.warnings.is_empty(), self.has_changes()) {
            (false, _) if is_detailed => 4,
            (_, true) if is_detailed => 3,
            _ => 0,
        }
    }

    pub fn render(&self) -> String {
        let headline = match (self.has_changes(), self.dry_run) {
            (false, _) => "Nothing to change",
            (true, true) => "Dry run, nothing written",
            (true, false) => "Recorded",
        };
        let time = paint(FAINT, &format!("({})", self.time));
        format!("{} {time}\n{}", paint(HEADING, headline), self.render_details())
    }

    pub fn render_details(&self) -> String {
        let time = TimeStyle::RelativeTo(self.time);
        let set = self.set.iter().map(|lever| ("set", lever.describe(time)));
        let lifted = self.lifted.iter().map(|lever| ("lifted", lever.describe(time)));
        let adopted = self.adopted.iter().map(|it| ("adopted", it.describe()));
        let erased =
            self.erases_damaged_list.then(|| ("erased", "the damaged list of levers".into()));
        let released = self
            .released
            .iter()
            .map(|id| ("released", format!("{id}, whose owner is uninstalled")));
        let changes = set.chain(lifted).chain(erased).chain(adopted).chain(released);
        let actions = self.next_actions.iter().map(|action| text::action_row(action, self.time));
        [
            table(changes.map(|(verb, what)| (PLAIN, vec![verb.into(), what]))),
            section("Warnings", &table(self.warnings.iter().map(|it| (CAUTION, vec![it.clone()])))),
            section("What the next pass does", &table(actions)),
        ]
        .concat()
    }
}

/// A line for each lever.
pub(super) fn lines(levers: &[Lever], now: Timestamp) -> String {
    table(levers.iter().map(|lever| {
        let style = if lever.is_in_force(now) { CAUTION } else { PLAIN };
        (style, vec![lever.describe(TimeStyle::RelativeTo(now))])
    }))
}

/// The levers of these groups, each once.
pub(super) fn of(groups: &[GroupFinding]) -> Vec<Lever> {
    let mut levers = Vec::new();
    for lever in groups.iter().flat_map(|group| &group.levers) {
        if !levers.contains(lever) {
            levers.push(lever.clone());
        }
    }
    levers
}
