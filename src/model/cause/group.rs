//! Why a group scales up or down, or may not.

use crate::model::{CapacityKind, Lever, Reason, TimeStyle, Timestamp, Why, counted, listed};

#[derive(Debug, Clone, PartialEq)]
pub enum GroupCause {
    ScaleUp(ScaleUpCause),
    RemoveNodes {
        reason: Reason,
        nodes: Vec<String>,
        provider_picks: bool,
    },
    StateUpdated,
    LeftoverMarks,

    Backoff {
        until: Timestamp,
        failure: String,
    },
    /// A share of all managed nodes is unready.
    ClusterUnhealthy {
        unready: u32,
        total: u32,
        max_percentage: f64,
    },
    Unhealthy {
        unready: u32,
        total: u32,
    },
    NoReadyNode,
    NoNodeTemplate {
        remedy: String,
    },
    AtMaximum {
        max: Bound,
        deleting: u32,
    },
    /// The maximum allows some more nodes, but too few.
    NearMaximum {
        max: Bound,
        room: u32,
    },
    AtMinimum(Bound),
    StaysBelowMinimum {
        min: u32,
        obstacle: Why,
    },
    AtLimit(Limit),
    MaxNodesPerScaleUp(u32),
    TemplateMismatch {
        node: String,
        pod: String,
        failure: Why,
    },
    WaitAfterMismatch {
        until: Timestamp,
        mismatch: String,
    },
    DrainLeftPodsPending {
        workloads: Vec<String>,
    },

    HeadroomTooLarge {
        pod_size: String,
        free: String,
    },
    HeadroomWouldBeCordoned,
    HeadroomYields(Limit),

    ScalesUpNow,
    SizeUnsettled {
        machines: u32,
        size: u32,
    },
    ForeignDeletionMark {
        machine: String,
    },
    /// The provider picks the victim, and this node or machine must stay.
    ProtectedPeer {
        peer: String,
        protection: Why,
    },
    PeerNotEmpty {
        peer: String,
        pod: String,
    },
}

/// A group's minimum or maximum size.
#[derive(Debug, Clone, PartialEq)]
pub struct Bound {
    pub size: u32,
    pub source: BoundSource,
}

#[derive(Debug, Clone, PartialEq)]
pub enum BoundSource {
    Group,
    Schedule(String),
    Lever(Box<Lever>),
}

/// A limit that several groups share.
#[derive(Debug, Clone, PartialEq)]
pub enum Limit {
    MaxNodesTotal(u32),
    /// As written on the command line, such as `--cores-total=0:100`.
    Resource {
        flag: String,
    },
    Quota {
        description: String,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub struct ScaleUpCause {
    /// Never empty. The first gives the reason code.
    pub purposes: Vec<ScaleUpPurpose>,
    pub spans_zones: bool,
    /// The new size also covers so many machines that are being deleted.
    pub deleting: u32,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ScaleUpPurpose {
    PendingPods { nodes: u32, pods: usize },
    Trial { timed_out: Vec<String> },
    Minimum(Bound),
    Capacity { nodes: u32, what: CapacityKind, name: String },
    Headroom { nodes: u32, headroom: String },
}

impl GroupCause {
    pub(super) fn reason(&self) -> Reason {
        match self {
            Self::ScaleUp(cause) => match cause.purposes.first() {
                Some(ScaleUpPurpose::Minimum(min)) => min.reason_or(Reason::BelowMinimum),
                Some(ScaleUpPurpose::Headroom { .. }) => Reason::Headroom,
                Some(ScaleUpPurpose::Capacity {
                    what: CapacityKind::ProvisioningRequest, ..
                }) => Reason::ProvisioningRequest,
                Some(ScaleUpPurpose::Capacity { what: CapacityKind::CapacityBuffer, .. }) => {
                    Reason::CapacityBuffer
                }
                _ => Reason::PendingPods,
            },
            Self::RemoveNodes { reason, .. } => *reason,
            Self::StateUpdated => Reason::StateUpdated,
            Self::LeftoverMarks => Reason::LeftoverMark,
            Self::Backoff { .. } => Reason::Backoff,
            Self::ClusterUnhealthy { .. } | Self::Unhealthy { .. } | Self::NoReadyNode => {
                Reason::Unhealthy
            }
            Self::NoNodeTemplate { .. } => Reason::NoNodeShape,
            Self::AtMaximum { max, .. } | Self::NearMaximum { max, .. } => {
                max.reason_or(Reason::AtMaximum)
            }
            Self::AtMinimum(min) => min.reason_or(Reason::AtMinimum),
            Self::StaysBelowMinimum { obstacle, .. } => obstacle.reason,
            Self::AtLimit(Limit::Quota { .. }) | Self::HeadroomYields(Limit::Quota { .. }) => {
                Reason::Quota
            }
            Self::AtLimit(_) | Self::HeadroomYields(_) | Self::MaxNodesPerScaleUp(_) => {
                Reason::ClusterLimit
            }
            Self::TemplateMismatch { .. } | Self::WaitAfterMismatch { .. } => {
                Reason::NewNodeRefused
            }
            Self::DrainLeftPodsPending { .. } => Reason::NoSureRoom,
            Self::HeadroomTooLarge { .. } => Reason::InvalidConfiguration,
            Self::HeadroomWouldBeCordoned => Reason::Taint,
            Self::ScalesUpNow | Self::SizeUnsettled { .. } => Reason::Settling,
            Self::ForeignDeletionMark { .. } => Reason::ForeignDeletionMark,
            Self::ProtectedPeer { .. } | Self::PeerNotEmpty { .. } => Reason::ProtectedPeer,
        }
    }

    pub(super) fn describe(&self, time: TimeStyle) -> String {
        match self {
            Self::ScaleUp(cause) => cause.describe(),
            Self::RemoveNodes { nodes, provider_picks: false, .. } => {
                format!("removing {} once drained", listed(nodes))
            }
            Self::RemoveNodes { nodes, provider_picks: true, .. } => format!(
                "removing {} once drained; the group has no machine to name, so its size is lowered and the provider picks the victim",
                listed(nodes)
            ),
            Self::StateUpdated => "updating the group's stored state".into(),
            Self::LeftoverMarks => {
                "these machines are marked for deletion, but the group's size was not lowered for them".into()
            }

            Self::Backoff { until, failure } => format!("the group is in backoff {}: {failure}", time.until(*until)),
            Self::ClusterUnhealthy { unready, total, max_percentage } => format!(
                "{unready} of {total} managed nodes are unready, above --max-total-unready-percentage={max_percentage}; groups with such a share of unready nodes are not scaled"
            ),
            Self::Unhealthy { unready, total } => format!("{unready} of the group's {total} nodes are unready"),
            Self::NoReadyNode => "the cluster has no ready node, and --scale-up-from-zero is false".into(),
            Self::NoNodeTemplate { remedy } => {
                format!("the group has no ready node to copy, and its node size is unknown; {remedy}")
            }
            Self::AtMaximum { max, deleting: 0 } => format!("the group is at its maximum of {}", max.describe()),
            Self::AtMaximum { max, deleting } => {
                format!(
                    "with {} being deleted, the group is at its maximum of {}",
                    counted(*deleting, "machine"),
                    max.describe()
                )
            }
            Self::NearMaximum { max, room } => {
                format!("the group's maximum of {} leaves room for only {}", max.describe(), counted(*room, "more node"))
            }
            Self::AtMinimum(min) => format!("the group must keep its minimum of {}", min.describe()),
            Self::StaysBelowMinimum { min, obstacle } => {
                format!("the group stays below its minimum of {min}: {}", obstacle.describe(time))
            }
            Self::AtLimit(limit) => format!("one more node would exceed {}", limit.describe()),
            Self::MaxNodesPerScaleUp(most) => format!("one pass adds at most --max-nodes-per-scaleup={most}"),
            Self::TemplateMismatch { node, pod, failure } => {
                format!("the new node {node} was expected to fit pod {pod}, but {}", failure.describe(time))
            }
            Self::WaitAfterMismatch { until, mismatch } => {
                format!("{mismatch}; the group is tried again {}", time.at(*until))
            }
            Self::DrainLeftPodsPending { workloads } => format!("a drain left a pod of {} pending", listed(workloads)),

            Self::HeadroomTooLarge { pod_size, free } => format!(
                "the group cannot add headroom: a pod of {pod_size} does not fit a new node, which has {free} left after its DaemonSets"
            ),
            Self::HeadroomWouldBeCordoned => "the group's new nodes would be cordoned".into(),
            Self::HeadroomYields(limit) => {
                format!("headroom gives way to pending pods that wait for room under {}", limit.describe())
            }

            Self::ScalesUpNow => "the group scales up in this pass".into(),
            Self::SizeUnsettled { machines, size } => {
                format!("the group has {} for a size of {size}", counted(*machines, "machine"))
            }
            Self::ForeignDeletionMark { machine } => format!(
                "machine {machine} is marked for deletion and could be deleted instead, without a drain; delete it or remove its delete-machine annotation"
            ),
            Self::ProtectedPeer { peer, protection } => {
                format!("the provider would pick the victim, and {peer} is protected: {}", protection.describe(time))
            }
            Self::PeerNotEmpty { peer, pod } => {
                format!("only empty nodes may be removed, and the provider could pick {peer}, which runs pod {pod}")
            }
        }
    }
}

impl Bound {
    fn reason_or(&self, own: Reason) -> Reason {
        match self.source {
            BoundSource::Group => own,
            BoundSource::Schedule(_) => Reason::Schedule,
            BoundSource::Lever(_) => Reason::RequestedMinimum,
        }
    }

    fn describe(&self) -> String {
        match &self.source {
            BoundSource::Schedule(schedule) => {
                format!("{} under the schedule {schedule}", self.size)
            }
            BoundSource::Lever(lever) => {
                format!("{} {}", self.size, lever.terms(TimeStyle::Absolute))
            }
            BoundSource::Group => self.size.to_string(),
        }
    }
}

impl Limit {
    pub(super) fn describe(&self) -> String {
        match self {
            Self::MaxNodesTotal(most) => format!("--max-nodes-total={most}"),
            Self::Resource { flag } => flag.clone(),
            Self::Quota { description } => description.clone(),
        }
    }
}

impl ScaleUpCause {
    fn describe(&self) -> String {
        let describe = |purpose: &ScaleUpPurpose| match purpose {
            ScaleUpPurpose::PendingPods { nodes, pods } => {
                format!("{} for {}", counted(*nodes, "more node"), counted(*pods, "pending pod"))
            }
            ScaleUpPurpose::Trial { timed_out } => {
                format!("1 trial node, since {} timed out on these pending pods", listed(timed_out))
            }
            ScaleUpPurpose::Minimum(min) => format!("the group's minimum is {}", min.describe()),
            ScaleUpPurpose::Capacity { nodes, what, name } => {
                format!("{} for {what} {name}", counted(*nodes, "more node"))
            }
            ScaleUpPurpose::Headroom { nodes, headroom } => {
                format!("{} for the group's {headroom}", counted(*nodes, "more node"))
            }
        };
        let mut text = self.purposes.iter().map(describe).collect::<Vec<_>>().join(", and ");
        if self.spans_zones {
            text += "; the group spans zones, so the zone of a new node cannot be guaranteed";
        }
        if self.deleting > 0 {
            let machines = counted(self.deleting, "machine");
            text += &format!(
                "; the size also covers {machines} that the provider counts until the deletion ends"
            );
        }
        text
    }
}
