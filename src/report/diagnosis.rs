//! What `unstick` found and did.

use schemars::JsonSchema;
use serde::Serialize;

use super::style::{BAD, CAUTION, FAINT, GOOD, HEADING, PLAIN, paint};
use super::{FORMAT_VERSION, Outcome};
use crate::diagnose::explain::Advice;
use crate::diagnose::unstick::{Finding, Severity};
use crate::model::{Reason, Timestamp, counted};

/// The result of `autoscale unstick`.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub format_version: u32,
    pub time: Timestamp,
    pub dry_run: bool,
    /// The gravest first.
    pub findings: Vec<Treated>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Treated {
    #[serde(flatten)]
    pub finding: Finding,
    /// Absent in a dry run, and where there is no repair.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Outcome>,
}

impl From<Finding> for Treated {
    fn from(finding: Finding) -> Self {
        Self { finding, result: None }
    }
}

impl Diagnosis {
    pub fn new(
        time: Timestamp,
        dry_run: bool,
        findings: impl IntoIterator<Item = impl Into<Treated>>,
    ) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            time,
            dry_run,
            findings: findings.into_iter().map(Into::into).collect(),
        }
    }

    pub fn repairs(&self) -> usize {
        self.count(|treated| treated.finding.repair.is_some())
    }

    /// Repairs that were not made. A lock that someone else has freed meanwhile is none.
    pub fn failures(&self) -> usize {
        self.count(|treated| match treated.result {
            Some(Outcome::Skipped(_)) => treated.finding.why.reason != Reason::LockHolderDead,
            Some(Outcome::Failed(_)) => true,
            _ => false,
        })
    }

    /// Findings that need a person.
    fn left_over(&self) -> usize {
        self.count(|treated| {
            treated.finding.repair.is_none() && treated.finding.severity < Severity::Note
        })
    }

    fn count(&self, is_counted: impl Fn(&Treated) -> bool) -> usize {
        self.findings.iter().filter(|treated| is_counted(treated)).count()
    }

    pub fn exit_code(&self, is_detailed: bool) -> u8 {
        match (self.left_over(), self.repairs()) {
            (1.., _) if is_detailed => 4,
            (_, 1..) if is_detailed => 3,
            _ => 0,
        }
    }

    pub fn render(&self) -> String {
        let done = self.count(|treated| treated.result == Some(Outcome::Done));
        let mut headline = match self.repairs() {
            _ if self.findings.is_empty() => "Nothing is stuck".into(),
            0 => "Nothing for unstick to repair".into(),
            all if self.count(|treated| treated.result.is_some()) == 0 => {
                format!("{} proposed", counted(all, "repair"))
            }
            all => format!("{done} of {} made", counted(all, "repair")),
        };
        if self.left_over() > 0 {
            headline += &format!(", {} left for you", counted(self.left_over(), "finding"));
        }
        if self.dry_run && self.repairs() > 0 {
            headline += "; dry run, nothing written";
        }
        let findings = self.findings.iter().map(|it| {
            format!("\n{}", finding(&it.finding, it.result.as_ref(), "repair", self.time))
        });
        format!("{} {}\n", paint(HEADING, &headline), paint(FAINT, &format!("({})", self.time)))
            + &findings.collect::<String>()
    }
}

/// `repairer` labels a repair that has not been tried.
pub(super) fn finding(
    finding: &Finding,
    result: Option<&Outcome>,
    repairer: &str,
    now: Timestamp,
) -> String {
    let (style, severity) = match finding.severity {
        Severity::Critical => (BAD, "critical"),
        Severity::Warning => (CAUTION, "warning "),
        Severity::Note => (FAINT, "note    "),
    };
    let repair = finding.repair.iter().map(|repair| match result {
        None => (PLAIN, format!("{repairer}: {repair}")),
        Some(Outcome::Done) => (GOOD, format!("done: {repair}")),
        Some(Outcome::InProgress(note)) => (CAUTION, format!("begun: {repair} ({note})")),
        Some(Outcome::Skipped(note)) => (CAUTION, format!("skipped: {repair} ({note})")),
        Some(Outcome::Failed(note)) => (BAD, format!("failed: {repair} ({note})")),
    });
    let needs_a_person = finding.repair.is_none() || matches!(result, Some(Outcome::Failed(_)));
    const INDENT: &str = "            ";
    let target = paint(HEADING, &finding.target.to_string());
    format!(
        "  {}  {target}: {}\n",
        paint(style, severity),
        paint(PLAIN, &finding.why.message_at(now))
    ) + &repair
        .map(|(style, line)| format!("{INDENT}{}\n", paint(style, &line)))
        .collect::<String>()
        + &if needs_a_person { advice(&finding.advice, INDENT) } else { String::new() }
}

pub(super) fn advice(advice: &Advice, indent: &str) -> String {
    let remedy = advice.remedy.iter().map(|remedy| paint(FAINT, &format!("to do: {remedy}")));
    let command = advice.command.iter().map(|command| paint(PLAIN, &format!("$ {command}")));
    remedy.chain(command).map(|line| format!("{indent}{line}\n")).collect()
}
