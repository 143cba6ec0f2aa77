//! One broken group freezes nothing.

use serde_json::{Value, json};

use crate::support::capi::{MAX_SIZE, group};
use crate::support::cluster::{AT_ONCE, TestCluster, only_in};
use crate::support::proxy::Fault;

/// `grows` has a pending pod, and `shrinks` and `broken` each have an empty node.
fn three_groups() -> TestCluster {
    let cluster = TestCluster::new();
    for group in [group("broken", 1), group("grows", 0), group("shrinks", 1)] {
        cluster.capi.add(group);
    }
    cluster.deploy("shop", 1, "1", only_in("grows"));
    cluster.await_pods(0, 1);
    cluster
}

const THE_OTHERS_SCALE: [&str; 3] =
    ["scale-up grows 0->1 done", "drain-node shrinks-1 done", "remove-nodes shrinks 1->0 done"];

#[test]
fn a_group_whose_size_cannot_be_read_is_reported_and_the_others_scale_both_ways() {
    let cluster = three_groups();
    cluster.capi.patch("broken", json!({ "spec": { "replicas": Value::Null } }));

    let run = cluster.run(AT_ONCE).exits(0);
    assert_eq!(run.actions(), THE_OTHERS_SCALE);
    assert_eq!(run.errors(), ["group-unreadable broken"]);
    assert!(
        run.report["groups"][0]["error"]["message"].as_str().unwrap().contains("spec.replicas")
    );
    assert!(!run.writes().iter().any(|request| request.path.contains("broken")));
    assert_eq!(cluster.events("NodeGroupUnreadable").len(), 1);
    cluster.run("--detailed-exit-code").exits(4);
}

#[test]
fn bad_bounds_spoil_only_their_own_group() {
    let cluster = three_groups();
    cluster.capi.annotate("broken", MAX_SIZE, "ten");

    let run = cluster.run(AT_ONCE).exits(0);
    assert_eq!(run.actions(), THE_OTHERS_SCALE);
    assert_eq!(run.errors(), ["invalid-configuration broken"]);
    assert!(run.stdout.contains(&format!(r#"{MAX_SIZE} is \"ten\"; set it to a whole number"#)));
}

#[test]
fn a_kind_that_cannot_be_listed_does_not_hide_the_other_kinds() {
    let cluster = three_groups();
    cluster.proxy.refuse("GET", "/machinepools", 403);

    let run = cluster.run("").exits(0);
    assert_eq!(run.errors(), ["group-unreadable *"]);
    assert_eq!(cluster.capi.size("grows"), 1);
    assert_eq!(
        cluster.run("status").report["attention"][0]["command"],
        "kubectl apply -f jobs/cluster-api-rbac.yaml"
    );
}

#[test]
fn a_group_that_refuses_writes_stops_no_other_action() {
    let cluster = three_groups();
    cluster.proxy.refuse("PATCH", "/machinedeployments/broken", 403);

    let run = cluster.run(AT_ONCE).exits(0);
    assert!(run.errors().iter().all(|error| error == "action-failed broken"), "{:?}", run.errors());
    assert_eq!(["broken", "grows", "shrinks"].map(|name| cluster.capi.size(name)), [1, 1, 0]);
    assert_eq!(cluster.marks("broken-1"), [""; 0], "the node that could not go is back in service");
    assert_eq!(cluster.capi.marked_machines(), ["shrinks-1"]);
}

#[test]
fn a_group_that_hangs_stops_no_other_action() {
    let cluster = three_groups();
    cluster.deploy("batch", 2, "3", only_in("broken"));
    cluster.await_pods(1, 2);
    cluster.proxy.intercept(|request| {
        request.is("PATCH", "/machinedeployments/broken").then_some(Fault::Hang)
    });

    cluster.run(&format!("{AT_ONCE} --timeout=20s")).exits(0);
    assert_eq!(["broken", "grows", "shrinks"].map(|name| cluster.capi.size(name)), [1, 1, 0]);
}

#[test]
fn the_pods_of_a_refused_scale_up_go_to_another_group_in_the_same_pass() {
    let cluster = TestCluster::new();
    for group in [group("a", 0), group("b", 0)] {
        cluster.capi.add(group);
    }
    cluster.deploy("shop", 2, "3", json!({}));
    cluster.await_pods(0, 2);
    cluster.proxy.refuse("PATCH", "/machinedeployments/a", 422);

    assert_eq!(
        cluster.run("").exits(0).actions(),
        ["scale-up a 0->2 failed", "scale-up b 0->2 done"]
    );
    assert_eq!(cluster.events("FailedToScaleUpGroup").len(), 1);
}

#[test]
fn the_pass_fails_only_when_every_group_does() {
    let cluster = TestCluster::new();
    for group in [group("a", 0), group("b", 0)] {
        cluster.capi.add(group);
    }
    cluster.capi.annotate("a", MAX_SIZE, "-1");
    cluster.run("").exits(0);

    cluster.capi.annotate("b", MAX_SIZE, "-1");
    let run = cluster.run("").exits(1);
    assert_eq!(run.errors(), ["invalid-configuration a", "invalid-configuration b"]);
    assert!(run.stderr.contains("every group failed"), "{}", run.stderr);
}
