//! The reasons for which a node that is at work may be replaced.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Reason;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum ReplaceReason {
    Cheaper,
    Preferred,
    Expired,
    Requested,
}

impl ReplaceReason {
    /// The values of `--replace-nodes`. Only `remove` requests a node.
    pub const ALL: [Self; 3] = [Self::Cheaper, Self::Preferred, Self::Expired];

    pub fn reason(self) -> Reason {
        match self {
            Self::Cheaper => Reason::Cheaper,
            Self::Preferred => Reason::Preferred,
            Self::Expired => Reason::Expired,
            Self::Requested => Reason::Requested,
        }
    }
}

impl fmt::Display for ReplaceReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The value of `--replace-nodes`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplaceReasons(pub BTreeSet<ReplaceReason>);

impl ReplaceReasons {
    pub fn has(&self, reason: ReplaceReason) -> bool {
        self.0.contains(&reason)
    }
}

impl FromStr for ReplaceReasons {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if matches!(text.trim(), "" | "none") {
            return Ok(Self::default());
        }
        let parse = |name: &str| {
            let found = ReplaceReason::ALL.into_iter().find(|reason| reason.to_string() == name);
            found.ok_or_else(|| {
                format!("{name:?} is not one of cheaper, preferred, expired; none turns all off")
            })
        };
        text.split(',').map(str::trim).map(parse).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for ReplaceReasons {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("none");
        }
        f.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
    }
}
