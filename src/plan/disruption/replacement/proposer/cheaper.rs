//! `--replace-nodes=cheaper`: each node is tried alone, and those that are left are tried together.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Found, MOST_OLD_NODES, Proposer};
use crate::model::{ReplaceReason, Resources, Timestamp};
use crate::plan::disruption::replacement::search::Goal;
use crate::plan::disruption::replacement::{candidates, economy};
use crate::plan::state::NodeId;

/// How many others a node is tried in a pair with.
const MOST_PARTNERS: usize = 12;

impl<'a> Proposer<'_, 'a> {
    pub(super) fn save_money(&mut self) {
        let state = self.context.state;
        let mut ranked = self.staying(|id| {
            candidates::is_on(state, id, ReplaceReason::Cheaper) && state.price_of(id).is_some()
        });
        let loads: FxHashMap<NodeId, Resources> = ranked
            .iter()
            .map(|id| (*id, economy::load(state.nodes[*id].pods.iter().copied())))
            .collect();
        // What could be saved for each pod that moves.
        ranked.sort_by_cached_key(|id| {
            let potential = self.search.economy.potential(*id, &loads[id], &self.search.groups);
            Reverse(potential.scaled(1.0 / (loads[id].pods + 1) as f64))
        });

        // A timer must be confirmed in every pass, so its node comes first.
        let mut nodes = ranked.clone();
        nodes.sort_by_cached_key(|id| Reverse(self.timer(*id).map(Reverse)));
        let with_timers = |this: &Self, nodes: &[NodeId]| {
            nodes.iter().filter(|id| this.timer(**id).is_some()).count()
        };
        self.for_each_in_turn(
            ReplaceReason::Cheaper,
            &nodes,
            with_timers(self, &nodes),
            |this, node| {
                if this.check(node).is_ok() {
                    let found = this.find(ReplaceReason::Cheaper, Goal::Cheaper, &[node], &ranked);
                    this.settle_with_timer(node, found);
                }
            },
        );
        nodes.retain(|id| !self.taken.contains(id));
        self.for_each_in_turn(
            ReplaceReason::Cheaper,
            &nodes,
            with_timers(self, &nodes),
            |this, node| {
                if this.check(node).is_ok() {
                    let found = this.find_with_others(node, &ranked, &loads);
                    this.settle_with_timer(node, found);
                }
            },
        );
    }

    /// Tries pairs, the most saving first, and then ever more nodes together.
    fn find_with_others(
        &mut self,
        node: NodeId,
        ranked: &[NodeId],
        loads: &FxHashMap<NodeId, Resources>,
    ) -> Found<'a> {
        let partners = self.partners(node, ranked);
        let mut pairs = Vec::new();
        for &partner in &partners {
            let (pair, goal) = ([node, partner], Goal::Cheaper);
            let targets = self.search.targets(goal, &pair);
            let best = self.search.offers(goal, &pair, &targets, self.cluster).into_iter().next();
            pairs.extend(best.map(|offer| (Reverse(offer.saving), offer.old_nodes)));
        }
        pairs.sort();
        let mut sets: Vec<Vec<NodeId>> = pairs.into_iter().map(|(_, pair)| pair).collect();

        let (mut set, mut load) = (vec![node], loads[&node].clone());
        for &partner in partners.iter().take(MOST_OLD_NODES - 1) {
            set.push(partner);
            load.add(&loads[&partner]);
            // The room on other nodes may make up the difference for a few nodes, but not for many.
            if set.len() == 3 || (set.len() > 3 && self.search.could_pay_off(&set, &load)) {
                sets.push(set.clone());
            }
        }

        let mut blocked = Found::Nothing(None);
        for set in sets {
            match self.find(ReplaceReason::Cheaper, Goal::Cheaper, &set, ranked) {
                found @ Found::Move(..) => return found,
                found @ Found::Blocked(..) if matches!(blocked, Found::Nothing(_)) => {
                    blocked = found
                }
                _ => {}
            }
        }
        blocked
    }

    /// Nodes of its own group come first, as their pods are the likeliest to suit the same group.
    fn partners(&mut self, node: NodeId, ranked: &[NodeId]) -> Vec<NodeId> {
        let nodes = &self.context.state.nodes;
        let is_peer = |id: &&NodeId| nodes[**id].group == nodes[node].group;
        let peers = ranked.iter().filter(is_peer).take(MOST_PARTNERS);
        let others = ranked.iter().filter(|id| !is_peer(id)).take(MOST_PARTNERS);
        let free =
            peers.chain(others).copied().filter(|id| *id != node && !self.taken.contains(id));
        let mut partners: Vec<NodeId> = free.collect();
        partners.retain(|id| self.check(*id).is_ok());
        partners.truncate(MOST_PARTNERS);
        partners
    }

    fn settle_with_timer(&mut self, node: NodeId, found: Found<'a>) {
        let since = self.timer(node).unwrap_or(self.context.state.now);
        if matches!(found, Found::Move(..)) {
            self.timers.insert(node, since);
        }
        self.settle(ReplaceReason::Cheaper, found, since);
    }

    /// Since when every pass has found a move for the node.
    fn timer(&self, id: NodeId) -> Option<Timestamp> {
        let (state, node) = (self.context.state, &self.context.state.nodes[id]);
        let since = *self.context.stored[node.group?].state.moves.worthwhile().get(node.name())?;
        (since >= state.snapshot.unbroken_since(state.settings.max_pass_gap)).then_some(since)
    }
}
