//! What the cluster costs, what could be saved, and what stands in the way.

mod allocation;
mod pins;
mod savings;

use schemars::JsonSchema;
use serde::Serialize;

pub use allocation::{GroupCost, NamespaceCost};
pub use pins::Pin;
pub use savings::Saving;

use super::explain::Case;
use crate::model::Price;

/// A twelfth of a year, as the clouds count.
const HOURS_IN_A_MONTH: i64 = 730;

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Costs {
    /// Of the groups that have a price; null if no node has one.
    pub total: Option<Amount>,
    /// The part of the total that no pod requests.
    pub idle: Option<Amount>,
    /// Of the total, or of the nodes where that is null.
    pub idle_share: f64,
    /// The groups that every sum leaves out.
    pub unpriced_groups: Vec<String>,
    /// Nodes of no group that could be read. They are left out too.
    pub other_nodes: u32,
    pub groups: Vec<GroupCost>,
    /// The most expensive first.
    pub namespaces: Vec<NamespaceCost>,
    pub savings: Vec<Saving>,
    /// The most idle money first.
    pub pins: Vec<Pin>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct Amount {
    pub hourly: Price,
    /// For 730 hours.
    pub monthly: Price,
}

impl From<Price> for Amount {
    fn from(hourly: Price) -> Self {
        Self { hourly, monthly: hourly.times(HOURS_IN_A_MONTH) }
    }
}

pub fn examine(case: Case) -> Costs {
    let nodes = allocation::of_nodes(case);
    let groups = allocation::by_group(case, &nodes);
    let sum = |part: fn(&GroupCost) -> Option<Amount>| {
        let mut known = groups.iter().filter_map(part).map(|amount| amount.hourly).peekable();
        known.peek().is_some().then(|| Amount::from(known.sum::<Price>()))
    };
    let (mut total, mut idle) = (sum(|group| group.cost), sum(|group| group.idle));
    // A price for an empty group alone would make the cluster look free.
    if !nodes.is_empty() && nodes.iter().all(|node| node.finding.hourly_price.is_none()) {
        (total, idle) = (None, None);
    }
    let idle_share = match total.zip(idle) {
        Some((total, idle)) if total.hourly > Price::default() => {
            idle.hourly.as_f64() / total.hourly.as_f64()
        }
        _ => nodes.iter().map(|node| 1.0 - node.used).sum::<f64>() / nodes.len().max(1) as f64,
    };
    let pins = pins::find(case, &nodes);
    let unpriced = groups.iter().filter(|group| group.hourly_price.is_none());
    Costs {
        total,
        idle,
        idle_share: rounded(idle_share),
        unpriced_groups: unpriced.map(|group| group.name.clone()).collect(),
        other_nodes: case.plan.nodes.iter().filter(|node| node.group.is_none()).count() as u32,
        namespaces: allocation::by_namespace(&nodes),
        savings: savings::find(case, &nodes, &pins),
        groups,
        pins,
    }
}

fn rounded(share: f64) -> f64 {
    (share * 1000.0).round() / 1000.0 + 0.0
}
