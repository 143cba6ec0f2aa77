//! What `explain` prints.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::style::{CAUTION, FAINT, GOOD, HEADING, PLAIN, paint, section, table};
use super::{FORMAT_VERSION, diagnosis, text};
use crate::diagnose::explain::{Detail, Explanation, GroupDetail, NodeDetail, PodDetail, Remark};
use crate::model::{Cause, Reason, Span, Target, TimeStyle, Timestamp, listed};

/// The result of `autoscale explain`. It has one of `pod`, `node` and `group`.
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
        let (title, detail) = match detail {
            Detail::Pod(detail) if detail.node.is_some() => {
                ("Why this pod blocks its node's scale-down", pod(detail, target, now))
            }
            Detail::Pod(detail) => ("What blocks this pod", pod(detail, target, now)),
            Detail::Node(detail) if detail.is_going => {
                ("What slows this node's drain", node(detail, target, now))
            }
            Detail::Node(detail) => {
                ("What blocks this node's scale-down", node(detail, target, now))
            }
            Detail::Group(detail) => ("What blocks this group's scaling", group(detail, now)),
        };
        let headline = format!(
            "{}: {} {}\n",
            paint(HEADING, &target.to_string()),
            paint(PLAIN, &verdict.message_at(now)),
            paint(FAINT, &format!("({}, {})", verdict.reason, self.time)),
        );
        headline + &section(title, &remarks(blockers, target, now)) + &detail
    }
}

fn remarks(remarks: &[Remark], asked_about: &Target, now: Timestamp) -> String {
    let remark = |Remark { target, why, advice }: &Remark| {
        let is_named = target == asked_about
            || matches!((target, why.cause()), (Target::Pod(_), Cause::Eviction { .. }));
        let subject = if is_named { String::new() } else { format!("{target}: ") };
        let style = if why.reason == Reason::Fits { GOOD } else { CAUTION };
        format!(
            "  {}\n{}",
            paint(style, &format!("{subject}{}", why.message_at(now))),
            diagnosis::advice(advice, "    ")
        )
    };
    remarks.iter().map(remark).collect()
}

fn pod(detail: &PodDetail, target: &Target, now: Timestamp) -> String {
    section("Each group's answer", &remarks(&detail.groups, target, now))
        + &section("Pod", &facts([("requests", pairs(&detail.requests, " "))]))
}

fn node(detail: &NodeDetail, target: &Target, now: Timestamp) -> String {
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
