//! Room for the job's own pod, which would otherwise preempt a workload every minute.

use autoscale::model::*;

use crate::support::builder::*;

fn run_job(cluster: &mut SnapshotBuilder, node: &str, shape: PodShape) {
    cluster.0.workloads.own_pod = Some(cluster.running(node, shape).id());
}

/// The job has preempted the only pod of a node that it filled.
fn preempted(job: PodShape, victim: PodShape) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("web", 1, SMALL);
    cluster.node("web-1").labels.insert("old".into(), "true".into());
    cluster.group("web").max = 1;
    cluster.add_group("more", 0, SMALL);
    run_job(&mut cluster, "web-1", job);
    cluster.pending(1, victim);
    cluster
}

#[test]
fn a_full_cluster_grows_by_one_node_for_the_job_or_for_its_victim() {
    let (job, victim) = (pod("job", "cpu=200m"), pod("shop", "cpu=4"));
    let tied = |shape: &PodShape| PodShape {
        rules: pod_for(("old", "true"), "", "").rules,
        ..shape.clone()
    };
    for (job, victim) in
        [(job.clone(), victim.clone()), (tied(&job), victim.clone()), (job, tied(&victim))]
    {
        let mut cluster = preempted(job, victim);
        assert_eq!(cluster.pass("").growth(), "more +1");
        assert_eq!(cluster.pass("").growth(), "");
    }
}

#[test]
fn nothing_is_added_while_any_node_has_room_for_the_job() {
    let mut cluster = preempted(pod("job", "cpu=200m"), pod("shop", "cpu=4"));
    cluster.add_unmanaged_node("control-plane", "cpu=1,memory=4Gi");
    assert_eq!(cluster.plan("").pods(), [(1, Reason::FitsExistingNode)]);
}

#[test]
fn the_last_room_for_the_job_keeps_a_node_wherever_the_job_runs() {
    for host in ["web-1", "web-2"] {
        for (requests, drained) in [("cpu=2", 0), ("cpu=1900m", 1)] {
            let mut cluster = SnapshotBuilder::new();
            cluster.add_group("web", 2, SMALL);
            cluster.running("web-1", pod("shop", requests));
            cluster.running("web-2", pod("shop", requests));
            run_job(&mut cluster, host, pod("job", "cpu=200m"));
            let verdict = cluster.plan(AT_ONCE);
            assert_eq!(verdict.drained().len(), drained, "{host} {requests}");
            assert_eq!(verdict.node("web-1").reason == Reason::OwnPod, drained == 0);
        }
    }
}

#[test]
fn the_jobs_pod_does_not_wait_for_priorities_since_it_is_new_every_minute() {
    let mut cluster = preempted(pod("job", "cpu=200m"), pod("shop", "cpu=4"));
    cluster.0.workloads.pods[0].created = cluster.0.now;
    cluster.0.workloads.priorities_error = Some("the request timed out".into());
    assert_eq!(cluster.plan("expander: priority").growth(), "more +1");
}
