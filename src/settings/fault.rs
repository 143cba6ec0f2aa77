//! A setting that is refused, and the rules that tie one setting to another.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Settings;
use crate::model::Span;

const LONGEST_WATCH: Span = Span::minutes(24 * 60);

/// A setting that is refused.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "SettingsError")]
pub struct Fault {
    /// The key or flag. Null where the fault is in the text as a whole.
    pub key: Option<String>,
    pub message: String,
}

impl Fault {
    pub fn of_key(key: &str, message: impl Display) -> Self {
        Self { key: Some(key.to_owned()), message: format!("{message:#}") }
    }

    pub fn of_text(message: impl Display) -> Self {
        Self { key: None, message: format!("{message:#}") }
    }

    /// All of them in one line.
    pub fn join(faults: &[Self]) -> String {
        faults.iter().map(|fault| fault.message.as_str()).collect::<Vec<_>>().join("; also, ")
    }
}

/// A broken rule, and the flags that it is about.
pub(super) struct Conflict {
    pub flags: &'static [&'static str],
    pub message: String,
}

impl Settings {
    pub(super) fn conflicts(&self) -> Vec<Conflict> {
        let mut conflicts = Vec::new();
        let mut add =
            |flags, message: &str| conflicts.push(Conflict { flags, message: message.into() });
        if self.timeout < Span::seconds(1) {
            add(&["timeout"], "--timeout must be at least 1s");
        }
        if self.watch < Span::ZERO || self.watch > LONGEST_WATCH {
            add(&["watch"], &format!("--watch must be from 0s to {LONGEST_WATCH}"));
        }
        if self.leader_elect_lease_duration < Span::seconds(1) {
            add(
                &["leader-elect-lease-duration"],
                "--leader-elect-lease-duration must be at least 1s",
            );
        }
        if self.drain_priority_config.is_some()
            && self.max_graceful_termination_sec != Self::default().max_graceful_termination_sec
        {
            add(
                &["drain-priority-config", "max-graceful-termination-sec"],
                "--drain-priority-config replaces --max-graceful-termination-sec; set only one of them",
            );
        }
        if !self.balancing_label.is_empty() && !self.balancing_ignore_label.is_empty() {
            add(
                &["balancing-label", "balancing-ignore-label"],
                "--balancing-label replaces the comparison that --balancing-ignore-label adjusts; set only one of them",
            );
        }
        let allowed = &self.allowed_scheduler_names.0;
        let mut bypassed = self.bypassed_scheduler_names.0.iter();
        if let Some(name) = bypassed.find(|name| !allowed.is_empty() && !allowed.contains(name)) {
            add(
                &["bypassed-scheduler-names", "allowed-scheduler-names"],
                &format!(
                    "--bypassed-scheduler-names has {name}, which --allowed-scheduler-names lacks; add it there"
                ),
            );
        }
        conflicts
    }
}
