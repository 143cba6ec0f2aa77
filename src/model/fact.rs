//! What code needs to know of a [`Why`] beyond its reason, so that none has to read the sentence.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Problem, Why};

/// Kept in snapshots, and left out of what is published.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fact {
    /// `cluster` is absent where the group itself is paused, and `annotation` where `spec.paused` does it.
    PausedBy { cluster: Option<String>, annotation: Option<String> },
    /// The credentials lack a permission.
    Forbidden,
    /// The group's object has no valid size.
    SizeUnset,
    /// The node's own annotation keeps it.
    NodeAnnotated,
    /// The limit in the way is the one on the number of nodes.
    NodeLimit,
    /// The pods count on nodes of this group.
    AwaitsGroup(String),
    /// The taint in the way is known only from the node that a group at zero remembers.
    RememberedTaint,
    /// This PersistentVolume has its data on the node.
    LocalVolume(String),
    /// These machines, listed for a sentence, have had a Node and have none now.
    LostNodes(String),
}

#[derive(Serialize, Deserialize)]
struct WithFact<T> {
    #[serde(flatten)]
    published: T,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fact: Option<Box<Fact>>,
}

/// For `#[serde(with)]`.
pub(super) mod in_hold {
    use super::*;

    pub fn serialize<S: Serializer>(hold: &Option<Why>, serializer: S) -> Result<S::Ok, S::Error> {
        hold.as_ref().map(|why| WithFact { published: why, fact: why.fact.clone() }).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Why>, D::Error> {
        let hold = Option::<WithFact<Why>>::deserialize(deserializer)?;
        Ok(hold.map(|WithFact { published, fact }| Why { fact, ..published }))
    }
}

/// For `#[serde(with)]`.
pub(super) mod in_problems {
    use super::*;

    pub fn serialize<S: Serializer>(problems: &[Problem], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(problems.iter().map(|it| WithFact { published: it, fact: it.why.fact.clone() }))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Problem>, D::Error> {
        let restore = |WithFact::<Problem> { published, fact }| Why { fact, ..published.why }.about(published.target);
        Ok(Vec::deserialize(deserializer)?.into_iter().map(restore).collect())
    }
}
