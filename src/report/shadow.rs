//! How a shadow's decisions compare with the other autoscaler's.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::history::Entry;
use super::style::section;
use crate::model::counted;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    /// Those that this pass found, and those that last.
    pub differences: Vec<Entry>,
    pub totals: Score,
}

/// What all passes of the shadow have found together.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Score {
    /// The other's scale-ups and removed nodes that autoscale agreed with.
    pub agreements: u64,
    /// By kind.
    pub differences: BTreeMap<String, u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DifferenceKind {
    /// autoscale would have acted, and the other has not within a fair time.
    OnlyAutoscale,
    /// The other acted, and autoscale would not have.
    OnlyOther,
    /// autoscale would have scaled up another group.
    OtherGroup,
    /// autoscale would have added another number of nodes to the same group.
    OtherSize,
}

impl DifferenceKind {
    pub const ALL: [Self; 4] =
        [Self::OnlyAutoscale, Self::OnlyOther, Self::OtherGroup, Self::OtherSize];
}

impl fmt::Display for DifferenceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Score {
    pub fn agree(&mut self) {
        self.agreements = self.agreements.saturating_add(1);
    }

    pub fn differ(&mut self, kind: DifferenceKind) {
        let count = self.differences.entry(kind.to_string()).or_default();
        *count = count.saturating_add(1);
    }
}

impl Comparison {
    pub fn render(&self) -> String {
        let differences = self.totals.differences.values().copied().fold(0, u64::saturating_add);
        let mut text = format!(
            "  {} and {} so far\n",
            counted(self.totals.agreements, "agreement"),
            counted(differences, "difference")
        );
        text.extend(self.differences.iter().map(Entry::render));
        section("Compared with the other autoscaler", &text)
    }
}
