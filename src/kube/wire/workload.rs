//! Controllers, disruption budgets and namespaces.

use std::sync::Arc;

use super::pod::{Pod, Spec};
use super::{LabelSelector, Metadata};
use crate::model::{self, Controller, Labels, Owner, PodShape, Role};

messages! {
    pub struct Named {
        metadata: Metadata = [message, required, tag = "1"],
    }

    pub struct Replicated {
        metadata: Metadata = [message, required, tag = "1"],
        spec: ReplicatedSpec = [message, required, tag = "2"],
    }

    struct ReplicatedSpec {
        replicas: Option<i32> = [int32, optional, tag = "1"],
    }

    pub struct DaemonSet {
        metadata: Metadata = [message, required, tag = "1"],
        spec: DaemonSetSpec = [message, required, tag = "2"],
    }

    struct DaemonSetSpec {
        template: PodTemplate = [message, required, tag = "2"],
    }

    pub struct PodTemplate {
        metadata: Metadata = [message, required, tag = "1"],
        spec: Spec = [message, required, tag = "2"],
    }

    pub struct Pdb {
        metadata: Metadata = [message, required, tag = "1"],
        spec: BudgetSpec = [message, required, tag = "2"],
        status: BudgetStatus = [message, required, tag = "3"],
    }

    struct BudgetSpec {
        selector: Option<LabelSelector> = [message, optional, tag = "2"],
        unhealthy_pod_eviction_policy: String = [string, tag = "4"],
    }

    struct BudgetStatus {
        disruptions_allowed: i32 = [int32, tag = "3"],
        current_healthy: i32 = [int32, tag = "4"],
        desired_healthy: i32 = [int32, tag = "5"],
    }
}

fn controller(metadata: Metadata, kind: &str, replicas: Option<i32>) -> Option<Controller> {
    let owner = Owner { kind: kind.to_owned(), name: metadata.name };
    metadata.deletion_timestamp.is_none().then_some(Controller {
        namespace: metadata.namespace,
        owner,
        replicas,
    })
}

impl Named {
    pub fn into_controller(self, kind: &str) -> Option<Controller> {
        controller(self.metadata, kind, None)
    }

    pub fn into_namespace(self) -> Option<(String, Labels)> {
        Some((self.metadata.name, self.metadata.labels))
    }
}

impl Replicated {
    pub fn into_model(self, kind: &str) -> Option<Controller> {
        controller(self.metadata, kind, self.spec.replicas)
    }
}

impl PodTemplate {
    pub fn into_shape(self, namespace: String, owner: Owner) -> PodShape {
        let pod = Pod {
            metadata: Metadata { namespace, ..self.metadata },
            spec: self.spec,
            ..Pod::default()
        };
        PodShape { owner: Some(owner), ..pod.into_shape() }
    }
}

impl DaemonSet {
    pub fn into_model(self) -> Option<model::Pod> {
        let Controller { namespace, owner, .. } = controller(self.metadata, "DaemonSet", None)?;
        let name = owner.name.clone();
        let shape =
            PodShape { role: Role::Daemon, ..self.spec.template.into_shape(namespace, owner) };
        Some(model::Pod { name, shape: Arc::new(shape), ..model::Pod::default() })
    }
}

impl Pdb {
    pub fn into_model(self) -> Option<model::Pdb> {
        let Self { metadata, spec, status } = self;
        let is_met = status.desired_healthy > 0 && status.current_healthy >= status.desired_healthy;
        Some(model::Pdb {
            namespace: metadata.namespace,
            name: metadata.name,
            selector: spec.selector.map(LabelSelector::into_model),
            disruptions_allowed: status.disruptions_allowed,
            unready_pods_are_free: is_met || spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        })
    }
}
