//! Begins the moves that have been found, as far as timers, limits and the budget allow.

use super::open_moves::summary;
use super::search::Offer;
use super::{BegunMoves, MovePlan, budget};
use crate::model::{
    MOST_NODES_IN_MOVES, Move, MoveCause, NodeCause, OldNode, ReplaceReason, Timestamp, Why,
};
use crate::plan::disruption::context::Context;
use crate::plan::disruption::timers;
use crate::plan::provision::PlannedGroups;
use crate::plan::state::GroupId;

pub(super) struct Admission<'r, 'a> {
    context: &'r Context<'r, 'a>,
    /// With the new nodes of the moves that begin.
    groups: PlannedGroups<'a>,
    /// More old nodes than can be scaled down at once would only keep new ones idle.
    most_nodes: u32,
    nodes_in_moves: u32,
}

impl<'r, 'a> Admission<'r, 'a> {
    pub fn new(context: &'r Context<'r, 'a>) -> Self {
        let parallelism = context.state.settings.max_scale_down_parallelism;
        Self {
            context,
            groups: context.reserved.groups.clone(),
            most_nodes: budget(context.state).min(parallelism).min(MOST_NODES_IN_MOVES as u32),
            nodes_in_moves: context.old_nodes.len() as u32,
        }
    }

    /// How many more old nodes the budget has room for.
    pub fn nodes_left(&self) -> u32 {
        self.most_nodes.saturating_sub(self.nodes_in_moves)
    }

    pub fn over_budget(&self) -> Why {
        MoveCause::Budget { nodes: self.most_nodes }.into()
    }

    /// Checks that the group could have so many more nodes for a move.
    pub fn check_room(&self, g: GroupId, nodes: u32) -> Result<(), Why> {
        let (context, group) = (self.context, &self.context.state.groups[g]);
        context.check_retry(context.stored[g].state.moves.purchase_retry())?;
        // Nodes that do not come could not be taken back from a group that must not shrink.
        let obstacle =
            self.groups.limits_with(g, nodes).err().or(group.scale_down_block().cloned());
        match obstacle {
            Some(obstacle) => {
                Err(MoveCause::NoRoom { group: group.id().to_owned(), nodes, obstacle }.into())
            }
            None => Ok(()),
        }
    }

    /// Begins the move, or says what it waits for. `since` is when it first became worthwhile.
    pub fn begin(
        &mut self,
        offer: &Offer,
        record: &Move,
        since: Timestamp,
        plan: &mut MovePlan,
    ) -> Result<(), Why> {
        let (context, state) = (self.context, self.context.state);
        let old_groups = || offer.old_nodes.iter().filter_map(|id| state.nodes[*id].group);
        if record.reason == ReplaceReason::Cheaper {
            for g in old_groups() {
                // Demand that has only just fallen may come back, as for an unneeded node.
                let until = since + state.groups[g].settings.unneeded_time;
                if state.now < until {
                    return Err(MoveCause::Worthwhile { since, until }.into());
                }
                timers::check_delay_after_add(context, g)?;
            }
        }
        if context.reserved.pods_wait_for_limits && offer.new_nodes.is_some() {
            return Err(MoveCause::PendingPodsFirst.into());
        }
        // Several nodes must be able to become one in a small cluster too. They drain one by one.
        let is_alone = self.nodes_in_moves == 0 && self.most_nodes > 0;
        if offer.old_nodes.len() as u32 > self.nodes_left() && !is_alone {
            return Err(self.over_budget());
        }
        let holder = offer.new_nodes.map(|(g, _)| g).or(old_groups().next());
        let g = holder.ok_or(NodeCause::Unmanaged)?;
        let earlier = plan.begun.get(&g).map_or(0, BegunMoves::new_nodes);
        if self.is_busy(g, record.new_nodes > 0, earlier) {
            return Err(MoveCause::GroupBusy { group: state.groups[g].id().to_owned() }.into());
        }
        if record.new_nodes > 0 {
            self.groups.reserve(g, record.new_nodes)?;
        }
        self.nodes_in_moves += offer.old_nodes.len() as u32;
        let begun = plan.begun.entry(g).or_default();
        begun.summaries.push(summary(record, state.groups[g].id()));
        begun
            .moves
            .push(Move { after: if record.new_nodes > 0 { earlier } else { 0 }, ..record.clone() });
        Ok(())
    }

    pub fn record(&self, reason: ReplaceReason, offer: &Offer) -> Move {
        let state = self.context.state;
        let old_nodes = offer.old_nodes.iter().map(|id| state.nodes[*id].node);
        Move {
            reason,
            since: state.now,
            nodes: old_nodes
                .map(|node| OldNode { name: node.name.clone(), uid: node.uid.clone() })
                .collect(),
            new_nodes: offer.new_nodes.map_or(0, |(_, nodes)| nodes),
            after: 0,
            pods: offer.pods as u32,
            hourly_saving: offer.saving,
            drains: 0,
            held_since: None,
        }
    }

    /// A move's new nodes are known by their date alone, so nothing else may be changing the group.
    /// `earlier` is the number of nodes that this pass already adds to it for moves.
    fn is_busy(&self, g: GroupId, adds_nodes: bool, earlier: u32) -> bool {
        let (context, state) = (self.context, self.context.state);
        let (group, stored) = (&state.groups[g], &context.stored[g].state);
        if context.reserved.groups.scales_up(g) || group.undo.is_some() {
            return true;
        }
        let is_changing = || {
            group.upcoming > 0
                || stored.provisioning.request().is_some()
                || context.deletion_wait(g).is_some()
                || group.group.deleting_count() > 0
                || stored.moves.open().iter().any(|open| open.new_nodes > 0)
                || group.members.iter().any(|id| {
                    context.is_draining(*id) || state.nodes[*id].node.created >= state.now
                })
        };
        // A group that failed to deliver is tried with one move first.
        let is_on_trial = earlier > 0 && stored.moves.purchase_retry().is_some();
        adds_nodes && (is_changing() || is_on_trial)
    }
}
