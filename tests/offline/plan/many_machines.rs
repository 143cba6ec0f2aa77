//! Each pass does a bounded slice of work, and stores a bounded state, however many machines are
//! stuck.

use autoscale::model::*;

use crate::support::builder::*;

fn stuck(machines: u32, joined: Joined) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    let group = cluster.add_group("web", 0, SMALL);
    group.max = 5000;
    group.target_size = machines;
    for number in 0..machines {
        cluster.add_machine("web", &format!("{number:063}")).joined = joined;
    }
    cluster
}

/// Plays passes in which the provider does as it is asked, until the group is empty. Returns their
/// problems.
fn take_all_back(cluster: &mut SnapshotBuilder, most_passes: u32) -> Vec<Reason> {
    let mut problems = Vec::new();
    for _ in 0..most_passes {
        let verdict = cluster.pass("");
        assert!(cluster.state("web").encode().len() < 32 * 1024);
        for change in verdict.changes() {
            assert!(change.instances().len() <= MOST_INSTANCES_PER_CHANGE);
            cluster
                .group("web")
                .instances
                .retain(|instance| !change.instances().contains(&instance.id));
        }
        problems.extend(verdict.problems());
        if cluster.group("web").target_size == 0 {
            return problems;
        }
        cluster.wait(1);
    }
    panic!("the size is still {}", cluster.group("web").target_size);
}

#[test]
fn machines_that_never_joined_are_taken_back_in_slices_and_reported_once() {
    let mut cluster = stuck(1800, Joined::Never);
    cluster.wait(15);
    assert_eq!(take_all_back(&mut cluster, 18), [Reason::InstancesUnregistered]);
}

#[test]
fn young_machines_of_an_expired_scale_up_stay_overdue_though_they_cannot_all_be_named() {
    let mut cluster = stuck(450, Joined::Never);
    cluster.store("web", "scaleUp", ScaleUpRequest { from: 0, to: 450, at: cluster.ago(15) });
    assert_eq!(take_all_back(&mut cluster, 5), [Reason::ScaleUpTimedOut]);
}

#[test]
fn machines_that_lost_their_nodes_each_get_their_full_time_and_keep_no_pod_waiting_longer() {
    let mut cluster = stuck(250, Joined::Yes);
    cluster.add_group("well", 0, "cpu=8,memory=32Gi");
    cluster.group("web").max = 250;
    for _ in 0..15 {
        assert_eq!(cluster.pass("").changes(), [&Change::Remember; 0]);
        cluster.wait(1);
    }
    let mut waiting = cluster.clone();
    waiting.pending(1, pod("shop", "cpu=3"));
    assert_eq!(waiting.plan("").growth(), "well +1");
    take_all_back(&mut cluster, 40);
}

#[test]
fn leftover_marks_are_lifted_in_slices() {
    let mut cluster = stuck(800, Joined::Never);
    for machine in &mut cluster.group("web").instances {
        machine.mark = Some(DeletionMark::Ours);
    }
    let verdict = cluster.plan("");
    assert!(
        matches!(verdict.changes()[..], [Change::Unmark { instances }] if instances.len() == MOST_INSTANCES_PER_CHANGE)
    );
}

#[test]
fn one_removal_names_a_slice_of_the_drained_nodes() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 250, SMALL);
    let verdict = cluster.plan(&format!("{AT_ONCE}max-scale-down-parallelism: 1000"));
    assert_eq!(
        (verdict.drained().len(), verdict.0.removals[0].nodes.len()),
        (250, MOST_INSTANCES_PER_CHANGE)
    );
}

#[test]
fn lists_that_only_refine_decisions_are_dropped_before_the_state_outgrows_its_annotation() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 0, SMALL);
    let now = cluster.0.now;
    let stranded: std::collections::BTreeMap<_, _> =
        (0..400).map(|number| (format!("{number:0320}"), now)).collect();
    cluster.store("web", "stranded", stranded);
    cluster.store("web", "lastScaleUp", now);
    cluster.pass("");
    let mut expected = GroupState::default();
    expected.cooldowns.scaled_up(now);
    assert_eq!(*cluster.state("web"), expected);
}

#[test]
fn many_failed_machines_do_not_condemn_the_healthy_ones_that_were_made_with_them() {
    let mut cluster = stuck(255, Joined::Never);
    for machine in &mut cluster.group("web").instances[..250] {
        machine.phase =
            InstancePhase::Failed { code: "NoCapacity".into(), message: "sold out".into() };
    }
    let mut problems = Vec::new();
    for _ in 0..5 {
        let verdict = cluster.pass("");
        problems.extend(verdict.problems());
        for change in verdict.changes() {
            cluster
                .group("web")
                .instances
                .retain(|instance| !change.instances().contains(&instance.id));
        }
        cluster.wait(1);
    }
    assert_eq!((cluster.group("web").target_size, problems), (5, vec![Reason::InstancesFailed]));
}
