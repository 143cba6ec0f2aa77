//! What became of the scale-ups and deletions that earlier passes left open.

use crate::model::{
    CloudError, Format, GroupState, Reason, SAFE_TO_EVICT, ScaleUpRequest, Span, TimeStyle,
    Timestamp, Why, counted, listed,
};

#[derive(Debug, Clone, PartialEq)]
pub enum RecoveryCause {
    /// The newer state is the group's own, or else that of this node.
    StateTooNew {
        version: u64,
        node: Option<String>,
    },
    StateDamaged(StateFault),

    ScaleUpFinished(ScaleUpRequest),
    ScaleUpFailed {
        request: ScaleUpRequest,
        error: CloudError,
    },
    /// `error` is what the provider last said of the machines.
    TimedOut {
        timeout: Timeout,
        limit: Span,
        error: Option<CloudError>,
    },
    NeverReady {
        nodes: Vec<String>,
        limit: Span,
    },
    MachinesFailed {
        machines: Vec<String>,
        error: CloudError,
    },
    ProvisioningError {
        machines: Vec<String>,
        error: CloudError,
    },

    /// `failure` is set in the pass that gives up on the nodes.
    RemoveUnregistered {
        failure: Option<Why>,
        nodes: u32,
        machines: Vec<String>,
    },
    RemovingUnregistered,
    CannotRemoveUnregistered {
        nodes: u32,
        obstacle: UndoObstacle,
    },
    LostNodesKept {
        machines: Vec<String>,
    },
    /// The same, by an override rather than by a flag.
    LostNodesSpared {
        machines: Vec<String>,
    },
    LostNodeHasVolume {
        machine: String,
        volume: String,
    },
    LostItsNode,

    DeletionPending {
        machines: Vec<String>,
    },
    SurplusPending {
        machines: u32,
    },
    DeletionMayBePending {
        node: String,
    },
    LeftoverMarksFirst {
        marks: usize,
    },
    DeletionStuck {
        machines: Vec<String>,
        requested: Timestamp,
    },
    DeletionLost {
        machines: Vec<String>,
        error: Option<CloudError>,
    },
    /// `removed` is empty where it is not known who went.
    WrongVictim {
        meant: Vec<String>,
        removed: Vec<String>,
    },
}

/// What is wrong with a stored annotation.
#[derive(Debug, Clone, PartialEq)]
pub enum StateFault {
    Garbled(String),
    Erased,
    FutureDate(Timestamp),
}

/// What did not arrive within `--max-node-provision-time`.
#[derive(Debug, Clone, PartialEq)]
pub enum Timeout {
    ScaleUp {
        request: ScaleUpRequest,
        nodes: u32,
    },
    Placeholders(u32),
    /// Each of these machines is young, having replaced one that did not join either.
    Shortage {
        machines: Vec<String>,
    },
    Unregistered {
        machines: Vec<String>,
    },
}

/// Why the part of a group's size that never arrived cannot be removed.
#[derive(Debug, Clone, PartialEq)]
pub enum UndoObstacle {
    IncompleteView,
    Blocked(Why),
    StillDeleting,
    CouldPickJoinedNode,
    AtMinimum(u32),
    NoMachineToDelete,
}

impl RecoveryCause {
    pub(super) fn reason(&self) -> Reason {
        match self {
            Self::StateTooNew { .. } => Reason::StateTooNew,
            Self::StateDamaged(_) => Reason::StateDamaged,
            Self::ScaleUpFinished(_) => Reason::ScaleUpFinished,
            Self::ScaleUpFailed { .. } | Self::MachinesFailed { .. } => Reason::InstancesFailed,
            Self::TimedOut {
                timeout: Timeout::ScaleUp { .. } | Timeout::Placeholders(_), ..
            }
            | Self::NeverReady { .. } => Reason::ScaleUpTimedOut,
            Self::TimedOut { .. }
            | Self::RemoveUnregistered { failure: None, .. }
            | Self::LostItsNode => Reason::InstancesUnregistered,
            Self::ProvisioningError { .. } => Reason::ProvisioningError,
            Self::RemoveUnregistered { failure: Some(failure), .. } => failure.reason,
            Self::CannotRemoveUnregistered { .. } => Reason::UndoFailed,
            Self::LostNodesKept { .. } | Self::LostNodesSpared { .. } => Reason::UnreadyKept,
            Self::LostNodeHasVolume { .. } => Reason::LocalStorage,
            Self::RemovingUnregistered
            | Self::DeletionPending { .. }
            | Self::SurplusPending { .. }
            | Self::DeletionMayBePending { .. }
            | Self::LeftoverMarksFirst { .. } => Reason::Settling,
            Self::DeletionStuck { .. } | Self::DeletionLost { .. } => Reason::RemovalStuck,
            Self::WrongVictim { .. } => Reason::WrongNodeRemoved,
        }
    }

    pub(super) fn describe(&self, time: TimeStyle) -> String {
        match self {
            Self::StateTooNew { version, node } => {
                let owner =
                    node.as_ref().map_or_else(|| "the group".into(), |node| format!("node {node}"));
                format!(
                    "the stored state of {owner} has format version {version}, so the group is left untouched; upgrade autoscale"
                )
            }
            Self::StateDamaged(fault @ StateFault::FutureDate(_)) => {
                format!(
                    "the annotation {} {}, so those timers start again now",
                    GroupState::ANNOTATION,
                    fault.describe()
                )
            }
            Self::StateDamaged(fault) => {
                format!(
                    "the annotation {} {}, so it is rebuilt from what can be seen",
                    GroupState::ANNOTATION,
                    fault.describe()
                )
            }

            Self::ScaleUpFinished(ScaleUpRequest { from, to, .. }) => {
                format!("the scale-up from {from} to {to} has finished")
            }
            Self::ScaleUpFailed { request: ScaleUpRequest { from, to, .. }, error } => {
                format!("the scale-up from {from} to {to} failed: {error}")
            }
            Self::TimedOut { timeout, limit, error: None } => timeout.describe(*limit),
            Self::TimedOut { timeout, limit, error: Some(error) } => {
                format!("{}; the provider reports {error}", timeout.describe(*limit))
            }
            Self::NeverReady { nodes, limit } => {
                format!("{} joined but did not become ready within {limit}", listed(nodes))
            }
            Self::MachinesFailed { machines, error } => {
                format!("{} failed: {error}", listed(machines))
            }
            Self::ProvisioningError { machines, error } => {
                format!("{} has no Node yet, and the provider reports {error}", listed(machines))
            }

            Self::RemoveUnregistered { failure, nodes, machines } => {
                let failure = match failure {
                    Some(failure) => failure.describe(time),
                    None => format!("{} never arrived", counted(*nodes, "node")),
                };
                if machines.is_empty() {
                    failure
                } else {
                    format!("{failure}; deleting {}", listed(machines))
                }
            }
            Self::RemovingUnregistered => "machines that never joined are being removed".into(),
            Self::CannotRemoveUnregistered { nodes, obstacle } => {
                format!(
                    "cannot remove {} that never arrived: {}",
                    counted(*nodes, "node"),
                    obstacle.describe(time)
                )
            }
            Self::LostNodesKept { machines } => {
                format!(
                    "{} lost its Node, and --scale-down-unready-enabled=false keeps it",
                    listed(machines)
                )
            }
            Self::LostNodesSpared { machines } => {
                format!(
                    "{}: no Node, but may have had one, so unstick does not delete it",
                    listed(machines)
                )
            }
            Self::LostNodeHasVolume { machine, volume } => format!(
                "{machine} lost its Node, and is kept since the PersistentVolume {volume} may have its data there; annotate the volume {SAFE_TO_EVICT}=true to give that data up"
            ),
            Self::LostItsNode => "the machine lost its Node".into(),

            Self::DeletionPending { machines } => {
                format!("the provider has yet to remove {}", listed(machines))
            }
            Self::SurplusPending { machines } => {
                format!("the provider has yet to remove {}", counted(*machines, "machine"))
            }
            Self::DeletionMayBePending { node } => {
                format!("a request to remove {node} may still be on its way")
            }
            Self::LeftoverMarksFirst { marks } => {
                format!("{} must be removed first", counted(*marks, "leftover deletion mark"))
            }
            Self::DeletionStuck { machines, requested } => {
                format!(
                    "the provider was asked {} to remove {} and has not; check its controller",
                    time.at(*requested),
                    listed(machines)
                )
            }
            Self::DeletionLost { machines, error: Some(error) } => {
                format!("the request to delete {} failed: {error}", listed(machines))
            }
            Self::DeletionLost { machines, error: None } => {
                format!("the request to delete {} had no effect", listed(machines))
            }
            Self::WrongVictim { meant, removed } if removed.is_empty() => {
                format!(
                    "{} should have been removed, but another machine was, or someone put the size back",
                    listed(meant)
                )
            }
            Self::WrongVictim { meant, removed } => {
                format!("the provider removed {} instead of {}", listed(removed), listed(meant))
            }
        }
    }
}

impl StateFault {
    /// Completes "the annotation ...".
    pub(super) fn describe(&self) -> String {
        match self {
            Self::Garbled(error) => format!("is unreadable ({error})"),
            Self::Erased => "has been erased".into(),
            Self::FutureDate(date) => format!("is dated in the future ({date})"),
        }
    }
}

impl Timeout {
    fn describe(&self, limit: Span) -> String {
        match self {
            Self::ScaleUp { request: ScaleUpRequest { from, to, .. }, nodes } => {
                format!(
                    "{} of the scale-up from {from} to {to} did not arrive within {limit}",
                    counted(*nodes, "node")
                )
            }
            Self::Placeholders(count) => {
                format!("{} did not appear within {limit}", counted(*count, "requested machine"))
            }
            Self::Shortage { machines } => format!(
                "the group has lacked {} for {limit}, and no machine has joined in that time; the latest is {}",
                counted(machines.len(), "node"),
                listed(machines)
            ),
            Self::Unregistered { machines } => {
                format!("{} had no Node for {limit}", listed(machines))
            }
        }
    }
}

impl UndoObstacle {
    fn describe(&self, time: TimeStyle) -> String {
        match self {
            Self::IncompleteView => "a list could not be read in full".into(),
            Self::Blocked(why) => why.describe(time),
            Self::StillDeleting => "the provider would pick which machines go, and one is still being deleted".into(),
            Self::CouldPickJoinedNode => "the provider would pick which machines go, and could pick a node that joined; delete them at the provider".into(),
            Self::AtMinimum(min) => format!("the group is at its minimum of {min}"),
            Self::NoMachineToDelete => "the provider lists no machine for them, and lowering the size could delete a running one".into(),
        }
    }
}
