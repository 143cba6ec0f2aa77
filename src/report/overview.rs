//! What `status` shows.

use schemars::JsonSchema;
use serde::Serialize;

use super::style::{BAD, CAUTION, FAINT, GOOD, PLAIN, paint, section, table};
use super::{Action, FORMAT_VERSION, Report, diagnosis, levers, text};
use crate::diagnose::unstick::{Finding, Severity};
use crate::model::{
    Installation, Lever, LeverKind, PassSummary, Reason, Snapshot, TimeStyle, Timestamp, counted,
};
use crate::plan::{
    CapacityFinding, CostFinding, GroupFinding, MoveFinding, NodeFinding, NodeReadiness, PodFinding,
};

/// So that it stays one screen.
const MOST_ROWS: usize = 6;

/// The result of `autoscale status`.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub format_version: u32,
    pub time: Timestamp,
    /// The gravest first.
    pub attention: Vec<Finding>,
    pub last_pass: Option<Timestamp>,
    /// Null if no pass is on record, or an earlier release made it.
    pub last_pass_summary: Option<PassSummary>,
    /// The pass that holds the lock now.
    pub running_pass: Option<String>,
    /// Who holds Cluster Autoscaler's Lease, while it is live.
    pub cluster_autoscaler: Option<String>,
    /// Those that hold now, or will.
    pub levers: Vec<Lever>,
    pub groups: Vec<GroupFinding>,
    pub pending_pods: Vec<PodFinding>,
    /// Nodes that are being drained or deleted.
    pub removals: Vec<NodeFinding>,
    /// Nodes whose timer is running.
    pub unneeded_nodes: Vec<NodeFinding>,
    /// Open moves, and those that have been found and wait.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub moves: Vec<MoveFinding>,
    /// ProvisioningRequests, gangs and CapacityBuffers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub capacity: Vec<CapacityFinding>,
    /// What a pass would do now, timers and bookkeeping aside.
    pub next_actions: Vec<Action>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<CostFinding>,
}

impl Overview {
    pub fn new(
        dry_run: Report,
        snapshot: &Snapshot,
        installation: &Installation,
        attention: Vec<Finding>,
    ) -> Self {
        let Report {
            time, groups, pending_pods, nodes, moves, capacity, mut actions, cost, ..
        } = dry_run;
        let draining: Vec<&String> = snapshot
            .nodes
            .iter()
            .filter(|node| node.removal().is_some())
            .map(|node| &node.name)
            .collect();
        let (removals, mut unneeded_nodes): (Vec<_>, Vec<_>) =
            nodes.into_iter().partition(|node| {
                node.standing == NodeReadiness::Leaving || draining.contains(&&node.name)
            });
        unneeded_nodes.retain(|node| node.unneeded_since.is_some());
        // The request is fulfilled once its node has gone.
        let is_open = |lever: &&Lever| match &lever.kind {
            LeverKind::Removal { uid, .. } => snapshot.nodes.iter().any(|node| node.uid == *uid),
            _ => true,
        };
        actions.retain(|action| !action.is_routine());
        Self {
            format_version: FORMAT_VERSION,
            time,
            attention,
            last_pass: snapshot.last_pass.as_ref().map(|last| last.at),
            last_pass_summary: snapshot.last_pass.as_ref().and_then(|last| last.tally.last_pass),
            levers: snapshot.levers.unexpired(time).filter(is_open).cloned().collect(),
            running_pass: installation
                .lock
                .as_ref()
                .filter(|hold| time <= hold.until)
                .map(|hold| hold.holder.clone()),
            cluster_autoscaler: installation.cluster_autoscaler.clone(),
            groups,
            pending_pods,
            removals,
            unneeded_nodes,
            moves,
            capacity,
            next_actions: actions,
            cost,
        }
    }

    /// Counts the critical findings and the warnings.
    pub fn concerns(&self) -> usize {
        self.attention.iter().filter(|finding| finding.severity < Severity::Note).count()
    }

    pub fn render(&self) -> String {
        let now = self.time;
        let headline = match self.concerns() {
            0 => paint(GOOD, "Nothing needs attention"),
            1 => paint(BAD, "1 thing needs attention"),
            count => paint(BAD, &format!("{count} things need attention")),
        };
        // However much else is wrong, every switch is named.
        let (switches, others): (Vec<&Finding>, Vec<&Finding>) =
            self.attention.iter().partition(|it| it.why.reason == Reason::SwitchedOff);
        let switches = switches
            .iter()
            .map(|it| (CAUTION, vec![it.target.to_string(), it.why.message_at(now)]));
        let attention = others
            .iter()
            .take(MOST_ROWS)
            .map(|it| diagnosis::finding(it, None, "unstick would", now));
        let attention =
            attention.collect::<String>() + &text::more(others.len().saturating_sub(MOST_ROWS));
        let pending = self.pending_pods.iter().map(|finding| {
            let first = finding.pods.first().cloned().unwrap_or_default();
            let others = if finding.pods.len() > 1 {
                format!(" and {} more", finding.pods.len() - 1)
            } else {
                String::new()
            };
            let cells = vec![first + &others, finding.why.message_at(now)];
            (if finding.is_served() { PLAIN } else { CAUTION }, cells)
        });
        let nodes = |nodes: &[NodeFinding]| {
            text::abridged(
                MOST_ROWS,
                nodes.iter().map(|node| (PLAIN, vec![node.name.clone(), node.why.message_at(now)])),
            )
        };
        [
            format!(
                "{headline} {}\n{}\n",
                paint(FAINT, &format!("({})", self.time)),
                paint(PLAIN, &self.who_runs())
            ),
            section("Attention", &attention),
            section("Levers", &levers::lines(&self.levers, now)),
            section("Switched off", &table(switches)),
            section(
                "Groups",
                &if self.groups.is_empty() {
                    String::new()
                } else {
                    text::groups(&self.groups, now)
                },
            ),
            section("Headroom and schedules", &text::headroom_and_schedules(&self.groups, now)),
            section("Cost", &text::cost(self.cost.as_ref())),
            section("Pending pods", &text::abridged(MOST_ROWS, pending)),
            section("Requests, gangs and buffers", &text::capacity(&self.capacity, MOST_ROWS, now)),
            section("Moves", &text::moves(&self.moves, MOST_ROWS, now)),
            section("Nodes being removed", &nodes(&self.removals)),
            section("Unneeded nodes", &nodes(&self.unneeded_nodes)),
            section(
                "What a pass would do now",
                &text::abridged(
                    MOST_ROWS,
                    self.next_actions.iter().map(|action| text::action_row(action, now)),
                ),
            ),
        ]
        .concat()
    }

    fn who_runs(&self) -> String {
        let last = match self.last_pass {
            Some(at) if at <= self.time => {
                format!("Last pass {}", TimeStyle::RelativeTo(self.time).at(at))
            }
            Some(at) => format!(
                "The last pass is dated in the future ({})",
                TimeStyle::RelativeTo(self.time).at(at)
            ),
            None => "No pass is on record".into(),
        };
        let running = self.running_pass.iter().map(|holder| format!("; {holder} holds the lock"));
        let upstream = self
            .cluster_autoscaler
            .iter()
            .map(|holder| format!("; Cluster Autoscaler ({holder}) is running"));
        let summary = self.last_pass_summary.map(|it| format!(": {}", describe(it)));
        last + &summary.unwrap_or_default() + &running.chain(upstream).collect::<String>()
    }
}

fn describe(pass: PassSummary) -> String {
    let counts = [
        ("asked for", pass.nodes_added, "node"),
        ("took back", pass.machines_taken_back, "machine"),
        ("started", pass.drains_started, "drain"),
        ("evicted", pass.pods_evicted, "pod"),
        ("removed", pass.nodes_removed, "node"),
        ("had", pass.errors, "error"),
    ];
    let done = counts.into_iter().filter(|(_, count, _)| *count > 0);
    let done: Vec<String> =
        done.map(|(verb, count, noun)| format!("{verb} {}", counted(count, noun))).collect();
    if done.is_empty() { "it scaled nothing".into() } else { format!("it {}", done.join(", ")) }
}
