//! New nodes that lack a label which a volume asks for, while another pod has already landed on one
//! of them.

use autoscale::model::*;

use crate::support::builder::*;

const DRIVERS_ZONE: &str = "topology.disk.example.com/zone";

/// Two nodes joined so many minutes ago, for a pod that was already waiting. The first runs another
/// pod.
fn without_driver(age: i64) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 2, SMALL);
    cluster.label("web", ZONE_LABEL, "west");
    cluster.group("web").template_spec.labels.insert(DRIVERS_ZONE.into(), "west".into());
    for name in ["web-1", "web-2"] {
        cluster.node(name).created = cluster.ago(age);
    }
    cluster.running("web-1", pod("other", "cpu=3"));

    let affinity = serde_json::json!([{ "labels": [{ "key": DRIVERS_ZONE, "operator": "In", "values": ["west"] }], "name": [] }]);
    let volume =
        Volume { node_affinity: serde_json::from_value(affinity).unwrap(), ..Volume::default() };
    let claim = Pvc { binding: Binding::Bound("disk".into()), ..Pvc::default() };
    let storage = &mut cluster.0.workloads.storage;
    storage.volumes.insert("disk".into(), volume);
    storage.claims.entry("default".into()).or_default().insert("data".into(), claim);
    let created = cluster.ago(age + 2);
    let pending = cluster.add_pod(Placement::Unschedulable, pod("db", "cpu=3"));
    pending.claims = vec!["data".into()];
    pending.created = created;
    cluster
}

#[test]
fn the_empty_one_is_waited_for_while_its_driver_may_still_start() {
    let plan = without_driver(1).plan("");
    assert_eq!((plan.growth(), plan.pods()), (String::new(), vec![(1, Reason::NodeOnItsWay)]));
}

#[test]
fn the_busy_one_does_not_hide_that_the_label_never_comes() {
    let plan = without_driver(10).plan("");
    assert_eq!((plan.growth(), plan.problems()), (String::new(), vec![Reason::NewNodeRefused]));
}
