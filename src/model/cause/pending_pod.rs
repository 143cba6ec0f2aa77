//! What becomes of a pending pod.

use super::StartupGap;
use crate::model::{CloudError, Reason, TimeStyle, Timestamp, Why, counted, listed};

#[derive(Debug, Clone, PartialEq)]
pub enum PendingPodCause {
    Ignored(IgnoredPod),
    TooYoung {
        until: Timestamp,
    },
    PrioritiesUnreadable {
        until: Timestamp,
    },
    FitsExistingNode,
    Upcoming {
        group: String,
        delay: Option<UpcomingDelay>,
    },
    ScalesUp {
        group: String,
    },
    ScalesUpLater {
        group: String,
        max_nodes_per_scaleup: u32,
    },
    /// `timed_out` did not deliver, so the pods wait for a trial node in one of `groups`.
    AwaitsTrial {
        timed_out: Vec<String>,
        groups: Vec<String>,
        starts_now: bool,
    },
    /// How many groups gave each reason.
    NoGroupFits(Vec<(Reason, u32)>),
    /// Every group gave this same answer.
    NoGroupFitsBecause(Why),

    /// One group's answer: its new node fits the pod.
    Fits,
    /// One group's answer, which rests on the taints of the node that it remembers.
    RememberedTaint {
        taint: String,
    },
}

/// Why a pending pod triggers no scale-up, whatever the groups are like.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum IgnoredPod {
    Expendable { priority: i32, cutoff: i32 },
    OtherScheduler(String),
    NotSimulated { rule: String },
}

/// What is known to hold an upcoming node up.
#[derive(Debug, Clone, PartialEq)]
pub enum UpcomingDelay {
    Provider(CloudError),
    Starting { node: String, gap: StartupGap },
}

impl PendingPodCause {
    /// The group whose upcoming nodes the pod counts on.
    pub fn awaited_group(&self) -> Option<&String> {
        match self {
            Self::Upcoming { group, .. } => Some(group),
            Self::AwaitsTrial { groups, .. } => groups.first(),
            _ => None,
        }
    }

    pub(super) fn reason(&self) -> Reason {
        match self {
            Self::Ignored(IgnoredPod::Expendable { .. }) => Reason::Expendable,
            Self::Ignored(IgnoredPod::OtherScheduler(_)) => Reason::OtherScheduler,
            Self::Ignored(IgnoredPod::NotSimulated { .. }) => Reason::NotSimulated,
            Self::TooYoung { .. } => Reason::TooYoung,
            Self::PrioritiesUnreadable { .. } => Reason::IncompleteView,
            Self::FitsExistingNode => Reason::FitsExistingNode,
            Self::Upcoming { .. } | Self::AwaitsTrial { starts_now: false, .. } => {
                Reason::NodeOnItsWay
            }
            Self::ScalesUp { .. } | Self::AwaitsTrial { starts_now: true, .. } => {
                Reason::PendingPods
            }
            Self::ScalesUpLater { .. } => Reason::ClusterLimit,
            Self::NoGroupFits(_) | Self::NoGroupFitsBecause(_) => Reason::NoGroupFits,
            Self::Fits => Reason::Fits,
            Self::RememberedTaint { .. } => Reason::Taint,
        }
    }

    pub(super) fn describe(&self, time: TimeStyle) -> String {
        match self {
            Self::Ignored(IgnoredPod::Expendable { priority, cutoff }) => {
                format!(
                    "the pod's priority {priority} is below --expendable-pods-priority-cutoff={cutoff}"
                )
            }
            Self::Ignored(IgnoredPod::OtherScheduler(name)) => {
                format!("the pod's scheduler {name} is not in --allowed-scheduler-names")
            }
            Self::Ignored(IgnoredPod::NotSimulated { rule }) => {
                format!("the pod uses {rule}, which is not simulated")
            }
            Self::TooYoung { until } => {
                format!(
                    "the pod is too young to trigger a scale-up; its delay ends {}",
                    time.at(*until)
                )
            }
            Self::PrioritiesUnreadable { until } => format!(
                "the expander's priorities could not be read; a group is chosen without them {}",
                time.at(*until)
            ),
            Self::FitsExistingNode => "an existing node has room".into(),
            Self::Upcoming { group, delay } => {
                let delay = match delay {
                    Some(UpcomingDelay::Provider(error)) => {
                        format!(", but the provider reports {error}")
                    }
                    Some(UpcomingDelay::Starting { node, gap }) => {
                        format!("; {node} has joined, but {gap}")
                    }
                    None => String::new(),
                };
                format!("a node of {group} is on its way{delay}")
            }
            Self::ScalesUp { group } => format!("{group} scales up"),
            Self::ScalesUpLater { group, max_nodes_per_scaleup } => format!(
                "{group} scales up further in a later pass: one pass adds at most --max-nodes-per-scaleup={max_nodes_per_scaleup}"
            ),
            Self::AwaitsTrial { timed_out, groups, .. } => {
                format!(
                    "{} timed out, so more nodes are added only once one arrives in {}",
                    listed(timed_out),
                    listed(groups)
                )
            }
            Self::NoGroupFits(counts) if counts.is_empty() => {
                "there is no node group to scale up".into()
            }
            Self::NoGroupFits(counts) => {
                let parts: Vec<String> = counts
                    .iter()
                    .map(|(reason, count)| format!("{reason} in {}", counted(*count, "group")))
                    .collect();
                format!("no node group can take the pod: {}", parts.join(", "))
            }
            Self::NoGroupFitsBecause(why) => {
                format!("no node group can take the pod: {}", why.describe(time))
            }
            Self::Fits => "the pod fits a new node".into(),
            Self::RememberedTaint { taint } => {
                format!(
                    "the pod does not tolerate the taint {taint}, which the group's last nodes had"
                )
            }
        }
    }
}
