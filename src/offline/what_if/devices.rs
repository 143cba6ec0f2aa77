//! The device objects among the manifests of `--with`.

use anyhow::bail;
use serde_json::{Value, json};

use super::decode;
use crate::kube::wire;
use crate::model::{DeviceObjects, Workloads};
use crate::offline::objects::Object;

#[derive(Default)]
pub(super) struct AddedDevices(DeviceObjects);

impl AddedDevices {
    pub const KINDS: [&str; 3] = ["DeviceClass", "ResourceClaim", "ResourceClaimTemplate"];

    pub fn add(&mut self, object: &Object, namespace: &str, value: &Value) -> anyhow::Result<()> {
        if object.api_version != wire::RESOURCE_API {
            bail!("its apiVersion is {}; write it as {}", object.api_version, wire::RESOURCE_API);
        }
        let metadata = json!({ "namespace": namespace, "name": object.name });
        let value = json!({ "metadata": metadata, "spec": value["spec"] });
        match object.kind.as_str() {
            "DeviceClass" => {
                self.0.classes.extend([decode::<wire::DeviceClass>(&value)?.into_model()])
            }
            "ResourceClaim" => {
                let (namespace, name, claim) = decode::<wire::ResourceClaim>(&value)?.into_model();
                self.0.claims.entry(namespace).or_default().insert(name, claim);
            }
            _ => {
                let (namespace, name, spec) = decode::<wire::ClaimTemplate>(&value)?.into_model();
                self.0.templates.entry(namespace).or_default().insert(name, spec);
            }
        }
        Ok(())
    }

    /// A claim that exists keeps its allocation. A class or a template is replaced.
    pub fn add_to(&self, workloads: &mut Workloads) {
        // Claims alone do not make up for objects that could not be read.
        if workloads.devices.is_none() && self.0.classes.is_empty() {
            return;
        }
        let DeviceObjects { classes, claims, templates, .. } = self.0.clone();
        let objects = workloads.devices.get_or_insert_default();
        objects.classes.extend(classes);
        for (namespace, templates) in templates {
            objects.templates.entry(namespace).or_default().extend(templates);
        }
        for (namespace, claims) in claims {
            let known = objects.claims.entry(namespace).or_default();
            for (name, claim) in claims {
                known.entry(name).or_insert(claim);
            }
        }
    }
}
