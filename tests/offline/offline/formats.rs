//! Snapshots and plans that an earlier release saved keep opening. Never edit these fixtures.

use std::path::Path;

use autoscale::offline::File;
use autoscale::offline::recording::Recording;
use autoscale::offline::saved_plan::SavedPlan;
use autoscale::plan::plan;
use autoscale::report::{Action, ActionKind};
use autoscale::settings::Layers;
use serde_json::Value;

use crate::support::commands::{PLAN, SNAPSHOT, each, fixture, json};

/// The paths at which `new` lacks what `old` has.
fn losses(old: &Value, new: &Value, path: &str) -> Vec<String> {
    match old {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, old)| losses(old, &new[key], &format!("{path}.{key}")))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .flat_map(|(i, old)| losses(old, &new[i], &format!("{path}[{i}]")))
            .collect(),
        _ if old == new || path == ".writtenBy" => Vec::new(),
        _ => vec![path.to_owned()],
    }
}

#[test]
fn a_snapshot_of_version_1_loses_no_field_and_gives_its_plan() {
    assert_eq!(
        losses(&fixture(SNAPSHOT), &json(&format!("snapshot --from {SNAPSHOT}"), ""), ""),
        [""; 0]
    );
    let (now, then) = (json(&format!("--from {SNAPSHOT}"), ""), fixture(PLAN));
    for key in ["kind", "target", "before", "after", "reason"] {
        assert_eq!(each(&now["actions"], key), each(&then["actions"], key));
    }
}

#[test]
fn a_plan_of_version_1_is_approved_on_the_cluster_that_it_was_made_for() {
    let mut layers = Layers::default();
    let saved = SavedPlan::read(&File::read(Path::new(PLAN)).unwrap(), &mut layers).unwrap();
    let recording =
        Recording::restore(&File::read(Path::new(SNAPSHOT)).unwrap(), &mut layers).unwrap();
    saved.check_cluster(recording.cluster_uid.as_deref(), "kube-system").unwrap();
    assert!(saved.check_cluster(recording.cluster_uid.as_deref(), "other").is_err());

    let approved = saved
        .approve(plan(&recording.snapshot, &layers.settings().unwrap()), &recording.snapshot)
        .unwrap();
    let kinds: Vec<ActionKind> =
        Action::all_of(&approved).iter().map(|action| action.kind).collect();
    assert_eq!(
        kinds,
        [
            ActionKind::ScaleUp,
            ActionKind::UndoScaleUp,
            ActionKind::DrainNode,
            ActionKind::RemoveNodes
        ]
    );
}

#[test]
fn a_snapshot_with_requests_and_buffers_loses_no_field_and_gives_its_plan() {
    let path = "tests/fixtures/formats/snapshot-v1-capacity.json";
    assert_eq!(losses(&fixture(path), &json(&format!("snapshot --from {path}"), ""), ""), [""; 0]);
    assert_eq!(json(&format!("--from {path}"), "")["actions"][0]["after"], 4);
}
