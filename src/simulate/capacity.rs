//! The simulated owners of ProvisioningRequests, gangs and CapacityBuffers.

use std::sync::Arc;

use super::scenario::WorkloadKind;
use crate::model::{
    ACTIVE_CAPACITY, ATOMIC_CLASS, BufferSource, CapacityBuffer, CapacityObject, CapacityObjects,
    GangKind, Pod, PodSet, PodShape, ProvisioningRequest, StatusUpdate, Timestamp,
};

/// One workload's new count of replicas.
pub(super) struct Wish<'r> {
    pub kind: WorkloadKind,
    pub name: &'r str,
    pub shape: &'r Arc<PodShape>,
    pub replicas: u32,
}

impl Wish<'_> {
    /// Replaces the object that asks for its room.
    pub fn announce(&self, objects: &mut CapacityObjects, now: Timestamp) {
        let (namespace, count) = (&self.shape.namespace, i64::from(self.replicas));
        let object = CapacityObject {
            namespace: namespace.clone(),
            name: self.name.to_owned(),
            created: now,
            ..CapacityObject::default()
        };
        let pod = Pod { shape: self.shape.clone(), ..Pod::default() };
        match self.kind {
            WorkloadKind::Deployment => {}
            WorkloadKind::Gang => {
                objects
                    .gang_sizes
                    .insert(GangKind::Coscheduling.key(namespace, self.name), self.replicas);
            }
            WorkloadKind::ProvisioningRequest => {
                objects.requests.retain(|it| it.object.name != self.name);
                if count > 0 {
                    let pod_sets =
                        vec![PodSet { count, template: self.name.to_owned(), pod: Some(pod) }];
                    objects.requests.push(ProvisioningRequest {
                        object,
                        class: ATOMIC_CLASS.into(),
                        pod_sets,
                        ..ProvisioningRequest::default()
                    });
                }
            }
            WorkloadKind::CapacityBuffer => {
                objects.buffers.retain(|it| it.object.name != self.name);
                objects.buffers.push(CapacityBuffer {
                    object,
                    strategy: ACTIVE_CAPACITY.into(),
                    replicas: Some(count),
                    source: Some(BufferSource { pod, ..BufferSource::default() }),
                    ..CapacityBuffer::default()
                });
            }
        }
    }

    /// How many real pods there are to be now.
    pub fn admitted(&self, objects: &CapacityObjects) -> u32 {
        let is_provisioned = || {
            objects
                .requests
                .iter()
                .any(|it| it.object.name == self.name && it.object.holds("Provisioned").is_some())
        };
        match self.kind {
            WorkloadKind::CapacityBuffer => 0,
            WorkloadKind::ProvisioningRequest if !is_provisioned() => 0,
            _ => self.replicas,
        }
    }
}

pub(super) fn write_status(objects: &mut CapacityObjects, update: &StatusUpdate) {
    let is_it = |object: &CapacityObject| {
        (&object.namespace, &object.name) == (&update.object.namespace, &update.object.name)
    };
    if let Some(status) = &update.buffer {
        for buffer in objects.buffers.iter_mut().filter(|it| is_it(&it.object)) {
            (buffer.object, buffer.status) = (update.object.clone(), status.clone());
        }
    } else {
        for request in objects.requests.iter_mut().filter(|it| is_it(&it.object)) {
            request.object = update.object.clone();
        }
    }
}
