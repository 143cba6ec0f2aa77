//! What the cluster has of each thing that a flag limits: nodes, cores, memory and GPUs.

use crate::model::{Node, Reason, Why};
use crate::settings::{Bounds, Settings};

const GIB: i64 = 1 << 30;

#[derive(Clone)]
pub(crate) struct Totals {
    pub gauges: Vec<Gauge>,
}

#[derive(Clone)]
pub(crate) struct Gauge {
    pub measure: Measure,
    /// How the limit is written as a flag.
    pub label: String,
    pub bounds: Bounds,
    pub total: i64,
}

#[derive(Clone)]
pub(crate) enum Measure {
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

impl Totals {
    pub fn of<'n>(nodes: impl IntoIterator<Item = &'n Node>, settings: &Settings) -> Self {
        let gauge = |measure, flag: &str, bounds: Bounds, unit: i64| Gauge {
            measure,
            label: format!("--{flag}{}:{}", bounds.min, bounds.max),
            bounds: Bounds { min: bounds.min.saturating_mul(unit), max: bounds.max.saturating_mul(unit) },
            total: 0,
        };
        let mut gauges = vec![
            gauge(Measure::MilliCores, "cores-total=", settings.cores_total, 1000),
            gauge(Measure::Bytes, "memory-total=", settings.memory_total, GIB),
        ];
        for limit in &settings.gpu_total {
            gauges.push(gauge(
                Measure::Gpus(limit.gpu_type.clone()),
                &format!("gpu-total={}:", limit.gpu_type),
                limit.bounds,
                1,
            ));
        }
        if let most @ 1.. = i64::from(settings.max_nodes_total) {
            gauges.push(Gauge {
                measure: Measure::Nodes,
                label: format!("--max-nodes-total={most}"),
                bounds: Bounds { min: 0, max: most },
                total: 0,
            });
        }
        let mut totals = Self { gauges };
        nodes.into_iter().for_each(|node| totals.add(node, 1));
        totals
    }

    pub fn add(&mut self, node: &Node, count: i64) {
        for gauge in &mut self.gauges {
            gauge.total = gauge.total.saturating_add(gauge.measure.of(node).saturating_mul(count));
        }
    }

    /// Counts the node out, unless that would break a minimum.
    pub fn give_up(&mut self, node: &Node) -> Result<(), Why> {
        let breaks =
            |gauge: &&Gauge| gauge.measure.of(node) > 0 && gauge.total - gauge.measure.of(node) < gauge.bounds.min;
        if let Some(gauge) = self.gauges.iter().find(breaks) {
            return Err(Why::new(
                Reason::ClusterLimit,
                format!("without it the cluster would be below {}", gauge.label),
            ));
        }
        self.add(node, -1);
        Ok(())
    }
}
