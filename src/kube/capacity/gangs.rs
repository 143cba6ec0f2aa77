//! The sizes of gangs whose pods do not state them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Object;
use crate::kube::api::{Api, Path};
use crate::model::{GangKind, Pod};

/// Only the kinds that a pod without a node has. Where one cannot be read, its sizes stay unknown.
pub(super) async fn read_sizes(api: &Api, pods: &[Pod]) -> BTreeMap<String, u32> {
    let gangs =
        pods.iter().filter(|pod| pod.node().is_none()).filter_map(|pod| pod.shape.gang.as_ref());
    let kinds: BTreeSet<GangKind> =
        gangs.filter(|gang| gang.size.is_none()).map(|gang| gang.kind).collect();
    let mut sizes = BTreeMap::new();
    for kind in kinds {
        for Object { metadata, spec, .. } in list(api, kind).await {
            for (name, size) in sizes_in(kind, &metadata.name, &spec) {
                sizes.insert(kind.key(&metadata.namespace, &name), size);
            }
        }
    }
    sizes
}

async fn list(api: &Api, kind: GangKind) -> Vec<Object> {
    let (api_versions, plural): (&[&str], _) = match kind {
        GangKind::Kueue => (&[], ""),
        GangKind::Coscheduling => (&["scheduling.x-k8s.io/v1alpha1"], "podgroups"),
        GangKind::Volcano => (&["scheduling.volcano.sh/v1beta1"], "podgroups"),
        GangKind::Workload => (&["scheduling.k8s.io/v1alpha1"], "workloads"),
        GangKind::PodGroup => {
            (&["scheduling.k8s.io/v1beta1", "scheduling.k8s.io/v1alpha2"], "podgroups")
        }
    };
    for api_version in api_versions {
        match api.list_json(&Path::new(api_version, plural)).await {
            Ok(objects) => return objects,
            Err(failure) => {
                tracing::debug!("gangs of {api_version} have no size: {}", failure.code)
            }
        }
    }
    Vec::new()
}

fn sizes_in(kind: GangKind, name: &str, spec: &Value) -> Vec<(String, u32)> {
    let count = |value: &Value| u32::try_from(value.as_u64()?).ok();
    let of_policy = |policy: &Value| {
        if policy["basic"].is_object() { Some(1) } else { count(&policy["gang"]["minCount"]) }
    };
    let size = match kind {
        GangKind::Workload => {
            let groups = spec["podGroups"].as_array().into_iter().flatten();
            let sized = groups.filter_map(|group| {
                Some((format!("{name}/{}", group["name"].as_str()?), of_policy(&group["policy"])?))
            });
            return sized.collect();
        }
        // Rules about the group as a whole are not simulated.
        GangKind::PodGroup
            if !spec["schedulingConstraints"].is_null() || !spec["resourceClaims"].is_null() =>
        {
            None
        }
        GangKind::PodGroup => of_policy(&spec["schedulingPolicy"]),
        GangKind::Kueue | GangKind::Coscheduling | GangKind::Volcano => count(&spec["minMember"]),
    };
    size.map(|size| (name.to_owned(), size)).into_iter().collect()
}
