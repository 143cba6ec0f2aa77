//! Why a pod is pending, a node stays or a group does not scale. The planner's trace gives every
//! reason rather than the first, and each gets its remedy.

mod advice;
mod group;
mod misfit;
mod node;
mod pod;
mod shell;
mod workload;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Serialize;

pub use advice::{Advice, Adviser};
pub use group::{GroupDetail, find_group};
pub use node::NodeDetail;
pub use pod::{PodAnswer, PodDetail};
pub use shell::Shell;
pub use workload::{SharedAnswer, Workload, WorkloadDetail, WorkloadKind};

use crate::model::{Resources, Snapshot, Target, Why, quantity};
use crate::plan::{Overrides, Plan, Subject, Trace, plan_with};
use crate::settings::{Layers, Settings};

/// What a person asks about, as typed.
#[derive(Debug, Clone, PartialEq)]
pub enum Question {
    Pod(String),
    Node(String),
    Group(String),
    Workload(Workload),
}

impl FromStr for Question {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) =
            text.split_once('/').filter(|(_, name)| !name.is_empty()).unwrap_or_default();
        match kind.to_lowercase().as_str() {
            "pod" | "pods" | "po" => Ok(Self::Pod(name.to_owned())),
            "node" | "nodes" | "no" => Ok(Self::Node(name.to_owned())),
            "group" | "groups" => Ok(Self::Group(name.to_owned())),
            other => match WorkloadKind::named(other) {
                Some(kind) => Ok(Self::Workload(Workload { kind, name: name.to_owned() })),
                None => Err("write pod/NAMESPACE/NAME, node/NAME or group/NAME; deployment, statefulset or job may stand in place of pod".into()),
            },
        }
    }
}

/// The answer of `autoscale explain`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Explanation {
    pub target: About,
    #[serde(flatten)]
    pub verdict: Why,
    /// All that stands in the way. First comes what no node could mend, and then the planner's
    /// deciding reason.
    pub blockers: Vec<Remark>,
    #[serde(flatten)]
    pub detail: Detail,
}

/// What an explanation is about.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum About {
    Target(Target),
    Workload(Workload),
}

impl fmt::Display for About {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Target(target) => target.fmt(f),
            Self::Workload(Workload { kind, name }) => write!(f, "{kind}/{name}"),
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Detail {
    Pod(PodDetail),
    Node(NodeDetail),
    Group(Box<GroupDetail>),
    Workload(WorkloadDetail),
}

/// A fact, what it is about, and what to do about it.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Remark {
    pub target: Target,
    #[serde(flatten)]
    pub why: Why,
    #[serde(flatten)]
    pub advice: Advice,
}

/// A snapshot with its plan.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub snapshot: &'a Snapshot,
    pub settings: &'a Settings,
    pub plan: &'a Plan,
    pub shell: &'a Shell,
}

impl Case<'_> {
    /// Makes the plan again, and keeps what the planner notes about the subject.
    fn trace(&self, subject: Subject) -> Trace {
        let mut trace = Trace::of(subject);
        plan_with(self.snapshot, self.settings, &Overrides::default(), &mut trace);
        trace
    }

    pub(super) fn remark(&self, target: Target, why: Why) -> Remark {
        Adviser { snapshot: self.snapshot, shell: self.shell }.remark(target, why)
    }
}

/// Fails when there is no such thing.
pub fn explain(question: &Question, case: Case, layers: &Layers) -> Result<Explanation, String> {
    match question {
        Question::Pod(name) => pod::explain(name, case),
        Question::Node(name) => node::explain(name, case),
        Question::Group(name) => group::explain(name, case, layers),
        Question::Workload(asked) => workload::explain(asked, case),
    }
}

fn quantities(resources: &Resources) -> BTreeMap<String, String> {
    resources
        .iter()
        .map(|(name, amount)| (name.to_owned(), quantity::display(name, amount)))
        .collect()
}

/// Keeps the first of each, in order.
fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}
