//! A group that can add nodes, and the pods that it could add them for.

use std::rc::Rc;

use super::Queue;
use crate::model::NodeTemplateSpec;
use crate::plan::provision::{Limits, NewNode};
use crate::plan::state::{GroupId, NodeTemplate};
use crate::scheduling::Slot;

#[derive(Clone)]
pub struct GroupOption<'a> {
    pub group: GroupId,
    pub(super) template: &'a NodeTemplate,
    pub(super) spec: &'a NodeTemplateSpec,
    pub(super) size: u32,
    /// How many more nodes it may add.
    pub(super) room: u32,
    /// One for each of the template's zone choices.
    pub(super) zones: Vec<Zone>,
    pub(super) queue: Rc<Queue>,
}

/// A group's share of one zone.
#[derive(Clone, Copy)]
pub(super) struct Zone {
    pub size: u32,
    /// The last of its new nodes.
    pub newest: Option<Slot>,
}

impl<'a> GroupOption<'a> {
    pub(in crate::plan::provision) fn new(
        group: GroupId,
        template: &'a NodeTemplate,
        spec: &'a NodeTemplateSpec,
        size: u32,
        room: u32,
        queue: Rc<Queue>,
    ) -> Self {
        let zone = |choice: Option<usize>| Zone {
            size: choice.map_or(0, |zone| template.zones[zone].1),
            newest: None,
        };
        let zones = template.zone_choices().into_iter().map(zone).collect();
        Self { group, template, spec, size, room, zones, queue }
    }

    /// Whether an empty node could take a pod of this pod group.
    pub fn takes(&self, pod_group: usize) -> bool {
        self.queue.takes[pod_group]
    }

    /// `is_excluded` gets this group and the position of a pod group.
    pub fn exclude(&mut self, is_excluded: impl Fn(GroupId, usize) -> bool) {
        let still_takes = |pod_group| self.takes(pod_group) && !is_excluded(self.group, pod_group);
        let takes: Vec<bool> = (0..self.queue.takes.len()).map(still_takes).collect();
        if takes != self.queue.takes {
            self.queue = Rc::new(self.queue.of(takes));
        }
    }

    pub(super) fn may_add(&self, limits: &Limits) -> bool {
        self.room > 0 && limits.exceeded(self.group).is_none()
    }

    pub(super) fn gain(&mut self, node: NewNode) {
        self.size += 1;
        self.room -= 1;
        self.zones[node.zone.unwrap_or(0)].gain(node.slot);
    }
}

impl Zone {
    pub fn gain(&mut self, slot: Slot) {
        self.size += 1;
        self.newest = Some(slot);
    }
}
