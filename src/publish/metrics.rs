//! A pass in Prometheus' text format, under Cluster Autoscaler's names where it has them.

use std::collections::BTreeMap;

use crate::model::{Direction, LeverKind, Price, Reason, Resources, Tally, Timestamp};
use crate::plan::{GroupFinding, MoveStage, NodeReadiness, PodFinding};
use crate::report::style::inert;
use crate::report::{PassStatus, Report};
use crate::settings::Settings;

const LAST_SUCCESS: &str = "autoscale_last_success_timestamp_seconds";
const GIB: f64 = (1u64 << 30) as f64;

/// What the metrics need beyond the report.
pub struct Totals {
    /// Of all nodes together.
    pub capacity: Resources,
    pub tally: Tally,
}

/// Reads when the last good pass was from an earlier page of metrics.
pub fn last_success(page: &str) -> Option<Timestamp> {
    page.lines()
        .find_map(|line| line.strip_prefix(LAST_SUCCESS)?.trim().parse().ok())
        .map(Timestamp::from_unix)
}

/// Writes the page of metrics. A pass that never read the cluster has no `totals`, and says nothing
/// about it.
pub fn render(
    report: &Report,
    totals: Option<&Totals>,
    earlier: Option<Timestamp>,
    settings: &Settings,
) -> String {
    let mut page = Page::default();
    let has_run = report.status == PassStatus::Ran;
    page.gauge(
        "autoscale_last_pass_timestamp_seconds",
        "When the last pass last read the cluster.",
    )
    .value(report.time.unix() as f64);
    page.gauge("autoscale_last_pass_succeeded", "Whether the last pass ran.").value(has_run);
    let last_success = if has_run { Some(report.time) } else { earlier };
    if let Some(time) = last_success {
        page.gauge(LAST_SUCCESS, "When a pass last ran.").value(time.unix() as f64);
    }
    page.gauge("autoscale_errors", "Entries of errors in the last pass's report.")
        .value(report.errors.len() as f64);
    if let Some(totals) = totals {
        page.add_cluster(report, &totals.capacity, settings);
        page.add_groups(report);
        page.add_levers(report);
        page.add_moves(report);
        page.gauge(
            "autoscale_capacity_demands",
            "ProvisioningRequests, gangs and CapacityBuffers.",
        )
        .by_kind_and_stage(
            report.capacity.iter().map(|it| (it.kind.to_string(), it.stage.to_string())),
        );
        page.add_counters(&totals.tally);
    }
    page.text
}

#[derive(Default)]
pub(super) struct Page {
    pub text: String,
    /// The metric that samples are being added to.
    name: String,
}

impl Page {
    pub fn begin(&mut self, kind: &str, name: &str, help: &str) -> &mut Self {
        let prefix = if name.starts_with("autoscale_") { "" } else { "cluster_autoscaler_" };
        self.name = format!("{prefix}{name}");
        self.text += &format!("# HELP {0} {help}\n# TYPE {0} {kind}\n", self.name);
        self
    }

    pub fn gauge(&mut self, name: &str, help: &str) -> &mut Self {
        self.begin("gauge", name, help)
    }

    pub fn value(&mut self, value: impl Into<f64>) {
        self.text += &format!("{} {}\n", self.name, value.into());
    }

    fn labelled(&mut self, labels: &[(&str, &str)], value: impl Into<f64>) {
        let quoted = |text: &str| inert(text).replace('\\', r"\\").replace('"', "\\\"");
        let labels: Vec<String> =
            labels.iter().map(|(name, text)| format!("{name}=\"{}\"", quoted(text))).collect();
        self.text += &format!("{}{{{}}} {}\n", self.name, labels.join(","), value.into());
    }

    pub fn by<K: AsRef<str>, V: Into<f64>>(
        &mut self,
        label: &str,
        values: impl IntoIterator<Item = (K, V)>,
    ) {
        for (key, value) in values {
            self.labelled(&[(label, key.as_ref())], value);
        }
    }

    fn by_kind_and_stage(&mut self, items: impl Iterator<Item = (String, String)>) {
        let mut counts: BTreeMap<(String, String), u32> = BTreeMap::new();
        for item in items {
            *counts.entry(item).or_default() += 1;
        }
        for ((kind, stage), count) in counts {
            self.labelled(&[("kind", &kind), ("stage", &stage)], count);
        }
    }

    fn add_cluster(&mut self, report: &Report, capacity: &Resources, settings: &Settings) {
        self.gauge("cluster_safe_to_autoscale", "Whether few enough nodes are unready.")
            .value(report.is_healthy());
        self.gauge("last_activity", "When the last pass last read the cluster.")
            .by("activity", [("main", report.time.unix() as f64)]);

        let standing =
            |wanted| report.nodes.iter().filter(|node| node.standing == wanted).count() as u32;
        let states = [
            ("ready", standing(NodeReadiness::Ready)),
            ("unready", standing(NodeReadiness::Unready)),
            ("notStarted", standing(NodeReadiness::Starting)),
            ("suspended", standing(NodeReadiness::Suspended)),
            ("unregistered", report.groups.iter().map(|group| group.nodes.awaited).sum()),
            ("longUnregistered", report.groups.iter().map(|group| group.nodes.overdue).sum()),
        ];
        self.gauge("nodes_count", "Nodes by state.").by("state", states);
        self.gauge("node_groups_count", "Node groups.")
            .by("node_group_type", [("autoscaled", report.groups.len() as f64)]);
        let pods = |findings: &mut dyn Iterator<Item = &PodFinding>| {
            findings.map(|finding| finding.pods.len()).sum::<usize>() as f64
        };
        self.gauge("unschedulable_pods_count", "Pending pods.")
            .by("type", [("unschedulable", pods(&mut report.pending_pods.iter()))]);
        self.gauge(
            "autoscale_unserved_pods",
            "Pending pods that no group can take, or that are not simulated.",
        )
        .value(pods(&mut report.pending_pods.iter().filter(|finding| finding.is_unserved())));

        self.gauge("max_nodes_count", "--max-nodes-total; 0 is no limit.")
            .value(settings.max_nodes_total);
        self.gauge("cluster_cpu_current_cores", "Cores of all nodes.")
            .value(capacity.milli_cpu as f64 / 1000.0);
        self.gauge("cluster_memory_current_bytes", "Memory of all nodes.")
            .value(capacity.memory as f64);
        let (cores, memory) = (settings.cores_total, settings.memory_total);
        self.gauge("cpu_limits_cores", "--cores-total.")
            .by("direction", [("minimum", cores.min as f64), ("maximum", cores.max as f64)]);
        self.gauge("memory_limits_bytes", "--memory-total.").by(
            "direction",
            [("minimum", memory.min as f64 * GIB), ("maximum", memory.max as f64 * GIB)],
        );

        let (unneeded, kept): (Vec<_>, Vec<_>) =
            report.nodes.iter().partition(|node| node.unneeded_since.is_some());
        self.gauge("unneeded_nodes_count", "Nodes whose timer is running.")
            .value(unneeded.len() as f64);
        self.gauge("scale_down_in_cooldown", "Whether a cooldown keeps a node that is due.")
            .value(unneeded.iter().any(|node| node.why.reason == Reason::Cooldown));
        let mut reasons: BTreeMap<String, u32> = BTreeMap::new();
        for node in kept.iter().filter(|node| node.standing != NodeReadiness::Leaving) {
            *reasons.entry(node.why.reason.to_string()).or_default() += 1;
        }
        self.gauge("unremovable_nodes_count", "Nodes that stay, by reason code.")
            .by("reason", reasons);
        if let Some(cost) = &report.cost {
            self.gauge("autoscale_hourly_cost", "What the groups with a price cost.")
                .value(cost.after.as_f64());
        }
    }

    fn add_groups(&mut self, report: &Report) {
        let mut each = |name, help, value: fn(&GroupFinding) -> Option<u32>| {
            let values =
                report.groups.iter().filter_map(|group| Some((&group.name, value(group)?)));
            self.gauge(name, help).by("node_group", values);
        };
        each("node_group_min_count", "The group's minimum.", |group| group.min);
        each("node_group_max_count", "The group's maximum.", |group| group.max);
        each("node_group_target_count", "The group's size when the pass began.", |group| {
            group.size
        });
        each(
            "node_group_healthiness",
            "Whether the group was read and has few unready nodes.",
            |group| Some(group.is_healthy().into()),
        );
        each(
            "autoscale_group_failing",
            "Whether the group has an error or is backed off.",
            |group| Some((group.error.is_some() || group.backoff.is_some()).into()),
        );
        self.gauge(
            "node_group_backoff_status",
            "Whether the group is backed off, with the error code.",
        );
        for group in &report.groups {
            let code = group.backoff.as_ref().map(|backoff| backoff.code.as_str());
            self.labelled(
                &[("node_group", &group.name), ("reason", code.unwrap_or_default())],
                code.is_some(),
            );
        }
    }

    fn add_levers(&mut self, report: &Report) {
        let mut in_force: BTreeMap<(&str, &str), u32> = BTreeMap::new();
        for group in &report.groups {
            for lever in group.levers.iter().filter(|lever| lever.is_in_force(report.time)) {
                let kinds: &[&str] = match lever.kind {
                    LeverKind::Pause { direction: Direction::Up, .. } => &["pause-up"],
                    LeverKind::Pause { direction: Direction::Down, .. } => &["pause-down"],
                    LeverKind::Pause { direction: Direction::Both, .. } => {
                        &["pause-up", "pause-down"]
                    }
                    LeverKind::Minimum { .. } => &["minimum"],
                    LeverKind::Removal { .. } => &["removal"],
                };
                for kind in kinds {
                    *in_force.entry((&group.name, kind)).or_default() += 1;
                }
            }
        }
        self.gauge("autoscale_levers", "Pauses, minimums and removals that people have set.");
        for ((group, kind), count) in in_force {
            self.labelled(&[("node_group", group), ("kind", kind)], count);
        }
        let foreign = report.errors.iter().filter(|it| it.why.reason == Reason::OtherInstallation);
        self.gauge("autoscale_foreign_groups", "Groups that belong to another installation.")
            .value(foreign.count() as f64);
    }

    fn add_moves(&mut self, report: &Report) {
        let current = || report.moves.iter().filter(|it| !it.stage.is_over());
        self.gauge("autoscale_moves", "Moves that are open, waiting or blocked.")
            .by_kind_and_stage(current().map(|it| (it.kind.to_string(), it.stage.to_string())));
        let possible = current().filter(|it| it.stage != MoveStage::Blocked);
        self.gauge("autoscale_moves_hourly_saving", "What the open and waiting moves will save.")
            .value(possible.filter_map(|it| it.hourly_saving).sum::<Price>().as_f64());
    }

    fn add_counters(&mut self, tally: &Tally) {
        let mut counter = |name, help, label, values: &[(&str, u64)]| {
            self.begin("counter", name, help);
            match values {
                [("", only)] => self.value(*only as f64),
                _ => self.by(label, values.iter().map(|(key, value)| (key, *value as f64))),
            }
        };
        counter("scaled_up_nodes_total", "Nodes asked for.", "", &[("", tally.added)]);
        counter(
            "old_unregistered_nodes_removed_count",
            "Machines taken back.",
            "",
            &[("", tally.taken_back)],
        );
        counter(
            "evicted_pods_total",
            "Pods evicted.",
            "eviction_result",
            &[("succeeded", tally.evicted)],
        );
        let removed = [
            ("empty", tally.removed_empty),
            ("underutilized", tally.removed_underutilized),
            ("unready", tally.removed_unready),
            ("replaced", tally.removed_replaced),
        ];
        counter("scaled_down_nodes_total", "Nodes removed.", "reason", &removed);
        let moves = [("finished", tally.moves_finished), ("failed", tally.moves_failed)];
        counter("autoscale_moves_total", "Moves that have ended.", "result", &moves);
        let failed = [
            ("apiCallError", tally.scale_ups_refused),
            ("cloudProviderError", tally.scale_ups_failed),
            ("timeout", tally.scale_ups_timed_out),
        ];
        counter("failed_scale_ups_total", "Scale-ups that failed.", "reason", &failed);
    }
}
