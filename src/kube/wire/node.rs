//! Nodes.

use super::{Metadata, Quantities, Time, non_empty, resources};
use crate::model::{
    self, DO_NOT_DISRUPT, Effect, Format, NodeCondition, NodeState, SCALE_DOWN_DISABLED, Stored,
};

const DELAY_DELETION_PREFIX: &str = "delay-deletion.cluster-autoscaler.kubernetes.io/";
const UNREADY_TAINTS: [&str; 4] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/network-unavailable",
];

messages! {
    pub struct Node {
        metadata: Metadata = [message, required, tag = "1"],
        spec: Spec = [message, required, tag = "2"],
        status: Status = [message, required, tag = "3"],
    }

    struct Spec {
        #[serde(rename = "providerID")]
        provider_id: String = [string, tag = "3"],
        unschedulable: bool = [bool, tag = "4"],
        taints: Vec<Taint> = [message, repeated, tag = "5"],
    }

    pub struct Taint {
        key: String = [string, tag = "1"],
        value: String = [string, tag = "2"],
        effect: String = [string, tag = "3"],
        time_added: Option<Time> = [message, optional, tag = "4"],
    }

    struct Status {
        capacity: Quantities = [btree_map = "string, message", tag = "1"],
        allocatable: Quantities = [btree_map = "string, message", tag = "2"],
        conditions: Vec<Condition> = [message, repeated, tag = "4"],
        node_info: NodeInfo = [message, required, tag = "7"],
    }

    struct NodeInfo {
        kubelet_version: String = [string, tag = "7"],
    }

    struct Condition {
        r#type: String = [string, tag = "1"],
        status: String = [string, tag = "2"],
    }
}

impl Taint {
    pub fn into_model(self) -> model::Taint {
        let effect = self.effect.parse().unwrap_or(Effect::NoSchedule);
        model::Taint {
            key: self.key,
            value: self.value,
            effect,
            time_added: self.time_added.map(Time::into_model),
        }
    }
}

impl Node {
    pub fn into_model(self) -> model::Node {
        let condition = self.condition();
        let Self { metadata, spec, status } = self;
        // Cluster API's group can be renamed, so only the keys' endings are fixed.
        let by_ending = |ending: &str| {
            metadata
                .annotations
                .keys()
                .find(|key| key.ends_with(ending))
                .and_then(|key| metadata.annotation(key))
        };
        let machine = by_ending(".x-k8s.io/cluster-namespace").zip(by_ending(".x-k8s.io/machine"));
        let capacity = resources(&status.capacity, 0);
        model::Node {
            created: metadata.created(),
            provider_id: non_empty(spec.provider_id),
            machine: machine.map(|(namespace, name)| format!("{namespace}/{name}")),
            taints: spec.taints.into_iter().map(Taint::into_model).collect(),
            cordoned: spec.unschedulable,
            allocatable: if status.allocatable.is_empty() {
                capacity.clone()
            } else {
                resources(&status.allocatable, 0)
            },
            capacity,
            volume_limits: Default::default(),
            condition,
            scale_down_disabled: metadata
                .annotation(SCALE_DOWN_DISABLED)
                .is_some_and(|value| value.eq_ignore_ascii_case("true")),
            do_not_disrupt: metadata
                .annotation(DO_NOT_DISRUPT)
                .is_some_and(|value| value.eq_ignore_ascii_case("true")),
            deletion_delayed_by: metadata
                .annotations
                .keys()
                .find(|key| key.starts_with(DELAY_DELETION_PREFIX))
                .cloned(),
            state: Stored::decode(metadata.annotation(NodeState::ANNOTATION)),
            name: metadata.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            labels: metadata.labels,
            kubelet_version: status.node_info.kubelet_version,
        }
    }

    fn condition(&self) -> NodeCondition {
        let holds = |name: &str| {
            self.status
                .conditions
                .iter()
                .any(|condition| condition.r#type == name && condition.status == "True")
        };
        let is_tainted_unready =
            self.spec.taints.iter().any(|taint| UNREADY_TAINTS.contains(&taint.key.as_str()));
        if self.metadata.deletion_timestamp.is_some() {
            NodeCondition::Terminating
        } else if holds("Suspended") {
            NodeCondition::Suspended
        } else if holds("Ready")
            && !holds("DiskPressure")
            && !holds("NetworkUnavailable")
            && !is_tainted_unready
        {
            NodeCondition::Ready
        } else {
            NodeCondition::Unready
        }
    }
}
