//! Pods.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::pod_batch::{SchedulingGroup, WorkloadRef, consumed_request, gang};
use super::pod_requests::{Container, ContainerStatus, Requirements, effective_requests};
use super::pod_rules::{Affinity, SpreadConstraint, Toleration, rules};
use super::resource_claim::{ExtendedClaimStatus, PodClaim, PodClaimStatus, generated_claims};
use super::storage::{AzureDisk, DiskSource, GceDisk};
use super::{Metadata, Quantities, Time, non_empty, or_default};
use crate::model::{
    self, DEFAULT_SCHEDULER, DO_NOT_DISRUPT, DoNotDisrupt, EvictionTraits, Format, Labels, Owner,
    Placement, PodHealth, PodShape, Release, Role, SafeToEvict, Span, Stored, TEMPLATE_HASH_LABEL,
};

macro_rules! upstream_key {
    ($name:literal) => {
        concat!("cluster-autoscaler.kubernetes.io/", $name)
    };
}

messages! {
    pub struct Pod {
        pub(super) metadata: Metadata = [message, required, tag = "1"],
        pub(super) spec: Spec = [message, required, tag = "2"],
        pub(super) status: Status = [message, required, tag = "3"],
    }

    pub(super) struct Spec {
        #[serde(deserialize_with = "or_default")]
        pub volumes: Vec<PodVolume> = [message, repeated, tag = "1"],
        #[serde(deserialize_with = "or_default")]
        pub containers: Vec<Container> = [message, repeated, tag = "2"],
        termination_grace_period_seconds: Option<i64> = [int64, optional, tag = "4"],
        #[serde(deserialize_with = "or_default")]
        pub node_selector: Labels = [btree_map = "string, string", tag = "7"],
        node_name: String = [string, tag = "10"],
        pub host_network: bool = [bool, tag = "11"],
        pub affinity: Option<Affinity> = [message, optional, tag = "18"],
        scheduler_name: String = [string, tag = "19"],
        pub init_containers: Vec<Container> = [message, repeated, tag = "20"],
        #[serde(deserialize_with = "or_default")]
        pub tolerations: Vec<Toleration> = [message, repeated, tag = "22"],
        priority: i32 = [int32, tag = "25"],
        preemption_policy: String = [string, tag = "31"],
        pub overhead: Quantities = [btree_map = "string, message", tag = "32"],
        pub topology_spread_constraints: Vec<SpreadConstraint> = [message, repeated, tag = "33"],
        resource_claims: Vec<PodClaim> = [message, repeated, tag = "39"],
        pub resources: Option<Requirements> = [message, optional, tag = "40"],
        pub workload_ref: Option<WorkloadRef> = [message, optional, tag = "42"],
        pub scheduling_group: Option<SchedulingGroup> = [message, optional, tag = "43"],
    }

    pub(super) struct Status {
        phase: String = [string, tag = "1"],
        conditions: Vec<Condition> = [message, repeated, tag = "2"],
        start_time: Option<Time> = [message, optional, tag = "7"],
        pub container_statuses: Vec<ContainerStatus> = [message, repeated, tag = "8"],
        pub init_container_statuses: Vec<ContainerStatus> = [message, repeated, tag = "10"],
        nominated_node_name: String = [string, tag = "11"],
        resource_claim_statuses: Vec<PodClaimStatus> = [message, repeated, tag = "15"],
        extended_resource_claim_status: Option<ExtendedClaimStatus> = [message, optional, tag = "18"],
        pub allocated_resources: Quantities = [btree_map = "string, message", tag = "19"],
        pub resources: Option<Requirements> = [message, optional, tag = "20"],
    }

    pub(super) struct Condition {
        r#type: String = [string, tag = "1"],
        status: String = [string, tag = "2"],
        pub reason: String = [string, tag = "5"],
    }

    pub(super) struct PodVolume {
        pub name: String = [string, tag = "1"],
        #[serde(flatten)]
        pub source: VolumeSource = [message, required, tag = "2"],
    }

    pub(super) struct VolumeSource {
        host_path: Option<Present> = [message, optional, tag = "1"],
        empty_dir: Option<EmptyDir> = [message, optional, tag = "2"],
        pub gce_persistent_disk: Option<GceDisk> = [message, optional, tag = "3"],
        pub aws_elastic_block_store: Option<DiskSource> = [message, optional, tag = "4"],
        pub iscsi: Option<Present> = [message, optional, tag = "8"],
        persistent_volume_claim: Option<ClaimSource> = [message, optional, tag = "10"],
        pub rbd: Option<Present> = [message, optional, tag = "11"],
        pub cinder: Option<DiskSource> = [message, optional, tag = "13"],
        pub azure_disk: Option<AzureDisk> = [message, optional, tag = "22"],
        pub ephemeral: Option<Present> = [message, optional, tag = "29"],
    }

    struct EmptyDir {
        medium: String = [string, tag = "1"],
    }

    struct ClaimSource {
        claim_name: String = [string, tag = "1"],
    }

    pub(super) struct Present {}
}

/// Lets pods that are alike share one shape, and shapes their rules.
#[derive(Default)]
pub struct Shapes {
    shapes: RefCell<FxHashSet<Arc<PodShape>>>,
    rules: RefCell<FxHashSet<Arc<model::Rules>>>,
}

impl Shapes {
    pub fn share(&self, mut shape: PodShape) -> Arc<PodShape> {
        let (mut shapes, mut rules) = (self.shapes.borrow_mut(), self.rules.borrow_mut());
        if let Some(known) = shapes.get(&shape) {
            return known.clone();
        }
        match rules.get(&shape.rules) {
            Some(known) => shape.rules = known.clone(),
            None => _ = rules.insert(shape.rules.clone()),
        }
        let shape = Arc::new(shape);
        shapes.insert(shape.clone());
        shape
    }
}

impl Status {
    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == name)
    }
}

impl Pod {
    pub fn uid(&self) -> &str {
        &self.metadata.uid
    }

    pub fn node_name(&self) -> &str {
        &self.spec.node_name
    }

    /// Nothing for a pod that has finished.
    pub fn into_model(mut self, shapes: &Shapes) -> Option<model::Pod> {
        let health = match self.status.phase.as_str() {
            "Succeeded" | "Failed" => return None,
            "Pending" => PodHealth::NotStarted,
            _ if self.status.condition("Ready").is_some_and(|ready| ready.status == "True") => {
                PodHealth::Ready
            }
            _ => PodHealth::Unready,
        };
        Some(model::Pod {
            created: self.metadata.created(),
            health,
            deletion_timestamp: self.metadata.deletion_timestamp.map(Time::into_model),
            claims: self.claims(),
            generated_claims: generated_claims(
                std::mem::take(&mut self.status.resource_claim_statuses),
                self.status.extended_resource_claim_status.take(),
            ),
            placement: self.take_placement(),
            name: std::mem::take(&mut self.metadata.name),
            uid: std::mem::take(&mut self.metadata.uid),
            shape: shapes.share(self.into_shape()),
        })
    }

    fn take_placement(&mut self) -> Placement {
        if let Some(node) = non_empty(std::mem::take(&mut self.spec.node_name)) {
            return Placement::Bound(node);
        }
        if let Some(node) = non_empty(std::mem::take(&mut self.status.nominated_node_name)) {
            return Placement::Nominated(node);
        }
        match self
            .status
            .condition("PodScheduled")
            .map(|scheduled| (scheduled.status.as_str(), scheduled.reason.as_str()))
        {
            Some(("False", "Unschedulable")) => Placement::Unschedulable,
            None | Some(("False", "")) => Placement::Unjudged,
            Some(_) => Placement::Held,
        }
    }

    fn claims(&self) -> Vec<String> {
        let claim = |volume: &PodVolume| match (
            &volume.source.persistent_volume_claim,
            &volume.source.ephemeral,
        ) {
            (Some(source), _) => Some(source.claim_name.clone()),
            (None, Some(_)) => Some(format!("{}-{}", self.metadata.name, volume.name)),
            (None, None) => None,
        };
        self.spec.volumes.iter().filter_map(claim).collect()
    }

    pub(super) fn into_shape(self) -> PodShape {
        let (requests, eviction) =
            (effective_requests(&self.spec, &self.status), self.eviction_traits());
        let Self { mut metadata, mut spec, .. } = self;
        let controller = std::mem::take(&mut metadata.owner_references)
            .into_iter()
            .find(|owner| owner.controller);
        // A pod that waits for its successor still counts as its ReplicaSet's.
        let released_by = |release: &Release| Owner {
            kind: "ReplicaSet".into(),
            name: release.replica_set.clone(),
        };
        let owner = controller
            .map(|owner| Owner { kind: owner.kind, name: owner.name })
            .or(eviction.release.as_deref().map(released_by));
        let role = match &owner {
            _ if metadata.annotations.contains_key("kubernetes.io/config.mirror") => Role::Mirror,
            _ if metadata.annotation(upstream_key!("daemonset-pod")) == Some("true") => {
                Role::Daemon
            }
            Some(owner) if owner.kind == "DaemonSet" => Role::Daemon,
            _ => Role::Workload,
        };
        let (priority, never_preempts) = (spec.priority, spec.preemption_policy == "Never");
        let scheduler = non_empty(std::mem::take(&mut spec.scheduler_name))
            .filter(|name| name != DEFAULT_SCHEDULER);
        let (gang, consumes) = (gang(&metadata, &spec).map(Box::new), consumed_request(&metadata));
        let claims = std::mem::take(&mut spec.resource_claims);
        let mut rules = rules(spec, &metadata);
        if role == Role::Daemon {
            // It pins each pod to its node by name, which would give every one a shape of its own.
            rules
                .node_affinity
                .take_if(|affinity| affinity.0.iter().all(|term| !term.name.is_empty()));
        }
        PodShape {
            scale_up_delay: metadata
                .annotation(upstream_key!("pod-scale-up-delay"))
                .and_then(|delay| delay.parse().ok()),
            // A mirror pod's owner is its node, which would do the same.
            owner: if role == Role::Mirror { None } else { owner },
            namespace: metadata.namespace,
            labels: metadata.labels,
            role,
            requests,
            resource_claims: claims.into_iter().map(PodClaim::into_model).collect(),
            priority,
            never_preempts,
            scheduler,
            rules: Arc::new(rules),
            eviction,
            gang,
            consumes,
        }
    }

    fn eviction_traits(&self) -> EvictionTraits {
        let annotation = |key| self.metadata.annotation(key);
        let may_lose = annotation(upstream_key!("safe-to-evict-local-volumes")).unwrap_or_default();
        let is_local = |source: &VolumeSource| {
            source.host_path.is_some()
                || source.empty_dir.as_ref().is_some_and(|dir| dir.medium != "Memory")
        };
        let mut local = self.spec.volumes.iter().filter(|volume| is_local(&volume.source));
        EvictionTraits {
            // Whoever writes "False" means it; only the exact spelling gives leave to evict.
            safe_to_evict: annotation(upstream_key!("safe-to-evict")).and_then(
                |value| match value {
                    "true" => Some(SafeToEvict::Yes),
                    "on-completion" => Some(SafeToEvict::OnCompletion),
                    _ => value.trim().eq_ignore_ascii_case("false").then_some(SafeToEvict::No),
                },
            ),
            local_volume: local
                .find(|volume| !may_lose.split(',').any(|name| name.trim() == volume.name))
                .map(|volume| volume.name.clone()),
            evict_daemon: annotation(upstream_key!("enable-ds-eviction"))
                .map(|value| value == "true"),
            grace_seconds: self.spec.termination_grace_period_seconds,
            do_not_disrupt: self.do_not_disrupt(),
            release: self.release().map(Box::new),
        }
    }

    /// As in Karpenter, a duration counts from the pod's start, and any other value protects nothing.
    fn do_not_disrupt(&self) -> Option<DoNotDisrupt> {
        let value = self.metadata.annotation(DO_NOT_DISRUPT)?.trim();
        if value.eq_ignore_ascii_case("true") {
            return Some(DoNotDisrupt::Always);
        }
        let length = value.parse::<Span>().ok().filter(|length| *length > Span::ZERO)?;
        Some(match self.status.start_time {
            Some(start) => DoNotDisrupt::Until(start.into_model() + length),
            None => DoNotDisrupt::Always,
        })
    }

    fn release(&self) -> Option<Release> {
        match Stored::decode(self.metadata.annotation(Release::ANNOTATION)) {
            Stored::Valid(release) if !self.metadata.labels.contains_key(TEMPLATE_HASH_LABEL) => {
                Some(release)
            }
            _ => None,
        }
    }
}
