//! What one pass makes of the requests of earlier ones.

use autoscale::model::*;

use crate::support::sketch::*;

#[test]
fn taking_back_an_old_shortfall_leaves_a_newer_request_in_time() {
    let mut cluster = Sketch::new();
    let group = cluster.add_group("web", 0, SMALL);
    (group.min, group.target) = (2, 2);
    cluster.state("web").shortfall = Some(Shortfall { count: 2, since: cluster.ago(60), overdue: true });
    cluster.pending(2, pod("shop", "cpu=3"));

    let sizes = [(); 4].map(|()| {
        cluster.pass("");
        cluster.wait(1);
        cluster.group("web").target
    });
    assert_eq!(sizes, [4, 2, 2, 2]);
}

#[test]
fn a_group_whose_machines_were_all_stopped_does_not_stand_still() {
    let mut cluster = Sketch::new();
    let group = cluster.add_group("spot", 5, SMALL);
    group.removal_method = RemovalMethod::DeleteById;
    for instance in &mut group.instances {
        instance.phase = InstancePhase::Failed { code: "Deallocated".into(), message: "it was evicted".into() };
    }
    assert_eq!(cluster.plan("").drained().len(), 5);
}

#[test]
fn machines_of_a_group_that_a_later_release_owns_are_waited_for_while_they_are_young() {
    let mut cluster = Sketch::new();
    cluster.add_group("other", 0, SMALL);
    let (created, group) = (Some(cluster.0.now), cluster.add_group("web", 0, SMALL));
    group.instances.push(Instance { id: "booting".into(), created, joined: Joined::Never, ..Instance::default() });
    (group.target, group.state) = (1, Stored::Newer(99));
    cluster.pending(1, pod("shop", "cpu=3"));
    assert_eq!(cluster.plan("").pods(), [(1, Reason::NodeOnItsWay)]);
    cluster.wait(15);
    assert_eq!(cluster.plan("").growth(), "other +1");
}
