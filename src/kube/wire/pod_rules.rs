//! A pod's hard scheduling rules.

use super::pod::{Spec, VolumeSource};
use super::storage::migrated_disk;
use super::{LabelSelector, Metadata, NodeSelector, non_empty};
use crate::model::{
    self, AffinityTerm, Disk, ExclusiveDisk, HostPort, Operator, PodMatcher, Requirement, Rules,
    Selector, Spread,
};

messages! {
    pub(super) struct Affinity {
        node_affinity: Option<NodeAffinity> = [message, optional, tag = "1"],
        pod_affinity: Option<PodAffinity> = [message, optional, tag = "2"],
        pod_anti_affinity: Option<PodAffinity> = [message, optional, tag = "3"],
    }

    struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Option<NodeSelector> = [message, optional, tag = "1"],
    }

    struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Vec<Term> = [message, repeated, tag = "1"],
    }

    struct Term {
        label_selector: Option<LabelSelector> = [message, optional, tag = "1"],
        namespaces: Vec<String> = [string, repeated, tag = "2"],
        topology_key: String = [string, tag = "3"],
        namespace_selector: Option<LabelSelector> = [message, optional, tag = "4"],
        match_label_keys: Vec<String> = [string, repeated, tag = "5"],
        mismatch_label_keys: Vec<String> = [string, repeated, tag = "6"],
    }

    pub(super) struct Toleration {
        key: String = [string, tag = "1"],
        operator: String = [string, tag = "2"],
        value: String = [string, tag = "3"],
        effect: String = [string, tag = "4"],
    }

    pub(super) struct SpreadConstraint {
        max_skew: i32 = [int32, tag = "1"],
        topology_key: String = [string, tag = "2"],
        when_unsatisfiable: String = [string, tag = "3"],
        label_selector: Option<LabelSelector> = [message, optional, tag = "4"],
        min_domains: i32 = [int32, tag = "5"],
        node_affinity_policy: String = [string, tag = "6"],
        node_taints_policy: String = [string, tag = "7"],
        match_label_keys: Vec<String> = [string, repeated, tag = "8"],
    }
}

pub(super) fn rules(spec: Spec, pod: &Metadata) -> Rules {
    let (host_ports, unmodelled) = (host_ports(&spec), unmodelled(&spec));
    let affinity = spec.affinity.unwrap_or_default();
    let terms = |rule: Option<PodAffinity>| {
        rule.into_iter().flat_map(|rule| rule.required).map(|term| term.into_model(pod)).collect()
    };
    let hard_spread = spec
        .topology_spread_constraints
        .into_iter()
        .filter(|constraint| constraint.when_unsatisfiable == "DoNotSchedule");
    let sources = || spec.volumes.iter().map(|volume| &volume.source);
    let ephemeral = spec.volumes.iter().filter(|volume| volume.source.ephemeral.is_some());
    Rules {
        node_selector: Selector::from_labels(spec.node_selector),
        node_affinity: affinity
            .node_affinity
            .and_then(|affinity| affinity.required)
            .map(NodeSelector::into_model),
        tolerations: spec.tolerations.into_iter().filter_map(Toleration::into_model).collect(),
        host_ports,
        affinity: terms(affinity.pod_affinity),
        anti_affinity: terms(affinity.pod_anti_affinity),
        spread: hard_spread.map(|constraint| constraint.into_model(pod)).collect(),
        inline_disks: sources().filter_map(inline_disk).collect(),
        exclusive_disks: sources().filter_map(exclusive_disk).collect(),
        ephemeral_volumes: ephemeral.map(|volume| volume.name.clone()).collect(),
        unmodelled: unmodelled.map(str::to_owned),
    }
}

fn inline_disk(source: &VolumeSource) -> Option<Disk> {
    migrated_disk(
        &source.azure_disk,
        &source.aws_elastic_block_store,
        &source.gce_persistent_disk,
        &source.cinder,
    )
}

fn exclusive_disk(source: &VolumeSource) -> Option<ExclusiveDisk> {
    let read_only = match (&source.gce_persistent_disk, &source.aws_elastic_block_store) {
        (Some(gce), _) => gce.read_only,
        (None, Some(_)) => false,
        (None, None) => return None,
    };
    Some(ExclusiveDisk { disk: inline_disk(source)?, read_only })
}

fn unmodelled(spec: &Spec) -> Option<&'static str> {
    let is_known =
        |toleration: &Toleration| ["", "Equal", "Exists"].contains(&toleration.operator.as_str());
    if spec
        .volumes
        .iter()
        .any(|volume| volume.source.iscsi.is_some() || volume.source.rbd.is_some())
    {
        Some("an inline iSCSI or RBD volume")
    } else if !spec.tolerations.iter().all(is_known) {
        Some("a numeric toleration")
    } else {
        None
    }
}

fn host_ports(spec: &Spec) -> Vec<HostPort> {
    let running = spec
        .init_containers
        .iter()
        .filter(|container| container.is_sidecar())
        .chain(&spec.containers);
    let ports = running.flat_map(|container| &container.ports).filter_map(|port| {
        // In a template the API server has not yet copied container ports for the host network.
        let number = if port.host_port == 0 && spec.host_network {
            port.container_port
        } else {
            port.host_port
        };
        (number > 0).then(|| HostPort {
            port: number,
            protocol: non_empty(port.protocol.clone()).unwrap_or_else(|| "TCP".into()),
            address: non_empty(port.host_ip.clone()).filter(|address| address != "0.0.0.0"),
        })
    });
    ports.collect()
}

impl Toleration {
    pub fn into_model(self) -> Option<model::Toleration> {
        let effect = if self.effect.is_empty() { None } else { Some(self.effect.parse().ok()?) };
        Some(model::Toleration {
            key: non_empty(self.key),
            value: (self.operator != "Exists").then_some(self.value),
            effect,
        })
    }
}

impl Term {
    fn into_model(self, pod: &Metadata) -> AffinityTerm {
        let mut selector = self.label_selector.map(LabelSelector::into_model);
        // The API server merges these keys in when it creates a pod, so only a template still needs
        // it.
        if pod.uid.is_empty() {
            add_own_labels(&mut selector, &self.match_label_keys, Operator::In, pod);
            add_own_labels(&mut selector, &self.mismatch_label_keys, Operator::NotIn, pod);
        }
        let is_local = self.namespaces.is_empty() && self.namespace_selector.is_none();
        let namespaces = if is_local { vec![pod.namespace.clone()] } else { self.namespaces };
        let namespace_selector = self.namespace_selector.map(LabelSelector::into_model);
        AffinityTerm {
            pods: PodMatcher { selector, namespaces, namespace_selector },
            topology_key: self.topology_key,
        }
    }
}

impl SpreadConstraint {
    fn into_model(self, pod: &Metadata) -> Spread {
        let mut selector = self.label_selector.map(LabelSelector::into_model);
        add_own_labels(&mut selector, &self.match_label_keys, Operator::In, pod);
        Spread {
            pods: PodMatcher {
                selector,
                namespaces: vec![pod.namespace.clone()],
                namespace_selector: None,
            },
            topology_key: self.topology_key,
            max_skew: self.max_skew.max(1).unsigned_abs(),
            min_domains: self.min_domains.max(1).unsigned_abs(),
            honours_affinity: self.node_affinity_policy != "Ignore",
            honours_taints: self.node_taints_policy == "Honor",
        }
    }
}

fn add_own_labels(
    selector: &mut Option<Selector>,
    keys: &[String],
    operator: Operator,
    pod: &Metadata,
) {
    let Some(selector) = selector else { return };
    for (key, value) in keys.iter().filter_map(|key| pod.labels.get_key_value(key)) {
        let requirement = Requirement { operator, ..Requirement::equals(key, value) };
        if !selector.0.contains(&requirement) {
            selector.0.push(requirement);
        }
    }
}
