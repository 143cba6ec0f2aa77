//! Why a node stays or goes.

use std::fmt;

use super::{Limit, StateFault};
use crate::model::{
    Format, NodeState, Reason, SAFE_TO_EVICT, SCALE_DOWN_DISABLED, Span, TimeStyle, Timestamp, Why,
    counted, listed,
};

/// Pods are named as `namespace/name`.
#[derive(Debug, Clone, PartialEq)]
pub enum NodeCause {
    Unmanaged,
    NoReadableGroup,
    StateTooNew {
        version: u64,
    },
    StateDamaged(StateFault),
    MachineDeleting,
    TaintedWhileScalingDown,
    TaintRemoved,
    ReadyAgain,
    RemovalInterrupted,
    LeftoverTaint,
    LeftoverCordon {
        node: String,
    },
    AbandonedDrain {
        since: Timestamp,
    },
    AbandonedMove,
    PassedOver,

    ScaleDownOff,
    AnnotatedScaleDownDisabled,
    Suspended,
    UnreadyKept,
    /// The same, by an override rather than by a flag.
    UnreadySpared,
    Starting {
        gap: Option<StartupGap>,
        until: Timestamp,
    },
    StartingWithPod {
        pod: String,
    },
    ExpectsPod {
        pod: String,
    },
    NeededByPod {
        pod: String,
    },
    VolumeProvisioning {
        pod: String,
        claim: String,
    },
    LocalVolume {
        volume: String,
        claim: String,
    },
    Utilized(Utilization),
    NotEmpty {
        pod: String,
    },
    PodArrived {
        pod: String,
    },
    /// `example` is one of the other nodes, and why the pod does not fit it.
    NoRoom {
        pod: String,
        other_nodes: usize,
        example: Option<(String, Why)>,
    },
    NoSureRoom {
        pod: String,
        workload: String,
    },
    OwnPod {
        pod: String,
    },
    Headroom {
        group: String,
        headroom: String,
    },
    BelowClusterMinimum(Limit),

    Empty,
    Unready,
    Underutilized {
        utilization: Utilization,
        pods: usize,
    },
    Unneeded {
        since: Timestamp,
        until: Timestamp,
    },
    NoDrainWindow {
        schedule: String,
    },
    Cooldown {
        flag: &'static str,
        delay: Span,
        until: Timestamp,
    },
    ParallelismLimit {
        flag: &'static str,
        limit: u32,
    },
    DrainsAlone,

    Draining {
        since: Timestamp,
        pods_left: u32,
    },
    AwaitsSuccessors {
        pods: Vec<String>,
        until: Timestamp,
    },
    SuccessorTimedOut {
        pod: String,
        waited: Span,
    },
    /// The pod's ReplicaSet has been scaled to 0 or deleted.
    SuccessorNotWanted {
        pod: String,
    },
    RestoresPod {
        pod: String,
    },
    EvictsOrphan {
        pod: String,
    },
    PodsDidNotStop {
        pods: Vec<String>,
    },
    EvictionTimedOut {
        pod: String,
        waited: Span,
        pdb: Option<String>,
    },
    RemovalTimedOut {
        waited: Span,
        wait: Why,
    },
}

/// How full a node is.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Utilization {
    /// Of the fullest resource that counts.
    pub share: f64,
    pub resource: String,
    pub threshold: f64,
}

/// What a young node that is Ready by its conditions still lacks.
#[derive(Debug, Clone, PartialEq)]
pub enum StartupGap {
    Resource(String),
    Gpu { model: String },
    Devices { driver: String },
    Cordoned,
    Taint(String),
}

impl NodeCause {
    pub(super) fn reason(&self) -> Reason {
        match self {
            Self::Unmanaged => Reason::Unmanaged,
            Self::NoReadableGroup => Reason::GroupUnreadable,
            Self::StateTooNew { .. } => Reason::StateTooNew,
            Self::StateDamaged(_) => Reason::StateDamaged,
            Self::MachineDeleting | Self::TaintedWhileScalingDown => Reason::Leaving,
            Self::TaintRemoved | Self::ReadyAgain => Reason::Interrupted,
            Self::RemovalInterrupted
            | Self::LeftoverTaint
            | Self::LeftoverCordon { .. }
            | Self::AbandonedMove
            | Self::AbandonedDrain { .. } => Reason::LeftoverMark,
            Self::PassedOver => Reason::WrongNodeRemoved,
            Self::ScaleDownOff | Self::AnnotatedScaleDownDisabled => Reason::ScaleDownDisabled,
            Self::Suspended => Reason::Suspended,
            Self::UnreadyKept | Self::UnreadySpared => Reason::UnreadyKept,
            Self::Starting { .. } | Self::StartingWithPod { .. } => Reason::Starting,
            Self::ExpectsPod { .. }
            | Self::NeededByPod { .. }
            | Self::VolumeProvisioning { .. } => Reason::AwaitedByPod,
            Self::LocalVolume { .. } => Reason::LocalStorage,
            Self::Utilized(_) => Reason::Utilized,
            Self::NotEmpty { .. } | Self::PodArrived { .. } => Reason::NotEmpty,
            Self::NoRoom { .. } => Reason::NoRoomElsewhere,
            Self::NoSureRoom { .. } => Reason::NoSureRoom,
            Self::OwnPod { .. } => Reason::OwnPod,
            Self::Headroom { .. } => Reason::Headroom,
            Self::BelowClusterMinimum(_) => Reason::ClusterLimit,
            Self::Empty => Reason::Empty,
            Self::Unready => Reason::Unready,
            Self::Underutilized { .. } => Reason::Underutilized,
            Self::Unneeded { .. } => Reason::Unneeded,
            Self::NoDrainWindow { .. } => Reason::Schedule,
            Self::Cooldown { .. } => Reason::Cooldown,
            Self::ParallelismLimit { .. } | Self::DrainsAlone => Reason::ParallelismLimit,
            Self::Draining { .. } => Reason::Draining,
            Self::AwaitsSuccessors { .. } => Reason::AwaitingSuccessor,
            Self::SuccessorNotWanted { .. } => Reason::WorkloadRollout,
            Self::RestoresPod { .. } | Self::EvictsOrphan { .. } => Reason::LeftoverMark,
            Self::SuccessorTimedOut { .. }
            | Self::PodsDidNotStop { .. }
            | Self::EvictionTimedOut { .. }
            | Self::RemovalTimedOut { .. } => Reason::DrainTimedOut,
        }
    }

    pub(super) fn describe(&self, time: TimeStyle) -> String {
        match self {
            Self::Unmanaged => "the node belongs to no node group".into(),
            Self::NoReadableGroup => "the node belongs to no node group that could be read".into(),
            Self::StateTooNew { version } => format!("the node's stored state has format version {version}; upgrade autoscale"),
            Self::StateDamaged(fault) => format!("the annotation {} {}, so it is cleared", NodeState::ANNOTATION, fault.describe()),
            Self::MachineDeleting => "the node's machine is being deleted".into(),
            Self::TaintedWhileScalingDown => "the node has the deletion taint, and its group is scaling down".into(),
            Self::TaintRemoved => "someone removed the node's deletion taint".into(),
            Self::ReadyAgain => "the node has become ready again".into(),
            Self::RemovalInterrupted => "the node's removal was interrupted".into(),
            Self::LeftoverTaint => "the node has the deletion taint, but no removal is under way".into(),
            Self::LeftoverCordon { node } => format!(
                "the node had a leftover deletion taint, and nothing says who cordoned it; if nobody did, run: kubectl uncordon {node}"
            ),
            Self::AbandonedDrain { since } => format!("the node's drain began {}, and no pass is running to finish it", time.at(*since)),
            Self::AbandonedMove => "the node is marked for replacement, and no pass is running to replace it".into(),
            Self::PassedOver => "the node takes no pods, and the provider deleted another node in its place; delete it at the provider".into(),

            Self::ScaleDownOff => "scale-down is off: --scale-down-enabled is false".into(),
            Self::AnnotatedScaleDownDisabled => format!("the node is annotated {SCALE_DOWN_DISABLED}=true"),
            Self::Suspended => "the node is suspended".into(),
            Self::UnreadyKept => "the node is unready, and --scale-down-unready-enabled is false".into(),
            Self::UnreadySpared => "the node is unready, and unstick deletes no node".into(),
            Self::Starting { gap, until } => {
                let gap = gap.as_ref().map_or_else(|| "is not ready yet".into(), ToString::to_string);
                format!("the node is still starting and {gap}; its startup time ends {}", time.at(*until))
            }
            Self::StartingWithPod { pod } => format!("the node is still starting, and runs pod {pod}"),
            Self::ExpectsPod { pod } => format!("pending pod {pod} is expected to be scheduled on the node"),
            Self::NeededByPod { pod } => format!("pending pod {pod} needs the node"),
            Self::VolumeProvisioning { pod, claim } => format!("a volume is being provisioned on the node for the claim {claim} of pending pod {pod}"),
            Self::LocalVolume { volume, claim } => format!(
                "the PersistentVolume {volume} of claim {claim} has its data on the node; annotate the volume or the claim {SAFE_TO_EVICT}=true to give that data up"
            ),
            Self::Utilized(utilization) => utilization.to_string(),
            Self::NotEmpty { pod } => format!("the node runs pod {pod}, and a utilization threshold of 0 removes only empty nodes"),
            Self::PodArrived { pod } => format!("pod {pod} was scheduled on the node after its removal was planned"),
            Self::NoRoom { pod, example: None, .. } => format!("pod {pod} has no other node to go to"),
            Self::NoRoom { pod, other_nodes, example: Some((node, why)) } => {
                format!("pod {pod} fits none of the {}; on {node}, {}", counted(*other_nodes, "remaining node"), why.describe(time))
            }
            Self::NoSureRoom { pod, workload } => format!(
                "an earlier drain left a pod of {workload} pending, and the node's other pods could take the room that {pod} needs"
            ),
            Self::OwnPod { pod } => format!("no other node has room for autoscale's own pod {pod}"),
            Self::Headroom { group, headroom } => format!("without the node, {group} would lack its {headroom}"),
            Self::BelowClusterMinimum(limit) => format!("without the node, the cluster would be below {}", limit.describe()),

            Self::Empty => "the node is empty: none of its pods needs another node".into(),
            Self::Unready => "the node is not ready, and no pod needs it".into(),
            Self::Underutilized { utilization, pods } => format!("{utilization}, and other nodes have room for its {}", counted(*pods, "pod")),
            Self::Unneeded { since, until } => format!("the node has been unneeded {}, and can be removed {}", time.since(*since), time.at(*until)),
            Self::NoDrainWindow { schedule } => format!("the node has pods to evict, and the schedule {schedule} allows no drain"),
            Self::Cooldown { flag, delay, until } => format!("scale-down waits {} because of --{flag}={delay}", time.until(*until)),
            Self::ParallelismLimit { flag, limit } => format!("the node waits for other removals to finish, because of --{flag}={limit}"),
            Self::DrainsAlone => "the node waits for other drains to finish: a workload that an earlier drain left pending is moved alone".into(),

            Self::Draining { since, pods_left } => format!("the node's drain began {}, with {} still to evict", time.at(*since), counted(*pods_left, "pod")),
            Self::AwaitsSuccessors { pods, until } => format!("no pod is evicted before a successor of {} is ready; the drain waits {}", listed(pods), time.until(*until)),
            Self::SuccessorTimedOut { pod, waited } => format!("no successor of pod {pod} became ready within {waited}"),
            Self::SuccessorNotWanted { pod } => format!("the ReplicaSet of pod {pod} was scaled down while the pod waited for its successor"),
            Self::RestoresPod { pod } => format!("pod {pod} goes back into its ReplicaSet, as no drain needs its successor"),
            Self::EvictsOrphan { pod } => format!("pod {pod} waited for a successor, and its ReplicaSet has been deleted since"),
            Self::PodsDidNotStop { pods } => format!("{} did not stop in time, so the node is removed without waiting longer", listed(pods)),
            Self::EvictionTimedOut { pod, waited, pdb } => {
                let pdb = pdb.as_ref().map(|pdb| format!("; its PodDisruptionBudget is {pdb}")).unwrap_or_default();
                format!("pod {pod} could not be evicted for {waited}{pdb}")
            }
            Self::RemovalTimedOut { waited, wait } => format!("the node has been drained for {waited} and cannot be removed: {}", wait.describe(time)),
        }
    }
}

impl fmt::Display for Utilization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [share, threshold] =
            [self.share, self.threshold].map(|share| (share * 1000.0).round() / 10.0);
        write!(f, "{share}% of the node's {} is requested (threshold {threshold}%)", self.resource)
    }
}

/// Completes "the node ...".
impl fmt::Display for StartupGap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Resource(resource) => write!(f, "does not offer {resource} yet"),
            Self::Gpu { model } => {
                write!(f, "is labelled with the GPU {model} but offers no GPU resource yet")
            }
            Self::Devices { driver } => write!(f, "has no usable ResourceSlices of {driver} yet"),
            Self::Cordoned => f.write_str("is cordoned, as a driver installer would leave it"),
            Self::Taint(key) => write!(f, "still has the startup taint {key}"),
        }
    }
}
