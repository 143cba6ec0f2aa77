//! What is found about the installation itself, and what `unstick` finds beyond the planner's own
//! reasons.

use crate::model::{INSTALLATION, LockHold, Reason, Span, TimeStyle, Timestamp, Why, counted};

#[derive(Debug, Clone, PartialEq)]
pub enum DiagnosisCause {
    Locked { holder: String, namespace: String, until: Timestamp },
    LockHolderDead { hold: LockHold, namespace: String, has_lapsed: bool },
    CronJobSuspended { namespace: String, name: String },
    JobWedged { namespace: String, name: String, created: Timestamp },
    PassFailed { at: Timestamp, failure: String },
    NoRecentPass { last: Option<Timestamp> },
    Upcoming { nodes: u32, pods: usize, requested: Option<Timestamp>, limit: Span },
    UpstreamDrain { since: Timestamp },
    Cordoned,
    LongUnready { since: Timestamp, fate: Why },
    AlsoOtherPods { why: Why, others: usize },
}

impl DiagnosisCause {
    pub(super) fn reason(&self) -> Reason {
        match self {
            Self::Locked { .. } => Reason::Locked,
            Self::LockHolderDead { .. } => Reason::LockHolderDead,
            Self::CronJobSuspended { .. } => Reason::CronJobSuspended,
            Self::JobWedged { .. } => Reason::CronJobWedged,
            Self::PassFailed { .. } => Reason::PassFailed,
            Self::NoRecentPass { .. } => Reason::NoRecentPass,
            Self::Upcoming { .. } => Reason::NodeOnItsWay,
            Self::UpstreamDrain { .. } => Reason::Draining,
            Self::Cordoned => Reason::Cordoned,
            Self::LongUnready { .. } => Reason::Unready,
            Self::AlsoOtherPods { why, .. } => why.reason,
        }
    }

    pub(super) fn describe(&self, time: TimeStyle) -> String {
        match self {
            Self::Locked { holder, namespace, until } => format!(
                "another pass ({holder}) holds the Lease {namespace}/{INSTALLATION}; the Lease expires {} unless that pass renews it",
                time.at(*until)
            ),
            Self::LockHolderDead { hold, namespace, has_lapsed } => {
                let effect = if *has_lapsed {
                    "the Lease has expired".into()
                } else {
                    format!("no pass can run {}", time.until(hold.until))
                };
                format!(
                    "{} holds the Lease {namespace}/{INSTALLATION} and last renewed it {}; {effect}",
                    hold.holder,
                    time.at(hold.renewed)
                )
            }
            Self::CronJobSuspended { namespace, name } => {
                format!("the CronJob {namespace}/{name} is suspended")
            }
            Self::JobWedged { namespace, name, created } => {
                format!("the Job {namespace}/{name} began {} and has not ended", time.at(*created))
            }
            Self::PassFailed { at, failure } => {
                format!("the last pass, {}, failed: {failure}", time.at(*at))
            }
            Self::NoRecentPass { last: Some(last) } => {
                format!("nothing scales this cluster: the last pass was {}", time.at(*last))
            }
            Self::NoRecentPass { last: None } => {
                "nothing scales this cluster: no pass is on record".into()
            }
            Self::Upcoming { nodes, pods, requested, limit } => {
                let requested =
                    requested.map(|at| format!(", requested {}", time.at(at))).unwrap_or_default();
                format!(
                    "{} on the way for {}{requested}; a node gets {limit} to arrive",
                    counted(*nodes, "node"),
                    counted(*pods, "pod")
                )
            }
            Self::UpstreamDrain { since } => {
                format!(
                    "Cluster Autoscaler tainted the node {} and may still be draining it",
                    time.at(*since)
                )
            }
            Self::LongUnready { since, fate } => format!(
                "the node has been NotReady {}; {}",
                time.since(*since),
                fate.describe(time)
            ),
            Self::Cordoned => {
                "the node is ready but cordoned, not by autoscale, while pods lack room".into()
            }
            Self::AlsoOtherPods { why, others } => {
                format!(
                    "{}; the same goes for {}",
                    why.describe(time),
                    counted(*others, "other pod")
                )
            }
        }
    }
}
