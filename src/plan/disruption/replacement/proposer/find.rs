//! Finds the best move for given old nodes that passes the simulator.

use super::{Found, MOST_OLD_NODES, Proposer};
use crate::model::{ReplaceReason, Why};
use crate::plan::disruption::attempt::Remainder;
use crate::plan::disruption::replacement::open_moves::waives_headroom;
use crate::plan::disruption::replacement::search::{Goal, Offer};
use crate::plan::disruption::simulator::MoveTrial;
use crate::plan::state::NodeId;
use crate::scheduling::Checkpoint;

/// For one set of old nodes.
const MOST_SIMULATIONS: usize = 6;
/// Nodes that are tried as a further old node of a move whose new nodes have room to spare.
const MOST_FILLERS: usize = 4;

impl<'a> Proposer<'_, 'a> {
    /// Finds the best move for these nodes. Some of the `fillers` may join them.
    pub(super) fn find(
        &mut self,
        reason: ReplaceReason,
        goal: Goal,
        nodes: &[NodeId],
        fillers: &[NodeId],
    ) -> Found<'a> {
        let (open, closed): (Vec<_>, Vec<_>) = self
            .search
            .targets(goal, nodes)
            .into_iter()
            .partition(|g| self.admission.check_room(*g, 1).is_ok());
        let offers = self.search.offers(goal, nodes, &open, self.cluster);
        let found = self.first_that_works(reason, goal, offers, fillers);
        if closed.is_empty() || !matches!(found, Found::Nothing(_)) {
            return found;
        }
        let mut offers = self.search.offers(goal, nodes, &closed, self.cluster);
        offers.retain(|offer| offer.new_nodes.is_some());
        match self.first_that_works(reason, goal, offers, &[]) {
            Found::Nothing(None) => found,
            other => other,
        }
    }

    fn first_that_works(
        &mut self,
        reason: ReplaceReason,
        goal: Goal,
        offers: Vec<Offer>,
        fillers: &[NodeId],
    ) -> Found<'a> {
        let (mut blocked, mut failure) = (None, None);
        for offer in offers.into_iter().take(MOST_SIMULATIONS) {
            let room =
                offer.new_nodes.map_or(Ok(()), |(g, nodes)| self.admission.check_room(g, nodes));
            let before = self.cluster.checkpoint();
            match (self.simulate(reason, &offer), room) {
                (Ok(remainder), Ok(())) => {
                    let (offer, remainder) =
                        self.fill(reason, goal, (offer, remainder), before, fillers);
                    return Found::Move(offer, Box::new(remainder));
                }
                (Ok(_), Err(why)) => {
                    self.cluster.roll_back(before);
                    blocked.get_or_insert(Found::Blocked(offer, why));
                }
                (Err(why), _) => failure = Some(why),
            }
        }
        blocked.unwrap_or(Found::Nothing(failure))
    }

    /// Adds old nodes whose pods fit the same new nodes, as far as the budget allows.
    fn fill(
        &mut self,
        reason: ReplaceReason,
        goal: Goal,
        (mut offer, mut remainder): (Offer, Remainder<'a>),
        before: Checkpoint,
        fillers: &[NodeId],
    ) -> (Offer, Remainder<'a>) {
        let Some((g, _)) = offer.new_nodes else { return (offer, remainder) };
        let most = MOST_OLD_NODES.min(self.admission.nodes_left() as usize);
        let mut misses = 0;
        for &filler in fillers {
            if offer.old_nodes.len() >= most || misses == MOST_FILLERS {
                break;
            }
            let nodes = [&offer.old_nodes[..], &[filler]].concat();
            if offer.old_nodes.contains(&filler)
                || self.taken.contains(&filler)
                || !self.search.targets(goal, &nodes).contains(&g)
                || self.check(filler).is_err()
            {
                continue;
            }
            if !self.search.could_hold(&offer, filler) {
                misses += 1;
                continue;
            }
            self.cluster.roll_back(before);
            let offers = self.search.offers(goal, &nodes, &[g], self.cluster);
            let larger = offers.into_iter().find(|it| it.new_nodes == offer.new_nodes);
            if let Some(larger) = larger
                && let Ok(left) = self.simulate(reason, &larger)
            {
                (offer, remainder) = (larger, left);
                continue;
            }
            misses += 1;
            // It worked before, and nothing has changed.
            remainder = self.simulate(reason, &offer).unwrap_or(remainder);
        }
        (offer, remainder)
    }

    /// Leaves the move in force in the cluster if it works.
    fn simulate(&mut self, reason: ReplaceReason, offer: &Offer) -> Result<Remainder<'a>, Why> {
        let state = self.context.state;
        let mut limiter = self.remainder.limiter.clone();
        if let Some((g, nodes)) = offer.new_nodes
            && let Ok(template) = &state.templates[g]
        {
            limiter.add(&template.node, nodes.into());
        }
        for &id in &offer.old_nodes {
            limiter.check_removal(state.nodes[id].node)?;
            limiter.add(state.nodes[id].node, -1);
        }
        let trial = MoveTrial {
            old_nodes: &offer.old_nodes,
            group: offer.new_nodes.map(|(g, _)| g),
            missing: offer.new_nodes.map_or(0, |(_, nodes)| nodes),
            is_begun: false,
            waives_headroom: offer
                .new_nodes
                .is_some_and(|new| waives_headroom(state, reason, &offer.old_nodes, new)),
        };
        let simulator = self.remainder.simulator.with_move(self.context, &trial, self.cluster)?;
        Ok(Remainder { simulator, limiter })
    }
}
