//! Files that stand in for a cluster or for a plan: snapshots, kubectl dumps, manifests, saved
//! plans.

pub mod dump;
mod objects;
pub mod recording;
pub mod saved_plan;
pub mod what_if;

use std::path::Path;

use anyhow::{Context, anyhow, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

use crate::input;

/// A JSON dump of 5,000 full nodes fits.
const FILE_LIMIT: u64 = 4 << 30;

/// A file of JSON or YAML documents, each held as JSON.
pub struct File {
    pub name: String,
    documents: Vec<Box<RawValue>>,
}

/// What tells our files from each other and from Kubernetes objects.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Header {
    kind: Option<String>,
    format_version: Option<serde_json::Value>,
}

#[derive(Debug, thiserror::Error)]
enum DecodeError {
    #[error(
        "{name} has format version {version}, and this release reads up to {newest}; upgrade autoscale"
    )]
    TooNew { name: String, version: u64, newest: u32 },
    #[error("{0}")]
    Invalid(String),
}

impl File {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let name = input::name_of(path);
        let documents =
            documents(&input::read_text(path, FILE_LIMIT)?).with_context(|| name.clone())?;
        if documents.is_empty() {
            bail!("{name} is empty");
        }
        if documents.iter().any(|document| !document.get().starts_with(['{', '['])) {
            bail!(
                "{name} holds plain text, not JSON or YAML objects; write it with -o json or -o yaml"
            );
        }
        Ok(Self { name, documents })
    }

    fn header(&self) -> Header {
        serde_json::from_str(self.documents[0].get()).unwrap_or_default()
    }

    /// Decodes the file's one document, which is in a format of ours whose newest version is
    /// `newest`.
    fn decode<T: DeserializeOwned>(&self, what: &str, newest: u32) -> Result<T, DecodeError> {
        let name = &self.name;
        let decoded = match (
            self.header().format_version.and_then(|version| version.as_u64()),
            &self.documents[..],
        ) {
            (Some(version), _) if version > newest.into() => {
                return Err(DecodeError::TooNew { name: name.clone(), version, newest });
            }
            (None | Some(0), _) => Err(format!(
                "{name} is not {what}: it has no formatVersion, or that is no whole number"
            )),
            (_, [only]) => serde_path_to_error::deserialize(
                &mut serde_json::Deserializer::from_str(only.get()),
            )
            .map_err(|error| {
                format!("{name} is not {what}: {}{}", place(error.path()), describe(error.inner()))
            }),
            (_, several) => {
                Err(format!("{name} holds {} documents, and {what} is one", several.len()))
            }
        };
        decoded.map_err(DecodeError::Invalid)
    }
}

fn documents(text: &str) -> anyhow::Result<Vec<Box<RawValue>>> {
    if !text.trim_start().starts_with(['{', '[']) {
        return yaml_documents(text);
    }
    match serde_json::Deserializer::from_str(text).into_iter().collect() {
        Ok(documents) => Ok(documents),
        Err(error) if error.is_eof() => bail!("the JSON is cut short at line {}", error.line()),
        // YAML's flow style begins the same way.
        Err(error) => yaml_documents(text).map_err(|_| anyhow!("not valid JSON: {error}")),
    }
}

fn yaml_documents(text: &str) -> anyhow::Result<Vec<Box<RawValue>>> {
    let values: Vec<serde_json::Value> = input::parse_yaml(text)?;
    values.iter().filter(|value| !value.is_null()).map(|value| Ok(to_raw_value(value)?)).collect()
}

/// Words the error without its position, which is one in our own copy of the document.
fn describe(error: &serde_json::Error) -> String {
    let position = format!(" at line {} column {}", error.line(), error.column());
    error.to_string().trim_end_matches(&position).to_owned()
}

/// Like `nodes[2].capacity: `, or nothing for the document as a whole.
fn place(path: &serde_path_to_error::Path) -> String {
    path.iter().next().map(|_| format!("{path}: ")).unwrap_or_default()
}
