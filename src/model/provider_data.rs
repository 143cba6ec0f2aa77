//! Fields of a snapshot that only the provider which wrote them understands.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// What a provider needs to give its [`super::GroupHints`] from a snapshot alone. No decision
/// depends on it.
///
/// It is flattened into the object that holds it, so its keys must differ from that object's own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ProviderData(BTreeMap<String, Value>);

impl ProviderData {
    pub fn set(&mut self, key: &str, value: impl Serialize) {
        self.0.insert(key.to_owned(), json!(value));
    }

    /// Returns nothing if the key is absent, or if its value has another type.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        T::deserialize(self.0.get(key)?).ok()
    }
}
