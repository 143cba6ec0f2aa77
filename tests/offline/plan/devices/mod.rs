//! Pods with ResourceClaims, and the nodes that have devices for them.

mod allocation;
mod files;
mod new_nodes;
mod scale_down;

use serde_json::{Value, json};

use crate::support::builder::*;

const ATTRIBUTES: &str = "device.attributes['gpu.example.com']";
const AT_LEAST_40_GI: &str =
    "device.capacity['gpu.example.com'].memory.compareTo(quantity('40Gi')) >= 0";

fn one_gpu() -> Value {
    gpu_request(json!({}))
}

/// A group `gpu` whose nodes have four GPUs.
fn with_gpus(nodes: u32) -> SnapshotBuilder {
    let mut cluster = SnapshotBuilder::new();
    cluster.add_gpu_group("gpu", nodes, gpus(4, "A100", "80Gi"));
    cluster
}

/// Pods of the template `train` on the node's first GPUs.
fn occupy(cluster: &mut SnapshotBuilder, node: &str, count: usize) {
    let shape = cluster.claiming("train", one_gpu());
    for index in 0..count {
        cluster.running_on_device(node, (GPU_DRIVER, &format!("gpu-{index}")), shape.clone());
    }
}
