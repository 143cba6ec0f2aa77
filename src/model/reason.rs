//! The stable codes that say why something was done, was not done, or went wrong.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Codes are part of the public contract: add to them, never rename.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// Pending pods need the nodes.
    PendingPods,
    /// The group is smaller than its minimum.
    BelowMinimum,
    /// The nodes are spare room that the settings ask for.
    Headroom,
    /// A ProvisioningRequest asks for the nodes, has booked the room, or is what the pod waits for.
    ProvisioningRequest,
    /// A CapacityBuffer asks for the room.
    CapacityBuffer,
    /// Only some of the nodes for a request or a gang came, so those are given back.
    PartialDelivery,
    /// A schedule in the settings sets a bound, or forbids draining now.
    Schedule,
    /// Nodes that were asked for did not arrive within `--max-node-provision-time`.
    ScaleUpTimedOut,
    /// The provider reports that machines failed to start, or were evicted or stopped.
    InstancesFailed,
    /// The provider reports an error on machines that have no Node yet. They may still get one.
    ProvisioningError,
    /// Machines have had no Node for longer than `--max-node-provision-time`.
    InstancesUnregistered,
    /// Every node that was asked for has arrived.
    ScaleUpFinished,
    /// Only the group's stored state changes.
    StateUpdated,
    /// One of the autoscaler's own marks is left over from an interrupted run.
    LeftoverMark,
    /// The node runs nothing that needs another place.
    Empty,
    /// The node is at or below the utilization threshold and its pods fit elsewhere.
    Underutilized,
    /// The node is not ready.
    Unready,
    /// Nodes that cost less take the node's pods.
    Cheaper,
    /// A group of higher expander priority takes the node's pods.
    Preferred,
    /// The node is older than `--max-node-age`.
    Expired,
    /// A person has asked for the node's removal, with `remove`.
    Requested,
    /// A person has raised the group's minimum, with `scale`.
    RequestedMinimum,
    /// The old nodes of a move are gone.
    MoveFinished,

    /// The group is paused, at its provider or with `pause`.
    Paused,
    /// Another controller owns the group's size.
    OtherOwner,
    /// The group belongs to the installation in another namespace.
    OtherInstallation,
    /// The levers are damaged or of a later release, so all groups count as paused.
    LeversUnreadable,
    /// The group is replacing or upgrading its machines.
    Rollout,
    /// The provider has not caught up with the group's size yet.
    Settling,
    /// The group failed recently and is in backoff.
    Backoff,
    /// Too many nodes are not ready.
    Unhealthy,
    /// The group is at its maximum size.
    AtMaximum,
    /// The group is at its minimum size.
    AtMinimum,
    /// A cluster-wide limit has been reached.
    ClusterLimit,
    /// The cloud's quota has no room for another node.
    Quota,
    /// The cloud or the API server has asked us to wait.
    Throttled,
    /// Nothing says what a new node of the group would look like.
    NoNodeShape,
    /// Someone else has marked a machine of the group for deletion.
    ForeignDeletionMark,

    /// The pod fits a node that exists.
    FitsExistingNode,
    /// The pod fits a node that is on its way.
    NodeOnItsWay,
    /// The pod is younger than its scale-up delay.
    TooYoung,
    /// The pod's priority is below `--expendable-pods-priority-cutoff`.
    Expendable,
    /// The pod's scheduler is not among `--allowed-scheduler-names`.
    OtherScheduler,
    /// Fewer of the gang's pods exist than must run together.
    GangIncomplete,
    /// The node runs a pod of a gang, whose other pods would stop with it.
    GangRunning,
    /// No group can take the pod now.
    NoGroupFits,
    /// The group could take the pod.
    Fits,
    /// The pod has a rule that is not simulated, such as a dynamic resource claim.
    NotSimulated,
    /// The node has too little of a resource.
    InsufficientResource,
    /// The node does not match the pod's node selector or node affinity.
    NodeSelector,
    /// The node has a taint or cordon that the pod does not tolerate.
    Taint,
    /// A host port is taken.
    HostPort,
    /// Required pod affinity is not met.
    PodAffinity,
    /// Required pod anti-affinity, the pod's own or another's, is not met.
    PodAntiAffinity,
    /// A hard topology spread constraint is not met.
    TopologySpread,
    /// A volume cannot be used from the node.
    Volume,
    /// The node cannot attach more volumes.
    VolumeLimit,
    /// The node has no free devices that satisfy the pod's ResourceClaims.
    Device,
    /// A ResourceClaim, its template or a DeviceClass is missing or cannot be used, so no node would help.
    DeviceClaim,
    /// The group's last new node was expected to fit the pod, and did not.
    NewNodeRefused,

    /// The node is unneeded and its timer is running.
    Unneeded,
    /// Scale-down is switched off, for the cluster or by the node's annotation.
    ScaleDownDisabled,
    /// `--scale-down-unready-enabled=false` keeps the node.
    UnreadyKept,
    /// The node is still starting.
    Starting,
    /// The node is suspended.
    Suspended,
    /// The node is above the utilization threshold.
    Utilized,
    /// The threshold is 0 and the node holds a pod.
    NotEmpty,
    /// A pending pod is expected on the node.
    AwaitedByPod,
    /// A pod is annotated as not safe to evict.
    NotSafeToEvict,
    /// A pod may only be left to finish.
    AwaitingCompletion,
    /// A pod has no controller that would recreate it.
    NoController,
    /// A pod's controller has fewer replicas than `--min-replica-count`.
    TooFewReplicas,
    /// A young `kube-system` pod has no disruption budget.
    SystemPod,
    /// A pod or a PersistentVolume keeps data on the node.
    LocalStorage,
    /// A disruption budget does not allow the eviction.
    DisruptionBudget,
    /// A pod tolerates the deletion taint and could be scheduled straight back.
    WouldReturn,
    /// A pod fits no other node.
    NoRoomElsewhere,
    /// A drain has left a pod of this workload pending, and this one could do so again.
    NoSureRoom,
    /// A delay after a scale-up, deletion or failure is running.
    Cooldown,
    /// As many removals as allowed are under way.
    ParallelismLimit,
    /// The provider would pick the victim, and another node of the group is protected.
    ProtectedPeer,
    /// The node is the last that has room for autoscale's own pod.
    OwnPod,
    /// The node is being drained.
    Draining,
    /// The node's machine is being deleted, or is gone.
    Leaving,
    /// The node belongs to no group.
    Unmanaged,
    /// A person took the deletion taint off.
    Interrupted,
    /// The node is part of a move: it waits for its replacement, or is one.
    Replacing,
    /// `--replace-nodes` has no reason that applies to the node.
    NotReplaced,
    /// No move saves as much as `--replace-min-saving` asks.
    NoSaving,
    /// The node's group has no price.
    NoPrice,
    /// The node is younger than `--replace-min-node-age`.
    NodeTooYoung,
    /// The node or a pod is annotated `karpenter.sh/do-not-disrupt`.
    DoNotDisrupt,
    /// A pod's Deployment or StatefulSet is being rolled out.
    WorkloadRollout,
    /// As many nodes as `--replace-budget` allows are being replaced.
    ReplaceBudget,
    /// `--drain-surge` cannot run a second copy of a Deployment's only replica.
    CannotSurge,
    /// A pod waits for its successor to become ready.
    AwaitingSuccessor,

    /// The group could not be read.
    GroupUnreadable,
    /// No node group was found.
    NoGroups,
    /// An annotation, tag or ConfigMap has a bad value.
    InvalidConfiguration,
    /// The cloud's price list could not be read.
    PriceLookupFailed,
    /// A managed service's scale set is driven directly, which the service may undo.
    UnsupportedAccess,
    /// A managed service's record of a group's size differs from the cloud's.
    SizeMismatch,
    /// The group belongs to another workload cluster.
    OtherCluster,
    /// The node's Machine does not exist.
    MachineMissing,
    /// A list could not be read in full, so nothing is removed.
    IncompleteView,
    /// There was more to plan than `--planning-budget` allows, and the rest is left for a later pass.
    PlanningBudget,
    /// Remembered state was garbled, lost or dated in the future, and has been rebuilt.
    StateDamaged,
    /// Remembered state was written by a later release and is left untouched.
    StateTooNew,
    /// Machines that never arrived could not be taken back.
    UndoFailed,
    /// The provider removed something other than the machine it was asked to.
    WrongNodeRemoved,
    /// The provider has not carried out a removal.
    RemovalStuck,
    /// A drain made no progress in time.
    DrainTimedOut,
    /// A move was given up, and its old nodes stay.
    MoveFailed,
    /// A write was refused or got no answer.
    ActionFailed,
    /// Another pass holds the lock.
    Locked,
    /// A live Cluster Autoscaler holds its Lease.
    ClusterAutoscalerRunning,
    /// The pass could not run to its end.
    PassFailed,
    /// A saved plan no longer matches the cluster.
    PlanStale,

    /// Nothing about the group is to change.
    Steady,
    /// The pod has a node.
    Scheduled,
    /// The pod has no node, and is not of a kind that triggers a scale-up.
    NotPending,
    /// No scheduler has given its verdict on the pod.
    Unjudged,
    /// Someone else has cordoned a ready node.
    Cordoned,
    /// The holder of the lock has stopped renewing it.
    LockHolderDead,
    /// The CronJob is suspended.
    CronJobSuspended,
    /// A Job of the CronJob has not ended.
    CronJobWedged,
    /// No pass has run lately, and no Cluster Autoscaler runs either.
    NoRecentPass,
    /// A setting, or a maximum of 0, switches scaling or a part of it off.
    SwitchedOff,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
