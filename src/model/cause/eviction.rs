//! Why a pod keeps its node from being drained.

use super::Cause;
use crate::model::{
    DO_NOT_DISRUPT, DoNotDisrupt, Owner, Pod, Reason, SAFE_TO_EVICT, TimeStyle, Timestamp, Why,
};

#[derive(Debug, Clone, PartialEq)]
pub enum EvictionBlocker {
    NotSimulated {
        rule: String,
    },
    NotSafeToEvict,
    NoController,
    CustomController {
        kind: String,
    },
    MissingController(Owner),
    TooFewReplicas {
        replicas: i32,
        minimum: i32,
    },
    SystemPod {
        until: Timestamp,
    },
    LocalVolume {
        volume: String,
    },
    ToleratesDeletionTaint,
    MustComplete,
    /// Someone else has given it longer to terminate than a drain waits.
    LongGracePeriod {
        until: Timestamp,
    },
    /// The same, on a node that is being drained.
    OutlastsDrain {
        until: Timestamp,
    },
    TwoPdbs {
        first: String,
        second: String,
    },
    /// The PodDisruptionBudget allows no disruption, or none beside those planned for other nodes.
    PdbExhausted {
        pdb: String,
    },
    DoNotDisrupt(DoNotDisrupt),
    /// Like `Deployment web`.
    Rollout {
        workload: String,
    },
    CannotSurge {
        deployment: String,
        obstacle: SurgeObstacle,
    },
}

/// Why two copies of a pod cannot run side by side.
#[derive(Debug, Clone, PartialEq)]
pub enum SurgeObstacle {
    Recreate,
    NoSurge,
    /// A PersistentVolumeClaim or a disk that only one node or pod can mount.
    Volume(String),
    /// A ResourceClaim whose devices stay where they are while this pod runs.
    ResourceClaim(String),
    Rollout,
    DeploymentNotRead,
    NoTemplateHash,
    NoRoomBeside,
}

impl EvictionBlocker {
    pub fn of(self, pod: &Pod) -> Why {
        Cause::Eviction { pod: pod.id(), blocker: self }.into()
    }

    pub(super) fn reason(&self) -> Reason {
        match self {
            Self::NotSimulated { .. } => Reason::NotSimulated,
            Self::NotSafeToEvict => Reason::NotSafeToEvict,
            Self::NoController | Self::CustomController { .. } | Self::MissingController(_) => {
                Reason::NoController
            }
            Self::TooFewReplicas { .. } => Reason::TooFewReplicas,
            Self::SystemPod { .. } => Reason::SystemPod,
            Self::LocalVolume { .. } => Reason::LocalStorage,
            Self::ToleratesDeletionTaint => Reason::WouldReturn,
            Self::MustComplete | Self::LongGracePeriod { .. } => Reason::AwaitingCompletion,
            Self::OutlastsDrain { .. } => Reason::DrainTimedOut,
            Self::TwoPdbs { .. } | Self::PdbExhausted { .. } => Reason::DisruptionBudget,
            Self::DoNotDisrupt(_) => Reason::DoNotDisrupt,
            Self::Rollout { .. } | Self::CannotSurge { obstacle: SurgeObstacle::Rollout, .. } => {
                Reason::WorkloadRollout
            }
            Self::CannotSurge { .. } => Reason::CannotSurge,
        }
    }

    /// Completes "pod NAME ...".
    pub(super) fn describe(&self, time: TimeStyle) -> String {
        let unless_safe = format_args!("annotate the pod {SAFE_TO_EVICT}=true to allow that");
        match self {
            Self::NotSimulated { rule } => format!("uses {rule}, which is not simulated"),
            Self::NotSafeToEvict => format!("is annotated {SAFE_TO_EVICT}=false"),
            Self::NoController => {
                format!(
                    "has no controller, so nothing would recreate it after an eviction; {unless_safe}"
                )
            }
            Self::CustomController { kind } => {
                format!("is run by a {kind}, and --skip-nodes-with-custom-controller-pods is on")
            }
            Self::MissingController(Owner { kind, name }) => {
                format!("belongs to {kind} {name}, which does not exist")
            }
            Self::TooFewReplicas { replicas, minimum } => {
                format!("is one of {replicas} replicas, fewer than --min-replica-count={minimum}")
            }
            Self::SystemPod { until } => {
                format!(
                    "is a kube-system pod with no PodDisruptionBudget, and is protected {}",
                    time.until(*until)
                )
            }
            Self::LocalVolume { volume } => {
                format!("would lose its local volume {volume}; {unless_safe}")
            }
            Self::ToleratesDeletionTaint => {
                format!(
                    "tolerates every taint, so its replacement could be scheduled on the same node; {unless_safe}"
                )
            }
            Self::MustComplete => {
                format!("is annotated {SAFE_TO_EVICT}=on-completion and has not finished")
            }
            Self::LongGracePeriod { until } | Self::OutlastsDrain { until } => format!(
                "is terminating and may run {}, longer than --max-graceful-termination-sec lets a drain wait",
                time.until(*until)
            ),
            Self::TwoPdbs { first, second } => format!(
                "is under two PodDisruptionBudgets, {first} and {second}, so the API server refuses to evict it"
            ),
            Self::PdbExhausted { pdb } => {
                format!("is under the PodDisruptionBudget {pdb}, which allows 0 more disruptions")
            }
            Self::DoNotDisrupt(DoNotDisrupt::Always) => format!("is annotated {DO_NOT_DISRUPT}"),
            Self::DoNotDisrupt(DoNotDisrupt::Until(until)) => {
                format!("is annotated {DO_NOT_DISRUPT}, which holds {}", time.until(*until))
            }
            Self::Rollout { workload } => {
                format!("belongs to {workload}, which is being rolled out")
            }
            Self::CannotSurge { deployment, obstacle } => format!(
                "is the only replica of Deployment {deployment}, and --drain-surge cannot start a second: {}",
                obstacle.describe()
            ),
        }
    }
}

impl SurgeObstacle {
    fn describe(&self) -> String {
        match self {
            Self::Recreate => "the Deployment's strategy is Recreate".into(),
            Self::NoSurge => "the Deployment's maxSurge is 0".into(),
            Self::Volume(name) => format!("its volume {name} is ReadWriteOnce"),
            Self::ResourceClaim(name) => format!("its ResourceClaim {name} is tied to its node"),
            Self::Rollout => "the Deployment is being rolled out".into(),
            Self::DeploymentNotRead => "the Deployment was not read".into(),
            Self::NoTemplateHash => "the pod has no pod-template-hash label".into(),
            Self::NoRoomBeside => "no other node takes a copy while this one runs".into(),
        }
    }
}
