//! What may still be bought under the cluster's limits and the cloud's quotas.

use std::rc::Rc;

use crate::model::{Fact, Node, Reason, Why};
use crate::plan::NodeReadiness;
use crate::plan::census::Census;
use crate::plan::template::Templates;
use crate::plan::totals::{Measure, Totals};

#[derive(Clone, Default)]
pub(crate) struct Limits {
    allowances: Vec<Allowance>,
    /// Groups whose next node also commits them to the successors of so many deleting machines.
    deleting: Vec<(usize, u32)>,
}

#[derive(Clone)]
struct Allowance {
    /// Its message is the limit's name.
    limit: Rc<Why>,
    left: i64,
    /// By group: what one node uses up.
    costs: Rc<[i64]>,
}

impl Limits {
    pub fn new(census: &Census, templates: &Templates) -> Self {
        let unknown = Node::default();
        let new_nodes: Vec<&Node> =
            templates.iter().map(|template| template.as_ref().map_or(&unknown, |template| &template.node)).collect();
        let staying = census.nodes.iter().filter(|view| view.standing != NodeReadiness::Leaving);
        // What is being taken back frees no room until that has worked.
        let mut unseen: Vec<u32> = census.groups.iter().map(|view| view.size.max(view.group.target_size)).collect();
        let seen = staying.map(|view| {
            let Some(g) = view.group else { return view.node };
            unseen[g] = unseen[g].saturating_sub(1);
            let is_unequipped = view.node.capacity.gpu().is_none() && new_nodes[g].capacity.gpu().is_some();
            if is_unequipped { new_nodes[g] } else { view.node }
        });
        let mut totals = Totals::of(seen, census.settings);
        new_nodes.iter().zip(unseen).for_each(|(node, count)| totals.add(node, count.into()));
        let allowances = totals.gauges.into_iter().map(|gauge| Allowance {
            left: gauge.bounds.max.saturating_sub(gauge.total),
            costs: new_nodes.iter().map(|node| gauge.measure.of(node)).collect(),
            limit: Rc::new(match (gauge.measure, Why::new(Reason::ClusterLimit, gauge.label)) {
                (Measure::Nodes, limit) => limit.with(Fact::NodeLimit),
                (_, limit) => limit,
            }),
        });
        let quotas = census.snapshot.inventory.quotas.iter().map(|quota| Allowance {
            left: quota.left,
            costs: census.groups.iter().map(|view| quota.costs.get(view.id()).copied().unwrap_or(0)).collect(),
            limit: Rc::new(Why::new(Reason::Quota, &quota.description)),
        });
        Self { allowances: allowances.chain(quotas).collect(), deleting: Vec::new() }
    }

    pub fn charge_for_deleting(&mut self, census: &Census) {
        let by_group = census.groups.iter().map(|view| view.deleting_beyond_size).enumerate();
        self.deleting = by_group.filter(|(_, machines)| *machines > 0).collect();
    }

    /// How far the group's size rises for its next node.
    fn next_step(&self, group: usize) -> i64 {
        1 + self.deleting.iter().find(|(g, _)| *g == group).map_or(0, |(_, machines)| i64::from(*machines))
    }

    /// The limit that one more node of the group would break.
    pub fn obstacle(&self, group: usize) -> Option<&Why> {
        self.shared_obstacle(group, group)
    }

    /// Such a limit that the other group's nodes use up too.
    pub fn shared_obstacle(&self, group: usize, other: usize) -> Option<&Why> {
        let step = self.next_step(group);
        let mut shared = self.allowances.iter().filter(|allowance| allowance.costs[other] > 0);
        let exceeded = shared.find(|allowance| allowance.costs[group].saturating_mul(step) > allowance.left.max(0))?;
        Some(&exceeded.limit)
    }

    pub fn give_back(&mut self, group: usize) {
        self.give_back_several(group, 1);
    }

    fn give_back_several(&mut self, group: usize, nodes: u32) {
        for allowance in &mut self.allowances {
            allowance.left = allowance.left.saturating_add(allowance.costs[group].saturating_mul(nodes.into()));
        }
    }

    /// As they were before the nodes on their way were bought.
    pub fn without_upcoming(&self, census: &Census) -> Self {
        let mut limits = self.clone();
        census.groups.iter().enumerate().for_each(|(g, view)| limits.give_back_several(g, view.upcoming));
        limits
    }

    /// Counts one more node of the group, if there is room.
    pub fn take(&mut self, group: usize) -> bool {
        let has_room = self.obstacle(group).is_none();
        if has_room {
            let step = self.next_step(group);
            self.allowances.iter_mut().for_each(|allowance| allowance.left -= allowance.costs[group] * step);
            self.deleting.retain(|(g, _)| *g != group);
        }
        has_room
    }
}
