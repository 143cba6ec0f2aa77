//! What is stored between passes, as versioned JSON in annotations, and the ways it can turn out
//! when read back.

mod anti_flapping;
mod backoff;
mod cooldowns;
mod deletion;
mod group;
mod levers;
mod moves;
mod node;
mod owners;
mod pass_record;
mod provisioning;
mod surge;
mod template_cache;
mod unconfirmed;
mod unregistered;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use anti_flapping::*;
pub use backoff::*;
pub use cooldowns::*;
pub use deletion::*;
pub use group::*;
pub use levers::*;
pub use moves::*;
pub use node::*;
pub use owners::*;
pub use pass_record::*;
pub use provisioning::*;
pub use surge::*;
pub use template_cache::*;
pub use unconfirmed::*;
pub use unregistered::*;

/// Something remembered between passes.
pub trait Format: Serialize + DeserializeOwned {
    const ANNOTATION: &'static str;
    const VERSION: u64;

    fn encode(&self) -> String {
        #[derive(Serialize)]
        struct Versioned<'a, T> {
            version: u64,
            #[serde(flatten)]
            content: &'a T,
        }
        serde_json::to_string(&Versioned { version: Self::VERSION, content: self })
            .expect("stored formats are plain structs with string keys")
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stored<T> {
    #[default]
    Absent,
    Valid(T),
    /// Unreadable, for this reason.
    Garbled(String),
    /// Written by a later release in this format version. It must not be overwritten.
    Newer(u64),
}

impl<T: Format> Stored<T> {
    pub fn decode(text: Option<&str>) -> Self {
        #[derive(Deserialize)]
        struct Header {
            version: u64,
        }
        let Some(text) = text else { return Self::Absent };
        let decoded =
            serde_json::from_str::<Header>(text).and_then(|Header { version }| match version {
                0 => Ok(Self::Garbled("there is no version 0".into())),
                _ if version > T::VERSION => Ok(Self::Newer(version)),
                _ => serde_json::from_str(text).map(Self::Valid),
            });
        decoded.unwrap_or_else(|error| Self::Garbled(error.to_string()))
    }
}

impl<T> Stored<T> {
    pub fn valid(&self) -> Option<&T> {
        match self {
            Self::Valid(value) => Some(value),
            _ => None,
        }
    }
}
