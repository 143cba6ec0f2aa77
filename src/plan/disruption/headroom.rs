//! Refuses a removal that would leave some group short of headroom, which scale-up would only add
//! back.

use super::context::Context;
use crate::model::{Pod, Why};
use crate::plan::headroom::SpareCapacity;
use crate::plan::state::{ByGroup, ClusterState, GroupId, StateNode};
use crate::scheduling::Slot;

#[derive(Clone)]
pub(super) struct HeadroomGuard<'a> {
    spare: Option<SpareCapacity<'a>>,
    /// Each group's nodes above the maximum in force. Its headroom does not keep them.
    above_maximum: ByGroup<u32>,
    pub waived: Waived,
}

/// Whose headroom keeps no node, since a move's new nodes make up for it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Waived {
    Nobody,
    Group(GroupId),
    Everybody,
}

impl<'a> HeadroomGuard<'a> {
    pub fn new(context: &Context<'_, 'a>) -> Self {
        let groups = context.state.groups.iter_enumerated();
        let above_maximum = groups.map(|(g, group)| {
            context.reserved.groups.size(g).saturating_sub(group.limits.max.size)
        });
        Self {
            spare: context.reserved.spare.clone(),
            above_maximum: above_maximum.collect(),
            waived: Waived::Nobody,
        }
    }

    /// `moved` is where the node's pods have been placed.
    pub fn remove_node(
        &mut self,
        state: &ClusterState,
        node: &StateNode,
        moved: &[(&'a Pod, Slot)],
    ) -> Result<(), Why> {
        let (Some(spare), Some(g), Some(slot)) = (&mut self.spare, node.group, node.slot) else {
            return Ok(());
        };
        // A node that is down is no room, and may go whatever its pods then take.
        if node.is_ready() {
            spare.remove_node(state, (g, slot), moved, |other| {
                let is_waived = [Waived::Everybody, Waived::Group(other)].contains(&self.waived);
                !is_waived && (other != g || self.above_maximum[g] == 0)
            })?;
            self.above_maximum[g] = self.above_maximum[g].saturating_sub(1);
        }
        Ok(())
    }
}
