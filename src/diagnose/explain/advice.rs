//! What to change, for each reason that the planner gives.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Remark, Shell};
use crate::model::{
    DeletionMark, Fact, Instance, InstancePhase, Joined, NodeGroup, Reason, SCALE_DOWN_DISABLED, Snapshot, Target, Why,
};

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict=true";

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
        };
        let advice = specific.or_else(|| Some(Advice::new(general(why.reason)?, None))).unwrap_or_default();
        Remark { target, why, advice }
    }

    fn on_cluster(&self, why: &Why) -> Option<Advice> {
        Some(match why.reason {
            Reason::Unhealthy => Advice::new("mend or delete the unready nodes", self.shell.kubectl(&["get", "nodes"])),
            Reason::IncompleteView => Advice::new(
                "compare these credentials' rights with jobs/base/rbac.yaml",
                self.shell.kubectl(&["auth", "can-i", "--list"]),
            ),
            _ => return None,
        })
    }

    fn on_group(&self, id: &str, why: &Why) -> Option<Advice> {
        let (shell, inventory) = (self.shell, &self.snapshot.inventory);
        let group = inventory.groups.iter().find(|group| group.id == id);
        let set_bound = |bound: &str, size: u32| {
            let key = inventory.cluster_api_key(&format!("cluster-api-autoscaler-node-group-{bound}-size"));
            shell.on_group(id, "annotate", &["--overwrite", &format!("{key}={size}")])
        };
        Some(match why.reason {
            Reason::AtMaximum => Advice::new("raise the group's maximum", set_bound("max", group?.max.checked_add(1)?)),
            Reason::AtMinimum => Advice::new("lower the group's minimum", set_bound("min", group?.min.checked_sub(1)?)),
            Reason::Backoff => Advice::new(
                "wait, or lift the backoff once its cause is mended",
                shell.autoscale(&["unstick", &format!("--group={id}")]),
            ),
            Reason::Taint if why.fact() == Some(&Fact::RememberedTaint) => Advice::new(
                "add a toleration to the pod or, if new nodes will not have that taint, make the group forget it",
                shell.autoscale(&["unstick", &format!("--group={id}")]),
            ),
            Reason::Paused => {
                Advice::new("unpause it, unless a move or an upgrade is under way", self.unpause(id, why))
            }
            Reason::GroupUnreadable => self.make_readable(id, why),
            Reason::InvalidConfiguration | Reason::NoNodeShape => {
                Advice::new("correct the group's annotations or tags", shell.on_group(id, "edit", &[]))
            }
            Reason::Rollout | Reason::ProvisioningError | Reason::RemovalStuck | Reason::WrongNodeRemoved => {
                Advice::new("see what the provider is doing", shell.describe(group?))
            }
            Reason::Unhealthy => Advice::new("mend or delete its unready nodes", shell.kubectl(&["get", "nodes"])),
            Reason::UndoFailed | Reason::UnreadyKept => self.delete_strays(group?, why.reason),
            Reason::ForeignDeletionMark => {
                let marked = group?.live().filter(|instance| instance.mark.is_some());
                let marked = marked.min_by_key(|instance| instance.mark != Some(DeletionMark::Foreign))?;
                let words = ["annotate", "machine", &marked.id, &inventory.cluster_api_key("delete-machine-")];
                Advice::new("take the mark off", shell.beside_group(id, &words))
            }
            _ => return None,
        })
    }

    fn unpause(&self, id: &str, why: &Why) -> Option<String> {
        const UNPAUSED: [&str; 3] = ["--type=merge", "-p", r#"{"spec":{"paused":false}}"#];
        let Fact::PausedBy { cluster, annotation } = why.fact()? else { return None };
        let removal = annotation.as_ref().map(|key| format!("{key}-"));
        let (verb, rest) = match &removal {
            Some(removal) => ("annotate", &[removal.as_str()][..]),
            None => ("patch", &UNPAUSED[..]),
        };
        match cluster {
            Some(name) => self.shell.beside_group(id, &[&[verb, "cluster", name], rest].concat()),
            None => self.shell.on_group(id, verb, rest),
        }
    }

    fn make_readable(&self, id: &str, why: &Why) -> Advice {
        match why.fact() {
            Some(Fact::Forbidden) => Advice::new(
                "grant the missing permission; the other groups carry on",
                self.shell.management(&["apply", "-f", "jobs/cluster-api-rbac.yaml"]),
            ),
            Some(Fact::SizeUnset) => Advice::new(
                "set its size to the number of machines that it has",
                self.shell.on_group(id, "scale", &["--replicas=NUMBER_OF_MACHINES"]),
            ),
            _ => Advice::new(
                "mend what the error names; the other groups carry on",
                self.shell.on_group(id, "get", &["-o", "yaml"]),
            ),
        }
    }

    fn delete_strays(&self, group: &NodeGroup, reason: Reason) -> Advice {
        // Machines that are still booting have no Node either.
        let is_overdue =
            |instance: &Instance| group.state.valid().is_some_and(|state| state.overdue.contains(&instance.id));
        let is_meant = |instance: &Instance| match (reason, instance.joined) {
            (Reason::UnreadyKept, Joined::Yes) => true,
            (Reason::UnreadyKept, Joined::Never) => false,
            _ => is_overdue(instance),
        };
        let strays = group.instances.iter().filter(|instance| {
            is_meant(instance)
                && instance.node.is_none()
                && !instance.anonymous
                && instance.phase != InstancePhase::Deleting
        });
        match strays.collect::<Vec<_>>().as_slice() {
            [] => Advice::new("look at the provider for the cause", self.shell.describe(group)),
            strays => Advice::new(
                "if nothing runs on the machines that have no Node, delete them",
                self.shell.delete_machines(group, strays),
            ),
        }
    }

    fn on_node(&self, name: &str, why: &Why) -> Option<Advice> {
        let node = self.snapshot.nodes.iter().find(|node| node.name == name)?;
        Some(match why.reason {
            Reason::ScaleDownDisabled if why.fact() == Some(&Fact::NodeAnnotated) => Advice::new(
                "take the annotation off",
                self.shell.kubectl(&["annotate", "node", name, &format!("{SCALE_DOWN_DISABLED}-")]),
            ),
            Reason::LeftoverMark | Reason::Cordoned if node.cordoned => {
                Advice::new("if no person wants it cordoned, lift the cordon", self.shell.kubectl(&["uncordon", name]))
            }
            Reason::LocalStorage => {
                let Some(Fact::LocalVolume(volume)) = why.fact() else { return None };
                Advice::new(
                    "if the volume's data may be destroyed with the node, say so",
                    self.shell.kubectl(&["annotate", "persistentvolume", volume, "--overwrite", SAFE_TO_EVICT]),
                )
            }
            Reason::MachineMissing => {
                Advice::new("if the machine is gone, delete its Node", self.shell.kubectl(&["delete", "node", name]))
            }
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
                "if the pod may be evicted, say so",
                kubectl(&["annotate", "pod", name, "--overwrite", SAFE_TO_EVICT]),
            ),
            Reason::DisruptionBudget => Advice::new(
                "loosen the budget, or run more healthy replicas",
                kubectl(&["get", "poddisruptionbudgets"]),
            ),
            Reason::NoGroupFits => Advice::new("see each group's answer", self.shell.explain("pod", id)),
            Reason::Unjudged | Reason::NotSimulated => {
                Advice::new("see what the scheduler says", kubectl(&["describe", "pod", name]))
            }
            _ => return None,
        })
    }
}

fn general(reason: Reason) -> Option<&'static str> {
    Some(match reason {
        Reason::Unneeded => "wait, or shorten --scale-down-unneeded-time (--scale-down-unready-time if it is unready)",
        Reason::Cooldown => "wait, or shorten that delay",
        Reason::Utilized => "raise --scale-down-utilization-threshold, or lower the pods' requests",
        Reason::NotEmpty => "raise --scale-down-utilization-threshold above 0, or let the pod finish",
        Reason::NoRoomElsewhere => "make room on another node, or relax the pod's rules",
        Reason::NoSureRoom => "make room on another node, or drain this one by hand",
        Reason::NewNodeRefused => "make the group's definition describe its real nodes, or mend how they start",
        Reason::ScaleDownDisabled => "set --scale-down-enabled=true",
        Reason::UnreadyKept => "mend the node, or set --scale-down-unready-enabled=true",
        Reason::AwaitingCompletion => "wait for the pod to finish",
        Reason::TooFewReplicas => "add replicas, or lower --min-replica-count",
        Reason::DisruptionBudget | Reason::DrainTimedOut => "loosen the budget, or run more healthy replicas",
        Reason::ParallelismLimit => "wait, or raise that limit",
        Reason::Schedule => "wait for the window to close, or change it in the settings' groups list",
        Reason::Headroom => "lower the group's headroom in the settings' groups list",
        Reason::ClusterLimit => "change that limit",
        Reason::Quota => "ask the cloud for more quota, or add a group of another machine family",
        Reason::TooYoung => "wait, or shorten --new-pod-scale-up-delay or the pod's pod-scale-up-delay annotation",
        Reason::Expendable => "raise the pod's priority, or lower the cutoff",
        Reason::OtherScheduler => "add the scheduler to --allowed-scheduler-names",
        Reason::InsufficientResource => "lower the pod's requests, or add a group with larger nodes",
        Reason::NodeSelector => "change the pod's selector, or give the group that label",
        Reason::Taint => "add a toleration to the pod",
        Reason::HostPort => "use another host port",
        Reason::PodAffinity | Reason::PodAntiAffinity | Reason::TopologySpread => {
            "relax that rule, or add a group in another zone"
        }
        Reason::Volume | Reason::VolumeLimit => "check the pod's claims, or add a group where its volumes are",
        Reason::Unmanaged | Reason::NoGroups => {
            "give the group a minimum and a maximum, and check --node-group-auto-discovery"
        }
        Reason::ProtectedPeer => "lift that protection, or use a kind of group that has a Machine for each node",
        Reason::StateTooNew => "run the newest release of autoscale that has touched this cluster",
        _ => return None,
    })
}
