//! What must hold of each round: it starts a removal only within the limits on parallelism.

use std::collections::BTreeMap;

use autoscale::model::{DELETION_TAINT, Node, RemovalCause, Stored};

use super::invariants::{Rule, Verdict, Violation, require};
use super::world::World;

/// The removals that the running round has been shown, or has asked for.
#[derive(Default)]
pub struct Round {
    /// By node. Absent until the round has read the nodes.
    under_way: Option<BTreeMap<String, RemovalCause>>,
    started: BTreeMap<String, RemovalCause>,
}

impl World {
    pub fn note_nodes_read(&mut self) {
        let staying = self.machines.iter().filter(|machine| {
            machine.is_live()
                && machine.deletion.is_none()
                && machine.mark.is_none()
                && !self.has_newer_state(machine.group)
        });
        let draining = staying
            .filter_map(|machine| machine.node.as_ref())
            .filter(|node| node.has_reversible_drain() && node.has_taint(DELETION_TAINT));
        let causes = draining.filter_map(|node| Some((node.name.clone(), node.removal()?.cause)));
        let causes = causes.collect();
        self.pass.round.under_way.get_or_insert(causes);
    }

    /// A machine that was lost after the nodes were read is no longer being removed.
    pub fn note_groups_read(&mut self) {
        let lost = self.machines.iter().filter(|machine| !machine.is_live());
        if let Some(under_way) = &mut self.pass.round.under_way {
            for machine in lost {
                under_way.remove(&machine.name);
            }
        }
    }

    /// The group's drains then stand still, and hold back no other group.
    fn has_newer_state(&self, g: usize) -> bool {
        let members = self.machines.iter().filter(|machine| machine.group == g);
        let mut nodes = members.filter_map(|machine| machine.node.as_ref());
        matches!(self.groups[g].state, Stored::Newer(_))
            || nodes.any(|node| matches!(node.state, Stored::Newer(_)))
    }

    /// Whether or not the write then lands.
    pub fn note_marks_sent(&mut self, node: &Node) {
        let Round { under_way: Some(under_way), started } = &mut self.pass.round else { return };
        match node.removal() {
            None => drop(under_way.remove(&node.name)),
            Some(removal) if removal.since >= self.pass.round_began => {
                started.insert(node.name.clone(), removal.cause);
            }
            Some(_) => {}
        }
    }

    /// Asked at its end, since it may cancel one drain and start another side by side.
    pub fn judge_round(&mut self) {
        let round = std::mem::take(&mut self.pass.round);
        if self.pass.rounds > 1 {
            self.count("started in a further round", round.started.len() as u64);
        }
        if let Err(Violation { rule, facts }) = self.check_parallelism(round) {
            self.report(rule, facts);
        }
    }

    fn check_parallelism(&self, round: Round) -> Verdict {
        let drains = |removals: &BTreeMap<String, RemovalCause>| {
            removals.values().filter(|cause| cause.is_of_working_node()).count() as u32
        };
        let mut all = round.under_way.unwrap_or_default();
        all.retain(|name, _| {
            self.position(name).is_some_and(|m| !self.has_newer_state(self.machines[m].group))
        });
        all.extend(round.started.clone());
        let settings = &self.settings;
        require!(
            round.started.is_empty() || all.len() as u32 <= settings.max_scale_down_parallelism,
            TooManyAtOnce,
            "{all:?} are removed"
        );
        require!(
            drains(&round.started) == 0 || drains(&all) <= settings.max_drain_parallelism,
            TooManyAtOnce,
            "{all:?} are drained"
        );
        Ok(())
    }
}
