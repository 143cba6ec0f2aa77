//! What people have asked for by command. Only their commands write it, and passes read it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Format;
use crate::model::{TimeStyle, Timestamp};

/// So that the list also fits an annotation.
pub const MOST_LEVERS: usize = 100;
pub const MOST_REASON_CHARS: usize = 200;

/// A release that adds a kind of lever must raise the version.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LeverList {
    pub levers: Vec<Lever>,
}

impl Format for LeverList {
    const ANNOTATION: &'static str = "autoscale/levers";
    const VERSION: u64 = 1;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lever {
    #[serde(flatten)]
    pub kind: LeverKind,
    /// The user, as the API server names them.
    pub by: String,
    /// The text of `--reason`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub set_at: Timestamp,
    /// Absent if it holds from the moment that it is stored, whatever the clocks say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<Timestamp>,
    pub until: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum LeverKind {
    Pause {
        /// Null for all groups.
        group: Option<String>,
        direction: Direction,
    },
    Minimum {
        group: String,
        nodes: u32,
    },
    Removal {
        node: String,
        /// A later node of the same name is another node.
        uid: String,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    Up,
    Down,
    Both,
}

impl Direction {
    pub fn overlaps(self, other: Self) -> bool {
        self == other || self == Self::Both || other == Self::Both
    }

    /// What is left of a pause once `lifted` is resumed.
    pub fn without(self, lifted: Self) -> Option<Self> {
        match (self, lifted) {
            (Self::Both, Self::Up) => Some(Self::Down),
            (Self::Both, Self::Down) => Some(Self::Up),
            _ if self.overlaps(lifted) => None,
            _ => Some(self),
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Up => "scale-up",
            Self::Down => "scale-down",
            Self::Both => "scaling",
        }
    }
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Whether `name` is the group's id or an ending of it. A pause that is set while the groups cannot
/// be read has only the name that was typed.
pub fn names_group(name: &str, id: &str) -> bool {
    format!("/{}", id.to_lowercase()).ends_with(&format!("/{}", name.to_lowercase()))
}

/// What a command does to the list.
#[derive(Debug, Clone, PartialEq)]
pub enum LeverEdit {
    Set(Lever),
    /// Without a group, it lifts every pause.
    Resume {
        group: Option<String>,
        direction: Direction,
    },
    CancelMinimums {
        group: String,
    },
    CancelRemoval {
        node: String,
    },
}

impl LeverList {
    /// Makes the edit and drops what has expired. Returns the levers that were lifted or replaced.
    pub fn edit(&mut self, edit: &LeverEdit, now: Timestamp) -> Vec<Lever> {
        let mut lifted = Vec::new();
        for lever in std::mem::take(&mut self.levers).into_iter().filter(|it| now < it.until) {
            let (gone, left) = edit.split(lever, now);
            lifted.extend(gone);
            self.levers.extend(left);
        }
        if let LeverEdit::Set(lever) = edit {
            self.levers.push(lever.clone());
        }
        lifted
    }
}

impl LeverEdit {
    /// Returns the part of the lever that goes, and the part that stays.
    fn split(&self, lever: Lever, now: Timestamp) -> (Option<Lever>, Option<Lever>) {
        let goes = match (self, &lever.kind) {
            (
                Self::Resume { group: named, direction: lifted },
                LeverKind::Pause { group, direction },
            ) => {
                let is_named = named.as_ref().is_none_or(|named| {
                    group
                        .as_ref()
                        .is_some_and(|it| names_group(it, named) || names_group(named, it))
                });
                if is_named && direction.overlaps(*lifted) {
                    let part = |direction| Lever {
                        kind: LeverKind::Pause { group: group.clone(), direction },
                        ..lever.clone()
                    };
                    let left = direction.without(*lifted);
                    let gone = if left.is_some() { *lifted } else { *direction };
                    return (Some(part(gone)), left.map(part));
                }
                false
            }
            (Self::CancelMinimums { group: named }, LeverKind::Minimum { group, .. }) => {
                names_group(named, group)
            }
            (Self::CancelRemoval { node: named }, LeverKind::Removal { node, .. }) => named == node,
            (Self::Set(new), _) => new.replaces(&lever, now),
            _ => false,
        };
        if goes { (Some(lever), None) } else { (None, Some(lever)) }
    }
}

impl Lever {
    /// Whether both say something about the same thing from the same time on.
    fn replaces(&self, old: &Self, now: Timestamp) -> bool {
        let later_start = |lever: &Self| lever.start.filter(|start| *start > now);
        let is_same_subject = match (&self.kind, &old.kind) {
            (LeverKind::Minimum { group, .. }, LeverKind::Minimum { group: old, .. }) => {
                group == old
            }
            (new, old) => new == old,
        };
        is_same_subject && later_start(self) == later_start(old)
    }

    pub fn is_in_force(&self, now: Timestamp) -> bool {
        self.start.is_none_or(|start| start <= now) && now < self.until
    }

    pub fn is_about_group(&self, id: &str) -> bool {
        match &self.kind {
            LeverKind::Pause { group, .. } => group.as_ref().is_none_or(|it| names_group(it, id)),
            LeverKind::Minimum { group, .. } => group == id,
            LeverKind::Removal { .. } => false,
        }
    }

    pub fn minimum(&self) -> Option<u32> {
        match self.kind {
            LeverKind::Minimum { nodes, .. } => Some(nodes),
            _ => None,
        }
    }

    /// Like `scaling of web is paused for another 2h, by alice: a bad image`.
    pub fn describe(&self, time: TimeStyle) -> String {
        let what = match &self.kind {
            LeverKind::Pause { group, direction } => {
                let group = group.as_deref().unwrap_or("all groups");
                format!("{} of {group} is paused", direction.noun())
            }
            LeverKind::Minimum { group, nodes } => format!("{group} has a minimum of {nodes}"),
            LeverKind::Removal { node, .. } => format!("the removal of node {node} is requested"),
        };
        format!("{what} {}", self.terms(time))
    }

    /// When it holds, who set it and why.
    pub fn terms(&self, time: TimeStyle) -> String {
        let period = match (self.start, time) {
            (Some(start), TimeStyle::RelativeTo(now)) if start <= now => time.until(self.until),
            (Some(start), _) => format!("from {start} until {}", self.until),
            (None, _) => time.until(self.until),
        };
        let reason = self.reason.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
        format!("{period}, by {}{reason}", self.by)
    }
}
