//! The status ConfigMap, in Cluster Autoscaler's layout.

use serde_json::{Value, json};

use crate::model::Timestamp;
use crate::plan::{GroupFinding, NodeFinding, NodeReadiness};
use crate::report::style::inert;
use crate::report::{ActionKind, Outcome, Report};

/// Formats a time as Go does.
pub fn go_time(time: Timestamp) -> String {
    time.to_jiff().strftime("%Y-%m-%d %H:%M:%S +0000 UTC").to_string()
}

pub fn render(report: &Report, previous: Option<&str>) -> String {
    let previous: Value =
        previous.and_then(|text| serde_saphyr::from_str(text).ok()).unwrap_or_default();
    let has_scaled_up = |group: &GroupFinding| {
        let mut own =
            report.actions.iter().filter(|action| action.group.as_ref() == Some(&group.name));
        own.any(|action| action.kind == ActionKind::ScaleUp && action.result == Some(Outcome::Done))
    };
    let is_scaling_up = |group: &GroupFinding| group.scale_up.is_some() || has_scaled_up(group);

    let groups = report.groups.iter().map(|group| {
        let nodes: Vec<&NodeFinding> = report.nodes.iter().filter(|node| node.group.as_ref() == Some(&group.name)).collect();
        let is_unhealthy = !group.is_healthy();
        let mut health = health(is_unhealthy, &nodes, std::slice::from_ref(group));
        let target = if has_scaled_up(group) { group.planned_size } else { group.size };
        for (key, number) in [("cloudProviderTarget", target), ("minSize", group.min), ("maxSize", group.max)] {
            health[key] = json!(number.unwrap_or(0));
        }
        let scale_up = match &group.backoff {
            _ if is_scaling_up(group) => json!({ "status": "InProgress" }),
            _ if is_unhealthy => json!({ "status": "Unhealthy" }),
            Some(backoff) => json!({ "status": "Backoff", "backoffInfo": { "errorCode": inert(&backoff.code), "errorMessage": inert(&backoff.message) } }),
            None => json!({ "status": "NoActivity" }),
        };
        let before = previous["nodeGroups"].as_array().into_iter().flatten().find(|then| then["name"] == *group.name);
        let mut block = dated(health, scale_up, scale_down(&nodes), before.unwrap_or(&Value::Null), report.time);
        block["name"] = json!(group.name);
        block
    });

    let nodes: Vec<&NodeFinding> = report.nodes.iter().collect();
    let is_unhealthy = !report.is_healthy();
    let scale_up = json!({ "status": if report.groups.iter().any(is_scaling_up) { "InProgress" } else { "NoActivity" } });
    let mut status = json!({
        "time": go_time(report.time),
        "autoscalerStatus": "Running",
        "clusterWide": dated(health(is_unhealthy, &nodes, &report.groups), scale_up, scale_down(&nodes), &previous["clusterWide"], report.time),
        "nodeGroups": groups.collect::<Vec<_>>(),
    });
    if let Some(problem) = report.errors.first() {
        status["message"] = json!(inert(&format!("{}: {}", problem.target, problem.why.message())));
    }
    serde_saphyr::to_string(&status).unwrap_or_else(|_| status.to_string())
}

fn health(is_unhealthy: bool, nodes: &[&NodeFinding], groups: &[GroupFinding]) -> Value {
    let count = |standing| nodes.iter().filter(|node| node.standing == standing).count();
    let mut registered = json!({
        "total": nodes.len(),
        "ready": count(NodeReadiness::Ready),
        "notStarted": count(NodeReadiness::Starting),
        "suspended": count(NodeReadiness::Suspended),
        "unready": { "total": count(NodeReadiness::Unready), "resourceUnready": 0 },
    });
    if let leaving @ 1.. = count(NodeReadiness::Leaving) {
        registered["beingDeleted"] = json!(leaving);
    }
    json!({
        "status": if is_unhealthy { "Unhealthy" } else { "Healthy" },
        "nodeCounts": {
            "registered": registered,
            "unregistered": groups.iter().map(|group| group.nodes.awaited).sum::<u32>(),
            "longUnregistered": groups.iter().map(|group| group.nodes.overdue).sum::<u32>(),
        },
    })
}

fn scale_down(nodes: &[&NodeFinding]) -> Value {
    match nodes.iter().filter(|node| node.unneeded_since.is_some()).count() {
        0 => json!({ "status": "NoCandidates" }),
        candidates => json!({ "status": "CandidatesPresent", "candidates": candidates }),
    }
}

/// Dates the conditions. Each keeps its transition time for as long as its status stays the same.
fn dated(
    health: Value,
    scale_up: Value,
    scale_down: Value,
    before: &Value,
    now: Timestamp,
) -> Value {
    let conditions = [("health", health), ("scaleUp", scale_up), ("scaleDown", scale_down)].map(
        |(key, mut condition)| {
            condition["lastTransitionTime"] = match before[key]["lastTransitionTime"].as_str() {
                Some(since) if before[key]["status"] == condition["status"] => json!(since),
                _ => json!(now),
            };
            condition["lastProbeTime"] = json!(now);
            (key.to_owned(), condition)
        },
    );
    Value::Object(conditions.into_iter().collect())
}
