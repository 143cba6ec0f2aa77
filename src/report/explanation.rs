//! What `explain` prints.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::style::{CAUTION, FAINT, GOOD, HEADING, PLAIN, paint, section, table};
use super::{FORMAT_VERSION, diagnosis, levers, text};
use crate::diagnose::explain::{
    About, Advice, Detail, Explanation, GroupDetail, NodeDetail, PodAnswer, PodDetail, Remark,
    SharedAnswer, WorkloadDetail,
};
use crate::model::{Cause, Reason, Span, Target, TimeStyle, Timestamp, counted, listed};

/// The result of `autoscale explain`. It has one of `pod`, `node`, `group` and `workload`.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub format_version: u32,
    pub time: Timestamp,
    #[serde(flatten)]
    pub explanation: Explanation,
}

impl Answer {
    pub fn new(time: Timestamp, explanation: Explanation) -> Self {
        Self { format_version: FORMAT_VERSION, time, explanation }
    }

    pub fn render(&self) -> String {
        let now = self.time;
        let Explanation { target, verdict, blockers, detail } = &self.explanation;
        let headline = format!(
            "{}: {} {}\n",
            paint(HEADING, &target.to_string()),
            paint(PLAIN, &verdict.message_at(now)),
            paint(FAINT, &format!("({}, {})", verdict.reason, self.time)),
        );
        let blocked_by = |title| section(title, &remarks(blockers, target, now));
        let body = match detail {
            Detail::Pod(detail) => pod(blockers, detail, target, now),
            Detail::Node(detail) if detail.is_going => {
                blocked_by("What slows this node's drain") + &node(detail, target, now)
            }
            Detail::Node(detail) => {
                blocked_by("What blocks this node's scale-down") + &node(detail, target, now)
            }
            Detail::Group(detail) => {
                blocked_by("What blocks this group's scaling") + &group(detail, now)
            }
            Detail::Workload(detail) => workload(detail, now),
        };
        let levers = match detail {
            Detail::Group(detail) => &detail.finding.levers[..],
            Detail::Node(detail) => {
                detail.removal_request.as_deref().map_or(&[][..], std::slice::from_ref)
            }
            Detail::Pod(_) | Detail::Workload(_) => &[],
        };
        headline + &section("Levers", &levers::lines(levers, now)) + &body
    }
}

/// Groups with the same answer share its lines.
fn remarks(remarks: &[Remark], asked_about: &About, now: Timestamp) -> String {
    let is_alike = |a: &Remark, b: &Remark| {
        matches!((&a.target, &b.target), (Target::Group(_), Target::Group(_)))
            && a.why == b.why
            && a.advice.remedy == b.advice.remedy
    };
    let mut merged: Vec<Vec<&Remark>> = Vec::new();
    for remark in remarks {
        match merged.iter_mut().find(|alike| is_alike(alike[0], remark)) {
            Some(alike) => alike.push(remark),
            None => merged.push(vec![remark]),
        }
    }
    merged.iter().map(|alike| merged_remark(alike, asked_about, now)).collect()
}

fn merged_remark(alike: &[&Remark], asked_about: &About, now: Timestamp) -> String {
    let Remark { target, why, advice } = alike[0];
    let is_named = matches!(asked_about, About::Target(asked) if asked == target)
        || matches!((target, why.cause()), (Target::Pod(_), Cause::Eviction { .. }));
    let targets = listed(alike.iter().map(|remark| remark.target.to_string()));
    let subject = if is_named { String::new() } else { format!("{targets}: ") };
    let style = if why.reason == Reason::Fits { GOOD } else { CAUTION };
    let mut text = format!(
        "  {}\n{}",
        paint(style, &format!("{subject}{}", why.message_at(now))),
        diagnosis::advice(advice, "    ")
    );
    // A command names its group, so each group keeps its own.
    for other in alike.iter().filter(|other| other.advice.command != advice.command) {
        text += &diagnosis::advice(&Advice { remedy: None, ..other.advice.clone() }, "    ");
    }
    text
}

fn pod(blockers: &[Remark], detail: &PodDetail, target: &About, now: Timestamp) -> String {
    let title = match detail.node {
        Some(_) => "Why this pod blocks its node's scale-down",
        None => "What blocks this pod",
    };
    section(title, &remarks(blockers, target, now))
        + &section("Each group's answer", &remarks(&detail.groups, target, now))
        + &section("Pod", &facts([("requests", pairs(&detail.requests, " "))]))
}

fn workload(detail: &WorkloadDetail, now: Timestamp) -> String {
    let mut text = String::new();
    for SharedAnswer { pods, answer } in &detail.answers {
        let PodAnswer { verdict, blockers, pod: first } = answer;
        let target = About::Target(Target::Pod(pods[0].clone()));
        let others = match pods.len() - 1 {
            0 => String::new(),
            others => format!(" and {}", counted(others, "other pod")),
        };
        let heading = paint(HEADING, &format!("{target}{others}"));
        text += &format!("\n{heading}: {}\n", paint(PLAIN, &verdict.message_at(now)));
        text += &pod(blockers, first, &target, now);
    }
    if detail.omitted_pods > 0 {
        text += &format!("\nNot shown: {}\n", counted(detail.omitted_pods, "other pod"));
    }
    text
}

fn node(detail: &NodeDetail, target: &About, now: Timestamp) -> String {
    let standing =
        format!("{:?}{}", detail.standing, if detail.cordoned { ", cordoned" } else { "" })
            .to_lowercase();
    let rows = [
        ("group", detail.group.clone().unwrap_or_default()),
        ("state", standing),
        ("age", Span::minutes(detail.age_seconds / 60).to_string()),
        ("price", detail.hourly_price.map(|price| format!("{price} an hour")).unwrap_or_default()),
        ("requested", pairs(&detail.requested, " ")),
        ("allocatable", pairs(&detail.allocatable, " ")),
        ("a drain evicts", listed(&detail.pods_to_evict)),
    ];
    let its_move = detail.its_move.as_deref().map(std::slice::from_ref).unwrap_or_default();
    let not_replaced = detail.not_replaced.as_deref().map(std::slice::from_ref).unwrap_or_default();
    section("Move", &text::moves(its_move, 1, now))
        + &section("Why it is not replaced", &remarks(not_replaced, target, now))
        + &section("Node", &facts(rows))
}

fn group(detail: &GroupDetail, now: Timestamp) -> String {
    let itself = std::slice::from_ref(&detail.finding);
    let members = detail
        .members
        .iter()
        .map(|node| (PLAIN, vec![node.name.clone(), node.why.message_at(now)]));
    let machines = detail.machines_without_node.iter().map(|machine| {
        let created = machine
            .created
            .map(|time| format!("created {}", TimeStyle::RelativeTo(now).at(time)))
            .unwrap_or_default();
        (CAUTION, vec![machine.name.clone(), created, machine.state.clone()])
    });
    let new_node = detail.new_node.as_ref().map(|node| {
        let (allocatable, labels) = (pairs(&node.allocatable, " "), pairs(&node.labels, "="));
        facts([
            ("allocatable", allocatable),
            ("labels", labels),
            ("taints", node.taints.join(", ")),
        ])
    });
    let settings = detail
        .settings
        .iter()
        .map(|it| (PLAIN, vec![it.name.into(), it.value.clone(), it.source.clone()]));
    let header = (FAINT, ["SETTING", "VALUE", "FROM"].map(str::to_owned).to_vec());
    [
        section("Size", &text::groups(itself, now)),
        section("Headroom and schedules", &text::headroom_and_schedules(itself, now)),
        section("Nodes", &text::abridged(text::MOST_ROWS, members)),
        section("Machines without a Node", &text::abridged(text::MOST_ROWS, machines)),
        section("A new node", &new_node.unwrap_or_default()),
        section("Settings", &table([header].into_iter().chain(settings))),
    ]
    .concat()
}

/// Rows with nothing to say are left out.
fn facts<const N: usize>(rows: [(&str, String); N]) -> String {
    table(
        rows.into_iter()
            .filter(|(_, fact)| !fact.is_empty())
            .map(|(name, fact)| (PLAIN, vec![name.into(), fact])),
    )
}

fn pairs(values: &BTreeMap<String, String>, between: &str) -> String {
    values
        .iter()
        .map(|(key, value)| format!("{key}{between}{value}"))
        .collect::<Vec<_>>()
        .join(", ")
}
