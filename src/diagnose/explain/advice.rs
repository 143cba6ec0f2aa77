//! What to change, for each reason that the planner gives.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Remark, Shell};
use crate::model::{
    Bound, BoundSource, Cause, CommandHint, DO_NOT_DISRUPT, DeletionMark, Fact, GroupCause,
    GroupHints, Instance, InstancePhase, Joined, LeverCause, LeverKind, NodeCause, NodeGroup,
    PendingPodCause, Reason, SCALE_DOWN_DISABLED, Snapshot, Target, Why,
};

const CONTROL_PLANE_LABEL: &str = "node-role.kubernetes.io/control-plane";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict=true";
const FIX_DEVICE_CLAIM: &str =
    "create or fix the ResourceClaim, its template or its DeviceClass; no new node would help";

#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
pub struct Advice {
    /// What to change.
    pub remedy: Option<String>,
    /// A command that changes it, or shows more.
    pub command: Option<String>,
}

impl Advice {
    pub fn new(remedy: &str, command: impl Into<Option<String>>) -> Self {
        Self { remedy: Some(remedy.to_owned()), command: command.into() }
    }
}

#[derive(Clone, Copy)]
pub struct Adviser<'a> {
    pub snapshot: &'a Snapshot,
    pub shell: &'a Shell,
}

impl Adviser<'_> {
    pub fn remark(&self, target: Target, why: Why) -> Remark {
        let specific = match &target {
            Target::Cluster => self.on_cluster(&why),
            Target::Group(id) => self.on_group(id, &why),
            Target::Node(name) => self.on_node(name, &why),
            Target::Pod(id) => self.on_pod(id, &why),
            Target::ProvisioningRequest(_) | Target::CapacityBuffer(_) | Target::Gang(_) => None,
        };
        let advice = self
            .on_lever(&why)
            .or(specific)
            .or_else(|| Some(Advice::new(general(why.reason)?, None)))
            .unwrap_or_default();
        Remark { target, why, advice }
    }

    fn on_lever(&self, why: &Why) -> Option<Advice> {
        let command = |words: &[&str]| self.shell.autoscale(words);
        let lever = match why.cause() {
            Cause::Lever(LeverCause::Set(lever)) => lever,
            Cause::Group(GroupCause::AtMinimum(Bound {
                source: BoundSource::Lever(lever),
                ..
            })) => &**lever,
            _ => return None,
        };
        Some(match &lever.kind {
            LeverKind::Pause { group, .. } => {
                let group = group.as_ref().map(|id| format!("group/{id}"));
                let words: Vec<&str> = ["resume"].into_iter().chain(group.as_deref()).collect();
                Advice::new("wait, or end the pause if its reason has passed", command(&words))
            }
            LeverKind::Minimum { group, .. } => Advice::new(
                "wait, or cancel that minimum",
                command(&["scale", &format!("group/{group}"), "--cancel"]),
            ),
            LeverKind::Removal { node, .. } => Advice::new(
                "if the node should stay, cancel its removal",
                command(&["remove", &format!("node/{node}"), "--cancel"]),
            ),
        })
    }

    fn on_cluster(&self, why: &Why) -> Option<Advice> {
        Some(match why.reason {
            Reason::Unhealthy => Advice::new(
                "fix or delete the nodes that are not ready",
                self.shell.kubectl(&["get", "nodes"]),
            ),
            Reason::IncompleteView => Advice::new(
                "compare the permissions of these credentials with jobs/base/rbac.yaml",
                self.shell.kubectl(&["auth", "can-i", "--list"]),
            ),
            Reason::PlanningBudget => Advice::new(
                "if this lasts, time a pass with no budget, and raise planning-budget in the settings",
                self.shell.autoscale(&["--dry-run", "--planning-budget=0"]),
            ),
            _ => return None,
        })
    }

    fn on_group(&self, id: &str, why: &Why) -> Option<Advice> {
        let (shell, inventory) = (self.shell, &self.snapshot.inventory);
        let group = inventory.groups.iter().find(|group| group.id == id);
        let hints = shell.hints(inventory, id);
        let unstick = || shell.autoscale(&["unstick", &format!("--group={id}")]);
        Some(match why.reason {
            Reason::AtMaximum => self.hinted("raise the group's maximum", &hints.raise_maximum),
            Reason::AtMinimum if group?.min > 0 => {
                self.hinted("lower the group's minimum", &hints.lower_minimum)
            }
            Reason::Backoff => {
                Advice::new("wait, or fix the cause and then end the backoff", unstick())
            }
            Reason::Taint
                if matches!(
                    why.cause(),
                    Cause::PendingPod(PendingPodCause::RememberedTaint { .. })
                ) =>
            {
                Advice::new(
                    "add a toleration to the pod or, if new nodes will not have that taint, make the group forget it",
                    unstick(),
                )
            }
            Reason::Paused => self.hinted(
                "unpause the group, unless a move or an upgrade is under way",
                &hints.unpause,
            ),
            Reason::GroupUnreadable => self.make_readable(why, &hints),
            Reason::InvalidConfiguration | Reason::NoNodeShape => {
                self.hinted("correct the group's annotations or tags", &hints.edit)
            }
            Reason::Rollout
            | Reason::ProvisioningError
            | Reason::RemovalStuck
            | Reason::WrongNodeRemoved => {
                self.hinted("check what the provider is doing with the group", &hints.describe)
            }
            Reason::Unhealthy => Advice::new(
                "fix or delete the group's nodes that are not ready",
                shell.kubectl(&["get", "nodes"]),
            ),
            Reason::UndoFailed | Reason::UnreadyKept => {
                self.delete_unregistered(group?, why.reason, &hints)
            }
            Reason::ForeignDeletionMark => {
                let marked = group?.live().filter(|instance| instance.mark.is_some());
                let marked =
                    marked.min_by_key(|instance| instance.mark != Some(DeletionMark::Foreign))?;
                let command = self.on_instances(&hints.remove_deletion_mark, &[marked], &hints);
                Advice::new("remove the deletion mark from the machine", command)
            }
            _ => return None,
        })
    }

    fn hinted(&self, remedy: &str, hint: &Option<CommandHint>) -> Advice {
        Advice::new(remedy, hint.as_ref().map(|hint| self.shell.provider_command(hint, &[])))
    }

    /// Returns no command if it would name no instance, as a provider could take that to mean all
    /// of them.
    fn on_instances(
        &self,
        hint: &Option<CommandHint>,
        instances: &[&Instance],
        hints: &GroupHints,
    ) -> Option<String> {
        let names = instances.iter().filter_map(|instance| hints.instance_names.get(&instance.id));
        let names: Vec<&str> = names.map(String::as_str).collect();
        if names.is_empty() {
            return None;
        }
        Some(self.shell.provider_command(hint.as_ref()?, &names))
    }

    fn make_readable(&self, why: &Why, hints: &GroupHints) -> Advice {
        match why.fact() {
            Some(Fact::Forbidden) => self.hinted(
                "grant the missing permission; the other groups still scale",
                &hints.grant_permissions,
            ),
            Some(Fact::SizeUnset) => self.hinted(
                "set the group's size to the number of machines that it has",
                &hints.set_size,
            ),
            _ => self.hinted("fix what the error names; the other groups still scale", &hints.show),
        }
    }

    fn delete_unregistered(&self, group: &NodeGroup, reason: Reason, hints: &GroupHints) -> Advice {
        // Machines that are still booting have no Node either.
        let is_overdue = |instance: &Instance| {
            group
                .state
                .valid()
                .is_some_and(|state| state.unregistered.timed_out().contains(&instance.id))
        };
        let is_meant = |instance: &Instance| match (reason, instance.joined) {
            (Reason::UnreadyKept, Joined::Yes) => true,
            (Reason::UnreadyKept, Joined::Never) => false,
            _ => is_overdue(instance),
        };
        let unregistered = group.instances.iter().filter(|instance| {
            is_meant(instance)
                && instance.node.is_none()
                && !instance.anonymous
                && instance.phase != InstancePhase::Deleting
        });
        match unregistered.collect::<Vec<_>>().as_slice() {
            [] => self.hinted("look for the cause at the provider", &hints.describe),
            unregistered => Advice::new(
                "if nothing runs on the machines that have no Node, delete them",
                self.on_instances(&hints.delete_instances, unregistered, hints),
            ),
        }
    }

    fn on_node(&self, name: &str, why: &Why) -> Option<Advice> {
        let node = self.snapshot.nodes.iter().find(|node| node.name == name)?;
        Some(match why.reason {
            Reason::ScaleDownDisabled
                if *why.cause() == Cause::Node(NodeCause::AnnotatedScaleDownDisabled) =>
            {
                Advice::new(
                    "remove the scale-down-disabled annotation from the node",
                    self.shell.kubectl(&[
                        "annotate",
                        "node",
                        name,
                        &format!("{SCALE_DOWN_DISABLED}-"),
                    ]),
                )
            }
            Reason::LeftoverMark | Reason::Cordoned if node.cordoned => Advice::new(
                "uncordon the node, unless someone cordoned it on purpose",
                self.shell.kubectl(&["uncordon", name]),
            ),
            Reason::LocalStorage => {
                let Cause::Node(NodeCause::LocalVolume { volume, .. }) = why.cause() else {
                    return None;
                };
                Advice::new(
                    "if the volume's data may be destroyed with the node, annotate the volume as safe to evict",
                    self.shell.kubectl(&[
                        "annotate",
                        "persistentvolume",
                        volume,
                        "--overwrite",
                        SAFE_TO_EVICT,
                    ]),
                )
            }
            // No minimum and maximum would put it in a group.
            Reason::Unmanaged if node.labels.contains_key(CONTROL_PLANE_LABEL) => Advice::default(),
            Reason::MachineMissing => Advice::new(
                "if the machine is gone, delete its Node",
                self.shell.kubectl(&["delete", "node", name]),
            ),
            _ => return None,
        })
    }

    fn on_pod(&self, id: &str, why: &Why) -> Option<Advice> {
        let (namespace, name) = id.split_once('/')?;
        let kubectl = |words: &[&str]| self.shell.kubectl(&[&["-n", namespace], words].concat());
        Some(match why.reason {
            Reason::NotSafeToEvict
            | Reason::NoController
            | Reason::LocalStorage
            | Reason::SystemPod
            | Reason::WouldReturn => Advice::new(
                "if the pod may be evicted, annotate it as safe to evict",
                kubectl(&["annotate", "pod", name, "--overwrite", SAFE_TO_EVICT]),
            ),
            Reason::CannotSurge => Advice::new(
                "if the workload may be down for a moment, annotate the pod as safe to evict",
                kubectl(&["annotate", "pod", name, "--overwrite", SAFE_TO_EVICT]),
            ),
            Reason::DoNotDisrupt => Advice::new(
                "if the pod may be moved, remove its do-not-disrupt annotation",
                kubectl(&["annotate", "pod", name, &format!("{DO_NOT_DISRUPT}-")]),
            ),
            Reason::DisruptionBudget => Advice::new(
                "relax the PodDisruptionBudget, or run more healthy replicas",
                kubectl(&["get", "poddisruptionbudgets"]),
            ),
            Reason::NoGroupFits => {
                Advice::new("see why each group cannot take the pod", self.shell.explain("pod", id))
            }
            Reason::DeviceClaim => Advice::new(
                FIX_DEVICE_CLAIM,
                kubectl(&["get", "resourceclaims,resourceclaimtemplates,deviceclasses"]),
            ),
            Reason::ClusterLimit
                if matches!(
                    why.cause(),
                    Cause::PendingPod(PendingPodCause::ScalesUpLater { .. })
                ) =>
            {
                Advice::new("wait for the next pass, or raise --max-nodes-per-scaleup", None)
            }
            Reason::Unjudged | Reason::NotSimulated => Advice::new(
                "read the scheduler's Events on the pod",
                kubectl(&["describe", "pod", name]),
            ),
            _ => return None,
        })
    }
}

fn general(reason: Reason) -> Option<&'static str> {
    Some(match reason {
        Reason::Unneeded => {
            "wait, or shorten --scale-down-unneeded-time (--scale-down-unready-time if the node is not ready)"
        }
        Reason::Cooldown => "wait, or shorten the --scale-down-delay-after-* flag that applies",
        Reason::Utilized => "raise --scale-down-utilization-threshold, or lower the pods' requests",
        Reason::NotEmpty => {
            "raise --scale-down-utilization-threshold above 0, or let the pod finish"
        }
        Reason::NoRoomElsewhere => {
            "make room on another node, or relax the pod's scheduling constraints"
        }
        Reason::NoSureRoom => "make room on another node, or drain this node by hand",
        Reason::NewNodeRefused => {
            "make the group's node template match its real nodes, or fix how those nodes start"
        }
        Reason::ScaleDownDisabled => "set --scale-down-enabled=true",
        Reason::UnreadyKept => "fix the node, or set --scale-down-unready-enabled=true",
        Reason::AwaitingCompletion => "wait for the pod to finish",
        Reason::NoSaving => "lower --replace-min-saving, or add a group with cheaper nodes",
        Reason::NoPrice => "set the group's hourly-price",
        Reason::NodeTooYoung => "wait, or shorten --replace-min-node-age",
        Reason::DoNotDisrupt => "if the node may be replaced, remove the do-not-disrupt annotation",
        Reason::WorkloadRollout => "wait for the rollout to finish, or undo it",
        Reason::ReplaceBudget => "wait, or raise --replace-budget and --max-scale-down-parallelism",
        Reason::AwaitingSuccessor => "wait, or find out why the successor is not ready",
        Reason::TooFewReplicas => "add replicas, or lower --min-replica-count",
        Reason::DisruptionBudget | Reason::DrainTimedOut => {
            "relax the PodDisruptionBudget, or run more healthy replicas"
        }
        Reason::ParallelismLimit => {
            "wait, or raise --max-scale-down-parallelism or --max-drain-parallelism"
        }
        Reason::Schedule => {
            "wait for the schedule's window to close, or change the schedule in the settings' groups list"
        }
        Reason::Headroom => "lower the group's headroom in the settings' groups list",
        Reason::ClusterLimit => {
            "change the cluster-wide limit: --max-nodes-total, --cores-total, --memory-total or --gpu-total"
        }
        Reason::Quota => "ask the cloud for more quota, or add a group of another machine family",
        Reason::TooYoung => {
            "wait, or shorten --new-pod-scale-up-delay or the pod's pod-scale-up-delay annotation"
        }
        Reason::Expendable => {
            "raise the pod's priority, or lower --expendable-pods-priority-cutoff"
        }
        Reason::OtherScheduler => "add the scheduler to --allowed-scheduler-names",
        Reason::InsufficientResource => {
            "lower the pod's requests, or add a group with larger nodes"
        }
        Reason::NodeSelector => {
            "change the pod's node selector or affinity, or give the group the missing label"
        }
        Reason::Taint => "add a toleration to the pod",
        Reason::HostPort => "give the pod another host port",
        Reason::PodAffinity => "start the pods that it must run beside, or relax its pod affinity",
        Reason::PodAntiAffinity | Reason::TopologySpread => {
            "relax the pod's affinity or spread constraint, or add a group in another zone"
        }
        Reason::VolumeLimit => {
            "give the pod fewer volumes, or add a group whose nodes can attach more"
        }
        Reason::Device => {
            "ask for fewer or other devices in the pod's ResourceClaims, or add a group whose nodes have them"
        }
        Reason::DeviceClaim => FIX_DEVICE_CLAIM,
        Reason::Volume => {
            "check the pod's PersistentVolumeClaims, or add a group in the zone of its volumes"
        }
        Reason::Unmanaged | Reason::NoGroups => {
            "give the group a minimum and a maximum, and check --node-group-auto-discovery"
        }
        Reason::ProtectedPeer => {
            "remove the other node's protection, or use a kind of group that can delete one chosen machine"
        }
        Reason::StateTooNew => {
            "run the newest release of autoscale that has ever run on this cluster"
        }
        _ => return None,
    })
}
