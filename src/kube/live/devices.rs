//! Reads the objects of dynamic resource allocation, where the cluster has any.

use std::collections::BTreeMap;

use futures::try_join;
use serde::de::DeserializeOwned;

use crate::kube::Freshness;
use crate::kube::api::{Api, Path};
use crate::kube::wire::{self, RESOURCE_API};
use crate::model::{DeviceClass, DeviceObjects, Pod};
use crate::runtime::context::TimeoutClass;
use crate::runtime::failure::{FailureKind, Fallible, optional};

/// DeviceTaintRules come later than the rest of the API, and only where they are turned on.
const TAINT_RULE_APIS: [&str; 3] =
    [RESOURCE_API, "resource.k8s.io/v1beta2", "resource.k8s.io/v1alpha3"];

/// What can be read beside the pods.
pub(super) enum DeviceRead {
    Objects(Box<DeviceObjects>),
    /// No device can be claimed, so one request was enough.
    NoClasses,
    /// The API is not served, or the RBAC rules do not cover it.
    Unavailable,
}

impl DeviceRead {
    pub async fn start(api: &Api) -> Fallible<Self> {
        let classes = list(api, RESOURCE_API, "deviceclasses", wire::DeviceClass::into_model);
        match if_available(classes.await)? {
            None => Ok(Self::Unavailable),
            Some(classes) if classes.is_empty() => Ok(Self::NoClasses),
            Some(classes) => {
                let objects = if_available(read_rest(api, classes.into_iter().collect()).await)?;
                Ok(objects.map(Box::new).map_or(Self::Unavailable, Self::Objects))
            }
        }
    }

    /// A pod with claims is told what it lacks even where there is no class.
    pub async fn finish(self, api: &Api, pods: &[Pod]) -> Fallible<Option<DeviceObjects>> {
        match self {
            Self::Objects(objects) => Ok(Some(*objects)),
            Self::NoClasses if pods.iter().any(|pod| !pod.shape.resource_claims.is_empty()) => {
                if_available(read_rest(api, BTreeMap::new()).await)
            }
            Self::NoClasses | Self::Unavailable => Ok(None),
        }
    }
}

fn if_available<T>(result: Fallible<T>) -> Fallible<Option<T>> {
    match result {
        Err(failure) if failure.kind == FailureKind::NotFound || failure.is_forbidden() => Ok(None),
        other => other.map(Some),
    }
}

async fn read_rest(api: &Api, classes: BTreeMap<String, DeviceClass>) -> Fallible<DeviceObjects> {
    let (slices, rules, claims, templates) = try_join!(
        list(api, RESOURCE_API, "resourceslices", |slice: wire::ResourceSlice| slice),
        taint_rules(api),
        list(api, RESOURCE_API, "resourceclaims", wire::ResourceClaim::into_model),
        list(api, RESOURCE_API, "resourceclaimtemplates", wire::ClaimTemplate::into_model),
    )?;
    let mut objects = DeviceObjects { classes, ..wire::pools(slices, rules) };
    for (namespace, name, claim) in claims {
        objects.claims.entry(namespace).or_default().insert(name, claim);
    }
    for (namespace, name, spec) in templates {
        objects.templates.entry(namespace).or_default().insert(name, spec);
    }
    Ok(objects)
}

async fn taint_rules(api: &Api) -> Fallible<Vec<wire::DeviceTaintRule>> {
    for version in TAINT_RULE_APIS {
        if let Some(rules) = optional(list(api, version, "devicetaintrules", |rule| rule).await)? {
            return Ok(rules);
        }
    }
    Ok(Vec::new())
}

async fn list<W: prost::Message + Default + DeserializeOwned, T>(
    api: &Api,
    version: &str,
    plural: &str,
    convert: impl Fn(W) -> T,
) -> Fallible<Vec<T>> {
    let path = Path::new(version, plural);
    api.list(&path, Freshness::Cached, TimeoutClass::Long, |item| Some(convert(item))).await
}
