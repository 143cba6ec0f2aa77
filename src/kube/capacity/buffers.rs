//! CapacityBuffers, the workloads that they refer to, and the quotas that cap them.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use serde::Deserialize;
use serde_json::Value;

use super::requests::Reference;
use super::{Object, Templates, decode};
use crate::kube::api::{Api, Path};
use crate::kube::wire::{Metadata, PodTemplate, Quantities, or_default, resources};
use crate::model::{
    ACTIVE_CAPACITY, BufferSource, BufferStatus, CapacityBuffer, Pod, ResourceQuota, Resources,
    Selector,
};
use crate::runtime::failure::{Failure, FailureKind, Fallible};

const CONCURRENT_READS: usize = 8;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    pod_template_ref: Option<Reference>,
    scalable_ref: Option<ScalableRef>,
    replicas: Option<i64>,
    percentage: Option<i64>,
    #[serde(deserialize_with = "or_default")]
    limits: Quantities,
    provisioning_strategy: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScalableRef {
    #[serde(default)]
    api_group: String,
    kind: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    replicas: Option<i64>,
    pod_template_ref: Option<Reference>,
    pod_template_generation: Option<i64>,
    provisioning_strategy: Option<String>,
}

enum Fault {
    /// The buffer's own.
    Invalid(String),
    /// A read that may work next time.
    Unread(Failure),
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        match failure.kind {
            FailureKind::NotFound | FailureKind::Refused => Self::Invalid(failure.message),
            _ => Self::Unread(failure),
        }
    }
}

pub(super) async fn convert_all(
    api: &Api,
    objects: Vec<Object>,
    templates: &Templates,
    pods: &[Pod],
) -> Fallible<Vec<CapacityBuffer>> {
    let buffers = stream::iter(objects).map(|object| convert(api, object, templates, pods));
    buffers.buffered(CONCURRENT_READS).try_collect().await
}

async fn convert(
    api: &Api,
    object: Object,
    templates: &Templates,
    pods: &[Pod],
) -> Fallible<CapacityBuffer> {
    let (mut object, spec, status) = object.split::<Spec>();
    let template = |name: &str| templates.get(&(object.namespace.clone(), name.to_owned()));
    let source = match (&spec.pod_template_ref, &spec.scalable_ref) {
        (Some(Reference { name }), None) => match template(name) {
            Some((pod, generation)) => Ok(BufferSource {
                pod: pod.clone(),
                template: Some((name.clone(), *generation)),
                replicas: None,
            }),
            None => Err(Fault::Invalid(format!("the PodTemplate {name} does not exist"))),
        },
        (None, Some(workload)) => read_workload(api, &object.namespace, workload, pods).await,
        _ => Err(Fault::Invalid("set either podTemplateRef or scalableRef".into())),
    };
    let status: Status = decode(status).unwrap_or_default();
    let status_template = status.pod_template_ref.map(|reference| reference.name);
    let pod_of_status = status_template.as_deref().and_then(template).map(|(pod, _)| pod.clone());
    let source = match source {
        Ok(source) => Some(source),
        Err(Fault::Unread(failure)) => return Err(failure),
        Err(Fault::Invalid(fault)) => {
            object.fault.get_or_insert(fault);
            None
        }
    };
    let mut limits = BTreeMap::new();
    for (name, quantity) in &spec.limits {
        let mut parsed = Resources::default();
        if let Err(error) = parsed.set_quantity(name, &quantity.text) {
            object.fault.get_or_insert(format!("limits: {name}: {error}"));
        }
        limits.insert(name.clone(), parsed.get(name));
    }
    Ok(CapacityBuffer {
        object,
        strategy: spec
            .provisioning_strategy
            .filter(|it| !it.is_empty())
            .unwrap_or(ACTIVE_CAPACITY.into()),
        replicas: spec.replicas,
        percentage: spec.percentage,
        limits,
        source,
        status: BufferStatus {
            replicas: status.replicas,
            template: status_template,
            template_generation: status.pod_template_generation,
            strategy: status.provisioning_strategy,
        },
        pod_of_status,
    })
}

async fn read_workload(
    api: &Api,
    namespace: &str,
    workload: &ScalableRef,
    pods: &[Pod],
) -> Result<BufferSource, Fault> {
    let ScalableRef { api_group, kind, name } = workload;
    let (api_version, count) = match (api_group.as_str(), kind.as_str()) {
        ("apps", "Deployment" | "ReplicaSet" | "StatefulSet") => ("apps/v1", "replicas"),
        ("" | "core", "ReplicationController") => ("v1", "replicas"),
        ("batch", "Job") => ("batch/v1", "parallelism"),
        _ => return read_scale(api, namespace, workload, pods).await,
    };
    let path =
        Path::new(api_version, &format!("{}s", kind.to_lowercase())).within(namespace).named(name);
    let mut object: Value = api.get(&path).await?;
    let replicas = object["spec"][count].as_i64().unwrap_or(1);
    let template = object.pointer_mut("/spec/template").map(Value::take).unwrap_or_default();
    let template: PodTemplate = decode(template).map_err(Fault::Invalid)?;
    Ok(BufferSource { pod: template.into_pod(namespace), template: None, replicas: Some(replicas) })
}

/// Any other kind has no template that we know of, so its newest pod stands for one.
async fn read_scale(
    api: &Api,
    namespace: &str,
    workload: &ScalableRef,
    pods: &[Pod],
) -> Result<BufferSource, Fault> {
    let ScalableRef { api_group, kind, name } = workload;
    let unknown =
        || Fault::Invalid(format!("the cluster has no kind {kind} in the API group {api_group:?}"));
    if api_group.is_empty() || api_group.contains('/') {
        return Err(unknown());
    }
    let group: APIGroup = api.get(&Path::discovery(api_group)).await?;
    let api_version = group.preferred_version.ok_or_else(unknown)?.group_version;
    let served: APIResourceList = api.get(&Path::discovery(&api_version)).await?;
    let resource = served.resources.iter().find(|it| it.kind == *kind && !it.name.contains('/'));
    let path =
        Path::new(&api_version, &resource.ok_or_else(unknown)?.name).within(namespace).named(name);
    let scale: Value = api.get(&path.subresource("scale")).await?;

    let text = scale["status"]["selector"].as_str().unwrap_or_default();
    let equality = |term: &str| {
        let (key, value) = term.split_once('=').filter(|(key, _)| !key.ends_with('!'))?;
        Some((key.to_owned(), value.trim_start_matches('=').to_owned()))
    };
    let labels: Option<Vec<_>> = text.split(',').map(equality).collect();
    let selector = Selector::from_labels(labels.ok_or_else(|| {
        Fault::Invalid(format!("the selector {text:?} of {kind} {name} is not a list of key=value"))
    })?);
    let own = pods
        .iter()
        .filter(|pod| pod.shape.namespace == namespace && selector.matches(&pod.shape.labels));
    let newest = own.max_by_key(|pod| pod.created);
    let newest =
        newest.ok_or_else(|| Fault::Invalid(format!("{kind} {name} has no pod to copy")))?;
    let pod = Pod { shape: newest.shape.clone(), ..Pod::default() };
    Ok(BufferSource {
        pod,
        template: None,
        replicas: scale["spec"]["replicas"].as_i64().or(Some(0)),
    })
}

/// A quota with scopes is about some pods only, and is left out.
pub(super) async fn read_quotas(api: &Api) -> Fallible<Vec<ResourceQuota>> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Usage {
        hard: Quantities,
        used: Quantities,
    }
    let quotas = api.list_json::<Object>(&Path::new("v1", "resourcequotas")).await?;
    let convert = |Object { metadata: Metadata { namespace, name, .. }, spec, status }| {
        if !spec["scopes"].is_null() || !spec["scopeSelector"].is_null() {
            return None;
        }
        let Usage { hard, used } = decode(status).ok()?;
        let mut left: BTreeMap<String, i64> = BTreeMap::new();
        for (key, limit) in hard {
            let resource =
                key.strip_prefix("requests.").or(key.strip_prefix("count/")).unwrap_or(&key);
            let amount =
                |quantity| resources(&[(resource.to_owned(), quantity)].into(), 0).get(resource);
            let rest = amount(limit) - used.get(&key).cloned().map_or(0, amount);
            left.entry(resource.to_owned())
                .and_modify(|other| *other = rest.min(*other))
                .or_insert(rest);
        }
        Some(ResourceQuota { namespace, name, left })
    };
    Ok(quotas.into_iter().filter_map(convert).collect())
}
