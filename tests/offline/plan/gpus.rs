//! Nodes whose GPUs come under other names, late, or as no resource at all.

use autoscale::model::*;

use crate::support::builder::*;

const MIG: &str = "nvidia.com/mig-1g.10gb";

fn labelled(nodes: u32, size: &str) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("gpu", nodes, size);
    cluster.label("gpu", "cluster-api/accelerator", "a100");
    cluster
}

#[test]
fn partitions_of_a_gpu_count_as_gpus_for_readiness_and_utilisation() {
    let mut cluster = labelled(4, &format!("{SMALL},{MIG}=7"));
    cluster.running("gpu-1", pod("train", &format!("cpu=100m,{MIG}=6")));
    let verdict = cluster.plan("");
    assert_eq!((verdict.group("gpu").nodes.ready, verdict.problems()), (4, vec![]));
    assert_eq!(verdict.node("gpu-1").reason, Reason::Utilized);
    assert!(verdict.node("gpu-1").message().contains(MIG));
}

#[test]
fn a_node_with_the_label_and_no_resource_is_awaited_until_its_start_up_time_ends() {
    let mut cluster = labelled(1, SMALL);
    cluster.node("gpu-1").created = cluster.0.now;
    cluster.pending(1, pod("shop", "cpu=3"));
    let verdict = cluster.plan("");
    assert_eq!(verdict.node("gpu-1").reason, Reason::Starting);
    assert!(
        verdict.node("gpu-1").message().contains("offers no GPU resource yet"),
        "{:?}",
        verdict.node("gpu-1")
    );
    cluster.wait(15);
    assert_eq!(cluster.plan("").pods(), [(1, Reason::FitsExistingNode)]);
}

#[test]
fn where_gpus_are_never_a_resource_no_node_waits_for_one_and_cpu_decides_utilisation() {
    let mut cluster = labelled(4, SMALL);
    cluster.node("gpu-4").created = cluster.0.now;
    cluster.running("gpu-1", pod("train", "cpu=3"));
    let verdict = cluster.plan("");
    assert_eq!(
        (verdict.group("gpu").nodes.ready, verdict.node("gpu-1").reason),
        (4, Reason::Utilized)
    );
}

#[test]
fn an_unused_gpu_is_waste_and_loses_every_tie() {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_group("gpu", 0, &format!("{SMALL},nvidia.com/gpu=1"));
    cluster.add_group("workers", 0, "cpu=16,memory=64Gi");
    cluster.pending(1, pod("shop", "cpu=3"));
    for expander in ["least-waste", "most-pods", "least-nodes"] {
        assert_eq!(
            cluster.plan(&format!("expander: {expander}")).growth(),
            "workers +1",
            "{expander}"
        );
    }
}
