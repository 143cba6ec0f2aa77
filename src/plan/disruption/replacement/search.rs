//! Estimates which new nodes could take the pods of some old ones. The estimate packs tightly, so a
//! move that it finds must still pass the simulator.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::candidates;
use super::economy::{self, Economy};
use crate::model::{Pod, Price, Resources};
use crate::plan::disruption::context::Context;
use crate::plan::disruption::simulator::RemovalSimulator;
use crate::plan::drainability::Drainability;
use crate::plan::state::{GroupId, NodeId, NodeTemplate};
use crate::scheduling::{ClusterSnapshot, FirstFitCursor, FirstFitIndex, Slot};

/// Only so many groups, the most promising, are packed for one set of old nodes.
const MOST_GROUPS_PACKED: usize = 4;
const MOST_NEW_NODES: u32 = 32;

/// Which groups count as better.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Goal {
    Cheaper,
    HigherPriority,
    SameGroup,
    AnyGroup,
}

#[derive(Clone)]
pub(super) struct Offer {
    pub old_nodes: Vec<NodeId>,
    /// The group that gets new nodes, and how many.
    pub new_nodes: Option<(GroupId, u32)>,
    pub pods: usize,
    pub saving: Option<Price>,
}

pub(super) struct Search<'r, 'a> {
    context: &'r Context<'r, 'a>,
    pub economy: Economy<'a>,
    /// The groups whose new nodes are known, and could take pods.
    pub groups: Vec<GroupId>,
    /// The nodes that stay and whose room is not headroom, each with its priority.
    staying: Vec<(Slot, Option<i64>)>,
    /// Those above a priority, or all of them.
    destinations: FxHashMap<Above, FirstFitIndex>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Above {
    Nothing,
    Priority(Option<i64>),
    /// That priority counts too.
    OrAt(Option<i64>),
}

impl<'r, 'a> Search<'r, 'a> {
    pub fn new(context: &'r Context<'r, 'a>, simulator: &RemovalSimulator<'a>) -> Self {
        let (state, expander) = (context.state, &context.reserved.expander);
        let open: FxHashSet<Slot> = simulator.destinations().collect();
        let staying = state.nodes.iter_enumerated().filter_map(|(id, node)| {
            let has_headroom =
                node.group.is_some_and(|g| state.groups[g].limits.headroom.is_some());
            let stays = open.contains(&node.slot?) && !candidates::is_expired(state, id);
            (stays && !has_headroom)
                .then_some((node.slot?, node.group.and_then(|g| expander.priority(g))))
        });
        let is_usable =
            |g: &GroupId| state.templates[*g].as_ref().is_ok_and(|it| !it.node.cordoned);
        Self {
            context,
            economy: Economy::new(state),
            groups: state.groups.keys().filter(is_usable).collect(),
            staying: staying.collect(),
            destinations: FxHashMap::default(),
        }
    }

    /// Takes nodes that a move has emptied out of the search.
    pub fn remove(&mut self, nodes: &[NodeId]) {
        for slot in nodes.iter().filter_map(|id| self.context.state.nodes[*id].slot) {
            self.staying.retain(|(other, _)| *other != slot);
            for index in self.destinations.values_mut() {
                index.close(slot);
            }
        }
    }

    /// The groups that would serve the goal for these nodes.
    pub fn targets(&self, goal: Goal, old_nodes: &[NodeId]) -> Vec<GroupId> {
        let (state, expander) = (self.context.state, &self.context.reserved.expander);
        let priority = self.priority(old_nodes);
        let serves = |g: &GroupId| match goal {
            Goal::Cheaper => {
                expander.priority(*g) >= priority
                    && state.groups[*g].settings.hourly_price.is_some()
            }
            Goal::HigherPriority => expander.priority(*g) > priority,
            Goal::AnyGroup => true,
            Goal::SameGroup => old_nodes.iter().all(|id| state.nodes[*id].group == Some(*g)),
        };
        self.groups.iter().copied().filter(serves).collect()
    }

    /// Whether the nodes' pods, packed without waste onto new nodes alone, would be worth moving.
    pub fn could_pay_off(&self, old_nodes: &[NodeId], load: &Resources) -> bool {
        self.targets(Goal::Cheaper, old_nodes).into_iter().any(|g| {
            let offer = self.least_offer(old_nodes, load.pods as usize, g, load);
            offer.is_some_and(|offer| self.serves(Goal::Cheaper, &offer))
        })
    }

    /// Whether the offer's new nodes are large enough for one more old node's pods too.
    pub fn could_hold(&self, offer: &Offer, node: NodeId) -> bool {
        let nodes = offer.old_nodes.iter().chain([&node]).map(|id| &self.context.state.nodes[*id]);
        let load = economy::load(nodes.flat_map(|node| node.pods.iter().copied()));
        offer.new_nodes.is_some_and(|(g, nodes)| {
            self.economy.nodes_filled(g, &load).is_some_and(|filled| filled <= f64::from(nodes))
        })
    }

    /// The moves to these groups that serve the goal, the best first.
    pub fn offers(
        &mut self,
        goal: Goal,
        old_nodes: &[NodeId],
        targets: &[GroupId],
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Vec<Offer> {
        let above = match goal {
            Goal::HigherPriority => Above::Priority(self.priority(old_nodes)),
            Goal::Cheaper => Above::OrAt(self.priority(old_nodes)),
            Goal::SameGroup | Goal::AnyGroup => Above::Nothing,
        };
        let mut destinations = self.destinations.remove(&above).unwrap_or_else(|| {
            let is_above = |priority: Option<i64>| match above {
                Above::Nothing => true,
                Above::Priority(floor) => priority > floor,
                Above::OrAt(floor) => priority >= floor,
            };
            self.staying
                .iter()
                .filter(|(_, priority)| is_above(*priority))
                .map(|(slot, _)| *slot)
                .collect()
        });
        let (state, before) = (self.context.state, cluster.checkpoint());
        let (mut pods, mut touched) = (Vec::new(), Vec::new());
        for slot in old_nodes.iter().filter_map(|id| state.nodes[*id].slot) {
            touched.extend(destinations.close(slot).then_some(slot));
            pods.extend(cluster.clear(slot));
        }
        pods.retain(|pod| state.drainability(pod) == Drainability::Moved);
        pods.sort_by_key(|pod| Reverse((pod.shape.requests.milli_cpu, pod.shape.requests.memory)));
        let (mut cursor, mut rest) = (FirstFitCursor::default(), Vec::new());
        for &pod in &pods {
            match cursor.find(cluster, &cluster.pre_filter(pod), &mut destinations) {
                Some(slot) => {
                    cluster.place(pod, slot);
                    touched.push(slot);
                }
                None => rest.push(pod),
            }
        }

        let mut offers = self.purchases(goal, old_nodes, targets, (&pods, &rest), cluster);
        if rest.is_empty() {
            offers.insert(0, self.offer(old_nodes, pods.len(), None));
        }
        offers.retain(|offer| self.serves(goal, offer));
        cluster.roll_back(before);
        for slot in touched {
            destinations.reopen(slot);
        }
        self.destinations.insert(above, destinations);
        offers
    }

    /// `rest` are those of `pods` that no other node has room for.
    fn purchases(
        &self,
        goal: Goal,
        old_nodes: &[NodeId],
        targets: &[GroupId],
        (pods, rest): (&[&'a Pod], &[&'a Pod]),
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Vec<Offer> {
        let state = self.context.state;
        let [whole_load, rest_load] = [pods, rest].map(|pods| economy::load(pods.iter().copied()));
        let bounds = targets.iter().filter_map(|&g| {
            // The scheduler sends all pods to a group's spare room, and that must be made up for.
            let load =
                if state.groups[g].limits.headroom.is_some() { &whole_load } else { &rest_load };
            self.least_offer(old_nodes, pods.len(), g, load)
        });
        let mut bounds: Vec<Offer> = bounds.filter(|offer| self.serves(goal, offer)).collect();
        bounds.sort_by_cached_key(|offer| self.rank(goal, offer));

        let mut offers = Vec::new();
        for (g, least) in bounds.iter().filter_map(|bound| bound.new_nodes) {
            let Ok(template) = &state.templates[g] else { continue };
            // With nothing to pack, one pod shows whether the group is meant for these workloads.
            let to_pack = if rest.is_empty() { &pods[..pods.len().min(1)] } else { rest };
            let Some(packed) = nodes_needed(template, to_pack, cluster) else { continue };
            // The scheduler packs less tightly, so the move may need one more.
            let nodes = packed.max(least);
            offers.extend(
                [nodes, nodes + 1].map(|nodes| self.offer(old_nodes, pods.len(), Some((g, nodes)))),
            );
            if offers.len() == 2 * MOST_GROUPS_PACKED {
                break;
            }
        }
        offers.sort_by_cached_key(|offer| self.rank(goal, offer));
        offers
    }

    fn least_offer(
        &self,
        old_nodes: &[NodeId],
        pods: usize,
        g: GroupId,
        load: &Resources,
    ) -> Option<Offer> {
        let nodes = (self.economy.nodes_filled(g, load)?.ceil() as u32).max(1);
        (nodes <= MOST_NEW_NODES).then(|| self.offer(old_nodes, pods, Some((g, nodes))))
    }

    fn offer(&self, old_nodes: &[NodeId], pods: usize, new_nodes: Option<(GroupId, u32)>) -> Offer {
        let saving = self.economy.saving(old_nodes, new_nodes);
        Offer { old_nodes: old_nodes.to_vec(), new_nodes, pods, saving }
    }

    fn serves(&self, goal: Goal, offer: &Offer) -> bool {
        goal != Goal::Cheaper
            || self.economy.is_worthwhile(&offer.old_nodes, offer.pods, offer.saving)
    }

    /// Lower is better: by priority where that is the goal, then by saving, then by size.
    fn rank(&self, goal: Goal, offer: &Offer) -> impl Ord + use<> {
        let (state, expander) = (self.context.state, &self.context.reserved.expander);
        let priority = offer.new_nodes.and_then(|(g, _)| expander.priority(g));
        let size = offer.new_nodes.and_then(|(g, nodes)| {
            let template = state.templates[g].as_ref().ok()?;
            Some((template.node.capacity.milli_cpu.saturating_mul(nodes.into()), nodes))
        });
        (Reverse(priority.filter(|_| goal == Goal::HigherPriority)), Reverse(offer.saving), size)
    }

    /// The highest of the nodes' priorities.
    fn priority(&self, nodes: &[NodeId]) -> Option<i64> {
        let groups = nodes.iter().filter_map(|id| self.context.state.nodes[*id].group);
        groups.filter_map(|g| self.context.reserved.expander.priority(g)).max()
    }
}

/// Nothing if a pod fits no new node.
fn nodes_needed<'a>(
    template: &'a NodeTemplate,
    pods: &[&'a Pod],
    cluster: &mut ClusterSnapshot<'a>,
) -> Option<u32> {
    let before = cluster.checkpoint();
    let mut nodes: Vec<Slot> = Vec::new();
    let mut place = |pod: &'a Pod| {
        let state = cluster.pre_filter(pod);
        let mut found = nodes.iter().copied().find(|slot| cluster.fits(&state, *slot));
        if found.is_none() && nodes.len() < MOST_NEW_NODES as usize {
            let mut zones = template.zone_choices().into_iter();
            found = zones.find_map(|zone| template.add_node_for(pod, zone, cluster).ok());
            nodes.extend(found);
        }
        found.inspect(|slot| cluster.place(pod, *slot)).is_some()
    };
    let takes_all = pods.iter().all(|pod| place(pod));
    cluster.roll_back(before);
    takes_all.then_some(nodes.len() as u32)
}
