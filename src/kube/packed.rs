//! ConfigMaps whose values are gzipped text, since a ConfigMap holds only 1 MiB.

use std::collections::BTreeMap;
use std::io::{self, Read};

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::IgnoredAny;

use super::api::{Api, Path};
use crate::runtime::failure::{Fallible, optional};

/// The longest text that is unpacked.
pub const MOST_TEXT_BYTES: usize = 8 << 20;

pub fn pack(text: &str) -> ByteString {
    let mut bytes = Vec::new();
    GzEncoder::new(text.as_bytes(), Compression::default())
        .read_to_end(&mut bytes)
        .expect("reading from memory cannot fail");
    ByteString(bytes)
}

pub fn unpack(bytes: &ByteString) -> io::Result<String> {
    let mut text = String::new();
    GzDecoder::new(&bytes.0[..]).take(MOST_TEXT_BYTES as u64 + 1).read_to_string(&mut text)?;
    if text.len() > MOST_TEXT_BYTES {
        return Err(io::Error::other("it unpacks to more than 8 MiB"));
    }
    Ok(text)
}

/// One such ConfigMap, which may not exist yet.
pub struct PackedMap<'a> {
    pub api: &'a Api,
    pub namespace: &'a str,
    pub name: &'static str,
}

impl PackedMap<'_> {
    pub async fn read(&self) -> Fallible<Option<ConfigMap>> {
        optional(self.api.get(&self.collection().named(self.name)).await)
    }

    pub async fn create(&self, content: ConfigMap) -> Fallible<()> {
        let labels = BTreeMap::from([("app.kubernetes.io/managed-by".into(), "autoscale".into())]);
        let metadata =
            ObjectMeta { name: Some(self.name.into()), labels: Some(labels), ..content.metadata };
        let map = ConfigMap { metadata, ..content };
        self.api.create::<IgnoredAny>(&self.collection(), &map).await.map(drop)
    }

    pub async fn patch(&self, patch: &serde_json::Value) -> Fallible<()> {
        self.api.patch::<IgnoredAny>(&self.collection().named(self.name), patch).await.map(drop)
    }

    fn collection(&self) -> Path {
        Path::of::<ConfigMap>().within(self.namespace)
    }
}

impl std::fmt::Display for PackedMap<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the ConfigMap {}/{}", self.namespace, self.name)
    }
}
