//! What may still be added under the cluster's limits and the cloud's quotas.

use std::rc::Rc;

use crate::model::{Limit, Node};
use crate::plan::resource_limiter::ResourceLimiter;
use crate::plan::state::{ByGroup, ClusterState, GroupId};

/// The default has no limit.
#[derive(Clone, Default)]
pub struct Limits {
    allowances: Vec<Allowance>,
    /// Groups whose next node also commits them to the successors of so many deleting machines.
    deleting: Vec<(GroupId, u32)>,
}

#[derive(Clone)]
struct Allowance {
    limit: Rc<Limit>,
    left: i64,
    /// What one node uses up.
    costs: Rc<ByGroup<i64>>,
}

impl Limits {
    pub(super) fn new(state: &ClusterState) -> Self {
        let unknown = Node::default();
        let new_nodes: ByGroup<&Node> = state
            .templates
            .iter()
            .map(|template| template.as_ref().map_or(&unknown, |template| &template.node))
            .collect();
        // What is being removed frees no room until that has worked.
        let mut unseen: ByGroup<u32> =
            state.groups.iter().map(|group| group.group.target_size).collect();
        let mut limiter = ResourceLimiter::of([], state.settings);
        for node in state.nodes.iter().filter(|node| !node.is_leaving()) {
            let mut counted = node.node;
            if let Some(g) = node.group {
                unseen[g] = unseen[g].saturating_sub(1);
                // Its GPUs count before their driver has announced them.
                if node.node.capacity.gpu().is_none() && new_nodes[g].capacity.gpu().is_some() {
                    counted = new_nodes[g];
                }
            }
            limiter.add(counted, 1);
        }
        for (node, count) in new_nodes.iter().zip(unseen) {
            limiter.add(node, count.into());
        }

        let flags = limiter.resources.into_iter().map(|resource| Allowance {
            left: resource.bounds.max.saturating_sub(resource.total),
            costs: Rc::new(new_nodes.iter().map(|node| resource.measure.of(node)).collect()),
            limit: Rc::new(resource.limit),
        });
        let quotas = state.snapshot.inventory.quotas.iter().map(|quota| Allowance {
            left: quota.left,
            costs: Rc::new(
                state
                    .groups
                    .iter()
                    .map(|group| quota.costs.get(group.id()).copied().unwrap_or(0))
                    .collect(),
            ),
            limit: Rc::new(Limit::Quota { description: quota.description.clone() }),
        });
        Self { allowances: flags.chain(quotas).collect(), deleting: Vec::new() }
    }

    pub(super) fn charge_for_deleting(&mut self, by_group: impl Iterator<Item = (GroupId, u32)>) {
        self.deleting = by_group.filter(|(_, machines)| *machines > 0).collect();
    }

    /// The limit that one more node of the group would exceed.
    pub fn exceeded(&self, group: GroupId) -> Option<&Limit> {
        self.exceeded_and_shared(group, group)
    }

    /// Such a limit that the other group's nodes use up too.
    pub fn exceeded_and_shared(&self, group: GroupId, other: GroupId) -> Option<&Limit> {
        let step = self.next_step(group);
        let mut shared = self.allowances.iter().filter(|allowance| allowance.costs[other] > 0);
        let exceeded = shared.find(|allowance| {
            allowance.costs[group].saturating_mul(step) > allowance.left.max(0)
        })?;
        Some(&exceeded.limit)
    }

    /// Counts one more node of the group. Returns whether there was room.
    pub fn take(&mut self, group: GroupId) -> bool {
        if self.exceeded(group).is_some() {
            return false;
        }
        let step = self.next_step(group);
        for allowance in &mut self.allowances {
            allowance.left -= allowance.costs[group] * step;
        }
        self.deleting.retain(|(g, _)| *g != group);
        true
    }

    pub fn give_back(&mut self, group: GroupId, nodes: u32) {
        for allowance in &mut self.allowances {
            allowance.left =
                allowance.left.saturating_add(allowance.costs[group].saturating_mul(nodes.into()));
        }
    }

    /// How far the group's size rises for its next node.
    fn next_step(&self, group: GroupId) -> i64 {
        1 + self
            .deleting
            .iter()
            .find(|(g, _)| *g == group)
            .map_or(0, |(_, machines)| i64::from(*machines))
    }
}
