//! A reason with the facts behind it, and what it is about.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Cause, Fact, Reason, TimeStyle, Timestamp};

/// Why something is done, is not done, or went wrong. Code branches on `reason` and
/// [`Self::cause`]. The sentence is made only when it is shown.
#[derive(Debug, Clone, PartialEq)]
pub struct Why {
    pub reason: Reason,
    cause: Arc<Cause>,
}

impl Why {
    /// For words that come from outside the planner, such as a provider's or a server's.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Cause::Reported { reason, message: message.into(), fact: None }.into()
    }

    /// Adds the data behind a provider's words.
    pub fn with(self, fact: Fact) -> Self {
        Cause::Reported { reason: self.reason, message: self.message(), fact: Some(fact) }.into()
    }

    pub fn cause(&self) -> &Cause {
        &self.cause
    }

    pub fn fact(&self) -> Option<&Fact> {
        match self.cause() {
            Cause::Reported { fact, .. } => fact.as_ref(),
            _ => None,
        }
    }

    /// The sentence with timestamps, for JSON, Events, logs and stored state.
    pub fn message(&self) -> String {
        self.describe(TimeStyle::Absolute)
    }

    /// The sentence with times like "in 4m", for a person who reads it now.
    pub fn message_at(&self, now: Timestamp) -> String {
        self.describe(TimeStyle::RelativeTo(now))
    }

    pub(super) fn describe(&self, time: TimeStyle) -> String {
        self.cause.describe(time)
    }

    pub fn about(self, target: Target) -> Problem {
        Problem { target, why: self }
    }
}

impl<T: Into<Cause>> From<T> for Why {
    fn from(cause: T) -> Self {
        let cause = cause.into();
        Self { reason: cause.reason(), cause: Arc::new(cause) }
    }
}

/// A reason code and a sentence for people.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Published {
    reason: Reason,
    message: String,
}

impl Serialize for Why {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Published { reason: self.reason, message: self.message() }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Why {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Published::deserialize(deserializer)
            .map(|published| Self::new(published.reason, published.message))
    }
}

impl JsonSchema for Why {
    fn schema_name() -> Cow<'static, str> {
        "Why".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Published::json_schema(generator)
    }
}

/// What an action or error is about.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(tag = "kind", content = "name", rename_all = "kebab-case")]
pub enum Target {
    Cluster,
    Group(String),
    Node(String),
    /// `namespace/name`.
    Pod(String),
    /// `namespace/name`.
    ProvisioningRequest(String),
    /// `namespace/name`.
    CapacityBuffer(String),
    /// `namespace/name`.
    Gang(String),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster => f.write_str("cluster"),
            Self::Group(id) => f.write_str(id),
            Self::Node(name) => write!(f, "node/{name}"),
            Self::Pod(id) => write!(f, "pod/{id}"),
            Self::ProvisioningRequest(id) => write!(f, "provisioningrequest/{id}"),
            Self::CapacityBuffer(id) => write!(f, "capacitybuffer/{id}"),
            Self::Gang(id) => write!(f, "gang/{id}"),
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

    /// Of these, the one that an undo with this target and reason deals with. The planner reports
    /// it before any other of its kind.
    pub fn undone<'p>(
        problems: impl IntoIterator<Item = &'p Self>,
        target: &Target,
        reason: Reason,
    ) -> Option<&'p Self> {
        problems
            .into_iter()
            .find(|problem| problem.target == *target && problem.why.reason == reason)
    }

    pub fn node(name: &str, reason: Reason, message: impl Into<String>) -> Self {
        Why::new(reason, message).about(Target::Node(name.to_owned()))
    }

    pub fn cluster(reason: Reason, message: impl Into<String>) -> Self {
        Why::new(reason, message).about(Target::Cluster)
    }
}
