//! What removing a node does to each group's headroom.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::SpareCapacity;
use crate::model::{NodeCause, Pod, Resources, Role, Why};
use crate::plan::state::{ClusterState, GroupId};
use crate::scheduling::{Checkpoint, NodeRulesId, Slot};

/// Keeps a removal from costing work for every group. Groups are given by their positions.
#[derive(Clone, Default)]
pub(super) struct Shortcuts {
    /// The group that refused the last removal is likely to refuse the next.
    last_hurt: Option<usize>,
    /// The groups with a node whose labels and taints let such pods in.
    admitting: FxHashMap<NodeRulesId, Vec<usize>>,
}

struct Removal<'r, 'a> {
    state: &'r ClusterState<'r>,
    group: GroupId,
    slot: Slot,
    /// Where scale-down has placed the pods.
    moved: &'r [(&'a Pod, Slot)],
}

/// What a removal has changed. Groups are given by their positions.
struct Effect {
    checkpoint: Checkpoint,
    /// The shortfall and the use of each group that it may have touched, in ascending order.
    before: Vec<(usize, u32, Resources)>,
    nodes: Vec<(usize, Slot)>,
    /// The node's own group has no whole node to spare afterwards.
    is_left_lean: bool,
}

impl<'a> SpareCapacity<'a> {
    /// Counts a ready node out and its pods in, unless some group would then lack headroom that
    /// `is_kept` asks for. `moved` is where scale-down has placed the pods.
    pub fn remove_node(
        &mut self,
        state: &ClusterState,
        (group, slot): (GroupId, Slot),
        moved: &[(&'a Pod, Slot)],
        is_kept: impl Fn(GroupId) -> bool,
    ) -> Result<(), Why> {
        let removal = Removal { state, group, slot, moved };
        let first = self.move_pods(&removal, self.shortcuts.last_hurt.into_iter().collect());
        let (mut hurt, is_left_lean) = (self.first_hurt(&first, &is_kept), first.is_left_lean);
        self.undo(first);
        if hurt.is_none() {
            let others = self.may_get_pods(&removal, is_left_lean);
            let effect = self.move_pods(&removal, others);
            hurt = self.first_hurt(&effect, &is_kept);
            if hurt.is_some() {
                self.undo(effect);
            }
        }
        let Some(hurt) = hurt else { return Ok(()) };
        if self.groups[hurt].group != group {
            self.shortcuts.last_hurt = Some(hurt);
        }
        let hurt = &self.groups[hurt];
        Err(NodeCause::Headroom {
            group: state.groups[hurt.group].id().to_owned(),
            headroom: hurt.describe(),
        }
        .into())
    }

    fn first_hurt(&self, effect: &Effect, is_kept: impl Fn(GroupId) -> bool) -> Option<usize> {
        let mut worse =
            effect.before.iter().filter(|(i, before, _)| self.groups[*i].shortfall() > *before);
        worse.find(|(i, ..)| is_kept(self.groups[*i].group)).map(|(i, ..)| *i)
    }

    fn undo(&mut self, effect: Effect) {
        self.cluster.roll_back(effect.checkpoint);
        for (i, slot) in effect.nodes {
            self.groups[i].recount(slot, &self.cluster);
        }
        for (i, _, used) in effect.before {
            self.groups[i].used = used;
        }
    }

    fn may_get_pods(&mut self, removal: &Removal<'_, 'a>, is_left_lean: bool) -> BTreeSet<usize> {
        let (groups, cluster) = (&self.groups, &self.cluster);
        let mut admitting = BTreeSet::new();
        let mut seen = BTreeSet::new();
        for (pod, _) in removal.moved {
            let find = || (0..groups.len()).filter(|i| groups[*i].admits(pod, cluster)).collect();
            match cluster.node_rules_id(pod) {
                Some(id) if !seen.insert(id) => {}
                Some(id) => {
                    admitting.extend(&*self.shortcuts.admitting.entry(id).or_insert_with(find))
                }
                None => admitting.extend(0..groups.len()),
            }
        }
        let destinations: BTreeSet<Slot> = removal.moved.iter().map(|(_, slot)| *slot).collect();
        admitting.retain(|i: &usize| {
            let other = &groups[*i];
            is_left_lean
                || removal.costs_less_than(other.group)
                || destinations.iter().any(|slot| other.covers(*slot))
        });
        admitting
    }

    /// Looks at the node's own group, and at these `others`.
    fn move_pods(&mut self, removal: &Removal<'_, 'a>, mut others: BTreeSet<usize>) -> Effect {
        let &Removal { group, slot, moved, .. } = removal;
        let own = self.groups.iter().position(|headroom| headroom.group == group);
        others.extend(own);
        let stand = |&i: &usize| (i, self.groups[i].shortfall(), self.groups[i].used.clone());
        let mut effect = Effect {
            checkpoint: self.cluster.checkpoint(),
            before: others.iter().map(stand).collect(),
            nodes: Vec::new(),
            is_left_lean: false,
        };
        others.retain(|i| Some(*i) != own);

        let mut pods = self.cluster.clear(slot);
        pods.retain(|pod| pod.shape.role == Role::Workload);
        // Asked first, as a pod may repel its own copy once that is placed.
        let attracts = |&i: &usize| -> Vec<bool> {
            moved.iter().map(|(pod, _)| self.groups[i].attracts(pod, &self.cluster)).collect()
        };
        let attracted: Vec<Vec<bool>> = others.iter().map(attracts).collect();
        if let Some(i) = own {
            let own = &mut self.groups[i];
            // Its pods are taken to stay in the group, whose spare room attracts them.
            if own.covers(slot) {
                own.count_out(slot, &pods);
                effect.nodes.push((i, slot));
                for pod in pods {
                    effect.nodes.extend(own.take_in(pod, &mut self.cluster).map(|slot| (i, slot)));
                }
            }
            effect.is_left_lean = !own.has_a_node_over();
        }

        for (i, attracted) in others.into_iter().zip(attracted) {
            let other = &mut self.groups[i];
            // The scheduler favours spare room over the nodes that scale-down chose. That is let
            // pass only where the node that replaces the room costs no more, and this group will
            // not be the next to add one.
            let is_protected = removal.costs_less_than(other.group) || effect.is_left_lean;
            for (&(pod, destination), is_attracted) in moved.iter().zip(attracted) {
                if other.covers(destination) || (is_protected && is_attracted) {
                    effect
                        .nodes
                        .extend(other.take_in(pod, &mut self.cluster).map(|slot| (i, slot)));
                }
            }
        }
        effect
    }
}

impl Removal<'_, '_> {
    fn costs_less_than(&self, other: GroupId) -> bool {
        let price = |group: GroupId| self.state.groups[group].settings.hourly_price;
        price(self.group).zip(price(other)).is_some_and(|(own, other)| own < other)
    }
}
