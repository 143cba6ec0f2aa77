//! Why nodes are replaced, or are not.

use crate::model::{
    DO_NOT_DISRUPT, LeverCause, Price, Reason, ReplaceReason, Span, TimeStyle, Timestamp, Why,
    counted, listed,
};

#[derive(Debug, Clone, PartialEq)]
pub enum MoveCause {
    /// These moves begin.
    Begin(Vec<MoveSummary>),
    Finished(MoveSummary),
    Failed {
        nodes: Vec<String>,
        failure: Why,
    },
    Blocked {
        nodes: Vec<String>,
        reason: ReplaceReason,
        obstacle: Why,
    },

    AwaitsNewNodes {
        group: String,
        nodes: u32,
    },
    AwaitsTurn,
    NewNode {
        old_nodes: Vec<String>,
    },
    Closed {
        pod_wait: Why,
    },
    StaysClosed,

    NotDelivered {
        group: String,
        failure: Option<String>,
    },
    NoLongerWanted(ReplaceReason),
    NoLongerCheaper,
    HeldTooLong {
        waited: Span,
        wait: Why,
    },
    DrainsCalledOff {
        drains: u32,
    },

    Off,
    NoReasonApplies,
    NoPrice,
    NoSaving {
        min_saving: f64,
    },
    NoGroup,
    NotReady,
    Cordoned,
    ProviderPicks,
    Annotated,
    TooYoung {
        until: Timestamp,
    },
    Retry {
        until: Timestamp,
        failure: String,
    },
    NoRoom {
        group: String,
        nodes: u32,
        obstacle: Why,
    },

    Worthwhile {
        since: Timestamp,
        until: Timestamp,
    },
    Budget {
        nodes: u32,
    },
    PendingPodsFirst,
    GroupBusy {
        group: String,
    },
}

/// What a move does.
#[derive(Debug, Clone, PartialEq)]
pub struct MoveSummary {
    pub reason: ReplaceReason,
    pub nodes: Vec<String>,
    /// The group that gets new nodes, and how many.
    pub new_nodes: Option<(String, u32)>,
    pub hourly_saving: Option<Price>,
}

impl MoveCause {
    pub(super) fn reason(&self) -> Reason {
        match self {
            Self::Begin(moves) => moves.first().map_or(Reason::Replacing, |it| it.reason.reason()),
            Self::Finished(_) => Reason::MoveFinished,
            Self::Failed { .. }
            | Self::NotDelivered { .. }
            | Self::HeldTooLong { .. }
            | Self::DrainsCalledOff { .. } => Reason::MoveFailed,
            Self::AwaitsNewNodes { .. }
            | Self::AwaitsTurn
            | Self::NewNode { .. }
            | Self::StaysClosed
            | Self::Worthwhile { .. } => Reason::Replacing,
            Self::Closed { .. } => Reason::AwaitingCompletion,
            Self::Off | Self::NoReasonApplies | Self::NoLongerWanted(_) => Reason::NotReplaced,
            Self::NoPrice => Reason::NoPrice,
            Self::NoSaving { .. } | Self::NoLongerCheaper => Reason::NoSaving,
            Self::NoGroup => Reason::NoGroupFits,
            Self::NotReady => Reason::Unready,
            Self::Cordoned => Reason::Cordoned,
            Self::ProviderPicks => Reason::ProtectedPeer,
            Self::Annotated => Reason::DoNotDisrupt,
            Self::TooYoung { .. } => Reason::NodeTooYoung,
            Self::Retry { .. } => Reason::Backoff,
            Self::NoRoom { obstacle, .. } | Self::Blocked { obstacle, .. } => obstacle.reason,
            Self::Budget { .. } => Reason::ReplaceBudget,
            Self::PendingPodsFirst => Reason::PendingPods,
            Self::GroupBusy { .. } => Reason::Settling,
        }
    }

    pub(super) fn describe(&self, time: TimeStyle) -> String {
        match self {
            Self::Begin(moves) => {
                moves.iter().map(|it| it.describe("replacing")).collect::<Vec<_>>().join("; ")
            }
            Self::Finished(summary) => summary.describe("replaced"),
            Self::Failed { nodes, failure } => {
                format!("the replacement of {} is given up: {}", listed(nodes), failure.describe(time))
            }
            Self::Blocked { nodes, reason, obstacle } => {
                format!("{} cannot be replaced ({reason}): {}", listed(nodes), obstacle.describe(time))
            }

            Self::AwaitsNewNodes { group, nodes } => {
                format!("the move waits for {} of {group} to be ready", counted(*nodes, "new node"))
            }
            Self::AwaitsTurn => "the node is drained after the nodes that are replaced before it".into(),
            Self::NewNode { old_nodes } => {
                format!("the node is new, and is to take the pods of {}", listed(old_nodes))
            }
            Self::Closed { pod_wait } => format!(
                "the node is older than --max-node-age, and takes no new pods while {}",
                pod_wait.describe(time)
            ),
            Self::StaysClosed => "the node is older than --max-node-age, and takes no new pods until it is replaced".into(),

            Self::NotDelivered { group, failure } => {
                let failure = failure.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
                format!("the new nodes of {group} did not come{failure}")
            }
            Self::NoLongerWanted(ReplaceReason::Requested) => LeverCause::RemovalWithdrawn.describe(time),
            Self::NoLongerWanted(reason) => format!("--replace-nodes no longer has {reason}"),
            Self::NoLongerCheaper => "by today's prices the move saves nothing".into(),
            Self::HeldTooLong { waited, wait } => {
                format!("no drain could start for {waited}: {}", wait.describe(time))
            }
            Self::DrainsCalledOff { drains } => format!("{} did not finish it", counted(*drains, "drain")),

            Self::Off => "--replace-nodes is off for the node's group".into(),
            Self::NoReasonApplies => "no reason in --replace-nodes applies to the node".into(),
            Self::NoPrice => "the node's group has no price, so no node is known to be cheaper".into(),
            Self::NoSaving { min_saving } => format!(
                "no move was found that saves --replace-min-saving={}%, of the old nodes' cost and for each pod that moves",
                (min_saving * 1000.0).round() / 10.0
            ),
            Self::NoGroup => "no group that could replace the node takes all its pods".into(),
            Self::NotReady => "the node is not ready, and only ready nodes are replaced".into(),
            Self::Cordoned => "someone has cordoned the node, so it is not replaced".into(),
            Self::ProviderPicks => "the group has no machine to name, so the provider could delete another node than the old one".into(),
            Self::Annotated => format!("the node is annotated {DO_NOT_DISRUPT}=true"),
            Self::TooYoung { until } => {
                format!("the node is younger than --replace-min-node-age {}", time.until(*until))
            }
            Self::Retry { until, failure } => {
                format!("the last try failed, and the next waits {}: {failure}", time.until(*until))
            }
            Self::NoRoom { group, nodes, obstacle } => format!(
                "{group} cannot add the {} that must come first: {}",
                counted(*nodes, "node"),
                obstacle.describe(time)
            ),

            Self::Worthwhile { since, until } => format!(
                "the move has been worthwhile {}, and can begin {}",
                time.since(*since),
                time.at(*until)
            ),
            Self::Budget { nodes: 0 } => "--replace-budget allows no move".into(),
            Self::Budget { nodes } => {
                format!("the move waits for others: at most {} replaced at once", match nodes {
                    1 => "1 node is".into(),
                    _ => format!("{nodes} nodes are"),
                })
            }
            Self::PendingPodsFirst => "pending pods wait for nodes, and come first".into(),
            Self::GroupBusy { group } => format!("the move waits until {group} has finished another change"),
        }
    }
}

impl MoveSummary {
    /// Like `replacing a-1 with 2 nodes of b (cheaper), which saves 0.10 an hour`.
    pub fn describe(&self, verb: &str) -> String {
        let with = match &self.new_nodes {
            Some((group, nodes)) => format!("{} of {group}", counted(*nodes, "node")),
            None => "room on other nodes".into(),
        };
        let saving = match self.hourly_saving {
            Some(saving) if saving > Price::default() => format!(", which saves {saving} an hour"),
            Some(saving) if saving < Price::default() => {
                format!(", which costs {} more an hour", saving.times(-1))
            }
            _ => String::new(),
        };
        format!("{verb} {} with {with} ({}){saving}", listed(&self.nodes), self.reason)
    }
}
