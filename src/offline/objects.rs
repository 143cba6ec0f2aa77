//! The Kubernetes objects in a file, with every List unpacked.

use anyhow::{anyhow, bail};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{File, describe};

pub(super) struct Object {
    pub api_version: String,
    pub kind: String,
    /// Empty for an object that has none.
    pub namespace: String,
    pub name: String,
    pub json: Box<RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Outline<'a> {
    api_version: Option<String>,
    kind: Option<String>,
    metadata: Option<Names>,
    #[serde(borrow)]
    items: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Names {
    namespace: Option<String>,
    name: Option<String>,
    generate_name: Option<String>,
}

impl File {
    pub(super) fn objects(&self) -> anyhow::Result<Vec<Object>> {
        let mut objects = Vec::new();
        for document in &self.documents {
            unpack(document, None, &mut objects).map_err(|error| {
                let place = objects
                    .last()
                    .map(|last| format!(" after {} {}", last.kind, last.name))
                    .unwrap_or_default();
                anyhow!("{}: the object{place} {error}", self.name)
            })?;
        }
        Ok(objects)
    }
}

/// Adds the object, or the items of a list. The items of the API's own lists leave their version
/// and kind to the list.
fn unpack(
    json: &RawValue,
    implied: Option<(&str, &str)>,
    objects: &mut Vec<Object>,
) -> anyhow::Result<()> {
    let unreadable = |error| anyhow!("cannot be read: {}", describe(&error));
    if json.get().starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(json.get()).map_err(unreadable)?;
        for item in items {
            if !item.get().starts_with('{') {
                bail!("is not a mapping");
            }
            unpack(item, implied, objects)?;
        }
        return Ok(());
    }
    let Outline { api_version, kind, metadata, items } =
        serde_json::from_str(json.get()).map_err(unreadable)?;
    let (api_version, kind) = match (api_version.as_deref().zip(kind.as_deref())).or(implied) {
        Some((api_version, kind)) if !kind.is_empty() => (api_version, kind),
        _ => bail!("has no apiVersion and kind, so it is no Kubernetes object"),
    };
    match (kind.strip_suffix("List"), items) {
        (Some(kind), Some(items)) if implied.is_none() => {
            return unpack(items, Some((api_version, kind)), objects);
        }
        (Some(_), None) => return Ok(()),
        _ => {}
    }
    let Names { namespace, name, generate_name } = metadata.unwrap_or_default();
    objects.push(Object {
        api_version: api_version.to_owned(),
        kind: kind.to_owned(),
        namespace: namespace.unwrap_or_default(),
        name: name.or(generate_name).unwrap_or_default(),
        json: json.to_owned(),
    });
    Ok(())
}
