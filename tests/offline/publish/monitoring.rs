//! The Events and counters that come of a pass.

use std::collections::BTreeMap;

use autoscale::model::*;
use autoscale::plan::{NodeStage, Plan};
use autoscale::publish::events::{self, Subject};
use autoscale::publish::tally;
use autoscale::report::{Action, ActionKind, Outcome, Report, Value};

use crate::support::builder::*;

/// As if every action of the plan had gone through.
fn carried_out(cluster: &SnapshotBuilder, settings: &str) -> Report {
    let plan = cluster.plan(settings).0;
    let done = |action: Action| {
        let evicted =
            if action.kind == ActionKind::DrainNode { action.pods.clone() } else { Vec::new() };
        Action { evicted, ..action.with(Outcome::Done) }
    };
    let actions = Action::all_of(&plan).into_iter().map(done).collect();
    Report::of_pass(cluster.0.now, Vec::new(), plan, actions, Vec::new())
}

/// Like `warning ScaleUpFailed status`.
fn announced(report: &Report) -> Vec<String> {
    let events = events::due(report, &BTreeMap::new(), &mut BTreeMap::new(), false);
    let describe = |event: events::Event| {
        let subject = match event.subject {
            Subject::Status => "status".into(),
            Subject::Node(name) => name,
            Subject::Pod(pod) => pod.id(),
        };
        format!("{}{} {subject}", if event.is_warning { "warning " } else { "" }, event.reason)
    };
    events.into_iter().map(describe).collect()
}

/// `web-1` is busy.
fn web(size: u32) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", size, SMALL);
    cluster.running("web-1", pod("busy", "cpu=3"));
    cluster
}

fn add_stray(cluster: &mut SnapshotBuilder, phase: InstancePhase) {
    let (created, group) = (Some(cluster.ago(60)), cluster.group("web"));
    group.instances.push(Instance {
        id: "stray".into(),
        created,
        phase,
        joined: Joined::Never,
        ..Instance::default()
    });
    group.target_size += 1;
}

#[test]
fn each_thing_that_a_pass_does_or_finds_has_upstreams_event() {
    type Case = (u32, fn(&mut SnapshotBuilder), &'static str, &'static [&'static str]);
    let cases: [Case; 7] = [
        (
            2,
            |cluster| _ = cluster.running("web-2", pod("small", "cpu=100m")),
            AT_ONCE,
            &[
                "ScaleDown default/small-2",
                "ScaleDown web-2",
                "ScaleDown status",
                "ScaleDown web-2",
            ],
        ),
        (2, |_| {}, AT_ONCE, &["ScaleDown web-2", "ScaleDownEmpty status", "ScaleDown web-2"]),
        (
            2,
            |cluster| _ = cluster.pass(AT_ONCE),
            "scale-down-enabled: false",
            &["ClusterAutoscalerCleanup web-2"],
        ),
        (
            1,
            |cluster| add_stray(cluster, InstancePhase::Live),
            "",
            &["warning DeleteUnregistered status", "DeleteUnregistered status"],
        ),
        (
            1,
            |cluster| {
                add_stray(
                    cluster,
                    InstancePhase::Failed { code: "NoStock".into(), message: "none".into() },
                )
            },
            "",
            &["warning ScaleUpFailed status", "DeleteUnregistered status"],
        ),
        (
            1,
            |cluster| cluster.pending(1, pod("shop", "cpu=3")),
            "max-nodes-total: 1",
            &["warning MaxNodesTotalReached status"],
        ),
        (
            5,
            |cluster| {
                for node in &mut cluster.0.nodes {
                    node.condition = NodeCondition::Unready;
                }
            },
            "",
            &["warning ClusterUnhealthy status"],
        ),
    ];
    for (size, arrange, settings, expected) in cases {
        let mut cluster = web(size);
        arrange(&mut cluster);
        assert_eq!(announced(&carried_out(&cluster, settings)), expected);
    }
}

#[test]
fn another_limit_is_not_announced_as_the_limit_on_nodes() {
    let mut cluster = web(1);
    cluster.pending(1, pod("shop", "cpu=3"));
    assert_eq!(
        announced(&carried_out(&cluster, "max-nodes-total: 9\ncores-total: '0:4'")),
        [""; 0]
    );
}

#[test]
fn a_failed_action_is_announced_by_its_kind() {
    let sample = carried_out(&web(2), AT_ONCE).actions.pop().unwrap();
    for (kind, reason, expected) in [
        (ActionKind::ScaleUp, Reason::PendingPods, "FailedToScaleUpGroup"),
        (ActionKind::DrainNode, Reason::Empty, "ScaleDownFailed"),
        (ActionKind::RemoveNodes, Reason::Empty, "ScaleDownFailed"),
        (ActionKind::UndoScaleUp, Reason::ScaleUpTimedOut, "FailedToRevertScaleUp"),
        (ActionKind::UndoScaleUp, Reason::InstancesUnregistered, "DeleteUnregisteredFailed"),
        (ActionKind::Remember, Reason::StateUpdated, "AutoscalerProblem"),
        (ActionKind::MarkUnneeded, Reason::Empty, "AutoscalerProblem"),
    ] {
        let action = Action { kind, why: Why::new(reason, ""), ..sample.clone() }
            .with(Outcome::Failed("no".into()));
        let failures = action.problem().into_iter().collect();
        let plan = Plan { groups: web(1).plan("").0.groups, ..Plan::default() };
        let report =
            Report::of_pass(Timestamp::default(), Vec::new(), plan, vec![action], failures);
        assert_eq!(announced(&report), [format!("warning {expected} status")]);
    }
}

#[test]
fn nodes_that_go_together_are_each_counted_under_their_own_cause() {
    let mut cluster = web(4);
    cluster.running("web-2", pod("small", "cpu=100m"));
    cluster.node("web-4").condition = NodeCondition::Unready;
    let settings = format!("{AT_ONCE}scale-down-unready-time: 0s");
    for stage in [NodeStage::InService, NodeStage::Draining] {
        let report = carried_out(&cluster, &settings);
        assert!(report.actions.iter().any(|action| action.before == Value::Stage(stage)));
        let tally = tally::count_round(Tally::default(), &report, None);
        assert_eq!(
            [tally.removed_underutilized, tally.removed_empty, tally.removed_unready],
            [1, 1, 1]
        );
        cluster.pass(&settings);
    }
}

#[test]
fn the_status_counts_no_node_as_unready_for_a_resource() {
    let mut cluster = web(2);
    cluster.node("web-2").condition = NodeCondition::Unready;
    let status = autoscale::publish::status::render(&carried_out(&cluster, ""), None);
    let status: serde_json::Value = serde_saphyr::from_str(&status).unwrap();
    let unready = &status["clusterWide"]["health"]["nodeCounts"]["registered"]["unready"];
    assert_eq!(*unready, serde_json::json!({ "total": 1, "resourceUnready": 0 }));
}

#[test]
fn bad_priorities_are_announced_on_the_status() {
    let mut cluster = web(1);
    cluster.0.workloads.priorities = Some("[".into());
    cluster.pending(1, pod("shop", "cpu=3"));
    assert_eq!(
        announced(&carried_out(&cluster, "expander: priority"))[0],
        "warning AutoscalerProblem status"
    );
}

#[test]
fn a_large_removal_has_few_events_and_keeps_its_summary() {
    let report = carried_out(&web(101), &format!("{AT_ONCE}max-scale-down-parallelism: 100"));
    assert_eq!(report.actions.last().unwrap().nodes.len(), 100);
    let events = announced(&report);
    assert_eq!((events.len(), events.last().unwrap().as_str()), (26, "ScaleDownEmpty status"));
}

#[test]
fn warnings_beyond_the_limit_of_one_pass_are_announced_by_the_next() {
    let mut report = carried_out(&web(1), "");
    report.errors = (0..40)
        .map(|i| Problem::group(&format!("g{i}"), Reason::GroupUnreadable, "down"))
        .collect();
    let mut known = BTreeMap::new();
    assert_eq!(
        [(); 3].map(|()| events::due(&report, &BTreeMap::new(), &mut known, false).len()),
        [25, 15, 0]
    );
}

#[test]
fn direction_marks_and_invisible_characters_are_spelt_out_everywhere() {
    let hidden =
        ['\u{61c}', '\u{200e}', '\u{200f}', '\u{200b}', '\u{2060}', '\u{feff}', '\u{e0041}'];
    let message = format!("می\u{200c}شود {}", String::from_iter(hidden));
    let mut report = carried_out(&web(1), "");
    report.errors.push(Problem::cluster(Reason::ActionFailed, message));
    let event =
        events::due(&report, &BTreeMap::new(), &mut BTreeMap::new(), false).remove(0).message;
    for text in [
        autoscale::report::text::render(&report),
        autoscale::publish::status::render(&report, None),
        event,
    ] {
        assert!(text.contains("u{200f}") && !text.contains(hidden), "{text:?}");
        assert!(text.contains("می\u{200c}شود"), "{text:?}");
    }
}
