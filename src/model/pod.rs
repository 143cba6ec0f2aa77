//! Pods. What replicas have in common lives in one shared [`PodShape`].

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Gang, GeneratedClaims, HOSTNAME_LABEL, Labels, NodeAffinity, PodClaim, Release, Resources,
    Selector, Span, Timestamp, Toleration, is_default,
};

/// How long a kubelet may take to report a pod as stopped once its grace period is over.
pub const STOP_MARGIN: Span = Span::seconds(30);

/// A pod that has not finished. Succeeded and failed pods are never read into the model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pod {
    pub name: String,
    pub uid: String,
    pub created: Timestamp,
    pub placement: Placement,
    #[serde(skip_serializing_if = "is_default")]
    pub health: PodHealth,
    /// When its grace period ends, once it has been asked to stop.
    #[serde(rename = "stopsBy", skip_serializing_if = "is_default")]
    pub deletion_timestamp: Option<Timestamp>,
    /// The PersistentVolumeClaims it mounts.
    #[serde(skip_serializing_if = "is_default")]
    pub claims: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub generated_claims: Option<Box<GeneratedClaims>>,
    pub shape: Arc<PodShape>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Placement {
    Bound(String),
    /// The scheduler is preempting other pods to make room on this node.
    Nominated(String),
    Unschedulable,
    /// No scheduler has given a verdict yet.
    #[default]
    Unjudged,
    /// Kept from the scheduler, for example by a scheduling gate.
    Held,
}

/// What the eviction API asks before it consults a disruption budget.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PodHealth {
    #[default]
    Ready,
    Unready,
    NotStarted,
}

/// Names one pod for good: a replacement with the same name has another UID.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct PodRef {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl PodRef {
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

impl Pod {
    pub fn reference(&self) -> PodRef {
        PodRef {
            namespace: self.shape.namespace.clone(),
            name: self.name.clone(),
            uid: self.uid.clone(),
        }
    }

    /// `namespace/name`.
    pub fn id(&self) -> String {
        [&self.shape.namespace, "/", &self.name].concat()
    }

    /// `namespace/Kind/name` of its controller, or of itself if it has none.
    pub fn workload(&self) -> String {
        let (kind, name) = self
            .shape
            .owner
            .as_ref()
            .map_or(("Pod", &self.name), |owner| (&owner.kind, &owner.name));
        [&self.shape.namespace, kind, name].join("/")
    }

    pub fn node(&self) -> Option<&str> {
        match &self.placement {
            Placement::Bound(node) => Some(node),
            _ => None,
        }
    }

    /// It runs, is ready and has not been asked to stop.
    pub fn is_serving(&self) -> bool {
        self.node().is_some()
            && self.health == PodHealth::Ready
            && self.deletion_timestamp.is_none()
    }

    /// So far past its deadline that it is no longer waited for, as when its kubelet is dead.
    pub fn is_long_terminating(&self, now: Timestamp) -> bool {
        self.deletion_timestamp.is_some_and(|deadline| {
            now > deadline + self.shape.grace().min(STOP_MARGIN) + STOP_MARGIN
        })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodShape {
    pub namespace: String,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Labels,
    #[serde(skip_serializing_if = "is_default")]
    pub role: Role,
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Option<Owner>,
    /// Effective requests, by the scheduler's formula.
    pub requests: Resources,
    #[serde(skip_serializing_if = "is_default")]
    pub resource_claims: Vec<PodClaim>,
    #[serde(skip_serializing_if = "is_default")]
    pub priority: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub never_preempts: bool,
    /// Absent for the default scheduler.
    #[serde(skip_serializing_if = "is_default")]
    pub scheduler: Option<String>,
    /// Shared in turn by shapes that differ in a label or a request.
    #[serde(skip_serializing_if = "is_default")]
    pub rules: Arc<Rules>,
    #[serde(skip_serializing_if = "is_default")]
    pub eviction: EvictionTraits,
    #[serde(skip_serializing_if = "is_default")]
    pub scale_up_delay: Option<Span>,
    #[serde(skip_serializing_if = "is_default")]
    pub gang: Option<Box<Gang>>,
    /// The ProvisioningRequest whose room it is to use.
    #[serde(skip_serializing_if = "is_default")]
    pub consumes: Option<String>,
}

impl PodShape {
    pub fn grace(&self) -> Span {
        Span::seconds(self.eviction.grace_seconds.unwrap_or(30))
    }

    pub fn scheduler_name(&self) -> &str {
        self.scheduler.as_deref().unwrap_or(DEFAULT_SCHEDULER)
    }
}

pub const DEFAULT_SCHEDULER: &str = "default-scheduler";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    #[default]
    Workload,
    Daemon,
    Mirror,
}

/// The controlling owner.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Owner {
    pub kind: String,
    pub name: String,
}

/// The hard scheduling rules. Preferences cannot keep a pod pending, so they are not kept.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rules {
    #[serde(skip_serializing_if = "is_default")]
    pub node_selector: Selector,
    #[serde(skip_serializing_if = "is_default")]
    pub node_affinity: Option<NodeAffinity>,
    #[serde(skip_serializing_if = "is_default")]
    pub tolerations: Vec<Toleration>,
    #[serde(skip_serializing_if = "is_default")]
    pub host_ports: Vec<HostPort>,
    #[serde(skip_serializing_if = "is_default")]
    pub affinity: Vec<AffinityTerm>,
    #[serde(skip_serializing_if = "is_default")]
    pub anti_affinity: Vec<AffinityTerm>,
    #[serde(skip_serializing_if = "is_default")]
    pub spread: Vec<Spread>,
    /// Cloud disks named in the pod itself rather than through a claim.
    #[serde(skip_serializing_if = "is_default")]
    pub inline_disks: Vec<Disk>,
    /// Those of them that two pods on one node cannot share.
    #[serde(skip_serializing_if = "is_default")]
    pub exclusive_disks: Vec<ExclusiveDisk>,
    /// Volumes whose claim, named `POD-VOLUME`, must have been made for this very pod.
    #[serde(skip_serializing_if = "is_default")]
    pub ephemeral_volumes: Vec<String>,
    /// A rule we cannot simulate. Such a pod triggers no scale-up, and keeps the one it is on.
    #[serde(skip_serializing_if = "is_default")]
    pub unmodelled: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HostPort {
    pub port: i32,
    pub protocol: String,
    /// Absent for every address of the node.
    pub address: Option<String>,
}

/// A volume that takes one of a node's attachment slots.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Disk {
    pub driver: String,
    pub handle: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExclusiveDisk {
    pub disk: Disk,
    /// It can be shared after all if every pod mounts it so.
    pub read_only: bool,
}

/// Which pods a rule is about.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodMatcher {
    /// An absent selector matches no pod.
    pub selector: Option<Selector>,
    pub namespaces: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub namespace_selector: Option<Selector>,
}

impl PodMatcher {
    /// Its namespace selector has only `NotIn` and `DoesNotExist` requirements.
    pub fn selects_namespaces_by_absence(&self) -> bool {
        self.namespace_selector
            .as_ref()
            .is_some_and(|selector| !selector.0.is_empty() && selector.matches(&Labels::new()))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AffinityTerm {
    pub pods: PodMatcher,
    pub topology_key: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spread {
    /// Has the values of `matchLabelKeys` folded in.
    pub pods: PodMatcher,
    pub topology_key: String,
    pub max_skew: u32,
    pub min_domains: u32,
    pub honours_affinity: bool,
    pub honours_taints: bool,
}

impl Spread {
    pub fn is_wider_than_a_host(&self) -> bool {
        self.topology_key != HOSTNAME_LABEL
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EvictionTraits {
    #[serde(skip_serializing_if = "is_default")]
    pub safe_to_evict: Option<SafeToEvict>,
    /// A `hostPath` or on-disk `emptyDir` volume that is not declared safe to lose.
    #[serde(skip_serializing_if = "is_default")]
    pub local_volume: Option<String>,
    /// A DaemonSet pod's own wish; absent leaves it to the flags.
    #[serde(skip_serializing_if = "is_default")]
    pub evict_daemon: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub grace_seconds: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    pub do_not_disrupt: Option<DoNotDisrupt>,
    /// It has been taken out of its ReplicaSet, and waits for its successor.
    #[serde(skip_serializing_if = "is_default")]
    pub release: Option<Box<Release>>,
}

/// For how long Karpenter's annotation keeps a pod's node from being replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DoNotDisrupt {
    Always,
    Until(Timestamp),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SafeToEvict {
    Yes,
    No,
    OnCompletion,
}
