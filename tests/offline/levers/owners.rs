//! Groups and nodes of another installation.

use autoscale::model::*;

use crate::support::builder::*;

/// `web-1` is being drained, and `web` has a pending pod that only a new node fits.
fn at_work() -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 1, SMALL);
    cluster.add_group("batch", 0, SMALL);
    assert_eq!(cluster.pass(AT_ONCE).drained(), ["web-1"]);
    cluster.pending(1, pod_for(("group", "batch"), "job", "cpu=3"));
    cluster
}

fn writes(plan: &Verdict) -> usize {
    plan.0.group_actions.len()
        + plan.0.mark_actions.len()
        + plan.0.drains.len()
        + plan.0.removals.len()
}

#[test]
fn a_run_in_a_namespace_with_no_installation_writes_nothing() {
    let mut cluster = at_work();
    cluster.0.levers.ownership.presumed_owner = Some("kube-system".into());
    let plan = cluster.plan(AT_ONCE);
    assert_eq!((writes(&plan), plan.problems()), (0, vec![Reason::OtherInstallation; 2]));
    assert!(plan.0.problems[0].why.message().contains("autoscale adopt group/web"));
}

#[test]
fn each_installation_scales_its_own_groups_and_leaves_the_others_drains() {
    let mut cluster = at_work();
    let mut owners = Owners::default();
    owners.claim(&["web"], "kube-system");
    owners.claim(&["web", "batch"], "scaling");
    cluster.0.levers.ownership = Ownership::seen_from("scaling", owners);
    let plan = cluster.plan(AT_ONCE);
    assert_eq!((plan.growth().as_str(), writes(&plan)), ("batch +1", 1));

    // The same where its discovery leaves the other's group out.
    cluster.0.inventory.groups.remove(0);
    let plan = cluster.plan(AT_ONCE);
    assert_eq!((plan.growth().as_str(), writes(&plan), plan.problems()), ("batch +1", 1, vec![]));
}

#[test]
fn a_list_of_owners_from_a_later_release_holds_every_group() {
    let mut cluster = at_work();
    cluster.0.levers.ownership.newer_version = Some(2);
    assert_eq!(writes(&cluster.plan(AT_ONCE)), 0);
}
