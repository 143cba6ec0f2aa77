//! Splits each node's price between its pods, by what they request.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Amount, rounded};
use crate::diagnose::explain::Case;
use crate::model::{CPU, MEMORY, Node, Pod, Price, Workloads};
use crate::plan::state::utilization::claimed_accelerators;
use crate::plan::{NodeFinding, NodeReadiness};

/// The part of a GPU node's price that its GPUs stand for. CPU and memory share the rest evenly.
const GPU_PART: f64 = 0.7;

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupCost {
    pub name: String,
    /// Null for a group that could not be read.
    pub size: Option<u32>,
    /// Of one node. It and the sums are null where it is not known.
    pub hourly_price: Option<Price>,
    pub cost: Option<Amount>,
    pub idle: Option<Amount>,
    pub idle_share: f64,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamespaceCost {
    pub name: String,
    pub pods: u32,
    /// How many nodes its requests add up to.
    pub nodes: f64,
    /// On nodes that have a price; null if it uses none.
    pub cost: Option<Amount>,
    /// Its pods that `cost` leaves out.
    pub unpriced_pods: u32,
}

/// A managed node that is not being deleted.
pub(super) struct NodeCost<'a> {
    pub node: &'a Node,
    pub finding: &'a NodeFinding,
    /// Each with its share of the node.
    pub pods: Vec<(&'a Pod, f64)>,
    pub used: f64,
}

pub(super) fn of_nodes<'a>(case: Case<'a>) -> Vec<NodeCost<'a>> {
    let nodes: FxHashMap<&str, &Node> =
        case.snapshot.nodes.iter().map(|node| (node.name.as_str(), node)).collect();
    let mut pods: FxHashMap<&str, Vec<&Pod>> = FxHashMap::default();
    for pod in &case.snapshot.workloads.pods {
        if let Some(node) = pod.node() {
            pods.entry(node).or_default().push(pod);
        }
    }
    let counted = case
        .plan
        .nodes
        .iter()
        .filter(|it| it.group.is_some() && it.standing != NodeReadiness::Leaving);
    let cost = |finding: &'a NodeFinding| {
        let node = *nodes.get(finding.name.as_str())?;
        let pods = shares(
            &case.snapshot.workloads,
            node,
            pods.remove(node.name.as_str()).unwrap_or_default(),
        );
        Some(NodeCost { node, finding, used: pods.iter().map(|(_, share)| share).sum(), pods })
    };
    counted.filter_map(cost).collect()
}

fn shares<'a>(workloads: &Workloads, node: &Node, pods: Vec<&'a Pod>) -> Vec<(&'a Pod, f64)> {
    let requested = |resource: &str| -> Vec<f64> {
        let whole = node.allocatable.get(resource).max(1) as f64;
        pods.iter().map(|pod| pod.shape.requests.get(resource) as f64 / whole).collect()
    };
    let gpus: Option<Vec<f64>> = match node.allocatable.gpu() {
        Some((gpu, _)) => Some(requested(gpu)),
        None => pods.iter().map(|pod| claimed_accelerators(workloads, &node.name, pod)).collect(),
    };
    let half = if gpus.is_some() { (1.0 - GPU_PART) / 2.0 } else { 0.5 };
    let parts = [(requested(CPU), half), (requested(MEMORY), half)];
    let mut shares: Vec<(&Pod, f64)> = pods.iter().map(|pod| (*pod, 0.0)).collect();
    for (by_pod, part) in parts.into_iter().chain(gpus.map(|gpus| (gpus, GPU_PART))) {
        // An overcommitted node costs no more than its price.
        let whole = by_pod.iter().sum::<f64>().max(1.0);
        for ((_, share), own) in shares.iter_mut().zip(by_pod) {
            *share += part * own / whole;
        }
    }
    shares
}

/// A machine that has no Node yet is paid for, and idle.
pub(super) fn by_group(case: Case, nodes: &[NodeCost]) -> Vec<GroupCost> {
    let mut used: FxHashMap<&str, f64> = FxHashMap::default();
    for node in nodes {
        *used.entry(node.finding.group.as_deref().unwrap_or_default()).or_default() += node.used;
    }
    let costs = case.plan.groups.iter().map(|group| {
        let size = group.size.unwrap_or(0).max(group.nodes.registered());
        let idle_nodes = (f64::from(size) - used.get(group.name.as_str()).unwrap_or(&0.0)).max(0.0);
        GroupCost {
            name: group.name.clone(),
            size: group.size.map(|_| size),
            hourly_price: group.hourly_price,
            cost: group.hourly_price.map(|price| price.times(size.into()).into()),
            idle: group.hourly_price.map(|price| price.scaled(idle_nodes).into()),
            idle_share: rounded(idle_nodes / f64::from(size.max(1))),
        }
    });
    costs.collect()
}

pub(super) fn by_namespace(nodes: &[NodeCost]) -> Vec<NamespaceCost> {
    let mut pods: BTreeMap<&str, Vec<(f64, Option<Price>)>> = BTreeMap::new();
    for node in nodes {
        for (pod, share) in &node.pods {
            pods.entry(&pod.shape.namespace).or_default().push((*share, node.finding.hourly_price));
        }
    }
    let cost = |(name, pods): (&str, Vec<(f64, Option<Price>)>)| {
        let priced = || pods.iter().filter_map(|(share, price)| Some(share * (*price)?.as_f64()));
        NamespaceCost {
            name: name.to_owned(),
            pods: pods.len() as u32,
            nodes: rounded(pods.iter().map(|(share, _)| share).sum()),
            cost: priced().reduce(|a, b| a + b).map(|sum| Price::rounded(sum).into()),
            unpriced_pods: (pods.len() - priced().count()) as u32,
        }
    };
    let mut costs: Vec<NamespaceCost> = pods.into_iter().map(cost).collect();
    costs.sort_by_key(|it| Reverse((it.cost, it.nodes.to_bits())));
    costs
}
