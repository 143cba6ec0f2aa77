//! What a move saves, and whether that is worth its evictions.

use crate::model::{Pod, Price, Resources, Role};
use crate::plan::state::{ByGroup, ClusterState, GroupId, NodeId};
use crate::settings::Headroom;

pub(super) struct Economy<'a> {
    state: &'a ClusterState<'a>,
    /// What the nodes with a price cost for each pod that they run.
    average_pod: Price,
    /// What a new node has for workloads.
    free: ByGroup<Option<Resources>>,
}

impl<'a> Economy<'a> {
    pub fn new(state: &'a ClusterState<'a>) -> Self {
        let priced = || {
            state
                .nodes
                .keys()
                .filter(|id| state.price_of(*id).is_some() && state.nodes[*id].is_ready())
        };
        let cost: Price = priced().filter_map(|id| state.price_of(id)).sum();
        let pods = priced().flat_map(|id| &state.nodes[id].pods);
        let pods = pods.filter(|pod| pod.shape.role == Role::Workload).count();
        let free = state.templates.iter().map(|template| Some(template.as_ref().ok()?.free()));
        Self { state, average_pod: cost.scaled(1.0 / pods.max(1) as f64), free: free.collect() }
    }

    /// Nothing unless every price is known.
    pub fn saving(&self, old_nodes: &[NodeId], new_nodes: Option<(GroupId, u32)>) -> Option<Price> {
        let new = match new_nodes {
            Some((g, nodes)) => self.price(g)?.times(nodes.into()),
            None => Price::default(),
        };
        Some(self.cost(old_nodes)? - new)
    }

    /// Whether the saving is `--replace-min-saving` of the old nodes, and of an average pod for each
    /// pod that moves.
    pub fn is_worthwhile(&self, old_nodes: &[NodeId], pods: usize, saving: Option<Price>) -> bool {
        let Some((saving, cost)) = saving.zip(self.cost(old_nodes)) else { return false };
        let least =
            cost.max(self.average_pod.times(pods as i64)).scaled(self.min_saving(old_nodes));
        saving > Price::default() && saving >= least
    }

    pub fn min_saving(&self, old_nodes: &[NodeId]) -> f64 {
        let groups = old_nodes.iter().filter_map(|id| self.state.nodes[*id].group);
        groups.map(|g| self.state.groups[g].settings.replace_min_saving).fold(0.0, f64::max)
    }

    /// How many of the group's nodes these requests fill with no room wasted. Nothing if they ask
    /// for what its nodes lack.
    pub fn nodes_filled(&self, g: GroupId, load: &Resources) -> Option<f64> {
        let free = self.free[g].as_ref()?;
        let mut most: f64 = 0.0;
        for (resource, amount) in load.iter() {
            if free.get(resource) <= 0 {
                return None;
            }
            most = most.max(amount as f64 / free.get(resource) as f64);
        }
        Some(most)
    }

    /// The most that could be saved on the node, were its pods packed without waste onto the best
    /// of these groups.
    pub fn potential(&self, node: NodeId, load: &Resources, groups: &[GroupId]) -> Price {
        let price = self.state.price_of(node).unwrap_or_default();
        let costs = groups
            .iter()
            .filter_map(|g| Some(self.price(*g)?.scaled(self.nodes_filled(*g, load)?)));
        price - costs.min().unwrap_or(price)
    }

    fn cost(&self, nodes: &[NodeId]) -> Option<Price> {
        nodes.iter().map(|id| self.state.price_of(*id)).sum()
    }

    /// Headroom that grows with the group's pods is part of what they cost there.
    fn price(&self, g: GroupId) -> Option<Price> {
        let group = &self.state.groups[g];
        let price = group.settings.hourly_price?;
        Some(match group.limits.headroom {
            Some(Headroom::Percent(percent)) => price.scaled(1.0 + percent / 100.0),
            _ => price,
        })
    }
}

/// What the workloads among these pods request, with one pod slot each.
pub(super) fn load<'p>(pods: impl IntoIterator<Item = &'p Pod>) -> Resources {
    let mut load = Resources::default();
    for pod in pods.into_iter().filter(|pod| pod.shape.role == Role::Workload) {
        load.add(&pod.shape.requests);
        load.pods += 1;
    }
    load
}
