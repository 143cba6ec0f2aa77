//! What all kinds share.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

use crate::model::{
    self, Labels, NodeAffinity, NodeTerm, Operator, Resources, Selector, Timestamp,
};

messages! {
    pub struct Metadata {
        pub name: String = [string, tag = "1"],
        pub namespace: String = [string, tag = "3"],
        pub uid: String = [string, tag = "5"],
        pub resource_version: String = [string, tag = "6"],
        pub creation_timestamp: Option<Time> = [message, optional, tag = "8"],
        pub deletion_timestamp: Option<Time> = [message, optional, tag = "9"],
        #[serde(deserialize_with = "or_default")]
        pub labels: Labels = [btree_map = "string, string", tag = "11"],
        // Bytes, because the API stores any: one pod's bad UTF-8 must not fail the whole list.
        #[serde(deserialize_with = "text_as_bytes")]
        pub annotations: BTreeMap<String, Vec<u8>> = [btree_map = "string, bytes", tag = "12"],
        pub owner_references: Vec<OwnerReference> = [message, repeated, tag = "13"],
    }

    pub struct OwnerReference {
        pub kind: String = [string, tag = "1"],
        pub name: String = [string, tag = "3"],
        pub uid: String = [string, tag = "4"],
        pub controller: bool = [bool, tag = "6"],
    }

    pub struct LabelSelector {
        match_labels: Labels = [btree_map = "string, string", tag = "1"],
        match_expressions: Vec<Requirement> = [message, repeated, tag = "2"],
    }

    pub struct Requirement {
        key: String = [string, tag = "1"],
        operator: String = [string, tag = "2"],
        #[serde(deserialize_with = "or_default")]
        values: Vec<String> = [string, repeated, tag = "3"],
    }

    pub struct NodeSelector {
        #[serde(deserialize_with = "or_default")]
        node_selector_terms: Vec<NodeSelectorTerm> = [message, repeated, tag = "1"],
    }

    struct NodeSelectorTerm {
        match_expressions: Vec<Requirement> = [message, repeated, tag = "1"],
        match_fields: Vec<Requirement> = [message, repeated, tag = "2"],
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ConfigMap {
    pub metadata: Metadata,
    pub data: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq, prost::Message, Deserialize)]
#[serde(from = "Timestamp")]
pub struct Time {
    #[prost(int64, tag = "1")]
    seconds: i64,
}

impl From<Timestamp> for Time {
    fn from(time: Timestamp) -> Self {
        Self { seconds: time.unix() }
    }
}

impl Time {
    pub fn into_model(self) -> Timestamp {
        Timestamp::from_unix(self.seconds)
    }
}

/// Converts a time for an object that we write.
pub fn api_time(time: Timestamp) -> k8s_openapi::jiff::Timestamp {
    // A `Timestamp` is always in range.
    k8s_openapi::jiff::Timestamp::from_second(time.unix()).unwrap_or_default()
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Quantity {
    #[prost(string, tag = "1")]
    pub text: String,
}

impl<'de> Deserialize<'de> for Quantity {
    /// Manifests and custom resources may write a quantity as a bare number.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => Self { text },
            other => Self { text: other.to_string() },
        })
    }
}

pub type Quantities = BTreeMap<String, Quantity>;

/// The API server has validated these. Should one still not parse, it counts as `on_error`.
pub fn resources(quantities: &Quantities, on_error: i64) -> Resources {
    let mut resources = Resources::default();
    for (name, quantity) in quantities {
        if resources.set_quantity(name, &quantity.text).is_err() {
            resources.set(name, on_error);
        }
    }
    resources
}

impl Metadata {
    /// A value that is not UTF-8 reads as a replacement character.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(|value| std::str::from_utf8(value).unwrap_or("\u{fffd}"))
    }

    pub fn created(&self) -> Timestamp {
        self.creation_timestamp.map(Time::into_model).unwrap_or_default()
    }

    pub fn owner(&self, kind: &str) -> Option<&str> {
        self.owner_references
            .iter()
            .find(|owner| owner.kind == kind)
            .map(|owner| owner.name.as_str())
    }
}

impl Requirement {
    fn into_model(self) -> model::Requirement {
        model::Requirement {
            key: self.key,
            operator: Operator::named(&self.operator),
            values: self.values,
        }
    }
}

impl LabelSelector {
    pub fn into_model(self) -> Selector {
        let mut selector = Selector::from_labels(self.match_labels);
        selector.0.extend(self.match_expressions.into_iter().map(Requirement::into_model));
        selector
    }
}

impl NodeSelector {
    pub fn into_model(self) -> NodeAffinity {
        let convert = |requirements: Vec<Requirement>| {
            requirements.into_iter().map(Requirement::into_model).collect()
        };
        let terms = self.node_selector_terms.into_iter();
        NodeAffinity(
            terms
                .map(|term| NodeTerm {
                    labels: Selector(convert(term.match_expressions)),
                    name: convert(term.match_fields),
                })
                .collect(),
        )
    }
}

pub fn non_empty(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

/// Go writes an empty list or map as null.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

fn text_as_bytes<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, Vec<u8>>, D::Error> {
    let texts: BTreeMap<String, String> = or_default(deserializer)?;
    Ok(texts.into_iter().map(|(key, value)| (key, value.into_bytes())).collect())
}
