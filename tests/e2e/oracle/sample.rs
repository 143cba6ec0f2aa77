//! The objects of one cluster to be judged.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::rules::Rule;
use crate::support::kube::Kube;
use crate::support::{items, name};

pub const VOLUMES: &str = "/api/v1/persistentvolumes";
pub const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
pub const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";
pub const CSI_NODES: &str = "/apis/storage.k8s.io/v1/csinodes";
pub const CSI_DRIVERS: &str = "/apis/storage.k8s.io/v1/csidrivers";
pub const CAPACITIES: &str = "/apis/storage.k8s.io/v1/namespaces/default/csistoragecapacities";
pub const ATTACHMENTS: &str = "/apis/storage.k8s.io/v1/volumeattachments";
pub const DEVICE_CLASSES: &str = "/apis/resource.k8s.io/v1/deviceclasses";
pub const SLICES: &str = "/apis/resource.k8s.io/v1/resourceslices";
pub const RESOURCE_CLAIMS: &str = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";
pub const CLAIM_TEMPLATES: &str =
    "/apis/resource.k8s.io/v1/namespaces/default/resourceclaimtemplates";
pub const TAINT_RULES: &str = "/apis/resource.k8s.io/v1alpha3/devicetaintrules";

#[derive(Default)]
pub struct Sample {
    /// Each with its collection, in the order of creation.
    objects: Vec<(String, Value)>,
    /// By the name of a pod or node: the rules it was made to exercise.
    pub rules: BTreeMap<String, Vec<Rule>>,
}

impl Sample {
    /// A `status` is set once the object exists, and a `deletionTimestamp` stands for asking to
    /// delete it.
    pub fn add(&mut self, collection: &str, object: Value) {
        self.objects.push((collection.to_owned(), without_nulls(object)));
    }

    pub fn add_pod(&mut self, pod: Value) {
        let namespace = pod["metadata"]["namespace"].as_str().unwrap_or("default");
        self.add(&format!("/api/v1/namespaces/{namespace}/pods"), pod);
    }

    pub fn note(&mut self, name: &str, rule: Rule) {
        self.rules.entry(name.to_owned()).or_default().push(rule);
    }

    pub fn object(&self, wanted: &str) -> &Value {
        &self.objects.iter().find(|(_, object)| name(object) == wanted).unwrap().1
    }

    pub fn objects_named(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = &Value> {
        self.objects.iter().map(|(_, object)| object).filter(move |object| is_wanted(name(object)))
    }

    /// An owner reference with no UID gets that of the earlier object of its name.
    pub fn create(&self, kube: &Kube) {
        let mut uids: BTreeMap<&str, Value> = BTreeMap::new();
        for (collection, original) in &self.objects {
            let mut object = original.clone();
            if let [owner] = items(&original["metadata"]["ownerReferences"])
                && owner["uid"].is_null()
            {
                object["metadata"]["ownerReferences"][0]["uid"] =
                    uids[owner["name"].as_str().unwrap()].clone();
            }
            let (created, name) = (kube.create(collection, object), name(original));
            if original.get("status").is_some() && !collection.ends_with("/nodes") {
                kube.patch(
                    collection,
                    &format!("{name}/status"),
                    json!({ "status": original["status"] }),
                );
            }
            if !original["metadata"]["deletionTimestamp"].is_null() {
                assert_eq!(
                    kube.request("DELETE", &format!("{collection}/{name}"), None).unwrap().0,
                    200
                );
            }
            uids.insert(name, created["metadata"]["uid"].clone());
        }
    }
}

/// Any time will do, as the server sets its own.
pub const DELETED: &str = "2000-01-01T00:00:00Z";

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let present = fields.into_iter().filter(|(_, value)| !value.is_null());
            present.map(|(key, value)| (key, without_nulls(value))).collect()
        }
        Value::Array(values) => {
            values.into_iter().filter(|value| !value.is_null()).map(without_nulls).collect()
        }
        value => value,
    }
}
