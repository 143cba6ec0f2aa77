//! What scale-down reads, and what it has decided so far.

use rustc_hash::FxHashSet;

use super::{MovePlan, ScaleDown};
use crate::model::{GroupCause, Marks, MoveCause, NodeCause, Problem, Retry, Timestamp, Why};
use crate::plan::provision::Reservations;
use crate::plan::resource_limiter::ResourceLimiter;
use crate::plan::state::{ByGroup, ByNode, ClusterState, Decision, GroupId, NextState, NodeId};
use crate::plan::validation;
use crate::scheduling::Slot;

pub(super) struct Context<'r, 'a> {
    pub state: &'a ClusterState<'a>,
    pub reserved: &'r Reservations<'a>,
    pub stored: ByGroup<NextState>,
    /// The old and the new nodes of open moves. No method is asked about them.
    pub old_nodes: FxHashSet<NodeId>,
    pub new_nodes: FxHashSet<NodeId>,
    /// Each node is decided once.
    decisions: ByNode<Option<Decision>>,
    deletion_waits: ByGroup<Option<Why>>,
}

impl<'r, 'a> Context<'r, 'a> {
    pub fn new(state: &'a ClusterState<'a>, reserved: &'r Reservations<'a>) -> Self {
        let decisions = state.nodes.iter().map(|node| node.decision.clone()).collect();
        let mut context = Self {
            state,
            reserved,
            stored: reserved.stored.clone(),
            old_nodes: FxHashSet::default(),
            new_nodes: FxHashSet::default(),
            decisions,
            deletion_waits: ByGroup::new(),
        };
        for (id, why) in &reserved.cancelled_drains {
            context.decide(*id, Decision::Keep(why.clone()));
        }
        for (g, group) in state.groups.iter_enumerated() {
            let wait = context
                .change_under_way(g)
                .or_else(|| validation::check_settled(group.group).err());
            context.deletion_waits.push(wait);
        }
        context
    }

    pub fn decide(&mut self, node: NodeId, decision: Decision) {
        debug_assert!(self.decisions[node].is_none(), "a node is decided once");
        self.decisions[node] = Some(decision);
    }

    /// For a node that no method removes, and that a move has a use for.
    pub fn revise(&mut self, node: NodeId, decision: Decision) {
        debug_assert!(!self.is_draining(node), "a drain is not revised");
        self.decisions[node] = Some(decision);
    }

    pub fn is_in_move(&self, node: NodeId) -> bool {
        self.old_nodes.contains(&node) || self.new_nodes.contains(&node)
    }

    /// Whether a person has asked for its removal. No method is asked about it.
    pub fn is_requested(&self, node: NodeId) -> bool {
        self.state.removal_request(&self.state.nodes[node]).is_some()
    }

    /// The node's last failed move or surge, whichever group has stored it.
    pub fn last_failure(&self, node: &str) -> Option<&Retry> {
        let retries = self.stored.iter().filter_map(|stored| stored.state.moves.node_retry(node));
        retries.max_by_key(|retry| retry.failed_at)
    }

    pub fn note_failure(&mut self, g: GroupId, node: &str, why: &Why) {
        let last = self.last_failure(node).cloned();
        self.stored[g].state.moves.node_failed(node, last.as_ref(), &why.message(), self.state.now);
    }

    pub fn check_retry(&self, retry: Option<&Retry>) -> Result<(), Why> {
        match retry {
            Some(retry) if self.state.now < retry.until() => {
                Err(MoveCause::Retry { until: retry.until(), failure: retry.message.clone() }
                    .into())
            }
            _ => Ok(()),
        }
    }

    pub fn decision(&self, node: NodeId) -> Option<&Decision> {
        self.decisions[node].as_ref()
    }

    /// The node's marks as they stand now, if it is to have any.
    pub fn marks(&self, node: NodeId) -> Option<&Marks> {
        match &self.decisions[node] {
            Some(decision) => decision.marks(),
            None => Some(&self.state.nodes[node].marks),
        }
    }

    pub fn is_draining(&self, node: NodeId) -> bool {
        self.marks(node).is_some_and(|marks| marks.state.removal.is_some())
    }

    pub fn unneeded_since(&self, node: NodeId) -> Option<Timestamp> {
        self.marks(node)?.state.unneeded_since
    }

    /// The node's slot, if evicted pods can go there.
    pub fn schedulable_slot(&self, node: NodeId) -> Option<Slot> {
        if self.is_draining(node) || self.old_nodes.contains(&node) || self.is_requested(node) {
            None
        } else {
            self.state.nodes[node].slot_without_drain()
        }
    }

    pub fn draining_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.state.nodes.keys().filter(|node| self.is_draining(*node))
    }

    pub fn staying_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.state
            .nodes
            .keys()
            .filter(|node| !self.state.nodes[*node].is_leaving() && !self.is_draining(*node))
    }

    /// What the cluster has in the nodes that stay.
    pub fn resource_limiter(&self) -> ResourceLimiter {
        ResourceLimiter::of(
            self.staying_nodes().map(|node| self.state.nodes[node].node),
            self.state.settings,
        )
    }

    /// A change to the group that deletions must wait for.
    pub fn change_under_way(&self, g: GroupId) -> Option<Why> {
        if self.reserved.groups.scales_up(g) {
            return Some(GroupCause::ScalesUpNow.into());
        }
        self.state.groups[g].deletion_waits.first().cloned()
    }

    /// Such a change, or a size that differs from the group's machines.
    pub fn deletion_wait(&self, g: GroupId) -> Option<&Why> {
        self.deletion_waits[g].as_ref()
    }

    pub fn at_minimum(&self, g: GroupId) -> Why {
        GroupCause::AtMinimum(self.state.groups[g].limits.min.clone()).into()
    }

    pub fn finish(self, mut moves: MovePlan, mut problems: Vec<Problem>) -> ScaleDown {
        problems.append(&mut moves.problems);
        let or_untouched = |decision: Option<Decision>| {
            decision.unwrap_or_else(|| Decision::LeaveAlone(NodeCause::Unmanaged.into()))
        };
        let decisions = self.decisions.into_iter().map(or_untouched).collect();
        ScaleDown {
            decisions,
            deletion_waits: self.deletion_waits,
            stored: self.stored,
            moves,
            problems,
        }
    }
}
