//! The data behind a provider's words, so that no code has to read them.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Problem, Why};

/// Kept in snapshots, and left out of what is published.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fact {
    /// `cluster` is absent where the group itself is paused, and `annotation` where `spec.paused`
    /// does it.
    PausedBy { cluster: Option<String>, annotation: Option<String> },
    /// The credentials lack a permission.
    Forbidden,
    /// The group's object has no valid size.
    SizeUnset,
}

#[derive(Serialize, Deserialize)]
struct WithFact<T> {
    #[serde(flatten)]
    published: T,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fact: Option<Fact>,
}

fn with_fact(why: Why, fact: Option<Fact>) -> Why {
    match fact {
        Some(fact) => why.with(fact),
        None => why,
    }
}

/// For `#[serde(with)]`.
pub(super) mod in_hold {
    use super::*;

    pub fn serialize<S: Serializer>(hold: &Option<Why>, serializer: S) -> Result<S::Ok, S::Error> {
        hold.as_ref()
            .map(|why| WithFact { published: why, fact: why.fact().cloned() })
            .serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Why>, D::Error> {
        let hold = Option::<WithFact<Why>>::deserialize(deserializer)?;
        Ok(hold.map(|WithFact { published, fact }| with_fact(published, fact)))
    }
}

/// For `#[serde(with)]`.
pub(super) mod in_problems {
    use super::*;

    pub fn serialize<S: Serializer>(
        problems: &[Problem],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(
            problems.iter().map(|it| WithFact { published: it, fact: it.why.fact().cloned() }),
        )
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Vec<Problem>, D::Error> {
        let restore = |WithFact::<Problem> { published, fact }| {
            with_fact(published.why, fact).about(published.target)
        };
        Ok(Vec::deserialize(deserializer)?.into_iter().map(restore).collect())
    }
}
