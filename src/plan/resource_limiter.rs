//! What the cluster has of each thing that a flag limits: nodes, cores, memory and GPUs.

use crate::model::{Limit, Node, NodeCause, Why};
use crate::settings::{Bounds, Settings};

const GIB: i64 = 1 << 30;

#[derive(Clone)]
pub struct ResourceLimiter {
    pub resources: Vec<LimitedResource>,
}

#[derive(Clone)]
pub struct LimitedResource {
    pub measure: Measure,
    pub limit: Limit,
    pub bounds: Bounds,
    pub total: i64,
}

#[derive(Clone)]
pub enum Measure {
    Nodes,
    MilliCores,
    Bytes,
    Gpus(String),
}

impl Measure {
    pub fn of(&self, node: &Node) -> i64 {
        match self {
            Self::Nodes => 1,
            _ if node.labels.get("type").is_some_and(|kind| kind == "virtual-kubelet") => 0,
            Self::MilliCores => node.capacity.milli_cpu,
            Self::Bytes => node.capacity.memory,
            Self::Gpus(gpu_type) if node.gpu_type() == Some(gpu_type) => {
                node.capacity.gpu().or(node.allocatable.gpu()).map_or(0, |(_, count)| count)
            }
            Self::Gpus(_) => 0,
        }
    }
}

impl ResourceLimiter {
    pub fn of<'n>(nodes: impl IntoIterator<Item = &'n Node>, settings: &Settings) -> Self {
        let limited = |measure, flag: &str, bounds: Bounds, unit: i64| LimitedResource {
            measure,
            limit: Limit::Resource { flag: format!("--{flag}{}:{}", bounds.min, bounds.max) },
            bounds: Bounds {
                min: bounds.min.saturating_mul(unit),
                max: bounds.max.saturating_mul(unit),
            },
            total: 0,
        };
        let mut resources = vec![
            limited(Measure::MilliCores, "cores-total=", settings.cores_total, 1000),
            limited(Measure::Bytes, "memory-total=", settings.memory_total, GIB),
        ];
        for gpu in &settings.gpu_total {
            resources.push(limited(
                Measure::Gpus(gpu.gpu_type.clone()),
                &format!("gpu-total={}:", gpu.gpu_type),
                gpu.bounds,
                1,
            ));
        }
        if settings.max_nodes_total > 0 {
            resources.push(LimitedResource {
                measure: Measure::Nodes,
                limit: Limit::MaxNodesTotal(settings.max_nodes_total),
                bounds: Bounds { min: 0, max: settings.max_nodes_total.into() },
                total: 0,
            });
        }
        let mut limiter = Self { resources };
        for node in nodes {
            limiter.add(node, 1);
        }
        limiter
    }

    pub fn add(&mut self, node: &Node, count: i64) {
        for resource in &mut self.resources {
            resource.total =
                resource.total.saturating_add(resource.measure.of(node).saturating_mul(count));
        }
    }

    /// Checks that the cluster stays at or above every minimum without the node.
    pub fn check_removal(&self, node: &Node) -> Result<(), Why> {
        for resource in &self.resources {
            let amount = resource.measure.of(node);
            if amount > 0 && resource.total - amount < resource.bounds.min {
                return Err(NodeCause::BelowClusterMinimum(resource.limit.clone()).into());
            }
        }
        Ok(())
    }
}
