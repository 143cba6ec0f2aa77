//! Finds nodes for all of some pods, or for none.
//!
//! Nothing is stored about what a node was added for. The empty nodes that a group delivered after
//! the pods were asked for, and before it failed, are taken to be a partial delivery.

use super::supply::{Reach, Supply, Trial};
use crate::model::{BudgetCause, CapacityCause, CapacityKind, Pod, Timestamp, Why};
use crate::plan::state::{GroupId, NodeId};

pub(super) enum Served {
    Ready,
    Coming { groups: Vec<String>, adds_nodes: bool },
    Not(Why),
}

pub(super) struct Whole<'r, 'a> {
    pub what: CapacityKind,
    pub name: &'r str,
    pub since: Timestamp,
    pub pods: Vec<&'a Pod>,
}

impl<'a> Whole<'_, 'a> {
    pub fn serve(&self, supply: &mut Supply<'_, 'a>) -> Served {
        let trial = self.attempt(supply, Reach::Ready);
        if trial.is_whole() {
            supply.book(&trial, self.what, self.name);
            // The second try may be ready before the first could be given back.
            let ready: Vec<NodeId> = supply.ready.iter().map(|(id, _)| *id).collect();
            let mut unused = self.partial(supply, &ready);
            unused.retain(|id| !supply.outcome.kept.booked_nodes.contains_key(id));
            self.give_back(supply, &unused);
            return Served::Ready;
        }
        if !supply.has_steps_left() {
            // Nodes that have come for it must outlast a pass that had no time for it.
            supply.book(&trial, self.what, self.name);
            return Served::Not(BudgetCause::Pod.into());
        }
        let used = supply.ready_nodes_of(&trial);
        supply.drop_trial(trial);

        // Another group is asked for all the nodes. Only if none can is the delivery added to.
        let delivered = self.delivered(supply, &used);
        let partial = self.partial(supply, &delivered);
        if !partial.is_empty() {
            let trial = self.attempt(supply, Reach::New { without: &partial });
            if trial.is_whole() {
                self.give_back(supply, &partial);
                return self.accept(supply, &trial);
            }
            supply.drop_trial(trial);
        }
        let trial = self.attempt(supply, Reach::New { without: &[] });
        if trial.is_whole() {
            return self.accept(supply, &trial);
        }
        let why = supply.shortfall(&trial, self.what, self.name);
        supply.drop_trial(trial);
        if supply.state.groups.keys().any(|g| self.failed_at(supply, g).is_some()) {
            self.give_back(supply, &delivered);
        }
        Served::Not(why)
    }

    fn attempt(&self, supply: &mut Supply<'_, 'a>, reach: Reach) -> Trial<'a> {
        supply.try_pods(self.pods.iter().copied(), reach)
    }

    fn accept(&self, supply: &mut Supply<'_, 'a>, trial: &Trial<'a>) -> Served {
        supply.book(trial, self.what, self.name);
        Served::Coming {
            groups: supply.accept(trial, self.what, self.name),
            adds_nodes: trial.adds_nodes(),
        }
    }

    /// Those of the nodes that are empty, and younger than the pods.
    fn delivered(&self, supply: &Supply, nodes: &[NodeId]) -> Vec<NodeId> {
        let is_delivered = |id: &NodeId| {
            let node = &supply.state.nodes[*id];
            node.group.is_some()
                && node.node.created >= self.since
                && node.slot.is_some_and(|slot| supply.is_empty(slot))
        };
        nodes.iter().copied().filter(is_delivered).collect()
    }

    /// Those of the nodes that were delivered before their group failed.
    fn partial(&self, supply: &Supply, nodes: &[NodeId]) -> Vec<NodeId> {
        let is_partial = |id: &NodeId| {
            let node = &supply.state.nodes[*id];
            node.group
                .and_then(|g| self.failed_at(supply, g))
                .is_some_and(|at| node.node.created <= at)
        };
        self.delivered(supply, nodes).into_iter().filter(is_partial).collect()
    }

    /// When the group last failed to scale up, if that was since the pods were asked for.
    fn failed_at(&self, supply: &Supply, g: GroupId) -> Option<Timestamp> {
        let backoff = supply.pending.stored[g].state.provisioning.backoff()?;
        (backoff.failed_at >= self.since).then_some(backoff.failed_at)
    }

    fn give_back(&self, supply: &mut Supply, nodes: &[NodeId]) {
        let why =
            Why::from(CapacityCause::GivenBack { what: self.what, name: self.name.to_owned() });
        supply.outcome.kept.given_back.extend(nodes.iter().map(|id| (*id, why.clone())));
    }
}
