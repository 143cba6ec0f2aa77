//! The result of `clean-up`.

use schemars::JsonSchema;
use serde::Serialize;

use super::Outcome;
use super::style::{BAD, CAUTION, GOOD, HEADING, PLAIN, paint, section, table};
use crate::model::{Target, Timestamp, counted};

/// The result of `autoscale clean-up`.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CleanUp {
    pub format_version: u32,
    pub time: Timestamp,
    pub dry_run: bool,
    /// In the order in which they are made.
    pub changes: Vec<CleanUpChange>,
    /// What cannot be cleaned up yet.
    pub left: Vec<Left>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct CleanUpChange {
    pub target: Target,
    pub message: String,
    /// Absent until it has been tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Outcome>,
}

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Left {
    pub target: Target,
    /// Why, and what to do.
    pub message: String,
}

impl CleanUp {
    /// How many things of ours remain.
    pub fn remaining(&self) -> usize {
        let undone = self.changes.iter().filter(|change| change.result != Some(Outcome::Done));
        undone.count() + self.left.len()
    }

    pub fn render(&self) -> String {
        let done = self.changes.iter().filter(|it| it.result == Some(Outcome::Done)).count();
        let planned = counted(self.changes.len(), "change");
        let headline = match self.changes.first() {
            None if self.left.is_empty() => "Nothing to clean up".into(),
            None => "Nothing can be cleaned up now".into(),
            Some(_) if self.dry_run => format!("Dry run: {planned} planned, nothing written"),
            Some(first) if first.result.is_none() => format!("{planned} planned"),
            Some(_) => format!("Made {done} of {planned}"),
        };
        let changes = table(self.changes.iter().map(|change| {
            let (style, result) = match &change.result {
                None => (PLAIN, String::new()),
                Some(Outcome::Done) => (GOOD, "done".into()),
                Some(Outcome::Failed(error)) => (BAD, format!("failed: {error}")),
                Some(Outcome::Skipped(note) | Outcome::InProgress(note)) => {
                    (CAUTION, format!("skipped: {note}"))
                }
            };
            (style, vec![change.target.to_string(), change.message.clone(), result])
        }));
        let left =
            self.left.iter().map(|it| (CAUTION, vec![it.target.to_string(), it.message.clone()]));
        let warnings = self.warnings.iter().map(|warning| (CAUTION, vec![warning.clone()]));
        [
            paint(HEADING, &headline) + "\n",
            section("Warnings", &table(warnings)),
            section("Changes", &changes),
            section("Left as it is", &table(left)),
        ]
        .concat()
    }
}
