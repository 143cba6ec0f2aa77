//! ProvisioningRequests.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Object, Templates};
use crate::kube::wire::or_default;
use crate::model::{PodSet, ProvisioningRequest};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    pod_sets: Vec<SetSpec>,
    #[serde(deserialize_with = "or_default")]
    parameters: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SetSpec {
    count: i64,
    pod_template_ref: Reference,
}

#[derive(Deserialize)]
pub(super) struct Reference {
    pub name: String,
}

pub(super) fn convert(object: Object, templates: &Templates) -> ProvisioningRequest {
    // The class says whose request it is, however malformed the rest.
    let class = object.spec["provisioningClassName"].as_str().unwrap_or_default().to_owned();
    let (object, Spec { pod_sets, mut parameters }, _) = object.split();
    let pod_set = |SetSpec { count, pod_template_ref: Reference { name } }| {
        let template = templates.get(&(object.namespace.clone(), name.clone()));
        PodSet { count, template: name, pod: template.map(|(pod, _)| pod.clone()) }
    };
    ProvisioningRequest {
        class,
        pod_sets: pod_sets.into_iter().map(pod_set).collect(),
        valid_until_seconds: parameters.remove("ValidUntilSeconds"),
        no_retry: parameters.get("noRetry").is_some_and(|value| value == "true"),
        processor_instance: parameters.remove("processorInstance").filter(|name| !name.is_empty()),
        object,
    }
}
