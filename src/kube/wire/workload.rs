//! Controllers, disruption budgets and namespaces.

use std::sync::Arc;

use super::pod::{Pod, Shapes, Spec};
use super::{LabelSelector, Metadata, Quantity};
use crate::model::{self, Controller, Labels, Owner, PodShape, Role, Strategy};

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

    pub struct Deployment {
        metadata: Metadata = [message, required, tag = "1"],
        spec: DeploymentSpec = [message, required, tag = "2"],
    }

    struct DeploymentSpec {
        replicas: Option<i32> = [int32, optional, tag = "1"],
        strategy: DeploymentStrategy = [message, required, tag = "4"],
    }

    struct DeploymentStrategy {
        r#type: String = [string, tag = "1"],
        rolling_update: Option<RollingUpdate> = [message, optional, tag = "2"],
    }

    struct RollingUpdate {
        max_surge: Option<IntOrString> = [message, optional, tag = "2"],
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

#[derive(Clone, PartialEq, prost::Message, serde::Deserialize)]
#[serde(from = "Quantity")]
struct IntOrString {
    #[prost(int32, tag = "2")]
    number: i32,
    #[prost(string, tag = "3")]
    text: String,
}

impl From<Quantity> for IntOrString {
    fn from(Quantity { text }: Quantity) -> Self {
        Self { number: 0, text }
    }
}

impl IntOrString {
    fn is_zero(&self) -> bool {
        self.number == 0 && matches!(self.text.as_str(), "" | "0" | "0%")
    }
}

fn controller(metadata: Metadata, kind: &str, replicas: Option<i32>) -> Option<Controller> {
    let deployment = metadata.owner("Deployment").map(str::to_owned);
    let owner = Owner { kind: kind.to_owned(), name: metadata.name };
    metadata.deletion_timestamp.is_none().then_some(Controller {
        namespace: metadata.namespace,
        owner,
        replicas,
        deployment,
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

impl Deployment {
    pub fn into_model(self) -> Option<model::Deployment> {
        let Self { metadata, spec: DeploymentSpec { replicas, strategy } } = self;
        let max_surge = strategy.rolling_update.and_then(|update| update.max_surge);
        let strategy = if strategy.r#type == "Recreate" {
            Strategy::Recreate
        } else if max_surge.is_some_and(|surge| surge.is_zero()) {
            Strategy::NoSurge
        } else {
            Strategy::Surges
        };
        let Metadata { namespace, name, uid, .. } = metadata;
        Some(model::Deployment { namespace, name, uid, replicas: replicas.unwrap_or(1), strategy })
    }
}

impl PodTemplate {
    /// The pod that it would make. The claims of its ephemeral volumes do not exist yet, and are left
    /// out.
    pub fn into_pod(mut self, namespace: &str) -> model::Pod {
        self.spec.volumes.retain(|volume| volume.source.ephemeral.is_none());
        let metadata = Metadata { namespace: namespace.to_owned(), ..self.metadata };
        let pod = Pod { metadata, spec: self.spec, ..Pod::default() };
        pod.into_model(&Shapes::default()).unwrap_or_default()
    }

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
            is_short: status.current_healthy < status.desired_healthy,
        })
    }
}
