//! Settings as a YAML mapping: in a file, the ConfigMap or a scenario.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use super::GroupRule;

pub const GROUPS_KEY: &str = "groups";

#[derive(Debug, Clone, Default, PartialEq, Serialize, schemars::JsonSchema)]
pub struct Document {
    #[serde(flatten)]
    pub(super) flags: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<BTreeMap<String, Value>>>")]
    pub(super) groups: Option<Vec<GroupRule>>,
}

impl Document {
    pub fn new(flags: BTreeMap<String, Value>, groups: Option<Vec<GroupRule>>) -> Self {
        Self { flags, groups }
    }

    pub fn has(&self, flag: &str) -> bool {
        self.flags.contains_key(flag)
    }

    /// Each key with its values as flag text. A key with no value counts as not given.
    pub(super) fn entries(self) -> impl Iterator<Item = (String, Result<Vec<String>, String>)> {
        self.flags.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| {
            let texts = match value {
                Value::Array(items) => items.into_iter().map(text).collect(),
                single => text(single).map(|text| vec![text]),
            };
            (key, texts)
        })
    }
}

fn text(value: Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        _ => Err("expected a plain value; put it in quotes if it has a colon and a space".into()),
    }
}

/// By hand, because `#[serde(flatten)]` would lose the lines that errors in `groups` name.
impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Document;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("settings, which are lines like `expander: most-pods`")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Document, A::Error> {
                let mut document = Document::default();
                while let Some(key) = map.next_key::<String>()? {
                    match key.as_str() {
                        GROUPS_KEY => document.groups = map.next_value()?,
                        _ => drop(document.flags.insert(key, map.next_value()?)),
                    }
                }
                Ok(document)
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}
