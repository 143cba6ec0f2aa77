//! Each group's size as this pass adds to it, and how much more it may get.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::estimator::Queue;
use super::takers::PodsByConstraints;
use super::{GroupOption, Limits, NewNode};
use crate::model::{GroupCause, Problem, Target, Why};
use crate::plan::demand::{BelowMinimum, PodEquivalenceGroup};
use crate::plan::state::{ByGroup, ClusterState, GroupId, GroupStatus};
use crate::scheduling::ClusterSnapshot;

#[derive(Clone)]
pub struct PlannedGroups<'a> {
    state: &'a ClusterState<'a>,
    sizes: ByGroup<PlannedSize>,
    pub limits: Limits,
}

#[derive(Clone, Copy)]
struct PlannedSize {
    size: u32,
    /// Its size once its minimum is restored.
    size_for_minimum: u32,
    upcoming: u32,
    /// How far the size must rise before the provider creates a machine.
    deleting: u32,
}

impl<'a> PlannedGroups<'a> {
    pub(super) fn new(state: &'a ClusterState<'a>) -> Self {
        let size = |group: &GroupStatus| PlannedSize {
            size: group.size(),
            size_for_minimum: group.group.target_size,
            upcoming: group.upcoming,
            deleting: group.deleting_beyond_size(),
        };
        Self { state, sizes: state.groups.iter().map(size).collect(), limits: Limits::new(state) }
    }

    pub(super) fn count(&self) -> usize {
        self.sizes.len()
    }

    pub fn size(&self, g: GroupId) -> u32 {
        self.sizes[g].size
    }

    /// Whether this pass raises its size.
    pub fn scales_up(&self, g: GroupId) -> bool {
        self.size(g) > self.state.groups[g].group.target_size
    }

    /// The nodes on their way that pending pods may count on.
    pub fn upcoming(&self, g: GroupId) -> u32 {
        self.sizes[g].upcoming
    }

    /// How many more nodes its maximum allows, if it may scale up at all.
    pub fn room(&self, g: GroupId) -> u32 {
        let group = &self.state.groups[g];
        if group.scale_up_block().is_some() {
            return 0;
        }
        group.limits.max.size.saturating_sub(self.size(g) + self.sizes[g].deleting)
    }

    /// How many more nodes `--max-nodes-per-scaleup` lets this pass add to it.
    pub fn left_in_this_pass(&self, g: GroupId) -> u32 {
        match self.state.settings.max_nodes_per_scaleup {
            0 => u32::MAX,
            most => most.saturating_sub(
                self.size(g).saturating_sub(self.state.groups[g].group.target_size),
            ),
        }
    }

    /// Why the group cannot have one more node, whatever it is for.
    pub fn obstacle(&self, g: GroupId) -> Option<Why> {
        let group = &self.state.groups[g];
        if let Some(why) = group.scale_up_block() {
            return Some(why.clone());
        }
        if self.room(g) == 0 {
            let deleting = self.sizes[g].deleting + group.group.held_by_deleting();
            return Some(GroupCause::AtMaximum { max: group.limits.max.clone(), deleting }.into());
        }
        Some(GroupCause::AtLimit(self.limits.exceeded(g)?.clone()).into())
    }

    /// Adds all these nodes to the group, or says why it cannot have them all.
    pub fn reserve(&mut self, g: GroupId, nodes: u32) -> Result<(), Why> {
        self.limits = self.limits_with(g, nodes)?;
        self.add_nodes(g, nodes);
        Ok(())
    }

    /// What would be left of the limits if the group had all these nodes more.
    pub fn limits_with(&self, g: GroupId, nodes: u32) -> Result<Limits, Why> {
        if let Some(why) = self.obstacle(g) {
            return Err(why);
        }
        if self.room(g) < nodes {
            let max = self.state.groups[g].limits.max.clone();
            return Err(GroupCause::NearMaximum { max, room: self.room(g) }.into());
        }
        if self.left_in_this_pass(g) < nodes {
            return Err(
                GroupCause::MaxNodesPerScaleUp(self.state.settings.max_nodes_per_scaleup).into()
            );
        }
        let mut limits = self.limits.clone();
        for _ in 0..nodes {
            if let Some(limit) = limits.exceeded(g) {
                return Err(GroupCause::AtLimit(limit.clone()).into());
            }
            limits.take(g);
        }
        Ok(limits)
    }

    /// The groups that can add nodes for these pods, each with as many nodes as `room` gives it.
    pub fn options(
        &self,
        pods: &[PodEquivalenceGroup<'a>],
        cluster: &mut ClusterSnapshot<'a>,
        room: impl Fn(GroupId) -> u32,
    ) -> Vec<GroupOption<'a>> {
        let mut options = Vec::new();
        let by_constraints = PodsByConstraints::new(pods);
        #[expect(clippy::mutable_key_type, reason = "a queue is compared without its cached order")]
        let mut known: FxHashSet<Rc<Queue>> = FxHashSet::default();
        for (g, template) in self.state.templates.iter_enumerated() {
            if let Ok(template) = template
                && room(g) > 0
                && !pods.is_empty()
            {
                // Upcoming nodes count, so that pods are packed onto them as they were when those
                // were requested.
                let most_nodes = self.upcoming(g).saturating_add(self.room(g));
                let takes = by_constraints.could_ever_take(template, cluster);
                let queue = Queue::new(takes, pods, &template.node.allocatable, most_nodes);
                // Groups of one machine type sort their pods only once.
                let queue = known.get(&queue).cloned().unwrap_or_else(|| Rc::new(queue));
                known.insert(queue.clone());
                let spec = &self.state.groups[g].group.template_spec;
                options.push(GroupOption::new(g, template, spec, self.size(g), room(g), queue));
            }
        }
        options
    }

    /// The nodes must already be counted in `limits`.
    pub(super) fn add_nodes(&mut self, g: GroupId, nodes: u32) {
        self.sizes[g].size += nodes;
    }

    /// Counts a node that has joined, and is not fully equipped yet, as still upcoming.
    pub(super) fn expect_node(&mut self, g: GroupId) {
        self.sizes[g].upcoming += 1;
    }

    /// The same groups, with these upcoming nodes no longer to be counted on.
    pub(super) fn without_upcoming(&self, claimed: &[NewNode]) -> Self {
        let mut rest = self.clone();
        for node in claimed {
            let upcoming = &mut rest.sizes[node.group].upcoming;
            *upcoming = upcoming.saturating_sub(1);
        }
        rest
    }

    /// The limits as they were before the upcoming nodes were requested.
    pub(super) fn limits_without_upcoming(&self) -> Limits {
        let mut limits = self.limits.clone();
        for (g, planned) in self.sizes.iter_enumerated() {
            limits.give_back(g, planned.upcoming);
        }
        limits
    }

    /// Returns the groups that a limit keeps below their minimum.
    pub(super) fn scale_up_to_minimums(&mut self, minimums: &[BelowMinimum]) -> Vec<Problem> {
        let mut problems = Vec::new();
        for &BelowMinimum { group: g, nodes } in minimums {
            let wanted = nodes.min(self.left_in_this_pass(g));
            let mut added = 0;
            while added < wanted && self.limits.take(g) {
                added += 1;
            }
            let planned = &mut self.sizes[g];
            let for_deleting = added.min(planned.deleting);
            planned.size += added;
            planned.size_for_minimum = planned.size;
            planned.deleting -= for_deleting;
            planned.upcoming += added - for_deleting;
            if added < wanted
                && let Some(obstacle) = self.obstacle(g)
            {
                let group = &self.state.groups[g];
                let why = Why::from(GroupCause::StaysBelowMinimum {
                    min: group.limits.min.size,
                    obstacle,
                });
                problems.push(why.about(Target::Group(group.id().to_owned())));
            }
        }
        // A minimum is a size. Every further node must be a machine, so it also pays for those
        // being deleted.
        self.limits.charge_for_deleting(
            self.sizes.iter_enumerated().map(|(g, planned)| (g, planned.deleting)),
        );
        problems
    }

    /// Raises the size past the machines that are being deleted, if it is to bring more than the
    /// minimum. Returns their number.
    pub(super) fn cover_deleting(&mut self, g: GroupId) -> u32 {
        let planned = &mut self.sizes[g];
        if planned.size <= planned.size_for_minimum {
            return 0;
        }
        let deleting = std::mem::take(&mut planned.deleting);
        planned.size += deleting;
        deleting
    }
}
