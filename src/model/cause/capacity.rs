//! What becomes of a ProvisioningRequest, a gang or a CapacityBuffer.

use crate::model::{CapacityKind, Reason, TimeStyle, Timestamp, Why, counted, listed};

/// Objects are named as `namespace/name`.
#[derive(Debug, Clone, PartialEq)]
pub enum CapacityCause {
    /// Nodes that are ready have room for all its pods.
    Ready {
        pods: usize,
    },
    Coming {
        groups: Vec<String>,
    },
    /// `answers` are some groups' answers to the first pod that found no node.
    DoesNotFit {
        what: CapacityKind,
        name: String,
        pods: usize,
        placed: usize,
        answers: Vec<(String, Why)>,
    },
    NoRoomNow {
        pods: usize,
        placed: usize,
    },
    TooMany {
        pods: i64,
    },
    Invalid(String),
    Expired {
        at: Timestamp,
    },
    Booked {
        pods: usize,
        until: Timestamp,
    },
    Consumed,
    BookingExpired,
    GangIncomplete {
        name: String,
        present: usize,
        size: u32,
    },
    BeyondGang {
        name: String,
    },
    AwaitsRequest {
        request: String,
    },
    /// The request does not exist, or will get no more room.
    RequestIsOver {
        request: String,
    },
    BufferCounted {
        pods: usize,
    },
    BufferYields,

    TakesBookedRoom {
        request: String,
    },
    BookedNode {
        request: String,
    },
    BufferNode {
        buffer: String,
    },
    GivenBack {
        what: CapacityKind,
        name: String,
    },
}

impl CapacityCause {
    pub(super) fn reason(&self) -> Reason {
        match self {
            Self::Ready { .. } => Reason::FitsExistingNode,
            Self::Coming { .. } => Reason::NodeOnItsWay,
            Self::DoesNotFit { .. }
            | Self::NoRoomNow { .. }
            | Self::TooMany { .. }
            | Self::BeyondGang { .. }
            | Self::RequestIsOver { .. } => Reason::NoGroupFits,
            Self::Invalid(_) => Reason::InvalidConfiguration,
            Self::Expired { .. }
            | Self::Booked { .. }
            | Self::Consumed
            | Self::BookingExpired
            | Self::AwaitsRequest { .. }
            | Self::BookedNode { .. }
            | Self::TakesBookedRoom { .. } => Reason::ProvisioningRequest,
            Self::GangIncomplete { .. } => Reason::GangIncomplete,
            Self::BufferCounted { .. } | Self::BufferNode { .. } => Reason::CapacityBuffer,
            Self::BufferYields => Reason::ClusterLimit,
            Self::GivenBack { .. } => Reason::PartialDelivery,
        }
    }

    pub(super) fn describe(&self, time: TimeStyle) -> String {
        match self {
            Self::Ready { pods } => format!("ready nodes have room for {}", counted(*pods, "pod")),
            Self::Coming { groups } => format!("nodes of {} are on their way", listed(groups)),
            Self::DoesNotFit { what, name, pods, placed, answers } => {
                let outcome = if *what == CapacityKind::CapacityBuffer {
                    ""
                } else {
                    ", so none is added for it"
                };
                let answers =
                    answers.iter().map(|(group, why)| format!("; {group}: {}", why.describe(time)));
                format!(
                    "only {placed} of the {} of {what} {name} could get a node{outcome}{}",
                    counted(*pods, "pod"),
                    answers.collect::<String>()
                )
            }
            Self::NoRoomNow { pods, placed } => {
                format!("ready nodes have room for only {placed} of {}", counted(*pods, "pod"))
            }
            Self::TooMany { pods } => format!(
                "{pods} pods are more than the cluster could hold with every group at its maximum"
            ),
            Self::Invalid(fault) => fault.clone(),
            Self::Expired { at } => {
                format!("the request was not provisioned in time, and expired {}", time.at(*at))
            }
            Self::Booked { pods, until } => {
                format!("room for {} is booked {}", counted(*pods, "pod"), time.until(*until))
            }
            Self::Consumed => "all the request's pods have a node".into(),
            Self::BookingExpired => "the booking has ended, and its room may be scaled down".into(),
            Self::GangIncomplete { name, present, size } => {
                format!(
                    "only {present} of the {size} pods that gang {name} needs are ready to be scheduled"
                )
            }
            Self::BeyondGang { name } => format!(
                "gang {name} gets nodes for its minimum, and no group can take more of its pods"
            ),
            Self::AwaitsRequest { request } => {
                format!(
                    "the pod consumes ProvisioningRequest {request}, and triggers no scale-up by itself"
                )
            }
            Self::RequestIsOver { request } => format!(
                "the pod consumes ProvisioningRequest {request}, which has ended or does not exist, and triggers no scale-up by itself"
            ),
            Self::BufferCounted { pods } => {
                format!(
                    "the buffer has {}, and --capacity-buffer-pod-injection-enabled is off",
                    counted(*pods, "pod")
                )
            }
            Self::BufferYields => {
                "the buffer gives way to pending pods that wait for room under a limit".into()
            }

            Self::TakesBookedRoom { request } => format!(
                "the scheduler would put the node's pods in the room that is kept for {request}"
            ),
            Self::BookedNode { request } => format!("the node has room that is kept for {request}"),
            Self::BufferNode { buffer } => {
                format!("without the node, CapacityBuffer {buffer} would lack room")
            }
            Self::GivenBack { what, name } => {
                format!("the node is empty, and only part of the nodes for {what} {name} came")
            }
        }
    }
}
