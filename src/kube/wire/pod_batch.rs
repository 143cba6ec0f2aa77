//! The marks that make a pod one of a gang, or the consumer of a ProvisioningRequest.

use super::Metadata;
use super::pod::Spec;
use crate::model::{Gang, GangKind};

const CONSUMES: [&str; 2] = [
    "autoscaling.x-k8s.io/consume-provisioning-request",
    "cluster-autoscaler.kubernetes.io/consume-provisioning-request",
];

/// Each with the key of its name, and that of its size if pods state it.
const GANG_KEYS: [(GangKind, &str, Option<&str>); 5] = [
    (
        GangKind::Kueue,
        "kueue.x-k8s.io/pod-group-name",
        Some("kueue.x-k8s.io/pod-group-total-count"),
    ),
    (GangKind::Coscheduling, "scheduling.x-k8s.io/pod-group", None),
    (
        GangKind::Coscheduling,
        "pod-group.scheduling.sigs.k8s.io/name",
        Some("pod-group.scheduling.sigs.k8s.io/min-available"),
    ),
    (GangKind::Volcano, "scheduling.k8s.io/group-name", None),
    (GangKind::Volcano, "scheduling.volcano.sh/group-name", None),
];

messages! {
    pub(super) struct WorkloadRef {
        name: String = [string, tag = "1"],
        pod_group: String = [string, tag = "2"],
        pod_group_replica_key: String = [string, tag = "3"],
    }

    pub(super) struct SchedulingGroup {
        pod_group_name: String = [string, tag = "1"],
    }
}

pub(super) fn consumed_request(metadata: &Metadata) -> Option<String> {
    CONSUMES.iter().find_map(|key| metadata.annotation(key)).map(str::to_owned)
}

pub(super) fn gang(metadata: &Metadata, spec: &Spec) -> Option<Gang> {
    let named =
        |kind, name: &str| Gang { kind, name: name.to_owned(), replica: String::new(), size: None };
    if let Some(group) = &spec.scheduling_group {
        return Some(named(GangKind::PodGroup, &group.pod_group_name));
    }
    if let Some(WorkloadRef { name, pod_group, pod_group_replica_key }) = &spec.workload_ref {
        let replica = pod_group_replica_key.clone();
        return Some(Gang { replica, ..named(GangKind::Workload, &format!("{name}/{pod_group}")) });
    }
    let value =
        |key: &str| metadata.labels.get(key).map(String::as_str).or(metadata.annotation(key));
    GANG_KEYS.into_iter().find_map(|(kind, name_key, size_key)| {
        let gang = named(kind, value(name_key).filter(|name| !name.is_empty())?);
        Some(Gang {
            size: size_key.and_then(value).and_then(|size| size.trim().parse().ok()),
            ..gang
        })
    })
}
