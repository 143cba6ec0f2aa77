//! Makes many objects from one that the API server has defaulted, annotated and encoded.

use serde_json::Value;

use crate::support::control_plane::ADMIN_TOKEN;
use crate::support::kube::Kube;
use crate::support::{merged, name};

/// Each stands for a value of the same length, so that protobuf's length prefixes stay true.
pub const SERIAL: &str = "qserial";
pub const NODE: &str = "qnodeid";
pub const APP: &str = "qappid";
pub const TEAM: &str = "qteam";
pub const GROUP: &str = "qgroup";
pub const ZONE: &str = "qzone";
pub const OWNER_UID: &str = "qowner00-0000-0000-0000-000000000000";

pub struct Stencil {
    bytes: Vec<u8>,
    /// Where each placeholder starts.
    holes: Vec<(usize, &'static str)>,
    uid_at: usize,
    /// Its size as compact JSON.
    pub json_bytes: usize,
}

impl Stencil {
    /// Creates the object, reads it back as the server would store it, and deletes it.
    pub fn cut(kube: &Kube, collection: &str, object: Value) -> Self {
        let name = name(&object);
        kube.create(
            &format!("{collection}?fieldManager=controller"),
            merged(object.clone(), serde_json::json!({ "status": null })),
        );
        if let Some(status) = object.get("status") {
            let patch = Value::from_iter([("status", status.clone())]);
            kube.patch(collection, &format!("{name}/status?fieldManager=kubelet"), patch).unwrap();
        }
        let stored = kube.get(collection, name).unwrap();
        let request =
            kube.client.get(format!("{}{collection}/{name}", kube.url)).bearer_auth(ADMIN_TOKEN);
        let reply = request
            .header("accept", "application/vnd.kubernetes.protobuf, application/json")
            .send();
        let bytes = reply.unwrap().bytes().unwrap().to_vec();
        kube.delete(collection, name);

        let find = |text: &str| -> Vec<usize> {
            (0..bytes.len()).filter(|start| bytes[*start..].starts_with(text.as_bytes())).collect()
        };
        let placeholders = [SERIAL, NODE, APP, TEAM, GROUP, ZONE, OWNER_UID].into_iter();
        let holes = placeholders
            .flat_map(|text| find(text).into_iter().map(move |start| (start, text)))
            .collect();
        let uid_at = find(stored["metadata"]["uid"].as_str().unwrap())[0];
        Self { holes, uid_at, json_bytes: stored.to_string().len(), bytes }
    }

    pub fn fill(&self, values: &[(&str, String)]) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        for (start, placeholder) in &self.holes {
            let (_, value) = values.iter().find(|(name, _)| name == placeholder).unwrap();
            bytes[*start..][..placeholder.len()].copy_from_slice(value.as_bytes());
        }
        bytes[self.uid_at + 24..][..12]
            .copy_from_slice(format!("{:012x}", fastrand::u64(..1 << 48)).as_bytes());
        bytes
    }
}
