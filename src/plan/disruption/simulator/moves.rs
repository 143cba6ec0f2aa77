//! Tries a whole move: the new nodes are added, and the old ones are emptied one after another.
//!
//! A move leaves little room to spare, so a packing that merely exists is not enough. The pods are
//! placed as the scheduler would place them, both largest first and smallest first.

use super::{Packing, Pdbs, RemovalSimulator};
use crate::model::Why;
use crate::plan::disruption::context::Context;
use crate::plan::disruption::headroom::Waived;
use crate::plan::state::{GroupId, NodeId, StateNode};
use crate::scheduling::{ClusterSnapshot, Slot};

pub(in crate::plan::disruption) struct MoveTrial<'r> {
    pub old_nodes: &'r [NodeId],
    /// The group that gets new nodes.
    pub group: Option<GroupId>,
    /// How many of them are not ready yet.
    pub missing: u32,
    /// Whether the group's size has been raised for them.
    pub is_begun: bool,
    pub waives_headroom: bool,
}

impl<'a> RemovalSimulator<'a> {
    /// Returns the simulator with the move in force, or leaves the cluster as it was.
    pub fn with_move(
        &self,
        context: &Context<'_, 'a>,
        trial: &MoveTrial,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Result<Self, Why> {
        let before = cluster.checkpoint();
        let mut run = |packing: Packing| {
            cluster.roll_back(before);
            cluster.steps.take(self.destinations.end() as u64 / 4);
            let mut simulator = Self { packing, ..self.clone() };
            simulator.run_move(context, trial, cluster).map(|()| simulator)
        };
        match run(Packing::SmallestFirst).and_then(|_| run(Packing::LargestFirst)) {
            Ok(mut simulator) => {
                simulator.packing = Packing::Tight;
                simulator.headroom.waived = Waived::Nobody;
                Ok(simulator)
            }
            Err(why) => {
                cluster.roll_back(before);
                Err(why)
            }
        }
    }

    /// Goes on with a move's drain. Headroom was judged before it began, and any packing will do.
    pub fn resume_move(
        &mut self,
        node: &StateNode,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Result<(), Why> {
        self.headroom.waived = Waived::Everybody;
        self.packing = Packing::LargestFirst;
        let spread = self.simulate_removal(node, Pdbs::MayRefill, cluster);
        self.packing = Packing::Tight;
        let outcome = spread.or_else(|_| self.simulate_removal(node, Pdbs::MayRefill, cluster));
        self.headroom.waived = Waived::Nobody;
        outcome
    }

    /// Checks that the budgets allow the node's drain to start now.
    pub fn check_pdbs(&self, node: &StateNode) -> Result<(), Why> {
        self.disruptions(node, Pdbs::MustAllow).map(drop)
    }

    /// The same, and spends them.
    pub fn spend_pdbs(&mut self, node: &StateNode) -> Result<(), Why> {
        for pdb in self.disruptions(node, Pdbs::MustAllow)? {
            self.disruptions_allowed[pdb] -= 1;
        }
        Ok(())
    }

    /// The nodes that pods may go to.
    pub fn destinations(&self) -> impl Iterator<Item = Slot> {
        self.destinations.iter()
    }

    fn run_move(
        &mut self,
        context: &Context<'_, 'a>,
        trial: &MoveTrial,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Result<(), Why> {
        let state = self.state;
        let above_minimum = self.above_minimum.clone();
        let mut added = Vec::new();
        if let Some(g) = trial.group {
            added = self.add_new_nodes(g, trial.missing, cluster)?;
            let group = &state.groups[g];
            if !trial.is_begun {
                let below_minimum = group.limits.min.size.saturating_sub(group.size());
                self.above_minimum[g] += trial.missing.saturating_sub(below_minimum);
            }
            if trial.waives_headroom {
                self.headroom.waived = Waived::Group(g);
            }
        }
        let old_nodes = || trial.old_nodes.iter().map(|id| &state.nodes[*id]);
        for slot in old_nodes().filter_map(|node| node.slot) {
            self.destinations.close(slot);
        }
        for node in old_nodes() {
            if !trial.is_begun || trial.missing == 0 {
                self.check_minimum(context, node)?;
            }
            self.simulate_removal(node, Pdbs::Later, cluster)?;
        }
        // Nothing else may count on nodes that do not exist.
        for slot in added {
            self.destinations.close(slot);
        }
        for (now, before) in self.above_minimum.iter_mut().zip(above_minimum) {
            *now = before.min(*now);
        }
        Ok(())
    }

    /// Providers fill the emptiest zone first, whatever the pods need.
    fn add_new_nodes(
        &mut self,
        g: GroupId,
        count: u32,
        cluster: &mut ClusterSnapshot<'a>,
    ) -> Result<Vec<Slot>, Why> {
        let mut slots = Vec::new();
        if count == 0 {
            return Ok(slots);
        }
        let template = self.state.templates[g].as_ref().map_err(Why::clone)?;
        let mut sizes: Vec<u32> = template.zones.iter().map(|(_, nodes)| *nodes).collect();
        for _ in 0..count {
            let zone = (0..sizes.len()).min_by_key(|zone| sizes[*zone]);
            if let Some(zone) = zone {
                sizes[zone] += 1;
            }
            let slot = template.add_node(zone, cluster);
            self.destinations.push(slot);
            if let Some(buffers) = &mut self.buffers {
                buffers.add_node(template, zone);
            }
            slots.push(slot);
        }
        Ok(slots)
    }
}
