//! Reads ProvisioningRequests, CapacityBuffers and the objects that give a gang its size, and writes
//! the status of the first two. Each object is decoded by itself, so a malformed one spoils no other.

mod buffers;
mod gangs;
mod requests;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::api::{Api, Path};
use super::wire::{Metadata, PodTemplate, or_default};
use crate::model::{CapacityObject, Condition, Pod, Problem, Reason, StatusUpdate, Workloads};
use crate::runtime::failure::{FailureKind, Fallible};

const REQUESTS: (&str, &str) = ("autoscaling.x-k8s.io/v1", "provisioningrequests");
const BUFFERS: (&str, &str) = ("autoscaling.x-k8s.io/v1beta1", "capacitybuffers");

/// Which kinds the settings ask for. Gangs need no setting.
#[derive(Debug, Clone, Copy)]
pub struct Wanted {
    pub requests: bool,
    pub buffers: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Metadata,
    spec: Value,
    status: Value,
}

/// By namespace and name, each with its generation.
type Templates = BTreeMap<(String, String), (Pod, i64)>;

/// A list that cannot be read is a gap: any node could hold room that it asks for.
pub(super) async fn read(api: &Api, wanted: Wanted, workloads: &mut Workloads) {
    workloads.capacity.gang_sizes = gangs::read_sizes(api, &workloads.pods).await;
    if let Err(failure) = read_objects(api, wanted, workloads).await {
        let gap =
            Problem::cluster(Reason::IncompleteView, format!("no node is removed: {failure}"));
        workloads.gaps.push(gap);
    }
}

async fn read_objects(api: &Api, wanted: Wanted, workloads: &mut Workloads) -> Fallible<()> {
    let problems = &mut workloads.capacity.problems;
    let requests = if wanted.requests { list(api, REQUESTS, problems).await? } else { Vec::new() };
    let buffers = if wanted.buffers { list(api, BUFFERS, problems).await? } else { Vec::new() };
    if requests.is_empty() && buffers.is_empty() {
        return Ok(());
    }
    // Read after the requests, since Kueue creates the templates first.
    let templates = read_templates(api).await?;
    workloads.capacity.requests =
        requests.into_iter().map(|it| requests::convert(it, &templates)).collect();
    if !buffers.is_empty() {
        workloads.capacity.quotas = buffers::read_quotas(api).await?;
        workloads.capacity.buffers =
            buffers::convert_all(api, buffers, &templates, &workloads.pods).await?;
    }
    Ok(())
}

async fn list(
    api: &Api,
    (api_version, plural): (&str, &str),
    problems: &mut Vec<Problem>,
) -> Fallible<Vec<Object>> {
    match api.list_json::<Object>(&Path::new(api_version, plural)).await {
        Ok(objects) => {
            Ok(objects.into_iter().filter(|it| it.metadata.deletion_timestamp.is_none()).collect())
        }
        Err(failure) if failure.kind == FailureKind::NotFound => {
            let message = format!(
                "the cluster does not serve {plural} of {api_version}; install their CustomResourceDefinition"
            );
            problems.push(Problem::cluster(Reason::InvalidConfiguration, message));
            Ok(Vec::new())
        }
        Err(failure) => Err(failure),
    }
}

async fn read_templates(api: &Api) -> Fallible<Templates> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Named {
        namespace: String,
        name: String,
        generation: i64,
    }
    #[derive(Deserialize)]
    struct Template {
        metadata: Named,
        #[serde(default)]
        template: Value,
    }
    let templates = api.list_json::<Template>(&Path::new("v1", "podtemplates")).await?;
    let convert = |Template { metadata, template }| {
        let pod = decode::<PodTemplate>(template).ok()?.into_pod(&metadata.namespace);
        Some(((metadata.namespace, metadata.name), (pod, metadata.generation)))
    };
    Ok(templates.into_iter().filter_map(convert).collect())
}

/// The error names the field.
fn decode<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
}

impl Object {
    /// A spec that cannot be read is empty, and the object's `fault` says why.
    fn split<Spec: DeserializeOwned + Default>(self) -> (CapacityObject, Spec, Value) {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            #[serde(deserialize_with = "or_default")]
            conditions: Vec<Condition>,
        }
        let Self { metadata, spec, status } = self;
        let spec = decode::<Spec>(spec);
        let object = CapacityObject {
            created: metadata.created(),
            namespace: metadata.namespace,
            name: metadata.name,
            revision: metadata.resource_version,
            conditions: decode::<Status>(status.clone()).unwrap_or_default().conditions,
            fault: spec.as_ref().err().map(|error| format!("the spec cannot be read: {error}")),
        };
        (object, spec.unwrap_or_default(), status)
    }
}

pub(super) async fn write_status(api: &Api, update: &StatusUpdate) -> Fallible<()> {
    let object = &update.object;
    let mut status = json!({ "conditions": object.conditions });
    if let Some(buffer) = &update.buffer {
        status["replicas"] = json!(buffer.replicas);
        status["podTemplateRef"] =
            json!(buffer.template.as_ref().map(|name| json!({ "name": name })));
        status["podTemplateGeneration"] = json!(buffer.template_generation);
        status["provisioningStrategy"] = json!(buffer.strategy);
    }
    let (api_version, plural) = if update.buffer.is_some() { BUFFERS } else { REQUESTS };
    let path = Path::new(api_version, plural).within(object.namespace.as_str()).named(&object.name);
    let patch = json!({ "metadata": { "resourceVersion": object.revision }, "status": status });
    api.patch::<IgnoredAny>(&path.subresource("status"), &patch).await.map(drop)
}
