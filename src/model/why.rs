//! A reason with its sentence, and what it is about.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fact, Reason};

/// A reason code and a sentence for people.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Why {
    pub reason: Reason,
    pub message: String,
    #[serde(skip)]
    pub(super) fact: Option<Box<Fact>>,
}

impl Why {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), fact: None }
    }

    pub fn with(self, fact: Fact) -> Self {
        Self { fact: Some(Box::new(fact)), ..self }
    }

    pub fn fact(&self) -> Option<&Fact> {
        self.fact.as_deref()
    }

    pub fn about(self, target: Target) -> Problem {
        Problem { target, why: self }
    }
}

/// What an action or error is about.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", content = "name", rename_all = "kebab-case")]
pub enum Target {
    Cluster,
    Group(String),
    Node(String),
    /// `namespace/name`.
    Pod(String),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster => f.write_str("cluster"),
            Self::Group(id) => f.write_str(id),
            Self::Node(name) => write!(f, "node/{name}"),
            Self::Pod(id) => write!(f, "pod/{id}"),
        }
    }
}

/// Something that went wrong and needs a person's attention.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub target: Target,
    #[serde(flatten)]
    pub why: Why,
}

impl Problem {
    pub fn group(id: &str, reason: Reason, message: impl Into<String>) -> Self {
        Why::new(reason, message).about(Target::Group(id.to_owned()))
    }

    /// Of these, the one that an undo with this target and reason deals with. The planner reports it before
    /// any other of its kind.
    pub fn undone<'p>(
        problems: impl IntoIterator<Item = &'p Self>,
        target: &Target,
        reason: Reason,
    ) -> Option<&'p Self> {
        problems.into_iter().find(|problem| problem.target == *target && problem.why.reason == reason)
    }

    pub fn node(name: &str, reason: Reason, message: impl Into<String>) -> Self {
        Why::new(reason, message).about(Target::Node(name.to_owned()))
    }

    pub fn cluster(reason: Reason, message: impl Into<String>) -> Self {
        Why::new(reason, message).about(Target::Cluster)
    }
}
