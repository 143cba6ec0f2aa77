//! A group that can add nodes, and the pods that it could add them for.

use std::cmp::Reverse;

use crate::model::NodeTemplateSpec;
use crate::plan::demand::PodEquivalenceGroup;
use crate::plan::provision::NewNode;
use crate::plan::state::{GroupId, NodeTemplate};
use crate::scheduling::{ClusterSnapshot, FilterFailure, Slot};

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
    /// The pod groups that an empty node could take, in packing order.
    pub(super) order: Vec<usize>,
    /// The same, by pod group.
    pub(super) takes: Vec<bool>,
}

/// A group's share of one zone.
#[derive(Clone, Copy)]
pub(super) struct Zone {
    pub size: u32,
    /// The last of its new nodes.
    pub newest: Option<Slot>,
}

impl<'a> GroupOption<'a> {
    /// It takes no pods before [`Self::admit`].
    pub(in crate::plan::provision) fn new(
        group: GroupId,
        template: &'a NodeTemplate,
        spec: &'a NodeTemplateSpec,
        size: u32,
        room: u32,
    ) -> Self {
        let zone = |choice: Option<usize>| Zone {
            size: choice.map_or(0, |zone| template.zones[zone].1),
            newest: None,
        };
        let zones = template.zone_choices().into_iter().map(zone).collect();
        Self { group, template, spec, size, room, zones, order: Vec::new(), takes: Vec::new() }
    }

    /// Finds the pods that it could take. The largest are packed first, but where `most_nodes` may
    /// not be enough for all, the most important are, as the scheduler would serve them.
    pub(in crate::plan::provision) fn admit(
        &mut self,
        pods: &[PodEquivalenceGroup<'a>],
        most_nodes: u32,
        cluster: &mut ClusterSnapshot<'a>,
    ) {
        self.takes = could_ever_take(self.template, pods, cluster);
        self.order = (0..pods.len()).filter(|pod_group| self.takes[*pod_group]).collect();
        let is_scarce = (most_nodes as usize)
            < self.order.iter().map(|pod_group| pods[*pod_group].pods.len()).sum();
        self.order.sort_by_cached_key(|pod_group| {
            let shape = &pods[*pod_group].sample().shape;
            Reverse((
                is_scarce.then_some(shape.priority),
                shape.requests.share_of(&self.template.node.allocatable).to_bits(),
            ))
        });
    }

    /// `is_excluded` gets this group and the position of a pod group.
    pub fn exclude(&mut self, is_excluded: impl Fn(GroupId, usize) -> bool) {
        for &pod_group in &self.order {
            self.takes[pod_group] = !is_excluded(self.group, pod_group);
        }
        self.order.retain(|pod_group| self.takes[*pod_group]);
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

/// By pod group: whether an empty node takes such a pod now, or might once other pods have been
/// placed.
pub fn could_ever_take<'a>(
    template: &'a NodeTemplate,
    pods: &[PodEquivalenceGroup<'a>],
    cluster: &mut ClusterSnapshot<'a>,
) -> Vec<bool> {
    let mut takes = vec![false; pods.len()];
    for zone in template.zone_choices() {
        let before = cluster.checkpoint();
        let slot = template.add_node(zone, cluster);
        for (takes, pod_group) in takes.iter_mut().zip(pods).filter(|(takes, _)| !**takes) {
            let answer = cluster.check(&cluster.pre_filter(pod_group.sample()), slot);
            *takes = matches!(
                answer,
                Ok(()) | Err(FilterFailure::Skew { .. } | FilterFailure::Affinity(_))
            );
        }
        cluster.roll_back(before);
    }
    takes
}
