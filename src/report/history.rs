//! The history: its entries, and the answer of `history`.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FORMAT_VERSION;
use super::style::{BAD, CAUTION, FAINT, HEADING, PLAIN, paint, section, table};
use crate::model::{Price, Timestamp, Why, counted, is_default, listed};

const MOST_CHARS: usize = 600;
const MOST_NODES: usize = 100;
const MOST_WORKLOADS: usize = 10;

/// One thing that happened. It is stored as it is shown in JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub time: Timestamp,
    pub kind: EntryKind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub nodes: Vec<String>,
    /// Present where a group's size changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resize: Option<Resize>,
    /// A reason code. For a `command` it is the command's name, and for a `difference` its kind.
    pub reason: String,
    pub message: String,
    /// Those that a scale-up was for, that a drain moves, or that stay pending. The largest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workloads: Vec<Workload>,
    /// How many smaller ones `workloads` leaves out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub omitted_workloads: usize,
    /// Who ran the command, where that is known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Option<String>,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum EntryKind {
    /// A group's size was raised.
    ScaleUp,
    /// Machines that never arrived were taken back.
    UndoScaleUp,
    /// Dead machines were deleted, so that new ones are made.
    ReplaceInstances,
    /// A node's drain began.
    DrainNode,
    /// A drain was called off.
    ReturnToService,
    /// Drained nodes were removed from their group.
    RemoveNodes,
    /// A move that needs no new node began. One that does begins with a `scale-up`.
    BeginMove,
    /// A move finished, failed or was withdrawn.
    EndMove,
    /// Something failed or timed out.
    Failure,
    /// No group could take some pending pods.
    Unserved,
    /// A person ran a command.
    Command,
    /// Under `--shadow`, the other autoscaler did not do what autoscale would have.
    Difference,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resize {
    pub before: u32,
    pub after: u32,
    /// Null where the group had no price.
    pub hourly_cost_change: Option<Price>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Workload {
    /// `namespace/Kind/name`.
    pub name: String,
    pub pods: u32,
}

impl Resize {
    pub fn new(before: u32, after: u32, node_price: Option<Price>) -> Self {
        let change = i64::from(after) - i64::from(before);
        Self { before, after, hourly_cost_change: node_price.map(|price| price.times(change)) }
    }
}

impl Entry {
    pub fn new(time: Timestamp, kind: EntryKind, reason: impl ToString, message: &str) -> Self {
        Self {
            time,
            kind,
            group: None,
            nodes: Vec::new(),
            resize: None,
            reason: reason.to_string(),
            message: message.chars().take(MOST_CHARS).collect(),
            workloads: Vec::new(),
            omitted_workloads: 0,
            by: None,
        }
    }

    pub fn because(time: Timestamp, kind: EntryKind, why: &Why) -> Self {
        Self::new(time, kind, why.reason, &why.message())
    }

    /// What a person did with the command of this name.
    pub fn of_command(time: Timestamp, name: &str, message: &str, by: Option<&str>) -> Self {
        let by = by.map(|by| by.chars().take(MOST_CHARS).collect());
        Self { by, ..Self::new(time, EntryKind::Command, name, message) }
    }

    pub fn in_group<'g>(self, group: impl Into<Option<&'g str>>) -> Self {
        Self { group: group.into().map(str::to_owned), ..self }
    }

    pub fn on_nodes(self, nodes: &[String]) -> Self {
        Self { nodes: nodes.iter().take(MOST_NODES).cloned().collect(), ..self }
    }

    /// Takes the name of each pod's workload.
    pub fn for_workloads(self, of_pods: impl IntoIterator<Item = String>) -> Self {
        let mut counts: BTreeMap<String, u32> = BTreeMap::new();
        for name in of_pods {
            *counts.entry(name).or_default() += 1;
        }
        let mut workloads: Vec<Workload> =
            counts.into_iter().map(|(name, pods)| Workload { name, pods }).collect();
        workloads.sort_by_key(|workload| std::cmp::Reverse(workload.pods));
        let omitted_workloads = workloads.len().saturating_sub(MOST_WORKLOADS);
        workloads.truncate(MOST_WORKLOADS);
        Self { workloads, omitted_workloads, ..self }
    }

    fn subject(&self) -> String {
        let is_about_node = matches!(
            self.kind,
            EntryKind::DrainNode | EntryKind::ReturnToService | EntryKind::Failure
        );
        match (&self.group, self.nodes.first()) {
            (Some(_), Some(node)) if is_about_node => format!("node/{node}"),
            (Some(group), _) => group.clone(),
            (None, Some(node)) => format!("node/{node}"),
            (None, None) => "cluster".into(),
        }
    }

    fn headline(&self) -> String {
        let mut text = format!("{} {}", self.kind, self.subject());
        if let Some(Resize { before, after, hourly_cost_change }) = self.resize {
            text += &match hourly_cost_change {
                Some(change) => format!(" {before} -> {after}, {change:+} an hour"),
                None => format!(" {before} -> {after}, cost unknown"),
            };
        }
        text += &format!(" ({})", self.reason);
        if let Some(by) = &self.by {
            text += &format!(" by {by}");
        }
        text
    }

    pub(super) fn render(&self) -> String {
        let style = match self.kind {
            EntryKind::Failure => BAD,
            EntryKind::Unserved | EntryKind::Difference => CAUTION,
            _ => PLAIN,
        };
        let time = self.time.to_string();
        let detail = |text: &str| format!("  {:1$}  {2}\n", "", time.len(), paint(PLAIN, text));
        let mut text = format!("  {}  {}\n", paint(FAINT, &time), paint(style, &self.headline()));
        text += &detail(&self.message);
        if !self.workloads.is_empty() {
            let each = |it: &Workload| format!("{} ({})", it.name, counted(it.pods, "pod"));
            let mut names = self.workloads.iter().map(each).collect::<Vec<_>>().join(", ");
            if self.omitted_workloads > 0 {
                names += &format!(" and {} more", self.omitted_workloads);
            }
            text += &detail(&format!("workloads: {names}"));
        }
        text
    }
}

impl fmt::Display for EntryKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What `history` is asked about.
#[derive(Debug, Clone, PartialEq)]
pub enum Subject {
    Cluster,
    /// A group's id, or its end. The group need not exist any more.
    Group(String),
    Node(String),
}

impl Subject {
    pub fn matches(&self, entry: &Entry) -> bool {
        let path = |name: &str| format!("/{}", name.to_lowercase());
        match self {
            Self::Cluster => true,
            Self::Group(name) => {
                entry.group.as_ref().is_some_and(|id| path(id).ends_with(&path(name)))
            }
            Self::Node(name) => entry.nodes.contains(name),
        }
    }
}

/// The result of `autoscale history`.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub format_version: u32,
    pub since: Timestamp,
    pub until: Timestamp,
    /// What came before was never recorded, or has been dropped. Null while there is no history.
    pub recorded_since: Option<Timestamp>,
    /// The oldest first.
    pub entries: Vec<Entry>,
    /// The sum over the entries that have a price. Null if none has.
    pub hourly_cost_change: Option<Price>,
    /// The groups that were resized without a price, and that the sum leaves out.
    pub unpriced_groups: Vec<String>,
    /// Why entries may be missing.
    pub warnings: Vec<String>,
}

impl History {
    pub fn new(
        (since, until): (Timestamp, Timestamp),
        recorded_since: Option<Timestamp>,
        entries: Vec<Entry>,
        warnings: Vec<String>,
    ) -> Self {
        let changes: Vec<Price> =
            entries.iter().filter_map(|entry| entry.resize?.hourly_cost_change).collect();
        let mut unpriced_groups: Vec<String> = entries
            .iter()
            .filter(|entry| entry.resize.is_some_and(|it| it.hourly_cost_change.is_none()))
            .filter_map(|entry| entry.group.clone())
            .collect();
        unpriced_groups.sort_unstable();
        unpriced_groups.dedup();
        Self {
            format_version: FORMAT_VERSION,
            since,
            until,
            recorded_since,
            entries,
            hourly_cost_change: (!changes.is_empty()).then(|| changes.into_iter().sum()),
            unpriced_groups,
            warnings,
        }
    }

    pub fn render(&self) -> String {
        let count = match self.entries.len() {
            0 => "Nothing recorded".into(),
            1 => "1 entry".into(),
            count => format!("{count} entries"),
        };
        let mut text = paint(HEADING, &format!("{count} from {} to {}", self.since, self.until));
        text += "\n";
        if let Some(begin) = self.recorded_since.filter(|begin| *begin > self.since) {
            text += &format!("The history is complete only since {begin}.\n");
        }
        let warnings = table(self.warnings.iter().map(|warning| (CAUTION, vec![warning.clone()])));
        let entries: String = self.entries.iter().map(Entry::render).collect();
        text + &section("Warnings", &warnings)
            + &section("Entries", &entries)
            + &section("Cost", &table(self.cost().map(|cost| (PLAIN, vec![cost]))))
    }

    fn cost(&self) -> Option<String> {
        match (self.hourly_cost_change, self.unpriced_groups.as_slice()) {
            (None, []) => None,
            (None, groups) => Some(format!("unknown, for want of a price for {}", listed(groups))),
            (Some(change), []) => Some(format!("{change:+} an hour")),
            (Some(change), groups) => {
                Some(format!("{change:+} an hour, not counting {}", listed(groups)))
            }
        }
    }
}
