//! The planner's work grows with the cluster, not with its square. Steps are counted, not timed.

use std::sync::Arc;

use autoscale::model::*;
use autoscale::plan::{Overrides, Plan, Subject, Trace, plan, plan_with};
use autoscale::scheduling::SelectorIndex;

use crate::support::builder::*;
use crate::support::shapes::{self, SHAPES};

#[test]
fn three_times_the_cluster_takes_far_less_than_nine_times_the_steps() {
    for (name, fill, yaml) in SHAPES {
        let [small, large] = [1, 3].map(|scale| {
            let (snapshot, mut trace) = (shapes::build(fill, scale), Trace::default());
            let plan = plan_with(&snapshot, &settings(yaml), &Overrides::default(), &mut trace);
            assert_eq!(plan.problems, [], "{name}");
            trace.steps
        });
        assert!(small < large && large < 5 * small, "{name}: {small} steps, and then {large}");
    }
}

#[test]
fn a_pod_is_tried_only_against_the_selectors_of_its_namespace_and_labels() {
    let one_of = |values: &[&str]| Requirement {
        key: "app".into(),
        operator: Operator::In,
        values: values.iter().map(|value| (*value).into()).collect(),
    };
    let exists = Requirement { operator: Operator::Exists, ..one_of(&[]) };
    let selectors = [
        (Some("default"), one_of(&["web", "api", "web"])),
        (Some("default"), one_of(&["db"])),
        (Some("tenant"), one_of(&["web"])),
        (None, one_of(&["web"])),
        (Some("default"), exists.clone()),
        (Some("tenant"), exists),
    ];
    let mut index = SelectorIndex::default();
    for (id, (namespace, requirement)) in selectors.iter().enumerate() {
        index.insert(id, *namespace, [requirement].into_iter());
    }
    assert_eq!(index.candidates(&pod("web", "")), [0, 3, 4]);
    assert_eq!(index.candidates(&pod("api", "")), [0, 4]);
}

fn added_cores(snapshot: &Snapshot, plan: &Plan) -> i64 {
    let cores = |group: &NodeGroup| {
        let finding = plan.groups.iter().find(|finding| finding.name == group.id).unwrap();
        let nodes = finding.planned_size.unwrap() - finding.size.unwrap();
        i64::from(nodes) * group.template_spec.capacity.milli_cpu / 1000
    };
    snapshot.inventory.groups.iter().map(cores).sum()
}

#[test]
fn among_many_groups_little_is_wasted_and_the_next_pass_adds_nothing() {
    for fill in [shapes::small_groups, shapes::large_distinct_groups] {
        let mut cluster = SnapshotBuilder::new();
        cluster.0 = Snapshot { last_pass: cluster.0.last_pass, ..shapes::build(fill, 2) };
        let pods = cluster.0.workloads.pods.iter();
        let needed = pods.map(|pod| pod.shape.requests.milli_cpu).sum::<i64>() / 1000;
        let first = cluster.pass("").0;
        assert!(first.pods.iter().all(|finding| finding.is_served()));
        let cores = added_cores(&cluster.0, &first);
        assert!(cores < needed + needed / 8, "{cores} cores for {needed}");
        assert_eq!(cluster.plan("").growth(), "");
    }
}

#[test]
fn among_many_groups_the_priorities_hold_for_a_pod_that_no_sample_has() {
    let mut cluster = SnapshotBuilder(shapes::build(shapes::large_distinct_groups, 1));
    cluster.add_group("preferred", 0, "cpu=100m,memory=64Gi");
    cluster.pending(1, pod("tiny", "cpu=10m"));
    cluster.0.workloads.priorities = Some("{50: [preferred], 10: ['.*']}".into());
    let growth = cluster.plan("expander: priority,least-waste").growth();
    assert!(growth.ends_with(", preferred +1"), "{growth}");
}

#[test]
fn a_replica_whose_claim_cannot_be_used_does_not_hold_back_the_others() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL);
    let class = StorageClass { driver: Some("csi".into()), waits_for_pod: true, ..<_>::default() };
    cluster.0.workloads.storage.classes.insert("disk".into(), class);
    for name in ["missing", "single", "single", "first", "second"] {
        cluster.add_pod(Placement::Unschedulable, pod("db", "cpu=4")).claims.push(name.into());
        let mode = if name == "single" { "ReadWriteOncePod" } else { "ReadWriteOnce" };
        let claim = Pvc { class: "disk".into(), access_modes: vec![mode.into()], ..Pvc::default() };
        let claims = cluster.0.workloads.storage.claims.entry("default".into()).or_default();
        claims.extend((name != "missing").then(|| (name.to_owned(), claim)));
    }
    assert_eq!(cluster.plan("").growth(), "web +3");
}

#[test]
fn a_very_large_report_leaves_out_the_groups_that_do_not_fit_and_says_so() {
    let mut cluster = SnapshotBuilder(shapes::build(shapes::oversized_pods, 2));
    cluster.add_group("huge", 0, "cpu=96,memory=96Gi").max = 0;
    let abridged = plan(&cluster.0, &settings("")).pods;
    let whole = plan(&cluster.0, &settings("full-report: true")).pods;
    assert!(whole.iter().all(|finding| (finding.groups.len(), finding.omitted_groups) == (91, 0)));

    let (last, first) = abridged.split_last().unwrap();
    assert_eq!(first[..first.len() - 1], whole[..first.len() - 1]);
    assert_eq!(abridged.iter().map(|finding| finding.pods.len()).sum::<usize>(), 2400);
    let listed: Vec<_> = last.groups.iter().map(|it| (it.group.as_str(), it.why.reason)).collect();
    assert_eq!((listed, last.omitted_groups), (vec![("huge", Reason::AtMaximum)], 90));

    let id = last.pods.last().unwrap();
    let in_whole = whole.iter().find(|finding| finding.pods.contains(id)).unwrap();
    assert_eq!(last.why, in_whole.why);
    let name = id.trim_start_matches("default/").to_owned();
    let mut trace = Trace::of(Subject::Pod { namespace: "default".into(), name });
    plan_with(&cluster.0, &settings(""), &Overrides::default(), &mut trace);
    assert_eq!(trace.group_verdicts, in_whole.groups);
}

#[test]
fn pods_of_one_kind_get_one_finding_however_many_sizes_they_have() {
    let mut snapshot = shapes::build(shapes::oversized_pods, 1);
    for pod in &mut snapshot.workloads.pods {
        Arc::make_mut(&mut pod.shape).requests.milli_cpu -= 64_000;
    }
    for group in &mut snapshot.inventory.groups {
        group.max = 0;
    }
    let findings = plan(&snapshot, &settings("")).pods;
    let sizes: Vec<_> = findings.iter().map(|it| (it.pods.len(), it.groups.len())).collect();
    assert_eq!(sizes, [(1200, 45)]);
}

#[test]
fn a_small_report_is_whole_however_many_pods_get_the_same_answers() {
    let mut cluster = SnapshotBuilder::new();
    for serial in 0..230 {
        cluster.add_group(&format!("g{serial}"), 0, SMALL);
        let mut shape = pod("giant", "cpu=64");
        let toleration = Toleration { key: Some(format!("key{serial}")), ..Toleration::default() };
        Arc::make_mut(&mut shape.rules).tolerations.push(toleration);
        cluster.pending(1, shape);
    }
    let findings = cluster.plan("").0.pods;
    let sizes: Vec<_> = findings.iter().map(|it| (it.pods.len(), it.groups.len())).collect();
    assert_eq!(sizes, [(230, 230)]);
}
